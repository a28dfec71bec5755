# SPDX-License-Identifier: MIT
"""`keytrace build`."""

from pathlib import Path
from typing import Annotated

import typer

from keytrace.errors import KeytraceError

Targets = Annotated[
    list[str] | None, typer.Argument(metavar="[TARGET]...", help="Default: all of them.")
]
KernelSource = Annotated[
    Path | None,
    typer.Option(
        envvar="KEYTRACE_KERNEL_SOURCE",
        help="A Linux 6.12 tarball or tree. Default: Debian's linux-source-6.12.",
    ),
]


def build(
    targets: Targets = None,
    kernel_source: KernelSource = None,
    hardware: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Make a boot disk for a real machine in this new folder."),
    ] = None,
    kernel_config: Annotated[
        Path | None, typer.Option(help="With --hardware: start from this .config.")
    ] = None,
) -> None:
    """Build the kernel and the targets ahead of a run, and print where they are cached."""
    from keytrace.harness.capture.boot_disk import DISK_NAME, build_hardware_image
    from keytrace.scenarios.run.building import Settings, Workshop
    from keytrace.targets import default_targets, find_target
    from keytrace.targets.sdk import PC

    chosen = [find_target(name) for name in targets or default_targets()]
    if hardware:
        if targets and (unfit := [each.name for each in chosen if each.platform is not PC]):
            raise KeytraceError(
                f"{', '.join(unfit)} runs only in QEMU. Leave it out of --hardware."
            )
        chosen = [target for target in chosen if target.platform is PC]
    workshop = Workshop(chosen, Settings(None, kernel_source))
    if hardware:
        lab = build_hardware_image(chosen, hardware, kernel_source, kernel_config)
        print(f"Linux {lab.release}: {lab.folder}\nboot disk: {hardware / DISK_NAME}")
        return
    if kernel_config:
        raise KeytraceError("--kernel-config is for a real machine. Add --hardware DIR.")
    for kernel in dict.fromkeys(filter(None, map(workshop.kernel_for, chosen))):
        print(f"Linux {kernel.release}: {kernel.folder}")
    for target in chosen:
        if firmware := workshop.build(target).firmware:
            print(f"firmware of {target.name}: {firmware}")
        print(f"{target.name}: {target.summary}")
