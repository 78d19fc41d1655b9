"""Two Soft-RoCE devices, and udp behind them. These alter the network, so they need a guest."""
import os

from case import Case, events, faults, port_of
from links import run

ADDRESS = os.environ["UDGRAM_TEST_ADDRESS"]
FIRST_NETDEV = os.environ["UDGRAM_TEST_NETDEV"]
FIRST, SECOND = ({"backend": "verbs", "rail": rail} for rail in (0, 1))
UDP = {"backend": "udp"}
MEMLOCK = 8 << 20
LIMITED = ["prlimit", f"--memlock={MEMLOCK}", "as-nobody"]
# An emulated machine is slow enough to look like a stall.
SLOW = "rate=200 stall_timeout_ms=2000"


def ip(*commands):
    run("ip -batch -", "\n".join(commands))


class SoftRoce(Case):
    def add_device(self, number, *commands):
        ip(f"link add port{number} mtu 4500 type dummy", *commands, f"link set port{number} up")
        run(f"rdma link add rxe{number} type rxe netdev port{number}")
        self.addCleanup(ip, f"link delete port{number}")
        self.addCleanup(run, f"rdma link delete rxe{number}")

    def connect(self, prefix, options, address, paths):
        self.receiver = self.start(prefix, f"{SLOW} {options}")
        self.sender = self.start(prefix, f"{SLOW} {options} peer={address}:{port_of(self.receiver)}")
        self.begin(paths, **FIRST)

    def test_messages_follow_two_devices_down_to_udp_and_back_within_8_mib(self):
        self.add_device(1, "address add 198.51.100.1/24 dev port1")
        self.connect(LIMITED, "rails=rxe0,rxe1,udp reliable=1 zero_copy=1 size=10000", "127.0.0.1", 3)
        for netdev, state, path in ((FIRST_NETDEV, "down", SECOND), ("port1", "down", UDP),
                                    ("port1", "up", SECOND), (FIRST_NETDEV, "up", FIRST)):
            ip(f"link set {netdev} {state}")
            self.assert_carried(**path)
        self.assertEqual([rail for _, rail in faults(self.sender)][:2], [0, 1])
        self.assert_exactly_once_in_order()

    def test_four_devices_fit_8_mib(self):
        for number in 1, 2, 3:
            self.add_device(number, f"address add 198.51.100.{number}/32 dev port{number}")
        node = self.start(LIMITED, "rails=all")
        locked = {rail["device"]: rail["locked_bytes"] for rail in node.latest["rails"]}
        self.assertTrue(all(locked.get(f"rxe{number}") for number in range(4)), locked)
        self.assertLessEqual(sum(locked.values()), MEMLOCK)
        node.close()

    def test_a_group_is_told_that_it_waits_and_is_heard_again(self):
        self.receiver, self.sender = (
            self.start([], f"{SLOW} bind={ADDRESS} group=239.1.2.3:7000") for _ in range(2))
        self.sender.ask("start")
        self.receiver.wait_for_more(8)
        ip(f"link set {FIRST_NETDEV} down")
        self.addCleanup(ip, f"link set {FIRST_NETDEV} up")
        for node in self.sender, self.receiver:
            self.assertIn("waits", self.wait_for_event(node, "path-down")["message"])
        ip(f"link set {FIRST_NETDEV} up")
        for node in self.sender, self.receiver:
            self.wait_for_event(node, "path-up")
        self.receiver.wait_for_more(8)
        self.finish()

    def test_a_bond_is_followed_to_its_other_device(self):
        ip("link add bond type bond mode active-backup", "link set bond mtu 4500 up")
        self.addCleanup(ip, "link delete bond")
        for number in 1, 2:
            self.add_device(number, f"link set port{number} master bond")
        ip("address add 203.0.113.1/24 dev bond")
        self.connect([], "backend=verbs bind=203.0.113.1 reliable=1", "203.0.113.1", 1)
        self.assertEqual(self.sender.latest["rails"][0]["device"], "rxe1")
        ip("link set bond type bond active_slave port2")
        for node in self.sender, self.receiver:
            node.wait_until("rxe2", lambda now: now["rails"][0]["device"] == "rxe2")
        self.assert_carried(**FIRST)
        self.assertEqual(events(self.sender, "peer-restarted"), [])
        self.assert_exactly_once_in_order()
