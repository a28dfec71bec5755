# SPDX-License-Identifier: MIT
"""Loop-Amnesia: two volumes on loop devices, their keys wrapped under a master key in MSRs."""

import os
import struct
from collections.abc import Mapping
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from keytrace.targets.sdk import Fault, KeyCode, Machine, Module, Secret, Target
from keytrace.targets.sdk.cipher_tour import ROUND_TRIP, CipherTour
from keytrace.targets.sdk.key_entry import (
    DMA_WRITE_LEAKS,
    NMI_UNGUARDED,
    ROOT_LEAKS,
    atomic_section,
    enter_key,
    some_cpu_has_key,
)
from keytrace.targets.sdk.parts import CPUKEY, KEY_ENTRY
from keytrace.targets.sdk.volumes import VOLUME_TOOLS, DiskTrial, Volume, aes_key

FOLDER = Path(__file__).parent
FIRST_SPARE_MTRR, MTRR_ADDRESS_SHIFT = 0x208, 12  # as in banks.c and msrs.S


class AmnesiaTrial(DiskTrial):
    atomic_section = atomic_section(
        "cpukey_aes*",
        "amnesia_*wrap",
        callers=("run_section", "load_master", "amnesia_load_*", "unwrap"),
    )
    key_code = KeyCode()
    key_bits = range(MTRR_ADDRESS_SHIFT, MTRR_ADDRESS_SHIFT + 16)

    def __init__(self, key: bytes | None) -> None:
        super().__init__(
            [Volume("volume-1", aes_key(key)), Volume("volume-2", aes_key(None), "xts", 4096)]
        )
        self.slots = dict(enumerate(self.volumes, start=1))
        self.dummy_keys = {
            slot: slot.to_bytes(4) + os.urandom(len(volume.key) - 4)
            for slot, volume in self.slots.items()
        }
        self.masters: list[bytes] = []
        self.msrs = ""
        self._tour = CipherTour("amnesia", self.volumes[0].key)
        self.secrets = [*self.secrets, *self._tour.secrets]

    async def start(self, machine: Machine) -> None:
        await machine.load_module("amnesia")
        self.msrs = (await machine.run("cat /sys/module/amnesia/parameters/msrs")).strip()
        other_bank = "counters" if self.msrs == "spare-mtrrs" else "mtrrs"
        self.key_code = KeyCode(["cpukey_derive"], idle=[f"amnesia_*_{other_bank}"])
        await self.enter_again(machine)
        for slot, volume in self.slots.items():
            loop, cipher = f"/dev/loop{slot}", f"{volume.mode}(amnesia)"
            opening = volume.open_command(loop, cipher, self.dummy_keys[slot].hex())
            await machine.run(f"losetup {loop} {machine.disks[slot - 1].device} && {opening}")

    async def tour(self, machine: Machine) -> None:
        spare_slots = dict(enumerate(self._tour.keys, len(self.slots) + 1))
        for slot, key in spare_slots.items():
            await self._tour.enter(machine, key, slot)
        for slot, key in {1: self.volumes[0].key, **spare_slots}.items():
            await self._tour.use(machine, key, slot)
        for slot in (0, 1):
            await self._tour.offer_wrong_key(machine, self.volumes[1].key[:16], slot)

    def output_is_correct(self, machine: Machine) -> bool:
        return self._tour.is_correct and super().output_is_correct(machine)

    async def enter_again(self, machine: Machine) -> None:
        if await some_cpu_has_key(machine):
            await enter_key(machine, self.masters[-1])
            return
        await self.enter_new_master(machine)
        for slot, volume in self.slots.items():
            await enter_key(machine, volume.key, slot)

    async def enter_new_master(self, machine: Machine) -> None:
        """The module would make its own, which the host could not trace."""
        self.masters.append(os.urandom(16))
        master = Secret(f"master-{len(self.masters)}", self.masters[-1], "aes")
        self.secrets = [master, *self.secrets]
        await enter_key(machine, master.value)

    def markers(self) -> Mapping[str, bytes]:
        wrap = Cipher(algorithms.AES(self.masters[-1]), modes.ECB()).decryptor().update
        wrapped = {f"wrapped_key_{slot}": wrap(each.key[:16]) for slot, each in self.slots.items()}
        return {"dummy_key": self.dummy_keys[1], **wrapped}

    def key_registers(self) -> Mapping[str, int]:
        # QEMU shows the host its MTRRs, but not the performance counters.
        if self.msrs != "spare-mtrrs":
            return {}
        pieces = enumerate(struct.unpack("<8H", self.masters[-1]), FIRST_SPARE_MTRR)
        return {f"MSR{number:#x}": piece << MTRR_ADDRESS_SHIFT for number, piece in pieces}

    def notes(self) -> Mapping[str, str]:
        return {"msrs": self.msrs}


TARGET = Target(
    "loop-amnesia",
    "AES with volume keys wrapped under a master key in MSRs",
    (Module("amnesia", (CPUKEY, FOLDER)), KEY_ENTRY, ROUND_TRIP, *VOLUME_TOOLS),
    AmnesiaTrial,
    leaks=(*DMA_WRITE_LEAKS, *ROOT_LEAKS),
    faults=(Fault(FOLDER / "faults/split-spill.patch", ["*/ram", "*/stores"]), NMI_UNGUARDED),
)
