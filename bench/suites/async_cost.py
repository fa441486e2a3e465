"""What a running server pays for a snapshot, and for being traced."""

import http.client
import json
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

from bench.harness import (
    SYMTRAIL,
    Command,
    Disagreement,
    environment,
    figure,
    output,
    rust_program,
    table,
)

TITLE = "What async tools cost a server"
PLACE = 76

TASKS = 30_000
HEAPS_MIB = (0, 2048)
SNAPSHOTS = 5

TRACERS: dict[str, list[str]] = {
    "Default": [],
    "`--time-all`": ["--time-all"],
    "`--wakes`": ["--wakes"],
}
ROUNDS = 15
BATCH = 500
WARM_UP_SECONDS = 1.5


@contextmanager
def started(command: Command) -> Iterator[subprocess.Popen[str]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment()) as child:
        try:
            yield child
        finally:
            child.kill()


def answer(child: subprocess.Popen[str], question: str = "") -> str:
    assert child.stdin and child.stdout
    child.stdin.write(question)
    child.stdin.flush()
    return str(child.stdout.readline())


def stops(heap_mib: int) -> list[str]:
    program = rust_program("cargo_program('timed', 'release')")
    with started([program, "crowd", str(TASKS), str(heap_mib)]) as server:
        answer(server)
        stop_ms, total_ms = [], []
        for _ in range(SNAPSHOTS):
            answer(server, "\n")
            start = time.monotonic()
            text = output([SYMTRAIL, "async", "tree", "--pid", str(server.pid)])
            total_ms.append((time.monotonic() - start) * 1000)
            stop_ms.append(int(answer(server, "\n")) / 1000)
            if f"{TASKS:,} × async timed::idle" not in text:
                raise Disagreement("a snapshot lacks some of the tasks")
    figures = (median(stop_ms), max(stop_ms), median(total_ms))
    return [f"{heap_mib:,}", *map(figure, figures)]


class Server:
    """The axum server of the tests, with one connection to it."""

    def __init__(self, stack: ExitStack, program: Path) -> None:
        self.child = stack.enter_context(started([program, "serve"]))
        port = int(answer(self.child).split()[1])
        self.connection = stack.enter_context(
            closing(http.client.HTTPConnection("127.0.0.1", port))
        )
        self.requests = 0

    def processor_ns(self) -> int:
        threads = Path(f"/proc/{self.child.pid}/task").iterdir()
        return sum(int((it / "schedstat").read_text().split()[0]) for it in threads)

    def microseconds(self) -> float:
        """Of processor time, for each request of one batch."""
        before = self.processor_ns()
        for _ in range(BATCH):
            self.connection.request("GET", "/fast")
            self.connection.getresponse().read()
        self.requests += BATCH
        return (self.processor_ns() - before) / BATCH / 1000


def code_of(server: Server) -> bytes:
    """It changes once probes are set."""
    program = str(Path(f"/proc/{server.child.pid}/exe").readlink())
    lines = Path(f"/proc/{server.child.pid}/maps").read_text().splitlines()
    (span,) = (line.split()[0] for line in lines if " r-xp " in line and line.endswith(program))
    start, end = (int(number, 16) for number in span.split("-"))
    with open(f"/proc/{server.child.pid}/mem", "rb", buffering=0) as memory:
        memory.seek(start)
        return memory.read(end - start)


def trace(program: Path, name: str, folder: Path) -> list[str] | None:
    """The two servers take turns, so that noise falls on both alike."""
    result = folder / "result.json"
    with ExitStack() as stack:
        plain, traced = Server(stack, program), Server(stack, program)
        command: Command = [SYMTRAIL, "async", "trace", "--pid", str(traced.child.pid)]
        before = code_of(traced)
        tracer = stack.enter_context(started([*command, "-o", result, *TRACERS[name]]))
        while code_of(traced) == before:
            if tracer.poll() is not None:
                return None
            time.sleep(0.05)
        time.sleep(0.5)

        warm = time.monotonic() + WARM_UP_SECONDS
        while time.monotonic() < warm:
            plain.microseconds()
            traced.microseconds()
        rounds = [(plain.microseconds(), traced.microseconds()) for _ in range(ROUNDS)]
        tracer.send_signal(signal.SIGINT)
        tracer.wait()

    functions = json.loads(result.read_text())["summary"]["functions"]
    counts = [(it["calls"], it["polls"]) for it in functions if it["name"] == "web::fast"]
    if counts != [(traced.requests, 2 * traced.requests)]:
        raise Disagreement(f"{traced.requests} requests were counted as {counts}")
    alone, with_us = (median(costs) for costs in zip(*rounds, strict=True))
    added = median(ours / theirs - 1 for theirs, ours in rounds)
    return [name, figure(alone), figure(with_us), f"{added:.0%}"]


def run() -> str:
    text = (
        f"`async tree --pid` on a release build with {TASKS:,} sleeping tokio tasks, while "
        "thousands of others start and end each second. Each task owns an equal part of the heap. "
        "The stop is the longest gap that a thread of the process sees between sleeps of 1 ms.\n\n"
        + table(
            ["Heap, MiB", "Stop, ms", "Longest stop, ms", "Whole snapshot, ms"],
            map(stops, HEAPS_MIB),
        )
    )

    program = rust_program("service_program('web', 'release')")
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for name in TRACERS if (row := trace(program, name, Path(folder)))]
    if not rows:
        return f"{text}\n\nTracing was not measured: it needs CAP_BPF and CAP_PERFMON."
    return (
        f"{text}\n\nThe processor time of a release axum server, kernel included, for each request "
        "over one loopback connection. The handler does nothing but yield once, and its calls and "
        "polls must be counted exactly. With default settings it is hot after half a second, and "
        "has only its entries probed from then on; until then it costs as much as with "
        "`--time-all`. symtrail's own time is left out.\n\n"
        + table(["`async trace`", "Untraced, µs", "Traced, µs", "Added"], rows)
    )
