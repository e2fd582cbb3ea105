"""The column of `region_key` goes with its image through every way of reading."""

import pickle

import numpy as np
import pytest

import rapidrec as rr
from conftest import peer

SPEC = rr.Image(4, resize="random_crop", random_flip=True, interpolation="nearest", region_key="region")
# Red is the row, and green the column.
RAMP = np.dstack([*np.mgrid[:40, :60], np.zeros((40, 60))]).astype("uint8")


def assert_agree(images, regions):
    images, regions = np.reshape(images, (-1, 4, 4, 3)), np.reshape(regions, (-1, 5))
    assert len(images) == len(regions) > 0
    for image, (top, left, height, width, flipped) in zip(images, regions, strict=True):
        centres = (np.arange(4) + 0.5) / 4
        assert image[:, 0, 0].tolist() == np.floor(top + centres * height).tolist()
        assert image[0, :: -1 if flipped else 1, 1].tolist() == np.floor(left + centres * width).tolist()


@pytest.fixture
def ramps(path):
    rr.write(path, {"id": np.arange(20), "image": [RAMP] * 20}, {"image": rr.Image()})
    return path


@pytest.mark.parametrize(
    "read",
    [
        lambda dataset: dataset.read(),
        lambda dataset: dataset[7],
        lambda dataset: list(dataset)[3],
        lambda dataset: dataset.take([3, 3, 1]),
        lambda dataset: dataset.select([2, 2, 2]).read(),
        lambda dataset: rr.concatenate(list(dataset.batches(3, shuffle=True, seed=4))),
        lambda dataset: next(
            iter(dataset.batches(3, shuffle="blocks", rank=1, world_size=2, remainder="drop"))
        ),
        lambda dataset: rr.mix([dataset, dataset]).read(),
        lambda dataset: dataset.filter(lambda batch: batch["region"][:, 4] == 1, ["region"]).read(),
        lambda dataset: pickle.loads(pickle.dumps(dataset)).read(),
        lambda dataset: rr.Dataset(dataset.files, dataset.schema).read(),
        lambda dataset: rr.parse(list(dataset.records()), dataset.schema, seed=3),
        lambda dataset: peer("pyarrow").table(dataset).to_pydict(),
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        {"schema": {"image": SPEC}},
        {"overrides": {"image": SPEC}},
        {"overrides": {"image": SPEC}, "columns": ["id", "image"]},
        {"overrides": {"image": SPEC}, "columns": ["region", "id", "image"]},
    ],
    ids=lambda options: " ".join(options.get("columns", options)),
)
def test_a_region_fits_its_image(options, read, ramps):
    batch = read(rr.Dataset(ramps, **options))
    assert_agree(batch["image"], batch["region"])


def test_a_region_can_be_read_alone(ramps):
    alone, both = (rr.Dataset(ramps, {"image": SPEC}, columns=each).read() for each in (["region"], None))
    assert list(alone) == ["region"] and np.array_equal(alone["region"], both["region"])
    assert alone["region"].dtype == np.float32 and list(both) == ["image", "region"]


def test_a_region_follows_an_override(ramps):
    schema = rr.Dataset(ramps, {"image": rr.Image(4, resize="stretch", region_key="region")}).schema
    assert_agree(*rr.Dataset(ramps, schema, overrides={"image": SPEC}).read().values())
    assert list(rr.Dataset(ramps, schema, overrides={"image": rr.Image()})[0]) == ["image"]


def test_regions_are_written_with_the_images_that_they_describe(ramps, tmp_path):
    dataset = rr.Dataset(ramps, {"image": SPEC})
    stored = {"image": rr.Image(4), "region": rr.Fixed("float32", 5)}
    for number, arguments in enumerate([(dataset,), (dataset.batches(8),), (dataset.read(), dataset.schema)]):
        assert_agree(*rr.Dataset(rr.write(tmp_path / str(number), *arguments), stored).read().values())
    flips = rr.Dataset(ramps, {"image": rr.Image(random_flip=True, region_key="region")})
    written = rr.Dataset(rr.write(tmp_path / "flips", flips), overrides={"image": rr.Image()})
    assert all(row["image"][0, 0, 1] == 59 * row["region"][4] for row in written)


@pytest.mark.parametrize("wrap", [rr.VarLen, rr.Steps])
def test_lists_and_steps_have_a_region_for_each_image(wrap, path):
    rr.write(path, {"image": [[RAMP, RAMP[:30, :20]], [], [RAMP] * 3]}, {"image": wrap(rr.Image())})
    dataset = rr.Dataset(path, {"image": wrap(SPEC)})
    batch = dataset.read()
    assert batch["region"].lengths.tolist() == [2, 0, 3]
    assert_agree(batch["image"].values, batch["region"].values)
    for view in (
        dataset.steps(keys="image"),
        dataset.steps({"image": [0, 1], "region": [0, 1]}, keys="image"),
    ):
        batch = next(iter(view.batches(5, shuffle=True)))
        assert_agree(batch["image"], batch["region"])


def test_a_missing_image_has_no_region(path):
    rr.write(path, {"image": [None, RAMP]}, {"image": rr.Nullable(rr.Image())})
    image, region = rr.Dataset(path, {"image": rr.Nullable(SPEC)}).read().values()
    assert region.present.tolist() == [False, True]
    assert_agree(image[1], region[1])


def test_a_skipped_image_takes_its_region_with_it(path):
    [stored] = rr.parse(rr.serialize({"a": [RAMP]}, {"a": rr.Image()}))["a"]
    rr.write(path, {"image": [stored, stored[:-40], b"text", stored]})
    with pytest.warns(UserWarning, match="feature 'image'"):
        batch = rr.Dataset(path, {"image": SPEC}, on_corrupt="skip").read()
    assert len(batch["region"]) == 2
    assert_agree(*batch.values())


def test_a_region_cannot_take_the_key_of_a_column(ramps):
    taken = rr.Image(region_key="id")
    for options in (
        {"schema": {"image": taken, "id": rr.Fixed("int64")}},
        {"schema": {"image": taken, "mask": taken}},
        {"schema": {"id": taken}},
        {"overrides": {"image": taken}},
    ):
        with pytest.raises(ValueError, match=r"region_key of .* is 'id', which is already a column"):
            rr.Dataset(ramps, **options).read()
