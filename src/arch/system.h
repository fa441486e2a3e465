/*
 * The privileged side of a machine, which a debugger needs to see user programs behind a kernel:
 * page tables, trap entry and return, and the registers that a trap saves.
 *
 * A machine without user address spaces, such as a microcontroller, needs none of it. To add one
 * that has them, define its `struct st_system_arch` and return that from st_system_arch_of.
 */
#pragma once

#include "arch/arch.h"
#include "arch/memory.h"

/* The smallest page of any machine here. */
#define ST_GUEST_PAGE ((uint64_t)4096)

struct st_page_tables {
    uint64_t root;  /* a physical address */
    uint8_t levels; /* 0 if addresses are not translated */
};

struct st_translation {
    uint64_t physical_addr;
    bool is_user;
    bool is_writable;
    bool is_executable;
};

typedef bool st_physical_reader(void *context, uint64_t physical_addr, void *to, size_t size);

/* A listing of the pages that user mode may execute. */
struct st_code_listing {
    st_physical_reader *read;
    void (*add_page)(void *context, uint64_t runtime_addr, uint64_t physical_addr);
    void *read_context;
    void *context;
    size_t tables_left;
    size_t pages_left;
};

/* The owner frees both lists. */
struct st_kernel_instructions {
    st_u64s trap_returns;
    st_u64s fences; /* where the page tables have just been changed, or others chosen */
};

/* Whether a hart is in the assembly between user mode and the code above it. */
enum st_trap_phase {
    ST_TRAP_NONE,
    ST_TRAP_ENTRY,    /* the user's registers that it no longer has are in the trap frame */
    ST_TRAP_RETURN,   /* all of them are */
    ST_TRAP_FIRMWARE, /* those that it no longer has are lost to us */
};

/* A hart above user mode that has a user's page tables. */
struct st_trap_query {
    const struct st_arch *arch;
    bool is_firmware;    /* it is at the highest privilege level, and not at the kernel's */
    bool is_in_program;  /* its pc is in a file that we have */
    bool is_in_function; /* and there in compiled code */
    struct st_memory memory;

    /* By GDB's name. */
    bool (*read_register)(void *context, const char *name, uint64_t *value);
    void *context;
};

/* A search of a kernel's call graph. */
struct st_call_scan {
    const struct st_arch *arch;
    struct st_memory code;
    size_t instructions_left;
    void (*add_callee)(void *context, uint64_t runtime_addr);
    void *context;
};

/* Words of a kernel's memory, and the user address space whose registers they may hold. */
struct st_trap_frame_query {
    const uint64_t *words;
    size_t count;
    struct st_memory code; /* it reads only the code of the space's programs */
    bool (*is_writable)(void *context, uint64_t runtime_addr);
    void *context;
};

struct st_system_arch {
    uint8_t thread_pointer; /* a DWARF number */
    uint8_t global_pointer; /* likewise */
    uint8_t fewest_levels;  /* of page tables */
    uint8_t most_levels;

    /* GDB's name for the register in which a kernel keeps a pointer while user code runs. */
    const char *scratch_name;

    /* The DWARF number of the general register that a kernel's source would call so; or -1. */
    int (*register_named)(struct st_slice name);

    /* Decodes a value of the register that selects the tables. False if its mode is unknown. */
    bool (*tables_of)(uint64_t value, unsigned word_bits, struct st_page_tables *tables);

    /* False if the address is not mapped, or an entry cannot be read. */
    bool (*translate)(struct st_page_tables tables, uint64_t runtime_addr, st_physical_reader *read,
                      void *context, struct st_translation *translation);

    /* False if the memory cannot be page tables. Some pages may have been added even so. */
    bool (*list_user_code)(struct st_page_tables tables, struct st_code_listing *listing);

    /* Appends the ELF addresses of the instructions in this code that only a kernel has.
     * False when memory is out. */
    bool (*find_kernel_instructions)(const uint8_t *code, size_t size, uint64_t elf_addr,
                                     struct st_kernel_instructions *found);

    /* Whether the kernel's present trap came from user mode, and so will return there. */
    bool (*is_user_trap)(const struct st_trap_query *query);

    /* Unless the result is ST_TRAP_NONE, replaces the hart's registers by what is known of the
     * user's. */
    enum st_trap_phase (*undo_trap)(const struct st_trap_query *query,
                                    struct st_registers *registers);

    /*
     * Whether the code at `entry` itself returns to user mode, or prepares to. It lies in the
     * function from `start` to `end`; both are 0 for assembly, whose extent is unknown.
     */
    bool (*returns_to_user)(struct st_call_scan *scan, uint64_t entry, uint64_t start,
                            uint64_t end);

    /* False unless the return address, the stack pointer and the pc all suit the space. */
    bool (*find_trap_frame)(const struct st_trap_frame_query *query,
                            struct st_registers *registers);
};

extern const struct st_system_arch st_system_riscv32;
extern const struct st_system_arch st_system_riscv64;

/* NULL for a machine that we know only as one address space. */
ST_INLINE const struct st_system_arch *st_system_arch_of(const struct st_arch *arch)
{
    return arch == &st_arch_riscv64   ? &st_system_riscv64
           : arch == &st_arch_riscv32 ? &st_system_riscv32
                                      : NULL;
}
