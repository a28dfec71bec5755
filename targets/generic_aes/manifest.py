# SPDX-License-Identifier: MIT
"""A stock target: the kernel's portable AES keeps its key schedule in RAM."""

from functools import partial

from keytrace.targets.sdk import Target
from keytrace.targets.sdk.volumes import VOLUME_TOOLS, StockTrial

TARGET = Target(
    "generic-aes",
    "stock dm-crypt with the kernel's portable AES",
    VOLUME_TOOLS,
    partial(StockTrial, "cbc(aes-generic)"),
    # Kernel memory is never swapped.
    leaks=("*/ram", "*/hibernation", "*/stores"),
    drivers=("dm-crypt", "cbc"),
)
