"""Whatever happens to a writer, readers see the old data or the new, whole."""

import errno
import gc
import os
import signal

import numpy as np
import pytest
from killing import write_until_killed

import rapidrec as rr
from support import ids, python, until_error

OLD, NEW = list(range(6)), list(range(100, 109))


def read(path):
    return ids(rr.Dataset(path).batches(50))


def visible(folder):
    return sorted(name for name in os.listdir(folder) if not name.startswith("."))


def test_files_appear_on_close_with_ordinary_permissions(path):
    umask = os.umask(0o027)
    try:
        with rr.Writer(path) as writer:
            writer.write_batch({"id": np.arange(500_000)})
            assert visible(path.parent) == []
    finally:
        os.umask(umask)
    assert os.listdir(path.parent) == [path.name] and path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("before", [None, 2, 3])
@pytest.mark.parametrize("after", [None, 2])
def test_overwrite_replaces_the_whole_set(path, before, after):
    rr.write(path.with_name("data-other.tfrecord"), {"id": [0]})
    rr.write(path, {"id": OLD}, shards=before)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        rr.write(path, {"id": NEW}, shards=after)
    assert read(path) == OLD
    rr.write(path, {"id": NEW}, shards=after, overwrite=True)
    assert read(path) == NEW and len(os.listdir(path.parent)) == 1 + (after or 1)


def test_the_slower_of_two_writers_does_not_overwrite(path):
    slow = rr.Writer(path)
    slow.write({"id": 1})
    rr.write(path, {"id": OLD})
    with pytest.raises(FileExistsError):
        slow.close()
    assert read(path) == OLD and os.listdir(path.parent) == [path.name]


def test_an_exception_leaves_the_earlier_data(path):
    rr.write(path, {"id": OLD})
    with pytest.raises(ZeroDivisionError), rr.Writer(path, overwrite=True) as writer:
        writer.write({"id": 1})
        writer.write({"id": 1 // 0})
    with pytest.raises(rr.SchemaError, match="row 200000"):
        rr.write(path, ({"id": n if n < 200_000 else "x"} for n in range(300_000)), shards=3, overwrite=True)
    assert read(path) == OLD and os.listdir(path.parent) == [path.name]


def test_a_batch_that_fails_part_way_cannot_be_committed(path):
    values = np.zeros(8_000_000, np.uint64)
    values[-1] = 2**63
    writer = rr.Writer(path)
    writer._output._slice_bytes = 1 << 24
    with pytest.raises(rr.SchemaError, match="row 7999999"):
        writer.write_batch({"id": values})
    with pytest.raises(rr.Error, match="nothing was written"):
        writer.close()
    assert os.listdir(path.parent) == []


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_running_out_of_room_leaves_the_earlier_data(path, compression):
    rr.write(path, {"id": OLD})
    code = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            rr.write(sys.argv[1], {{"id": np.arange(10**6)}}, overwrite=True, compression={compression!r})
        except OSError as error:
            print(error.errno, error.filename)
    """
    assert python(code, path).stdout.split() == [str(errno.EFBIG), str(path)]
    assert read(path) == OLD and os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize(("before", "after"), [(None, None), (3, 3), (2, 3), (None, 2), (2, None)])
@pytest.mark.slow
def test_kill_at_every_point_of_a_commit(tmp_path, before, after):
    outcomes = []
    for step in range(99):
        path = tmp_path / str(step) / "data.tfrecord"
        rr.write(path, {"id": OLD}, shards=before)
        status = write_until_killed(path, NEW, after, step)
        # A reader that knows nothing of commits may find a gap, but never a mixture.
        files = [path.parent / name for name in visible(path.parent)]
        raw = set(read(files)) if files else set()
        assert raw <= set(OLD) or raw <= set(NEW)
        outcomes.append(read(path if step % 2 else path.parent))
        rr.write(path, {"id": [0]}, overwrite=True)
        assert [name for name in os.listdir(path.parent) if os.path.isfile(path.parent / name)] == [path.name]
        if status != -signal.SIGKILL:
            break
    assert status == 0 and len(outcomes) > 2 and (outcomes[0], outcomes[-1]) == (OLD, NEW)
    assert all(outcome in (OLD, NEW) for outcome in outcomes)


def test_what_a_killed_writer_left_is_removed(path):
    python(
        "w = rr.Writer(sys.argv[1]); w.write_batch({'id': range(99)}); os.kill(os.getpid(), 9)",
        path,
        check=False,
    )
    assert len(os.listdir(path.parent)) == 1 and visible(path.parent) == []
    with pytest.raises(FileNotFoundError):
        rr.Dataset(path.parent)
    rr.write(path, {"id": NEW})
    assert os.listdir(path.parent) == [path.name]


def test_a_dropped_writer_says_what_became_of_its_rows(path):
    writer = rr.Writer(path)
    writer.write_batch({"id": OLD})
    with pytest.warns(UserWarning, match="never closed, so its 6 rows were discarded"):
        del writer
        gc.collect()
    assert "1 rows were discarded" in python("w = rr.Writer(sys.argv[1]); w.write(b'')", path).stderr
    assert os.listdir(path.parent) == []


def test_a_forked_child_leaves_the_writer_alone(path):
    code = """
        with rr.Writer(sys.argv[1], compression="gzip") as writer:
            writer.write_batch({"id": np.arange(200_000)})
            writer.write({"id": 200_000})
            if os.fork() == 0:
                try:
                    writer.write({"id": -1})
                except rr.Error as error:
                    print(error)
            else:
                assert os.wait()[1] == 0
                writer.write({"id": 200_001})
    """
    done = python(code, path)
    assert "parent process" in done.stdout and "discarded" not in done.stderr
    assert read(path) == list(range(200_002))


@pytest.mark.parametrize("shards", [None, 4, 50])
@pytest.mark.slow
def test_overwriting_what_is_being_read(path, shards):
    rows = 40_000
    rr.write(
        path, {"id": np.arange(rows), "x": np.ones((rows, 500), np.float32), "s": ["s"] * rows}, shards=shards
    )
    batches = iter(rr.Dataset(path, threads=1).batches(100))
    first = next(batches)
    rr.write(path, rr.Dataset(path, columns=["id", "s"]).batches(1000), shards=shards, overwrite=True)
    rest, error = until_error(batches)
    seen = ids([first, *rest])
    assert seen == list(range(len(seen))) and first["s"][0] == b"s"
    # Too many files to hold open are not followed, but are never mixed with their replacements.
    assert "replaced" in str(error) if shards == 50 else len(seen) == rows
    assert sorted(read(path)) == list(range(rows))
