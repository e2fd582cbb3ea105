"""Reading and writing on a real S3 server."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rapidrec as rr
import servers
from conftest import peer
from rapidrec._storage.remote.settings import settings_for
from rapidrec._storage.target import target_of
from support import example, framed, ids

NOISE = np.random.default_rng(0).random((5000, 1000), np.float32)


@pytest.fixture
def client(s3):
    return servers.s3_client(s3)


def put(client, url, content):
    with client.open_output_stream(url.removeprefix("s3://"), compression=None) as file:
        file.write(content)


def names(client, url):
    selector = peer("pyarrow.fs").FileSelector(
        url.removeprefix("s3://"), allow_not_found=True, recursive=True
    )
    return sorted(info.base_name for info in client.get_file_info(selector) if info.is_file)


@pytest.mark.parametrize(("name", "shards"), [("a.tfrecord", None), ("a b%+.tfrecord.gz", 3)])
def test_objects_equal_local_files(name, shards, s3, bucket, client, tmp_path):
    data = {"id": np.arange(len(NOISE)), "noise": NOISE}
    urls = rr.write(f"{bucket}/{name}", data, shards=shards, storage_options=s3)
    for url, path in zip(urls, rr.write(tmp_path / name, data, shards=shards), strict=True):
        with client.open_input_file(url.removeprefix("s3://")) as remote, open(path, "rb") as local:
            assert remote.read() == local.read()
    for source in (urls, f"{bucket}/{name}", bucket, bucket + "/", bucket + "/a*"):
        dataset = pickle.loads(pickle.dumps(rr.Dataset(source, storage_options=s3)))
        assert dataset.files == urls and np.array_equal(dataset.read()["noise"], NOISE)
    assert rr.infer_schema(bucket, storage_options=s3) == rr.infer_schema(tmp_path)


def test_listing_past_one_page(s3, bucket, client):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: put(client, f"{bucket}/{n:04}.rec", framed(example(id=n))), range(1100)))
    assert ids([rr.Dataset(bucket, storage_options=s3).read()]) == list(range(1100))
    assert ids([rr.Dataset(f"{bucket}/**/1*.rec", storage_options=s3).read()]) == list(range(1000, 1100))


@pytest.mark.parametrize("pattern", ["", "/*", "/**", "/**/*.rec", "/*/b.rec", "/x", "/[ab].re?", "/x/**/c*"])
def test_names_match_as_they_do_locally(pattern, s3, bucket, client, tmp_path):
    for name in [
        "a.rec",
        "a.rec.idx",
        "_SUCCESS",
        ".a.rec",
        "x/b.rec",
        "x/y/c.rec",
        "x/.z/c.rec",
        "xx/b.rec",
    ]:
        put(client, f"{bucket}/{name}", b"")
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    remote = rr.Dataset(bucket + pattern, storage_options=s3).files
    assert [url.replace(bucket, str(tmp_path)) for url in remote] == rr.Dataset(f"{tmp_path}{pattern}").files


def test_a_set_is_replaced_whole_and_only_when_asked(s3, bucket, client):
    url = f"{bucket}/a.rec"
    rr.write(url, {"id": range(6)}, shards=3, storage_options=s3)
    stale = rr.Dataset(url, storage_options=s3)
    with pytest.raises(FileExistsError, match="a-00000-of-00003"):
        rr.Writer(url, storage_options=s3)
    with rr.Writer(url, shard_bytes=70, overwrite=True, storage_options=s3) as writer:
        writer.write_batch({"id": [7, 8, 9]})
        assert len(names(client, bucket)) == 3
    assert names(client, bucket) == ["a-00000-of-00002.rec", "a-00001-of-00002.rec"]
    with pytest.raises(rr.Error, match="has changed"):
        stale.read()
    rr.write(url, [], overwrite=True, storage_options=s3)
    assert names(client, bucket) == ["a.rec"] and len(rr.Dataset(url, storage_options=s3)) == 0


def test_a_failed_upload_shows_nothing_and_keeps_the_old(s3, bucket, client):
    rr.write(url := f"{bucket}/a.rec", {"id": [1]}, storage_options=s3)
    requests = []

    def cut_second_parts(data):
        requests.append(data[:7])
        if b"partNumber=2" in data[:300]:
            raise OSError

    with servers.relay(cut_second_parts) as endpoint, pytest.raises(OSError, match="of-00002"):
        options = s3 | {"endpoint": endpoint, "retries": 1}
        rr.write(url, {"noise": NOISE}, shards=2, overwrite=True, storage_options=options)
    assert names(client, bucket) == ["a.rec"] and b"DELETE " in requests


def test_errors_name_the_object_and_no_secret(s3, bucket):
    rr.write(url := f"{bucket}/a.rec", [b""], storage_options=s3)
    wrong = s3 | {"secret_access_key": "hunter2hunter2"}
    for attempt in (rr.Dataset, lambda url, **options: rr.write(url, [], **options)):
        with pytest.raises(PermissionError, match=f"{bucket}.*Check the credentials") as caught:
            attempt(url, storage_options=wrong)
        assert "hunter2" not in str(caught.value)
    with pytest.raises(FileNotFoundError, match=f"{bucket}/b.rec"):
        rr.Dataset(f"{bucket}/b.rec", storage_options=s3)


def test_the_command_line_with_credentials_from_a_profile(s3, bucket, cli, tmp_path, monkeypatch):
    keys = "[work]\naws_access_key_id = {access_key_id}\naws_secret_access_key = {secret_access_key}".format(
        **s3
    )
    (tmp_path / "keys").write_text(keys)
    (tmp_path / "in.csv").write_text("id\n1\n2\n3\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3["endpoint"])
    assert cli("convert", tmp_path / "in.csv", f"{bucket}/a.rec").status == 0
    assert cli("reshard", f"{bucket}/a.rec", f"{bucket}/b.rec", "--shards", 2, "--shuffle").status == 0
    assert sorted(row["id"] for row in cli("head", "--json", f"{bucket}/b.rec").json_lines) == [1, 2, 3]
    assert cli("verify", bucket).out == "OK: 6 sound records in 3 files.\n"
    assert cli("index", f"{bucket}/a.rec").status == cli("inspect", f"{bucket}/a.rec").status == 0
    assert cli("convert", f"{bucket}/a.rec", tmp_path / "out.csv").status == 0
    assert (tmp_path / "out.csv").read_text() == "id\n1\n2\n3\n"


def test_keys_come_whole_from_one_place(monkeypatch):
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "ENDPOINT_URL_S3", "DEFAULT_REGION"):
        monkeypatch.setenv(f"AWS_{name}", name)
    options = {"key": "k", "secret": "s", "client_kwargs": {"endpoint_url": "https://127.0.0.1"}}
    settings = settings_for("s3://b", options)
    merged = dict(settings.environment + settings.options)
    assert "session_token" not in merged and "allow_http" not in merged
    wanted = {"access_key_id": "k", "endpoint": "https://127.0.0.1", "region": "DEFAULT_REGION"}
    assert wanted.items() <= merged.items()


@pytest.mark.parametrize("shards", [None, 2])
def test_map_files_resumes_in_a_bucket(shards, s3, bucket, client):
    rr.write(source := f"{bucket}/in/a.rec", {"id": range(100)}, shards=4, storage_options=s3)
    options = {"workers": 1, "shards": shards, "progress": False, "storage_options": s3}
    with pytest.raises(rr.Error, match="ZeroDivisionError"):
        rr.map_files(
            lambda batch: {"id": batch["id"] + 0 // int(batch["id"][0] < 75)},
            source,
            f"{bucket}/out/b",
            **options,
        )
    with pytest.raises(FileNotFoundError):
        rr.Dataset(f"{bucket}/out", storage_options=s3)
    urls = rr.map_files(lambda batch: {"id": -batch["id"]}, source, f"{bucket}/out/b", resume=True, **options)
    assert ids([rr.Dataset(f"{bucket}/out", storage_options=s3).read()]) == [
        *range(75),
        *range(-75, -100, -1),
    ]
    assert names(client, f"{bucket}/out") == [*(url.rpartition("/")[2] for url in urls), "job.json"]


@pytest.mark.parametrize("has_checksums", [False, True])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_parts_of_many_objects_are_kept_unless_damaged(compression, has_checksums, s3, bucket, monkeypatch):
    rr.write(source := f"{bucket}/in/a.rec", {"id": range(36)}, shards=3, storage_options=s3)
    options = {"workers": 1, "progress": False, "compression": compression, "storage_options": s3}

    def run(function):
        return rr.map_files(function, source, f"{bucket}/out/b", resume=True, **options)

    def run_in_this_process(work, splits, _):
        """Workers would not see the lower limit on the size of a file."""
        return ((task, work.parts.write([{"id": range(12 * task, 12 * task + 12)}])) for task in splits)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("rapidrec._jobs.parts._MAX_FILE_BYTES", 1)
        patch.setattr("rapidrec._jobs.map_files.run", run_in_this_process)
        patch.setattr("rapidrec._jobs.parts.Parts.names", lambda *_: 1 / 0)
        run(lambda batch: batch)
    target = target_of(f"{bucket}/out/b", s3)
    for task in range(3):
        name = f".b.rapidrec-job/work/done/{task}.json"
        marker = json.loads(target.load([name])[0])
        assert len(marker["files"]) == 12
        if task == 1:
            marker["files"].reverse()
        if not has_checksums:
            del marker["checksum"]
        target.save(name, json.dumps(marker).encode())
    urls = run(lambda batch: {"id": -batch["id"]})
    assert ids([rr.Dataset(urls, storage_options=s3).read()]) == [
        *range(12),
        *range(-12, -24, -1),
        *range(24, 36),
    ]
    assert run(lambda _: 1 / 0) == urls


def test_other_spellings_of_a_name_hide_nothing(s3, bucket):
    rr.write(f"{bucket}/out.rec/part-0", {"id": [1]}, storage_options=s3)
    with pytest.raises(IsADirectoryError):
        rr.write(f"{bucket}/out.rec", {"id": [2]}, shards=2, overwrite=True, storage_options=s3)
    with pytest.raises(FileExistsError):
        rr.write(f"{bucket.replace('tests/', 'tests//')}//out.rec/part-0", {"id": [2]}, storage_options=s3)


def test_a_profile_that_needs_a_login_is_not_passed_over(tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[profile work]\nsso_session = office")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    with pytest.raises(ValueError, match=r"sso_session.*export-credentials"):
        settings_for("s3://b", {"profile": "work"})
    assert "endpoint" not in dict(settings_for("s3://b", {"client_kwargs": {"endpoint_url": None}}).options)


def test_an_object_too_large_to_copy_is_sent_again(s3, bucket, client, monkeypatch):
    monkeypatch.setattr("rapidrec._storage.remote_file._MAX_COPY_LEN", 10 << 20)
    with rr.Writer(f"{bucket}/a.rec", shard_bytes=12 << 20, storage_options=s3) as writer:
        writer.write_batch({"noise": NOISE})
    assert names(client, bucket) == ["a-00000-of-00002.rec", "a-00001-of-00002.rec"]
    assert np.array_equal(rr.Dataset(bucket, storage_options=s3).read()["noise"], NOISE)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")
@pytest.mark.parametrize("how", ["shards=40", "shard_bytes=5 << 20"])
def test_output_needs_neither_disk_nor_memory_of_its_size(how, s3, bucket):
    script = f"""
import re, resource, numpy as np, rapidrec as rr
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
class Rows:
    def __len__(self): return 600
    def __iter__(self): return (bytes([n % 256]) * (1 << 20) for n in range(600))
options = dict({how}, storage_options={s3!r})
if "shards" in options:
    rr.write("{bucket}/a", Rows(), **options)
else:
    with rr.Writer("{bucket}/a", **options) as writer:
        for row in Rows():
            writer.write(row)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    peak = subprocess.run([sys.executable, "-Bc", script], check=True, stdout=subprocess.PIPE).stdout
    assert int(peak) < 300_000
    records = rr.Dataset(bucket, storage_options=s3).records()
    assert [(len(each), each[0]) for each in records] == [(1 << 20, n % 256) for n in range(600)]


@pytest.mark.slow
def test_more_unfinished_parts_than_memory_holds(s3, bucket, tmp_path):
    def batches():
        return (pyarrow.table({"x": [np.random.default_rng(n).bytes(3 << 20)]}) for n in range(120))

    pyarrow = peer("pyarrow")
    urls = rr.write(f"{bucket}/a", batches(), shards=100, storage_options=s3)
    paths = rr.write(tmp_path / "a", batches(), shards=100)
    assert all(map(bytes.__eq__, rr.Dataset(urls, storage_options=s3).records(), rr.Dataset(paths).records()))
    assert len(rr.Dataset(urls, storage_options=s3)) == 120


def test_an_index_does_not_replace_its_data_under_another_spelling(s3, bucket):
    rr.write(url := f"{bucket}//a.rec", [b"one"], storage_options=s3)
    rr.write(url, [b"two"], overwrite=True, storage_options=s3)
    with pytest.raises(ValueError, match="would replace the data"):
        rr.Dataset(url, storage_options=s3).save_index(url, overwrite=True)
