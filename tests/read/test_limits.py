"""Hostile and huge input, in a process whose memory and processor time are capped."""

import struct
import zlib

import pytest

import rapidrec as rr
from support import checksum, example, field, framed, header, python, save, varint

CAPPED = """
from rapidrec._read.dataset import plan_of
from rapidrec._read.reader import read_payloads
payloads = lambda dataset: read_payloads(plan_of(dataset))
import resource
resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
def dataset(*schema, **options):
    return rr.Dataset(sys.argv[1], *schema, threads=2, **options)
try:
    print(eval(sys.argv[2]))
except (rr.Error, ValueError, MemoryError) as error:
    print(type(error).__name__, error)
"""

pytestmark = pytest.mark.slow


def outcome(path, expression):
    return python(CAPPED, path, expression, OPENBLAS_NUM_THREADS="1").stdout.strip()


def gzipped(data):
    return zlib.compress(data, wbits=31)


def test_a_gzip_bomb_of_records_streams(path):
    path.write_bytes(gzipped(framed(example(a=bytes(1000))) * 2**14) * 128)
    assert outcome(path, "sum(len(batch['a']) for batch in iter(dataset().batches(4096)))") == str(2**21)


def test_a_gzip_bomb_of_empty_records_streams(path):
    path.write_bytes(gzipped(framed(b"") * 2**20) * 48)
    assert outcome(path, "sum(batch.rows for batch in payloads(dataset()))") == str(48 * 2**20)


@pytest.mark.parametrize(
    ("start", "expected"),
    [(b"", "CorruptRecordError"), (header(2**40), "the limit is 2 GiB"), (header(2**31 - 1), "MemoryError")],
)
def test_a_gzip_bomb_of_zeros_is_refused(path, start, expected):
    path.write_bytes(gzipped(start) + gzipped(bytes(1 << 24)) * 256)
    assert expected in outcome(path, "list(dataset().records())")


def test_a_million_keys_in_a_record(path):
    one = field(2, field(3, field(1, b"\1")))
    payload = field(1, b"".join(field(1, field(1, b"%d" % key) + one) for key in range(10**6)))
    rr.write(path, [payload])
    assert outcome(path, "dataset({'999999': rr.Fixed('int64')}).read()['999999']") == "[1]"
    assert "the limit for inference" in outcome(path, "dataset().schema")


def test_deep_nesting(path):
    rr.write(path, [b"\x4b" * 10**6 + b"\x4c" * 10**6])
    assert "SchemaError" in outcome(path, "dataset({'a': rr.VarLen('int64')}).read()")
    nested = "__import__('functools').reduce(lambda inner, _: [inner], range(10**5), 1)"
    assert "SchemaError" in outcome(path, f"rr.serialize({{'a': [{nested}]}})")


def png_of(width, height):
    def chunk(name, content):
        return (
            struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))
        )

    size = chunk(b"IHDR", struct.pack(">II5B", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + size + chunk(b"IDAT", zlib.compress(bytes(99))) + chunk(b"IEND", b"")


def test_a_giant_image_header(path):
    save(path, example(a=png_of(10**5, 10**5)))
    assert "134217728 pixels" in outcome(path, "dataset({'a': rr.Image(8, resize='stretch')}).read()")


@pytest.mark.parametrize("sizes", [[2**28], [2**40, 2**40], [1] * 1000])
def test_an_absurd_shape_in_a_tensor(path, sizes):
    shape = b"".join(field(2, b"\x08" + varint(size)) for size in sizes)
    save(path, example(a=b"\x08\x01" + field(2, shape)))
    assert "limit" in outcome(path, "dataset({'a': rr.Tensor('float32')}).read()")


def test_an_absurd_shape_or_batch_in_a_call(path):
    save(path, example(a=1))
    assert "ValueError" in outcome(path, "rr.Fixed('int64', (2**20, 2**20))")
    assert "MemoryError" in outcome(path, "dataset({'a': rr.VarLen('int64', pad_to=2**30)}).read()")
    assert outcome(path, "len(next(iter(dataset().batches(2**60)))['a'])") == "1"


def test_a_file_over_4_gib(path):
    """Its payloads are holes, so it takes no room."""
    size, count = 16 << 20, 260
    footer = rr.write(path, [bytes(size)]) and path.read_bytes()[-4:]
    with open(path, "wb") as file:
        for _ in range(count):
            file.write(header(size))
            file.seek(size, 1)
            file.write(footer)
        last = example(a=7)
        file.write(framed(last) + header(len(last)) + last + checksum(b"wrong"))
    schema = "{'a': rr.Fixed('int64')}"
    assert outcome(path, f"int(dataset({schema})[{count}]['a'])") == "7"
    offset = count * (size + 16) + len(framed(last))
    for mmap in (True, False):
        message = outcome(path, f"sum(1 for _ in payloads(dataset(mmap={mmap})))")
        assert offset > 2**32 and f"record {count + 1}, offset {offset}" in message


def test_many_passes_leak_nothing(path):
    rr.write(path, {"id": range(2000), "tags": [[b"a", b"b"]] * 2000}, shards=3)
    code = """
        import time
        def held():
            time.sleep(0.2)
            pages = int(open("/proc/self/statm").read().split()[5])
            return np.array([pages >> 8, *(len(os.listdir(f"/proc/self/{of}")) for of in ("fd", "task"))])
        def passes(count):
            for turn in range(count):
                dataset = rr.Dataset(sys.argv[1], threads=1)
                dataset.read(), dataset[5]
                next(iter(dataset.batches(10, shuffle=turn % 2, transform=dict)))
        passes(200)
        before = held()
        passes(1000)
        print(*held() - before)
    """
    megabytes, descriptors, threads = map(int, python(code, path, MALLOC_ARENA_MAX="1").stdout.split())
    assert megabytes < 30 and descriptors <= 0 and threads <= 0
