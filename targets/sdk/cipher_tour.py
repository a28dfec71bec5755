# SPDX-License-Identifier: MIT
"""Uses the AES code of cpukey/ in the ways that one volume does not."""

import os

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from keytrace.model.secret import Secret
from keytrace.targets.sdk.key_entry import TypedKey, enter_key, is_rejected
from keytrace.targets.sdk.machine import Machine
from keytrace.targets.sdk.parts import AF_ALG, GUEST, Program
from keytrace.targets.sdk.volumes import suits_xts

ROUND_TRIP = Program(GUEST / "round-trip.c", (AF_ALG,))
KEY_SIZES = (16, 24, 32)
# A lap of six blocks and each shorter step. XTS then steals ciphertext for five bytes more.
LENGTHS = {"cbc": 16 * (6 + 1), "xts": 16 * (6 + 2 + 1 + 1) + 5}


class CipherTour:
    """With the volume's own key, it has one of each size. The first of its own is typed."""

    def __init__(self, cipher: str, volume_key: bytes) -> None:
        self._cipher = cipher
        sizes = [size for size in KEY_SIZES if size != len(volume_key)]
        sizes += [32] if len(volume_key) == 32 and not suits_xts(volume_key) else []
        self._typed = TypedKey(sizes[0])
        self.keys = [self._typed.key, *map(os.urandom, sizes[1:])]
        self.secrets = [Secret(f"aes-{8 * len(key)}", key, "aes") for key in self.keys]
        name = f"{self.secrets[0].name}-passphrase"
        self.secrets.append(Secret(name, self._typed.passphrase, "passphrase"))
        self.is_correct = True

    async def enter(self, machine: Machine, key: bytes, slot: int = 0) -> None:
        if key == self._typed.key:
            await self._typed.enter(machine, slot)
        else:
            await enter_key(machine, key, slot)

    async def use(self, machine: Machine, key: bytes, slot: int = 0) -> None:
        """Each mode in both directions, under the key that is in this slot."""
        for name in ("cbc", "xts") if suits_xts(key) else ("cbc",):
            plaintext = bytes(range(LENGTHS[name]))
            mode = (modes.XTS if name == "xts" else modes.CBC)(bytes(16))
            ciphertext = Cipher(algorithms.AES(key), mode).encryptor().update(plaintext)
            arguments = f"'{name}({self._cipher})' {slot} {len(key)} {len(plaintext)}"
            printed = await machine.run(f"round-trip {arguments}")
            self.is_correct &= printed.split() == [ciphertext.hex(), plaintext.hex()]

    async def offer_wrong_key(self, machine: Machine, key: bytes, slot: int = 0) -> None:
        self.is_correct &= await is_rejected(machine, key, slot)
