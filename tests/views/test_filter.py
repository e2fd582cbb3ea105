import pickle

import numpy as np
import pytest
from view_model import global_rows

import rapidrec as rr
from support import ids

ROWS = 20_000


@pytest.fixture
def columns():
    rng = np.random.default_rng(0)
    languages = rng.choice(["en", "de", "日本語"], ROWS).tolist()
    return {"id": np.arange(ROWS), "score": rng.random(ROWS, np.float32), "lang": languages}


@pytest.mark.parametrize("schema", [None, {"id": rr.Fixed("int64")}], ids=["inferred", "given"])
def test_the_predicate_may_use_columns_that_are_left_out(columns, schema, path):
    rr.write(path, columns, shards=3)
    dataset = rr.Dataset(path, schema, columns=["id"])
    good = dataset.filter(lambda b: (b["score"] > 0.5) & (b["lang"] == "日本語"), ["score", "lang"])
    expected = np.flatnonzero((columns["score"] > 0.5) & (np.array(columns["lang"]) == "日本語"))
    assert good.read().keys() == {"id"} and ids([good.read()]) == expected.tolist()
    assert len(pickle.dumps(good)) - len(pickle.dumps(dataset)) < ROWS / 8 + 500


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_a_filter_is_read_as_the_same_selection(columns, compression, shuffle, path):
    dataset = rr.Dataset(rr.write(path, columns, compression=compression), columns=["id"])
    filtered, selected = dataset.filter(lambda b: b["id"] % 7 < 2), dataset.select(columns["id"] % 7 < 2)
    options = {"shuffle": shuffle, "index_key": "row"}
    assert global_rows(filtered, 500, 2, **options) == global_rows(selected, 500, **options)


def test_a_missing_value_passes_no_comparison(path):
    dataset = rr.Dataset(
        rr.write(path, {"id": [0, 1, 2, 3], "n": [5, None, 0, 7], "s": ["a", "b", None, "a"]})
    )
    for predicate, expected in [
        (lambda b: b["n"] < 6, [0, 2]),
        (lambda b: b["n"] != 5, [2, 3]),
        (lambda b: b["s"] == "a", [0, 3]),
        (lambda b: b["s"] != "a", [1]),
        (lambda b: ~b["s"].present, [2]),
        (lambda b: b["id"] > 9, []),
    ]:
        assert ids([dataset.filter(predicate).read()]) == expected


def test_a_state_is_for_one_filter(columns, path):
    dataset = rr.Dataset(rr.write(path, columns))
    state = dataset.filter(lambda b: b["id"] % 2 == 0).batches(4).state_dict()
    with pytest.raises(ValueError, match="other files or rows"):
        dataset.filter(lambda b: b["id"] % 2 == 1).batches(4).load_state_dict(state)


@pytest.mark.parametrize("predicate", [lambda b: True, lambda b: b["id"], lambda b: (b["id"] > 0)[:1], print])
def test_the_predicate_gives_a_bool_for_each_row(predicate, path):
    with pytest.raises(ValueError, match="one bool for each of the batch's 3 rows"):
        rr.Dataset(rr.write(path, {"id": [1, 2, 3]})).filter(predicate)


def test_an_unknown_column_is_named(path):
    with pytest.raises(rr.SchemaError, match="idd"):
        rr.Dataset(rr.write(path, {"id": [1, 2, 3]})).filter(lambda b: b["idd"] > 1, ["idd"])
