"""Jobs on worker processes, and the splits that they and the engines read."""

import gzip
import json
import os
import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import rapidrec as rr
from conftest import peer
from rapidrec._jobs.manifest import ManifestStore
from rapidrec._jobs.parts import EngineOutput, Parts
from rapidrec._jobs.splits import Splitter
from rapidrec._read.dataset import plan_of
from rapidrec._storage.target import target_of
from stored_jobs import stored_job
from support import eventually, example, flipped, framed, ids, python, save

ROWS = 1000


@pytest.fixture
def source(path):
    peer("loky")
    rr.write(path, {"id": np.arange(ROWS)})
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "result.tfrecord"


def run(function, source, out, **options):
    return rr.map_files(
        function, source, out, **{"batch_size": 50, "workers": 2, "progress": False} | options
    )


def written(out):
    return ids([rr.Dataset(out).read()])


@pytest.mark.parametrize("seed", range(12))
def test_each_record_is_in_one_split_though_payloads_hold_frames(seed, tmp_path):
    rng, count = random.Random(seed), 0
    for number in range(rng.randint(1, 6)):
        rows = rng.choice([0, 1, 5, 200])
        nested = (framed(example(id=-1)) * rng.choice([0, 1, 30]) for _ in range(rows))
        content = framed(*(example(id=count + row, inner=inner) for row, inner in enumerate(nested)))
        (tmp_path / str(number)).write_bytes(gzip.compress(content) if rng.random() < 0.3 else content)
        count += rows
    dataset = rr.Dataset(tmp_path, {"id": rr.Fixed("int64")})
    splitter = Splitter(plan_of(dataset))
    for tasks in (1, 3, 50):
        splits = splitter.splits(splitter.ranges(tasks, rng.choice([None, 1, 7]), rng.choice([1, 3])))
        assert ids(
            batch.data for split in splits for batch in split.read(1, plan_of(dataset).projection())
        ) == [*range(count)]


def test_splits_are_even_and_skip_only_corrupt_data(path):
    rr.write(path, {"id": np.arange(ROWS) + 200})
    path.write_bytes(flipped(path.read_bytes(), path.stat().st_size // 2))
    dataset = rr.Dataset(path, {"id": rr.Fixed("int64")}, on_corrupt="skip")
    splitter = Splitter(plan_of(dataset))
    with pytest.warns(UserWarning, match="record 500"):
        shares = [
            ids(b.data for b in s.read(1, plan_of(dataset).projection()))
            for s in splitter.splits(splitter.ranges(4, 10))
        ]
    assert [row - 200 for share in shares for row in share] == [*range(500), *range(501, ROWS)]
    assert len(shares) in (4, 5) and max(map(len, shares)) < 300


@pytest.mark.parametrize("name", ["in.tfrecord", "in.tfrecord.gz"])
def test_one_file_keeps_every_worker_busy_and_its_order(name, tmp_path, out):
    rr.write(tmp_path / name, {"id": np.arange(ROWS)})
    offset = 7

    def shifted(batch):
        kept = batch["id"][batch["id"] % 3 > 0] + offset
        return {
            "id": kept,
            "worker": np.full(len(kept), os.getpid()),
            "first": np.full(len(kept), batch["id"][0]),
        }

    paths = run(shifted, tmp_path / name, out)
    result = rr.Dataset(out).read()
    assert paths == rr.Dataset(out.parent).files and len(set(result["worker"]) - {os.getpid()}) == 2
    assert result["id"].tolist() == [row + offset for row in range(ROWS) if row % 3]
    assert set(result["first"]) == set(range(0, ROWS, 50))


def test_shards_compression_tables_and_schemas(source, out):
    frame = peer("pandas").DataFrame
    out = out.with_suffix(".gz")
    stored = {"half": rr.Raw("float64", ())}
    paths = run(lambda batch: frame({"half": batch["id"] / 2}), source, out, shards=3, output_schema=stored)
    assert [len(rr.Dataset(path, compression="gzip")) for path in paths] == [334, 333, 333]
    assert rr.Dataset(out, stored).read()["half"].tolist() == [row / 2 for row in range(ROWS)]


def test_no_rows_and_existing_output(source, out):
    [empty] = run(lambda batch: {}, source, out, workers=1)
    assert os.path.getsize(empty) == 0
    with pytest.raises(FileExistsError, match="overwrite=True"):
        run(dict, source, out)
    run(dict, rr.Dataset(source, columns="id"), out, overwrite=True)
    assert written(out) == [*range(ROWS)] and not os.path.exists(empty)


def test_the_schema_fits_every_record(path, out, monkeypatch):
    monkeypatch.setattr("rapidrec._schema.projection.DEFAULT_SAMPLE_BYTES", 100)
    save(path, *(example(id=row) for row in range(99)), example(id=99, late=1))
    run(dict, path, out, workers=1)
    assert rr.Dataset(out).read()["late"].tolist() == [None] * 99 + [1]


def test_a_failure_gives_the_traceback_and_the_records(source, out):
    def picky(batch):
        if 720 in batch["id"]:
            raise KeyError("no such thing")
        return batch

    with pytest.raises(rr.Error, match=f"(?s)records 700 to 749 of {source}.*in picky.*KeyError") as caught:
        run(picky, source, out)
    assert (caught.value.path, caught.value.record) == (str(source), 700)
    with pytest.raises(FileNotFoundError):
        rr.Dataset(f"{out.parent}/**")
    with pytest.raises(FileExistsError, match="resume=True"):
        run(dict, source, out)
    with pytest.raises(rr.Error, match="must return a dict of columns"):
        run(lambda batch: None, source, out, overwrite=True, workers=1)


def test_a_dead_worker_names_its_range(source, out):
    with pytest.raises(
        rr.Error, match=rf"worker died on {source}, from record 0 \(bytes 0 to \d+\).*SIGKILL"
    ):
        run(lambda batch: batch if batch["id"][0] else os.kill(os.getpid(), signal.SIGKILL), source, out)


def test_tasks_must_agree_on_kinds_and_warnings_come_once(source, out):
    with (
        pytest.warns(UserWarning, match="float32") as given,
        pytest.raises(rr.SchemaError, match=r"'id'.*one kind"),
    ):
        rr.write(source, {"id": np.arange(ROWS)}, shards=4, overwrite=True)
        run(
            lambda batch: {"id": batch["id"] * (1 if batch["id"][0] < 250 else 1 / 7)},
            source,
            out,
            batch_size=999,
        )
    assert len(given) == 1


KILLED = """
    import signal, time

    def double(batch):
        if batch["id"][0] == 600:
            open(sys.argv[3], "w").write(str(os.getpid()))
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        return {"id": batch["id"] * 2}

    rr.map_files(double, sys.argv[1], sys.argv[2], batch_size=50, workers=1)
"""


@pytest.mark.slow
def test_resume_after_kill_redoes_only_the_rest(source, out, tmp_path):
    assert python(KILLED, source, out, tmp_path / "worker", check=False).returncode == -signal.SIGKILL
    status = Path("/proc", (tmp_path / "worker").read_text(), "stat")
    assert eventually(lambda: not status.exists() or ") Z " in status.read_text())
    with pytest.raises(FileNotFoundError):
        rr.Dataset(out)
    with pytest.raises(rr.Error, match="other batch_size: it was 50"):
        run(dict, source, out, resume=True, batch_size=7)

    (seen := tmp_path / "seen").mkdir()
    paths = run(lambda b: (seen / str(b["id"][0])).touch() or {"id": b["id"] * 2}, source, out, resume=True)
    assert written(out) == [*range(0, 2 * ROWS, 2)]
    assert 450 <= min(int(name) for name in os.listdir(seen)) <= 600
    assert run(lambda batch: 1 / 0, source, out, resume=True) == paths
    assert sorted(os.listdir(out.parent / ".result.tfrecord.rapidrec-job")) == ["job.json", "lock"]

    rr.write(source, {"id": np.arange(ROWS)[::-1]}, overwrite=True)
    with pytest.raises(rr.Error, match=f"other inputs: {source} is new, gone or changed"):
        run(dict, source, out, resume=True)


def test_resume_after_a_crash_while_publishing(source, out, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        save_manifest = ManifestStore.save
        patch.setattr(
            ManifestStore,
            "save",
            lambda self, m: signal.raise_signal(2) if "outputs" in m else save_manifest(self, m),
        )
        run(dict, source, out)
    run(lambda batch: 1 / 0, source, out, resume=True)
    assert written(out) == [*range(ROWS)]


def test_one_job_at_a_time(source, out):
    with ManifestStore(target_of(out)).locked(), pytest.raises(rr.Error, match="another job"):
        run(dict, source, out)


def resume_negating(folder):
    peer("loky")
    run(lambda batch: {"id": -batch["id"]}, folder / "in", folder / "out", batch_size=2, resume=True)
    return written(folder / "out")


def test_a_stored_job_of_version_1_resumes(tmp_path):
    stored_job(tmp_path)
    assert resume_negating(tmp_path) == [1, 2, 3, 4, -5, -6, -7, -8]


@pytest.mark.parametrize("has_checksums", [False, True])
@pytest.mark.parametrize(
    "damage", ["no rows", "more rows", "copied", "empty", "a record less", "cut", "gone"]
)
def test_a_task_with_a_damaged_marker_or_file_runs_again(tmp_path, damage, has_checksums):
    job = stored_job(tmp_path, has_checksums)
    first, second = (job / f"work/done/{task}.json" for task in range(2))
    fields = json.loads(first.read_text())
    file = job / "work" / fields["files"][0]
    if damage.endswith("rows"):
        first.write_text(json.dumps(fields | {"rows": 0 if damage == "no rows" else 3}))
    elif damage == "copied":
        shutil.copy(second, first)
    elif damage == "gone":
        file.unlink()
    else:
        os.truncate(file, {"empty": 0, "a record less": 31, "cut": 40}[damage])
    # Without checksums, nothing tells which of two equal markers is the copy.
    second_task = [-3, -4] if damage == "copied" and not has_checksums else [3, 4]
    assert resume_negating(tmp_path) == [-1, -2, *second_task, -5, -6, -7, -8]


@pytest.mark.slow
@pytest.mark.parametrize("has_checksums", [False, True])
@pytest.mark.parametrize("compression", ["gzip", "zlib", "zstd"])
def test_compressed_and_empty_parts_are_kept(source, out, compression, has_checksums, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Parts, "names", lambda *_: 1 / 0)
        run(lambda batch: {"id": batch["id"][batch["id"] >= 500]}, source, out, compression=compression)
    for file in [] if has_checksums else out.parent.glob(".*/work/done/*.json"):
        marker = json.loads(file.read_text())
        del marker["checksum"]
        file.write_text(json.dumps(marker))
    run(lambda _: 1 / 0, source, out, compression=compression, resume=True)
    assert written(out) == [*range(500, ROWS)]


def test_a_task_whose_ranges_have_changed_runs_again(tmp_path):
    file = stored_job(tmp_path, has_checksums=True) / "job.json"
    manifest = json.loads(file.read_text())
    manifest["plan"][1:3] = [[[0, 62, 2, 186]]]
    file.write_text(json.dumps(manifest))
    assert resume_negating(tmp_path) == [1, 2, -3, -4, -5, -6, -7, -8]


@pytest.mark.parametrize("kept", [slice(0), slice(1, None), slice(-1), slice(None, None, -1)])
def test_a_finished_job_does_not_return_a_damaged_list_of_outputs(tmp_path, kept):
    job = stored_job(tmp_path)
    resume_negating(tmp_path)
    manifest = json.loads((job / "job.json").read_text())
    outputs = dict([*manifest["outputs"].items()][kept])
    (job / "job.json").write_text(json.dumps(manifest | {"outputs": outputs}))
    with pytest.raises(rr.Error, match="is damaged"):
        resume_negating(tmp_path)


def test_resume_leaves_alone_what_another_writer_made_meanwhile(source, out):
    def intruded(batch):
        rr.write(out, {"id": [-1]}, overwrite=True)
        return batch

    for resume in (False, True):
        with pytest.raises(FileExistsError):
            run(intruded, source, out, workers=1, batch_size=ROWS, resume=resume)
    assert written(out) == [-1]


def test_an_engine_replaces_every_earlier_part_of_its_folder(tmp_path):
    def write(compression, overwrite):
        output = EngineOutput(f"file:{tmp_path}", None, compression, overwrite, None)
        return output.commit([output.parts.write([{"id": [1, 2]}])])

    write("none", False)
    save(tmp_path / "part-r-00000", example(id=3))
    with pytest.raises(FileExistsError):
        write("gzip", False)
    assert write("gzip", True) == list(map(str, tmp_path.iterdir())) and written(tmp_path) == [1, 2]
    save(tmp_path / "precious", example(id=3))
    with pytest.raises(FileExistsError, match="precious"):
        write("gzip", True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: "",
        lambda _: "[]",
        lambda manifest: json.dumps(manifest | {"plan": 5}),
        lambda manifest: json.dumps(manifest | {"plan": []}),
        lambda manifest: json.dumps(manifest | {"plan": [[[9, 0, 0, 99]]]}),
        lambda manifest: json.dumps(manifest | {"plan": manifest["plan"] + manifest["plan"][-1:]}),
        lambda manifest: json.dumps(manifest | {"plan": [[[0, 0, 0, 99]], *manifest["plan"][1:]]}),
        lambda manifest: json.dumps(manifest | {"request": {"inputs": []}}),
        lambda manifest: json.dumps(manifest | {"request": manifest["request"] | {"inputs": [5]}}),
    ],
)
@pytest.mark.slow
def test_a_damaged_manifest_is_named_and_can_be_overwritten(source, out, damage):
    with pytest.raises(rr.Error, match="ZeroDivisionError"):
        run(lambda _: 1 // 0, source, out, workers=1)
    [manifest] = out.parent.glob(".*/job.json")
    manifest.write_text(damage(json.loads(manifest.read_text())))
    with pytest.raises(rr.Error, match="is damaged") as caught:
        run(dict, source, out, resume=True)
    assert caught.value.path == str(manifest)
    run(dict, source, out, overwrite=True, workers=1)
    assert written(out) == list(range(ROWS))
