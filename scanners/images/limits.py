# SPDX-License-Identifier: MIT
"""What keeps a small file from costing much time. Each limit is far above what real tools write."""

from keytrace.errors import KeytraceError
from keytrace.scanners.images.problems import Problems

FREE_PARTS, BYTES_PER_PART = 20_000, 512
FREE_UNPACKED, UNPACKED_PER_BYTE = 64 << 30, 100_000


class PartCount:
    """Ranges, frames, sections and streams each cost time, however little they hold."""

    def __init__(self, problems: Problems, parts: str) -> None:
        self._name = problems.image_name
        self._parts = parts
        self._count = self._bytes = 0

    def add(self, size: int) -> None:
        self._count += 1
        self._bytes += size
        if self._count > FREE_PARTS + self._bytes // BYTES_PER_PART:
            raise KeytraceError(
                f"{self._name} has over {FREE_PARTS:,} {self._parts} that hold almost nothing, "
                "which no capture tool writes. Capture again, or scan its bytes with --raw."
            )


def check_unpacked_size(problems: Problems, unpacked: int, packed: int) -> None:
    if unpacked > FREE_UNPACKED + UNPACKED_PER_BYTE * packed:
        raise KeytraceError(
            f"{problems.image_name} unpacks to over {FREE_UNPACKED >> 30} GiB, and to over "
            f"{UNPACKED_PER_BYTE:,} times its size. If that is right, unpack it into a pipe."
        )
