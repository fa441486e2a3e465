"""What `async trace` says of time. A sleep is a lower bound, whatever the machine's load."""

import http.client
import json
import signal
import time
from collections import Counter, defaultdict
from contextlib import closing

import pytest

from support.browser import chromium
from support.futures import snapshot
from support.live import Talker
from support.rust import PROFILES, PROJECT, cargo_program, marked_lines, service_program
from support.tools import TIMEOUT, need, run, symtrail
from support.tracing import Tracer, code_of, named, own_counts, trace

MS = 1_000_000
MARKS = marked_lines("timed")


def timed(profile="debug"):
    need("cargo")
    return cargo_program("timed", profile)


def functions(result):
    return {it["name"].partition("::")[2]: it for it in result["summary"]["functions"]}


def await_at(function, line):
    (found,) = (it for it in function["awaits"] if it["line"] == line)
    return found


def ask(connection, path, body=None):
    connection.request("POST" if body else "GET", path, body)
    response = connection.getresponse()
    response.read()
    return response.status


@pytest.mark.slow
@pytest.mark.parametrize("profile", PROFILES)
def test_each_handler_of_a_server_is_counted(profile):
    need("cargo")
    with Talker(service_program("web", profile), "serve") as server:
        server.expected_status = -signal.SIGKILL
        port = int(server.child.stdout.readline().split()[1])
        try:
            with (
                Tracer("--pid", server.pid) as tracer,
                closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
            ):
                tracer.drain()
                for path in ["/fast"] * 100 + ["/count"] * 3 + ["/hog", "/wait", "/hits"]:
                    assert ask(connection, path) == 200
                assert [ask(connection, "/echo", body) for body in (b"a", b"\xff")] == [200, 400]
                result = tracer.last()
        finally:
            server.child.kill()

    found = functions(result)
    calls = {name: found[name]["calls"] for name in "fast count hog wait hits echo".split()}
    assert calls == {"fast": 100, "count": 3, "hog": 1, "wait": 1, "hits": 1, "echo": 1}
    assert found["fast"]["polls"] == 200 and found["fast"]["latencies"]["count"] == 100
    assert "large" not in found
    assert any(it.startswith("web::hog blocked the executor") for it in result["findings"])

    waits = await_at(found["wait"], marked_lines("web")["wait"])["waits"]
    assert found["wait"]["latencies"]["longest_ns"] >= max(waits["total_ns"], 800 * MS)
    assert found["wait"]["slowest_cid"] == named(result, "wait")[0]["cid"]


@pytest.mark.parametrize("level", ["s", "3"])
def test_an_inlined_handler_is_counted_exactly_or_not_at_all(tmp_path, level):
    source = tmp_path / "framework-1.0.0/lib.rs"  # the version makes it a library
    source.parent.mkdir()
    source.write_text((PROJECT / "src/framework.rs").read_text())
    rustc = [need("rustc"), "--edition=2021", "-g", f"-Copt-level={level}", "--out-dir", tmp_path]
    run(*rustc, "--crate-type=rlib", "--crate-name=framework", source)
    run(*rustc, "-L", tmp_path, "--extern=framework", PROJECT / "src/bin/traced_held.rs")

    (result,), said = trace(tmp_path / "traced_held")
    found = {name: (it["calls"], it["polls"]) for name, it in functions(result).items()}
    assert own_counts(said) == {"always": [12], "sometimes": [3], "at_once": [6], "repeated": [36]}
    assert found.pop("repeated", (36, 72)) == (36, 72)
    assert found == {"always": (12, 24), "sometimes": (3, 6), "at_once": (6, 6)}


@pytest.mark.parametrize("profile", PROFILES)
def test_a_wait_is_split_at_its_wake(profile):
    (result,), _ = trace("--wakes", timed(profile), "relay")
    found = functions(result)
    waits = await_at(found["consumer"], MARKS["consumer"])
    assert waits["woken_by"] == [{"name": "timed::producer", "count": waits["waits"]["count"]}]
    assert 1 <= waits["wake_to_poll"]["count"] == found["consumer"]["polls"] - 1
    assert 100 * MS <= waits["wake_to_poll"]["total_ns"] <= waits["waits"]["total_ns"]

    sleeps = await_at(found["producer"], MARKS["producer"])
    assert {it["name"] for it in sleeps["woken_by"]} == {"[outside any task]"}


def test_a_cancelled_wait_counts_and_has_no_latency():
    (result,), _ = trace(timed(), "relay")
    function = functions(result)["forgotten"]
    assert (function["calls"], function["dropped"], function["latencies"]["count"]) == (1, 1, 0)
    waits = await_at(function, MARKS["forgotten"])
    assert waits["waits"]["count"] >= 1 and "woken_by" not in waits


def test_a_wait_that_goes_on_is_in_the_summary():
    with Tracer("--", timed(), "crowd", 7, 0) as tracer:
        while functions(result := tracer.next()).get("idle", {}).get("polls") != 7 or any(
            node["state"] != "suspended" for node in named(result, "idle")
        ):
            pass
        assert await_at(functions(result)["idle"], MARKS["idle"])["still_waiting"] == 7
        tracer.last()


def test_the_table_has_the_figures_of_json():
    lines = symtrail("async", "trace", "--wakes", timed(), "relay").stdout.splitlines()
    (row,) = (n for n, line in enumerate(lines) if line.endswith("  timed::consumer"))
    assert lines[row].split()[0] == "1"
    assert lines[row + 1].endswith(f"timed.rs:{MARKS['consumer']}")
    assert lines[row + 2].endswith("from wake to poll")
    assert lines[row + 3].endswith("woken by timed::producer")


@pytest.mark.slow
def test_the_page_has_the_table(tmp_path):
    symtrail("async", "trace", "--format=html", "-o", tmp_path / "t.html", timed(), "relay")
    with chromium() as browser:
        browser.get((tmp_path / "t.html").as_uri())
        lines = browser.find_element("css selector", ".summary pre").text.splitlines()
    (row,) = (line for line in lines if line.endswith("  timed::producer"))
    assert lines[0].split()[:2] == ["calls", "polls"] and row.split()[0] == "1"


def test_the_timeline_nests_and_agrees_with_the_summary(tmp_path):
    (result,), _ = trace("--timeline", tmp_path / "t.json", timed(), "relay")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    polls = [it for it in events if it["ph"] == "X" and it["name"] != "wake"]
    assert Counter(it["name"] for it in polls) == {
        it["name"]: it["polls"] for it in result["summary"]["functions"]
    }

    assert [it["args"]["name"] for it in events if it["ph"] == "M"] == ["timed"]

    stacks = defaultdict(list)
    for event in sorted((it for it in events if it["ph"] in "be"), key=lambda it: it["ts"]):
        if event["ph"] == "b":
            stacks[event["id"]].append(event["name"])
        else:
            assert stacks[event["id"]].pop() == event["name"]
    assert len(stacks) > 3 and not any(stacks.values())
    assert f"await timed.rs:{MARKS['consumer']}" in {it["name"] for it in events}

    starts, ends = ({it["id"]: it["ts"] for it in events if it["ph"] == end} for end in "sf")
    assert starts and starts.keys() == ends.keys()
    assert all(starts[it] <= ends[it] in {poll["ts"] for poll in polls} for it in starts)


def test_a_timeline_that_cannot_be_written_fails(tmp_path):
    command = ["async", "trace", "--timeline"]
    assert "/dev/full" in symtrail(*command, "/dev/full", timed(), "relay", status=1).stderr
    same = [tmp_path / "t", "-o", tmp_path / "t"]
    assert "its own" in symtrail(*command, *same, timed(), "relay", status=2).stderr
    assert list(tmp_path.iterdir()) == []


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.slow
def test_a_hot_function_is_counted_and_blamed_without_its_returns():
    with Talker(timed("release"), "spin") as program:
        assert program.child.stdout.readline() == "ready\n"
        plain = code_of(program.pid)

        counts = []

        def count_probes():
            counts.append(sum(a != b for a, b in zip(plain, code_of(program.pid), strict=True)))
            return counts[-1]

        with Tracer("--pid", program.pid, interval=0.2) as tracer:
            at_first = count_probes()
            tracer.drain()
            wait_until(lambda: functions(tracer.latest()).get("spinner", {}).get("hot"))
            wait_until(lambda: count_probes() < at_first and counts[-5:] == [min(counts)] * 5)

            assert program.ask("") == "blocked"
            wait_until(lambda: count_probes() > min(counts))
            time.sleep(0.2)
            assert program.ask("") == "free"
            wait_until(lambda: "timed::spinner blocked" in str(tracer.latest()["findings"]))
            result = tracer.last()
    spinner, (node,) = functions(result)["spinner"], named(result, "spinner")
    assert spinner["polls"] > 0 and spinner["poll_times"]["median_ns"] is None
    assert node["longest_poll_ns"] >= 200 * MS and "poll_ns" not in node


@pytest.mark.parametrize("flags", [[], ["--time-all"]])
def test_the_polls_of_a_hot_function_stay_exact(flags):
    with Tracer(*flags, "--", timed("release"), "spin", interval=0.2) as tracer:
        while functions(tracer.next()).get("spinner", {}).get("polls", 0) < 8000:
            pass
        tracer.child.stdin.close()
        spinner = functions(json.loads(tracer.child.stdout.readlines()[-1]))["spinner"]
        assert [spinner["polls"]] == own_counts(tracer.errors())["spinner"]
    assert not (flags and spinner["hot"])


@pytest.mark.parametrize("heap_mib", [0, 200])
def test_a_copy_of_a_busy_process_has_every_task(heap_mib):
    """The larger one is copied in part."""
    with Talker(timed("release"), "crowd", 3000, heap_mib) as server:
        assert server.child.stdout.readline() == "ready\n"
        for _ in range(3):
            result = snapshot("--pid", server.pid)
            idle = named(result, "idle")
            assert len({node["address"] for node in idle}) == len(idle) == 3000
            assert len(named(result, "churn")) == 1
            assert "corrupt" not in {node["state"] for node in result["roots"]}
