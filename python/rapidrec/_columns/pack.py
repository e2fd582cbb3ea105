"""Encodes arrays as the byte strings that a spec such as `Raw` or `Image` stores."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native
from .._schema.image import Image
from .._schema.media import Audio, Raw, numpy_dtype
from .._schema.specs import STRING_DTYPES, Media
from .._util.errors import SchemaError
from .array_list import ArrayList
from .base import Array
from .bytes_array import BytesArray
from .convert import BadValue, is_missing, raise_if_any, reindex_errors, scatter_rows
from .nested import Column, Masked, Ragged, splits_of

# The Pillow modes whose pixel values can be stored without conversion.
_DIRECT_MODES = ("L", "LA", "RGB", "RGBA", "I;16", "I", "F")
_HAS_MASK = "an array cannot be stored with a mask. Fill it, or give None for a missing row."


def sliceable(data: Any) -> Column:
    """`data` as a column that can be sliced. Its rows are not converted."""
    if isinstance(data, BytesArray | Ragged | Masked | ArrayList):
        return data
    if isinstance(data, Sequence):
        return ArrayList(data)
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise BadValue(0, _HAS_MASK)
    array = np.asarray(data)
    return ArrayList(array.tolist() if array.ndim == 1 else array) if array.dtype.kind in "OSUT" else array


class Packer:
    """Encodes the arrays of one spec. Bytes values count as already encoded, and are only checked."""

    def __init__(self, media: Media, threads: int = 1) -> None:
        self._media, self._codec, self._threads = media, media._codec(), threads
        self._dtype = np.dtype(media.dtype) if isinstance(media, Image) else numpy_dtype(media)
        self._holds_strings = media._element in STRING_DTYPES
        self._is_normalised = isinstance(media, Image) and media._mean_and_std is not None

    def pack(self, column: Any, depth: int = 0) -> Column:
        """Replaces the arrays in `column` with a `BytesArray`. They are inside `depth` levels of lists."""
        if isinstance(column, ArrayList) and any(missing := list(map(is_missing, column))):
            column = Masked._of(column, ~np.array(missing))
        if isinstance(column, Masked):
            with reindex_errors(splits_of(column.present)):
                dense = self.pack(column.values[column.present], depth)
            masked = scatter_rows(dense if len(dense) or depth else BytesArray([b""]), column.present.copy())
            masked._keeps_key = column._keeps_key
            return masked
        if not depth:
            return BytesArray._of(self._strings(column), (len(column),))
        splits, items = _lists_in(column)
        with reindex_errors(splits):
            return Ragged._of(self.pack(items, depth - 1), splits)

    def _strings(self, column: Any) -> _native.Strings:
        if isinstance(column, BytesArray) and len(column.shape) == 1 and not self._holds_strings:
            if mismatch := self._codec.first_mismatch(column._flat()):
                raise BadValue(*mismatch)
            return column._flat()
        if isinstance(column, np.ndarray) and column.dtype != object and len(column):
            column = _as_pixels(self._media, column)
            shape = self._stored_shape(column.shape[1:])
            return self._encode(self._cast(column), np.tile([len(shape), *shape], len(column)))
        return self._from_items(list(column))

    def _from_items(self, items: list[Any]) -> _native.Strings:
        is_encoded = np.array(
            [isinstance(item, bytes | bytearray | memoryview) for item in items], dtype=bool
        )
        is_encoded &= not self._holds_strings
        with reindex_errors(splits_of(is_encoded)):
            encoded = (
                self._strings(BytesArray(itertools.compress(items, is_encoded))) if is_encoded.any() else None
            )
        arrays, shapes = [np.empty(0, self._dtype)], []
        for index in np.flatnonzero(~is_encoded).tolist():
            try:
                array = self._as_array(items[index])
                shape = self._stored_shape(array.shape)
                arrays.append(self._cast(array.reshape(1, array.size))[0])
            except BadValue as bad:
                raise BadValue(index, bad.problem) from None
            shapes += [len(shape), *shape]
        with reindex_errors(splits_of(~is_encoded)):
            newly_encoded = self._encode(np.concatenate(arrays), np.array(shapes))
        if encoded is None:
            return newly_encoded
        return newly_encoded.chain(encoded).take(np.argsort(np.argsort(is_encoded, kind="stable")))

    def _as_array(self, item: Any) -> Array:
        if hasattr(item, "getbands"):
            keeps_indices = isinstance(self._media, Image) and self._media.palette == "indices"
            if item.mode not in _DIRECT_MODES and not (keeps_indices and item.mode in ("P", "1")):
                item = item.convert("RGBA" if item.has_transparency_data else "RGB")
            pixels = np.asarray(item)
            return _as_pixels(self._media, pixels[None])[0] if item.mode == "F" else pixels
        if _has_mask(item):
            raise BadValue(0, _HAS_MASK)
        item = item.tolist() if isinstance(item, Ragged | Masked) else item
        try:
            array = np.asarray(item, dtype=object if self._holds_strings else None)
        except ValueError:
            raise BadValue(0, "its inner lists differ in length, so it is not an array.") from None
        # NumPy rounds a list that has integers on both sides of 2**63.
        is_rounded = isinstance(item, list | tuple) and array.dtype.kind == "f" and self._dtype.kind in "iu"
        if is_rounded and not self._is_normalised:
            array = np.array(item, dtype=object)
        return _as_pixels(self._media, array[None])[0, ...]

    def _stored_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        pattern = self._media._pattern
        if isinstance(self._media, Audio):
            raise BadValue(0, "an array has no sample rate, so Audio stores only the bytes of WAV files.")
        if isinstance(self._media, Image):
            return _image_shape(self._media, shape)
        if pattern is None or (
            len(pattern) == len(shape) and all(n in (None, m) for n, m in zip(pattern, shape, strict=True))
        ):
            return shape
        if isinstance(self._media, Raw) and (len(shape) < 2 or self._media.shape is None):
            count, item = math.prod(shape), math.prod(size for size in pattern if size is not None)
            if count % item == 0 if None in pattern else count == item:
                return shape
        raise BadValue(0, f"expected an array of shape {pattern}, found {shape}.")

    def _cast(self, arrays: Array) -> Array:
        if arrays.dtype == self._dtype:
            return arrays
        wanted = f"{self._media._element}, which the schema asks for."
        if self._is_normalised:
            wanted = f"a pixel of {self._dtype}. Floats are first scaled back by mean and std."
        is_lossy = arrays.dtype.kind == "c" and self._dtype.kind != "c"
        if self._holds_strings or is_lossy or arrays.dtype.kind in "SUTMm":
            raise BadValue(0, f"values of the dtype {arrays.dtype} cannot be stored as {wanted}")
        if arrays.dtype == object and not all(
            isinstance(item, int | float | np.number) for item in arrays.flat
        ):
            raise BadValue(0, f"the value is not an array of numbers, so it cannot be stored as {wanted}")
        try:
            with np.errstate(all="ignore"):
                cast = arrays.astype(self._dtype)
        except (OverflowError, ValueError, TypeError):
            raise BadValue(0, f"a value does not fit {wanted}") from None
        is_exact = self._dtype.kind in "biu"
        changed = cast != arrays if is_exact else np.isinf(cast) & (cast != arrays)
        raise_if_any(changed, arrays, f"does not fit {wanted}")
        return cast

    def _encode(self, values: Array, shapes: Array) -> _native.Strings:
        try:
            elements = self._elements(np.ascontiguousarray(values).reshape(-1))
            return self._codec.encode(elements, shapes.astype(np.uintp), self._threads)
        except SchemaError as error:
            raise BadValue(error.record or 0, str(error).partition(": ")[2]) from None

    def _elements(self, flat: Array) -> Array | _native.Strings:
        if not self._holds_strings:
            return flat.view(np.uint8)
        try:
            strings = _native.Strings(flat)
        except (TypeError, UnicodeEncodeError) as error:
            raise BadValue(
                0, f"a tensor in this or a later row is not all bytes or text ({error})."
            ) from None
        if self._media._element == "str" and strings.first_not_utf8() is not None:
            raise BadValue(0, "a tensor in this or a later row is not UTF-8. Use the dtype 'bytes'.")
        return strings


def _as_pixels(media: Media, arrays: Array) -> Array:
    """Undoes the layout and the normalisation of a batch of images. Integers count as pixels already."""
    if not isinstance(media, Image):
        return arrays
    if media.layout == "CHW" and arrays.ndim == 4:
        arrays = np.moveaxis(arrays, 1, -1)
    if media._mean_and_std is None or arrays.dtype.kind != "f":
        return arrays
    channels = arrays.shape[-1] if arrays.ndim == 4 else 1
    mean, std = (np.resize(each, channels) for each in media._mean_and_std)
    pixels: Array = np.rint((arrays * std + mean) * np.iinfo(media.dtype).max)
    return pixels


def _image_shape(image: Image, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The height, width and channels."""
    has_one_channel = image.dtype == "float32" or image.palette == "indices"
    shape = (*shape, 1) if len(shape) == 2 else shape
    if len(shape) == 3 and 1 <= shape[2] <= (1 if has_one_channel else 4):
        return shape
    names, channels = ["height", "width"], "1" if has_one_channel else "channels"
    names.insert(0 if image.layout == "CHW" else 2, channels)
    given = (shape[2], *shape[:2]) if image.layout == "CHW" and len(shape) == 3 else shape
    raise BadValue(0, f"expected an image of shape ({', '.join(names)}), found {given}.")


def _has_mask(item: Any) -> bool:
    """Whether any value is masked. `np.asarray` would silently give the values under the mask."""
    if isinstance(item, list | tuple):
        is_nested = any(issubclass(each, list | tuple | np.ma.MaskedArray) for each in set(map(type, item)))
        return is_nested and any(map(_has_mask, item))
    return isinstance(item, np.ma.MaskedArray) and bool(np.ma.is_masked(item))


def _lists_in(column: Any) -> tuple[Array, Any]:
    """The row splits and the items of a column of lists."""
    if isinstance(column, Ragged):
        return column.row_splits, sliceable(column.values)
    if isinstance(column, np.ndarray) and column.ndim > 1:
        rows, items, *shape = column.shape
        return np.arange(rows + 1, dtype=np.int64) * items, column.reshape(rows * items, *shape)
    rows = list(column)
    for index, row in enumerate(rows):
        if isinstance(row, bytes | str) or not hasattr(row, "__len__") or getattr(row, "ndim", 1) == 0:
            raise BadValue(index, f"the schema asks for a list here, but this is {type(row).__name__}.")
    return splits_of(list(map(len, rows))), ArrayList(itertools.chain.from_iterable(rows))
