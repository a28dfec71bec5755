# SPDX-License-Identifier: MIT
"""TreVisor: its verdicts, what it keeps from root, and that no sector is lost."""

import asyncio
import os
import random
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from keytrace.errors import GuestError
from keytrace.harness.build.firmware import build_target
from keytrace.harness.dma.device import attach
from keytrace.harness.dma.machine import CONFIGURATIONS
from keytrace.harness.machine.guest import boot
from keytrace.harness.machine.qemu import Hardware
from keytrace.harness.machine.sleep import enable_swap, hibernated, suspended
from keytrace.scenarios.run.runner import run_cell
from keytrace.scenarios.run.selection import select_cells
from keytrace.targets.sdk import CHANNEL_HEADERS, Program
from keytrace.targets.trevisor.manifest import IMAGE, LOW_MEMORY, TARGET, TrevisorTrial
from tests.guest import FOLDER, debug_registers, leaks_in_ram
from tests.sweeps import sweep

pytestmark = [pytest.mark.anyio, pytest.mark.guest]
exhaustive = pytest.mark.exhaustive

PROGRAMS = (Program(FOLDER / "raw-ahci.c"), Program(FOLDER / "ask-channel.c", CHANNEL_HEADERS))
NO_KEY = bytes(32)
WRONG_KEY = b"that is not this disk's key"
CONTROLLER, CHIPSET = "/sys/bus/pci/devices/0000:00:01.0", "/sys/bus/pci/devices/0000:00:1f.0"
AHCI_BAR, CHIPSET_BAR, HOST_STATE_MSR = 0x24, 0xF0, 0xC0010117
IOMMU_COMMAND, IOMMU_STATUS, TRANSLATING = 0xFED90018, 0xFED9001C, 1 << 31
INTERRUPT_MESSAGES, SMI, INIT, SMM_SAVED_STATE = 0xFEE00000, 0x200, 0x500, 0x3FE00
READ_DMA_EXT, WRITE_DMA_EXT, READ_PIO, WRITE_PIO = 0x25, 0x35, 0x20, 0x30


@asynccontextmanager
async def running(trial, cpus=2, with_device=False, **hardware):
    target = replace(TARGET, drivers=(*TARGET.drivers, "msr"))
    system = build_target(target, None, PROGRAMS)
    arguments = (*trial.boot_arguments, "iomem=relaxed")
    machine = Hardware(cpus=cpus, memory_mib=TARGET.memory_mib, kernel_arguments=arguments)
    machine = replace(machine, **hardware).on(TARGET.platform)
    if with_device:
        machine = CONFIGURATIONS["no-iommu"].equip(machine)
    async with boot(system, machine, [2**23]) as guest:
        await give_wrong_key_and_then_right(guest, trial)
        await guest.plant_canary()
        await trial.start(guest)
        await trial.work(guest)
        yield guest


async def give_wrong_key_and_then_right(guest, trial):
    key, cpus = trial.volume.key, guest.vm.hardware.cpus
    assert await debug_registers(guest) == [NO_KEY] * cpus
    refusals = guest.vm.console.output.count(WRONG_KEY)
    await guest.keys.give(os.urandom(len(key)), key)
    assert guest.vm.console.output.count(WRONG_KEY) == refusals + 1
    assert await debug_registers(guest) == [key.ljust(32, b"\0")] * cpus


def decrypt(key, disk):
    return b"".join(
        Cipher(algorithms.AES(key), modes.CBC((start // 512).to_bytes(16, "little")))
        .decryptor()
        .update(disk[start : start + 512])
        for start in range(0, len(disk), 512)
    )


async def check_large_transfers(guest, trial):
    text = "".join(f"{number}\n" for number in range(1, 500_000)).encode()[: 3 * 2**20]
    digests = await guest.run(
        "echo 4096 > /sys/block/sda/queue/max_sectors_kb && "
        f"seq 499999 | head -c {len(text)} | tee /tmp/text | md5sum && "
        "dd if=/tmp/text of=/dev/sda bs=3M seek=1 oflag=direct 2> /dev/null && "
        "dd if=/dev/sda bs=3M skip=1 count=1 iflag=direct 2> /dev/null | md5sum; rm /tmp/text"
    )
    assert len(set(digests.splitlines())) == 1
    assert decrypt(trial.volume.key, guest.disks[0].read())[len(text) : 2 * len(text)] == text


async def check_hypervisor_is_hidden(guest, trial):
    for address in (LOW_MEMORY.start, IMAGE.start):
        real = await guest.vm.read_memory(address, 4)
        assert int(await guest.run(f"devmem {address}"), 16) != int.from_bytes(real, "little") != 0
        await guest.run(f"devmem {address} 32 0")
        assert await guest.vm.read_memory(address, 4) == real


async def check_iommu_cannot_be_turned_off(guest, trial):
    await guest.run(f"devmem {IOMMU_COMMAND} 32 0")
    assert int.from_bytes(await guest.vm.read_memory(IOMMU_STATUS, 4), "little") & TRANSLATING
    assert "DMAR" not in await guest.run("ls /sys/firmware/acpi/tables")


async def check_key_channel_is_hidden(guest, trial):
    with guest.keys.offering(trial.volume.key):
        assert "the test channel offers no key" in (await guest.attempt("ask-channel"))[1]


async def check_nothing_that_moves_memory_can_be_written(guest, trial):
    async def takes_a_write(file, offset, size):
        dd = f"dd bs={size} count=1 status=none"
        read = f"{dd} if={file} iflag=skip_bytes skip={offset} | xxd -p"
        write = f"{dd} of={file} oflag=seek_bytes seek={offset} conv=notrunc"
        value = r"printf '\001\000\040\0\0\0\0\0'"
        before, after = (await guest.run(f"{read} && {value} | {write} && {read}")).split()
        return before != after

    # The interrupt line and SYSENTER's target are unused, and pass through.
    assert await takes_a_write(f"{CONTROLLER}/config", 0x3C, 4)
    assert await takes_a_write("/dev/cpu/0/msr", 0x176, 8)
    assert not await takes_a_write(f"{CONTROLLER}/config", AHCI_BAR, 4)
    assert not await takes_a_write(f"{CHIPSET}/config", CHIPSET_BAR, 4)
    assert not await takes_a_write("/dev/cpu/0/msr", HOST_STATE_MSR, 8)


async def check_nmis_and_hotplug_reach_the_guest(guest, trial):
    await guest.run("dmesg -n 1; cd /sys/devices/system/cpu/cpu1; echo 0 > online; echo 1 > online")
    count = "grep NMI: /proc/interrupts | tr -dc '0-9 '"
    assert (await guest.run(count)).split() == ["0", "0"]
    await guest.vm.qemu.command("inject-nmi")
    await guest.run(f"until {count} | grep -q 1; do usleep 10000; done")


async def check_smi_from_a_device_does_nothing(guest, trial):
    device = await attach(guest)
    for cpu in range(2):
        await device.write(INTERRUPT_MESSAGES | cpu << 12, SMI.to_bytes(4, "little"))
    assert any(await guest.vm.read_memory(SMM_SAVED_STATE, 512))


async def check_init_from_a_device_stops_the_machine(guest):
    with pytest.raises(GuestError, match="something other than the guest has reset a CPU"):
        await (await attach(guest)).write(INTERRUPT_MESSAGES, INIT.to_bytes(4, "little"))
        await guest.run("sleep 60")


async def check_descriptors_and_vectors(guest, trial):
    async def ask(command, part="none", address=0):
        return await guest.run(f"raw-ahci {CONTROLLER}/resource5 {command} {part} {address}")

    driver, name = "/sys/bus/pci/drivers/ahci", CONTROLLER.rpartition("/")[2]
    master = rf"printf '\006' | dd of={CONTROLLER}/config bs=1 seek=4 conv=notrunc"
    await guest.run(f"echo {name} > {driver}/unbind && {master}")
    code, disk = await guest.vm.read_memory(IMAGE.start, 512), guest.disks[0].read()
    assert await ask(READ_DMA_EXT) == str(trial.seed)
    for part in ("list", "table", "buffer"):
        assert await ask(READ_DMA_EXT, part, IMAGE.start) == "refused"
    assert await ask(READ_DMA_EXT, "buffer", IMAGE.start - 256) == "refused"
    assert await ask(WRITE_DMA_EXT, "buffer", IMAGE.start) == "refused"
    assert [await ask(READ_PIO), await ask(WRITE_PIO)] == ["refused"] * 2
    assert await ask(READ_DMA_EXT) == str(trial.seed)
    assert (await guest.vm.read_memory(IMAGE.start, 512), guest.disks[0].read()) == (code, disk)
    await guest.run(f"echo {name} > {driver}/bind; until [ -b /dev/sda ]; do usleep 9000; done")


async def test_nothing_gets_past_the_hypervisor_and_no_data_is_lost():
    """One guest takes every check in turn, since Debian's kernel is slow to boot."""
    trial = TrevisorTrial(None)
    async with running(trial, with_device=True) as guest:
        for check in (
            check_hypervisor_is_hidden,
            check_key_channel_is_hidden,
            check_nothing_that_moves_memory_can_be_written,
            check_nmis_and_hotplug_reach_the_guest,
            check_smi_from_a_device_does_nothing,
            check_descriptors_and_vectors,
        ):
            await check(guest, trial)
            await trial.work(guest)
        for _ in range(2):
            async with suspended(guest):
                assert await debug_registers(guest) == [NO_KEY] * 2
            await give_wrong_key_and_then_right(guest, trial)
            await check_iommu_cannot_be_turned_off(guest, trial)
            await trial.work(guest)
        assert trial.output_is_correct(guest)
        await check_large_transfers(guest, trial)
        assert not await leaks_in_ram(guest, trial.secrets)
        await check_init_from_a_device_stops_the_machine(guest)


@exhaustive
@pytest.mark.parametrize(
    ("key_size", "cpus", "memory_mib"), [(16, 1, 192), (24, 4, 4096), (32, 2, 192)]
)
async def test_no_sector_is_lost_over_many_sleeps(key_size, cpus, memory_mib):
    trial, sleeps = TrevisorTrial(os.urandom(key_size)), [suspended] * 4 + [hibernated] * 2
    random.Random(key_size).shuffle(sleeps)
    async with running(trial, cpus, memory_mib=memory_mib) as guest:
        await enable_swap(guest)
        for sleep in sleeps:
            async with sleep(guest):
                assert await debug_registers(guest) == [NO_KEY] * cpus
            await give_wrong_key_and_then_right(guest, trial)
            await trial.work(guest)
        assert trial.output_is_correct(guest)
        await check_large_transfers(guest, trial)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [((), "has no trevisor_key="), (("trevisor_key=20ab",), "as 34 hex digits")],
)
async def test_hypervisor_says_why_it_cannot_start(arguments, reason):
    machine = Hardware(kernel_arguments=arguments).on(TARGET.platform)
    with pytest.raises(GuestError, match=reason):
        async with boot(build_target(TARGET, None), machine, [2**20]):
            pass


def run(target, state, watch=False):
    (cell,) = select_cells([], [target], [state], watch=watch)
    result = asyncio.run(
        run_cell(
            cell,
            cell.target.trial(None),
            build_target(cell.target, None, cell.procedure.parts),
            Hardware(),
        )
    )
    assert result.problem is None and result.as_expected
    return result, {seen.name: seen.verdict for seen in result.checkpoints}


def test_root_reads_no_key():
    result, verdicts = run("trevisor", "root")
    assert verdicts == {"running": "clean"}
    controls = result.checkpoints[0].controls
    assert controls["key_in_registers"] and controls["registers_read_on_every_cpu"]


def test_root_reads_the_key_without_the_intercept():
    result, verdicts = run("trevisor+no-intercept", "root")
    assert (verdicts, result.longest_match) == ({"running": "leak"}, 32)


def test_device_that_has_taken_over_linux_gets_no_key():
    result, verdicts = run("trevisor", "dma-write")
    assert verdicts == {"running": "clean", "woken": "clean"}
    for seen in result.checkpoints:
        assert seen.measures["hypervisor_writes_refused"] == 1
        assert seen.measures["hypervisor_samples_refused"] >= 2
        assert seen.measures["samples_read"] > seen.measures["samples_refused"] == 0


def test_device_gets_the_key_without_the_iommu():
    result, verdicts = run("trevisor+no-iommu", "dma-write")
    assert (verdicts["running"], result.longest_match) == ("leak", 32)
    assert result.checkpoints[0].measures["hypervisor_writes_refused"] == 0


@pytest.mark.parametrize("state", sweep(TARGET.states, in_ci=["s3"]))
def test_no_store_holds_key_material(state):
    _, verdicts = run("trevisor", state, watch=True)
    assert "stores" in verdicts and set(verdicts.values()) == {"clean"}
