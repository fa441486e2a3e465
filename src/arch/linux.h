/*
 * What explaining a crash needs to know of Linux on a machine: system calls, signal frames, thread
 * pointers, and how cores and minidumps lay registers out. A group that is zero is done without.
 */
#pragma once

#include "arch/arch.h"

/* Of glibc's struct pthread, which lies on one side or the other of the thread pointer. */
#define ST_THREAD_RECORD_SIZE 2304

#define ST_SYSTEM_CALL_ARGUMENTS 4

/* The addresses that one instruction uses. */
struct st_accesses {
    uint8_t count;
    uint64_t addresses[2];
    bool jumps_through; /* it goes on at the address that is stored at the first */
};

struct st_linux_abi { /* NOLINT(*.Padding): the fields are grouped by job */
    const struct st_arch *arch;

    /* System calls */
    uint8_t system_call_size;
    uint8_t system_call[4]; /* the instruction */
    uint8_t system_call_arguments[ST_SYSTEM_CALL_ARGUMENTS];

    /* Floating-point registers, which lie side by side */
    uint8_t first_float; /* a DWARF number */
    uint8_t float_count;
    uint8_t float_size;
    uint16_t floats_in_core; /* their offset in NT_FPREGSET */

    /* Offsets in a signal's frame, from the stack pointer at its trampoline */
    uint16_t signal_mask;
    uint16_t signal_info; /* it is only written for a handler with SA_SIGINFO */
    uint16_t signal_trap; /* x86: the error code, the trap's number, a mask, the fault's address */

    /* The thread pointer is in a word of NT_PRSTATUS's registers, or in a "LINUX" note. */
    uint8_t thread_pointer_slot;
    uint16_t thread_pointer_note;
    int16_t thread_vector; /* the word, from the thread pointer, that points at the DTV */

    /* Minidumps */
    uint16_t minidump_machines[2];
    uint16_t minidump_registers; /* offsets in a context */
    uint16_t minidump_floats;
    const struct st_register_layout *minidump_layout; /* NULL if it is that of NT_PRSTATUS */

    /* For faults that the kernel reports without their address. */
    struct st_accesses (*accesses)(struct st_cursor code, const struct st_registers *registers);
};

/* Never NULL. */
const struct st_linux_abi *st_linux_abi_of(const struct st_arch *arch);

/* That of a minidump's processor architecture, or NULL. */
const struct st_linux_abi *st_linux_abi_of_minidump(uint16_t machine);

struct st_accesses st_x86_64_accesses(struct st_cursor code, const struct st_registers *registers);
