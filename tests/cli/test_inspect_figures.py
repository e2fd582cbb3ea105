"""The figures of `inspect` cover every value."""

import json
from collections import Counter

import numpy as np
import pytest

import rapidrec as rr
from conftest import peer
from support import example, feature_lists, save


def facts_of(cli, *arguments):
    return json.loads(cli("inspect", "--json", *arguments).out)


@pytest.mark.parametrize("in_one_file", [False, True])
def test_files_that_disagree_on_a_kind(cli, tmp_path, in_one_file):
    first = [example(n=-5, s=b"x") + feature_lists(steps=[1, 2.5]), example(n=3, s=b"yy")]
    second = [example(n=9.5, s=7)]
    sources = [
        save(tmp_path / "a", *first, *second * in_one_file),
        save(tmp_path / "b", *second * (not in_one_file)),
    ]
    facts = facts_of(cli, *sources, "--stats")
    assert facts["features"]["n"]["range"] == [-5, 9.5] and facts["features"]["n"]["stats"]["mean"] == 2.5
    assert (facts["features"]["s"]["range"], facts["features"]["s"]["sizes"]) == ([7, 7], [1, 2])
    assert facts["notes"]["s"].endswith(f"int64 values of 1 record, first in {sources[not in_one_file]}")
    schema = {key: eval(code) for key, code in facts["schema"].items()}
    assert schema.pop("s") == rr.Fixed("bytes")
    batch = rr.Dataset(sources, schema).read()
    assert batch["n"].tolist() == [-5, 3, 9.5] and batch["steps"].tolist() == [[1, 2.5], None, None]
    assert "# it cannot read the int64 values" in cli("inspect", *sources).out


@pytest.mark.parametrize("rows", [1, 1000, 400_000])
def test_stats_agree_with_numpy(cli, path, rows):
    rng = np.random.default_rng(rows)
    columns = {
        "sorted": np.sort(rng.lognormal(size=rows)).astype("float32"),
        "few": rng.integers(0, 9, (rows, 2)),
        "large": 2**60 + rng.integers(0, 99, rows),
        "word": [f"w{number}" for number in rng.zipf(1.2, rows)],
    }
    rr.write(path, columns)
    stats = {key: each["stats"] for key, each in facts_of(cli, path, "--stats")["features"].items()}
    for key in ("sorted", "few"):
        values = columns[key].astype(float)
        assert [stats[key][name] for name in ("count", "mean", "std")] == pytest.approx(
            [values.size, values.mean(), values.std()]
        )
        for share, found in stats[key]["quantiles"].items():
            if stats[key]["exact"]:
                assert found == pytest.approx(np.quantile(values, float(share)))
            else:
                assert (values < found).mean() == pytest.approx(float(share), abs=0.001)
    assert stats["large"]["std"] == pytest.approx((columns["large"] - 2**60).std())
    assert stats["few"]["exact"] and stats["sorted"]["exact"] == (rows <= 1000)
    counts = Counter(columns["word"])
    assert [word for word, _ in stats["word"]["most_frequent"][:3]] == [
        word for word, _ in counts.most_common(3)
    ]
    assert all(0 <= counts[word] - count <= rows / 2**14 for word, count in stats["word"]["most_frequent"])
    assert "Median" in cli("inspect", path, "--stats").out


def test_chosen_columns_and_types(cli, path):
    rr.write(
        path,
        {"at": np.array(["2024-01-02", "2024-03-04"], "datetime64[us]"), "flag": [0, 1], "other": [1, 2]},
    )
    flags = ["--column", "at", "--column", "flag", "--type", "at=datetime", "--type", "flag=bool"]
    facts = facts_of(cli, path, *flags, "--stats")
    assert facts["schema"] == {"at": "rr.Fixed('datetime64[us]')", "flag": "rr.Fixed('bool')"}
    assert facts["features"]["at"]["range"] == ["2024-01-02T00:00:00.000000", "2024-03-04T00:00:00.000000"]
    first = {"at": "2024-01-02T00:00:00.000000", "flag": False}
    assert cli("head", "--json", path, *flags).json_lines[0] == first
    assert cli("convert", path, "-", "--to", "jsonl", *flags).json_lines[0] == first
    assert "2024-03-04" in cli("inspect", path, *flags).out
    for command in ("head", "inspect"):
        assert "Did you mean 'other'" in cli(command, path, "--column", "othr").err


@pytest.mark.parametrize(
    "store",
    [
        lambda pixels: pixels.tobytes(),
        lambda pixels: pixels.ravel().tolist(),
        lambda pixels: (pixels / np.float32(255)).ravel().tolist(),
        lambda pixels: (pixels / np.float32(255)).tobytes(),
        lambda pixels: (pixels * np.uint16(257)).tobytes(),
    ],
)
@pytest.mark.parametrize("size", [{"image/height": 4, "image/width": 4}, {"shape": [4, 4, 3]}])
def test_raw_pixels_are_drawn(cli, path, tmp_path, store, size):
    pixels = np.full((4, 4, 3), [255, 0, 51], "uint8")
    save(path, example(image=store(pixels), **size))
    assert cli("inspect", path, "--images", tmp_path / "sheet.png").status == 0
    assert peer("PIL.Image").open(tmp_path / "sheet.png").getpixel((100, 100)) == (255, 0, 51)


def test_a_type_that_would_change_values_is_refused(cli, path):
    rr.write(path, {"x": [1.5], "n": [2]})
    assert "1.5" in cli("inspect", path, "--type", "x=int64").err
    assert "cannot hold the value 2" in cli("inspect", path, "--type", "n=bool").err
