# SPDX-License-Identifier: MIT
"""Who owns the memory that a finding lies in, by the kernel's own structures in the image."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.model.finding import AnyFinding
from keytrace.model.secret import Secret
from keytrace.scanners.images import open_image
from keytrace.scanners.images.formats.swap.hibernation import HIBERNATION_LAYER
from keytrace.scanners.images.physical import PhysicalMemory
from keytrace.scanners.owners.names import Names

_PHYSICAL_LAYERS = re.compile(rf"({HIBERNATION_LAYER}(-\d+)?)?")
# In these the main layer's addresses are offsets on a disk.
_DISK_FORMATS = ("swap", "hibernation", "disk")


def name_owners(
    findings: list[AnyFinding],
    image: str | os.PathLike[str],
    vmlinux: Path,
    secrets: Sequence[Secret] = (),
    *,
    raw: bool = False,
) -> str | None:
    """Replace the findings of one image with ones that have an `owner`. Returns why any has none.

    It never raises: a finding stands, whatever state the image or the symbols are in.
    """
    by_layer = defaultdict[str, dict[int, int]](dict)
    for index, finding in enumerate(findings):
        if finding.address is not None and _PHYSICAL_LAYERS.fullmatch(finding.layer):
            by_layer[finding.layer][index] = finding.address
    if not by_layer:
        return None
    try:
        return _name_in_layers(findings, by_layer, Path(image), vmlinux, Names(secrets), raw)
    except KeytraceError as error:
        return str(error)
    except Exception as error:  # noqa: BLE001
        # Any message but our own may quote the image, and so a key.
        return f"the kernel's structures could not be read ({type(error).__name__})."


def _name_in_layers(
    findings: list[AnyFinding],
    by_layer: dict[str, dict[int, int]],
    path: Path,
    vmlinux: Path,
    names: Names,
    raw: bool,
) -> str | None:
    # Only an image with findings pays for importing drgn.
    from keytrace.scanners.owners.kernel import kernel_in
    from keytrace.scanners.owners.searches import owners_of

    if str(path) == "-" or not (path.is_file() or path.is_block_device()):
        return "a pipe cannot be read a second time. Save the image to a file."
    problems = []
    with open_image(path, raw=raw, random_access=True) as image:
        extents = list(image.extents)
        if image.format in _DISK_FORMATS:
            by_layer.pop("", None)
        for layer, addresses in by_layer.items():
            memory = PhysicalMemory(extent for extent in extents if extent.layer == layer)
            try:
                with kernel_in(memory, vmlinux, names) as kernel:
                    if image.format == "raw":
                        kernel.require_all_of_ram()
                    owners = owners_of(kernel, set(addresses.values()))
            except KeytraceError as error:
                problems.append(str(error))
                continue
            for index, address in addresses.items():
                findings[index] = findings[index].model_copy(update={"owner": owners.get(address)})
            if missing := sum(findings[index].owner is None for index in addresses):
                problems.append(
                    f"the kernel's structures do not account for {missing:,} of "
                    f"{len(addresses):,} findings. The image may be damaged, or memory changed "
                    "while it was captured."
                )
    return " ".join(problems) or None
