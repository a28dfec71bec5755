/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A hypervisor for one guest, after TreVisor (Müller, Taubmann and Freiling, 2012).
 *
 * It runs with the global interrupt flag clear, except in take_nmi(). So not
 * even an NMI can save a register while a key is in use.
 */
#ifndef TREVISOR_H
#define TREVISOR_H

#include "layout.h"
#include "machine.h"
#include "vmcb.h"

#define MAX_CPUS 16
#define SECTOR 512
#define APIC 0xfee00000
#define RESET_PORT 0xcf9

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI };

struct cpu {
	u8 stack[2 * PAGE];
	union vmcb vmcb;
	u8 host_state[PAGE];
	u8 guest_vectors[PAGE];
	u64 registers[16];
	u64 debug_registers[8]; /* those that the guest believes it has */
	u8 apic_id;
	atomic_int start_page;	/* where a start-up signal has sent it, or one of the below */
	atomic_bool has_key, is_kicked;
	atomic_bool has_stopped; /* the guest has halted it with interrupts off */
	u64 after_halt;		 /* where the guest goes on */
} PAGE_ALIGNED;

enum { RUNNING = -1, AWAITING_START = -2 };

/* A read or write by the guest that the hypervisor carries out. */
struct access {
	u64 address;
	int size;
	bool is_write;
	u32 value;
};

/* From the Multiboot specification 0.6.96, section 3.3. */
struct multiboot {
	u32 flags, unused[3], command_line, module_count, modules, symbols[4], map_length, map;
};

struct PACKED memory_range {
	u64 start, length;
	u32 type;
};

enum { USABLE = 1, RESERVED = 2 };

/* acpi.c */
extern u64 iommu_registers;
extern u16 sleep_port;
void acpi_init(void);
void acpi_control(struct access *access);
u32 acpi_wake(void);

/* ahci.c */
extern u64 ahci_registers;
extern atomic_flag device_lock;
void ahci_init(void);
void ahci_map_window(u64 *space);
void ahci_access(struct cpu *cpu, struct access *access);

/* cpus.c */
extern struct cpu cpus[MAX_CPUS], *starting_cpu;
extern int cpu_count;
void start_other_cpus(void);
void apic_write(struct access *access);
bool take_guest_nmi(struct cpu *cpu, bool wait);
void await_start(struct cpu *cpu);
void wipe_all_cpus(void);
_Noreturn void halt(void);

/* decode.c */
struct move {
	int length;
	u64 *operand; /* a general register, or `immediate` */
	u64 immediate;
	bool is_write;
};

bool decode_debug_move(struct cpu *cpu, struct move *move);
bool decode_memory_move(struct cpu *cpu, struct move *move);

/* entry.S */
extern const char real_mode_entry[], real_mode_end[];
void enter_guest(u64 registers[16], union vmcb *vmcb);
bool take_nmi(bool wait);

/* exits.c */
void intercepts_init(void);
void set_intercepts(union vmcb *vmcb);
void handle_exit(struct cpu *cpu);

/* guest.c */
void enable_svm(struct cpu *cpu);
void reset_to_real_mode(struct cpu *cpu, u32 address);
void reset_to_protected_mode(struct cpu *cpu, u32 address);
_Noreturn void run_guest(struct cpu *cpu);

/* halt.c */
void begin_halt(struct cpu *cpu);
void end_halt(struct cpu *cpu);

/* iommu.c */
void iommu_init(void);
void iommu_enable(void);

/* key.c */
void key_init(const char *command_line);
void enter_key(struct cpu *cpu);
void wipe_key(void);
bool crypt_sectors(struct cpu *cpu, bool encrypt, u8 *data, u64 first, u32 count);

/* library.c */
void print(const char *text);

/* linux.c */
void load_linux(struct cpu *cpu, const struct multiboot *boot);

/* memory.c */
extern struct memory_range memory_map[];
extern int memory_ranges;
extern u64 nested_root[];
void memory_init(const struct multiboot *boot);
void *guest_memory(u64 address, u64 length);
u64 *new_device_space(void);
void map_pages(u64 *space, u64 start, u64 length);

/* pci.c */
extern u16 ahci_function;
void pci_init(void);
void pci_pin(void);
void pci_protect_firmware(bool is_protected);
void pci_access(struct access *access);

/* reset.c */
void capture_reset(void);
_Noreturn void reset_machine(void);
_Noreturn void panic(const char *reason);

#endif
