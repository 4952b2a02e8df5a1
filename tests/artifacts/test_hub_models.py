"""transformers models by name: from a hub on loopback, and one from the real one."""

import hashlib
import http.server
import time
from pathlib import Path

import pytest

from ireebench_async.core.errors import UsageError
from ireebench_async.suite.suite import load_suite
from tests.helpers import QUICK, WHEEL_TOOLS, web_server
from tests.torch_models import need_torch, save_transformer

COMMIT = "c0ffee" * 6 + "1234"
REFUSALS = {"gated": (401, "GatedRepo"), "missing": (401, "RepoNotFound")}


class Hub(http.server.BaseHTTPRequestHandler):
    """It serves the folder `hub/NAME` as the repository `owner/NAME`."""

    def _body(self):
        _, _, name, _, revision, file = self.path.split("/", 5)
        path = Path("hub", name, file)
        status, code = REFUSALS.get(name, (200, None))
        if revision not in ("main", COMMIT):
            status, code = 404, "RevisionNotFound"
        elif not code and not path.is_file():
            status, code = 404, "EntryNotFound"
        body = b"" if code else path.read_bytes()
        self.send_response(status)
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(body).hexdigest()}
        for header, value in (
            headers | {"X-Error-Code": code, "Content-Length": len(body)}
        ).items():
            if value is not None:
                self.send_header(header, value)
        self.end_headers()
        return body

    def do_HEAD(self):
        self._body()

    def do_GET(self):
        if "/resolve/" not in self.path:
            self.send_error(404)
            return
        body = self._body()
        if body.startswith(b"slow"):
            time.sleep(3)
        self.wfile.write(body)

    def log_message(self, *_):
        with open("asked", "a") as log:
            print(self.path, file=log)


@pytest.fixture
def hub(monkeypatch, own_cache):
    need_torch()
    with web_server(None, Hub) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        yield Path("hub")


def test_an_encoder_decoder_in_shards_is_verified_and_nothing_else_is_fetched(cli, hub):
    folder = save_transformer("T5ForConditionalGeneration", hub / "t5", max_shard_size="20KB")
    (folder / "modeling.py").write_text("")
    (folder / "pytorch_model.bin").write_text("a pickle")
    sizes = ["--dim=batch=2", "--dim=length=5", "--dim=decoder_length=3"]
    result = cli.sweep("hf://owner/t5", *sizes, *QUICK).result
    assert (result["model"], result["verification"]) == ("t5", "matches PyTorch")
    assert [each["type"] for each in result["inputs"]] == ["2x5xi64", "2x5xi64", "2x3xi64"]
    assert result["built_with"]["export"]["revision"] == COMMIT
    assert len(result["built_with"]["weights_sha256"]) > 2

    asked = Path("asked").read_text()
    files = [line for line in asked.split() if "/resolve/" in line]
    assert all(file.endswith((".json", ".safetensors")) for file in files)
    assert {file for file in files if COMMIT not in file} == {"/owner/t5/resolve/main/config.json"}

    compiled = cli("compile", "hf://owner/t5", *sizes, "--json")
    assert (compiled.json[0]["export"], compiled.json[0]["cached"]) == ("onnx", True)
    assert Path("asked").read_text() == asked


def test_what_the_hub_does_not_give_is_one_sentence(cli, hub):
    (hub / "pickled").mkdir(parents=True)
    (hub / "pickled/config.json").write_text("slow")
    (hub / "pickled/pytorch_model.bin").write_text("a pickle")
    (hub / "pickled/m.pt2").write_text("a pickle")
    expected = {
        "gated": "it is gated. Accept its terms",
        "missing": "there is no such repository, or it is private",
        "other@v9": "it has no revision 'v9'",
        "pickled": "it has no model.safetensors",
        "pickled/m.pt2": "is a .pt2, which can run code",
    }
    run = cli.sweep(*(f"hf://owner/{name}" for name in expected), *QUICK, status=1)
    errors = {result["model"]: result["error"] for result in run.results}
    for name, words in zip(
        ("gated", "missing", "other", "pickled", "m"), expected.values(), strict=True
    ):
        assert words in errors[name]
        assert "\n" not in errors[name]
    assert "pytorch_model.bin" not in Path("asked").read_text()
    notes = [event["text"] for event in run.events("note")]
    assert any(note.startswith("downloading owner/pickled/config.json: ") for note in notes)


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("microsoft/resnet-50", "For a model on Hugging Face, write hf://microsoft/resnet-50"),
        ("https://huggingface.co/microsoft/resnet-50", "Write hf://microsoft/resnet-50"),
        ("hf://gpt2", "hf://OWNER/NAME for a transformers model"),
        (".", "is a folder, and has no config.json"),
    ],
)
def test_a_model_that_is_named_in_another_way_gets_advice(source, advice):
    with pytest.raises(UsageError, match=advice):
        load_suite([source])


def test_a_real_model_by_name_on_a_phone_and_a_host(lab, cli, online):
    need_torch()
    model = ["hf://sentence-transformers/all-MiniLM-L6-v2", "--dim=length=8"]
    fetched = cli("inspect", *model, prefix=online, status=None)
    if "cannot download" in fetched.stderr:
        pytest.skip(fetched.stderr)
    assert "input_ids" in fetched.stdout
    lab.add_phone(tools=WHEEL_TOOLS)
    lab.add_host()
    run = cli.sweep(*model, *QUICK)  # in the testbed's network, which has no hub
    assert [result["verification"] for result in run.results] == ["matches PyTorch"] * 2
