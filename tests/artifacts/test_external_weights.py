"""ONNX weights in files of their own, from wherever the model comes."""

import hashlib
import http.server
import os
import socket
import socketserver
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

from ireebench_async.artifacts.formats.onnx import importing, weights
from ireebench_async.artifacts.hub import HUB_SOURCE
from ireebench_async.suite.suite import load_suite
from tests.helpers import QUICK, web_server
from tests.small_graphs import onnx_graph

COMMIT = "c" * 40
GRAPH = """(bool c, float[4] x) => (float[4] y) {
  one = Constant<value = float[4] {1, 1, 1, 1}>()  a = Add(x, one)  y = Mul(a, w) }"""


def save(folder, offset=1.0):
    """One weight is an initializer, and the other an attribute."""
    model = onnx.load(onnx_graph(GRAPH, w=np.full(4, 2, np.float32)))
    one = onnx.numpy_helper.from_array(np.full(4, offset, np.float32), "one")
    model.graph.node[0].attribute[0].t.CopyFrom(one)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for old in Path(folder).iterdir():
        old.unlink()
    external = {"all_tensors_to_one_file": False, "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, f"{folder}/model.onnx", save_as_external_data=True, **external)
    return Path(folder, "model.onnx")


def test_links_work_and_a_changed_weight_changes_the_fingerprint(cli):
    flags = ["linked/model.onnx", "--runtime=iree", "--runtime=onnxruntime", *QUICK]
    save("real")
    Path("linked").mkdir()
    for name in ("model.onnx", "one"):
        Path("linked", name).symlink_to(f"../real/{name}")
    os.link("real/w", "linked/w")
    first = cli.sweep(*flags).results
    save("real", offset=5)
    second = cli.sweep(*flags).results
    assert all(result["verified"] for result in first + second)
    assert len({result["fingerprint"] for result in first + second}) == 4


class Socks(socketserver.StreamRequestHandler):
    """Just enough of SOCKS 5, for one request to loopback."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        port = int.from_bytes(self.rfile.read(10)[-2:], "big")
        self.server.ports.append(port)
        with socket.create_connection(("127.0.0.1", port)) as target:
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            target.sendall(self.connection.recv(1 << 16))
            self.wfile.write(target.makefile("rb").read())


def test_from_a_url_through_a_socks_proxy(cli, own_cache, monkeypatch):
    save("site/v1")
    with (
        web_server("site") as url,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy,
    ):
        proxy.ports = []
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        assert cli.sweep(f"{url}/v1/model.onnx?sig=1", *QUICK).result["verified"]
        proxy.shutdown()
    assert len(proxy.ports) == 3


def test_from_the_hub_at_one_commit(cli, own_cache, monkeypatch):
    save("hub")
    asked = set()

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.add(self.path)
            name = self.path.rpartition("/")[2]
            self.body = Path("hub", name).read_bytes() if Path("hub", name).is_file() else b""
            self.send_response(200 if self.body else 404)
            tag = hashlib.sha256(self.body).hexdigest()
            headers = {"X-Repo-Commit": COMMIT, "ETag": tag, "Content-Length": len(self.body)}
            for header, value in headers.items():
                self.send_header(header, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.body)

    with web_server(None, Hub) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        run = cli.sweep("hf://datasets/owner/repo@refs/pr/3/onnx/model.onnx", *QUICK)
    assert (run.result["verified"], run.result["model"]) == (True, "model")
    assert "model (owner/repo)" in run.stdout
    base = "/datasets/owner/repo/resolve"
    assert {path for path in asked if "/resolve/" in path} == {
        f"{base}/refs%2Fpr%2F3/onnx/model.onnx",
        f"{base}/{COMMIT}/onnx/one",
        f"{base}/{COMMIT}/onnx/w",
    }


@pytest.mark.parametrize(
    ("source", "parts"),
    [
        ("hf://o/r/a/m.onnx", (None, "o/r", None, "a/m.onnx")),
        ("hf://spaces/o/r@v1/m.onnx", ("space", "o/r", "v1", "m.onnx")),
        ("hf://o/r@refs/convert/onnx/m.onnx", (None, "o/r", "refs/convert/onnx", "m.onnx")),
    ],
)
def test_an_address_on_the_hub(source, parts):
    assert HUB_SOURCE.fullmatch(source).groups() == parts


def test_two_models_of_one_name_on_the_hub_go_by_their_repositories():
    suite = load_suite(["hf://o/bert/model.onnx", "hf://o/vit/model.onnx"])
    assert [entry.model.name for entry in suite.entries] == ["bert", "vit"]


@pytest.mark.slow
def test_a_model_past_protobufs_limit_is_imported_from_its_files(monkeypatch):
    path = save("large", offset=3)
    monkeypatch.setattr(weights, "_PROTOBUF_BYTES", 0)
    monkeypatch.setattr(importing, "_SMALL_BYTES", 0)
    importing.import_onnx(str(path), 17, None, {name: f"large/{name}" for name in ("one", "w")})
    imported = Path("imported").read_bytes()
    assert imported.startswith(b"ML\xefR")
    assert np.full(4, 3, np.float32).tobytes() in imported
