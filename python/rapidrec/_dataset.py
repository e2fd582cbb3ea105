"""Reading files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, TypeVar

from . import _native
from ._arguments import compression_name, thread_count, whole_number
from ._columns import Batch
from ._errors import Error, SchemaError, suggestion, warn
from ._fields import decoder
from ._infer import DEFAULT_SAMPLE_BYTES, Survey
from ._loader import Loader
from ._selection import FeatureRequest, Selection
from ._sources import Source, find_files
from ._specs import Schema

_T = TypeVar("_T")


class Dataset:
    """The records of one or more TFRecord files.

    Args:
        source: A path, a glob, a folder, the path that was given to `write`, or a list of them.
        schema: The features to decode, as a dict of specs. By default it is inferred from a sample.
        columns: The keys to decode, out of the given or inferred schema.
        overrides: Specs that replace some of the inferred ones.
        compression: "auto" recognises each file by its content; or "none", "gzip" or "zlib".
        verify: Whether to verify both checksums of every record.
        mmap: Whether to map uncompressed files, which is faster than reading them.
        threads: The most worker threads. By default, the cores that this process may use.
    """

    def __init__(
        self,
        source: Source,
        schema: Mapping[str, Any] | None = None,
        *,
        columns: Iterable[str] | None = None,
        overrides: Mapping[str, Any] | None = None,
        compression: str | None = "auto",
        verify: bool = True,
        mmap: bool = True,
        threads: int | None = None,
    ) -> None:
        self._request = FeatureRequest(schema, columns, overrides)
        self._selection = self._request.without_data()
        self._options = (compression_name(compression), bool(verify), bool(mmap))
        self._threads = None if threads is None else thread_count(threads)
        self._paths = find_files(source)

    @property
    def files(self) -> list[str]:
        """The files, in reading order."""
        return list(self._paths)

    @property
    def schema(self) -> Schema:
        """The features that are decoded. If none were given, asking infers them."""
        return dict(self._features().schema)

    def batches(self, batch_size: int) -> Loader:
        """The records as dicts of columns, `batch_size` rows each but for the last."""
        return Loader(self, batch_size)

    def read(self) -> Batch:
        """Every record, as one batch. An inferred schema is widened if its sample was not enough."""
        return self._widening(lambda features: self._read_all(features, features.schema)[1])

    def to_arrow(self) -> Any:
        """Every record, as a `pyarrow.Table`. Needs the `arrow` extra."""
        return self._widening(lambda features: self._arrow_stream(features).read_all())

    def to_pandas(self) -> Any:
        """Every record, as a `pandas.DataFrame`. Needs the `pandas` extra."""
        from ._tables.pandas import frame_of

        rows, batch = self._widening(lambda features: self._read_all(features, features.table_schema))
        return frame_of(batch, rows)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A new, lazy pass as an Arrow stream, which is how Polars and DuckDB read a dataset."""
        return self._arrow_stream(self._features()).__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each record, as a dict of scalars, arrays and `bytes`."""
        for rows, batch in self._decoded(None):
            for values in zip(*batch.values(), strict=True) if batch else [()] * rows:
                yield dict(zip(batch, values, strict=True))

    def records(self) -> Iterator[bytes]:
        """Each record's payload, undecoded, whatever it holds."""
        with closing(self._reader(None, None)) as reader:
            for _, payloads in reader:
                yield from payloads.tolist()

    def __repr__(self) -> str:
        more = f" and {len(self._paths) - 1} more" if len(self._paths) > 1 else ""
        return f"<rapidrec.Dataset of {self._paths[0]!r}{more}>"

    def _snapshot(self) -> _native.Files:
        return _native.Files(self._paths, *self._options)

    def _survey(self, sample_bytes: int | None) -> Survey:
        # Damage is reported when reading reaches it, after the sound records before it.
        return Survey.of_files(
            self._snapshot(), sample_bytes, thread_count(self._threads), stop_at_damage=True
        )

    def _features(self) -> Selection:
        if self._selection is None:
            self._selection = self._request.infer(self._survey)
        return self._selection

    def _widening(self, read: Callable[[Selection], _T]) -> _T:
        """Calls `read`, and again with the schema of all records if one contradicts the sample."""
        try:
            return read(self._features())
        except SchemaError:
            if self._selection is not None and not self._selection.sampled:
                raise
        self._selection = self._request.infer(self._survey, sampled=False)
        return read(self._selection)

    def _reader(self, stage: _native.Decoder | None, batch_size: int | None) -> _native.Reader:
        return _native.Reader(self._snapshot(), stage, batch_size, thread_count(self._threads))

    def _decoded(
        self, batch_size: int | None, for_arrow: Selection | None = None
    ) -> Iterator[tuple[int, Batch]]:
        features = for_arrow or self._features()
        schema = features.table_schema if for_arrow else features.schema
        stage = decoder(schema, features.inferred, features.closed, text_as_bytes=bool(for_arrow))
        with closing(self._reader(stage, batch_size)) as reader:
            yield from reader
        self._warn_of_typos(features, reader)

    def _read_all(self, features: Selection, schema: Schema) -> tuple[int, Batch]:
        with closing(self._reader(decoder(schema, features.inferred, features.closed), None)) as reader:
            whole = reader.rest()
        self._warn_of_typos(features, reader)
        return whole

    def _arrow_stream(self, features: Selection) -> Any:
        from ._tables.arrow import pa, record_batch, table_schema

        schema = table_schema(features.table_schema)
        batches = (record_batch(batch, schema) for _, batch in self._decoded(None, features))
        return pa.RecordBatchReader.from_batches(schema, batches)

    def _warn_of_typos(self, features: Selection, reader: _native.Reader) -> None:
        """A misspelt key whose spec allows absence raises nothing, and reads as missing everywhere."""
        unseen = [key for key, seen in zip(features.schema, reader.seen, strict=False) if not seen]
        try:
            stored = self._survey(1 << 20).keys if unseen else []
        except (Error, OSError):
            return
        for key in unseen:
            if guess := suggestion(key, [other for other in stored if other not in features.schema], 0.75):
                advice = " Check whether it needs Steps." if key in stored else guess
                warn(f"no record had the feature {key!r}.{advice}")


def infer_schema(source: Source, sample_bytes: int | None = DEFAULT_SAMPLE_BYTES) -> Schema:
    """The schema that fits a sample of the records.

    Args:
        source: As for `Dataset`.
        sample_bytes: About how much to read, from the starts of the files. None reads everything.
    """
    size = None if sample_bytes is None else whole_number("sample_bytes", sample_bytes)
    return Survey.of_files(Dataset(source)._snapshot(), size, thread_count(None)).schema()
