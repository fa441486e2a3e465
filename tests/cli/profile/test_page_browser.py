"""The profile's page, and the flame graph of a difference, in a real browser."""

import shutil

import pytest

from support.browser import chromium
from support.profiles import example, timed_example
from support.profiling import need_backend
from support.tools import PROGRAMS, need, run, symtrail

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield driver


class Page:
    def __init__(self, browser, folder, profile=None):
        self.browser = browser
        (folder / "wall.json").write_text(profile or timed_example())
        symtrail("profile", "-i", folder / "wall.json", "-o", folder / "wall.html")
        browser.get((folder / "wall.html").as_uri())

    def find(self, selector):
        """It first lets the page hear of a change of its URL."""
        self.browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
        return self.browser.find_element("css selector", selector)

    def frames(self):
        return self.find("#graph").find_elements("css selector", ".frame")

    def shares(self):
        """Of the first frame of each name, in percent of the width."""
        width = self.find("#graph").rect["width"]
        pairs = ((each.text.split("<")[0], each.rect["width"]) for each in self.frames()[::-1])
        return {name: round(100 * own / width) for name, own in pairs}

    def click(self, name):
        next(each for each in self.frames() if each.text.startswith(name)).click()

    def rows(self):
        rows = self.find("tbody").find_elements("css selector", "tr")
        return [[cell.text for cell in row.find_elements("css selector", "td")] for row in rows]


@pytest.fixture
def page(browser, tmp_path):
    return Page(browser, tmp_path)


def test_zoom_shows_a_long_name_in_full_and_is_kept_in_the_url(page):
    assert page.find("h1").text == "./app <b>"
    assert page.shares()["[blocked]"] == 30

    page.click("serve")
    zoomed = {"all": 100, "worker": 100, "serve": 100, "memcpy": 100, "[runnable]": 10}
    assert page.shares() == zoomed
    assert page.find("#name").text == "serve<" + "long, " * 60 + "</script>"
    assert page.find("#facts").text.startswith("10.00 s (50.0%)")

    page.browser.refresh()
    assert page.shares() == zoomed
    page.browser.back()
    assert page.shares()["main"] == 50


def test_switches(page):
    page.find("#inlines").click()
    page.find("#libraries").click()
    assert page.shares() == {
        **{"all": 100, "app": 50, "main": 50, "ask": 30, "[blocked]": 30, "digest": 20},
        **{"worker": 50, "serve": 50, "[runnable]": 5},
    }


def test_the_inverted_view_starts_at_the_leaves(page):
    page.find("#show-inverted").click()
    top = page.frames()[0].rect["y"]
    second = [each.text for each in page.frames() if 0 < each.rect["y"] - top < 30]
    assert second == ["memcpy", "[blocked]", "mix", "[runnable]"]
    page.click("mix")
    assert [each.text for each in page.frames()] == ["all", "mix", "digest", "main", "app"]


def test_tables_and_search(page):
    page.find("#show-functions").click()
    assert page.rows()[:2] == [
        ["50.0%", "10.00 s", "50.0%", "10.00 s", "memcpy", "libc.so.6"],
        ["30.0%", "6.00 s", "30.0%", "6.00 s", "pthread_mutex_lock", "libc.so.6"],
    ]
    page.find("#search").send_keys("MI")
    assert page.find("#matched").text == "Matched 20.0%"
    page.find("#show-lines").click()
    assert page.rows() == [["20.0%", "4.00 s", "mix.h:3", "mix"]]
    page.find("#search").send_keys("ssing")
    assert page.find("main").text == "Nothing to list."


def test_lines_have_their_text_while_the_source_is_the_compiled_one(browser, tmp_path):
    need_backend("perf")
    source = shutil.copy(PROGRAMS / "profiled.c", tmp_path)
    run(need("gcc"), "-g", "-O2", "-pthread", source, "-o", tmp_path / "app")
    live = tmp_path / "live.html"
    done = symtrail("profile", "-o", live, "-o-", "--format=json", tmp_path / "app", "execed", 100)
    assert "sink += i;" in live.read_text()

    page = Page(browser, tmp_path, done.stdout)
    page.find("#show-lines").click()
    lines = (PROGRAMS / "profiled.c").read_text().splitlines()
    own = [row[2:] for row in page.rows() if "profiled.c:" in row[2]]
    assert "sink += i;" in [text for _, _, text in own]
    for place, _, text in own:
        assert text == lines[int(place.rpartition(":")[2]) - 1].strip()

    again = ["profile", "-i", tmp_path / "wall.json", "--format=html"]
    assert '"lines":[]' in symtrail(*again, "--no-source").stdout
    (tmp_path / "profiled.c").write_text("\n".join(["", "", "", *lines]))
    assert '"lines":[]' in symtrail(*again).stdout


def test_a_thread_and_a_range_of_time(page):
    from selenium.webdriver import ActionChains

    page.find("#threads summary").click()
    page.find("#threads div div button").click()
    assert page.find("#threads summary").text == "Threads: 1 of 2"
    page.find("#threads summary").click()

    # Seconds 3 to 7 have one of `mix`, and three of the wait's six.
    timeline = page.find("#timeline")
    tenth = round(timeline.rect["width"] / 10)
    drag = ActionChains(page.browser, duration=0).move_to_element(timeline)
    drag.move_by_offset(-2 * tenth, 0).click_and_hold().move_by_offset(4 * tenth, 0)
    drag.release().perform()
    page.browser.refresh()
    assert (page.shares()["mix"], page.shares()["[blocked]"]) == (25, 75)
    assert "worker" not in page.shares()


def test_a_difference_is_coloured_and_says_both_times(browser, tmp_path):
    base = example()
    base.stacks[0][0] = 18_000
    flags = ["--diff", base.save("json", tmp_path / "base.json"), "-o", tmp_path / "change.svg"]
    symtrail("profile", "-i", example().save("json", tmp_path / "new.json"), *flags)
    browser.get((tmp_path / "change.svg").as_uri())
    fills = dict(
        browser.execute_script(
            "return Array.from(document.querySelectorAll('#frames rect'),"
            " (box) => [box.previousSibling.textContent, getComputedStyle(box).fill])"
        )
    )
    assert fills["mix: from 200.000 s to 50.000 s (-75.0%)"] == "rgb(111, 168, 224)"
    assert fills["vfs_read: from 19.000 s to 19.000 s (+0.0%)"] == "rgb(228, 226, 222)"
