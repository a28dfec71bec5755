# SPDX-License-Identifier: MIT
"""`keytrace exposure`."""

import asyncio
import logging
from typing import Annotated

import typer

from keytrace.cli.build import KernelSource
from keytrace.errors import unknown
from keytrace.model.exit_status import status_of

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
    from keytrace.harness.dma.machine import CONFIGURATIONS
    from keytrace.harness.machine.qemu import qemu_version
    from keytrace.reports.exposure_map import exposure_table
    from keytrace.reports.formats.terminal import show
    from keytrace.scenarios.lab.exposure import BLUEPRINT, ExposureMap, measure_exposure
    from keytrace.scenarios.run.building import Settings, Workshop

    for name in names or ():
        if name not in CONFIGURATIONS:
            raise unknown("configuration", name, CONFIGURATIONS)
    system, rows = Workshop([BLUEPRINT], Settings(None, kernel_source)).build(BLUEPRINT), []
    for name in dict.fromkeys(names or CONFIGURATIONS):
        rows.append(asyncio.run(measure_exposure(CONFIGURATIONS[name], system)))
        log.info("%s: %s", name, rows[-1].problem or "measured")

    measured = ExposureMap(qemu=qemu_version(), kernel=system.kernel.release, configurations=rows)
    if as_json:
        print(measured.model_dump_json(indent=2))
    else:
        show([exposure_table(measured)])
    raise typer.Exit(status_of(*(row.outcome for row in rows)))
