"""The page's times for `routes`, by the browser's own clock."""

import shutil

from playwright.sync_api import expect, sync_playwright

COMPARISON = "Compare methods"

# From the next such event until the progress bar has gone and the browser has drawn the next frame.
_STOPWATCH = """type => {
  window.elapsed = new Promise((resolve) => addEventListener(type, ({ timeStamp }) => {
    const work = document.getElementById("work");
    const stop = () => setTimeout(() => resolve(performance.now() - timeStamp));
    const observer = new MutationObserver(() => work.hidden && requestAnimationFrame(stop));
    observer.observe(work, { attributes: true });
  }, { once: true, capture: true }));
}"""


def page_seconds(url: str, csv: bytes, methods: list[str], compare: bool = False) -> dict[str, float]:
    """From the click to the drawn result, with its file ready. For `/v1/inspect`, from choosing the file."""
    if not (chromium := shutil.which("chromium")):
        return {}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(600_000)
        page.goto(url, wait_until="networkidle")

        def timed(event, act):
            times = []
            while sum(times) < 2 and len(times) < 3:
                page.evaluate(_STOPWATCH, event)
                act()
                times.append(page.evaluate("window.elapsed") / 1000)
                expect(page.locator("#problem")).to_be_hidden()
            return min(times)

        file = {"name": "table.csv", "mimeType": "text/csv", "buffer": csv}
        seconds = {"/v1/inspect": timed("change", lambda: page.set_input_files("#file", file))}
        page.get_by_text("Reading options").click()
        for name in methods:
            page.select_option("#method", name)
            seconds[name] = timed("click", page.locator("#fill").click)
        if compare:
            seconds[COMPARISON] = timed("click", page.locator("#compare").click)
    return seconds
