"""Two nodes of the ConnectX model, each with two ports on separate networks, and udp behind them."""
import os
import subprocess

from case import Case, events, faults, in_use, port_of

NEAR, FAR = 0, 1
PORTS = "mlx5_0:1,mlx5_0:2"
FIRST, SECOND = ({"backend": "verbs", "rail": rail} for rail in (0, 1))
UDP = {"backend": "udp"}


def fault(node, words):
    subprocess.run(["mlx5-ctl", "--node", str(node), *words.split()], check=True)


class TwoPorts(Case):
    def connect(self, options, paths, **path):
        def start(node, more):
            self.addCleanup(fault, node, "cure")
            self.addCleanup(fault, node, "port-up")
            return self.start([os.environ["MLX5_MODEL_RUN"], "--node", node],
                              f"bind=127.0.0.1 {options} {more}")

        self.receiver = start(FAR, "")
        self.sender = start(NEAR, f"peer=127.0.0.1:{port_of(self.receiver)}")
        self.begin(paths, **(path or FIRST))

    def test_zero_copy_messages_follow_the_ports_down_to_udp_and_back(self):
        self.connect(f"rails={PORTS},udp reliable=1 zero_copy=1 size=50000 rate=300", 3)
        for port, path in (1, SECOND), (2, UDP):
            lent = self.sender.ask()["zero_copy_packets"]
            self.sender.wait_until("zero-copy packets", lambda now: now["zero_copy_packets"] > lent)
            fault(NEAR, f"--port {port} port-down")
            self.assert_carried(**path)
        for port, path in (2, SECOND), (1, FIRST):
            fault(NEAR, f"--port {port} port-up")
            self.assert_carried(**path)
        self.assertEqual(faults(self.sender), [("port-down", 0), ("port-down", 1)])
        self.assert_exactly_once_in_order()

    def test_ports_that_silently_drop_are_left_one_after_the_other(self):
        self.connect(f"rails={PORTS},udp reliable=1 size=10000", 3)
        for words, path in ("--port 1 drop rx", SECOND), ("--port 2 drop tx", UDP), ("cure", FIRST):
            fault(FAR, words)
            self.assert_carried(**path)
        self.assert_exactly_once_in_order()

    def test_a_peer_says_when_its_port_goes_down(self):
        # The long timeout keeps mere silence from moving the traffic first.
        self.connect(f"rails={PORTS} stall_timeout_ms=600s", 2)
        self.receiver.wait_for_paths(2)
        fault(FAR, "--port 1 port-down")
        self.assert_carried(**SECOND)
        self.assertRegex(events(self.sender, "path-changed")[-1]["message"], "its end .* is down")
        self.finish()

    def outlive_stuck_completions(self, node, options):
        self.connect(f"rails={PORTS} {options}", 2)
        fault(node, "--port 1 stick 600000")
        self.assert_carried(**SECOND)
        stuck = (self.sender, self.receiver)[node]
        self.wait_for_event(stuck, "fault")
        self.assertEqual(faults(stuck), [("stall", 0)])
        fault(node, "cure")
        self.assert_carried(**FIRST)

    def test_completions_stuck_at_the_near_end_lose_nothing(self):
        self.outlive_stuck_completions(NEAR, "reliable=1 zero_copy=1 size=10000")
        self.assert_exactly_once_in_order()

    def test_completions_stuck_at_the_far_end_lose_nothing(self):
        self.outlive_stuck_completions(FAR, "reliable=1 size=10000")
        self.assert_exactly_once_in_order()

    def test_plain_datagrams_leave_a_stuck_queue_and_only_those_posted_are_lost(self):
        self.outlive_stuck_completions(NEAR, "tx_depth=32")
        self.assertLessEqual(self.finish()[0]["not_ok"], 32)

    def test_a_default_endpoint_falls_back_to_udp_and_says_why(self):
        self.connect("device=mlx5_0 reliable=1", 2)
        fault(NEAR, "--port 1 port-down")
        self.assert_carried(**UDP)
        self.assertIn("port-down", events(self.sender, "path-changed")[-1]["message"])
        fault(NEAR, "--port 1 port-up")
        self.assert_carried(**FIRST)
        self.assert_exactly_once_in_order()

    def test_a_vanished_adapter_is_left_for_udp_and_used_again_when_it_returns(self):
        self.connect(f"rails={PORTS},udp reliable=1 zero_copy=1 size=10000", 3)
        self.addCleanup(fault, NEAR, "return")
        fault(NEAR, "vanish")
        self.assert_carried(**UDP)
        fault(NEAR, "return")
        self.assert_carried(**FIRST)
        self.assert_exactly_once_in_order()

    def test_backend_verbs_would_rather_call_a_peer_silent_than_use_udp(self):
        self.connect("backend=verbs rails=all reliable=1 peer_timeout_ms=1000", 2)
        fault(FAR, "--port 1 port-down")
        self.assert_carried(**SECOND)
        fault(FAR, "--port 2 port-down")
        self.wait_for_event(self.sender, "peer-silent")
        self.assertNotEqual(in_use(self.sender.latest).get("backend"), "udp")
        self.assertLess(self.receiver.ask()["received"], self.sender.latest["sent"])
        fault(FAR, "--port 1 port-up")
        self.assert_carried(**FIRST)
