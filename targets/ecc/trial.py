# SPDX-License-Identifier: MIT
"""A trial that does ECDH on sect163k1, whichever program holds the key."""

from secrets import randbelow

from keytrace.targets.ecc import k163
from keytrace.targets.sdk import KeytraceError, Machine, Secret, Trial


def private_scalar(given: bytes | None) -> int:
    scalar = 1 + randbelow(k163.ORDER - 1) if given is None else int.from_bytes(given)
    if not 0 < scalar < k163.ORDER:
        raise KeytraceError(
            "a sect163k1 key is a number above 0 and below the group's order, which has 163 bits, "
            "and this one is not. Make one with `openssl ecparam -name sect163k1 -genkey`."
        )
    return scalar


class ExchangeTrial(Trial):
    """Derives a shared secret on every lap, with a peer that is new in each trial."""

    program: str

    def __init__(self, key: bytes | None) -> None:
        self.scalar = private_scalar(key)
        self.key = self.scalar.to_bytes(k163.SIZE)
        peer = k163.multiply(private_scalar(None)).result
        self.peer = k163.encode(*peer)
        self.reference = k163.multiply(self.scalar, *peer)
        self.secrets = [Secret("scalar", self.key, "ec-scalar", self.derived())]
        self.outputs: set[str] = set()

    def derived(self) -> dict[str, bytes]:
        return {}

    async def work(self, machine: Machine) -> None:
        self.outputs.add(await machine.run(f"{self.program} derive {self.peer.hex()}"))

    def endless_work(self) -> str:
        return f"{self.program} repeat {self.peer.hex()}"

    def output_is_correct(self, machine: Machine) -> bool:
        return self.outputs == {self.reference.shared_secret.hex() + "\n"}
