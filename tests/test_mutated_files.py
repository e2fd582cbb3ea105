"""Whatever a file that Python parses holds, using it works or gives an error that explains itself.

Each case prepares a folder, and returns a function that changes a file there and uses it. `RAPIDREC_SEEDS`
says how often.
"""

import json
import os
import random
import shutil
import struct
import traceback
import zlib
from itertools import islice

import pytest

import rapidrec as rr
import rapidrec.tfds
from conftest import peer
from mutations import changed_bytes, changed_json
from rapidrec import convert
from rapidrec._cli import main
from rapidrec._jobs import map_files
from rapidrec._storage import commits
from rapidrec._storage.locks import Mount
from stored_jobs import stored_job
from support import DATA, ids

pytestmark = pytest.mark.filterwarnings("ignore")
SEEDS = int(os.environ.get("RAPIDREC_SEEDS", "60"))
FORMER_FAILURES = [93, 114, 136, 217, 409, 780, 2911, 44264]
ROWS = {"id": range(40), "tokens": [[*range(row % 5)] for row in range(40)], "words": [[b"a", b"b"]] * 40}


def first_batches(loader):
    return list(islice(iter(loader), 3))


def views_of(dataset):
    return [dataset.pack("tokens", 8), dataset.steps({"words": [0, 1]}, keys="words")]


def saved_index(folder, _):
    """The checksums are made right again, because a wrong one hides all that follows it."""
    [path], stored, header = rr.write(folder / "data.gz", ROWS), [], struct.Struct("<8sIIQQ")
    for view in views_of(rr.Dataset(path)):
        view.save_index(folder / "index", overwrite=True)
        stored.append((folder / "index").read_bytes())

    def run(rng):
        magic, version, _, start, _ = header.unpack_from(whole := rng.choice(stored))
        body, directory = whole[header.size : start], json.loads(zlib.decompress(whole[start:]))
        section = rng.choice([None, directory["sample"], rng.choice(*directory["views"].values())])
        if section is None:
            directory = changed_json(directory, rng)
        else:
            content = zlib.decompress(whole[section[0] : section[1]])
            if section is directory["sample"]:
                content = json.dumps(changed_json(json.loads(content), rng)).encode()
            else:
                content = changed_bytes(content, rng)
            body += (content := zlib.compress(content))
            section[:] = start, start + len(content), zlib.crc32(content)
        end = zlib.compress(json.dumps(directory).encode())
        start = header.pack(magic, version, zlib.crc32(end), header.size + len(body), len(end))
        (folder / "index").write_bytes(start + body + end)
        dataset = rr.Dataset(path, {"id": rr.Fixed("int64")}, index=folder / "index")
        assert sorted(ids(dataset.batches(7, shuffle="blocks"))) == [*ROWS["id"]]
        for view in views_of(rr.Dataset(path, index=folder / "index")):
            first_batches(view.batches(20))

    return run


def loader_state(folder, _):
    datasets = [rr.Dataset(rr.write(folder / name, ROWS, shards=2)) for name in ("data", "data.gz")]
    packed = datasets[0].pack("tokens", 2)
    datasets += [packed, rr.mix([packed, packed], [1, 2], length=50)]
    orders = [{}, {"shuffle": True}, {"shuffle_buffer": 9}, {"shuffle": "blocks", "lanes": 2}]

    def run(rng):
        loader = rng.choice(datasets).batches(4, **rng.choice(orders))
        batches = iter(loader)
        next(batches)
        loader.load_state_dict(changed_json(loader.state_dict(), rng), strict=rng.random() < 0.5)
        first_batches(loader)
        loader.state_dict()

    return run


def as_json(value, rng):
    if rng.random() < 0.2:
        return changed_bytes(json.dumps(value).encode(), rng)
    return json.dumps(changed_json(value, rng)).encode()


def journals(folder, monkeypatch):
    monkeypatch.setattr(commits, "MAX_WAIT_SECONDS", 0)
    monkeypatch.setattr(commits, "_MAX_OWNERLESS_SECONDS", 0)
    frames = (DATA / "append-v1/data.tfrecord").read_bytes()
    append = (DATA / "append-v1/.data.tfrecord.rapidrec-append").read_bytes()
    files = {
        ".journal": {"version": 2, "remove": ["data.tfrecord"], "publish": ["data.tfrecord"]},
        ".owner": Mount.of(folder)._asdict(),
    }

    def run(rng):
        shutil.rmtree(folder)
        folder.mkdir()
        (path := folder / "data.tfrecord").write_bytes(frames)
        if changed := rng.choice([*files, None]):
            (commit := folder / ".data.tfrecord.rapidrec-commit").mkdir()
            (commit / "0").write_bytes(b"")
            for name, fields in files.items():
                (commit / name).write_bytes(
                    as_json(fields, rng) if name == changed else json.dumps(fields).encode()
                )
        else:
            (folder / ".data.tfrecord.rapidrec-append").write_bytes(changed_bytes(append, rng))
        rr.write(path, {"id": [1]}, **{rng.choice(["append", "overwrite"]): True})
        assert ids(rr.Dataset(path).batches(9))[-1] == 1

    return run


def job_manifest(folder, monkeypatch):
    """A job that ends without an error has written every record once."""
    peer("loky")

    def in_this_process(work, splits, _):
        for task, split in splits.items():
            yield task, work.parts.write(batch.data for batch in split.read(1, work.columns, batch_size=2))

    monkeypatch.setattr(map_files, "run", in_this_process)

    def run(rng):
        shutil.rmtree(folder)
        name = rng.choice(["job.json", "job.json", "work/done/0.json"])
        # Only the markers' checksums tell one valid plan from another.
        file = stored_job(folder, has_checksums=name == "job.json") / name
        file.write_bytes(as_json(json.loads(file.read_text()), rng))
        options = {"batch_size": 2, "resume": True, "progress": False}
        assert ids(rr.Dataset(rr.map_files(dict, folder / "in", folder / "out", **options)).batches(9)) == [
            *range(1, 9)
        ]

    return run


def tfds_folder(folder, _):
    shutil.copytree(original := DATA / "pickles-v1/toy_mixed", folder, dirs_exist_ok=True)

    def run(rng):
        name = rng.choice(["features.json", "features.json", "dataset_info.json"])
        (folder / name).write_bytes(as_json(json.loads((original / name).read_text()), rng))
        try:
            first_batches(rapidrec.tfds.load(folder, "test[:90%]").batches(2))
        finally:
            shutil.copy(original / name, folder)

    return run


def tables(folder, _):
    peer("pyarrow")
    csv = b'Title\n\nid,day,price,name,ok\n1,2024-01-31,1.5,"a, ""b""",true\n'
    csv += b"2,2024-02-01 10:00,,c,FALSE\n3,,-2e3,,\n"
    rows = [
        {"id": 1, "x": [1.5, 2], "a": {"b": "c", "d": [[1], [2]]}, "t": None},
        {"id": 2, "x": [], "t": True},
    ]

    def run(rng):
        if rng.random() < 0.5:
            text = csv.replace(b",", rng.choice([b",", b";", b"\t"])).removeprefix(
                rng.choice([b"Title", b""])
            )
            function, text = convert.from_csv, changed_bytes(text, rng)
        else:
            function, text = (
                convert.from_jsonl,
                b"\n".join([json.dumps(rows[0]).encode(), as_json(rng.choice(rows), rng)]),
            )
        (folder / "table").write_bytes(text)
        function(folder / "table", folder / "out", overwrite=True)

    return run


def boxes(folder, _):
    peer("PIL.Image").new("L", (6, 4)).save(folder / "1.jpg")
    coco = {
        "images": [{"id": 1, "file_name": "1.jpg", "width": 6, "height": 4}],
        "annotations": [{"id": 7, "image_id": 1, "category_id": 3, "bbox": [1, 1, 2, 2], "iscrowd": 0}],
        "categories": [{"id": 3, "name": "car"}],
    }
    voc = (
        b"<annotation><filename>1.jpg</filename><size><width>6</width><height>4</height></size><object><name>car"
        b"</name><difficult>0</difficult><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox>"
        b"</object></annotation>"
    )
    label_map, out = b'item {\n  id: 1\n  name: "car"\n}\n', folder.parent / "out"

    def run(rng):
        changed = rng.choice(["coco", "voc", "label map"])
        (folder / "coco.json").write_bytes(as_json(coco, rng))
        (folder / "1.xml").write_bytes(changed_bytes(voc, rng) if changed == "voc" else voc)
        (classes := folder / "classes.pbtxt").write_bytes(changed_bytes(label_map, rng))
        if changed == "coco":
            convert.from_coco(folder / "coco.json", out, overwrite=True)
        elif changed == "voc":
            convert.from_voc(folder, out, overwrite=True)
        else:
            # The command line turns each error that explains itself into a status.
            main(
                ["convert", str(folder), str(out), "--from", "voc", "--classes", str(classes), "--overwrite"]
            )

    return run


def is_explained(error):
    """Whether rapidrec raised it on purpose."""
    if "internal error" in str(error):
        return False
    last = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = "rapidrec" in last.filename and last.line.startswith("raise")
    return isinstance(error, rr.Error | MemoryError) or (
        is_ours and isinstance(error, ValueError | TypeError | OSError)
    )


@pytest.mark.parametrize(
    "case", [saved_index, loader_state, journals, job_manifest, tfds_folder, tables, boxes]
)
def test_a_changed_file_works_or_gives_an_explained_error(case, tmp_path, monkeypatch):
    (folder := tmp_path / "files").mkdir()
    run, successes, surprises = case(folder, monkeypatch), 0, {}
    for seed in sorted({*range(SEEDS), *FORMER_FAILURES}):
        try:
            run(random.Random(seed))
            successes += 1
        except Exception as error:
            if not is_explained(error):
                last = traceback.extract_tb(error.__traceback__)[-1]
                surprises.setdefault(f"{last.filename}:{last.lineno}", f"seed {seed}: {error!r:.200}")
    assert not surprises, "\n".join(map(": ".join, surprises.items()))
    assert 0 < successes < SEEDS
