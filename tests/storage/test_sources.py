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
    with pytest.raises(rr.Error, match="A pipe must be the only source"):
        rr.Dataset([tmp_path / "pipe"] * 2).read()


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


ATTEMPTS = [
    "_temporary/0/_temporary/attempt_7",
    "__magic_job-12/tasks",
    ".spark-staging-1f/day=1",
    "_tmp.-ext-10000",
    f"beam-temp-part-{'0f' * 16}",
    "incomplete.X7K2QB_1.0.0",
]


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_wildcards_leave_out_failed_attempts(attempt, tmp_path):
    kept = [rr.write(tmp_path / name, [b""])[0] for name in ("_eu/_q.tfrecord", "us/part-0.tfrecord")]
    left = rr.write(tmp_path / attempt / "part-0.tfrecord", [b""])
    assert rr.Dataset(tmp_path / "**/*.tfrecord").files == rr.Dataset(tmp_path / "**/**/*").files == kept
    assert rr.Dataset(tmp_path / attempt / "*").files == rr.Dataset(tmp_path / attempt).files == left


def test_uncommitted_and_unfinished_files_are_left_out(tmp_path):
    touch(tmp_path, "_started_1", "_committed_1", "_started_2", "a._COPYING_", "b.inprogress", "c_$folder$")
    touch(tmp_path, *(f"part-00000-tid-{transaction}-f3-1-c000.tfrecord" for transaction in "123"))
    assert [name.split("-")[3] for name in names(tmp_path)] == ["1", "3"]


def test_a_linked_folder_that_repeats_files_warns(tmp_path):
    rr.write(tmp_path / "v3/data.tfrecord", [b""])
    (tmp_path / "latest").symlink_to("v3")
    with pytest.warns(UserWarning, match="are the same file"):
        rr.Dataset(tmp_path / "*/*.tfrecord")


@pytest.mark.parametrize("pattern", ["", "*", "*.tfrecord*"])
def test_the_splits_of_a_tfds_folder_are_not_merged_in_silence(pattern, tmp_path):
    touch(tmp_path, "toy-train.tfrecord-00000-of-00001", "toy-test.tfrecord-00000-of-00001")
    assert len(names(tmp_path / pattern)) == 2
    touch(tmp_path, "dataset_info.json")
    with pytest.warns(UserWarning, match=r"test, train.*tfds\.load"):
        assert len(names(tmp_path / pattern)) == 2
    assert len(names(tmp_path / "*-train.*")) == 1


def test_numbers_without_leading_zeros_warn_and_keep_their_order(tmp_path):
    touch(tmp_path, "fold-0-1.tfr", "fold-0-2.tfr", "other-10.tfr")
    assert len(names(tmp_path)) == 3
    touch(tmp_path, "fold-0-10.tfr")
    with pytest.warns(UserWarning, match=r"alphabetical order, so .*-10.tfr comes before .*-2.tfr"):
        assert names(tmp_path)[:3] == ["fold-0-1.tfr", "fold-0-10.tfr", "fold-0-2.tfr"]


@pytest.mark.parametrize("suffix", [".BZ2", ".xz", ".snappy", ".lz4"])
def test_a_codec_that_is_not_written_is_refused(suffix, tmp_path):
    with pytest.raises(ValueError, match="does not write"):
        rr.write(tmp_path / f"data.tfrecord{suffix}", [b""])
    assert os.listdir(tmp_path) == []


def test_deflate_is_zlib_as_in_hadoop(tmp_path):
    rr.write(path := tmp_path / "data.tfrecord.deflate", [b"a"])
    assert zlib.decompress(path.read_bytes()) == framed(b"a")
