import gzip
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rapidrec as rr
from rapidrec import _native
from rapidrec._read import index as index_module
from support import example, flipped, framed, ids, python, save


@pytest.fixture(params=["mapped", "read", "gzip", "mixed"])
def dataset(request, tmp_path):
    """Shards of 3000, 0 and 4000 records of uneven size."""
    for name, rows in {"a": range(3000), "b": range(0), "c": range(3000, 7000)}.items():
        compressed = request.param == "gzip" or (request.param, name) == ("mixed", "c")
        data = {"id": list(rows), "blob": [bytes([n % 256]) * (n % 1500) for n in rows]}
        rr.write(tmp_path / name, data, compression="gzip" if compressed else "none")
    return rr.Dataset(tmp_path, mmap=request.param != "read")


@pytest.fixture
def built(monkeypatch):
    """How many files each index build had to walk. Every build counts as slow."""
    counts, build = [], _native.find_offsets
    monkeypatch.setattr(_native, "find_offsets", lambda *given: counts.append(len(given[1])) or build(*given))
    monkeypatch.setattr(index_module, "SLOW_SECONDS", 0)
    monkeypatch.setattr(index_module, "MIN_CACHED_BYTES", 0)
    return counts


def cache_entries():
    return list(Path(os.environ["RAPIDREC_CACHE"]).iterdir())


def test_rows_by_number(dataset):
    assert len(dataset) == 7000
    for index in (6999, 0, 3000, 2999, -1, np.int32(1234)):
        assert dataset[index] == {
            "id": index % 7000,
            "blob": bytes([index % 7000 % 256]) * (index % 7000 % 1500),
        }
    assert [row["id"] for row in dataset.__getitems__([5000, 1, 5000])] == [5000, 1, 5000]
    order = np.random.default_rng(0).integers(0, 7000, 20_000)
    taken = dataset.take(order)
    assert np.array_equal(taken["id"], order) and list(map(len, taken["blob"])) == (order % 1500).tolist()
    assert len(dataset.take([])["id"]) == 0
    for wrong in (lambda: dataset[7000], lambda: dataset[-7001], lambda: dataset.take([0, 7000])):
        with pytest.raises(IndexError):
            wrong()
    with pytest.raises(TypeError, match="see take"):
        dataset["id"]


def test_selections_are_datasets(dataset, tmp_path):
    held_out = np.arange(7000) % 5 == 0
    train, test = dataset.select(~held_out), dataset.select(held_out)
    assert (len(train), len(test), test[1]["id"]) == (5600, 1400, 5)
    assert sorted(ids(train.batches(99, shuffle=True)) + ids(test.batches(99))) == list(range(7000))
    nested = pickle.loads(pickle.dumps(test.select(slice(None, None, -700)).select([1, 0, 1])))
    assert [row["id"] for row in nested] == nested.to_arrow()["id"].to_pylist() == [3495, 6995, 3495]
    assert ids([rr.parse(nested.records())]) == [3495, 6995, 3495]
    for batch in nested.batches(2, shuffle=True, index_key="row"):
        assert batch["id"].tolist() == [nested[row]["id"] for row in batch["row"]]
    rr.write(tmp_path / "out" / "test", test, shards=3)
    assert ids(rr.Dataset(tmp_path / "out").batches(999)) == list(range(0, 7000, 5))


def test_length_reads_no_payload_and_access_verifies_it(path):
    records = [example(id=number) for number in range(4)]
    frame = len(framed(records[0]))
    path.write_bytes(flipped(framed(*records), 3 * frame - 5))
    dataset = rr.Dataset(path, {"id": rr.Fixed("int64")})
    assert len(dataset) == 4 and dataset[3] == {"id": 3}
    for use in (lambda: dataset[2], lambda: ids(dataset.batches(1, shuffle=True))):
        with pytest.raises(rr.CorruptRecordError) as raised:
            use()
        assert (raised.value.record, raised.value.offset) == (2, 2 * frame)
    path.write_bytes(framed(*records)[:-1])
    with pytest.raises(rr.CorruptRecordError, match="truncated"):
        len(dataset)


def test_sequential_reading_builds_no_index(dataset, built):
    assert len(ids(dataset.batches(100))) == len(dataset.read()["id"]) == sum(1 for _ in dataset)
    assert built == []


def test_the_cache(dataset, built, tmp_path):
    before = sorted(os.listdir(tmp_path))
    assert len(dataset) == len(dataset) == len(pickle.loads(pickle.dumps(dataset))) == 7000
    assert built == [3, 0] and sorted(os.listdir(tmp_path)) == before
    # An uncompressed file takes 8 bytes a record, and a compressed one far less.
    plain = [len(rr.Dataset(path)) for path in dataset.files if Path(path).read_bytes()[:2] != b"\x1f\x8b"]
    size = sum(entry.stat().st_size for entry in cache_entries())
    assert 0 <= size - sum(8 * records + 48 for records in plain) <= 400 * (3 - len(plain))
    del built[2:]

    rr.write(tmp_path / "b", {"id": [-1], "blob": [b""]}, overwrite=True)
    assert len(dataset) == 7001 and dataset[3000]["id"] == -1 and built[2:] == [1]

    for damage in (
        lambda data: flipped(data, 45),
        lambda data: flipped(data, 8),
        lambda data: data[:-8],
        lambda _: b"",
    ):
        for entry in cache_entries():
            entry.write_bytes(damage(entry.read_bytes()))
        assert rr.Dataset(tmp_path)[7000]["id"] == 6999 and built[-1] == 3


def test_a_quick_build_is_not_cached(dataset, monkeypatch):
    monkeypatch.setattr(index_module, "SLOW_SECONDS", 1e9)
    assert len(dataset) == 7000 and cache_entries() == []


def test_an_unwritable_cache_is_done_without(dataset, built, monkeypatch, tmp_path):
    monkeypatch.setenv("RAPIDREC_CACHE", str(tmp_path / "a" / "below-a-file"))
    assert len(dataset) == 7000


@pytest.mark.slow
def test_many_processes_start_at_once(path):
    rr.write(path, {"id": np.arange(100_000)})
    code = "import sys, rapidrec._read.index as index, rapidrec as rr; index.SLOW_SECONDS = 0\n"
    code += "print(rr.Dataset(sys.argv[1])[-1]['id'])"
    racers = [subprocess.Popen([sys.executable, "-c", code, path], stdout=subprocess.PIPE) for _ in range(6)]
    assert [racer.communicate()[0].strip() for racer in racers] == [b"99999"] * 6
    assert len(cache_entries()) == 1


@pytest.mark.parametrize("name", ["data.tfrecord.idx", "data.tfindex", "data.index"])
@pytest.mark.parametrize(
    ("lines", "fits"),
    [
        ("0 21\n21 16\n37 116\n", True),
        ("0 21\r\n21 16\r\n37 116\r\n", True),
        ("0 21\n21 16\n", False),
        ("0 21\n37 116\n", False),
        ("0 37\n37 116\n", False),
        ("0 16\n16 21\n37 116\n", False),
        ("0 -1\n", False),
        ("no index\n", False),
        ("", False),
    ],
)
def test_neighbouring_index_files(path, built, name, lines, fits):
    payloads = [b"12345", b"", bytes(100)]
    path.with_name(name).write_bytes(lines.encode())
    assert list(rr.Dataset(save(path, *payloads)).select([2, 1, 0]).records()) == payloads[::-1]
    assert built == [0 if fits else 1]


def test_a_stale_index_that_passes_the_spot_checks_misreads_nothing(path):
    sizes = [17] * 1000
    save(path, *[b"x"] * 1000)
    sizes[501:503] = [18, 16]
    starts = np.cumsum([0, *sizes[:-1]])
    np.savetxt(f"{path}.idx", np.stack([starts, sizes], axis=1), fmt="%d")
    with pytest.raises(rr.CorruptRecordError, match="index file beside it is stale"):
        list(rr.Dataset(path, verify=False).select([501]).records())


def test_shuffling_more_files_than_descriptors(tmp_path):
    for number in range(400):
        (tmp_path / f"{number:03}").write_bytes(
            (bytes if number else gzip.compress)(framed(example(id=number)))
        )
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (150, 150))
        dataset = rr.Dataset(sys.argv[1], threads=4)
        assert dataset.take(range(399, -1, -1))["id"].tolist() == list(range(399, -1, -1))
        assert sorted(next(iter(dataset.batches(400, shuffle=True)))["id"]) == list(range(400))
    """
    python(code, tmp_path)


def test_a_selection_refuses_changed_files(dataset, tmp_path):
    selected = dataset.select([1, 6999])
    rr.write(tmp_path / "c", {"id": [1], "blob": [b""]}, overwrite=True)
    with pytest.raises(rr.Error, match="Select them again"):
        ids(selected.batches(2, shuffle=True))


def test_mutated_index_files_change_no_record(path):
    rng, payloads = random.Random(0), [example(id=row, pad=b"x" * (row % 7)) for row in range(200)]
    ends = np.cumsum([len(payload) + 16 for payload in payloads])
    valid = "".join(
        f"{end - len(each) - 16} {len(each) + 16}\n" for end, each in zip(ends, payloads, strict=True)
    )
    save(path, *payloads)
    for _ in range(300):
        place = rng.randrange(len(valid))
        odd = rng.choice(["", "9", " ", "\n", "-", ".", "\0", "é", "9" * 25, "0 0\n", "nan"])
        path.with_suffix(".idx").write_text(
            valid[:place] + odd + valid[place + rng.choice([0, 1, 9, 9999]) :]
        )
        assert rr.Dataset(path, columns="id").take(slice(None))["id"].tolist() == [*range(200)]
