# SPDX-License-Identifier: MIT
"""The targets' AES, inside a guest, against NIST's vectors and against OpenSSL."""

import random
import struct
from typing import NamedTuple

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography_vectors import open_vector_file

from keytrace.targets import find_target
from tests.guest import VECTORS

pytestmark = pytest.mark.anyio

DECRYPT, ENCRYPT = 0, 1


class Vector(NamedTuple):
    key: bytes
    iv: bytes
    plaintext: bytes
    ciphertext: bytes


def records(name):
    with open_vector_file(f"ciphers/AES/{name}.rsp", "r") as file:
        for paragraph in file.read().split("\n\n"):
            if "COUNT" in paragraph:
                yield dict(line.split(" = ") for line in paragraph.splitlines() if " = " in line)


def nist_cbc():
    return [
        Vector(*(bytes.fromhex(record[name]) for name in ("KEY", "IV", "PLAINTEXT", "CIPHERTEXT")))
        for kind in ("GFSbox", "KeySbox", "VarKey", "VarTxt", "MMT")
        for bits in (128, 192, 256)
        for record in records(f"CBC/CBC{kind}{bits}")
    ]


def nist_xts():
    return [
        Vector(*(bytes.fromhex(record[name]) for name in ("Key", "i", "PT", "CT")))
        for record in records("XTS/tweak-128hexstr/XTSGenAES128")
        if int(record["DataUnitLen"]) % 8 == 0
    ]


def from_openssl(mode, key_sizes, lengths):
    """NIST's inputs are short. These reach every loop, tail and section boundary."""
    rng = random.Random(1)
    for size in key_sizes:
        key = rng.randbytes(size)
        for length in lengths:
            iv, plaintext = rng.randbytes(16), rng.randbytes(length)
            ciphertext = Cipher(algorithms.AES(key), mode(iv)).encryptor().update(plaintext)
            yield Vector(key, iv, plaintext, ciphertext)


WHOLE_BLOCKS = [*range(16, 320, 16), 512, 4096, 4112, 16384]
LONG_CBC = list(from_openssl(modes.CBC, (16, 24, 32), WHOLE_BLOCKS))
LONG_XTS = list(from_openssl(modes.XTS, (32,), [*WHOLE_BLOCKS, *range(17, 130, 7), 4097, 9001]))


async def check_both_ways(guest, module, slot, mode, vectors):
    given, wanted, keys = bytearray(), bytearray(), []
    for vector in sorted(set(vectors)):
        for direction, source, result in (
            (ENCRYPT, vector.plaintext, vector.ciphertext),
            (DECRYPT, vector.ciphertext, vector.plaintext),
        ):
            is_new = vector.key not in keys[-1:]
            keys += [vector.key] * is_new
            header = struct.pack("<3I", len(source), len(vector.key) * is_new, direction)
            given += header + vector.iv + source
            wanted += header + vector.iv + result

    # A header of zeros ends the list.
    guest.disks[0].write(given + bytes(28))
    with guest.keys.offering(*keys):
        await guest.run(
            f"insmod /lib/{module}.ko && vectors /dev/vdb '{mode}({module})' {slot} && "
            f"rmmod {module}"
        )
    assert guest.disks[0].read()[: len(wanted)] == wanted, mode


async def test_tresor_agrees_with_nist_and_with_openssl_at_every_length(boot_guest):
    cbc, xts = nist_cbc(), nist_xts()
    assert (len(cbc), len(xts)) == (2138, 800)
    guest = await boot_guest([*find_target("tresor").parts, VECTORS], [2**21], cpus=1)
    await check_both_ways(guest, "tresor", 0, "cbc", cbc + LONG_CBC)
    await check_both_ways(guest, "tresor", 0, "xts", xts + LONG_XTS)


async def test_loop_amnesia_agrees_with_openssl_at_every_length(boot_guest):
    guest = await boot_guest([*find_target("loop-amnesia").parts, VECTORS], [2**21], cpus=1)
    await check_both_ways(guest, "amnesia", 1, "cbc", LONG_CBC)
    await check_both_ways(guest, "amnesia", 1, "xts", LONG_XTS)
