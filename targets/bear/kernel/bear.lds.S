/* SPDX-License-Identifier: MIT */
/*
 * All that is loaded goes into the 48 KiB of SRAM, and nothing into DRAM. Code and data keep to
 * pages of their own, since QEMU slows every store to a page from which it has run code.
 */
#define PAGE 4096

/* A program is in the file for the host to encrypt. It is not loaded, and refers to nothing. */
#define PROGRAM(name, address) \
	.program.name address : { name.o(.text.start) name.o(.text .text.*) } :NONE

ENTRY(reset)
MEMORY {
	sram : ORIGIN = 0, LENGTH = 48K
	nowhere : ORIGIN = 0x10000000, LENGTH = 1M
}
PHDRS {
	text PT_LOAD FLAGS(5);
	data PT_LOAD FLAGS(6);
}
SECTIONS {
	.text : { *(.vectors) EXCLUDE_FILE(worker.o fft.o) *(.text .text.* .rodata .rodata.*) } >sram :text
	.bss ALIGN(PAGE) : {
		. += 2048;
		kernel_stack_top = .;
		bss_start = .;
		EXCLUDE_FILE(worker.o fft.o) *(.bss)
		. = ALIGN(PAGE);
		*(.bss.code)
		/* A stack that overflows has room to be noticed in. */
		. = ALIGN(PAGE) + 1024;
		*(.bss.contexts)
		bss_end = .;
	} >sram :data
	PROGRAM(worker, 0x10000000)
	PROGRAM(fft, 0x10010000)
	.unplaced : { *(.data .data.* .rodata .rodata.* .bss) } >nowhere :NONE
}
NOCROSSREFS(.text .program.worker .program.fft)
ASSERT(SIZEOF(.unplaced) == 0, "a program has global data, or the kernel has initialised data")
