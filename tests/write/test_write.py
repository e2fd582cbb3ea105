"""What is written, judged by protobuf and TensorFlow."""

import collections
import datetime
import gzip
import os
import zlib
from pathlib import Path

import numpy as np
import pytest

import rapidrec as rr
from rapidrec import Fixed, Masked, Nullable, Ragged, Steps, VarLen
from support import as_lists, example, ids


def stored(payload):
    """A record as protobuf sees it: {key: (kind, values)}, or a list of those for a feature list."""

    def view(feature):
        kind = feature.WhichOneof("kind")
        return kind and (kind.removesuffix("_list"), list(getattr(feature, kind).value))

    message = rr.SequenceExample.FromString(payload)
    lists = {key: list(map(view, steps.feature)) for key, steps in message.feature_lists.feature_list.items()}
    return {key: view(feature) for key, feature in message.context.feature.items()} | lists


def as_rows(path, values, spec=None):
    rr.write(path, [{"a": value} for value in values], spec and {"a": spec}, overwrite=True)
    return list(rr.Dataset(path).records())


def as_column(path, values, spec=None):
    return rr.serialize({"a": values}, spec and {"a": spec}).tolist()


both_ways = pytest.mark.parametrize("encode", [as_rows, as_column])
NOON = datetime.datetime(1970, 1, 1, 12)


@both_ways
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (True, ("int64", [1])),
        (np.bool_(False), ("int64", [0])),
        (-(2**63), ("int64", [-(2**63)])),
        (np.uint64(2**63 - 1), ("int64", [2**63 - 1])),
        (np.int32(-3), ("int64", [-3])),
        (1.5, ("float", [1.5])),
        (np.float16(0.25), ("float", [0.25])),
        ([1, 2.5], ("float", [1, 2.5])),
        ("né\0", ("bytes", ["né\0".encode()])),
        (bytearray(b"\0"), ("bytes", [b"\0"])),
        (("a", b""), ("bytes", [b"a", b""])),
        (np.array(["a", "bc"]), ("bytes", [b"a", b"bc"])),
        ([[1, 2], [3, 4]], ("int64", [1, 2, 3, 4])),
        (np.array(7), ("int64", [7])),
        (np.arange(6).reshape(2, 3).T, ("int64", [0, 3, 1, 4, 2, 5])),
        (np.arange(6, dtype=">i8")[::2], ("int64", [0, 2, 4])),
        (np.array([1, 2], ">f4"), ("float", [1, 2])),
        (np.frombuffer(b"\0" + bytes(16), np.int64, offset=1), ("int64", [0, 0])),
        (np.empty(0, np.float32), ("float", [])),
        ([], None),
        (NOON, ("int64", [12 * 3600 * 10**6])),
        (NOON.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=2))), ("int64", [10 * 3600 * 10**6])),
        (datetime.date(1969, 12, 31), ("int64", [-86400 * 10**6])),
        (np.datetime64(1500, "ns"), ("int64", [1])),
    ],
    ids=repr,
)
def test_conversions(path, encode, value, expected):
    assert list(map(stored, encode(path, [value, None, value]))) == [{"a": expected}, {}, {"a": expected}]


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", ">i2", "u4", ">i8", "u8", "f2", ">f4", "M8[us]", "S2", "U2", "O"]
)
def test_arrays_of_any_layout(dtype):
    array = np.asfortranarray((np.arange(48).reshape(4, 4, 3) % 2).astype(dtype))[::-1, ::2]
    for payload, row in zip(rr.serialize({"a": array}), array, strict=True):
        assert list(map(int, stored(payload)["a"][1])) == row.astype(int).ravel().tolist()


def test_missing_values():
    columns = {
        "nan": np.array([np.nan, 1], np.float32),
        "nat": np.array(["NaT", 1], "M8[us]"),
        "masked": np.ma.masked_array([1, 2], [True, False]),
        "ours": Masked(Ragged([5], [0, 0, 1]), [False, True]),
        "text": [float("nan"), "x"],
    }
    first, second = map(stored, rr.serialize(columns))
    assert list(first) == ["nan"] and np.isnan(first["nan"][1][0]) and set(second) == set(columns)


@both_ways
def test_float64_warns_once(path, encode):
    with pytest.warns(UserWarning, match=r'Raw\("float64"\)') as caught:
        payloads = encode(path, [1.0, 16777217.0, 0.1, np.float64(2)])
    assert len(caught) == 1 and caught[0].filename == __file__
    assert stored(payloads[1]) == {"a": ("float", [16777216])}
    assert stored(encode(path, [0.1, 1], Fixed("float32"))[1]) == {"a": ("float", [1])}


@both_ways
@pytest.mark.parametrize(
    ("values", "spec", "complaint"),
    [
        ([1, 2, 2**63], None, "beyond int64"),
        ([np.ones(1, "u8")] * 2 + [np.full(1, 2**63, "u8")], None, "beyond int64"),
        ([1, None, "x"], None, "one kind throughout"),
        ([[b"x"], [], [1.5]], None, "one kind throughout"),
        ([1, 2, {"b": 1}], None, "dict cannot be stored"),
        ([None, None, 1j], None, "complex cannot be stored"),
        (["a", "b", "\ud800"], None, "not valid Unicode"),
        ([[1], [2], [3, None]], None, "missing value"),
        ([[[1]], [[2]], [[3], [4, 5]]], None, "Steps"),
        ([1.0, 1.0, 1e300], Fixed("float32"), "beyond float32"),
        ([1, 2, None], Fixed("int64"), "missing"),
        ([[1, 2], [3, 4], [5]], Fixed("int64", 2), "expected 2 values, found 1"),
        ([[], [3, 4], [5]], VarLen("int64", 2), "multiple of 2"),
        ([1, 255, 256], Fixed("uint8"), "256 does not fit uint8"),
        ([1.0, 2.0, 2.5], Fixed("int64"), "2.5 does not fit int64"),
        (["a", b"b", b"\xff"], Fixed("str"), "not UTF-8"),
        ([[1], [], [1, [2, 3]]], Steps(Fixed("int64")), "expected 1 values, found 2"),
    ],
    ids=repr,
)
def test_a_bad_value_is_named_by_column_and_row(path, encode, values, spec, complaint):
    with pytest.raises(rr.SchemaError, match=f"row 2, column 'a': .*{complaint}") as raised:
        encode(path, values, spec)
    assert (raised.value.feature, raised.value.record) == ("a", 2) and not os.listdir(path.parent)


@pytest.mark.parametrize(
    ("data", "schema", "complaint"),
    [
        ({"a": [1, 2, 3], "b": [1, 2]}, None, "row 2, column 'b': the column has 2 rows, but 'a' has 3"),
        ({"a": 1}, None, "a value for each row"),
        ({"a": "text"}, None, "a value for each row"),
        ({0: [1]}, None, "a key must be str"),
        ([{"a": 1}, {1: 1}], None, "row 1: a key must be str"),
        ([{"a": 1}, 5], None, "row 1: a row must be a dict"),
        ([{"a": 1}, {"a": 0.5}], None, "row 1, column 'a': found float32 values after int64"),
        ({"lable": [1]}, {"label": Fixed("int64")}, "Did you mean 'lable'"),
        ([{"a": 1}, {}], {"a": Fixed("int64")}, "row 1, column 'a': the schema lists it"),
    ],
)
def test_bad_data_is_explained(path, data, schema, complaint):
    with pytest.raises(rr.SchemaError, match=complaint):
        rr.write(path, data, schema)


@both_ways
def test_steps(path, encode):
    spec = Nullable(Steps(Nullable(VarLen("int64"))))
    assert list(map(stored, encode(path, [[[1], [], None, [2, 3]], [], None], spec))) == [
        {"a": [("int64", [1]), ("int64", []), None, ("int64", [2, 3])]},
        {"a": []},
        {},
    ]
    [payload] = encode(path, np.ones((1, 2, 3), np.float32), Steps(Fixed("float32", 3)))
    assert stored(payload) == {"a": [("float", [1, 1, 1])] * 2}


def test_rows_of_every_sort(path, tf):
    message = tf.train.Example(features={"feature": {"id": {"int64_list": {"value": [2]}}}})
    ours = rr.Example(features=rr.Features(feature={"id": rr.Feature(int64_list=rr.Int64List(value=[3]))}))
    reused = np.zeros(1, np.int64)
    with rr.Writer(path) as writer:
        for row in ({"id": 0}, example(id=1), message, ours):
            writer.write(row)
        writer.write_batch({"id": [4, 5]})
        with pytest.raises(rr.SchemaError, match="row 6"):
            writer.write({"other": 1, "id": "six"})
        with pytest.raises(rr.SchemaError, match="row 6"):
            writer.write_batch({"id": np.ones(2, np.float32)})
        for reused[0] in (6, 7):
            writer.write({"id": reused})
    assert as_lists(rr.Dataset(path).read()) == {"id": list(range(8))} and writer.close() == [str(path)]
    with pytest.raises(ValueError, match="closed"):
        writer.write({"id": 8})


@pytest.mark.parametrize(
    "make",
    [
        lambda n: {"id": np.arange(n)},
        lambda n: [{"id": i} for i in range(n)],
        lambda n: ({"id": i} for i in range(n)),
    ],
)
@pytest.mark.parametrize("rows", [0, 2, 10])
def test_shards_are_even_and_in_order(tmp_path, make, rows):
    paths = rr.write(tmp_path / "new" / "train.tfrecord.gz", make(rows), shards=4)
    assert [Path(path).name for path in paths] == [f"train-0000{n}-of-00004.tfrecord.gz" for n in range(4)]
    counts = [len(list(rr.Dataset(path).records())) for path in paths]
    assert max(counts) - min(counts) <= 1
    assert ids(rr.Dataset(tmp_path / "new" / "train.tfrecord.gz").batches(3)) == list(range(rows))


def test_a_stream_is_distributed_among_shards(path, tmp_path):
    rr.write(path, {"id": np.arange(10)})
    paths = rr.write(tmp_path / "dealt", rr.Dataset(path).batches(3), shards=2, compression="zlib")
    assert [ids(rr.Dataset(shard).batches(9)) for shard in paths] == [[0, 1, 2, 6, 7, 8], [3, 4, 5, 9]]


def test_shards_by_size(path):
    with rr.Writer(path, shard_bytes=1000) as writer:
        writer.write_batch({"id": np.arange(100)})
        writer.write({"id": 100, "big": bytes(5000)})
        writer.write({"id": 101})
    *small, big, last = map(os.path.getsize, writer.close())
    assert all(960 < size <= 1000 for size in small[:-1]) and big > 5000 and last < 100
    assert rr.Dataset(path).read()["id"].tolist() == list(range(102))


@pytest.mark.parametrize(("compression", "wbits"), [("gzip", 31), ("zlib", 15)])
def test_one_stream_with_the_same_bytes_at_any_thread_count(tmp_path, compression, wbits):
    data = {"x": np.random.default_rng(0).integers(0, 999, (20_000, 150))}
    [plain] = rr.write(tmp_path / "plain", data)
    written = {
        Path(rr.write(tmp_path / str(n), data, compression=compression, threads=n)[0]).read_bytes()
        for n in (1, 2, 9)
    }
    stream = zlib.decompressobj(wbits)
    assert len(written) == 1 and stream.decompress(written.pop()) == Path(plain).read_bytes()
    assert stream.eof and not stream.unused_data


def test_compression_goes_by_suffix(tmp_path):
    for name, inflate in {"a.GZ": gzip.decompress, "b.zz": zlib.decompress, "c.tfrecord": bytes}.items():
        assert inflate(Path(rr.write(tmp_path / name, [b"payload"])[0]).read_bytes())[12:-4] == b"payload"


def test_progress(path, capsys):
    rr.write(path, {"id": np.arange(50)}, progress=True)
    assert "100%" in capsys.readouterr().err


def random_case(rng, rows):
    """A schema, and each column as lists."""
    draw = {
        "int64": lambda n: (rng.integers(-(2**63), 2**63, n) >> rng.integers(0, 64, n)).tolist(),
        "float32": lambda n: rng.normal(size=n).astype(np.float32).tolist(),
        "bytes": lambda n: [rng.bytes(size) for size in rng.integers(0, 12, n) ** 2],
    }
    schema, columns = {}, {}
    for number in range(rng.integers(1, 9)):
        key, dtype, size = (
            "kéy/" * rng.integers(40) + str(number),
            str(rng.choice(list(draw))),
            int(rng.integers(1, 40)),
        )
        spec = Fixed(dtype, size) if rng.random() < 0.5 else VarLen(dtype)

        def value(spec=spec, size=size):
            return draw[spec.dtype](size if isinstance(spec, Fixed) else rng.integers(size + 1))

        has_steps, may_miss = rng.random(2) < 0.3
        cells = [[value() for _ in range(rng.integers(4))] if has_steps else value() for _ in range(rows)]
        columns[key] = [None if may_miss and rng.random() < 0.3 else cell for cell in cells]
        spec = Steps(spec) if has_steps else spec
        schema[key] = Nullable(spec) if may_miss else spec
    return schema, columns


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
@pytest.mark.parametrize("seed", range(12))
def test_tensorflow_agrees_both_ways(tf, tmp_path, seed, compression):
    schema, columns = random_case(np.random.default_rng(seed), 60)
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    messages, specs = (
        [],
        {key: spec.spec if isinstance(spec, Nullable) else spec for key, spec in schema.items()},
    )
    leaves = {key: getattr(spec, "spec", spec) for key, spec in specs.items()}
    for row in rows:
        plain, lists = {}, {}
        for key, cell in ((key, cell) for key, cell in row.items() if cell is not None):
            kind = leaves[key].dtype.removesuffix("32") + "_list"
            if isinstance(specs[key], Steps):
                lists[key] = {"feature": [{kind: {"value": step}} for step in cell]}
            else:
                plain[key] = {kind: {"value": cell}}
        messages.append(
            tf.train.SequenceExample(
                context={"feature": plain}, feature_lists={"feature_list": lists} if lists else None
            )
        )

    with tf.io.TFRecordWriter(str(tmp_path / "theirs"), compression) as writer:
        for message in messages:
            writer.write(message.SerializeToString())
    batch = rr.Dataset(tmp_path / "theirs", schema).read()
    assert as_lists(batch) == columns

    for name, data, given in (("lists", columns, schema), ("rows", rows, schema), ("batch", batch, None)):
        paths = rr.write(tmp_path / name, data, given, compression=compression, shards=2)
        payloads = list(tf.data.TFRecordDataset(paths, compression).as_numpy_iterator())
        assert list(map(tf.train.SequenceExample.FromString, payloads)) == messages
    # TensorFlow's own parser is stricter about layout than protobuf is.
    theirs = [
        {
            key: tf.io.RaggedFeature(tf.as_dtype(leaves[key].dtype.replace("bytes", "string")))
            for key, spec in specs.items()
            if isinstance(spec, Steps) == is_list
        }
        for is_list in (False, True)
    ]
    context, sequence, _ = tf.io.parse_sequence_example(payloads, *theirs)
    assert {key: tensor.to_list() for key, tensor in (context | sequence).items()} == {
        key: [cell or [] for cell in cells] for key, cells in columns.items()
    }


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_tensorflow_reads_a_stream_of_many_blocks_in_full(tf, path, compression):
    rng = np.random.default_rng(0)
    payloads = [rng.bytes(size) for size in rng.integers(0, 9000, 1500)]
    rr.write(path, payloads, compression=compression, threads=4)
    assert list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator()) == payloads


def test_batches_keep_their_order_in_shards_by_size(path):
    with rr.Writer(path, shard_bytes=300) as writer:
        for number in range(40):
            writer.write_batch({"id": [number], "padding": [bytes(number % 3 * 50)]})
    assert ids(rr.Dataset(path).batches(7)) == list(range(40)) and len(writer.close()) < 25


def test_records_with_no_features_survive(path):
    rr.write(path, [{"a": None}] * 3)
    rr.write(path, rr.Dataset(path), overwrite=True)
    assert list(rr.Dataset(path)) == [{}] * 3 and rr.Dataset(path).to_arrow().num_rows == 3


def test_the_form_of_a_column_decides_whether_it_has_steps():
    [payload] = rr.serialize({"a": Ragged(Masked([1, 2], [True, True]), [0, 2])})
    assert stored(payload) == {"a": [("int64", [1]), ("int64", [2])]}


def test_other_containers(path):
    assert stored(rr.serialize({"a": collections.deque([b"a\0"])})[0]) == {"a": ("bytes", [b"a\0"])}
    assert stored(as_rows(path, [np.eye(2, dtype=int).view(np.matrix)])[0]) == {"a": ("int64", [1, 0, 0, 1])}
    with pytest.raises(rr.SchemaError, match="would be rounded"):
        as_column(path, [2**60 + 1, 2.0], Fixed("int64"))


def test_nan_is_missing_where_text_is_expected(path):
    assert list(map(stored, as_rows(path, ["x", np.nan]))) == [{"a": ("bytes", [b"x"])}, {}]
    assert list(map(stored, as_column(path, np.full(2, np.nan), Nullable(Fixed("str"))))) == [{}, {}]


def test_what_was_refused_fixes_no_kind(path):
    with rr.Writer(path) as writer:
        with pytest.raises(rr.SchemaError):
            writer.write({"a": "text", "b": object()})
        with pytest.raises(rr.SchemaError):
            writer.write_batch({"a": ["text"], "b": np.full(1, 2**63, "u8")})
        writer.write({"a": 1, "b": 2})
    assert list(rr.Dataset(path)) == [{"a": 1, "b": 2}]
