"""Commits that an earlier writer left behind."""

import json
import os
import shutil

import pytest

import rapidrec as rr
from rapidrec._storage import commits, staging
from rapidrec._storage.locks import Mount
from support import DATA, ids

JOURNALS = DATA / "journals-v1"


@pytest.mark.parametrize("moment", ["before", "during"])
@pytest.mark.parametrize("opener", ["name", "folder", "writer"])
def test_a_commit_of_version_1_is_completed(moment, opener, tmp_path):
    folder = shutil.copytree(JOURNALS / moment, tmp_path / "copy")
    path = folder / f"{'long-name-' * 5}.tfrecord"
    if opener == "writer":
        with pytest.raises(FileExistsError):
            rr.Writer(path)
        assert len(os.listdir(folder)) == 3
    assert ids(rr.Dataset(folder if opener == "folder" else path).batches(9)) == [10, 11, 12]
    assert len(os.listdir(folder)) == 3


def leave_commit(path, journal, **owner):
    (folder := path.with_name(f".{path.name}.rapidrec-commit")).mkdir()
    rr.write(folder / "0", {"id": [7]})
    (folder / ".journal").write_bytes(journal if isinstance(journal, bytes) else json.dumps(journal).encode())
    (folder / ".owner").write_text(json.dumps(Mount.of(path.parent)._asdict() | owner))
    return folder


@pytest.mark.parametrize(
    "journal",
    [
        b"",
        b"\xff\x00",
        b"[" * 100_000,
        [],
        {"version": 1},
        {"version": 2, "remove": [], "publish": []},
        {"version": 2, "remove": "a", "publish": ["a"]},
        {"version": 2, "remove": [1], "publish": ["a"]},
        {"version": 1, "remove": ["../outside"], "publish": ["a"]},
        {"version": 1, "remove": [], "publish": [".."]},
        {"version": 1, "remove": [], "publish": ["\ud800"]},
    ],
    ids=lambda journal: str(journal)[:60],
)
def test_a_damaged_journal_is_named_and_stops_only_those_it_concerns(journal, path):
    folder = leave_commit(path, journal)
    for call in (lambda: rr.Dataset(path.parent), lambda: rr.Dataset(path), lambda: rr.write(path, [b""])):
        with pytest.raises(rr.Error, match="is damaged") as caught:
            call()
        assert caught.value.path == str(folder / ".journal")
    rr.write(path.with_name("other"), {"id": [1]}, shards=2)
    assert ids(rr.Dataset(path.with_name("other")).batches(9)) == [1]


@pytest.mark.parametrize("listed", [[0], [0, 1], [1, 2], [0, 0, 2], [0, 2, 1]], ids=str)
def test_a_journal_that_loses_or_moves_a_shard_changes_no_file(listed, tmp_path):
    folder = shutil.copytree(JOURNALS / "before", tmp_path / "copy")
    [journal] = folder.glob(".*/.journal")
    fields = json.loads(journal.read_text())
    journal.write_text(json.dumps(fields | {"publish": [fields["publish"][number] for number in listed]}))
    files = set(folder.rglob("*"))
    with pytest.raises(rr.Error, match="is damaged"):
        rr.Dataset(folder)
    assert set(folder.rglob("*")) == files


def test_a_later_version_is_left_alone(path):
    leave_commit(path, {"version": 3})
    with pytest.raises(rr.Error, match="Upgrade"):
        rr.Dataset(path.parent)


@pytest.mark.parametrize("is_local", [True, False])
def test_another_boot_id_proves_a_restart_only_on_a_local_disk(is_local, path, monkeypatch):
    ours = Mount.of(path.parent)._replace(is_local=is_local)
    monkeypatch.setattr(Mount, "of", lambda _: ours)
    monkeypatch.setattr(commits, "MAX_WAIT_SECONDS", 0.05)
    leave_commit(path, {"version": 2, "remove": [], "publish": [path.name]}, boot_id="another")
    if is_local:
        assert ids(rr.Dataset(path).batches(9)) == [7]
    else:
        with pytest.raises(rr.Error, match="another host or mount"):
            rr.Dataset(path)


def test_a_staging_folder_without_an_owner_is_swept_when_it_is_old(path):
    old, new = (path.with_name(f".{path.name}.{digit * 12}.rapidrec-tmp") for digit in "01")
    for folder in (old, new):
        rr.write(folder / "0", [b""])
    os.utime(old, (0, 0))
    rr.write(path, [b""])
    assert not old.exists() and new.exists()


def test_a_writer_that_waits_for_the_commit_name_keeps_its_files(path, monkeypatch):
    def lose_the_race(*_):
        monkeypatch.undo()
        monkeypatch.setattr(staging, "finish_commits", start_another_writer)
        return False

    def start_another_writer(*_):
        monkeypatch.undo()
        staging.Staging(str(path), True).discard()

    monkeypatch.setattr(staging, "_move_folder", lose_the_race)
    rr.write(path, {"id": [1, 2]}, shards=2)
    assert ids(rr.Dataset(path).batches(9)) == [1, 2]


def test_staged_files_that_were_deleted_are_not_committed(path):
    rr.write(path, {"id": [1]}, shards=1)

    def rows():
        yield from ({"id": 2} for _ in range(200_000))
        [staged] = path.parent.glob(".*/1")
        staged.unlink()

    with pytest.raises((rr.Error, FileNotFoundError)):
        rr.write(path, rows(), shards=3, overwrite=True)
    assert ids(rr.Dataset(path).batches(9)) == [1]
