"""The GDB script, the packaged extension and its adapter, as their users drive them."""

import contextlib
import functools
import json
import os
import queue
import re
import subprocess
import threading
import zipfile

from support.tools import BUILD, ROOT, SYMTRAIL, TIMEOUT, need, package, run
from support.tracing import walk

SCRIPT = ROOT / "editors/gdb/symtrail.py"
LAGGING_GDB = ROOT / "tests/programs/lagging_gdb.py"
TREE = "async tree --format json"

# A whitelist for the example kernel. It is short, as each poll costs GDB some twenty packets.
ROOTS_AND_READERS = """async kernel::process::run_process
async numbers::reader
async words::reader
"""


def gdb(program, *commands, name="gdb", errors=False, before=()):
    """What a batch of commands prints. Unless `errors` are expected, any of ours fails the test."""
    flags = ["-nx", "-batch", "-iex", "set auto-load off"]
    commands = (*before, f"source {SCRIPT}", *commands)
    flags += [word for command in commands for word in ("-ex", command)]
    env = os.environ | {"SYMTRAIL": str(SYMTRAIL)}
    debugger = os.environ.get("SYMTRAIL_TEST_GDB") or need(name)
    done = run(debugger, *flags, *([program] if program else []), env=env, status=None)
    assert not re.search(
        r"Python Exception|Traceback|internal-error|Fatal signal|Sanitizer", done.stderr
    ), done
    assert errors or (done.returncode == 0 and "symtrail:" not in done.stderr), done
    return done


def debug_kernel(system, address, *commands, **options):
    connect = [f"target remote {address}", f"async exe {' '.join(map(str, system.programs))}"]
    return gdb(system.kernel, *connect, *commands, name="gdb-multiarch", **options).stdout


def trees(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith('{"version"')]


def named(tree, name):
    return [node for node in walk(tree["roots"]) if node["name"] == name]


def live(tree, name):
    """The one node of that name that has not finished."""
    (node,) = (it for it in named(tree, name) if it["state"] not in ("returned", "dropped"))
    return node


@functools.cache
def vsix():
    path = BUILD / "symtrail.vsix"
    run(ROOT / "scripts/vscode-extension", "package", path)
    return path


def code_server():
    """The folder with code-server and the Node that it runs on."""
    return package("conda", "code-server")


class Adapter:
    """A client of the Debug Adapter Protocol."""

    def __init__(self, process):
        self.process = process
        self.is_connected = True
        self.sent = 0
        self.unread = []
        self.output = ""
        self.messages = queue.Queue()
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self):
        while header := self.process.stdout.readline():
            self.process.stdout.readline()
            self.messages.put(json.loads(self.process.stdout.read(int(header.split(b":")[1]))))

    def _take(self):
        message = self.messages.get(timeout=TIMEOUT)
        if message.get("event") == "output":
            self.output += message["body"]["output"]
        else:
            self.unread.append(message)

    def wait_for_output(self, text):
        while text not in self.output:
            self._take()

    def _next(self, **wanted):
        while not (found := [it for it in self.unread if wanted.items() <= it.items()]):
            self._take()
        self.unread.remove(found[0])
        return found[0]

    def event(self, name):
        return self._next(event=name).get("body")

    def send(self, command, **arguments):
        """Does not wait for the response."""
        self.sent += 1
        request = {"seq": self.sent, "type": "request", "command": command, "arguments": arguments}
        text = json.dumps(request).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(text), text))
        self.process.stdin.flush()

    def response(self, command, **arguments):
        self.send(command, **arguments)
        return self._next(request_seq=self.sent)

    def request(self, command, **arguments):
        response = self.response(command, **arguments)
        assert response["success"], response
        return response.get("body")

    def start(self, request, breakpoints=(), **configuration):
        """`breakpoints` are (file, line), or (file, a SourceBreakpoint)."""
        self.request(request, symtrail=str(SYMTRAIL), **configuration)
        self.event("initialized")
        for file, line in breakpoints:
            source = {"path": str(file)}
            wanted = line if isinstance(line, dict) else {"line": line}
            body = self.request("setBreakpoints", source=source, breakpoints=[wanted])
            assert body["breakpoints"][0]["verified"], body
        self.request("configurationDone")

    def stopped(self):
        """Waits for a stop, and returns its thread's frames."""
        self.thread = self.event("stopped")["threadId"]
        return self.request("stackTrace", threadId=self.thread)["stackFrames"]

    def resume(self, request="continue"):
        self.request(request, threadId=self.thread)
        return self.stopped()

    def variables(self, frame):
        scope = self.request("scopes", frameId=frame["id"])["scopes"][0]
        body = self.request("variables", variablesReference=scope["variablesReference"])
        return {it["name"]: it["value"] for it in body["variables"]}

    def run(self, line):
        return self.request("symtrail/async", words=line.split()[1:])["output"]

    def disconnect(self):
        if self.is_connected:
            self.is_connected = False
            self.request("disconnect")

    def tree(self):
        return json.loads(self.run(TREE))


@contextlib.contextmanager
def adapter(folder):
    """The adapter in the package, unpacked under `folder`."""
    with zipfile.ZipFile(vsix()) as package:
        package.extractall(folder / "unpacked")
    command = [f"{code_server()}/node", folder / "unpacked/extension/dist/adapter.js"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        client = Adapter(process)
        try:
            client.request("initialize", adapterID="symtrail", pathFormat="path")
            yield client
            client.disconnect()
            assert "Python Exception" not in client.output, client.output
        finally:
            process.kill()
            client.reader.join()
