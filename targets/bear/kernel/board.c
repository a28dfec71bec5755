// SPDX-License-Identifier: MIT
/* The Allwinner A10's serial port, timers and interrupt controller. */
#include "kernel.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))

#define UART_DATA REGISTER(0x01c28000)
#define UART_INTERRUPTS REGISTER(0x01c28004)
#define UART_FIFO REGISTER(0x01c28008)
#define UART_STATUS REGISTER(0x01c28014)
#define DATA_READY 0x01
#define CAN_SEND 0x20
#define DEEPEST_FIFO 0xc1

#define IRQ_ENABLED REGISTER(0x01c20440)
#define IRQ_MASKED REGISTER(0x01c20450)
#define UART_IRQ (1u << 1)
#define TIMER_IRQ (1u << 22)

#define TIMER_INTERRUPTS REGISTER(0x01c20c00)
#define TIMER_EXPIRED REGISTER(0x01c20c04)
#define TIMER_CONTROL REGISTER(0x01c20c10)
#define TIMER_INTERVAL REGISTER(0x01c20c14)
#define CLOCK_CONTROL REGISTER(0x01c20c20)
#define CLOCK_INTERVAL REGISTER(0x01c20c24)
#define RUN_AFRESH 0x03
#define ONCE_AT_24_MHZ 0x84
#define ENDLESSLY_ON_SOURCE_2 0x08

/* 100 microseconds. The paper's 200 ms would see most jobs end without a switch. */
#define QUANTUM_TICKS 2400

void board_start(void)
{
	UART_FIFO = DEEPEST_FIFO;
	UART_INTERRUPTS = DATA_READY;
	TIMER_INTERVAL = QUANTUM_TICKS;
	TIMER_INTERRUPTS = 1;
	CLOCK_INTERVAL = UINT32_MAX;
	CLOCK_CONTROL = ENDLESSLY_ON_SOURCE_2 | RUN_AFRESH;
	IRQ_MASKED = ~TIMER_IRQ;
	IRQ_ENABLED = UART_IRQ | TIMER_IRQ;
}

bool has_input(void)
{
	return UART_STATUS & DATA_READY;
}

char receive(void)
{
	/* A pending interrupt ends `wfi` although the kernel never takes it. */
	while (!has_input()) {
		IRQ_MASKED = ~UART_IRQ;
		__asm__ volatile("wfi");
		IRQ_MASKED = ~TIMER_IRQ;
	}
	return UART_DATA;
}

void send(char byte)
{
	while (!(UART_STATUS & CAN_SEND))
		;
	UART_DATA = byte;
}

uint32_t now(void)
{
	return ~REGISTER(CLOCK_COUNT);
}

void start_quantum(void)
{
	TIMER_CONTROL = ONCE_AT_24_MHZ | RUN_AFRESH;
}

void end_quantum(void)
{
	TIMER_CONTROL = ONCE_AT_24_MHZ;
	TIMER_EXPIRED = 1;
}
