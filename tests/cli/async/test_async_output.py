"""The async views, on trees that the tests make up."""

import json
import random
import re
from collections import Counter
from dataclasses import dataclass, field

import pytest

from support.browser import chromium
from support.tools import BUILD, run

STATES = "pending unresumed suspended running returned panicked dropped corrupt".split()
TOKIO = "/home/me/.cargo/registry/src/index-0123/tokio-1.0.0/src/time/sleep.rs"
HOSTILE = '</script><img src=x onerror=alert(1)>"\\\x1b[2J'


@dataclass
class Node:
    name: str
    children: list = field(default_factory=list)
    state: str = "suspended"
    sync: bool = False
    file: str = "/src/app.rs"
    line: int = 1
    cid: int = 0
    polls: int | str = ""
    poll_ns: int = 0
    blocking: int = 0
    place: str = ""
    note: str = ""
    local: str = ""

    def lines(self, depth=0):
        edge = depth and (2 if self.sync else 1)
        numbers = [depth, int(self.sync), edge, STATES.index(self.state), self.line, self.cid]
        numbers += [self.polls, self.poll_ns, self.blocking]
        texts = [self.name, self.file, self.place, self.note, self.local]
        yield "\t".join(map(str, numbers + texts)) + "\n"
        for child in self.children:
            yield from child.lines(depth + 1)


def describe(roots, findings=(), target="process 7 (app)"):
    nodes = "".join(line for root in roots for line in root.lines())
    return nodes + "".join(f"!{finding}\n" for finding in findings) + f".{target}\n"


def write(description, *arguments):
    return run(BUILD / "tests/internal/write_async", *arguments, input=description).stdout


def server(clients=10_000):
    def client(number):
        sleep = Node("tokio::time::Sleep", state="pending", file=TOKIO, line=225)
        return Node("app::client", [sleep], line=30, cid=10 + number, polls=1 + number % 3)

    hash_ = Node("app::hash", sync=True, state="running", line=50)
    work = Node("app::work", [hash_], state="running", line=20, cid=2, polls=4)
    work.poll_ns, work.blocking = 120_000_000, 1
    idle = Node("app::idle", state="unresumed", line=40, note="never polled", local="n")
    main = Node("app::main", [work, idle], "running", line=10, cid=1, place="thread 7 (main)")
    return [main, *map(client, range(clients))]


def test_text():
    assert write(describe(server(), ["A finding."]), "text") == (
        "process 7 (app): 10,001 roots, 20,003 futures\n"
        "\n"
        "A finding.\n"
        "\n"
        "async app::main  running at /src/app.rs:10  CID 1, polls unknown  [thread 7 (main)]\n"
        "├─ async app::work  running at /src/app.rs:20  CID 2, 4 polls, 120 ms\n"
        "│  │    blocked the executor in 1 poll, for 120 ms\n"
        "│  └╌ sync app::hash  at /src/app.rs:50\n"
        "└─ async app::idle  unresumed at /src/app.rs:40\n"
        "        never polled\n"
        "        n: n = n\n"
        "\n"
        "10,000 × async app::client  suspended at /src/app.rs:30  CID 10…10009, 1 to 3 polls each\n"
        "└─ async tokio::time::Sleep  pending at tokio-1.0.0/src/time/sleep.rs:225\n"
    )


def wrapped():
    def library(name, *children, **more):
        return Node(name, list(children), state="pending", file=TOKIO, **more)

    handler = Node("app::handle", [library("db::Query", library("db::Row"))], line=5)
    layers = library("tower::Limit", library("tower::Trace", handler))
    odd = library("hyper::Idle", library("hyper::Odd", library("hyper::Io"), note="look"))
    return [odd, library("hyper::Connection", layers)]


def shown(option, roots):
    return re.findall(r"async (\S+)", write(describe(roots), "text", option))


def test_wrappers_of_libraries_are_folded():
    task = ["hyper::Connection", "app::handle", "db::Row"]
    assert shown("", wrapped()) == [*task, "hyper::Idle", "hyper::Odd", "hyper::Io"]
    assert len(shown("unfold", wrapped())) == 9


def test_a_filter_picks_tasks_and_unfolds_what_it_matches():
    assert (
        shown("?TRACE", wrapped()) == "hyper::Connection tower::Trace app::handle db::Row".split()
    )
    assert shown("?app.rs:5", wrapped()) == ["hyper::Connection", "app::handle", "db::Row"]
    assert 'filter: 0 of 2 roots mention "x"' in write(describe(wrapped()), "text", "?x")

    (root,) = json.loads(write(describe(wrapped()), "json", "?look"))["roots"]
    assert root["children"][0]["children"][0]["name"] == "hyper::Io"


def test_a_few_instances_stay_apart():
    assert write(describe(server(8)), "text").count("app::client") == 8
    assert write(describe(server(9)), "text").count("app::client") == 1
    assert write(describe(server(9)), "text", "each").count("app::client") == 9


def test_differing_details_are_marked_as_an_example():
    roots = [Node("task", note=f"holds lock {number}") for number in range(20)]
    assert "holds lock 0 (in the first of them)\n" in write(describe(roots), "text")
    assert "holds it\n" in write(describe([Node("task", note="holds it")] * 20), "text")


def random_node(rng, depth):
    children = [random_node(rng, depth - 1) for _ in range(rng.randrange(4) if depth else 0)]
    return Node(rng.choice("ab"), children, line=rng.choice([1, 1, 1, 2]))


@pytest.mark.parametrize("seed", range(5))
def test_json_lists_each_and_groups_lose_nothing(seed):
    def shape(node):
        return (node.name, node.line, sorted(map(shape, node.children)))

    def expand(nodes):
        shapes = [(node["name"], node["line"], expand(node["children"])) for node in nodes]
        counts = [node.get("count", 1) for node in nodes]
        if any("count" in node for node in nodes):
            assert max(Counter(map(repr, shapes)).values()) == 1
        return sorted(s for s, count in zip(shapes, counts, strict=True) for _ in range(count))

    rng = random.Random(seed)
    roots = [random_node(rng, 3) for _ in range(300)]
    for option in ("", "grouped"):
        snapshot = json.loads(write(describe(roots), "json", option))
        assert expand(snapshot["roots"]) == sorted(map(shape, roots))
        assert (len(snapshot["roots"]) < 300) == bool(option)


def test_json_keys():
    lines = write(describe(server(1)) + describe([]), "json").splitlines()
    first, second = map(json.loads, lines)
    assert (first["version"], second["roots"]) == (1, [])
    assert first["roots"][0]["children"][0]["children"] == [
        {"name": "app::hash", "kind": "sync", "edge": "call", "cid": None, "polls": None}
        | {"state": "running", "file": "/src/app.rs", "line": 50, "children": []}
    ]


def test_output_of_a_deep_tree_grows_in_step_with_it():
    description = "".join(next(Node("a").lines(depth)) for depth in range(20_000)) + ".\n"
    assert len(write(description, "text")) < 20_000 * 250
    assert write(description, "json").endswith("]}" * 20_001 + "\n")


def hostile():
    texts = dict.fromkeys(["name", "file", "place", "note", "local"], HOSTILE)
    return describe([Node(**texts)], [HOSTILE], HOSTILE)


def test_names_stay_text():
    assert "\x1b" not in write(hostile(), "text")
    assert "\x1b[2J" not in write(hostile(), "text", "colour")
    assert json.loads(write(hostile(), "json"))["roots"][0]["name"] == HOSTILE


@pytest.mark.slow
def test_page(tmp_path):
    page = tmp_path / "tree.html"
    page.write_text(write(hostile() + describe(wrapped()) + describe(server()), "html"))
    assert page.stat().st_size < 40_000

    def style(selector, part, name):
        script = "return getComputedStyle(document.querySelector(arguments[0]), arguments[1])"
        return browser.execute_script(f"{script}['{name}']", selector, part)

    def names():
        return [element.text for element in browser.find_elements("css selector", ".name")]

    with chromium() as browser:
        browser.get(page.as_uri())
        text = browser.find_element("id", "tree").text
        assert all(part in text for part in ("10,000 ×", "CID 2, 4 polls", "blocked the executor"))
        assert style("li.await", "::before", "borderBottomStyle") == "solid"
        assert style("li.call", "::before", "borderBottomStyle") == "dashed"
        for kind, strongest in (("async", 0), ("sync", 2)):
            colour = json.loads(
                style(f"li.{kind} > .row .name", None, "color")[3:].translate(
                    str.maketrans("()", "[]")
                )
            )
            assert max(colour) == colour[strongest]

        browser.find_element("css selector", ".fold").click()
        assert names() == ["app::main", "app::client", "tokio::time::Sleep"]
        browser.find_element("css selector", "input").send_keys("HASH")
        assert names() == ["app::main", "app::work", "app::hash", "app::idle"]
        assert [mark.text for mark in browser.find_elements("css selector", "mark")] == ["hash"]

        browser.find_element("css selector", "input").send_keys("\b" * 4)
        browser.find_element("css selector", "option").click()
        assert names()[0].startswith("</script><img")
        assert browser.find_elements("css selector", "img") == []

        browser.find_elements("css selector", "option")[1].click()
        assert names() == shown("", wrapped())
        browser.find_element("css selector", "input").send_keys("trace")
        assert names() == shown("?trace", wrapped())
        browser.find_element("css selector", "input").send_keys("\b" * 5)
        browser.find_element("css selector", ".unfold").click()
        assert names() == shown("unfold", wrapped())
