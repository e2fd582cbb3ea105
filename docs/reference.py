"""Generates the API reference in a folder, and fails if a public name has no docstring."""

import importlib
import inspect
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

PUBLIC_MODULES = [
    "rapidrec",
    *(
        f"rapidrec.{name}"
        for name in ("torch", "transformers", "keras", "ray", "spark", "tfds", "convert", "compat")
    ),
]


def undocumented(name: str, value: object) -> Iterator[str]:
    """The public names without a docstring: `name` itself, and those of its members."""
    value = getattr(value, "__func__", value)
    if not (callable(value) or isinstance(value, ModuleType | property)):
        return
    # A dataclass or a named tuple without a docstring is given its signature as one.
    if not value.__doc__ or value.__doc__.startswith(f"{getattr(value, '__name__', '')}("):
        yield name
    if isinstance(value, ModuleType):
        for member in value.__all__:
            yield from undocumented(f"{name}.{member}", getattr(value, member))
    elif inspect.isclass(value) and not hasattr(value, "DESCRIPTOR"):
        own_classes = [base for base in value.__mro__ if base.__module__.startswith("rapidrec")]
        members = {member: item for base in reversed(own_classes) for member, item in vars(base).items()}
        for member, item in members.items():
            if not member.startswith("_"):
                yield from undocumented(f"{name}.{member}", item)


def main(folder: str) -> None:
    import pdoc

    missing = [each for name in PUBLIC_MODULES for each in undocumented(name, importlib.import_module(name))]
    if missing:
        sys.exit("These public names need a docstring:\n" + "\n".join(missing))
    # Classes report their public module, where pdoc cannot resolve annotations. It shows those as written.
    warnings.filterwarnings("ignore", "Error parsing type annotation|Cannot determine where")
    pdoc.render.configure(docformat="google", show_source=False)
    pdoc.pdoc(*PUBLIC_MODULES, output_directory=Path(folder))
    print(f"Wrote {folder}/index.html")


if __name__ == "__main__":
    main(sys.argv[1])
