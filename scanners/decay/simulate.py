# SPDX-License-Identifier: MIT
"""Writing a decayed copy of a dump."""

import os
from typing import BinaryIO

from keytrace.errors import KeytraceError
from keytrace.model.scan_result import ImageReport
from keytrace.scanners.decay.blocks import ram_blocks
from keytrace.scanners.decay.model import DecayModel, decay_pages
from keytrace.scanners.decay.pattern import PAGE
from keytrace.scanners.engine.pipeline import Progress, image_report
from keytrace.scanners.images import open_image
from keytrace.scanners.images.formats.lime import range_header


def simulate_decay(
    image: str | os.PathLike[str],
    output: BinaryIO,
    model: DecayModel,
    seed: int = 0,
    *,
    raw: bool = False,
    progress: Progress | None = None,
) -> ImageReport:
    """A raw dump stays raw. Any other becomes a LiME file, which keeps its RAM's addresses."""
    written = 0
    with open_image(image, raw=raw) as opened:
        for extent, frame, data, read in ram_blocks(opened, progress):
            if opened.format != "raw" and frame * PAGE + read.start == extent.address:
                output.write(range_header(extent.address, extent.size))
            decay_pages(data, frame, model, seed)
            written += output.write(data.data[read])
    if not written:
        raise KeytraceError(" ".join([f"{opened.path} holds no RAM to decay.", *opened.problems]))
    return image_report(opened, written)
