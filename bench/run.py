"""Runs the benchmark's suites, and rewrites their sections of docs/performance.md.

usage: python3 -m bench.run [SUITE...]

A suite is a module in bench/suites with a TITLE, a PLACE that orders the sections, and a function
run() that returns its section: the method and the figures, as Markdown.
"""

import importlib
import os
import pkgutil
import re
import sys
from pathlib import Path

from bench import suites
from bench.harness import ROOT, Disagreement

PAGE = ROOT / "docs/performance.md"


def introduction() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = re.search(r'PRETTY_NAME="(.*)"', Path("/etc/os-release").read_text())
    return (
        "# Performance\n\n"
        "`make bench` writes this page; `make bench SUITES=lookup` rewrites one section. Each "
        "ratio is to a peer in the same run. A time is the median of up to 21 fresh processes, "
        "with the input in the page cache and the output discarded. A suite fails if our answers "
        "disagree with its peers'.\n\n"
        f"Hardware: {len(os.sched_getaffinity(0))} cores of {model[1] if model else 'a processor'},"
        f" {system[1] if system else 'Linux'}.\n"
    )


def main() -> None:
    known = {
        info.name: importlib.import_module(f"{suites.__name__}.{info.name}")
        for info in pkgutil.iter_modules(suites.__path__)
    }
    names = sorted(known, key=lambda name: int(known[name].PLACE))
    if unknown := set(sys.argv[1:]) - set(names):
        sys.exit(f"no suite {unknown.pop()}; there are {', '.join(names)}")

    for name in sys.argv[1:] or names:
        try:
            text = known[name].run().strip()
        except Disagreement as error:
            sys.exit(f"{name}: {error}")
        print(f"## {known[name].TITLE}\n\n{text}\n", flush=True)

        parts = re.split(r"^## (.*)\n", PAGE.read_text() if PAGE.exists() else "", flags=re.M)
        sections = {**dict(zip(parts[1::2], parts[2::2], strict=True)), known[name].TITLE: text}
        titles = [known[each].TITLE for each in names if known[each].TITLE in sections]
        body = "".join(f"\n## {title}\n\n{sections[title].strip()}\n" for title in titles)
        PAGE.write_text(introduction() + body)


if __name__ == "__main__":
    main()
