"""Hashing, vocabularies, comparisons and `concatenate`."""

import operator
import random

import numpy as np
import pytest

import rapidrec as rr
from support import as_lists


def strings():
    """Fingerprint64 has a routine for each range of lengths."""
    rng = random.Random(0)
    return [rng.randbytes(length) for length in [*range(300), 1000, 4096, 100_001] for _ in range(3)]


@pytest.mark.parametrize("buckets", [1, 7, 2**20, 10**9 + 7, 2**63 - 1])
def test_hash_is_tensorflows(buckets, tf):
    expected = tf.strings.to_hash_bucket_fast(strings(), buckets).numpy()
    np.testing.assert_array_equal(rr.BytesArray(strings()).hash(buckets), expected, strict=True)


def test_lookup_is_tensorflows(tf):
    vocabulary = list(dict.fromkeys(strings()[::2]))
    initializer = tf.lookup.KeyValueTensorInitializer(vocabulary, np.arange(len(vocabulary)))
    expected = tf.lookup.StaticHashTable(initializer, -7).lookup(tf.constant(strings())).numpy()
    np.testing.assert_array_equal(rr.BytesArray(strings()).lookup(vocabulary, -7), expected, strict=True)


@pytest.mark.parametrize("form", [list, tuple, np.array, rr.BytesArray])
def test_a_vocabulary_is_any_sequence_of_strings(form):
    column = rr.BytesArray(np.array([["é", "b", ""], ["c", "a", "b"]]))
    assert column.lookup(form(["a", "b", "é", "", "a"])).tolist() == [[2, 1, 3], [-1, 0, 1]]
    assert column[::-1].hash(99).tolist() == column.hash(99)[::-1].tolist()


def test_a_vocabulary_that_changes_is_read_again():
    column, vocabulary = rr.BytesArray(["a", "b"]), ["a"]
    assert column.lookup(vocabulary).tolist() == [0, -1]
    vocabulary[0] = "b"
    assert column.lookup(vocabulary).tolist() == [-1, 0] and column.lookup([]).tolist() == [-1, -1]


@pytest.mark.parametrize(
    "call",
    [
        lambda c: c.hash(0),
        lambda c: c.hash(2**64),
        lambda c: c.hash(1.5),
        lambda c: c.lookup("abc"),
        lambda c: c.lookup({"a"}),
        lambda c: c.lookup({"a": 5}),
        lambda c: c.lookup([1]),
        lambda c: c.lookup(["a"], None),
    ],
)
def test_bad_arguments(call):
    with pytest.raises((TypeError, ValueError)):
        call(rr.BytesArray(["a"]))


@pytest.mark.parametrize(
    "other",
    [
        "é",
        "é".encode(),
        np.str_("é"),
        ["é", "x", "é"],
        np.array(["é", "x", "é"]),
        rr.BytesArray(["é", "x", "é"]),
    ],
    ids=repr,
)
def test_strings_compare_with_text_and_bytes(other):
    column = rr.BytesArray(["é", "e", "é"])
    assert (column == other).tolist() == [True, False, True] == (~(column != other)).tolist()
    if not isinstance(other, np.str_):
        assert (other == column).tolist() == [True, False, True]


@pytest.mark.parametrize(
    "compare", [getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")]
)
def test_a_missing_value_compares_as_false(compare):
    values, present = np.array([1, 2, 3, 2, 0]), np.array([True, True, True, False, False])
    column = rr.Masked(values, present)
    assert compare(column, 2).tolist() == (compare(values, 2) & present).tolist()
    assert compare(np.full(5, 2), column).tolist() == (compare(2, values) & present).tolist()
    with pytest.raises(TypeError, match="present"):
        compare(column, None)
    with pytest.raises(TypeError, match="list in each row"):
        compare(rr.Ragged(values, np.array([0, 5])), 2)


@pytest.mark.parametrize(
    "candidates", [["a", "é"], {b"a", "é"}, np.array(["a", "é"]), rr.BytesArray(["a", "é"])]
)
def test_numpys_functions_agree_with_the_operators(candidates):
    column = rr.BytesArray(["a", "b", "é", "a"])
    masked = rr.Masked(column, [True, True, True, False])
    assert np.isin(column, candidates).tolist() == [True, False, True, True]
    assert np.isin(masked, candidates).tolist() == [True, False, True, False]
    assert np.isin(masked, candidates, invert=True).tolist() == [False, True, False, False]
    assert (
        np.equal(column, "a").tolist() == [True, False, False, True] and "é" in column and "c" not in column
    )
    assert np.not_equal("b", masked).tolist() == [True, False, True, False]
    assert (column < "b").tolist() == [True, False, False, True] and (column == masked).tolist()[2:] == [
        True,
        False,
    ]


def test_numpys_other_functions_still_take_columns():
    column, masked = rr.BytesArray(["b", "a", "b"]), rr.Masked([1, 2], [True, True])
    assert np.unique(column).tolist() == [b"a", b"b"] and np.concatenate([column, column]).shape == (6,)
    assert np.add(masked, 1).tolist() == [2, 3] == (np.ones(2, int) + masked).tolist() and np.sum(masked) == 3
    assert np.isin(masked, [2]).tolist() == [False, True] and len({masked}) == 1


@pytest.mark.parametrize("size", [1, 2, 5])
def test_concatenated_batches_are_the_whole(size, path):
    columns = {
        "n": np.arange(10).reshape(5, 2),
        "s": ["a", "", "bc", "d", "e"],
        "text": ["a", "", "é", "d", "e"],
        "lists": [[b"a"], [], [b"b", b"c"], [], [b""]],
        "maybe": [1.5, None, None, 2.5, 0.0],
        "steps": [[[1], []], [], [[2, 3]], [[4]], []],
        "arrays": [np.arange(n, dtype=np.int16) for n in range(5)],
    }
    schema = {"text": rr.Fixed("str"), "steps": rr.Steps(rr.VarLen("int64")), "arrays": rr.Tensor("int16")}
    dataset = rr.Dataset(rr.write(path, columns, schema=schema), overrides=schema)
    joined, whole = rr.concatenate(dataset.batches(size)), dataset.read()
    assert repr(as_lists(joined)) == repr(as_lists(whole))
    assert list(map(type, joined.values())) == list(map(type, whole.values()))
    assert rr.serialize(joined, schema).tolist() == rr.serialize(whole, schema).tolist()
    assert rr.concatenate([whole["lists"][3:], whole["lists"][:1]]).tolist() == [[], [b""], [b"a"]]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([], "nothing"),
        ({"a": np.ones(1)}, "not one dict"),
        ([{"a": np.ones(1)}, {"b": np.ones(1)}], "one kind"),
        ([{"a": np.ones(1)}, {"a": np.ones(1, int)}], "'a' must be of one kind"),
        ([np.ones(1), rr.BytesArray(["a"])], "one kind"),
        ([1, 2], "batches or columns"),
    ],
)
def test_parts_that_cannot_be_joined(parts, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rr.concatenate(parts)
