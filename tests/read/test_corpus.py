"""Real files from public repositories, against hashes that TensorFlow computed."""

import hashlib
import struct

import numpy as np
import pytest

import rapidrec as rr
from support import until_error

DTYPES = {"int64": "int64", "float": "float32", "bytes": "bytes", "none": "bytes"}


def u64(number):
    return struct.pack("<Q", number)


def hashed_form(values):
    if values is None:
        return u64(0)
    if isinstance(values, bytes | np.generic):
        values = [values] if isinstance(values, bytes) else np.array([values])
    if isinstance(values, np.ndarray):
        return u64(values.size) + values.tobytes()
    return u64(len(values)) + b"".join(u64(len(value)) + value for value in values)


def assert_matches(entry, batches):
    batches = list(batches)
    assert set(batches[0]) == {*entry["features"], *entry.get("feature_lists", ())}
    for key, summary in entry["features"].items():
        rows = (hashed_form(row) for batch in batches for row in batch[key])
        assert hashlib.sha256(b"".join(rows)).hexdigest() == summary["sha256"], key
    for key, summary in entry.get("feature_lists", {}).items():
        lists = (() if row is None else row for batch in batches for row in batch[key])
        rows = (u64(len(steps)) + b"".join(map(hashed_form, steps)) for steps in lists)
        assert hashlib.sha256(b"".join(rows)).hexdigest() == summary["sha256"], key


def explicit_schema(entry):
    def spec(summary):
        return rr.VarLen(DTYPES[summary.get("kinds", [summary["kind"]])[0]])

    schema = {key: spec(summary) for key, summary in entry["features"].items()}
    return schema | {key: rr.Steps(spec(summary)) for key, summary in entry.get("feature_lists", {}).items()}


@pytest.mark.parametrize("mmap", [True, False])
def test_payloads(corpus, entry, mmap):
    records, error = until_error(rr.Dataset(corpus / entry["path"], mmap=mmap).records())
    assert isinstance(error, rr.CorruptRecordError) if "tf_error" in entry else error is None
    assert len(records) == entry["records"]
    assert hashlib.sha256(b"".join(u64(len(r)) + r for r in records)).hexdigest() == entry["records_sha256"]


def test_explicit_schema(corpus, example_entry):
    dataset = rr.Dataset(corpus / example_entry["path"], explicit_schema(example_entry))
    assert_matches(example_entry, dataset.batches(37))


def test_inferred_schema(corpus, entry):
    dataset = rr.Dataset(corpus / entry["path"])
    if "tf_error" in entry:
        with pytest.raises(rr.CorruptRecordError, match="TFRecord file"):
            dataset.read()
    elif entry["payload"] == "other":
        with pytest.raises(rr.SchemaError, match=r"\.records\(\)"):
            dataset.read()
    elif entry["payload"] == "empty":
        assert dataset.read() == {} and list(dataset) == []
    else:
        assert_matches(entry, [dataset.read()])


@pytest.mark.parametrize("through", ["columns", "loader", "rows", "arrow"])
# Rows and Arrow leave out a key whose every value is missing, as in one of the files.
@pytest.mark.filterwarnings("ignore:no record had the feature 'pickup_census_tract'")
def test_survives_being_written(corpus, example_entry, through, path, tf):
    dataset = rr.Dataset(corpus / example_entry["path"])
    data = {
        "columns": dataset.read,
        "loader": lambda: dataset.batches(7),
        "rows": lambda: iter(dataset),
        "arrow": dataset.to_arrow,
    }
    rr.write(path, data[through](), dataset.schema if through == "rows" else None)
    keeps_kindless_keys = through in ("columns", "loader")
    copy = rr.Dataset(path, None if keeps_kindless_keys else dataset.schema)
    assert copy.schema == dataset.schema
    assert_matches(example_entry, [copy.read()])
    if keeps_kindless_keys and example_entry["payload"] == "example":
        original, written = (
            [tf.train.Example.FromString(r) for r in source.records()] for source in (dataset, copy)
        )
        assert written == original
