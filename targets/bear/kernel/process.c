// SPDX-License-Identifier: MIT
/*
 * Processes, and their round-robin scheduler.
 *
 * A static segment has a place of its own on the chip. All dynamic segments of a kind share one
 * place, so a process always finds its stack at the same address and nothing needs relocating.
 */
#include "kernel.h"

#define STATIC_PLACES 2
#define LEAST_STACK 64

_Static_assert(offsetof(struct control_block, pc) == SAVED_PC, "see entry.h");
_Static_assert(offsetof(struct control_block, fpscr) == SAVED_FPSCR, "see entry.h");
_Static_assert(offsetof(struct control_block, vfp) == SAVED_VFP, "see entry.h");

/* Place 0 is the shared one. */
static uint8_t code_places[1 + STATIC_PLACES][MAX_CODE] __attribute__((section(".bss.code"), aligned(8)));
static uint8_t context_places[1 + STATIC_PLACES][MAX_CONTEXT] __attribute__((section(".bss.contexts"), aligned(8)));
static unsigned int static_codes, static_contexts;
static const struct segment *resident_code, *resident_context;
static uint32_t dram_used;

struct process processes[MAX_PROCESSES];
unsigned int process_count;
struct switches switches;
bool repeating;
uint32_t resumed_at, stopped_at; /* set by entry.S */

static struct process *current;
static bool was_preempted;

int resume(struct control_block *saved);

/* Zero if there is no room. */
uint32_t allocate_dram(uint32_t size)
{
	uint32_t address = DRAM_START + dram_used;

	if (size % BLOCK_SIZE || size > DRAM_END - address)
		return 0;
	dram_used += size;
	return address;
}

static struct control_block *control_block(const struct process *process)
{
	return (struct control_block *)(process->context.chip + process->context.size) - 1;
}

static void decrypt_code(const struct segment *code)
{
	decrypt_in(code->chip, code->dram, code->size);
	__asm__ volatile("dsb; isb" : : : "memory");
}

static void evict_context(void)
{
	if (resident_context)
		encrypt_out(resident_context->dram, resident_context->chip, resident_context->size);
}

/* Code does not change, so it is never written back. */
static void bring_in(const struct process *process)
{
	const struct segment *code = &process->code, *context = &process->context;

	if (context->is_dynamic && context != resident_context) {
		evict_context();
		decrypt_in(context->chip, context->dram, context->size);
		resident_context = context;
	}
	if (code->is_dynamic && code != resident_code)
		decrypt_code(resident_code = code);
}

/* It cannot run until its image is in DRAM and it has been launched. Null if it does not fit. */
struct process *spawn(bool dynamic_code, bool dynamic_context, uint32_t code_size,
		      uint32_t context_size, uint32_t heap_size)
{
	if (process_count == MAX_PROCESSES || code_size <= CONSTANT_SIZE || code_size > MAX_CODE ||
	    context_size < sizeof(struct control_block) + LEAST_STACK || context_size > MAX_CONTEXT ||
	    heap_size > DRAM_END - DRAM_START || (code_size | context_size | heap_size) % BLOCK_SIZE ||
	    static_codes + !dynamic_code > STATIC_PLACES ||
	    static_contexts + !dynamic_context > STATIC_PLACES)
		return NULL;

	uint32_t dram = allocate_dram(code_size + context_size + heap_size);

	if (!dram)
		return NULL;

	struct process *process = &processes[process_count++];
	uint8_t *code = code_places[dynamic_code ? 0 : ++static_codes];
	uint8_t *context = context_places[dynamic_context ? 0 : ++static_contexts];

	process->code = (struct segment){ code, dram, code_size, dynamic_code };
	process->context = (struct segment){ context, dram + code_size, context_size, dynamic_context };
	process->heap = (struct segment){ NULL, dram + code_size + context_size, heap_size, true };
	return process;
}

/* A program starts with its constant in r1 and its heap in r2. r0 gets its first job. */
void launch(struct process *process)
{
	struct control_block *saved = control_block(process);

	if (!process->code.is_dynamic)
		decrypt_code(&process->code);
	if (process->context.is_dynamic) {
		evict_context();
		resident_context = &process->context;
	}
	for (uint32_t i = 0; i < process->context.size; i++)
		process->context.chip[i] = 0;
	saved->r[1] = (uint32_t)process->code.chip;
	saved->r[2] = process->heap.dram;
	saved->sp = (uint32_t)saved;
	saved->pc = (uint32_t)process->code.chip + CONSTANT_SIZE;
	saved->cpsr = MODE_USER;
	process->state = IDLE;
}

void wake(struct process *process, uint32_t job)
{
	process->state = RUNNABLE;
	process->job = job;
	process->has_new_job = true;
	process->time = 0;
}

static bool is_on_stack(uint32_t address, uint32_t size)
{
	return address >= (uint32_t)current->context.chip &&
	       address <= (uint32_t)control_block(current) - size;
}

/* From entry.S. A buffer anywhere but on the caller's stack could be in DRAM, and is refused. */
bool heap_call(uint32_t call, uint32_t block, uint32_t buffer)
{
	if (block - current->heap.dram >= current->heap.size || block % BLOCK_SIZE || buffer % 4 ||
	    !is_on_stack(buffer, BLOCK_SIZE))
		return false;
	if (call == CALL_HEAP_READ)
		decrypt_in((void *)buffer, block, BLOCK_SIZE);
	else if (call == CALL_HEAP_WRITE)
		encrypt_out(block, (const void *)buffer, BLOCK_SIZE);
	else
		return false;
	return true;
}

static struct process *next_runnable(void)
{
	struct process *next = current ? current : processes;

	for (unsigned int i = 0; i < process_count; i++) {
		if (++next == processes + process_count)
			next = processes;
		if (next->state == RUNNABLE)
			return next;
	}
	return NULL;
}

/* Gives the next process one quantum. False if none has work. */
bool run_slice(void)
{
	struct process *next = next_runnable();

	if (!next)
		return false;

	struct control_block *saved = control_block(next);
	bool is_switch = was_preempted && next != current;
	uint32_t last_stop = stopped_at;

	bring_in(current = next);
	if (next->has_new_job)
		saved->r[0] = next->job;
	next->has_new_job = false;

	start_quantum();
	int reason = resume(saved);
	end_quantum();

	if (is_switch) {
		switches.count++;
		switches.time += resumed_at - last_stop;
	}
	next->time += stopped_at - resumed_at;
	was_preempted = reason == PREEMPTED;
	if (reason == FAULTED || !is_on_stack(saved->sp, 0)) {
		next->state = KILLED;
	} else if (reason == WAITING) {
		next->jobs_done++;
		next->result_sum += saved->r[1];
		next->state = IDLE;
		if (repeating)
			wake(next, next->job);
	}
	return true;
}
