import importlib
import json
import os
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest

import servers
from mock_stores import mock_store
from rapidrec._cli import main

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Importing PyTorch's GPU compiler after TensorFlow aborts the process, because each has its own LLVM.
sys.modules["triton"] = None
# A shell starts background jobs with Ctrl-C ignored, and children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

CORPUS = Path(os.environ.get("RAPIDREC_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))


# What `--quick` does without, because each takes long to install and to import.
LARGE_PEERS = {
    "tensorflow",
    "tensorflow_datasets",
    "array_record",
    "tensorboard",
    "torch",
    "torchvision",
    "jax",
    "ray",
    "pyspark",
}
NEEDS_LARGE_PEERS = {"test_ray.py", "test_spark.py", "test_s3.py", "test_shared_mounts.py", "trainers"}
is_quick = False


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out slow tests and those of large peers")


def pytest_configure(config):
    global is_quick
    is_quick = config.getoption("quick")


def pytest_ignore_collect(collection_path):
    return (is_quick and collection_path.name in NEEDS_LARGE_PEERS) or None


def pytest_collection_modifyitems(config, items):
    if is_quick:
        # SeaweedFS has fixed socket files, so a quick run must not start one beside that of a full run.
        left_out = {
            item for item in items if item.get_closest_marker("slow") or {"tf", "s3"} & {*item.fixturenames}
        }
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


def unavailable(what):
    """Skips, except in CI, where everything has to be there."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def peer(name):
    if is_quick and name.partition(".")[0] in LARGE_PEERS:
        pytest.skip(f"--quick leaves out {name}")
    try:
        return importlib.import_module(name)
    except ImportError:
        unavailable(name)


@pytest.fixture(scope="session")
def tf():
    return peer("tensorflow")


@pytest.fixture(scope="session")
def corpus():
    """The folder of real files."""
    if os.environ.get("RAPIDREC_CORPUS") == "none":
        pytest.skip("RAPIDREC_CORPUS is none")
    if not (CORPUS / "manifest.json").exists():
        unavailable(f"the corpus ({CORPUS})")
    return CORPUS / "files"


def program(name):
    return servers.program(name) or unavailable(f"{name} (see `make servers`)")


@pytest.fixture(scope="session")
def isolated():
    """Engines look for other hosts, so they start only where there are none."""
    if not servers.is_isolated():
        unavailable("a network of loopback alone (see tests/loopback)")


@pytest.fixture(scope="session")
def s3(isolated, tmp_path_factory):
    """The storage options of a SeaweedFS server."""
    with servers.seaweed(program("weed"), tmp_path_factory.mktemp("seaweed")) as options:
        yield options


@pytest.fixture
def bucket(s3):
    """The URL of an empty folder there."""
    return f"s3://{servers.BUCKET}/{os.urandom(4).hex()}"


@pytest.fixture
def no_credentials(monkeypatch, tmp_path):
    """Hides the cloud settings of whoever runs the tests. Every metadata service is then a closed port."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "GCE_", "NO_GCE_")) or name.endswith("_BUNDLE"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG", "HOME"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, "127.0.0.1:1")
    for name in ("AWS_METADATA_ENDPOINT", "AZURE_MSI_ENDPOINT"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")


@pytest.fixture(params=["s3", "gs", "az"])
def store(request, no_credentials):
    """A mock of each store. To choose one, parametrize this indirectly."""
    with mock_store(request.param) as server:
        yield server


def pytest_generate_tests(metafunc):
    """`entry` is each file of the corpus's manifest; `example_entry` each that holds Examples."""
    manifest = CORPUS / "manifest.json"
    entries = (
        json.loads(manifest.read_text()) if manifest.exists() else [{"path": "absent", "payload": "example"}]
    )
    examples = [entry for entry in entries if entry["payload"].endswith("example")]
    for name, chosen in (("entry", entries), ("example_entry", examples)):
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, chosen, ids=[entry["path"] for entry in chosen])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.tfrecord"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process."""

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    # pytest would keep a folder from `mktemp` until the run ends.
    with TemporaryDirectory(dir=tmp_path_factory.getbasetemp(), ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("RAPIDREC_CACHE", folder)
        yield
