# SPDX-License-Identifier: MIT
"""Whether a Thunderbolt or USB4 port leads to RAM, with or without a driver to report on it.

The files are specified in Linux's Documentation/ABI/testing/sysfs-bus-thunderbolt. The device IDs
are those in drivers/thunderbolt/nhi.h and include/linux/pci_ids.h.
"""

from keytrace.audit.iommu import PCI_DEVICES, pci_classes
from keytrace.audit.outcome import Outcome, together
from keytrace.audit.root import Root

DEVICES = "/sys/bus/thunderbolt/devices"
LEVELS_WITHOUT_PCIE = ("dponly", "nopcie")
LEVELS_WITH_PCIE = ("none", "user", "secure", "usbonly")

USB4_CLASS = "0x0c0340"
BRIDGE_CLASS = "0x0604"
# Controllers older than USB4 share this class with much else, so only their IDs tell.
OTHER_PERIPHERAL_CLASS = "0x0880"
INTEL = "0x8086"
INTEL_IDS = {
    f"0x{device}"
    for family in (
        "1513 151a 1547 1548 1549 1566 1567 1568 1569",  # Thunderbolt 1
        "156a 156b 156c 156d 157d 157e",  # Falcon Ridge, Win Ridge
        "1575 1576 1577 1578 15bf 15c0 15d2 15d3 15d9 15da 15dc 15dd 15de",  # Alpine Ridge
        "15e7 15e8 15ea 15eb 15ef",  # Titan Ridge
        "1134 1137 5781 5784 5786 57a4",  # Maple Ridge, Barlow Ridge
        "8a0d 8a17 9a1b 9a1d 9a1f 9a21 463e 466d a73e a76d",  # in CPUs, from Ice Lake on
        "7eb2 7ec2 7ec3 a833 a834 e333 e334 e433 e434 4d33",
    )
    for device in family.split()
}
# Firmware that has this WMI method keeps the controller off the bus until a device is plugged in.
FORCE_POWER_GUID = "86CCFD48-205E-4A77-9C48-2021CBEDE341"


def domains(root: Root) -> list[str]:
    """The driver makes one for each controller."""
    return [name for name in root.names_if_any(DEVICES) if name.startswith("domain")]


def controllers(root: Root) -> dict[str, str]:
    """By address, the kind of each PCI device that is one, or cannot be told from one."""
    found = {}
    for device, pci_class in pci_classes(root).items():
        is_listed = _is_listed(root, device)
        if pci_class == USB4_CLASS:
            found[device] = "USB4"
        elif is_listed and not pci_class.startswith(BRIDGE_CLASS):
            found[device] = "Thunderbolt"
        elif is_listed is None and pci_class.startswith(OTHER_PERIPHERAL_CLASS):
            found[device] = "possible Thunderbolt"
    return found


def _is_listed(root: Root, device: str) -> bool | None:
    """None if its IDs are not shown."""
    vendor = root.text_if_any(f"{PCI_DEVICES}/{device}/vendor")
    model = root.text_if_any(f"{PCI_DEVICES}/{device}/device")
    if vendor and vendor != INTEL:
        return False
    return model in INTEL_IDS if model else None


def examine(root: Root) -> Outcome:
    outcomes = [_domain(root, domain) for domain in domains(root)]
    if len(seen := controllers(root)) > len(outcomes):
        listed = ", ".join(f"{kind} {device}" for device, kind in seen.items())
        which = "some" if outcomes else "any"
        outcomes.append(Outcome("unknown", f"no driver reports on {which} of these: {listed}"))
    return together(outcomes) if outcomes else _without_controller(root)


def _without_controller(root: Root) -> Outcome:
    if bridges := [device for device in pci_classes(root) if _is_listed(root, device)]:
        return Outcome("unknown", f"no controller seen, but its bridges are: {' '.join(bridges)}")
    methods = root.names_if_any("/sys/bus/wmi/devices")
    if any(method.upper().startswith(FORCE_POWER_GUID) for method in methods):
        return Outcome("unknown", "no controller seen, but the firmware can switch one on")
    return Outcome("protected", "no controller seen")


def _domain(root: Root, domain: str) -> Outcome:
    level = root.text(f"{DEVICES}/{domain}/security")
    protection = root.text_if_any(f"{DEVICES}/{domain}/iommu_dma_protection")
    found = f"{domain}: security {level}, iommu_dma_protection {protection or 'not shown'}"
    if level in LEVELS_WITHOUT_PCIE or protection == "1":
        return Outcome("protected", found)
    # Approval decides which device gets in, and not what it can reach.
    known = level in LEVELS_WITH_PCIE and protection == "0"
    return Outcome("exposed" if known or level == "none" else "unknown", found)
