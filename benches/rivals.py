"""Every other reader that we could run, on the same two cores. It also draws docs/rivals.svg."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import harness
import peers
from harness import CORES, print_header, print_row, rate
from read import read_batches
from workloads import WORKLOADS, Workload

ROOT = Path(__file__).parents[1]


def _tfrecord_pass(files: list[str], workload: Workload, threads: int) -> int:
    return peers.tfrecord_package(files, workload, threads)()


def tfrecord_apart(files: list[str], workload: Workload, threads: int) -> peers.Pass:
    """In a process of its own, because it and TensorFlow cannot both be imported."""
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    return lambda: process.submit(_tfrecord_pass, files, workload, threads).result()


RIVALS = {
    "tf.data, tuned": peers.tf_data,
    "tf.data, tutorial": peers.tf_tutorial,
    "tfx-bsl": peers.tfx_bsl,
    "DALI": peers.dali,
    "tfrecord": tfrecord_apart,
}
NAMES = ["clicks", "wide", "tokens", "embeddings", "photos"]


def draw(table: dict[str, dict[str, float]]) -> None:
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "font.size": 9}
    figure, panels = pyplot.subplots(1, len(table), figsize=(10, 2.3), sharey=True, layout="constrained")
    for panel, (name, rates) in zip(panels, table.items(), strict=True):
        bars = panel.barh(list(rates), list(rates.values()), color=["#1f6fb5"] + ["#9aa3ad"] * len(RIVALS))
        panel.bar_label(bars, list(map(rate, rates.values())), padding=3)
        panel.set(title=name, xticks=[], xlim=(0, 1.5 * max(rates.values())))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(length=0)
    panels[0].invert_yaxis()
    figure.supxlabel("Records a second on two cores. Each panel has its own scale.", fontsize=9)
    figure.savefig(ROOT / "docs/rivals.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    options = harness.arguments(__doc__, NAMES)
    print_header("Workload", "rapidrec", *RIVALS)
    table = {}
    for name in options.names:
        harness.warm(files := harness.files_of(name))
        passes = {rival: prepare(files, WORKLOADS[name], CORES) for rival, prepare in RIVALS.items()}
        passes = {"rapidrec": partial(read_batches, name, files, CORES)} | passes
        table[name] = harness.median_rates(passes, options.rounds)
        print_row(name, *map(rate, table[name].values()))
    if list(table) == NAMES:
        draw(table)


if __name__ == "__main__":
    main()
