#include "tools/trace/record/record.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/must.h"
#include "base/scan.h"
#include "io/byte_source.h"
#include "target/child.h"
#include "target/signals.h"
#include "tools/trace/record/collector.h"
#include "tools/trace/record/guest.h"

/* The plugin is built in, so that no copy of the program can lack it or find a stale one. */
extern const char st_qemu_plugin[], st_qemu_plugin_end[];
__asm__(".pushsection .rodata\n"
        "st_qemu_plugin: .incbin \"" ST_QEMU_PLUGIN "\"\n"
        "st_qemu_plugin_end:\n"
        ".popsection");

#define CROSS_LIBRARIES "/usr/riscv64-linux-gnu" /* where Debian's cross compiler has them */

struct qemu_command {
    ST_VEC(const char *) words; /* they end with NULL */
    struct st_arena arena;
};

static void add_all(struct qemu_command *command, const char *const *words)
{
    for (; words && *words; words++) {
        st_vec_add(&command->words, *words);
    }
}

/* Semihosting is how picolibc and newlib print, exit and get their arguments on a bare machine. */
static void add_semihosting(struct qemu_command *command, const char *const *arguments)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer value = {0};
    st_put(&value, "enable=on,target=native,chardev=console");
    for (; *arguments; arguments++) {
        st_put(&value, ",arg=");
        for (const char *at = *arguments; *at; at++) {
            st_put_repeated(&value, *at, *at == ',' ? 2 : 1);
        }
    }
    st_must(!value.failed);
    const char *text = st_arena_string(&command->arena, st_buffer_slice(&value));
    add_all(command, (const char *[]){"-semihosting-config", text, NULL});
}

static void add_machine(struct qemu_command *command, const struct st_record_options *options,
                        const struct st_guest_program *guest)
{
    /* OpenSBI starts a kernel at the next large page, whose size goes by the machine's width. */
    uint64_t kernel_start = ST_GUEST_RAM + (guest->xlen == 32 ? 4 : 2) * ST_MIB;
    bool needs_firmware = guest->entry == kernel_start && guest->load_addr > ST_GUEST_RAM;
    unsigned harts = options->harts ? options->harts : 1;
    add_all(command, (const char *[]){"-M", guest->has_tohost ? "spike" : "virt", "-bios",
                                      needs_firmware ? "default" : "none", NULL});
    add_all(command, (const char *[]){"-display", "none", "-monitor", "none", "-chardev",
                                      "stdio,id=console,mux=on", "-serial", "chardev:console",
                                      "-no-reboot", "-kernel", options->command[0], "-smp", NULL});
    st_vec_add(&command->words, st_arena_format(&command->arena, "%u", harts));
    add_semihosting(command, options->command + 1);

    /* Without firmware, the reset code goes to the start of memory and ignores the entry. */
    for (unsigned hart = 0; hart < harts && !needs_firmware && guest->entry > ST_GUEST_RAM &&
                            guest->entry <= UINT32_MAX;
         hart++) {
        const char *loader = st_arena_format(&command->arena, "loader,addr=%#" PRIx64 ",cpu-num=%u",
                                             guest->entry, hart);
        add_all(command, (const char *[]){"-device", loader, NULL});
    }
}

static void make_command(struct qemu_command *command, const struct st_record_options *options,
                         const struct st_guest_program *guest)
{
    st_arena_init(&command->arena);
    const char *qemu = options->qemu
                           ?: st_arena_format(&command->arena, "qemu-%sriscv%u",
                                              guest->is_bare ? "system-" : "", guest->xlen);
    const char *plugin = st_arena_format(&command->arena, "/proc/self/fd/%d", ST_QEMU_PLUGIN_FD);
    add_all(command, (const char *[]){qemu, "-plugin", plugin, NULL});

    if (guest->is_bare) {
        add_machine(command, options, guest);
    } else if (guest->is_dynamic && !getenv("QEMU_LD_PREFIX") &&
               access(CROSS_LIBRARIES, F_OK) == 0) {
        add_all(command, (const char *[]){"-L", CROSS_LIBRARIES, NULL});
    }
    add_all(command, options->qemu_arguments);
    if (!guest->is_bare) {
        st_vec_add(&command->words, "--");
        add_all(command, options->command);
    }
    st_vec_add(&command->words, NULL);
}

static uint32_t parse_release(const char *banner)
{
    const char *found = strstr(banner, " version ");
    struct st_slice in = st_slice_of(found ? found + strlen(" version ") : "");
    uint64_t parts[3] = {0};
    for (size_t i = 0; i < ST_COUNT(parts) && st_scan_decimal(&in, &parts[i]); i++) {
        st_scan_literal(&in, ".");
    }
    return (uint32_t)ST_QEMU_RELEASE(parts[0], parts[1], parts[2]);
}

/* The ST_QEMU_RELEASE of the command's QEMU; 0 if it does not tell. */
static uint32_t ask_release(const struct qemu_command *command)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return 0;
    }
    struct st_error ignored;
    const char *words[] = {command->words.items[0], "--version", NULL};
    pid_t qemu = st_child_start(words, (int[]){-1, ends[1], -1}, 3, &ignored);
    close(ends[1]);

    char banner[256] = {0};
    for (size_t size = 0, got = 1; got > 0 && !strchr(banner, '\n'); size += got) {
        if (!st_read_some(ends[0], banner + size, sizeof banner - 1 - size, &got, &ignored)) {
            break;
        }
    }
    close(ends[0]);
    if (qemu > 0) {
        st_child_finish(qemu);
    }
    return parse_release(banner);
}

struct record_session {
    const struct st_record_options *options;
    struct st_guest_program guest;
    struct qemu_command command;
    int fds[ST_QEMU_FD_COUNT];
    struct st_shared *shared;
    struct st_trace_writer *writer;
    struct st_collector *collector;
};

/* What QEMU changes about the standard descriptors, and cannot put back when it is killed. */
struct console {
    bool is_terminal;
    struct termios terminal;
    int flags[2];
};

static void save_console(struct console *console)
{
    console->is_terminal =
        tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &console->terminal) == 0;
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++) {
        console->flags[fd] = fcntl(fd, F_GETFL);
    }
}

static void restore_console(const struct console *console)
{
    if (console->is_terminal) {
        tcsetattr(STDIN_FILENO, TCSANOW, &console->terminal);
    }
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++) {
        fcntl(fd, F_SETFL, console->flags[fd]);
    }
}

static bool make_memory(struct record_session *session, struct st_error *err)
{
    int memory = session->fds[ST_QEMU_MEMORY_FD] = memfd_create("symtrail-events", MFD_CLOEXEC);
    int plugin = session->fds[ST_QEMU_PLUGIN_FD] = memfd_create("symtrail-plugin", MFD_CLOEXEC);
    void *shared = MAP_FAILED;
    if (memory >= 0 && plugin >= 0 && ftruncate(memory, sizeof *session->shared) == 0) {
        shared = mmap(NULL, sizeof *session->shared, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_NORESERVE, memory, 0);
    }
    if (shared == MAP_FAILED) {
        return st_fail_errno(err, "cannot make memory to share with QEMU");
    }

    madvise(shared, sizeof *session->shared, MADV_DONTDUMP);
    session->shared = shared;
    session->shared->has_limit = session->options->limit != 0;
    session->shared->qemu_release = ask_release(&session->command);
    sem_init(&session->shared->news, true, 0);
    return st_write_all(plugin, st_qemu_plugin, (size_t)(st_qemu_plugin_end - st_qemu_plugin), err);
}

static bool inspect_guest(const struct st_record_options *options, struct st_guest_program *guest,
                          struct st_error *err)
{
    if (!st_guest_inspect(options->command[0], guest, err)) {
        return false;
    }
    if (options->mode != ST_RECORD_AUTO) {
        guest->is_bare = options->mode == ST_RECORD_BARE;
    }
    return !options->harts || guest->is_bare ||
           st_fail(err, "%s: a Linux program has threads, and no harts to set",
                   options->command[0]);
}

/* Waits for news from the plugin, or a signal. False after a second without. */
static bool wait_for_news(struct st_shared *shared)
{
    struct timespec deadline = {0};
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    return sem_timedwait(&shared->news, &deadline) == 0 || errno != ETIMEDOUT;
}

/* The file is opened only now, so that a QEMU that cannot start leaves an older one alone. */
static bool start_collecting(struct record_session *session, struct st_error *err)
{
    const struct st_record_options *options = session->options;
    unsigned xlen = session->guest.xlen;
    session->writer = st_trace_writer_open(options->output_path, xlen, ST_FILE_HAS_ACCESSES, err);
    if (!session->writer) {
        return false;
    }

    if (session->guest.is_bare) { /* otherwise the plugin finds the files */
        st_trace_writer_note_load(session->writer, options->command[0], session->guest.load_addr);
    }
    session->collector = st_collector_new(session->shared, session->writer, xlen,
                                          options->limit ? options->limit : UINT64_MAX);
    return session->collector || st_fail_memory(err);
}

static bool has_run_code(const struct record_session *session)
{
    return session->shared->defined_size > 0;
}

/* Collects until QEMU exits or must be stopped. */
static bool follow(struct record_session *session, pid_t qemu, struct st_error *err)
{
    for (bool is_over = false; !is_over;) {
        bool is_idle = !wait_for_news(session->shared);
        is_over = st_ending_signal_came() || session->shared->state > ST_PLUGIN_RUNNING ||
                  st_child_has_exited(qemu);
        if (!has_run_code(session)) {
            continue;
        }
        if (!session->collector && !start_collecting(session, err)) {
            return false;
        }

        while (!st_ending_signal_came() && st_collector_take(session->collector)) {
        }
        if (is_idle) {
            st_trace_writer_flush(session->writer);
        }
        is_over |= st_collector_has_stopped(session->collector);
    }
    return true;
}

static bool run_qemu(struct record_session *session, int *status, struct st_error *err)
{
    struct console console;
    save_console(&console);
    st_post_on_signals(&session->shared->news);

    const char *const *words = session->command.words.items;
    pid_t qemu = st_child_start_in_front(words, session->fds, ST_QEMU_FD_COUNT, err);
    bool ok = qemu > 0 && follow(session, qemu, err);
    if (qemu > 0) {
        *status = st_child_finish(qemu);
        restore_console(&console);
    } else if (err->code == ENOENT && !session->options->qemu) {
        st_fail_as(err, ENOENT, "%s was not found; Debian and Ubuntu have it in %s", words[0],
                   session->guest.is_bare ? "qemu-system-misc" : "qemu-user");
    }
    return ok;
}

static bool check_plugin(const struct record_session *session, struct st_error *err)
{
    const char *qemu = session->command.words.items[0];
    switch (atomic_load(&session->shared->state)) {
    case ST_PLUGIN_TOO_MANY_HARTS:
        return st_fail(err, "the trace stops early: more than %d threads ran at once",
                       ST_MAX_HARTS);
    case ST_PLUGIN_TOO_MUCH_CODE:
        return st_fail(err, "the trace stops early: the program ran too much distinct code");
    case ST_PLUGIN_HARTS_ARE_MIXED:
        return st_fail(err,
                       "from 10.0, QEMU does not tell a plugin which hart runs when they share a "
                       "thread; leave out -icount and thread=single, or use one hart");
    case ST_PLUGIN_RUNNING:
        return session->collector ||
               st_fail(err, "%s ended before it ran %s", qemu, session->options->command[0]);
    default:
        return st_fail(err,
                       "%s ended before it loaded the plugin, which needs QEMU 7.2 to 11.1, built "
                       "with plugins and not static",
                       qemu);
    }
}

/* Returns whether the run failed. */
static bool describe_ending(const struct record_session *session, int status,
                            struct st_recording *recording)
{
    char *words = recording->verdict;
    size_t room = sizeof recording->verdict;
    if (recording->count == session->options->limit && recording->count) {
        (void)snprintf(words, room, "stopped at the limit");
    } else if (st_ending_signal_came()) {
        (void)snprintf(words, room, "interrupted");
    } else if (WIFSIGNALED(status)) {
        (void)snprintf(words, room, "ended by signal %d (%s)", WTERMSIG(status),
                       strsignal(WTERMSIG(status)));
        return true;
    } else {
        (void)snprintf(words, room, "exited with status %d", WEXITSTATUS(status));
        return WEXITSTATUS(status) != 0;
    }
    return false;
}

static bool conclude(struct record_session *session, int status, struct st_recording *recording,
                     struct st_error *err)
{
    bool ok =
        !session->collector || st_collector_finish(session->collector, &recording->count, err);
    if (!check_plugin(session, err) || !ok) {
        return false;
    }

    bool has_failed = describe_ending(session, status, recording);
    st_trace_writer_note_verdict(session->writer, recording->verdict, has_failed);
    uint64_t lost = session->shared->lost_accesses;
    if (lost) {
        st_warn(session->options->warner,
                "%" PRIu64 " accesses of very long vector instructions were left out", lost);
    }
    return true;
}

bool st_record(const struct st_record_options *options, struct st_recording *recording,
               struct st_error *err)
{
    struct record_session session = {
        .options = options,
        .fds = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, -1, -1},
    };
    *recording = (struct st_recording){0};
    if (!inspect_guest(options, &session.guest, err)) {
        return false;
    }
    make_command(&session.command, options, &session.guest);
    int status = 0;
    bool ok = make_memory(&session, err) && run_qemu(&session, &status, err) &&
              conclude(&session, status, recording, err);

    struct st_error closing;
    if (session.writer && !st_trace_writer_close(session.writer, &closing) && ok) {
        *err = closing;
        ok = false;
    }
    st_post_on_signals(NULL);
    st_collector_free(session.collector);
    if (session.shared) {
        munmap(session.shared, sizeof *session.shared);
    }
    for (int i = ST_QEMU_MEMORY_FD; i < ST_QEMU_FD_COUNT && session.fds[i] >= 0; i++) {
        close(session.fds[i]);
    }
    st_vec_free(&session.command.words);
    st_arena_free(&session.command.arena);
    return ok;
}
