/* NEMU's DiffTest ABI over QEMU. It is built once for each ST_XLEN and ST_REGISTER_COUNT. */
#include <stdio.h>
#include <stdlib.h>

#include "tools/trace/qemu_reference/machine.h"

#pragma GCC visibility push(default)
void difftest_init(int port);
void difftest_memcpy(uint32_t address, void *bytes, size_t size, bool to_ref);
void difftest_regcpy(void *block, bool to_ref);
void difftest_exec(uint64_t count);
void difftest_raise_intr(uint64_t cause);

/* Ours alone: a failure goes into `message` and does not end the process; and QEMU can be ended. */
void difftest_keep_errors(char *message, size_t size);
void difftest_finish_qemu(void);
#pragma GCC visibility pop

static struct st_qemu *qemu; /* NULL after a failure, so that later calls do nothing */
static char *kept_message;
static size_t kept_size;

static void stop(void)
{
    if (qemu) {
        st_qemu_stop(qemu);
        qemu = NULL;
    }
}

static void check(bool ok, const struct st_error *err)
{
    if (ok) {
        return;
    }
    stop();
    if (!kept_message) { /* the ABI has no way to tell its caller */
        fprintf(stderr, "symtrail's QEMU reference: %s\n", err->message);
        exit(EXIT_FAILURE);
    }
    snprintf(kept_message, kept_size, "%s", err->message);
}

void difftest_keep_errors(char *message, size_t size)
{
    kept_message = message;
    kept_size = size;
}

__attribute__((destructor)) void difftest_finish_qemu(void)
{
    stop();
    kept_message = NULL;
}

void difftest_init(int port)
{
    (void)port; /* the socket has no name, so any number of tests can run at once */
    struct st_error err;
    stop();
    qemu = st_qemu_start(ST_XLEN, &err);
    check(qemu != NULL, &err);
}

void difftest_memcpy(uint32_t address, void *bytes, size_t size, bool to_ref)
{
    struct st_error err;
    check(!qemu || (to_ref ? st_qemu_write(qemu, address, bytes, size, &err)
                           : st_qemu_read(qemu, address, bytes, size, &err)),
          &err);
}

void difftest_regcpy(void *block, bool to_ref)
{
    struct st_error err;
    if (qemu && to_ref) {
        check(st_qemu_set_registers(qemu, block, ST_REGISTER_COUNT, &err), &err);
    } else if (qemu) {
        st_qemu_get_registers(qemu, block, ST_REGISTER_COUNT);
    }
}

void difftest_exec(uint64_t count)
{
    struct st_error err;
    for (uint64_t i = 0; qemu && i < count; i++) {
        check(st_qemu_step(qemu, &err), &err);
    }
}

void difftest_raise_intr(uint64_t cause)
{
    struct st_error err;
    check(!qemu || st_qemu_trap(qemu, ST_XLEN == 32 ? (uint32_t)cause : cause, &err), &err);
}
