import gc
import os
import pickle
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import rapidrec as rr
from rapidrec._read.dataset import plan_of
from rapidrec._read.orders import native_order
from rapidrec._read.plan import Batching
from support import as_lists, eventually, example, feature_lists, ids, python, save, worker_threads

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
ROWS = 50_000


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    splits = np.append(0, rng.integers(0, 90, ROWS).cumsum())
    return {
        "id": np.arange(ROWS),
        "name": rr.Masked([b"n%d" % n for n in range(ROWS)], rng.random(ROWS) < 0.7),
        "tokens": rr.Ragged(
            rng.integers(-(2**63), 2**63, splits[-1]) >> rng.integers(0, 64, splits[-1]), splits
        ),
    }


@pytest.fixture(scope="module")
def big(data, tmp_path_factory):
    return rr.write(tmp_path_factory.mktemp("big") / "big.tfrecord", data)[0]


def test_batches_run_across_files(tmp_path):
    for name, numbers in {"a": [0, 1, 2], "b": [], "c": [3, 4, 5, 6]}.items():
        save(tmp_path / name, *(example(id=number) for number in numbers))
    loader = rr.Dataset(tmp_path).batches(2)
    assert [batch["id"].tolist() for batch in loader] == [[0, 1], [2, 3], [4, 5], [6]]
    assert ids(loader) == ids(rr.Dataset(tmp_path).batches(2**62)) == list(range(7))


def test_rows(path):
    save(
        path,
        example(i=1, v=[1.0, 2.0], b=b"x", o=3) + feature_lists(s=[1, 2]),
        example(i=2, v=[3.0], b=b"") + feature_lists(s=[]),
    )
    first, second = rr.Dataset(path)
    assert (first["i"], first["b"], first["o"], second["o"]) == (1, b"x", 3, None)
    assert first["v"].tolist() == [1, 2] and first["s"].tolist() == [1, 2] and len(second["s"]) == 0


def test_an_empty_file_gives_empty_columns(path):
    batch = rr.Dataset(save(path), {"a": rr.Fixed("int32", 3), "b": rr.Nullable(rr.VarLen("bytes"))}).read()
    assert batch["a"].shape == (0, 3) and batch["b"].tolist() == []


@pytest.mark.parametrize(("threads", "mmap"), [(1, True), (2, False), (7, True)])
@pytest.mark.slow
def test_any_thread_count_gives_the_same(big, data, threads, mmap):
    dataset = rr.Dataset(big, threads=threads, mmap=mmap)
    assert as_lists(dataset.read()) == as_lists(data)
    for start, batch in zip(range(0, ROWS, 999), dataset.batches(999), strict=True):
        assert as_lists(batch) == as_lists({key: column[start : start + 999] for key, column in data.items()})


@pytest.mark.parametrize("simd", ["plain", "avx2"])
def test_any_instruction_set_gives_the_same(big, data, simd):
    code = (
        "import zlib; print(rr._native.simd(), zlib.crc32(rr.Dataset(sys.argv[1]).read()['tokens'].values))"
    )
    used, digest = python(code, big, RAPIDREC_SIMD=simd).stdout.split()
    assert used in (simd, "plain") or (simd, used) == ("avx2", "neon")
    assert int(digest) == __import__("zlib").crc32(data["tokens"].values)


@pytest.mark.parametrize(
    "options", [{"threads": 0}, {"threads": 1.5}, {"compression": "zip"}, {"columns": []}]
)
def test_bad_options_are_refused(big, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        rr.Dataset(big, **options)


def test_python_threads_share_a_dataset(big):
    dataset = pickle.loads(pickle.dumps(rr.Dataset(big, columns=["id"])))
    with ThreadPoolExecutor(6) as pool:
        assert all(
            seen == list(range(ROWS))
            for seen in pool.map(lambda size: ids(dataset.batches(size)), range(100, 112))
        )


@linux_only
def test_an_abandoned_iterator_frees_its_threads_and_files(big):
    gc.collect()
    assert eventually(lambda: worker_threads() == 0)
    descriptors = len(os.listdir("/proc/self/fd"))
    batches = iter(rr.Dataset([big] * 20, threads=4).batches(100))
    next(batches)
    assert eventually(lambda: worker_threads() == 4)
    del batches
    assert eventually(lambda: worker_threads() == 0 and len(os.listdir("/proc/self/fd")) <= descriptors)


@pytest.mark.skipif(bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="there is no GIL to release")
def test_other_python_threads_run_meanwhile(big):
    dataset = rr.Dataset([big] * 5, {"tokens": rr.VarLen("int64")})
    plan = replace(plan_of(dataset), batching=Batching(2**62))

    def watcher_runs_during_a_read():
        # The native reader is made beforehand, because opening the files releases the GIL too.
        reader = rr._native.Reader(native_order(plan, plan.files.snapshot()), plan, None, None, None)
        is_reading, seen, interval = threading.Event(), [], sys.getswitchinterval()
        watcher = threading.Thread(target=lambda: is_reading.wait() and seen.append(is_reading.is_set()))
        # The watcher now runs only if the reader lets go of the GIL of its own accord.
        sys.setswitchinterval(100)
        try:
            watcher.start()
            is_reading.set()
            next(reader)
            is_reading.clear()
        finally:
            sys.setswitchinterval(interval)
        watcher.join()
        return seen == [True]

    # On a busy machine, a read may end before the watcher is given a core.
    assert any(watcher_runs_during_a_read() for _ in range(200))


@pytest.mark.parametrize(
    "work",
    ["dataset.read()", "rr.infer_schema(files, None)", "next(iter(dataset.batches(10**9)))", "len(dataset)"],
)
@pytest.mark.slow
def test_ctrl_c_interrupts_work_that_would_outlast_the_test(big, work):
    code = f"""
        import signal, threading
        files = [sys.argv[1]] * 100_000
        dataset = rr.Dataset(files, {{"id": rr.Fixed("int32")}})
        threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
        {work}
    """
    assert python(code, big, check=False).stderr.strip().endswith("KeyboardInterrupt")


def test_fork_and_exit_with_a_live_iterator(big):
    code = """
        dataset = rr.Dataset([sys.argv[1]] * 9)
        batches = iter(dataset.batches(10_000))
        next(batches)
        if os.fork() == 0:
            try:
                list(batches)
            except rr.Error as error:
                print("fork" in str(error), len(dataset.read()["id"]))
            sys.exit()
        assert os.wait()[1] == 0
        print(next(batches)["id"][0])
    """
    assert python(code, big).stdout.split() == ["True", str(9 * ROWS), "10000"]


def test_importing_loads_no_other_package():
    loaded = python("rr.Dataset, rr.parse; print(*sys.modules)").stdout.split()
    assert not {"google.protobuf", "tensorflow", "pyarrow", "pandas", "torch", "tqdm"} & set(loaded)
