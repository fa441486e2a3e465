"""The page of crashes, in a real browser."""

import random
import re

import pytest

from support import cores
from support import crash_logs as logs
from support.browser import chromium
from support.crash_logs import line_of
from support.tools import run, symtrail

pytestmark = pytest.mark.slow

HOSTILE = "<script>document.title='run'</script><!--"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return logs.build_program(tmp_path_factory.mktemp("app"))


@pytest.fixture(scope="module")
def crash(app):
    return logs.crash_of(app)


@pytest.fixture(scope="module")
def page(tmp_path_factory, app, crash):
    """Twelve crashes in the library, three failed assertions, and one with hostile names."""
    folder = tmp_path_factory.mktemp("in")
    aborted = logs.crash_of(app, "assert")
    texts = [logs.coretrace(aborted), logs.stackcore(aborted), aborted.backtrace]
    texts += [crash.backtrace, logs.coretrace(crash), logs.stackcore(crash)] * 4
    for number, text in enumerate(texts):
        (folder / f"log {number} #&").write_text(text)

    original, library = app.parent / "libvictim.so", app.parent.parent / "hostile.so"
    run("objcopy", "-g", f"--redefine-sym=store={HOSTILE}", original, library)
    text = logs.coretrace(crash).replace(str(original), str(library))
    (folder / "<script>").write_text(text.replace(str(app.parent), "/<script>"))
    (folder / "<b>empty").touch()
    path = app.with_name("crashes.html")
    symtrail("crash", folder, "-o", path, status=1)
    assert (
        path.read_text() == symtrail("crash", folder, "--format=html", "--jobs=1", status=1).stdout
    )
    return path


class Browser:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def open(self, path):
        self.driver.get("about:blank")
        self.driver.get(path.as_uri())

    def shown(self, selector):
        found = "return [...document.querySelectorAll(arguments[0])]"
        return self.run(f"{found}.filter((each) => each.checkVisibility())", selector)

    def texts(self, selector):
        return [each.get_property("textContent") for each in self.shown(selector)]

    def search(self, text):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        self.run(script, self.shown("#search")[0], text)
        return self.texts("h1")[0]

    def clipboard(self):
        """As a user gets at it: by pasting."""
        area = self.run("return document.body.appendChild(document.createElement('textarea'))")
        area.send_keys("\ue009v")
        return area.get_property("value")


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield Browser(driver)


def test_groups_and_hostile_names(browser, page):
    browser.open(page)
    assert browser.texts("h1") == ["16 crashes in 3 groups"]
    assert browser.texts(".group > summary .count") == ["12", "3", "1"]
    assert browser.texts(".group > summary .name")[2] == HOSTILE
    assert "<b>empty" in browser.texts(".failures")[0]
    assert "/<script>/app: not found" in browser.texts("#notes")[0]

    browser.shown(".thread > summary")[0].click()
    assert browser.shown(".frame") == []
    browser.shown(".more")[0].click()
    assert len(browser.shown(".crash > summary")) == 12

    browser.shown("#search")[0].send_keys("<SCRIPT>doc")
    assert browser.texts("h1") == ["1 of 16 crashes in 1 group"]
    assert HOSTILE in browser.texts(".match")[0]
    assert browser.driver.title == "Crashes"
    assert browser.run("return performance.getEntriesByType('resource')") == []


def test_the_place_of_death_is_below_the_handler(browser, page, crash, tmp_path):
    browser.open(page)
    (death,) = browser.texts(".death")
    assert re.fullmatch(
        rf"#2  poke at \S+victim.c:{line_of('poke')}:\d+ libvictim.so {crash.pcs[0]:#x}", death
    )
    assert re.fullmatch(rf" +{line_of('poke')} \| \*place = 7;.*", browser.texts(".source")[0])
    browser.driver.save_screenshot(str(tmp_path / "page.png"))


def test_a_stack_copies_cleanly(browser, page, crash):
    browser.open(page)
    lines = browser.texts(".line")
    addresses = re.findall(r"\[(0x\w+)\]", crash.backtrace)
    assert [line.split()[-1] for line in lines if line.startswith("#")] == addresses

    browser.shown(".actions button")[0].click()
    assert browser.texts(".actions button") == ["Copied"]
    title, thread, *copied = browser.clipboard().splitlines()
    assert "log 3 #&" in title and thread.startswith("Thread crashed") and copied == lines

    browser.run("getSelection().selectAllChildren(arguments[0])", browser.shown(".stack")[0])
    assert browser.run("return getSelection().toString()").splitlines() == lines


def test_a_link_leads_to_its_stack(browser, page):
    browser.open(page)
    browser.search("log 5 idle")
    address = browser.shown(".actions a")[-1].get_property("href")
    browser.driver.get("about:blank")
    browser.driver.get(address)
    assert browser.texts("h1") == ["1 of 16 crashes in 1 group"]
    assert "idle one" in browser.texts(".thread[open] > summary")[0]

    browser.shown("main > p > a")[0].click()
    browser.driver.execute_async_script("setTimeout(arguments[0])")
    assert browser.texts("h1") == ["16 crashes in 3 groups"]


def test_search_finds_all_that_is_on_screen(browser, page):
    browser.open(page)
    (place,) = browser.texts(".crash[open] > summary > :first-child")
    selector = (
        ".crash[open] > summary, .thread > summary, .line, .group[open] > summary > :not(.count)"
    )
    for text in {*browser.texts(selector), "died here"} - set(
        browser.texts(".group > summary .cause")
    ):
        browser.search(text)
        assert place in browser.texts(".crash > summary > :first-child"), text

    assert browser.search("nowhere at all") == "0 of 16 crashes in 0 groups"
    assert browser.texts("main, #notes") == ["No crash has \u201cnowhere at all\u201d."]


def test_a_core_has_its_cause_findings_and_arguments(browser, tmp_path):
    program = cores.build(tmp_path, "-O0", compiler="g++", source="why/causes.cc")
    core = cores.make_core(program, "deadlock")
    crash, _ = cores.report(core)
    symtrail("crash", core, "-o", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    browser.run("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    browser.driver.save_screenshot(str(tmp_path / "core.png"))

    assert browser.texts(".finding") == crash["findings"] != []
    assert any("held by thread" in text for text in browser.texts(".thread > summary"))
    shown = " ".join(browser.texts(".values"))
    arguments = [a for t in crash["threads"] for e in t["stack"] for a in e.get("arguments", [])]
    assert arguments and all(f"{each['name']}={each['value']}" in shown for each in arguments)


def test_a_narrow_screen(browser, page, tmp_path):
    size = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
    browser.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.open(page)
    browser.driver.save_screenshot(str(tmp_path / "narrow.png"))
    width = browser.run("return document.documentElement.scrollWidth")
    line_width = browser.shown(".death")[0].size["width"]
    browser.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert width == 360 and line_width >= 320


def test_a_hundred_thousand_crashes(browser, app, crash, tmp_path):
    generator = random.Random(1)
    frames = re.findall(r"(.*)\[0x(\w+)\]", crash.backtrace)[2:]
    with open(tmp_path / "log", "w") as log:
        for _ in range(100_000):
            shift = generator.getrandbits(20) << 12
            text = "".join(f"{start}[{int(pc, 16) + shift:#x}]\n" for start, pc in frames)
            log.write(text)
    symtrail("crash", tmp_path / "log", "-o", tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 20e6

    browser.open(tmp_path / "page.html")
    assert browser.texts("h1") == ["100,000 crashes in 1 group"]
    assert re.match(r"[12] of 100,000", browser.search(hex(crash.pcs[0] + shift)))
