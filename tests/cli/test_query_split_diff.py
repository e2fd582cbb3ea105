"""`query`, `split` and `diff`."""

import gzip
import json
import os
import random
import subprocess
import sys

import numpy as np
import pytest

import rapidrec as rr
import servers
from conftest import peer
from support import as_lists, example, feature_lists, field, flipped, framed, save

ROWS = {
    "id": np.arange(1000),
    "label": ["cat", "dog", None, "cat"] * 250,
    "x": np.float32([0.1, 2]).repeat(500),
}


@pytest.fixture
def data(path):
    peer("duckdb")
    rr.write(path, ROWS)
    return path


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT label, count(*) AS n, sum(id) AS total FROM records GROUP BY ALL ORDER BY ALL",
        "SELECT id FROM records WHERE label = 'dog' AND x > 1 ORDER BY id DESC LIMIT 3",
        "SELECT id FROM records WHERE label IS NULL OR id IN (1, 5) ORDER BY 1",
        "SELECT count(*) AS n FROM records",
        "SELECT DISTINCT label AS animal FROM records ORDER BY 1",
        "SELECT count(*) AS n FROM records a JOIN records b ON a.id = b.id + 1 WHERE b.label = 'cat'",
        "SELECT id FROM records WHERE id < 0",
    ],
)
def test_query_agrees_with_duckdb_on_a_table(cli, data, sql):
    connection = peer("duckdb").connect()
    connection.register("records", peer("pyarrow").table(ROWS))
    result = connection.sql(sql)
    assert cli("query", "--json", sql, data).json_lines == [
        dict(zip(result.columns, row, strict=True)) for row in result.fetchall()
    ]


def test_query_prints_a_table(cli, data):
    sql = (
        "SELECT label, x, [id] AS l, '\x1b'::BLOB || '\\xff'::BLOB AS b, DATE '2024-01-02' AS d, 1.25 AS "
        "n FROM records LIMIT 3"
    )
    lines = [line.split("  ") for line in cli("query", sql, data).out.splitlines()]
    cells = [[cell.strip() for cell in line if cell] for line in lines]
    assert cells[0] == ["label", "x", "l", "b", "d", "n"]
    assert cells[3] == ["NULL", "0.1", "[2]", "<2 B: 1bff>", "2024-01-02", "1.25"]


@pytest.mark.parametrize("name", ["out.tfrecord.gz", "out.csv", "out.jsonl", "out.parquet"])
def test_query_writes_every_format(cli, data, tmp_path, name):
    done = cli("query", "FROM records", data, "--to", result := tmp_path / name)
    assert done[::2] == (0, "") and "1,000 records" in done.out
    if "tfrecord" not in name:
        assert cli("convert", result, result := tmp_path / "back").err == ""
    assert cli("diff", data, result) == (0, "", "")
    assert cli("query", "FROM records", data, "--to", tmp_path / name).status == 2


def test_query_keeps_feature_lists_and_images(cli, path, tmp_path):
    peer("duckdb")
    schema = {"steps": rr.Steps(rr.Fixed("int64")), "image": rr.Image()}
    rr.write(
        path, {"steps": [[1, 2], [3]], "image": np.zeros((2, 4, 4, 3), "uint8"), "label": [0, 1]}, schema
    )
    cli("query", "FROM records", path, "--to", tmp_path / "copy")
    assert cli("diff", path, tmp_path / "copy").status == 0
    cli("query", "FROM records WHERE label = 1", path, "--to", f"{tmp_path}/images/")
    assert os.listdir(tmp_path / "images") == ["1"]


def test_a_computed_float64_can_be_kept(cli, data, tmp_path):
    command = [
        "query",
        "SELECT 1 / 3 AS third FROM records LIMIT 1",
        data,
        "--to",
        tmp_path / "out",
        "--overwrite",
    ]
    assert "--type third=float64" in cli(*command).err
    assert cli(*command, "--type", "third=float64").err == ""
    assert rr.Dataset(tmp_path / "out", {"third": rr.Raw("float64", ())})[0]["third"] == 1 / 3
    assert "Did you mean 'third'" in cli(*command, "--type", "thrid=float64").err


def test_query_decodes_only_what_it_uses_and_widens(cli, path, tmp_path, monkeypatch):
    peer("duckdb")
    monkeypatch.setattr("rapidrec._schema.projection.DEFAULT_SAMPLE_BYTES", 1000)
    path.write_bytes(framed(example(id=1, other=1)) * 200_000 + framed(example(id=2, other=b"x")))
    assert cli("query", "--json", "SELECT sum(id) AS n FROM records", path).json_lines == [{"n": 200_002}]
    assert "'other'" in cli("query", "SELECT sum(other) FROM records", path).err
    path.write_bytes(framed(example(id=1)) * 200_000 + framed(example(id=2, late=3)))
    cli("query", "FROM records", path, "--to", tmp_path / "out")
    assert cli("diff", path, tmp_path / "out").status == 0
    printed = cli("query", "FROM records", path)
    assert printed.out.count("\n") <= 200_002 and (printed.status == 1 or "late" in printed.out)


def test_query_errors(cli, data):
    for sql, status, message in [
        ("SELEC 1", 2, "syntax error"),
        ("SELECT labl FROM records", 2, "label"),
        ("SELECT label::INT FROM records", 1, "cat"),
    ]:
        done = cli("query", sql, data)
        assert done.status == status and message in done.err and not done.out
    data.write_bytes(flipped(data.read_bytes(), -1))
    done = cli("query", "SELECT count(*) FROM records", data)
    assert done.status == 1 and "record 999" in done.err and "Traceback" not in done.err and not done.out


def parts(folder):
    return {
        name.partition(".")[0]: rr.Dataset(folder / name).read().get("id", np.empty(0)).tolist()
        for name in os.listdir(folder)
    }


@pytest.mark.parametrize(
    ("sizes", "counts"),
    [
        ("train=0.9 test=0.1", [900, 100]),
        ("a=0.333 b=0.333 c=0.333", [334, 333, 333]),
        ("a=70% b=29.95% c=0.05%", [700, 300, 0]),
        ("test=10 val=0,25 train=rest", [10, 250, 740]),
        ("a=999 b=1", [999, 1]),
        ("a=1 b=0", [1000, 0]),
    ],
)
def test_split_has_exact_sizes(cli, data, tmp_path, sizes, counts):
    assert cli("split", data, *sizes.split(), "--to", tmp_path / "out").status == 0
    found = parts(tmp_path / "out")
    assert [len(found[size.partition("=")[0]]) for size in sizes.split()] == counts
    assert sorted(np.concatenate(list(found.values()))) == list(range(1000))
    assert all(part == sorted(part) for part in found.values())


def test_split_depends_on_the_seed_alone(cli, data, tmp_path):
    rr.write(tmp_path / "set.gz", rr.Dataset(data), shards=3)
    sizes = ["train=0.99", "test=0.01"]
    cli("split", data, *sizes, "--to", tmp_path / "a")
    cli("split", *sorted(tmp_path.glob("set-*")), *sizes, "--to", tmp_path / "b", "--compression", "zstd")
    cli("split", data, *sizes, "--to", tmp_path / "c", "--seed", 1)
    command = [sys.executable, "-m", "rapidrec", "split", "-", *sizes, "--to", tmp_path / "d"]
    subprocess.run(command, input=data.read_bytes(), check=True, capture_output=True)
    assert parts(tmp_path / "a") == parts(tmp_path / "b") == parts(tmp_path / "d") != parts(tmp_path / "c")
    # Users keep their test sets by their seeds, so this must never change.
    assert parts(tmp_path / "a")["test"] == [63, 330, 334, 372, 396, 411, 488, 670, 962, 988]
    cli("split", data, *sizes, "--to", tmp_path / "e", "--shards", 2)
    assert [len(rr.Dataset(shard)) for shard in sorted((tmp_path / "e").iterdir())] == [5, 5, 495, 495]


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ("a=0.5 b=0.4", "add up to 0.9"),
        ("a=80 b=20", "80%"),
        ("a=2000 b=rest", "there are 1,000"),
        ("a=0.5 A=0.5", "twice"),
        ("a=rest b=rest", "only one"),
        ("../a=1.0", "NAME=SIZE"),
        ("a=-1 b=2", "NAME=SIZE"),
        ("a=0.5 taken=0.5", "--overwrite"),
    ],
)
def test_a_bad_split_writes_nothing(cli, data, tmp_path, sizes, message):
    rr.write(tmp_path / "out/taken.tfrecord", [])
    done = cli("split", data, *sizes.split(), "--to", tmp_path / "out")
    assert done.status == 2 and message in done.err and os.listdir(tmp_path / "out") == ["taken.tfrecord"]


def test_key_order_encoding_and_sharding_are_no_difference(cli, tmp_path):
    unpacked = field(1, field(1, field(1, b"a") + field(2, field(3, b"\x08\x01\x08\x02"))))
    first = [
        example(a=[1, 2], b=float("nan")),
        example(a=[1, 2]),
        example(a=1) + feature_lists(s=[1], t=[b"x"]),
    ]
    second = [example(b=float("nan"), a=[1, 2]), unpacked, feature_lists(t=[b"x"], s=[1]) + example(a=1)]
    rr.write(tmp_path / "a", first * 30_000)
    rr.write(tmp_path / "b.gz", second * 30_000, shards=7)
    assert cli("diff", tmp_path / "a", tmp_path / "b.gz") == (0, "", "")


@pytest.mark.parametrize(
    ("first", "second", "shown"),
    [
        (example(a=1), example(a=2), "a: 1 -> 2"),
        (example(a=1), example(a=1.0), "a: 1 -> 1.0"),
        (example(a=1), example(a=1, b=[]), "b: absent -> []"),
        (example(a=None), example(a=[]), "a: None -> []"),
        (example(a=[0] * 99), example(a=[0] * 98 + [5]), "value 98: 0 -> 5"),
        (example(a=b"x" * 99), example(a=b"x" * 98 + b"y"), "from byte 98"),
        (example(a=1), feature_lists(a=[1]), "a: 1 -> [1]"),
        (feature_lists(a=[[1, 2], [3]]), feature_lists(a=[[1], [2, 3]]), "[[1, 2], [3]] -> [[1], [2, 3]]"),
        (b"\x18\x01", b"\x18\x02", "$payload"),
    ],
)
def test_diff_shows_the_values(cli, tmp_path, first, second, shown):
    same = example(a=0)
    done = cli("diff", save(tmp_path / "a", same, first), save(tmp_path / "b", same, second))
    assert done.status == 1 and "record 1\n" in done.out and shown in done.out and not done.err


def test_diff_finds_every_change(cli, tmp_path):
    rng, columns = random.Random(0), {"id": np.arange(200_000), "n": np.zeros(200_000, int)}
    rr.write(tmp_path / "a", columns, shards=3)
    columns["n"][changed := sorted(rng.sample(range(199_000), 40))] = 1
    rr.write(tmp_path / "b", {key: values[:199_000] for key, values in reversed(columns.items())}, shards=5)
    [facts] = cli("diff", tmp_path / "a", tmp_path / "b", "--json", "-n", 99).json_lines
    assert facts["records"] == [200_000, 199_000] and facts["keys"] == {"n": 40}
    assert facts["first"] == [{"record": number, "key": "n", "a": 0, "b": 1} for number in changed]
    done = cli("diff", tmp_path / "a", tmp_path / "b", "--column", "id")
    assert done.status == 1 and "A has 1,000 more" in done.out


def test_trouble_is_status_2(cli, data, tmp_path):
    (tmp_path / "cut").write_bytes(data.read_bytes()[:-1])
    for arguments in ([tmp_path / "cut"], [tmp_path / "absent"], [data, "--column", "nothing"]):
        assert cli("diff", data, *arguments).status == 2


def test_urls(cli, data, tmp_path):
    with servers.http_server({"/data": gzip.compress(data.read_bytes())}) as server:
        url = f"{server.url}/data"
        assert cli("diff", url, data).status == cli("split", url, "a=1.0", "--to", tmp_path).status == 0
        assert cli("query", "--json", "SELECT max(id) AS n FROM records", url).json_lines == [{"n": 999}]
        assert json.loads(cli("inspect", "--json", "--stats", url).out)["records"] == 1000
    assert as_lists(rr.Dataset(tmp_path / "a.tfrecord").read()) == as_lists(rr.Dataset(data).read())


def test_keys_that_sql_cannot_tell_apart(cli, data):
    rr.write(data, {"a": [10], "A": [1]}, overwrite=True)
    assert "--column" in cli("query", "SELECT a FROM records", data).err
    sql = "SELECT a, INTERVAL 36 HOUR AS span FROM records"
    assert cli("query", "--json", sql, data, "--column", "a").json_lines == [
        {"a": 10, "span": "P0M0DT129600S"}
    ]


def test_commands_that_do_not_decode_say_that_they_miss_partitions(cli, tmp_path):
    rr.write(tmp_path / "in/y=1/part", {"id": [1]})
    source, out = tmp_path / "in", tmp_path / "out"
    for command in (
        ["split", source, "a=1", "--to", out],
        ["reshard", source, out / "b"],
        ["diff", source, out / "b"],
    ):
        assert "the columns y come from" in cli(*command).err
