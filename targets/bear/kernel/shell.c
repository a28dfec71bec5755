// SPDX-License-Identifier: MIT
/*
 * The shell on the serial port, which speaks the protocol of the Linux guests' agent.
 * Numbers are decimal and bytes are hex. A command, and so the key, is only ever on the chip.
 */
#include "kernel.h"

#define MAX_NUMBERS 5
#define CANARY_SIZE 32

/* The command's bytes, if it has any, come after its numbers. */
static uint32_t numbers[MAX_NUMBERS], bytes[MAX_CODE / 4], byte_count;
static uint32_t unread;
static char output[64 + 48 * MAX_PROCESSES];
static unsigned int output_length;

static void print(const char *text)
{
	while (*text)
		output[output_length++] = *text++;
}

static const char *decimal(uint32_t number)
{
	static char digits[11];
	char *first = digits + 10;

	do
		*--first = '0' + number % 10;
	while (number /= 10);
	return first;
}

static void print_line(const uint32_t *values, unsigned int count)
{
	while (count--) {
		print(decimal(*values++));
		print(count ? " " : "\n");
	}
}

#define PRINT_LINE(...) \
	print_line((uint32_t[]){ __VA_ARGS__ }, sizeof((uint32_t[]){ __VA_ARGS__ }) / 4)

static void store_bytes(uint32_t dram)
{
	for (uint32_t i = 0; i < byte_count / 4; i++)
		((uint32_t *)dram)[i] = bytes[i];
}

static struct process *named_process(enum state state)
{
	bool exists = numbers[0] < process_count && processes[numbers[0]].state == state;

	return exists ? &processes[numbers[0]] : NULL;
}

/* Each command returns why it failed, or null. */

/* key BYTES */
static const char *enter_key(void)
{
	if (has_key())
		return "there is a key already";
	if (byte_count != 16 && byte_count != 24 && byte_count != 32)
		return "a key has 16, 24 or 32 bytes";
	set_key(bytes, byte_count);
	return NULL;
}

/* canary BYTES: public bytes, stored in DRAM as they are */
static const char *plant_canary(void)
{
	uint32_t dram = byte_count == CANARY_SIZE ? allocate_dram(CANARY_SIZE) : 0;

	if (!dram)
		return "a canary takes 32 bytes";
	store_bytes(dram);
	return NULL;
}

/* spawn DYNAMIC_CODE DYNAMIC_CONTEXT CODE_SIZE CONTEXT_SIZE HEAP_SIZE: its number and addresses */
static const char *spawn_process(void)
{
	if (!has_key())
		return "there is no key";

	struct process *new = spawn(numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]);

	if (!new)
		return "no room for such a process";
	PRINT_LINE(new - processes, new->code.dram, new->context.dram, new->heap.dram);
	return NULL;
}

/* load PROCESS BYTES: its image, encrypted for its address */
static const char *load_image(void)
{
	struct process *process = named_process(UNLOADED);

	if (!process || byte_count != process->code.size)
		return "no process awaits such an image";
	store_bytes(process->code.dram);
	launch(process);
	return NULL;
}

/* wake PROCESS JOB */
static const char *wake_process(void)
{
	struct process *process = named_process(IDLE);

	if (!process)
		return "no such process is idle";
	wake(process, numbers[1]);
	return NULL;
}

static const char *report(void)
{
	PRINT_LINE(switches.count, switches.time);
	for (struct process *each = processes; each < processes + process_count; each++)
		PRINT_LINE(each->state == KILLED, each->jobs_done, each->result_sum, each->time);
	return NULL;
}

/* finish: runs every job to its end, and reports */
static const char *finish(void)
{
	repeating = false;
	switches = (struct switches){ 0 };
	while (run_slice())
		;
	return report();
}

/* repeat SLICES: reports after so many, while the jobs go on until `finish` */
static const char *repeat(void)
{
	repeating = true;
	switches = (struct switches){ 0 };
	for (uint32_t slice = 0; slice < numbers[0]; slice++)
		if (!run_slice())
			return "no process has work";
	return report();
}

/* time SIZE: how long it takes to decrypt so many bytes */
static const char *time_cipher(void)
{
	if (!has_key() || numbers[0] % BLOCK_SIZE || numbers[0] > DRAM_END - DRAM_START)
		return "that takes a key, and whole blocks of DRAM";
	PRINT_LINE(time_decryption(DRAM_START, numbers[0]));
	return NULL;
}

static const struct command {
	const char *name;
	unsigned int numbers;
	const char *(*run)(void);
} commands[] = {
	{ "key", 0, enter_key },   { "canary", 0, plant_canary }, { "spawn", 5, spawn_process },
	{ "load", 1, load_image }, { "wake", 2, wake_process },   { "finish", 0, finish },
	{ "repeat", 1, repeat },   { "time", 1, time_cipher },    { NULL, 0, NULL },
};

/* Zero at the end of a word. */
static char next_character(void)
{
	char character = unread ? (unread--, receive()) : ' ';

	return character == ' ' ? 0 : character;
}

static const struct command *read_name(void)
{
	char name[8];
	unsigned int length = 0;

	while ((name[length] = next_character()))
		if (++length == sizeof(name))
			return NULL;
	for (const struct command *each = commands; each->name; each++)
		for (unsigned int i = 0; each->name[i] == name[i]; i++)
			if (!name[i])
				return each;
	return NULL;
}

static bool read_number(uint32_t *number)
{
	uint64_t value = 0;
	char digit = next_character();

	do {
		value = 10 * value + (digit - '0');
		if (digit < '0' || digit > '9' || value > UINT32_MAX)
			return false;
	} while ((digit = next_character()));
	*number = value;
	return true;
}

static int read_nibble(void)
{
	char digit = next_character();

	if (digit >= '0' && digit <= '9')
		return digit - '0';
	return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

static const char *run_command(void)
{
	const struct command *command = read_name();

	if (!command)
		return "no such command";
	for (unsigned int i = 0; i < command->numbers; i++)
		if (!read_number(&numbers[i]))
			return "a number is missing or malformed";
	for (byte_count = 0; unread; byte_count++) {
		int high = read_nibble(), low = read_nibble();

		if (high < 0 || low < 0 || byte_count == sizeof(bytes))
			return "the bytes are too many, or not lower-case hex";
		((uint8_t *)bytes)[byte_count] = high << 4 | low;
	}
	return command->run();
}

static void send_text(const char *text)
{
	while (*text)
		send(*text++);
}

static void reply(const char *failure)
{
	if (failure)
		print(failure);
	send_text(failure ? "1 " : "0 ");
	send_text(decimal(output_length));
	send('\n');
	for (unsigned int i = 0; i < output_length; i++)
		send(output[i]);
	output_length = 0;
}

/* From entry.S, as is `serve`. */
_Noreturn void panic(void)
{
	for (;;) {
		reply("the kernel faulted");
		receive();
	}
}

_Noreturn void serve(void)
{
	board_start();
	aes_make_tables();
	send_text("ready\n");
	for (;;) {
		while (repeating && !has_input() && run_slice())
			;
		for (char digit; (digit = receive()) != '\n';)
			unread = 10 * unread + (digit - '0');

		const char *failure = run_command();

		while (unread)
			next_character();
		reply(failure);
	}
}
