"""CSV, JSON Lines and Parquet, in and out."""

import csv
import gzip
import json

import numpy as np
import pytest

import rapidrec as rr
from conftest import peer
from rapidrec import convert
from support import as_lists, example, save

CLEAN = "id,price,name,zip\n1,0.5,Zoë,01234\n2,,Tom,99999\n3,1250.25,,00001\n"
COLUMNS = {
    "id": [1, 2, 3],
    "price": [0.5, None, 1250.25],
    "name": ["Zoë".encode(), b"Tom", None],
    "zip": [b"01234", b"99999", b"00001"],
}
HEADER, _, BODY = CLEAN.partition("\n")
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Price list\n\n" + CLEAN,
    "padded title": "Price list,,,\n,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "types below": f"{HEADER}\nint,float,string,string\n{BODY}",
    "types above": "int,float,string,string\n" + CLEAN,
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "NA": CLEAN.replace("2,,", "2,NA,"),
}


@pytest.fixture
def converted(cli, tmp_path, path):
    """Converts text, and gives the columns, or else the error."""

    def run(text, *flags, name="in.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        done = cli("convert", tmp_path / name, path, "--overwrite", *flags)
        return done.err if done.status else as_lists(rr.Dataset(path).read())

    return run


@pytest.mark.parametrize("way", SAVED_AS)
def test_csv_as_people_save_it(converted, way):
    assert converted(SAVED_AS[way]) == COLUMNS


@pytest.mark.parametrize(
    ("text", "flags", "columns"),
    [
        ('a,b\n"1,250",x\n', ["--decimal", "."], {"a": [1250], "b": [b"x"]}),
        ('a,b\n"1,250",x\n', ["--decimal", ","], {"a": [1.25], "b": [b"x"]}),
        ("1,2.5\n3,4.5\n", ["--header", 0], {"column_1": [1, 3], "column_2": [2.5, 4.5]}),
        ("name,2024\nx,4\n", ["--header", 1], {"name": [b"x"], "2024": [4]}),
        ("a;b,c\nx;y,z\n", ["--delimiter", ";"], {"a": [b"x"], "b,c": [b"y,z"]}),
    ],
)
def test_ambiguous_csv_names_the_flag_to_use(converted, text, flags, columns):
    assert flags[0] in converted(text)
    assert converted(text, *flags) == columns


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding(converted, encoding):
    assert "--encoding" in converted(CLEAN, encoding=encoding)
    assert converted(CLEAN, "--encoding", encoding, encoding=encoding) == COLUMNS


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", [], "no rows"),
        ("a,a\n1,2\n", [], "two columns are named 'a'"),
        ("a,b\n1,2\n3,4\n5,6,7\n", [], "5,6,7"),
        ('a,b\n1,"x\n2,y\n', [], "never closed"),
        ("a,b\n1,2\nx,3\n", ["--type", "a=int"], "data row 2, column 'a'"),
        ("age,b\n1,2\n", ["--type", "aeg=int"], "Did you mean 'age'"),
        ("a,b\n1e99,2\n", [], "--type a=float64"),
        ("a,b\n1," + "x" * (5 << 20) + "\n", [], "limit of 2 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_csv_leaves_nothing(converted, path, text, flags, message):
    assert message in converted(text, *flags) and not path.exists()


def test_numbers_that_would_lose_something_stay_text(converted):
    cells = {"phone": "+4930123456", "long": "12345678901234567890123", "date": "2024-01-02", "word": "NA"}
    text = f"{','.join(cells)},flag\n{','.join(cells.values())},TRUE\n,,,x,false\n"
    columns = converted(text)
    assert columns.pop("flag") == [1, 0]
    assert {key: values[0].decode() for key, values in columns.items()} == cells


@pytest.mark.parametrize("shards", [None, 3])
@pytest.mark.parametrize(("last", "first"), [("0.5", 7.0), ("007", b"7")])
@pytest.mark.slow
def test_a_column_that_changes_late(tmp_path, path, shards, last, first):
    (tmp_path / "in.csv.gz").write_bytes(
        gzip.compress(("a,b\n" + "7,abcdefgh\n" * 400_000 + f"{last},z").encode())
    )
    assert convert.from_csv(tmp_path / "in.csv.gz", path, shards=shards).records == 400_001
    column = rr.Dataset(path).read()["a"].tolist()
    assert column == [first] * 400_000 + [0.5 if last == "0.5" else b"007"] and type(column[0]) is type(first)


def test_given_types(converted, path):
    converted("a,b,c\n1,0.1,007\n", "--type", "a=str", "--type", "b=float64", "--type", "c=int")
    batch = rr.Dataset(path, overrides={"b": rr.Raw("float64", ())}).read()
    assert as_lists(batch) == {"a": [b"1"], "b": [0.1], "c": [7]}


def test_tensorflow_reads_the_rows_that_pandas_does(tf, tmp_path, path):
    rng = np.random.default_rng(0)
    words = ["plain", 'a "quote"', "a,comma", "two\nlines", "é"]
    frame = peer("pandas").DataFrame(
        {
            "n": rng.integers(-(2**63), 2**63, 500),
            "x": rng.random(500, "float32"),
            "s": rng.choice(words, 500),
        }
    )
    frame.to_csv(tmp_path / "in.csv", index=False)
    convert.from_csv(tmp_path / "in.csv", path)
    kinds = {"n": tf.int64, "x": tf.float32, "s": tf.string}
    spec = {key: tf.io.FixedLenFeature([], kind) for key, kind in kinds.items()}
    read = tf.io.parse_example(next(iter(tf.data.TFRecordDataset(str(path)).batch(999))), spec)
    assert (read["n"].numpy() == frame["n"]).all() and (read["x"].numpy() == frame["x"]).all()
    assert [value.decode() for value in read["s"].numpy()] == frame["s"].tolist()


def test_json_lines(converted):
    lines = [
        {"n": 1, "user": {"name": "Zoë"}, "boxes": [{"x": 1}, {"x": 2}], "grid": [[1], [2, 3]], "ok": True},
        {"n": 2.5, "user": None, "boxes": [], "grid": [], "ok": False},
    ]
    columns = converted("\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)), name="in.JSONL")
    assert {key: columns[key] for key in ("n", "user/name", "boxes/x", "grid", "ok")} == {
        "n": [1.0, 2.5],
        "user/name": ["Zoë".encode(), None],
        "boxes/x": [[1, 2], None],
        "grid": [[[1], [2, 3]], []],
        "ok": [1, 0],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": "x"}', "line 2, column 'a': it holds both numbers and text"),
        ("[1, 2]", "must be a JSON object"),
        ('[{"a": 1}\n{"a": 2}]', "line 2: the array is not closed, or lacks a comma"),
        ('{"a": 1}\n\n{\n"a": x}', "line 3: this is not valid JSON (Expecting value on line 4)"),
        ('{"a": 1}\n{"a": ', "line 2"),
        ('{"a": 1, "a": 2}', "twice"),
        ('{"a": 99999999999999999999}', "'a'"),
        ('{"a": ' + "[" * 100_000, "line 1"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_json_lines(converted, path, text, message):
    assert message in converted(text, name="in.jsonl") and not path.exists()


def test_parquet(tmp_path, path):
    rows = [{"n": 1, "at": {"x": 2}, "tags": ["a", "b"]}, {"n": None, "at": {"x": 3}, "tags": []}]
    peer("pyarrow.parquet").write_table(peer("pyarrow").Table.from_pylist(rows), tmp_path / "in.parquet")
    assert convert.from_parquet(tmp_path / "in.parquet", path, types={"n": float}).records == 2
    assert as_lists(rr.Dataset(path).read()) == {"n": [1.0, None], "at/x": [2, 3], "tags": [[b"a", b"b"], []]}


def values(column):
    """Comparable, whatever NaN's bits are."""
    return repr(column.tolist())


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
@pytest.mark.slow
def test_the_corpus_round_trips(cli, corpus, example_entry, tmp_path, path, suffix):
    source, between = corpus / example_entry["path"], tmp_path / f"out{suffix}"
    assert cli("convert", source, between).status == cli("convert", between, path).status == 0
    before, after = rr.Dataset(source).read(), rr.Dataset(path).read()
    filled = [key for key, column in before.items() if set(values(column)) - set("[], None")]
    assert [key for key in filled if values(before[key]) != values(after[key])] == []


def test_formulas_are_escaped(cli, path, tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "plain"]
    save(path, *(example(**{"=key": text.encode(), "n": -1, "list": [1.5, 2.0]}) for text in texts))
    assert cli("convert", path, tmp_path / "out.csv").status == 0
    with open(tmp_path / "out.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["'=key"] for row in rows] == [f"'{text}" for text in texts[:-1]] + ["plain"]
    assert (rows[0]["n"], rows[0]["list"]) == ("-1", "[1.5, 2.0]")
    assert cli("convert", path, tmp_path / "out.csv").status == 2


@pytest.mark.parametrize("amounts", [["$12.50", "$3"], ["12 %", "7.5%"], ["3,50 \u20ac", "4"]])
def test_amounts_with_a_sign_stay_text_and_say_so(amounts, tmp_path, path):
    (source := tmp_path / "in.csv").write_text("id;amount\n" + "".join(f"1;{cell}\n" for cell in amounts))
    with pytest.warns(UserWarning, match="'amount' is stored as text.*currency or percent"):
        convert.from_csv(source, path)
    assert rr.Dataset(path).read()["amount"].decode().tolist() == amounts


def test_a_stray_nul_is_part_of_its_cell(tmp_path, path):
    (source := tmp_path / "in.csv").write_text("id,name\n1,a\0b\n2,c\n")
    convert.from_csv(source, path)
    assert rr.Dataset(path).read()["name"].tolist() == [b"a\0b", b"c"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_json_lines_with_any_line_end(end, tmp_path, path):
    (source := tmp_path / "in.jsonl").write_bytes(end.join(['\ufeff{"a": 1}', "", '{"a": 2}']).encode())
    convert.from_jsonl(source, path)
    assert as_lists(rr.Dataset(path).read()) == {"a": [1, 2]}
    source.write_bytes(end.encode())
    with pytest.raises(rr.SchemaError, match="no rows"):
        convert.from_jsonl(source, path, overwrite=True)
