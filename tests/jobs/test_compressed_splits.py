"""Cutting compressed files among tasks."""

import pickle

import pytest

import rapidrec as rr
import servers
import stored
from rapidrec._jobs.splits import Splitter, plan_for_job
from stored import ID
from support import flipped, ids

ROWS = 20_000


def batches_by_task(dataset, tasks, batch_size=None):
    splitter = Splitter(plan := plan_for_job(dataset, None))
    splits = pickle.loads(pickle.dumps(splitter.splits(splitter.ranges(tasks, batch_size))))
    assert abs(sum(split.size for split in splits) - splitter.size) < 10
    return [
        [batch.data for batch in split.read(1, plan.projection(), batch_size=batch_size)] for split in splits
    ]


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("form", stored.SEEKABLE)
def test_one_file_is_cut_evenly_between_batches(form, is_given, tmp_path):
    paths = stored.shards(tmp_path / "data", form, [ROWS, 10])
    dataset = stored.indexed(paths, tmp_path / "index") if is_given else rr.Dataset(paths, ID)
    by_task = batches_by_task(dataset, 5, 64)
    assert [id for batches in by_task for id in ids(batches)] == [*range(ROWS + 10)]
    assert all(abs(len(ids(batches)) - ROWS / 5) < 400 for batches in by_task[:5])
    assert {len(batch["id"]) for batches in by_task[:4] for batch in batches} == {64}


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("form", stored.STREAMS)
def test_a_stream_is_one_task(form, is_given, tmp_path):
    paths = stored.shards(tmp_path / "data", form, [ROWS])
    [batches] = batches_by_task(
        stored.indexed(paths, tmp_path / "index") if is_given else rr.Dataset(paths, ID), 5
    )
    assert ids(batches) == [*range(ROWS)]


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("form", ["plain", "gzip", "our gzip"])
def test_the_tasks_together_download_a_file_once(form, is_given, tmp_path):
    [path] = stored.shards(tmp_path / "data", form, [40_000])
    rr.Dataset(path).save_index(index := tmp_path / "index")
    with servers.http_server({}) as server:
        by_task = batches_by_task(
            rr.Dataset(stored.served(server, path), ID, index=index if is_given else None), 4
        )
        assert len(by_task) == 4 and [id for batches in by_task for id in ids(batches)] == [*range(40_000)]
        assert server.sent / path.stat().st_size < (1.35 if is_given else 2.35)


def test_the_last_task_reports_the_damage(path):
    path.write_bytes(flipped(content := stored.content("gzip", ROWS), len(content) * 3 // 4))
    with pytest.warns(UserWarning, match="lost everything"):
        expected = ids(rr.Dataset(path, ID, on_corrupt="skip").batches(100))
    with pytest.warns(UserWarning, match="lost everything") as warnings:
        by_task = batches_by_task(rr.Dataset(path, ID, on_corrupt="skip"), 4)
    assert len(warnings) == 1 and [id for batches in by_task for id in ids(batches)] == expected


def test_map_files_keeps_the_order_and_the_level(tmp_path):
    [source] = stored.shards(tmp_path / "in", "gzip", [ROWS])
    options = {"workers": 2, "progress": False, "compression_level": 0}
    paths = rr.map_files(dict, source, tmp_path / "out" / "a.gz", **options)
    assert len(paths) >= 8 and rr.Dataset(paths).read()["blob"].tolist() == stored.blobs(ROWS)
    assert sum((tmp_path / path).stat().st_size for path in paths) > len(stored.plain(ROWS))
    with pytest.raises(rr.Error, match="other compression"):
        rr.map_files(
            dict, source, tmp_path / "out" / "a.gz", resume=True, **options | {"compression_level": 1}
        )
