import pickle

import pytest

import rapidrec as rr
from conftest import unavailable
from support import example, python

ROUND_TRIP = """
    import pickle
    feature = rr.Feature(float_list=rr.FloatList(value=[1]))
    message = rr.SequenceExample(context=rr.Features(feature={"a": feature}))
    message.feature_lists.feature_list["s"].feature.add().bytes_list.value.append(b"x")
    assert pickle.loads(pickle.dumps(message)) == message
    assert rr.parse([message.SerializeToString()])["s"].tolist() == [[b"x"]]
"""


def test_messages_parse_and_pickle():
    message = rr.Example.FromString(example(a=[1, -2]))
    assert message.features.feature["a"].int64_list.value == [1, -2]
    for component in (message, message.features, message.features.feature["a"]):
        assert pickle.loads(pickle.dumps(component)) == component


@pytest.mark.parametrize(
    "name",
    [
        "BytesList",
        "FloatList",
        "Int64List",
        "Feature",
        "Features",
        "FeatureList",
        "FeatureLists",
        "Example",
        "SequenceExample",
    ],
)
def test_messages_have_tensorflows_fields(tf, name):
    def fields(descriptor):
        own = {
            (f.name, f.number, f.type, f.is_repeated, f.message_type and f.message_type.full_name)
            for f in descriptor.fields
        }
        return own, [fields(nested) for nested in descriptor.nested_types], list(descriptor.oneofs_by_name)

    assert fields(getattr(rr, name).DESCRIPTOR) == fields(getattr(tf.train, name).DESCRIPTOR)


@pytest.mark.parametrize("imports", ["rr.Example; import tensorflow", "import tensorflow; rr.Example"])
def test_messages_load_beside_tensorflow(tf, imports):
    python(f"    {imports}; tensorflow.train.Example(){ROUND_TRIP}")


def test_the_oldest_protobuf(request):
    """`make test` installs it."""
    folder = request.config.rootpath / ".venv" / "oldest"
    if not folder.exists():
        unavailable(folder)
    check = "    import google.protobuf; assert google.protobuf.__version__.startswith('4.22')"
    python(check + ROUND_TRIP, PYTHONPATH=str(folder))


def test_files_need_no_protobuf(path):
    python(
        "sys.modules['google'] = None; rr.write(sys.argv[1], {'a': [1]}); rr.Dataset(sys.argv[1]).read()",
        path,
    )
