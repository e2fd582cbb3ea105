"""No row is dropped, taken for a header or shifted without a word, and no digit is lost."""

import gzip
import io
import json
import sys
from decimal import Decimal

import numpy as np
import pytest

import rapidrec as rr
import servers
from conftest import peer
from rapidrec import convert


@pytest.fixture
def run(cli, tmp_path, path):
    """Converts text, and gives the rows, or None after an error; and the messages."""

    def converted(text, *flags, name="in.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        done = cli("convert", tmp_path / name, path, "--overwrite", *flags)
        assert done.status or done.out.startswith("Wrote")
        return None if done.status else cli("head", "--json", "-n", 10**6, path).json_lines, done.err

    return converted


def table(names, *rows):
    return [
        {name: cell for name, cell in zip(names.split(), row, strict=True) if cell is not None}
        for row in rows
    ]


PEOPLE = table("name city", ["Anna", "Dresden"], ["Bob", "Leeds"])
QUOTES = ['"Hello" he said', '"unclosed quote', "third", 'fourth" x', '"fifth"']


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("name,city\nAnna,Dresden,\nBob,Leeds,\n", PEOPLE),
        ("name;city\nAnna;Dresden;;\nBob;Leeds;;\n", PEOPLE),
        ("name,city,\nAnna,Dresden\nBob,Leeds\n", PEOPLE),
        ("People\n\nname,city\nAnna,Dresden,\nBob,Leeds,\n", PEOPLE),
        ('name, city\n"Anna", "Dresden"\nBob, Leeds\n', PEOPLE),
        ("column,type\ndate,date\nprice,float\n", table("column type", ["date", "date"], ["price", "float"])),
        ("label\ncat\ndog\n", table("label", ["cat"], ["dog"])),
        ("country,2019,2020\nDE,1,2\nFR,3,4\n", table("country 2019 2020", ["DE", 1, 2], ["FR", 3, 4])),
        ("date,number\n2024-01-02,1\n", table("date number", ["2024-01-02", 1])),
        (
            "text\tn\n" + "".join(f"{text}\t1\n" for text in QUOTES),
            [{"text": text, "n": 1} for text in QUOTES],
        ),
        ('text\tn\n"a\tb"\t1\n', [{"text": "a\tb", "n": 1}]),
        ("a;b\n1,5;2.5\n2,25;1.234\n", table("a b", [1.5, 2.5], [2.25, 1.234])),
        ("a;b\n68.351;x\n0.5;y\n", table("a b", [68.351, "x"], [0.5, "y"])),
        ("price\n0.1\n19.99\n1234567.9\n6.02e23\n", table("price", [0.1], [19.99], [1234567.9], [6.02e23])),
        ('n\n1\n""\n3\n', [{"n": 1}, {}, {"n": 3}]),
    ],
)
def test_a_clear_file_needs_no_message(run, text, rows):
    assert run(text) == (rows, "")


@pytest.mark.parametrize(
    ("text", "words", "rows"),
    [
        (
            "Car;MPG;Origin\nSTRING;DOUBLE;CAT\nAlpha;18.0;US\n",
            ["line 2", "types"],
            table("Car MPG Origin", ["Alpha", 18, "US"]),
        ),
        ("int,string\nid,name\n1,x\n", ["line 1", "types"], table("id name", [1, "x"])),
        ("a,b\nstring,string\nx,y\n", ["line 2", "as data"], table("a b", ["string", "string"], ["x", "y"])),
        ("Anna,Dresden\nBob,Leeds\n", ["line 1", "--header 0"], table("Anna Dresden", ["Bob", "Leeds"])),
        ("good,yes\nbad,no\nfine,yes\n", ["--header 0"], table("good yes", ["bad", "no"], ["fine", "yes"])),
        (
            "a,b\nx,y\na,b,n\nx,y,1\nx,y,2\n",
            ["2 rows from line 1", "--header 3"],
            table("a b n", ["x", "y", 1], ["x", "y", 2]),
        ),
        ("lat;ids\n48.858;1,2\n", ["'lat'", "read as 48858", "--decimal ."], table("lat ids", [48858, 1.2])),
        (
            "a;b\nx;1,234\ny;999\n",
            ["'b'", "--decimal . if it means 1234"],
            table("a b", ["x", 1.234], ["y", 999]),
        ),
        ("x\n5\n\n7\n\n", ["line 4", "blank line"], table("x", [5], [7])),
        ("Ann,NA\nBob,5\n", ["--header 0"], table("Ann NA", ["Bob", 5])),
        ("a b\n1 2\n", ["--delimiter ' '"], [{"a b": "1 2"}]),
        ("0,1\n1,1\n", ["--header 0"], table("0 1", [1, 1])),
        ("text\nHello, you\nBye, now\n", ["line 1", "title", "--header"], table("Hello you", ["Bye", "now"])),
        (
            "name,city\nAnna,Dresden\nBob,Leeds,\n,\nEve,Rome\n",
            ["line 3", "delimiters"],
            [*PEOPLE, {"name": "Eve", "city": "Rome"}],
        ),
        ('a,n\n"Hi" he said,1\n', ["line 2", "--quote none"], table("a n", ['"Hi" he said', 1])),
        ('a\tn\n"x\t1\ny"\t2\nz\t3\n', ["line 2", "--quote none"], table("a n", ["x\t1\ny", 2], ["z", 3])),
        (
            "Stadt;Leute\nAalen;68.351\nUlm;900\n",
            ["'Leute'", "--decimal"],
            table("Stadt Leute", ["Aalen", 68.351], ["Ulm", 900]),
        ),
    ],
)
def test_a_guess_is_announced(run, text, words, rows):
    found, messages = run(text)
    assert found == rows and [word for word in words if word not in messages] == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a.jpg,cat\nb.png,dog\n", ["line 1", "--header 0"]),
        ("2024-01-01,rain\n2024-01-02,sun\n", ["--header 0"]),
        ("x,true\ny,false\n", ["--header 0"]),
        ("x,2019,2020\ny,2001,2018\n", ["--header 0"]),
        ("name,city\nr1,Anna,Dresden\nr2,Bob,Leeds\n", ["line 1", "has 2 cells", "--header 2"]),
        ("a,b\n1,x,2\n2,y,3\n", ["line 1", "has 2 cells"]),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", ["line 3", "2 cells"]),
        ('a,b\n1,2\n\n"3,4\n5,6\n', ["line 4", "never closed", "--quote none"]),
    ],
)
def test_an_unclear_file_is_refused(run, text, words):
    found, messages = run(text)
    assert found is None and [word for word in words if word not in messages] == []


@pytest.mark.parametrize(
    ("text", "flags", "rows"),
    [
        ("Stadt;Leute\nAalen;68.351\n", "--decimal ,", table("Stadt Leute", ["Aalen", 68351])),
        (
            "a.jpg,cat\nb.jpg,dog\n",
            "--header 0",
            table("column_1 column_2", ["a.jpg", "cat"], ["b.jpg", "dog"]),
        ),
        ('a\tn\n"x\t1\ny"\t2\n', "--quote none", table("a n", ['"x', 1], ['y"', 2])),
        ("a,n\n'x,y',1\n", "--quote '", table("a n", ["x,y", 1])),
        (
            "id,b\n123456789.0,t\n,f\n",
            "--type id=int64 --type b=bool",
            table("id b", [123456789, 1], [None, 0]),
        ),
        (
            "t\n1970-01-01 00:00:01 UTC\n1970-01-01 00:00:00.0000020\n",
            "--type t=datetime",
            table("t", [10**6], [2]),
        ),
        ("a,b,c\n1,x,0.123456789\n", "--column b --column a", table("a b", [1, "x"])),
        ("a,b\n0.123456789,[1]\n", "--type a=float32 --type b=str", table("a b", [0.12345679, "[1]"])),
        (
            "t\n1970-01-01 00:00:01\n1970-01-01T01:00:02+01:00\n1970-01-02\n",
            "--type t=datetime",
            table("t", [10**6], [2 * 10**6], [864 * 10**8]),
        ),
    ],
)
def test_an_option_settles_it(run, text, flags, rows):
    assert run(text, *flags.split()) == (rows, "")


@pytest.mark.slow
def test_doubts_far_into_a_file_are_found(run, cli, path, tmp_path):
    (source := tmp_path / "in.tsv").write_text("a\tn\n" + "plain text\t1\n" * 500_000 + '"Hi" he said\t2\n')
    assert "line 500002" in cli("convert", source, path).err
    assert rr.Dataset(path)[500_000]["a"] == b'"Hi" he said'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("in.csv", "a,n\nZoë,1\n"), ("in.txt", "a\tn\r\nZoë\t1\r\n"), ("in.json", '{"a": "Zoë", "n": 1}')],
)
def test_a_byte_order_mark_settles_the_encoding(run, encoding, name, text):
    flags = ["--encoding", "cp1252"] if name == "in.csv" else []
    assert run(f"\ufeff{text}".encode(encoding), *flags, name=name) == ([{"a": "Zoë", "n": 1}], "")


EXACT = [1234567.89, 48.8583701, 1704164645.123, 123456790.0]


def saved(kind, folder, values):
    source = folder / f"in.{kind}"
    if kind == "parquet":
        peer("pyarrow.parquet").write_table(
            peer("pyarrow").table({"x": values, "y": [0.1] * len(values)}), source
        )
    elif kind == "jsonl":
        source.write_text("".join(json.dumps({"x": value, "y": 0.1}) + "\n" for value in values))
    else:
        source.write_text("x,y\n" + "".join(f'"{value}",0.1\n' for value in values))
    return source


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("value", [*EXACT, EXACT], ids=str)
def test_narrowing_is_announced_and_its_remedy_works(cli, tmp_path, path, kind, value):
    source = saved(kind, tmp_path, values := [[0.5] if isinstance(value, list) else 0.5, value])
    [warning] = cli("convert", source, path).err.splitlines()
    assert "'x'" in warning and "--type x=float64" in warning and "'y'" not in warning
    assert cli("convert", source, path, "--overwrite", "--type", "x=float64").err == ""
    typed = ["--type", "x=float64"]
    for command in (
        ["head", "--json", path],
        ["convert", path, "-", "--to", "jsonl"],
        ["query", "--json", "FROM records", path],
    ):
        assert (
            np.hstack([row["x"] for row in cli(*command, *typed).json_lines]).tolist()
            == np.hstack(values).tolist()
        )
    facts = json.loads(cli("inspect", "--json", path, *typed).out)
    assert facts["features"]["x"]["range"] == [0.5, np.max(value)]
    assert rr.Dataset(path, {"x": eval(facts["schema"]["x"])}).read()["x"].tolist() == values
    assert cli("convert", path, tmp_path / "out.parquet", *typed).err == ""
    assert peer("pyarrow.parquet").read_table(tmp_path / "out.parquet")["x"].to_pylist() == values
    assert str(value) in cli("convert", path, "-", "--to", "csv", *typed).out


def test_untyped_float64_is_pointed_out(cli, path):
    rr.write(
        path, {"x": EXACT, "hash": [bytes(range(n, n + 8)) for n in range(4)]}, {"x": rr.Raw("float64", ())}
    )
    for done in (
        cli("head", path),
        cli("inspect", path),
        cli("convert", path, "-", "--to", "csv"),
        cli("convert", path, f"{path}.parquet"),
        cli("query", "FROM records", path),
    ):
        assert "--type x=float64" in done.out + done.err and "hash=float64" not in done.out + done.err


def test_text_is_not_taken_for_float64(cli, path):
    rr.write(path, {"x": ["abcdefgh", "12345678"]})
    for command in (["head", path], ["inspect", path], ["convert", path, "-", "--to", "csv"]):
        assert "cannot be read as float64" in cli(*command, "--type", "x=float64").err
        assert "Did you mean 'x'" in cli(*command, "--type", "xx=float64").err


def test_digits_beyond_float64_are_announced(run):
    assert "--type a=str" in run("a\n12345678901234567.89\n", "--type", "a=float64")[1]
    assert "is not float64" in run('{"a": 9007199254740993}', "--type", "a=float64", name="in.json")[1]


def test_json_numbers_keep_their_digits(run):
    text = '{"a": 12345678901234567.89}\n{"a": 1.10}'
    assert run(text, "--type", "a=str", name="in.json") == (
        table("a", ["12345678901234567.89"], ["1.10"]),
        "",
    )
    assert "--type a=str" in run(text, "--type", "a=float64", name="in.json")[1]
    assert "--type a=str" in run('{"a": 9007199254740993}\n{"a": 0.5}', name="in.json")[1]


@pytest.mark.parametrize("orient", ["columns", "split", "table"])
def test_a_table_inside_one_object_is_pointed_out(run, orient):
    text = peer("pandas").DataFrame({"a": [1, 2]}).to_json(orient=orient)
    assert 'orient="records"' in run(text, name="in.json")[1]


def test_what_pandas_keeps_outside_the_columns(cli, tmp_path, path):
    frame = peer("pandas").DataFrame(
        {"id": [1, 2, 3], "a": [7, 8, 9], "y": [2020, 2021, 2021], "z": ["01", "a/b", "2"]}
    )
    frame.set_index("id").to_parquet(tmp_path / "in.parquet")
    frame.to_parquet(tmp_path / "parts", partition_cols=["y", "z"], index=False)
    for source in ("in.parquet", "parts"):
        assert cli("convert", tmp_path / source, path, "--overwrite").err == ""
        assert sorted(cli("head", "--json", path).json_lines, key=lambda row: row["id"]) == frame.to_dict(
            "records"
        )


def test_odd_parquet_columns(cli, tmp_path, path):
    pa = peer("pyarrow")
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 2), "float32"))
    table = pa.table({"v": tensors, "t": pa.array([1234], pa.timestamp("ns")), "n": [2]})
    peer("pyarrow.parquet").write_table(table, source := tmp_path / "in.parquet")
    assert "neither 0 nor 1" in cli("convert", source, path, "--type", "n=bool").err
    assert "finer digits are lost" in cli("convert", source, path).err
    assert cli("head", "--json", path).json_lines == [{"v": [1, 1, 1, 1], "t": 1, "n": 2}]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_arrays_and_indented_objects(run, indent, monkeypatch):
    monkeypatch.setattr("rapidrec.convert._jsonl._BLOCK_LEN", 7)
    rows = [{"a": number * 1001, "b": "]" * number + "\u00e9\\"} for number in range(50)]
    assert run(json.dumps(rows, indent=indent), name="in.json") == (rows, "")
    assert run("".join(json.dumps(row, indent=indent) for row in rows), name="in.json") == (rows, "")


def test_a_lost_shape_is_reported(run):
    rows, messages = run(json.dumps({"a": np.arange(8).reshape(2, 2, 2).tolist()}), name="in.jsonl")
    assert rows == [{"a": list(range(8))}] and "'a'" in messages and "(2, 2, 2)" in messages


def test_parquet_types(cli, tmp_path, path):
    pa = peer("pyarrow")
    columns = {
        "price": pa.array([Decimal("19.99"), None], pa.decimal128(10, 2)),
        "prices": pa.array([[Decimal("0.07")], []], pa.list_(pa.decimal128(10, 2))),
        "count": pa.array([Decimal(2**60), Decimal(1)], pa.decimal128(38, 0)),
        "id": [2.0**53, float("nan")],
        "at": [{"x": {"y": 1}, "boxes": [{"w": 2}, {"w": 3}]}, None],
        "tags": pa.array([[("k", 5)], None], pa.map_(pa.string(), pa.int64())),
        "time": pa.array([1, None], pa.time32("ms")),
    }
    peer("pyarrow.parquet").write_table(pa.table(columns), tmp_path / "in.parquet")
    assert cli("convert", tmp_path / "in.parquet", path, "--type", "id=int64").err == ""
    first = {"price": 19.99, "prices": 0.07, "count": 2**60, "id": 2**53, "at/x/y": 1, "at/boxes/w": [2, 3]}
    first |= {"tags/key": "k", "tags/value": 5, "time": "00:00:00.001"}
    assert cli("head", "--json", path).json_lines == [first, {"count": 1, "prices": []}]
    assert cli("convert", tmp_path / "in.parquet", path, "--overwrite", "--column", "at/x/y").err == ""
    assert cli("head", "--json", path).json_lines == [{"at/x/y": 1}, {}]
    written = rr.parse(rr.serialize(pa.table({key: columns[key] for key in ("price", "at")})))
    assert list(written) == ["at/boxes/w", "at/x/y", "price"] and written["price"][0] == np.float32(19.99)


def test_long_decimals_are_announced(cli, tmp_path, path):
    source = saved("parquet", tmp_path, [Decimal("1234567890.0123456789")])
    assert "--type x=str" in cli("convert", source, path, "--type", "x=float64").err
    assert cli("convert", source, path, "--type", "x=str", "--overwrite").err == ""
    assert rr.Dataset(path)[0]["x"] == b"1234567890.0123456789"


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_standard_streams(kind, tmp_path, monkeypatch, capsysbinary):
    from rapidrec._cli import main

    def through(data, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert main(list(arguments)) == 0
        return capsysbinary.readouterr().out

    source = saved(kind, tmp_path, [1.5, 2.5])
    monkeypatch.chdir(tmp_path)
    records = through(source.read_bytes(), "convert", "-", "-", "--from", kind)
    again = through(through(records, "convert", "-", "-", "--to", kind), "convert", "-", "-", "--from", kind)
    assert gzip.decompress(through(again, "reshard", "-", "-", "--compression", "gzip", "--shuffle")) != b""
    assert through(again, "repair", "-", "-") == again == records
    assert rr.Dataset(io.BytesIO(records)).read()["x"].tolist() == [1.5, 2.5]
    assert [each.name for each in tmp_path.iterdir()] == [source.name]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_urls(kind, tmp_path, path):
    values = np.arange(30_000.0).tolist()
    source = saved(kind, tmp_path, values)
    with servers.http_server({f"/{source.name}": source.read_bytes()}) as server:
        getattr(convert, f"from_{kind}")(f"{server.url}/{source.name}?token=1", path)
    assert rr.Dataset(path).read()["x"].tolist() == values
