"""Converts columns to and from pandas. It avoids Arrow, which would turn NaN into null."""

from typing import Any

import numpy as np

from .._util.extras import require
from . import ArrayList, Batch, BytesArray, Column, Masked, Ragged
from .convert import unique_names, with_presence

pd = require("pandas", "pandas")


def frame_of(batch: Batch, rows: int) -> Any:
    columns = {key: _series_data(column) for key, column in batch.items()}
    return pd.DataFrame(columns, index=pd.RangeIndex(rows), copy=False)


def _series_data(column: Column) -> Any:
    values = column.values if isinstance(column, Masked) else column
    if isinstance(values, Ragged | ArrayList) or len(values.shape) > 1 or _lacks_nullable_dtype(values):
        return np.fromiter(map(_cell, column), dtype=object, count=len(column))
    array = np.asarray(values)
    if not isinstance(column, Masked):
        return array
    missing = ~column.present
    match array.dtype.kind:
        case "O":
            return np.where(missing, np.array(None), array)
        case "M":
            return np.where(missing, np.datetime64("NaT", "us"), array)
        case "b":
            return pd.arrays.BooleanArray(array, missing)
        case "f":
            return pd.arrays.FloatingArray(
                array.astype(np.result_type(array, np.float32), copy=False), missing
            )
    return pd.arrays.IntegerArray(array, missing)


def _lacks_nullable_dtype(values: Any) -> bool:
    """pandas has no nullable complex numbers, and no bfloat16 at all."""
    return isinstance(values, np.ndarray) and values.dtype.kind in "cV"


def _cell(value: Any) -> Any:
    if isinstance(value, Ragged | Masked | ArrayList):
        return [_cell(item) for item in value]
    return np.asarray(value) if isinstance(value, BytesArray) else value


def columns_of(frame: Any) -> dict[str, Any]:
    """The frame's columns, including the named levels of its index."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    return {name: frame[name] for name in unique_names(frame.columns)}


def column_of(values: Any) -> Any:
    series = pd.Series(values, copy=False)
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return series.to_numpy()
    if isinstance(dtype, pd.DatetimeTZDtype):
        return series.dt.tz_convert(None).to_numpy()
    if isinstance(series.array, pd.arrays.ArrowExtensionArray):
        from . import arrow

        return arrow.column_of(series.array.__arrow_array__())
    present = series.notna().to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        names = [name if isinstance(name, bytes) else str(name) for name in dtype.categories]
        # The code of a missing value is -1.
        return with_presence(BytesArray([*names, b""])[series.cat.codes.to_numpy()], present)
    if hasattr(dtype, "numpy_dtype"):
        return with_presence(series.to_numpy(dtype.numpy_dtype, na_value=0), present)
    if isinstance(dtype, pd.StringDtype):
        return with_presence(BytesArray(series.to_numpy(object, na_value="")), present)
    return series.to_numpy()
