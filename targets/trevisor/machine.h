/* SPDX-License-Identifier: GPL-2.0 */
/* Single instructions, and the few library calls that there are, under Linux's names. */
#ifndef MACHINE_H
#define MACHINE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;

#define asmlinkage
#define BIT(n) (1ull << (n))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define PACKED __attribute__((packed))
#define PAGE_ALIGNED __attribute__((aligned(4096)))

/* library.c */
void *memcpy(void *to, const void *from, size_t length);
void *memset(void *to, int byte, size_t length);
int memcmp(const void *one, const void *other, size_t length);
void udelay(unsigned int microseconds);
u32 port_read(u16 port, int size);
void port_write(u16 port, int size, u32 value);

#define inb(port) port_read(port, 1)
#define outb(value, port) port_write(port, 1, value)

/* Also a barrier: memory that a device shares is settled on both sides of the access. */
static inline u32 mmio_read(u64 address)
{
	u32 value;

	asm volatile("movl (%1), %0" : "=r"(value) : "r"(address) : "memory");
	return value;
}

static inline void mmio_write(u64 address, u32 value)
{
	asm volatile("movl %0, (%1)" : : "r"(value), "r"(address) : "memory");
}

static inline u64 rdmsr(u32 number)
{
	u32 low, high;

	asm volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(number));
	return (u64)high << 32 | low;
}

static inline void wrmsr(u32 number, u64 value)
{
	asm volatile("wrmsr" : : "c"(number), "a"((u32)value), "d"((u32)(value >> 32)) : "memory");
}

static inline void relax(void)
{
	asm volatile("pause" : : : "memory");
}

static inline void lock(atomic_flag *held)
{
	while (atomic_flag_test_and_set(held))
		relax();
}

static inline void unlock(atomic_flag *held)
{
	atomic_flag_clear(held);
}

#endif
