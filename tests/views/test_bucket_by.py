import random

import pytest
import view_model as model
from view_model import check_ranks_and_resume, flat, global_rows, written

import rapidrec as rr
from stored import state_after

ROWS = 12 * 150 + 5


@pytest.fixture
def dataset(path):
    return written(path, model.documents(ROWS, longest=40), shards=2)


def padding(batches):
    lengths = [[len(row["tokens"]) for row in batch] for batch in batches]
    return 1 - sum(map(sum, lengths)) / sum(max(each) * len(each) for each in lengths)


@pytest.mark.parametrize("shuffle", [False, True])
def test_windows_of_64_global_batches_are_sorted(dataset, shuffle):
    rows, expected = flat(global_rows(dataset, 12, shuffle=shuffle, index_key="row")), []
    for start in range(0, ROWS, 12 * 64):
        window = sorted(rows[start : start + 12 * 64], key=lambda row: len(row["tokens"]))
        expected += [window[first : first + 12] for first in range(0, len(window), 12)]
    found = global_rows(dataset, 12, shuffle=shuffle, index_key="row", bucket_by="tokens")
    assert (found != expected) == shuffle and found[-1] == expected[-1] and len(found[-1]) == 5
    for start in range(0, len(found), 64):
        assert sorted(map(repr, found[start : start + 64])) == sorted(map(repr, expected[start : start + 64]))


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
@pytest.mark.parametrize("kind", ["records", "filter", "mix"])
def test_ranks_resume_and_padding(dataset, kind, shuffle):
    if kind != "records":
        dataset = dataset.filter(lambda b: b["id"] % 5 > 0)
    if kind == "mix":
        dataset = rr.mix([dataset.select(slice(0, 700)), dataset.select(slice(700, None))])
    rows = check_ranks_and_resume(dataset, 12, random.Random(1), shuffle=shuffle, bucket_by="tokens")
    assert model.unordered(rows) == model.unordered(flat(global_rows(dataset, 12, shuffle=shuffle)))
    assert padding(rows[start : start + 12] for start in range(0, len(rows), 12)) < 0.2
    assert padding(global_rows(dataset, 12, shuffle=shuffle)) > 0.4


def test_a_state_keeps_its_bucketing_and_batch_size(dataset):
    state = state_after(dataset.batches(12, bucket_by="tokens"), 3)
    with pytest.raises(ValueError, match="bucket_by=tokens"):
        dataset.batches(12).load_state_dict(state)
    with pytest.raises(ValueError, match="bucket_by=None"):
        dataset.batches(12, bucket_by="tokens").load_state_dict(state_after(dataset.batches(12), 3))
    with pytest.raises(ValueError, match="only between epochs"):
        dataset.batches(6, bucket_by="tokens").load_state_dict(state, strict=False)


def test_what_is_refused(dataset, tmp_path):
    with pytest.raises(ValueError, match="buffer shuffle"):
        dataset.batches(4, shuffle_buffer=10, bucket_by="tokens")
    with pytest.raises(ValueError, match="buffer shuffle"):
        written(tmp_path / "z", model.documents(3), compression="gzip").batches(
            4, shuffle=True, bucket_by="mask"
        )
    with pytest.raises(rr.SchemaError, match="token"):
        dataset.batches(4, bucket_by="token")
