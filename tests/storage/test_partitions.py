"""Partitioned folders, and sets of shards that are named by their count."""

import pickle

import pytest

import rapidrec as rr
from conftest import peer
from support import as_lists

TABLE = {
    "day=2/city=K%C3%B6ln%2FBonn": [0, 1],
    "day=10/city=007": [2],
    "day=10/city=__HIVE_DEFAULT_PARTITION__": [3, 4],
    "day=10/_temporary/0/city=007": [9],
}
EXPECTED = {"city": ["Köln/Bonn"] * 2 + ["007", None, None], "day": [2, 2, 10, 10, 10], "id": [0, 1, 2, 3, 4]}


def write_table(root, table=TABLE, **options):
    for folder, ids in table.items():
        rr.write(f"{root}/{folder}/part-0.tfrecord", {"id": ids}, **options)
    return root


@pytest.fixture
def table(tmp_path):
    write_table(root := tmp_path / "year=1999" / "table")
    (root / "_SUCCESS").touch()
    (root / "day=3").mkdir()
    return root


def test_each_key_becomes_a_column(table, tmp_path):
    dataset = pickle.loads(pickle.dumps(rr.Dataset(table)))
    assert as_lists(dataset.read()) == EXPECTED == peer("pyarrow").table(dataset).to_pydict()
    assert dataset[2] == {"city": "007", "day": 10, "id": 2} and rr.infer_schema(table) == dataset.schema
    for shuffle in (True, "blocks"):
        assert sorted((row["id"][0], row["day"][0]) for row in dataset.batches(1, shuffle=shuffle)) == list(
            enumerate(EXPECTED["day"])
        )
    assert rr.Dataset(table, columns="id").filter(lambda batch: batch["day"] > 2, "day").read()[
        "id"
    ].tolist() == [2, 3, 4]
    assert rr.Dataset(rr.write(tmp_path / "flat", dataset)).read()["day"].tolist() == EXPECTED["day"]
    dataset.save_index(index := tmp_path / "index")
    assert as_lists(rr.Dataset(table, index=index).read()) == EXPECTED
    assert list(rr.Dataset(f"{table}/day=2/*/*").schema) == ["id"] and list(
        rr.Dataset(table / "day=2").schema
    ) == ["city", "id"]


def test_a_schema_chooses_the_keys_and_their_types(table):
    assert list(rr.Dataset(table, {"id": rr.Fixed("int64")})[0]) == ["id"]
    assert rr.Dataset(table, {"text": rr.Fixed("bytes", key="day")})[4] == {"text": b"10"}
    for spec, message in [
        (rr.Fixed("str"), "Nullable"),
        (rr.Nullable(rr.Fixed("int64")), "not an integer"),
        (rr.VarLen("str"), "is a partition"),
    ]:
        with pytest.raises(rr.SchemaError, match=message) as caught:
            rr.Dataset(table, {"city": spec}).read()
        assert caught.value.feature == "city"


def test_records_are_verified_even_if_only_a_partition_is_read(table):
    file = table / "day=10/city=007/part-0.tfrecord"
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    with pytest.raises(rr.CorruptRecordError):
        rr.Dataset(table, columns="day").read()


def test_a_feature_with_the_name_of_a_partition_gives_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="both a partition and a feature"):
        assert rr.Dataset(write_table(tmp_path, {"id=5": [1]}))[0] == {"id": 5}


@pytest.mark.parametrize("other", ["day=4", "day=4/town=a", "day=4/old", "day=4/city=a/day=5"])
def test_no_file_of_an_uneven_table_is_passed_over(other, table):
    with pytest.raises(rr.Error, match="is not in one folder for each of the keys"):
        rr.Dataset(write_table(table, {other: [5]}))


def test_only_a_folder_of_nothing_but_partitions_is_one(table, path):
    with pytest.raises(ValueError, match="differ in their partition keys"):
        rr.Dataset([table, *rr.write(path, {"id": [1]})])
    with pytest.raises(FileNotFoundError):
        rr.Dataset(write_table(table, {"backup": [5]}))
    rr.write(table / "own.tfrecord", {"id": [7]})
    assert as_lists(rr.Dataset(table).read()) == {"id": [7]}


@pytest.mark.parametrize(
    ("stored", "named"),
    [
        ("a.tfr-{}-of-00002", "a.tfr@2"),
        ("a.tfr-{}-of-00002.gz", "a.tfr@2.gz"),
        ("a-{}-of-00002.tfr", "a.tfr@2"),
    ],
)
def test_a_set_of_shards_by_its_count(stored, named, tmp_path):
    for number in range(2):
        rr.write(tmp_path / stored.format(f"{number:05}"), {"id": [number]})
    rr.write(tmp_path / stored.format("00000").replace("00002", "00001"), {"id": [9]})
    assert rr.Dataset(tmp_path / named).read()["id"].tolist() == [0, 1]
    with pytest.raises(FileNotFoundError):
        rr.Dataset(tmp_path / named.replace("@2", "@3"))


@pytest.mark.slow
def test_in_a_bucket(bucket, s3):
    write_table(f"{bucket}/table", storage_options=s3)
    assert as_lists(rr.Dataset(f"{bucket}/table", storage_options=s3).read()) == EXPECTED
    rr.write(f"{bucket}/set", {"id": [0, 1]}, shards=2, storage_options=s3)
    assert rr.Dataset(f"{bucket}/set@2", storage_options=s3).read()["id"].tolist() == [0, 1]
