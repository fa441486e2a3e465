"""make fuzz: python3 -m fuzz.run SECONDS [TARGET...]

Runs each target on the inputs that once broke it, and then fuzzes it for that much processor time.
"""

import hashlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from fuzz.seeds import FUZZER, ROOT, SEEDS

MOST_SEEDS = 400
LIMITS = ["-timeout=20", "-rss_limit_mb=3072", "-malloc_limit_mb=1024", "-close_fd_mask=3"]


def fuzz(target: str, seconds: int) -> bool:
    folder = FUZZER.parent / "targets" / target
    corpus, log = folder / "corpus", folder / "log"
    if not corpus.exists():
        seeds = list(islice(dict.fromkeys(SEEDS[target]()), MOST_SEEDS))
        if not seeds:
            print(f"{target}: the tests gave no seeds")
            return False
        corpus.mkdir(parents=True)
        for seed in seeds:
            (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)

    longest = max(path.stat().st_size for path in corpus.iterdir())
    command = [str(FUZZER), *LIMITS, f"-max_len={max(longest, 4096)}", "-print_final_stats=1"]
    command += [f"-artifact_prefix={folder}/", str(corpus)]
    command += map(str, ROOT.glob(f"fuzz/regressions/{target}"))
    environment = {**os.environ, "FUZZ_TARGET": target, "XDG_CACHE_HOME": str(folder / "cache")}

    spent, runs = 0.0, 0
    while spent < seconds * 0.99:  # on a busy machine, a round gets less than it asks for
        with log.open("w") as output:
            limit = f"-max_total_time={max(int(seconds - spent), 1)}"
            process = subprocess.Popen(
                [*command, limit], stderr=output, env=environment, cwd=folder
            )
        _, status, usage = os.wait4(process.pid, 0)
        spent += usage.ru_utime + usage.ru_stime
        text = log.read_text(errors="replace")
        if status != 0:
            print(f"{target}: FAILED after {spent:.0f} s; see {log}\n{text[-4000:]}", flush=True)
            return False
        runs += int(re.findall(r"number_of_executed_units: (\d+)", text)[-1])

    edges = re.findall(r" cov: (\d+)", text)[-1]
    print(f"{target}: {spent:.0f} s, {runs:,} inputs, {edges} edges, no fault", flush=True)
    return True


def main() -> None:
    seconds, targets = int(sys.argv[1]), sys.argv[2:] or list(SEEDS)
    if unknown := set(targets) - set(SEEDS):
        sys.exit(f"no such target: {', '.join(unknown)}; there are {', '.join(SEEDS)}")
    with ThreadPoolExecutor(int(os.environ.get("JOBS", "1"))) as pool:
        results = list(pool.map(lambda target: fuzz(target, seconds), targets))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
