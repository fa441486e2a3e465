/* QEMU's command line for a recording. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"
#include "tools/trace/record/guest.h"
#include "tools/trace/record/record.h"

struct st_qemu_command {
    ST_VEC(const char *) words; /* they end with NULL */
    struct st_arena arena;
};

/* The options must outlive the command. */
void st_qemu_command_make(struct st_qemu_command *command, const struct st_record_options *options,
                          const struct st_guest_program *guest);
void st_qemu_command_free(struct st_qemu_command *command);

/* Asks the command's QEMU for its ST_QEMU_RELEASE; 0 if it does not tell. */
uint32_t st_qemu_release(const struct st_qemu_command *command);
