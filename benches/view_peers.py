"""tf.data and grain, mixing packed sources and cutting episodes into steps, each in its fastest way.

They are streams, so each call that is returned takes some more batches from one endless iterator. Starting
workers and filling shuffle buffers is therefore not timed.
"""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import rapidrec as rr
from peers import Pass

ROW, BATCH, WEIGHTS = 2048, 32, [7, 3]
IMAGE, ACTION = "steps/image", "steps/action"
SIDE, ACTIONS, STEP_BATCH = 256, 16, 32


def _timed(batches: Iterable[dict], count: int, items: int) -> Pass:
    iterator = iter(batches)
    return lambda: sum(items for _ in itertools.islice(iterator, count))


def _with_threads(dataset, threads: int):
    import tensorflow as tf

    options = tf.data.Options()
    options.threading.private_threadpool_size = threads
    return dataset.prefetch(2).with_options(options)


def tf_data_mix(sources: list[list[str]], threads: int) -> Pass:
    """Parses and joins 256 documents at once, and cuts the result with `rebatch`."""
    import tensorflow as tf

    def joined(records):
        tokens = tf.io.parse_example(records, {"tokens": tf.io.RaggedFeature(tf.int64)})["tokens"]
        tokens = tf.concat([tf.cast(tokens, tf.int32), tf.ones((tokens.nrows(), 1), tf.int32)], 1)
        return tokens.flat_values, tf.ragged.range(tf.cast(tokens.row_lengths(), tf.int32)).flat_values

    def packed(files):
        records = tf.data.TFRecordDataset(files, buffer_size=1 << 20).repeat().shuffle(10_000)
        return records.batch(256).map(joined, threads).rebatch(ROW, drop_remainder=True)

    def with_segments(tokens, positions):
        later_starts = tf.cast(positions[:, 1:] == 0, tf.int32)
        segments = 1 + tf.pad(tf.cumsum(later_starts, 1), [[0, 0], [1, 0]])
        return {"tokens": tokens, "positions": positions, "segment_ids": segments}

    mixed = tf.data.Dataset.sample_from_datasets(list(map(packed, sources)), np.float32(WEIGHTS))
    return _timed(_with_threads(mixed.batch(BATCH).map(with_segments, threads), threads), 200, BATCH * ROW)


def _tokens_of(record: bytes) -> dict[str, np.ndarray]:
    return {"tokens": np.frombuffer(record, np.int32)}


def grain_mix(sources: list[list[str]], workers: int) -> Pass:
    """grain shuffles only ArrayRecord files, so it gets those, with raw tokens that need no parsing."""
    import grain
    from absl import flags
    from array_record.python.array_record_module import ArrayRecordWriter

    def packed(files):
        if not (path := Path(files[0]).parent.with_suffix(".array_record")).exists():
            writer = ArrayRecordWriter(str(path), "group_size:1,uncompressed")
            for row in rr.Dataset(files):
                writer.write(np.append(row["tokens"], 1).astype(np.int32).tobytes())
            writer.close()
        documents = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(path)).shuffle(0).repeat()
        stream = documents.map(_tokens_of).to_iter_dataset(grain.ReadOptions(0, 0))
        return grain.experimental.ConcatThenSplitIterDataset(stream, length_struct={"tokens": ROW})

    flags.FLAGS.mark_as_parsed()
    batches = grain.IterDataset.mix(list(map(packed, sources)), WEIGHTS).batch(BATCH)
    return _timed(batches.mp_prefetch(grain.MultiprocessingOptions(workers)), 40, BATCH * ROW)


def tf_data_steps(files: list[str], threads: int, decodes_late: bool) -> Pass:
    """TFDS decodes each episode first, so its shuffle buffer holds pixels and must be small."""
    import tensorflow as tf

    def decoded(images):
        return tf.map_fn(lambda each: tf.io.decode_jpeg(each, 3), images, fn_output_signature=tf.uint8)

    def windows(record):
        spec = {IMAGE: tf.io.RaggedFeature(tf.string), ACTION: tf.io.RaggedFeature(tf.float32)}
        episode = tf.io.parse_single_example(record, spec)
        images, last = episode[IMAGE], tf.shape(episode[IMAGE])[0] - 1

        def window(values, offsets):
            steps = tf.range(last + 1)[:, None] + offsets
            return tf.gather(values, tf.clip_by_value(steps, 0, last)), (steps >= 0) & (steps <= last)

        actions = window(tf.reshape(episode[ACTION], (-1, 7)), tf.range(ACTIONS))
        return *window(images if decodes_late else decoded(images), [-1, 0]), *actions

    def decode_row(images, *rest):
        return tf.stack([tf.io.decode_jpeg(images[each], 3) for each in (0, 1)]), *rest

    rows = tf.data.TFRecordDataset(files, buffer_size=1 << 20).repeat().map(windows, threads).unbatch()
    rows = rows.shuffle(8000).map(decode_row, threads) if decodes_late else rows.shuffle(1000)
    return _timed(_with_threads(rows.batch(STEP_BATCH), threads), 60, STEP_BATCH)
