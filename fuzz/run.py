"""make fuzz: python3 -m fuzz.run SECONDS|brief [TARGET...]

Runs each target on its files in fuzz/inputs, and then fuzzes it: for that much processor time,
going on from the last run; or briefly, with the same inputs each time.
"""

import hashlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

from fuzz import fixtures
from fuzz.seeds import FUZZER, ROOT, SEEDS, WRITTEN, spread

MOST_SEEDS, MOST_BRIEF_SEEDS = 400, 16
BRIEF = ["-seed=1", "-runs=2000", "-use_cmp=0", "-keep_seed=1"]
FLAGS = ["-rss_limit_mb=3072", "-malloc_limit_mb=1024", "-close_fd_mask=3", "-reload=0"]
FLAGS += ["-entropic=0"]  # with so many edges, its bookkeeping takes a third of the time
FLAGS += ["-detect_leaks=0"]  # each input that fills a cache would start a search; see main.c


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def folder_of(target: str) -> Path:
    folder = FUZZER.parent / "targets" / target
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def passes(target: str, words: list[str], seconds: int, home: Path, **variables: str) -> bool:
    """Runs libFuzzer, until it ends or has had that much processor time."""
    folder = folder_of(target)
    command = [str(FUZZER), *FLAGS, "-print_final_stats=1", f"-artifact_prefix={folder}/", *words]
    variables |= {"FUZZ_TARGET": target, "XDG_CACHE_HOME": str(folder / "cache")}
    variables |= {"UBSAN_OPTIONS": "print_stacktrace=1"}
    variables |= {"ASAN_OPTIONS": "quarantine_size_mb=32"}  # more than one input frees
    with (folder / "log").open("w") as log:
        environment = {**os.environ, **variables}
        process = subprocess.Popen(command, stderr=log, env=environment, cwd=home)
    while seconds and process.poll() is None and processor_seconds(process.pid) < seconds:
        time.sleep(0.5)
    if seconds:
        process.send_signal(signal.SIGUSR1)
    if process.wait() != 0:
        text = (folder / "log").read_text(errors="replace")
        print(f"{target}: FAILED; see {folder}/log\n{text[-6000:]}")
    return process.returncode == 0


def kept_inputs(target: str) -> list[str]:
    return sorted(map(str, ROOT.glob(f"fuzz/inputs/{target}/*")))


def sow(seeds: Iterable[bytes], corpus: Path, most: int) -> list[str]:
    corpus.mkdir(exist_ok=True)
    paths = []
    for seed in spread(list(dict.fromkeys(seeds)), most):
        paths.append(corpus / hashlib.sha1(seed).hexdigest())
        paths[-1].write_bytes(seed)
    return list(map(str, paths))


def replay(target: str, inputs: list[str]) -> bool:
    return not inputs or passes(target, inputs, 0, fixtures.FOLDER, FUZZ_EVERY_CHOICE="1")


def length_flag(inputs: list[str]) -> str:
    return f"-max_len={max([4096, *map(os.path.getsize, inputs)])}"


def fuzz(target: str, seconds: int) -> bool:
    folder, kept = folder_of(target), kept_inputs(target)
    seeds = sow(SEEDS[target](), folder / "corpus", MOST_SEEDS)
    words = [length_flag(kept + seeds), str(folder / "corpus")]
    words += map(str, ROOT.glob(f"fuzz/inputs/{target}"))
    if not (replay(target, kept) and passes(target, words, seconds, fixtures.FOLDER)):
        return False
    log = (folder / "log").read_text(errors="replace")
    runs, edges = re.findall(r"executed_units: (\d+)", log), re.findall(r" cov: (\d+)", log)
    print(f"{target}: {int(runs[-1]):,} inputs, {max(map(int, edges), default=0)} edges, no fault")
    return True


def fuzz_briefly(target: str) -> bool:
    """Recorded seeds and fixtures differ from run to run, so no changed input depends on them."""
    kept = kept_inputs(target)
    seeds = sow(SEEDS[target](), folder_of(target) / "seeds", MOST_BRIEF_SEEDS)
    if not seeds:
        print(f"{target}: the tests gave no seeds")
        return False
    fixed, empty = kept + (seeds if target in WRITTEN else []), fixtures.FOLDER / "empty"
    words = [*BRIEF, length_flag(fixed), f"-seed_inputs={','.join(fixed)}"]
    if not replay(target, kept + seeds):
        return False
    if fixed and not passes(target, words, 0, empty, FUZZ_BLIND="1"):
        return False
    print(f"{target}: no fault")
    return True


def main() -> None:
    seconds, targets = sys.argv[1], sys.argv[2:] or list(SEEDS)
    if unknown := set(targets) - set(SEEDS):
        sys.exit(f"no such target: {', '.join(unknown)}; there are {', '.join(SEEDS)}")
    fixtures.lay_out()
    with ThreadPoolExecutor(int(os.environ.get("JOBS", "1"))) as pool:
        if seconds == "brief":
            results = list(pool.map(fuzz_briefly, targets))
        else:
            results = list(pool.map(fuzz, targets, repeat(int(seconds))))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
