# SPDX-License-Identifier: MIT
"""The steps of docs/hardware.md, read from that page, in a guest that boots from a USB disk."""

import base64
import json
import os
import re
import shlex
import subprocess
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from keytrace.harness.machine.key_port import KeyPort
from keytrace.harness.machine.qemu import Hardware, launch
from keytrace.harness.machine.serial import Console, printable

pytestmark = pytest.mark.anyio

PAGE = Path(__file__).parents[2] / "docs/hardware.md"
BUILD, PREPARE, TRESOR, CONTROL, CAPTURE, RECEIVE, IMPORT_TRESOR, IMPORT_CONTROL = (
    [line.split(" ", 1)[1] for line in block.replace("\\\n", "").splitlines()]
    for block in re.findall(r"```console\n(.*?)```", PAGE.read_text(), re.DOTALL)
)
MEMORY_MIB = 224
UEFI = ("-bios", "/usr/share/ovmf/OVMF.fd", "-device", "VGA")
KEY_NAMES = {" ": "spc", "/": "slash", "\r": "ret"}


class LabMachine:
    """Worked through its boot menu, its serial console and its reset button."""

    def __init__(self, qemu, uefi):
        self.qemu, self.console, self.uefi = qemu, qemu.console, uefi
        self.since = 0

    async def expect(self, text):
        try:
            end = await self.qemu.watch(
                f"awaiting {text!r}", self.console.expect(text.encode(), self.since)
            )
        finally:
            print(seen := printable(self.console.since(self.since)))
        self.since = end
        return seen

    async def press(self, text):
        for key in text:
            keys = [{"type": "qcode", "data": KEY_NAMES.get(key, key)}]
            await self.qemu.command("send-key", {"keys": keys, "hold-time": 20})

    async def boot(self, entry):
        await self.expect("target" if self.uefi else "boot: ")
        # The UEFI menu numbers its entries.
        choice = {"capture": "1", "target": "2"}[entry] if self.uefi else entry
        self.console.type(f"{choice}\r".encode())
        await self.expect(f"{entry}# ")

    async def run(self, command, passphrase=None):
        self.console.type(f"{command}; echo status=$?=$((6 * 7))\r".encode())
        for prompt in ("Passphrase: ", "Again: ") if "cpukey enrol" in command else ():
            await self.expect(prompt)
            self.console.type(f"{passphrase}\r".encode())
        assert "status=0=42" in await self.expect("=42")
        await self.expect("# ")

    async def reset(self):
        await self.qemu.command("set-action", {"reboot": "reset"})
        await self.qemu.command("system_reset")


@pytest.mark.parametrize(
    ("uefi", "key_entry", "importing", "verdict"),
    [
        # Its own control is the dummy key, which must be found where a stock key would lie.
        pytest.param(False, TRESOR, IMPORT_TRESOR, "clean", id="tresor-by-bios"),
        pytest.param(
            *(True, CONTROL, IMPORT_CONTROL, "leak"),
            id="control-by-uefi",
            marks=pytest.mark.exhaustive,
        ),
    ],
)
async def test_page_leads_from_build_to_table(
    kernel, run_keytrace, tmp_path, uefi, key_entry, importing, verdict
):
    stick, second_disk = tmp_path / "lab/usb.img", tmp_path / "second-disk"

    def on_host(commands):
        (command,) = commands
        done = run_keytrace(*shlex.split(command.replace("/dev/sdX", second_disk.name))[1:])
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    on_host(BUILD)
    with second_disk.open("wb") as disk:
        disk.truncate((MEMORY_MIB + 1) * 2**20)
    passphrase = base64.b32encode(os.urandom(15)).decode().lower() + "!"
    options = (
        *(UEFI if uefi else ()),
        *("-device", "qemu-xhci", "-device", "usb-kbd"),
        *("-drive", f"id=stick,if=none,format=raw,cache=unsafe,file={stick}"),
        *("-device", "usb-storage,drive=stick,bootindex=0"),
        *("-drive", f"id=second,if=none,format=raw,cache=unsafe,file={second_disk}"),
        *("-device", "nvme,drive=second,serial=1"),
    )
    hardware = Hardware(memory_mib=MEMORY_MIB, options=options, boots_kernel=False, timeout=300)
    async with AsyncExitStack() as stack:
        started = launch(hardware, Path(), Path(), [], Console(), KeyPort())
        machine = LabMachine(await stack.enter_async_context(started), uefi)
        await machine.boot("target")
        for command in (*PREPARE, *key_entry):
            await machine.run(command, passphrase)
        if uefi:
            await machine.run("until grep -q 'USB Keyboard' /proc/bus/input/devices; do :; done")
            await machine.press("mkdir /typed\r")
            await machine.run("until [ -d /typed ]; do usleep 50000; done")
        await machine.reset()
        await machine.boot("capture")
        await machine.run("until [ -b /dev/nvme0n1 ]; do usleep 50000; done")
        for command in CAPTURE:
            await machine.run(command.replace("/dev/sdX", "/dev/nvme0n1"))

    on_host(RECEIVE)
    (tmp_path / "stick").mkdir()
    subprocess.run(["mcopy", "-i", f"{stick}@@1M", "::*", tmp_path / "stick"], check=True)
    (tmp_path / "passphrase").write_text(f"{passphrase}\n")
    table = on_host(importing)
    print(table)

    (cell,) = json.loads((tmp_path / "keytrace-hardware/results.json").read_text())["cells"]
    assert (cell["hardware"], cell["verdict"], cell["aeskeyfind"]) == (True, verdict, uefi)
    assert all(cell["checkpoints"][0]["controls"].values())
    assert "reset (hardware)" in table
