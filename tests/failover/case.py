"""What the failover tests share: a sender, a receiver, and the promises between them."""
import os
import unittest

from nodes import Node

PROGRAM = os.environ["FAILOVER_NODE"]


def in_use(status):
    return next((path for path in status["paths"] if path["state"] == "in-use"), {})


def port_of(node):
    return node.latest["rails"][0]["address"].rpartition(":")[2]


def faults(node):
    return [(fault["cause"], fault["rail"]) for fault in events(node, "fault")]


def events(node, name):
    return [event for event in node.events if event["event"] == name]


class Case(unittest.TestCase):
    def start(self, prefix, options):
        """The timeout outlasts the test's patience, so no move can be the result of it."""
        node = self.enterContext(Node([*prefix, PROGRAM, "peer_timeout_ms=300s", *options.split()]))
        node.ask()
        return node

    def begin(self, paths, **path):
        """Starts the traffic, and waits until it is on the preferred one of so many paths."""
        self.sender.ask("start")
        self.sender.wait_for_paths(paths)
        self.assert_carried(**path)

    def assert_carried(self, **path):
        """The sender comes to use a path like this, and messages that it sends then arrive."""
        sent = self.sender.wait_until(f"a path with {path}",
                                      lambda now: path.items() <= in_use(now).items())["sent"]
        self.receiver.wait_until("new messages", lambda now: now["received"] + now["lost"] > sent + 8)
        return in_use(self.sender.latest)

    def wait_for_event(self, node, name, count=1):
        node.wait_until(name, lambda _: len(events(node, name)) >= count)
        return events(node, name)[count - 1]

    def finish(self):
        """Every message has an outcome, and none has arrived twice or damaged."""
        self.sender.ask("stop")
        sent = self.sender.wait_until("outcomes", lambda now: now["ok"] + now["not_ok"] == now["sent"])
        received = self.receiver.ask()
        self.assertEqual((received["repeated"], received["corrupt"]), (0, 0))
        for node in self.sender, self.receiver:
            if events(node, "peer-silent"):
                raise node.error("a peer that had a path was called silent")
            node.close()
        return sent, received

    def assert_exactly_once_in_order(self):
        sent, received = self.finish()
        self.assertEqual((sent["not_ok"], received["received"], received["lost"], received["reordered"]),
                         (0, sent["sent"], 0, 0))
