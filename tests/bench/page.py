"""Times the page in Chromium: `page.py CORRAL REPORT`. It needs Selenium.

The report is shown alone, as a job of 512 ranks, and with its stacks and holders copied until it is at the size limit.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))
from use_page import open_browser  # noqa: E402

LIMIT = 64 << 20

# Until the frame after the click has been drawn.
CLICK = """const [selector, done] = arguments, start = performance.now();
[...document.querySelectorAll(selector)].at(-1).click();
setTimeout(() => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start))));"""


def at_the_limit(report: dict[str, Any]) -> dict[str, Any]:
    stacks, holders = list(report["stacks"]), list(report["devices"][0]["peak"]["holders"])
    step = max(stack["id"] for stack in stacks) + 1
    for copy in range(1, int(0.95 * LIMIT / len(json.dumps([stacks, holders])))):
        caller = {"function": f"copy{copy}", "file": "copies.py", "line": copy}
        report["stacks"] += [{**each, "id": each["id"] + copy * step, "python_frames": [*each["python_frames"], caller]}
                             for each in stacks]
        report["devices"][0]["peak"]["holders"] += [{**each, "stack": each["stack"] + copy * step}
                                                    for each in holders if each["stack"]]
    return report


def main() -> None:
    corral, text = sys.argv[1], Path(sys.argv[2]).read_text()
    report = json.loads(text)
    inputs = {"one report": [report], "at the size limit": [at_the_limit(json.loads(text))],
              "512 ranks": [{**report, "process": {**report["process"], "rank": rank, "pid": rank + 1}}
                            for rank in range(512)]}
    print("| Input | `corral html` | Page | Opens in | Slowest click |\n|---|---:|---:|---:|---:|")
    for name, reports in inputs.items():
        with tempfile.TemporaryDirectory() as directory, open_browser() as browser:
            for index, each in enumerate(reports):
                Path(directory, f"{index}.json").write_text(json.dumps(each))
            page, start = Path(directory, "page.html"), time.perf_counter()
            subprocess.run([corral, "html", directory, "-o", page], check=True, stderr=subprocess.DEVNULL)
            written = time.perf_counter() - start
            browser.set_window_size(1280, 900)
            browser.get(page.as_uri())
            opened = browser.execute_async_script(
                "requestAnimationFrame(() => setTimeout(() => arguments[0](performance.now())))")
            targets = [".graph button", ".flame .tools button", ".flame .tools button:first-of-type", ".legend button",
                       ".legend button", ".flame label", *[".process > summary"] * (len(reports) > 1)]
            slowest = max(browser.execute_async_script(CLICK, target) for target in targets)
            print(f"| {name} | {written:.2f} s | {page.stat().st_size / 1e6:.1f} MB | {opened / 1000:.2f} s "
                  f"| {slowest:.0f} ms |")


if __name__ == "__main__":
    main()
