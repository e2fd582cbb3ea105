"""Reading files."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from . import _native
from ._arguments import compression_name, thread_count, whole_number
from ._columns import Array, Batch
from ._columns.base import row_number, row_numbers
from ._errors import Error, SchemaError, suggestion, warn
from ._fields import decoder
from ._infer import DEFAULT_SAMPLE_BYTES, Survey
from ._loader import Loader, checked_pass
from ._passes import FileSet, Pass, Reader
from ._selection import FeatureRequest, Selection
from ._skipped import Skipped
from ._sources import Source, find_files
from ._specs import Schema, stored_parts

_T = TypeVar("_T")
_WHOLE = Pass(threads=0)


class Dataset:
    """The records of one or more TFRecord files.

    Args:
        source: A path, a glob, a folder, a URL, the path that was given to `write`, or a list of them.
        schema: The features to decode, as a dict of specs. By default it is inferred from a sample.
        columns: The keys to decode, out of the given or inferred schema.
        overrides: Specs that replace some of the inferred ones.
        compression: "auto" recognises each file by its content; or "none", "gzip" or "zlib".
        verify: Whether to verify both checksums of every record.
        on_corrupt: "raise", or "skip" to go on with the next sound record, warn, and fill `skipped`.
        mmap: Whether to map uncompressed files, which is faster than reading them.
        threads: The most worker threads. By default, the cores that this process may use.
        storage_options: Settings for s3://, gs://, az:// and http(s):// sources, such as credentials.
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
        on_corrupt: str = "raise",
        mmap: bool = True,
        threads: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._request = FeatureRequest(schema, columns, overrides)
        self._selection = self._request.without_data()
        self._threads = None if threads is None else thread_count(threads)
        if on_corrupt not in ("raise", "skip"):
            raise ValueError(f"on_corrupt must be 'raise' or 'skip', not {on_corrupt!r}")
        skip = on_corrupt == "skip"
        options = (compression_name(compression), bool(verify) or skip, bool(mmap), skip)
        paths, objects = find_files(source, storage_options)
        self._files = FileSet(paths, objects, *options)
        # The record behind each row, if this is a selection.
        self._records: Array | None = None
        self._sizes_at_selection: list[int] | None = None
        self._row_decoder: tuple[Selection, _native.Decoder] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_row_decoder": None}

    @property
    def files(self) -> list[str]:
        """The files, in reading order."""
        return list(self._files.paths)

    @property
    def schema(self) -> Schema:
        """The features that are decoded. If none were given, asking infers them."""
        return dict(self._features().schema)

    @property
    def skipped(self) -> list[Skipped]:
        """What `on_corrupt="skip"` has left out so far, in all passes, ordered by path and offset."""
        return self._files.losses.sorted()

    def __len__(self) -> int:
        """The number of records. Asking builds the index."""
        if self._records is not None:
            return len(self._records)
        return self._files.indexed(self._threads, self._files.snapshot()).records

    def __bool__(self) -> bool:
        return True

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        shuffle_buffer: int | None = None,
        repeat: bool = False,
        rank: int = 0,
        world_size: int = 1,
        remainder: str | None = None,
        index_key: str | None = None,
        transform: Callable[[Batch], Any] | None = None,
        random_transform: Callable[[Any, np.random.Generator], Any] | None = None,
        prefetch: int | None = None,
        progress: bool = False,
    ) -> Loader:
        """The records as dicts of columns.

        Args:
            batch_size: Rows in this rank's batch.
            shuffle: Give each epoch a new order: a full permutation, unless a file is compressed or remote.
            seed: With the epoch, it decides the order, on any machine and at any thread count.
            shuffle_buffer: Shuffle by mixing this many records at a time, which reads in longer stretches.
            repeat: Go on from epoch to epoch without end.
            rank: Which of `world_size` readers this is. Each gets its own records of every step.
            world_size: How many readers share the data.
            remainder: "keep" gives each record exactly once; "drop" and "pad" give every rank the same
                number of full batches. One rank defaults to "keep"; several must choose.
            index_key: The key of an added column of row numbers, -1 for padding.
            transform: Called with each batch, on other threads, to give what is yielded.
            random_transform: The same, after `transform`, with a NumPy generator as second argument
                that depends only on seed, epoch, rank and step.
            prefetch: The most batches to decode, and to transform, ahead of the consumer.
            progress: Whether to show a progress bar.
        """
        if repeat not in (False, True):
            raise TypeError(
                f"repeat must be True or False, not {repeat!r}: for so many epochs, iterate again"
            )
        wanted = checked_pass(batch_size, shuffle, shuffle_buffer, rank, world_size, remainder, prefetch)
        return Loader(
            self,
            wanted._replace(number_rows=index_key is not None),
            seed=whole_number("seed", seed, least=0),
            repeat=repeat,
            index_key=index_key,
            transform=transform,
            random_transform=random_transform,
            progress=progress,
        )

    def select(self, rows: Any) -> Dataset:
        """A lazy dataset of the rows that a slice, a list of indices or a boolean mask names, in order."""
        chosen = row_numbers(rows, len(self))
        selected = copy.copy(self)
        selected._records = chosen.astype(np.uint64) if self._records is None else self._records[chosen]
        if self._records is None:
            selected._sizes_at_selection = [
                size for size, _, _ in self._files.indexed(self._threads).identities
            ]
        return selected

    def take(self, indices: Any) -> Batch:
        """The rows that `select` would choose, as one batch."""
        features, selected = self._features(), self.select(indices)
        return selected._read_all(features, features.schema)[1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        """One row, as iteration gives it."""
        if not hasattr(index, "__index__") or np.ndim(index):
            raise TypeError(
                f"a row is named by an integer, not {type(index).__name__}: see take, select and columns"
            )
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Iterable[int]) -> list[dict[str, Any]]:
        """Several rows at once, which is how PyTorch's `DataLoader` asks for them."""
        indexed, features = self._files.indexed(self._threads), self._features()
        self._check_selection(indexed.identities)
        length = indexed.records if self._records is None else len(self._records)
        rows = [row_number(operator.index(index), length) for index in indices]
        if any(self._files.objects):
            # Workers then wait for the network, and this thread can answer Ctrl-C.
            return list(_rows_of(self.take(rows), len(rows)))
        if self._row_decoder is None or self._row_decoder[0] is not features:
            self._row_decoder = (features, decoder(features.schema, features.inferred, features.closed))
        records = rows if self._records is None else self._records[rows].tolist()
        return list(_rows_of(indexed.catalog.fetch(records, self._row_decoder[1]), len(rows)))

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
        for rows, batch, *_ in self._decoded():
            yield from _rows_of(batch, rows)

    def records(self) -> Iterator[bytes]:
        """Each record's payload, undecoded, whatever it holds."""
        with closing(self._payloads()) as batches:
            for _, payloads in batches:
                yield from payloads.tolist()

    def __repr__(self) -> str:
        more = f" and {len(self._files.paths) - 1} more" if len(self._files.paths) > 1 else ""
        return f"<rapidrec.Dataset of {self._files.paths[0]!r}{more}>"

    def _thread_count(self) -> int:
        return thread_count(self._threads)

    def _payloads(self, wanted: Pass = _WHOLE) -> Generator[tuple[int | None, _native.Strings], None, None]:
        """Batches of payloads. In file order, each comes with the number of the file that it is from."""
        with closing(self._reader(None, wanted)) as reader:
            for _, payloads, _, _, cursor in reader:
                yield cursor and cursor[0], payloads

    def _check_selection(self, identities: Sequence[tuple[int, int, int]]) -> None:
        if self._records is not None and [size for size, _, _ in identities] != self._sizes_at_selection:
            raise Error("the files have changed since these rows were selected. Select them again.")

    def _known_length(self) -> int | None:
        """The number of records, unless counting would mean inflating or downloading them."""
        is_cheap = self._records is not None or not self._files.are_streams(self._files.snapshot())
        return len(self) if is_cheap else None

    def _survey(self, sample_bytes: int | None) -> Survey:
        # Damage is reported when reading reaches it, after the sound records before it.
        return Survey.of_files(
            self._files.snapshot(), sample_bytes, self._thread_count(), stop_at_damage=True
        )

    def _features(self) -> Selection:
        if self._selection is None:
            self._selection = self._request.infer(self._survey)
        return self._selection

    def _all_features(self) -> Selection:
        """A selection that no record can contradict."""
        if self._selection is None or self._selection.sampled:
            self._selection = self._request.infer(self._survey, sampled=False)
        return self._selection

    def _widening(self, read: Callable[[Selection], _T]) -> _T:
        """Calls `read`, and again with the schema of all records if one contradicts the sample."""
        try:
            return read(self._features())
        except SchemaError:
            if self._selection is not None and not self._selection.sampled:
                raise
        return read(self._all_features())

    def _reader(
        self, stage: _native.Decoder | None, wanted: Pass = _WHOLE, files: _native.Files | None = None
    ) -> Reader:
        files = files or self._files.snapshot()
        self._check_selection(files.identities)
        wanted = wanted._replace(threads=self._thread_count(), selection=self._records)
        return self._files.start(files, stage, wanted)

    def _decoded(
        self,
        wanted: Pass = _WHOLE,
        files: _native.Files | None = None,
        features: Selection | None = None,
        text_as_bytes: bool = False,
    ) -> Generator[_native._Step, None, None]:
        features = features or self._features()
        stage = decoder(features.schema, features.inferred, features.closed, text_as_bytes)
        with closing(self._reader(stage, wanted, files)) as reader:
            yield from reader
        self._warn_of_typos(features, reader)

    def _read_all(self, features: Selection, schema: Schema) -> tuple[int, Batch]:
        with closing(self._reader(decoder(schema, features.inferred, features.closed))) as reader:
            whole = reader.rest()
        self._warn_of_typos(features, reader)
        return whole

    def _arrow_stream(self, features: Selection) -> Any:
        from ._tables.arrow import expressible, pa, record_batch, table_schema

        features = features._replace(schema=expressible(features.table_schema))
        schema, steps = table_schema(features.schema), self._decoded(features=features, text_as_bytes=True)
        batches = (record_batch(batch, rows, schema) for rows, batch, *_ in steps)
        return pa.RecordBatchReader.from_batches(schema, batches)

    def _warn_of_typos(self, features: Selection, reader: Reader) -> None:
        """A misspelt key whose spec allows absence raises nothing, and reads as missing everywhere."""
        read = stored_parts(features.schema)
        unseen = [key for key, seen in zip(read, reader.seen, strict=False) if not seen]
        try:
            stored = self._survey(1 << 20).keys if unseen else []
        except (Error, OSError):
            return
        others = [key for key in stored if key not in read]
        for key in unseen:
            if (
                key not in stored
                and key not in features.inferred
                and (guess := suggestion(key, others, 0.75))
            ):
                warn(f"no record had the feature {key!r}.{guess}")


def _rows_of(batch: Batch, rows: int) -> Iterator[dict[str, Any]]:
    for values in zip(*batch.values(), strict=True) if batch else [()] * rows:
        yield dict(zip(batch, values, strict=True))


def infer_schema(
    source: Source,
    sample_bytes: int | None = DEFAULT_SAMPLE_BYTES,
    *,
    storage_options: Mapping[str, Any] | None = None,
) -> Schema:
    """The schema that fits a sample of the records.

    Args:
        source: As for `Dataset`.
        sample_bytes: About how much to read, from the starts of the files. None reads everything.
        storage_options: As for `Dataset`.
    """
    size = None if sample_bytes is None else whole_number("sample_bytes", sample_bytes)
    files = Dataset(source, storage_options=storage_options)._files.snapshot()
    return Survey.of_files(files, size, thread_count(None)).schema()
