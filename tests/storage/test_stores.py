"""Listing, reading and writing on mocks of the three stores."""

import gzip
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import rapidrec as rr
import rapidrec.compat as tf
from mock_stores import error
from support import framed

NOISE = np.random.default_rng(0).random((5000, 1000), np.float32)


def only(scheme):
    return pytest.mark.parametrize("store", [scheme], indirect=True)


def records(store, name):
    return list(rr.Dataset(f"{store.url}/{name}", storage_options=store.options).records())


def add(store, *keys):
    store.objects |= {key: framed(key.encode()) for key in keys}


@pytest.mark.parametrize(
    ("name", "shards"), [("a b%+&.rec", None), ("a.rec", 7), ("a.rec.gz", 2), ("a.zst", 2)]
)
def test_objects_equal_local_files(store, name, shards, tmp_path):
    rr.write(f"{store.url}/{name}", {"x": NOISE}, shards=shards, storage_options=store.options)
    paths = map(Path, rr.write(tmp_path / name, {"x": NOISE}, shards=shards))
    assert store.objects == {path.name: path.read_bytes() for path in paths} and not store.uploads
    assert np.array_equal(rr.Dataset(store.url, storage_options=store.options).read()["x"], NOISE)


@pytest.mark.parametrize("name", ["a.rec", "a.rec.gz"])
def test_parts_are_sent_while_writing_and_nothing_shows_until_the_end(store, name, tmp_path):
    def fill(writer):
        writer.write_batch({"x": NOISE})
        return writer

    with fill(rr.Writer(f"{store.url}/{name}", shard_bytes=3 << 20, storage_options=store.options)):
        deadline = time.monotonic() + 30
        while sum(map(len, list(store.uploads.values()))) < 6:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert not store.objects
    paths = map(Path, fill(rr.Writer(tmp_path / name, shard_bytes=3 << 20)).close())
    assert store.objects == {path.name: path.read_bytes() for path in paths}


def test_empty_shards_and_an_index(store):
    index = f"{store.url}/a.index"
    rr.write(f"{store.url}/a.rec", {"id": [1, 2]}, shards=4, index=index, storage_options=store.options)
    assert len(store.objects) == 5
    dataset = rr.Dataset(f"{store.url}/a.rec", index=index, storage_options=store.options)
    assert len(dataset) == 2 and dataset[1]["id"] == 2


@pytest.fixture
def from_environment(store, monkeypatch):
    monkeypatch.setenv("GOOGLE_BASE_URL", store.endpoint)
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "dummytoken")


@only("gs")
def test_other_writers_stream_too(store, from_environment, monkeypatch, cli, tmp_path):
    rr.write(tmp_path / "a.rec", {"id": [1, 2]})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with tf.io.TFRecordWriter(f"{store.url}/a.rec", "GZIP") as writer:
        writer.write(b"one")
    assert records(store, "a.rec") == [b"one"]
    assert cli("convert", tmp_path / "a.rec", f"{store.url}/a.csv").status == 0
    assert store.objects["a.csv"] == b"id\r\n1\r\n2\r\n"


@pytest.mark.parametrize("old_shards", [2, 3])
def test_no_failed_request_loses_both_versions_or_mixes_them(store, old_shards):
    url, options = f"{store.url}/a.rec", store.options | {"retries": 0}
    rr.write(url, [b"old"] * 3, shards=old_shards, storage_options=options)
    before, new = dict(store.objects), [b"x", b"y"]
    for failing in range(100):
        store.objects, store.requests, store.copies = dict(before), [], {}
        store.intercept = lambda request, n=failing: (
            store.requests[n : n + 1] == [request] and error(500, "Failed")
        )
        try:
            rr.write(url, new, shards=2, overwrite=True, storage_options=options)
            store.intercept, count = lambda _: None, len(store.requests)
            assert records(store, "") == new
            # A request of the round before may come late, and be the one that fails.
            if count <= failing:
                break
            continue
        except OSError as failure:
            kept = getattr(failure, "__notes__", [""])[0].rpartition("box/")[2].rstrip(".")
        store.intercept = lambda _: None
        visible = {key: each for key, each in store.objects.items() if not key.startswith(".")}
        fresh = [visible.get(f"a-0000{n}-of-00002.rec") == framed(each) for n, each in enumerate(new)]
        assert records(store, kept) == new if kept else visible == before or all(fresh)
        assert old_shards == 3 or not (any(fresh) and visible.items() & before.items())
    assert 5 < failing < 99


@only("s3")
def test_a_copy_that_fails_with_status_200(store):
    store.intercept = lambda request: request.headers["x-amz-copy-source"] and error(200, "AccessDenied")
    options = {"shard_bytes": 99, "storage_options": store.options | {"retries": 1}}
    with pytest.raises(OSError, match="AccessDenied"), rr.Writer(f"{store.url}/a", **options) as writer:
        writer.write(b"one")
    assert not store.objects


@only("az")
def test_a_failed_copy_is_an_error(store):
    store.fails_copies, options = True, {"shard_bytes": 99, "storage_options": store.options}
    with pytest.raises(OSError, match="copy to it failed"), rr.Writer(f"{store.url}/a", **options) as writer:
        writer.write(b"one")
    assert not store.objects


@only("az")
@pytest.mark.parametrize("name", ["", "b", "*"])
def test_an_object_that_is_being_copied_is_not_read_as_empty(store, name):
    add(store, "a")
    store.objects["b"], store.copies["b"] = b"", ["a", 99]
    with pytest.raises(OSError, match=r"box/b.*still copying"):
        records(store, name)


@only("gs")
@pytest.mark.parametrize("name", ["", "a.gz"])
def test_an_object_marked_as_gzip_is_read_as_it_is_stored(store, name):
    store.objects["a.gz"], store.gzip_encoded = gzip.compress(framed(b"one")), {"a.gz"}
    assert records(store, name) == [b"one"]


def test_a_glob_and_a_shard_set_list_only_their_prefix(store):
    add(store, "d/train", "d/train-00000-of-00001", "d/trains/a", *(f"d/other{n}" for n in range(9)))
    assert records(store, "d/train*") == [b"d/train", b"d/train-00000-of-00001"]
    assert records(store, "d/tra?ns/*") == [b"d/trains/a"]
    assert records(store, "d/train@1") == [b"d/train-00000-of-00001"]
    rr.write(f"{store.url}/d/test.rec", [b""], shards=2, storage_options=store.options)
    assert store.listed and all(name.startswith("d/tra") for name, _ in store.listed)


def test_a_glob_still_sees_the_markers_beside_its_matches(store):
    add(store, "part-0-tid-1-a", "part-0-tid-2-a", "_started_1", "_committed_1", "_started_2")
    assert records(store, "part*") == [b"part-0-tid-1-a"]


def test_odd_keys_break_no_listing(store):
    add(store, "d/a", "d/b ", "d/&<é%41$", "d/x//c", "d/x/../e", "d/x/\t", "/f")
    store.objects["d/empty/"] = b""
    assert records(store, "d") == ["d/&<é%41$".encode(), b"d/a", b"d/b "]
    assert records(store, "**/c") == [b"d/x//c"]
    for name in ("d/x/*", "/f"):
        with pytest.raises(OSError, match="Rename the object"):
            records(store, name)


def test_keys_with_two_slashes(store):
    add(store, "d//a-00000-of-00001", "e/b")
    for name in ("d//a-00000-of-00001", "d//a", "d//*", "d//", "d/", "d", "d/**"):
        assert records(store, name) == [b"d//a-00000-of-00001"]
    assert records(store, "e//b") == records(store, "/e//*") == [b"e/b"]
    add(store, "e//b")
    assert records(store, "e//b") == [b"e//b"]
    with pytest.warns(UserWarning, match="box/e//, with two slashes"):
        assert records(store, "e") == [b"e/b"]


@pytest.mark.slow
@only("s3")
def test_read_timeout_bounds_a_silence_and_not_an_upload(store):
    options, row = store.options | {"read_timeout": "1500ms", "retries": 0}, bytes(8_000_000)
    store.on_received = lambda _: time.sleep(0.03)
    rr.write(f"{store.url}/a", [row], storage_options=options)
    assert store.objects == {"a": framed(row)}
    released = threading.Event()
    store.on_received = lambda _: released.wait(60)
    try:
        with pytest.raises(OSError, match="timed out"):
            rr.write(f"{store.url}/b", [row], storage_options=options)
    finally:
        released.set()


@pytest.mark.slow
def test_an_upload_waits_out_an_outage(store):
    with (
        pytest.warns(UserWarning, match="keeps trying"),
        rr.Writer(f"{store.url}/a", storage_options=store.options) as writer,
    ):
        end = time.monotonic() + 4
        store.intercept = lambda _: time.monotonic() < end and error(503, "SlowDown")
        writer.write_batch({"x": NOISE[:2500]})
    assert np.array_equal(rr.Dataset(store.url, storage_options=store.options).read()["x"], NOISE[:2500])


@contextmanager
def interrupted_while_stalled(store, reply=None):
    """Answers no part until the block ends, and sends Ctrl-C once 16 are waiting, which is the limit.

    It counts them, because the client may send a later part before an earlier one.
    """
    released, arrivals = threading.Event(), itertools.count(1)

    def stall(request):
        if "partNumber" not in request.query:
            return None
        if next(arrivals) == 16 and not released.is_set():
            os.kill(os.getpid(), signal.SIGINT)
        return released.wait(60) and reply

    store.intercept = stall
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        released.set()


@only("s3")
def test_ctrl_c_ends_a_stalled_upload_and_aborts_it(store):
    with interrupted_while_stalled(store, error(500, "Late")):
        rr.write(f"{store.url}/a", iter(lambda: bytes(1 << 20), None), storage_options=store.options)
    assert not store.uploads and not store.objects


@pytest.mark.slow
@only("gs")
def test_ctrl_c_leaves_no_half_record_in_an_upload_that_is_then_closed(store, from_environment):
    # The record is larger than the 128 MiB that may be on their way at once.
    record = bytes(150_000_000)
    with tf.io.TFRecordWriter(f"{store.url}/a") as writer:
        with interrupted_while_stalled(store):
            writer.write(record)
        writer.write(b"last")
    assert list(map(len, records(store, "a"))) == [len(record), 4]


@only("gs")
def test_two_spellings_of_a_key_lose_nothing(store, from_environment, cli):
    add(store, "d/a", "e//a")
    tf.io.gfile.rename(f"{store.url}/d//a", f"{store.url}/d/a", overwrite=True)
    assert cli("index", f"{store.url}/e//a", "--to", f"{store.url}/e//a", "--overwrite").status
    with pytest.raises(FileExistsError, match="e//a"):
        rr.write(f"{store.url}/e//a", [b"new"], overwrite=True)
    assert store.objects == {key: framed(key.encode()) for key in ("d/a", "e//a")}


@only("s3")
@pytest.mark.parametrize("status", [400, 403])
def test_a_store_that_refuses_two_slashes(store, status):
    store.intercept = lambda request: (
        "//" in request.key + request.query.get("prefix", "") and error(status, "No")
    )
    rr.write(f"{store.url}/d//a", [b"one"], storage_options=store.options)
    assert records(store, "d//a") == records(store, "d//*") == [b"one"]


@only("s3")
@pytest.mark.parametrize("name", ["./a", "d/../a", "a\n"])
def test_a_key_that_cannot_be_written_is_refused_at_once(store, name):
    with pytest.raises(ValueError, match="Choose another name"):
        rr.Writer(f"{store.url}/{name}", storage_options=store.options)


@only("az")
def test_a_failed_copy_over_the_only_old_shard_keeps_the_new_one(store):
    add(store, "a-00000-of-00001")
    store.fails_copies, options = (
        True,
        {"shard_bytes": 99, "overwrite": True, "storage_options": store.options},
    )
    with pytest.raises(OSError) as caught, rr.Writer(f"{store.url}/a", **options) as writer:
        writer.write(b"new")
    assert records(store, caught.value.__notes__[0].rpartition("box/")[2].rstrip(".")) == [b"new"]


def test_shards_that_another_writer_made_meanwhile_are_kept(store):
    def rows():
        rr.write(f"{store.url}/a", [b"first"] * 2, shards=2, storage_options=store.options)
        yield b"second"

    with pytest.raises(FileExistsError, match="Another writer"):
        rr.write(f"{store.url}/a", rows(), shards=2, overwrite=True, storage_options=store.options)
    assert records(store, "a") == [b"first"] * 2


@only("gs")
@pytest.mark.parametrize("opened", [rr.Writer, tf.io.TFRecordWriter])
def test_a_writer_outlives_its_credentials(store, from_environment, monkeypatch, opened):
    with opened(f"{store.url}/a") as writer:
        writer.write(b"one")
        monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "renewed")
        store.intercept = lambda request: (
            "renewed" not in request.headers["Authorization"] and error(401, "Expired")
        )
    assert store.objects == {"a": framed(b"one")}


@only("gs")
def test_a_forked_child_neither_writes_to_nor_ends_its_parents_uploads(store, from_environment):
    script = f"""
import os, sys, rapidrec as rr, rapidrec.compat as tf
writer, file = tf.io.TFRecordWriter("{store.url}/a"), tf.io.gfile.GFile("{store.url}/b", "w")
writer.write(b"one"), file.write("text")
if not os.fork():
    try:
        writer.write(b"child")
    except rr.Error:
        sys.exit(0)
    sys.exit(1)
assert os.wait()[1] == 0
writer.close(), file.close()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    assert store.objects == {"a": framed(b"one"), "b": b"text"}


@only("s3")
@pytest.mark.parametrize("name", ["a/b-*", "a/b"])
def test_a_directory_bucket_is_asked_only_for_whole_folders(store, name):
    def refuse_partial_names(request):
        return error(400, "InvalidRequest") if request.query.get("prefix", "").rpartition("/")[2] else None

    add(store, "a/b-00000-of-00001", "a/c")
    store.intercept, url = refuse_partial_names, f"{store.url}--x-s3"
    assert rr.Dataset(f"{url}/{name}", storage_options=store.options).files == [f"{url}/a/b-00000-of-00001"]
