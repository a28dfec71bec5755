// SPDX-License-Identifier: MIT
/*
 * Keeps one secret in its code, one on its stack and one in its heap. A job is a number of rounds,
 * and its result depends on all three secrets and on registers that must survive each switch.
 */
#include "program.h"

START(worker)
{
	volatile uint32_t on_stack[CONSTANT_WORDS];
	union block record[CONSTANT_WORDS / 4];

	for (unsigned int i = 0; i < CONSTANT_WORDS; i++) {
		on_stack[i] = scramble(constant[i]);
		record[i / 4].words[i % 4] = scramble(on_stack[i]);
	}
	heap_write(heap, &record[0]);
	heap_write(heap + BLOCK_SIZE, &record[1]);

	for (;;) {
		uint32_t digest = 0;

		heap_read(heap, &record[0]);
		heap_read(heap + BLOCK_SIZE, &record[1]);
		for (uint32_t round = 0; round < job; round++) {
			unsigned int i = round % CONSTANT_WORDS;

			digest = scramble(digest ^ constant[i]) + (on_stack[i] ^ record[i / 4].words[i % 4]);
		}
		job = await_job(digest);
	}
}
