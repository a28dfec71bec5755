# SPDX-License-Identifier: MIT
"""What the ECC tests share: outside references, and builds of the module that leak."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import cryptography_vectors

from keytrace.targets.ecc.manifest import TARGET
from keytrace.targets.ecc.programs import MODULE, client_program
from keytrace.targets.sdk import CHANNEL_HEADERS

FOLDER = Path(__file__).parent
MISUSE = client_program(FOLDER / "misuse.c", *CHANNEL_HEADERS)

# RFC 5915's ECPrivateKey and RFC 5480's SubjectPublicKeyInfo, around the curve's OID.
CURVE = "06052b81040001"
PRIVATE_KEY = "30230201010415{:042x}a007" + CURVE
PUBLIC_KEY = "3040301006072a8648ce3d0201" + CURVE + "032c00{}"


def broken(patch):
    """The target's parts, with this patch applied to its module."""
    patched = replace(MODULE, patches=(FOLDER / f"{patch}.patch",))
    return [patched if part == MODULE else part for part in TARGET.parts]


def openssl(*arguments, given=b""):
    command = ["openssl", *map(str, arguments)]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


def private_der(scalar):
    return bytes.fromhex(PRIVATE_KEY.format(scalar))


def public_point(scalar):
    """OpenSSL's idea of the scalar times the generator, in hex."""
    arguments = ("pkey", "-inform", "DER", "-pubout", "-outform", "DER")
    return openssl(*arguments, given=private_der(scalar))[-43:].hex()


def x_of(point):
    return point[2:44]


def nist_pairs():
    """Each K-163 private key of the CAVP's KeyPair files, with its public point."""
    pairs = []
    for standard in ("FIPS_186-2", "FIPS_186-3"):
        name = f"asymmetric/ECDSA/{standard}/KeyPair.rsp"
        with cryptography_vectors.open_vector_file(name, "r") as file:
            section = file.read().partition("[K-163]")[2].partition("[K-233]")[0]
        for numbers in re.findall(r"d = (\w+)\s+Qx = (\w+)\s+Qy = (\w+)", section):
            scalar, x, y = (int(number, 16) for number in numbers)
            pairs.append((scalar, f"04{x:042x}{y:042x}"))
    assert len(pairs) == 20
    return pairs


async def import_scalar(guest, scalar):
    """Over netlink. Returns the exit status and the output."""
    with guest.keys.offering(scalar.to_bytes(21)):
        return await guest.attempt("ecdh import channel")
