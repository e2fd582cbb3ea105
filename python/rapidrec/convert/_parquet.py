"""Converts Parquet files to records, in batches."""

from collections.abc import Iterator, Mapping
from typing import Any, Unpack

from .._columns.convert import unique_names
from .._storage.names import PathLike
from .._util.extras import require
from ._common import (
    Converted,
    WriteOptions,
    bad_input,
    check_typed_keys,
    exact_floats,
    given_types,
    input_files,
    store,
)

_BATCH_BYTES = 8 << 20


def from_parquet(
    source: PathLike,
    destination: PathLike,
    *,
    types: Mapping[str, Any] | None = None,
    **options: Unpack[WriteOptions],
) -> Converted:
    """Converts Parquet files to TFRecord, with one record for each row. Needs the `arrow` extra.

    Each field of a struct gets its own key, with the names joined by "/".

    Args:
        source: A file, a glob or a folder.
        destination: The output path, as for `rapidrec.write`.
        types: Maps column names to types, as for `from_csv`. Other columns are stored as by `rapidrec.write`.
    """
    pa, parquet = require("pyarrow", "arrow"), require("pyarrow.parquet", "arrow")
    paths, given, path = input_files(source, (".parquet", ".pq")), given_types(types), ""

    def batches() -> Iterator[dict[str, Any]]:
        nonlocal path
        for path in paths:
            with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
                size = sum(
                    file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups)
                )
                rows = file.metadata.num_rows * _BATCH_BYTES // max(size, 1)
                for batch in file.iter_batches(min(max(rows, 1), 65536)):
                    fields = zip(batch.schema.names, batch.columns, strict=True)
                    leaves = [leaf for name, column in fields for leaf in _leaves(name, column)]
                    check_typed_keys(given, unique_names(name for name, _ in leaves), path)
                    yield {name: _cast(column, given.get(name), path, name) for name, column in leaves}

    try:
        rows = sum(parquet.read_metadata(path := each).num_rows for each in paths)
        return store(destination, batches(), rows, exact_floats(given), options)
    except pa.ArrowException as error:
        raise bad_input(path, f"it cannot be read as Parquet ({error}).") from None


def _leaves(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    pa, pc = require("pyarrow", "arrow"), require("pyarrow.compute", "arrow")
    if pa.types.is_struct(column.type):
        for field, child in zip(column.type, column.flatten(), strict=True):
            yield from _leaves(f"{name}/{field.name}", child)
    elif hasattr(column.type, "value_field") and pa.types.is_struct(column.type.value_type):
        lengths = pc.list_value_length(column).fill_null(0).cast(pa.int64())
        offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
        for key, items in _leaves(name, column.flatten()):
            yield key, pa.LargeListArray.from_arrays(offsets, items, mask=column.is_null())
    else:
        yield name, column


def _cast(column: Any, kind: str | None, path: str, key: str) -> Any:
    pa = require("pyarrow", "arrow")
    if kind is None and pa.types.is_decimal(column.type):
        kind = "int64" if column.type.scale == 0 else "float64"
    if kind is None:
        items = column.type.value_type if hasattr(column.type, "value_field") else pa.null()
        # `write` would flatten these, and no schema would record their shape.
        is_steps = pa.types.is_fixed_size_list(items) and not pa.types.is_fixed_size_list(column.type)
        return column.cast(pa.large_list(pa.large_list(items.value_type))) if is_steps else column
    target = pa.large_string() if kind == "str" else pa.type_for_alias(kind)
    try:
        is_list = hasattr(column.type, "value_field") and kind != "float64"
        return column.cast(pa.large_list(target) if is_list else target, safe=not kind.startswith("float"))
    except pa.ArrowException as error:
        raise bad_input(
            path, f"it cannot be cast to {kind} ({error}). Choose another --type.", key=key
        ) from None
