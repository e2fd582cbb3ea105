"""Servers and engines on loopback, for the tests and the benchmarks."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import rapidrec as rr

PROGRAMS = Path(__file__).parents[1] / ".venv/servers/bin"
BUCKET = "tests"
S3_PORT = 8333


def program(name):
    return shutil.which(name, path=f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")


def is_isolated():
    """Whether nothing has a route out."""
    routes = Path("/proc/net/route")
    return routes.exists() and len(routes.read_text().splitlines()) <= 1


@contextmanager
def seaweed(weed, folder):
    """Gives the storage options of an S3 server that has `BUCKET`."""
    options = {
        "endpoint": f"http://127.0.0.1:{S3_PORT}",
        "access_key_id": "testkey",
        "secret_access_key": "testsecret",
        "region": "us-east-1",
    }
    flags = (
        "-ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -volume.max=100 "
        f"-master.volumeSizeLimitMB=256 -volume.preStopSeconds=0 -s3 -s3.port={S3_PORT} -s3.port.iceberg=0"
    )
    keys = {"AWS_ACCESS_KEY_ID": "testkey", "AWS_SECRET_ACCESS_KEY": "testsecret"}
    # By default the server refuses writes once 99% of the disk is used, however much room that leaves.
    flags += " -volume.minFreeSpace=100MiB"
    command = [weed, f"-logdir={folder}", "server", f"-dir={folder}", *flags.split()]
    with (
        open(Path(folder, "log"), "wb") as log,
        subprocess.Popen(command, cwd=folder, env=os.environ | keys, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 90
            while True:
                try:
                    s3_client(options).create_dir(BUCKET)
                    rr.write(f"s3://{BUCKET}/ready", [b""], overwrite=True, storage_options=options)
                    break
                except OSError:
                    if time.monotonic() > deadline or server.poll() is not None:
                        raise
                    time.sleep(0.3)
            yield options
        finally:
            server.kill()


def s3_client(options):
    """Arrow's client, which shares no code with ours."""
    from pyarrow.fs import S3FileSystem

    return S3FileSystem(
        access_key=options["access_key_id"],
        secret_key=options["secret_access_key"],
        region=options["region"],
        endpoint_override=options["endpoint"],
        allow_bucket_creation=True,
    )


@contextmanager
def relay(on_sent):
    """Gives an endpoint for the S3 server. `on_sent` sees what clients send, and may raise OSError."""

    def pump(client, server, is_outward):
        reader, writer = os.pipe()
        with suppress(OSError):
            while is_outward and (data := client.recv(1 << 16)):
                on_sent(data)
                server.sendall(data)
            while not is_outward and (left := os.splice(server.fileno(), writer, 1 << 20)):
                while left:
                    left -= os.splice(reader, client.fileno(), left)
        os.close(reader)
        os.close(writer)
        for end in (client, server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def serve(client):
        with client, socket.create_connection(("127.0.0.1", S3_PORT)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            (inward := threading.Thread(target=pump, args=(client, server, False), daemon=True)).start()
            pump(client, server, True)
            inward.join()

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        server = self.server
        server.requests.append(self)
        fault, body, status, headers = (
            server.fault(self),
            server.files.get(self.path.partition("?")[0]),
            200,
            {},
        )
        if body is None or isinstance(fault, int):
            status, body = fault or 404, f"refused {self.path} {self.headers['Authorization']}".encode()
        else:
            headers = {"ETag": f'"{zlib.adler32(body[:99])}"'} if server.has_tags else {}
            headers |= {"Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"} if server.has_tags else {}
            if server.has_ranges and (
                asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
            ):
                start, size = int(asked[1]), len(body)
                status, body = 206 if start < size else 416, body[start : int(asked[2]) + 1]
                headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{size}"
        self.send_response(status)
        headers |= server.more_headers | ({"Content-Length": len(body)} if server.has_lengths else {})
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.close_connection = isinstance(fault, float) or not server.has_lengths
        with server.lock:
            server.sent += len(body)
        if self.command != "HEAD":
            self.wfile.write(body[: int(len(body) * fault)] if isinstance(fault, float) else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def http_server(files, tls=None):
    """Serves `files`, a dict from paths to bytes, and counts what it has `sent`.

    Its `fault` gives for a request a status, the share of the body to send, or None. `tls` is an
    `ssl.SSLContext`.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(256)
        server.files, server.requests, server.sent, server.lock = files, [], 0, threading.Lock()
        server.fault, server.has_ranges, server.has_tags = lambda _: None, True, True
        server.has_lengths, server.more_headers = True, {}
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def ray_cluster(nodes=2):
    """A core on each node."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this file Ray asks for cloud metadata, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        with mock.patch.dict(os.environ, settings, HOME=home, RAY_TMPDIR=home):
            with warnings.catch_warnings(action="ignore"):
                import ray
                from ray.cluster_utils import Cluster

                node = {"num_cpus": 1, "object_store_memory": 1 << 30}
                cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
                for _ in range(nodes - 1):
                    cluster.add_node(**node)
                ray.init(address=cluster.address, logging_level="ERROR", log_to_driver=False)
                ray.data.DataContext.get_current().enable_progress_bars = False
            try:
                yield ray
            finally:
                with warnings.catch_warnings(action="ignore"):
                    ray.shutdown()
                    cluster.shutdown()


@contextmanager
def spark_session():
    """Two cores, and a second try for each task."""
    settings = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
    path = f"{Path(program('java')).parent}{os.pathsep}{os.environ['PATH']}"
    with mock.patch.dict(os.environ, settings, PYSPARK_PYTHON=sys.executable, PATH=path):
        from pyspark.sql import SparkSession

        import rapidrec.spark

        local = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
        quiet = {
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
        }
        spark = SparkSession.builder.master("local[2,2]").config(map=local | quiet).getOrCreate()
        rapidrec.spark.register(spark)
        try:
            yield spark
        finally:
            spark.stop()
