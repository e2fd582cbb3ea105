from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeAlias, TypedDict, final, type_check_only

import numpy as np

from ._columns import Array, Batch
from ._read.files import FileRange, ReadOptions
from ._read.orders import Shuffle
from ._read.reader import NativePlan
from ._read.rows import SelectedRows
from ._schema.fields import Field
from ._schema.media import Image
from ._storage.remote.location import ConnectedObject
from ._write.encoder import Encoder
from ._write.lower import Lowered

__all__ = [
    "IS_RELEASE_BUILD",
    "OPT_LEVEL",
    "VERSION",
    "Codec",
    "Cursor",
    "Decoder",
    "Files",
    "Order",
    "Position",
    "ReadBatch",
    "Reader",
    "RecordIndex",
    "Rule",
    "Store",
    "Strings",
    "Timers",
    "Uploads",
    "Writer",
    "decoding_seed",
    "default_memory",
    "default_threads",
    "find_offsets",
    "frame",
    "prepare_for_exit",
    "row_seeds",
    "salts_of_selection",
    "serialize",
    "simd",
    "stats_of_order",
    "stats_of_payloads",
]

# A file's size, modification time and inode.
_Identity: TypeAlias = tuple[int, int, int]
_Pairs: TypeAlias = Sequence[tuple[str, str]]

@type_check_only
class _SkippedRange(TypedDict):
    path: str
    record: int | None
    offset: int
    end: int | None
    feature: str | None
    reason: str
    searched: bool
    is_foreign: bool

@type_check_only
class _FoundOffsets(TypedDict):
    offsets: list[Array]
    skipped_entries: list[tuple[int, int]]
    skipped: list[_SkippedRange]

@type_check_only
class _FeatureStats(TypedDict):
    key: str
    is_list: bool
    records: int
    kindless: int
    kind: str | None
    lengths: tuple[int, int] | None
    is_text: bool
    conflict: Exception | None

@type_check_only
class _CollectedStats(TypedDict):
    records: int
    features: list[_FeatureStats]
    failure: BaseException | None

@type_check_only
class _ListedObject(TypedDict):
    key: str
    size: int
    version: str
    has_ranges: bool

VERSION: str
OPT_LEVEL: str
IS_RELEASE_BUILD: bool

def decoding_seed(seed: int, epoch: int) -> int: ...
def default_memory(threads: int) -> int: ...
def default_threads() -> int: ...
def find_offsets(files: Files, places: Sequence[int], threads: int) -> _FoundOffsets: ...
def frame(payload: bytes) -> bytes: ...
def prepare_for_exit() -> None: ...
def row_seeds(seed: int, epoch: int, row_ids: Array) -> Array: ...
def salts_of_selection(row_ids: Array, parent_salts: Array | None) -> Array: ...
def simd() -> str: ...
def serialize(columns: Sequence[Lowered], rows: int, threads: int) -> Strings: ...
def stats_of_order(order: Order, threads: int) -> _CollectedStats: ...
def stats_of_payloads(payloads: Strings) -> _CollectedStats: ...

@final
class Strings:
    def __new__(cls, values: Iterable[Any]) -> Self: ...
    @staticmethod
    def unpack(offsets: Array, data: Array) -> Strings: ...
    def pack(self) -> tuple[Array, Array]: ...
    def __len__(self) -> int: ...
    def lengths(self) -> Array: ...
    def total_len(self) -> int: ...
    def first_not_utf8(self) -> int | None: ...
    def get(self, index: int) -> bytes: ...
    def view(self, index: int) -> memoryview: ...
    def take(self, indices: Array) -> Strings: ...
    def chain(self, other: Strings) -> Strings: ...
    def tolist(self) -> list[bytes]: ...
    def decode(self) -> list[str]: ...

@final
class Codec:
    @staticmethod
    def raw(
        name: str, dtype: np.dtype[Any], shape: Sequence[int | None], big_endian: bool, zlib: bool
    ) -> Codec: ...
    @staticmethod
    def tensor(name: str, dtype: np.dtype[Any], shape: Sequence[int | None] | None) -> Codec: ...
    @staticmethod
    def image(spec: Image) -> Codec: ...
    def decode(self, stored: Strings, assemble: Callable[..., Any]) -> Any: ...
    def first_mismatch(self, stored: Strings) -> tuple[int, str] | None: ...
    def encode(self, elements: Array | Strings, shapes: Array, threads: int) -> Strings: ...

@final
class Decoder:
    def __new__(
        cls, fields: Sequence[Field], closed: bool, finish: Callable[[Batch], None] | None
    ) -> Self: ...
    def parse(self, records: Strings, seed: int = 0) -> Batch: ...

@final
class Files:
    def __new__(
        cls,
        ids: Sequence[int],
        paths: Sequence[str],
        objects: Sequence[ConnectedObject | None],
        options: ReadOptions,
    ) -> Self: ...
    @property
    def ids(self) -> list[int]: ...
    @property
    def sizes(self) -> list[int]: ...
    @property
    def identities(self) -> list[_Identity]: ...
    @property
    def change_times(self) -> list[int]: ...
    def are_one_version(self) -> bool: ...
    def compressions(self) -> list[str]: ...
    def fingerprints(self) -> list[int]: ...

@final
class Store:
    def __new__(
        cls,
        root: str,
        environment: _Pairs,
        options: _Pairs,
        headers: _Pairs,
        retries: int,
        secrets: Sequence[str],
    ) -> Self: ...
    def listing(self, folder: str, deep: bool) -> list[_ListedObject]: ...
    def find(self, keys: Sequence[str]) -> list[_ListedObject | None]: ...
    def read(self, keys: Sequence[str]) -> list[bytes]: ...
    def write(self, key: str, content: bytes) -> None: ...
    def copy(self, pairs: _Pairs) -> None: ...
    def delete(self, keys: Sequence[str]) -> None: ...

@final
class Uploads:
    def __new__(cls, store: Store) -> Self: ...
    def send(self, files: _Pairs) -> None: ...
    def complete(self) -> None: ...
    def abort(self) -> None: ...

@final
class RecordIndex:
    def __new__(
        cls, files: Files, offsets: Sequence[Array], skipped_entries: Sequence[tuple[int, int]], mmap: bool
    ) -> Self: ...
    def fetch(
        self, record_ids: Sequence[int], salts: Sequence[int], seed: int, decoder: Decoder
    ) -> Batch: ...

@final
class Cursor:
    def __new__(cls, file: int, offset: int, record: int) -> Self: ...
    @property
    def file(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def record(self) -> int: ...

@final
class Position:
    def __new__(cls, rows: int = 0, cursor: Cursor | None = None) -> Self: ...
    @property
    def rows(self) -> int: ...
    @property
    def cursor(self) -> Cursor | None: ...

@final
class Order:
    @staticmethod
    def sequential(files: Files, ranges: Sequence[FileRange] | None, is_sharded: bool) -> Order: ...
    @staticmethod
    def indexed(
        files: Files, index: RecordIndex, rows: SelectedRows | None, shuffle: Shuffle | None
    ) -> Order: ...
    @staticmethod
    def buffer_shuffle(
        files: Files, index: RecordIndex | None, rows: SelectedRows | None, shuffle: Shuffle
    ) -> Order: ...

@final
class ReadBatch:
    @property
    def rows(self) -> int: ...
    @property
    def data(self) -> Any: ...
    @property
    def row_ids(self) -> Array | None: ...
    @property
    def bytes(self) -> int: ...
    @property
    def decoded_bytes(self) -> int: ...
    @property
    def position(self) -> Position: ...

@final
class Timers:
    def __new__(cls) -> Self: ...
    @property
    def reading(self) -> float: ...
    @property
    def inflating(self) -> float: ...
    @property
    def decoding(self) -> float: ...

@final
class Reader:
    def __new__(
        cls, order: Order, plan: NativePlan, decoder: Decoder | None, timers: Timers | None
    ) -> Self: ...
    @property
    def seen(self) -> list[bool]: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> ReadBatch: ...
    def rest(self) -> ReadBatch: ...
    def take_skipped(self) -> list[_SkippedRange]: ...
    def close(self) -> None: ...

@final
class Rule:
    def __new__(
        cls,
        key: str,
        dtype: str,
        range: tuple[int, int],
        float_limit: float,
        rounded: bool,
        count: int,
        any_multiple: bool,
    ) -> Self: ...

@final
class Writer:
    def __new__(
        cls,
        folder: str,
        compression_name: str,
        shards: int,
        shard_bytes: int | None,
        threads: int,
        encoder: Encoder,
    ) -> Self: ...
    @property
    def rows(self) -> int: ...
    def is_usable(self) -> bool: ...
    def select(self, shard: int | None) -> None: ...
    def write_row(self, row: Any) -> None: ...
    def write_columns(self, slices: Sequence[tuple[int | None, Sequence[Lowered], int, int]]) -> None: ...
    def finish_columns(self) -> None: ...
    def write_payloads(self, payloads: Strings) -> None: ...
    def finish(self) -> int: ...
    def discard(self) -> None: ...
