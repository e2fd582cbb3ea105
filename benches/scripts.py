"""TensorFlow scripts on the clicks workload, under TensorFlow and under `rapidrec.compat`."""

from functools import partial
from typing import Any

import harness
import peers
from harness import CORES, print_header, print_row, rate
from rapidrec import compat
from workloads import WORKLOADS

CLICKS = WORKLOADS["clicks"]


def features(tf: Any) -> dict[str, Any]:
    dtypes = {"int64": tf.int64, "float": tf.float32}
    return {key: tf.io.FixedLenFeature(shape, dtypes[kind]) for key, (kind, shape) in CLICKS.columns.items()}


def batch_then_parse(tf: Any, files: list[str]) -> int:
    parse = partial(tf.io.parse_example, features=features(tf))
    records = tf.data.TFRecordDataset(files).batch(CLICKS.batch_size)
    return harness.count_rows(records.map(parse, CORES).prefetch(2))


def parse_each(tf: Any, files: list[str], batched: bool) -> int:
    spec = features(tf)
    rows = tf.data.TFRecordDataset(files[:1]).map(
        lambda record: tf.io.parse_single_example(record, spec), CORES
    )
    if batched:
        return harness.count_rows(rows.batch(CLICKS.batch_size).prefetch(2))
    return sum(1 for _ in rows.take(10_000))


def main() -> None:
    import tensorflow

    files = harness.files_of("clicks")
    scripts = {
        "batch-parse": (partial(batch_then_parse, compat, files), peers.tf_data(files, CLICKS, CORES)),
        "parse-batch": (partial(parse_each, compat, files, True), peers.tf_tutorial(files, CLICKS, CORES)),
        "parse-iterate": tuple(partial(parse_each, tf, files, False) for tf in (compat, tensorflow)),
    }
    options = harness.arguments(__doc__, scripts)
    harness.warm(files)
    print_header("Script", "rapidrec.compat", "TensorFlow", "Ratio")
    for name in options.names:
        ours, theirs = harness.median_rates(
            dict(zip("ab", scripts[name], strict=True)), options.rounds
        ).values()
        print_row(name, rate(ours), rate(theirs), f"{ours / theirs:.1f}x")


if __name__ == "__main__":
    main()
