# SPDX-License-Identifier: MIT
"""A key schedule as bytes, for those who plant one to test a scan or a recovery."""

from keytrace.errors import KeytraceError
from keytrace.scanners.structures.aes.schedule import KEY_SIZES, schedule_of, to_bytes


def expand_key(key: bytes) -> bytes:
    """The encryption schedule of an AES key, in the byte order of FIPS 197."""
    if len(key) not in KEY_SIZES:
        raise KeytraceError(f"an AES key has 16, 24 or 32 bytes, and this one has {len(key)}.")
    return to_bytes(schedule_of(key))
