/* The exceptions of Arm's microcontrollers: the ARMv7-M Architecture Reference Manual, B1.5. */
#pragma once

#include "arch/arch.h"
#include "arch/memory.h"

/* Where struct st_registers keeps the process stack pointer. No Arm register has this number. */
#define ST_ARM_PSP 20

/* Whether a handler's return address is an EXC_RETURN, which tells where its frame is. */
ST_INLINE bool st_is_exception_return(const struct st_arch *arch, uint64_t return_addr)
{
    return arch == &st_arch_arm && (return_addr & 0xffffff82) == 0xffffff80;
}

enum st_exception_frame {
    ST_EXCEPTION_UNDONE,
    ST_EXCEPTION_ELSEWHERE, /* on a stack whose pointer is not known */
    ST_EXCEPTION_NONE,      /* what is there is unreadable, or was not pushed by the processor */
};

/*
 * The registers are those of a handler's caller, with an EXC_RETURN as their pc. This replaces them
 * by those of the code that was interrupted, or else leaves them as they are.
 */
enum st_exception_frame st_undo_exception(const struct st_memory *memory,
                                          struct st_registers *registers);
