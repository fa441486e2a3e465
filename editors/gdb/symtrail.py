"""Async Rust in GDB 13 and later: `source symtrail.py`, and then `help async`.

GDB runs all scripts in one namespace, so the code is in the package beside this file.
"""

import importlib
import os
import sys

import gdb

if not hasattr(gdb.events, "free_objfile"):
    raise gdb.GdbError("symtrail needs GDB 13 or later")

sys.path.append(os.path.dirname(os.path.realpath(__file__)))
importlib.import_module("symtrail_gdb.commands").install()
