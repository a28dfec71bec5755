# SPDX-License-Identifier: MIT
"""TreVisor refuses a mode, or a key for a mode, that would make a weak or unreadable disk."""

import pytest

from keytrace.errors import GuestError
from keytrace.harness.build.firmware import build_target
from keytrace.harness.machine.guest import boot
from keytrace.harness.machine.qemu import Hardware
from keytrace.targets.sdk.key_entry import check_value
from keytrace.targets.trevisor.manifest import TARGET

pytestmark = [pytest.mark.anyio, pytest.mark.guest]


@pytest.mark.parametrize(
    ("mode", "key", "reason"),
    [
        ("xtss", bytes(range(32)), "takes xts or cbc"),
        ("xts", bytes(range(16)), "a key of 32 bytes"),
        ("xts", bytes(range(16)) * 2, "halves differ"),
    ],
    ids=["unknown", "short-key", "equal-halves"],
)
async def test_hypervisor_says_why_it_refuses_a_mode(mode, key, reason):
    arguments = (f"trevisor_mode={mode}", f"trevisor_key={len(key):02x}{check_value(key).hex()}")
    machine = Hardware(memory_mib=TARGET.memory_mib, kernel_arguments=arguments)
    with pytest.raises(GuestError, match=reason):
        async with boot(build_target(TARGET, None), machine.on(TARGET.platform), [2**20]) as guest:
            await guest.keys.give(key)
