"""`append=True` adds all of its records or none."""

import gzip
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import rapidrec as rr
from support import DATA, example, flipped, framed, ids, python, save

OLD, NEW = list(range(5)), list(range(100, 400))
# Dies at the given write, sync or change of a folder. A write is cut in half first.
KILLED = """
    import shutil, signal
    left = [int(sys.argv[2])]
    def step():
        left[0] -= 1
        if left[0] < 0:
            os.kill(os.getpid(), signal.SIGKILL)
    def copy_in_pieces(source, target, _):
        while piece := source.read(3000):
            target.write(piece), target.flush(), step()
    sync = os.fsync
    os.fsync, shutil.copyfileobj = lambda file: (step(), sync(file)), copy_in_pieces
    sys.addaudithook(lambda event, _: event in ("os.link", "os.remove", "os.utime", "os.truncate") and step())
    rr.write(sys.argv[1], {"id": range(100, 400)}, append=True)
"""


def read(source, **options):
    return ids(rr.Dataset(source, **options).batches(1000))


def interrupted(path):
    """Leaves `path` with a part of an append."""
    size = path.stat().st_size
    for step in range(99):
        python(KILLED, path, step, check=False)
        if path.stat().st_size > size:
            return


def test_records_are_added_in_place(path):
    assert rr.write(path, {"id": OLD}, append=True) == [str(path)]
    inode, dataset = path.stat().st_ino, rr.Dataset(path)
    assert len(dataset) == 5
    with rr.Writer(path, append=True) as writer:
        writer.write({"id": 5})
        writer.write_batch({"id": [6, 7]})
        assert len(dataset) == 5
    rr.write(path, [], append=True)
    assert path.read_bytes() == framed(*(example(id=number) for number in range(8)))
    assert path.stat().st_ino == inode and len(dataset) == 8 and os.listdir(path.parent) == [path.name]


def test_a_dataset_can_be_appended_to_itself(path):
    rr.write(path, {"id": NEW})
    rr.write(path, rr.Dataset(path), append=True)
    assert read(path) == NEW * 2


@pytest.mark.slow
@pytest.mark.parametrize("is_second_crash", [False, True])
def test_kill_at_every_point(tmp_path, is_second_crash):
    outcomes = []
    for step in range(99):
        rr.write(path := tmp_path / str(step) / "data", {"id": OLD})
        (link := tmp_path / f"link{step}").symlink_to(path)
        if is_second_crash:
            path.write_bytes((DATA / "append-v1/data.tfrecord").read_bytes())
            path.with_name(".data.rapidrec-append").write_bytes(
                (DATA / "append-v1/.data.tfrecord.rapidrec-append").read_bytes()
            )
        status = python(KILLED, path, step, check=False).returncode
        outcomes.append(seen := read(path))
        assert read(link, mmap=False) == read(path.parent) == seen and read([path] * 40) == seen * 40
        assert len(rr.Dataset(path)) == len(seen)
        rr.write(link, {"id": [7]}, append=True)
        assert path.read_bytes() == framed(*(example(id=number) for number in [*seen, 7]))
        if status != -signal.SIGKILL:
            break
    assert status == 0 and outcomes == sorted(outcomes) and {len(each) for each in outcomes} == {5, 305}


def test_a_journal_of_version_1_is_read():
    path = DATA / "append-v1/data.tfrecord"
    assert read(path) == OLD and path.stat().st_size > len(framed(*(example(id=number) for number in OLD)))


@pytest.mark.slow
@pytest.mark.parametrize("how", ["overwrite", "remove first", "another program"])
def test_a_journal_hides_nothing_of_a_file_that_replaced_its_own(path, how):
    rr.write(path, {"id": OLD})
    interrupted(path)
    wanted = OLD + NEW[:20]
    if how == "another program":
        wanted.reverse()
        save(path, *(example(id=number) for number in wanted))
    else:
        if how == "remove first":
            path.unlink()
        rr.write(path, {"id": wanted}, overwrite=how == "overwrite")
    assert read(path) == wanted
    rr.write(path, {"id": [1]}, append=True)
    assert read(path) == [*wanted, 1]


def test_a_damaged_journal_is_an_error(path):
    rr.write(path, {"id": OLD})
    path.with_name(f".{path.name}.rapidrec-append").write_text("rapidrec append 2\n")
    for use in (lambda: read(path), lambda: rr.write(path, {"id": [1]}, append=True)):
        with pytest.raises(rr.Error, match="later rapidrec"):
            use()


@pytest.mark.slow
def test_readers_see_whole_appends_of_several_writers(path):
    rr.write(path, {"id": [0] * 2000})
    program = "for _ in range(40): rr.write(sys.argv[1], {'id': [int(sys.argv[2])] * 2000}, append=True)"
    done, lengths = threading.Event(), set()
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(python, program, path, number) for number in (1, 2)]
        pool.submit(lambda: ([writer.exception() for writer in writers], done.set()))
        while not done.is_set():
            lengths.add(len(rr.Dataset(path, {"id": rr.Fixed("int64")}).read()["id"]))
    assert [writer.result().returncode for writer in writers] == [0, 0]
    assert {length % 2000 for length in lengths} == {0}
    groups = rr.Dataset(path).read()["id"].reshape(81, 2000)
    assert (groups == groups[:, :1]).all() and groups[:, 0].sum() == 120


@pytest.mark.parametrize("failing_sync", range(1, 5))
def test_a_failure_leaves_the_old_file(path, monkeypatch, failing_sync):
    before = save(path, example(id=1)).read_bytes()
    sync, calls = os.fsync, []

    def sync_or_fail(file):
        calls.append(file)
        if len(calls) == failing_sync:
            raise RuntimeError("the disk is full")
        sync(file)

    monkeypatch.setattr(os, "fsync", sync_or_fail)
    with pytest.raises(RuntimeError):
        rr.write(path, {"id": NEW}, append=True)
    assert path.read_bytes() == before and read(path) == [1]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1], lambda data: data + bytes(20), lambda data: flipped(data, -6)]
)
def test_a_torn_tail_is_refused(path, damage):
    path.write_bytes(before := damage(framed(example(id=1), example(id=2))))
    with pytest.raises(rr.CorruptRecordError, match="Nothing was appended"):
        rr.Writer(path, append=True)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def test_anything_else_is_refused(tmp_path):
    rr.write(tmp_path / "set", {"id": OLD}, shards=2)
    (tmp_path / "zipped").write_bytes(gzip.compress(framed(b"")))
    remote = {"endpoint": "http://127.0.0.1:1", "access_key_id": "a", "secret_access_key": "b"}
    cases = [
        (tmp_path / "set", {}),
        (tmp_path / "zipped", {}),
        (tmp_path / "new.gz", {}),
        (tmp_path / "new", {"shards": 2}),
        (tmp_path / "new", {"index": tmp_path / "index"}),
        ("s3://bucket/new", {"storage_options": remote}),
    ]
    for target, options in cases:
        with pytest.raises(ValueError, match="another file into the folder"):
            rr.write(target, {"id": NEW}, append=True, **options)
    with pytest.raises(ValueError, match="only one"):
        rr.Writer(tmp_path / "new", append=True, overwrite=True)
    assert len(os.listdir(tmp_path)) == 3


def test_another_kind_is_refused(path):
    rr.write(path, {"id": OLD})
    with pytest.raises(rr.SchemaError, match="holds int64 values"):
        rr.write(path, {"id": [0.5]}, append=True)
    assert read(path) == OLD


def test_tensorflow_reads_the_result(tf, path):
    with tf.io.TFRecordWriter(str(path)) as writer:
        writer.write(b"one")
    rr.write(path, [b"two"], append=True)
    assert list(tf.data.TFRecordDataset(str(path)).as_numpy_iterator()) == [b"one", b"two"]
