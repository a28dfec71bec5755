# SPDX-License-Identifier: MIT
"""A QEMU that crashes while the guest boots costs the cell only if it does so again."""

import os
import signal
from dataclasses import replace

import pytest

from keytrace.errors import GuestError
from keytrace.harness.machine.guest import Guest
from keytrace.targets.sdk import PC

pytestmark = pytest.mark.anyio

WRAPPER = """#!/bin/sh
echo $$ >> {starts}
ulimit -c 0
exec {qemu} "$@"
"""


@pytest.mark.parametrize(("crashes", "name"), [(1, "SIGSEGV"), (2, "SIGSEGV"), (1, "SIGKILL")])
async def test_only_one_crash_is_forgiven(boot_guest, tmp_path, monkeypatch, crashes, name):
    starts, wrapper = tmp_path / "starts", tmp_path / "qemu"
    wrapper.write_text(WRAPPER.format(starts=starts, qemu=PC.qemu))
    wrapper.chmod(0o755)
    await_boot = Guest.await_boot

    async def crashing(guest):
        if len(started := starts.read_text().split()) <= crashes:
            os.kill(int(started[-1]), signal.Signals[name])
        await await_boot(guest)

    monkeypatch.setattr(Guest, "await_boot", crashing)
    booting = boot_guest(platform=replace(PC, qemu=str(wrapper)))
    if (crashes, name) == (1, "SIGSEGV"):
        assert await (await booting).run("echo up") == "up\n"
    else:
        with pytest.raises(GuestError, match=f"status -{signal.Signals[name]}"):
            await booting
