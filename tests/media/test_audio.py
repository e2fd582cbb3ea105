"""WAV files, against soundfile."""

import io
import struct

import numpy as np
import pytest

import rapidrec as rr
from conftest import peer
from support import example, save, until_error


def wav(frames=50, channels=2, subtype="PCM_16", format="WAV"):
    samples = np.random.default_rng(frames).uniform(-1, 1, (frames, channels))
    samples[:2] = np.array([[-1], [1]])[:frames]
    peer("soundfile").write(stored := io.BytesIO(), samples, 16_000, subtype, format=format)
    return stored.getvalue()


def theirs(stored, dtype="float32"):
    return peer("soundfile").read(io.BytesIO(stored), dtype=dtype, always_2d=True)[0]


def ours(*stored, dtype="float32"):
    return rr.parse([example(audio=each) for each in stored], {"audio": rr.Audio(dtype)})["audio"]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "int32"])
@pytest.mark.parametrize("format", ["WAV", "WAVEX"])
@pytest.mark.parametrize("channels", [1, 2, 7])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_samples(subtype, channels, format, dtype):
    files = [wav(frames, channels, subtype, format) for frames in (101, 0, 1, 64)]
    if dtype.startswith("int") and not subtype.startswith("PCM"):
        with pytest.raises(rr.SchemaError, match=r"record 0.*holds floats"):
            ours(*files, dtype=dtype)
        return
    column = ours(*files, dtype=dtype)
    assert isinstance(column, rr.Ragged) and column.values.shape == (166, channels)
    for row, stored in zip(column, files, strict=True):
        assert row.dtype == dtype and np.array_equal(row, theirs(stored, dtype))


def test_rows_may_differ_in_bits_and_channels(path):
    files = [wav(5, 1), wav(7, 2, "PCM_24"), wav(3, 1, "FLOAT")]
    dataset = rr.Dataset(save(path, *(example(audio=each) for each in files)), {"audio": rr.Audio()})
    expected = [theirs(each).tolist() for each in files]
    assert dataset.read()["audio"].tolist() == expected == [row["audio"].tolist() for row in dataset]
    assert dataset.take([2, 0])["audio"].pad().shape == (2, 5, 1)


def with_lengths(stored, riff, data):
    return stored[:4] + struct.pack("<I", riff) + stored[8:40] + struct.pack("<I", data) + stored[44:]


@pytest.mark.parametrize(
    "change",
    [
        lambda stored: stored[:36] + b"JUNK\3\0\0\0abc\0" + stored[36:],
        lambda stored: stored[:12] + b"bext\2\0\0\0ab" + stored[12:] + b"LIST\4\0\0\0INFO",
        lambda stored: with_lengths(stored, 2**32 - 1, 2**32 - 1),
        lambda stored: with_lengths(stored, 0x7FFFF024, 0x7FFFF000) + b"\1",
        lambda stored: with_lengths(stored, 36, 0),
    ],
    ids=["odd chunk", "other chunks", "ffmpeg on a pipe", "sox on a pipe", "never closed"],
)
def test_files_as_tools_write_them(change):
    assert np.array_equal(ours(change(wav()))[0], theirs(wav()))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: wav()[:-3], "197 of 200 bytes"),
        (lambda: wav()[:30], "no data chunk"),
        (lambda: wav()[:22] + b"\0\0" + wav()[24:], "does not fit its channels"),
        (lambda: wav(subtype="ULAW"), "mu-law"),
        (lambda: wav(format="FLAC"), "FLAC format"),
        (lambda: wav(format="RF64"), "RF64 format"),
        (lambda: wav()[44:], "use Raw"),
        (lambda: b"clips/0001.wav", "it is text"),
        (lambda: b"", "empty"),
    ],
)
def test_bad_values_are_named_or_skipped(make, message, path):
    save(path, *(example(audio=each) for each in (wav(), make(), wav(9))))
    rows, error = until_error(rr.Dataset(path, {"audio": rr.Audio()}))
    assert (len(rows), error.record, error.feature) == (1, 1, "audio") and message in str(error)
    with pytest.warns(UserWarning, match=message):
        assert rr.Dataset(path, {"audio": rr.Audio()}, on_corrupt="skip").read()[
            "audio"
        ].lengths.tolist() == [50, 9]


def test_a_changed_header_never_crashes():
    rng, stored, decoded = np.random.default_rng(0), wav(format="WAVEX"), 0
    for _ in range(3000):
        mutated = np.frombuffer(stored, np.uint8).copy()
        mutated[rng.integers(80, size=2)] = rng.choice([0, 1, 3, 8, 24, 32, 255], 2)
        rows, error = until_error(ours(mutated[: rng.choice([rng.integers(99), 999])].tobytes()) for _ in [0])
        assert error is None or error.feature == "audio"
        decoded += len(rows)
    assert decoded > 100


def test_audio_nests_is_bucketed_and_is_written_back(path, tmp_path):
    files = [wav(frames) for frames in (90, 2, 80, 1)]
    schema = {"one": rr.Audio(), "some": rr.Nullable(rr.Audio("int16")), "list": rr.VarLen(rr.Audio())}
    rr.write(path, {"one": files, "some": [None, *files[1:]], "list": [files[:2], [], [], files]}, schema)
    dataset = rr.Dataset(path, schema)
    batch = dataset.read()
    assert batch["some"][0] is None and np.array_equal(batch["some"][2], theirs(files[2], "int16"))
    assert batch["list"][3].tolist() == batch["one"].tolist() == rr.mix([dataset]).read()["one"].tolist()
    buckets = [sorted(each["one"].lengths) for each in dataset.batches(2, shuffle=True, bucket_by="one")]
    assert sorted(buckets) == [[1, 2], [80, 90]]
    assert rr.Dataset(rr.write(tmp_path / "copy", dataset)).read()["one"].tolist() == files
    assert peer("pyarrow").table(dataset)["one"].to_pylist() == files
    with pytest.raises(rr.SchemaError, match="no sample rate"):
        rr.serialize(batch, schema)
    with pytest.raises(ValueError, match="float32, float64, int16 or int32"):
        rr.Audio("uint8")
