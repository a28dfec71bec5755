# SPDX-License-Identifier: MIT
"""The step before any guest boots: builds what is needed, and chooses the hardware."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from keytrace.harness.build.firmware import build_target
from keytrace.harness.build.initramfs import System, build_system
from keytrace.harness.build.kernel import Kernel, build_kernel
from keytrace.harness.build.tools import require_tools
from keytrace.harness.build.user_kernel import open_kernel
from keytrace.harness.machine.accelerator import choose_accelerator
from keytrace.harness.machine.qemu import Accelerator, Hardware, qemu_version
from keytrace.model.results import Environment
from keytrace.targets.sdk import PC
from keytrace.targets.sdk.parts import Part
from keytrace.targets.sdk.target import Blueprint

UNUSED = "none"


def _source_from_environment() -> Path | None:
    return Path(source) if (source := os.environ.get("KEYTRACE_KERNEL_SOURCE")) else None


@dataclass(frozen=True)
class Settings:
    kernel: Path | None = None
    """The user's, to boot in place of ours."""
    kernel_source: Path | None = field(default_factory=_source_from_environment)
    accelerator: Accelerator | None = None
    timeout: float = Hardware.timeout


class Workshop:
    """The tools and kernels for some blueprints."""

    def __init__(self, blueprints: Sequence[Blueprint], settings: Settings) -> None:
        self._settings, self._platforms = settings, [each.platform for each in blueprints]
        self._kernels: dict[Path | None, Kernel] = {}
        require_tools(
            own_kernel_source=bool(settings.kernel_source or settings.kernel),
            groups={group for platform in self._platforms for group in platform.tools},
        )

    def kernel_for(self, blueprint: Blueprint) -> Kernel | None:
        """None if its platform brings its own, or runs no Linux."""
        users, platform = self._settings.kernel, blueprint.platform
        if not (platform.runs_linux if users else platform.uses_our_kernel):
            return None
        config = None if users else blueprint.kernel_config
        if config not in self._kernels:
            source, more = self._settings.kernel_source, [config] if config else []
            self._kernels[config] = open_kernel(users) if users else build_kernel(source, more)
        return self._kernels[config]

    def build(self, blueprint: Blueprint, more: Sequence[Part] = ()) -> System:
        return build_target(blueprint, self.kernel_for(blueprint), more)

    def choose_hardware(self) -> tuple[Hardware, Environment]:
        """For what has been built."""
        kernel = next(iter(self._kernels.values()), None)
        hardware = Hardware(timeout=self._settings.timeout)
        if kernel:
            accelerator = self._settings.accelerator or choose_accelerator(build_system(kernel, ()))
            hardware = Hardware(accelerator, timeout=hardware.timeout).booting(kernel)
        usual = hardware.on(PC if kernel or not self._platforms else self._platforms[0])
        return hardware, Environment(
            keytrace=version("keytrace"),
            qemu=qemu_version(usual.platform) if self._platforms else UNUSED,
            accelerator=usual.accelerator,
            kernel=kernel.release if kernel else UNUSED,
            cpus=usual.cpus,
            memory_mib=usual.memory_mib,
        )
