# SPDX-License-Identifier: MIT
"""The same I/O with no encryption, and a key that the guest never gets."""

from keytrace.targets.sdk import Machine, Target
from keytrace.targets.sdk.volumes import VOLUME_TOOLS, DiskTrial, Volume, aes_key


class PlainTrial(DiskTrial):
    def __init__(self, key: bytes | None) -> None:
        super().__init__([Volume("volume", aes_key(key))])

    async def start(self, machine: Machine) -> None:
        await machine.run(f"ln -s {machine.disks[0].device} {self.volumes[0].path}")

    def plaintext(self, volume: Volume, disk: bytes) -> bytes:
        return disk


TARGET = Target("none", "no encryption", VOLUME_TOOLS, PlainTrial, drivers=("dm-mod",))
