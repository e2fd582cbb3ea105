"""Records that are no Examples in TFRecord files: other protobuf messages, and ArrayRecord."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

import harness
import rapidrec as rr
import record_peers
from harness import CORES, print_header, print_row, rate
from workloads import EVERY_WORKLOAD

BATCH, TRACKS, RANDOM_ROWS = 1024, 100_000, 20_000
# A small relative of the scenarios that driving data sets store.
TRACK_FILE = """
name: "track.proto" package: "bench" syntax: "proto3"
message_type {
  name: "Track"
  field { name: "id" number: 1 type: TYPE_INT64 }
  field { name: "scene" number: 2 type: TYPE_STRING }
  field { name: "kind" number: 3 type: TYPE_INT32 }
  field { name: "lanes" number: 4 type: TYPE_INT64 label: LABEL_REPEATED }
  field { name: "times" number: 5 type: TYPE_DOUBLE label: LABEL_REPEATED }
  field { name: "states" number: 6 type: TYPE_MESSAGE type_name: "State" label: LABEL_REPEATED }
}
message_type {
  name: "State"
  field { name: "x" number: 1 type: TYPE_DOUBLE }
  field { name: "y" number: 2 type: TYPE_DOUBLE }
  field { name: "heading" number: 3 type: TYPE_FLOAT }
  field { name: "speed" number: 4 type: TYPE_FLOAT }
  field { name: "valid" number: 5 type: TYPE_BOOL }
}
"""
# For each ArrayRecord file: the workload whose records it has, and the writer's options.
ARRAY_RECORDS = {
    "clicks, groups of 1": ("clicks", "group_size:1,zstd"),
    "clicks, groups of 256": ("clicks", "group_size:256,zstd"),
    "photos, groups of 1": ("photos", "group_size:1,zstd"),
}
PAYLOAD = {"record": rr.Payload()}


def track_class() -> type:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(TRACK_FILE, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("bench.Track"))


def tracks_file() -> str:
    def track(number: int) -> object:
        count, fields = rng.integers(1, 20), ("x", "y", "heading", "speed")
        states = [
            dict(zip(fields, each, strict=True), valid=each[0] > -1) for each in rng.normal(size=(count, 4))
        ]
        lanes, times = rng.integers(10**6, size=rng.integers(8)), rng.random(count)
        return message(
            id=number, scene=f"scene-{number // 50}", kind=number % 4, lanes=lanes, times=times, states=states
        )

    rng, message = np.random.default_rng(0), track_class()
    if not (path := harness.DATA / "tracks.tfrecord").exists():
        rr.write(path, map(track, range(TRACKS)))
    return str(path)


def array_record_file(name: str) -> str:
    workload, options = ARRAY_RECORDS[name]
    if not (
        path := harness.DATA / f"{workload}-{options.partition(',')[0].replace(':', '-')}.array_record"
    ).exists():
        records = itertools.islice(rr.Dataset(harness.files_of(workload)).records(), 100_000)
        record_peers.write_array_record(draft := path.with_suffix(".tmp"), records, options)
        draft.rename(path)
    return str(path)


def read_tracks(times: int = 1, threads: int = CORES) -> int:
    dataset = rr.Dataset([tracks_file()] * times, message=track_class(), threads=threads)
    return harness.count_rows(dataset.batches(BATCH))


def read_payloads(name: str, times: int = 1) -> int:
    dataset = rr.Dataset([array_record_file(name)] * times, PAYLOAD, threads=CORES)
    return harness.count_rows(dataset.batches(EVERY_WORKLOAD[ARRAY_RECORDS[name][0]].batch_size))


def compare(title: str, passes: dict[str, Callable[[], int]], rounds: int) -> None:
    rates = harness.median_rates(passes, rounds)
    print_header(title, "Records a second", "The first, relative to it")
    for name, each in rates.items():
        print_row(name, rate(each), f"{next(iter(rates.values())) / each:.1f}x")


def messages(rounds: int) -> None:
    payloads = list(rr.Dataset(tracks_file()).records())
    batches = [payloads[start : start + BATCH] for start in range(0, len(payloads), BATCH)]
    passes = {
        "rapidrec": read_tracks,
        "rapidrec, 1 thread": partial(read_tracks, threads=1),
        "`FromString` and a loop": record_peers.python_loop(track_class(), batches[:20]),
        "ptars": record_peers.ptars(track_class(), batches),
    }
    compare("All fields to arrays", passes, rounds)


def payloads(rounds: int) -> None:
    print_header("ArrayRecord payloads", "Read", "rapidrec", "`array-record`", "Ratio")
    for name, (workload, options) in ARRAY_RECORDS.items():
        path, size = array_record_file(name), EVERY_WORKLOAD[workload].batch_size
        dataset = rr.Dataset(path, PAYLOAD, threads=CORES)
        count = RANDOM_ROWS if options.startswith("group_size:1,") else RANDOM_ROWS // 4
        rows = (
            np.random.default_rng(0)
            .integers(len(dataset), size=count // size * size)
            .reshape(-1, size)
            .tolist()
        )
        contests = {
            "In order": (partial(read_payloads, name), record_peers.in_order(path)),
            "At random": (partial(at_random, path, rows), record_peers.at_random(path, rows)),
        }
        for contest, (ours, theirs) in contests.items():
            rates = harness.median_rates({"ours": ours, "theirs": theirs}, rounds)
            print_row(name, contest, *map(rate, rates.values()), f"{rates['ours'] / rates['theirs']:.1f}x")


def at_random(path: str, batches: list[list[int]]) -> int:
    # A new dataset has no blocks in its cache.
    dataset = rr.Dataset(path, PAYLOAD, threads=CORES).select(np.ravel(batches))
    return harness.count_rows(dataset.batches(len(batches[0])))


def examples(rounds: int) -> None:
    path, workload = array_record_file("clicks, groups of 1"), EVERY_WORKLOAD["clicks"]
    dataset = rr.Dataset(path, harness.schema_of(workload), threads=CORES)
    permuted = dataset.select(np.random.default_rng(0).permutation(len(dataset)))
    passes = {
        'rapidrec, `shuffle="blocks"`': lambda: harness.count_rows(dataset.batches(BATCH, shuffle="blocks")),
        "rapidrec, a full permutation": lambda: harness.count_rows(permuted.batches(BATCH)),
        # The workers refill their buffers after their pass, so a pass that needs only one core follows it.
        "grain, 2 workers": record_peers.grain_batches(path, workload, BATCH, CORES),
        "grain, in one process": record_peers.grain_batches(path, workload, BATCH, 0),
    }
    compare("ArrayRecord Examples to shuffled batches", passes, rounds)


def peak_memory(name: str, times: int) -> float:
    return harness.peak_megabytes(
        partial(read_payloads, name, times) if name in ARRAY_RECORDS else partial(read_tracks, times)
    )


def memory(_: int) -> None:
    print_header("Anonymous peak, MB", "The data", "At 10x")
    for name in ("messages", *ARRAY_RECORDS):
        print_row(
            name,
            *(
                f"{harness.in_fresh_process('records', f'peak_memory({name!r}, {times})'):.0f}"
                for times in (1, 10)
            ),
        )


def main() -> None:
    parts = {part.__name__: part for part in (messages, payloads, examples, memory)}
    options = harness.arguments(__doc__, parts)
    for name in options.names:
        parts[name](options.rounds)


if __name__ == "__main__":
    main()
