/*
 * A client of the GDB remote protocol, in all-stop mode, for little-endian targets.
 *
 * Every wait for an answer has a time limit. A stub that closes, stalls or answers nonsense makes
 * the client fail for good: that call and all later ones return false, and st_gdb_check gives the
 * first cause. So a caller may make several calls and check once. Not thread-safe.
 *
 * With QEMU's system stub, requests whose answer is only OK travel with the next one, and their
 * failure shows there.
 */
#pragma once

#include "arch/memory.h"
#include "base/buffer.h"

#define ST_GDB_TIMEOUT_MS 10000
#define ST_GDB_MAX_THREADS 4096
#define ST_GDB_ALL_THREADS 0

struct st_gdb;

struct st_gdb_register {
    const char *name;
    uint32_t number;
    uint32_t size; /* in bytes */
};

enum st_gdb_event {
    ST_GDB_RUNNING, /* nothing has happened yet */
    ST_GDB_STOPPED,
    ST_GDB_EXITED,
    ST_GDB_KILLED,
};

#define ST_GDB_SIGINT 2
#define ST_GDB_SIGTRAP 5

struct st_gdb_stop {
    enum st_gdb_event event;
    unsigned code;   /* the signal, as GDB numbers them, or the exit status */
    uint64_t thread; /* 0 if the stub does not say */
};

/*
 * Connects to HOST:PORT, :PORT or a Unix socket's path, and reads the target's description. The
 * target is stopped after that. NULL on failure; err->code is then ENOENT or ECONNREFUSED if
 * nothing listens yet.
 */
struct st_gdb *st_gdb_connect(const char *address, unsigned timeout_ms, struct st_error *err);

/* The same over a connected socket, which it owns even on failure. Errors begin with `name`. */
struct st_gdb *st_gdb_adopt(int fd, const char *name, unsigned timeout_ms, struct st_error *err);

/* Only closes the connection: see st_gdb_leave. */
void st_gdb_close(struct st_gdb *gdb);

/* False, with the cause, if the client has failed. Its code is ECONNRESET if the stub closed. */
bool st_gdb_check(const struct st_gdb *gdb, struct st_error *err);

/* Any request. The answer lasts until the next call, and is empty if the stub has no such one. */
bool st_gdb_ask(struct st_gdb *gdb, const char *request, struct st_slice *reply);

/* Appends the output of a command of the stub's own, if it knows that command. */
bool st_gdb_monitor(struct st_gdb *gdb, const char *command, struct st_buffer *out);

/* From the description: "riscv:rv64" or "", and a register or NULL. */
const char *st_gdb_architecture(const struct st_gdb *gdb);
const struct st_gdb_register *st_gdb_register_named(const struct st_gdb *gdb, const char *name);
bool st_gdb_is_cortex_m(const struct st_gdb *gdb);

/* Replaces the list. A stub that knows no threads has one, with the id 1. */
bool st_gdb_threads(struct st_gdb *gdb, st_u64s *threads);

/* Chooses whose registers and virtual memory the calls below use. A stop chooses its thread. */
bool st_gdb_select(struct st_gdb *gdb, uint64_t thread);

/*
 * Reads the first `size` bytes of the block of general registers, which has them in the order of
 * their numbers. In the same round trip, it reads `count` other registers of at most 8 bytes.
 */
bool st_gdb_read_registers(struct st_gdb *gdb, void *block, size_t size,
                           const struct st_gdb_register *const *others, uint64_t *values,
                           size_t count);
bool st_gdb_write_registers(struct st_gdb *gdb, const void *block, size_t size);

bool st_gdb_read_register(struct st_gdb *gdb, const struct st_gdb_register *which, uint64_t *value);

/* Of any size. A refusal is ST_MEMORY_UNMAPPED and does no harm; a failure is ST_MEMORY_CUT_OFF. */
enum st_memory_status st_gdb_read(struct st_gdb *gdb, uint64_t address, void *to, size_t size);

/* Whether addresses can be physical, as in QEMU's system mode; and makes them so, or virtual. */
bool st_gdb_has_physical(const struct st_gdb *gdb);
bool st_gdb_use_physical(struct st_gdb *gdb, bool is_physical);

/*
 * `size` is that of the instruction. It is a hardware breakpoint where no other will do. A refusal
 * leaves the client working; st_gdb_check_breakpoints then fails, as it does with the client.
 */
bool st_gdb_set_breakpoint(struct st_gdb *gdb, uint64_t address, unsigned size);
bool st_gdb_clear_breakpoint(struct st_gdb *gdb, uint64_t address);
bool st_gdb_check_breakpoints(const struct st_gdb *gdb, struct st_error *err);

/* The size that the breakpoint at an address was set with, or 0 if there is none. */
unsigned st_gdb_breakpoint_size(const struct st_gdb *gdb, uint64_t address);

/* How many the stub takes in the code that has this instruction, or SIZE_MAX. None may be set. */
size_t st_gdb_count_breakpoints(struct st_gdb *gdb, uint64_t address, unsigned size);

/* Lets all threads run. Only st_gdb_wait and st_gdb_interrupt may follow, until it has stopped. */
bool st_gdb_continue(struct st_gdb *gdb);

/* Returns at a stop, or with ST_GDB_RUNNING once the time is over or a signal has come. */
bool st_gdb_wait(struct st_gdb *gdb, unsigned wait_ms, struct st_gdb_stop *stop);

/* Stops the running target. The stop may have another cause, which came first. */
bool st_gdb_interrupt(struct st_gdb *gdb, struct st_gdb_stop *stop);

/* Runs one instruction of one thread, while the others stay stopped. */
bool st_gdb_step(struct st_gdb *gdb, uint64_t thread, struct st_gdb_stop *stop);

/* Clears our breakpoints, and lets the target run on without us. */
bool st_gdb_leave(struct st_gdb *gdb);

/* Has that done also if we are killed, or give up on the link. It forks. */
void st_gdb_leave_however_we_end(struct st_gdb *gdb);
