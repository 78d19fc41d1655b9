#!/usr/bin/env python3
"""Runs a folder's tests of one program: run.py FOLDER VARIABLE PROGRAM NAME...

The names are unittest's, and the tests find PROGRAM in the environment variable VARIABLE.
They use udp on loopback, or what UDGRAM_TEST_BACKEND and UDGRAM_TEST_ADDRESS say.
The status is 77 if every test was skipped.
"""
import os
import sys
import unittest

sys.dont_write_bytecode = True
folder, variable, program = sys.argv[1:4]
del sys.argv[1:4]
sys.path[0] = os.path.abspath(folder)
os.environ[variable] = os.path.abspath(program)
result = unittest.main(module=None, exit=False, verbosity=2).result
if not result.wasSuccessful():
    sys.exit(1)
sys.exit(77 if len(result.skipped) >= result.testsRun else 0)
