"""Crops, filters, layouts and masks, against Pillow and torchvision."""

import pickle

import numpy as np
import pytest
from image_files import decoded, distance, encoded, in_form, mask_of, opened, photo_of

import rapidrec as rr
from conftest import peer
from support import example

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FILTERS = {"nearest": 0, "bilinear": 2, "bicubic": 3}
# The mean distance that the manual states. Nearest has no rounding.
MAX_DISTANCES = {"nearest": 0, "bilinear": 0.5, "bicubic": 0.5}
STORED_SIZES = [(301, 203), (150, 333), (64, 64), (192, 97)]


def with_regions(stored, count, *arguments, **options):
    spec = rr.Image(*arguments, **options, region_key="region")
    return zip(*rr.parse([example(image=stored)] * count, {"image": spec}).values(), strict=True)


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("form", ["baseline", "progressive", "grey JPEG", "PNG", "BMP", "GIF", "WebP"])
def test_stretching_and_padding(form, interpolation):
    for stored_size in STORED_SIZES:
        whole = opened(stored := in_form(photo_of(*stored_size), form)).convert("RGB")
        for size in [(64, 64), (33, 50), (224, 224), (96, 71)]:
            expected = {
                "stretch": whole.resize(size[::-1], FILTERS[interpolation]),
                "pad": peer("PIL.ImageOps").pad(whole, size[::-1], FILTERS[interpolation]),
            }
            for resize, pixels in expected.items():
                ours = decoded(stored, rr.Image(size, resize=resize, interpolation=interpolation))
                assert distance(ours, pixels) <= MAX_DISTANCES[interpolation], (stored_size, size, resize)


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize(("scaled", "size"), [(256, 224), (232, 224), (73, 64), (342, 299)])
def test_crop_fraction_is_resize_then_center_crop(scaled, size, interpolation):
    transforms = peer("torchvision.transforms")
    recipe = transforms.Compose(
        [transforms.Resize(scaled, FILTERS[interpolation]), transforms.CenterCrop(size)]
    )
    spec = rr.Image(size, resize="center_crop", crop_fraction=size / scaled, interpolation=interpolation)
    for stored_size in [*STORED_SIZES, (500, 375)]:
        stored = in_form(photo_of(*stored_size), "baseline")
        assert distance(decoded(stored, spec), recipe(opened(stored))) <= MAX_DISTANCES[interpolation], (
            stored_size
        )


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("form", ["baseline", "422", "restarts", "progressive", "PNG"])
def test_a_random_crop_is_torchvisions_crop_of_its_region(form, interpolation):
    functional = peer("torchvision.transforms.functional")
    stored = in_form(photo_of(), form)
    options = {"resize": "random_crop", "random_flip": True, "interpolation": interpolation}
    for image, (*box, flipped) in with_regions(stored, 30, (96, 112), **options):
        assert box == np.round(box).tolist()
        crop = functional.resized_crop(opened(stored), *map(int, box), (96, 112), FILTERS[interpolation])
        assert distance(image[:, ::-1] if flipped else image, crop) <= MAX_DISTANCES[interpolation]


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("form", ["baseline", "444", "422", "restarts", "grey JPEG"])
def test_decoding_only_the_crop_changes_no_pixel(form, channels, interpolation):
    stored = in_form(photo_of(), form)
    whole = encoded(
        peer("PIL.Image").fromarray(decoded(stored, rr.Image(channels=channels)).squeeze()), "PNG"
    )
    for size in (1, 9, 64, 250):
        spec = rr.Image(size, channels, "random_crop", area=(0.001, 1), interpolation=interpolation)
        # Other images come between, so that a pixel that was not decoded is not right by chance.
        other = example(image=in_form(photo_of().rotate(180), form))
        ours, expected = (
            rr.parse([example(image=each), other] * 20, {"image": spec}) for each in (stored, whole)
        )
        assert np.array_equal(ours["image"], expected["image"])


@pytest.mark.parametrize(("area", "aspect"), [((0.08, 1), (3 / 4, 4 / 3)), ((0.02, 0.2), (0.25, 3))])
def test_crops_are_distributed_as_torchvisions(area, aspect):
    peer("torch").manual_seed(0)
    draw, image = peer("torchvision.transforms").RandomResizedCrop.get_params, photo_of()
    theirs = np.array([draw(image, area, aspect) for _ in range(3000)])
    crops = with_regions(in_form(image, "grey JPEG"), 3000, 1, resize="random_crop", area=area, aspect=aspect)
    ours = np.array([region[:4] for _, region in crops])
    for measure in (
        lambda box: box[0],
        lambda box: box[1],
        lambda box: box[2] * box[3],
        lambda box: box[3] / box[2],
    ):
        levels = np.quantile(measure(theirs.T), np.linspace(0.1, 0.9, 9))
        shares = [(measure(each.T)[:, None] <= levels).mean(axis=0) for each in (ours, theirs)]
        assert np.allclose(*shares, atol=0.05)


def test_a_crop_that_never_fits_is_the_centre():
    options = {"resize": "random_crop", "area": (1, 1), "aspect": (0.5, 0.5)}
    [(_, region)] = with_regions(in_form(photo_of(), "PNG"), 1, 8, **options)
    assert region.tolist() == [0, 99.75, 203, 101.5, 0]


@pytest.mark.parametrize(
    "options",
    [
        {"resize": "stretch"},
        {"resize": "pad"},
        {"resize": "center_crop"},
        {"resize": "center_crop", "crop_fraction": 0.7},
        {"resize": "random_crop", "area": (0.3, 0.9), "aspect": (0.5, 2)},
    ],
    ids=repr,
)
@pytest.mark.parametrize(("height", "width"), [(70, 250), (241, 99)])
def test_an_image_its_mask_and_its_region_agree(height, width, options):
    """Each pixel of the masks is its own row or column, and the image has both."""
    rows, columns = np.mgrid[1 : height + 1, 1 : width + 1].astype("uint8")
    photo = peer("PIL.Image").fromarray(np.dstack([rows, columns, rows]))
    record = example(
        image=encoded(photo, "JPEG", quality=100, subsampling=0),
        rows=encoded(mask_of(rows), "PNG"),
        columns=encoded(mask_of(columns), "BMP"),
    )
    shared = {"size": (48, 61), "random_flip": True, **options}
    mask = rr.Image(**shared, palette="indices")
    schema = {
        "image": rr.Image(**shared, interpolation="bicubic", region_key="region"),
        "rows": mask,
        "columns": mask,
    }
    batch = rr.parse([record] * 40, schema)
    assert set(batch["region"][:, 4]) == {0, 1}
    for image, region, *masks in zip(*batch.values(), strict=True):
        top, left, region_height, region_width, flipped = region.tolist()
        y = (top + (np.arange(48) + 0.5) * region_height / 48)[:, None]
        x = (left + (np.arange(61) + 0.5) * region_width / 61)[:: -1 if flipped else 1]
        is_inside = (y > 0) & (y < height) & (x > 0) & (x < width)
        for channel, (centres, mask) in enumerate(zip((y, x), masks, strict=True)):
            assert np.abs(mask[..., 0] - 0.5 - centres)[is_inside].max() <= 0.501
            assert np.abs(image[..., channel] - 0.5 - centres)[is_inside].max() < 3
            assert not mask[~is_inside].any() and not image[~is_inside].any()


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("form", ["baseline", "CMYK", "alpha", "GIF"])
@pytest.mark.parametrize("resize", [None, "pad", "random_crop"])
def test_layout_mean_and_std(resize, form, channels, layout):
    records = [example(image=in_form(photo_of(), form))] * 4
    base = {"size": resize and (30, 41), "channels": channels, "resize": resize, "random_flip": True}

    def read(**options):
        images = np.stack(rr.parse(records, {"image": rr.Image(**base, **options)})["image"])
        return images.transpose(0, 2, 3, 1) if options.get("layout") == "CHW" else images

    pixels, mean, std = read(), (*MEAN, 0.5)[:channels], (*STD, 2)[:channels]
    assert np.array_equal(read(layout=layout), pixels)
    for given in ({"mean": mean, "std": std}, {"mean": 0}, {"std": np.float32(0.5)}):
        floats = read(layout=layout, **given)
        assert floats.dtype == np.float32
        assert np.allclose(floats, (pixels / 255 - given.get("mean", 0)) / given.get("std", 1), 0, 1e-6)


def test_the_evaluation_recipe_of_torchvision():
    transforms, stored = peer("torchvision.transforms"), in_form(photo_of(500, 375), "baseline")
    steps = [
        transforms.Resize(256),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    options = {"crop_fraction": 0.875, "layout": "CHW", "mean": MEAN, "std": STD}
    spec = rr.Image(224, resize="center_crop", **options, dtype="float32")
    assert distance(
        decoded(stored, spec), transforms.Compose(steps)(opened(stored)).numpy()
    ) < 0.5 / 255 / min(STD)
    assert spec == rr.Image(224, resize="center_crop", **options) == eval(repr(spec), vars(rr))
    assert pickle.loads(pickle.dumps(spec)) == spec


def test_sixteen_bits_and_floats_take_the_options():
    depth = np.random.default_rng(0).integers(0, 2**16, (5, 7), dtype="uint16")
    stored = encoded(peer("PIL.Image").fromarray(depth), "PNG")
    assert np.array_equal(decoded(stored, rr.Image(dtype="uint16", layout="CHW")), [depth] * 3)
    assert np.allclose(decoded(stored, rr.Image(channels=1, dtype="uint16", mean=0))[..., 0], depth / 65535)
    doubled = rr.Image((10, 14), resize="stretch", dtype="uint16", palette="indices")
    assert np.array_equal(decoded(stored, doubled)[..., 0], depth.repeat(2, 0).repeat(2, 1))
    with pytest.raises(rr.SchemaError, match=r"16-bit values.*uint16"):
        decoded(stored, rr.Image(palette="indices"))
    records = rr.serialize({"a": [depth / np.float32(7)]}, {"a": rr.Image(channels=1, dtype="float32")})
    padded = rr.Image(7, 1, "pad", dtype="float32", layout="CHW")
    assert np.array_equal(
        rr.parse(records, {"a": padded})["a"][0, 0], np.pad(depth / np.float32(7), [(1, 1), (0, 0)])
    )


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize(
    ("format", "classes", "options"),
    [
        *(("PNG", 2**bits, {"bits": bits}) for bits in (1, 2, 4, 8)),
        ("PNG", 256, {"transparency": 3}),
        ("GIF", 256, {"optimize": False, "transparency": 3}),
        ("BMP", 256, {}),
    ],
)
def test_indices(format, classes, options, dtype):
    indices = np.random.default_rng(0).integers(classes, size=(19, 21))
    ours = decoded(encoded(mask_of(indices), format, **options), rr.Image(palette="indices", dtype=dtype))
    assert ours.dtype == dtype and np.array_equal(ours, indices[..., None])


@pytest.mark.parametrize("form", ["grey PNG", "one bit", "grey JPEG", "grey BMP", "one bit BMP"])
def test_the_indices_of_grey_are_its_values(form):
    stored = in_form(photo_of(), form)
    assert np.array_equal(decoded(stored, rr.Image(palette="indices"))[..., 0], opened(stored))


@pytest.mark.parametrize("form", ["baseline", "PNG", "grey with alpha", "BMP", "WebP"])
def test_colours_have_no_indices(form):
    with pytest.raises(rr.SchemaError, match=r"record 0.*no palette.*interpolation=\"nearest\""):
        decoded(in_form(photo_of(), form), rr.Image(palette="indices"))


def test_arrays_are_written_as_their_spec_gives_them():
    pixels = np.random.default_rng(0).integers(0, 256, (2, 5, 7, 3), "uint8")
    spec = {"a": rr.Image((5, 7), layout="CHW", mean=MEAN, std=STD)}
    records = rr.serialize({"a": pixels}, {"a": rr.Image()})
    floats, images = rr.parse(records, spec)["a"], list(map(peer("PIL.Image").fromarray, pixels))
    for given in (floats, list(floats), pixels.transpose(0, 3, 1, 2), images):
        assert rr.serialize({"a": given}, spec).tolist() == records.tolist()
    with pytest.raises(rr.SchemaError, match=r"\(channels, height, width\), found \(5, 7, 3\)"):
        rr.serialize({"a": pixels}, spec)
    spec = {"a": rr.Image(palette="indices")}
    masks = rr.parse(rr.serialize({"a": [mask_of(pixels[0, ..., 0]), pixels[1, ..., 0]]}, spec), spec)["a"]
    assert np.array_equal(masks, pixels[..., :1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"area": (0.5, 1)}, "area needs resize='random_crop'"),
        ({"crop_fraction": 0.9, "resize": "pad"}, "crop_fraction needs resize='center_crop'"),
        *(({"area": each}, "area must be") for each in (0.5, (0.9, 0.1), (8, 100), (0, 0), "ab", None)),
        *(({"aspect": each}, "aspect must be") for each in ((0, 1), (1, np.inf), (np.nan, 1), (2, 1))),
        *(({"crop_fraction": each}, "crop_fraction must be") for each in (0, 256, np.nan, "0.9", None)),
        ({"interpolation": "lanczos"}, "'bilinear', 'bicubic' or 'nearest'"),
        ({"layout": "NCHW"}, "'HWC' or 'CHW'"),
        ({"palette": True}, "'colors' or 'indices'"),
        ({"mean": (0.5, 0.5)}, "one for each of the 3 channels"),
        ({"std": (1, 0, 1)}, "std must be above 0"),
        ({"mean": 0.5, "channels": 1, "dtype": "float32"}, "Leave dtype out"),
        ({"dtype": "float32"}, "give mean=0"),
        ({"palette": "indices", "interpolation": "bilinear"}, "class numbers"),
        ({"palette": "indices", "channels": 3}, "class numbers"),
        ({"palette": "indices", "mean": 0}, "class numbers"),
        ({"palette": "indices", "format": "jpeg"}, "class numbers"),
    ],
    ids=repr,
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        rr.Image(8, **options)


def test_a_mean_in_pixels_gives_a_warning():
    with pytest.warns(UserWarning, match="Divide mean and std by 255"):
        rr.Image(mean=(123.7, 116.3, 103.5))


@pytest.mark.parametrize("stored_size", [(1, 1), (1, 900), (900, 1), (2, 3)])
@pytest.mark.parametrize("interpolation", FILTERS)
def test_extreme_shapes_keep_a_flat_colour(stored_size, interpolation):
    stored = encoded(peer("PIL.Image").new("RGB", stored_size, (9, 99, 199)), "PNG")
    for options in (
        {"resize": "pad"},
        {"resize": "center_crop", "crop_fraction": 1e-6},
        {"resize": "center_crop", "crop_fraction": 0.999},
        {"resize": "random_crop", "area": (0, 1e-6), "aspect": (1e-6, 1e6)},
        {"resize": "random_crop", "area": (1, 1), "aspect": (1e6, 1e6)},
    ):
        for size in (1, (3, 200), (64, 5)):
            pixels = decoded(stored, rr.Image(size, **options, interpolation=interpolation)).reshape(-1, 3)
            assert set(map(tuple, pixels.tolist())) - {(0, 0, 0)} == {(9, 99, 199)}, (options, size)
            assert options["resize"] == "pad" or pixels.all()
