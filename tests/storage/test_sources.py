import gzip
import os
import zlib

import pytest

import rapidrec as rr
from support import framed, python, save


def names(source):
    return [os.path.basename(path) for path in rr.Dataset(source).files]


def touch(folder, *files):
    for name in files:
        save(folder / name, name.encode())


def test_source_forms(tmp_path, monkeypatch):
    touch(tmp_path, "b.tfrec", "a.tfrec", "c[1]")
    touch(
        tmp_path, ".hidden", "_SUCCESS", "a.tfrec.idx", "a.tfindex", "x.tmp", "dataset_info.json", "README.md"
    )
    (tmp_path / "sub").mkdir()
    touch(tmp_path / "sub", "d.tfrec")
    assert (
        names(tmp_path)
        == names(f"{tmp_path}/*")
        == names(tmp_path.as_uri())
        == ["a.tfrec", "b.tfrec", "c[1]"]
    )
    assert names(tmp_path / "**" / "*.tfrec") == ["a.tfrec", "b.tfrec", "d.tfrec"]
    assert names([tmp_path / "c[1]", tmp_path / "*.tfrec", tmp_path / "x.tmp"]) == [
        "c[1]",
        "a.tfrec",
        "b.tfrec",
        "x.tmp",
    ]
    monkeypatch.chdir(tmp_path)
    dataset = rr.Dataset("a.tfrec")
    monkeypatch.chdir("/")
    assert list(dataset.records()) == [b"a.tfrec"]


@pytest.mark.parametrize("source", ["absent", "*.none", "empty", "absent/below"])
def test_no_files_is_file_not_found(tmp_path, source):
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileNotFoundError) as raised:
        rr.Dataset(tmp_path / source)
    assert raised.value.filename == str(tmp_path / source)


def test_other_sources_are_refused(tmp_path):
    with pytest.raises(ValueError, match="ftp:// is not supported"):
        rr.Dataset("ftp://127.0.0.1/data")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(rr.Error, match="not a regular file"):
        rr.Dataset(tmp_path / "pipe").read()


def test_shard_sets(tmp_path):
    touch(
        tmp_path, "t-00000-of-00002.tfrecord.gz", "t-00001-of-00002.tfrecord.gz", "u.tfrecord-00000-of-00001"
    )
    assert len(names(tmp_path / "t.tfrecord.gz")) == 2 and len(names(tmp_path / "u.tfrecord")) == 1
    touch(tmp_path, "t-00002-of-00003.tfrecord.gz")
    with pytest.raises(rr.Error, match="sets of 2 and 3"):
        rr.Dataset(tmp_path)
    with pytest.warns(UserWarning, match="2 of 3 shards are missing"):
        rr.Dataset(tmp_path / "*-of-00003*")


def test_compression_goes_by_content(tmp_path):
    (tmp_path / "a.tfrecord").write_bytes(gzip.compress(framed(b"1", b"2")) + gzip.compress(framed(b"3")))
    (tmp_path / "b.tfrecord").write_bytes(zlib.compress(framed(b"4")))
    save(tmp_path / "c.tfrecord.gz", bytes(0x8B1F))
    assert list(rr.Dataset(tmp_path).records()) == [b"1", b"2", b"3", b"4", bytes(0x8B1F)]


def test_more_files_than_descriptors(tmp_path):
    for number in range(400):
        (tmp_path / f"{number:03}").write_bytes(
            (gzip.compress if number % 2 else bytes)(framed(b"%d" % number))
        )
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        assert list(map(int, rr.Dataset(sys.argv[1], threads=64).records())) == list(range(400))
    """
    python(code, tmp_path)
