"""Runs a function on two ranks, the way that torchrun does, and collects what each returns."""

import importlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path

TESTS = Path(__file__).parents[1]


def rendezvous():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    }


def on_two_ranks(function, *arguments):
    """The function must start the process group. It gets its arguments as strings, and returns JSON."""
    shared = (
        os.environ | rendezvous() | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "PYTHONPATH": str(TESTS)}
    )
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        results, processes = [Path(folder, f"{rank}.json") for rank in range(2)], []
        for rank, result in enumerate(results):
            command = [sys.executable, __file__, function.__module__, function.__name__, result, *arguments]
            environment = shared | {"RANK": str(rank), "LOCAL_RANK": str(rank), "GROUP_RANK": "0"}
            process = stack.enter_context(subprocess.Popen(command, env=environment))
            stack.callback(process.kill)
            processes.append(process)
        for process in processes:
            assert process.wait(timeout=300) == 0
        return [json.loads(result.read_text()) for result in results]


@contextmanager
def our_warnings():
    """A list that is filled, on leaving, with the warnings that are about rapidrec."""
    messages = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield messages
    texts = (str(warning.message) for warning in caught)
    messages += [text for text in texts if "rapidrec" in text or "world_size=1" in text]


if __name__ == "__main__":
    module, name, result, *arguments = sys.argv[1:]
    Path(result).write_text(json.dumps(getattr(importlib.import_module(module), name)(*arguments)))
    # Gloo's threads can abort a process that exits while they are still running.
    if (distributed := sys.modules.get("torch.distributed")) and distributed.is_initialized():
        distributed.destroy_process_group()
