"""What a sample costs on a compiler, and on a program that switches all the time."""

import json
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from statistics import quantiles

from bench.harness import BUILD, SYMTRAIL, Command, environment, figure, output, table, tool
from bench.suites.profile import NOT_PERMITTED, is_permitted, ours, perf

TITLE = "Whole stacks and waits"
PLACE = 51

FREQUENCY = 999
PING_PONG = BUILD / "bench/ping_pong"
ROUNDS = 5
SLICES = 6

SOURCE = """
#include <iostream>
#include <map>
#include <regex>
int main(int, char **argv) {
    std::regex pattern(argv[1]);
    std::map<std::string, std::string> found;
    std::smatch match;
    for (std::string line; std::getline(std::cin, line);)
        if (std::regex_search(line, match, pattern))
            found[match[0]] = std::regex_replace(line, pattern, "x");
    std::cout << found.size();
}
"""
COSTS = re.compile(r"(\d+) bytes from the kernel, ([\d.]+) us to read, and (\d+) bytes of memory")


def our_costs(name: str, subject: Command, folder: Path, *flags: str) -> list[str]:
    result = folder / "costs.json"
    command: Command = [SYMTRAIL, "profile", "--costs", "--no-symbolize", "-o", result, *flags]
    done = subprocess.run(
        [*command, "--", *subject], env=environment(), capture_output=True, text=True, check=True
    )
    (sent, microseconds, memory), *_ = COSTS.findall(done.stderr)

    head, *objects = map(json.loads, result.read_text().splitlines())
    marks = {each["id"] for each in objects if each.get("symbol") == "[incomplete]"}
    stacks = [each for each in objects if each["type"] == "stack"]
    cut = sum(stack["count"] for stack in stacks if marks.intersection(stack["locations"]))
    whole = f"{1 - cut / head['total']:.1%}"
    return [name, whole, *(figure(float(each)) for each in (sent, microseconds, memory))]


def perfs_costs(name: str, subject: Command, folder: Path) -> list[str]:
    data = folder / "perf.data"
    output([*perf(data, FREQUENCY, "--call-graph=dwarf,32768"), *subject])
    script = output([tool("perf"), "script", "--no-inline", "-F", "ip,sym", "-i", data])
    samples = script.strip().split("\n\n")
    whole = sum(sample.endswith(" _start") for sample in samples) / len(samples)
    return [name, f"{whole:.1%}", figure(data.stat().st_size / len(samples)), "", ""]


def sample_costs(folder: Path) -> str:
    (folder / "a.cc").write_text(SOURCE)
    clang: Command = [tool("clang++"), "-O2", "-c", folder / "a.cc", "-o", folder / "a.o"]
    again: Command = ["sh", "-c", 'for i in 1 2 3 4; do "$@"; done', "sh", *clang]
    rows = [
        our_costs("`clang++ -O2`", clang, folder),
        our_costs("The same, `--backend perf`", clang, folder, "--backend=perf"),
        perfs_costs("The same, `perf record --call-graph dwarf,32768`", clang, folder),
        our_costs("`clang++ -O2` four times, at 9,999 Hz", again, folder, "-F9999"),
        our_costs("The ping-pong, at 9,999 Hz", [PING_PONG, "100"], folder, "-F9999"),
    ]
    header = ["A sample of", "Whole stacks", "Bytes sent", "Microseconds to read", "Bytes kept"]
    return table(header, rows)


def slowdowns(profilers: Mapping[str, Command]) -> str:
    prefixes: dict[str, Command] = {"alone": [], **profilers}
    slices: dict[str, list[float]] = {name: [] for name in prefixes}
    for _ in range(ROUNDS):
        for name, prefix in prefixes.items():
            slices[name] += map(float, output([*prefix, PING_PONG, str(SLICES)]).split())

    ms = {name: quantiles(values)[0] for name, values in slices.items()}
    rows = [[name, f"{ms[name] / ms['alone'] - 1:.1%}"] for name in profilers]
    return table(["Profiler", "Slowdown"], rows)


def switching(folder: Path) -> str:
    result = folder / "result"
    switches = ["-e", "cpu-clock", "-e", "context-switches/period=1/", "-g"]
    return slowdowns(
        {
            "symtrail": ours(result, FREQUENCY),
            "`perf record -g`": perf(result, FREQUENCY, "-g"),
            "symtrail `--wall`": ours(result, FREQUENCY, "--wall"),
            "`perf record -g`, also at each context switch": perf(result, FREQUENCY, *switches),
        }
    )


def run() -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not is_permitted(folder):
            return NOT_PERMITTED
        return (
            "What `--costs` reports, at 999 Hz unless a row says otherwise. Reading is all but the "
            "lookup of names: it includes opening files and compiling their unwind rules, which "
            "weigh less in a longer run. The bytes kept are the samples, their stacks and their "
            "locations, with the tables that find them and without names.\n\n"
            f"{sample_costs(folder)}\n\n"
            "How much longer `bench/ping_pong.c` takes, whose two processes switch all the time. "
            f"The profilers take turns. Each figure compares the lower quartile of "
            f"{ROUNDS * SLICES} slices of work with that of runs alone. perf only follows frame "
            "pointers here, which is its cheapest way.\n\n"
            f"{switching(folder)}\n"
        )
