# SPDX-License-Identifier: MIT
"""TRESOR's and Loop-Amnesia's assembly beside OpenSSL, natively."""

import subprocess
from pathlib import Path

from benchmarks.native import FOLDER, native_program
from keytrace.targets.loop_amnesia import manifest as amnesia
from keytrace.targets.sdk.parts import CPUKEY

SOURCES = (
    FOLDER / "aes.c",
    *(CPUKEY / name for name in ("aes-cbc.S", "aes-xts.S", "stage.S")),
    amnesia.FOLDER / "wrap.S",
)
# The last section of the longest XTS data unit, as cipher.c bounds them.
MOST_BLOCKS_SKIPPED = (16384 - 4096) // 16


def nanoseconds(program: Path, cipher: str, encrypt: bool, size: int, skip: int = 0) -> list[float]:
    """For OpenSSL, TRESOR and Loop-Amnesia."""
    arguments = map(str, (program, cipher, int(encrypt), size, skip))
    return [float(each) for each in subprocess.check_output(list(arguments)).split()]


def main() -> None:
    print(subprocess.check_output(["openssl", "version"], text=True))
    print(f"{'':28}{'OpenSSL':>10}{'TRESOR':>10}{'speed vs':>10}{'Amnesia':>10}{'time vs':>10}")
    print(f"{'':28}{'MB/s':>10}{'MB/s':>10}{'OpenSSL':>10}{'MB/s':>10}{'OpenSSL':>10}")
    with native_program(*SOURCES) as program:
        sections = nanoseconds(program, "aes-128-xts", False, 4096, MOST_BLOCKS_SKIPPED)[1:]
        for size in (4096, 512):
            for cipher in ("aes-128-xts", "aes-128-cbc", "aes-256-cbc"):
                for encrypt in (True, False):
                    peer, tresor, amnesia = nanoseconds(program, cipher, encrypt, size)
                    sections += [tresor, amnesia]
                    label = f"{cipher} {'encrypt' if encrypt else 'decrypt'} {size}"
                    print(
                        f"{label:28}{1000 * size / peer:10.0f}{1000 * size / tresor:10.0f}"
                        f"{peer / tresor:9.2f}x{1000 * size / amnesia:10.0f}{amnesia / peer:9.2f}x"
                    )
    print(f"{'goal, at 4096 bytes':48}{'0.80x':>10}{'1.25x':>20}")
    print(f"{'the papers':48}{'0.5x':>10}{'3.77x':>20}")
    print("(TreVisor's reads against an unencrypted disk; Loop-Amnesia against loop-AES)")
    print(f"\nlongest time with interrupts off: {max(sections) / 1000:.1f} us (goal: under 10)")


if __name__ == "__main__":
    main()
