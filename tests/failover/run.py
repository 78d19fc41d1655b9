#!/usr/bin/env python3
"""Runs the failover tests: run.py FAILOVER_NODE NAME..., with unittest's names.

The status is 77 if every test was skipped.
"""
import os
import sys
import unittest

sys.dont_write_bytecode = True
os.environ["FAILOVER_NODE"] = os.path.abspath(sys.argv.pop(1))
result = unittest.main(module=None, exit=False, verbosity=2).result
if not result.wasSuccessful():
    sys.exit(1)
sys.exit(77 if len(result.skipped) >= result.testsRun else 0)
