"""Pixel batches of 224x224, beside tf.data on the same two cores."""

from functools import partial

import harness
import peers
import rapidrec as rr
from harness import CORES, print_header, print_row, rate
from workloads import EVERY_WORKLOAD

SIZE = peers.IMAGE_SIZE
# The peer of each workload, and our ways of reading it.
CONTESTS = {
    "photos": (
        peers.tf_data_images,
        {
            "exact": rr.Image(SIZE, resize="stretch"),
            "fast": rr.Image(SIZE, resize="stretch", fast=True),
        },
    ),
    "pixels": (peers.tf_data_pixels, {"raw": rr.Raw("uint8", (*SIZE, 3))}),
}


def read_pixels(name: str, way: str, times: int = 1) -> int:
    schema = {"image": CONTESTS[name][1][way], "label": rr.Fixed("int64")}
    dataset = rr.Dataset(harness.files_of(name) * times, schema, threads=CORES)
    return harness.count_rows(dataset.batches(EVERY_WORKLOAD[name].batch_size))


def peak_memory(name: str, way: str, times: int) -> float:
    return harness.peak_megabytes(partial(read_pixels, name, way, times))


def main() -> None:
    options = harness.arguments(__doc__, CONTESTS)
    print_header("Workload", "Images/s", "tf.data", "Ratio", "MB", "MB at 4x")
    for name in options.names:
        files, (peer, ways) = harness.files_of(name), CONTESTS[name]
        harness.warm(files)
        passes = {way: partial(read_pixels, name, way) for way in ways}
        passes["peer"] = peer(files, EVERY_WORKLOAD[name], CORES)
        rates = harness.median_rates(passes, options.rounds)
        for way in ways:
            calls = (f"peak_memory({name!r}, {way!r}, {times})" for times in (1, 4))
            memory = (f"{harness.in_fresh_process('images', call):.0f}" for call in calls)
            ratio = f"{rates[way] / rates['peer']:.2f}x"
            print_row(f"{name}, {way}", rate(rates[way]), rate(rates["peer"]), ratio, *memory)


if __name__ == "__main__":
    main()
