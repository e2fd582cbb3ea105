"""The schema of a folder that TFDS prepared before it wrote `features.json`."""

import math
from typing import Any

from .._schema.image import Image
from .._schema.specs import Fixed, Nullable, Schema, Spec, VarLen
from ._features import image_spec
from ._folder import INFO, Folder


def older_schema(folder: Folder, info: dict[str, Any], stored: Schema) -> Schema:
    """`stored` is the inferred schema. The metadata may add shapes, and each image has a file of its own."""
    try:
        shapes = {
            feature["name"]: [int(size.get("size", -1)) for size in feature.get("shape", {}).get("dim", ())]
            for feature in info.get("schema", {}).get("feature", ())
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise folder.malformed(INFO, repr(error)) from None
    return {key: _spec_of(folder, key, spec, shapes.get(key, [])) for key, spec in stored.items()}


def _spec_of(folder: Folder, key: str, stored: Spec, shape: list[int]) -> Spec:
    inner = stored.spec if isinstance(stored, Nullable) else stored
    if not isinstance(inner, Fixed | VarLen):
        return stored
    if inner.dtype == "bytes" and (image := _image_of(folder, key)):
        return image if stored == Fixed("bytes") else VarLen(image)
    if shape[:1] == [-1] and min(shape[1:], default=1) > 0:
        return VarLen(inner.dtype, shape[1:])
    if (
        isinstance(stored, Fixed)
        and min(shape, default=0) > 0
        and 1 < math.prod(shape) == math.prod(stored.shape)
    ):
        return Fixed(stored.dtype, shape)
    return stored


def _image_of(folder: Folder, key: str) -> Image | None:
    name = key.replace("/", "-") + ".image.json"
    if (described := folder.read_json(name)) is None:
        return None
    try:
        return image_spec(described)
    except (AttributeError, TypeError, ValueError) as error:
        raise folder.malformed(name, repr(error)) from None
