"""Workloads of real records: a small public file of the corpus, repeated to about 128 MB.

Repetition helps the branch predictor of every reader alike.
"""

import os
from pathlib import Path

import rapidrec as rr
from workloads import SHARDS, Workload

CORPUS = Path(os.environ.get("RAPIDREC_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))
REAL_FILES = {
    "taxi": "tensorflow__tfx/data_tfrecord-00000-of-00012.gz",
    "taxi-ids": "tensorflow__tfx/transformed_examples-00000-of-00001.gz",
    "bert": "vincentcheny__distributed-bert/tf_examples.tfrecord",
    "search": "linkedin__detext/test.tfrecord",
    "ranking": "linkedin__gdmix/test.tfrecord",
    "sessions": "tensorflow__tfx/data_tfrecord_eval.gz",
}
TOTAL_BYTES = 128 << 20
BATCH_SIZE = 1024
KINDS = {"int64": "int64", "float32": "float", "bytes": "bytes"}


def write(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (sample,) = rr.write(folder / "sample", rr.Dataset(CORPUS / "files" / REAL_FILES[name]).records())
    content = Path(sample).read_bytes()
    Path(sample).unlink()
    for shard in range(SHARDS):
        (folder / f"part-{shard:05}.tfrecord").write_bytes(
            content * (TOTAL_BYTES // SHARDS // len(content) + 1)
        )


def workload_of(name: str, files: list[str]) -> Workload:
    """Every feature is read. One that may be missing is read as a list, since tf.data has no other way."""
    columns, steps = {}, {}
    for key, spec in rr.Dataset(CORPUS / "files" / REAL_FILES[name]).schema.items():
        inner = spec.spec if isinstance(spec, (rr.Nullable, rr.Steps)) else spec
        if isinstance(spec, rr.Steps):
            steps[key] = KINDS[inner.dtype], inner.shape
        else:
            columns[key] = KINDS[inner.dtype], spec.shape if isinstance(spec, rr.Fixed) else None
    return Workload(len(rr.Dataset(files)), BATCH_SIZE, lambda _: iter(()), columns, steps)
