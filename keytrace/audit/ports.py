# SPDX-License-Identifier: MIT
"""The ways in for a device, without opening the case."""

from keytrace.audit import thunderbolt
from keytrace.audit.iommu import device_domains, is_removable, pci_classes
from keytrace.audit.outcome import Check, Outcome
from keytrace.audit.root import Root

PORT_CLASSES = {"0x0c00": "FireWire", "0x0607": "CardBus"}


def _external_ports(root: Root) -> Outcome:
    ports = [f"Thunderbolt {domain}" for domain in thunderbolt.domains(root)]
    ports += [f"{kind} {device}" for device, kind in thunderbolt.controllers(root).items()]
    ports += [f"slot {slot}" for slot in root.names_if_any("/sys/bus/pci/slots")]
    for device, pci_class in pci_classes(root).items():
        kinds = [kind for prefix, kind in PORT_CLASSES.items() if pci_class.startswith(prefix)]
        if is_removable(root, device):
            kinds.append("removable device")
        ports += [f"{kind} {device}" for kind in kinds]

    found, confined = ", ".join(ports) or "none seen", device_domains(root).status
    if confined == "protected":
        return Outcome("protected", f"{found}, and the IOMMU translates for every device")
    if ports:
        return Outcome(confined, f"{found}, and the IOMMU is not seen to cover every device")
    return Outcome("unknown", "none seen, but firmware can hide a port until it is used")


CHECKS = (
    Check(
        "external-ports",
        _external_ports,
        "a device plugged into a locked machine can reach RAM",
        "make the IOMMU translate for every device, or turn the ports off in the firmware",
    ),
    Check(
        "thunderbolt",
        thunderbolt.examine,
        "a Thunderbolt device that is let in, or passes for one, can reach RAM",
        "turn on kernel DMA protection in the firmware, or turn PCIe tunnelling off",
    ),
)
