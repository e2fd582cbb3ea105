"""`convert`: choosing a converter, and giving it the options that it takes."""

import ast
import glob
import inspect
import os
import re
from argparse import Namespace
from contextlib import suppress

from .. import convert as converters
from .._storage.names import is_url
from ..convert._coco import coco_files
from ..convert._image_files import SUFFIXES, files_under
from ..convert._inputs import local_input
from .output import counted, say, say_written, shows_progress
from .sources import dataset_of

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}
_WRITE_OPTIONS = ("shards", "compression", "compression_level", "overwrite")
_FLAGS = {"types": "type", "columns": "column", "compression_level": "compression-level"}


def convert(options: Namespace) -> None:
    destination = options.destination
    source_format = options.input or _input_format(options.sources[0])
    target_format = options.output or output_format(destination, source_format)
    # A TFRecord file may have any name, so a name that says little decides only if nothing else could.
    if not options.input and target_format == "tfrecord" and _suffix_of(options.sources[0]) == ".txt":
        source_format = "csv"
    if _suffix_of(options.sources[0]) in (".xls", ".xlsx", ".ods") and not options.input:
        raise ValueError(f"{options.sources[0]} is a spreadsheet. Save it as CSV, and convert that.")
    if source_format == target_format == "tfrecord":
        raise ValueError(
            "neither name shows another format than TFRecord. Name the formats with --from and --to, or "
            "end a "
            "folder for images with '/'. To copy TFRecord files, use `rapidrec reshard`."
        )
    if "tfrecord" not in (source_format, target_format):
        raise ValueError(
            f"this would convert {source_format} to {target_format}, but exactly one side must be TFRecord."
        )
    ignored = ("run", "sources", "destination", "input", "output")
    given = {
        name: value for name, value in vars(options).items() if value is not None and name not in ignored
    }
    if source_format == "tfrecord":
        if re.search(r"\.(gz|bz2|lz4|zst)$", destination.lower()):
            raise ValueError("exported files are not compressed: leave out the last suffix")
        converter, accepted = getattr(converters, f"to_{target_format}"), set[str]()
        source = dataset_of(options, columns=given.pop("columns", None))
        given = {name: value for name, value in given.items() if name not in ("proto", "message")}
    else:
        if len(options.sources) > 1:
            raise ValueError("give one source: a file, a folder, or a glob in quotes")
        converter, accepted, source = (
            getattr(converters, f"from_{source_format}"),
            set(_WRITE_OPTIONS),
            options.sources[0],
        )
    for name in sorted(given.keys() - accepted - inspect.signature(converter).parameters.keys()):
        raise ValueError(
            f"--{_FLAGS.get(name, name)} does not apply to converting {source_format} to {target_format}"
        )
    if given.keys() & {"channels", "resize"} and "size" not in given:
        raise ValueError("--channels and --resize are for raw pixels, so they need --size")
    if "types" in given:
        given["types"] = dict(given["types"])
    if "classes" in given:
        given["classes"] = _class_names(given["classes"])

    result = converter(source, destination, progress=shows_progress(), **given)
    say_written(result.paths, result.records)
    if result.unreadable:
        say(f"Skipped {counted(len(result.unreadable), 'unreadable file')}.")


def output_format(destination: str, source_format: str) -> str:
    is_folder = destination.endswith(("/", os.sep)) or (destination != "-" and os.path.isdir(destination))
    return "images" if is_folder and source_format == "tfrecord" else _format_of(destination) or "tfrecord"


def _suffix_of(name: str) -> str:
    name = name.partition("?")[0] if is_url(name) else name
    return os.path.splitext(re.sub(r"\.(gz|bz2|lz4|zst)$", "", name.lower()))[1]


def _format_of(name: str) -> str | None:
    return _FORMATS.get(_suffix_of(name))


def _input_format(source: str) -> str:
    if not os.path.isdir(source):
        return _format_of(source) or _format_of(min(glob.glob(source), default="")) or "tfrecord"
    root, files = files_under(source)
    names = [name.lower() for name in files]
    if any(re.search(r"\.(tf)?rec(ords?)?\b|-of-\d+$", name) for name in names if os.sep not in name):
        return "tfrecord"
    if any(name.endswith(SUFFIXES) for name in names):
        has_xml = any(name.endswith(".xml") for name in names)
        return "voc" if has_xml else "coco" if coco_files(root, files) else "images"
    return next(filter(None, (_format_of(name) for name in names if not name.endswith(".json"))), "tfrecord")


def _class_names(path: str) -> list[str]:
    with local_input(path).text() as file:
        text = file.read()
    items = re.findall(r"""item\s*\{((?:"(?:\\.|[^"\\])*"|'[^']*'|[^}"'])*)\}""", text)
    if not items:
        return [name for line in text.splitlines() if (name := line.strip())]
    names = {}
    for item in items:
        label = re.search(r"\bid\s*:\s*(\d+)", item)
        quoted = re.search(r"""\bname\s*:\s*("(?:\\.|[^"\\\n])*"|'[^'\\\n]*')""", item)
        if label and quoted and int(label[1]):
            names[int(label[1])] = _unquoted(quoted[1], path)
    if sorted(names) != list(range(1, len(names) + 1)):
        raise ValueError(f"the ids in {path} must count from 1 with no gap")
    return [name for _, name in sorted(names.items())]


def _unquoted(quoted: str, path: str) -> str:
    try:
        name: str = ast.literal_eval(quoted)
    except (SyntaxError, ValueError):
        raise ValueError(f"the name {quoted} in {path} has a wrong escape. Correct it.") from None
    # protobuf's text format writes each byte of UTF-8 in octal.
    if re.search(r"\\[23][0-7]{2}", quoted):
        with suppress(UnicodeError):
            return name.encode("latin-1").decode()
    return name
