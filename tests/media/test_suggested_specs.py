"""`inspect` suggests specs that keep the stored values."""

import json

import numpy as np
import pytest
from image_files import encoded, in_form, mask_of, photo_of
from test_audio import wav

import rapidrec as rr
from conftest import peer


def sixteen_bits():
    return encoded(peer("PIL.Image").fromarray(np.uint16([[1, 300]])), "PNG")


def forms(*names):
    return [in_form(photo_of(20, 10), name) for name in names]


def reduced_photos():
    return [encoded(photo_of(20, height).quantize(8), "PNG") for height in (10, 30)]


@pytest.mark.parametrize(
    ("key", "make", "spec"),
    [
        ("a", lambda: forms("baseline", "grey JPEG", "PNG", "BMP", "GIF", "WebP"), rr.Image()),
        ("a", lambda: forms("baseline", "WebP with alpha"), rr.Image(channels=4)),
        ("a", lambda: [sixteen_bits()], rr.Image(channels=1, dtype="uint16")),
        ("a", lambda: [*forms("PNG") * 999, sixteen_bits()], rr.Image(dtype="uint16")),
        ("a", lambda: [encoded(mask_of([[n, 0]]), "PNG") for n in (1, 255)], rr.Image(palette="indices")),
        ("a", lambda: forms("palette", "grey PNG"), rr.Image(palette="indices")),
        ("a", lambda: forms("palette", "PNG"), rr.Image()),
        ("a", lambda: forms("GIF"), rr.Image()),
        ("a", reduced_photos, rr.Image()),
        ("segmentation", reduced_photos, rr.Image(palette="indices")),
        ("Mask", lambda: forms("grey PNG"), rr.Image(channels=1)),
        ("a", lambda: [wav(), wav(subtype="PCM_24")], rr.Audio()),
        ("a", lambda: [wav(), wav(subtype="PCM_32")], rr.Audio("float64")),
        ("a", lambda: [wav(subtype="ULAW")], rr.Fixed("bytes")),
        ("a", lambda: [wav(), wav(subtype="ULAW")], rr.Fixed("bytes")),
        ("a", lambda: [wav(), *forms("PNG")], rr.Fixed("bytes")),
    ],
)
def test_the_suggested_spec(key, make, spec, cli, path):
    rr.write(path, {key: (values := make())})
    assert json.loads(cli("inspect", "--json", path).out)["schema"] == {key: f"rr.{spec}"}
    assert len(rr.Dataset(path, {key: spec}).read()[key]) == len(values)


def test_formats_are_named_drawn_and_exported(cli, path, tmp_path):
    images = forms("BMP", "WebP")
    rr.write(
        path, {"sound": [wav(), wav(channels=1)], "image": images, "scan": [encoded(photo_of(), "TIFF")] * 2}
    )
    shown = cli("inspect", path, "--images", tmp_path / "sheet.png").out
    assert all(
        each in shown for each in ("(WAV, 16000 Hz, 1 to 2 channels)", "(BMP and WebP)", "(TIFF)", "Drew 2")
    )
    assert cli("convert", path, f"{tmp_path}/out/").status == 0
    assert {each.suffix: each.read_bytes() for each in (tmp_path / "out").iterdir()} == {
        ".bmp": images[0],
        ".webp": images[1],
    }
