"""Two network namespaces joined by a veth pair, so that the kernel can drop or hold the data."""
import json
import os
import shutil
import subprocess
import time
import unittest

from harness import Case

SERVER = "192.0.2.2"

# Data packets are told from the library's greetings by their length alone.
# The fourth byte of the payload is the type, and zero is DATA. Probes are long too.
DROP_ONE_IN_TEN = """
table inet test {
    counter dropped {}
    chain input {
        type filter hook input priority 0
        udp dport 18515 udp length > 500 @th,88,8 == 0 numgen inc mod 10 == 0 counter name dropped drop
    }
}
"""


def run(command, **how):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True, **how).stdout


class Namespaces(Case):
    def setUp(self):
        self.near, self.far = (f"udperf-{os.getpid()}-{end}" for end in ("client", "server"))
        try:
            for name in (self.near, self.far):
                run(f"ip netns add {name}")
                self.addCleanup(run, f"ip netns delete {name}")
        except (OSError, subprocess.CalledProcessError):
            self.skipTest("it needs root and network namespaces")
        run(f"ip -n {self.near} link add wire type veth peer wire netns {self.far}")
        for name, address in ((self.near, "192.0.2.1"), (self.far, SERVER)):
            run(f"ip -n {name} address add {address}/24 dev wire")
            run(f"ip -n {name} link set wire up")
            run(f"ip -n {name} link set lo up")

    def start_pair(self, arguments):
        server = self.start("bw --backend udp", prefix=["ip", "netns", "exec", self.far])
        server.wait_for("Waiting")
        client = self.start(f"{arguments} --json {SERVER}", prefix=["ip", "netns", "exec", self.near])
        return server, client

    @unittest.skipUnless(shutil.which("nft"), "nftables is not installed")
    def test_loss_equals_what_the_firewall_dropped(self):
        run(f"ip netns exec {self.far} nft -f -", input=DROP_ONE_IN_TEN)
        # The rule counts socket buffers, and with offload one of those is many datagrams.
        _, client = self.start_pair("bw -s 1000 -n 1000 --rate 4k --no-offload")
        report = client.report()
        counters = json.loads(run(f"ip netns exec {self.far} nft -j list counters"))["nftables"]
        self.assertEqual(report["lost"], counters[-1]["counter"]["packets"])
        self.assertEqual(report["lost"], 100)

    def test_a_held_link_is_a_stall_that_the_test_outlives(self):
        server, client = self.start_pair("bw -D 2.5 --rate 20k")
        server.wait_for("msg/s")
        tc = f"tc -n {self.near} qdisc"
        run(f"{tc} add dev wire root tbf rate 8bit burst 70000 limit 100000000")
        time.sleep(1.5)
        run(f"{tc} del dev wire root")
        report = client.report()
        self.assert_accounted(report)
        self.assertGreater(report["stalls"], 0)
        self.assertGreater(report["recoveries"], 0)
