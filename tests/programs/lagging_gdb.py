#!/usr/bin/python3
"""gdb-multiarch as a busy machine may run it: its news of the target's state comes late."""

import subprocess
import sys
import time

with subprocess.Popen(["gdb-multiarch", *sys.argv[1:]], stdout=subprocess.PIPE) as gdb:
    assert gdb.stdout
    for line in gdb.stdout:
        if line.startswith((b"*running", b"*stopped")):
            time.sleep(0.1)
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
sys.exit(gdb.returncode)
