"""The page of a run of 10^7 spans: its size, and how fast it opens and pans.

The baseline is the page of a small recording. Needs gcc, Chromium and Playwright.
"""

import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from measuring import ROOT, WAKELINE, build, recorded, show

SPANS = 10**7
LARGEST_BYTES = 30e6
LONGEST_SECONDS = 3
ROUNDS = 5

DRAWN = "new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"
# Presses a key in each frame, at every scale from the whole run down to single spans.
PAN = """async () => {
    const [pane, times] = [document.querySelector(".lanes"), []];
    for (const key of "dddaaa+".repeat(24)) {
        const start = performance.now();
        pane.dispatchEvent(new KeyboardEvent("keydown", { key }));
        await new Promise(requestAnimationFrame);
        times.push(performance.now() - start);
    }
    return times;
}"""


def open_and_pan(browser: Browser, file: Path) -> tuple[float, float, float]:
    """Seconds until the timeline is drawn, and the median and 95th centile of a frame, in ms."""
    openings: list[float] = []
    frames: list[float] = []
    for _ in range(ROUNDS):
        page = browser.new_page(offline=True, viewport={"width": 1920, "height": 1080})
        start = time.perf_counter()
        page.goto(f"{file.as_uri()}#timeline")
        page.wait_for_selector(".lanes")
        page.evaluate(DRAWN)
        openings.append(time.perf_counter() - start)
        frames += page.evaluate(PAN)
        page.close()
    cuts = statistics.quantiles(frames, n=20)
    return statistics.median(openings), cuts[9], cuts[18]


def main(scratch: Path) -> None:
    program = build("gcc", "many_rows.c", f"-I{ROOT}/include")
    subprocess.run([*recorded(scratch / "run"), program, str(SPANS // 2)], check=True)
    large, small = scratch / "large.html", scratch / "small.html"
    subprocess.run([WAKELINE, "view", ROOT / "tests/fixtures/v1/pytorch", "-o", small], check=True)
    start = time.perf_counter()
    subprocess.run([WAKELINE, "view", scratch / "run", "-o", large], check=True)
    show("writing the page", f"{time.perf_counter() - start:.2f} s", "")
    size = large.stat().st_size
    show("its size", f"{size / 1e6:.1f} MB", f"small {small.stat().st_size / 1e6:.2f} MB")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        ours, baseline = open_and_pan(browser, large), open_and_pan(browser, small)
    figures = [("opening", "s"), ("a frame, median", "ms"), ("a frame, 95th centile", "ms")]
    for (what, unit), a, b in zip(figures, ours, baseline, strict=True):
        show(what, f"{a:.2f} {unit}", f"small {b:.2f} {unit}", a / b)
    assert size < LARGEST_BYTES and ours[0] < LONGEST_SECONDS, "a target was missed"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
