"""What udperf prints and writes, for people and for programs."""
import csv
import os
import pty
import re
import shutil
import signal
import subprocess

from harness import Case

LOCAL = "--local --backend udp"


def rows(text):
    """As scripts read perftest: the lines that start with a number."""
    return [[float(w) for w in line.split()] for line in text.splitlines() if line.strip()[:1].isdigit()]


class Formats(Case):
    def test_a_pipe_gets_plain_lines_and_a_stall_as_it_happens(self):
        run = self.start(f"bw {LOCAL} -D 60 --rate 2k --fault stall@100ms --flight")
        run.wait_for("msg/s")
        run.wait_for("client: ", 2)
        run.child.send_signal(signal.SIGINT)
        text = run.finish().out
        self.assertIn("udperf bw on udp", text)
        self.assertIn("recovered by reset", text)
        self.assertIn("RTS", text)
        self.assertNotRegex(text, "[\r\033]")

    def test_a_terminal_gets_one_live_line(self):
        terminal, other_end = pty.openpty()
        self.addCleanup(os.close, terminal)
        environment = {**os.environ, "TERM": "xterm"}
        run = self.start(f"bw {LOCAL} -D 60 --rate 2k", stdout=other_end, env=environment)
        os.close(other_end)
        run.wait_for("msg/s", 2, fd=terminal)
        self.assertNotIn(b"\n", run.seen.split(b"msg/s")[1])
        run.child.send_signal(signal.SIGINT)
        run.finish()

    def test_csv_has_a_row_for_each_size(self):
        text = self.start(f"lat {LOCAL} -a -m 256 -n 5 --format csv").finish().out
        table = list(csv.DictReader(text.splitlines()))
        self.assertEqual([int(row["size"]) for row in table], [2**k for k in range(1, 9)])
        for row in table:
            self.assertNotIn("", row.values())
            self.assertGreater(float(row["latency_us.p50"]), 0)

    def test_perftest_columns_are_in_its_units(self):
        for flag, unit, factor in (("", "MB/sec", 1e6 / 2**20), ("--report_gbits", "Gb/sec", 8e-3)):
            text = self.start(f"bw {LOCAL} -n 100 --format perftest {flag}").finish().out
            self.assertIn(f"#iterations    BW peak[{unit}]    BW average[{unit}]   MsgRate[Mpps]", text)
            ((size, iterations, peak, average, mpps),) = rows(text)
            self.assertEqual((size, iterations), (1024, 100))
            self.assertGreaterEqual(peak, average)
            self.assertAlmostEqual(average / (mpps * size * factor), 1, 1)

    def test_perftest_latency_columns_depend_on_what_ends_the_test(self):
        for ending, columns in (("-n 100", 9), ("-D 50ms", 4)):
            (row,) = rows(self.start(f"lat {LOCAL} {ending} --format perftest").finish().out)
            self.assertEqual(len(row), columns)

    def test_run_infinitely_prints_a_row_for_each_duration(self):
        run = self.start(f"bw {LOCAL} --run_infinitely -D 100ms --rate 2k --format perftest")
        run.wait_for("\n 1024 ", 4)
        run.child.send_signal(signal.SIGINT)
        *intervals, whole = rows(run.finish().out)
        self.assertGreaterEqual(whole[1], sum(row[1] for row in intervals))

    def test_the_html_report_is_written(self):
        page = self.folder() / "report.html"
        report = self.start(f"lat {LOCAL} -D 100ms --json --report {page}").report()
        self.assertGreater(len(report["timeline"]), 0)
        self.assertIn("<svg", page.read_text())

    def test_a_move_and_its_reason_are_in_the_json_and_on_the_page(self):
        page = self.folder() / "report.html"
        rails = "--rails 127.0.0.1,127.0.0.2 --fault port-down@200ms+1s:rail=0"
        report = self.start(f"bw {LOCAL} {rails} --reliable -n 1k --rate 2k --json --report {page}").report()
        self.assertEqual([path["side"] for path in report["paths"]], ["client"])
        # On a busy machine, the second rail may have answered first.
        move = next(move for move in report["moves"] if move["rail"] != 0)
        self.assertEqual((move["side"], move["rail"], report["lost"]), ("client", 1, 0))
        self.assertGreaterEqual(move["at_ms"], 200)
        self.assertIn("port-down", move["reason"])
        self.assertRegex(page.read_text(), f"(?s)<rect class=.?moved.*{re.escape(move['reason'])}.*Paths and moves")

    def test_metrics_are_replaced_whole_and_end_with_the_final_count(self):
        folder = self.folder()
        report = self.start(f"bw {LOCAL} -n 77 -q 2 --json --metrics-file {folder}/udperf.prom").report()
        self.assertEqual(os.listdir(folder), ["udperf.prom"])
        text = (folder / "udperf.prom").read_text()
        self.assertRegex(text, r'tx_messages_total\{endpoint="client-1"\} 77\n')
        self.assertEqual(report["sent"], 154)
        if not shutil.which("promtool") and os.environ.get("CI") != "true":
            self.skipTest("promtool is not installed")
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
