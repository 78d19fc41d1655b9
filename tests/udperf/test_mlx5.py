"""On the ConnectX model: two InfiniBand ports on each node, with no IP address and no rdma_cm."""
import os

from harness import Case, free_port


def on_node(node):
    return [os.environ["MLX5_MODEL_RUN"], "--node", str(node)]


class WithoutAnAddress(Case):
    def test_a_wedged_queue_between_two_nodes_loses_nothing(self):
        both = f"--backend verbs -p {free_port()}"
        server = self.start(f"bw {both}", prefix=on_node(1))
        report = self.start(
            f"bw 127.0.0.1 {both} --reliable --verify --fault wedge@100ms -n 5k --rate 10k --json"
        ).report()
        server.finish()
        self.assert_accounted(report)
        self.assertEqual([report[key] for key in ("backend", "received", "reordered")], ["verbs", 5000, 0])
        self.assertIn("rebuild", [event["step"] for event in report["events"]])

    def test_every_command_finds_the_port_by_itself(self):
        for command in ("bw --local -n 100", "lat --local -n 100", "mesh --local 3 -n 100", "drill stall"):
            with self.subTest(command):
                report = self.start(f"{command} --json").report()
                (result,) = report.get("drills", [report])
                self.assertEqual(result["backend"], "verbs")
                self.assertGreater(result["received"], 0)
