"""Runs the examples as a user would:  examples_test.py FOLDER_OF_PROGRAMS [TEST...]"""

import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import unittest

PROGRAMS = sys.argv.pop(1)
ADDRESS = os.environ.get("UDGRAM_TEST_ADDRESS", "127.0.0.1")
BACKEND = os.environ.get("UDGRAM_TEST_BACKEND", "udp")
PATIENCE = 60


def free_port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run(name, *arguments, fault=None):
    return subprocess.run([f"{PROGRAMS}/{name}", *arguments], env=environment(fault),
                          capture_output=True, text=True, timeout=PATIENCE, check=False)


def environment(fault):
    return {**os.environ, "UDGRAM_FAULT": fault} if fault else None


class Service:
    """A program in the background, with both of its outputs as one stream of lines."""

    def __init__(self, test, name, *arguments, fault=None):
        self.process = subprocess.Popen([f"{PROGRAMS}/{name}", *arguments], text=True,
                                        env=environment(fault), stdout=subprocess.PIPE,
                                        stderr=subprocess.STDOUT)
        test.addCleanup(self.end, signal.SIGKILL)
        self.seen = []
        self.lines = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                self.lines.put(line.rstrip("\n"))
        self.lines.put(None)

    def expect(self, start):
        """The first line that starts so and that no earlier call returned."""
        while True:
            for line in self.seen:
                if line.startswith(start):
                    self.seen.remove(line)
                    return line
            try:
                line = self.lines.get(timeout=PATIENCE)
            except queue.Empty:
                line = None
            if line is None:
                raise AssertionError(f"no line starts with {start!r} in {self.seen}")
            self.seen.append(line)

    def address(self):
        _, _, address, backend = self.expect("listening on").split()
        assert backend == f"({BACKEND})", backend
        return address

    def end(self, number):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE)


class Examples(unittest.TestCase):
    def test_receiver_prints_what_the_sender_sends_and_ends_on_quit(self):
        receiver = Service(self, "receiver", ADDRESS)
        address = receiver.address()
        for text in "hello", "two words", "quit":
            sender = run("sender", ADDRESS, address, text)
            self.assertEqual(sender.returncode, 0, sender.stderr)
            receiver.expect(text)
        self.assertEqual(receiver.process.wait(PATIENCE), 0)

    def test_members_see_each_other_through_a_rebuild_and_see_who_goes(self):
        group = f"239.77.0.1:{free_port()}"
        alice = Service(self, "membership", ADDRESS, group, "alice", fault="wedge@200ms")
        bob = Service(self, "membership", ADDRESS, group, "bob")
        alice.expect("bob joined")
        alice.expect("recovered from stall by rebuild")

        carol = Service(self, "membership", ADDRESS, group, "carol")
        for member, other in (alice, "carol"), (bob, "carol"), (carol, "alice"), (carol, "bob"):
            member.expect(f"{other} joined")
        self.assertEqual(carol.end(signal.SIGTERM), 0)
        alice.expect("carol left")
        bob.end(signal.SIGKILL)
        alice.expect("bob lost")
        self.assertEqual(alice.end(signal.SIGINT), 0)

    def test_every_request_is_answered_in_order_through_loss(self):
        server = Service(self, "request_reply", ADDRESS, fault="drop=5%")
        address = server.address()
        requests = [f"request {number}" for number in range(30)] + ["long " * 8000]
        for fault in None, "drop=5%,dup=5%":
            client = run("request_reply", ADDRESS, address, *requests, fault=fault)
            self.assertEqual(client.returncode, 0, client.stderr)
            self.assertEqual(client.stdout.splitlines(), [text.upper() for text in requests])
        self.assertEqual(server.end(signal.SIGTERM), 0)


class Mistakes(unittest.TestCase):
    def test_sender_with_no_receiver_fails_and_says_why(self):
        sender = run("sender", ADDRESS, f"{ADDRESS}:{free_port()}", "hello")
        self.assertEqual(sender.returncode, 1)
        self.assertIn("sender: ", sender.stderr)

    def test_bad_arguments_get_one_line(self):
        for name, rest in (("receiver", []), ("sender", ["b:1", "text"]), ("request_reply", []),
                           ("membership", ["239.77.0.1:7100", "name"])):
            self.assertEqual(run(name).returncode, 2)
            result = run(name, f"{ADDRESS}:99999", *rest)
            self.assertEqual(result.returncode, 1)
            self.assertRegex(result.stderr, f"^{name}: .*99999.*\n$")


if __name__ == "__main__":
    unittest.main()
