"""Starts udperf processes, and ends any that a test leaves behind."""
import json
import os
import select
import shlex
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

UDPERF = os.environ["UDPERF"]
BACKEND = os.environ.get("UDGRAM_TEST_BACKEND", "udp")
ADDRESS = os.environ.get("UDGRAM_TEST_ADDRESS", "127.0.0.1")
ON_DEVICE = f"--backend {BACKEND} --bind {ADDRESS}"
PATIENCE = 120


def free_port():
    """Below the range that the kernel hands out, so that it stays free for TCP and UDP."""
    for attempt in range(1000):
        port = 20000 + (os.getpid() * 50 + attempt + free_port.calls) % 12000
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            try:
                tcp.bind(("127.0.0.1", port))
                udp.bind(("127.0.0.1", port))
            except OSError:
                continue
        free_port.calls += attempt + 4
        return port
    raise OSError("no free port")


free_port.calls = 0


class Process:
    def __init__(self, arguments, prefix=(), program=UDPERF, **popen):
        self.arguments = arguments
        self.seen = b""
        popen = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **popen}
        self.child = subprocess.Popen(
            [*prefix, program, *shlex.split(arguments)], stdin=subprocess.DEVNULL, **popen
        )

    def wait_for(self, text, count=1, fd=None):
        """Reads standard output, or `fd`, until `text` has come so many times."""
        fd = self.child.stdout.fileno() if fd is None else fd
        deadline = time.monotonic() + PATIENCE
        while self.seen.count(text.encode()) < count:
            ready = select.select([fd], [], [], max(0, deadline - time.monotonic()))[0]
            more = os.read(fd, 65536) if ready else b""
            assert more, f"udperf {self.arguments}: no {text!r} in {self.seen!r}"
            self.seen += more

    def finish(self, status=0):
        out, err = self.child.communicate(timeout=PATIENCE)
        self.out, self.err = (self.seen + (out or b"")).decode(), err.decode()
        assert self.child.returncode == status and "Sanitizer" not in self.err, (
            f"udperf {self.arguments}: status {self.child.returncode}\n{self.out}{self.err}"
        )
        return self

    def report(self, status=0):
        return json.loads(self.finish(status).out)

    def end(self):
        if self.child.poll() is None:
            self.child.kill()
        with self.child:
            pass


class Case(unittest.TestCase):
    def start(self, arguments, **how):
        process = Process(arguments, **how)
        self.addCleanup(process.end)
        return process

    def local(self, arguments):
        """The report of a test with both ends on the device under test."""
        report = self.start(f"{arguments} --local --json {ON_DEVICE}").report()
        for result in report.get("results", [report]):
            self.assertEqual(result["backend"], BACKEND)
            self.assert_accounted(result)
        return report

    def folder(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def assert_accounted(self, report):
        self.assertGreater(report["received"], 0)
        self.assertEqual(report["tx_ok"] + report["tx_unknown"] + report["tx_failed"], report["sent"])
        self.assertEqual(report["received"] + report["lost"], report["sent"])
        self.assertEqual(report["corrupt"], 0)
        self.assertLessEqual(report["max_tx_outstanding"], report["tx_depth"])

    def assert_error(self, process, *parts):
        """Apart from the library's log, there is one line on standard error, and it says this."""
        lines = [line for line in process.err.splitlines() if line.startswith("udperf: ")]
        self.assertEqual(len(lines), 1, process.err)
        for part in parts:
            self.assertIn(part, lines[0])
