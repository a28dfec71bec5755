# SPDX-License-Identifier: MIT
"""Stopping a guest at the ends of its atomic sections."""

import os

import pytest

from keytrace.harness.inspect.sections import check_exits
from keytrace.targets.sdk import AtomicSection
from keytrace.targets.tresor.manifest import TARGET


@pytest.mark.anyio
async def test_cpu_in_a_section_may_wait_for_another(boot_guest):
    """CPU 1 installs a key, which waits until CPU 0 has passed the same exit."""
    guest = await boot_guest(TARGET.parts, timeout=30)
    await guest.load_module("tresor")
    section = AtomicSection(["cpukey_install"], callers=(), exit="cpukey_end")
    with guest.keys.offering(os.urandom(32)):
        seen = await check_exits(
            guest, section, lambda: guest.run("taskset 2 cpukey -s 0 -b 256 channel")
        )
    assert seen.measures == {"sections": 1}
    assert len(seen.fragments) == len(seen.must_show_key) > 0
