"""Converts Parquet files to records, in batches."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack

from .._storage.names import PathLike
from .._util.extras import require
from ._common import Converted, WriteOptions, bad_input, chosen_keys, converter_narrowing, store
from ._inputs import inputs_of
from ._types import exact_floats, stored_types

_BATCH_BYTES = 8 << 20


def from_parquet(
    source: PathLike,
    destination: PathLike,
    *,
    types: Mapping[str, Any] | None = None,
    columns: Iterable[str] | None = None,
    **options: Unpack[WriteOptions],
) -> Converted:
    """Converts Parquet files to TFRecord, with one record for each row. Needs the `arrow` extra.

    Each field of a struct gets its own key, with the names joined by "/". A map has `key` and `value`.

    Args:
        source: A file, a glob, a folder or a URL; or "-" for standard input.
        destination: The output path, as for `rapidrec.write`.
        types: Maps column names to types, as for `from_csv`. Other columns are stored as by `rapidrec.write`.
        columns: The only columns to convert.
    """
    pa, parquet = require("pyarrow", "arrow"), require("pyarrow.parquet", "arrow")
    from .._columns.arrow import leaves_of
    from ._arrow_types import Caster, leaf_names

    given, path = stored_types(types), ""
    wanted = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    caster = Caster(given)

    def batches() -> Iterator[dict[str, Any]]:
        nonlocal path
        for path, open_file in inputs:
            with (
                open_file() as stream,
                parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False) as file,
            ):
                keys = chosen_keys(leaf_names(file.schema_arrow), wanted, given, path)
                fields = [
                    name
                    for name in file.schema_arrow.names
                    if any(f"{key}/".startswith(f"{name}/") for key in keys)
                ]
                size = sum(
                    file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups)
                )
                rows = file.metadata.num_rows * _BATCH_BYTES // max(size, 1)
                for batch in file.iter_batches(min(max(rows, 1), 65536), columns=wanted and fields):
                    leaves = leaves_of(batch)
                    yield {key: caster.cast(key, leaves[key], path) for key in keys}

    with inputs_of(source, (".parquet", ".pq")) as inputs:
        try:
            rows = 0
            for each in inputs:
                path = each.name
                with each.open() as stream:
                    rows += parquet.read_metadata(stream).num_rows
            schema = exact_floats(given, wanted or given)
            return store(destination, batches(), rows, schema, converter_narrowing(), options)
        except pa.ArrowException as error:
            raise bad_input(path, f"it cannot be read as Parquet ({error}).") from None
