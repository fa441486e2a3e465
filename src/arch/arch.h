/*
 * All that depends on the machine. Each family has a folder here, and arch.c has the table of them.
 *
 * To add a machine, define its `struct st_arch` and give it a row in that table. Only the first
 * group of fields is required. Each later group serves one job, and is left zero to go without it.
 */
#pragma once

#include "arch/thread.h"

/* x86's longest call without prefixes has 7 bytes; the others need two instructions. */
#define ST_CALL_BYTES 8
#define ST_MAX_TRAMPOLINE 9

struct st_call {
    bool is_call;
    bool is_direct;
    bool is_through_slot; /* it takes its target from memory at a fixed address */
    int64_t distance;     /* from its return address to a direct target, or x86-64's slot */
};

/* Code that a signal handler returns to. It makes the system call sigreturn or rt_sigreturn. */
struct st_trampoline {
    uint8_t size;
    uint8_t first_size;      /* of the first of its two instructions */
    uint16_t context_offset; /* of the saved registers, from the stack pointer */
    uint8_t code[ST_MAX_TRAMPOLINE];
};

/* An entry of a procedure linkage table. */
struct st_plt_entry {
    uint64_t elf_addr;
    uint64_t got; /* the addresses of .got and .got.plt, or 0 */
    uint64_t got_plt;

    /* What st_arch.read_plt_entry finds. */
    uint32_t size;
    uint64_t slot; /* the word that it jumps through */
};

/* The registers of the first two words that a function takes and returns. */
struct st_calling_convention {
    uint8_t arguments[2];
    uint8_t results[2];
    uint8_t result_address; /* if it is the first argument, it displaces the others */
};

/* From the assembly in Go's runtime. */
struct st_go_abi {
    uint8_t goroutine; /* the register that holds the current one */
    bool has_frame_pointer;
    bool handler_pushes;    /* the frame of `sigtramp` is larger than Go's table says */
    uint8_t injection_size; /* what a signal handler pushes to save the link register */

    /* Where `asmcgocall` keeps the goroutine and its depth, from the stack pointer. */
    uint8_t cgo_goroutine_offset;
    uint8_t cgo_depth_offset;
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
extern const struct st_core_layout st_core_layout_32; /* with user ids of 16 bits */

/* A test of one word of the kernel's struct pt_regs, which begins as `status_layout` does. */
struct st_mode_test {
    uint8_t slot;
    uint64_t mask;
    uint64_t value;
};

struct st_effects;
struct st_instruction;
struct st_instruction_history;

/* Registers have their DWARF numbers. */
struct st_arch { /* NOLINT(*.Padding): the fields are grouped by job */
    /* Identity */
    const char *name;  /* for people */
    uint16_t machine;  /* ELF's e_machine */
    uint8_t word_size; /* of addresses and registers, in bytes */

    /* Symbols and code */
    uint8_t mode_bit;              /* 1 if a code address's low bit selects Thumb or microMIPS */
    bool has_function_descriptors; /* a function's symbol may point into .opd */
    uint8_t instruction_alignment; /* 0 if we do not know it */
    uint8_t breakpoint_byte; /* what a debugger writes into code, if that is one byte; else 0 */

    /* The `kind` of GDB's Z0 packet for the instruction that begins with this byte. NULL for 0. */
    unsigned (*breakpoint_kind)(uint8_t first_byte);

    /* What the code that ends at a return address can be. That and its target have their mode bit.
     */
    struct st_call (*call_before)(const uint8_t code[ST_CALL_BYTES], uint64_t return_addr);

    /*
     * Whether a function's code may call `callee`, which is an offset from its start, or jump out
     * of itself. ST_CALL_BYTES of zeros follow the code.
     */
    bool (*may_reach)(const uint8_t *code, size_t size, uint64_t callee);

    /* The longest comes first. */
    const struct st_trampoline *trampolines;
    uint8_t trampoline_count;

    /*
     * For a log whose C library is not at hand. Where that library has the trampoline, and not the
     * kernel: its alignment, or 1 if it has none.
     */
    uint8_t restorer_alignment;

    /* Procedure linkage tables. The function sets the size even of what is no entry. */
    bool (*read_plt_entry)(struct st_cursor in, struct st_plt_entry *entry);
    uint32_t relative_relocation; /* R_*_RELATIVE */
    uint32_t indirect_relocation; /* R_*_IRELATIVE */

    /* Tracing and finding Rust's futures; see arch/instruction.h. */
    bool (*read_instruction)(struct st_cursor *in, struct st_instruction_history *history,
                             struct st_instruction *out);
    const struct st_calling_convention *convention;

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
    uint8_t pc;     /* 0 if it has no number */
    uint8_t link;   /* where a call leaves the return address; with `call_pushes`, its column */
    uint8_t result; /* of a system call */
    bool call_pushes;
    bool return_may_pop; /* without that, a return may still take the pc straight from the stack */
    uint32_t preserved;  /* a bit for each register that a callee gives back unchanged */
    uint8_t stack_alignment; /* at a call */
    struct st_go_abi go;

    /* A frame record is the caller's frame pointer, then the return address. */
    bool has_frame_records; /* all compilers that keep a frame pointer agree on where it is */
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

    /* The registers that the kernel saves for a signal handler. */
    const struct st_register_layout *context_layout;
    uint16_t context_size; /* up to the frame record above them, if there is one */

    /* Linux's samples */
    const struct st_register_layout *perf_layout; /* of PERF_SAMPLE_REGS_USER */
    uint64_t perf_mask;                           /* the sample_regs_user that gives that layout */
    struct st_mode_test is_compat_mode;           /* it holds in a 32-bit program */
    bool has_plain_callchain; /* the kernel's walk only reads frame records, as ours in BPF does */

    /* For working rules out from the instructions; see arch/effects.h. */
    bool (*decode)(struct st_cursor *in, uint64_t pc, struct st_effects *out);
    uint8_t system_call_register; /* it holds the call's number */
    uint8_t exit_call;            /* the number of the one that ends a thread */
    uint8_t mode_fp;              /* the frame pointer of code that has the mode bit */
    bool has_literal_pools;       /* data may stand between two functions */
    bool callees_may_pop;         /* compiled functions may pop their own arguments */
};

/* For messages: the machines that have a `status_layout`. */
#define ST_LINUX_MACHINES "x86-64, i386, and little-endian AArch64, Arm and RV64"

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

/* The trampoline that these bytes begin with, or NULL. */
const struct st_trampoline *st_arch_trampoline(const struct st_arch *arch, const uint8_t *code,
                                               size_t size);

/* The machine that we run on, or NULL if we cannot unwind it. */
const struct st_arch *st_host_arch(void);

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

/* What a call leaves on the stack. */
ST_INLINE int32_t st_arch_pushed_size(const struct st_arch *arch)
{
    return arch->call_pushes ? arch->word_size : 0;
}

/* The low `width` bits as a signed number. */
ST_INLINE int64_t st_sign_extend(uint64_t bits, unsigned width)
{
    return (int64_t)(bits << (64 - width)) >> (64 - width);
}
