# SPDX-License-Identifier: MIT
"""The exposure map, and the audit of the same guests."""

import json

import pytest

from keytrace.audit.outcome import Audit, Line
from keytrace.harness.dma.exposure import Access
from keytrace.harness.machine.sleep import enable_swap
from keytrace.scenarios.lab.exposure import Exposure, audit_guest

BOTH, NEITHER = {"read": True, "write": True}, {"read": False, "write": False}


@pytest.mark.parametrize(
    ("name", "kernel_access", "unmapped_page", "domain"),
    [
        ("no-iommu", BOTH, BOTH, "no domain"),
        ("intel-passthrough", BOTH, BOTH, "identity"),
        ("intel-lazy", NEITHER, BOTH, "DMA-FQ"),
        ("intel-strict", NEITHER, NEITHER, "DMA"),
        ("amd-strict", NEITHER, NEITHER, "DMA"),
    ],
)
def test_audit_agrees_with_what_the_device_could_do(
    kernel, run_keytrace, name, kernel_access, unmapped_page, domain
):
    row, checks = measure(run_keytrace, name)
    places = ("kernel text", "IDT", "page tables", "module text")
    assert row["kernel"] == dict.fromkeys(places, kernel_access)
    assert (row["low_ram"], row["unmapped_page"]) == (kernel_access, unmapped_page)
    assert checks["device-domains"]["found"].startswith(f"{domain}: ")
    assert checks["iommu"]["status"] == ("exposed" if kernel_access == BOTH else "protected")
    table = {"no": "no DMAR or IVRS", "intel": "DMAR does not set", "amd": "IVRS does not set"}
    assert table[name.partition("-")[0]] in checks["firmware-flag"]["found"]


def test_device_beside_the_isa_bridge_reaches_low_ram_under_a_strict_iommu(kernel, run_keytrace):
    row, checks = measure(run_keytrace, "intel-strict-isa")
    assert (row["low_ram"], row["kernel"]["kernel text"]) == (BOTH, NEITHER)
    assert checks["direct-regions"]["status"] == "exposed"
    assert "0x0-0xffffff" in checks["direct-regions"]["found"]


def measure(run_keytrace, name):
    done = run_keytrace("exposure", name, "--json")
    assert done.returncode == 0, done.stderr
    (row,) = json.loads(done.stdout)["configurations"]
    assert row["audit_agrees"] is True
    return row, {line["name"]: line for line in row["audit"]["checks"]}


@pytest.mark.parametrize("wrong", ["device-domains", "direct-regions", "invalidation"])
def test_audit_that_misjudges_one_line_does_not_agree(wrong):
    def agrees(exposed):
        lines = [
            Line(name=name, status="protected", found="0000:00:10.0", exposes=None, fix=None)
            for name in ("device-domains", "direct-regions", "invalidation")
        ]
        audit, refused = Audit(checks=lines), Access(read=False, write=False)
        for name in exposed:
            audit[name].status = "exposed"
        tried = {"kernel": {"IDT": refused}, "low_ram": refused, "unmapped_page": refused}
        return Exposure(configuration="", device="0000:00:10.0", audit=audit, **tried).audit_agrees

    assert (agrees([]), agrees([wrong])) == (True, False)


def test_unknown_configuration_is_refused_with_the_choices(run_keytrace):
    done = run_keytrace("exposure", "intel-strcit")
    assert done.returncode == 2
    assert "Did you mean intel-strict?" in done.stderr


@pytest.mark.anyio
async def test_audit_follows_a_guest_that_takes_its_advice(boot_guest):
    advice = ("init_on_free=1", "nohibernate", "iommu.strict=1", "memmap=15M$1M")
    guest = await boot_guest(options=("-device", "intel-iommu"), kernel_arguments=advice, cpus=1)
    audit = await audit_guest(guest)
    for name in ("init-on-free", "hibernation", "invalidation", "swap", "dev-mem"):
        assert audit[name].status == "protected", audit[name]
    assert audit["direct-regions"].found.startswith("635 KiB of RAM")
    assert "deep" in audit["sleep"].found

    await enable_swap(guest)
    await guest.run("echo s2idle > /sys/power/mem_sleep")
    audit = await audit_guest(guest)
    assert (audit["swap"].status, audit["swap"].found) == ("exposed", "/dev/vda is not encrypted")
    assert "s2idle" in audit["sleep"].found
