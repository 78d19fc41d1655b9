"""Drives the programs that are built on traffic.c. The benchmark uses this too."""
import json
import select
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

PATIENCE_S = 60

Status = dict[str, Any]


class NodeError(Exception):
    """A program has ended, or has not done in time what was awaited."""


class Node:
    def __init__(self, command: Sequence[object]) -> None:
        self.words = [str(word) for word in command]
        self.events: list[Status] = []
        self.latest: Status = {}
        self.unread = b""
        self.log = tempfile.TemporaryFile("a+")
        self.child = subprocess.Popen(self.words, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                      stderr=self.log, bufsize=0)

    def __enter__(self) -> "Node":
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        with self.child, self.log:
            pass

    def error(self, what: str) -> NodeError:
        self.log.seek(0)
        events = [f"{event['time_ms']} {event['message']}" for event in self.events[-20:]]
        return NodeError("\n".join([f"{' '.join(self.words)}: {what}", json.dumps(self.latest),
                                    *events, *self.log.read().splitlines()[-30:]]))

    def read_line(self) -> Status:
        assert self.child.stdout
        while b"\n" not in self.unread:
            is_ready = select.select([self.child.stdout], [], [], PATIENCE_S)[0]
            more = self.child.stdout.read(65536) if is_ready else b""
            if not more:
                raise self.error("no answer")
            self.unread += more
        line, _, self.unread = self.unread.partition(b"\n")
        return dict(json.loads(line))

    def ask(self, command: str = "status") -> Status:
        assert self.child.stdin
        try:
            self.child.stdin.write(f"{command}\n".encode())
        except BrokenPipeError:
            raise self.error("it has ended") from None
        while "event" in (line := self.read_line()):
            self.events.append(line)
        self.latest = line
        return line

    def wait_until(self, what: str, condition: Callable[[Status], object]) -> Status:
        deadline = time.monotonic() + PATIENCE_S
        while not condition(self.ask()):
            if time.monotonic() > deadline:
                raise self.error(f"waited in vain for {what}")
            time.sleep(0.02)
        return self.latest

    def wait_for_more(self, count: int) -> Status:
        goal = self.ask()["received"] + count
        return self.wait_until(f"{count} more messages", lambda now: now["received"] >= goal)

    def wait_for_paths(self, count: int) -> Status:
        return self.wait_until(f"{count} paths that work", lambda now: count <= sum(
            path["state"] in ("in-use", "standby") for path in now["paths"]))

    def close(self) -> None:
        """Ends it as an application would, so that a sanitizer has its say."""
        self.child.communicate(timeout=PATIENCE_S)
        if self.child.returncode != 0:
            raise self.error(f"exit status {self.child.returncode}")
