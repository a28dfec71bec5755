# SPDX-License-Identifier: MIT
"""A target that lives outside keytrace: `keytrace run --target examples/own-target`."""

import os
import zlib
from pathlib import Path

from keytrace.targets.sdk import CHANNEL_HEADERS, Machine, Program, Secret, Target, Trial


class ChecksumTrial(Trial):
    """The guest takes the key for each piece of work, and must not keep it."""

    def __init__(self, key: bytes | None) -> None:
        self.key = key or os.urandom(32)
        self.secrets = [Secret("key", self.key)]
        self.printed: set[int] = set()

    async def start(self, machine: Machine) -> None:
        """There is no module to load, and no key to leave with it."""

    async def work(self, machine: Machine) -> None:
        with machine.keys.offering(self.key):
            self.printed.add(int(await machine.run(f"checksum {len(self.key)}")))

    def endless_work(self) -> str:
        """Between two pieces of work there is no key in use, so the guest only idles."""
        return "while echo; do usleep 1000; done"

    def output_is_correct(self, machine: Machine) -> bool:
        return self.printed == {zlib.adler32(self.key)}


TARGET = Target(
    "checksum",
    "a program that sums up a key and forgets it",
    [Program(Path(__file__).with_name("checksum.c"), CHANNEL_HEADERS)],
    ChecksumTrial,
    # The key passes through RAM, which only the watcher sees.
    leaks=["*/stores"],
    states=["normal", "s3"],
)
