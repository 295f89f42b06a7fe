"""Exploring the pages of whole runs in a browser, by mouse and by keyboard. Firefox needs `geckodriver` in PATH."""

import json
import lzma
import os
import re
import shutil
import subprocess
import sys

import pytest
import roles_test
from conftest import HERE, SOURCE, User

from corral.sizes import format_size

webdriver = pytest.importorskip("selenium.webdriver", reason="Selenium is not installed")
sys.path.insert(0, str(SOURCE / "tests/cli"))
from use_page import NARROW, By, Keys, check_readable, find_all, load, open_browser, press, visit  # noqa: E402

JOB = """
    import jax, time
    def load(): return [jax.device_put(50) for _ in range(5)]
    weights = [jax.device_put(1)]
    weights += load()
    step, history = jax.jit(4, temporaries=60), []
    while len(history) < STEPS:
        history.append(step(weights[0]).block_until_ready())
        time.sleep(0.004)
"""
WORKING = ["117.1 s", "119 s", "120.9 s", "122.8 s", "124.7 s"]  # The stored run's axis, without its start-up.


@pytest.fixture(scope="module", params=["chromedriver", "geckodriver"])
def opened(request):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    if request.param == "chromedriver":
        made = open_browser()
    else:
        options = webdriver.FirefoxOptions()
        options.add_argument("-headless")
        service = webdriver.firefox.service.Service(shutil.which("geckodriver"), log_path=os.devnull)
        made = webdriver.Firefox(service=service, options=options)
    with made:
        made.set_window_size(1280, 1400)
        yield made


@pytest.fixture
def browser(opened):
    yield opened
    assert opened.name == "firefox" or not opened.get_log("browser")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("runs"))
    for name, steps in ("short", 20), ("failed", 1000):
        user.write("job.py", JOB.replace("STEPS", str(steps)))
        user.run("corral", "run", "--report", f"{name}.json", "--", user.python, "job.py", status=int(steps > 20))
    return user.directory


def unpack(name, directory):
    """These were recorded on an H100. Their paths have been made relative."""
    (directory / "r.json").write_bytes(lzma.decompress((HERE / f"gpu_reports/{name}.json.xz").read_bytes()))


def show(browser, directory, *verb):
    subprocess.run(["corral", *verb, "-o", "page.html"], cwd=directory, check=True)
    visit(browser, directory / "page.html")


def show_stored_run(browser, directory):
    """For tests of the chart. What lies under a point of it depends on the run's times, which vary in a new run."""
    unpack("failure", directory)
    report = json.loads((directory / "r.json").read_text())
    (directory / "r.json").write_text(json.dumps(report | {"phases": [{"time": 119, "name": "evaluation"}]}))
    show(browser, directory, "html", "r.json")


def named(browser, selector, text):
    return next(each for each in find_all(browser, selector) if each.get_property("textContent").startswith(text))


def text_of(browser, selector):
    return find_all(browser, selector)[0].text


def frames(browser):
    return [each.get_property("textContent") for each in find_all(browser, ".graph")[0].find_elements(By.XPATH, "*")]


def legend(browser):
    return {key.find_element(By.TAG_NAME, "span").text: key.find_element(By.TAG_NAME, "b").text
            for key in find_all(browser, ".legend .key")}


def axis(browser):
    return [each.text for each in find_all(browser, ".chart text") if re.fullmatch(r"[\d.]+ m?s", each.text)]


def seconds(text):
    number, unit = text.split()
    return float(number) / (1000 if unit == "ms" else 1)


def summary(directory, report):
    return subprocess.check_output(["corral", "summary", "--all", report], cwd=directory, text=True)


def test_the_key_and_the_flame_graph_have_the_summarys_figures_at_each_moment(browser, runs):
    show(browser, runs, "html", "failed.json")
    rows = re.findall(r"^  (\S.*?)  +(JAX|CUDA) +([\d.]+ \w+) \D*([\d.]+ \w+)", summary(runs, "failed.json"), re.M)
    assert len(rows) >= 3
    for moment, column in ("The peak", 2), ("At exit", 3):
        named(browser, ".flame button", moment).click()
        assert {f"{row[0]}, {row[1]}": row[column] for row in rows}.items() <= legend(browser).items()
    failure = json.loads((runs / "failed.json").read_text())["devices"][0]["out_of_memory"][0]["moment"]
    named(browser, ".flame button", "The failure").click()
    named(browser, ".flame label", "Caches").click()
    assert frames(browser)[0] == f"The failure {format_size(failure['total_bytes'])}"


def test_the_answer_comes_first_and_a_failure_is_one_card(browser, runs):
    show(browser, runs, "html", "failed.json")
    assert "a leak has taken" in text_of(browser, ".answer") and "jax.device_get()" in text_of(browser, ".answer")
    [card] = [each.text for each in find_all(browser, ".finding") if "out of memory" in each.text]
    assert all(part in card for part in ("did not get over it", "out-of-memory: leak", "job.py:7", "250 MiB"))
    show(browser, runs, "html", "short.json")
    assert text_of(browser, ".answer").startswith("The peak was")


def test_time_is_pointed_at_and_zoomed_by_mouse_and_start_up_is_left_out(browser, tmp_path):
    show_stored_run(browser, tmp_path)
    assert axis(browser) == WORKING
    assert {"evaluation", "out of memory for 25.9 GiB"} <= {each.text for each in find_all(browser, ".chart .label")}
    webdriver.ActionChains(browser).move_to_element(find_all(browser, ".chart")[0]).perform()
    assert re.fullmatch(r"120\.\d+ s to 120\.\d+ s, in evaluation: at most [\d.]+ GiB", text_of(browser, ".caption"))
    webdriver.ActionChains(browser).click_and_hold().move_by_offset(200, 0).release().perform()
    zoomed = [seconds(each) for each in axis(browser)]
    assert 120 < zoomed[0] < 121 < zoomed[-1] < 123
    named(browser, ".timeline button", "Whole run").click()
    assert axis(browser)[0] == "0 ms"


def test_a_band_and_a_leak_lead_to_their_lines(browser, tmp_path):
    show_stored_run(browser, tmp_path)
    chart = find_all(browser, ".chart")[0]
    webdriver.ActionChains(browser).move_to_element(chart).move_by_offset(0, 90).click().perform()
    assert frames(browser)[0] == "The peak, other 50.9 GiB" and len(find_all(browser, ".band")) == 2
    named(browser, ".event", "leak of").click()
    assert frames(browser)[0].startswith("What leaked") and "gather_logits evaluate.py:197" in frames(browser)
    assert "Drawn alone: leak of" in text_of(browser, ".caption")


def test_the_flame_graph_zooms_searches_and_inverts(browser, runs):
    show(browser, runs, "html", "short.json")
    line = named(browser, ".graph button", "job.py:4")
    assert line.size["width"] < find_all(browser, ".graph")[0].size["width"] * 0.7
    line.click()
    assert named(browser, ".graph button", "job.py:4").size["width"] == find_all(browser, ".graph")[0].size["width"]
    assert "job.py:7" not in frames(browser)
    assert re.fullmatch(r"250 MiB \([\d.]+%, in 5 blocks\) <module> /.*/job.py:4", text_of(browser, ".detail"))
    press(browser, Keys.ESCAPE)
    brief = frames(browser)
    named(browser, ".flame label", "Every library frame").click()
    assert "job.py:7" in brief and len(frames(browser)) > len(brief)
    find_all(browser, ".flame [type=search]")[0].send_keys("LOAD")
    assert text_of(browser, ".found") == "250 MiB under matching frames"
    assert text_of(browser, ".graph .match") == "load job.py:2"
    named(browser, ".flame label", "Innermost first").click()
    assert frames(browser)[2].startswith("_call jax.py")


def test_the_chart_works_by_keyboard(browser, tmp_path):
    show_stored_run(browser, tmp_path)
    while press(browser, Keys.TAB).get_attribute("class") != "chart":
        pass
    press(browser, Keys.END, *[Keys.ARROW_LEFT] * 54)
    assert text_of(browser, ".caption") == "122.71 s to 122.74 s, in evaluation: at most 53.9 GiB"
    assert legend(browser)["other"] == "25.4 GiB to 50.9 GiB"
    press(browser, "+")
    assert seconds(axis(browser)[0]) > 119
    press(browser, Keys.ESCAPE)
    assert axis(browser) == WORKING


def test_the_flame_graph_works_by_keyboard(browser, runs):
    show(browser, runs, "html", "failed.json")
    while not press(browser, Keys.TAB).text.startswith("The peak, in use"):
        pass
    assert press(browser, Keys.ARROW_DOWN, Keys.ARROW_DOWN, Keys.ARROW_RIGHT).text == "job.py:4"
    assert press(browser, Keys.ENTER).text == "job.py:4" and "job.py:7" not in frames(browser)


def test_two_runs_have_a_flame_graph_of_their_difference(browser, runs):
    show(browser, runs, "diff", "short.json", "failed.json")
    grown = (193 - 20) * 4
    assert {f"grew {grown} MiB", f"shrank {grown} MiB", "cache, holding no block"} <= set(frames(browser))
    assert "load" not in frames(browser) and len(find_all(browser, ".side .chart")) == 2


def test_roles_are_the_summarys_and_their_bands_stack_up_to_the_total(browser):
    job = roles_test.job("plain")
    show(browser, job.path.parent, "html", job.path.name)
    rows = re.findall(r"^  (\S.*?)  +([\d.]+ \w+) ", job.ask("summary").split("Which is\n")[1].split("\n\n")[0], re.M)
    assert len(rows) >= 5 and dict(rows).items() <= legend(browser).items()
    assert f"activations {dict(rows)['activations']}" in frames(browser)
    assert "To lower the peak by about" in text_of(browser, ".answer")
    tops = []
    for stacking in "By role", "By owner":
        named(browser, ".timeline button", stacking).click()
        tops.append(find_all(browser, ".band")[1].get_attribute("d"))
    assert tops == [find_all(browser, ".band.all")[0].get_attribute("d")] * 2


@pytest.mark.parametrize("name", ["leak", "spill", "failure"])
def test_every_view_of_a_real_gpus_report_has_the_summarys_figures(browser, tmp_path, name):
    unpack(name, tmp_path)
    show(browser, tmp_path, "html", "r.json")
    text = summary(tmp_path, "r.json")
    totals = re.search(r"GPU 0: (.+) at the peak and (.+) at exit", text).groups()
    table = text.split("Which is\n")[1].split("\n\n")[0]
    roles = re.findall(r"^  (\S.*?)  +([\d.]+ \w+) \D*([\d.]+ \w+)", table, re.M)
    assert len(roles) >= 5 and len(axis(browser)) == 5
    named(browser, ".flame label", "Caches").click()
    for column, moment in enumerate(["The peak", "At exit"]):
        named(browser, ".flame button", moment).send_keys(Keys.ENTER)
        assert frames(browser)[0] == f"{moment} {totals[column]}"
        assert {(row[0], row[column + 1]) for row in roles if row[column + 1] != "0 B"} <= legend(browser).items()
    named(browser, ".flame button", "The peak").click()
    assert f"parameters {next(row[1] for row in roles if row[0] == 'parameters')}" in frames(browser)
    findings = json.loads((tmp_path / "r.json").read_text())["findings"]
    assert findings and all(each["message"].splitlines()[0][1:] in text_of(browser, "body") for each in findings)


def test_it_fits_a_phone_and_its_tables_read_without_script(runs):
    if not shutil.which("chromedriver"):
        pytest.skip("chromedriver is not installed")
    unpack("failure", runs)
    with open_browser() as browser:
        for verb in ("diff", "short.json", "failed.json"), ("html", "failed.json"), ("html", "r.json"):
            show(browser, runs, *verb)
            load(browser, runs / "page.html", NARROW)
            check_readable(browser, ".answer p, .legend *, .tools > *, .detail, .owners :is(td, th), .chart text")
        show(browser, runs, "html", "short.json", "failed.json")
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
        browser.refresh()
        assert not find_all(browser, ".chart") and "job.py:7" in text_of(browser, ".process .owners")
