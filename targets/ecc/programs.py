# SPDX-License-Identifier: MIT
"""The ecc module and what uses it in the guest."""

from pathlib import Path

from keytrace.targets.sdk import CHANNEL_HEADERS, Module, Program
from keytrace.targets.sdk.parts import CPUKEY

FOLDER = Path(__file__).parent
USER = FOLDER / "user"
ECC_UAPI = FOLDER / "ecc-uapi.h"
PROVIDER_FOLDER = "/lib/ossl-modules"


def client_program(
    source: Path, *others: Path, flags: tuple[str, ...] = ("-static",), path: str | None = None
) -> Program:
    """A program that is linked with the netlink client. `others` are C files and headers."""
    inputs = (*others, USER / "client.c", USER / "client.h", ECC_UAPI)
    linked = (str(file) for file in inputs if file.suffix == ".c")
    return Program(source, inputs, (*linked, *flags), path)


MODULE = Module("ecc", (CPUKEY, FOLDER))
ECDH = client_program(USER / "ecdh.c", *CHANNEL_HEADERS)
PROVIDER = client_program(
    USER / "provider.c",
    USER / "provider-keys.c",
    USER / "provider.h",
    flags=("-shared", "-fPIC", "-fvisibility=hidden", "-lcrypto"),
    path=f"{PROVIDER_FOLDER[1:]}/cpukey.so",
)
