/* A QEMU that we have started, stepped through its GDB stub. Not thread-safe. */
#pragma once

#include "base/error.h"

struct st_qemu;

/* QEMU ends with st_qemu_stop, or with this process, however that ends. NULL on failure. */
struct st_qemu *st_qemu_start(unsigned xlen, struct st_error *err);
void st_qemu_stop(struct st_qemu *qemu);

/* Addresses are physical. */
bool st_qemu_read(struct st_qemu *qemu, uint64_t address, void *to, size_t size,
                  struct st_error *err);
bool st_qemu_write(struct st_qemu *qemu, uint64_t address, const void *from, size_t size,
                   struct st_error *err);

/* A block has the first `count` registers and then pc. */
void st_qemu_get_registers(const struct st_qemu *qemu, void *block, unsigned count);
bool st_qemu_set_registers(struct st_qemu *qemu, const void *block, unsigned count,
                           struct st_error *err);

bool st_qemu_step(struct st_qemu *qemu, struct st_error *err);

/* Enters the handler as the hart would. `cause` is as in mcause. */
bool st_qemu_trap(struct st_qemu *qemu, uint64_t cause, struct st_error *err);
