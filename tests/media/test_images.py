"""Images, against Pillow."""

import base64
import io
import struct
import zlib

import numpy as np
import pytest
from image_files import FORMS, decoded, distance, encoded, in_form, mask_of, opened, photo_of

import rapidrec as rr
from conftest import peer
from support import example, save, until_error

MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@pytest.fixture(scope="module")
def pil():
    return peer("PIL.Image")


@pytest.fixture
def photo():
    return photo_of()


@pytest.mark.parametrize("channels", MODES)
@pytest.mark.parametrize("form", FORMS)
def test_pixels(form, channels, photo, pil):
    stored = in_form(photo, form)
    expected = pil.open(io.BytesIO(stored)).convert(MODES[channels])
    for size in (None, (203, 301)):
        assert distance(decoded(stored, rr.Image(size, channels)), expected) <= (
            0.5 if "JPEG" in FORMS[form] else 0
        )


@pytest.mark.parametrize(("fast", "max_distance"), [(False, 0.5), (True, 3)])
@pytest.mark.parametrize("size", [(64, 64), (20, 30), (224, 224), (1, 1)])
@pytest.mark.parametrize(
    "form", ["baseline", "444", "422", "progressive", "grey JPEG", "CMYK", "stored as RGB", "PNG"]
)
def test_resizing(form, size, fast, max_distance, photo, pil):
    stored = in_form(photo, form)
    whole = pil.open(io.BytesIO(stored)).convert("RGB")
    expected = {
        "stretch": whole.resize(size[::-1], pil.BILINEAR),
        "center_crop": peer("PIL.ImageOps").fit(whole, size[::-1], pil.BILINEAR),
    }
    for resize, pixels in expected.items():
        assert distance(decoded(stored, rr.Image(size, resize=resize, fast=fast)), pixels) <= max_distance


def test_sixteen_bits(pil):
    depth = np.random.default_rng(0).integers(0, 2**16, (5, 7), dtype="uint16")
    stored = encoded(pil.fromarray(depth), "PNG")
    assert np.array_equal(decoded(stored, rr.Image(channels=1, dtype="uint16"))[..., 0], depth)
    assert np.array_equal(decoded(stored, rr.Image(channels=1))[..., 0], depth >> 8)


def stored_images(images, spec):
    return rr.parse(rr.serialize({"image": images}, {"image": spec}), {"image": rr.Fixed("bytes")})["image"]


def test_what_we_write_opens_in_pillow(photo, pil):
    depth = np.arange(12, dtype="uint16").reshape(3, 4) * 5000
    images = [photo, np.asarray(photo.convert("L")), photo.convert("P"), photo.convert("RGBA")]
    for image, stored in zip(images, stored_images(images, rr.Image()), strict=True):
        expected = (pil.fromarray(image) if isinstance(image, np.ndarray) else image).convert("RGB")
        assert pil.open(io.BytesIO(stored)).convert("RGB").tobytes() == expected.tobytes()
    [stored] = stored_images([depth], rr.Image(channels=1, dtype="uint16"))
    assert np.array_equal(pil.open(io.BytesIO(stored)), depth)
    [stored] = stored_images([np.float32([[1.5]])], rr.Image(channels=1, dtype="float32"))
    assert pil.open(io.BytesIO(stored)).tobytes() == struct.pack("<f", 1.5)
    [stored] = stored_images([photo], rr.Image(format="jpeg"))
    assert distance(np.asarray(pil.open(io.BytesIO(stored), formats=["JPEG"])), photo) < 6
    assert stored_images([stored], rr.Image()).tolist() == [stored]


@pytest.fixture
def ramps(path, pil):
    """Red rises to the right and green downwards, so a crop shows where it was taken."""
    ramp = np.zeros((256, 256, 3), "uint8")
    ramp[..., 0], ramp[..., 1] = np.arange(256), np.arange(256)[:, None]
    stored = encoded(pil.fromarray(ramp), "PNG")
    return save(path, *(example(id=number, image=stored) for number in range(200)))


def crops(path, threads=2, **options):
    spec = rr.Image(32, resize="random_crop", random_flip=True)
    return rr.Dataset(path, overrides={"image": spec}, threads=threads).batches(
        **{"batch_size": 200} | options
    )


def by_id(batches):
    return {int(id): image.tobytes() for batch in batches for id, image in zip(*batch.values(), strict=True)}


def test_random_crops_follow_the_imagenet_recipe(ramps):
    images = next(iter(crops(ramps)))["image"].astype(float)
    widths = (images[:, 0, -1, 0] - images[:, 0, 0, 0]) * 32 / 31
    heights = (images[:, -1, 0, 1] - images[:, 0, 0, 1]) * 32 / 31
    areas, aspects = np.abs(widths) * heights / 256**2, np.abs(widths) / heights
    assert 0.07 < areas.min() < 0.15 and 0.8 < areas.max() < 1.01
    assert 0.72 < aspects.min() < 0.8 and 1.25 < aspects.max() < 1.38
    assert 70 < (widths < 0).sum() < 130


def test_randomness_depends_only_on_seed_epoch_and_record(ramps):
    loader = crops(ramps)
    first, second = by_id(loader), by_id(loader)
    assert by_id(crops(ramps, threads=1, batch_size=7, shuffle=True)) == first
    ranks = [by_id(crops(ramps, batch_size=9, rank=rank, world_size=2, remainder="keep")) for rank in (0, 1)]
    assert ranks[0] | ranks[1] == first
    for other in (second, by_id(crops(ramps, seed=1))):
        assert sum(other[id] == first[id] for id in first) < 3

    loader, resumed = (crops(ramps, batch_size=50) for _ in range(2))
    loader.set_epoch(1)
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert by_id(resumed) == {id: second[id] for id in range(50, 200)}


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header))


def huge_bmp():
    stored = encoded(photo_of(), "BMP")
    return stored[:18] + struct.pack("<ii", 20_000, -20_000) + stored[26:]


def huge_webp():
    stored = encoded(photo_of(), "WEBP", lossless=True)
    return stored[:21] + struct.pack("<I", 16_000 << 14 | 16_000) + stored[25:]


def huge_jpeg(stored):
    size = stored.index(b"\xff\xc0") + 5
    return stored[:size] + b"\xea\x60" * 2 + stored[size + 4 :]


@pytest.mark.parametrize("spec", [rr.Image(), rr.Image(8, resize="stretch", fast=True)], ids=repr)
@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda stored: b"", "empty"),
        (lambda stored: b"<html>404</html>", "not a JPEG or PNG"),
        (lambda stored: stored[: len(stored) // 2], "truncated"),
        (lambda stored: huge_png(), "from 1 to 134217728 pixels"),
        (lambda stored: huge_bmp(), "from 1 to 134217728 pixels"),
        (
            lambda stored: b"GIF89a" + b"\xff" * 4 + encoded(photo_of(), "GIF")[10:],
            "from 1 to 134217728 pixels",
        ),
        (lambda stored: huge_webp(), "from 1 to 134217728 pixels"),
        (lambda stored: encoded(photo_of(), "BMP")[:999], "the BMP image is truncated"),
        (lambda stored: encoded(photo_of(), "GIF")[:999], "the GIF image is truncated"),
        (lambda stored: encoded(photo_of(), "WEBP")[:999], "the WebP image is truncated"),
        (huge_jpeg, "from 1 to 134217728 pixels"),
    ],
)
def test_bad_images_are_named_or_skipped(corrupt, message, spec, photo, path):
    stored = encoded(photo, "JPEG")
    save(path, *(example(id=id, image=corrupt(stored) if id == 2 else stored) for id in range(5)))
    rows, error = until_error(rr.Dataset(path, overrides={"image": spec}))
    assert len(rows) == 2 and message in str(error)
    assert (error.path, error.record, error.feature) == (str(path), 2, "image")
    dataset = rr.Dataset(path, overrides={"image": spec}, on_corrupt="skip")
    with pytest.warns(UserWarning, match=message):
        batches = list(dataset.batches(4, index_key="row"))
    assert (
        [batch["id"].tolist() for batch in batches]
        == [batch["row"].tolist() for batch in batches]
        == [[0, 1, 3], [4]]
    )


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        "baseline",
        "progressive",
        "restarts",
        "CMYK",
        "palette",
        "alpha",
        "BMP",
        "GIF",
        "WebP",
        "lossless WebP",
    ],
)
@pytest.mark.slow
def test_no_cut_gives_wrong_pixels(form, fast, photo):
    stored, spec = in_form(photo.resize((48, 40)), form), rr.Image(16, resize="stretch", fast=fast)
    whole = decoded(stored, spec)
    for end in range(len(stored)):
        pixels, error = until_error(decoded(stored[:end], spec) for _ in [0])
        assert isinstance(error, rr.Error) or np.array_equal(pixels[0], whole), end


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_mutated_images_never_crash(form, photo, capfd):
    stored, rng = in_form(photo.resize((24, 19)), form), np.random.default_rng(0)
    for turn in range(400):
        mutated = bytearray(stored)
        for place in rng.integers(len(stored), size=2):
            mutated[place] = rng.integers(256)
        spec = rr.Image(8, resize="center_crop", fast=turn % 2)
        _, error = until_error(decoded(bytes(mutated), spec) for _ in [0])
        assert error is None or (isinstance(error, rr.Error) and error.feature == "image")
    assert capfd.readouterr().err == ""


def test_another_size_is_an_error(photo):
    with pytest.raises(rr.SchemaError, match=r"found \(203, 301\). Choose a `resize`"):
        decoded(encoded(photo, "PNG"), rr.Image(224))


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("lbborkowski__wind-turbine-detector/test.record", 3),
        ("intel-analytics__ipex-llm/mnist_train.tfrecord", 1),
    ],
)
def test_real_files(name, channels, corpus, pil):
    stored = rr.Dataset(corpus / name, columns="image/encoded").read()["image/encoded"]
    images = rr.Dataset(corpus / name, {"image/encoded": rr.Image(channels=channels)}).read()["image/encoded"]
    assert len(images) > 1
    for image, value in zip(images, stored, strict=True):
        assert distance(image, pil.open(io.BytesIO(value)).convert(MODES[channels])) <= 0.5


def test_a_png_that_panics_its_library_is_a_quiet_named_error(capfd):
    header = struct.pack(">IIBBBBB", 1, 1, 8, 3, 0, 0, 0)
    chunks = [b"IHDR" + header, b"PLTE" + bytes(7), b"IDAT" + zlib.compress(bytes(2)), b"IEND"]
    stored = b"".join(struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    with pytest.raises(rr.CorruptRecordError, match=r"record 0.*truncated or damaged"):
        decoded(b"\x89PNG\r\n\x1a\n" + stored, rr.Image())
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("progressive", [False, True])
def test_a_tiny_jpeg_with_a_huge_size_is_refused_before_decoding(progressive, photo):
    stored = bytearray(encoded(photo.resize((16, 16)), "JPEG", progressive=progressive))
    struct.pack_into(">HH", stored, stored.index(b"\xff\xc2" if progressive else b"\xff\xc0") + 5, 9999, 9999)
    with pytest.raises(rr.CorruptRecordError, match="too short for the size"):
        decoded(bytes(stored), rr.Image())


@pytest.mark.parametrize("progressive", [False, True])
def test_a_blank_jpeg_is_not_too_short(progressive, pil):
    stored = encoded(pil.new("L", (2000, 2000)), "JPEG", progressive=progressive, optimize=True)
    assert not decoded(stored, rr.Image(channels=1)).any()


@pytest.mark.parametrize(
    ("make", "size", "message"),
    [
        (lambda: encoded(photo_of(), "TIFF"), None, "it is in the TIFF format"),
        (lambda: encoded(photo_of(), "AVIF"), None, "it is in the AVIF format"),
        (lambda: encoded(photo_of(), "JPEG2000"), None, "it is in the JPEG 2000 format"),
        (lambda: encoded(photo_of(), "PPM"), None, "it is in the PPM format"),
        (lambda: b"RIFF\0\0\0\0WAVEfmt ", None, "Read it with Audio"),
        (lambda: "BMW/café 1.jpg".encode(), None, 'it is text, which begins "BMW/café 1.jpg"'),
        (lambda: "é".encode() * 9999 + b"!", None, "it is text"),
        (lambda: base64.b64encode(encoded(photo_of(), "JPEG")), None, 'it is base64, which begins "/9j/'),
        (lambda: base64.encodebytes(encoded(photo_of(), "PNG")), None, "it is base64"),
        (lambda: b"data:image/png;base64,iVBORw0KGgo=", None, "it is base64"),
        (lambda: photo_of().tobytes(), (203, 301), 'Raw("uint8", (203, 301, 3))'),
        (lambda: b"A" * 784, 28, 'Raw("uint8", (28, 28, 1))'),
        (lambda: photo_of(32, 32).tobytes(), None, 'Raw("uint8", (32, 32, 3))'),
        (lambda: photo_of().tobytes(), None, "For raw pixels, use Raw"),
        (
            lambda: rr.parse(rr.serialize({"a": [[1]]}, {"a": rr.Tensor("uint8")}))["a"][0],
            None,
            "with Tensor",
        ),
    ],
)
def test_a_value_that_is_no_image_is_named(make, size, message):
    with pytest.raises(rr.CorruptRecordError) as caught:
        decoded(make(), rr.Image(size))
    assert message in str(caught.value)


@pytest.mark.parametrize("format", ["GIF", "WEBP"])
def test_an_animation_gives_its_first_frame(format, photo):
    stored = encoded(photo, format, save_all=True, append_images=[photo.rotate(90)])
    assert (
        opened(stored).n_frames == 2
        and distance(decoded(stored, rr.Image()), opened(stored).convert("RGB")) == 0
    )


@pytest.mark.parametrize("transparency", [None, 2])
@pytest.mark.parametrize("canvas", [(9, 8), (3, 3)])
def test_a_gif_frame_may_be_smaller_or_larger_than_its_canvas(canvas, transparency):
    stored = bytearray(
        encoded(mask_of([[1, 2, 3], [4, 5, 6]]), "GIF", optimize=False, transparency=transparency)
    )
    struct.pack_into("<HH", stored, 6, *canvas)
    struct.pack_into("<HH", stored, stored.index(b",\0\0\0\0\3\0\2\0") + 1, 2, 4)
    assert distance(decoded(bytes(stored), rr.Image(channels=4)), opened(stored).convert("RGBA")) == 0
    assert distance(decoded(bytes(stored), rr.Image(palette="indices")), opened(stored)) == 0


@pytest.mark.parametrize(
    ("bits", "coding", "rows"),
    [(4, 0, b"\x12\x30\0\0\x21\x10\0\0"), (8, 1, b"\2\1\1\3\0\0\3\2\0\1"), (4, 2, b"\3\x12\0\0\3\x30\0\1")],
    ids=["4 bits", "RLE8", "RLE4"],
)
def test_a_bmp_that_pillow_only_reads(bits, coding, rows):
    header = struct.pack("<IiiHHIIiiII", 40, 3, 2, 1, bits, coding, len(rows), 0, 0, 4, 0)
    stored = struct.pack("<2sIII", b"BM", 70 + len(rows), 0, 70) + header + bytes(range(50, 66)) + rows
    assert distance(decoded(stored, rr.Image()), opened(stored).convert("RGB")) == 0
    assert distance(decoded(stored, rr.Image(palette="indices")), opened(stored)) == 0


@pytest.mark.parametrize("form", ["baseline", "restarts", "progressive"])
def test_an_untidy_jpeg_is_read_and_an_incomplete_one_is_not(form, photo):
    """docs/architecture.md says why the JPEG library must do both. Neither may depend on the crop."""
    stored, stray = in_form(photo, form), bytes(range(1, 13))
    tables, cut, end = stored.index(b"\xff\xdb"), len(stored) * 9 // 10, stored[-2:]
    schema = {"image": rr.Image(8, resize="random_crop", area=(0.01, 0.02))}
    for seed in range(10):
        expected = rr.parse([example(image=stored)], schema, seed=seed)["image"]
        for untidy in (stored[:tables] + stray + stored[tables:], stored[:-2] + stray + end, stored + stray):
            assert np.array_equal(rr.parse([example(image=untidy)], schema, seed=seed)["image"], expected)
        for incomplete in (stored[:cut], stored[:cut] + end):
            with pytest.raises(rr.CorruptRecordError, match="truncated"):
                rr.parse([example(image=incomplete)], schema, seed=seed)


@pytest.mark.parametrize("form", ["palette BMP", "GIF", "WebP"])
def test_compat_refuses_the_formats_to_which_tensorflow_gives_other_shapes(form, photo):
    from rapidrec import compat

    with pytest.raises(rr.CorruptRecordError, match=r"Read it with rapidrec\.Image"):
        compat.io.decode_image(in_form(photo, form))
