# SPDX-License-Identifier: MIT
"""The symbol table, the plugin and the layers, through the real `vol` and offline."""

import json
import random
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from keytrace.errors import KeytraceError
from keytrace.harness.build.cache import cache_root
from keytrace.model.secret import Secret
from keytrace.scanners.scan import scan
from tests.owners.containers import PAGE, bitmap_dump, crash_dump, write_vmware

BIN = Path(sys.executable).parent
SAMPLES = Path(__file__).parents[1] / "samples"
KEY = Secret("key", random.Random(1).randbytes(32))
# The second range is above the PCI hole, so its offset in a file is not its address.
HIGH = 1 << 32
RAM = {0: bytes(2 * PAGE), HIGH: bytes(PAGE + 5) + KEY.value + bytes(2 * PAGE - 37)}
KEY_ADDRESS = HIGH + PAGE + 5


@pytest.fixture(scope="module")
def vol(kernel, worker_id):
    """Plain `vol`, with the options that keytrace-vol prints."""
    printing = [BIN / "keytrace-vol", "--vmlinux", kernel.vmlinux, "--print-options"]
    options = shlex.split(subprocess.check_output(printing, text=True))
    # vol takes seconds to check a table against its schema, and remembers that it has.
    cache = cache_root() / f"vol-tests-{worker_id}"
    cache.mkdir(exist_ok=True)

    def run(image, *arguments, command=(BIN / "vol", *options)):
        quiet = ("--offline", "--quiet", "--renderer", "json", "--cache-path", cache)
        done = subprocess.run(
            [*command, *quiet, "-f", image, *arguments], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def key_file(tmp_path):
    (tmp_path / "key").write_text(KEY.value.hex())
    return tmp_path / "key"


def places(result):
    return [(finding.layer, finding.address) for finding in result.findings]


def test_pslist_shows_the_processes_that_the_guest_listed(dump, kernel, vol, tmp_path):
    # A cache with our kernel and its table, and with a kernel that can have no table.
    for folder in (kernel.folder, *cache_root().glob("volatility-symbols-*[0-9a-f]")):
        (tmp_path / folder.name).symlink_to(folder)
    (tmp_path / "kernel-0").mkdir()
    (tmp_path / "kernel-0/vmlinux").symlink_to(kernel.image)
    command = ("env", f"KEYTRACE_CACHE={tmp_path}", BIN / "keytrace-vol")
    rows = vol(dump.qmp, "linux.pslist", command=command)
    listed = {str(row["PID"]): row["COMM"] for row in rows}
    lasting = {pid: name for pid, name in dump.processes.items() if name in ("init", "kthreadd")}
    assert len(lasting) == 2 and lasting.items() <= listed.items()
    assert listed[str(dump.told["pid"])] == "holder"
    assert listed[str(dump.told["thread"])] == "keeper"


def test_lsmod_shows_the_loaded_module(dump, vol):
    assert [row["Module Name"] for row in vol(dump.qmp, "linux.lsmod")] == ["places"]


def test_plugin_finds_a_key_and_its_owner(dump, kernel, vol):
    arguments = ("--key-file", dump.key_file("slab"), "--owners", kernel.vmlinux)
    *findings, verdict = vol(dump.lime, "keytrace.Scan", *arguments)
    assert "slab cache places+0x40" in {row["Owner"] for row in findings if row["Secret"] == "slab"}
    assert {row["Key"] for row in findings} == {None}
    assert verdict["Kind"] == "leak"


def test_plugin_does_not_call_a_cut_image_clean(vol):
    key = SAMPLES / "keys/raw.bin"
    rows = vol(SAMPLES / "cut-before-key.lime", "keytrace.Scan", "--key-file", key)
    assert [row["Kind"] for row in rows] == ["problem", "inconclusive"]


def test_plugin_reads_through_a_layer_of_volatility(vol, key_file, tmp_path):
    write_vmware(tmp_path / "vm.vmss", RAM)
    scanning = (tmp_path / "vm.vmem", "keytrace.Scan", "--key-file", key_file)
    found, verdict = vol(*scanning)
    assert (found["Address"], verdict["Kind"]) == (KEY_ADDRESS, "leak")
    assert vol(*scanning, command=[BIN / "keytrace-vol"]) == [found, verdict]

    (tmp_path / "vm.vmem").write_bytes(bytes(3 * PAGE))
    *_, verdict = vol(tmp_path / "vm.vmem", "keytrace.Scan", "--key-file", key_file)
    assert verdict["Kind"] == "inconclusive"


@pytest.mark.parametrize("image", [crash_dump(RAM), crash_dump(RAM, 32), bitmap_dump(RAM)], ids=len)
def test_crash_dump_gives_physical_addresses_and_a_cut_one_is_not_clean(image, tmp_path):
    path = tmp_path / "MEMORY.DMP"
    path.write_bytes(image)
    result = scan(path, [KEY])
    assert places(result) == [("", KEY_ADDRESS)]
    assert result.images[0].model_dump(exclude={"path"}) == {
        "format": "windows-crash",
        "bytes_scanned": len(image),
        "problems": [],
    }
    for size in (100, len(image) - 3 * PAGE, len(image) - 2 * PAGE):
        path.write_bytes(image[:size])
        assert scan(path, [KEY]).verdict == "inconclusive"


def test_dump_of_part_of_ram_is_not_clean(tmp_path):
    ram, path = {0: b"ram!" * (PAGE // 4)}, tmp_path / "MEMORY.DMP"
    path.write_bytes(bitmap_dump(ram))
    assert scan(path, [KEY]).verdict == "clean"
    path.write_bytes(bitmap_dump(ram, b"SDMP"))
    assert "only part of RAM" in scan(path, [KEY]).reason


def test_garbled_crash_header_hides_no_key(tmp_path):
    generator, path = random.Random(2), tmp_path / "MEMORY.DMP"
    for _ in range(20):
        image = bytearray(crash_dump(RAM))
        at = generator.choice([*range(0x88, 0xB8), 0xF98])
        image[at] = generator.randrange(256)
        path.write_bytes(image)
        assert scan(path, [KEY]).verdict == "leak"


@pytest.mark.parametrize(("regions", "address"), [(True, KEY_ADDRESS), (False, 3 * PAGE + 5)])
def test_vmware_snapshot_is_scanned_with_the_ram_beside_it(regions, address, tmp_path):
    write_vmware(tmp_path / "vm.vmsn", RAM, regions=regions)
    result = scan(tmp_path / "vm.vmsn", [KEY])
    assert places(result) == [("", address)]
    assert (result.images[0].format, result.images[0].problems) == ("vmware", [])

    (tmp_path / "vm.vmem").unlink()
    assert "without its RAM" in scan(tmp_path / "vm.vmsn", [KEY]).reason


def test_without_volatility_the_error_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "volatility3", None)
    (tmp_path / "MEMORY.DMP").write_bytes(crash_dump(RAM))
    with pytest.raises(KeytraceError, match=r"keytrace\[volatility\]"):
        scan(tmp_path / "MEMORY.DMP", [KEY])
