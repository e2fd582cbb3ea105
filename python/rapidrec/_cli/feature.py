"""What `inspect` has found out about one feature."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _native
from .._columns import BytesArray, Masked, Ragged
from .._columns.decoder import decode_arrays
from .._columns.images import SUFFIXES
from .._columns.nested import innermost
from .._columns.text import as_float64, json_values
from .._schema.inference import FeatureStats
from .._schema.media import Raw, Tensor
from .._schema.specs import STRING_DTYPES, Fixed, Nullable, Spec, Steps, VarLen
from .._util.errors import SchemaError
from ..convert._types import retyped
from .content import brief, content_of, tensor_in
from .distribution import Distribution
from .media import MediaHeaders

_STRINGS_EXAMINED = 200


def _merge_ranges(old: Any, new: Any) -> Any:
    return old or new if not (old and new) else (min(old[0], new[0]), max(old[1], new[1]))


@dataclass
class Feature:
    stats: FeatureStats
    kinds: Counter[str] = field(default_factory=Counter)
    """The number of records in which it has each kind."""
    first_files: dict[str, int | None] = field(default_factory=dict)
    """Where each kind was first seen."""
    given: str | None = None
    """Its `--type`."""
    distribution: Distribution | None = None
    steps: tuple[int, int] | None = None
    range: tuple[Any, Any] | None = None
    """The least and the greatest number."""
    sizes: tuple[int, int] | None = None
    """The least and the greatest size of a string."""
    may_be_float64: bool = True
    samples_by_size: dict[bool, bytes] = field(default_factory=dict)
    """With a given type: a string that holds one float64, and one that does not."""
    has_nan: bool = False
    contents: Counter[str] = field(default_factory=Counter)
    tensors: set[tuple[str, tuple[int, ...]] | None] = field(default_factory=set)
    headers: MediaHeaders = field(default_factory=MediaHeaders)
    sample: str = ""

    def merge(self, more: FeatureStats) -> None:
        old = self.stats
        self.stats = old._replace(
            records=old.records + more.records,
            kindless=old.kindless + more.kindless,
            kind=old.kind or more.kind,
            lengths=_merge_ranges(old.lengths, more.lengths),
            is_text=old.is_text and more.is_text,
        )

    def as_given(self, column: Any) -> Any:
        """`column`, with its values as the given type."""
        if isinstance(column, Masked):
            return self.as_given(column.values[column.present])
        if isinstance(column, Ragged):
            values = self.as_given(column.values)
            return Ragged._of(values, column.row_splits) if len(values) == len(column.values) else values
        is_bytes = isinstance(column, BytesArray)
        # This raises if the type does not suit the values.
        spec = retyped(self.stats.key, Fixed("bytes" if is_bytes else column.dtype), str(self.given), column)
        if not isinstance(spec, Raw):
            return column if is_bytes else self._cast(column)
        sizes = (strings := column._flat()).lengths()
        for place in (sizes.argmin(), sizes.argmax()) if len(sizes) else ():
            self.samples_by_size[bool(sizes[place] == 8)] = strings.get(place)
        return decode_arrays(spec, strings)

    def _cast(self, values: Any) -> Any:
        """As the decoder does, it refuses to change a value, except by rounding to a float."""
        with np.errstate(invalid="ignore"):
            cast = values.astype(str(self.given))
        if cast.dtype.kind != "f" and (changed := values[cast.astype(values.dtype) != values]).size:
            key = self.stats.key
            raise SchemaError(
                f"feature {key!r}: {self.given} cannot hold the value {changed[0]}.", feature=key
            )
        return cast

    def observe(self, column: Any) -> None:
        if isinstance(column, Masked):
            column = column.values[column.present]
        if self.stats.is_list and len(column):
            self.steps = _merge_ranges(self.steps, (int(column.lengths.min()), int(column.lengths.max())))
        rows = column[:50]
        self.sample = self.sample or next((brief(row, 3) for row in rows if np.isscalar(row) or len(row)), "")
        if isinstance(values := innermost(column), BytesArray):
            self._observe_strings(values._flat())
        elif values.dtype == object:
            self._observe_strings(_native.Strings(values.ravel()))
        else:
            self._observe_numbers(values.ravel())

    def _observe_numbers(self, values: Any) -> None:
        if values.dtype.kind == "f" and np.isnan(values).any():
            self.has_nan, values = True, values[~np.isnan(values)]
        if values.size:
            self.range = _merge_ranges(self.range, (values.min(), values.max()))
            if self.distribution and values.dtype.kind == "M":
                self.distribution.add_strings(_native.Strings(values.astype(str).tolist()))
            elif self.distribution:
                self.distribution.add_numbers(values)

    def _observe_strings(self, strings: _native.Strings) -> None:
        if not len(sizes := strings.lengths()):
            return
        self.sizes = _merge_ranges(self.sizes, (int(sizes.min()), int(sizes.max())))
        self.may_be_float64 = self.may_be_float64 and as_float64(strings) is not None
        self.headers.add(strings)
        for place in np.flatnonzero(sizes)[: max(_STRINGS_EXAMINED - self.contents.total(), 2)].tolist():
            self.contents[content := content_of(value := strings.get(place))] += 1
            self.tensors |= {tensor_in(value)} if content == "tensor" else set()
        if self.distribution:
            self.distribution.add_strings(strings)

    @property
    def kind(self) -> str:
        return self.given or " and ".join(sorted(self.kinds)) or "none"

    @property
    def is_like_float64(self) -> bool:
        return self.may_be_float64 and bool(self.sizes) and not self.given

    @property
    def other_kinds(self) -> list[str]:
        """The kinds that its spec cannot read, because no spec reads both numbers and strings."""
        is_bytes = 2 * self.kinds["bytes"] > self.kinds.total()
        return sorted(kind for kind in self.kinds if (kind == "bytes") != is_bytes and len(self.kinds) > 1)

    @property
    def content(self) -> str | None:
        """What the strings hold. It says "text" only if all are text, since binary can be text by chance."""
        seen = {name for name in self.contents if name != "text" or self.stats.is_text}
        return " and ".join(sorted(seen)) or ("binary" if self.contents else None)

    def missing_fraction(self, records: int) -> float:
        return 1 - (self.stats.records - (0 if self.stats.is_list else self.stats.kindless)) / records

    def as_json(self, records: int) -> dict[str, Any]:
        extent = self.range and [json_values(np.array([value]))[0] for value in self.range]
        return {
            "kind": self.kind,
            "feature_list": self.stats.is_list,
            "lengths": self.stats.lengths,
            "steps": self.steps,
            "missing": self.missing_fraction(records),
            **(
                {"sizes": self.sizes, "content": self.content}
                if self.sizes or self.kind in STRING_DTYPES
                else {}
            ),
            **({} if self.kind in STRING_DTYPES else {"range": extent}),
            **({"stats": self.distribution.as_json()} if self.distribution else {}),
            **({"audio": self.headers.audio_facts()} if self.headers.wavs else {}),
            "sample": self.sample,
        }

    def spec(self, records: int) -> Spec:
        """Of several kinds, it reads the numbers as float64, or else the strings if they are most."""
        readable = [kind for kind in self.kinds if kind not in self.other_kinds]
        kind = "float64" if len(readable) > 1 else next(iter(readable), None)
        spec = self.stats._replace(kind=kind).spec(records)
        if self.given:
            return retyped(self.stats.key, spec, self.given, BytesArray(self.samples_by_size.values()))
        return self.decoding_spec(spec)

    def decoding_spec(self, spec: Spec) -> Spec:
        """`spec`, changed to decode the strings if they hold images, audio or tensors."""
        if isinstance(spec, Nullable | Steps):
            return type(spec)(self.decoding_spec(spec.spec))
        dtypes, shapes = zip(*filter(None, self.tensors), strict=True) if self.tensors else ((), ())
        formats = set(self.content.split(" and ")) if self.content and self.sizes and self.sizes[0] else set()
        if formats and formats <= SUFFIXES.keys():
            item: Spec = self.headers.image_spec(self.stats.key, formats)
        elif formats == {"WAV"} and self.headers.has_only_wavs:
            item = self.headers.audio_spec()
        elif self.content == "tensor" and len(set(dtypes)) == 1:
            item = Tensor(
                dtypes[0],
                shapes[0] if len(set(shapes)) == 1 and self.sizes and len(set(self.sizes)) == 1 else None,
            )
        else:
            return spec
        return item if spec == Fixed("bytes") else VarLen(item)
