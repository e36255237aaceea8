"""The page, in a real browser with no network."""

import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from metasense.report import write_report

from streams import falling_expert

pytestmark = pytest.mark.slow
NAMES = {"steady": "<script>document.title='run'</script>", "falling": '"><img src=x> $a$ 模型\x07'}


@pytest.fixture(scope="module")
def opened():
    if not (program := next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)):
        pytest.skip("needs chromium or google-chrome on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=quiet)

        def open_page(path, width):
            page, asked = (
                browser.new_page(offline=True, viewport={"width": width, "height": 800}),
                [],
            )
            page.on("request", lambda request: asked.append(request.url))
            page.goto(path.as_uri())
            assert [url for url in asked if not url.startswith("data:")] == [path.as_uri()]
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page

        yield open_page


@pytest.mark.parametrize("width", [400, 1200])
def test_two_experts_with_markup_in_their_names(opened, tmp_path, width):
    trials = falling_expert(400, at=200).replace({"expert": NAMES})
    trials.loc[7, "confidence"] = None
    write_report(trials, tmp_path / "r.html", costs=dict(zip(NAMES.values(), [5, 1], strict=True)))
    page = opened(tmp_path / "r.html", width)
    assert page.locator("script").count() == 0
    assert page.locator("dd strong").first.inner_text() == f"{NAMES['steady']}."
    assert "1 of 800 rows" in page.locator(".notes").inner_text()
    page.get_by_text("See why.").click()
    assert -1 < page.get_by_text("What should you do?").bounding_box()["y"] < 800
    assert page.evaluate("[...document.images].map(image => image.alt)") == [
        *("Accuracy and self-knowledge", "Reliability", "Type-2 ROC", "Risk and coverage"),
        *("meta-d′ over time", "Who was chosen when", "Accuracy and cost"),
    ]


def test_two_hundred_subjects_take_little_more_room_than_two(opened, tmp_path):
    pairs = (falling_expert(120, at=120, seed=seed) for seed in range(100))
    trials = pd.concat(rows.assign(expert=rows["expert"] + str(n)) for n, rows in enumerate(pairs))
    write_report(trials, tmp_path / "r.html")
    page = opened(tmp_path / "r.html", 1200)
    assert page.locator("table").first.locator("tbody tr").count() == 200
    assert page.locator(".findings").bounding_box()["height"] < 700
    assert page.evaluate("document.documentElement.scrollHeight") < 7500
