/* A RISC-V machine or a Cortex-M behind a GDB stub, as a target that we run. Not thread-safe. */
#pragma once

#include "target/gdb/remote.h"
#include "target/target.h"

struct st_remote_stub;

/* It owns `gdb`, even on failure. `name` must outlive the result. */
struct st_remote_stub *st_stub_open(struct st_gdb *gdb, const char *name, struct st_error *err);

/* Only QEMU can be left stopped. */
void st_stub_close(struct st_remote_stub *stub, bool lets_it_run);

/* These last as long as the stub. */
struct st_target *st_stub_target(struct st_remote_stub *stub);
struct st_gdb *st_stub_client(struct st_remote_stub *stub);

/* Whether no hart has begun its program. It uses nothing of base/must.h. */
bool st_stub_is_at_reset(struct st_remote_stub *stub);

/* Notes what a stop from the client says. After an exit, the target counts as failed. */
void st_stub_note(struct st_remote_stub *stub, const struct st_gdb_stop *stop);

/*
 * Takes a hart past the instruction at its breakpoint, while the others stay where they are. The
 * simple instructions that RISC-V functions begin and end with are carried out by writing
 * registers, which is several times cheaper than a step.
 */
bool st_stub_pass(struct st_remote_stub *stub, const struct st_hart *hart);
