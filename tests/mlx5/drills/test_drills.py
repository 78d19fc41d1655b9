"""An unmodified udperf on the real provider, with faults that are caused in the adapter.

    test_drills.py MODEL_FOLDER UDPERF [TEST...]

Each run has a fabric of its own, with the client on node 0 and the server on node 1. The faults go
to the client's adapter, and the library's own fault injection is not used.
"""
import json
import os
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2]
RUN = [str(TESTS / "mlx5" / "run"), "--model", sys.argv.pop(1), "--timeout", "60"]
UDPERF = os.environ["UDPERF"] = sys.argv.pop(1)

sys.dont_write_bytecode = True
sys.path.insert(0, str(TESTS / "udperf"))
from harness import free_port

MESSAGES = 2000
HAS_DIRECT_PATH = os.uname().machine == "x86_64"
# The link layer, and whether the direct path is allowed.
SETUPS = [("ib", True), ("ib", False), ("roce", True), ("roce", False)]

# `later` runs beside the traffic, and may wait for the client's log to say something.
PAIR = """
udperf=$1 port=$2 later=$3 log=$UDGRAM_TEST_OUTPUT/log; shift 3
logged() { until grep -q "$1" "$log"; do sleep 0.02; done; }
: >"$log"
"$MLX5_MODEL_RUN" --node 1 "$udperf" bw --backend verbs --bind 127.0.0.1 -p "$port" >&2 & server=$!
eval "$later" & helper=$!
UDGRAM_LOG=info "$udperf" bw 127.0.0.1 --backend verbs -p "$port" "$@" 2>"$log"
status=$?
cat "$log" >&2
[ $status = 0 ] || kill $server
kill $helper 2>/dev/null
wait $server && exit $status
"""


def run(words, direct=True):
    return subprocess.run([*RUN, *words], stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          env={**os.environ, "UDGRAM_NO_DIRECT": str(int(not direct))}, check=False)


def pair(faults, link="ib", later=":", options="--json"):
    """The words that run traffic, with these faults at the client's 300th send."""
    scheduled = [word for fault in faults for word in ("--fault", f"--after-sends 300 {fault}")]
    return ["--ports", link, *scheduled, "bash", "-c", PAIR, "pair", UDPERF, str(free_port()), later,
            *f"--reliable --verify -n {MESSAGES} --rate 10k {options}".split()]


class Case(unittest.TestCase):
    def output(self, result, status=0):
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        self.assertNotIn("Sanitizer", result.stderr)
        return result.stdout


class FaultsInTheAdapter(Case):
    def survive(self, faults, cause, step, direct_step=None, later=":", options="", setups=SETUPS):
        """Runs each setup, side by side, and returns the client's flight record from each."""
        if cause != "stall":
            options += " --stall-timeout 5s"  # a busy machine can starve the model's adapter
        with ThreadPoolExecutor(len(setups)) as pool:
            runs = [pool.submit(run, pair(faults, link, later, f"--json {options}"), direct)
                    for link, direct in setups]
        records = []
        for (link, direct), finished in zip(setups, runs):
            report = json.loads(self.output(finished.result()))
            context = f"{link}, direct={direct}: {report['events']}\n{finished.result().stderr}"
            expected = direct_step if direct_step and direct and HAS_DIRECT_PATH else step
            # On a busy machine a poll may come before the adapter's interrupt.
            events = [event for event in report["events"] if event["cause"] != "event-lost"]
            self.assertEqual([(event["side"], event["cause"], event["step"]) for event in events],
                             [("client", cause, expected)], context)
            self.assertIsNotNone(events[0]["recover_ms"], context)
            self.assertEqual(report["backend"], "verbs", context)
            for key in ("sent", "tx_ok", "received"):
                self.assertEqual(report[key], MESSAGES, f"{key}, {context}")
            for key in ("lost", "duplicates", "reordered", "corrupt"):
                self.assertEqual(report[key], 0, f"{key}, {context}")
            self.assertLessEqual(report["max_tx_outstanding"], report["tx_depth"], context)
            records += [record for record in report["flight_records"] if record["cause"] == cause]
        self.assertEqual(len(records), len(setups))
        return records

    def test_cqes_stuck_with_the_hardware_end_in_a_rebuild_and_the_json_shows_the_owner_bit(self):
        # Nothing is flushed either, so the drain cannot finish.
        for record in self.survive(["stick new-qp"], "stall", "rebuild"):
            self.assertEqual(record["qp_state"], "RTS")
            adapter = record["adapter"]
            self.assertEqual(adapter["finding"], "hardware-owns-cqe")
            # The CQ is on its first lap, so the next entry is as the provider initialised it.
            self.assertEqual((adapter["cqe_owner_bit"], adapter["cqe_opcode"]), (0, 15))
            self.assertGreater(adapter["cq_consumer_index"], 0)
            self.assertGreaterEqual(adapter["doorbell_counter"], record["head"])

    def test_the_text_shows_the_owner_bit_too(self):
        text = self.output(run(pair(["stick new-qp"], options="--flight")))
        self.assertRegex(text, r"adapter: +the hardware still owns the CQE: consumer index \d+ .*"
                               r"owner bit [01], opcode 0x\w+, doorbell counter \d+")
        self.assertIn("client: recovered from stall by rebuild", text)
        self.assertRegex(text, r"lost +none")

    def test_a_qp_in_sqe_is_resumed_or_leaves_the_direct_path(self):
        for record in self.survive(["sqe"], "send-error", "resume", direct_step="rebuild"):
            self.assertEqual(record["qp_state"], "SQE")

    def test_an_overrun_of_either_cq_ends_in_a_rebuild(self):
        self.survive(["overrun-cq send"], "cq-error", "rebuild", setups=SETUPS[::3])
        self.survive(["overrun-cq receive"], "cq-error", "rebuild", setups=SETUPS[1:3])

    def test_a_port_that_drops_is_waited_for_and_its_qp_is_kept(self):
        # The port may come back with another address, so the last step makes new address handles.
        for record in self.survive(["port-down"], "port-down", "resume",
                                   later="logged 'waiting: for the port'; mlx5-ctl port-up"):
            self.assertEqual(record["port_state"], "down")

    def test_a_new_lid_is_followed_with_the_queue_untouched(self):
        self.survive(["lid 99"], "address-change", "resume", setups=SETUPS[:2])

    def test_a_stall_is_reported_while_the_firmware_hangs_and_ends_in_a_reopen(self):
        records = self.survive(["hang 600000", "stick new-qp"], "stall", "reopen",
                               later="logged reopening; mlx5-ctl cure",
                               options="--set control_timeout_ms=500ms")
        for record in records:
            self.assertEqual(record["qp_state"], "unknown")
            self.assertEqual(record["adapter"]["finding"], "hardware-owns-cqe")

    def test_an_adapter_that_vanishes_is_reopened_when_it_returns(self):
        self.survive(["vanish"], "device-fatal", "reopen", later="logged reopening; mlx5-ctl return")


class InjectedFaults(Case):
    def test_udperf_drill_passes_on_either_link_layer(self):
        drill = [UDPERF, *"drill --backend verbs --reliable --verify --json".split()]
        with ThreadPoolExecutor(2) as pool:
            direct = pool.submit(run, ["--ports", "ib", *drill])
            provider = pool.submit(run, ["--ports", "roce", *drill], direct=False)
        for finished in direct, provider:
            drills = json.loads(self.output(finished.result()))["drills"]
            self.assertGreaterEqual(len(drills), 16)
            self.assertEqual({(each["backend"], each["lost"]) for each in drills}, {("verbs", 0)})


if __name__ == "__main__":
    unittest.main(verbosity=2)
