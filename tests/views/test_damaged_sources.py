"""Views of files that are damaged before the view is made, or after."""

import numpy as np
import pytest
import view_model as model
from view_model import DOCUMENTS, flat, global_rows, rows_of, written

import rapidrec as rr
from support import example, flipped, save

pytestmark = pytest.mark.filterwarnings("ignore:.*lost")
ROWS = [
    row | {"tokens": [*row["tokens"], 9000 + row["id"]], "mask": [*row["mask"], 1]}
    for row in model.documents(60)
]
LOST = 22


def damage(path, record, place=20):
    """In place, so that the size stays."""
    start = sum(len(each) + 16 for each in list(rr.Dataset(path).records())[:record])
    content = flipped(path.read_bytes(), start + place)
    with open(path, "r+b") as file:
        file.write(content)


def opened(path, index=None, **options):
    written(path, ROWS)
    if index:
        rr.Dataset(path).save_index(index)
    return rr.Dataset(path, DOCUMENTS, index=index, **options)


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("place", [3, 20], ids=["header", "payload"])
def test_a_record_damaged_later_becomes_padding(place, split, shuffle, path, tmp_path):
    view = opened(path, tmp_path / "index", on_corrupt="skip").pack("tokens", 16, split=split)
    options = {"shuffle": shuffle, "remainder": "drop"}
    before = global_rows(view, 3, **options)
    expected = []
    for row in flat(before):
        lost = {
            n
            for n, token in zip(row["tokens_segment_ids"], row["tokens"], strict=True)
            if token in ROWS[LOST]["tokens"]
        }
        is_kept = ~np.isin(row["tokens_segment_ids"], list(lost))
        expected.append({key: (values * is_kept).tolist() for key, values in row.items()})
    damage(path, LOST, place)
    after = global_rows(view, 3, 3, **options)
    assert [len(batch) for batch in after] == [3] * len(before) and flat(after) == expected != flat(before)
    assert [each.path for each in view.skipped] == [str(path)]


@pytest.mark.parametrize("has_index", [False, True])
def test_a_record_damaged_earlier_is_passed_over(has_index, path, tmp_path):
    dataset = opened(path, tmp_path / "index" if has_index else None, on_corrupt="skip")
    damage(path, LOST)
    sound = ROWS[:LOST] + ROWS[LOST + 1 :]
    for view, expected in [
        (dataset.pack("tokens", 16), model.packed(sound, ["tokens"], 16)),
        (dataset.steps(keys=["tokens", "mask"]), model.stepped(sound, ["tokens", "mask"], {})),
        (dataset.filter(lambda b: b["id"] % 2 == 1), [row for row in sound if row["id"] % 2]),
    ]:
        assert len(view) == len(expected) and flat(global_rows(view, 6, 2)) == expected
        assert len(view.skipped) == 1


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_ranks_stay_in_step_in_a_mix_of_steps(shuffle, path, tmp_path):
    steps = opened(path, tmp_path / "index", on_corrupt="skip").steps(keys=["tokens", "mask"])
    mixed = rr.mix([steps, steps], length=2 * len(steps))
    before = global_rows(mixed, 16, 2, shuffle=shuffle, remainder="drop")
    damage(path, LOST)
    after = global_rows(mixed, 16, 2, shuffle=shuffle, remainder="drop")
    assert after == [[row for row in batch if row["id"] != LOST] for batch in before] != before
    for rank in range(2):
        loader = mixed.batches(1, shuffle=shuffle, rank=rank, world_size=2, remainder="drop")
        assert sum(1 for _ in loader) == len(loader)
    assert len(mixed.skipped) == 1


@pytest.mark.parametrize("make", [lambda d: d.pack("tokens", 16), lambda d: d.steps(keys="tokens")])
@pytest.mark.parametrize("is_later", [False, True])
def test_without_skipping_damage_is_an_error_that_names_the_record(make, is_later, path):
    dataset = opened(path)
    view = make(dataset) if is_later else None
    content = path.read_bytes()
    payload = list(dataset.records())[LOST]
    damage(path, LOST, 12 + payload.index(b"tokens") + 13)
    assert path.read_bytes() != content
    with pytest.raises(rr.CorruptRecordError) as caught:
        rr.mix([view or make(dataset)]).read()
    assert (caught.value.path, caught.value.record) == (str(path), LOST)


def test_max_skipped_holds_in_a_mix(path, tmp_path):
    mixed = rr.mix([opened(path, tmp_path / "index", on_corrupt="skip", max_skipped=1).pack("tokens", 16)])
    damage(path, 40)
    assert len(rows_of(mixed.read())) == len(mixed)
    path.write_bytes(flipped(path.read_bytes(), 3000))
    with pytest.raises(rr.Error, match="max_skipped"):
        mixed.read()


@pytest.mark.parametrize("mmap", [False, True])
def test_every_byte_that_a_step_uses_is_covered_by_a_checksum(mmap, path):
    words = [b"first step", b"second step", b"third step"]
    content = save(path, example(word=words, n=[1, 2, 3], name=b"episode")).read_bytes()
    schema = {"word": rr.VarLen("bytes"), "n": rr.VarLen("int64"), "name": rr.Fixed("bytes")}
    view = rr.Dataset(path, schema, mmap=mmap).steps(keys=["word", "n"])
    expected, refused = rows_of(view.take([1])), set()
    for place in range(len(content)):
        with open(path, "r+b") as file:
            file.write(flipped(content, place))
        try:
            assert rows_of(view.take([1])) == expected
        except rr.Error:
            refused.add(place)
    for used in (b"second step", b"episode", b"\1\2\3"):
        assert refused >= set(range(content.index(used), content.index(used) + len(used)))
