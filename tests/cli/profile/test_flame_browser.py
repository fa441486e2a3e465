"""The flame graph, clicked and searched in a real browser."""

import pytest

from support.browser import chromium
from support.profiles import Profile, example

pytestmark = pytest.mark.slow
ESCAPE = "\ue00c"  # as WebDriver spells the key


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield driver


class Graph:
    def __init__(self, browser, profile, folder):
        self.browser = browser
        browser.get(profile.save("svg", folder / "flame.svg").as_uri())

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector):
        return self.find(selector).get_property("textContent")

    def boxes(self, selector=""):
        """The first box of each name."""
        pairs = self.browser.execute_script(
            "return Array.from(document.querySelectorAll(arguments[0]),"
            " (box) => [box.previousSibling.textContent, box]).reverse()",
            f"#frames g{selector} rect",
        )
        return {title.split(": ")[0].split(" [")[0]: box for title, box in pairs}

    def share(self, name):
        boxes = self.boxes()
        width, whole = (float(boxes[key].get_attribute("width")) for key in (name, "all"))
        return pytest.approx(width / whole)

    def actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.browser, duration=0)

    def click(self, name):
        self.actions().click(self.boxes()[name]).perform()

    def press(self, keys):
        self.actions().send_keys(keys).perform()


@pytest.fixture
def graph(browser, tmp_path):
    return Graph(browser, example(), tmp_path)


def test_zoom(graph):
    assert graph.share("mix") == 0.5
    assert "tiny" not in graph.boxes()

    graph.click("<script>")
    assert set(graph.boxes()) == {"all", "app", "main", "<script>", "tiny"}
    assert (graph.share("<script>"), graph.share("tiny")) == (1, 0.01)
    assert "<script>" in graph.boxes()["<script>"].find_element("xpath", "../*[3]").text
    assert len(graph.browser.find_elements("css selector", "script")) == 1

    graph.click("app")
    assert graph.share("mix") == 5000 / 9000
    graph.find("#reset").click()
    assert graph.share("mix") == 0.5


@pytest.mark.parametrize(
    ("query", "names", "matched"),
    [
        ("PARSE", {"parse"}, "2,000 samples (20.00%)"),  # recursion counts once
        ("<script>", {"<script>"}, "100 samples (1.00%)"),
        ("^mix$|_read", {"mix", "vfs_read", "shmem_read"}, "6,900 samples (69.00%)"),
        ("[libz", {"[libz.so.1]"}, "2,900 samples (29.00%)"),  # not a valid pattern
        ("[libz.so.1]", {"[libz.so.1]"}, "2,900 samples (29.00%)"),  # one that matches too much
        ("tiny", set(), "1 sample (0.01%)"),  # too thin to be drawn
    ],
)
def test_search(graph, query, names, matched):
    graph.press("/" + query)
    assert set(graph.boxes(".match")) == names
    assert graph.text("#matched") == f"Matched {matched}"


def test_a_search_outlasts_a_zoom_until_escape(graph):
    graph.press("/tiny")
    graph.click("<script>")
    assert set(graph.boxes(".match")) == {"tiny"}
    graph.press(ESCAPE)
    assert (graph.boxes(".match"), graph.text("#matched"), graph.share("mix")) == ({}, "", 0.5)


def test_details(graph):
    graph.actions().move_to_element(graph.boxes()["copy_page"]).perform()
    expected = "copy_page [kernel, inlined]: 1,900 samples (19.00%), 1,900 in itself"
    assert graph.text("#details") == expected


def test_kinds_differ_without_colour(graph):
    def look(box):
        red, green, blue = map(int, box.value_of_css_property("fill")[4:-1].split(","))
        is_dark = 0.3 * red + 0.59 * green + 0.11 * blue < 128
        return is_dark, box.value_of_css_property("stroke-dasharray") != "none"

    boxes = graph.boxes()
    looks = [look(boxes[name]) for name in ("digest", "mix", "vfs_read", "copy_page")]
    assert looks == [(False, False), (False, True), (True, False), (True, True)]


def test_a_tall_graph_opens_at_its_root_with_the_controls_in_view(browser, tmp_path):
    profile = Profile()
    profile.stack(1, *[profile.location("f")] * 5000)
    graph = Graph(browser, profile, tmp_path)
    graph.click("app")
    graph.find("#reset").click()
    for element in (graph.boxes()["all"], graph.find("#search")):
        top = browser.execute_script("return arguments[0].getBoundingClientRect().top", element)
        assert 0 <= top < browser.execute_script("return innerHeight")


def test_no_samples(browser, tmp_path):
    assert set(Graph(browser, Profile(), tmp_path).boxes()) == {"all"}
