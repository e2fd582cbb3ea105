"""TensorFlow's Example messages. They have their own descriptor pool, to avoid a clash with TensorFlow's."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def _add_field(message: Any, name: str, holds: int | str, *, repeated: bool = False) -> Any:
    """Adds the next field. `holds` is a scalar type, or the name of a message."""
    label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=len(message.field) + 1, label=label)
    if isinstance(holds, str):
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".tensorflow.{holds}"
    else:
        field.type = holds
    return field


def _add_map(message: Any, name: str, holds: str) -> None:
    entry = message.nested_type.add(name=f"{holds}Entry")
    entry.options.map_entry = True
    _add_field(entry, "key", _Field.TYPE_STRING)
    _add_field(entry, "value", holds)
    _add_field(message, name, f"{message.name}.{entry.name}", repeated=True)


def _describe() -> Any:
    file = descriptor_pb2.FileDescriptorProto(
        name="rapidrec/example.proto", package="tensorflow", syntax="proto3"
    )
    message = file.message_type.add
    feature = message(name="Feature")
    feature.oneof_decl.add(name="kind")
    for kind, holds in (
        ("Bytes", _Field.TYPE_BYTES),
        ("Float", _Field.TYPE_FLOAT),
        ("Int64", _Field.TYPE_INT64),
    ):
        _add_field(message(name=f"{kind}List"), "value", holds, repeated=True)
        _add_field(feature, f"{kind.lower()}_list", f"{kind}List").oneof_index = 0
    _add_map(message(name="Features"), "feature", "Feature")
    _add_field(message(name="FeatureList"), "feature", "Feature", repeated=True)
    _add_map(message(name="FeatureLists"), "feature_list", "FeatureList")
    _add_field(message(name="Example"), "features", "Features")
    sequence = message(name="SequenceExample")
    _add_field(sequence, "context", "Features")
    _add_field(sequence, "feature_lists", "FeatureLists")
    return file


_POOL = descriptor_pool.DescriptorPool()
_POOL.AddSerializedFile(_describe().SerializeToString())


def _message_class(name: str, description: str) -> Any:
    message_class = message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"tensorflow.{name}"))
    message_class.__doc__ = f"The protobuf message `tf.train.{name}`: {description}."
    # Pickle looks for the class in this module.
    message_class.__module__ = "rapidrec"
    return message_class


BytesList = _message_class("BytesList", "a list of byte strings")
FloatList = _message_class("FloatList", "a list of float32 values")
Int64List = _message_class("Int64List", "a list of int64 values")
Feature = _message_class("Feature", "one `BytesList`, `FloatList` or `Int64List`")
Features = _message_class("Features", "a map from keys to `Feature` messages")
FeatureList = _message_class("FeatureList", "one `Feature` for each step")
FeatureLists = _message_class("FeatureLists", "a map from keys to `FeatureList` messages")
Example = _message_class("Example", "a record that holds `Features`")
SequenceExample = _message_class(
    "SequenceExample", "a record that holds context `Features` and `FeatureLists`"
)
