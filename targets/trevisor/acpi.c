// SPDX-License-Identifier: GPL-2.0
/* Learns the machine from its ACPI tables, and stands between the guest and sleep. */
#include "trevisor.h"

#define FIELD(type, table, offset) (*(type *)((u8 *)(table) + (offset)))
#define RSDP_RSDT 16
#define FADT_FACS 36
#define FADT_PM1A_CONTROL 64
#define FACS_WAKING_VECTOR 12
#define DMAR_FIRST_UNIT_REGISTERS 56
#define MADT_ENTRIES 44
#define SLEEP_ENABLE BIT(13)

struct table {
	char signature[4];
	u32 length;
	u8 revision, checksum, origin[26];
	u32 entries[];
};

struct PACKED local_apic {
	u8 type, length, processor, id;
	u32 is_enabled : 1;
};

u64 iommu_registers;
u16 sleep_port;
static struct table *root;
static const u32 *waking_vector;
static bool is_asleep;

static struct table *find_root(void)
{
	for (u64 at = 0xe0000; at < 0x100000; at += 16)
		if (!memcmp((void *)at, "RSD PTR ", 8))
			return (void *)(u64)FIELD(u32, at, RSDP_RSDT);
	panic("this machine has no ACPI tables");
}

static struct table *find(const char *signature)
{
	for (u32 i = 0; i < (root->length - sizeof(*root)) / 4; i++)
		if (!memcmp((void *)(u64)root->entries[i], signature, 4))
			return (void *)(u64)root->entries[i];
	return NULL;
}

static void hide(struct table *table)
{
	if (table) {
		table->checksum += table->signature[0] - 'X';
		table->signature[0] = 'X';
	}
}

/* The firmware lists the boot CPU first. */
static void find_cpus(struct table *madt)
{
	for (u32 at = MADT_ENTRIES; at < madt->length; at += FIELD(u8, madt, at + 1)) {
		struct local_apic *entry = &FIELD(struct local_apic, madt, at);

		if (entry->type || !entry->is_enabled)
			continue;
		if (cpu_count == MAX_CPUS)
			panic("this machine has too many CPUs");
		cpus[cpu_count++].apic_id = entry->id;
	}
}

void acpi_init(void)
{
	struct table *fadt, *dmar;

	root = find_root();
	fadt = find("FACP");
	dmar = find("DMAR");
	if (!dmar)
		panic("this machine has no VT-d IOMMU");
	iommu_registers = FIELD(u64, dmar, DMAR_FIRST_UNIT_REGISTERS);
	sleep_port = FIELD(u32, fadt, FADT_PM1A_CONTROL);
	waking_vector = &FIELD(u32, (u64)FIELD(u32, fadt, FADT_FACS), FACS_WAKING_VECTOR);
	find_cpus(find("APIC"));
	hide(dmar);
	hide(find("HPET"));
	hide(find("MCFG"));
}

/* Whichever state the guest asks for, the key goes first. */
void acpi_control(struct access *access)
{
	if (!access->is_write) {
		access->value = port_read(access->address, access->size);
	} else if (access->value << 8 * (access->address - sleep_port) & SLEEP_ENABLE) {
		wipe_all_cpus();
		is_asleep = true;
		asm volatile("wbinvd");
		port_write(access->address, access->size, access->value);
		halt();
	} else {
		port_write(access->address, access->size, access->value);
	}
}

/* Returns where the guest wants to go on. */
u32 acpi_wake(void)
{
	if (!is_asleep)
		panic("something other than the guest has reset a CPU");
	is_asleep = false;
	return *waking_vector;
}
