# SPDX-License-Identifier: MIT
"""`keytrace capture`, for real, in a guest that stands in for a lab's machine."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import time
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from keytrace.errors import KeytraceError
from keytrace.harness.build import tools
from keytrace.harness.build.cache import cache_root
from keytrace.harness.capture.record import Canaries
from keytrace.harness.capture.running_kernel import (
    FINGERPRINT,
    PACKAGES,
    build_capture_tools,
    installed_kernel,
)
from keytrace.targets.support import lime
from tests.guest.python import ROOT, keytrace_in_guest, make_python_disk, mount_python_disk
from tests.sweeps import sweep

pytestmark = pytest.mark.anyio

MIB = 2**20
RAM_MIB = 96
MODULES = (
    "keytrace.cli",
    "keytrace.harness.capture.running_kernel",
    "keytrace.scenarios.lab.receiving",
)
MODULES += ("encodings.idna", "keytrace.harness.capture.record", "pydantic.plugin._loader")


def from_ext2(disk, path):
    command = ["/sbin/debugfs", "-R", f'cat "{path}"', disk]
    return subprocess.run(command, capture_output=True, check=True).stdout


async def ram(guest):
    return np.fromfile((await guest.collect("test")).image, np.uint8)


def mib_changed(before, after):
    return np.count_nonzero(before != after) / MIB


@pytest.mark.parametrize("route", sweep(["file", "tcp"], in_ci=["file"]))
async def test_command_captures_ram_whole(kernel, boot_guest, tmp_path, route):
    path = "/tcp:1 format=raw;x.lime"
    # Emulation would take minutes over the build, so the guest finds it in its cache.
    built = build_capture_tools(kernel.release, kernel.headers)
    needed = [Path(each.locate()) for each in tools.all_tools() if each.package in PACKAGES]
    needed += [file for product in vars(built).values() for file in product.parent.iterdir()]
    needed += [kernel.headers / name for name in FINGERPRINT]
    needed += [*lime.lime_module().folders, Path(tools.__file__).with_name("tools.txt")]
    guest = await boot_guest((), [size := 400 * MIB], memory_mib=RAM_MIB)
    make_python_disk(guest.disks[0].file, size, MODULES, needed, tmp_path)
    await mount_python_disk(guest, 0)
    keytrace = partial(
        keytrace_in_guest,
        PATH=os.environ["PATH"],
        KEYTRACE_CACHE=cache_root(),
        KEYTRACE_LIME_SOURCE=lime.lime_module().folders[0],
    )
    installed = f"{ROOT}/lib/modules/{kernel.release}"
    await guest.run(f"mkdir -p {installed} && ln -s {kernel.headers} {installed}/build")

    if route == "file":
        advice = await guest.run(keytrace("capture", "--prepare") + " > /tmp/canaries")
        canaries = Canaries.parse(await guest.run("cat /tmp/canaries"), "the guest")
        assert (await ram(guest)).tobytes().count(canaries.value) > 0.9 * canaries.planted
        assert f"{built.capture} --module={built.module}" in advice
        record = json.loads(await guest.run(keytrace("capture", path)))
    else:
        await guest.run("ip link set lo up")
        receiver = keytrace("receive", "--listen", "127.0.0.1:4444", path)
        await guest.run(f"{receiver} > /tmp/log 2>&1 & echo $! > /tmp/job")
        await guest.run(
            "until grep -q listening /tmp/log; do "
            "kill -0 $(cat /tmp/job) || { cat /tmp/log; exit 1; }; usleep 200000; done"
        )
        sender = keytrace("capture", "--tcp", "127.0.0.1:4444")
        record = json.loads(await guest.run(f"{sender} || {{ cat /tmp/log; exit 1; }}"))
    assert (await guest.run(f"sync; stat -c %a {shlex.quote(ROOT + path)}")).strip() == "600"

    ram_lines = re.findall(r"^(\w+)-(\w+) : System RAM", await guest.run("cat /proc/iomem"), re.M)
    image = from_ext2(guest.disks[0].file, path)
    assert json.loads(from_ext2(guest.disks[0].file, f"{path}.json")) == record
    assert (len(image), hashlib.sha256(image).hexdigest()) == (record["size"], record["sha256"])
    assert image.startswith(b"EMiL") and guest.canary in image
    assert record["kernel"] == kernel.release
    assert abs(datetime.fromisoformat(record["time"]).timestamp() - time.time()) < 3600
    assert [(r["address"], r["address"] + r["size"] - 1) for r in record["ranges"]] == [
        (int(first, 16), int(last, 16)) for first, last in ram_lines
    ]


async def test_capture_spares_ram_and_refuses_what_is_unsafe(boot_guest):
    sizes = [(RAM_MIB + 8) * MIB, 8 * MIB]
    # The fourth disk reports every write as done, and keeps nothing.
    options = ("-blockdev", f"null-co,node-name=void,read-zeroes=on,size={sizes[0]}")
    options += ("-device", "virtio-blk-pci,drive=void,addr=0x10")
    parts = (lime.lime_module(), lime.CAPTURE)
    guest = await boot_guest(parts, sizes, memory_mib=RAM_MIB, options=options)

    async def refusal(command):
        status, output = await guest.attempt(command)
        assert status == 2, output
        return output

    guest.disks[0].write(precious := b"precious" * 512)
    assert "--overwrite" in await refusal("capture /dev/vdb")
    assert "has room for 8388608 bytes" in await refusal("capture --overwrite /dev/vdc")
    assert "is not an IPv4 address" in await refusal("capture --tcp '127.0.0.1:1 x=1'")
    await guest.run("ip link set lo up")
    assert "cannot reach" in await refusal("capture --tcp 127.0.0.1:4444")
    await guest.run("mkdir /ram /small /big && mount -t tmpfs none /ram")
    for path in ("/ram/image", "/tmp/image"):
        assert "without direct I/O" in await refusal(f"capture {path}")
    await guest.run("losetup /dev/loop0 /dev/vdb")
    assert "loop device" in await refusal("capture --overwrite /dev/loop0")
    await guest.run("losetup -d /dev/loop0; mke2fs /dev/vdc && mount /dev/vdc /small")
    assert "in use" in await refusal("capture --overwrite /dev/vdc")
    assert "has room for" in await refusal("capture /small/image")
    await guest.run("echo old > /small/old")
    assert "never replaces" in await refusal("capture --overwrite /small/old")
    assert await guest.run("find /ram /small /tmp -type f; cat /small/old") == "/small/old\nold\n"
    assert guest.disks[0].read().startswith(precious)

    assert "the digests differ" in await refusal("capture --overwrite /dev/vdd")

    # A write that fails half way, after which LiME itself would report success.
    await guest.run("mke2fs -m 0 -b 4096 -i 1048576 /dev/vdb && mount /dev/vdb /big")
    assert "File too large" in await refusal("ulimit -f 4096; capture /big/image")
    assert (await guest.run("ls /big")).split() == ["lost+found"]

    before = await ram(guest)
    await guest.run("capture /big/image")
    after = await ram(guest)
    assert mib_changed(before, after) < 2
    await guest.run("cat /big/image > /dev/null")
    assert mib_changed(after, await ram(guest)) > 8

    # This kernel has no lockdown, so it refuses the module for another reason with the same error.
    await guest.run("umount /big; echo 1 > /proc/sys/kernel/modules_disabled")
    assert "modules_disabled" in await refusal("capture --overwrite /dev/vdb")
    await guest.run(
        "mount -t tmpfs none /sys/kernel && mkdir /sys/kernel/security && "
        "echo 'none [integrity] confidentiality' > /sys/kernel/security/lockdown"
    )
    assert "in lockdown" in await refusal("capture --overwrite /dev/vdb")


def test_missing_or_foreign_headers_are_named(kernel, tmp_path):
    with pytest.raises(KeytraceError, match=r"apt-get install linux-headers-6\.1\.0-9-amd64"):
        installed_kernel("6.1.0-9-amd64", tmp_path)
    with pytest.raises(KeytraceError, match="for another kernel"):
        installed_kernel("6.1.0-9-amd64", kernel.headers)


def test_capture_has_no_default_destination(run_keytrace):
    done = run_keytrace("capture")
    assert (done.returncode, "name a disk or a new file" in done.stderr) == (2, True)
