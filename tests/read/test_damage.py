"""Bad input gets a clear error, after the valid records before it."""

import gzip
import os
import pickle
import signal
import zlib

import numpy as np
import pytest

import rapidrec as rr
from support import example, flipped, framed, header, ids, python, save, until_error

RECORDS = [example(id=number, x=0.5) for number in range(5)]
FRAME = len(framed(RECORDS[0]))
SCHEMA = {"id": rr.Fixed("int64")}


@pytest.mark.parametrize("schema", [SCHEMA, None])
def test_every_flipped_byte_is_found(path, schema):
    for place in range(5 * FRAME):
        path.write_bytes(flipped(framed(*RECORDS), place))
        batches, error = until_error(batch for batch in rr.Dataset(path, schema).batches(2))
        assert ids(batches) == list(range(place // FRAME))
        assert isinstance(error, rr.CorruptRecordError)
        assert (error.path, error.record, error.offset) == (str(path), place // FRAME, place // FRAME * FRAME)
        assert ("length" if place % FRAME < 12 else "payload") + " does not match its checksum" in str(error)


def test_every_cut_is_found(path):
    for kept in range(FRAME + 1, 5 * FRAME):
        path.write_bytes(framed(*RECORDS)[:kept])
        records, error = until_error(rr.Dataset(path).records())
        assert records == RECORDS[: kept // FRAME]
        if kept % FRAME:
            assert "truncated" in str(error) and f"{kept // FRAME} record" in str(error)


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_every_cut_of_a_compressed_stream_is_found(path, compress):
    whole = compress(framed(*RECORDS))
    for kept in range(1, len(whole)):
        path.write_bytes(whole[:kept])
        records, error = until_error(rr.Dataset(path).records())
        inflated = zlib.decompressobj(47).decompress(whole[:kept])
        assert records == RECORDS[: len(inflated) // FRAME]
        assert isinstance(error, rr.CorruptRecordError) and "truncated" in str(error)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("mmap", [True, False])
@pytest.mark.parametrize(
    ("length", "complaint"), [(2**31 - 1, "truncated"), (2**31, "2 GiB"), (2**64 - 1, "2 GiB")]
)
@pytest.mark.slow
def test_a_huge_length_allocates_nothing(path, compress, mmap, length, complaint):
    path.write_bytes(compress(framed(b"ok") + header(length) + bytes(100_000)))
    code = f"""
        import resource
        used = int(open("/proc/self/statm").read().split()[0]) * 4096
        resource.setrlimit(resource.RLIMIT_AS, (used + (600 << 20),) * 2)
        list(rr.Dataset(sys.argv[1], mmap={mmap}, threads=1).records())
    """
    last_line = python(code, path, check=False).stderr.splitlines()[-1]
    assert "CorruptRecordError" in last_line and complaint in last_line


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 12345\n",
            "git lfs pull",
        ),
        (b"<!DOCTYPE html><html>Not found</html>", "holds text"),
        (b"PAR1" + bytes(40), "Parquet"),
        (gzip.compress(gzip.compress(framed(b"twice"))), "looks compressed"),
    ],
)
def test_other_formats_are_named(path, content, hint):
    path.write_bytes(content)
    with pytest.raises(rr.CorruptRecordError, match=f"not a TFRecord file.*{hint}"):
        rr.Dataset(path).read()


def test_verify_false_reads_a_file_without_checksums(path):
    path.write_bytes(
        b"".join(len(r).to_bytes(8, "little") + bytes(4) + r + bytes(4) for r in RECORDS * 30_000)
    )
    assert ids([rr.Dataset(path, SCHEMA, verify=False).read()]) == list(range(5)) * 30_000
    with pytest.raises(rr.CorruptRecordError):
        rr.Dataset(path, SCHEMA).read()


def test_the_earliest_of_several_mismatches_is_reported(path):
    save(path, example(a=1, b=1), example(a=2, b=2), example(a=3, b=[3, 3]), example(a=0.5, b=4))
    batches, error = until_error(
        rr.Dataset(path, {"a": rr.Fixed("int64"), "b": rr.Fixed("int64")}).batches(9)
    )
    assert ids(batches, "a") == [1, 2]
    assert (error.record, error.feature) == (2, "b") and "expected 1 value, found 2" in str(error)


def test_errors_pickle(path):
    with pytest.raises(rr.SchemaError) as raised:
        rr.Dataset(save(path, *RECORDS), {"x": rr.Fixed("int64")}).read()
    copy = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copy, rr.SchemaError) and isinstance(copy, ValueError) and isinstance(copy, rr.Error)
    assert (str(copy), copy.path, copy.record, copy.offset, copy.feature) == (
        str(raised.value),
        str(path),
        0,
        0,
        "x",
    )


@pytest.fixture
def big(path):
    rr.write(
        path, {"id": np.arange(60_000), "x": np.ones((60_000, 400), np.float32), "name": ["name"] * 60_000}
    )
    return path


@pytest.mark.parametrize("mmap", [True, False])
@pytest.mark.parametrize("cut", [3, 50_000_000, None])
@pytest.mark.slow
def test_a_file_that_shrinks_between_batches(big, mmap, cut):
    batches = iter(rr.Dataset(big, mmap=mmap, threads=2).batches(100))
    first = next(batches)
    os.truncate(big, big.stat().st_size - cut if cut else 0)
    rest, error = until_error(batches)
    assert isinstance(error, rr.CorruptRecordError) and "shrank" in str(error) and error.path == str(big)
    assert ids([first, *rest]) == list(range(len(ids([first, *rest]))))
    assert all((batch["x"] == 1).all() for batch in rest)


def test_held_strings_of_a_file_that_shrank_raise(big):
    names = rr.Dataset(big).read()["name"]
    view = names.memoryview(59_999)
    os.truncate(big, 0)
    for use in (
        names.tolist,
        names.decode,
        lambda: names[5],
        lambda: pickle.dumps(names),
        lambda: rr.serialize({"a": names}),
    ):
        with pytest.raises(rr.CorruptRecordError, match="shrank"):
            use()
    assert bytes(view) == bytes(4)


@pytest.mark.parametrize("with_faulthandler", [False, True])
@pytest.mark.slow
def test_other_bus_errors_still_kill(big, with_faulthandler):
    code = f"""
        import faulthandler, mmap
        rr.Dataset(sys.argv[1]).read()
        if {with_faulthandler}:
            faulthandler.enable()
        rr.Dataset(sys.argv[1]).read()
        with open(sys.argv[1], "r+b") as file:
            theirs = mmap.mmap(file.fileno(), 0)
            file.truncate(0)
            theirs[-1]
    """
    done = python(code, big, check=False)
    assert done.returncode == -signal.SIGBUS
    assert ("Bus error" in done.stderr) == with_faulthandler
