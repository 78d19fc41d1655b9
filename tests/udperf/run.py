#!/usr/bin/env python3
"""Runs udperf's end-to-end tests: run.py UDPERF NAME..., with unittest's names.

They use udp on loopback, or what UDGRAM_TEST_BACKEND and UDGRAM_TEST_ADDRESS say.
The status is 77 if every test was skipped.
"""
import os
import sys
import unittest

sys.dont_write_bytecode = True
os.environ["UDPERF"] = os.path.abspath(sys.argv.pop(1))
result = unittest.main(module=None, exit=False, verbosity=2).result
if not result.wasSuccessful():
    sys.exit(1)
sys.exit(77 if len(result.skipped) >= result.testsRun else 0)
