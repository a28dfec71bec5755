# SPDX-License-Identifier: MIT
"""CPU-bound ECC: the scalar is in DR0-3, and the ladder runs in vector registers."""

from collections.abc import Mapping

from keytrace.targets.ecc import k163
from keytrace.targets.ecc.programs import ECDH, FOLDER, MODULE, PROVIDER
from keytrace.targets.ecc.trial import ExchangeTrial, private_scalar
from keytrace.targets.sdk import Fault, KeyCode, Machine, Secret, Target
from keytrace.targets.sdk.key_entry import (
    DMA_WRITE_LEAKS,
    NMI_UNGUARDED,
    ROOT_LEAKS,
    atomic_section,
    enter_key,
    in_debug_registers,
    is_rejected,
)
from keytrace.targets.sdk.parts import KEY_ENTRY

# What depends on no more of the scalar than this could be guessed. The first few steps are public.
GUESSABLE_BITS = 64
# Arithmetic modulo z^29 f soon makes the low 29 bits of every element predictable.
PREDICTABLE_BYTES = 4


class EccTrial(ExchangeTrial):
    program = "ecdh"
    atomic_section = atomic_section("k163_multiply", "k163_scalar_in_range", callers=("attempt",))
    # It refuses a key that comes from a passphrase.
    key_code = KeyCode(idle=["cpukey_sha256_block", "cpukey_xor_digest"])

    def __init__(self, key: bytes | None) -> None:
        super().__init__(key)
        self._imported = private_scalar(None).to_bytes(k163.SIZE)
        self.secrets = [*self.secrets, Secret("imported-scalar", self._imported, "ec-scalar")]
        self._tour_is_correct = True

    def derived(self) -> dict[str, bytes]:
        if self.scalar.bit_length() <= GUESSABLE_BITS:
            return {}
        # A step's sum does not depend on that step's own bit, so one more is skipped.
        skipped = k163.BITS - self.scalar.bit_length() + GUESSABLE_BITS + 1
        stages = {
            f"ladder step {number}": step
            for number, step in enumerate(self.reference.steps[skipped:], skipped + 1)
        }
        stages["the affine conversion"] = self.reference.conversion
        size = k163.REGISTER_BITS // 8
        return {
            f"{name} of {stage}": element.to_bytes(size, "little")[PREDICTABLE_BYTES:]
            for stage, elements in stages.items()
            for name, element in elements.items()
        }

    async def start(self, machine: Machine) -> None:
        await machine.load_module("ecc")
        await self.enter_again(machine)

    async def tour(self, machine: Machine) -> None:
        """An import crosses RAM, so it gets a key of its own, which is then the wrong one."""
        with machine.keys.offering(self._imported), machine.keys.entry_window():
            await machine.run("cpukey forget && ecdh import channel")
        public = await machine.run(f"ecdh multiply {k163.GENERATOR.hex()} && cpukey forget")
        expected = k163.encode(*k163.multiply(int.from_bytes(self._imported)).result)
        await self.enter_again(machine)
        rejected = await is_rejected(machine, self._imported)
        self._tour_is_correct &= rejected and public.strip() == expected.hex()

    def output_is_correct(self, machine: Machine) -> bool:
        return self._tour_is_correct and super().output_is_correct(machine)

    async def enter_again(self, machine: Machine) -> None:
        await enter_key(machine, self.key)

    def key_registers(self) -> Mapping[str, int]:
        return in_debug_registers(self.key)


TARGET = Target(
    "ecc",
    "ECDH on sect163k1 with the key in the debug registers",
    (MODULE, KEY_ENTRY, ECDH, PROVIDER),
    EccTrial,
    leaks=(*DMA_WRITE_LEAKS, *ROOT_LEAKS),
    faults=(Fault(FOLDER / "faults/ladder-spill.patch", ["*/stores"]), NMI_UNGUARDED),
)
