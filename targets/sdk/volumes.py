# SPDX-License-Identifier: MIT
"""Trials that keep data on disks, and the host's reference computation for them."""

import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from keytrace.errors import KeytraceError
from keytrace.model.secret import Secret
from keytrace.targets.sdk.machine import Machine
from keytrace.targets.sdk.parts import CHANNEL_HEADERS, GUEST, Program
from keytrace.targets.sdk.trial import Trial

VOLUME_TOOLS = (Program(GUEST / "volume.c", CHANNEL_HEADERS), Program(GUEST / "exercise.c"))
REGION = 64 * 1024  # as in exercise.c
VOLUME_SIZE = 16 * REGION

Mode = Literal["cbc", "xts"]


def aes_key(given: bytes | None) -> bytes:
    if given is None:
        return os.urandom(32)
    if len(given) not in (16, 24, 32):
        raise KeytraceError(f"an AES key has 16, 24 or 32 bytes, and this one has {len(given)}.")
    return given


def suits_xts(key: bytes) -> bool:
    return len(key) == 32 and key[:16] != key[16:]


@dataclass(frozen=True)
class Volume:
    """A dm-crypt volume with plain64 IVs."""

    name: str
    key: bytes = field(repr=False)
    mode: Mode = "cbc"
    sector_size: int = 512

    @property
    def path(self) -> str:
        return f"/dev/mapper/{self.name}"

    @property
    def secret(self) -> Secret:
        return Secret(self.name, self.key, "xts" if self.mode == "xts" else "aes")

    def open_command(self, device: str, cipher: str, key: str) -> str:
        return f"volume open {self.name} {device} 'capi:{cipher}-plain64' {key} {self.sector_size}"

    def decrypt(self, disk: bytes) -> bytes:
        mode = modes.XTS if self.mode == "xts" else modes.CBC
        return b"".join(
            Cipher(algorithms.AES(self.key), mode(number.to_bytes(16, "little")))
            .decryptor()
            .update(disk[start : start + self.sector_size])
            for number, start in enumerate(range(0, len(disk), self.sector_size))
        )


class DiskTrial(Trial):
    """Writes one more region of each volume on every lap, and reads all the earlier ones back."""

    def __init__(self, volumes: Sequence[Volume]) -> None:
        self.volumes = volumes
        self.secrets = [volume.secret for volume in volumes]
        self.disk_sizes = [VOLUME_SIZE] * len(volumes)
        self.seed = int.from_bytes(os.urandom(6))
        self.laps = 0

    def next_lap(self) -> str:
        """The command for one more lap, which from now on counts as written."""
        self.laps += 1
        return self._exercise("once")

    async def work(self, machine: Machine) -> None:
        await machine.run(self.next_lap())

    def endless_work(self) -> str:
        return self._exercise("forever")

    def _exercise(self, how_long: str) -> str:
        paths = " ".join(volume.path for volume in self.volumes)
        return f"exercise {how_long} {self.seed} {self.laps - 1} {paths}"

    def plaintext(self, volume: Volume, disk: bytes) -> bytes:
        return volume.decrypt(disk)

    def output_is_correct(self, machine: Machine) -> bool:
        written = self.laps * REGION
        words = written // 8
        expected = struct.pack(f"<{words}Q", *range(self.seed, self.seed + words))
        disks = (disk.read() for disk in machine.disks[: len(self.volumes)])
        return written > 0 and all(
            self.plaintext(volume, disk[:written]) == expected and not disk[written:].strip(b"\0")
            for volume, disk in zip(self.volumes, disks, strict=True)
        )


class StockTrial(DiskTrial):
    """Stock dm-crypt, which is given the real key."""

    def __init__(self, cipher: str, key: bytes | None) -> None:
        super().__init__([Volume("volume", aes_key(key))])
        self.cipher = cipher

    async def start(self, machine: Machine) -> None:
        (volume,) = self.volumes
        source = f"channel:{len(volume.key)}"
        with machine.keys.offering(volume.key):
            await machine.run(volume.open_command(machine.disks[0].device, self.cipher, source))
