"""Exits, forks and Ctrl-C."""

import gzip
import signal

import numpy as np
import pytest

import rapidrec as rr
from support import example, framed, python

pytestmark = pytest.mark.slow

ENDLESS = {
    "rows that Python converts": "w = rr.Writer(out)\n    while True: w.write({'x': [1.5, 2]})",
    "rows with a schema": "w = rr.Writer(out, {'x': rr.Fixed('int64')})\n    while True: w.write({'x': 1})",
    "a slow generator": "rr.write(out, (time.sleep(0.001) or {'x': 1} for _ in itertools.count()))",
    "ragged batches": "for _ in dataset.batches(1, repeat=True): pass",
    "transforms": "for _ in dataset.batches(1, repeat=True, transform=lambda b: rr.serialize(b)): pass",
    "parsing": "while True: rr.parse(record for record in dataset.records())",
}


@pytest.fixture
def source(path):
    rr.write(path, {"id": np.arange(200), "list": [[1], [2, 3]] * 100})
    return path


@pytest.mark.parametrize("work", ENDLESS.values(), ids=ENDLESS)
def test_exit_while_daemon_threads_work(source, work):
    program = f"""
import itertools, threading, time
dataset = rr.Dataset(sys.argv[1])
def work(out):
    {work}
for number in range(3):
    threading.Thread(target=work, args=[f"{{sys.argv[1]}}.{{os.getpid()}}.{{number}}"], daemon=True).start()
time.sleep(0.3)
"""
    for _ in range(2):
        assert python(program, source).stderr == ""


@pytest.mark.parametrize("is_daemon", [False, True])
def test_transforms_work_after_the_main_thread_has_ended(source, is_daemon):
    """A daemon thread is awaited by an exit handler that is older than rapidrec's."""
    program = f"""
import atexit, sys, threading, time
def work():
    time.sleep(0.2)
    print(sum(len(batch["id"]) for batch in rr.Dataset(sys.argv[1]).batches(7, transform=dict)))
thread = threading.Thread(target=work, daemon={is_daemon})
atexit.register(thread.join)
import rapidrec as rr
thread.start()
"""
    code = "import subprocess; subprocess.run([sys.executable, '-c', *sys.argv[1:]], check=True, timeout=60)"
    done = python(code, program, source)
    assert (done.stdout, done.stderr) == ("200\n", "")


@pytest.mark.parametrize("consumed", [1, 199])
def test_an_iterator_with_a_transform_raises_after_a_fork(source, consumed):
    program = f"""
        import signal, time
        batches = iter(rr.Dataset(sys.argv[1]).batches(1, prefetch=3, transform=dict))
        for _ in range({consumed}):
            next(batches)
        if not os.fork():
            signal.alarm(20)
            try:
                list(batches)
            except rr.Error as error:
                print(error)
            sys.exit()
        print(os.wait()[1], len(list(batches)))
    """
    child, parent = python(program, source).stdout.splitlines()
    assert "started before a fork" in child and parent == f"0 {200 - consumed}"


def test_exit_does_not_wait_for_calls_that_will_never_run(source):
    """The waits are made endless, so a fault shows as a timeout."""
    program = """
        import time
        from rapidrec._util import prefetch
        prefetch._MAX_EXIT_SECONDS = 1e9
        slow = rr.Dataset(sys.argv[1]).batches(1, transform=lambda batch: time.sleep(0.02))
        batches = prefetch.prefetched(([next(inner) for _ in range(9)] for inner in [iter(slow)] * 20), 2)
        next(batches)

        class Drains:
            batches = iter(rr.Dataset(sys.argv[1]).batches(1, transform=dict))
            def __del__(self):
                list(self.batches)

        next((drains := Drains()).batches)
    """
    assert python(program, source).returncode == 0


class Interrupted(Exception):
    pass


@pytest.fixture
def alarm():
    """Gives a function that makes `Interrupted` be raised after another 50 ms of work."""

    def interrupt(*_):
        raise Interrupted

    previous = signal.signal(signal.SIGPROF, interrupt)
    yield lambda: signal.setitimer(signal.ITIMER_PROF, 0.05)
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, previous)


def test_ctrl_c_ends_a_row_fetch_before_the_work_is_done(path, alarm):
    """The last record does not fit the schema, so a call that ran to its end would raise something else."""
    frames = framed(example(id=1, blob=bytes(100_000))) * 100
    path.write_bytes(gzip.compress(frames, 1) * 100 + gzip.compress(framed(example(id=1.5))))
    last = len(dataset := rr.Dataset(path, {"id": rr.Fixed("int64")})) - 1
    alarm()
    with pytest.raises(Interrupted) as caught:
        # One row would take only its own block.
        dataset.__getitems__([*range(0, last, 5), last])
    assert caught.value.__context__ is None and dataset[0]["id"] == 1


def test_ctrl_c_ends_parsing_before_the_work_is_done(alarm):
    schema = {"a": rr.Image(8, resize="stretch")}
    [record] = rr.serialize({"a": np.zeros((1, 1000, 1000, 3), "u1")}, {"a": rr.Image()})
    records = rr.BytesArray([record] * 2000 + [example(a=b"no image")])
    alarm()
    with pytest.raises(Interrupted) as caught:
        rr.parse(records, schema)
    assert caught.value.__context__ is None
