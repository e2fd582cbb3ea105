"""The peers of `records.py`. Each function prepares its peer, and returns a call that makes one pass."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

import rapidrec as rr
from peers import Pass
from workloads import Workload

# Enough that the few which the workers have made beforehand count for little.
GRAIN_BATCHES = 40


def python_loop(message: type, batches: list[list[bytes]]) -> Pass:
    """It is given the payloads in memory."""

    def columns_of(payloads: list[bytes]) -> dict[str, np.ndarray]:
        tracks = list(map(message.FromString, payloads))
        states = [state for track in tracks for state in track.states]
        lists = {
            "id": [track.id for track in tracks],
            "scene": [track.scene for track in tracks],
            "kind": [track.kind for track in tracks],
            "lanes": [each for track in tracks for each in track.lanes],
            "times": [each for track in tracks for each in track.times],
            "lengths": [(len(track.lanes), len(track.times), len(track.states)) for track in tracks],
            "x": [state.x for state in states],
            "y": [state.y for state in states],
            "heading": [state.heading for state in states],
            "speed": [state.speed for state in states],
            "valid": [state.valid for state in states],
        }
        return {key: np.array(values) for key, values in lists.items()}

    return lambda: sum(len(columns_of(each)["id"]) for each in batches)


def ptars(message: type, batches: list[list[bytes]]) -> Pass:
    """It is given the payloads in memory, as Arrow arrays."""
    import pyarrow
    from ptars import HandlerPool

    handler = HandlerPool([message.DESCRIPTOR.file]).get_for_message(message.DESCRIPTOR)
    arrays = [pyarrow.array(each, pyarrow.binary()) for each in batches]
    return lambda: sum(len(handler.array_to_record_batch(each)) for each in arrays)


def write_array_record(path: Path, records: Iterable[bytes], options: str) -> None:
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(str(path), options)
    for record in records:
        writer.write(record)
    writer.close()


def in_order(path: str) -> Pass:
    """It reads ranges, which uses its thread pool."""
    from array_record.python.array_record_module import ArrayRecordReader

    def one_pass() -> int:
        reader = ArrayRecordReader(path)
        count = reader.num_records()
        step = max(count // 20, 1)
        return sum(len(reader.read(start, min(start + step, count))) for start in range(0, count, step))

    return one_pass


def at_random(path: str, batches: list[list[int]]) -> Pass:
    """With the options that its documentation gives for random access, and its thread pool."""
    from array_record.python.array_record_module import ArrayRecordReader

    def one_pass() -> int:
        reader = ArrayRecordReader(path, options="readahead_buffer_size:0", file_reader_buffer_size=32 << 10)
        return sum(len(reader.read(rows)) for rows in batches)

    return one_pass


def grain_batches(path: str, workload: Workload, batch_size: int, workers: int) -> Pass:
    """It parses with protobuf. The workers outlive each pass, which is some batches of an epoch."""
    import grain

    lists = {key: f"{kind}_list" for key, (kind, _) in workload.columns.items()}

    def columns_of(payloads: list[bytes]) -> dict[str, np.ndarray]:
        rows = [rr.Example.FromString(each).features.feature for each in payloads]
        return {
            key: np.array([getattr(row[key], kind).value[0] for row in rows]) for key, kind in lists.items()
        }

    source = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(path)).shuffle(0).repeat()
    dataset = source.batch(batch_size, batch_fn=columns_of).to_iter_dataset(grain.ReadOptions(0, 0))
    batches = iter(dataset.mp_prefetch(grain.MultiprocessingOptions(workers)) if workers else dataset)
    return lambda: sum(len(next(batches)["label"]) for _ in range(GRAIN_BATCHES))
