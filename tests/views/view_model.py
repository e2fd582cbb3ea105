"""The views, done slowly and obviously on lists of rows, and what their tests share."""

import json

import numpy as np

import rapidrec as rr
from stored import state_after

DOCUMENTS = {"id": rr.Fixed("int64"), "tokens": rr.VarLen("int64"), "mask": rr.VarLen("int32")}


def packed(rows, keys, length, split=True, eos=None, fill=0):
    documents = [
        [*zip(*(row[key] for key in keys), strict=True), *([(eos,) * len(keys)] if eos is not None else [])]
        if row[keys[0]]
        else []
        for row in rows
    ]
    result = []
    for segments in _cut(documents, length) if split else _first_fit_decreasing(documents, length):
        padding, row = length - sum(map(len, segments)), {}
        for place, key in enumerate(keys):
            row[key] = [token[place] for each in segments for token in each] + [fill] * padding
            row[f"{key}_segment_ids"] = [n for n, each in enumerate(segments, 1) for _ in each] + [
                0
            ] * padding
            row[f"{key}_positions"] = [n for each in segments for n in range(len(each))] + [0] * padding
        result.append(row)
    return result


def _cut(documents, length):
    rows, room = [], 0
    for rest in documents:
        while rest:
            if not room:
                rows.append([])
                room = length
            rows[-1].append(rest[:room])
            rest, room = rest[room:], room - len(rows[-1][-1])
    return rows


def _first_fit_decreasing(documents, length):
    rows = []
    for first in range(0, len(documents), 1024):
        window = documents[first : first + 1024]
        pieces = [each[start : start + length] for each in window for start in range(0, len(each), length)]
        bins = []
        for piece in sorted(pieces, key=len, reverse=True):
            fitting = (each for each in bins if sum(map(len, each)) + len(piece) <= length)
            if (found := next(fitting, None)) is None:
                bins.append(found := [])
            found.append(piece)
        rows += bins
    return rows


def stepped(rows, keys, windows, edge="repeat"):
    result = []
    for row in rows:
        count = len(row[keys[0]])
        for step in range(count):
            new, fits = row | {key: row[key][step] for key in keys}, True
            for key, offsets in windows.items():
                new[key] = [row[key][np.clip(step + offset, 0, count - 1)] for offset in offsets]
                new[f"{key}_valid"] = [0 <= step + offset < count for offset in offsets]
                fits &= all(new[f"{key}_valid"])
            if fits or edge == "repeat":
                result.append(new)
    return result


def documents(count, longest=12, first=0, seed=0):
    """No token occurs twice, and none is below 10."""
    lengths = np.random.default_rng(seed).integers(0, longest + 1, count)
    starts = 10 + first * 1000 + np.cumsum(lengths) - lengths
    return [
        {"id": first + id, "tokens": [*range(start, start + n)], "mask": [(start + k) % 2 for k in range(n)]}
        for id, (start, n) in enumerate(zip(starts.tolist(), lengths.tolist(), strict=True))
    ]


def written(path, rows, schema=DOCUMENTS, compression=None, shards=None, **options):
    paths = rr.write(path, rows, schema=schema, compression=compression or "none", shards=shards)
    return rr.Dataset(paths, schema, **options)


def rows_of(*batches):
    columns = [{key: column.tolist() for key, column in batch.items()} for batch in batches]
    return [dict(zip(each, row, strict=True)) for each in columns for row in zip(*each.values(), strict=True)]


def plain(row):
    return {key: value.tolist() if hasattr(value, "tolist") else value for key, value in row.items()}


def unordered(rows):
    return sorted(repr(sorted(row.items())) for row in rows)


def global_rows(dataset, size, world_size=1, state=None, remainder="keep", strict=True, **options):
    """The rows of each global batch of an epoch."""
    by_rank = []
    for rank in range(world_size):
        sharding = {"rank": rank, "world_size": world_size, "remainder": remainder}
        loader = dataset.batches(size // world_size, **sharding, **options)
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)), strict=strict)
        by_rank.append([rows_of(batch) for batch in loader])
    steps = range(max(map(len, by_rank)))
    return [[row for batches in by_rank if step < len(batches) for row in batches[step]] for step in steps]


def flat(batches):
    return [row for batch in batches for row in batch]


def check_ranks_and_resume(dataset, size, rng, **options):
    """Returns the rows of the first epoch. `size` is a multiple of 12."""
    whole, (before, after) = global_rows(dataset, size, **options), rng.sample([1, 2, 3, 4], 2)
    assert global_rows(dataset, size, before, **options) == whole
    assert global_rows(dataset, size, after, remainder="drop", **options) == whole[: len(dataset) // size]
    steps = rng.randint(0, len(whole))
    state = state_after(
        dataset.batches(size // before, world_size=before, remainder="keep", **options), steps
    )
    assert global_rows(dataset, size, after, state, **options) == whole[steps:]
    assert len(json.dumps(state)) < 4096
    return flat(whole)
