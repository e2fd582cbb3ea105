import pickle

import numpy as np
import pytest

import rapidrec as rr
from rapidrec import Fixed, Nullable, Steps, VarLen
from support import example, feature_lists


def column(spec, *values):
    return rr.parse([example() if value == "absent" else example(a=value) for value in values], {"a": spec})[
        "a"
    ]


@pytest.mark.parametrize(
    "spec",
    [
        Fixed(np.float32, 3, default=float("nan")),
        Fixed("int64", (2, 2), default=np.arange(4)),
        Fixed(bytes, default=b"\0"),
        Fixed(str, [1], default="é"),
        Fixed(bool, default=False),
        VarLen("uint8", (2,), pad_to=0, fill=[1, 2]),
        VarLen("float64", pad_to=3, fill=-np.inf),
        Nullable(Steps(Nullable(VarLen("str")))),
    ],
    ids=repr,
)
def test_specs_are_values(spec):
    assert eval(repr(spec), vars(rr)) == spec == pickle.loads(pickle.dumps(spec))
    assert len({spec, pickle.loads(pickle.dumps(spec)), Fixed("int8")}) == 2
    with pytest.raises(AttributeError):
        spec.dtype = "int8"


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Fixed("integer"), "dtype must be"),
        (lambda: Fixed("complex64"), "dtype must be"),
        (lambda: Fixed("int64", (-1, 4)), "use VarLen"),
        (lambda: Fixed("int64", (2**20, 2**20)), "past the limit"),
        (lambda: Fixed("uint8", default=256), "cannot hold"),
        (lambda: Fixed("str", default=b"\xff"), "cannot hold"),
        (lambda: Fixed("int64", 3, default=[1, 2]), "scalar or have the shape"),
        (lambda: VarLen("int64", 0), "at least one value"),
        (lambda: Steps(Steps(Fixed("int64"))), "do not nest"),
        (lambda: Nullable(Fixed("int64", default=1)), "already says"),
        (lambda: rr.parse([], {"a": "int64"}), r"schema\['a'\]: expected a spec"),
        (lambda: rr.parse(example(a=1)), r"parse\(\[record\]\)"),
    ],
)
def test_bad_specs_are_explained(make, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        make()


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64", "bool"])
def test_integers_convert_exactly_or_not_at_all(dtype):
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1))
    values = column(Fixed(dtype, 2), [low, high], [0.0, 1.0])
    assert values.dtype == dtype and values.tolist() == [[low, high], [0, 1]]
    for value in [low - 1, 0.5, float("nan"), float("inf"), 2.0**64] + [high + 1] * (dtype != "uint64"):
        with pytest.raises(rr.SchemaError, match=f"record 1, feature 'a': {dtype} cannot hold"):
            column(VarLen(dtype), 1, value)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_floats_convert_as_numpy_does(dtype):
    floats = np.random.default_rng(0).normal(size=999).astype(np.float32)
    assert np.array_equal(
        column(VarLen(dtype), floats.tolist(), [-7]).values, np.append(floats, -7).astype(dtype)
    )


def test_text():
    assert column(Fixed("str", default="?"), "né".encode(), "absent").tolist() == ["né", "?"]
    assert column(VarLen("str"), [b"a\0", b""], None).tolist() == [["a\0", ""], []]
    with pytest.raises(rr.SchemaError, match=r"record 1.*not valid UTF-8"):
        column(Fixed("str"), b"a", b"\xff")


def test_empty_and_missing_can_be_told_apart():
    rows = ([1], [], None, "absent")
    assert column(Nullable(VarLen("int64")), *rows).tolist() == [[1], [], None, None]
    assert column(VarLen("int64"), *rows).tolist() == [[1], [], [], []]
    masked = column(Nullable(Fixed("float32", 2)), None, [1.0, 2.0], "absent")
    assert masked.values.tolist() == [[0, 0], [1, 2], [0, 0]] and masked.present.tolist() == [
        False,
        True,
        False,
    ]


def test_padding_cuts_and_fills():
    assert column(VarLen("int32", pad_to=2, fill=-1), [], [1], [1, 2, 3], "absent").tolist() == [
        [-1, -1],
        [1, -1],
        [1, 2],
        [-1, -1],
    ]
    assert column(VarLen("int64", 2, pad_to=2, fill=(8, 9)), [1, 2]).tolist() == [[[1, 2], [8, 9]]]
    assert column(VarLen("bytes", pad_to=2, fill=b"-"), [b"a"]).tolist() == [[b"a", b"-"]]
    assert column(Fixed("int16", 700, default=range(700)), "absent", None).tolist() == [list(range(700))] * 2


def test_steps():
    records = [feature_lists(a=[[5], [6, 7]]), example(), feature_lists(a=[None, [8]])]
    assert rr.parse(records[:1], {"a": Steps(VarLen("int64"))})["a"].pad(-1).tolist() == [[[5, -1], [6, 7]]]
    spec = Nullable(Steps(Nullable(VarLen("int64"))))
    assert rr.parse(records, {"a": spec})["a"].tolist() == [[[5], [6, 7]], None, [None, [8]]]
    assert rr.parse(records[1:], {"a": Steps(Fixed("int64", default=3))})["a"].tolist() == [[], [3, 8]]
    with pytest.raises(rr.SchemaError, match="at step 1, expected 1 value, found 2"):
        rr.parse(records, {"a": Steps(Fixed("int64"))})


@pytest.mark.parametrize(
    ("schema", "advice"),
    [
        ({"Landcover": Fixed("float32")}, "it has 'landcover', 'frames'. Did you mean 'landcover'?"),
        ({"landcover": Fixed("int64")}, 'found float32. Use the dtype "float32"'),
        ({"landcover": Fixed("float32", 4)}, "expected 4 values, found 3"),
        ({"landcover": Steps(Fixed("float32"))}, "Remove Steps"),
        ({"frames": Fixed("int64")}, "Wrap its spec in Steps"),
    ],
)
def test_mismatches_say_what_to_do(schema, advice):
    with pytest.raises(rr.SchemaError) as raised:
        rr.parse([example(landcover=[1.0, 2.0, 3.0]) + feature_lists(frames=[1])], schema)
    assert advice in str(raised.value) and [raised.value.feature] == list(schema)


def test_an_absurd_batch_is_a_memory_error():
    with pytest.raises(MemoryError, match="smaller batch or shape"):
        rr.parse([b""] * 100_000, {"a": Fixed("int64", 2**31 - 1, default=0)})


def test_tensorflows_specs(tf):
    theirs = {
        "a": tf.io.FixedLenFeature([2], tf.int64, default_value=[1, 2]),
        "b": tf.io.VarLenFeature(tf.string),
        "c": tf.io.RaggedFeature(tf.float32),
        "d": tf.io.FixedLenFeature(tf.TensorShape([]), tf.string, ""),
    }
    records = [example(a=[3, 4], b=[b"x", b"y"], d=b"z"), example(c=[0.5])]
    ours, expected = rr.parse(records, theirs), tf.io.parse_example(records, theirs)
    assert ours["a"].tolist() == expected["a"].numpy().tolist()
    assert ours["b"].pad().tolist() == tf.sparse.to_dense(expected["b"]).numpy().tolist()
    assert ours["c"].tolist() == expected["c"].to_list()
    assert ours["d"].tolist() == expected["d"].numpy().tolist()
    with pytest.raises(TypeError, match="Steps"):
        rr.parse(records, {"a": tf.io.FixedLenSequenceFeature([], tf.int64)})
