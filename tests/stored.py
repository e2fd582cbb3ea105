"""The same records, as different writers store them. Other people's libraries do the compressing."""

import gzip
import itertools
import struct
import tempfile
import zlib
from functools import cache
from pathlib import Path

import numpy as np

import rapidrec as rr
from conftest import peer

ID = {"id": rr.Fixed("int64")}


def frames_of(columns):
    with tempfile.TemporaryDirectory() as folder:
        return Path(rr.write(Path(folder, "plain"), columns)[0]).read_bytes()


@cache
def blobs(rows, size=600, seed=0):
    """Values of uneven length that refer to each other, so that inflating needs the window."""
    rng = np.random.default_rng(seed)
    words, ends = (
        rng.integers(0, 256, (300, 28), np.uint8),
        28 * np.cumsum(rng.integers(0, size // 14 + 1, rows)),
    )
    text = words[rng.integers(0, 300, ends.max(initial=0) // 28)]
    text[:, :4] = rng.integers(0, 256, (len(text), 4), np.uint8)
    whole = text.tobytes()
    return [whole[start:end] for start, end in itertools.pairwise([0, *ends.tolist()])]


@cache
def plain(rows, size=600, first=0):
    return frames_of({"id": np.arange(first, first + rows), "blob": blobs(rows, size)})


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def flushed(data, size, mode, level=1):
    compressor = zlib.compressobj(level, wbits=31)
    body = b"".join(compressor.compress(piece) + compressor.flush(mode) for piece in pieces(data, size))
    return body + compressor.flush()


def arrow(data, codec):
    return peer("pyarrow").compress(data, codec, asbytes=True)


def hadoop_snappy(data, group=300_000, piece=120_000):
    def with_length(stored):
        return struct.pack(">I", len(stored)) + stored

    return b"".join(
        struct.pack(">I", len(each)) + b"".join(with_length(arrow(p, "snappy")) for p in pieces(each, piece))
        for each in pieces(data, group)
    )


def ours(data, compression):
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "plain")).write_bytes(data)
        records = rr.Dataset(source).records()
        [path] = rr.write(Path(folder, "out"), records, compression=compression, compression_level=1)
        return Path(path).read_bytes()


SEEKABLE = {
    "plain": lambda data: data,
    "our gzip": lambda data: ours(data, "gzip"),
    "our zlib": lambda data: ours(data, "zlib"),
    "our zstd": lambda data: ours(data, "zstd"),
    "gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "zlib": lambda data: zlib.compress(data, 1),
    "stored gzip": lambda data: gzip.compress(data, 0, mtime=0),
    # As pigz writes: sync markers, after which the data still refers back.
    "synced gzip": lambda data: flushed(data, 128 << 10, zlib.Z_SYNC_FLUSH),
    "flushed gzip": lambda data: flushed(data, 700_001, zlib.Z_FULL_FLUSH),
    # As in BGZF.
    "small members": lambda data: b"".join(gzip.compress(each, 1) for each in [*pieces(data, 65_000), b""]),
    "large members": lambda data: b"".join(gzip.compress(each, 1) for each in pieces(data, 1_500_000)),
    "zstd frames": lambda data: b"".join(arrow(each, "zstd") for each in [*pieces(data, 400_000), b""]),
}
STREAMS = {"one zstd frame": lambda data: arrow(data, "zstd"), "Snappy": hadoop_snappy}
FORMS = SEEKABLE | STREAMS


@cache
def content(form, rows, size=600, first=0):
    return FORMS[form](plain(rows, size, first))


def shards(folder, form, counts, size=600):
    """Writes files whose ids count up from 0, and returns their paths."""
    folder.mkdir(exist_ok=True)
    paths, first = [folder / f"part{number}" for number in range(len(counts))], 0
    for path, rows in zip(paths, counts, strict=True):
        path.write_bytes(content(form, rows, size, first))
        first += rows
    return paths


def indexed(source, index, schema=ID, **options):
    rr.Dataset(source, **options).save_index(index)
    return rr.Dataset(source, schema, index=index, **options)


def served(server, *paths):
    server.files.update({f"/{path.name}": path.read_bytes() for path in paths})
    return [f"{server.url}/{path.name}" for path in paths]


def global_batches(dataset, size, world_size, state=None, remainder="keep", **options):
    """The ids of each global batch of an epoch."""
    by_rank = []
    for rank in range(world_size):
        loader = dataset.batches(
            size // world_size, rank=rank, world_size=world_size, remainder=remainder, **options
        )
        if state:
            loader.load_state_dict(state)
        by_rank.append([batch["id"].tolist() for batch in loader])
    steps = range(max(map(len, by_rank)))
    return [[id for batches in by_rank if step < len(batches) for id in batches[step]] for step in steps]


def state_after(loader, batches):
    iterator = iter(loader)
    for _ in range(batches):
        next(iterator)
    return loader.state_dict()
