"""The same scripts, under TensorFlow and under `rapidrec.compat`."""

import functools
import gc
import io
import itertools
import re

import numpy as np
import pytest
from comparison import plain

import rapidrec as rr
from conftest import peer
from rapidrec import compat
from support import ROOT, eventually, example, feature_lists, python, save, worker_threads

SCRIPTS = []


def script(function):
    SCRIPTS.append(function)
    return function


def write_pets(tf, path, options=None, rows=11):
    def feature(value):
        if isinstance(value, type(tf.constant(0))):
            value = value.numpy()
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))

    with tf.io.TFRecordWriter(str(path), options) as writer:
        for number in range(rows):
            grid = np.arange(6, dtype=np.float32).reshape(2, 3) * number
            features = {
                "id": tf.train.Feature(int64_list=tf.train.Int64List(value=[number])),
                "scores": tf.train.Feature(float_list=tf.train.FloatList(value=[0.5] * (number % 4))),
                "name": feature(tf.constant(f"pet {number}\0")),
                "raw": feature(grid.tobytes()),
                "tensor": feature(tf.io.serialize_tensor(grid)),
            }
            writer.write(tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString())
    return str(path)


def pet_features(tf):
    return {
        "id": tf.io.FixedLenFeature([], tf.int64),
        "name": tf.io.FixedLenFeature([], tf.string),
        "age": tf.io.FixedLenFeature([2], tf.float32, default_value=[1.0, 2.0]),
        "scores": tf.io.VarLenFeature(tf.float32),
        "ragged": tf.io.RaggedFeature(tf.string, value_key="raw"),
    }


def pet_ids(tf, folder):
    records = tf.data.TFRecordDataset(write_pets(tf, folder / "pets"))
    return records.map(lambda record: tf.io.parse_single_example(record, pet_features(tf))["id"])


@script
def parse_then_batch(tf, folder):
    records = tf.data.TFRecordDataset([write_pets(tf, folder / "pets", "GZIP")], compression_type="GZIP")
    rows = records.map(lambda record: tf.io.parse_single_example(record, pet_features(tf)), tf.data.AUTOTUNE)
    return [list(rows), list(rows.batch(4).prefetch(tf.data.AUTOTUNE)), list(rows.repeat(15).batch(70, True))]


@script
def batch_then_parse(tf, folder):
    options = tf.io.TFRecordOptions(compression_type="ZLIB", compression_level=1)
    records = tf.data.TFRecordDataset(write_pets(tf, folder / "pets", options), "ZLIB")
    features = pet_features(tf) | {"scores": tf.io.FixedLenSequenceFeature([], tf.float32, True, -1.0)}
    return list(records.batch(4).map(lambda batch: tf.io.parse_example(batch, features)))


@script
def arrays_in_bytes(tf, folder):
    def parse(record):
        strings = dict.fromkeys(["raw", "tensor", "name"], tf.io.FixedLenFeature([], tf.string))
        row = tf.io.parse_single_example(record, strings | {"scores": tf.io.VarLenFeature(tf.float32)})
        grid = tf.reshape(tf.io.decode_raw(row["raw"], tf.float32), [-1, 3])
        total = tf.cast(grid, tf.int32) + tf.cast(tf.io.parse_tensor(row["tensor"], tf.float32), tf.int32)
        return total, {"name": row["name"], "scores": tf.sparse.to_dense(row["scores"])}

    rows = tf.data.TFRecordDataset(write_pets(tf, folder / "pets")).map(parse)
    names = rows.map(lambda total, rest: (total * 2, rest["name"])).batch(3)
    return [list(rows), list(rows.as_numpy_iterator()), list(names), list(names.as_numpy_iterator())]


@script
def choosing_elements(tf, folder):
    ids = pet_ids(tf, folder)
    pipelines = [
        ids.filter(lambda number: number % 3 == 0),
        ids.skip(2).take(5).repeat(2).batch(3),
        ids.shard(3, 1),
        ids.repeat().take(25),
        ids.take(-1),
        ids.skip(-1),
        ids.take(0).repeat(),
        ids.batch(2, drop_remainder=True).batch(2),
    ]
    return [list(pipeline) for pipeline in pipelines * 2]


@script
def several_files(tf, folder):
    for number, rows in enumerate([3, 0, 5, 1, 2]):
        write_pets(tf, folder / f"part-{number}", rows=rows)
    files, spec = sorted(tf.io.gfile.glob(str(folder / "part-*"))), {"id": pet_features(tf)["id"]}
    return [
        tf.io.parse_example(
            next(iter(tf.data.TFRecordDataset(files, num_parallel_reads=reads).batch(99))), spec
        )
        for reads in (None, 2, 3)
    ]


@script
def sequences(tf, folder):
    records = [
        example(id=n) + feature_lists(xy=[[1.0, 2.0]] * n, words=[[b"a"] * (n + 1), [b"b"]]) for n in range(3)
    ]
    context = {"id": tf.io.FixedLenFeature([], tf.int64)}
    lists = {"xy": tf.io.FixedLenSequenceFeature([2], tf.float32), "words": tf.io.VarLenFeature(tf.string)}
    dataset = tf.data.TFRecordDataset(str(save(folder / "clips", *records)))
    singly = dataset.map(lambda record: tf.io.parse_single_sequence_example(record, context, lists))
    return [list(singly), tf.io.parse_sequence_example(records, context, lists)]


@script
def tensors(tf, folder):
    grid, words = tf.constant([[1, 2], [3, 4]]), tf.constant(["a", "é"])
    return [
        [grid[0], grid[0][1], grid[:, 1] * 2, grid + grid, grid / 2, grid > 2, -grid[0, 0], [*grid[1]]],
        [words[1], words[1].numpy(), [word.numpy() for word in words], words == "a"],
        [tf.constant(1.5), tf.constant(2**40), tf.constant(True), tf.constant(7, tf.uint8, (2, 2))],
        [tf.cast(tf.constant([0, 255], tf.uint8), tf.float32) / 255.0, tf.cast([1.9, -1.9], tf.int64)],
        [grid.shape.as_list(), grid.dtype == tf.int32, int(grid[0, 0]), np.asarray(grid).sum()],
        [tf.io.serialize_tensor(grid), tf.io.parse_tensor(tf.io.serialize_tensor(words), tf.string)],
    ]


def encoded_image(kind, mode="RGB"):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    peer("PIL.Image").fromarray(pixels).resize((40, 30)).convert(mode).save(encoded := io.BytesIO(), kind)
    return encoded.getvalue()


@script
def images(tf, folder):
    (path := folder / "image.png").write_bytes(encoded_image("PNG", "RGBA"))
    png = tf.io.read_file(str(path))
    return [
        [tf.io.decode_png(png), tf.image.decode_png(png, channels=3), tf.image.decode_image(png)],
        tf.image.decode_jpeg(encoded_image("JPEG"), channels=3, dct_method="INTEGER_ACCURATE"),
        tf.io.decode_jpeg(encoded_image("JPEG", "L"), dct_method="INTEGER_ACCURATE"),
        tf.image.resize(tf.io.decode_png(png), (7, 90), "nearest"),
    ]


@pytest.mark.parametrize("run", SCRIPTS)
def test_a_script_gives_the_same(run, tf, tmp_path):
    assert plain(run(compat, tmp_path)) == plain(run(tf, tmp_path))


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos3", "lanczos5"])
def test_resize(method, tf):
    images = np.random.default_rng(0).integers(0, 256, (2, 19, 30, 3), np.uint8)
    for size, keep, antialias in itertools.product([(8, 8), (40, 23)], [False, True], [False, True]):
        ours, theirs = (module.image.resize(images, size, method, keep, antialias) for module in (compat, tf))
        assert ours.dtype == np.float32
        # TensorFlow looks bicubic weights up in a table of 1024 steps.
        np.testing.assert_allclose(ours, theirs, atol=0.5 if method == "bicubic" else 0.01)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_tensorflow_reads_what_is_written(compression, tf, path):
    with compat.io.TFRecordWriter(path, compression) as writer:
        writer.write(b"first")
        writer.flush()
        assert next(rr.Dataset(path).records()) == b"first"
        writer.write(compat.constant(b""))
    assert list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator()) == [b"first", b""]
    with pytest.raises(ValueError, match="closed"):
        writer.write(b"late")


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_a_writer_that_is_never_closed_replaces_the_file_and_keeps_its_rows(compression, path):
    save(path, b"old")
    code = """
        from rapidrec import compat as tf
        writer = tf.io.TFRecordWriter(sys.argv[1], sys.argv[2])
        writer.write(b"one")
        if os.fork() == 0:
            sys.exit()
        os.wait()
        writer.write(b"two")
        assert "tensorflow" not in sys.modules
    """
    python(code, path, compression)
    assert list(rr.Dataset(path).records()) == [b"one", b"two"]


def test_shuffle(tmp_path):
    ids = pet_ids(compat, tmp_path)
    shuffled, fixed = ids.shuffle(20, seed=1), ids.shuffle(20, reshuffle_each_iteration=False)
    first, second = (list(shuffled.as_numpy_iterator()) for _ in range(2))
    assert first != second and sorted(first) == sorted(second) == list(range(11))
    assert list(ids.shuffle(20, seed=1).as_numpy_iterator()) == first
    assert list(fixed.as_numpy_iterator()) == list(fixed.as_numpy_iterator())
    assert all(number < place + 3 for place, number in enumerate(ids.shuffle(3)))


def test_a_bad_record_fails_only_when_it_is_reached(path):
    records = compat.data.TFRecordDataset(save(path, example(id=0), example(id=1), example(), example(id=3)))
    features = {"id": compat.io.FixedLenFeature([], compat.int64)}
    rows = iter(records.map(lambda record: compat.io.parse_single_example(record, features)).prefetch(2))
    assert [next(rows)["id"], next(rows)["id"]] == [0, 1]
    with pytest.raises(rr.SchemaError, match="'id'"):
        next(rows)


def test_features_that_change_between_calls_are_noticed():
    features = {"a": compat.io.FixedLenFeature([], compat.int64, default_value=1)}
    assert compat.io.parse_single_example(example(), features)["a"] == 1
    features["a"] = compat.io.FixedLenFeature([], compat.int64, default_value=2)
    assert compat.io.parse_single_example(example(), features)["a"] == 2


def test_an_abandoned_pipeline_frees_its_threads(path):
    rr.write(path, {"x": np.zeros((50_000, 100), np.float32)})
    next(iter(compat.data.TFRecordDataset(path).repeat().batch(8).prefetch(2)))
    gc.collect()
    assert eventually(lambda: worker_threads() == 0)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("Session", "no graph mode"),
        ("compat.v1.placeholder", "no graph mode"),
        ("train.Coordinator", "no graph mode"),
        ("einsum", "use NumPy"),
        ("io.parse_exampel", "Did you mean 'parse_example'"),
        ("keras.layers", "To train"),
        ("data.TFRecordDataset([]).element_spec", "first element"),
    ],
)
def test_other_names_say_what_to_use(name, advice):
    with pytest.raises(AttributeError, match=advice):
        eval(f"tf.{name}", {"tf": compat})


def names_in(module, owner="tf"):
    for name in module.__all__:
        yield f"{owner}.{name}"
        if isinstance(inner := getattr(module, name), type(compat)):
            yield from names_in(inner, f"{owner}.{name}")


def test_every_name_is_tensorflows_and_is_listed(tf):
    def is_in(module, name):
        return (
            functools.reduce(lambda owner, part: getattr(owner, part, False), name.split(".")[1:], module)
            is not False
        )

    names, page = list(names_in(compat)), (ROOT / "docs/tensorflow.md").read_text()
    # TensorFlow 2 has dropped tf.contrib.
    others = [
        name for name in names if not (is_in(tf, name) or is_in(tf.compat.v1, name) or ".contrib" in name)
    ]
    assert others == []
    assert [name for name in names if not re.search(rf"[`.]{name.rpartition('.')[2]}\b", page)] == []


@pytest.mark.parametrize("odd_from", [3, 64])
def test_tensors_of_two_shapes_cannot_be_batched(odd_from, tmp_path):
    records = compat.data.TFRecordDataset(save(tmp_path / "uneven", *[b"a"] * odd_from, b"bc"))
    with pytest.raises(rr.SchemaError, match=r"\(1,\) and \(2,\) cannot be batched"):
        list(records.map(lambda record: compat.io.decode_raw(record, compat.uint8)).batch(100))
