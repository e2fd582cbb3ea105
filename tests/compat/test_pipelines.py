"""Datasets give TensorFlow's elements in TensorFlow's order."""
# ruff: noqa: B023, E501

import argparse
import functools
import gzip
import pickle

import numpy as np
import pytest
from comparison import plain

import rapidrec as rr
import servers
from rapidrec import compat
from support import example, flipped, framed, python, save, until_error

PIPELINES = """
D.from_tensor_slices(({"a": [1, 2], "b": np.eye(2)}, ["x", "y"], np.array([True, False])))
D.from_tensor_slices(tf.ragged.constant([[1], [2, 3]]))
D.from_tensors((1.5, [1, 2])).repeat(2).enumerate(5)
D.from_generator(lambda n: ((k, [k] * k) for k in range(n)), (tf.int64, tf.float32), ((), [None]), args=[3])
D.from_generator(lambda: iter([{"a": "x"}]), output_signature={"a": tf.TensorSpec((), tf.string)})
D.range(9, 2, -3).concatenate(D.range(2)).cache().repeat(2)
D.range(3, output_type=tf.float32).with_options(tf.data.Options()).apply(lambda each: each.skip(1))
D.zip((D.range(5), {"a": D.range(3).repeat(), "b": D.range(4)}))
D.zip(D.range(5), D.range(2))
D.range(4).flat_map(D.range)
D.range(7).interleave(lambda n: D.from_tensors(n).repeat(n % 4), 3)
D.range(9).interleave(lambda n: D.from_tensors(n).repeat(n * 5 % 7), 4, 2, tf.data.AUTOTUNE)
D.range(3).interleave(lambda n: D.range(n * 10, n * 10 + 4), 5, 3)
D.range(6).apply(tf.data.experimental.parallel_interleave(lambda n: D.from_tensors(n).repeat(n % 4 + 1), 2))
D.range(7).apply(tf.data.experimental.map_and_batch(lambda n: n * 2, 3, drop_remainder=True))
lists.padded_batch(3)
lists.padded_batch(2, [6], tf.constant(-1, tf.int64), True)
lists.map(lambda x: (x, {"s": tf.fill(tf.shape(x), "a"), "n": tf.size(x)})).padded_batch(4, ([None], {"s": [-1], "n": []}))
lists.map(lambda x: (tf.ones([tf.size(x), 5 - tf.size(x)]), tf.size(x))).padded_batch(4, padding_values=(0.5, 0))
lists.map(lambda x: {"x": x, "n": tf.size(x), "wide": tf.ones([tf.size(x), 2])}).ragged_batch(3)
lists.apply(tf.data.experimental.dense_to_ragged_batch(2)).apply(tf.data.experimental.unbatch())
D.range(5).batch(2).map(lambda x: (x, tf.sparse.to_dense(tf.SparseTensor([[0]], [1], tf.shape(x, tf.int64))))).unbatch()
D.range(6).map(lambda n: tf.gather([5, 6, 7], n % 4)).ignore_errors().batch(2)
D.range(6).map(lambda n: tf.py_function(lambda n: 6 // int(n % 2), [n], tf.int64)).apply(tf.data.experimental.ignore_errors())
D.sample_from_datasets([D.range(3), D.range(10, 20)], [1.0, 0.0])
D.list_files([folder + "/b*", folder + "/a*"], shuffle=False)
tf.data.TFRecordDataset(D.list_files(folder + "/[ab]*", False), num_parallel_reads=2).batch(4)
D.list_files(folder + "/[ab]*", False).interleave(tf.data.TFRecordDataset, 2, 2)
tf.data.TFRecordDataset([folder + "/cut", folder + "/a"]).batch(1).ignore_errors()
tf.data.TextLineDataset(folder + "/text").map(lambda line: tf.io.decode_csv(line, ["", 0]))
""".strip().splitlines()


@pytest.mark.parametrize("code", PIPELINES)
def test_a_pipeline_gives_the_same(tf, code, tmp_path):
    save(tmp_path / "a", b"a0", b"a1", b"a2"), save(tmp_path / "b", b"b0")
    (tmp_path / "cut").write_bytes(flipped(framed(b"c0", b"c1", b"c2"), 31))
    (tmp_path / "text").write_bytes(b"x,1\r\ny,\n,3")

    def run(module):
        names = {"tf": module, "D": module.data.Dataset, "np": np, "folder": str(tmp_path)}
        dataset = eval(code, names | {"lists": module.data.Dataset.range(5).map(module.range)})
        return [plain(list(iter(dataset))) for _ in range(2)]

    assert run(compat) == run(tf)


@pytest.mark.parametrize(
    "steps",
    [
        "batch(4)",
        "batch(4, True)",
        "take(3)",
        "take(99).skip(4)",
        "repeat()",
        "repeat().take(7)",
        "repeat(3).shard(4, 3)",
        "filter(bool_)",
    ],
)
def test_cardinality(tf, steps):
    ours, theirs = (
        eval(f"tf.data.Dataset.range(10).{steps}", {"tf": each, "bool_": lambda n: n > 0})
        for each in (compat, tf)
    )
    assert plain(ours.cardinality()) == plain(theirs.cardinality())


def test_random_orders(tmp_path):
    datasets, data = [compat.data.Dataset.from_tensors(n).repeat(3000) for n in (0, 1)], compat.data.Dataset
    mixed = list(data.sample_from_datasets(datasets, [3, 1], seed=1).as_numpy_iterator())
    assert sorted(mixed) == [0] * 3000 + [1] * 3000 and np.mean(mixed[:2000]) == pytest.approx(0.25, abs=0.04)
    assert len(list(data.sample_from_datasets(datasets, [3, 1], stop_on_empty_dataset=True))) < 4500
    for number in range(20):
        save(tmp_path / str(number), str(number).encode())
    records = compat.data.TFRecordDataset(data.list_files(f"{tmp_path}/*"))
    first, second = (list(records.as_numpy_iterator()) for _ in range(2))
    assert first != second and sorted(first) == sorted(second) and len(set(first)) == 20


def test_cache_keeps_only_whole_passes():
    calls = []
    cached = compat.data.Dataset.range(3).map(lambda n: calls.append(n) or {"n": n}).cache()
    next(iter(cached))
    assert [[int(each) for each in cached.map(lambda row: row.pop("n"))] for _ in range(2)] == [[0, 1, 2]] * 2
    assert len(calls) == 4


def test_ignore_errors_does_not_hide_a_mistake_in_the_script():
    with pytest.raises(NameError):
        list(compat.data.Dataset.range(3).map(lambda n: eval("typo")).ignore_errors())


OFFSET = 0


def add_offset(number):
    return number + OFFSET


class Adder:
    def add(self, number, times):
        return add_offset(number) * times


def late_binding(tf):
    global OFFSET
    dataset = tf.data.Dataset.range(4)
    for step in (1, 10, 100):
        OFFSET = step * 2
        dataset = dataset.map(lambda number: number + step).map(lambda number: add_offset(number))
        dataset = dataset.map(functools.partial(Adder().add, times=2)).filter(
            lambda number: number != step * 6 + 4
        )
    OFFSET = 0
    return dataset.map(lambda number: tf.py_function(add_offset, [number], tf.int64))


def test_a_function_sees_its_variables_as_they_were_at_map(tf):
    assert plain(list(late_binding(compat))) == plain(list(late_binding(tf)))


def test_a_function_keeps_its_side_effects_and_later_names():
    count = 0

    def tally(number):
        nonlocal count
        count += 1
        return defined_later(number)

    dataset = compat.data.Dataset.range(3).map(tally)

    def defined_later(number):
        return -number

    assert list(dataset.as_numpy_iterator()) == [0, -1, -2] and count == 3


def test_a_changed_member_is_reported():
    settings, arguments = {"scale": 1, "other": 1}, argparse.Namespace(shift=0)
    dataset = compat.data.Dataset.range(2).map(lambda number: number * settings["scale"] + arguments.shift)
    settings["scale"], settings["other"], arguments.shift = 2, 2, 3
    with pytest.warns(UserWarning, match="TensorFlow would use the old value") as caught:
        list(dataset)
    assert sorted(str(each.message).split()[0] for each in caught) == ["'scale'", "'shift'"]


@pytest.mark.parametrize("bad", [(0, 0), (0, 299), (1, 0), (1, 1), (2, 3), (2, 399)])
@pytest.mark.parametrize("steps", ["", ".batch(70)", ".shuffle(9).batch(70)", ".shuffle(999).cache()"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_parse_error_names_the_file_and_the_record(tmp_path, bad, steps, compress):
    paths = [tmp_path / str(number) for number in range(3)]
    for number, count in enumerate([300, 2, 400]):
        rows = (framed(example(id=b"x" if (number, row) == bad else 1)) for row in range(count))
        paths[number].write_bytes(compress(b"".join(rows)))
    features = {"id": compat.io.FixedLenFeature([], compat.int64)}
    records = eval(f"records{steps}", {"records": compat.data.TFRecordDataset(paths)})
    _, error = until_error(records.map(lambda each: compat.io.parse_example(each, features)))
    _, native = until_error(rr.Dataset(paths, {"id": rr.Fixed("int64")}))
    assert (str(error), error.path, error.record) == (str(native), str(paths[bad[0]]), bad[1])


def use_files(tf, root):
    files, seen = tf.io.gfile, []
    files.makedirs(f"{root}/a/b")
    with files.GFile(f"{root}/a/one.txt", "w") as file:
        file.write("é\r\n"), file.write(b"two")
    with tf.compat.v1.gfile.FastGFile(f"{root}/a/one.txt", "a") as file:
        file.write("\nend")
    tf.io.write_file(f"{root}/a/b/empty", "")
    files.copy(f"{root}/a/one.txt", f"{root}/a/copy.txt")
    files.rename(f"{root}/a/copy.txt", f"{root}/a/two.txt")
    with pytest.raises(tf.errors.AlreadyExistsError):
        files.copy(f"{root}/a/one.txt", f"{root}/a/two.txt")
    with tf.compat.v1.python_io.TFRecordWriter(f"{root}/a/b/data", "GZIP") as writer:
        writer.write(b"record")
    gzipped = tf.compat.v1.python_io.TFRecordOptions(tf.compat.v1.python_io.TFRecordCompressionType.GZIP)
    seen += tf.compat.v1.python_io.tf_record_iterator(f"{root}/a/b/data", gzipped)
    with files.GFile(f"{root}/a/two.txt") as text, files.GFile(f"{root}/a/two.txt", "rb") as binary:
        seen += [
            text.size(),
            list(text),
            binary.read(3),
            binary.tell(),
            binary.read(),
            files.stat(text.name).length,
        ]
    seen += [
        tf.io.read_file(f"{root}/a/b/empty").numpy(),
        sorted(name.rstrip("/") for name in files.listdir(f"{root}/a")),
    ]
    seen += [
        sorted(name.removeprefix(root) for name in files.glob(f"{root}/a/*.txt")),
        files.glob(f"{root}/none/*"),
    ]
    seen += [
        len(tf.io.matching_files(f"{root}/a/b/*")),
        [sorted(names) for _, _, names in files.walk(f"{root}/a")],
    ]
    files.remove(f"{root}/a/one.txt")
    seen += [
        test(f"{root}/{name}")
        for test in (files.exists, files.isdir)
        for name in ("a", "a/one.txt", "a/two.txt")
    ]
    files.rmtree(f"{root}/a")
    with pytest.raises(tf.errors.NotFoundError):
        files.GFile(f"{root}/a/two.txt").read()
    return [*seen, files.exists(f"{root}/a")]


def test_gfile(tf, tmp_path):
    assert use_files(compat, str(tmp_path)) == use_files(tf, str(tmp_path))


@pytest.mark.slow
def test_gfile_in_a_bucket(s3, bucket, tmp_path, monkeypatch):
    for name, value in s3.items():
        monkeypatch.setenv(f"AWS_{name.upper()}".replace("ENDPOINT", "ENDPOINT_URL"), value)
    assert use_files(compat, bucket) == use_files(compat, str(tmp_path))


def test_get_file(tmp_path):
    with servers.http_server({"/cat.jpg": b"pixels"}) as server:
        path = compat.keras.utils.get_file("pet.jpg", f"{server.url}/cat.jpg", cache_dir=tmp_path)
    assert (tmp_path / "datasets/pet.jpg").read_bytes() == b"pixels"
    assert compat.keras.utils.get_file("pet.jpg", f"{server.url}/cat.jpg", cache_dir=tmp_path) == path


VERSION_1 = """
    import {} as tf
    tf.enable_eager_execution()
    tf.app.flags.DEFINE_string("output", None, "where")
    tf.flags.DEFINE_integer("rows", 1, "how many")
    tf.flags.DEFINE_boolean("double", True, "100% more")
    tf.flags.DEFINE_list("names", "", "")
    FLAGS = tf.app.flags.FLAGS

    def main(rest):
        tf.logging.set_verbosity(tf.logging.INFO)
        with tf.python_io.TFRecordWriter(FLAGS.output) as writer:
            for row in range(FLAGS.rows * (1 + FLAGS.double)):
                raw = tf.train.Feature(bytes_list=tf.train.BytesList(value=[tf.compat.as_bytes(FLAGS.names[row])]))
                writer.write(tf.train.Example(features=tf.train.Features(feature=dict(raw=raw))).SerializeToString())
        def parse(record):
            row = tf.parse_single_example(record, dict(raw=tf.FixedLenFeature([], tf.string)))
            return tf.to_int32(tf.decode_raw(row["raw"], tf.uint8))
        rows = tf.data.make_one_shot_iterator(tf.data.TFRecordDataset(FLAGS.output).map(parse))
        try:
            while True:
                print(rows.get_next(), rest[1:], tf.gfile.Exists(FLAGS.output))
        except tf.errors.OutOfRangeError:
            return 3
    tf.app.run(main)
"""


@pytest.mark.slow
def test_a_script_of_version_1(tf, path):
    arguments = ["--output", path, "--rows=2", "--nodouble", "--names", "a,bc", "extra"]
    ours, theirs = (
        python(VERSION_1.format(module), *arguments, check=False)
        for module in ("rapidrec.compat.v1", "tensorflow.compat.v1")
    )
    assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout) and ours.returncode == 3


def test_writing_a_dataset_through_py_function(path):
    """The steps of TensorFlow's tutorial, which relies on tensors being accepted as Python numbers."""
    train = compat.train

    def serialize(flag, score, name):
        features = {
            "flag": train.Feature(int64_list=train.Int64List(value=[flag])),
            "score": train.Feature(float_list=train.FloatList(value=[score])),
            "name": train.Feature(bytes_list=train.BytesList(value=[name.numpy()])),
        }
        return train.Example(features=train.Features(feature=features)).SerializeToString()

    rows = compat.data.Dataset.from_tensor_slices(
        (np.array([True, False]), np.array([0.5, 2]), np.array([b"a", b"bc"]))
    )
    records = rows.map(lambda *row: compat.reshape(compat.py_function(serialize, row, compat.string), ()))
    compat.data.experimental.TFRecordWriter(path).write(records)
    assert [list(row.values()) for row in rr.Dataset(path)] == [[1, b"a", 0.5], [0, b"bc", 2]]


def test_booleans_are_integers():
    for value in ([True, 2], iter([np.True_, 2]), (compat.constant(True), 2)):
        assert compat.train.Int64List(value=value).value == [1, 2]
    with pytest.raises(TypeError):
        compat.train.Int64List(value=[1.5])


def test_a_dataset_of_files_can_be_pickled(path, monkeypatch):
    monkeypatch.chdir(save(path, b"one").parent)
    stored = b"crapidrec.compat._dataset\nTFRecordDataset\n)\x81(V_paths\n(Vdata.tfrecord\nlV_compression\nVauto\nV_cycle\nI1\ndb."
    for pickled in (stored, pickle.dumps(compat.data.TFRecordDataset(path))):
        assert [batch.tolist() for batch in pickle.loads(pickled).batch(2).as_numpy_iterator()] == [[b"one"]]
