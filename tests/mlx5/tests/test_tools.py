"""Unmodified rdma-core and perftest programs on the model, and the runner's own promises.

    test_tools.py MODEL_FOLDER MISUSER [TEST...]
"""
import shutil
import socket
import subprocess
import sys
import unittest
from pathlib import Path

RUN = [str(Path(__file__).resolve().parents[1] / "run"), "--model", sys.argv.pop(1),
       "--timeout", "60"]
MISUSER = sys.argv.pop(1)

# Starts the server on node 1 and, once it listens, the client on node 0.
PAIR = """
port=$1; shift
"$MLX5_MODEL_RUN" --node 1 "$@" -p "$port" & server=$!
until [ -n "$(ss -Hltn "sport = :$port")" ]; do kill -0 $server || exit; sleep 0.02; done
"$@" -p "$port" 127.0.0.1 & client=$!
"""
BOTH_SUCCEED = "wait $client && wait $server"
SEND_BW = ["ib_send_bw", "-c", "UD", "-F", "-s", "64", "-n", "1000"]


def run(*words):
    return subprocess.run([*RUN, *words], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, check=False)


def run_pair(command, options=(), then=BOTH_SUCCEED):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return run(*options, "bash", "-c", PAIR + then, "pair", str(port), *command)


class Case(unittest.TestCase):
    def check(self, result, *patterns, status=0):
        self.assertEqual(result.returncode, status, result.stdout)
        for pattern in patterns:
            self.assertRegex(result.stdout, pattern)


class Programs(Case):
    def test_devinfo_shows_both_kinds_of_port(self):
        self.check(run("--ports", "ib,roce", "--node", "2", "ibv_devinfo", "-v"), "mlx5_0",
                   r"port_lid:\s+49\n", "InfiniBand", "Ethernet", r"::ffff:127\.0\.1\.3, RoCE v2")

    def test_pingpong_crosses_between_lids(self):
        self.check(run_pair(["ibv_ud_pingpong", "-c", "-n", "200"]), "200 iters",
                   "remote address: LID 0x0021", "remote address: LID 0x0011")

    def test_pingpong_sleeps_on_events(self):
        self.check(run_pair(["ibv_ud_pingpong", "-e", "-n", "200"]), "200 iters")

    def test_pingpong_runs_on_roce(self):
        self.check(run_pair(["ibv_ud_pingpong", "-g", "3", "-n", "200"], ["--ports", "roce"]),
                   "200 iters", r"GID ::ffff:127\.0\.0\.2")

    def test_send_bw_runs(self):
        self.check(run_pair(SEND_BW), r"\n 64 +1000 ")

    def test_send_bw_runs_with_an_srq(self):
        self.check(run_pair([*SEND_BW, "--use-srq"]), r"SRQ +: ON", r"\n 64 +1000 ")

    def test_send_bw_hangs_for_as_long_as_cqes_are_stuck(self):
        # The pause is what is being tested: nothing may move during it.
        then = """
            until mlx5-ctl counters | grep -q 'sent=300 '; do sleep 0.02; done
            sleep 0.5
            kill -0 $client && echo "hung at $(mlx5-ctl counters)"
            mlx5-ctl cure
        """ + BOTH_SUCCEED
        self.check(run_pair(SEND_BW, ["--fault", "--after-sends 300 stick new-qp"], then),
                   "hung at port=1 sent=300 ", r"\n 64 +1000 ")

    def test_sink_completes_sends_and_delivers_none(self):
        then = """
            until mlx5-ctl counters | grep -q 'sent=1000 '; do sleep 0.02; done
            mlx5-ctl counters
            "$MLX5_MODEL_RUN" --node 1 mlx5-ctl counters
            kill $client $server
        """
        self.check(run_pair(SEND_BW, ["--sink"], then), "sent=1000 received=0 lost=1000",
                   "sent=0 received=0")


class Runner(Case):
    def test_status_is_the_commands(self):
        self.check(run("sh", "-c", "echo $UDGRAM_TEST_DEVICE; exit 77"), "mlx5_0", status=77)

    def test_misuse_fails_a_command_that_succeeded(self):
        self.check(run(MISUSER), "cases of misuse: 1", "still in use", status=1)

    def test_bad_words_are_refused_with_the_reason(self):
        for options, reason in [
            (["--node", "16"], "from 0 to 15"),
            (["--ports", "ib,ib,ib"], "one or two of ib and roce"),
            (["--mtu", "1500"], "256, 512"),
            (["--fault", "stick"], "no fault 'stick'"),
            (["--fault", "--port 2 port-down"], "--port takes a number from 1 to 1"),
            (["--fault", "--qpn 5 vanish"], "leave out --qpn"),
            (["--fault", "hang 5 --node 1"], "options go before it"),
            (["--ports", "roce", "--fault", "lid 5"], "with no LID"),
            ([RUN[0], "--sink"], "takes --node and --fault"),
        ]:
            with self.subTest(options):
                self.check(run(*options, "true"), reason, status=2)


if __name__ == "__main__":
    missing = [name for name in ("ibv_devinfo", "ib_send_bw", "ss") if not shutil.which(name)]
    if missing:
        print(f"Missing {', '.join(missing)}. Run tools/install-packages test.")
        sys.exit(77)
    unittest.main()
