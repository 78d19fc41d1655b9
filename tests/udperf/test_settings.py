"""--set and the UDGRAM_ variables."""
import os

from harness import Case


class Settings(Case):
    def start_with(self, arguments, **variables):
        return self.start(f"bw --local -n 20 --json {arguments}", env={**os.environ, **variables})

    def test_the_report_gives_what_a_variable_made_run(self):
        process = self.start_with(
            "-d absent0 -t 64 --stall-timeout 1s", UDGRAM_BACKEND="udp", UDGRAM_TX_DEPTH="32",
            UDGRAM_COALESCE="on", UDGRAM_STALL_TIMEOUT_MS="2s")
        report = process.report()
        self.assertEqual([report[key] for key in ("backend", "tx_depth", "coalesce")], ["udp", 32, True])
        self.assertEqual(report["client"]["stall_timeout_ms"], 2000)
        self.assertEqual(process.err.count("UDGRAM_TX_DEPTH"), 1, process.err)

    def test_set_overrides_an_option_and_yields_to_a_variable(self):
        report = self.start_with("--set backend=udp --set tx_depth=16 -t 64 --set rx-depth=32",
                                 UDGRAM_RX_DEPTH="48").report()
        self.assertEqual((report["tx_depth"], report["server"]["rx_depth"]), (16, 48))

    def test_a_bad_setting_is_a_usage_error(self):
        self.assert_error(self.start_with("--set linger=1").finish(2), "--set", "linger_ms")
        self.assert_error(self.start_with("--set mtu").finish(2), "NAME=VALUE")
        self.assert_error(self.start_with("", UDGRAM_MTU="9000").finish(2), "UDGRAM_MTU", "4 KiB")

    def test_a_misspelt_variable_gets_one_warning(self):
        process = self.start_with("--backend udp --threads 2", UDGRAM_TXDEPTH="8").finish()
        self.assertEqual(process.err.count("the nearest is UDGRAM_TX_DEPTH"), 1, process.err)
