"""udperf drill."""
from harness import BACKEND, ON_DEVICE, Case

QUICKLY = "--stall-timeout 100ms" if BACKEND == "udp" else ""


class OnEitherDevice(Case):
    def catalogue(self, arguments):
        report = self.start(f"drill --json {ON_DEVICE} {QUICKLY} {arguments}").report()
        self.assertEqual(len(report["drills"]), 15)
        for drill in report["drills"]:
            self.assertTrue(drill["passed"])
            self.assertEqual(drill["backend"], BACKEND)
            self.assert_accounted(drill)
        return {drill["fault"]: drill for drill in report["drills"]}

    def test_every_fault_is_cured_by_its_own_step(self):
        drills = self.catalogue("")
        for fault, step, stalls in (("stall", "reset", 1), ("wedge", "rebuild", 1), ("event-lost", "poll", 0)):
            self.assertEqual(drills[fault]["events"][0]["step"], step)
            self.assertEqual(min(drills[fault]["stalls"], 1), stalls)

    def test_lent_buffers_stay_intact_through_every_fault(self):
        drills = self.catalogue("--zero-copy --verify")
        self.assertGreater(drills["wedge"]["client"]["tx_zero_copy"], 0)

    def test_it_fails_when_recovery_is_off(self):
        text = self.start(f"drill {ON_DEVICE} {QUICKLY} --no-recovery stall drop").finish(1).out
        self.assertRegex(text, r"stall .* FAIL: not (recovered|noticed)")
        self.assertIn("1 of 2 passed", text)


class Choices(Case):
    def test_faults_may_be_spelt_out_and_reliable_mode_loses_nothing(self):
        faults = ["qp-error@20ms", "drop=20%"]
        report = self.start(f"drill --json {ON_DEVICE} --reliable {' '.join(faults)}").report()
        self.assertEqual([(d["fault"], d["lost"]) for d in report["drills"]], [(f, 0) for f in faults])
