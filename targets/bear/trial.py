# SPDX-License-Identifier: MIT
"""One static process and five dynamic ones, which share a single place on the chip."""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from functools import cache

from keytrace.targets.bear.reference import EVERY_PHASE, FILL, MOST_POINTS, WORD, Fft, Worker
from keytrace.targets.bear.shell import (
    EVERY_SEGMENT,
    Process,
    Report,
    Segment,
    Shell,
    memory_key,
    program_code,
)
from keytrace.targets.sdk import KeyCode, Machine, Secret, Trial
from keytrace.targets.sdk.volumes import aes_key

STATIC = "static"
WORKERS = (STATIC, "worker-1", "worker-2", "worker-3", "worker-4")
ROUNDS = 20_000  # three quanta
# In the background the transform is short, so that a dump may catch it in any phase.
BACKGROUND_POINTS = 256
SLICES_OF_PROGRESS = 12  # two for each process
# From the end of the heap, whose last block is the last that the FFT has on its stack.
TRACED_BYTES = 256


class BearTrial(Trial):
    key_code = KeyCode(
        [
            *("set_key", "aes_expand", "aes_invert", "aes_encrypt", "aes_decrypt"),
            *("encrypt_out", "decrypt_in", "time_decryption"),
        ]
    )

    def __init__(
        self,
        key: bytes | None,
        encrypted: Collection[Segment] = EVERY_SEGMENT,
        points: int = MOST_POINTS,
    ) -> None:
        self.key, self.encrypted, self.points = aes_key(key), encrypted, points
        self.workers, self.fft = {name: Worker() for name in WORKERS}, Fft()
        self.processes: dict[str, Process] = {}
        self.secrets = [
            Secret("key", self.key, "aes"),
            Secret("xts-key", memory_key(self.key), "xts"),
        ]
        for name, worker in self.workers.items():
            self._trace(f"{name}-code", worker.constant)
            self._trace(f"{name}-stack", worker.on_stack)
            self._trace(f"{name}-heap", worker.in_heap)
        self._trace("fft-code", self.fft.constant)
        self._trace("fft-input-heap", self.fft.signal(points).tobytes()[-TRACED_BYTES:])
        self._digest = cache(Worker.digest)
        self._checks: list[bool] = []

    def _trace(self, name: str, plaintext: bytes) -> None:
        if all(name != secret.name for secret in self.secrets):
            self.secrets = [*self.secrets, Secret(name, plaintext, "plaintext")]

    async def start(self, machine: Machine) -> None:
        code = {name: program_code(machine.vm.firmware, name) for name in ("worker", "fft")}
        for name, instructions in code.items():
            self._trace(f"{name}-machine-code", instructions)
        machine.keys.announce()

        self.shell = Shell(machine, self.key, self.encrypted)
        await self.shell.enter_key()
        for name, worker in self.workers.items():
            await self._launch(name, worker, code["worker"], ROUNDS)
        await self._launch("fft", self.fft, code["fft"], self.points | FILL)

    async def tour(self, machine: Machine) -> None:
        await self.shell.time_decryption(TRACED_BYTES)

    async def _launch(self, name: str, program: Worker | Fft, code: bytes, job: int) -> None:
        """After a first job on its own, the process is still on the chip to be seen there."""
        dynamic = () if name == STATIC else EVERY_SEGMENT
        self.processes[name] = await self.shell.spawn(
            program.constant + code, program.context_size, program.heap_size, dynamic
        )
        await self.shell.wake(self.processes[name], job)
        await self.shell.finish()
        await self.shell.machine.vm.sample_chip()

    async def work(self, machine: Machine) -> None:
        await self._wake_all(self.points)
        report = await self.shell.finish()
        self._checks.append(report.switches.number >= len(self.processes))
        heap = await self._check(report, self.points)
        # Its last bits depend on the order of rounding, so it is known only now.
        end = len(heap) // 2 + 4 * self.points
        self._trace("fft-output-heap", heap[end - TRACED_BYTES : end])
        machine.keys.announce()
        await machine.vm.sample_chip()

    def endless_work(self) -> str:
        return f"repeat {SLICES_OF_PROGRESS}"

    @asynccontextmanager
    async def working(self, machine: Machine) -> AsyncIterator[None]:
        await self._wake_all(BACKGROUND_POINTS)
        await machine.run(self.endless_work())
        yield
        await machine.run(self.endless_work())
        await self._check(await self.shell.finish(), BACKGROUND_POINTS)

    async def _wake_all(self, points: int) -> None:
        for name, process in self.processes.items():
            await self.shell.wake(process, ROUNDS if name in self.workers else points | EVERY_PHASE)

    async def _check(self, report: Report, points: int) -> bytes:
        """Compares the results, and all that DRAM holds of them. Returns the FFT's heap."""
        self._checks.append(not any(account.killed for account in report.accounts))
        for name, worker in self.workers.items():
            process = self.processes[name]
            account = report.accounts[process.number]
            self._checks += [
                account.jobs_done > 1,
                account.result_sum == account.jobs_done * self._digest(worker, ROUNDS) % WORD,
                await self.shell.read(process, "heap") == worker.in_heap,
                name == STATIC or worker.on_stack in await self.shell.read(process, "context"),
            ]
        heap = await self.shell.read(self.processes["fft"], "heap")
        self._checks.append(self.fft.is_transformed(heap, points))
        return heap

    def output_is_correct(self, machine: Machine) -> bool:
        return bool(self._checks) and all(self._checks)

    def notes(self) -> Mapping[str, str]:
        return {"processes": str(len(self.processes)), "fft_points": str(self.points)}
