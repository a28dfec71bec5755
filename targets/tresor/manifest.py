# SPDX-License-Identifier: MIT
"""TRESOR: dm-crypt gets a dummy key, and the real one is in DR0-3."""

import base64
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.secret import Secret
from keytrace.targets.key_entry import (
    DMA_WRITE_LEAKS,
    NMI_UNGUARDED,
    ROOT_LEAKS,
    atomic_section,
    enter_key,
    in_debug_registers,
    key_record,
)
from keytrace.targets.parts import CPUKEY, KEY_ENTRY, Module
from keytrace.targets.target import Fault, Machine, Target
from keytrace.targets.volumes import VOLUME_TOOLS, DiskTrial, Mode, Volume, aes_key

FOLDER = Path(__file__).parent


class TresorTrial(DiskTrial):
    atomic_section = atomic_section("cpukey_aes*", callers=("run_section",))

    def __init__(self, key: bytes | None, mode: Mode = "cbc", sector_size: int = 512) -> None:
        self.volume = Volume("volume", aes_key(key), mode, sector_size)
        self.dummy_key = os.urandom(len(self.volume.key))
        super().__init__([self.volume])

    async def start(self, machine: Machine) -> None:
        await machine.load_module("tresor")
        await self.enter_again(machine)
        await self.open_volume(machine)

    async def open_volume(self, machine: Machine) -> None:
        cipher = f"{self.volume.mode}(tresor)"
        device = machine.disk_device(0)
        await machine.run(self.volume.open_command(device, cipher, self.dummy_key.hex()))

    async def enter_again(self, machine: Machine) -> None:
        await enter_key(machine, self.volume.key)

    def markers(self) -> Mapping[str, bytes]:
        return {"dummy_key": self.dummy_key}

    def key_registers(self) -> Mapping[str, int]:
        return in_debug_registers(self.volume.key)


class PassphraseTrial(TresorTrial):
    """The key is typed in as a passphrase, and so crosses RAM for a moment."""

    def __init__(self, key: bytes | None) -> None:
        if key is not None:
            raise KeytraceError(
                "this target derives its key from a passphrase, and takes no other."
            )
        self.passphrase = base64.b64encode(os.urandom(24))
        salt, iterations = os.urandom(16), 1000
        super().__init__(hashlib.pbkdf2_hmac("sha256", self.passphrase, salt, iterations))
        self.record = key_record(self.volume.key, salt, iterations)
        self.secrets = [*self.secrets, Secret("passphrase", self.passphrase, "passphrase")]

    async def enter_again(self, machine: Machine) -> None:
        await machine.run(f"echo {self.record} > /record")
        with machine.entry_window():
            await machine.run_at_console(
                "cpukey unlock /record", {b"Passphrase: ": self.passphrase}
            )


FAULTS = (
    Fault(FOLDER / "faults/transient-spill.patch", ["*/stores"]),
    Fault(FOLDER / "faults/dirty-xmm.patch", ["*/registers"]),
    Fault(FOLDER / "faults/interrupts-on.patch", ["nmi/saved-registers", "nmi/stores"]),
    Fault(FOLDER / "faults/round-key-spill.patch", ["*/ram", "*/stores"]),
    Fault(FOLDER / "faults/kdf-residue.patch", ["*/ram", "*/stores"], PassphraseTrial),
    Fault(FOLDER / "faults/saved-on-suspend.patch", ["s3/ram", "s3/stores"]),
    Fault(FOLDER / "faults/printed-registers.patch", ["*/ram", "*/stores", "*/logs"]),
    NMI_UNGUARDED,
)

TARGET = Target(
    "tresor",
    "AES with the key in the debug registers",
    (Module("tresor", (CPUKEY, FOLDER)), KEY_ENTRY, *VOLUME_TOOLS),
    TresorTrial,
    leaks=(*DMA_WRITE_LEAKS, *ROOT_LEAKS),
    faults=FAULTS,
)
