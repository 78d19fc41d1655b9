"""Runs in each of two guests: the first serves, and the second is its client."""
import os
import unittest

from harness import Case

PEER = os.environ.get("UDGRAM_TEST_PEER")


@unittest.skipUnless(PEER, "it needs a pair of guests")
class TwoHosts(Case):
    def test_verified_traffic_crosses_the_cable(self):
        host = PEER if os.environ["UDGRAM_TEST_RANK"] == "1" else ""
        for port, test in ((18515, "bw -D 500ms"), (18516, "lat -n 100")):
            report = self.start(f"{test} --verify --json -p {port} {host}").report()
            self.assertEqual(report["backend"], "verbs")
            self.assertNotEqual(*(report[side]["address"].split(":")[0] for side in ("client", "server")))
            self.assert_accounted(report)
