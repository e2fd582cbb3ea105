"""Makes records byte by byte, so that tests of reading do not rest on our own writer."""

import os
import struct
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests/data"


def _crc_table():
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ (0x82F63B78 * (crc & 1)) for crc in table]
    return table


CRC_TABLE = _crc_table()


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def framed(*payloads):
    return b"".join(header(len(payload)) + payload + checksum(payload) for payload in payloads)


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number, content):
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def feature(values):
    """None has no kind, and an empty list is of integers."""
    if values is None:
        return b""
    values = values if isinstance(values, list) else [values]
    if values and isinstance(values[0], bytes):
        return field(1, b"".join(field(1, value) for value in values))
    if values and isinstance(values[0], float):
        return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
    return field(3, field(1, b"".join(map(varint, values))))


def _map(values):
    return b"".join(field(1, field(1, key.encode()) + field(2, value)) for key, value in values.items())


def example(**features):
    return field(1, _map({key: feature(values) for key, values in features.items()}))


def feature_lists(**lists):
    return field(
        2, _map({key: b"".join(field(1, feature(step)) for step in steps) for key, steps in lists.items()})
    )


def save(path, *payloads):
    path.write_bytes(framed(*payloads))
    return path


def flipped(data, index):
    damaged = bytearray(data)
    damaged[index] ^= 1
    return bytes(damaged)


def until_error(iterable):
    """What an iterable gives, and the exception that ends it, if any."""
    items = []
    try:
        # Through an iterator, because asking a loader for its length would index its files.
        items.extend(iter(iterable))
    except Exception as error:
        return items, error
    return items, None


def as_lists(batch):
    return {key: column.tolist() for key, column in batch.items()}


def ids(batches, key="id"):
    return [value for batch in batches for value in np.asarray(batch[key]).tolist()]


def python(code, *arguments, check=True, **environment):
    """Runs `code` in a new interpreter, with `rr`, `np`, `os` and `sys` imported."""
    program = "import os, sys\nimport numpy as np\nimport rapidrec as rr\n" + textwrap.dedent(code)
    command = [sys.executable, "-c", program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, env=os.environ | environment)
    assert done.returncode == 0 or not check, done.stderr
    return done


def worker_threads():
    names = []
    for task in os.listdir("/proc/self/task"):
        try:
            with open(f"/proc/self/task/{task}/comm") as file:
                names.append(file.read().strip())
        except OSError:
            continue
    return names.count("rapidrec")


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


def code_in_scale_page(engine):
    """It reads `raw.tfrecord`."""
    page = (ROOT / "docs/scale.md").read_text()
    return page.partition(f"```python {engine}\n")[2].partition("```")[0]
