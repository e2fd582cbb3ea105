"""Prepares a folder in each format with TensorFlow Datasets, and pickles what it reads from them.

It is imported by a process of its own, because TFDS keeps global state.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

# TFDS would otherwise look for a prepared copy in its own bucket.
tfds.core.utils.gcs_utils._is_gcs_disabled = True
features, (root, *splits) = tfds.features, sys.argv[1:]
IMAGE = features.Image(shape=(2, 2, 3))


class Toy(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    pkg_dir_path = tfds.core.Path(root)

    def _info(self):
        described = {
            "id": np.int64,
            "label": features.ClassLabel(names=["a", "b"]),
            "image": IMAGE,
            "fixed": features.Sequence(
                {
                    "pair": features.Tensor(shape=(2,), dtype=np.int32),
                    "word": features.Text(),
                    "image": IMAGE,
                },
                length=3,
            ),
        }
        return self.dataset_info_from_configs(
            features=features.FeaturesDict(described), disable_shuffling=True
        )

    def _split_generators(self, _):
        return {"train": self._generate_examples(0, 250), "test": self._generate_examples(250, 257)}

    def _generate_examples(self, start, stop):
        for id in range(start, stop):
            image = np.full((2, 2, 3), id % 256, np.uint8)
            fixed = {
                "pair": np.arange(6, dtype=np.int32).reshape(3, 2) + id,
                "word": ["x", "é", str(id)],
                "image": [image] * 3,
            }
            yield id, {"id": id, "label": id % 2, "image": image, "fixed": fixed}


expected = {}
for file_format in ("tfrecord", "array_record"):
    builder = Toy(data_dir=Path(root, file_format), file_format=file_format)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(num_shards=4, try_download_gcs=False)
    )
    if file_format == "tfrecord":
        in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
        for split in splits:
            ids = builder.as_dataset(
                split, read_config=in_order, decoders=tfds.decode.PartialDecoding({"id"})
            )
            expected[split] = [int(row["id"]) for row in ids]
        expected["batch"] = next(
            iter(tfds.as_numpy(builder.as_dataset("test", batch_size=7, read_config=in_order)))
        )
Path(root, "expected.pickle").write_bytes(pickle.dumps(expected))
