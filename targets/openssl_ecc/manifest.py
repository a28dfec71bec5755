# SPDX-License-Identifier: MIT
"""The stock target beside ecc: a server that holds the same kind of key in OpenSSL."""

from pathlib import Path

from keytrace.targets.ecc.programs import ECC_UAPI
from keytrace.targets.ecc.trial import ExchangeTrial
from keytrace.targets.sdk import CHANNEL_HEADERS, HostProgram, Machine, Program, Target

SERVER = Program(
    Path(__file__).with_name("openssl-ecdh.c"), (*CHANNEL_HEADERS, ECC_UAPI), ("-lcrypto",)
)


class OpensslTrial(ExchangeTrial):
    program = "openssl-ecdh"

    async def start(self, machine: Machine) -> None:
        with machine.keys.offering(self.key):
            await machine.run(f"{self.program} hold")


TARGET = Target(
    "openssl-ecc",
    "ECDH on sect163k1 in stock OpenSSL",
    # The command brings the shared libraries with it.
    (HostProgram("openssl"), SERVER),
    OpensslTrial,
    leaks=("*/ram", "*/swap", "*/hibernation", "*/stores"),
)
