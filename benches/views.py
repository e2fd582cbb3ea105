"""Views and string operations, beside tf.data and grain doing the same on the same two cores."""

import io
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import harness
import rapidrec as rr
import view_peers
from harness import CORES, print_header, print_row, rate
from view_peers import ACTION, ACTIONS, BATCH, IMAGE, ROW, SIDE, STEP_BATCH, WEIGHTS

TOKENS = {"tokens": rr.VarLen("int32")}
EPISODES = {IMAGE: rr.VarLen(rr.Image((SIDE, SIDE))), ACTION: rr.VarLen("float32", 7)}
UNDECODED = EPISODES | {IMAGE: rr.VarLen("bytes")}
WINDOWS = {IMAGE: [-1, 0], ACTION: range(ACTIONS)}
STEPS = 40


def documents(seed: int, count: int, median: int) -> dict[str, rr.Ragged]:
    rng = np.random.default_rng(seed)
    lengths = np.clip(rng.lognormal(np.log(median), 0.9, count), 1, 50_000).astype(np.int64)
    return {"tokens": rr.Ragged(rng.zipf(1.2, lengths.sum()) % 50_000, np.cumsum([0, *lengths]))}


def episodes(count: int) -> Iterator[dict[str, object]]:
    """A camera that moves across a photo."""
    from PIL import Image
    from skimage import data

    rng, photo = np.random.default_rng(0), Image.fromarray(data.astronaut())

    def frame(left: int, top: int) -> bytes:
        photo.crop((left, top, left + SIDE, top + SIDE)).save(encoded := io.BytesIO(), "JPEG", quality=90)
        return encoded.getvalue()

    for left, top in rng.integers(0, 200, (count, 2)).tolist():
        images = [frame(left + step, top + step) for step in range(STEPS)]
        yield {IMAGE: images, ACTION: rng.random(STEPS * 7, np.float32)}


DATA: dict[str, Callable[[], object]] = {
    "web": partial(documents, 0, 70_000, 400),
    "code": partial(documents, 1, 15_000, 800),
    "short": partial(documents, 2, 2_000_000, 20),
    "episodes": partial(episodes, 200),
}


def files_of(name: str) -> list[str]:
    if not (folder := harness.DATA / f"views-{name}").exists():
        rr.write(folder / "part.tfrecord", DATA[name](), shards=4)
    return rr.Dataset(folder).files


def opened(name: str, index: Path | None = None) -> rr.Dataset:
    return rr.Dataset(files_of(name), EPISODES if name == "episodes" else TOKENS, index=index, threads=CORES)


def mix(rounds: int) -> None:
    sources = [files_of("web"), files_of("code")]
    mixed = rr.mix([opened(name).pack("tokens", ROW, eos=1) for name in ("web", "code")], WEIGHTS)
    plain = rr.Dataset([*itertools.chain(*sources)], TOKENS, threads=CORES)
    # About as many tokens as a packed batch has.
    plain_loader = plain.batches(BATCH * len(plain) // len(mixed), shuffle=True)
    loader = mixed.batches(BATCH, shuffle=True)
    passes = {
        "rapidrec": lambda: sum(batch["tokens"].size for batch in loader),
        "A plain shuffled read": lambda: sum(batch["tokens"].values.size for batch in plain_loader),
        "tf.data": view_peers.tf_data_mix(sources, CORES),
        "grain, in one process": view_peers.grain_mix(sources, 0),
        "grain, 2 workers": view_peers.grain_mix(sources, CORES),
    }
    rates = harness.median_rates(passes, rounds)
    print_header("A shuffled mix of packed sources", "Tokens a second", "Ratio")
    for name, each in rates.items():
        print_row(name, rate(each), f"{rates['rapidrec'] / each:.2f}x")


def fullness(_: int) -> None:
    print_header("`split=False`", "Mean length", "Full")
    for name, length in (("web", ROW), ("short", ROW // 4), ("short", ROW)):
        lengths = (dataset := opened(name)).read()["tokens"].lengths
        view, kept = (
            dataset.select(lengths <= length).pack("tokens", length, split=False),
            lengths[lengths <= length],
        )
        print_row(f"Rows of {length}", f"{kept.mean():.0f}", f"{kept.sum() / len(view) / length:.1%}")


def steps(rounds: int) -> None:
    loader = opened("episodes").steps(WINDOWS).batches(STEP_BATCH, shuffle=True)
    if not (alone := harness.DATA / "views-frames.tfrecord").exists():
        rr.write(alone, {IMAGE: rr.Dataset(files_of("episodes"), UNDECODED).read()[IMAGE].values})
    images = rr.Dataset(alone, {IMAGE: rr.Image((SIDE, SIDE))}, threads=CORES)
    passes = {
        "rapidrec": lambda: harness.count_rows(loader),
        "Decoding those images alone": lambda: harness.count_rows(images.batches(2 * STEP_BATCH)) // 2,
        "tf.data, decoding after the shuffle": view_peers.tf_data_steps(files_of("episodes"), CORES, True),
        "tf.data, decoding each episode first": view_peers.tf_data_steps(files_of("episodes"), CORES, False),
    }
    rates = harness.median_rates(passes, rounds)
    print_header(f"Shuffled steps, 2 images and {ACTIONS} actions", "Rows a second", "Ratio")
    for name, each in rates.items():
        print_row(name, rate(each), f"{rates['rapidrec'] / each:.2f}x")


def strings(rounds: int) -> None:
    import tensorflow as tf

    rng, size = np.random.default_rng(0), 4096
    vocabulary = tuple(f"item-{each:x}" for each in rng.choice(2**40, 100_000, replace=False))
    lists = [[vocabulary[each] for each in rng.zipf(1.1, size) % len(vocabulary)] for _ in range(200)]
    ours, theirs = list(map(rr.BytesArray, lists)), list(map(tf.constant, lists))
    initializer = tf.lookup.KeyValueTensorInitializer(vocabulary, np.arange(len(vocabulary)))
    contests = {
        "hash": (lambda each: each.hash(10**6), partial(tf.strings.to_hash_bucket_fast, num_buckets=10**6)),
        "lookup": (lambda each: each.lookup(vocabulary), tf.lookup.StaticHashTable(initializer, -1).lookup),
    }

    def run(operation: Callable, columns: list) -> int:
        return sum(operation(each).shape[0] for each in columns)

    print_header(f"Columns of {size} strings", "Strings a second", "TensorFlow", "Ratio")
    for name, (own, peer) in contests.items():
        rates = harness.median_rates(
            {"ours": partial(run, own, ours), "peer": partial(run, peer, theirs)}, rounds
        )
        print_row(
            f"`{name}`", rate(rates["ours"]), rate(rates["peer"]), f"{rates['ours'] / rates['peer']:.1f}x"
        )


VIEWS: dict[str, tuple[str, Callable[[rr.Dataset], rr.Dataset]]] = {
    "`filter`": ("short", lambda dataset: dataset.filter(lambda batch: batch["tokens"].lengths > 20)),
    "`pack`": ("short", lambda dataset: dataset.pack("tokens", ROW)),
    "`pack(split=False)`": ("short", lambda dataset: dataset.pack("tokens", 4 * ROW, split=False)),
    "`steps` of numbers": ("short", lambda dataset: dataset.steps(keys="tokens")),
    "`steps` of images": ("episodes", lambda dataset: dataset.steps(WINDOWS)),
}


def kept_bytes(view: str) -> float:
    """What ten more views hold, for each record or image. The first few fill the allocators' caches."""
    name, make = VIEWS[view]
    dataset, times = opened(name), 2000 if name == "episodes" else 10
    views = [make(dataset) for _ in range(3)]
    before = harness.anonymous_megabytes()
    views += [make(dataset) for _ in range(times)]
    items = len(dataset) * (STEPS if name == "episodes" else 1)
    return (harness.anonymous_megabytes() - before) * 1e6 / times / items


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_in_passes(name: str, make: Callable[[rr.Dataset], rr.Dataset], rounds: int) -> tuple[float, float]:
    """To make the view without its index, and with it. A pass decodes no images."""
    make(opened(name)).save_index(index := harness.DATA / "views.index")
    schema, size = (UNDECODED, 8) if name == "episodes" else (TOKENS, 4096)
    works = [
        lambda: harness.count_rows(rr.Dataset(files_of(name), schema, threads=CORES).batches(size)),
        lambda: make(opened(name)),
        lambda: make(opened(name, index)),
    ]
    timed = zip(*(list(map(seconds, works)) for _ in range(rounds)), strict=True)
    whole, first, again = map(statistics.median, timed)
    return first / whole, again / whole


def making(rounds: int) -> None:
    print_header("Making a view", "Time, in passes", "With its index", "Bytes kept for a record or an image")
    for view, (name, make) in VIEWS.items():
        times, kept = (
            time_in_passes(name, make, rounds),
            harness.in_fresh_process("views", f"kept_bytes({view!r})"),
        )
        print_row(view, *(f"{each:.2f}" for each in times), f"{kept:.1f}")


def main() -> None:
    parts = {part.__name__: part for part in (mix, fullness, steps, strings, making)}
    options = harness.arguments(__doc__, parts)
    for name in options.names:
        parts[name](options.rounds)


if __name__ == "__main__":
    main()
