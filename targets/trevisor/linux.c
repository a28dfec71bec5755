// SPDX-License-Identifier: GPL-2.0
/* Loads Linux and its initramfs, the two Multiboot modules, as Documentation/arch/x86/boot.rst says. */
#include "trevisor.h"

#define BOOT_PARAMETERS 0x10000
#define COMMAND_LINE (BOOT_PARAMETERS + PAGE)
#define UNKNOWN_LOADER 0xff

struct module {
	u32 start, end, name, unused;
};

#define HEADER_START 0x1f1
#define HEADER_END 0x290

union parameters {
	AT(0x1e8, u8, memory_ranges);
	AT(0x1f1, u8, setup_sectors);
	AT(0x202, u32, magic);
	AT(0x210, u8, loader);
	AT(0x218, u32, initramfs);
	AT(0x21c, u32, initramfs_size);
	AT(0x228, u32, command_line);
	AT(0x22c, u32, initramfs_limit);
	AT(0x234, u8, is_relocatable);
	AT(0x238, u32, command_line_limit);
	AT(0x258, u64, preferred_address);
	AT(0x260, u32, memory_needed);
	AT(0x2d0, struct memory_range, memory_map);
	u8 page[PAGE];
};

/* The loader puts our own file's name first. */
static void pass_command_line(union parameters *parameters, const char *text)
{
	char *copy = memset((void *)COMMAND_LINE, 0, PAGE);

	while (*text && *text++ != ' ')
		;
	for (u32 i = 0; text[i]; i++) {
		if (i == MIN(parameters->command_line_limit, PAGE - 1))
			panic("the command line is too long");
		copy[i] = text[i];
	}
	parameters->command_line = COMMAND_LINE;
}

/* To the top of memory, out of the way of Linux as it unpacks itself. */
static void move_initramfs(union parameters *parameters, const struct module *module)
{
	u64 size = module->end - module->start, place = 0;

	for (const struct memory_range *at = memory_map; at < memory_map + memory_ranges; at++) {
		u64 top = (MIN(at->start + at->length, parameters->initramfs_limit) - size) & -PAGE;

		if (top > place && guest_memory(top, size))
			place = top;
	}
	if (place < module->end || place < parameters->preferred_address + parameters->memory_needed)
		panic("there is too little memory for Linux");
	parameters->initramfs = (u64)memcpy((void *)place, (void *)(u64)module->start, size);
	parameters->initramfs_size = size;
}

void load_linux(struct cpu *cpu, const struct multiboot *boot)
{
	const struct module *modules = (void *)(u64)boot->modules;
	union parameters *parameters = memset((void *)BOOT_PARAMETERS, 0, PAGE);

	if (boot->module_count != 2)
		panic("the modules must be Linux and its initramfs");
	u8 *image = (void *)(u64)modules[0].start;

	memcpy(parameters->page + HEADER_START, image + HEADER_START, HEADER_END - HEADER_START);
	if (memcmp(&parameters->magic, "HdrS", 4) || !parameters->is_relocatable)
		panic("the first module is not a relocatable bzImage");
	parameters->loader = UNKNOWN_LOADER;
	parameters->memory_ranges = memory_ranges;
	memcpy(&parameters->memory_map, memory_map, memory_ranges * sizeof(*memory_map));
	pass_command_line(parameters, (char *)(u64)boot->command_line);
	move_initramfs(parameters, &modules[1]);

	reset_to_protected_mode(cpu, (u64)image + SECTOR * (parameters->setup_sectors + 1));
	cpu->registers[RSI] = BOOT_PARAMETERS;
}
