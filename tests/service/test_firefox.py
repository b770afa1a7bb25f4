"""A login in real Firefox, whose recorder and chunk timing differ from Chromium's."""

import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import av
import pytest

from benchmarks.clips import ClipFormat
from tests.conftest import lock_cpu
from tests.helpers import OWNER, require_resource, wait_until
from tests.service.network import run_slow_link

pytestmark = [pytest.mark.browser, pytest.mark.slow]
PREFERENCES = """
user_pref("media.autoplay.default", 0);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("network.dns.disabled", true);
"""


@pytest.fixture
def server(site):
    return site.server


def test_owner_passes_on_a_slow_uplink(site, server, ada, grid, tmp_path):
    executable_path = shutil.which("firefox-esr") or shutil.which("firefox")
    require_resource(executable_path, "firefox on the PATH")
    shutil.copy(Path(__file__).with_name("firefox_login.html"), site.directory)
    with av.open(site.directory / "clip.webm", "w") as output:
        ClipFormat(360, 9, 0, 1_500_000, is_webm=True).encode_clip(grid / OWNER[-1], output)
    (tmp_path / "user.js").write_text(PREFERENCES)
    server.set_prompt(OWNER[-1])
    link = server.create_link(ada, attempts=1)
    with lock_cpu(exclusive=True), run_slow_link(server.port, 200_000, 0.3) as network:
        capture_url = link["capture_url"].replace(server.url, network.url)
        url = f"{site.url}/firefox_login.html?{quote(capture_url, safe='')}"
        command = [executable_path, "--headless", "--no-remote", "--profile", tmp_path, url]
        with subprocess.Popen(command) as firefox:
            try:
                result = wait_until(lambda: (r := server.redeem_link(link))["verdict"] and r, 90)
            finally:
                firefox.terminate()
    assert (result["verdict"], result["reason"]) == ("accept", None)
