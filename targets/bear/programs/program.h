/* SPDX-License-Identifier: MIT */
/* What a program has: its constant, its stack, its heap and three calls. No global data. */
#include <stdint.h>

#include "calls.h"

#define CONSTANT_WORDS (CONSTANT_SIZE / 4)
#define START(name) \
	__attribute__((section(".text.start"))) _Noreturn void name(uint32_t job, const uint32_t *constant, uint32_t heap)

union block {
	uint32_t words[4];
	float samples[4];
};

static inline uint32_t call(uint32_t number, uint32_t first, const void *second)
{
	register uint32_t r0 __asm__("r0") = number, r1 __asm__("r1") = first;
	register const void *r2 __asm__("r2") = second;

	__asm__ volatile("svc 0" : "+r"(r0), "+r"(r1), "+r"(r2) : : "r3", "r12", "memory");
	return r0;
}

static inline uint32_t await_job(uint32_t result)
{
	return call(CALL_WAIT, result, 0);
}

static inline void heap_read(uint32_t address, union block *block)
{
	call(CALL_HEAP_READ, address, block);
}

static inline void heap_write(uint32_t address, const union block *block)
{
	call(CALL_HEAP_WRITE, address, block);
}

/* Makes test data from the constant. It is no cipher. */
static inline uint32_t scramble(uint32_t word)
{
	word = (word ^ word >> 16) * 0x9e3779b1u;
	return word ^ word >> 15;
}
