"""An image, its mask and its region stay together wherever they are passed on."""

import numpy as np
import pytest
from image_files import encoded, photo_of

import rapidrec as rr
from conftest import peer

PIXELS = np.arange(48, dtype="uint8").reshape(4, 4, 3)


@pytest.fixture
def pairs(path):
    stored = {"image": rr.Image(), "mask": rr.Image(palette="indices")}
    rr.write(path, [{"image": PIXELS, "mask": PIXELS[..., 0]}] * 16, stored)
    return path


@pytest.mark.parametrize("more", [{"region_key": "region"}, {"size": 4, "resize": "stretch"}])
def test_a_mask_is_written_flipped_with_its_image(more, pairs, tmp_path):
    schema = {
        "image": rr.Image(random_flip=True, **more),
        "mask": rr.Image(random_flip=True, palette="indices"),
    }
    rr.write(copy := tmp_path / "copy", rr.Dataset(pairs, schema))
    found = rr.Dataset(copy, {"image": rr.Image(4), "mask": rr.Image(4, palette="indices")}).read()
    assert (found["image"][..., :1] == found["mask"]).all() and len(set(found["mask"][:, 0, 0, 0])) == 2


@pytest.mark.parametrize(
    "schema",
    [
        {"image": rr.Image(random_flip=True, region_key="region")},
        {"image": rr.Image(random_flip=True), "mask": rr.Image(4, random_flip=True, palette="indices")},
    ],
)
def test_a_table_refuses_to_flip_only_one_of_a_pair(schema, pairs):
    peer("pyarrow")
    with pytest.raises(rr.SchemaError, match="'image' has no size"):
        rr.Dataset(pairs, schema).to_arrow()


def test_a_window_of_images_has_a_window_of_regions(path):
    stored = [encoded(photo_of(8 + step, 8), "PNG") for step in range(3)]
    rr.write(path, [{"steps/image": stored}])
    image = rr.Image(2, resize="stretch", region_key="steps/region")
    rows = rr.Dataset(path, {"steps/image": rr.VarLen(image)}).steps({"steps/image": [-1, 0]}).read()
    assert rows["steps/region"][..., 3].tolist() == [[8, 8], [8, 9], [9, 10]]


def test_normalised_floats_are_scaled_back_in_any_form(path):
    floats, schema = np.array([[1, 0, 0.2]], "float32"), {"image": rr.Image(channels=1, mean=0)}
    for form in (floats, floats.tolist(), peer("PIL.Image").fromarray(floats)):
        rr.write(path, [{"image": form}], schema, overwrite=True)
        assert rr.Dataset(path, schema)[0]["image"].ravel() == pytest.approx([1, 0, 0.2])
    with pytest.raises(rr.SchemaError, match="a pixel of uint8"):
        rr.write(path, [{"image": floats * 200}], schema, overwrite=True)
