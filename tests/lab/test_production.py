"""The queue as a real lab runs it.

The store is on S3 (SeaweedFS), and Temporal is behind mutual TLS and an API key (nginx).
"""

import json
import subprocess
from pathlib import Path

import pytest
import s3fs

from ireebench_async.testbed.devices import free_port, listens, wait_until
from tests.helpers import QUICK, SIMULATED, STAND_IN, daemon, elementwise, modules
from tests.traces import timeline_slices, trace_bytes


@pytest.fixture
def bucket(lab, needs, tmp_path, monkeypatch):
    needs("weed")
    identity = {
        "name": "lab",
        "credentials": [{"accessKey": "key", "secretKey": "secret"}],
        "actions": ["Admin"],
    }
    Path("s3.json").write_text(json.dumps({"identities": [identity]}))
    Path("s3").mkdir()
    # Its other ports are fixed, which the test's private network allows.
    process = daemon(
        "weed",
        "server",
        "-ip=127.0.0.1",
        "-dir=s3",
        "-s3",
        "-s3.port=8333",
        "-s3.config=s3.json",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=20",
        "-volume.minFreeSpace=0",
        log="weed.log",
    )
    settings = {
        "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
        "AWS_ACCESS_KEY_ID": "key",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    try:
        wait_until(lambda: listens("127.0.0.1", 8333), "SeaweedFS", 120)
        s3fs.S3FileSystem(skip_instance_cache=True).mkdir("bench")
        yield "s3://bench/lab"
    finally:
        process.kill()
        process.wait()


def test_models_and_traces_travel_through_s3(cli, server, bucket, workstation, monkeypatch):
    workstation("a")
    flags = [server.flag, f"--store={bucket}", "--wait", "--trace", "--timeline", *QUICK]
    run = cli.sweep("lab", "submit", elementwise("f"), *flags)
    assert run.result["verified"]
    assert b"_dispatch_0" in trace_bytes(run.folder / run.result["trace"])
    assert "_dispatch_0" in str(timeline_slices(run.folder / run.result["timeline"]))

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    refused = cli("lab", "submit", server.flag, *modules(), f"--store={bucket}", status=1)
    assert f"the store {bucket}: " in refused.stderr


def make_certificate(name):
    command = f"""
        openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name}
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
        -keyout {name}.key -out {name}.pem
    """
    subprocess.run(command.split(), check=True, capture_output=True)


@pytest.fixture
def guarded(server, needs, tmp_path):
    """Puts the server behind a proxy that wants a certificate and a key.

    Yields Temporal's settings for it.
    """
    needs("nginx", "openssl")
    make_certificate("server")
    make_certificate("client")
    port = free_port()
    folders = "".join(
        f"{kind}_temp_path {tmp_path}/nginx;"
        for kind in ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
    )
    Path("nginx.conf").write_text(f"""
        user root root; daemon off; master_process off; pid {tmp_path}/nginx.pid; events {{}}
        http {{
            access_log off;
            {folders}
            server {{
                listen 127.0.0.1:{port} ssl; http2 on;
                ssl_certificate server.pem; ssl_certificate_key server.key;
                ssl_client_certificate client.pem; ssl_verify_client on;
                if ($http_authorization != "Bearer sesame") {{ return 401; }}
                location / {{ grpc_pass {server.address}; grpc_read_timeout 5m; }}
            }}
        }}
    """)
    process = daemon("nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf", log="nginx.log")
    wait_until(lambda: listens("127.0.0.1", port), "nginx")
    server.address = f"localhost:{port}"
    yield {
        "TEMPORAL_API_KEY": "sesame",
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": f"{tmp_path}/server.pem",
        "TEMPORAL_TLS_CLIENT_CERT_PATH": f"{tmp_path}/client.pem",
        "TEMPORAL_TLS_CLIENT_KEY_PATH": f"{tmp_path}/client.key",
    }
    process.kill()
    process.wait()


def test_tls_and_api_keys_come_from_temporals_own_settings(
    cli, server, guarded, workstation, monkeypatch
):
    for name, value in guarded.items():
        monkeypatch.setenv(name, value)
    workstation("a", tools=STAND_IN)
    run = cli.sweep("lab", "submit", server.flag, "--wait", *modules(), *SIMULATED)
    assert run.result["status"] == "ok"

    wrong_key = ["TEMPORAL_API_KEY=wrong"]
    no_certificate = ["-uTEMPORAL_TLS_CLIENT_CERT_PATH", "-uTEMPORAL_TLS_CLIENT_KEY_PATH"]
    missing_file = ["TEMPORAL_TLS_CLIENT_KEY_PATH=missing"]
    for change in (wrong_key, no_certificate, missing_file):
        refused = cli("lab", "status", server.flag, prefix=["env", *change], status=1)
        assert "TEMPORAL_" in refused.stderr
