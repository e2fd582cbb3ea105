"""TensorFlow 2.21's recorded answers. Where its answer is a quirk, ours is protobuf's or an error."""

import numpy as np
import pytest

import rapidrec as rr
from conformance import CASES, flat, named
from support import example, until_error

# TensorFlow refuses these specs. We take them, and give this.
OUR_EXTENSIONS = {
    "example/fixed/dtype_int32": [1],
    "example/fixed/dtype_float64": [1.0],
    "example/fixed/dtype_bool": [True],
    "example/fixed/default_scalar_for_shape_3": [[5, 5, 5]],
    "example/fixed/default_scalar_for_shape_3_unused": [[1, 2, 3]],
    "example/fixed/default_empty_string_for_shape_2": [[b"", b""]],
    "example/fixed/shape_0_missing_with_default": [[]],
    "example/fixed_seq/bare_int_shape": [[[1, 2], [3, 4]], [], [[5, 6]]],
}
# Rules of TensorFlow's spec classes, which have no counterpart in ours.
NO_COUNTERPART = (
    "pad_value_not_scalar", "allow_missing_false", "pad_value_rejected", "fixed_len_in_lists",
    "fixed_seq_in_context", "key_used_twice", "ragged/value_key",
)  # fmt: skip


@pytest.mark.parametrize("mmap", [True, False])
@pytest.mark.parametrize("name", named("read"))
def test_read(name, mmap, path):
    case = CASES[name]
    path.write_bytes(bytes.fromhex(case["input"]))
    expect, quirk, compression = case["expect"], case.get("quirk"), case["spec"]["compression"]
    if compression == "ZSTD":
        # TensorFlow takes this name, which it does not know, for no compression.
        with pytest.raises(rr.CorruptRecordError, match="not a zstd file"):
            list(rr.Dataset(path, compression=compression).records())
        return
    records, error = until_error(rr.Dataset(path, compression=compression, mmap=mmap).records())
    records = [record.hex() for record in records]
    assert error is None or isinstance(error, rr.CorruptRecordError)
    if quirk is None:
        assert (error is not None) == ("error" in expect)
        assert len(records) == expect["records_before"] if error else records == expect["records"]
    elif quirk == "damage_unreported":
        assert error and records == expect["records"]
    elif quirk == "option_ignored":
        assert records == ([] if name.endswith("gzip_on_plain") else ["616263", "64656667"])
    elif quirk == "data_dropped":
        assert not error and records == ["616263"] * (1 + ("between" in name)) + ["64656667"]
    else:
        assert error and records == ["616263", "64656667"][: 1 if "declared" in name else 2]


@pytest.mark.parametrize("name", [name for name in named("read") if "records" in CASES[name]["expect"]])
def test_compression_is_recognised(name, path):
    case = CASES[name]
    path.write_bytes(bytes.fromhex(case["input"]))
    records, error = until_error(rr.Dataset(path).records())
    if "quirk" not in case:
        assert not error and [record.hex() for record in records] == case["expect"]["records"]
    elif case["quirk"] == "damage_unreported":
        assert isinstance(error, rr.CorruptRecordError)


def our_spec(feature, is_list):
    dtype = feature["dtype"]
    match feature["type"], is_list:
        case "FixedLenFeature", _:
            return rr.Fixed(dtype, feature["shape"], feature.get("default_value"))
        case "FixedLenSequenceFeature", False:
            return rr.VarLen(dtype, feature["shape"])
        case "FixedLenSequenceFeature", True:
            steps = rr.Steps(rr.Fixed(dtype, feature["shape"]))
            return rr.Nullable(steps) if feature.get("allow_missing") else steps
    return rr.Steps(rr.VarLen(dtype)) if is_list else rr.VarLen(dtype)


def features_of(case):
    groups = {"features": "features", "context_features": "context", "sequence_features": "sequence"}
    return [
        (groups[group], key, feature)
        for group, features in case["spec"].items()
        for key, feature in (features or {}).items()
    ]


def is_expressible(name):
    features = features_of(CASES[name])
    plain = all(
        f["type"] != "SparseFeature" and not f.get("partitions") and not key.startswith("hex:")
        for _, key, f in features
    )
    return plain and not name.endswith(NO_COUNTERPART)


def assert_same(column, tensor, feature, is_batch):
    column = column.values if isinstance(column, rr.Masked) else column
    if feature["type"] == "FixedLenSequenceFeature":
        column = column.pad(feature.get("default_value", 0))
    if tensor["kind"] == "dense" and not isinstance(column, rr.Ragged):
        assert list(column.shape) == [1] * (not is_batch) + tensor["shape"]
        assert flat(column) == tensor["values"]
        return
    splits, values = [], column
    while isinstance(values, rr.Ragged):
        splits.append(values.row_splits.tolist())
        values = values.values
    assert flat(values) == tensor["values"]
    if tensor["kind"] == "ragged":
        assert splits[not is_batch :] == tensor["row_splits"]
    elif tensor["kind"] == "varlen":
        assert list(column.pad().shape) == [1] * (not is_batch) + tensor["shape"]
        lengths = (
            column.lengths if len(splits) == 1 else rr.Ragged(column.values.lengths, column.row_splits).pad()
        )
        assert lengths.ravel().tolist() == np.diff(tensor["row_splits"][0]).tolist()


@pytest.mark.parametrize(
    "name", list(filter(is_expressible, named("parse_example", "parse_sequence_example")))
)
def test_parse(name):
    case = CASES[name]
    is_batch = isinstance(case["input"], list)
    records = [bytes.fromhex(record) for record in (case["input"] if is_batch else [case["input"]])]
    try:
        batch = rr.parse(
            records, {key: our_spec(f, group == "sequence") for group, key, f in features_of(case)}
        )
    except (ValueError, TypeError):
        batch = None
    if name in OUR_EXTENSIONS:
        assert batch["a"].tolist() == OUR_EXTENSIONS[name]
        return
    expect = case.get("protobuf", case["expect"]) if "quirk" in case else case["expect"]
    if "@" in name:
        # TensorFlow's parsers disagree here, and we follow the batch one.
        twin = CASES[name.partition("@")[0]]
        expect, is_batch = twin.get("protobuf", twin["expect"]) if "quirk" in twin else twin["expect"], True
        case = twin
    if expect == "DecodeError" or "error" in expect:
        is_valid = case.get("quirk") in ("valid_rejected", "crash") and "protobuf" not in case
        assert batch is None or (is_valid and all(len(column) == len(records) for column in batch.values()))
    elif batch is None:
        assert case.get("quirk") and "error" in case["expect"], "TensorFlow reads this"
    else:
        for group, key, feature in features_of(case):
            assert_same(batch[key], expect[group][key], feature, is_batch)


# `fixed_length` belongs to TensorFlow's function, which also cannot read two dtypes or uneven rows.
RAW_CASES = [
    name
    for name in named("decode_raw")
    if "/fixed_" not in name
    and not name.endswith(("uint32", "uint64", "uneven", "batch_empty", "bfloat16_big"))
]


@pytest.mark.parametrize("name", RAW_CASES + named("parse_tensor"))
def test_arrays_in_bytes(name):
    spec, expect, given = (CASES[name][part] for part in ("spec", "expect", "input"))
    records = [example(a=bytes.fromhex(value)) for value in (given if isinstance(given, list) else [given])]
    dtype = (
        spec["out_type"] if spec.get("little_endian", True) else np.dtype(spec["out_type"]).newbyteorder(">")
    )
    media = rr.Raw if name in RAW_CASES else rr.Tensor
    if "error" in expect:
        with pytest.raises((rr.Error, TypeError)):
            rr.parse(records, {"a": media(dtype)})
        return
    shape = expect["shape"][isinstance(given, list) :]
    for column in (rr.parse(records, {"a": media(dtype, known)})["a"] for known in (None, shape)):
        rows = [np.asarray(row, dtype=object if dtype == "string" else None) for row in column]
        assert [list(row.shape) for row in rows] == [shape] * len(records)
        assert [value for row in rows for value in flat(row)] == expect["values"]
        assert rows[0].dtype.name == expect["dtype"].replace("string", "object")
