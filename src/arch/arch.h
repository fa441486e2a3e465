/* What the unwinder knows of a machine. Each family has a file, arch_NAME.c. */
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

struct st_effects;
struct st_elf;

struct st_arch {
    uint16_t machine; /* an EM_ number */
    bool is_32;       /* addresses and registers have four bytes */

    /* DWARF numbers. */
    uint8_t sp;
    uint8_t fp;
    uint8_t pc;        /* 0 if it has none */
    uint8_t link;      /* where a call leaves the return address; with `call_pushes`, its column */
    uint8_t result;    /* of a system call */
    uint8_t goroutine; /* where Go keeps the current one */
    bool call_pushes;
    uint32_t preserved; /* a bit for each register that a callee gives back unchanged */

    /* A frame record is the caller's frame pointer, then the return address. */
    int8_t record_offset;   /* from the frame pointer */
    bool record_ends_frame; /* the caller's stack pointer is just above it */

    bool signs_returns; /* a return address may have a signature in its upper bits */

    /* The code that calls rt_sigreturn, and the registers on its stack. */
    uint8_t trampoline[ST_MAX_TRAMPOLINE];
    uint8_t trampoline_size;
    uint8_t trampoline_first_size; /* of the first of its two instructions */
    uint16_t context_offset;       /* from the stack pointer */
    uint16_t context_size;         /* up to the frame record above it, if there is one */
    const struct st_register_layout *context_layout; /* NULL for that of NT_PRSTATUS */

    /* What the code that ends at a return address can be. */
    struct st_call (*call_before)(const uint8_t code[ST_CALL_BYTES]);

    /* For working rules out from the instructions; see arch/effects.h. */
    bool (*decode)(struct st_cursor *in, uint64_t pc, struct st_effects *out);
    uint8_t instruction_alignment;
    uint8_t system_call_register; /* it holds the call's number */
    uint8_t exit_call;            /* the number of the one that ends a thread */
};

extern const struct st_arch st_arch_x86_64;
extern const struct st_arch st_arch_aarch64;
extern const struct st_arch st_arch_riscv32;
extern const struct st_arch st_arch_riscv64;

/* The 64-bit, little-endian machine with this EM_ number, or NULL. */
const struct st_arch *st_arch_of(uint16_t machine);

/* The machine that a file is for, or NULL. */
const struct st_arch *st_arch_of_elf(const struct st_elf *elf);

ST_INLINE unsigned st_arch_word_size(const struct st_arch *arch)
{
    return arch->is_32 ? 4 : 8;
}

/* The low `width` bits as a signed number. */
ST_INLINE int64_t st_sign_extend(uint64_t bits, unsigned width)
{
    return (int64_t)(bits << (64 - width)) >> (64 - width);
}
