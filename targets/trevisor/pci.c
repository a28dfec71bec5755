// SPDX-License-Identifier: GPL-2.0
/*
 * Pins what the guest must not move through PCI configuration space: the disk
 * controller's registers, and the Q35 chipset's windows, which can lie over RAM.
 */
#include "trevisor.h"

#define ADDRESS_PORT 0xcf8
#define DATA_PORT 0xcfc
#define ENABLE BIT(31)

#define CLASS 0x08
#define AHCI_CLASS 0x010601
#define AHCI_PORTS_BAR 0x20 /* a second way to the same registers */
#define AHCI_MEMORY_BAR 0x24

#define HOST_BRIDGE 0x00
#define MAPPED_CONFIGURATION 0x60
#define FIRMWARE_SHADOW 0x90
#define SHADOW_READS 0x10
#define SHADOW_WRITES 0x20
#define ISA_BRIDGE 0xf8
#define ACPI_BASE 0x40
#define ACPI_CONTROL 0x44

u16 ahci_function;
static u32 acpi_base, acpi_enabling;
static u32 guest_address, guest_bar;

static void choose(u16 function, u8 offset)
{
	port_write(ADDRESS_PORT, 4, ENABLE | function << 8 | offset);
}

static u32 read_word(u16 function, u8 offset)
{
	choose(function, offset);
	return port_read(DATA_PORT, 4);
}

static void write_word(u16 function, u8 offset, u32 value)
{
	choose(function, offset);
	port_write(DATA_PORT, 4, value);
}

void pci_init(void)
{
	while (read_word(ahci_function, CLASS) >> 8 != AHCI_CLASS)
		if (++ahci_function == 256)
			panic("this machine has no AHCI controller");
	ahci_registers = guest_bar = read_word(ahci_function, AHCI_MEMORY_BAR);
	acpi_base = read_word(ISA_BRIDGE, ACPI_BASE);
	acpi_enabling = read_word(ISA_BRIDGE, ACPI_CONTROL);
}

/* At boot, and again after S3. The ports are left as the only way to configuration space. */
void pci_pin(void)
{
	write_word(HOST_BRIDGE, MAPPED_CONFIGURATION, 0);
	write_word(ISA_BRIDGE, ACPI_BASE, acpi_base);
	write_word(ISA_BRIDGE, ACPI_CONTROL, acpi_enabling);
	write_word(ahci_function, AHCI_PORTS_BAR, 0);
	write_word(ahci_function, AHCI_MEMORY_BAR, ahci_registers);
}

void pci_protect_firmware(bool is_protected)
{
	choose(HOST_BRIDGE, FIRMWARE_SHADOW);
	outb(SHADOW_READS | (is_protected ? 0 : SHADOW_WRITES), DATA_PORT);
}

/* The guest can ask for the size of the pinned BAR, by writing ones, but cannot move it. */
static void pinned_bar(struct access *access, u8 offset)
{
	if (!access->is_write)
		access->value = offset == AHCI_MEMORY_BAR ? guest_bar >> 8 * (access->address % 4) : 0;
	else if (offset == AHCI_MEMORY_BAR)
		guest_bar = access->value == ~0u ? (u32)-PAGE : ahci_registers;
}

static void data_access(struct access *access)
{
	u16 function = guest_address >> 8;
	u8 offset = guest_address & 0xfc;

	choose(function, offset);
	if (function == ahci_function && (offset == AHCI_PORTS_BAR || offset == AHCI_MEMORY_BAR))
		pinned_bar(access, offset);
	else if (!access->is_write)
		access->value = port_read(access->address, access->size);
	else if (function != HOST_BRIDGE && function != ISA_BRIDGE)
		port_write(access->address, access->size, access->value);
}

void pci_access(struct access *access)
{
	if (access->address == RESET_PORT && access->is_write && access->value & BIT(2))
		reset_machine();
	lock(&device_lock);
	if (access->address == ADDRESS_PORT && access->size == 4) {
		if (access->is_write)
			guest_address = access->value;
		access->value = guest_address;
	} else if (access->address >= DATA_PORT && guest_address & ENABLE) {
		data_access(access);
	}
	unlock(&device_lock);
}
