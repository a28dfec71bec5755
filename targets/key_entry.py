# SPDX-License-Identifier: MIT
"""The host's side of the key-holding code in cpukey/."""

import hashlib
import re
import struct

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from keytrace.errors import KeytraceError
from keytrace.targets.parts import CPUKEY
from keytrace.targets.target import AtomicSection, Fault, Machine

RECORD = r"cpukey-record 1 pbkdf2-sha256 ([1-9]\d{0,8}) (\d{3}) ([0-9a-f]{32}) [0-9a-f]{32}"
NMI_UNGUARDED = Fault(CPUKEY / "nmi-unguarded.patch", ["nmi/saved-registers"])
# Root, or a device that can write to the kernel, can make it store any register.
DMA_WRITE_LEAKS = ("dma-write/running", "dma-write/stores")
ROOT_LEAKS = ("root/running", "root/stores")


def atomic_section(*routines: str, callers: tuple[str, ...]) -> AtomicSection:
    shared = ("cpukey_begin", "cpukey_load_*", "cpukey_wipe_registers")
    return AtomicSection(("cpukey_encrypt_probe", *routines), (*shared, *callers), "cpukey_end")


async def enter_key(machine: Machine, key: bytes, slot: int = 0) -> None:
    """Enter a key through the test channel, so that it never crosses the guest's RAM."""
    with machine.offering(key):
        await machine.run(f"cpukey -s {slot} -b {8 * len(key)} channel")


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
