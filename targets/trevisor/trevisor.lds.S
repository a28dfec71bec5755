/* SPDX-License-Identifier: GPL-2.0 */
/* One segment, which a Multiboot loader copies as it lies in the file. */
#include "layout.h"

ENTRY(multiboot_entry)
PHDRS { image PT_LOAD; }
SECTIONS {
	. = IMAGE_START;
	.text : { *(.multiboot) *(.text*) } :image
	.data : { *(.rodata*) *(.data*) }
	data_end = .;
	.bss : { *(.bss*) }
	/* The DMA write test puts its code in the last page. */
	ASSERT(. <= IMAGE_END - PAGE, "the hypervisor has outgrown its memory")
	/DISCARD/ : { *(.note*) *(.eh_frame) *(.comment) }
}
