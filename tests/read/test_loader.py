import itertools
import json
import shutil
import threading
import traceback

import numpy as np
import pytest

import rapidrec as rr
from support import eventually, ids, python, until_error

ROWS = 53
ORDERS = [{}, {"shuffle": True}, {"shuffle_buffer": 10}]


@pytest.fixture(params=["none", "gzip"])
def folder(request, tmp_path):
    for number, (start, stop) in enumerate(itertools.pairwise([0, 1, 1, 30, 34, ROWS])):
        rr.write(tmp_path / "data" / f"{number}", {"id": np.arange(start, stop)}, compression=request.param)
    return tmp_path / "data"


def rows(batches):
    return [batch["id"].tolist() for batch in batches]


def jitter(batch, rng):
    return {"id": batch["id"] * 1000 + rng.integers(1000)}


@pytest.mark.parametrize("order", ORDERS[1:], ids=str)
def test_each_epoch_is_a_new_permutation(folder, order):
    loader = rr.Dataset(folder).batches(7, seed=3, index_key="row", **order)
    first, second = list(loader), ids(loader)
    assert (
        sorted(ids(first)) == sorted(second) == list(range(ROWS))
        and ids(first) == ids(first, "row") != second
    )
    assert ids(rr.Dataset(folder, threads=5, mmap=False).batches(11, seed=3, **order)) == ids(first)
    assert ids(rr.Dataset(folder).batches(7, seed=4, **order)) not in (ids(first), second)
    loader.set_epoch(1)
    assert ids(loader) == second


@pytest.mark.parametrize(
    ("compression", "order"), [("none", ORDERS[1]), ("gzip", ORDERS[1]), ("none", {"shuffle_buffer": 2000})]
)
def test_the_first_batch_of_a_sorted_file_is_mixed(path, compression, order):
    rr.write(path, {"label": np.arange(100_000) // 10_000}, compression=compression)
    counts = np.bincount(next(iter(rr.Dataset(path).batches(1000, **order)))["label"], minlength=10)
    assert counts.min() > (0 if "shuffle_buffer" in order else 60) and counts.max() < 300


def test_a_large_compressed_shuffle_does_not_depend_on_threads(path):
    rr.write(
        path,
        {"id": np.arange(30_000), "x": np.zeros((30_000, 1000), np.float32)},
        shards=11,
        compression="zlib",
    )
    one, many = (ids(rr.Dataset(path, columns=["id"], threads=n).batches(500, shuffle=True)) for n in (1, 6))
    assert one == many and sorted(one) == list(range(30_000))
    assert len({row * 11 // 30_000 for row in one[:500]}) >= 8


@pytest.mark.parametrize("order", ORDERS, ids=str)
@pytest.mark.parametrize("remainder", ["keep", "drop", "pad"])
@pytest.mark.parametrize(("world_size", "batch_size"), [(1, 5), (4, 3), (10, 5), (3, 50), (ROWS, 1)])
def test_ranks_share_the_records(folder, order, remainder, world_size, batch_size):
    options = {"world_size": world_size, "remainder": remainder, "index_key": "row", **order}
    loaders = [rr.Dataset(folder).batches(batch_size, rank=rank, **options) for rank in range(world_size)]
    ranks = list(map(list, loaders))
    assert list(map(len, loaders)) == list(map(len, ranks))
    batches = [batch for step in itertools.zip_longest(*ranks) for batch in step if batch]
    whole, step = ids(rr.Dataset(folder).batches(9, **order)), world_size * batch_size
    expected = {"keep": whole, "drop": whole[: ROWS // step * step], "pad": whole + [-1] * (-ROWS % step)}
    assert ids(batches, "row") == expected[remainder]
    assert all(row in (-1, value) for row, value in zip(ids(batches, "row"), ids(batches), strict=True))
    if remainder != "keep":
        assert len(set(map(len, ranks))) == 1 and all(len(batch["id"]) == batch_size for batch in batches)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"world_size": 2}, "remainder must be"),
        ({"remainder": "last"}, "remainder must be"),
        ({"rank": 1}, "below world_size"),
        ({"seed": -1}, "seed must be"),
        ({"repeat": 3}, "repeat must be"),
        ({"index_key": "id"}, "already a feature"),
    ],
)
def test_bad_options(folder, options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        ids(rr.Dataset(folder).batches(2, **options))


@pytest.mark.parametrize("order", ORDERS, ids=str)
@pytest.mark.parametrize("selected", [False, True])
@pytest.mark.parametrize(
    "sharding",
    [
        {},
        {"rank": 1, "world_size": 2, "remainder": "pad", "random_transform": jitter},
        {"remainder": "drop", "prefetch": 2},
    ],
    ids=["all", "rank", "drop"],
)
def test_resume_at_every_position(folder, order, selected, sharding):
    def make():
        dataset = rr.Dataset(folder).select(slice(None, 3, -2)) if selected else rr.Dataset(folder)
        return dataset.batches(6, repeat=True, **order, **sharding)

    loader, unbroken, states = make(), [], []
    batches = iter(loader)
    for _ in range(22):
        states.append(json.loads(json.dumps(loader.state_dict())))
        unbroken += rows([next(batches)])
    for done, state in enumerate(states):
        resumed = make()
        resumed.load_state_dict(state)
        assert resumed.state_dict() == state
        assert rows(itertools.islice(resumed, 22 - done)) == unbroken[done:]


@pytest.mark.parametrize("order", ORDERS, ids=str)
@pytest.mark.slow
def test_resume_in_a_new_process_with_the_data_moved(folder, order):
    loader = rr.Dataset(folder).batches(5, **order)
    ids(loader)
    batches = iter(loader)
    list(itertools.islice(batches, 3))
    state = loader.state_dict()
    assert (state["epoch"], state["batches"]) == (1, 3) and len(json.dumps(state)) < 300
    code = f"""
        loader = rr.Dataset(sys.argv[1]).batches(5, **{order})
        loader.load_state_dict({state})
        for epoch in (1, 2):
            loader.set_epoch(epoch)
            print([batch["id"].tolist() for batch in loader])
    """
    moved = shutil.copytree(folder, folder.with_name("moved"))
    assert python(code, moved).stdout.splitlines() == [str(rows(batches)), str(rows(loader))]


@pytest.mark.parametrize("order", ORDERS, ids=str)
@pytest.mark.parametrize(("before", "after"), [(4, 3), (1, 2), (2, 1)])
def test_resume_on_another_world_size(folder, order, before, after):
    def world(size):
        return [
            rr.Dataset(folder).batches(12 // size, rank=rank, world_size=size, remainder="pad", **order)
            for rank in range(size)
        ]

    old, new = world(before), world(after)
    steps = zip(*old, strict=True)
    next(steps), next(steps)
    for loader in new:
        loader.load_state_dict(old[-1].state_dict())
    assert list(map(ids, zip(*new, strict=True))) == list(map(ids, steps))


@pytest.mark.parametrize("shuffle", [False, True])
def test_resume_reads_nothing_that_was_consumed(path, shuffle):
    rr.write(path, {"id": np.arange(200, 400)})
    loader = rr.Dataset(path).batches(10, shuffle=shuffle, index_key="row")
    batches = iter(loader)
    consumed, state, rest = ids(itertools.islice(batches, 12), "row"), loader.state_dict(), ids(batches)
    frames = np.fromfile(path, np.uint8).reshape(200, -1)
    # In order, not even the headers are needed. The ends of the file are its fingerprint.
    frames[[row for row in consumed if 2 < row < 197], 12 * shuffle :] = 0
    frames.tofile(path)
    resumed = rr.Dataset(path, {"id": rr.Fixed("int64")}).batches(10, shuffle=shuffle)
    resumed.load_state_dict(state)
    assert ids(resumed) == rest


def test_state_is_refused_elsewhere(path):
    rr.write(path, {"id": [1, 2, 3]})
    dataset = rr.Dataset(path)
    state = dataset.batches(2, shuffle=True).state_dict()
    for loader, given, complaint in [
        (dataset.batches(2), state, "shuffle=True, not False"),
        (dataset.batches(3, shuffle=True), state, "global_batch_size=2, not 3"),
        (dataset.batches(2, shuffle=True, seed=1), state, "seed=0, not 1"),
        (dataset.select([0, 1]).batches(2, shuffle=True), state, "other files or rows"),
        (dataset.batches(2, shuffle=True), state | {"version": 2}, "newer rapidrec"),
        (dataset.batches(2), {}, "not what Loader.state_dict returns"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            loader.load_state_dict(given)
    rr.write(path, {"id": [1, 2, 4]}, overwrite=True)
    with pytest.raises(ValueError, match="other files"):
        dataset.batches(2, shuffle=True).load_state_dict(state)


def test_version_1_states_still_resume(request):
    """The files and states in this folder were stored by an earlier build. They must never be made anew."""
    folder = request.config.rootpath / "tests/data/states"
    for case in json.loads((folder / "v1.json").read_text()):
        loader = rr.Dataset(folder / case["files"]).batches(8, seed=7, **case["options"])
        loader.load_state_dict(case["state"])
        assert ids(loader) == case["rest"]


def test_epochs_advance_even_when_abandoned(folder):
    loader, reference = (rr.Dataset(folder).batches(50, shuffle=True) for _ in range(2))
    epochs = [ids(reference) for _ in range(3)]
    assert [ids([next(iter(loader))]) for _ in range(2)] == [epoch[:50] for epoch in epochs[:2]]
    assert ids(loader) == epochs[2] and (loader.state_dict()["epoch"], loader.state_dict()["batches"]) == (
        3,
        0,
    )


@pytest.mark.parametrize(
    ("batch_size", "options"),
    [
        (ROWS + 1, {"remainder": "drop"}),
        (1, {"rank": 2 * ROWS - 1, "world_size": 2 * ROWS, "remainder": "keep"}),
    ],
)
def test_repeating_nothing_is_an_error(folder, batch_size, options):
    with pytest.raises(ValueError, match=f"nothing to repeat.* {ROWS} rows give rank"):
        next(iter(rr.Dataset(folder).batches(batch_size, repeat=True, **options)))
    with pytest.raises(ValueError, match="has no rows"):
        next(iter(rr.Dataset(folder).select([]).batches(1, repeat=True)))


def test_transforms_run_elsewhere_in_order_and_reproducibly(folder):
    def run(threads, **options):
        tag = lambda batch: batch | {"thread": threading.get_ident()}  # noqa: E731
        draw = lambda batch, rng: (batch["id"][0], batch["thread"], rng.random())  # noqa: E731
        return list(
            zip(
                *rr.Dataset(folder, threads=threads).batches(
                    4, transform=tag, random_transform=draw, **options
                ),
                strict=True,
            )
        )

    firsts, threads, draws = run(4)
    assert firsts == tuple(range(0, ROWS, 4)) and threading.get_ident() not in threads
    assert draws == run(1, prefetch=0)[2] and len(set(draws)) == len(draws)
    assert not set(draws) & {*run(1, seed=1)[2], *run(1, rank=1, world_size=2, remainder="drop")[2]}
    assert eventually(lambda: not any("rapidrec" in thread.name for thread in threading.enumerate()))


def test_a_failing_transform_reaches_the_consumer_in_its_turn(folder):
    def fails_at_eight(batch):
        return {"id": batch["id"], "ratio": 1 / int(batch["id"][0] - 8)}

    loader = rr.Dataset(folder).batches(4, transform=fails_at_eight)
    batches, error = until_error(loader)
    assert ids(batches) == list(range(8)) and loader.state_dict()["batches"] == 2
    assert isinstance(error, ZeroDivisionError) and "fails_at_eight" in "".join(
        traceback.format_exception(error)
    )


def test_damage_comes_after_the_transformed_batches_before_it(path):
    rr.write(path, {"id": np.arange(10)})
    path.write_bytes(path.read_bytes()[:-1])
    batches, error = until_error(rr.Dataset(path).batches(2, transform=dict))
    assert ids(batches) == list(range(9)) and isinstance(error, rr.CorruptRecordError)


def test_progress(folder, capsys):
    ids(rr.Dataset(folder).batches(10, progress=True))
    assert "53.0" in capsys.readouterr().err


@pytest.mark.parametrize("sharding", [{}, {"rank": 1, "world_size": 2, "remainder": "keep"}])
def test_resuming_after_an_error_skips_nothing(path, sharding):
    rr.write(path, [{"id": [n, n] if n == 12 else n} for n in range(30)])
    failed, resumed = (rr.Dataset(path, {"id": rr.Fixed("int64")}).batches(10, **sharding) for _ in range(2))
    assert ids(until_error(failed)[0])[-2:] == [10, 11]
    resumed.load_state_dict(failed.state_dict())
    batches, error = until_error(resumed)
    assert error.record == 12 and ids(batches) == ([10, 11] if sharding else [])


def test_a_position_in_replaced_files_is_not_applied_to_the_new_ones(path):
    rr.write(path, {"id": np.arange(20)})
    loader = rr.Dataset(path).batches(5)
    next(iter(loader))
    rr.write(path, {"id": np.arange(100, 120)}, overwrite=True)
    with pytest.raises(ValueError, match="other files"):
        rr.Dataset(path).batches(5).load_state_dict(loader.state_dict())
