import os
from pathlib import Path

from ireebench_async.testbed.stand_in import write_module
from tests.helpers import STAND_IN, TRACED_TOOLS, WHEEL_TOOLS, elementwise, tools_with, webhook
from tests.traces import trace_bytes


def two_dispatches(extra_work):
    """A matmul, and an elementwise step whose dispatch keeps its name however much it does."""
    steps = "\n".join(f"%v{n + 1} = math.sin %v{n} : f32" for n in range(extra_work))
    square = "tensor<64x64xf32>"
    long = "tensor<100000xf32>"
    Path("net.mlir").write_text(f"""
func.func @net(%a: {square}, %x: {long}) -> ({square}, {long}) {{
  %zero = arith.constant dense<0.0> : {square}
  %p = linalg.matmul ins(%a, %a : {square}, {square}) outs(%zero : {square}) -> {square}
  %e = tensor.empty() : {long}
  %y = linalg.map ins(%x : {long}) outs(%e : {long}) (%v0: f32, %out: f32) {{
    {steps}
    linalg.yield %v{extra_work} : f32
  }}
  return %p, %y : {square}, {long}
}}""")


def test_a_planted_slowdown_is_confirmed_alone_with_its_dispatch(lab, cli):
    lab.add_phone(tools=WHEEL_TOOLS, traced_tools=TRACED_TOOLS)
    night = [
        "nightly",
        "net.mlir",
        elementwise("steady"),
        "--driver=local-sync",
        "--launches=3",
        "--min-time=10ms",
        "--json",
    ]
    two_dispatches(1)
    for number in range(3):
        warnings = cli.sweep(*night, f"--commit=c{number}").json["warnings"]
        assert any("2 results had nothing earlier" in text for text in warnings) == (number == 0)
    two_dispatches(40)
    run = cli.sweep(*night, "--commit=c3", status=3)
    (confirmed,) = (each for each in run.json["suspects"] if each["outcome"] == "confirmed")
    assert confirmed["case"].startswith("net/")
    assert "100000" in confirmed["dispatches"][0]["name"]
    assert list(run.folder.rglob("*.tracy")) == [run.folder / confirmed["trace"]]
    assert b"net_dispatch" in trace_bytes(run.folder / confirmed["trace"])
    assert "100000" in (run.folder / "report.md").read_text()
    assert 'failures="1"' in (run.folder / "junit.xml").read_text()


def test_a_slowdown_is_announced_once_until_accepted_and_a_slow_device_is_not_blamed_on_the_build(
    lab, cli
):

    # While /data/tired exists, the phone reports every module a thousand times slower.
    tired = """[ ! -e /data/tired ] || { "$real" "$@" | sed 's/"ns"/"us"/'; exit; }"""
    phone = lab.add_phone(tools=tools_with(tired))

    def night(latency_us, salt, status=0):
        write_module(Path("m.vmfb"), latency_us=latency_us, salt=salt)
        found = cli.sweep(
            "nightly",
            "m.vmfb",
            "--launches=3",
            "--repetitions=25",
            "--no-trace",
            "--json",
            status=status,
        ).json
        return [each["outcome"] for each in found["suspects"]]

    assert [night(1000, 1), night(1000, 2), night(1000, 3)] == [[], [], []]
    (phone.root / "data/tired").touch()
    assert [night(1000, 3), night(1000, 4)] == [["environment"], ["cleared"]]
    (phone.root / "data/tired").unlink()
    assert [night(1300, 5, status=3), night(1300, 6)] == [["confirmed"], ["known"]]
    cli("history", "accept", "m")
    assert [night(1300, 7), night(1700, 8, status=3)] == [[], ["confirmed"]]


def test_expected_failures_the_webhook_and_pruning(lab, cli, own_cache):
    lab.add_phone(tools=STAND_IN)
    Path("broken.vmfb").write_text("no")
    night = ["nightly", write_module(Path("m.vmfb")), "broken.vmfb", "--launches=1"]
    first = cli.sweep(*night, status=1)
    cli("history", "expect-failure", "broken", "renamed", "--note=known")
    (own_cache / "blobs" / ("0" * 64)).write_text("named by nothing")
    for blob in own_cache.glob("blobs/*"):
        os.utime(blob, (0, 0))
    write_module(Path("m.vmfb"), salt=1)
    with webhook() as (url, posted):
        assert (
            "'renamed' on '*' matches no case"
            in cli.sweep(*night, f"--webhook={url}/secret", status=0).stdout
        )
    assert posted[0]["status"] == 0
    assert "expected failure" in posted[0]["text"]
    assert not (own_cache / "blobs" / ("0" * 64)).exists()
    cli("replay", first.folder, "m")


def test_a_chat_service_is_known_by_its_host_or_by_a_flag(lab, cli, monkeypatch):
    lab.add_phone(tools=STAND_IN)
    night = ["nightly", write_module(Path("m.vmfb")), "--launches=1"]
    with webhook() as (url, posted):
        cli.sweep(*night, f"--webhook={url}", "--webhook-format=google-chat")
        monkeypatch.setenv("http_proxy", url)  # so that it gets what is sent to any host
        cli.sweep(*night, "--webhook=http://discord.com/api/webhooks/1/x")
    assert [sorted(body) for body in posted] == [["text"], ["allowed_mentions", "content"]]
    assert "report.html" in posted[0]["text"]
    monkeypatch.setenv("IREEBENCH_WEBHOOK_FORMAT", "slak")
    assert "Did you mean 'slack'?" in cli(*night, "--webhook=http://x", status=2).stderr
