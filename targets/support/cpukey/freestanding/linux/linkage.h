/* SPDX-License-Identifier: GPL-2.0 */
/* Stands in for the kernel's header, so that the targets' assembly builds without a kernel. */
#define SYM_START(name, linkage, alignment) .globl name; .type name, @function; name:
#define SYM_FUNC_START(name) .globl name; .type name, @function; .balign 16; name:
#define SYM_FUNC_START_LOCAL(name) .type name, @function; .balign 16; name:
#define SYM_FUNC_END(name) .size name, . - name
#define RET ret
