"""The page in headless Chromium. Skipped where there is none."""

import shutil
from contextlib import contextmanager
from datetime import datetime

import polars as pl
import pytest
from helpers import golden, long_frame, random_archive, random_arrays

import fmx

playwright = pytest.importorskip("playwright.sync_api")
pytest.importorskip("vl_convert")

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")

QUIET = [
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
FIGURES = ["models", "fan", "sizes", "forms", "horizons", "sweep", "pairs", "front"]
FIGURES += ["successive", "volatility"]
NAMES = ["</script><script>window.ran=1</script>", "[bold]x[/bold]", 'it\'s "<b>" \\', "模型 نموذج"]
NAMES += ["<!--<img src=x>", "__proto__", "constructor", "{{ 1 + 1 }}"]
MARKS = ".role-mark > path"


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def opened(browser, tmp_path):
    @contextmanager
    def open_page(report, width=1000, **context):
        """On leaving, nothing may have been logged, and nothing fetched but the page."""
        fmx.save_page(report, path := tmp_path / "report.html")
        page = browser.new_page(viewport={"width": width, "height": 800}, **context)
        logged, requests = [], []
        page.on("console", lambda message: logged.append(message.text))
        page.on("pageerror", lambda error: logged.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        waiting = page.locator("figure:has(.charts):not([data-drawn])")
        playwright.expect(waiting).to_have_count(0, timeout=30_000)
        for chart in page.locator(".charts > div").all():
            assert chart.locator(MARKS).count() and "NaN" not in chart.inner_html()
        assert page.evaluate("document.documentElement.scrollWidth") == width
        yield page
        page.close()
        assert logged == []
        assert requests == [path.as_uri()]

    return open_page


def choose(figure, chooser, option):
    before = figure.get_attribute("data-drawn")
    figure.locator("select").nth(chooser).select_option(index=option)
    playwright.expect(figure).not_to_have_attribute("data-drawn", before, timeout=30_000)


def marks(figure):
    return figure.locator(MARKS).evaluate_all(
        "all => all.map(p => ['d', 'transform', 'fill', 'stroke'].map(a => p.getAttribute(a)))"
    )


def test_every_chart_is_drawn_and_every_chooser_works(opened):
    path, options = golden("complete")
    with opened(fmx.report(path, eps=0.2, pool="none", **options)) as page:
        assert page.locator("[data-drawn]").evaluate_all("all => all.map(f => f.id)") == FIGURES
        assert page.locator("select:visible").count() == page.locator("select").count() == 9
        for figure in page.locator("figure").all():
            for number, chooser in enumerate(figure.locator("select").all()):
                before = marks(figure)
                choose(figure, number, 0 if chooser.evaluate("s => s.selectedIndex") else 1)
                assert marks(figure) != before
        front = page.locator("#front")
        # The overall front has no horizon of its own, so each chooser moves the other.
        assert front.locator(".shown").inner_text().startswith("All series, all horizons")
        choose(front, 1, 2)
        assert ", horizon 2: " in front.locator(".shown").inner_text()


def test_names_stay_text(opened):
    archive = random_archive(models=len(NAMES), series=1).with_columns(
        pl.col("model").replace({f"m{n}": name for n, name in enumerate(NAMES)}),
        series=pl.lit(NAMES[0]),
    )
    report = fmx.report(archive, eps=10)
    with opened(report, width=360) as page:
        assert page.evaluate("window.ran") is None
        assert page.locator("script").count() == 3 and not page.locator("img, b").count()
        assert report.facts["results"]["rashomon"].facts["best"] in page.inner_text("#answer")
        assert NAMES[0] in page.inner_text("#fan .shown")
        assert page.locator("#fan .mark-line > path").count() == len(NAMES) + 1
        assert page.locator(f"#pairs {MARKS}").count() == len(NAMES) * (len(NAMES) - 1)
        points = page.locator("#models .mark-symbol.role-mark > path")
        for point, name in zip(
            points.all(), report.facts["results"]["rashomon"].table()["model"], strict=True
        ):
            point.hover(force=True)
            playwright.expect(page.locator("#vg-tooltip-element")).to_contain_text(name)


def test_times_are_the_data_s_wherever_the_reader_is(opened):
    start = pl.lit(datetime(2024, 3, 4, 3)).dt.replace_time_zone("Asia/Tokyo")
    archive = random_archive(series=1, origins=2, horizons=3).with_columns(
        (start + pl.duration(hours=key)).alias(key) for key in ("origin", "time")
    )
    with opened(fmx.report(archive, eps=10), timezone_id="America/Los_Angeles") as page:
        ticks = page.locator("#fan .role-axis-label text").all_text_contents()
        assert "12:00" in ticks and all("05:00" <= t <= "16:00" for t in ticks if ":" in t)
        assert "Time (Asia/Tokyo)" in page.locator("#fan .charts").text_content()


@pytest.mark.parametrize(
    ("archive", "options"),
    [
        (long_frame(random_arrays()[0]), {}),
        (random_archive(models=1, origins=1, horizons=1), {}),
        (random_archive(origins=30), {"per_series": True, "eps": 0.2, "holdout": 0.3}),
        (
            random_archive().with_columns(
                pl.col("forecast") * pl.col("model").eq("m0").cast(int).mul(99).add(1)
            ),
            {},
        ),
    ],
    ids=["no truths", "one of each", "per series", "a wild model"],
)
def test_unusual_archives_draw_cleanly(opened, archive, options):
    with opened(fmx.report(archive, **options), width=360) as page:
        assert page.locator("[data-drawn]").count() >= 2
