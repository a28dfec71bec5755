# SPDX-License-Identifier: MIT
"""A stock target: AES-NI alone does not keep a key out of RAM."""

from functools import partial

from keytrace.targets.sdk import Target
from keytrace.targets.sdk.volumes import VOLUME_TOOLS, StockTrial

TARGET = Target(
    "aesni",
    "stock dm-crypt with AES-NI",
    VOLUME_TOOLS,
    partial(StockTrial, "cbc-aes-aesni"),
    leaks=("*/ram", "*/hibernation", "*/stores"),
    drivers=("dm-crypt", "aesni-intel"),
)
