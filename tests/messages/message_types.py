"""Random message types, random bytes for them, and what the protobuf package reads from those."""

import struct

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Field = descriptor_pb2.FieldDescriptorProto
SCALARS = [each for each in Field.Type.values() if each not in (Field.TYPE_MESSAGE, Field.TYPE_GROUP)]
MAP_KEYS = [Field.TYPE_STRING, Field.TYPE_INT32, Field.TYPE_SINT64, Field.TYPE_BOOL, Field.TYPE_FIXED32]
DEFAULTS = {
    Field.TYPE_STRING: "é",
    Field.TYPE_BYTES: r"\000\377",
    Field.TYPE_BOOL: "true",
    Field.TYPE_ENUM: "B",
}
FIXED_LENS = {Field.TYPE_FLOAT: 4, Field.TYPE_FIXED32: 4, Field.TYPE_SFIXED32: 4}
FIXED_LENS |= {Field.TYPE_DOUBLE: 8, Field.TYPE_FIXED64: 8, Field.TYPE_SFIXED64: 8}


def class_of(file, name):
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    # protobuf 4.22 crashes if the class of a field is collected, so the one that is returned keeps them all.
    classes = message_factory.GetMessageClassesForFiles([file.name], pool)
    (wanted := classes[f"{file.package}.{name}"]).all_classes = classes
    return wanted


def random_type(rng):
    """`t.M0`, among types that may refer to each other and to themselves."""
    file = descriptor_pb2.FileDescriptorProto(
        name="t.proto", package="t", syntax=rng.choice(["proto2", "proto3"])
    )
    values = [{"name": name, "number": number} for name, number in (("A", 0), ("B", 2), ("C", -1))]
    file.enum_type.add(name="E", value=values)
    for number in range(3):
        message = file.message_type.add(name=f"M{number}")
        numbers = rng.sample([*range(1, 20), 2000, 2**29 - 1], 9)
        message.field.add(name="id", number=numbers.pop(), type=Field.TYPE_INT32, label=Field.LABEL_OPTIONAL)
        message.oneof_decl.add(name="choice")
        for place, each in enumerate(numbers):
            _add_field(message, f"f{place}", each, "member" if place < 3 else None, file.syntax, rng)
    return class_of(file, "M0")


def _add_field(message, name, number, form, syntax, rng):
    form = form or rng.choice(["single", "optional", "repeated", "repeated", "map"])
    field = message.field.add(name=name, number=number, label=Field.LABEL_OPTIONAL)
    if form in ("repeated", "map"):
        field.label = Field.LABEL_REPEATED
    if form == "map":
        entry = message.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
        entry.field.add(name="key", number=1, type=rng.choice(MAP_KEYS), label=Field.LABEL_OPTIONAL)
        _set_type(entry.field.add(name="value", number=2, label=Field.LABEL_OPTIONAL), rng)
        field.type, field.type_name = Field.TYPE_MESSAGE, f".t.{message.name}.{entry.name}"
        return
    _set_type(field, rng)
    if field.type == Field.TYPE_MESSAGE and syntax == "proto2" and rng.random() < 0.3:
        field.type = Field.TYPE_GROUP
    if form == "member":
        field.oneof_index = 0
    elif form == "optional" and syntax == "proto3":
        field.oneof_index, field.proto3_optional = len(message.oneof_decl), True
        message.oneof_decl.add(name=f"_{name}")
    elif form == "optional" and field.type in SCALARS:
        field.default_value = DEFAULTS.get(field.type, "7")


def _set_type(field, rng):
    field.type = Field.TYPE_MESSAGE if rng.random() < 0.3 else rng.choice(SCALARS)
    if field.type in (Field.TYPE_MESSAGE, Field.TYPE_ENUM):
        field.type_name = ".t.E" if field.type == Field.TYPE_ENUM else f".t.M{rng.randrange(3)}"


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def entry_of(number, wire_type, content):
    end = varint(number << 3 | 4) if wire_type == 3 else b""
    return varint(number << 3 | wire_type) + (varint(len(content)) if wire_type == 2 else b"") + content + end


def is_repeated(field):
    return field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED


def is_map(field):
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def random_bytes(described, rng, depth=0):
    """Fields in any order, twice, packed or not, unknown, or of the wrong wire type."""
    is_entry, stored = described.GetOptions().map_entry, b""
    for _ in range(rng.choice([0, 1, 2, 3] if is_entry or depth > 2 else [0, 2, 5, 12])):
        field = rng.choice(list(described.fields))
        # The package drops a map's entry that has an unknown field, which the format does not call for.
        if not is_entry and rng.random() < 0.1:
            odd = rng.choice([(5, bytes(4)), (1, bytes(8)), (0, b"\1"), (3, entry_of(9, 3, b"\x08\1"))])
            stored += entry_of(rng.choice([77, field.number]), *odd)
        elif (
            is_repeated(field)
            and not field.message_type
            and _value(field, rng, depth)[0] != 2
            and rng.random() < 0.6
        ):
            values = (_value(field, rng, depth)[1] for _ in range(rng.choice([0, 1, 3, 40])))
            stored += entry_of(field.number, 2, b"".join(values))
        else:
            count = 20 if is_map(field) and depth == 0 and rng.random() < 0.2 else 1
            stored += b"".join(entry_of(field.number, *_value(field, rng, depth)) for _ in range(count))
    return stored


def _value(field, rng, depth):
    if field.message_type:
        content = random_bytes(field.message_type, rng, depth + 1) if depth < 5 else b""
        return (3 if field.type == Field.TYPE_GROUP else 2), content
    if field.type in (Field.TYPE_STRING, Field.TYPE_BYTES):
        return 2, rng.choice(
            [b"", b"a", "größe".encode(), b"a\0", b"\xff" * (field.type == Field.TYPE_BYTES)]
        )
    if field.type in (Field.TYPE_FLOAT, Field.TYPE_DOUBLE):
        is_single = field.type == Field.TYPE_FLOAT
        return (5 if is_single else 1), struct.pack("<f" if is_single else "<d", rng.uniform(-9, 9))
    if length := FIXED_LENS.get(field.type):
        return (5 if length == 4 else 1), rng.choice([bytes(length), rng.randbytes(length)])
    if field.type == Field.TYPE_ENUM:
        return 0, varint(rng.choice([0, 2, -1, 5]))
    return 0, varint(rng.choice([0, 1, -1, 300, 2**31, 2**32, 2**32 + 1, rng.getrandbits(64)]))


def expected_value(message, names, is_present=True):
    """The value at a path. A map is sorted by its keys."""
    field, rest = message.DESCRIPTOR.fields_by_name[names[0]], names[1:]
    value = getattr(message, field.name)
    if is_map(field):
        items = [key if rest == ["key"] else value[key] for key in sorted(value)]
        return [expected_value(item, rest[1:]) for item in items] if rest[1:] else items
    if is_repeated(field):
        return [expected_value(item, rest) for item in value] if rest else list(value)
    is_present = is_present and (not field.has_presence or message.HasField(field.name))
    return expected_value(value, rest, is_present) if rest else value if is_present else None


def sorted_by_map_keys(described, path, rows, keys_at):
    """`rows` of the column `path`, with each map in it sorted. `keys_at` gives the rows of a column."""

    def sort(values, keys, depth):
        if depth:
            return [sort(*pair, depth - 1) for pair in zip(values, keys, strict=True)]
        return [value for _, value in sorted(zip(keys, values, strict=True), key=lambda pair: pair[0])]

    maps, depth, names = [], 1, path.split("/")
    for place, name in enumerate(names):
        field = described.fields_by_name[name]
        if is_map(field):
            maps.append(("/".join([*names[: place + 1], "key"]), depth))
        described, depth = field.message_type, depth + is_repeated(field)
    for key_path, depth in reversed(maps):
        rows = sort(rows, keys_at(key_path), depth)
    return rows
