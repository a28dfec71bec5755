# SPDX-License-Identifier: MIT
"""Builds a target's firmware, and the whole system that a target boots."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from keytrace.harness.cache import cached
from keytrace.harness.initramfs import System, build_system
from keytrace.harness.kernel import Kernel
from keytrace.harness.processes import run_build_step, version_of
from keytrace.targets.parts import Firmware, Part
from keytrace.targets.target import Target

log = logging.getLogger(__name__)

SOURCES = ("*.c", "*.h", "*.S")
FLAGS = ("-O2", "-g", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-nostdlib", "-static")


def build_target(target: Target, kernel: Kernel | None, more: Sequence[Part] = ()) -> System:
    """`kernel` is needed only if the target's platform runs Linux."""
    system = System(None, (), {})
    if target.platform.runs_linux:
        assert kernel
        system = build_system(kernel, [*target.parts, *more], target.drivers)
    firmware = next((part for part in target.parts if isinstance(part, Firmware)), None)
    return replace(system, firmware=build_firmware(firmware)) if firmware else system


def build_firmware(firmware: Firmware) -> Path:
    """Returns the ELF file, with its debug information."""
    found = (path for at in firmware.folders for glob in SOURCES for path in at.glob(glob))
    sources = sorted({*found, firmware.linker_script}, key=lambda path: path.name)
    compiler, script = (firmware.compiler, *FLAGS, *firmware.flags), firmware.linker_script.name
    file_name = f"{firmware.name}.elf"

    def build(output: Path, scratch: Path) -> None:
        log.info("building the %s firmware", firmware.name)
        purpose = f"build the {firmware.name} firmware"
        for source in sources:
            shutil.copy(source, scratch)
        for patch in firmware.patches:
            run_build_step(purpose, "patch", "-p1", "--batch", "-i", patch, cwd=scratch)
        preprocess = ("-E", "-P", "-x", "assembler-with-cpp", script, "-o", "script.lds")
        run_build_step(purpose, *compiler, *preprocess, cwd=scratch)
        # The objects keep their sources' names, so that the script can place each one.
        units = [Path(each.name) for each in sources if each.suffix != ".h" and each.name != script]
        run_build_step(purpose, *compiler, "-c", *units, cwd=scratch)
        objects = (f"{unit.stem}.o" for unit in units)
        link = ("-T", "script.lds", *objects, "-o", str(output / file_name))
        run_build_step(purpose, *compiler, *link, cwd=scratch)

    recipe = " ".join([version_of(firmware.compiler), *compiler, script])
    names = (source.name for source in sources)
    inputs: list[str | Path] = [recipe, *names, *sources, *firmware.patches]
    return cached(f"firmware-{firmware.name}", inputs, build) / file_name
