"""Builds a schema from `features.json`, in any of the formats that TFDS has written."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from .._schema.image import Image
from .._schema.media import Raw
from .._schema.specs import Fixed, Media, Nullable, Schema, Spec, VarLen
from ._composites import Dense, Nested, Reshaped, Shaped, Unsigned

Node: TypeAlias = dict[str, Any]
# None is an unknown size.
Sizes: TypeAlias = tuple[int | None, ...]

# Older files identify a feature's kind only by its class name.
_CLASSES = {
    "FeaturesDict": "features_dict",
    "Sequence": "sequence",
    "Dataset": "sequence",
    "Tensor": "tensor",
    "Scalar": "tensor",
    "Image": "image",
    "LabeledImage": "image",
    "Video": "video",
    "Audio": "audio",
    "ClassLabel": "class_label",
    "Text": "text",
    "BBoxFeature": "bounding_box",
    "Translation": "translation",
    "TranslationVariableLanguages": "translation",
}


class _NotDecodedError(Exception):
    pass


class Features:
    """How the features of a TFDS dataset are stored."""

    def __init__(self) -> None:
        self.schema: Schema = {}
        # The specs that decode text features as "str".
        self.text: Schema = {}
        self.label_files: dict[str, str] = {}
        # The TFDS class name of each feature that is not decoded.
        self.undecoded: dict[str, str] = {}

    def add(self, node: Node, path: tuple[str, ...] = (), lengths: Sizes = ()) -> None:
        """`lengths` are those of the sequences that `node` is inside, the outermost first."""
        name, kind, content = _parse_node(node)
        key = "/".join(path)
        if kind == "features_dict":
            for child, inner in content.items():
                self.add(inner, (*path, child), lengths)
        elif kind == "sequence":
            self.add(content["feature"], path, (*lengths, _size_of(content.get("length")) or None))
        elif kind == "translation":
            varies = content.get("variable_languages_per_example") or "Variable" in name
            for child in ("language", "translation") if varies else content["languages"]:
                self.add({"text": {}}, (*path, child), (*lengths, None) if varies else lengths)
        else:
            try:
                self.schema[key] = _leaf(kind, content, lengths)
            except _NotDecodedError:
                self.undecoded[key] = name or kind or "feature of an unknown type"
                return
            if kind == "text":
                self.text[key] = _repeated(Fixed("str"), lengths)
            elif kind == "class_label":
                self.label_files[key] = "-".join(each.replace("/", ".") for each in path) + ".labels.txt"


def _parse_node(node: Node) -> tuple[str, str | None, Node]:
    """A node's class name, kind and content. The class is never imported."""
    name = str(node.get("pythonClassName") or node.get("type") or "").rpartition(".")[2]
    fields = _snake_case(node)
    kind = next((kind for kind in _CLASSES.values() if kind in fields), None)
    content = (
        fields[kind] if kind else fields.get("content") or fields.get("json_feature", {}).get("json") or {}
    )
    content = json.loads(content) if isinstance(content, str) else content
    is_proto = kind is not None or "proto_cls" in node
    if (kind := kind or _CLASSES.get(name)) == "features_dict":
        return name, kind, content.get("features", {}) if is_proto else content
    return name, kind, _snake_case(content) if isinstance(content, dict) else {}


def _snake_case(node: Node) -> Node:
    return {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in node.items()}


def _size_of(size: Any) -> int | None:
    return None if size is None or int(size) < 0 else int(size)


def _shape_of(content: Node) -> Sizes:
    sizes = content.get("shape") or ()
    return tuple(map(_size_of, sizes.get("dimensions", ()) if isinstance(sizes, dict) else sizes))


def image_spec(content: Node) -> Image:
    *size, channels = _shape_of(content)[-3:] or (None, None, 3)
    channels = channels if channels in (1, 3, 4) else None
    return Image(
        size if channels and None not in size else None, channels, dtype=content.get("dtype") or "uint8"
    )


def _leaf(kind: str | None, content: Node, lengths: Sizes) -> Spec:
    shape = _shape_of(content)
    match kind:
        case "text" if not content.get("use_encoder"):
            return _repeated(Fixed("bytes"), lengths)
        case "class_label":
            return _repeated(Fixed("int64"), lengths)
        case "bounding_box":
            return _repeated(Fixed("float32", 4), lengths)
        case "image":
            return _repeated(image_spec(content), lengths)
        case "video":
            return _repeated(image_spec(content), (*lengths, shape[0] if len(shape) == 4 else None))
        case "tensor":
            return _tensor(content, shape, lengths)
        case "audio" if not content.get("lazy_decode"):
            return _tensor({"dtype": "int64"} | content, shape or (None,), lengths)
    raise _NotDecodedError


def _tensor(content: Node, shape: Sizes, lengths: Sizes) -> Spec:
    dtype, encoding = content["dtype"], str(content.get("encoding") or "none").lower()
    dtype = (
        "bytes"
        if dtype in ("string", "object", "str")
        else "float32"
        if (dtype, encoding) == ("bfloat16", "none")
        else dtype
    )
    # One sequence of fixed length is stored like one more dimension.
    if encoding == "none" and len(lengths) == 1 and None not in lengths:
        shape, lengths, content = (*lengths, *shape), (), content | {"optional": False}
    known = tuple(size for size in shape if size is not None)
    is_simple = None not in shape[1:]
    if encoding in ("bytes", "zlib") and dtype != "bytes":
        raw = Raw(dtype, shape if is_simple else None, zlib=encoding == "zlib")
        if shape.count(None) > 1:
            return Shaped(_repeated(raw, lengths), _repeated(Fixed("int64", len(shape)), lengths))
        spec = _repeated(raw, lengths)
    elif encoding != "none" or (None in shape and lengths) or shape.count(None) > 1:
        raise _NotDecodedError
    else:
        stored = "int64" if dtype == "uint64" else dtype
        fixed = _repeated(Fixed(stored, known), lengths)
        spec = VarLen(stored, known if is_simple else ()) if None in shape else fixed
    wrappers: list[tuple[object, Callable[[Spec], Spec]]] = [
        (content.get("optional") and not lengths, Nullable),
        (dtype == "uint64" and encoding == "none", Unsigned),
        (not is_simple, lambda flat: Reshaped(flat, shape)),
    ]
    for applies, wrap in wrappers:
        spec = wrap(spec) if applies else spec
    return spec


def _repeated(item: Fixed | Media, lengths: Sizes) -> Spec:
    if not lengths:
        return item
    flat = VarLen(item) if isinstance(item, Media) else VarLen(item.dtype, item.shape)
    if len(lengths) > 1:
        return Nested(flat, len(lengths))
    if (length := lengths[0]) is None or (isinstance(item, Media) and item._shape is None):
        return flat
    return Dense(flat, length) if isinstance(item, Media) else Fixed(item.dtype, (length, *item.shape))
