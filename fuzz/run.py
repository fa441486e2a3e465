"""make fuzz: python3 -m fuzz.run SECONDS|brief [TARGET...]

Runs each target on the inputs that once broke it, and then fuzzes it: for that much processor time,
going on from the last run; or briefly, for a fixed number of inputs from fresh seeds.
"""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz import fixtures
from fuzz.seeds import FUZZER, ROOT, SEEDS, spread

MOST_SEEDS, MOST_BRIEF_SEEDS = 400, 40
BRIEF = ["-seed=1", "-runs=500", "-use_cmp=0"]  # what is compared includes addresses
FLAGS = ["-rss_limit_mb=3072", "-malloc_limit_mb=1024", "-close_fd_mask=3", "-reload=0"]
FLAGS += ["-entropic=0"]  # with so many edges, its bookkeeping takes a third of the time


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def folder_of(target: str) -> Path:
    folder = FUZZER.parent / "targets" / target
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def passes(target: str, words: Sequence[str], seconds: int = 0, **variables: str) -> bool:
    """Runs libFuzzer, until it ends or has had that much processor time."""
    folder = folder_of(target)
    command = [str(FUZZER), *FLAGS, "-print_final_stats=1", f"-artifact_prefix={folder}/", *words]
    variables |= {"FUZZ_TARGET": target, "XDG_CACHE_HOME": str(folder / "cache")}
    with (folder / "log").open("w") as log:
        environment = {**os.environ, **variables}
        process = subprocess.Popen(command, stderr=log, env=environment, cwd=fixtures.FOLDER)
    while seconds and process.poll() is None and processor_seconds(process.pid) < seconds:
        time.sleep(0.5)
    if seconds:
        process.send_signal(signal.SIGUSR1)
    if process.wait() != 0:
        text = (folder / "log").read_text(errors="replace")
        print(f"{target}: FAILED; see {folder}/log\n{text[-6000:]}", flush=True)
    return process.returncode == 0


def replay(target: str) -> bool:
    inputs = sorted(map(str, ROOT.glob(f"fuzz/regressions/{target}/*")))
    return not inputs or passes(target, inputs, FUZZ_EVERY_CHOICE="1")


def sow(target: str, corpus: Path, most: int) -> int:
    """Adds seeds to the corpus, and gives the size of the longest, or 0."""
    seeds = spread(list(dict.fromkeys(SEEDS[target]())), most)
    corpus.mkdir(exist_ok=True)
    for seed in seeds:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    return max(map(len, seeds), default=0)


def fuzz(target: str, seconds: int) -> bool:
    """With no seconds, briefly."""
    folder = folder_of(target)
    shutil.rmtree(folder / "brief", ignore_errors=True)
    corpus = folder / ("corpus" if seconds else "brief")
    longest = sow(target, corpus, MOST_SEEDS if seconds else MOST_BRIEF_SEEDS)
    if not longest:
        print(f"{target}: the tests gave no seeds", flush=True)
        return False

    words = [f"-max_len={max(longest, 4096)}", *([] if seconds else BRIEF), str(corpus)]
    if not (replay(target) and passes(target, words, seconds)):
        return False
    log = (folder / "log").read_text(errors="replace")
    runs, edges = re.findall(r"executed_units: (\d+)", log), re.findall(r" cov: (\d+)", log)
    print(f"{target}: {int(runs[-1]):,} inputs, {edges[-1]} edges, no fault", flush=True)
    return True


def main() -> None:
    seconds, targets = 0 if sys.argv[1] == "brief" else int(sys.argv[1]), sys.argv[2:] or [*SEEDS]
    if unknown := set(targets) - set(SEEDS):
        sys.exit(f"no such target: {', '.join(unknown)}; there are {', '.join(SEEDS)}")
    fixtures.lay_out()
    with ThreadPoolExecutor(int(os.environ.get("JOBS", "1"))) as pool:
        results = list(pool.map(lambda target: fuzz(target, seconds), targets))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
