/*
 * All that depends on the machine. Each family has a folder here, and arch.c has the table of them.
 *
 * To add a machine, define its `struct st_arch` and give it a row in that table. Only the first
 * group of fields is required. Each later group serves one job, and is left zero to go without it.
 */
#pragma once

#include "arch/thread.h"

/* How much code the functions below look at. */
#define ST_CALL_BYTES 8
#define ST_MAX_TRAMPOLINE 12

struct st_call {
    bool is_call;
    bool is_direct;
    bool is_through_slot; /* it takes its target from memory at a fixed address */
    int64_t distance;     /* of a direct call's target from its return address */
};

/* Offsets in the notes of a Linux core, which depend on the sizes of `long` and of a user id. */
struct st_core_layout {
    uint8_t status_signal; /* struct elf_prstatus */
    uint8_t status_tid;
    uint8_t status_registers;
    uint8_t process_pid; /* struct elf_prpsinfo; the arguments follow the name */
    uint8_t process_name;
    uint8_t signal_code;   /* siginfo_t */
    uint8_t signal_fields; /* a word with the fault's address, or 32 bits with the sender's pid */
};

extern const struct st_core_layout st_core_layout_64;

/* A test of one word of the kernel's struct pt_regs, which begins as `status_layout` does. */
struct st_mode_test {
    uint8_t slot;
    uint64_t mask;
    uint64_t value;
};

struct st_effects;

/* Registers have their DWARF numbers. */
struct st_arch {
    /* Identity */
    const char *name;  /* for people */
    uint16_t machine;  /* ELF's e_machine */
    uint8_t word_size; /* of addresses and registers, in bytes */

    /* Symbols and code */
    uint8_t mode_bit;              /* 1 if a code address's low bit selects Thumb or microMIPS */
    bool has_function_descriptors; /* a function's symbol may point into .opd */
    uint8_t instruction_alignment;
    uint8_t breakpoint_byte; /* what a debugger writes into code, if that is one byte; else 0 */

    /* The `kind` of GDB's Z0 packet for the instruction that begins with this byte. NULL for 0. */
    unsigned (*breakpoint_kind)(uint8_t first_byte);

    /* What the code that ends at a return address can be. */
    struct st_call (*call_before)(const uint8_t code[ST_CALL_BYTES]);

    /* Whether these little-endian bytes begin an instruction that adds to `sp` or `fp`. */
    bool (*takes_stack_address)(uint64_t code, unsigned *base, int64_t *offset);

    /* Registers. A machine that has `register_names` can be unwound. */
    const char *const *register_names; /* GDB's */
    uint8_t register_count;
    const char *pc_name; /* these three as people know them */
    const char *sp_name;
    const char *fp_name;
    uint8_t sp;
    uint8_t fp;
    uint8_t pc;        /* 0 if it has no number */
    uint8_t link;      /* where a call leaves the return address; with `call_pushes`, its column */
    uint8_t result;    /* of a system call */
    uint8_t goroutine; /* where Go keeps the current one */
    bool call_pushes;
    uint32_t preserved; /* a bit for each register that a callee gives back unchanged */

    /* A frame record is the caller's frame pointer, then the return address. */
    int8_t record_offset;   /* from the frame pointer */
    bool record_ends_frame; /* the caller's stack pointer is just above it */

    /*
     * If a return address may have a signature in its upper bits: the type of the "LINUX" note, and
     * of ptrace's register set, whose second word is st_thread.signature_mask.
     */
    uint32_t signature_note;

    /* Linux's cores and ptrace */
    const struct st_register_layout *status_layout; /* of NT_PRSTATUS */
    const struct st_core_layout *core_layout;

    /* Linux's samples */
    const struct st_register_layout *perf_layout; /* of PERF_SAMPLE_REGS_USER */
    uint64_t perf_mask;                           /* the sample_regs_user that gives that layout */
    struct st_mode_test is_compat_mode;           /* it holds in a 32-bit program */
    bool has_plain_callchain; /* the kernel's walk only reads frame records, as ours in BPF does */

    /*
     * For a log whose C library is not at hand. Where that library has the code that a signal
     * handler returns to, and not the kernel: the alignment of that code, or 1 if it has none.
     */
    uint8_t restorer_alignment;

    /* The code that calls rt_sigreturn, and the registers on its stack. */
    uint8_t trampoline[ST_MAX_TRAMPOLINE];
    uint8_t trampoline_size;
    uint8_t trampoline_first_size; /* of the first of its two instructions */
    uint16_t context_offset;       /* from the stack pointer */
    uint16_t context_size;         /* up to the frame record above it, if there is one */
    const struct st_register_layout *context_layout;

    /* For working rules out from the instructions; see arch/effects.h. */
    bool (*decode)(struct st_cursor *in, uint64_t pc, struct st_effects *out);
    uint8_t system_call_register; /* it holds the call's number */
    uint8_t exit_call;            /* the number of the one that ends a thread */
};

extern const struct st_arch st_arch_x86_64;
extern const struct st_arch st_arch_i386;
extern const struct st_arch st_arch_aarch64;
extern const struct st_arch st_arch_arm;
extern const struct st_arch st_arch_riscv32;
extern const struct st_arch st_arch_riscv64;

/*
 * The machine with this e_machine, and if there is a choice with this word size. Never NULL: one
 * that we do not know is named "other".
 */
const struct st_arch *st_arch_find(uint16_t machine, unsigned word_size);

/* The machine that alone maps its shared libraries at such an address. Never NULL. */
const struct st_arch *st_arch_of_library_addr(uint64_t runtime_addr);

/* The machine that we run on, or NULL if we cannot unwind it. */
const struct st_arch *st_host_arch(void);

/* The 64-bit machine with this e_machine, or NULL if we cannot unwind it. */
const struct st_arch *st_arch_of(uint16_t machine);

ST_INLINE bool st_arch_can_unwind(const struct st_arch *arch)
{
    return arch->register_names;
}

ST_INLINE bool st_arch_is_riscv(const struct st_arch *arch)
{
    return arch == &st_arch_riscv32 || arch == &st_arch_riscv64;
}

/* The address of the first byte of the instruction that a symbol or a code pointer stands for. */
ST_INLINE uint64_t st_arch_code_addr(const struct st_arch *arch, uint64_t pointer)
{
    return pointer & ~(uint64_t)arch->mode_bit;
}

/* By its first two characters: $a, $t and $x begin code of one instruction set, and $d data. */
ST_INLINE bool st_is_mapping_symbol(char first, char second)
{
    return first == '$' && second && strchr("adtx", second);
}

ST_INLINE unsigned st_arch_word_size(const struct st_arch *arch)
{
    return arch->word_size;
}

/* The low `width` bits as a signed number. */
ST_INLINE int64_t st_sign_extend(uint64_t bits, unsigned width)
{
    return (int64_t)(bits << (64 - width)) >> (64 - width);
}
