/* SPDX-License-Identifier: MIT */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "calls.h"
#include "entry.h"

/* The VFP's registers belong to the running process, even during a heap call. */
#pragma GCC target("general-regs-only")

#define DRAM_START 0x40000000u
#define DRAM_END 0x60000000u
#define MAX_PROCESSES 32
#define MAX_CODE 2048
#define MAX_CONTEXT 1024

/* board.c */
void board_start(void);
bool has_input(void);
char receive(void);
void send(char byte);
void start_quantum(void);
void end_quantum(void);
uint32_t now(void);

/* aes.c: blocks and round keys are little-endian words, so their bytes lie in the usual order. */
struct schedule {
	uint32_t words[60];
	unsigned int rounds;
};

void aes_make_tables(void);
void aes_expand(struct schedule *schedule, const uint32_t *key, unsigned int size);
void aes_invert(struct schedule *inverse, const struct schedule *schedule);
void aes_encrypt(const struct schedule *schedule, uint32_t block[4]);
void aes_decrypt(const struct schedule *inverse, uint32_t block[4]);

/* cipher.c: the only code that moves a process's memory across the chip's edge. */
void set_key(const uint32_t *key, unsigned int size);
bool has_key(void);
void encrypt_out(uint32_t dram, const void *chip, uint32_t size);
void decrypt_in(void *chip, uint32_t dram, uint32_t size);
uint32_t time_decryption(uint32_t dram, uint32_t size);

/* process.c */
struct control_block {
	uint32_t r[13], sp, lr, pc, cpsr, fpscr;
	uint64_t vfp[16];
	uint32_t padding[2];
};

struct segment {
	uint8_t *chip;
	uint32_t dram, size;
	bool is_dynamic; /* it shares its place on the chip, and else lives in DRAM */
};

enum state { UNLOADED, IDLE, RUNNABLE, KILLED };

struct process {
	struct segment code;
	struct segment context; /* the stack, and above it the control block */
	struct segment heap;    /* never on the chip as a whole */
	enum state state;
	bool has_new_job;
	uint32_t job, jobs_done, result_sum;
	uint32_t time; /* that it has run for since it was last woken */
};

struct switches {
	uint32_t count, time;
};

extern struct process processes[MAX_PROCESSES];
extern unsigned int process_count;
extern struct switches switches; /* from one process to another, by preemption */
extern bool repeating;           /* a process that finishes its job gets it again */

uint32_t allocate_dram(uint32_t size);
struct process *spawn(bool dynamic_code, bool dynamic_context, uint32_t code_size,
		      uint32_t context_size, uint32_t heap_size);
void launch(struct process *process);
void wake(struct process *process, uint32_t job);
bool run_slice(void);
