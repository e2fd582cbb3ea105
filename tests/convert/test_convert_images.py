"""Importing folders of images and Pascal VOC boxes, and exporting image files."""

import io
import os

import numpy as np
import pytest

import rapidrec as rr
from conftest import peer
from rapidrec import convert
from support import as_lists, example, save

RED = (200, 0, 0)


def save_image(path, mode="RGB", size=(40, 20), orientation=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = peer("PIL.Image").new("RGB", size, RED).convert(mode)
    exif = image.getexif()
    exif.update({0x0112: orientation} if orientation else {})
    image.save(path, exif=exif)
    return path


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "pictures"


def test_a_folder_as_people_keep_it(cli, folder, path, tf):
    plain = save_image(folder / "dog" / "a.JPG")
    save_image(folder / "dog" / "b.jpeg", "L")
    save_image(folder / "dog" / "turned.jpg", orientation=6)
    save_image(folder / "Ähre" / "写真.png", "RGBA")
    save_image(folder / "cat" / "c.bmp")
    (folder / ".DS_Store").write_bytes(b"\0")
    (folder / "dog" / "._a.JPG").write_bytes(b"\0")
    (folder / "dog" / "cut.jpg").write_bytes(plain.read_bytes()[:-20])
    (folder / "dog" / "empty.png").touch()
    done = cli("convert", folder, path)
    assert done.status == 0 and "5 records" in done.out and "2 unreadable files" in done.out
    assert "cut.jpg" in done.err and "empty.png" in done.err and "._a" not in done.err
    columns = as_lists(rr.Dataset(path).read())
    assert path.with_name(path.name + ".labels.txt").read_text() == "cat\ndog\nÄhre\n"
    assert columns["label"] == [0, 1, 1, 1, 2] and columns["filename"][-1].decode() == "Ähre/写真.png"
    assert columns["image"][1] == plain.read_bytes() and columns["height"] == [20, 20, 20, 40, 20]
    assert [tf.io.decode_image(image).shape[0] for image in columns["image"]] == columns["height"]


def test_numeric_folders_are_the_labels_of_raw_pixels(cli, folder, path):
    save_image(folder / "10" / "a.png")
    save_image(folder / "2" / "a.png", "RGBA", (9, 30))
    assert cli("convert", folder, path, "--size", "8x6").status == 0
    batch = rr.Dataset(path, overrides={"image": rr.Raw("uint8", (8, 6, 3))}).read()
    assert batch["label"].tolist() == [10, 2] and (batch["image"] == RED).all()
    assert sorted(os.listdir(path.parent)) == [path.name, "pictures"]


def test_given_classes_and_a_flat_folder(cli, folder, path, tmp_path):
    save_image(folder / "cat" / "a.png")
    (classes := tmp_path / "classes.txt").write_text("dog\r\ncat\r\n")
    assert cli("convert", folder, path, "--classes", classes).status == 0
    assert rr.Dataset(path).read()["label"].tolist() == [1]
    convert.from_images(folder / "cat", path, overwrite=True)
    assert "label" not in rr.Dataset(path).schema
    save_image(folder / "loose.png")
    assert "loose.png is in no class" in cli("convert", folder, path, "--overwrite").err


def annotate(path, *objects, size="<size><width>40</width><height>20</height></size>"):
    boxes = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for name, left, top, right, bottom in objects
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<annotation><filename>C:\\old.jpg</filename>{size}{boxes}</annotation>")


def test_voc(cli, folder, path, tf, tmp_path):
    for name in ("a", "b", "c"):
        save_image(folder / "JPEGImages" / f"{name}.JPG")
    annotate(folder / "Annotations" / "a.xml", ("Möwe", 10, 5, 30, 20), ("Boot", 2.5, "2,5", 5, 10))
    annotate(folder / "Annotations" / "b.XML", size="")
    (folder / "Annotations" / "c.xml").write_text("<annotation>")
    done = cli("convert", folder, path)
    assert done.status == 0 and "c.xml" in done.err and "1 unreadable file" in done.out
    first, second = (
        tf.train.Example.FromString(each).features.feature for each in rr.Dataset(path).records()
    )
    assert first["image/object/bbox/xmin"].float_list.value == [0.25, 0.0625]
    assert first["image/object/bbox/ymin"].float_list.value == [0.25, 0.125]
    assert first["image/object/class/label"].int64_list.value == [2, 1]
    assert first["image/format"].bytes_list.value == [b"jpeg"]
    assert second["image/object/bbox/xmax"].WhichOneof("kind") == "float_list"

    annotate(folder / "Annotations" / "a.xml", ("Möwe", 1, 1, 2, 2))
    assert cli("convert", folder, tmp_path / "test", "--classes", f"{path}.label_map.pbtxt").status == 0
    assert rr.Dataset(tmp_path / "test").read()["image/object/class/label"].tolist() == [[2], []]


def test_no_stored_name_escapes_the_folder(cli, folder, path, tmp_path):
    encoded = save_image(tmp_path / "a.png").read_bytes()
    names = ["../up", f"{tmp_path}/absolute", "..\\..\\up", "..", "", "UP", "nul\0", "x" * 999]
    save(path, *(example(image=encoded, filename=name.encode(), label=3) for name in names))
    assert cli("convert", path, f"{folder}/").status == 0
    assert sorted(os.listdir(tmp_path)) == ["a.png", path.name, "pictures"]
    assert [file.read_bytes() for file in (folder / "3").iterdir()] == [encoded] * len(names)
    assert cli("convert", path, folder).status == 2


def test_raw_pixels_are_exported_as_png(folder, path):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), "uint8")
    convert.to_images(save(path, example(image_raw=pixels.tobytes(), height=5, width=7)), folder)
    assert (
        np.asarray(peer("PIL.Image").open(io.BytesIO((folder / "000000.png").read_bytes()))) == pixels
    ).all()
