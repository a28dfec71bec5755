# SPDX-License-Identifier: MIT
"""One real guest that leaks its key, saved in every image format. The set is kept in the cache."""

import asyncio
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

from keytrace.harness.build.cache import cached
from keytrace.harness.build.initramfs import build_system
from keytrace.harness.build.kernel import build_kernel
from keytrace.harness.machine.guest import Guest, boot
from keytrace.harness.machine.qemu import Hardware
from keytrace.harness.machine.sleep import enable_swap, hibernated
from keytrace.scanners.images import open_image
from keytrace.targets.generic_aes.manifest import TARGET
from tests.owners.containers import crash_dump, write_vmware
from tests.scanners.images.test_lime import avml, lime

KEY_FILE = "key.hex"
PACKERS = {"gzip": ["-1"], "zstd": ["-q"], "xz": ["-1"], "bzip2": []}
FILES = {
    **{name: name for name in ("raw", "lime", "avml", "elf")},
    "kdump, flattened": "kdump",
    **{name: name for name in ("qemu-migration", "windows-crash")},
    "vmware": "vmware.vmss",
    **{name: name for name in ("swap", "hibernation", "disk")},
    **{f"lime in {packer}": f"lime.{packer}" for packer in ("zlib", *PACKERS)},
}
"""Each image's file, by a name that starts with its format."""
AVML_BLOCK = 16 << 20


def guest_images(memory_mib: int, files_mib: int) -> Path:
    """The guest has read so much of this Python's installed packages into its RAM."""

    def build(output: Path, scratch: Path) -> None:
        print(f"saving a {memory_mib} MiB guest in each format; this happens once", file=sys.stderr)
        asyncio.run(_capture(output, memory_mib, files_mib))
        _convert(output)

    return cached("benchmark-images", [Path(__file__), f"{memory_mib} {files_mib}"], build)


async def _capture(folder: Path, memory_mib: int, files_mib: int) -> None:
    trial, system = TARGET.trial(None), build_system(build_kernel(), TARGET.parts)
    (folder / KEY_FILE).write_text(trial.secrets[0].value.hex())
    hardware = Hardware(memory_mib=memory_mib, timeout=900)
    async with boot(system, hardware, [*trial.disk_sizes, files_mib << 20]) as guest:
        fill = 'tar -c -C "$0" lib | head -c "$1"M | dd of="$2" conv=notrunc status=none'
        files = (sys.prefix, str(files_mib), guest.disks[1].file)
        subprocess.run(["sh", "-c", fill, *files], check=True)
        await guest.run(f"dd if={guest.disks[1].device} of=/tmp/files bs=1M")
        await trial.start(guest)
        await trial.work(guest)
        await _dump(guest, folder)

        await enable_swap(guest)
        async with hibernated(guest):
            shutil.copyfile(guest.swap.file, folder / "hibernation")
        # What is left of the image then has no header, and is found only by trying each page.
        swap = guest.swap.device
        await guest.run(f"swapoff {swap} && dd if=/dev/zero of={swap} bs=4k count=1")
        await guest.run(f"mkswap {swap} && sync")
        shutil.copyfile(guest.swap.file, folder / "swap")


async def _dump(guest: Guest, folder: Path) -> None:
    qemu = guest.vm.qemu
    async with guest.vm.paused():
        shutil.copyfile((await guest.collect("benchmark")).image, folder / "elf")
        kdump = {"paging": False, "format": "kdump-zlib", "protocol": f"file:{folder}/kdump"}
        await qemu.command("dump-guest-memory", kdump)
        await qemu.command("migrate-set-parameters", {"max-bandwidth": 2**40})
        await qemu.command("migrate", {"uri": f"exec:cat > {folder}/qemu-migration"})
        while (await qemu.command("query-status"))["status"] != "postmigrate":
            await asyncio.sleep(0.1)


def _convert(folder: Path) -> None:
    """The formats that QEMU does not write, with the same RAM in them."""
    ram = {}
    with open_image(folder / "elf") as image:
        for extent in image.extents:
            # Above the guest's RAM lies only its firmware.
            if not extent.layer and extent.address < 2**31:
                extent.read_into(0, memoryview(data := bytearray(extent.size)))
                ram[extent.address] = data
    with (folder / "raw").open("wb") as raw:
        for address, data in ram.items():
            raw.seek(address)
            raw.write(data)
    blocks = {
        address + at: data[at : at + AVML_BLOCK]
        for address, data in ram.items()
        for at in range(0, len(data), AVML_BLOCK)
    }
    (folder / "avml").write_bytes(avml(blocks))
    (folder / "windows-crash").write_bytes(crash_dump(ram))
    write_vmware(folder / FILES["vmware"], ram)
    (folder / "lime").write_bytes(lime(ram))
    # LiME compresses with a window of 2 KiB.
    (folder / "lime.zlib").write_bytes(zlib.compress(lime(ram), 1, wbits=11))
    for packer, options in PACKERS.items():
        with (folder / f"lime.{packer}").open("wb") as packed:
            subprocess.run([packer, *options, "-c", folder / "lime"], stdout=packed, check=True)

    (folder / "disk").write_bytes(bytes(2**20) + (folder / "hibernation").read_bytes())
    sfdisk = ["/sbin/sfdisk", "--no-reread", "--no-tell-kernel", folder / "disk"]
    subprocess.run(sfdisk, input=b"label: dos\nstart=2048,type=82", capture_output=True, check=True)
