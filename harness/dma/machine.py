# SPDX-License-Identifier: MIT
"""The guests that the device is tried in: each way of setting up an IOMMU."""

from dataclasses import dataclass, replace

from keytrace.errors import KeytraceError
from keytrace.harness.machine.qemu import Hardware

DEVICE, MAILBOX = "dma-device", "dma-mailbox"
# With more, q35 moves part of RAM above 4 GiB.
MOST_MEMORY_MIB = 2048


@dataclass(frozen=True)
class Configuration:
    name: str
    iommu: str | None = None
    """QEMU's name for the model."""
    kernel_arguments: tuple[str, ...] = ()
    address: str = "10.0"
    """The device's slot and function on the first PCI bus."""

    def equip(self, hardware: Hardware) -> Hardware:
        """Always emulated: only then does QEMU show every register that a target may choose."""
        if hardware.memory_mib > MOST_MEMORY_MIB:
            raise KeytraceError(f"a DMA test needs a guest of at most {MOST_MEMORY_MIB} MiB.")
        # An IOMMU covers only the devices that come after it.
        iommu = ("-device", f"{self.iommu},intremap=off") if self.iommu else ()
        device = (
            # Without log=none, every byte that passes would be printed.
            *("-object", "qtest,id=driver,chardev=qtest,log=none"),
            *("-device", f"edu,id={DEVICE},addr={self.address},dma_mask={2**64 - 1:#x}"),
            *("-object", "memory-backend-ram,id=mailbox,size=1M"),
            *("-device", f"ivshmem-plain,id={MAILBOX},memdev=mailbox"),
        )
        return replace(
            hardware,
            accelerator="tcg",
            options=(*iommu, *hardware.options, *device),
            kernel_arguments=(*hardware.kernel_arguments, *self.kernel_arguments),
            lines=(*hardware.lines, "qtest"),
        )


MODES = {
    "passthrough": ("iommu.passthrough=1",),
    "lazy": ("iommu.passthrough=0", "iommu.strict=0"),
    "strict": ("iommu.passthrough=0", "iommu.strict=1"),
}
CONFIGURATIONS = {
    configuration.name: configuration
    for configuration in (
        Configuration("no-iommu"),
        Configuration("intel-off", "intel-iommu", ("intel_iommu=off",)),
        *(
            Configuration(f"{vendor}-{mode}", f"{vendor}-iommu", arguments)
            for vendor in ("intel", "amd")
            for mode, arguments in MODES.items()
        ),
        # As a function of the ISA bridge's slot, the device is in the bridge's IOMMU group.
        Configuration("intel-strict-isa", "intel-iommu", MODES["strict"], address="1f.5"),
    )
}
