"""The pages in real Chromium, with a corpus clip as the camera and a real MediaRecorder."""

import base64
import secrets
import shutil
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from talkproof.attacks.audio import dub_speech, fit_length
from talkproof.audio.vad import detect_speech
from talkproof.media.timeline import FPS, SAMPLES_PER_FRAME
from tests.conftest import lock_cpu
from tests.helpers import IMPOSTOR, OWNER, decode_clip, get_sentence, require_resource, wait_until
from tests.service.cues import BlockingScorer, FailingScorer
from tests.service.network import run_slow_link
from tests.service.server import wait_for_gauge

pytestmark = [pytest.mark.browser, pytest.mark.slow]
expect.set_options(timeout=60_000)


@pytest.fixture
def server(site):
    return site.server


@pytest.fixture(scope="module")
def browser():
    executable_path = shutil.which("chromium")
    require_resource(executable_path, "chromium on the PATH")
    flags = ["--autoplay-policy=no-user-gesture-required", "--disable-background-networking"]
    with lock_cpu(exclusive=True), sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=flags)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 375, "height": 667}) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda m: "Content Security" in m.text and errors.append(m.text))
        page.add_init_script(path=Path(__file__).with_name("fake_camera.js"))
        yield page
        assert not errors


def press_button(page, name):
    """Use only the keyboard: the button must already have the focus."""
    expect(page.get_by_role("button", name=name)).to_be_enabled()
    expect(page.get_by_role("button", name=name)).to_be_focused()
    page.keyboard.press("Enter")


def get_time_origin_us(page):
    """Return the page's time origin on the system's monotonic clock."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
    session.detach()
    return round(metrics["NavigationStart"] * 1e6)


def load_camera(page, images, audio):
    """Set what the fake camera plays during the next recording."""
    audio = fit_length(audio, len(images) * SAMPLES_PER_FRAME).astype(np.float32)
    jpegs = [cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1] for image in images]
    clip = {
        "jpegs": [base64.b64encode(jpeg).decode() for jpeg in jpegs],
        "audio": base64.b64encode(audio.tobytes()).decode(),
        "fps": FPS,
        "sampleRate": FPS * SAMPLES_PER_FRAME,
        "timeOriginUs": get_time_origin_us(page),
    }
    page.evaluate("(clip) => fakeCamera.loadClip(clip)", clip)


def start_recording(page, server, clip, media=None, button="Start recording"):
    """Record `media`, or else `clip`, in response to the sentence of `clip`."""
    expect(page.get_by_role("button", name=button)).to_be_focused()
    server.set_prompt(clip)
    load_camera(page, *(media or decode_clip(clip)))
    press_button(page, button)


def record_clip(page, server, clip, media=None, button="Start recording"):
    start_recording(page, server, clip, media, button)
    expect(page.get_by_role("alert").filter(has_text=get_sentence(clip))).to_be_in_viewport()
    assert page.evaluate("fakeCamera.playback")
    press_button(page, "I have said it")


def open_camera(page, link):
    page.goto("about:blank")
    page.goto(link["capture_url"])
    press_button(page, "Agree")


def embed_component(page, site, link, script=""):
    """Open a page of the site, which collects the component's events in `events`."""
    (site.directory / "login.html").write_text(
        f'<script type="module" src="{site.server.url}/static/capture.js"></script>'
        f'<talkproof-capture link="{link}"></talkproof-capture><script>events = [];'
        "const { dispatchEvent: dispatch } = HTMLElement.prototype;"
        "HTMLElement.prototype.dispatchEvent = function (event) {"
        "  events.push([event.type, event.detail]); return dispatch.call(this, event); };"
        f"{script}</script>"
    )
    page.goto(f"{site.url}/login.html?{secrets.token_hex(4)}")


def test_enroll_then_verify_then_reload(page, server, grid, site):
    link = server.create_link("bea", "enroll")
    page.goto(link["capture_url"])
    press_button(page, "Agree")
    for number, clip in enumerate(OWNER[:4], start=1):
        expect(page.get_by_text(f"Recording {number} of 4")).to_be_visible()
        expect(page.get_by_text("Put your face in the oval")).to_be_visible()
        record_clip(page, server, grid / clip)
    expect(page.get_by_text("You are set up")).to_be_visible()
    assert server.redeem_link(link)["verdict"] == "enrolled"
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    link = server.create_link("bea", return_url=f"{site.url}/?step=2")
    open_camera(page, link)
    record_clip(page, server, grid / OWNER[-1])
    page.wait_for_url(f"{site.url}/?step=2&challenge={link['id']}")
    assert server.redeem_link(link)["verdict"] == "accept"

    page.goto(link["capture_url"])
    expect(page.get_by_text("Thank you, it is you")).to_be_visible()


def test_impostor_and_dub_are_rejected_and_the_message_stays(page, server, ada, grid, site):
    impostor_images, impostor_audio = decode_clip(grid / IMPOSTOR, (288, 288))
    images, audio = decode_clip(grid / OWNER[-1], (288, 288))
    dubbed_audio = dub_speech(detect_speech(impostor_audio), detect_speech(audio))
    open_camera(page, link := server.create_link(ada, attempts=2, return_url=f"{site.url}/"))
    record_clip(page, server, IMPOSTOR, (impostor_images, impostor_audio))
    expect(page.get_by_text("1 attempt left")).to_be_visible()
    record_clip(page, server, IMPOSTOR, (images, dubbed_audio), button="Try again")
    expect(page.get_by_text("We could not confirm it")).to_be_visible()
    dubbed, impostor = [e for e in server.store.audit.list_entries(ada) if e.action == "verify"][:2]
    assert (dubbed.outcome, impostor.outcome) == ("reject", "reject")
    assert dubbed.details["scores"]["sync"] < 2 < impostor.details["scores"]["sync"]
    assert impostor.details["scores"]["face"] < 8 < dubbed.details["scores"]["face"]
    page.clock.install()
    page.reload()
    expect(page.get_by_text("This link has no attempts left")).to_be_visible()
    page.clock.run_for(60_000)
    press_button(page, "Back to 127.0.0.1")
    page.wait_for_url(f"{site.url}/?challenge={link['id']}")


def test_embedded_component_records_mp4_like_safari(page, server, ada, grid, site):
    link = server.create_link(ada)
    script = "Object.defineProperty(navigator, 'vendor', { value: 'Apple Computer, Inc.' })"
    embed_component(page, site, link["capture_url"], script)
    press_button(page, "Agree")
    record_clip(page, server, grid / OWNER[-1])
    expect(page.get_by_text("Thank you")).to_be_visible()
    assert page.evaluate("events") == [
        ["talkproof-complete", {"id": link["id"], "returnUrl": None}]
    ]
    assert page.evaluate("fakeCamera.playback").startswith("video/mp4")
    assert server.redeem_link(link)["verdict"] == "accept"


def test_changed_link_shows_nothing_of_the_old_one(
    page, server, ada, grid, site, register_cue, tmp_path
):
    old_link, set_link = (
        server.create_link(ada),
        "(element, link) => element.setAttribute('link', link)",
    )
    embed_component(page, site, old_link["capture_url"])
    press_button(page, "Agree")
    with register_cue(BlockingScorer(tmp_path / "release")):
        record_clip(page, server, grid / OWNER[-1])
        wait_for_gauge(server.client, "uploads", 1)
        page.locator("talkproof-capture").evaluate(
            set_link, server.create_link("cy", "enroll")["capture_url"]
        )
        (tmp_path / "release").touch()
        assert wait_until(lambda: server.redeem_link(old_link)["verdict"]) == "accept"
    expect(page.get_by_text("Set up your face and voice")).to_be_visible()
    for count, link in enumerate(["not a link", f"{server.url}/capture#wrong"], start=1):
        page.locator("talkproof-capture").evaluate(set_link, link)
        page.wait_for_function(f"events.length === {count}")
        expect(page.get_by_text("This link is not valid")).to_be_visible()
    assert page.evaluate("events") == [["talkproof-complete", {"id": None, "returnUrl": None}]] * 2


def test_owner_passes_on_a_slow_uplink(page, server, ada, grid):
    link = server.create_link(ada, attempts=1)
    with run_slow_link(server.port, 200_000, 0.3) as network:
        open_camera(page, {"capture_url": link["capture_url"].replace(server.url, network.url)})
        start_recording(page, server, grid / OWNER[-1])
        expect(page.get_by_text("Your connection is slow")).to_be_visible()
        assert 0 < page.get_by_role("progressbar").evaluate("(bar) => bar.value") < 1
        assert page.evaluate("fakeCamera.recorder.videoBitsPerSecond") == 400_000
        expect(page.get_by_text("Thank you")).to_be_visible()
    assert server.redeem_link(link)["verdict"] == "accept"


def test_quiet_speaker_who_double_taps_passes_without_a_socket_or_a_response(
    page, server, ada, grid
):
    def drop_response(route):
        route.fetch()
        route.abort()

    page.add_init_script(
        "WebSocket = class { constructor() { throw new DOMException('', 'SecurityError'); } }"
    )
    page.route("**/recording", drop_response, times=1)
    page.route("**/recording", lambda route: route.abort(), times=2)  # the newer route comes first
    images, audio = decode_clip(grid / OWNER[-1])
    open_camera(page, link := server.create_link(ada, attempts=1))
    start_recording(page, server, OWNER[-1], (images, audio * 10 ** (-50 / 20) / audio.std()))
    expect(page.get_by_text("● Recording")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Thank you")).to_be_visible()
    assert server.redeem_link(link)["verdict"] == "accept"


def test_lost_upload_names_the_connection(page, server, ada, grid):
    page.route_web_socket("**/recording", lambda socket: socket.close())
    error = {"code": "prompt_spent", "message": "That prompt is used or has expired."}
    page.route("**/recording", lambda route: route.fulfill(status=409, json=error))
    open_camera(page, server.create_link(ada))
    record_clip(page, server, grid / OWNER[-1])
    expect(page.get_by_text("Your connection was too slow or was lost")).to_be_visible()
    expect(page.get_by_text("2 attempts left")).to_be_visible()


SIMULATE_READER = """async ([wordMs, gapMs, roundTripMs]) => {
  const { Pacer } = await import("/static/pacing.js");
  let nowMs = 0;
  performance.now = () => nowMs;
  window.setTimeout = (callback, delayMs) => ((nowMs += delayMs), callback());
  const starts = [], delays = [], waits = [];
  const camera = {
    isRecording: true,
    get isSpeaking() { return starts.some((start) => start <= nowMs && nowMs < start + wordMs); },
  };
  const pacer = new Pacer(camera);
  for (let index = 0; index < 8; index += 2) {
    const readyMs = index ? starts.at(-1) + wordMs + gapMs : 0;
    const startMs = Math.max(readyMs, nowMs + (index ? 400 : 700));
    starts.push(startMs, startMs + wordMs + gapMs);
    delays.push(starts.at(-1) + wordMs - nowMs + roundTripMs);
    if (index) waits.push(startMs - readyMs);
    await pacer.waitForNextPart(index + 2, roundTripMs);
    nowMs += roundTripMs;
  }
  return [Math.max(...delays), Math.max(...waits)];
}"""


def test_pacing_keeps_readers_within_the_window_and_without_long_waits(page, server):
    page.goto(f"{server.url}/capture#wrong")
    readers = [(400, 0), (500, 0), (800, 0), (400, 200), (500, 400), (600, 400), (400, 500)]
    for (word_ms, gap_ms), round_trip_ms in product(readers, (0, 300)):
        delay_ms, wait_ms = page.evaluate(SIMULATE_READER, [word_ms, gap_ms, round_trip_ms])
        assert delay_ms <= 3000 and wait_ms <= 1000, (word_ms, gap_ms, round_trip_ms)


def test_lockout_and_spent_link_are_told_before_consent(page, server, ada):
    server.request_prompt(link := server.create_link(ada, attempts=1), OWNER[0])
    page.goto(link["capture_url"])
    expect(page.get_by_text("This link has no attempts left")).to_be_visible()
    assert server.redeem_link(link)["reason"] == "challenge_expired"
    for _ in range(4):
        server.request_prompt(server.create_link(ada), OWNER[0])
    page.goto((link := server.create_link(ada))["capture_url"].replace("/capture", "/captur"))
    expect(page.get_by_text("Try again in 15 minutes")).to_be_visible()
    assert server.redeem_link(link)["reason"] == "locked_out"


def test_permissions_policy_is_not_blamed_on_the_user(page, server, ada, site):
    url = server.create_link(ada)["capture_url"]
    (site.directory / "frame.html").write_text(f'<iframe src="{url}" height="600"></iframe>')
    page.goto(f"{site.url}/frame.html")
    expect(button := page.frame_locator("iframe").get_by_role("button")).to_be_visible()
    page.frames[1].evaluate("fakeCamera.isDenied = true")
    button.click()
    expect(page.frame_locator("iframe").get_by_text("Permissions-Policy")).to_be_visible()


def test_words_and_button_fit_small_screens(page, server, grid):
    server.next_prompt[:] = [
        "fourteen wonderful crimson butterflies remember expensive umbrellas everywhere"
    ]
    open_camera(page, server.create_link("dee", "enroll", read_first=True))
    press_button(page, "Show the words")
    expect(page.get_by_role("alert")).to_contain_text("everywhere")
    for width, height in [(667, 320), (844, 340), (1366, 625), (375, 667)]:
        page.set_viewport_size({"width": width, "height": height})
        for selector in ("#prompt", "#action", "#camera"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99, timeout=2000)


def test_read_first_link_shows_prompt_before_recording(page, server, ada, grid):
    open_camera(page, server.create_link(ada, read_first=True))
    start_recording(page, server, grid / OWNER[-1], button="Show the words")
    expect(page.get_by_role("alert")).to_have_text(get_sentence(OWNER[-1]))
    assert page.evaluate("fakeCamera.playback") is None
    press_button(page, "Record")
    assert page.evaluate("fakeCamera.playback")
    press_button(page, "Record")
    expect(page.get_by_text("Thank you")).to_be_visible()
    assert server.store.audit.list_entries(ada)[0].details["scores"]["face"] > 8


def test_denied_camera_silence_and_invalid_link_show_remedies(page, server, ada, grid):
    page.goto(server.create_link(ada)["capture_url"])
    page.evaluate("fakeCamera.isDenied = true")
    press_button(page, "Agree")
    expect(page.get_by_text("Allow the camera and microphone for this site")).to_be_visible()
    page.evaluate("fakeCamera.isDenied = false")
    press_button(page, "Try again")
    images, audio = decode_clip(grid / OWNER[0])
    record_clip(page, server, OWNER[0], (images, 0 * audio))
    expect(page.get_by_text("We could not hear you")).to_be_visible()
    expect(page.get_by_role("button", name="Try again")).to_be_focused()
    page.goto(f"{server.url}/capture#wrong")
    expect(page.get_by_text("ask for a new link")).to_be_visible()


def test_console(page, server, templates, grid, shared, register_cue):
    name = "<img src=x onerror=alert(1)>"
    server.store.people.add_person(name, templates)
    page.goto(server.url)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("was not accepted")).to_be_visible()
    page.goto(f"{server.url}/#{server.key}")
    page.get_by_label("Name").fill(name)
    assert server.key not in page.url
    page.get_by_role("button", name="Verify").click()
    press_button(page, "Agree")
    record_clip(page, server, grid / OWNER[-1])
    expect(page.get_by_role("heading", name=f"accept {name}")).to_be_visible()
    expect(page.locator("#try-result img")).to_have_count(5)

    with register_cue(FailingScorer()):
        page.get_by_role("link", name="Check a file").click()
        expect(page.locator("#file")).to_be_visible()
        page.locator("#file").set_input_files(shared / "media" / "dubbed.mp4")
        expect(page.get_by_role("heading", name="not live dubbed.mp4")).to_be_visible()
    for question in ("Does the voice fit the lips?", FailingScorer.description):
        expect(page.get_by_role("row", name=f"{question} fail")).to_be_visible()

    page.get_by_role("link", name="People").click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name=f"Delete {name}").click()
    expect(page.get_by_role("button", name=f"Delete {name}")).to_have_count(0)
    page.get_by_role("link", name="Audit log").click()
    expect(page.locator("#audit-view tbody tr").first).to_contain_text(f"delete{name}deleted")


def test_console_shows_each_file_its_own_result(page, server, grid, shared):
    held_routes, dubbed = [], shared / "media" / "dubbed.mp4"
    page.route("**/v1/check?*", lambda route: held_routes.append(route), times=1)
    page.goto(f"{server.url}/#{server.key}")
    page.get_by_role("link", name="Check a file").click()
    expect(page.locator("#file")).to_be_visible()
    page.locator("#file").set_input_files(grid / OWNER[0])
    page.locator("#file").set_input_files([dubbed, dubbed])
    expect(page.get_by_role("heading", name="not live dubbed.mp4")).to_have_count(2)
    with page.expect_event("requestfinished"):
        held_routes[0].fulfill(json={"verdict": "live", "message": "", "cues": {}, "plots": []})
    page.locator("#file").evaluate("() => new Promise(requestIdleCallback)")
    expect(page.locator("#check-result h2")).to_have_text(["not live dubbed.mp4"] * 2)


def test_digit_prompt_names_its_language(page, server, ada, grid):
    server.next_prompt[:] = ["4 7 0 9 2 2 8 1"]
    page.goto(server.create_link(ada, language="pl")["capture_url"])
    press_button(page, "Agree")
    expect(page.get_by_text("Say them one by one, in Polish.")).to_be_visible()
    load_camera(page, *decode_clip(grid / OWNER[-1]))
    press_button(page, "Start recording")
    expect(page.get_by_text("Say these digits one by one, in Polish")).to_be_visible()
    prompt = page.get_by_role("alert").filter(has_text="4 7 0 9 2 2 8 1")
    expect(prompt).to_have_attribute("lang", "pl")
    assert prompt.bounding_box()["height"] < 50  # one line, on a phone
