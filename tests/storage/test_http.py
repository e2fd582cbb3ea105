"""Reading from a server that misbehaves."""

import base64
import gzip
import os
import random
import re
import signal
import threading
import time

import numpy as np
import pytest

import rapidrec as rr
import servers
from support import eventually, flipped, framed, ids, python, until_error, worker_threads

ROWS = 6000


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    """Some 12 MB, which is several requests."""
    noise = np.random.default_rng(0).random((ROWS, 500), np.float32)
    [path] = rr.write(tmp_path_factory.mktemp("http") / "data", {"id": np.arange(ROWS), "noise": noise})
    with open(path, "rb") as file:
        return file.read()


@pytest.fixture
def server(content):
    with servers.http_server({"/data": content}) as server:
        yield server


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize("has_tags", [True, False])
@pytest.mark.parametrize("is_compressed", [True, False])
@pytest.mark.slow
def test_cuts_and_refusals_lose_nothing(server, content, has_ranges, has_tags, is_compressed):
    faults = iter([None, 503, None, 0.4, 503, 0.0, 500, 0.7, 0.1, 429])
    server.files["/data"] = gzip.compress(content, 0) if is_compressed else content
    server.fault, server.has_ranges, server.has_tags = lambda _: next(faults, None), has_ranges, has_tags
    dataset = rr.Dataset(server.url + "/data")
    for _ in range(2):
        assert b"".join(dataset.records()) == b"".join(payloads_of(content))
    assert next(faults, None) is None


def payloads_of(content):
    at = 0
    while at < len(content):
        length = int.from_bytes(content[at : at + 8], "little")
        yield content[at + 12 : at + 12 + length]
        at += length + 16


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_pass_downloads_once(server, content, has_ranges):
    server.has_ranges = has_ranges
    dataset = rr.Dataset(server.url + "/data", {"id": rr.Fixed("int64")})
    server.requests.clear()
    assert ids(iter(dataset.batches(1000))) == list(range(ROWS))
    assert len(server.requests) == (len(content) // 2**23 + 1 if has_ranges else 1)


@pytest.mark.parametrize("has_ranges", [True, False])
def test_random_access_shuffle_ranks_and_resume(server, has_ranges):
    server.has_ranges = has_ranges
    dataset = rr.Dataset([server.url + "/data"] * 2, columns="id")
    rows = [5999, 0, 6001, 0, 3000, 3001]
    assert len(dataset) == 2 * ROWS and dataset[-1] == {"id": ROWS - 1}
    assert dataset.take(rows)["id"].tolist() == [row % ROWS for row in rows]
    for shuffle in (False, True):
        shares = [
            ids(dataset.batches(500, shuffle=shuffle, rank=rank, world_size=2, remainder="keep"))
            for rank in (0, 1)
        ]
        assert sorted(shares[0] + shares[1]) == sorted([*range(ROWS)] * 2)
        whole, loader, resumed = (dataset.batches(700, shuffle=shuffle) for _ in range(3))
        batches = iter(loader)
        before = ids(next(batches) for _ in range(11))
        resumed.load_state_dict(loader.state_dict())
        assert before + ids(resumed) == ids(whole)


def test_state_does_not_pass_to_a_local_copy_whose_order_differs(server, content, tmp_path):
    (tmp_path / "data").write_bytes(content)
    state = rr.Dataset(server.url + "/data").batches(9, shuffle=True).state_dict()
    with pytest.raises(ValueError, match="other files"):
        rr.Dataset(tmp_path / "data").batches(9, shuffle=True).load_state_dict(state)


def test_odd_sizes_mix_with_local_files(server, path):
    rng = random.Random(0)
    payloads = [b"", rng.randbytes(5 << 20), b"x", rng.randbytes(2 << 20)]
    path.write_bytes(content := framed(b"local"))
    rr.write(path.with_name("odd"), payloads)
    server.files |= {"/empty": b"", "/odd": path.with_name("odd").read_bytes(), "/a%20b": content}
    sources = [server.url + "/empty", path, server.url + "/odd", server.url + "/a b"]
    assert list(rr.Dataset(sources).records()) == [b"local", *payloads, b"local"]


@pytest.mark.parametrize(("fault", "cause"), [(503, "503 Service Unavailable"), (0.0, "body")])
@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
def test_retries_end_and_name_object_and_cause(server, fault, cause, on_corrupt):
    dataset = rr.Dataset(server.url + "/data", on_corrupt=on_corrupt, storage_options={"retries": 1})
    server.fault = lambda request: None if request.headers["Range"].startswith("bytes=0-") else fault
    records, error = until_error(dataset.records())
    assert isinstance(error, OSError) and re.match(f"{server.url}/data.*{cause}", str(error))
    assert 0 < len(records) < ROWS and len(server.requests) < 20 and dataset.skipped == []


@pytest.mark.parametrize("change", [lambda data: data[::-1], lambda data: data[:99], lambda _: None])
def test_an_object_that_changes_is_an_error(server, content, change):
    def fault(request):
        if not request.headers["Range"].startswith("bytes=0-"):
            server.files["/data"] = change(content)

    server.fault = fault
    with pytest.raises(rr.Error, match="has changed since it was listed") as caught:
        list(rr.Dataset(server.url + "/data").records())
    assert caught.value.path == server.url + "/data"


def test_corruption_is_located_and_skipped(server, content):
    server.files["/data"] = flipped(content, 9_000_000)
    records, error = until_error(rr.Dataset(server.url + "/data").records())
    assert isinstance(error, rr.CorruptRecordError) and error.record == len(records)
    assert 0 <= 9_000_000 - error.offset < 2100
    with pytest.warns(UserWarning, match="lost bytes"):
        assert sum(1 for _ in rr.Dataset(server.url + "/data", on_corrupt="skip").records()) == ROWS - 1


def test_secrets_are_sent_but_never_shown(server, cli):
    url = server.url.replace("//", "//me:hunter2@") + "/data?signature=hunter3"
    dataset = rr.Dataset(url)
    login = base64.b64encode(b"me:hunter2").decode()
    assert server.requests[0].path == "/data?signature=hunter3"
    assert server.requests[0].headers["Authorization"] == f"Basic {login}"
    shown = [repr(dataset), dataset.files, cli("count", "--json", url), cli("inspect", url)]
    server.fault = lambda _: 403
    with pytest.raises(PermissionError) as caught:
        dataset.read()
    with pytest.raises(PermissionError) as with_header:
        rr.Dataset(server.url + "/data", storage_options={"headers": {"Authorization": "Bearer hunter4"}})
    assert server.requests[-1].headers["Authorization"] == "Bearer hunter4"
    shown += [caught.value, with_header.value, cli("verify", url), cli("convert", url, "out.jsonl")]
    assert not re.search(f"hunter|{login}", str(shown))


def test_mistakes(server):
    with pytest.raises(FileNotFoundError, match="cannot be listed"):
        rr.Dataset(server.url + "/da*")
    with pytest.raises(ValueError, match="'timeoutt' is not valid"):
        rr.Dataset(server.url + "/data", storage_options={"timeoutt": "1s"})
    with pytest.raises(ValueError, match="cannot be written"):
        rr.write(server.url + "/new", [b""])
    with pytest.raises(ValueError, match="ftp:// is not supported"):
        rr.Dataset(server.url.replace("http", "ftp"))


def test_read_ahead_is_bounded_and_stops(server, content):
    dataset = rr.Dataset([server.url + "/data"] * 60, threads=2)
    records = dataset.records()
    next(records)
    time.sleep(0.5)
    assert server.sent < 160 << 20
    del records
    assert eventually(lambda: worker_threads() == 0)


@pytest.mark.slow
def test_forks_before_and_during_reading(server):
    code = """
        dataset = rr.Dataset(sys.argv[1], columns="id")
        running = iter(dataset.batches(10))
        next(running), dataset[3]
        for _ in range(3):
            if os.fork() == 0:
                sys.exit(int(dataset.read()["id"].sum() != sum(range(6000)) or dataset[7]["id"] != 7))
            assert os.wait()[1] == 0
        assert sum(len(batch["id"]) for batch in running) == 5990
    """
    python(code, server.url + "/data")


def test_ctrl_c_is_answered_while_a_server_stalls(server):
    dataset, release = rr.Dataset(server.url + "/data"), threading.Event()
    first = threading.Lock()

    def stall(_):
        if first.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        release.wait(60)

    server.fault = stall
    with pytest.raises(KeyboardInterrupt):
        dataset.read()
    assert not release.is_set()
    release.set()
