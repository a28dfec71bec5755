// SPDX-License-Identifier: GPL-2.0
/*
 * Takes the firmware's place at reset, since the guest can steer the firmware
 * into running any code, outside the hypervisor.
 *
 * The boot CPU comes this way on waking from S3, and after an INIT, which any
 * device can send and nothing in QEMU can block. The reset vector jumps into
 * the firmware's write-protected copy in RAM, which a Q35 keeps through both.
 */
#include "trevisor.h"

#define RESET_VECTOR 0xfffffff0
#define FAR_JUMP 0xea
#define HARD_RESET 6

static struct PACKED jump {
	u8 opcode;
	u16 offset, segment;
} *entry, original;

static void write_entry(struct jump jump)
{
	pci_protect_firmware(false);
	*(volatile struct jump *)entry = jump;
	pci_protect_firmware(true);
}

void capture_reset(void)
{
	const struct jump *vector = (void *)RESET_VECTOR;

	if (vector->opcode != FAR_JUMP)
		panic("this machine's firmware is not a BIOS");
	entry = (void *)(16ul * vector->segment + vector->offset);
	original = *entry;
	write_entry((struct jump){ FAR_JUMP, 0, LOW_START / 16 });
}

_Noreturn void reset_machine(void)
{
	wipe_all_cpus();
	if (entry)
		write_entry(original);
	outb(HARD_RESET, RESET_PORT);
	halt();
}

_Noreturn void panic(const char *reason)
{
	print("\r\nHypervisor panic - ");
	print(reason);
	print("\r\n");
	reset_machine();
}
