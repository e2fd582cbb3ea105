"""The ImageNet training recipe in each peer: random crop, resize, flip and normalise, on the CPU."""

import sys

import numpy as np

import peers
import rapidrec as rr
from peers import IMAGE_SIZE, Pass
from workloads import Workload

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
AREA, ASPECT = (0.08, 1.0), (3 / 4, 4 / 3)

# Importing PyTorch's GPU compiler after TensorFlow aborts the process, because each has its own LLVM.
sys.modules["triton"] = None


def tf_data(files: list[str], workload: Workload, threads: int) -> Pass:
    """It decodes only the crop. It does not antialias, and keeps the channels last, as its models do."""
    import tensorflow as tf

    spec = {"image": tf.io.FixedLenFeature((), tf.string), "label": tf.io.FixedLenFeature((), tf.int64)}
    scale, offset = np.float32(1 / (255 * np.array(STD))), np.float32(-np.divide(MEAN, STD))

    def prepare(record):
        row = tf.io.parse_single_example(record, spec)
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(row["image"]),
            tf.zeros((1, 0, 4)),
            min_object_covered=0,
            aspect_ratio_range=ASPECT,
            area_range=AREA,
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        crop = tf.io.decode_and_crop_jpeg(row["image"], tf.concat([start[:2], size[:2]], 0), channels=3)
        return tf.image.resize(tf.image.random_flip_left_right(crop), IMAGE_SIZE) * scale + offset, row[
            "label"
        ]

    options = tf.data.Options()
    options.threading.private_threadpool_size = threads
    dataset = tf.data.TFRecordDataset(files).map(prepare, threads).batch(workload.batch_size)
    dataset = dataset.prefetch(2).with_options(options)
    return lambda: sum(labels.shape[0] for _, labels in dataset)


class _Photos:
    def __init__(self, files: list[str]) -> None:
        import torch
        from torchvision.transforms import v2

        columns = rr.Dataset(files).read()
        self.images = [torch.frombuffer(bytearray(each), dtype=torch.uint8) for each in columns["image"]]
        self.labels = columns["label"].tolist()
        self.transform = v2.Compose(
            [
                v2.RandomResizedCrop(IMAGE_SIZE, AREA, ASPECT),
                v2.RandomHorizontalFlip(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize(MEAN, STD, inplace=True),
            ]
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[object, int]:
        from torchvision.io import decode_jpeg

        return self.transform(decode_jpeg(self.images[index], mode="RGB")), self.labels[index]


def torchvision(files: list[str], workload: Workload, threads: int) -> Pass:
    """With persistent workers, and transforms on uint8 tensors. The JPEGs are in memory already."""
    from torch.utils.data import DataLoader

    loader = DataLoader(_Photos(files), workload.batch_size, num_workers=threads, persistent_workers=True)
    return lambda: sum(len(labels) for _, labels in loader)


def dali(files: list[str], workload: Workload, threads: int) -> Pass:
    """It decodes only the crop. Its indexes are made beforehand, and it verifies no checksum."""
    from nvidia.dali import fn

    def prepare(row):
        crop = fn.decoders.image_random_crop(
            row["image"], device="cpu", random_area=AREA, random_aspect_ratio=ASPECT, num_attempts=10
        )
        mean, std = ([255 * value for value in each] for each in (MEAN, STD))
        resized = fn.resize(crop, size=IMAGE_SIZE)
        image = fn.crop_mirror_normalize(resized, mean=mean, std=std, mirror=fn.random.coin_flip())
        return row | {"image": image}

    return peers.dali(files, workload, threads, then=prepare)
