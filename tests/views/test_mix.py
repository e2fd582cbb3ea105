import json
import random
from collections import Counter

import numpy as np
import pytest
from view_model import check_ranks_and_resume, flat, global_rows, written

import rapidrec as rr
import stored
from stored import ID, state_after
from support import ids


@pytest.fixture
def sources(tmp_path):
    """An id's thousands are the number of its source."""
    rows = [[{"id": 1000 * number + id} for id in range(count)] for number, count in enumerate((70, 20, 10))]
    return [written(tmp_path / f"source{number}", each, ID) for number, each in enumerate(rows)]


def by_source(found):
    return [[id for id in found if id // 1000 == number] for number in range(3)]


def test_by_default_an_epoch_has_each_row_once(sources):
    everything = ids(each.read() for each in sources)
    loader = rr.mix(sources).batches(7, shuffle=True)
    first, second = ids(loader), ids(loader)
    assert sorted(first) == sorted(second) == everything and first != second


def test_weights_may_be_named_and_scaled(sources):
    named = rr.mix(dict(zip("abc", sources, strict=True)), {"c": 0.1, "a": 0.2, "b": 0.7}, source_key="from")
    batch = named.read()
    assert ids([batch]) == ids([rr.mix(sources, np.array([2, 7, 1])).read()])
    assert batch["from"].tolist() == (batch["id"] // 1000).tolist()
    assert Counter(batch["from"].tolist()) == {0: 20, 1: 70, 2: 10}


def test_one_dataset_may_be_two_sources_with_their_own_orders(sources):
    [batch] = rr.mix([sources[0]] * 2, source_key="from").batches(140, shuffle=True)
    first, second = (batch["id"][batch["from"] == each].tolist() for each in (0, 1))
    assert first != second and sorted(first) == sorted(second) == [*range(70)]


def test_each_draw_has_its_own_crop(path):
    pixels = np.random.default_rng(0).integers(0, 256, (1, 64, 64, 3), np.uint8)
    rr.write(path, {"image": pixels}, {"image": rr.Image()})
    dataset = rr.Dataset(path, {"image": rr.Image(8, resize="random_crop")})
    assert len({each.tobytes() for each in rr.mix([dataset] * 2, length=6).read()["image"]}) == 6


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_a_mix_of_mixes(sources, shuffle):
    nested = rr.mix(
        [rr.mix(sources[:2], [1, 3], length=5), sources[2]], [4, 1], length=600, source_key="from"
    )
    rows = check_ranks_and_resume(nested, 12, random.Random(0), shuffle=shuffle)
    counts = Counter((row["from"], row["id"] // 1000) for row in rows)
    assert counts == pytest.approx({(0, 0): 120, (0, 1): 360, (1, 2): 120}, abs=3)


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_repeat_resumes_in_a_later_epoch(sources, shuffle):
    mixed, options = rr.mix(sources, [1, 2, 3], length=50), {"shuffle": shuffle, "repeat": True}
    first, second = mixed.batches(8, **options), mixed.batches(8, **options)
    batches = iter(first)
    for _ in range(31):
        next(batches)
    second.load_state_dict(first.state_dict())
    for _, ours, theirs in zip(range(20), batches, second, strict=False):
        assert ours["id"].tolist() == theirs["id"].tolist()


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("steps", [0, 3, 10])
def test_new_weights_continue_each_source(sources, shuffle, steps):
    def loader(weights, size):
        return rr.mix(sources, weights, length=100).batches(size, shuffle=shuffle)

    whole = by_source(ids(rr.mix(sources, [1, 1, 1], length=3000).batches(100, shuffle=shuffle)))
    seen, state = [], None
    for weights, size, count in [
        ([5, 1, 0], 10, steps),
        ([1, 0, 3], 5, 4),
        ([1, 0, 3], 5, 3),
        ([1, 1, 1], 2, 9),
    ]:
        current = loader(weights, size)
        if state:
            current.load_state_dict(json.loads(json.dumps(state)), strict=False)
        found = ids(b for _, b in zip(range(count), all_epochs(current), strict=False))
        shares = [len(each) for each in by_source(found)]
        assert shares == pytest.approx([len(found) * each / sum(weights) for each in weights], abs=2)
        seen, state = seen + found, current.state_dict()
        assert state["draws"] == [len(each) for each in by_source(seen)]
    current.load_state_dict(state)
    seen += ids(current) + ids(current)
    assert all(found == order[: len(found)] for found, order in zip(by_source(seen), whole, strict=True))
    with pytest.raises(ValueError, match=r"other weights.*strict=False"):
        loader([1, 2, 1], 2).load_state_dict(state)


def all_epochs(loader):
    while True:
        yield from loader


def test_new_weights_under_blocks_repeat_no_row(tmp_path):
    paths = stored.shards(tmp_path, "gzip", [6000, 6000])
    sources, options = [rr.Dataset(each, ID) for each in paths], {"shuffle": "blocks", "lanes": 4}
    loader = rr.mix(sources, [3, 1], length=4800).batches(48, **options)
    before = ids(batch for _, batch in zip(range(50), loader, strict=False))
    changed = rr.mix(sources, [1, 3], length=4800)
    after = [
        row["id"] for row in flat(global_rows(changed, 48, 4, loader.state_dict(), strict=False, **options))
    ]
    assert len({*before, *after}) == 4800
    assert [sum(id < 6000 for id in each) for each in (before, after)] == pytest.approx([1800, 600], abs=4)


@pytest.mark.parametrize("lanes", [1, 5, 32])
def test_under_blocks_each_source_is_used_up_before_it_repeats(lanes, tmp_path):
    """Lanes are a few draws apart, so a source's epochs overlap by about that much in each lane."""
    paths = stored.shards(tmp_path, "gzip", [5000, 700])
    loader = rr.mix([rr.Dataset(each, ID) for each in paths], [2, 1]).batches(
        64, shuffle="blocks", lanes=lanes
    )
    found = ids(loader) + ids(loader) + ids(loader)
    for own, rows in (([id for id in found if id < 5000], 5000), ([id for id in found if id >= 5000], 700)):
        counts = Counter(own)
        assert len(counts) == rows and len(set(own[:rows])) >= rows - lanes
        assert max(counts.values()) - min(counts.values()) <= 1


@pytest.mark.parametrize("shuffle", [True, "blocks"])
def test_the_state_of_many_sources_is_small(sources, shuffle):
    weights = np.random.default_rng(0).random(100)
    mixed = rr.mix([sources[0]] * 100, weights, length=10**12)
    loader = mixed.batches(64, shuffle=shuffle)
    loader.set_epoch(3)
    assert len(json.dumps(state_after(loader, 5))) < 4096


@pytest.mark.parametrize("draws", [[1, 1, 1], [], "x", None, [-1, 0, 0]])
def test_damaged_draws_are_refused(sources, draws):
    loader = rr.mix(sources).batches(10)
    with pytest.raises(ValueError, match="draws do not fit"):
        loader.load_state_dict(state_after(loader, 2) | {"draws": draws})


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "each of the 3 sources"),
        ([1, -1, 1], "source 'b'"),
        ([1, 1, float("nan")], "source 'c'"),
        ([float("inf"), 1, 1], "source 'a'"),
        ([1, "2", 1], "source 'b'"),
        ([0, 0, 0], "all 0"),
        ({"a": 1, "b": 1, "d": 1}, "the sources are"),
    ],
)
def test_bad_weights(sources, weights, message):
    with pytest.raises(ValueError, match=message):
        rr.mix(dict(zip("abc", sources, strict=True)), weights)


def test_an_empty_source_can_have_no_weight(sources):
    named = {"full": sources[2], "none": sources[1].select([])}
    assert ids([rr.mix(named).read()]) == ids([sources[2].read()])
    with pytest.raises(ValueError, match="source 'none' has no rows"):
        rr.mix(named, [1, 1])


@pytest.mark.parametrize(
    "schema",
    [
        {"id": rr.Fixed("int32")},
        {"id": rr.Fixed("int64", 1)},
        {"id": rr.VarLen("int64")},
        ID | {"x": rr.VarLen("int64")},
    ],
    ids=repr,
)
def test_columns_must_agree(sources, schema):
    with pytest.raises(rr.SchemaError, match=r"in source 'a' and .* in source 'b'") as caught:
        rr.mix({"a": sources[0], "b": rr.Dataset(sources[1].files, schema)})
    assert caught.value.feature == list(schema)[-1]


def test_columns_may_come_in_another_order(tmp_path):
    schema = {"n": rr.Fixed("int64"), "m": rr.Fixed("int64"), "s": rr.VarLen("str")}
    first = written(tmp_path / "a", [{"n": 1, "m": 2, "s": ["x"]}], schema)
    second = written(tmp_path / "b", [{"n": 3, "m": 4, "s": ["y", "z"]}], dict(reversed(schema.items())))
    mixed = rr.mix([first, second])
    expected = {"n": [1, 3], "m": [2, 4], "s": [["x"], ["y", "z"]]}
    assert mixed.to_arrow().to_pydict() == expected and mixed.to_pandas()["m"].tolist() == [2, 4]
    assert rr.Dataset(rr.write(tmp_path / "out", mixed), schema).to_arrow().to_pydict() == expected
    assert list(mixed.records()) == [*first.records(), *second.records()]


@pytest.mark.parametrize(
    "operation",
    [
        lambda m: m.filter(print),
        lambda m: m.pack("id", 2),
        lambda m: m.steps(keys="id"),
        lambda m: m.select([0]),
    ],
)
def test_only_a_mix_takes_a_mix(sources, operation):
    with pytest.raises(ValueError, match="to its sources first"):
        operation(rr.mix(sources))
