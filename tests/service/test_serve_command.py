import subprocess
import sys

import httpx
import psutil
import pytest

from tests.helpers import run_command, wait_until
from tests.service.server import create_auth_header, wait_for_gauge


def test_invalid_variable_exits_with_status_2():
    process = run_command("serve", "--port=0", TALKPROOF_CHECK_TIMEOUT_S="-1")
    assert process.returncode == 2 and "TALKPROOF_CHECK_TIMEOUT_S" in process.stderr


@pytest.mark.slow
def test_serve_creates_and_rotates_key_and_shuts_down_gracefully(sample, tmp_path):
    command = [sys.executable, "-m", "talkproof", "serve", "--port=0", "--matchers=builtin"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "--jobs=1"], text=True, **pipes) as server:
        process = psutil.Process(server.pid)

        def stream_with_sigterm(client):
            yield sample.read_bytes()[:1000]
            wait_for_gauge(client, "upload_bytes", 1000)
            server.terminate()
            wait_until(
                lambda: psutil.CONN_LISTEN not in [c.status for c in process.net_connections()]
            )
            yield sample.read_bytes()[1000:]

        try:
            server.stdout.readline()
            url, key = server.stdout.readline().split()[1].split("/#")
            assert url.startswith("http://127.0.0.1:")
            headers = create_auth_header(key) | {"Connection": "close"}
            with httpx.Client(base_url=url, headers=headers, timeout=120) as client:
                assert client.post("/v1/check").status_code == 200
                assert key.encode() not in (tmp_path / "home" / "talkproof.db").read_bytes()
                new_key, children = run_command("keys", "api").stdout.strip(), process.children()
                assert client.post("/v1/check").status_code == 401
                client.headers.update(create_auth_header(new_key))
                response = client.post("/v1/check", content=stream_with_sigterm(client))
            assert response.json()["verdict"] == "live"
            assert server.communicate(timeout=30) == ("", "")
            _, alive = psutil.wait_procs(children, timeout=5)
            assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
        finally:
            server.kill()
