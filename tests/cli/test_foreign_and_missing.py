"""`verify` and `repair`, on files of other formats and on incomplete sets."""

import bz2
import io
import os
import struct
import tarfile
import zipfile

import numpy as np
import pytest

import rapidrec as rr
from conftest import peer
from support import example, framed

FRAMES = framed(*(example(id=id, noise=np.random.default_rng(id).bytes(40)) for id in range(300)))


def compressed(codec):
    return peer("pyarrow").compress(FRAMES, codec, asbytes=True)


def with_lengths(block, *lengths):
    return struct.pack(f">{len(lengths) + 1}I", *lengths, len(block)) + block


def tar():
    with tarfile.open(fileobj=(stored := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("data.tfrecord")).size = len(FRAMES)
        archive.addfile(member, io.BytesIO(FRAMES))
    return stored.getvalue()


def zip_archive():
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as archive:
        archive.writestr("data.tfrecord", FRAMES)
    return stored.getvalue()


FORMATS = {
    "Snappy": lambda: with_lengths(compressed("snappy")),
    "Hadoop codec": lambda: with_lengths(compressed("lz4_raw"), len(FRAMES)),
    "LZ4": lambda: compressed("lz4"),
    "bzip2": lambda: bz2.compress(FRAMES),
    "tar archive": tar,
    "zip archive": zip_archive,
}


@pytest.mark.parametrize("name", FORMATS)
def test_another_format_is_named_and_never_repaired(name, path, cli):
    path.write_bytes(FORMATS[name]())
    [valid] = rr.write(path.with_name("valid"), {"id": [1]})
    with pytest.raises(rr.CorruptRecordError, match=name):
        rr.Dataset(path).read()
    with pytest.warns(UserWarning, match=name):
        assert list(rr.Dataset(path, on_corrupt="skip").records()) == []
    verified, repaired = cli("verify", valid, path), cli("repair", valid, path, path.with_name("out"))
    assert verified.status == 1 and name in verified.out and "rapidrec repair" not in verified.out
    assert repaired.status == 1 and name in repaired.err and not path.with_name("out").exists()


@pytest.mark.parametrize("missing", [0, 3])
def test_verify_fails_if_a_shard_is_missing(missing, path, cli):
    paths = rr.write(path, {"id": np.arange(8)}, shards=4)
    assert cli("verify", *paths[:2]).status == 0
    os.remove(gone := paths.pop(missing))
    for sources in ([path], [path.parent], [path.parent / "*"], paths):
        outcome = cli("verify", *sources)
        assert (
            outcome.status == 1
            and f"{gone}: this shard is missing" in outcome.out
            and "OK" not in outcome.out
        )
    [facts] = cli("verify", "--json", path).json_lines
    assert (facts["sound"], facts["missing"]) == (False, [gone])
    assert cli("verify", paths[0]).status == 0
