"""TensorFlow 2.21's recorded answers, through `rapidrec.compat`."""

import numpy as np
import pytest

import rapidrec as rr
from conformance import CASES, flat, named
from rapidrec import compat as tf
from support import until_error

OUR_ERRORS = {"ValueError": ValueError, "TypeError": TypeError, "InvalidArgumentError": rr.Error}


@pytest.mark.parametrize("name", named("read"))
def test_read(name, path):
    case = CASES[name]
    path.write_bytes(bytes.fromhex(case["input"]))
    expect, compression = case["expect"], case["spec"]["compression"]
    if compression == "ZSTD":
        with pytest.raises(ValueError, match="compression must be"):
            tf.data.TFRecordDataset(path, compression)
        return
    records, error = until_error(tf.data.TFRecordDataset(path, compression).as_numpy_iterator())
    assert error is None or isinstance(error, rr.CorruptRecordError)
    if "quirk" in case:
        # The native answers to these are pinned in test_conformance.
        native, native_error = until_error(rr.Dataset(path, compression=compression).records())
        assert (records, type(error)) == (native, type(native_error))
    elif "error" in expect:
        assert error and len(records) == expect["records_before"]
    else:
        assert not error and [record.hex() for record in records] == expect["records"]


def feature_of(description):
    arguments = description | {"dtype": getattr(tf, description["dtype"])}
    if "partitions" in arguments:
        arguments["partitions"] = [
            getattr(tf.io.RaggedFeature, kind)(key) for kind, key in arguments["partitions"]
        ]
    if "row_splits_dtype" in arguments:
        arguments["row_splits_dtype"] = getattr(tf, arguments["row_splits_dtype"])
    return getattr(tf.io, arguments.pop("type"))(**arguments)


def features_of(descriptions):
    return {
        bytes.fromhex(key[4:]) if key.startswith("hex:") else key: feature_of(description)
        for key, description in (descriptions or {}).items()
    }


def run(case):
    given, spec = case["input"], case["spec"]
    is_batch = isinstance(given, list)
    data = tf.constant(list(map(bytes.fromhex, given)), tf.string) if is_batch else bytes.fromhex(given)
    if case["op"] in ("decode_raw", "parse_tensor"):
        return getattr(tf.io, case["op"])(data, **spec | {"out_type": getattr(tf, spec["out_type"])})
    features = {group: features_of(descriptions) for group, descriptions in spec.items()}
    if case["op"] == "parse_example":
        return {
            "features": (tf.io.parse_example if is_batch else tf.io.parse_single_example)(data, **features)
        }
    parts = tf.io.parse_sequence_example(data, **features)
    lengths = {key: counts.numpy().tolist() for key, counts in parts[2].items()}
    return {"context": parts[0], "sequence": parts[1], "lengths": lengths}


def described(result):
    """In the form of the recorded answers, with every sparse tensor by its indices."""
    if isinstance(result, list | int):
        return result
    if isinstance(result, dict):
        return {key: described(item) for key, item in result.items()}
    if hasattr(result, "indices"):
        sparse = {"kind": "sparse", "indices": result.indices.numpy().tolist(), "shape": list(result.shape)}
        return described(result.values) | sparse
    if hasattr(result, "row_splits"):
        splits = [level.numpy().tolist() for level in result.nested_row_splits]
        ragged = {"kind": "ragged", "row_splits": splits, "splits_dtype": result.row_splits.dtype.name}
        return described(result.flat_values) | ragged
    assert isinstance(result, type(tf.constant(0)))
    dtype = result.dtype.name.replace("object", "string")
    return {"kind": "dense", "dtype": dtype, "values": flat(result), "shape": list(result.shape)}


def by_indices(answer):
    if not isinstance(answer, dict):
        return answer
    if not isinstance(answer.get("kind"), str):
        return {key: by_indices(item) for key, item in answer.items()}
    if answer["kind"] != "varlen":
        return answer
    rows = zip(np.ndindex(*answer["shape"][:-1]), np.diff(answer["row_splits"][0]), strict=True)
    indices = [[*row, place] for row, length in rows for place in range(length)]
    return {key: item for key, item in answer.items() if key != "row_splits"} | {
        "kind": "sparse",
        "indices": indices,
    }


def outcome(case):
    try:
        return described(run(case))
    except (ValueError, TypeError, rr.Error) as error:
        return error


def stored_values(answer):
    return answer.get("features", answer.get("context"))["a"]["values"]


@pytest.mark.parametrize(
    "name", named("parse_example", "parse_sequence_example", "decode_raw", "parse_tensor")
)
def test_parse(name):
    case, twin = CASES[name], CASES.get(name.partition("@")[0])
    ours, expect = outcome(case), case["expect"]
    if twin is not case and "error" in twin["expect"] and "error" not in expect:
        # TensorFlow's parsers disagree, and we follow the batch one, which has a case of its own.
        theirs = outcome(twin)
        assert type(ours) is type(theirs)
        assert isinstance(ours, Exception) or stored_values(ours) == stored_values(theirs)
    elif "quirk" in case:
        if not isinstance(ours, Exception) and "protobuf" in case:
            assert ours == by_indices(case["protobuf"])
        elif not isinstance(ours, Exception):
            assert case["quirk"] in ("valid_rejected", "crash"), "this answer is known to be wrong"
    elif "error" in expect:
        assert isinstance(ours, OUR_ERRORS[expect["error"]])
    else:
        assert ours == by_indices(expect)
