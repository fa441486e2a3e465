/* What the unwinder knows of a machine. Each family has a file, arch_NAME.c. */
#pragma once

#include "target/thread.h"

/* How much code the functions below look at. */
#define ST_CALL_BYTES 8
#define ST_MAX_TRAMPOLINE 12

struct st_call {
    bool is_call;
    bool is_direct;
    int64_t distance; /* of a direct call's target from its return address */
};

/* A place in code that has no unwind rules. All addresses are runtime addresses. */
struct st_code_query {
    uint64_t pc;
    uint64_t site;     /* see st_frame_site */
    uint64_t function; /* where it starts, or 0 if no symbol tells */
    bool (*read)(void *context, uint64_t runtime_addr, void *to, size_t size);
    void *context;
};

struct st_elf;
struct st_row;

struct st_arch {
    uint16_t machine; /* an EM_ number */
    bool is_32;       /* addresses and registers have four bytes */

    /* DWARF numbers. */
    uint8_t sp;
    uint8_t fp;
    uint8_t pc;   /* 0 if it has none */
    uint8_t link; /* where a call leaves the return address, unless `call_pushes` */
    bool call_pushes;
    uint32_t preserved; /* a bit for each register that a callee gives back unchanged */

    /* A frame record is the caller's frame pointer, then the return address. */
    int8_t record_offset;   /* from the frame pointer */
    bool record_ends_frame; /* the caller's stack pointer is just above it */

    uint64_t signature_mask; /* the usual bits of a return address that are no part of it */

    /* The code that calls rt_sigreturn, and the registers on its stack. */
    uint8_t trampoline[ST_MAX_TRAMPOLINE];
    uint8_t trampoline_size;
    uint8_t trampoline_first_size; /* of the first of its two instructions */
    uint16_t context_offset;       /* from the stack pointer */
    uint16_t context_size;         /* up to the frame record above it, if there is one */
    const struct st_register_layout *context_layout; /* NULL for that of NT_PRSTATUS */

    /* What the code that ends at a return address can be. */
    struct st_call (*call_before)(const uint8_t code[ST_CALL_BYTES]);

    /* Optional: works the rules out from the instructions. */
    bool (*derive_row)(const struct st_code_query *query, struct st_row *row);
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
