#include "tools/trace/qemu_reference/machine.h"

#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "arch/riscv/encoding.h"
#include "base/map.h"
#include "base/parallel.h"
#include "target/child.h"
#include "target/gdb/remote.h"

#define PC 32
#define HART 1 /* the stub's thread */
#define TIMEOUT_MS 60000
#define MOST_WORDS 64

/* The process of a QEMU that starts stopped at reset, with its GDB stub on a socket of ours. */
struct qemu_process {
    const char *const *command;
    int stub;
    struct st_error *err;
    pid_t owner;
    pid_t pid;
    pthread_t keeper;
    sem_t has_started;
    sem_t must_end;
};

/*
 * The kernel kills a child when the thread that made it ends, and our user's thread may end long
 * before its process does. So QEMU has a thread of its own for a parent.
 */
static void *keep(void *argument)
{
    struct qemu_process *process = argument;
    int fds[] = {-1, -1, STDERR_FILENO, process->stub};
    pid_t pid = st_child_start(process->command, fds, ST_COUNT(fds), process->err);
    process->pid = pid;
    sem_post(&process->has_started);
    if (pid > 0) {
        (void)TEMP_FAILURE_RETRY(sem_wait(&process->must_end));
        st_child_finish(pid);
    }
    return NULL;
}

static bool start_keeper(struct qemu_process *process)
{
    sem_init(&process->has_started, 0, 0);
    sem_init(&process->must_end, 0, 0);

    errno = st_start_thread(&process->keeper, NULL, keep, process);
    if (errno) {
        return st_fail_errno(process->err, "starting QEMU");
    }

    (void)TEMP_FAILURE_RETRY(sem_wait(&process->has_started));
    if (process->pid < 0) {
        pthread_join(process->keeper, NULL);
    }
    return process->pid > 0;
}

/* The user's own words come last, so that they win. `words` is cut up. */
static bool make_command(const char **command, char *words, struct st_error *err)
{
    static const char *const flags[] = {
        "-M",       "virt",         "-bios", "none",     "-nodefaults",
        "-display", "none",         "-S",    "-chardev", "socket,id=stub,fd=3",
        "-gdb",     "chardev:stub",
    };
    char *rest;
    command[0] = strtok_r(words, " \t", &rest);
    memcpy((void *)(command + 1), (const void *)flags, sizeof flags);
    for (size_t count = 1 + ST_COUNT(flags); command[0] && count < MOST_WORDS; count++) {
        command[count] = strtok_r(NULL, " \t", &rest);
        if (!command[count]) {
            return true;
        }
    }
    return st_fail(err, "SYMTRAIL_QEMU must have 1 to %zu words", MOST_WORDS - ST_COUNT(flags) - 1);
}

/* Returns our end of the socket, or -1. `process` must not move while QEMU runs. */
static int start_process(struct qemu_process *process, unsigned xlen, struct st_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        st_error_set_errno(err, errno, "starting QEMU");
        return -1;
    }
    const char *standard = xlen == 32 ? "qemu-system-riscv32" : "qemu-system-riscv64";
    const char *chosen = getenv("SYMTRAIL_QEMU");
    char *words = strdup(chosen && *chosen ? chosen : standard);
    const char *command[MOST_WORDS];
    *process =
        (struct qemu_process){.command = command, .stub = ends[1], .err = err, .owner = getpid()};

    bool ok =
        words ? make_command(command, words, err) && start_keeper(process) : st_fail_memory(err);
    process->command = NULL;
    free(words);
    close(ends[1]);
    if (!ok) {
        close(ends[0]);
    }
    return ok ? ends[0] : -1;
}

static void end_process(struct qemu_process *process)
{
    if (getpid() == process->owner) { /* a fork of our user has no keeper */
        sem_post(&process->must_end);
        pthread_join(process->keeper, NULL);
    }
}

struct st_qemu {
    struct qemu_process process;
    struct st_gdb *gdb;
    size_t width;                    /* of a register, in bytes */
    uint8_t registers[(PC + 2) * 8]; /* as QEMU has them now, with slack */
    struct st_map harmless;          /* each pc where we have seen something other than wfi */
};

static uint64_t pc_of(const struct st_qemu *qemu)
{
    return st_load_sized(qemu->registers + PC * qemu->width, (unsigned)qemu->width, false);
}

static bool fetch_registers(struct st_qemu *qemu, struct st_error *err)
{
    st_gdb_read_registers(qemu->gdb, qemu->registers, (PC + 1) * qemu->width, NULL, NULL, 0);
    return st_gdb_check(qemu->gdb, err);
}

static bool go_to(struct st_qemu *qemu, uint64_t pc, struct st_error *err)
{
    st_store_sized(qemu->registers + PC * qemu->width, (unsigned)qemu->width, pc, false);
    st_gdb_write_registers(qemu->gdb, qemu->registers, (PC + 1) * qemu->width);
    return st_gdb_check(qemu->gdb, err);
}

static bool check_width(const struct st_qemu *qemu, struct st_error *err)
{
    const struct st_gdb_register *pc = st_gdb_register_named(qemu->gdb, "pc");
    return (pc && pc->size == qemu->width && st_gdb_register_named(qemu->gdb, "mtvec")) ||
           st_fail(err, "QEMU does not emulate an RV%zu machine", 8 * qemu->width);
}

struct st_qemu *st_qemu_start(unsigned xlen, struct st_error *err)
{
    struct st_qemu *qemu = calloc(1, sizeof *qemu);
    if (!qemu) {
        (void)st_fail_memory(err);
        return NULL;
    }
    int fd = start_process(&qemu->process, xlen, err);
    if (fd < 0) {
        free(qemu);
        return NULL;
    }
    qemu->width = xlen / 8;
    qemu->gdb = st_gdb_adopt(fd, "QEMU", TIMEOUT_MS, err);
    if (!qemu->gdb || !check_width(qemu, err) || !fetch_registers(qemu, err)) {
        st_qemu_stop(qemu);
        return NULL;
    }
    return qemu;
}

void st_qemu_stop(struct st_qemu *qemu)
{
    end_process(&qemu->process);
    if (qemu->gdb) {
        st_gdb_close(qemu->gdb);
    }
    st_map_free(&qemu->harmless);
    free(qemu);
}

bool st_qemu_read(struct st_qemu *qemu, uint64_t address, void *to, size_t size,
                  struct st_error *err)
{
    st_gdb_use_physical(qemu->gdb, true);
    enum st_memory_status status = st_gdb_read(qemu->gdb, address, to, size);
    return st_gdb_check(qemu->gdb, err) &&
           (status == ST_MEMORY_READ || st_fail(err, "QEMU has no memory at %#" PRIx64, address));
}

bool st_qemu_write(struct st_qemu *qemu, uint64_t address, const void *from, size_t size,
                   struct st_error *err)
{
    st_map_free(&qemu->harmless);
    st_gdb_use_physical(qemu->gdb, true);
    st_gdb_write(qemu->gdb, address, from, size);

    /* QEMU drops a physical write to nowhere in silence. */
    uint8_t last = 0;
    return size == 0 || (st_qemu_read(qemu, address + size - 1, &last, 1, err) &&
                         (last == ((const uint8_t *)from)[size - 1] ||
                          st_fail(err, "QEMU has no RAM at %#" PRIx64, address + size - 1)));
}

void st_qemu_get_registers(const struct st_qemu *qemu, void *block, unsigned count)
{
    memcpy(block, qemu->registers, count * qemu->width);
    memcpy((uint8_t *)block + count * qemu->width, qemu->registers + PC * qemu->width, qemu->width);
}

bool st_qemu_set_registers(struct st_qemu *qemu, const void *block, unsigned count,
                           struct st_error *err)
{
    const uint8_t *from = block;
    uint8_t pc[8] = {0};
    memcpy(qemu->registers + qemu->width, from + qemu->width, (count - 1) * qemu->width);
    memcpy(pc, from + count * qemu->width, qemu->width);
    return go_to(qemu, st_load64(pc, false), err);
}

/* Reading each instruction would cost a round trip, so each address is looked at once. */
static bool is_at_wfi(struct st_qemu *qemu)
{
    uint8_t bits[4];
    if (st_map_get(&qemu->harmless, pc_of(qemu))) {
        return false;
    }
    st_gdb_use_physical(qemu->gdb, false);
    if (st_gdb_read(qemu->gdb, pc_of(qemu), bits, sizeof bits) != ST_MEMORY_READ) {
        return false;
    }
    if (st_load32(bits, false) == ST_RV_BITS_WFI) {
        return true;
    }
    st_map_put(&qemu->harmless, pc_of(qemu), 1);
    return false;
}

bool st_qemu_step(struct st_qemu *qemu, struct st_error *err)
{
    /* QEMU takes no interrupt while it steps, so wfi would sleep for good. It may do nothing. */
    if (is_at_wfi(qemu)) {
        return go_to(qemu, pc_of(qemu) + 4, err);
    }
    struct st_gdb_stop stop;
    if (st_gdb_step(qemu->gdb, HART, &stop) && stop.event != ST_GDB_STOPPED) {
        return st_fail(err, "QEMU has ended");
    }
    return fetch_registers(qemu, err);
}

/* A register that the machine lacks reads as 0. `mode` is "m", "s" or "". */
static const struct st_gdb_register *named(struct st_qemu *qemu, const char *mode, const char *name)
{
    char whole[16];
    snprintf(whole, sizeof whole, "%s%s", mode, name);
    return st_gdb_register_named(qemu->gdb, whole);
}

static uint64_t get(struct st_qemu *qemu, const char *mode, const char *name)
{
    uint64_t value = 0;
    const struct st_gdb_register *which = named(qemu, mode, name);
    return which && st_gdb_read_register(qemu->gdb, which, &value) ? value : 0;
}

static void set(struct st_qemu *qemu, const char *mode, const char *name, uint64_t value)
{
    const struct st_gdb_register *which = named(qemu, mode, name);
    if (which) {
        st_gdb_write_register(qemu->gdb, which, value);
    }
}

/* The privileged specification, 3.1.6.1: each mode stacks its interrupt enable and the old mode. */
static uint64_t status_after_trap(uint64_t status, uint64_t from_mode, unsigned to_mode)
{
    uint64_t enable = 1U << to_mode;
    uint64_t previous_enable = enable << 4;
    unsigned mode_shift = to_mode == 3 ? 11 : 8;
    uint64_t previous_mode = (uint64_t)to_mode << mode_shift;
    return (status & ~(enable | previous_enable | previous_mode)) | (status & enable) << 4 |
           from_mode << mode_shift;
}

bool st_qemu_trap(struct st_qemu *qemu, uint64_t cause, struct st_error *err)
{
    enum {
        SUPERVISOR = 1,
        MACHINE = 3
    };
    bool is_interrupt = cause >> (8 * qemu->width - 1) & 1;
    unsigned code = cause & 63;
    uint64_t from = named(qemu, "", "priv") ? get(qemu, "", "priv") : MACHINE;
    bool is_delegated =
        from != MACHINE && get(qemu, "m", is_interrupt ? "ideleg" : "edeleg") >> code & 1;
    unsigned to = is_delegated ? SUPERVISOR : MACHINE;
    const char *mode = is_delegated ? "s" : "m";

    set(qemu, "", "priv", to);
    set(qemu, "m", "status", status_after_trap(get(qemu, "m", "status"), from, to));
    set(qemu, mode, "epc", pc_of(qemu));
    set(qemu, mode, "cause", cause);
    set(qemu, mode, "tval", 0);
    uint64_t vector = get(qemu, mode, "tvec");
    return go_to(qemu, (vector & ~3ULL) + (is_interrupt && (vector & 3) == 1 ? 4 * code : 0), err);
}
