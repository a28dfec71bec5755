// SPDX-License-Identifier: GPL-2.0
/* Keeps devices out of the hypervisor. From Intel's VT-d specification, chapters 9 and 11. */
#include "trevisor.h"

#define EXTENDED_CAPABILITY (iommu_registers + 0x10)
#define COMMAND (iommu_registers + 0x18)
#define STATUS (iommu_registers + 0x1c)
#define ROOT_TABLE (iommu_registers + 0x20)
#define CONTEXT_COMMAND (iommu_registers + 0x28)

#define SET_ROOT_TABLE BIT(30)
#define TRANSLATE BIT(31)
#define INVALIDATE BIT(31) /* these three in the upper half of a register */
#define ALL_CONTEXTS BIT(29)
#define ALL_TRANSLATIONS BIT(28)
#define PRESENT 1
#define THREE_LEVELS 1

enum domain { ANY_DEVICE = 1, DISK_CONTROLLER };

static struct entry {
	u64 table, details;
} buses[256] PAGE_ALIGNED, first_bus[256] PAGE_ALIGNED, other_bus[256] PAGE_ALIGNED;

static struct entry context(u64 *space, enum domain domain)
{
	return (struct entry){ (u64)space | PRESENT, domain << 8 | THREE_LEVELS };
}

void iommu_init(void)
{
	u64 *common = new_device_space(), *disk = new_device_space();

	for (int i = 0; i < 256; i++) {
		buses[i].table = (u64)(i ? other_bus : first_bus) | PRESENT;
		first_bus[i] = other_bus[i] = context(common, ANY_DEVICE);
	}
	ahci_map_window(disk);
	first_bus[ahci_function] = context(disk, DISK_CONTROLLER);
}

static void command(u32 bit)
{
	mmio_write(COMMAND, bit);
	while (!(mmio_read(STATUS) & bit))
		relax();
}

static void invalidate(u64 at, u32 what)
{
	mmio_write(at, 0);
	mmio_write(at + 4, INVALIDATE | what);
	while (mmio_read(at + 4) & INVALIDATE)
		relax();
}

/* At boot, and again after S3, which resets it. */
void iommu_enable(void)
{
	u64 iotlb = iommu_registers + 16 * (mmio_read(EXTENDED_CAPABILITY) >> 8 & 0x3ff) + 8;

	mmio_write(ROOT_TABLE, (u64)buses);
	mmio_write(ROOT_TABLE + 4, 0);
	command(SET_ROOT_TABLE);
	invalidate(CONTEXT_COMMAND, ALL_CONTEXTS);
	invalidate(iotlb, ALL_TRANSLATIONS);
	command(TRANSLATE);
}
