"""Uses a page of page_test.cpp in Chromium as a person would: `use_page.py process|job|hostile PAGE`.

tests/python/page_test.py explores the pages of whole runs with the same helpers.
"""

import os
import shutil
import sys
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

LAPTOP = (1280, 720)
NARROW = (360, 740)

# The text of each element that is cut off by the window or by a box around it, or that is too small to read.
UNREADABLE = """
return [...document.querySelectorAll(arguments[0])].filter(element => {
  if (!element.checkVisibility()) return false;
  const own = element.getBoundingClientRect();
  const box = (element.closest('.scroll') ?? document.body).getBoundingClientRect();
  return own.right > Math.min(box.right, innerWidth) + 1 || own.bottom > box.bottom + 1 ||
         element.scrollWidth > element.clientWidth + 1 || parseFloat(getComputedStyle(element).fontSize) < 11;
}).map(element => element.textContent);
"""


def open_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update"] + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument("--" + flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


def visit(browser, page):
    """A chart is drawn again in the first frame, when it learns its width."""
    browser.get(page.as_uri())
    browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")


def load(browser, page, size):
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                            {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False})
    visit(browser, page)


def find_all(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def in_sight(browser, element):
    return browser.execute_script("""const box = arguments[0].getBoundingClientRect();
        return arguments[0].checkVisibility() && box.top >= 0 && box.bottom <= innerHeight""", element)


def press(browser, *keys):
    webdriver.ActionChains(browser).send_keys(*keys).perform()
    return browser.switch_to.active_element


def tab_to(browser, text):
    for _ in range(200):
        if (focused := press(browser, Keys.TAB)).text.startswith(text):
            assert focused.value_of_css_property("outline-style") != "none", f"the focus on {text} does not show"
            return focused
    raise AssertionError(f"Tab never reached {text}")


def check_readable(browser, selector):
    assert find_all(browser, selector), f"the page has no {selector}"
    assert not (cut := browser.execute_script(UNREADABLE, selector)), f"cut off or tiny: {cut}"
    assert browser.execute_script("const root = document.documentElement; return root.scrollWidth <= root.clientWidth")


def use_process_page(browser, page):
    for size in NARROW, LAPTOP:
        load(browser, page, size)
        check_readable(browser, ".owners :is(td, th, .ledger > *), .finding :is(summary, pre span), .matrix td, "
                                ".answer p, .legend *, .tools > *, .detail")
        assert min(bar.size["width"] for bar in find_all(browser, ".owners .bar")) > size[0] / 5
    assert in_sight(browser, find_all(browser, ".answer")[0])

    load(browser, page, (LAPTOP[0], LAPTOP[1] * 2 // 3))
    finding, stack = find_all(browser, ".finding summary")[0], find_all(browser, ".finding pre")[0]
    assert not in_sight(browser, stack)
    assert in_sight(browser, tab_to(browser, "1 error"))
    press(browser, Keys.ENTER)
    assert in_sight(browser, stack), "the link did not lead to the finding"
    assert press(browser, Keys.TAB) == finding
    press(browser, Keys.ENTER)
    assert not stack.is_displayed(), "Enter did not fold the finding"
    press(browser, Keys.SPACE)
    assert stack.is_displayed(), "Space did not unfold the finding"


def use_job_page(browser, page):
    for size in NARROW, LAPTOP:
        load(browser, page, size)
        check_readable(browser, ".many .ledger > *, .owners :is(td, th)")
    bars = find_all(browser, ".many .ledger")
    browser.execute_script("arguments[0].scrollIntoView()", bars[0].find_element(By.XPATH, "../.."))
    assert len(bars) == 64 and all(in_sight(browser, bar) for bar in bars), "the ranks need scrolling"

    tab_to(browser, "rank 41,")
    press(browser, Keys.ENTER)
    heading = WebDriverWait(browser, 30).until(
        lambda _: browser.find_element(By.XPATH, "//h2[starts-with(., 'GPU 41:')]"))
    assert in_sight(browser, heading) and heading.find_elements(By.XPATH, "following-sibling::div//*[@class='graph']")

    load(browser, page, LAPTOP)
    tab_to(browser, "In figures")
    table = press(browser, Keys.ENTER, Keys.TAB)
    last_row = table.find_elements(By.TAG_NAME, "tr")[-1]

    def shows_last_row(_):
        return last_row.rect["y"] < table.rect["y"] + table.rect["height"]

    assert last_row.get_property("textContent").startswith("rank 63") and not shows_last_row(browser)
    press(browser, Keys.END)
    WebDriverWait(browser, 30).until(shows_last_row, "End did not scroll the table")


def use_hostile_page(browser, page):
    for scheme, background in ("light", "rgba(246, 247, 249, 1)"), ("dark", "rgba(14, 17, 22, 1)"):
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        load(browser, page, LAPTOP)
        assert find_all(browser, "body")[0].value_of_css_property("background-color") == background
    browser.execute_script("for (const each of document.querySelectorAll('details')) each.open = true")
    free, live = (WebDriverWait(browser, 30).until(lambda _: find_all(browser, f".chunks i.{state}"))[0].size["width"]
                  for state in ("free", "live"))
    assert round(free / live) == 15
    next(each for each in find_all(browser, ".graph button") if "</title>" in each.text).click()
    assert "</script><!--<img src=x>" in find_all(browser, ".detail")[0].text and not find_all(browser, "img")


def main():
    with open_browser() as browser:
        uses = {"process": use_process_page, "job": use_job_page, "hostile": use_hostile_page}
        uses[sys.argv[1]](browser, Path(sys.argv[2]).resolve())
        assert not (messages := browser.get_log("browser")), messages
        # The console does speak when it has reason to: the page's policy refuses a script.
        browser.execute_script("document.body.appendChild(document.createElement('script')).text = '0'")
        WebDriverWait(browser, 60).until(lambda _: browser.get_log("browser"), "the console is not being heard")


if __name__ == "__main__":
    main()
