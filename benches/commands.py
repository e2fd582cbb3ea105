"""The command line: how soon it answers, and how fast it verifies, converts, splits, compares and queries."""

import csv
import io
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import harness
import rapidrec as rr
from harness import print_header, print_row, rate
from rapidrec import convert
from rapidrec._cli import main as rapidrec
from read import verify_only
from workloads import WORKLOADS
from write import MEMORY_FOLDER

PEER_ROWS = 10_000


def run_python(*arguments: str) -> int:
    # -E lets Python cache bytecode, as an installed package has it.
    subprocess.run([sys.executable, "-E", *arguments], stdout=subprocess.DEVNULL, check=True)
    return 1


def start(rounds: int) -> None:
    commands = {
        "python -c pass": ["-c", "pass"],
        "rapidrec --help": ["-m", "rapidrec", "--help"],
        "rapidrec head": ["-m", "rapidrec", "head", *harness.files_of("embeddings")],
    }
    passes = {name: partial(run_python, *arguments) for name, arguments in commands.items()}
    print_header("Command", "ms")
    for name, runs in harness.median_rates(passes, 2 * rounds).items():
        print_row(f"`{name}`", f"{1e3 / runs:.0f}")


def run_verify(files: list[str], records: int) -> int:
    with redirect_stdout(io.StringIO()):
        assert rapidrec(["verify", *files]) == 0
    return records


def verify(rounds: int) -> None:
    print_header("Workload", "`verify`", "Checksums only", "Ratio")
    for name in ("clicks", "embeddings"):
        files = harness.files_of(name) * 10
        passes = {
            "ours": partial(run_verify, files, WORKLOADS[name].records * 10),
            "limit": partial(verify_only, name, files),
        }
        ours, limit = harness.median_rates(passes, rounds).values()
        print_row(name, rate(ours), rate(limit), f"{ours / limit:.2f}x")


def clicks_csv(times: int) -> Path:
    path = harness.DATA / f"clicks-{times}.csv"
    if not path.exists():
        convert.to_csv(harness.files_of("clicks") * times, path)
    return path


def tensorflow_script(source: Path, destination: Path) -> int:
    """What tutorials write, given the type of each column."""
    import tensorflow as tf

    kinds = {key: kind for key, (kind, _) in WORKLOADS["clicks"].columns.items()}
    with open(source, newline="") as file, tf.io.TFRecordWriter(str(destination)) as writer:
        for _, row in zip(range(PEER_ROWS), csv.DictReader(file), strict=False):
            example = tf.train.Example()
            features = example.features.feature
            for key, cell in row.items():
                if kinds[key] == "int64":
                    features[key].int64_list.value.append(int(cell))
                elif kinds[key] == "float":
                    features[key].float_list.value.append(float(cell))
                else:
                    features[key].bytes_list.value.append(cell.encode())
            writer.write(example.SerializeToString())
    return PEER_ROWS


def convert_csv(source: Path, destination: Path) -> int:
    return convert.from_csv(source, destination, overwrite=True).records


def peak_memory(times: int) -> float:
    with tempfile.TemporaryDirectory(dir=harness.DATA) as folder:
        return harness.peak_megabytes(partial(convert_csv, clicks_csv(times), Path(folder, "out")))


def conversion(rounds: int) -> None:
    source, _ = clicks_csv(1), clicks_csv(10)
    with tempfile.TemporaryDirectory(dir=MEMORY_FOLDER) as folder:
        passes = {
            "ours": partial(convert_csv, source, Path(folder, "ours")),
            "peer": partial(tensorflow_script, source, Path(folder, "peer")),
        }
        ours, peer = harness.median_rates(passes, rounds).values()
        assert rr.infer_schema(Path(folder, "ours")) == rr.infer_schema(Path(folder, "peer"))
    memory = (f"{harness.in_fresh_process('commands', f'peak_memory({times})'):.0f}" for times in (1, 10))
    print_header("Workload", "`convert`, rows/s", "TensorFlow script", "Ratio", "MB", "MB at 10x")
    print_row("clicks as CSV", rate(ours), rate(peer), f"{ours / peer:.1f}x", *memory)


def run(records: int, *arguments: object) -> int:
    with redirect_stdout(io.StringIO()):
        assert rapidrec(list(map(str, arguments))) == 0
    return records


def day_commands(name: str, times: int, folder: str) -> dict[str, partial[int]]:
    """The commands that must stream, on a folder of links that repeats the workload."""
    (source := Path(folder, "source")).mkdir()
    for number, file in enumerate(harness.files_of(name) * times):
        (source / f"{number:05}.tfrecord").symlink_to(file)
    command, first = (
        partial(partial, run, WORKLOADS[name].records * times),
        next(iter(WORKLOADS[name].columns)),
    )
    return {
        "reshard": command("reshard", source, Path(folder, "all"), "--overwrite"),
        "split": command("split", source, "train=0.9", "test=0.1", "--to", folder, "--overwrite"),
        "diff": command("diff", source, source),
        "query": command("query", f'SELECT max("{first}") FROM records', source),
        "inspect": command("inspect", source, "--stats"),
    }


def command_memory(command: str, times: int) -> float:
    with tempfile.TemporaryDirectory(dir=harness.DATA) as folder:
        return harness.peak_megabytes(day_commands("clicks", times, folder)[command])


def splitting(rounds: int) -> None:
    print_header("Workload", "`reshard`, records/s", "`split`", "`diff`")
    for name in ("clicks", "embeddings"):
        with tempfile.TemporaryDirectory(dir=MEMORY_FOLDER) as folder:
            commands = day_commands(name, 3, folder)
            passes = {command: commands[command] for command in ("reshard", "split", "diff")}
            copied, *others = harness.median_rates(passes, rounds).values()
        print_row(name, rate(copied), *(f"{each / copied:.2f}x" for each in others))
    print_header("Command", "MB", "MB at 10x")
    for command in ("split", "diff", "query", "inspect"):
        calls = (f"command_memory({command!r}, {times})" for times in (2, 20))
        print_row(f"`{command}`", *(f"{harness.in_fresh_process('commands', call):.0f}" for call in calls))


def scans(rounds: int) -> None:
    """Each pass makes its dataset and infers its schema, as a command must."""
    files, records = harness.files_of("clicks") * 10, WORKLOADS["clicks"].records * 10
    keys = list(WORKLOADS["clicks"].columns)
    print_header("Columns of clicks", "`to_arrow`, records/s", "`to_polars`", "`query`")
    for chosen in ([keys[0], keys[1]], [keys[0], keys[-2], keys[-1]], keys):
        sql = "SELECT " + ", ".join(f'max("{key}")' for key in chosen) + " FROM records"
        passes = {
            "arrow": lambda chosen=chosen: len(rr.Dataset(files, columns=chosen).to_arrow()),
            "polars": lambda chosen=chosen: len(rr.Dataset(files).to_polars().select(chosen).collect()),
            "query": partial(run, records, "query", sql, *files),
        }
        arrow, *others = harness.median_rates(passes, rounds).values()
        print_row(str(len(chosen)), rate(arrow), *(f"{each / arrow:.2f}x" for each in others))


if __name__ == "__main__":
    parts = {"start": start, "verify": verify, "convert": conversion, "split": splitting, "query": scans}
    options = harness.arguments(__doc__, parts)
    for part in options.names:
        parts[part](options.rounds)
