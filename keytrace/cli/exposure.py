# SPDX-License-Identifier: MIT
"""`keytrace exposure`."""

import asyncio
import logging
from typing import Annotated

import typer

from keytrace.cli.build import KernelSource
from keytrace.cli.run import INCONCLUSIVE, UNEXPECTED
from keytrace.errors import unknown

log = logging.getLogger(__name__)


def exposure(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CONFIGURATION]...", help="Such as intel-strict. Default: all."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    kernel_source: KernelSource = None,
) -> None:
    """Map what a PCI device can reach in a guest under each IOMMU set-up, and audit each guest."""
    from keytrace.harness.build.kernel import build_kernel
    from keytrace.harness.build.tools import require_tools
    from keytrace.harness.dma.machine import CONFIGURATIONS
    from keytrace.harness.machine.qemu import qemu_version
    from keytrace.reports.exposure_map import exposure_table
    from keytrace.reports.formats.terminal import show
    from keytrace.scenarios.lab.exposure import ExposureMap, measure_exposure

    for name in names or ():
        if name not in CONFIGURATIONS:
            raise unknown("configuration", name, CONFIGURATIONS)
    require_tools(own_kernel_source=kernel_source is not None)
    kernel, rows = build_kernel(kernel_source), []
    for name in dict.fromkeys(names or CONFIGURATIONS):
        rows.append(asyncio.run(measure_exposure(CONFIGURATIONS[name], kernel)))
        log.info("%s: %s", name, rows[-1].problem or "measured")

    measured = ExposureMap(qemu=qemu_version(), kernel=kernel.release, configurations=rows)
    if as_json:
        print(measured.model_dump_json(indent=2))
    else:
        show([exposure_table(measured)])
    if any(row.audit_agrees is False for row in rows):
        raise typer.Exit(UNEXPECTED)
    if any(row.problem for row in rows):
        raise typer.Exit(INCONCLUSIVE)
