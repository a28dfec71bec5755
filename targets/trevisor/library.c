// SPDX-License-Identifier: GPL-2.0
/* What C needs where there is no library, and the console. */
#include <linux/serial_reg.h>

#include "trevisor.h"

#define CONSOLE_PORT 0x3f8
/* Only ever too slow a guess, and so too long a delay. */
#define CYCLES_PER_MICROSECOND 5000

void *memcpy(void *to, const void *from, size_t length)
{
	void *at = to;
	size_t words = length / 8, bytes = length % 8;

	asm volatile("rep movsq" : "+D"(at), "+S"(from), "+c"(words) : : "memory");
	asm volatile("rep movsb" : "+D"(at), "+S"(from), "+c"(bytes) : : "memory");
	return to;
}

void *memset(void *to, int byte, size_t length)
{
	void *at = to;

	asm volatile("rep stosb" : "+D"(at), "+c"(length) : "a"(byte) : "memory");
	return to;
}

int memcmp(const void *one, const void *other, size_t length)
{
	for (const u8 *a = one, *b = other; length--; a++, b++)
		if (*a != *b)
			return *a - *b;
	return 0;
}

void udelay(unsigned int microseconds)
{
	u64 end = __builtin_ia32_rdtsc() + (u64)microseconds * CYCLES_PER_MICROSECOND;

	while (__builtin_ia32_rdtsc() < end)
		relax();
}

u32 port_read(u16 port, int size)
{
	u32 value = 0;

	if (size == 1)
		asm volatile("inb %1, %b0" : "+a"(value) : "d"(port));
	else if (size == 2)
		asm volatile("inw %1, %w0" : "+a"(value) : "d"(port));
	else
		asm volatile("inl %1, %0" : "+a"(value) : "d"(port));
	return value;
}

void port_write(u16 port, int size, u32 value)
{
	if (size == 1)
		asm volatile("outb %b0, %1" : : "a"(value), "d"(port) : "memory");
	else if (size == 2)
		asm volatile("outw %w0, %1" : : "a"(value), "d"(port) : "memory");
	else
		asm volatile("outl %0, %1" : : "a"(value), "d"(port) : "memory");
}

void print(const char *text)
{
	for (; *text; text++) {
		while (!(inb(CONSOLE_PORT + UART_LSR) & UART_LSR_THRE))
			relax();
		outb(*text, CONSOLE_PORT + UART_TX);
	}
}
