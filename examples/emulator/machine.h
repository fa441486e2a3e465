/* An RV32IM machine with one hart in machine mode. Its devices sit where QEMU's `virt` has them. */
#pragma once

#include <symtrail/trace.h>

#include "bugs.h"

#define RAM_BASE 0x80000000U
#define RAM_SIZE (128U << 20)

enum state {
    RUNNING,
    HALTED, /* by the guest, with an exit code */
    FAILED,
};

struct machine {
    uint32_t x[32];
    uint32_t pc;
    uint32_t next_pc;
    uint32_t mstatus, mie, mtvec, mscratch, mepc, mcause, mtval;

    uint8_t *ram;
    uint64_t time; /* instructions so far, which is also the timer's clock */
    uint64_t alarm;

    enum state state;
    uint32_t exit_code;
    char failure[1024];
    enum bug bug;

    /* Each is NULL when it is off. */
    struct symtrail_trace *trace;
    struct symtrail_difftest *difftest;
};

/* loader.c: fills RAM and pc from an ELF file. Returns the bytes of RAM in use; 0 after a message.
 */
uint32_t load_program(struct machine *m, const char *path);

/* cpu.c: runs until the machine stops, or its time reaches `limit`. */
void run(struct machine *m, uint64_t limit);

/* bus.c: these are false if nothing is at the address. */
bool bus_fetch(const struct machine *m, uint32_t address, uint32_t *bits);
bool bus_load(struct machine *m, uint32_t address, unsigned size, uint32_t *value);
bool bus_store(struct machine *m, uint32_t address, unsigned size, uint32_t value);
