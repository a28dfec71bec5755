# SPDX-License-Identifier: MIT
"""Builds a target's firmware, and the whole system that a target boots."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from keytrace.harness.build.cache import cached
from keytrace.harness.build.debian_kernel import debian_kernel
from keytrace.harness.build.initramfs import System, build_system
from keytrace.harness.build.kernel import Kernel
from keytrace.harness.build.patches import apply_patches
from keytrace.harness.build.processes import run_build_step, version_of
from keytrace.targets.sdk import Firmware
from keytrace.targets.sdk.parts import Part
from keytrace.targets.sdk.target import Blueprint

log = logging.getLogger(__name__)

SOURCES = ("*.c", "*.h", "*.S", "*/*.h")
FLAGS = ("-O2", "-g", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-nostdlib", "-static")


def build_target(target: Blueprint, kernel: Kernel | None, more: Sequence[Part] = ()) -> System:
    """`kernel` is ours or the user's. It is needed only if the platform `uses_our_kernel`."""
    system = System(None, (), {})
    if target.platform.debian_kernel and (not kernel or kernel.is_ours):
        kernel = debian_kernel(target.platform.debian_kernel)
    if target.platform.runs_linux:
        assert kernel
        system = build_system(kernel, [*target.parts, *more], target.drivers)
    firmware = next((part for part in target.parts if isinstance(part, Firmware)), None)
    return replace(system, firmware=build_firmware(firmware)) if firmware else system


def build_firmware(firmware: Firmware) -> Path:
    """Returns the ELF file, with its debug information."""
    sources = dict(sorted(_by_name([*firmware.sources, firmware.linker_script])))
    compiler, script = (firmware.compiler, *FLAGS, *firmware.flags), firmware.linker_script.name
    file_name = f"{firmware.name}.elf"

    def build(output: Path, scratch: Path) -> None:
        log.info("building the %s firmware", firmware.name)
        purpose = f"build the {firmware.name} firmware"
        for name, source in sources.items():
            (scratch / name).parent.mkdir(exist_ok=True)
            shutil.copy(source, scratch / name)
        apply_patches(firmware.patches, scratch)
        preprocess = ("-E", "-P", "-x", "assembler-with-cpp", script, "-o", "script.lds")
        run_build_step(purpose, *compiler, *preprocess, cwd=scratch)
        # The objects keep their sources' names, so that the script can place each one.
        units = [name for name in sources if name.suffix != ".h" and name.name != script]
        run_build_step(purpose, *compiler, "-c", *units, cwd=scratch)
        objects = (f"{unit.stem}.o" for unit in units)
        link = ("-T", "script.lds", *objects, "-o", str(output / file_name))
        run_build_step(purpose, *compiler, *link, cwd=scratch)

    recipe = " ".join([version_of(firmware.compiler), *compiler, script])
    inputs: list[str | Path] = [recipe, *map(str, sources), *sources.values(), *firmware.patches]
    return cached(f"firmware-{firmware.name}", inputs, build) / file_name


def _by_name(places: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    for place in places:
        if place.is_file():
            yield Path(place.name), place
        yield from (
            (path.relative_to(place), path) for glob in SOURCES for path in place.glob(glob)
        )
