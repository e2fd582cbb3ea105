"""`Raw` and `Tensor`, read and written."""

import pickle
import zlib

import numpy as np
import pytest

import rapidrec as rr
from conftest import peer
from support import as_lists, example, feature_lists, save, until_error

NUMERIC = ["bool", "int8", "uint16", "int32", "uint64", "float16", "float64", "complex64"]


def random_arrays(dtype, *shape):
    return np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 100, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [*NUMERIC, ">i2", ">f4", ">c16"])
def test_raw_is_what_numpy_stores(dtype):
    arrays = random_arrays(dtype, 5, 2, 3)
    records = [example(a=array.tobytes()) for array in arrays]
    column = rr.parse(records, {"a": rr.Raw(dtype, (2, 3))})["a"]
    assert np.array_equal(column, arrays) and column.dtype == arrays.dtype.newbyteorder("=")
    assert column.flags.writeable and column.ctypes.data % 64 == 0
    assert rr.parse(records, {"a": rr.Raw(dtype)})["a"].tolist() == arrays.reshape(5, 6).tolist()
    assert rr.parse(records, {"a": rr.Raw(dtype, (None, 3))})["a"].tolist() == arrays.tolist()
    for given in (arrays, column, list(arrays), arrays.tolist(), [array.tobytes() for array in arrays]):
        assert rr.serialize({"a": given}, {"a": rr.Raw(dtype, (2, 3))}).tolist() == records


@pytest.mark.parametrize("dtype", [*NUMERIC, "bytes"])
def test_tensors_are_what_tensorflow_stores(dtype, tf):
    arrays = [
        random_arrays("int8" if dtype == "bytes" else dtype, *shape) for shape in [(2, 3), (), (0, 4), (5,)]
    ]
    arrays = (
        [np.asarray(array.astype("S").astype(object)) for array in arrays] if dtype == "bytes" else arrays
    )
    tensors = [tf.constant(array, tf.string if dtype == "bytes" else dtype) for array in arrays]
    records = [example(a=tf.io.serialize_tensor(tensor).numpy()) for tensor in tensors]
    assert rr.serialize({"a": arrays}, {"a": rr.Tensor(dtype)}).tolist() == records
    column = rr.parse(records, {"a": rr.Tensor(dtype)})["a"]
    assert isinstance(column, list) and all(map(np.array_equal, column, arrays))
    for copy in (pickle.loads(pickle.dumps(column))[[3, 0]], column[::-3]):
        assert copy.tolist() == [arrays[3].tolist(), arrays[0].tolist()]


def test_zlib_is_bounded():
    spec = {"a": rr.Raw("uint8", 4, zlib=True)}
    assert rr.parse([example(a=zlib.compress(b"abcd"))], spec)["a"].tolist() == [[97, 98, 99, 100]]
    for value, message in [
        (zlib.compress(bytes(10**8)), "more than 4"),
        (zlib.compress(b"abcd")[:-2], "whole zlib"),
    ]:
        with pytest.raises(rr.Error, match=message):
            rr.parse([example(a=value)], spec)


@pytest.mark.parametrize("media", [rr.Raw, rr.Tensor])
@pytest.mark.parametrize(
    ("shape", "default", "expected"),
    [
        ((2,), 7, [7, 7]),
        ((2,), [1, 2], [1, 2]),
        (None, [3], [3]),
        (None, [], []),
        ((None, 2), [[1, 2]], [[1, 2]]),
    ],
)
def test_defaults(media, shape, default, expected):
    spec = media("int16", shape, default)
    assert eval(repr(spec), vars(rr)) == spec == pickle.loads(pickle.dumps(spec))
    assert rr.parse([example(), example(a=None)], {"a": spec})["a"].tolist() == [expected] * 2


ITEMS = {
    rr.Raw("uint8", (1, 2, 1)): [[[[1], [2]]], [[[3], [4]]]],
    rr.Raw("int16", (2, -1, 1)): [[[[1], [2]], [[3], [4]]], [[[5]], [[6]]]],
    rr.Raw(">f8", zlib=True): [[0.1], [0.2, 0.3]],
    rr.Raw("uint64", (None, 2)): [[[2**64 - 1, 1]], [[1, 2], [3, 4]]],
    rr.Tensor("int32", 2): [[1, 2], [3, 4]],
    rr.Tensor("int32"): [[[1, 2]], [3]],
    rr.Tensor("str", 1): [["a"], ["é"]],
    rr.Image((1, 2), 1): [[[[1], [2]]], [[[3], [4]]]],
    rr.Image(channels=1): [[[[1], [2]]], [[[3]], [[4]]]],
}


@pytest.mark.parametrize("item", ITEMS, ids=repr)
@pytest.mark.filterwarnings("ignore:no record had the feature 'never'")
def test_inside_every_other_spec(item, path):
    a, b = ITEMS[item]
    specs_and_rows = {
        "plain": (item, [a, b, a]),
        "list": (rr.VarLen(item), [[a, b], [], [b]]),
        "maybe": (rr.Nullable(item), [None, a, b]),
        "never": (rr.Nullable(item), [None] * 3),
        "maybe_list": (rr.Nullable(rr.VarLen(item)), [[a], None, []]),
        "steps": (rr.Steps(item), [[b, a], [], [a]]),
        "gaps": (rr.Nullable(rr.Steps(rr.Nullable(item))), [[None, a], None, [b]]),
        "lists": (rr.Steps(rr.VarLen(item)), [[[a], [], [b, a]], [], [[b]]]),
    }
    schema, columns = ({key: pair[index] for key, pair in specs_and_rows.items()} for index in (0, 1))
    assert eval(repr(schema), vars(rr)) == schema
    rr.write(path, columns, schema)
    dataset, stored = rr.Dataset(path, schema), path.read_bytes()
    batch = dataset.read()
    assert as_lists(batch) == as_lists(pickle.loads(pickle.dumps(batch))) == columns
    assert as_lists({key: column[[2, 0]] for key, column in batch.items()}) == as_lists(dataset.take([2, 0]))
    sources = [batch, list(dataset), dataset.batches(2), dataset, dataset.to_pandas(), dataset.to_arrow()]
    for number, source in enumerate(sources):
        [copy] = rr.write(path.with_name(f"{number}.tfrecord"), source, schema)
        assert as_lists(rr.Dataset(copy, schema).read()) == columns
    assert path.read_bytes() == stored


def test_copies_keep_arrays_as_they_were_stored(path):
    save(path, *(example(a=bytes([n, n])) + feature_lists(b=[bytes([n])]) for n in range(3)))
    dataset = rr.Dataset(path, {"a": rr.Raw("uint8", 2), "b": rr.Steps(rr.Raw("int8"))})
    for source in (dataset, dataset.batches(2)):
        [copy] = rr.write(path.with_name("copy"), source, overwrite=True)
        assert list(rr.Dataset(copy).records()) == list(dataset.records())


def test_padded_lists():
    records = [example(a=[b"ab", b"cd", b"ef"]), example(), example(a=b"gh")]
    column = rr.parse(records, {"a": rr.VarLen(rr.Raw("uint8", 2), pad_to=2, fill=9)})["a"]
    assert column.tolist() == [[[97, 98], [99, 100]], [[9, 9], [9, 9]], [[103, 104], [9, 9]]]


@pytest.mark.parametrize(
    "spec", [rr.Raw("int16", 2), rr.Raw("int16"), rr.VarLen(rr.Raw("int16", 2))], ids=repr
)
def test_a_value_of_the_wrong_size(spec, path):
    save(path, example(a=b"abcd"), example(a=b"abc"), example(a=b"efgh"))
    rows, error = until_error(rr.Dataset(path, {"a": spec}))
    assert len(rows) == 1 and isinstance(error, rr.SchemaError) and "found 3" in str(error)
    assert (error.path, error.record, error.feature) == (str(path), 1, "a")
    dataset = rr.Dataset(path, {"a": spec}, on_corrupt="skip")
    with pytest.warns(UserWarning, match="record 1, feature 'a'"):
        assert len(dataset.read()["a"]) == 2
    assert [(skipped.record, skipped.feature) for skipped in dataset.skipped] == [(1, "a")]


@pytest.mark.parametrize(
    ("spec", "good", "bad", "message"),
    [
        (rr.Raw("uint8", 2), [1, 2], [1, 256], "256 does not fit uint8"),
        (rr.Raw("uint8", 2), [1, 2], [1, 0.5], "0.5 does not fit uint8"),
        (rr.Raw("uint64"), [1], [-1], "does not fit uint64"),
        (rr.Raw("float16"), [1], [1e9], "does not fit float16"),
        (rr.Raw("int8", (2, 3)), np.zeros((2, 3)), np.zeros((3, 2)), r"shape \(2, 3\), found \(3, 2\)"),
        (rr.Raw("int16", 2), [1, 2], b"abc", "expected 4 bytes"),
        (rr.Raw("int16"), [1], "text", "cannot be stored as int16"),
        (rr.Raw("int16"), [1], [1, None], "not an array of numbers"),
        (rr.Raw("int16"), [1], None, "missing"),
        (rr.Tensor("int8"), [1], [[1], [2, 3]], "differ in length"),
        (rr.Tensor("int8", (None, 2)), [[1, 2]], [1, 2], "expected an array of shape"),
        (rr.VarLen(rr.Raw("int8")), [[1]], 5, "asks for a list"),
        (rr.Image(), np.zeros((2, 2)), np.zeros((3, 8, 8)), "height, width, channels"),
        (rr.Image(2), np.zeros((2, 2)), np.zeros((3, 3)), r"size \(2, 2\), found \(3, 3\)"),
        (rr.Image(), np.zeros((2, 2)), b"GIF89a", "not a JPEG or PNG"),
        (rr.Image(format="jpeg"), np.zeros((2, 2)), np.zeros((2, 2, 4)), "alpha"),
    ],
)
def test_what_cannot_be_written(spec, good, bad, message, path):
    for data in ({"a": [good, good, bad]}, [{"a": good}, {"a": good}, {"a": bad}]):
        with pytest.raises(rr.SchemaError, match=message) as caught:
            rr.write(path, data, {"a": spec})
        assert (caught.value.record, caught.value.feature) == (2, "a")


def test_arrays_and_encoded_values_keep_their_order():
    given = [b"\x01", [2], [3], b"\x04", [5]]
    records = rr.serialize({"a": given}, {"a": rr.Raw("uint8", ())})
    assert records.tolist() == [example(a=bytes([n])) for n in range(1, 6)]


def test_bfloat16_reaches_torch(path):
    torch = peer("torch")
    from rapidrec.torch import loader

    save(path, example(a=bytes.fromhex("803f0040")))
    [batch] = loader(rr.Dataset(path, {"a": rr.Raw("bfloat16", 2)}), 1)
    assert batch["a"].dtype == torch.bfloat16 and batch["a"].tolist() == [[1.0, 2.0]]


def test_mutated_tensors_never_crash(tf):
    rng, outcomes = np.random.default_rng(0), set()
    valid = tf.make_tensor_proto([[1, 1], [1, 1]], tf.int32).SerializeToString()
    for _ in range(2000):
        value = bytearray(valid)
        value[rng.integers(len(value))] = rng.integers(256)
        try:
            outcomes.add(rr.parse([example(a=bytes(value))], {"a": rr.Tensor("int32", (2, 2))})["a"].shape)
        except rr.Error as error:
            outcomes.add(error.feature)
    assert outcomes == {(1, 2, 2), "a"}


@pytest.mark.parametrize(
    "make",
    [
        lambda: rr.Raw("bytes"),
        lambda: rr.Raw("int8", (-1, 2, None)),
        lambda: rr.Raw("int8", (0, None)),
        lambda: rr.Raw("int8", (2**20, 2**20)),
        lambda: rr.Raw("int8", 2, default=300),
        lambda: rr.Tensor(object),
        lambda: rr.Fixed(rr.Image()),
        lambda: rr.VarLen(rr.Image(), pad_to=3),
        lambda: rr.Image((8, 8, 3)),
        lambda: rr.Image(resize="stretch"),
        lambda: rr.Image(8, resize="squash"),
        lambda: rr.Image(8, channels=2),
        lambda: rr.Image(8, channels=None),
        lambda: rr.Image(dtype="float32"),
        lambda: rr.Image(2**14),
    ],
)
def test_specs_that_make_no_sense(make):
    with pytest.raises((ValueError, TypeError)):
        make()


@pytest.mark.parametrize("shape", [(3, -1, 2), (3, 2, -1), (-1, 3, 2)])
def test_an_unknown_size_may_be_anywhere(shape, path):
    flats = [np.arange(count, dtype=">i2") for count in (12, 0, 30)]
    save(path, *(example(a=flat.tobytes()) for flat in flats), example(b=1), example(a=bytes(14)))
    rows, error = until_error(rr.Dataset(path, {"a": rr.Raw(">i2", shape, default=[])}))
    for row, flat in zip(rows, [*flats, flats[1]], strict=True):
        assert np.array_equal(row["a"], flat.reshape(shape))
    assert error.record == 4 and "a multiple of 12 bytes" in str(error)
