# SPDX-License-Identifier: MIT
"""The audit, on what a guest cannot be given: Thunderbolt, firmware flags, lockdown and LUKS.

The files follow Linux's Documentation/ABI. Real ones are audited in tests/dma/test_exposure.py.
"""

import gzip
import json
import shutil

import pytest

from keytrace.audit import audit

DEVICE = "sys/bus/pci/devices/0000:00:02.0"
TYPE, REGIONS = f"{DEVICE}/iommu_group/type", f"{DEVICE}/iommu_group/reserved_regions"
DOMAIN = "sys/bus/thunderbolt/devices/domain0"
SECURITY, PROTECTION = f"{DOMAIN}/security", f"{DOMAIN}/iommu_dma_protection"
DMAR, IVRS = "sys/firmware/acpi/tables/DMAR", "sys/firmware/acpi/tables/IVRS"
LOCKDOWN, BLOCK = "sys/kernel/security/lockdown", "sys/class/block"
CONFIG, UNLOCKED = "boot/config-6.12.0", {LOCKDOWN: "[none] integrity confidentiality"}
NO_LOG = {"dev/kmsg": None}


def table(signature, body):
    """An ACPI table's header has 36 bytes."""
    return signature.ljust(36, b"\xff") + body.ljust(12, b"\0")


def pci(address, pci_class, ids=None):
    """A device that is in no IOMMU group. The IDs are as `lspci -n` prints them."""
    folder = f"sys/bus/pci/devices/0000:{address}"
    named = zip(("vendor", "device"), ids.split(":") if ids else (), strict=False)
    return {f"{folder}/class": pci_class} | {f"{folder}/{name}": f"0x{id}" for name, id in named}


HOST_BRIDGE = pci("00:00.0", "0x060000", "1022:14b5")
RYZEN = HOST_BRIDGE | pci("00:00.2", "0x080600", "1022:14b6") | pci("40:00.0", "0x060000")
ALPINE_RIDGE = pci("07:00.0", "0x088000", "8086:15d2")
NO_DRIVER = {DOMAIN: None}
FORCE_POWER = "sys/bus/wmi/devices/86CCFD48-205E-4A77-9C48-2021CBEDE341/force_power"


def swaps(*areas):
    return "Filename Type Size Used Priority\n" + "".join(f"{area} 8 0 -2\n" for area in areas)


# A laptop with swap on LVM on LUKS, and an unencrypted /boot.
HARDENED = {
    "sys/class/iommu/dmar0/uevent": "",
    f"{DEVICE}/class": "0x030000",
    TYPE: "DMA",
    REGIONS: "0x000000007b000000 0x000000007f7fffff direct-relaxable\n0xfee00000 0xfeefffff msi",
    "proc/iomem": "00001000-0009ffff : System RAM\n00100000-7affffff : System RAM",
    DMAR: table(b"DMAR", b"\x26\x05"),
    SECURITY: "user",
    PROTECTION: "1",
    LOCKDOWN: "none integrity [confidentiality]",
    "sys/class/mem/mem/dev": "1:1",
    "sys/class/mem/null/dev": "1:3",
    "proc/sys/kernel/osrelease": "6.12.0",
    CONFIG: "CONFIG_DEVMEM=y\nCONFIG_STRICT_DEVMEM=y",
    "proc/cmdline": "quiet init_on_free=1",
    "dev/kmsg": "6,9,0,-;mem auto-init: stack:off, heap alloc:on, heap free:on",
    "sys/power/state": "disk",
    "sys/power/mem_sleep": "[s2idle] deep",
    "sys/power/resume": "254:1",
    "proc/swaps": swaps("/dev/dm-1 partition"),
    "proc/self/mountinfo": "1 0 0:30 / / rw - btrfs /dev/mapper/vault rw\n"
    "2 1 8:1 / /boot rw shared:1 - ext4 /dev/sda1 rw",
    f"{BLOCK}/sda1/dev": "8:1",
    f"{BLOCK}/sda2/dev": "8:2",
    f"{BLOCK}/dm-0/dev": "254:0",
    f"{BLOCK}/dm-0/dm/name": "vault",
    f"{BLOCK}/dm-0/dm/uuid": "CRYPT-LUKS2-0123-vault",
    f"{BLOCK}/dm-0/slaves/sda2/dev": "8:2",
    f"{BLOCK}/dm-1/dev": "254:1",
    f"{BLOCK}/dm-1/dm/uuid": "LVM-0123",
    f"{BLOCK}/dm-1/slaves/dm-0/dev": "254:0",
}


@pytest.fixture
def machine(tmp_path):
    """The hardened machine with some files changed. None takes a file or folder away."""

    def make(changes=None):
        for name, contents in (*HARDENED.items(), *(changes or {}).items()):
            path = tmp_path / "root" / name
            if contents is None:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(contents.encode() + b"\n" if type(contents) is str else contents)
        return tmp_path / "root"

    return make


EXPOSED = [
    ("device-domains", RYZEN | pci("03:00.0", "0x020000")),
    ("device-domains", RYZEN | pci("00:01.1", "0x060400")),
    ("device-domains", RYZEN | {"sys/bus/pci/devices/0000:40:00.0/removable": "removable"}),
    ("iommu", RYZEN | {TYPE: "identity"}),
    ("external-ports", NO_DRIVER | ALPINE_RIDGE),
    ("iommu", {"sys/class/iommu": None}),
    ("iommu", {TYPE: "identity"}),
    ("device-domains", {"sys/bus/pci/devices/0000:03:00.0/class": "0x020000"}),
    ("invalidation", {TYPE: "DMA-FQ"}),
    ("direct-regions", {REGIONS: "0x7afff000 0x7f7fffff direct"}),
    ("firmware-flag", {DMAR: table(b"DMAR", b"\x26\x03")}),
    ("firmware-flag", {DMAR: None, IVRS: table(b"IVRS", b"\x41\x30")}),
    ("external-ports", {TYPE: "identity"}),
    ("external-ports", {TYPE: "identity", DOMAIN: None, f"{DEVICE}/class": "0x0c0010"}),
    ("external-ports", {TYPE: "identity", DOMAIN: None, f"{DEVICE}/removable": "removable"}),
    ("thunderbolt", {PROTECTION: "0"}),
    ("thunderbolt", {PROTECTION: "0", SECURITY: "secure"}),
    ("thunderbolt", {PROTECTION: None, SECURITY: "none"}),
    ("lockdown", UNLOCKED),
    ("lockdown", {LOCKDOWN: "none [integrity] confidentiality"}),
    ("lockdown", {LOCKDOWN: None, "sys/kernel/security/lsm": "capability,yama"}),
    ("dev-mem", {**UNLOCKED, CONFIG: "CONFIG_DEVMEM=y\n# CONFIG_STRICT_DEVMEM is not set"}),
    ("dev-mem", {**UNLOCKED, "proc/config.gz": gzip.compress(b"CONFIG_DEVMEM=y\n", mtime=0)}),
    ("init-on-free", {"dev/kmsg": "mem auto-init: stack:off, heap alloc:on, heap free:off"}),
    ("init-on-free", {**NO_LOG, "proc/cmdline": "init_on_free=1 init_on_free=off"}),
    ("init-on-free", {**NO_LOG, "proc/cmdline": "quiet -- init_on_free=1"}),
    ("sleep", {"sys/power/state": "freeze mem disk"}),
    ("sleep", {"sys/power/state": "freeze"}),
    ("swap", {"proc/swaps": swaps("/dev/dm-1 partition", "/dev/sda1 partition")}),
    ("swap", {"proc/swaps": swaps("/boot/swap file")}),
    ("swap", {f"{BLOCK}/dm-0/dm/uuid": "CRYPT-INTEGRITY-vault"}),
    ("swap", {f"{BLOCK}/dm-1/slaves/sda1/dev": "8:1"}),
    ("hibernation", {"sys/power/resume": "8:1"}),
    ("hibernation", {"sys/power/resume": "0:0", "proc/swaps": swaps("/dev/sda1 partition")}),
]
UNKNOWN = [
    ("device-domains", {DEVICE: None} | RYZEN),
    ("thunderbolt", NO_DRIVER | ALPINE_RIDGE),
    ("thunderbolt", NO_DRIVER | pci("07:00.0", "0x088000")),
    ("thunderbolt", NO_DRIVER | pci("07:00.0", "0x088000", "8086:1513")),
    ("thunderbolt", NO_DRIVER | pci("07:00.0", "0xff0000", "8086:15eb")),
    ("thunderbolt", NO_DRIVER | pci("05:00.0", "0x060400", "8086:15d3")),
    ("thunderbolt", NO_DRIVER | pci("07:00.0", "")),
    ("thunderbolt", NO_DRIVER | {FORCE_POWER: ""}),
    ("thunderbolt", ALPINE_RIDGE | pci("00:0d.2", "0x0c0340")),
    ("sleep", {"sys/power": None, CONFIG: "CONFIG_PM=y"}),
    ("hibernation", {"sys/power": None, CONFIG: None}),
    ("device-domains", {TYPE: None}),
    ("device-domains", {DEVICE: None}),
    ("invalidation", {TYPE: "unmanaged"}),
    ("direct-regions", {"proc/iomem": "00000000-00000000 : System RAM"}),
    ("firmware-flag", {DMAR: b"DMAR"}),
    ("firmware-flag", {"sys/firmware": None}),
    ("external-ports", {TYPE: "identity", DOMAIN: None}),
    ("thunderbolt", {PROTECTION: None}),
    ("thunderbolt", {DOMAIN: None, f"{DEVICE}/class": "0x0c0340"}),
    ("lockdown", {LOCKDOWN: None}),
    ("dev-mem", {**UNLOCKED, CONFIG: None}),
    ("dev-mem", {**UNLOCKED, "proc/config.gz": b"\x1f\x8b\x08"}),
    ("init-on-free", {**NO_LOG, "proc/cmdline": "quiet", CONFIG: ""}),
    ("sleep", {"sys/power/state": None}),
    ("swap", {"proc/swaps": ""}),
    ("swap", {"proc/swaps": swaps("/dev/sdz partition")}),
    ("swap", {f"{BLOCK}/dm-0/dm/uuid": ""}),
    ("swap", {"proc/swaps": swaps("/dev/loop0 partition"), f"{BLOCK}/loop0/dev": "7:0"}),
    ("hibernation", {"sys/power/resume": "9:9"}),
]
PROTECTED = [
    *((check, RYZEN) for check in ("iommu", "device-domains", "invalidation", "external-ports")),
    ("thunderbolt", NO_DRIVER),
    ("thunderbolt", NO_DRIVER | pci("00:08.0", "0x088000", "8086:1911")),
    ("thunderbolt", NO_DRIVER | pci("01:00.0", "0x088000", "103c:1513")),
    ("thunderbolt", ALPINE_RIDGE | pci("05:00.0", "0x060400", "8086:15d3") | {FORCE_POWER: ""}),
    ("sleep", {"sys/power": None}),
    ("device-domains", {TYPE: "DMA-FQ"}),
    ("device-domains", {"sys/bus/pci/devices/0000:00:00.2/class": "0x080600"}),
    ("firmware-flag", {DMAR: None, IVRS: table(b"IVRS", b"\x43\x30")}),
    ("thunderbolt", {PROTECTION: "0", SECURITY: "dponly"}),
    ("dev-mem", UNLOCKED),
    ("dev-mem", {CONFIG: None}),
    ("init-on-free", NO_LOG),
    ("init-on-free", {**NO_LOG, "proc/cmdline": "", CONFIG: "CONFIG_INIT_ON_FREE_DEFAULT_ON=y"}),
    ("swap", {"proc/swaps": swaps("/bootstrap/swap file")}),
    ("swap", {"proc/swaps": swaps("/dev/zram0 partition"), f"{BLOCK}/zram0/dev": "252:0"}),
    ("hibernation", {"sys/power/state": "mem", "sys/power/resume": "8:1"}),
]
CASES = {"exposed": EXPOSED, "unknown": UNKNOWN, "protected": PROTECTED}


@pytest.mark.parametrize(
    ("status", "check", "changes"),
    [(status, *case) for status, cases in CASES.items() for case in cases],
)
def test_each_setting_decides_its_line(machine, status, check, changes):
    line = audit(machine(changes))[check]
    assert line.status == status, line.found
    assert bool(line.exposes) == bool(line.fix) == (status != "protected")


@pytest.mark.parametrize(
    ("states", "masked", "status"),
    [
        ("freeze mem", "suspend", "protected"),
        ("freeze mem disk", "suspend", "exposed"),
        ("freeze mem disk", "suspend hybrid-sleep", "exposed"),
        ("freeze mem disk", "suspend hybrid-sleep suspend-then-hibernate", "protected"),
        ("freeze mem disk", "sleep", "protected"),
    ],
)
def test_sleep_is_protected_once_every_way_to_suspend_is_masked(machine, states, masked, status):
    root = machine({"sys/power/state": states, "etc/systemd/system/other": ""})
    for target in masked.split():
        (root / f"etc/systemd/system/{target}.target").symlink_to("/dev/null")
    assert audit(root)["sleep"].status == status


def test_group_that_a_copy_left_out_is_unknown(machine):
    root = machine({f"{DEVICE}/iommu_group": None})
    (root / DEVICE / "iommu_group").symlink_to("../../../kernel/iommu_groups/0")
    result = audit(root)
    assert result["device-domains"].status == result["direct-regions"].status == "unknown"


def test_machine_that_shows_nothing_is_unknown_on_every_line(tmp_path):
    (tmp_path / "sys").mkdir()
    assert {line.status for line in audit(tmp_path).checks} == {"unknown"}


@pytest.mark.parametrize(
    ("changes", "status", "exit_status"),
    [
        ({}, "protected", 0),
        ({LOCKDOWN: None}, "unknown", 3),
        ({LOCKDOWN: None, TYPE: "DMA-FQ"}, "exposed", 1),
    ],
)
def test_command_exits_by_the_worst_line(machine, run_keytrace, changes, status, exit_status):
    done = run_keytrace("audit", "--root", machine(changes), "--json", PATH="")
    assert (json.loads(done.stdout)["status"], done.returncode) == (status, exit_status)


def test_text_gives_the_fix_and_no_control_characters(machine, run_keytrace):
    done = run_keytrace("audit", "--root", machine({TYPE: "DMA-FQ", SECURITY: "\x1b[2Juser"}))
    assert "iommu.strict=1" in done.stdout
    assert "security \\x1b[2Juser" in done.stdout


def test_folder_that_is_no_root_is_refused(run_keytrace, tmp_path):
    done = run_keytrace("audit", "--root", tmp_path / "absent")
    assert done.returncode == 2
    assert "neither sys nor proc" in done.stderr
