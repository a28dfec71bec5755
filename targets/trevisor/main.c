// SPDX-License-Identifier: GPL-2.0
/* What each CPU does at boot and after S3, in order. The guest runs only once all have the key. */
#include "trevisor.h"

#define RSM "\x0f\xaa"

static void set_up(const struct multiboot *boot)
{
	key_init((char *)(u64)boot->command_line);
	acpi_init();
	pci_init();
	ahci_init();
	memory_init(boot);
	iommu_init();
	intercepts_init();
	memcpy((void *)LOW_START, real_mode_entry, real_mode_end - real_mode_entry);
	/* Any device can send an SMI, and its handler would be able to read the key. */
	memcpy((void *)SMI_ENTRY, RSM, 2);
	capture_reset();
}

_Noreturn void cpu_main(struct cpu *cpu, const struct multiboot *boot)
{
	enable_svm(cpu);
	if (cpu != cpus) {
		cpu->start_page = AWAITING_START;
		enter_key(cpu);
		run_guest(cpu);
	}

	if (boot) {
		set_up(boot);
		load_linux(cpu, boot);
	} else {
		reset_to_real_mode(cpu, acpi_wake());
	}
	pci_pin();
	iommu_enable();

	print("\r\ntrevisor: waiting for the key\r\n");
	enter_key(cpu);
	start_other_cpus();
	print("trevisor: every CPU has the key\r\n");
	cpu->start_page = RUNNING;
	run_guest(cpu);
}
