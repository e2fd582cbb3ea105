"""Pixel batches of 224x224, beside the tuned peers on the same two cores."""

from functools import partial

import harness
import image_peers
import peers
import rapidrec as rr
from harness import CORES, print_header, print_row, rate
from workloads import EVERY_WORKLOAD

SIZE = peers.IMAGE_SIZE
CROP = partial(rr.Image, SIZE, resize="random_crop", random_flip=True)
NORMALIZED = {"layout": "CHW", "mean": image_peers.MEAN, "std": image_peers.STD}
# The workload, our ways of reading it, and the peers. The first way is the one that ratios refer to.
CONTESTS = {
    "recipe": (
        "photos",
        {
            "float32 CHW": CROP(**NORMALIZED),
            "uint8 HWC": CROP(),
            "float32 CHW, fast": CROP(**NORMALIZED, fast=True),
        },
        {"torchvision": image_peers.torchvision, "tf.data": image_peers.tf_data, "DALI": image_peers.dali},
    ),
    "stretch": (
        "photos",
        {"exact": rr.Image(SIZE, resize="stretch"), "fast": rr.Image(SIZE, resize="stretch", fast=True)},
        {"tf.data": peers.tf_data_images},
    ),
    "pixels": ("pixels", {"raw": rr.Raw("uint8", (*SIZE, 3))}, {"tf.data": peers.tf_data_pixels}),
}


def read_pixels(contest: str, way: str, times: int = 1) -> int:
    name, ways, _ = CONTESTS[contest]
    schema = {"image": ways[way], "label": rr.Fixed("int64")}
    dataset = rr.Dataset(harness.files_of(name) * times, schema, threads=CORES)
    return harness.count_rows(dataset.batches(EVERY_WORKLOAD[name].batch_size))


def peak_memory(contest: str, way: str, times: int) -> float:
    return harness.peak_megabytes(partial(read_pixels, contest, way, times))


def main() -> None:
    options = harness.arguments(__doc__, CONTESTS)
    for contest in options.names:
        name, ways, rivals = CONTESTS[contest]
        harness.warm(files := harness.files_of(name))
        passes = {way: partial(read_pixels, contest, way) for way in ways}
        passes |= {peer: prepare(files, EVERY_WORKLOAD[name], CORES) for peer, prepare in rivals.items()}
        rates = harness.median_rates(passes, options.rounds)
        print_header(contest, "Images a second", "The first, relative to it", "MB", "MB at 4x")
        for way, value in rates.items():
            calls = [f"peak_memory({contest!r}, {way!r}, {times})" for times in (1, 4) if way in ways]
            memory = [f"{harness.in_fresh_process('images', call):.0f}" for call in calls] or ["", ""]
            print_row(way, rate(value), f"{rates[next(iter(ways))] / value:.2f}x", *memory)


if __name__ == "__main__":
    main()
