import io
import pickle

import numpy as np
import pytest
import view_model as model
from view_model import plain, rows_of, written

import rapidrec as rr
from conftest import CORPUS, peer, unavailable
from rapidrec import tfds
from support import as_lists, example, feature_lists, save


def png(pixels):
    peer("PIL.Image").fromarray(pixels).save(stored := io.BytesIO(), "png")
    return stored.getvalue()


@pytest.mark.parametrize("edge", ["repeat", "drop"])
def test_an_rlds_folder(edge):
    if not (folder := CORPUS.parent / "tfds/toy_episodes").exists():
        unavailable("the TFDS folders beside the corpus")
    episodes = tfds.load(folder, "train")
    windows = {
        "steps/observation/image": [-1, 0],
        "steps/action": range(3),
        "steps/language_instruction": [0, 1],
    }
    keys = [key for key in episodes.schema if key.startswith("steps/")]
    expected = model.stepped(rows_of(episodes.read()), keys, windows, edge)
    view = pickle.loads(pickle.dumps(episodes.steps(windows, edge=edge)))
    assert rows_of(batch := view.read()) == expected and len(expected) > 2
    assert batch["steps/observation/image"].shape == (len(view), 2, 8, 8, 3)
    assert batch["steps/action"].shape == (len(view), 3, 2) and batch["steps/action_valid"].dtype == bool
    assert plain(view[2]) == expected[2]
    shuffled = rows_of(*view.batches(4, shuffle=True, index_key="row"))
    assert [expected[row.pop("row")] for row in shuffled] == shuffled
    assert view.to_arrow().num_rows == len(view.to_pandas()) == len(expected)


def test_sequence_examples(path):
    save(
        path,
        example(id=7) + feature_lists(word=[b"a", b"b", b"c"], boxes=[[1], [], [2, 3]]),
        example(id=8) + feature_lists(word=[], boxes=[]),
        example(id=9) + feature_lists(word=[b"d"], boxes=[[4]]),
    )
    assert as_lists(rr.Dataset(path).steps({"word": [1, -5], "boxes": [0, 1]}).read()) == {
        "id": [7, 7, 7, 9],
        "word": [[b"b", b"a"], [b"c", b"a"], [b"c", b"a"], [b"d", b"d"]],
        "word_valid": [[True, False], [True, False], [False, False], [False, False]],
        "boxes": [[[1], []], [[], [2, 3]], [[2, 3], [2, 3]], [[4], [4]]],
        "boxes_valid": [[True, True], [True, True], [True, False], [True, False]],
    }


def test_a_record_whose_key_comes_twice_is_read_as_protobuf_merges_it(path):
    twice = example(word=[b"old"], n=[0]) + example(word=[b"a", b"b"], n=[1, 2])
    schema = {"word": rr.VarLen("bytes"), "n": rr.VarLen("int64")}
    dataset = rr.Dataset(save(path, example(word=[b"z"], n=[5]), twice), schema)
    assert as_lists(dataset.steps(keys=schema).read()) == {"word": [b"z", b"a", b"b"], "n": [5, 1, 2]}


@pytest.mark.parametrize(
    "spec",
    [
        rr.Raw("int16", (-1, 2)),
        rr.Tensor("int16", (-1, 2)),
        rr.VarLen(rr.Raw("int16", 2)),
        rr.VarLen("int16", 2),
        rr.Fixed("int16", (3, 2)),
    ],
    ids=repr,
)
def test_any_list_can_be_a_step_column(spec, path):
    values = np.arange(12, dtype=np.int16).reshape(2, 3, 2)
    view = written(path, [{"x": each} for each in values], {"x": spec}).steps(
        {"x": [0, 1]}, keys="x", edge="drop"
    )
    expected = values[:, [[0, 1], [1, 2]]].reshape(4, 2, 2)
    np.testing.assert_array_equal(view.read()["x"], expected, strict=True)


def test_only_the_images_that_a_row_names_are_decoded(path):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    save(path, example(image=[png(pixels), b"no image", png(pixels)]))
    view = rr.Dataset(path, {"image": rr.VarLen(rr.Image())}).steps(keys="image")
    assert all((image == pixels).all() for image in view.take([0, 2])["image"])
    with pytest.raises(rr.Error, match="image") as caught:
        view[1]
    assert (caught.value.path, caught.value.record, caught.value.feature) == (str(path), 0, "image")


def test_the_images_of_a_row_share_a_crop_and_each_row_has_its_own(path):
    image = png(np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8))
    spec = rr.VarLen(rr.Image((8, 8), resize="random_crop", random_flip=True))
    dataset = rr.Dataset(save(path, *[example(a=[image] * 6, b=[image] * 6)] * 2), {"a": spec, "b": spec})
    view = dataset.steps({"a": [-1, 0]}, keys=["a", "b"])
    loader = view.batches(12, shuffle=True, index_key="row")
    epochs = [batch for _ in range(2) for batch in loader]
    for batch in epochs:
        assert (batch["a"] == batch["b"][:, None]).all()
    assert len({each.tobytes() for batch in epochs for each in batch["b"]}) == 24
    options = {"shuffle": True, "index_key": "row"}
    assert model.flat(model.global_rows(view, 6, 3, **options)) == rows_of(epochs[0])


def test_writing_keeps_the_stored_images(path, tmp_path):
    images = [png(np.full((2, 2, 3), value, np.uint8)) for value in range(3)]
    view = rr.Dataset(save(path, example(image=images)), {"image": rr.VarLen(rr.Image())}).steps(keys="image")
    assert rr.Dataset(rr.write(tmp_path / "out", view)).read()["image"].tolist() == images
    assert view.to_arrow()["image"].to_pylist() == images


def test_a_window_of_images_is_written_and_read_back(path, tmp_path):
    images = [png(np.full((2, 2, 3), value, np.uint8)) for value in range(3)]
    dataset = rr.Dataset(save(path, example(image=images)), {"image": rr.VarLen(rr.Image((2, 2)))})
    view = dataset.steps({"image": [-1, 0]}, keys="image")
    assert as_lists(rr.Dataset(rr.write(tmp_path / "out", view), view.schema).read()) == as_lists(view.read())


def test_unequal_lengths_name_the_record_and_the_keys(path):
    save(
        path,
        example(**{"steps/a": [1, 2], "steps/b": [1, 2]}),
        example(**{"steps/a": [1], "steps/b": [1, 2]}),
    )
    with pytest.raises(rr.SchemaError, match=r"length is 2, but that of .steps/a. is 1") as caught:
        rr.Dataset(path).steps()
    assert (caught.value.path, caught.value.record, caught.value.feature) == (str(path), 1, "steps/b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name the step columns"),
        ({"keys": ["token"]}, "token"),
        ({"keys": ["tokens"], "edge": "pad"}, "edge"),
        ({"keys": ["tokens"], "windows": {"id": [0]}}, "step columns"),
        ({"keys": ["tokens"], "windows": {"tokens": []}}, "offsets"),
        ({"keys": ["tokens"], "windows": {"tokens": 16}}, "list of integer offsets"),
        ({"keys": ["tokens"], "windows": {"tokens": [0.5]}}, "list of integer offsets"),
        ({"keys": ["tokens"], "windows": {"tokens": range(10**12)}}, "offsets"),
        ({"keys": ["tokens"], "windows": [0, 1]}, "dict"),
    ],
)
def test_bad_arguments(options, message, path):
    with pytest.raises((ValueError, TypeError, rr.SchemaError), match=message):
        written(path, model.documents(3)).steps(**options)
