"""The benchmark's arithmetic: what it reads from a profile, and the verdicts that it gives."""
import unittest

import callgrind
import ours
from harness import Contender
from table import Row, Target, judge

PROFILE = """\
events: Ir sysCount sysTime
ob=/lib/libudgram.so.0
fl=/src/transport/endpoint/send.c
fn=udg_send
10 100
fi=/src/watchdog/recorder.h
5 7
cob=/lib/libc.so.6
cfn=clock_gettime@@GLIBC_2.17
calls=2 0
6 20 2
fe=/src/transport/endpoint/send.c
cob=/lib/librxe-rdmav34.so
cfn=rxe_post_send
calls=4 0
11 300 4
cob=/lib/libc.so.6
cfn=calloc
calls=3 0
12 90 1
ob=/lib/librxe-rdmav34.so
fl=???
fn=rxe_post_send
0 260
cob=/lib/libc.so.6
cfn=write
calls=4 0
0 40 4
""".splitlines()


def verdict(target, ours_runs, *peer_runs):
    results = {str(i): [{"x": x} for x in runs] for i, runs in enumerate([ours_runs, *peer_runs])}
    first, *peers = (Contender(name, None) for name in results)
    return judge(Row("", "", "x", first, target, peers), results).verdict


class Arithmetic(unittest.TestCase):
    def test_profile_counts_each_instruction_once_and_only_our_calls_into_libc(self):
        self.assertEqual(callgrind.count(PROFILE),
                         {"instructions": 367, "watchdog": 27, "allocations": 3, "system_calls": 1})

    def test_median_is_judged_against_the_best_peer(self):
        faster, sooner = Target("≥", 1, relative=True), Target("≤", 1, relative=True)
        self.assertEqual(verdict(faster, [1, 5, 99], [4]), "met")
        self.assertEqual(verdict(faster, [1, 5, 99], [4], [6]), "MISSED")
        self.assertEqual(verdict(sooner, [1, 5, 99], [4], [6]), "MISSED")

    def test_tie_needs_overlapping_ranges(self):
        tie = Target("≥", 1, relative=True, within_spread=True)
        self.assertEqual(verdict(tie, [8, 9, 10], [10, 11, 12]), "within the spread")
        self.assertEqual(verdict(tie, [7, 8, 9], [10, 11, 12]), "MISSED")

    def test_failed_peer_is_no_win(self):
        self.assertEqual(verdict(Target("≥", 1, relative=True), [5], []), "FAILED")

    def test_soak_sees_a_leak_but_not_warm_up_or_a_spike(self):
        self.assertEqual(ours.growth(list(range(40))), 20)
        self.assertEqual(ours.growth([0] * 10 + [5] * 29 + [99]), 0)


if __name__ == "__main__":
    unittest.main()
