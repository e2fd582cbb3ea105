"""Warns of keys that no record has. If a key's spec allows absence, nothing else would tell the user."""

from collections.abc import Iterable

from .._schema.fields import flatten
from .._schema.inference import listing
from .._schema.keys import FieldPath
from .._schema.projection import Projection
from .._schema.specs import Schema, stored_specs
from .._storage.pipes import SecondPassError
from .._util.errors import Error, SchemaError, suggestion, warn
from .plan import ReadPlan, ViewRows
from .rows import AllRows

_SAMPLE_BYTES = 1 << 20
_MAX_SUGGESTIONS = 3


def warn_of_absent_keys(plan: ReadPlan, projection: Projection, seen: Iterable[bool], is_final: bool) -> None:
    """`seen` says for each stored key whether a record had it.

    Until the pass is over, a key may only be rare, so there must be another sign of a mistake.
    """
    if isinstance(plan.rows, ViewRows):
        # A view checks the keys of its sources when it is made.
        return
    specs, settled = stored_specs(projection.schema), plan.files.settled_keys
    flags = dict(zip(specs, seen, strict=False))
    if is_final and plan.start.rows == 0 and isinstance(plan.rows, AllRows):
        _warn_of_other_message(plan, specs, flags)
    missed = (flatten(name, specs[name]) for name, was_seen in flags.items() if not was_seen)
    unseen = {
        field.key: bool(field.steps)
        for field in missed
        if field.source == "feature"
        and field.name not in projection.inferred
        and settled.get(field.key, -1) < is_final
    }
    if not unseen:
        return
    settled.update(dict.fromkeys(unseen, is_final))
    try:
        stats = plan.stats(_SAMPLE_BYTES)
    except SecondPassError:
        if is_final:
            warn(
                f"no record had the feature {listing(list(unseen))}, so it was read as missing in every row."
            )
        return
    except SchemaError as error:
        if is_final or "Example" in str(error):
            settled.update(dict.fromkeys(unseen, True))
            warn(f"no record had the feature {listing(list(unseen))}. {error}")
        return
    except (Error, OSError):
        return
    if not stats.records:
        return
    stored = {(feature.key, feature.is_list) for feature in stats.features}
    absent = {key: is_list for key, is_list in unseen.items() if (key, is_list) not in stored}
    others, messages, unexplained = [key for key in stats.keys if key not in specs], [], []
    for number, (key, is_list) in enumerate(absent.items()):
        if (key, not is_list) in stored:
            advice = (
                "It is stored as a plain feature, so remove Steps from its spec."
                if is_list
                else "It is stored as a feature list, so wrap its spec in Steps."
            )
            messages.append(f"the column {key!r} is empty. {advice}")
        elif number < _MAX_SUGGESTIONS and (guess := suggestion(key, others, 0.75)):
            is_certain = is_final or sum(plan.files.snapshot().sizes) <= _SAMPLE_BYTES
            subject = "no record" if is_certain else f"none of {stats.records} sampled records"
            messages.append(f"{subject} had the feature {key!r}.{guess}")
        else:
            unexplained.append(key)
            continue
        settled[key] = True
    if unexplained and not stored:
        settled.update(dict.fromkeys(unexplained, True))
        messages.append(
            f"no record had the feature {listing(unexplained)}. The first records have no features at all, "
            "so they may be another message than Example. Use .records() to get them undecoded."
        )
    elif unexplained and is_final:
        messages.append(
            f"no record had the feature {listing(unexplained)}, so it was read as missing in every row. "
            f"The first records have the keys {listing(stats.keys)}."
        )
    for message in messages:
        warn(message)


def _warn_of_other_message(plan: ReadPlan, specs: Schema, seen: dict[str, bool]) -> None:
    """Protobuf takes the fields of another message for unknown ones, so every column is then empty."""
    paths = {name: key for name in seen if isinstance(key := specs[name].key, FieldPath)}
    if paths and not any(seen[name] for name in paths):
        message = next(iter(paths.values())).message.name
        if not plan.files.settled_keys.get(message):
            plan.files.settled_keys[message] = True
            warn(f"no record had any of the fields {listing(list(paths))}. Check that they are of {message}.")


def required_keys(projection: Projection) -> list[bool]:
    """For each stored key, whether its absence is an error. Such a key needs no warning."""
    fields = (flatten(key, spec) for key, spec in stored_specs(projection.schema).items())
    return [field.source != "feature" or (field.steps or field.absence) == "fail" for field in fields]
