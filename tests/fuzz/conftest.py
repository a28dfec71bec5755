# SPDX-License-Identifier: MIT
"""Runs a property on seeded cases, under a cap on memory and on CPU time.

Each property has a quick run for CI and a long one under `exhaustive`. KEYTRACE_FUZZ_SEED gives
other cases. A failure names its case, which the same seed makes again.
"""

import os
import random
import resource
import signal
from collections import Counter
from pathlib import Path

import pytest

MEMORY = 768 << 20
CPU_SECONDS = 5
CAMPAIGN_FACTOR = 200


class TooSlow(BaseException):
    """No `except Exception` in the code under test can swallow it."""


def _too_slow(*_):
    raise TooSlow(f"over {CPU_SECONDS} s of CPU time")


@pytest.fixture
def capped():
    """`capped(function, *arguments)` calls it within the caps."""

    def call(function, *arguments):
        in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        limits = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + MEMORY, limits[1]))
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            return function(*arguments)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            resource.setrlimit(resource.RLIMIT_DATA, limits)

    before = signal.signal(signal.SIGPROF, _too_slow)
    yield call
    signal.signal(signal.SIGPROF, before)


@pytest.fixture(
    params=[1, pytest.param(CAMPAIGN_FACTOR, marks=pytest.mark.exhaustive)], ids=["quick", "long"]
)
def fuzz(request, capped, record_property):
    """`fuzz(check, cases)` calls `check(generator)`, and counts the outcomes that it returns."""

    def run(check, cases):
        outcomes, faults = Counter(), []
        for case in range(cases * request.param):
            seed = f"{os.environ.get('KEYTRACE_FUZZ_SEED', 0)} {request.node.name} {case}"
            try:
                outcomes[capped(check, random.Random(seed))] += 1
            except (Exception, TooSlow) as error:  # noqa: BLE001
                error.add_note(f"case: {seed}")
                faults.append(error)
                if len(faults) == 5:
                    break
        record_property("outcomes", dict(outcomes))
        if faults:
            raise BaseExceptionGroup("the property does not hold", faults)
        return outcomes

    return run
