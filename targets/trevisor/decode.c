// SPDX-License-Identifier: GPL-2.0
/*
 * Decodes the two kinds of instruction whose exits do not say enough: a move
 * to or from a debug register, and a 32-bit move to or from a device. Only in
 * 64-bit mode, which is where Linux uses them.
 */
#include "trevisor.h"

#define LONGEST_INSTRUCTION 15
#define PRESENT BIT(0)
#define LARGE BIT(7)
#define FRAME 0x000ffffffffff000ull
#define REX_B BIT(0)
#define REX_R BIT(2)
#define REX_W BIT(3)

struct reader {
	const union vmcb *vmcb;
	int length;
	bool failed;
};

/* Every step stays in the guest's own memory, wherever its page tables point. */
static const u8 *translate(const union vmcb *vmcb, u64 address)
{
	u64 entry = vmcb->cr3;

	for (int shift = vmcb->cr4 & CR4_LA57 ? 48 : 39;; shift -= 9) {
		const u64 *slot = guest_memory((entry & FRAME) + 8 * (address >> shift & 511), 8);

		if (!slot || !((entry = *slot) & PRESENT))
			return NULL;
		if (shift == 12 || entry & LARGE)
			return guest_memory((entry & FRAME & -BIT(shift)) + address % BIT(shift), 1);
	}
}

static u32 next(struct reader *reader, int count)
{
	u32 value = 0;

	for (int i = 0; i < count; i++) {
		const u8 *byte = translate(reader->vmcb, reader->vmcb->rip + reader->length++);

		reader->failed |= !byte || reader->length > LONGEST_INSTRUCTION;
		value |= byte ? (u32)*byte << 8 * i : 0;
	}
	return value;
}

static u8 first_opcode(struct reader *reader, const union vmcb *vmcb, u8 *rex)
{
	bool is_64_bit = vmcb->efer & EFER_LMA && vmcb->cs.attributes & SEGMENT_IS_64_BIT;
	u8 byte;

	*reader = (struct reader){ vmcb, 0, !is_64_bit };
	/* Compilers and Linux's own patching pad with the CS and DS prefixes, which mean nothing. */
	do
		byte = next(reader, 1);
	while ((byte == 0x2e || byte == 0x3e) && !reader->failed);
	*rex = (byte & 0xf0) == 0x40 ? byte : 0;
	return *rex ? next(reader, 1) : byte;
}

bool decode_debug_move(struct cpu *cpu, struct move *move)
{
	struct reader reader;
	u8 rex, escape = first_opcode(&reader, &cpu->vmcb, &rex);
	u8 opcode = next(&reader, 1), modrm = next(&reader, 1);

	move->operand = &cpu->registers[(modrm & 7) + (rex & REX_B ? 8 : 0)];
	move->length = reader.length;
	return escape == 0x0f && (opcode == 0x21 || opcode == 0x23) && !reader.failed;
}

/* The exit gives the address, so only its length matters here. */
static void skip_address(struct reader *reader, u8 modrm)
{
	int mode = modrm >> 6, base = modrm & 7;

	if (base == RSP)
		base = next(reader, 1) & 7;
	next(reader, mode == 1 ? 1 : mode == 2 || base == RBP ? 4 : 0);
	reader->failed |= mode == 3;
}

bool decode_memory_move(struct cpu *cpu, struct move *move)
{
	enum { STORE = 0x89, LOAD = 0x8b, STORE_IMMEDIATE = 0xc7 };
	struct reader reader;
	u8 rex, opcode = first_opcode(&reader, &cpu->vmcb, &rex), modrm = next(&reader, 1);

	skip_address(&reader, modrm);
	move->operand = &cpu->registers[(modrm >> 3 & 7) + (rex & REX_R ? 8 : 0)];
	if (opcode == STORE_IMMEDIATE) {
		move->immediate = next(&reader, 4);
		move->operand = &move->immediate;
	}
	move->is_write = opcode != LOAD;
	move->length = reader.length;
	return (opcode == STORE || opcode == LOAD || opcode == STORE_IMMEDIATE) && !(rex & REX_W) &&
	       !reader.failed;
}
