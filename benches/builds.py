"""This build beside another one of rapidrec, to show whether a change has slowed anything.

Install the other with `pip install --no-deps --target FOLDER ...`, and name the folder in $OTHER_BUILD.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from subprocess import PIPE

import numpy as np

import harness
import rapidrec as rr
from harness import CORES, print_header, print_row, rate
from real_files import REAL_FILES
from workloads import EVERY_WORKLOAD

INT32_TOKENS = rr.Fixed("int32", (512,))


def dataset_of(name: str, **specs: object) -> rr.Dataset:
    schema = harness.schema_of(harness.workload_of(name)) | specs
    return rr.Dataset(harness.files_of(name), schema, threads=CORES)


def reading(name: str, batch_size: int | None = None, **options: object) -> Callable[[], int]:
    size = batch_size or harness.workload_of(name).batch_size
    return lambda: harness.count_rows(dataset_of(name).batches(size, **options))


def reading_as(name: str, **specs: object) -> Callable[[], int]:
    return lambda: harness.count_rows(dataset_of(name, **specs).batches(harness.workload_of(name).batch_size))


def inferred(name: str, columns: list[str] | None = None) -> Callable[[], int]:
    dataset = rr.Dataset(harness.files_of(name), columns=columns, threads=CORES)
    return lambda: harness.count_rows(dataset.batches(harness.workload_of(name).batch_size))


def images(name: str, spec: object, batches: int) -> Callable[[], int]:
    return lambda: harness.count_rows(itertools.islice(dataset_of(name, image=spec).batches(64), batches))


def rows(name: str) -> Callable[[], int]:
    return lambda: sum(1 for _ in itertools.islice(dataset_of(name), 20_000))


def random_rows(name: str) -> Callable[[], int]:
    dataset = dataset_of(name)
    chosen = np.random.default_rng(0).integers(len(dataset), size=2000)
    return lambda: len([dataset[row] for row in chosen])


def writing(name: str, as_rows: bool) -> Callable[[], int]:
    dataset = dataset_of(name).select(slice(20_000 if as_rows else 100_000))
    data = list(iter(dataset)) if as_rows else dataset.read()

    def write() -> int:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            rr.write(Path(folder, "data"), data, threads=CORES)
        return len(dataset)

    return write


CASES: dict[str, Callable[[], Callable[[], int]]] = {
    **{name: partial(reading, name) for name in EVERY_WORKLOAD if name != "pixels"},
    **{name: partial(reading, name) for name in REAL_FILES},
    "tokens-int32": partial(reading_as, "tokens", input_ids=INT32_TOKENS, attention_mask=INT32_TOKENS),
    "taxi-inferred": partial(inferred, "taxi"),
    "3-of-40": partial(inferred, "clicks-mixed", ["label", "dense_3", "category_20"]),
    "shuffled": partial(reading, "clicks-mixed", shuffle=True),
    "shuffled-gzip": partial(reading, "clicks-gzip", shuffle=True),
    "rank-on-gzip": partial(reading, "clicks-gzip", rank=0, world_size=2, remainder="drop"),
    "batches-of-32": partial(reading, "clicks", 32),
    "transform": partial(reading, "clicks", 512, transform=dict),
    "jpeg": partial(images, "photos", rr.Image(224, resize="stretch"), 8),
    "random-crop": partial(images, "photos", rr.Image(224, resize="random_crop", random_flip=True), 16),
    "raw": partial(images, "pixels", rr.Raw("uint8", (224, 224, 3)), 50),
    "rows": partial(rows, "tokens"),
    "dataset[i]": partial(random_rows, "clicks"),
    "write-columns": partial(writing, "clicks", False),
    "write-rows": partial(writing, "clicks", True),
}


def serve(name: str) -> None:
    """Runs one pass for each line of input, and prints its number of rows."""
    one_pass = CASES[name]()
    for _ in sys.stdin:
        print(one_pass(), flush=True)


def ask(server: subprocess.Popen[str]) -> int:
    print(file=server.stdin, flush=True)
    return int(server.stdout.readline())


def main() -> None:
    options = harness.arguments(__doc__, CASES)
    print_header("Case", "This build", "The other", "Ratio")
    ratios = {}
    for name in options.names:
        command = [sys.executable, "-c", f"import builds; builds.serve({name!r})"]
        start = partial(
            subprocess.Popen, command, cwd=Path(__file__).parent, text=True, stdin=PIPE, stdout=PIPE
        )
        other = {"PYTHONPATH": os.path.abspath(os.environ["OTHER_BUILD"])}
        with start() as ours, start(env=os.environ | other) as theirs:
            passes = {"ours": partial(ask, ours), "theirs": partial(ask, theirs)}
            rates = harness.median_rates(passes, options.rounds)
        ratios[name] = rates["ours"] / rates["theirs"]
        print_row(name, rate(rates["ours"]), rate(rates["theirs"]), f"{ratios[name]:.2f}")
    harness.print_means(ratios)


if __name__ == "__main__":
    main()
