"""Runs `udperf mesh` and `udperf doctor` as a user would:  mesh_test.py UDPERF [TEST...]"""

import csv
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

UDPERF = sys.argv.pop(1)
BACKEND = os.environ.get("UDGRAM_TEST_BACKEND", "udp")
ADDRESS = os.environ.get("UDGRAM_TEST_ADDRESS", "127.0.0.1")
MESH = [UDPERF, "mesh", "--backend", BACKEND, "--bind", ADDRESS]
PATIENCE = 120
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
HAS_LAUNCHER = "UDPERF_HAS_PMIX" in os.environ and shutil.which("mpirun")


def run(*command, status=0, **settings):
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE,
                            check=False, **settings)
    assert result.returncode == status, f"{command}: {result.returncode}\n{result.stderr}{result.stdout}"
    return result


def mesh(*arguments):
    return json.loads(run(*MESH, "--json", *arguments).stdout)


def free_port():
    """For TCP and UDP both, and below the ports that the kernel hands out by itself."""
    while True:
        port = 20000 + int.from_bytes(os.urandom(2), "big") % 12000
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            try:
                tcp.bind(("127.0.0.1", port))
                udp.bind(("127.0.0.1", port))
                return port
            except OSError:
                continue


def children(pid):
    return [int(child) for child in run("pgrep", "-P", str(pid)).stdout.split()]


class MeshCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, *command):
        process = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE,
                                                     stderr=subprocess.PIPE, text=True))
        self.addCleanup(process.terminate)
        return process

    def await_traffic(self, process):
        self.assertTrue(any(line.startswith("mesh: ") for line in process.stderr))

    def finish(self, process, status):
        output, errors = process.communicate(timeout=PATIENCE)
        self.assertEqual(process.returncode, status, errors + output)
        return output, errors

    def check_pairs(self, report, ranks):
        self.assertEqual((report["version"], report["ranks"]), (1, ranks))
        self.assertEqual(report["backend"], BACKEND)
        self.assertEqual([(pair["from"], pair["to"]) for pair in report["pairs"]],
                         [(a, b) for a in range(ranks) for b in range(ranks) if a != b])
        for pair in report["pairs"]:
            self.assertGreater(pair["received"], 0)
            self.assertGreater(pair["msgs_per_s"], 0)
            self.assertEqual(pair["received"] + pair["lost"], pair["sent"])
            self.assertEqual(pair["corrupt"], 0)

    def check_suspect(self, report, rank, words):
        self.assertEqual((report["suspect"] or {}).get("rank"), rank, report["verdict"])
        self.assertIn(words, report["suspect"]["reason"])


class Local(MeshCase):
    def test_healthy_mesh_loses_nothing_and_blames_nobody(self):
        report = mesh("--local", "4", "-n", "500", "--verify")
        self.check_pairs(report, 4)
        self.assertEqual({pair["received"] for pair in report["pairs"]}, {500})
        self.assertEqual(report["stalls"], [0] * 4)
        self.assertIsNone(report["suspect"], report["verdict"])

    def test_stalled_rank_is_pointed_at_in_the_text_and_on_the_page(self):
        page = self.folder / "mesh.html"
        text = run(*MESH, "--local", "4", "-n", "500", "--fault", "stall@0s", "--fault-rank", "1",
                   "--report", page).stdout
        self.assertRegex(text, r"from\\to +0 +1 +2 +3\n")
        self.assertRegex(text.splitlines()[-1], "^Rank 1 on .* had 1 send queue stall, and recovered")
        self.assertIn("Flight record: stall", page.read_text())

    def test_lossy_rank_is_pointed_at(self):
        report = mesh("--local", "4", "-n", "1000", "--fault", "drop=10%")
        self.check_pairs(report, 4)
        self.check_suspect(report, 3, "loses")

    def test_reliable_incast_delivers_all_and_still_finds_the_lossy_rank(self):
        report = mesh("--local", "4", "--pattern", "incast", "-n", "500", "--reliable",
                      "--fault", "drop=20%")
        self.assertEqual([(pair["from"], pair["to"], pair["received"]) for pair in report["pairs"]],
                         [(1, 0, 500), (2, 0, 500), (3, 0, 500)])
        self.check_suspect(report, 3, "loses")

    def test_fixed_rate_is_not_exceeded_and_csv_has_a_row_for_each_pair(self):
        text = run(*MESH, "--local", "3", "-D", "300ms", "--rate", "200", "--format", "csv").stdout
        rows = list(csv.DictReader(text.splitlines()))
        self.assertEqual(len(rows), 6)
        self.assertIn(sum(int(row["sent"]) for row in rows), range(1, 3 * 61 + 1))


class Trouble(MeshCase):
    def start_local(self, *arguments):
        process = self.start(*MESH, "--json", "--local", "3", "--rate", "1k", *arguments)
        self.await_traffic(process)
        return process

    def check_one_rank_is_absent(self, report, state):
        rank = report["suspect"]["rank"]
        self.assertEqual(report["suspect"]["state"], state)
        for pair in report["pairs"]:
            self.assertEqual(pair["lost"] is None, rank in (pair["from"], pair["to"]))

    def test_rank_that_never_recovers_gets_one_window_and_hangs_nobody(self):
        report = mesh("--local", "3", "-n", "1000", "--wait", "2s", "--fault", "stall@0s",
                      "--no-recovery")
        self.check_suspect(report, 2, "did not recover")
        for pair in report["pairs"]:
            if pair["to"] == 2:
                self.assertLessEqual(pair["sent"], 512 // 2 // 2)

    def test_ctrl_c_gives_the_report_so_far(self):
        process = self.start_local("-D", "1h")
        process.send_signal(signal.SIGINT)
        self.assertTrue(json.loads(self.finish(process, 0)[0])["interrupted"])

    def test_rank_that_is_killed_or_told_to_end_is_reported(self):
        for number, state in (signal.SIGKILL, "died"), (signal.SIGTERM, "failed"):
            process = self.start_local("-D", "1h")
            os.kill(children(process.pid)[1], number)
            if number == signal.SIGKILL:
                self.assertTrue(any("has died" in line for line in process.stderr))
                process.send_signal(signal.SIGINT)
            self.check_one_rank_is_absent(json.loads(self.finish(process, 1)[0]), state)

    def test_frozen_rank_is_not_waited_for(self):
        process = self.start_local("-D", "1h")
        os.kill(children(process.pid)[1], signal.SIGSTOP)
        process.send_signal(signal.SIGINT)
        self.check_one_rank_is_absent(json.loads(self.finish(process, 1)[0]), "silent")

    def test_endpoint_that_will_not_open_is_one_line(self):
        result = run(UDPERF, "mesh", "--local", "3", "-d", "absent0", status=1)
        self.assertRegex(result.stderr, "^udperf: no rank could run.*absent0.*\n$")

    def test_bad_usage_names_the_option(self):
        hosts = self.folder / "hosts"
        hosts.write_text("127.0.0.1 slots=2\n")
        bad = self.folder / "bad"
        bad.write_text("127.0.0.1\n\n127.0.0.1 slots=two\n")
        for words, arguments in (
            ("--local N", []),
            ("--rank", ["--hosts", hosts]),
            ("0 to 1", ["--hosts", hosts, "--rank", "2"]),
            ("either", ["--hosts", hosts, "--local", "2"]),
            ("bad: line 3: slots", ["--hosts", bad, "--rank", "0"]),
            ("Is a directory", ["--hosts", self.folder, "--rank", "0"]),
            ("over 1 MiB", ["--hosts", "/dev/zero", "--rank", "0"]),
            ("--size", ["--local", "2", "-s", "4"]),
            ("--fault-rank", ["--local", "2", "--fault", "drop=1%", "--fault-rank", "2"]),
        ):
            self.assertIn(words, run(*MESH, *arguments, status=2).stderr)


class Hosts(MeshCase):
    def setUp(self):
        super().setUp()
        self.port = free_port()
        self.hosts = self.folder / "hosts"
        self.hosts.write_text(f"\ufeff# three ranks\r\n127.0.0.1:{self.port}\r\n\r\n"
                              f"\t127.0.0.2:{self.port} slots=1\r\n127.0.0.3:{self.port}")

    def start_rank(self, rank, *arguments):
        return self.start(UDPERF, "mesh", "--backend", "udp", "--json", "--hosts", self.hosts,
                          "--rank", str(rank), *arguments)

    def test_rank_0_decides_the_test_and_alone_reports(self):
        others = [self.start_rank(2, "--fault", "drop=10%"), self.start_rank(1)]
        report = json.loads(self.finish(self.start_rank(0, "-n", "1000", "-s", "64"), 0)[0])
        self.check_pairs(report, 3)
        self.check_suspect(report, 2, "loses")
        self.assertEqual(report["nodes"][1]["address"], f"127.0.0.2:{self.port}")
        self.assertEqual([self.finish(other, 0)[0] for other in others], ["", ""])

    def test_rank_that_never_starts_is_named(self):
        other = self.start_rank(1)
        report = json.loads(self.finish(self.start_rank(0, "-n", "10", "--wait", "2s"), 1)[0])
        self.check_suspect(report, 2, "never joined")
        self.assertEqual(report["suspect"]["host"], "127.0.0.3")
        self.finish(other, 0)

    def test_ranks_say_so_if_rank_0_never_starts_or_dies(self):
        self.assertIn("rank 0 never answered", self.finish(self.start_rank(1, "--wait", "1s"), 1)[1])
        leader, *others = [self.start_rank(rank, "-D", "1h", "--rate", "1k") for rank in range(3)]
        self.await_traffic(leader)
        leader.kill()
        for other in others:
            self.assertIn("rank 0 on 127.0.0.1 is gone", self.finish(other, 1)[1])

    def test_second_claim_to_a_rank_is_refused_and_the_test_goes_on(self):
        ranks = [self.start_rank(rank, "-D", "1h", "--rate", "1k") for rank in range(3)]
        self.await_traffic(ranks[0])
        twin = self.start_rank(1, "--bind", "127.0.0.4")
        self.assertIn("rank 1 has joined already", self.finish(twin, 1)[1])
        ranks[0].send_signal(signal.SIGINT)
        report = json.loads(self.finish(ranks[0], 0)[0])
        self.assertEqual({node["state"] for node in report["nodes"]}, {"finished"})


class Launcher(MeshCase):
    MPIRUN = [*MPIRUN, "--mca", "oob_tcp_if_include", "lo", "--mca", "plm", "isolated"]

    def test_eight_ranks_report_56_pairs_and_the_one_with_the_fault(self):
        command = [*MESH, "--json", "-n", "1000"]
        report = json.loads(run(*self.MPIRUN, "-np", "8", *command).stdout)
        self.check_pairs(report, 8)
        self.assertEqual(report["lost"], 0)
        for fault, words in ("stall@0s", "stall"), ("drop=5%", "loses"):
            report = json.loads(run(*self.MPIRUN, "-np", "7", *command, ":",
                                    "-np", "1", *command, "--fault", fault).stdout)
            self.check_pairs(report, 8)
            self.check_suspect(report, 7, words)

    def test_killed_rank_is_reported_before_mpirun_ends_the_job(self):
        process = self.start(*self.MPIRUN, "--mca", "odls_base_sigkill_timeout", "2", "-np", "3",
                             *MESH, "--json", "-D", "1h", "--rate", "1k")
        self.await_traffic(process)
        for child in children(process.pid):
            if b"PMIX_RANK=2\0" in Path(f"/proc/{child}/environ").read_bytes():
                os.kill(child, signal.SIGKILL)
        output = process.communicate(timeout=PATIENCE)[0]
        self.check_suspect(json.JSONDecoder().raw_decode(output[output.index("{"):])[0], 2, "died")


class TwoMachines(MeshCase):
    """Each is a set of namespaces that maps its own name to 127.0.1.1, as Debian does."""

    ADDRESSES = {"alpha": "192.0.2.1", "beta": "192.0.2.2"}

    def setUp(self):
        super().setUp()
        self.enter = {}
        for name in self.ADDRESSES:
            names = self.folder / name
            names.write_text("127.0.0.1 localhost\n" + "".join(
                f"{'127.0.1.1' if other == name else address} {other}\n"
                for other, address in self.ADDRESSES.items()))
            holder = self.start("unshare", "--net", "--mount", "--uts", "sh", "-ec",
                                f"mount --bind {names} /etc/hosts; hostname {name}; "
                                "ip link set lo up; echo ready; exec sleep 600")
            self.assertEqual(holder.stdout.readline(), "ready\n")
            self.enter[name] = ["nsenter", "--net", "--mount", "--uts", "--target", str(holder.pid)]
        run(*self.enter["alpha"], "ip", "link", "add", "cable", "type", "veth", "peer", "name",
            "cable", "netns", self.enter["beta"][-1])
        for name, address in self.ADDRESSES.items():
            run(*self.enter[name], "sh", "-ec",
                f"ip address add {address}/24 dev cable; ip link set cable up")
        self.command = [UDPERF, "mesh", "--backend", "udp", "--json", "-n", "100"]
        self.hosts = self.folder / "hosts"
        self.hosts.write_text("alpha slots=2\nbeta slots=2\n")

    def check_report(self, output):
        report = json.loads(output)
        self.check_pairs(report, 4)
        self.assertEqual([node["host"] for node in report["nodes"]], ["alpha"] * 2 + ["beta"] * 2)

    def test_ranks_from_a_hosts_file_reach_each_other(self):
        ranks = [self.start(*self.enter[name], *self.command, "--hosts", self.hosts, "--rank", str(rank))
                 for rank, name in enumerate(("alpha", "alpha", "beta", "beta"))]
        self.check_report(self.finish(ranks[0], 0)[0])

    @unittest.skipUnless(HAS_LAUNCHER, "needs mpirun, and a udperf with PMIx")
    def test_ranks_from_mpirun_reach_each_other(self):
        shell = self.folder / "remote-shell"
        shell.write_text(f'#!/bin/sh\nshift\nexec {" ".join(self.enter["beta"])} sh -c "$*"\n')
        shell.chmod(0o755)
        self.check_report(run(*self.enter["alpha"], *MPIRUN, "--mca", "plm_rsh_agent", shell,
                              "--mca", "rtc_hwloc_vmhole", "none", "--hostfile", self.hosts,
                              *self.command).stdout)


class Doctor(unittest.TestCase):
    def test_report_agrees_with_the_machine(self):
        def lower_memlock():
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))

        limit = min(resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] % 2**64, 8 << 20)
        report = json.loads(run(UDPERF, "doctor", "--json", "--backend", BACKEND,
                                preexec_fn=lower_memlock).stdout)
        self.assertEqual(report["memlock_bytes"], limit)
        self.assertEqual({device["name"] for device in report["devices"]},
                         {path.name for path in Path("/sys/class/infiniband").glob("*")})
        self.assertEqual({(trial["backend"], trial["passed"]) for trial in report["loopback"]},
                         {(BACKEND, True)})
        for finding in report["findings"]:
            self.assertTrue(finding["severity"] and finding["message"] and finding["remedy"])
        self.assertIn("arrived intact", run(UDPERF, "doctor").stdout)

    def test_loopback_send_that_fails_is_an_error(self):
        result = run(UDPERF, "doctor", "--backend", BACKEND, status=1,
                     env={**os.environ, "UDGRAM_FAULT": "stall@0s"})
        self.assertRegex(result.stdout, "error +The loopback send on .* failed: .*completions")

    def test_probe_of_a_missing_device_names_it(self):
        result = run(UDPERF, "doctor", "--probe-mr", "1M", "-d", "absent0", status=1)
        self.assertRegex(result.stdout, "could not be probed: .*absent0")


class SoftRoce(MeshCase):
    """These need the guest's own device, and its root."""

    def test_doctor_shows_the_gid_that_an_endpoint_uses(self):
        text = run(UDPERF, "doctor").stdout
        self.assertIn(f"rxe0 port 1: active, ethernet, MTU 4096, {ADDRESS}", text)
        self.assertRegex(text, f"GID 1 +::ffff:{ADDRESS} +RoCEv2 .* <- used by default")

    def test_probe_under_8_mib_counts_the_regions_and_blames_memlock(self):
        result = run("prlimit", f"--memlock={8 << 20}", "as-nobody", UDPERF, "doctor", "--json",
                     "--probe-mr", "1M")
        probe = json.loads(result.stdout)["probe_mr"]
        self.assertEqual((probe["regions"], probe["limit"]), (8, "memlock"))
        self.assertGreater(probe["max_mr"], 8)
        self.assertIn("ulimit -l", result.stdout)
        self.assertIn("registered 1 MiB so far", result.stderr)

    def test_rank_that_fell_back_to_udp_is_pointed_at(self):
        hosts = self.folder / "hosts"
        hosts.write_text(f"{ADDRESS}:{free_port()} slots=3\n")
        ranks = [self.start(UDPERF, "mesh", "--json", "-n", "10", "--hosts", hosts, "--rank",
                            str(rank), "--backend", backend)
                 for rank, backend in enumerate(("auto", "udp", "auto"))]
        report = json.loads(self.finish(ranks[0], 0)[0])
        self.check_suspect(report, 1, "on udp, and the mesh on verbs")
        self.assertEqual([(pair["backend"], pair["received"]) for pair in report["pairs"]],
                         [(backend, 10) for backend in ("udp", "verbs", "udp", "udp", "verbs", "udp")])


if __name__ == "__main__":
    if "Launcher" in sys.argv and not HAS_LAUNCHER:
        sys.exit(77)
    if "TwoMachines" in sys.argv and subprocess.call(["unshare", "--net", "--mount", "true"]) != 0:
        sys.exit(77)
    os.environ["LSAN_OPTIONS"] = (f"{os.environ.get('LSAN_OPTIONS', '')}:print_suppressions=0:"
                                  f"suppressions={Path(__file__).resolve().with_name('leaks.supp')}")
    unittest.main()
