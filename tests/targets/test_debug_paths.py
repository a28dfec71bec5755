# SPDX-License-Identifier: MIT
"""What the kernel answers to each way of reaching the key registers, and who else could."""

import pytest

from keytrace.targets.support import probes
from keytrace.targets.tresor.manifest import TARGET, TresorTrial
from tests.guest import debug_registers


@pytest.mark.anyio
async def test_kernel_refuses_every_path_and_prints_no_debug_register(boot_guest):
    trial = TresorTrial(None)
    guest = await boot_guest([*TARGET.parts, *probes.PARTS], trial.disk_sizes)
    await trial.start(guest)
    await guest.load_module("warn")

    async def probe(name, uid):
        return (await guest.run(f"probe {name} {uid}")).splitlines()

    for uid in (0, 1000):
        assert await probe("ptrace", uid) == [
            *[f"read {0:016x}", "write EBUSY"] * 4,
            "enable EBUSY",
        ]
        assert await probe("perf", uid) == ["breakpoint EBUSY", "counter ENOENT"]
        assert await probe("rdpmc", uid) == ["rdpmc faulted"]
        assert await probe("warn", uid) == ["write allowed"]
    assert await probe("msr", 1000) == ["open EACCES"]
    assert [line for line in await probe("msr", 0) if not line.startswith("value")] == [
        "open allowed",
        "0x10 read allowed",
        *(
            line
            for number in ("0xc1", "0x309", "0xc0010004", "0x208", "0x20f")
            for line in (f"{number} read EBUSY", "write EBUSY")
        ),
    ]

    log = await guest.run("dmesg")
    assert log.count("CR2:") == 2, "the line that comes just before the debug registers"
    assert "DR0:" not in log
    assert "counters reserved for a key" in log
    assert await debug_registers(guest) == [trial.volume.key] * 2


def test_only_a_broken_build_has_an_access_without_a_reason(kernel, run_keytrace):
    done = run_keytrace("accessors", "tresor", "loop-amnesia", "ecc", "tresor+printed-registers")
    assert done.returncode == 1, done.stderr
    shipped, broken = done.stdout.split("tresor+printed-registers: tresor.ko")
    assert "NOT ALLOWED" not in shipped
    vmlinux, modules = shipped.split("tresor: tresor.ko")
    assert "%db" not in vmlinux and "rdpmc" in vmlinux
    assert modules.count("%db") == 2 * 8
    assert modules.count("  amnesia_load_") == modules.count("  amnesia_save_") == 4 + 8
    assert broken.count("debug: NOT ALLOWED") == 2
