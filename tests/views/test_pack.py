import numpy as np
import pytest
import view_model as model
from view_model import DOCUMENTS, rows_of, written

import rapidrec as rr
from support import as_lists, example, save


def test_the_layout_of_rows(path):
    dataset = rr.Dataset(save(path, *(example(t=each) for each in ([5, 6, 7], [], [8], [9, 10, 11, 12, 13]))))
    assert as_lists(batch := dataset.pack("t", 5, eos=1, fill=-1).read()) == {
        "t": [[5, 6, 7, 1, 8], [1, 9, 10, 11, 12], [13, 1, -1, -1, -1]],
        "t_segment_ids": [[1, 1, 1, 1, 2], [1, 2, 2, 2, 2], [1, 1, 0, 0, 0]],
        "t_positions": [[0, 1, 2, 3, 0], [0, 0, 1, 2, 3], [0, 1, 0, 0, 0]],
    }
    assert [column.dtype for column in batch.values()] == [np.int64, np.int32, np.int32]
    with pytest.warns(
        UserWarning, match="1 of 4 records are longer than a row, the longest with 5"
    ) as caught:
        whole = dataset.pack("t", 4, split=False)
    assert len(caught) == 1 and whole.read()["t"].tolist() == [[9, 10, 11, 12], [5, 6, 7, 8], [13, 0, 0, 0]]


@pytest.mark.parametrize("split", [False, True])
def test_several_windows_and_files(split, path):
    rows = model.documents(2500, longest=30)
    view = written(path, rows, shards=3).pack(["tokens", "mask"], 200, split=split, eos=1)
    assert rows_of(view.read()) == model.packed(rows, ["tokens", "mask"], 200, split, eos=1)


def test_short_records_fill_whole_rows(path):
    lengths = np.clip(np.random.default_rng(0).lognormal(4.5, 0.8, 5000), 1, 1000).astype(int)
    dataset = rr.Dataset(rr.write(path, {"t": [np.ones(each, np.int64) for each in lengths]}))
    tokens = dataset.pack("t", 2048, split=False).read()["t"]
    assert tokens.sum() == lengths.sum() and tokens.mean() > 0.97


def test_each_key_may_have_its_own_eos_and_fill(path):
    dataset = written(path, [{"id": 0, "tokens": [300, 301], "mask": [1, 1]}])
    view = dataset.pack(["tokens", "mask"], 4, eos={"tokens": 2, "mask": 1}, fill={"tokens": -1, "mask": 0})
    assert (view[0]["tokens"].tolist(), view[0]["mask"].tolist()) == ([300, 301, 2, -1], [1, 1, 1, 0])


@pytest.mark.parametrize(
    ("spec", "values", "expected"),
    [
        (rr.VarLen("uint16"), [[1, 2], [3]], np.uint16([[1, 2], [3, 0]])),
        (rr.Fixed("int32", 3), [[1, 2, 3]], np.int32([[1, 2], [3, 0]])),
        (rr.Nullable(rr.VarLen("int64")), [[1], None, [2]], np.int64([[1, 2]])),
        (
            rr.VarLen("float32", 2),
            [[[1, 2], [3, 4]], [[5, 6]]],
            np.float32([[[1, 2], [3, 4]], [[5, 6], [0, 0]]]),
        ),
        (rr.Steps(rr.Fixed("int64")), [[1, 2], [3]], np.int64([[1, 2], [3, 0]])),
        (rr.Tensor("int8", [None]), [np.int8([1]), np.int8([]), np.int8([2, 3])], np.int8([[1, 2], [3, 0]])),
        (rr.Nullable(rr.Tensor("int8", [None, 1])), [None, np.int8([[1], [2]])], np.int8([[[1], [2]]])),
        (rr.Raw("uint16", -1), [np.uint16([1]), np.uint16([2, 3])], np.uint16([[1, 2], [3, 0]])),
    ],
    ids=repr,
)
def test_any_list_of_numbers_can_be_packed(spec, values, expected, path):
    dataset = written(path, [{"t": each} for each in values], {"t": spec})
    np.testing.assert_array_equal(dataset.pack("t", 2).read()["t"], expected, strict=True)


def test_a_sample_of_one_length_does_not_fix_the_length(path):
    rr.write(path, {"t": [[2**40] * 1000] * 5000 + [[1]]})
    assert rr.Dataset(path).pack("t", 1000)[-1]["t"][:2].tolist() == [1, 0]


def test_unequal_lengths_name_the_record_and_the_keys(path):
    rows = model.documents(9)
    rows[6] |= {"tokens": [1, 2], "mask": [1]}
    with pytest.raises(rr.SchemaError, match=r"length is 1, but that of .tokens. is 2") as caught:
        written(path, rows).pack(["tokens", "mask"], 8)
    assert (caught.value.path, caught.value.record, caught.value.feature) == (str(path), 6, "mask")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("tokens", 0), {}, "length"),
        (("tokens", 2**40), {}, "length|shape|limit"),
        (([], 4), {}, "one or more keys"),
        (("token", 4), {}, "token"),
        (("name", 4), {}, "Tokenize it first"),
        (("mask", 4), {"eos": 2**40}, "'mask'.*eos"),
        (("tokens", 4), {"fill": 0.5}, "fill"),
        ((["tokens", "mask"], 4), {"eos": {"tokens": 1}}, "a value for each"),
    ],
)
def test_bad_arguments(arguments, options, message, path):
    rows = [row | {"name": "a"} for row in model.documents(3)]
    with pytest.raises((ValueError, TypeError, rr.SchemaError), match=message):
        written(path, rows, DOCUMENTS | {"name": rr.Fixed("bytes")}).pack(*arguments, **options)


def test_an_empty_file_has_no_keys(path):
    with pytest.raises(rr.SchemaError, match="'t' is not in the dataset"):
        rr.Dataset(save(path)).pack("t", 4)


def test_padding_in_the_spec_gives_a_warning(path):
    with pytest.warns(UserWarning, match="takes the padding of 't' for data"):
        rr.Dataset(save(path, example(t=[1])), {"t": rr.VarLen("int64", pad_to=3)}).pack("t", 4)


def test_a_key_that_no_record_has_gives_a_warning(path):
    with pytest.warns(UserWarning, match="no record has any value of 'u'"):
        assert len(rr.Dataset(save(path, example(t=[1])), {"u": rr.VarLen("int64")}).pack("u", 4)) == 0


@pytest.mark.parametrize("change", [{"length": 9}, {"split": False}, {"eos": 1}])
def test_a_state_is_for_one_packing(change, path):
    dataset = written(path, model.documents(50, longest=5))
    state = dataset.pack("tokens", 8).batches(2).state_dict()
    with pytest.raises(ValueError, match="other files or rows"):
        dataset.pack("tokens", **{"length": 8} | change).batches(2).load_state_dict(state)


def test_a_full_shuffle_of_compressed_files_warns_of_its_cost(path):
    view = written(path, model.documents(50), compression="gzip").pack("tokens", 8)
    with pytest.warns(UserWarning, match='Use shuffle="blocks"'):
        view.batches(2, shuffle=True)


@pytest.mark.parametrize("is_same_size", [False, True])
def test_files_that_were_replaced_are_an_error(is_same_size, path):
    save(path, example(t=[1, 2]), example(t=[3]))
    view = rr.Dataset(path).pack("t", 2)
    save(new := path.with_name("new"), example(t=[3]), example(t=[1, 2] if is_same_size else [1]))
    new.replace(path)
    with pytest.raises(rr.Error, match="ake the view again"):
        view.read()
