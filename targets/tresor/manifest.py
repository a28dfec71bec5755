# SPDX-License-Identifier: MIT
"""TRESOR: dm-crypt gets a dummy key, and the real one is in DR0-3."""

import os
from collections.abc import Mapping
from pathlib import Path

from keytrace.targets.sdk import Fault, KeyCode, KeytraceError, Machine, Module, Secret, Target
from keytrace.targets.sdk.cipher_tour import ROUND_TRIP, CipherTour
from keytrace.targets.sdk.key_entry import (
    DMA_WRITE_LEAKS,
    NMI_UNGUARDED,
    ROOT_LEAKS,
    TypedKey,
    atomic_section,
    enter_key,
    in_debug_registers,
)
from keytrace.targets.sdk.parts import CPUKEY, KEY_ENTRY
from keytrace.targets.sdk.volumes import VOLUME_TOOLS, DiskTrial, Mode, Volume, aes_key

FOLDER = Path(__file__).parent


class TresorTrial(DiskTrial):
    atomic_section = atomic_section("cpukey_aes*", callers=("run_section",))
    key_code = KeyCode(["cpukey_derive"])

    def __init__(self, key: bytes | None, mode: Mode = "cbc", sector_size: int = 512) -> None:
        self.volume = Volume("volume", aes_key(key), mode, sector_size)
        self.dummy_key = os.urandom(len(self.volume.key))
        super().__init__([self.volume])
        self._tour = CipherTour("tresor", self.volume.key)
        self.secrets = [*self.secrets, *self._tour.secrets]

    async def start(self, machine: Machine) -> None:
        await machine.load_module("tresor")
        await self.enter_again(machine)
        await self.open_volume(machine)

    async def tour(self, machine: Machine) -> None:
        """There is room for one key, so the volume's makes way for the others."""
        await machine.run(f"volume close {self.volume.name} && cpukey forget")
        for key in self._tour.keys:
            await self._tour.enter(machine, key)
            await self._tour.use(machine, key)
            await machine.run("cpukey forget")
        await self.enter_again(machine)
        await self._tour.use(machine, self.volume.key)
        await self._tour.offer_wrong_key(machine, self._tour.keys[-1])
        await self.open_volume(machine)

    def output_is_correct(self, machine: Machine) -> bool:
        return self._tour.is_correct and super().output_is_correct(machine)

    async def open_volume(self, machine: Machine) -> None:
        cipher = f"{self.volume.mode}(tresor)"
        device = machine.disks[0].device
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
        self.typed = TypedKey(32)
        super().__init__(self.typed.key)
        self.secrets = [*self.secrets, Secret("passphrase", self.typed.passphrase, "passphrase")]

    async def enter_again(self, machine: Machine) -> None:
        await self.typed.enter(machine)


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
    (Module("tresor", (CPUKEY, FOLDER)), KEY_ENTRY, ROUND_TRIP, *VOLUME_TOOLS),
    TresorTrial,
    leaks=(*DMA_WRITE_LEAKS, *ROOT_LEAKS),
    faults=FAULTS,
)
