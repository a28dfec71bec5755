# SPDX-License-Identifier: MIT
"""What evidence takes of the host's disk."""

import pytest

from keytrace.harness.machine.scratch import ScratchFile


@pytest.mark.anyio
async def test_sparse_dump_equals_the_one_that_qemu_writes_itself(boot_guest):
    guest = await boot_guest()
    async with guest.vm.paused():
        sparse = (await guest.collect("sparse")).image
        with ScratchFile() as plain:
            protocol = f"file:{plain.path}"
            await guest.vm.qemu.command(
                "dump-guest-memory", {"paging": False, "protocol": protocol}
            )
            assert sparse.read_bytes() == plain.path.read_bytes()
    assert guest.canary in sparse.read_bytes()
    assert 512 * sparse.stat().st_blocks < sparse.stat().st_size / 2


@pytest.mark.anyio
async def test_registers_are_read_without_a_disk(boot_guest, monkeypatch, tmp_path):
    guest = await boot_guest()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(FileNotFoundError):
        ScratchFile()
    assert len((await guest.collect_registers("now")).registers) == 2
