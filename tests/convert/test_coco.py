"""COCO boxes, and folders that are not classes."""

import json

import pytest

import rapidrec as rr
from conftest import peer
from rapidrec import convert

COCO = {
    "images": [{"id": number, "file_name": f"{number}.jpg", "width": 60, "height": 40} for number in (1, 2)],
    "annotations": [
        {"id": 7, "image_id": 1, "category_id": 3, "bbox": [6, 10, 24, 20], "segmentation": [[1, 2]]},
        {"id": 8, "image_id": 1, "category_id": 9, "bbox": [0, 0, 60, 40], "iscrowd": 1},
    ],
    "categories": [{"id": 3, "name": "car"}, {"id": 9, "name": "bus"}],
}


def make(root, *names, shade=0):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".json"):
            (root / name).write_text(json.dumps(COCO))
        else:
            peer("PIL.Image").new("L", (60, 40), shade).save(root / name, "JPEG")
    return root


def test_the_records_are_those_of_voc(cli, tmp_path, path):
    root = make(tmp_path / "coco", "annotations/instances.json", "images/1.jpg", "images/2.jpg")
    assert cli("convert", root, path).err == ""
    rows = list(rr.Dataset(path))
    assert [row["image/object/class/label"].tolist() for row in rows] == [[3, 9], []]
    assert 'id: 9\n  name: "bus"' in path.with_name(path.name + ".label_map.pbtxt").read_text()
    box = (
        "<object><name>{}</name><difficult>{}</difficult>"
        "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    voc = make(tmp_path / "voc", "1.jpg", "2.jpg")
    (voc / "1.xml").write_text(
        f"<annotation>{box.format('car', 0, 6, 10, 30, 30)}{box.format('bus', 1, 0, 0, 60, 40)}</annotation>"
    )
    (voc / "2.xml").write_text("<annotation/>")
    convert.from_voc(voc, tmp_path / "a")
    convert.from_coco(root, tmp_path / "b", classes=["bus", "car"])
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_each_split_finds_its_own_images(cli, tmp_path, path):
    root = make(
        tmp_path / "coco", "annotations/instances_train2017.json", "train2017/1.jpg", "train2017/2.jpg"
    )
    make(root, "annotations/instances_val2017.json", "val2017/1.jpg", shade=200)
    assert "instances_val2017.json" in cli("convert", root, path).err
    file = root / "annotations/instances_val2017.json"
    assert "--from coco" in cli("convert", file, path).err
    done = cli("convert", file, path, "--from", "coco")
    assert [row["image/encoded"] for row in rr.Dataset(path)] == [(root / "val2017/1.jpg").read_bytes()]
    assert "2.jpg is skipped" in done.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"annotations": [{"id": 5, "image_id": 1, "category_id": 3, "bbox": [1, 2]}]},
            "annotation 5: its bbox",
        ),
        ({"annotations": [{"image_id": 1, "category_id": 4, "bbox": [1, 2, 3, 4]}]}, "no category 4"),
        ({"annotations": [{"image_id": 5, "category_id": 3, "bbox": [1, 2, 3, 4]}]}, "1 boxes are skipped"),
        ({"images": COCO["images"] * 2}, "two images have the id 1"),
        ({"images": [{"id": 1, "file_name": "absent.jpg"}]}, "--images"),
        ({"images": [{"id": 1, "file_name": "1.jpg", "width": "wide"}]}, "not a COCO file"),
        ({"categories": [*COCO["categories"], {"id": 3.0, "name": "dog"}]}, "has two"),
        ({"annotations": [{"image_id": 1, "category_id": 3, "bbox": [0.1, 0.1, 0.4, 0.6]}]}, "not fractions"),
        ({"categories": None}, "not a COCO file"),
        ({"categories": [{"id": 0, "name": "any"}, *COCO["categories"]]}, "id plus 1"),
    ],
)
def test_odd_annotations(cli, tmp_path, path, change, message):
    root = make(tmp_path / "coco", "1.jpg", "2.jpg")
    (root / "boxes.json").write_text(json.dumps(COCO | change))
    assert message in cli("convert", root / "boxes.json", path, "--from", "coco").err


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/cat/1.jpg", "val/cat/1.jpg"], "splits, not classes"),
        (["Training/1.jpg", "test_set/1.jpg", "extra/1.jpg"], "splits, not classes"),
        (["train/cat/1.jpg", "train/dog/1.jpg"], "splits, not classes"),
        (["images/1.jpg", "masks/1.png"], "parts of one dataset"),
        (["images/1.jpg", "annotations/a.json"], "--from coco"),
    ],
)
def test_folders_that_are_no_classes(tmp_path, path, names, message):
    with pytest.raises(rr.SchemaError, match=message):
        convert.from_images(make(tmp_path / "in", *names), path)


def test_classes_that_sound_like_splits(tmp_path):
    assert convert.from_images(make(tmp_path / "a", "train/1.jpg", "car/1.jpg"), tmp_path / "c").records == 2
    root = make(tmp_path / "b", "train/1.jpg", "test/1.jpg")
    assert convert.from_images(root, tmp_path / "d", classes=["train", "test"]).records == 2


@pytest.mark.parametrize(
    "old, new", [('"car"', r'"\ud800"'), ('"width": 60', '"width": ' + "9" * 400), ("[6,", f"[{'9' * 400},")]
)
def test_a_value_that_only_json_can_hold_is_refused(old, new, tmp_path, path):
    root = make(tmp_path / "coco", "1.jpg", "2.jpg")
    (root / "instances.json").write_text(json.dumps(COCO).replace(old, new))
    with pytest.raises(rr.Error, match="not a COCO file"):
        convert.from_coco(root, path)


def test_given_classes_match_however_their_accents_are_spelled(cli, tmp_path, path):
    root, label_map = make(tmp_path / "coco", "1.jpg", "2.jpg"), tmp_path / "labels.pbtxt"
    (root / "instances.json").write_text(json.dumps(COCO).replace("car", "v\\u00e9lo"))
    convert.from_coco(root, tmp_path / "expected", classes=["bus", "ve\u0301lo"])
    assert rr.Dataset(tmp_path / "expected")[0]["image/object/class/label"].tolist() == [2, 1]
    # protobuf's text format writes each byte in octal.
    for name in ("vélo", r"v\303\251lo", r"v\xe9lo", r"v\351lo", r"v\u00e9lo"):
        label_map.write_text(f'item {{ id: 1 name: "bus" }} item {{ id: 2 name: "{name}" }}')
        assert cli("convert", root, path, "--classes", label_map, "--overwrite").status == 0
        assert path.read_bytes() == (tmp_path / "expected").read_bytes()
    label_map.write_text(r'item { id: 1 name: "\x" }')
    assert "wrong escape" in cli("convert", root, path, "--classes", label_map, "--overwrite").err
    with pytest.raises(TypeError, match="list of names"):
        convert.from_coco(root, tmp_path / "other", classes=label_map)
