# SPDX-License-Identifier: MIT
"""Nothing sleeps on a pinned CPU, and an NMI during key entry leaves nothing behind."""

import hashlib
import hmac
import re
import struct

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from keytrace.harness.inspect.debugger import debugging
from keytrace.harness.inspect.sections import interrupt_everywhere
from keytrace.harness.machine.registers import read_working_registers
from keytrace.targets.sdk import AtomicSection, Program
from keytrace.targets.sdk.key_entry import enter_key, key_record
from keytrace.targets.tresor.manifest import TARGET
from tests.guest import FOLDER, at_console, debug_registers
from tests.targets.ecc import TARGET as ECC
from tests.targets.ecc import import_scalar
from tests.targets.patches import patched

pytestmark = pytest.mark.anyio

KEY = hashlib.sha256(b"a key").digest()
GFP_DIRECT_RECLAIM = 1 << 10
NMI_STACK_IN_TSS, NMI_STACK_SIZE = 0x2C, 8192
DERIVATION = AtomicSection(
    ("*_iteration", "*_iterations", "*sha256*", "*xor*", "*_pad*", "*_link*"), (), "cpukey_end"
)


@pytest.fixture
def start(boot_guest):
    async def start(patch=None, parts=(), cpus=1):
        target = patched(TARGET, patch) if patch else TARGET
        guest = await boot_guest([*target.parts, *parts], cpus=cpus)
        await guest.load_module("tresor")
        await guest.run("dmesg -n 1")
        return guest

    return start


async def address_of(guest, symbol):
    return int((await guest.run(f"grep -w -m 1 {symbol} /proc/kallsyms")).split()[0], 16)


@pytest.mark.parametrize(("patch", "may_sleep"), [(None, False), ("sleeping-walk", True)])
async def test_af_alg_request_does_not_sleep_for_memory(start, patch, may_sleep):
    guest = await start(patch, [Program(FOLDER / "split-block.c")])
    await enter_key(guest, KEY)
    walk, allocate, unpin = [
        await address_of(guest, name)
        for name in ("skcipher_walk_virt", "__kmalloc_noprof", "cpukey_unpin")
    ]
    reference = Cipher(algorithms.AES(KEY), modes.CBC(bytes(16))).encryptor().update(bytes(64))

    async def encrypt():
        assert await guest.run("split-block 'cbc(tresor)' 64") == reference.hex()

    async with debugging(guest.vm.qemu, encrypt) as (debugger, running):
        await debugger.break_at([walk])
        await debugger.run(running)
        await debugger.break_at([allocate, unpin])
        assert (await debugger.run(running)).rip == allocate
        (registers,) = await read_working_registers(guest.vm.qemu)
    assert bool(registers["RSI"] & GFP_DIRECT_RECLAIM) == may_sleep


def words_of_derivation(passphrase, salt):
    """The 32-bit words, in both byte orders, that go into its first steps and come out of them."""
    hashed = hashlib.sha256(passphrase).digest()
    inner_pad, outer_pad = (bytes(byte ^ mask for byte in hashed) for mask in (0x36, 0x5C))
    secrets, message = [passphrase, hashed, inner_pad, outer_pad], salt + (1).to_bytes(4)
    for count in range(1, 10):
        secrets.append(hashlib.sha256(inner_pad.ljust(64, b"\x36") + message).digest())
        secrets.append(message := hmac.digest(passphrase, message, "sha256"))
        secrets.append(hashlib.pbkdf2_hmac("sha256", passphrase, salt, count))
    joined = b"".join(secrets)
    return {word for order in "<>" for (word,) in struct.iter_unpack(f"{order}I", joined)}


@pytest.mark.parametrize(("patch", "leaks"), [(None, False), ("hash-in-general-register", True)])
async def test_nmi_saves_nothing_of_a_derivation(start, patch, leaks):
    guest = await start(patch)
    passphrase, salt = hashlib.sha384(b"a passphrase").hexdigest().encode(), bytes(range(16))
    key = hashlib.pbkdf2_hmac("sha256", passphrase, salt, 1000)
    await guest.run(f"echo {key_record(key, salt, 1000)} > /record")

    evidence = await interrupt_everywhere(
        guest, DERIVATION, lambda: at_console(guest, "cpukey unlock /record", passphrase)
    )
    assert all(evidence.controls.values()) and evidence.measures["nmis"] > 100
    assert await debug_registers(guest) == [key]
    saved = {word for frame in evidence.fragments for word in memoryview(frame.contents).cast("I")}
    assert bool(saved & words_of_derivation(passphrase, salt)) == leaks


async def test_derivation_is_right_at_every_edge_of_a_block(start):
    guest = await start()
    for length in (1, 63, 64, 65, 119, 120, 127, 128, 503, 504, 512):
        passphrase, salt = hashlib.shake_128(b"").hexdigest(256).encode()[:length], KEY[:16]
        key = hashlib.pbkdf2_hmac("sha256", passphrase, salt, 1000 + length, 16 + length % 3 * 8)
        await guest.run(f"cpukey forget; echo {key_record(key, salt, 1000 + length)} > /record")
        await at_console(guest, "cpukey unlock /record", passphrase)
        assert await debug_registers(guest) == [key.ljust(32, b"\0")], length


async def nmi_stacks_in_use(guest):
    """For each CPU, whether its NMI stack holds anything."""
    task_states = re.findall(r"TR =\w+ (\w+)", await guest.vm.qemu.ask_monitor("info registers -a"))
    in_use = []
    async with debugging(guest.vm.qemu, lambda: guest.run("true")) as (debugger, _):
        for task_state in task_states:
            pointer = await debugger.read(int(task_state, 16) + NMI_STACK_IN_TSS, 8)
            top = int.from_bytes(pointer, "little")
            pieces = [
                await debugger.read(at, 1024) for at in range(top - NMI_STACK_SIZE, top, 1024)
            ]
            in_use.append(any(b"".join(pieces)))
    return in_use


async def test_nmi_stacks_are_wiped_whenever_a_key_comes_or_goes(boot_guest):
    guest = await boot_guest(ECC.parts)
    await guest.run("dmesg -n 1; insmod /lib/ecc.ko")
    for step in (
        lambda: enter_key(guest, (5).to_bytes(21)),
        lambda: import_scalar(guest, 6),  # which is refused
        lambda: guest.run("cpukey forget"),
    ):
        # Each CPU in turn has the other print its stack, from an NMI.
        for cpu in (0, 1):
            await guest.run(f"echo l | taskset -c {cpu} tee /proc/sysrq-trigger")
        assert await nmi_stacks_in_use(guest) == [True, True]
        await step()
        assert await nmi_stacks_in_use(guest) == [False, False]
