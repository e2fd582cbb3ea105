import pytest

import rapidrec as rr
from rapidrec import Fixed, Nullable, Steps, VarLen
from rapidrec._schema import projection
from support import example, feature_lists, ids, save, until_error


def test_specs_follow_the_data(path):
    save(
        path,
        example(one=1, pair=[1.0, 2.0], some=[b"a"], gap=[1], never=None)
        + feature_lists(s=[[1, 2]], t=[None, 1.0]),
        example(one=2, pair=[3.0, 4.0], some=[b"a", b"b"], gap=[]) + feature_lists(s=[]),
        example(one=3, pair=[5.0, 6.0], some=[b"a"], gap=None) + feature_lists(s=[[3, 4]]),
    )
    assert rr.infer_schema(path) == {
        "gap": Nullable(VarLen("int64")),
        "never": Nullable(Fixed("bytes")),
        "one": Fixed("int64"),
        "pair": Fixed("float32", (2,)),
        "s": Steps(Fixed("int64", (2,))),
        "some": VarLen("bytes"),
        "t": Nullable(Steps(Nullable(Fixed("float32")))),
    }


def test_the_sample_spans_the_files(tmp_path):
    for number in range(5):
        save(tmp_path / f"{number}.tfrecord", *[example(**{f"k{number}": 1})] * 100, example(late=1))
    assert list(rr.infer_schema(tmp_path, sample_bytes=1000)) == ["k0", "k1", "k2", "k3", "k4"]
    assert "late" in rr.infer_schema(tmp_path, sample_bytes=None)


@pytest.mark.parametrize(
    ("late", "key"),
    [
        (example(id=50, v=[1], extra=1), "extra"),
        (example(id=[50, 50], v=[1]), "id"),
        (example(id=50), "v"),
        (example(id=50, v=[1]) + feature_lists(steps=[1]), "steps"),
    ],
)
def test_a_record_that_contradicts_the_sample(path, monkeypatch, late, key):
    monkeypatch.setattr(projection, "DEFAULT_SAMPLE_BYTES", 200)
    save(path, *[example(id=n, v=[1] * (n % 2)) for n in range(50)], late)
    batches, error = until_error(rr.Dataset(path).batches(8))
    assert ids(batches) == list(range(50))
    assert (error.record, error.feature) == (50, key) and "sample_bytes=None" in str(error)
    assert len(rr.Dataset(path).read()[key]) == len(rr.Dataset(path).to_pandas()[key]) == 51
    assert len(rr.Dataset(path).to_arrow()[key]) == 51


def test_a_column_that_the_sample_lacks_is_looked_for(path, monkeypatch):
    monkeypatch.setattr(projection, "DEFAULT_SAMPLE_BYTES", 200)
    save(path, *[example(id=n) for n in range(50)], example(rare=1))
    assert rr.Dataset(path, columns=["rare"]).read()["rare"].tolist() == [None] * 50 + [1]


def test_columns_and_overrides(path):
    save(path, example(a=1, b=b"x", mixed=1), example(a=2, b=b"y", mixed=0.5))
    with pytest.raises(rr.SchemaError, match=r"record 1.*'mixed'.*float32 values here, and int64"):
        rr.Dataset(path).read()
    assert list(rr.Dataset(path, columns=["b", "a"]).read()) == ["b", "a"]
    batch = rr.Dataset(path, overrides={"mixed": Fixed("float64"), "b": Fixed("str")}).read()
    assert (batch["a"].tolist(), batch["b"].tolist(), batch["mixed"].tolist()) == (
        [1, 2],
        ["x", "y"],
        [1, 0.5],
    )
    assert list(rr.Dataset(path, {"a": Fixed("int8"), "b": Fixed("str")}, columns=["b"]).schema) == ["b"]


@pytest.mark.parametrize("options", [{"columns": ["Label"]}, {"overrides": {"lable": Fixed("int32")}}])
def test_a_misspelt_column_is_an_error(path, options):
    with pytest.raises(rr.SchemaError, match="Did you mean 'label'"):
        rr.Dataset(save(path, example(label=1)), **options).read()


def test_too_many_keys_are_refused(path):
    rr.write(path, [example(**{str(key): None for key in range(100_001)})])
    with pytest.raises(rr.SchemaError, match="more than 100000 distinct keys"):
        rr.infer_schema(path)
