# SPDX-License-Identifier: MIT
"""The host's side of the key-holding code in cpukey/."""

import base64
import hashlib
import os
import re
import struct

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from keytrace.errors import KeytraceError
from keytrace.targets.sdk.machine import Machine
from keytrace.targets.sdk.parts import CPUKEY
from keytrace.targets.sdk.target import Fault
from keytrace.targets.sdk.trial import AtomicSection

RECORD = r"cpukey-record 1 pbkdf2-sha256 ([1-9]\d{0,8}) (\d{3}) ([0-9a-f]{32}) [0-9a-f]{32}"
NMI_UNGUARDED = Fault(CPUKEY / "nmi-unguarded.patch", ["nmi/saved-registers"])
# Root, or a device that can write to the kernel, can make it store any register.
DMA_WRITE_LEAKS = ("dma-write/running", "dma-write/stores")
ROOT_LEAKS = ("root/running", "root/stores")


def atomic_section(*routines: str, callers: tuple[str, ...]) -> AtomicSection:
    shared = ("cpukey_begin", "cpukey_load_*", "cpukey_verify", "cpukey_wipe_registers")
    checks = ("cpukey_encrypt_probe", "cpukey_has_check")
    return AtomicSection((*checks, *routines), (*shared, *callers), "cpukey_end")


async def enter_key(machine: Machine, key: bytes, slot: int = 0) -> None:
    """Enter a key through the test channel, so that it never crosses the guest's RAM."""
    with machine.keys.offering(key):
        await machine.run(f"cpukey -s {slot} -b {8 * len(key)} channel")


async def is_rejected(machine: Machine, key: bytes, slot: int = 0) -> bool:
    """Offer a key to a slot that holds another."""
    with machine.keys.offering(key):
        _, complaint = await machine.attempt(f"cpukey -s {slot} -b {8 * len(key)} channel")
    return "wrong key" in complaint


class TypedKey:
    """A fresh key that is typed in as a passphrase, and so crosses RAM for a moment."""

    def __init__(self, size: int) -> None:
        self.passphrase = base64.b64encode(os.urandom(24))
        salt, iterations = os.urandom(16), 1000
        self.key = hashlib.pbkdf2_hmac("sha256", self.passphrase, salt, iterations, size)
        self._record = key_record(self.key, salt, iterations)

    async def enter(self, machine: Machine, slot: int = 0) -> None:
        unlock = f"echo {self._record} > /record && cpukey -s {slot} unlock /record"
        with machine.keys.entry_window():
            await machine.run_at_console(unlock, {b"Passphrase: ": self.passphrase})


def check_value(key: bytes) -> bytes:
    """Tells this key from any other, and is no secret."""
    encryptor = Cipher(algorithms.AES(key.ljust(32, b"\0")), modes.ECB()).encryptor()
    return encryptor.update(b"cpukey check v1" + bytes([len(key)]))


def key_record(key: bytes, salt: bytes, iterations: int) -> str:
    """What `cpukey enrol` would have written for the passphrase that gives this key."""
    check = check_value(key)
    return f"cpukey-record 1 pbkdf2-sha256 {iterations} {8 * len(key)} {salt.hex()} {check.hex()}"


def key_from_record(record: str, passphrase: bytes, origin: object) -> bytes | None:
    """What `cpukey unlock` would derive, or None if the passphrase is not this record's."""
    fields = re.fullmatch(RECORD, record := record.strip())
    if not fields:
        raise KeytraceError(f"{origin} is not a version 1 key record from `cpukey enrol`.")
    iterations, salt = int(fields[1]), bytes.fromhex(fields[3])
    key = hashlib.pbkdf2_hmac("sha256", passphrase, salt, iterations)[: int(fields[2]) // 8]
    return key if key_record(key, salt, iterations) == record else None


async def some_cpu_has_key(machine: Machine) -> bool:
    return bool((await machine.run("cat /sys/class/misc/cpukey/keyed_cpus")).strip())


def in_debug_registers(key: bytes) -> dict[str, int]:
    words = struct.unpack("<4Q", key.ljust(32, b"\0"))
    return {f"DR{number}": word for number, word in enumerate(words)}
