"""The service's page, in a real browser with a fake camera."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from scenes import as_png, scene
from servers import serving
from videos import write_video

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def address(ready_bundle):
    with serving(ready_bundle, "--token=secret") as address:
        yield address


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    frames = [scene("live")] * 50 + [scene("attack")] * 50
    camera = write_video(tmp_path_factory.mktemp("camera") / "camera.y4m", frames, 40 * np.arange(100), "rawvideo")
    fakes = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*fakes, f"--use-file-for-fake-video-capture={camera}"]
        )


@pytest.fixture
def page(browser, address):
    """As large as a phone's. It must ask nothing of another host, and raise no error."""
    page, problems = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("request", lambda request: address in request.url or problems.append(request.url))
    page.on("pageerror", lambda error: problems.append(error))
    page.goto(address)
    page.get_by_label("Token").fill("secret")
    yield page
    page.close()
    assert problems == []


def choose(page, content, name="me.png", kind="image/png"):
    page.set_input_files("#file", {"name": name, "mimeType": kind, "buffer": content})


def test_a_photo_shows_its_decision_and_its_box(page):
    choose(page, as_png(scene("attack")))
    expect(page.locator("#decision")).to_have_text("Attack")
    expect(page.locator("#boxes rect")).to_have_attribute("x", "96")


def test_poor_quality_says_what_to_do(page):
    choose(page, as_png(scene("poor quality")))
    expect(page.locator("#advice")).to_contain_text("Wipe the lens")


def test_a_dropped_clip_is_judged(page, tmp_path):
    clip = write_video(tmp_path / "me.webm", [scene("live")] * 16, 40 * np.arange(16), "libvpx-vp9").read_bytes()
    dropped = page.evaluate_handle(
        """bytes => {
            const dropped = new DataTransfer();
            dropped.items.add(new File([new Uint8Array(bytes)], "me.webm", {type: "video/webm"}));
            return dropped;
        }""",
        list(clip),
    )
    page.dispatch_event("#stage", "drop", {"dataTransfer": dropped})
    expect(page.locator("#decision")).to_have_text("Live")
    expect(page.locator("#boxes rect")).to_be_visible()


def test_the_camera_gets_a_running_decision_until_it_is_turned_off(page):
    page.click("#camera")
    for decision in ("Live", "Attack"):
        expect(page.locator("#decision")).to_have_text(decision)
    page.click("#camera")
    expect(page.locator("#decision")).to_have_text("The camera is off")


def test_a_file_name_is_shown_as_text_and_fits_a_phone(page):
    choose(page, as_png(scene("live")), name := f"<img src=x onerror=alert(1)>{'long' * 30}.png")
    expect(page.locator("#name")).to_have_text(name)
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_refusal_takes_the_place_of_an_earlier_decision(page):
    choose(page, as_png(scene("live")))
    expect(page.locator("#decision")).to_have_text("Live")
    page.get_by_label("Token").fill("wrong")
    choose(page, as_png(scene("live")))
    expect(page.locator("#advice")).to_have_text("The token is missing or wrong.")
    expect(page.locator("#boxes rect")).to_have_count(0)
