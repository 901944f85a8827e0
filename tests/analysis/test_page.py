"""report.html in a real browser."""

import os
import shutil

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --proxy-server=127.0.0.1:9 --window-size=1100,900"""
HOSTILE = ["<script>document.title='run'</script>", r"$\bad{$", '"><img src=x>', "猫 \x1b[31m"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on PATH, which .ci/run installs")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in [*FLAGS.split(), *as_root, f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]:
        options.add_argument(flag)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SE_OFFLINE", "true")
        patch.setenv("SE_AVOID_STATS", "true")
        patch.setenv("NO_PROXY", "127.0.0.1,localhost")  # Selenium calls its driver localhost.
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
            yield chrome


@pytest.fixture
def visit(browser, report, tmp_path):
    """Opens a copy of the report on `tmp_path`, alone in a folder. Returns a finder of texts."""

    def open_page():
        report(tmp_path)
        (tmp_path / "alone").mkdir()
        browser.get((tmp_path / "report.html").rename(tmp_path / "alone/report.html").as_uri())
        assert browser.get_log("browser") == []  # A blocked script or request would be here.
        assert browser.execute_script("return document.body.scrollWidth <= innerWidth")
        assert all(svg.size["height"] > 30 for svg in browser.find_elements(By.TAG_NAME, "svg"))
        return lambda selector: browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    return open_page


def test_one_trial(write_trial, visit, tmp_path):
    write_trial(tmp_path / "0", 0.9)
    texts = visit()
    assert texts("h1") == ["One config, with 90.00% validation accuracy."]
    assert texts("h2") == ["Ranking", "Learning curves", "A closer look", "What to run next"]


def test_24_trials_with_hostile_text(write_trial, visit, browser, tmp_path):
    for number in range(24):
        settings = {"model.note": HOSTILE[number // 6], "optimizer.lr": 0.1 + number % 2}
        accuracy = 0.95 - number // 6 / 10 - number % 6 / 1000
        write_trial(tmp_path / str(number), accuracy, number % 6 // 2, settings, classes=HOSTILE)
    texts = visit()
    assert texts(".settings code") == [f"model.note={HOSTILE[0]}", "optimizer.lr=0.1"]
    assert texts(".verdict")[0] == "best"
    assert texts("script, img") == []
    assert browser.title.endswith("warpsweep report")
    assert {HOSTILE[1], HOSTILE[2], r"猫 \x1b[31m"} <= set(texts(".confusion text"))
    assert {"94.80%", "64.70%"} <= set(texts(".heatmap text"))
    assert len(texts(".mistakes image")) == 7
    assert len(texts(".filters image")) == 2
    assert {"Training accuracy", "Validation loss"} <= set(texts(".curves text"))


def test_a_search_of_1000_trials_on_100_classes(write_trial, visit, browser, tmp_path):
    rng, classes = np.random.default_rng(0), [f"class {n}" for n in range(100)]
    for number, (power, dropout) in enumerate(rng.uniform((-4, 0), (0, 0.5), (1000, 2)).tolist()):
        settings = {"optimizer.lr": 10**power, "model.dropout": dropout}
        outcome = (
            "pruned" if number % 4 else 0.9 - abs(power + 2) / 10 if power < -0.2 else "diverged"
        )
        write_trial(tmp_path / str(number), outcome, 0, settings, classes)
    texts = visit()
    assert "1,000 trials" in texts("header")[0]
    assert texts(".effects td")[0] == "optimizer.lr"
    last_row = browser.find_elements(By.CSS_SELECTOR, ".ranking tr:last-child")[-1]
    assert not last_row.is_displayed()
    browser.find_element(By.TAG_NAME, "summary").click()
    assert last_row.text.startswith("1000 ")
    assert texts(".confusion text").count("class 99") == 2
