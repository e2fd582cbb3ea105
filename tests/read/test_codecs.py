"""Inflating: zstd, Hadoop's Snappy, and gzip whose segments are inflated side by side."""

import gzip
import random
import struct
import zlib

import numpy as np
import pytest

import rapidrec as rr
import stored
from conftest import peer
from stored import ID
from support import flipped, framed, ids, until_error

ROWS = 5000


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("form", stored.FORMS)
def test_every_form_is_recognised_and_read(form, threads, path):
    path.write_bytes(stored.content(form, ROWS))
    whole = rr.Dataset(path, threads=threads).read()
    assert whole["id"].tolist() == [*range(ROWS)] and whole["blob"].tolist() == stored.blobs(ROWS)


@pytest.mark.parametrize("form", stored.FORMS)
def test_files_can_be_joined(form, path):
    path.write_bytes(stored.content(form, ROWS) + stored.content(form, 3, first=ROWS))
    assert ids(rr.Dataset(path, ID).batches(999)) == [*range(ROWS + 3)]


@pytest.mark.parametrize("form", [form for form in stored.FORMS if form not in ("plain", "stored gzip")])
def test_damage_gives_a_prefix_and_an_error_and_skipping_counts_alike(form, path):
    rng, valid = random.Random(form), stored.content(form, ROWS)
    for damage in (lambda at: flipped(valid, at), lambda at: valid[:at]) * 2:
        path.write_bytes(damage(rng.randrange(20, len(valid) - 40)))
        rows, error = until_error(rr.Dataset(path, threads=2))
        assert [row["id"] for row in rows] == [*range(len(rows))]
        assert [row["blob"] for row in rows] == stored.blobs(ROWS)[: len(rows)]
        assert isinstance(error, rr.CorruptRecordError) and error.path == str(path)
        with pytest.warns(UserWarning, match="lost"):
            scanned = ids(rr.Dataset(path, ID, on_corrupt="skip").batches(500))
            assert scanned == [*range(len(rows))] == [*range(len(rr.Dataset(path, on_corrupt="skip")))]


@pytest.mark.parametrize("form", ["our gzip", "our zlib", "gzip"])
def test_the_checksum_of_the_stream_is_verified(form, path):
    for place in (-1, -5 if "gzip" in form else -3):
        path.write_bytes(flipped(stored.content(form, ROWS), place))
        rows, error = until_error(rr.Dataset(path, ID, verify=False))
        assert len(rows) == ROWS and "damaged" in str(error)


@pytest.mark.parametrize("level", [0, 6])
def test_data_that_holds_sync_markers(level, path):
    rng = np.random.default_rng(0)
    payloads = [rng.bytes(40_000) + b"\0\0\xff\xff" * (number % 7 == 3) for number in range(120)]
    rr.write(path, payloads, compression="gzip", compression_level=level)
    assert path.read_bytes().count(b"\0\0\xff\xff") > 20
    dataset = rr.Dataset(path, threads=3)
    assert list(dataset.records()) == payloads
    assert list(dataset.select(slice(None, None, -1)).records()) == payloads[::-1]


def test_independent_segments_among_dependent_ones(path):
    rng, compressor = random.Random(0), zlib.compressobj(1, wbits=31)
    modes = [zlib.Z_FULL_FLUSH] * 3 + [zlib.Z_SYNC_FLUSH, zlib.Z_NO_FLUSH]
    body = [
        compressor.compress(each) + compressor.flush(rng.choice(modes))
        for each in stored.pieces(stored.plain(ROWS), 20_000)
    ]
    path.write_bytes(b"".join(body) + compressor.flush())
    assert rr.Dataset(path, threads=3).read()["blob"].tolist() == stored.blobs(ROWS)


@pytest.mark.parametrize("size", [100_000, 300_000, 1_500_000])
def test_records_that_span_segments(size, path):
    rng = np.random.default_rng(0)
    payloads = [rng.bytes(length // 8) * 8 for length in rng.integers(0, 2 * size, 9_000_000 // size)]
    rr.write(path, payloads, compression="gzip", compression_level=1)
    dataset = rr.Dataset(path, threads=3)
    assert list(dataset.records()) == payloads
    assert list(dataset.select(slice(None, None, -1)).records()) == payloads[::-1]


def test_a_writer_that_flushes_after_every_record(path):
    path.write_bytes(stored.flushed(stored.plain(ROWS), 700, zlib.Z_FULL_FLUSH))
    assert rr.Dataset(path, threads=3).read()["blob"].tolist() == stored.blobs(ROWS)


def test_empty_files_and_skippable_zstd_frames(path):
    skippable = struct.pack("<II", 0x184D2A50, 4) + b"size"
    record = stored.arrow(framed(b"one"), "zstd")
    for content, records in [
        (bytes(4), []),
        (stored.arrow(b"", "zstd"), []),
        (skippable + record + skippable, [b"one"]),
    ]:
        path.write_bytes(content)
        assert list(rr.Dataset(path).records()) == records and len(rr.Dataset(path)) == len(records)


def test_snappy_lengths_are_not_trusted(path):
    valid = stored.hadoop_snappy(framed(b"one"))
    for rest in (
        struct.pack(">II", 9, 2**32 - 1),
        struct.pack(">II", 2**32 - 1, 5) + b"\xff\xff\xff\xff\x0f",
    ):
        path.write_bytes(valid + rest)
        records, error = until_error(rr.Dataset(path).records())
        assert records == [b"one"] and "snappy stream is damaged" in str(error)


@pytest.mark.parametrize("rows", [0, 3, ROWS])
def test_zstd_is_written_for_any_reader(rows, tmp_path):
    data, pa = {"id": np.arange(rows), "blob": stored.blobs(rows)}, peer("pyarrow")
    [one], [three] = (rr.write(tmp_path / f"{n}.tfrecord.zst", data, threads=n) for n in (1, 3))
    with open(one, "rb") as file, open(three, "rb") as other:
        assert (content := file.read()) == other.read() and content.startswith(b"\x28\xb5\x2f\xfd")
    assert pa.CompressedInputStream(pa.BufferReader(content), "zstd").read() == stored.plain(rows)
    [first, _] = rr.write(tmp_path / "set.tfrecord.zst", data, shards=2)
    assert (
        first.endswith("set-00000-of-00002.tfrecord.zst")
        and len(rr.Dataset(tmp_path / "set.tfrecord.zst")) == rows
    )


@pytest.mark.parametrize(
    ("name", "levels"), [("a.gz", [0, 1, 9]), ("a.zz", [0, 1, 9]), ("a.zst", [-50, 1, 12])]
)
def test_a_higher_level_gives_a_smaller_file(name, levels, tmp_path):
    path, sizes = tmp_path / name, []
    for level in levels:
        with rr.Writer(path, compression_level=level, overwrite=True) as writer:
            writer.write_batch({"blob": stored.blobs(1000)})
        assert rr.Dataset(path).read()["blob"].tolist() == stored.blobs(1000)
        sizes.append(path.stat().st_size)
    assert sizes[0] > sizes[1] > sizes[2]


def test_the_default_level_is_zlibs(tmp_path):
    paths = [rr.write(tmp_path / f"{n}.gz", stored.blobs(500), compression_level=n)[0] for n in (None, -1, 6)]
    contents = {(tmp_path / path).read_bytes() for path in paths}
    assert len(contents) == 1 and gzip.decompress(contents.pop()) == stored.frames_of(stored.blobs(500))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a", {"compression_level": 3}, "not compressed"),
        ("a.gz", {"compression_level": 10}, "at most 9"),
        ("a.zst", {"compression_level": 23}, "at most 22"),
        ("a", {"compression": "snappy"}, "does not write Snappy"),
    ],
)
def test_what_cannot_be_written_is_refused(name, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        rr.write(tmp_path / name, [b""], **options)
    assert not list(tmp_path.iterdir())


def test_the_command_line_recompresses(path, cli):
    path.write_bytes(stored.content("Snappy", 100))
    assert cli("reshard", path, out := path.with_name("out.zst"), "--compression-level", 19).status == 0
    assert cli("inspect", "--json", path, out).json_lines[0]["compression"] == "snappy and zstd"
    assert rr.Dataset(out).read()["blob"].tolist() == stored.blobs(100)


@pytest.mark.filterwarnings("ignore:.*is damaged")
def test_a_reserved_deflate_code_gives_the_right_record_or_a_reported_loss(path):
    """libdeflate reads the length code 286 as 285, which zlib refuses to do. Indexing uses only zlib."""
    compressor, payload = zlib.compressobj(wbits=31, strategy=zlib.Z_FIXED), bytes(200_000)
    valid = compressor.compress(framed(payload)) + compressor.flush(zlib.Z_SYNC_FLUSH) + compressor.flush()
    counts = set()
    # A length of 258 and a distance of 1 take 13 bits.
    for bit in range(8 * 400, 8 * 400 + 13):
        path.write_bytes((int.from_bytes(valid, "little") ^ 3 << bit).to_bytes(len(valid), "little"))
        scanned, indexed = (rr.Dataset(path, on_corrupt="skip") for _ in range(2))
        records = list(iter(scanned.records()))
        assert records == [payload] or (records == [] and scanned.skipped)
        assert len(indexed) == 1 or indexed.skipped
        counts.add((len(records), len(indexed)))
    assert (1, 0) in counts
