"""Profiles that are made by hand, and written by tests/internal/write_profile.c."""

import json
import os

from support.tools import BUILD, run

NO_MAPPING = 2**32 - 1
KERNEL_TEXT = 0xFFFFFFFF81000000
WRITER = BUILD / "tests/internal/write_profile"


class Profile:
    def __init__(self, title="", unit="samples", period_ns=10_000_000, duration_ns=0, lost=0):
        self.head = [title, unit, period_ns, duration_ns, lost]
        self.mappings, self.locations, self.stacks = [], [], []

    def mapping(self, path, start=0x1000, end=2**40, offset=0, build_id=""):
        self.mappings.append([start, end, offset, path, build_id])
        return len(self.mappings) - 1

    def location(self, *frames, mapping=NO_MAPPING, kernel=False, address=None):
        """Each frame, innermost first, is a name or (name, file, line)."""
        address = address or (KERNEL_TEXT if kernel else 0x1000) + len(self.locations)
        fields = [mapping, address, int(kernel), len(frames)]
        for frame in frames:
            fields += frame if isinstance(frame, tuple) else (frame, "", 0)
        self.locations.append(fields)
        return len(self.locations) - 1

    def stack(self, count, *outermost_first, command="app", pid=7):
        self.stacks.append([count, pid, command, len(outermost_first), *outermost_first[::-1]])

    def encode(self):
        fields = list(self.head)
        for records in (self.mappings, self.locations, self.stacks):
            fields += [len(records), *(field for record in records for field in record)]
        return b"".join(os.fsencode(str(field)) + b"\0" for field in fields)

    def write(self, format):
        return run(WRITER, format, input=self.encode()).stdout

    def text(self, format):
        return self.write(format).decode()

    def save(self, format, path):
        path.write_bytes(self.write(format))
        return path


def example():
    """10,000 samples, with inlines, recursion, the kernel, no name and a very thin frame."""
    profile = Profile("./app --fast", duration_ns=50 * 10**9, lost=3)
    app = profile.mapping("/opt/app", build_id="ab12")
    library = profile.mapping("/lib/libz.so.1", start=2**41, end=2**42, offset=0x3000)
    main = profile.location(("main", "app.c", 10), mapping=app)
    mix = profile.location(("mix", "mix.h", 3), ("digest", "app.c", 20), mapping=app)
    parse = profile.location(("parse", "app.c", 30), mapping=app)
    parse_again = profile.location(("parse", "app.c", 31), mapping=app)
    script = profile.location(("<script>", "app.c", 40), mapping=app)
    tiny = profile.location(("tiny", "app.c", 50), mapping=app)
    unnamed = profile.location(mapping=library, address=2**41 + 5)
    read = profile.location("vfs_read", kernel=True)
    copy = profile.location("copy_page", "shmem_read", kernel=True)

    profile.stack(3000, main, mix)
    profile.stack(2000, main, mix)
    profile.stack(1500, main, parse, parse, parse_again)
    profile.stack(500, main, parse)
    profile.stack(1900, main, unnamed, read, copy)
    profile.stack(99, main, script)
    profile.stack(1, main, script, tiny)
    profile.stack(1000, main, unnamed, command="worker", pid=8)
    return profile


def timed_example():
    """JSON of ten seconds of wall time at 100 Hz, in which `worker` holds up `app` for a lock."""

    def location(number, module, *frames):
        frames = [{"function": name, "file": file, "line": line} for name, file, line in frames]
        return {"type": "location", "id": number, "module": module, "frames": frames}

    def place(tid, *outermost_first):
        name = {7: "app", 8: "worker"}[tid]
        thread = {"command": name, "process": "app", "pid": 7, "tid": tid}
        return {**thread, "locations": outermost_first[::-1]}

    def stack(state, start, seconds, where):
        first = start * 10**6
        times = {"times_us": [first], "counts": [100 * seconds]}
        if state == "running":
            times = {"times_us": list(range(first, first + seconds * 10**6, 10**4))}
        return {"type": "stack", "count": 100 * seconds, "state": state, **where, **times}

    head = {"type": "profile", "title": "./app <b>", "unit": "samples", "total": 2000, "wall": True}
    records = [
        {**head, "period_ns": 10**7, "duration_ns": 10**10},
        location(0, "/opt/app", ("main", "app.c", 10)),
        location(1, "/opt/app", ("mix", "mix.h", 3), ("digest", "app.c", 20)),
        location(2, "/opt/app", ("ask", "app.c", 30)),
        location(3, "/lib/libc.so.6", ("pthread_mutex_lock", None, 0)),
        location(4, "/opt/app", ("serve<" + "long, " * 60 + "</script>", "app.c", 40)),
        location(5, "/lib/libc.so.6", ("memcpy", "memcpy.S", 5)),
        location(6, "/opt/app", ("release", "app.c", 50)),
        stack("running", 0, 4, place(7, 0, 1)),
        stack("blocked", 4, 6, place(7, 0, 2, 3)),
        stack("running", 0, 9, place(8, 4, 5)),
        stack("runnable", 9, 1, place(8, 4, 5)),
        {"type": "wakeup", "waiter": {"count": 450, **place(7, 0, 2, 3)}, "waker": place(8, 6)},
    ]
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
