# SPDX-License-Identifier: MIT
"""Images that Linux, LiME and QEMU themselves write of a guest."""

import gzip
import struct
from pathlib import Path

import pytest

from keytrace import Secret, scan
from keytrace.harness.capture.reboot import capture_to_disk
from keytrace.targets.sdk.parts import Program
from keytrace.targets.support.lime import CAPTURE, lime_module
from tests.scanners.images.test_lime import lime

pytestmark = pytest.mark.anyio

MIB = 1 << 20
HIDER = Program(Path(__file__).with_name("hider.c"))
VERDICTS = {"kept": "leak", "wiped": "clean"} | dict.fromkeys(
    ("excluded", "read-only", "no-access", "shared"), "inconclusive"
)


async def test_core_from_linux_is_not_clean_without_the_page_of_the_key(boot_guest, key):
    guest = await boot_guest([HIDER], [16 * MIB, MIB])
    guest.disks[1].write(key)
    verdicts = {}
    for mode in VERDICTS:
        size = await guest.run(
            f"cd /tmp; ulimit -c unlimited; ulimit -s 256; rm -f core; "
            f"{{ hider {mode} < {guest.disks[1].device}; }} 2>/dev/null; "
            f"cat core > {guest.disks[0].device} && sync && wc -c < core"
        )
        core = guest.disks[0].read()[: int(size.split()[-1])]
        verdicts[mode] = scan(core, [Secret("key", key)]).verdict
    assert verdicts == VERDICTS


async def test_dump_with_paging_is_sound_unless_it_is_cut(boot_guest, tmp_path):
    guest = await boot_guest()
    arguments = {"paging": True, "protocol": f"file:{tmp_path / 'dump'}"}
    await guest.vm.qemu.command("dump-guest-memory", arguments)
    result = scan(tmp_path / "dump", markers={"canary": guest.canary})
    assert (result.images[0].problems, result.markers["canary"][""] > 0) == ([], True)
    assert "cut short" in scan((tmp_path / "dump").read_bytes()[:-MIB]).images[0].problems[0]


async def test_zeros_that_lime_made_up_are_told_from_idle_ram(boot_guest):
    guest = await boot_guest([lime_module(), CAPTURE], [129 * MIB])
    await guest.run(f"yes | head -c {16 * MIB} > /tmp/file")
    await capture_to_disk(guest, 0)
    capture = guest.disks[0].read()
    first, last = struct.unpack_from("<QQ", capture, 8)
    low, ram = capture[: 33 + last - first], capture[65 + last - first :]

    def problems(*parts, pack=bytes):
        """With the RAM above 1 MiB in several ranges, as a machine with holes has it."""
        starts = [MIB + sum(map(len, parts[:index])) for index in range(len(parts))]
        return scan(pack(low + lime(dict(zip(starts, parts, strict=True))))).images[0].problems

    def split_at(at, middle):
        return ram[:at], middle, ram[at + len(middle) :]

    def run_of(content):
        return next(at for at in range(32 * MIB, len(ram), MIB) if ram.startswith(content, at))

    assert not problems(ram)
    idle = run_of(bytes(2 * MIB))
    before, zeros, after = split_at(idle, bytes(2 * MIB))
    assert not problems(before + zeros, after)
    assert not problems(before + zeros, after, pack=lambda data: gzip.compress(data, 1))

    (lost_file,) = problems(*split_at(at := run_of(b"y\n" * (MIB // 2)), bytes(MIB)))
    assert f"zeros from {MIB + at:#x}" in lost_file
    for kept in (4096, 64 * MIB, len(ram) - 2 * MIB):
        assert "timeout=0" in problems(ram[:kept].ljust(len(ram), b"\0"))[0]
