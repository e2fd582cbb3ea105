"""on_corrupt="skip": every valid record once, and every skipped range listed."""

import gzip
import itertools
import random
import zlib

import pytest

import rapidrec as rr
from support import example, flipped, framed, header, ids

pytestmark = pytest.mark.filterwarnings("ignore:.*lost (bytes|everything)")

_rng = random.Random(0)
PAYLOADS = [example(id=id, pad=_rng.randbytes(_rng.randrange(300))) for id in range(60)]
DATA = framed(*PAYLOADS)
STARTS = [0, *itertools.accumulate(len(payload) + 16 for payload in PAYLOADS)]


def skipping(path, data, **options):
    path.write_bytes(data)
    return rr.Dataset(path, on_corrupt="skip", **options)


def ranges(dataset):
    return [(skipped.record, skipped.offset, skipped.end) for skipped in dataset.skipped]


@pytest.mark.parametrize("record", [0, 17, 59])
def test_any_flipped_bit_loses_only_its_record(record, path):
    start, end = STARTS[record : record + 2]
    for place, bit in itertools.product([*range(start, start + 14), *range(end - 5, end)], range(8)):
        damaged = bytearray(DATA)
        damaged[place] ^= 1 << bit
        dataset = skipping(path, damaged, mmap=bit % 2)
        assert list(dataset.records()) == PAYLOADS[:record] + PAYLOADS[record + 1 :]
        assert len(dataset) == 59 and ranges(dataset) == [(record, start, end)]


def test_cuts_keep_what_came_before(path):
    for cut in random.Random(1).sample(sorted(set(range(len(DATA))) - set(STARTS)), 200):
        dataset, whole = skipping(path, DATA[:cut]), sum(start < cut for start in STARTS) - 1
        assert list(dataset.records()) == PAYLOADS[:whole] and ranges(dataset) == [
            (whole, STARTS[whole], cut)
        ]


def test_it_warns_once(path):
    dataset = skipping(path, flipped(DATA, STARTS[3] + 20))
    with pytest.warns(UserWarning, match=f"record 3: lost bytes {STARTS[3]} to {STARTS[4]}") as caught:
        assert len(dataset.read()["id"]) == len(list(dataset)) == len(dataset) == 59
    assert len(caught) == 1


@pytest.mark.parametrize("filler", [b"\0", b"\xff", None])
def test_overwritten_stretches(filler, path):
    for seed in range(50):
        rng = random.Random(seed)
        start = rng.randrange(len(DATA))
        size = min(rng.randrange(1, 1000), len(DATA) - start)
        data = DATA[:start] + (filler * size if filler else rng.randbytes(size)) + DATA[start + size :]
        valid = [
            payload
            for payload, at in zip(PAYLOADS, STARTS, strict=False)
            if data.startswith(framed(payload), at)
        ]
        dataset = skipping(path, data)
        assert list(dataset.records()) == valid
        assert sum(skipped.end - skipped.offset for skipped in dataset.skipped) == len(data) - len(
            framed(*valid)
        )


def test_a_cut_file_that_was_appended_to(path):
    dataset = skipping(path, DATA[: STARTS[5] + 15] + DATA[STARTS[6] :])
    assert list(dataset.records()) == PAYLOADS[:5] + PAYLOADS[6:]


def test_nested_frames_are_not_passed_off_as_records(path):
    payloads = [b"first", framed(b"inner", b"frames"), b"last"]
    data, start = framed(*payloads), len(framed(b"first"))
    for place in range(start, len(data) - len(framed(b"last"))):
        dataset = skipping(path, flipped(data, place))
        assert list(dataset.records()) == [b"first", b"last"] and not dataset.skipped[0].searched
    dataset = skipping(path, data[:start] + b"\xee" * 12 + data[start + 12 :])
    with pytest.warns(UserWarning) as caught:
        list(dataset.records())
    assert dataset.skipped[0].searched and "may be pieces of the damaged one" in str(caught[0].message)


@pytest.mark.parametrize(
    "unit", [header(3_000_000), header(3_000_000)[:-1] + b"?", flipped(framed(b"x"), 12), b"\0"]
)
def test_hostile_files_end(unit, path):
    """Checksumming what each header claims would take hours."""
    dataset = skipping(path, unit * (8_000_000 // len(unit)))
    assert list(dataset.records()) == [] and dataset.skipped[0].offset == 0


def test_large_files_at_any_thread_count(path):
    data, rng = bytearray(DATA * 2000), random.Random(2)
    corrupt = set(rng.sample(range(120_000), 300))
    for copy, record in (divmod(number, 60) for number in corrupt):
        data[copy * len(DATA) + rng.randrange(*STARTS[record : record + 2])] ^= 4
    expected = [number % 60 for number in range(120_000) if number not in corrupt]
    for threads, mmap in [(1, True), (4, True), (3, False)]:
        dataset = skipping(path, data, threads=threads, mmap=mmap)
        assert ids(iter(dataset.batches(1000))) == expected and len(dataset) == len(expected)
        assert {skipped.record for skipped in dataset.skipped} >= {
            number for number in corrupt if number - 1 not in corrupt
        }


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_compressed_streams_keep_what_came_before(compress, path):
    stream = compress(DATA)
    other = path.with_name("other")
    other.write_bytes(stream)
    for damaged in (
        stream[: len(stream) // 2],
        flipped(stream, len(stream) // 2),
        compress(flipped(DATA, STARTS[30])),
    ):
        path.write_bytes(damaged)
        dataset = rr.Dataset([path, other], on_corrupt="skip")
        found = ids(dataset.batches(16))
        kept = len(found) - 60
        assert 20 < kept < 40 and found == [*range(kept), *range(60)]
        assert ranges(dataset) == [(kept, STARTS[kept], None)]
        assert sorted(ids(dataset.batches(16, shuffle=True))) == sorted(found)


@pytest.mark.parametrize("order", [{}, {"shuffle": True}, {"shuffle_buffer": 10}])
def test_shuffling_ranks_and_resume_count_only_valid_records(order, path):
    dataset = skipping(path, flipped(flipped(DATA, STARTS[7]), STARTS[40] + 30))
    valid = [id for id in range(60) if id not in (7, 40)]
    assert [dataset[row]["id"] for row in range(58)] == ids([dataset.take(range(58))]) == valid
    ranks = [
        list(dataset.batches(4, rank=rank, world_size=3, remainder="keep", index_key="row", **order))
        for rank in range(3)
    ]
    batches = [batch for rank in ranks for batch in rank]
    assert sorted(ids(batches)) == valid and ids(batches) == [valid[row] for row in ids(batches, "row")]

    for steps in (1, 2, 9):
        loader, resumed = (dataset.batches(5, **order) for _ in range(2))
        before = list(itertools.islice(loader, steps))
        resumed.load_state_dict(loader.state_dict())
        assert ids([*before, *resumed]) == ids(dataset.batches(5, **order))


def test_a_run_that_met_damage_resumes_with_skip(path):
    dataset = skipping(path, flipped(DATA, STARTS[12] + 20))
    loader, seen = rr.Dataset(path).batches(5), []
    with pytest.raises(rr.CorruptRecordError):
        seen.extend(iter(loader))
    resumed = dataset.batches(5)
    resumed.load_state_dict(loader.state_dict())
    assert ids([*seen, *resumed]) == [id for id in range(60) if id != 12]
    with pytest.raises(ValueError, match="on_corrupt"):
        dataset.batches(5, shuffle=True).load_state_dict(
            rr.Dataset(path).batches(5, shuffle=True).state_dict()
        )


def test_ranks_keep_in_step_when_a_whole_batch_is_undecodable(path):
    data = framed(*(example(a=b"x" if id in (2, 3) else b"ok") for id in range(8)))
    dataset = skipping(path, data, schema={"a": rr.Raw("uint8", 2)})
    loaders = [dataset.batches(2, rank=rank, world_size=2, remainder="drop") for rank in (0, 1)]
    assert [[len(batch["a"]) for batch in loader] for loader in loaders] == [[2, 2], [0, 2]]


def test_a_record_that_does_not_fit_the_schema_still_raises(path):
    with pytest.raises(rr.SchemaError):
        skipping(path, DATA, schema={"id": rr.Fixed("int64", 2)}).read()
