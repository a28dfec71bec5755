# SPDX-License-Identifier: MIT
"""xdist refuses to run unless every worker collects the same tests in the same order."""

import os
import subprocess
import sys
from pathlib import Path


def test_another_process_collects_the_same_tests():
    def collect(hash_seed):
        command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", ""]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        listing = subprocess.check_output(command, cwd=Path(__file__).parents[1], env=environment)
        return [line for line in listing.splitlines() if b"::" in line]

    first = collect("1")
    assert len(first) > 1000
    assert collect("2") == first
