# SPDX-License-Identifier: MIT
"""Whether an IOMMU stands between each PCI device and RAM.

Domain types are specified in Linux's Documentation/ABI/testing/sysfs-kernel-iommu_groups.
"""

import re
from collections import defaultdict
from collections.abc import Mapping

from keytrace.audit.outcome import Check, Outcome, Status, together
from keytrace.audit.root import Root, UnreadableError

PCI_DEVICES = "/sys/bus/pci/devices"
ACPI_TABLES = "/sys/firmware/acpi/tables"
NO_DOMAIN = "no domain"
# AMD's IOMMU (0x0806) and the host bridge (0x0600) are listed as PCI devices, but belong to the
# root complex. The firmware of many Ryzens puts neither behind the IOMMU.
ROOT_COMPLEX_CLASSES = ("0x0806", "0x0600")

TRANSLATED: dict[str, Status] = {
    NO_DOMAIN: "exposed",
    "identity": "exposed",
    "DMA-FQ": "protected",
    "DMA": "protected",
    "blocked": "protected",
}
UNMAPPED_AT_ONCE: dict[str, Status] = {**TRANSLATED, "DMA-FQ": "exposed"}
COVERAGE = {
    "protected": "translating for every device",
    "exposed": "passing some devices through",
    "unknown": "in a mode that is not shown",
}
# The offset of a byte, its bit, and the name of the flag.
FIRMWARE_FLAGS = {
    "DMAR": (37, 0x4, "DMA_CTRL_PLATFORM_OPT_IN"),
    "IVRS": (36, 0x2, "DMA remap support"),
}


def pci_classes(root: Root) -> dict[str, str]:
    """By address, the class and subclass and interface, such as "0x0c0010"."""
    if not (devices := root.names(PCI_DEVICES)):
        raise UnreadableError(f"{PCI_DEVICES} lists no device")
    classes = {device: root.text(f"{PCI_DEVICES}/{device}/class") for device in devices}
    for device, pci_class in classes.items():
        if not re.fullmatch(r"0x[0-9a-f]{6}", pci_class):
            raise UnreadableError(f"{PCI_DEVICES}/{device}/class holds no PCI class")
    return classes


def is_removable(root: Root, device: str) -> bool:
    return root.text_if_any(f"{PCI_DEVICES}/{device}/removable") == "removable"


def _by_domain(root: Root, statuses: Mapping[str, Status]) -> Outcome:
    devices = defaultdict(list)
    for device, pci_class in pci_classes(root).items():
        group = f"{PCI_DEVICES}/{device}/iommu_group"
        if root.exists(group):
            devices[root.text_if_any(f"{group}/type") or "type not shown"].append(device)
        # A device that was plugged in can claim any class.
        elif not pci_class.startswith(ROOT_COMPLEX_CLASSES) or is_removable(root, device):
            devices[NO_DOMAIN].append(device)
    if not devices:
        raise UnreadableError(f"{PCI_DEVICES} lists nothing but the root complex")
    return together(
        Outcome(statuses.get(domain, "unknown"), f"{domain}: {' '.join(addresses)}")
        for domain, addresses in devices.items()
    )


def device_domains(root: Root) -> Outcome:
    return _by_domain(root, TRANSLATED)


def _invalidation(root: Root) -> Outcome:
    status = _by_domain(root, UNMAPPED_AT_ONCE).status
    if status == "protected":
        return Outcome(status, "strict for every device")
    if status == "unknown":
        return Outcome(status, "the mode of some devices is not shown")
    if device_domains(root).status == "exposed":
        return Outcome(status, "some devices are not translated at all")
    return Outcome(status, "lazy (DMA-FQ) for some devices")


def _ranges(pattern: str, text: str) -> list[range]:
    """Each match is a first and a last address."""
    return [range(int(first, 16), int(last, 16) + 1) for first, last in re.findall(pattern, text)]


def _system_ram(root: Root) -> list[range]:
    ram = _ranges(r"([0-9a-f]+)-([0-9a-f]+) : System RAM", root.text("/proc/iomem"))
    if all(each.stop == 1 for each in ram):
        raise UnreadableError("/proc/iomem shows no addresses (run the audit as root)")
    return ram


def _overlap(one: range, other: range) -> int:
    return max(0, min(one.stop, other.stop) - max(one.start, other.start))


def _direct_regions(root: Root) -> Outcome:
    """Most are the firmware's own memory, which Linux keeps nothing in."""
    devices = defaultdict(list)
    for device in pci_classes(root):
        if root.exists(group := f"{PCI_DEVICES}/{device}/iommu_group"):
            listing = root.text(f"{group}/reserved_regions")
            for region in _ranges(r"0x([0-9a-f]+) 0x([0-9a-f]+) direct", listing):
                devices[region].append(device)
    in_ram = [
        f"{size // 1024:,} KiB of RAM in {region.start:#x}-{region[-1]:#x}: {' '.join(addresses)}"
        for region, addresses in devices.items()
        if (size := sum(_overlap(region, ram) for ram in _system_ram(root)))
    ]
    if in_ram:
        return Outcome("exposed", "; ".join(in_ram))
    return Outcome("protected", "no standing mapping covers RAM that Linux uses")


def _presence(root: Root) -> Outcome:
    # A kernel without IOMMU support has no such class.
    if "iommu" in root.names("/sys/class") and (units := root.names("/sys/class/iommu")):
        status = device_domains(root).status
        return Outcome(status, f"{' '.join(units)}, {COVERAGE[status]}")
    described = [table for table in FIRMWARE_FLAGS if table in root.names_if_any(ACPI_TABLES)]
    if described:
        return Outcome("exposed", f"the firmware describes one ({described[0]}), but it is unused")
    return Outcome("exposed", "none is in use")


def _firmware_flag(root: Root) -> Outcome:
    tables = [table for table in FIRMWARE_FLAGS if table in root.names(ACPI_TABLES)]
    if not tables:
        return Outcome("exposed", "the firmware has no DMAR or IVRS table")
    return together(_flag_in(root, table) for table in tables)


def _flag_in(root: Root, table: str) -> Outcome:
    offset, bit, name = FIRMWARE_FLAGS[table]
    contents = root.data(f"{ACPI_TABLES}/{table}")
    if not contents.startswith(table.encode()) or len(contents) <= offset:
        raise UnreadableError(f"{ACPI_TABLES}/{table} is not a whole {table} table")
    if contents[offset] & bit:
        return Outcome("protected", f"{table} sets {name}")
    return Outcome("exposed", f"{table} does not set {name}")


CHECKS = (
    Check(
        "iommu",
        _presence,
        "any PCI device can read and write all of RAM, and so take keys from registers too",
        "turn on VT-d or AMD-Vi in the firmware; boot with intel_iommu=on iommu.passthrough=0",
    ),
    Check(
        "device-domains",
        device_domains,
        "a device with no domain, or an identity domain, can read and write the kernel",
        "use an IOMMU, and boot with iommu.passthrough=0 and without iommu=pt",
    ),
    Check(
        "direct-regions",
        _direct_regions,
        "these devices can always read and write that part of RAM, even under a strict IOMMU",
        "keep keys and modules out of the first 16 MiB with memmap=15M$1M, or update the firmware",
    ),
    Check(
        "invalidation",
        _invalidation,
        "a device can reach a page after its driver has unmapped it, when it may be in other use",
        "use an IOMMU, and boot with iommu.passthrough=0 iommu.strict=1",
    ),
    Check(
        "firmware-flag",
        _firmware_flag,
        "the firmware does not promise to hold devices back until Linux has started the IOMMU",
        "turn on the firmware's pre-boot DMA protection, or boot with efi=disable_early_pci_dma",
    ),
)
