"""Times as columns, and lazy tables that decode only what they use."""

import datetime
import pickle

import numpy as np
import pytest

import rapidrec as rr
from conftest import peer
from support import example, flipped, framed, save

TIME = "datetime64[us]"
TIMES = np.array(["1969-12-31T23:59:59.999999", "NaT", "2024-01-02T03:04:05"], TIME)


def test_times_come_back(path):
    schema = {"at": rr.Nullable(rr.Fixed(TIME)), "all": rr.VarLen(np.dtype(TIME))}
    rr.write(path, {"at": TIMES, "all": [TIMES[:1], [], TIMES[::2]]}, schema)
    dataset = pickle.loads(pickle.dumps(rr.Dataset(path, schema)))
    batch = dataset.read()
    assert batch["at"].tolist() == TIMES.tolist() and batch["all"].values.dtype == TIME
    assert batch["all"].pad().dtype == TIME and batch["at"].filled("NaT").tolist() == TIMES.tolist()
    assert dataset[2]["at"] == TIMES[2] and len(dataset.filter(lambda rows: rows["at"] > TIMES[0])) == 1
    assert dataset.pack("all", 3)[0]["all"].tolist() == TIMES[[0, 0, 2]].tolist()
    peer("pandas")
    assert dataset.to_pandas()["at"].isna().tolist() == [False, True, False]
    assert (
        dataset.to_arrow()["at"].to_pylist()
        == dataset.to_polars().collect()["at"].to_list()
        == TIMES.tolist()
    )
    rr.write(copy := path.with_name("copy"), dataset)
    assert copy.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("default", ["NaT", datetime.datetime(2020, 1, 2), np.datetime64("2020-01-02")])
def test_a_default_time(path, default):
    spec = eval(repr(rr.Fixed(TIME, default=default)), vars(rr))
    dataset = rr.Dataset(save(path, example(at=1), example()), {"at": spec})
    wanted = np.array([1, default], TIME).tolist()
    assert dataset.read()["at"].tolist() == wanted
    peer("pyarrow")
    assert dataset.to_arrow()["at"].to_pylist() == wanted


def test_other_units_are_refused():
    for make in (lambda: rr.Fixed("datetime64[ns]"), lambda: rr.Raw(TIME)):
        with pytest.raises(TypeError, match=r"datetime64\[us\]"):
            make()


def test_polars_agrees_with_an_eager_frame(path):
    polars = peer("polars")
    rr.write(
        path, {"id": np.arange(300_000), "name": ["a", "b", None] * 100_000, "x": np.ones((300_000, 2), "f")}
    )
    dataset = rr.Dataset(path)
    lazy, eager = dataset.to_polars(), polars.from_arrow(dataset.to_arrow()).lazy()
    is_b = polars.col("name") == "b"
    queries = [
        lambda frame: frame,
        lambda frame: frame.select("name", "id"),
        lambda frame: frame.filter(is_b).select("id"),
        lambda frame: frame.filter(is_b).head(70_000),
        lambda frame: frame.head(70_000).filter(is_b),
        lambda frame: frame.slice(200_000, 5),
        lambda frame: frame.head(0),
        lambda frame: frame.select(polars.len()),
        lambda frame: frame.join(frame.select("id", other="name"), on="id").sort("id"),
    ]
    for query in queries:
        assert query(lazy).collect().equals(query(eager).collect())


def test_polars_reads_no_more_than_it_needs(path):
    peer("polars")
    path.write_bytes(flipped(framed(example(id=1, bad=b"x")) * 500_000, -1))
    frame = rr.Dataset(path, {"id": rr.Fixed("int64"), "bad": rr.Fixed("int64")}).to_polars()
    assert frame.select("id").head(3).collect()["id"].to_list() == [1, 1, 1]
    with pytest.raises(Exception, match="checksum"):
        frame.select("id").collect()
    with pytest.raises(Exception, match="'bad'"):
        frame.head(3).collect()
