#include "target/ptrace_stop.h"

#include <assert.h>
#include <elf.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/must.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/scan.h"
#include "io/file.h"
#include "procfs/host.h"

#define TRACER_STACK (8 * ST_MIB)
#define SPIN_MICROSECONDS 200
#define BLOCKED_MICROSECONDS 200000    /* for a thread that sleeps where it cannot be woken */
#define PATIENCE_MICROSECONDS 10000000 /* for one that gets no processor */

#define MOST_LISTINGS 64
#define REAPING_NS (20 * ST_NS_PER_MS)

struct held_thread {
    pid_t tid;
    uintptr_t signal; /* which it was about to take, or 0 */
};

struct ptrace_stop {
    pid_t pid;
    const struct st_arch *arch;
    st_threads *threads;
    st_u32s waiting;             /* indexes of the threads that we have seized */
    st_ptrace_visitor *visit;    /* optional */
    void (*work)(void *context); /* with this, no thread goes on before it has run */
    void *context;
    ST_VEC(struct held_thread) held;
    st_bytes text;
    struct st_error *err;
    bool ok;
};

/* The content of /proc/PID/task/TID/NAME, which lasts until the next use of `text`; or nothing. */
static struct st_slice read_task_file(pid_t pid, uint64_t tid, const char *name, st_bytes *text)
{
    struct st_path path;
    struct st_error ignored;
    st_path_format(&path, "/proc/%d/task/%u/%s", pid, (unsigned)tid, name);
    text->count = 0;
    return st_read_whole(path.text, ST_MIB, text, &ignored)
               ? (struct st_slice){(const char *)text->items, text->count}
               : st_slice_of("");
}

bool st_list_threads(pid_t pid, st_threads *threads, struct st_error *err)
{
    assert(pid > 0); /* 0 would list every process */
    st_u32s ids ST_AUTO_FREE = {0};
    if (!st_list_tasks((uint32_t)pid, &ids, err)) {
        return err->code == ENOENT && st_fail_as(err, ESRCH, "process %d: no such process", pid);
    }

    st_bytes text ST_AUTO_FREE = {0};
    ST_VEC_EACH (id, &ids) {
        struct st_thread thread = {.tid = *id};
        struct st_slice name = read_task_file(pid, thread.tid, "comm", &text);
        memcpy(thread.name, name.text,
               st_min(name.length - (name.length > 0), sizeof thread.name - 1));
        st_vec_add(threads, thread);
    }
    return true;
}

static struct st_slice status_field(struct st_slice status, const char *key)
{
    while (status.length > 0) {
        struct st_slice line = st_scan_until(&status, '\n');
        if (st_scan_literal(&line, key)) {
            return st_scan_word(&line);
        }
    }
    return status;
}

/* After a refused PTRACE_SEIZE. True if the thread is only dead. */
static bool explain_refusal(struct ptrace_stop *self, uint64_t tid)
{
    int code = errno;
    struct st_slice status = read_task_file(self->pid, tid, "status", &self->text);
    struct st_slice state = status_field(status, "State:");
    if (code == ESRCH || state.length == 0 || state.text[0] == 'Z' || state.text[0] == 'X') {
        return true;
    }

    struct st_slice other = status_field(status, "TracerPid:");
    if (other.length > 0 && other.text[0] != '0') {
        return st_fail_as(self->err, EBUSY, "process %.*s is already tracing it", (int)other.length,
                          other.text);
    }
    return st_fail_as(self->err, code,
                      "not allowed to trace it; that takes root, or its own user and "
                      "kernel.yama.ptrace_scope = 0");
}

static bool refuse_machine(struct st_error *err)
{
    return st_fail_as(err, ENOTSUP, "only processes of " ST_LINUX_MACHINES ", can be unwound");
}

/* The kernel gives the registers in the layout of the thread's own machine. */
static bool read_registers(const struct st_arch *arch, struct st_thread *thread)
{
    uint8_t bytes[ST_MAX_SLOTS * sizeof(uint64_t) + ST_SLACK];
    struct iovec part = {bytes, sizeof bytes - ST_SLACK};
    if (ptrace(PTRACE_GETREGSET, (pid_t)thread->tid, (void *)NT_PRSTATUS, &part) != 0) {
        return false;
    }
    struct st_cursor in = st_cursor_over(bytes, part.iov_len, false);
    if (!st_registers_read(&thread->registers, arch->status_layout, &in)) {
        errno = ENOTSUP;
        return false;
    }

    uint64_t masks[2]; /* for data and for code */
    void *note = (void *)(uintptr_t)arch->signature_note;
    part = (struct iovec){masks, sizeof masks};
    if (note && ptrace(PTRACE_GETREGSET, (pid_t)thread->tid, note, &part) == 0) {
        thread->signature_mask = masks[1];
    }
    return true;
}

static void visit(const struct ptrace_stop *self, struct st_thread *thread,
                  enum st_thread_state state)
{
    if (self->visit) {
        self->visit(self->context, thread, state);
    }
}

/* Whether the thread is done with: it has been visited, or it is dead. */
static bool visit_if_stopped(struct ptrace_stop *self, struct st_thread *thread)
{
    /* With WNOWAIT the kernel still has the thread's signal, should we die before we pass it on. */
    siginfo_t event = {0};
    int flags = WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL;
    if (waitid(P_PID, (id_t)thread->tid, &event, flags) != 0) {
        return true;
    }
    if (event.si_pid == 0 || event.si_code != CLD_TRAPPED) {
        return event.si_pid != 0;
    }

    if (read_registers(self->arch, thread)) {
        visit(self, thread, ST_THREAD_STOPPED);
    } else if (errno == ENOTSUP) {
        self->ok = refuse_machine(self->err);
    }
    bool is_our_trap = event.si_status >> 8 != 0;
    uintptr_t signal = is_our_trap ? 0 : (uintptr_t)event.si_status;
    if (self->work) {
        st_vec_add(&self->held, (struct held_thread){(pid_t)thread->tid, signal});
    } else {
        ptrace(PTRACE_DETACH, (pid_t)thread->tid, NULL, (void *)signal);
    }
    return true;
}

bool st_thread_sleeps_at(pid_t pid, uint64_t tid, uint64_t *sp, uint64_t *pc)
{
    ST_AUTO_FREE st_bytes text = {0};
    struct st_slice line = read_task_file(pid, tid, "syscall", &text);
    struct st_slice words[2] = {0}; /* the last two */
    for (line = st_scan_until(&line, '\n'); line.length > 0;) {
        words[0] = words[1];
        words[1] = st_scan_word(&line);
    }
    return words[0].text && st_scan_hex(&words[0], sp) && st_scan_hex(&words[1], pc);
}

static bool visit_if_blocked(struct ptrace_stop *self, struct st_thread *thread)
{
    uint64_t sp;
    struct st_registers registers = {0};
    if (!st_thread_sleeps_at(self->pid, thread->tid, &sp, &registers.pc)) {
        return false;
    }
    if (!visit_if_stopped(self, thread)) {
        st_register_set(&registers, self->arch->sp, sp);
        thread->registers = registers;
        visit(self, thread, ST_THREAD_BLOCKED);
    }
    return true;
}

static bool visit_if_ready(struct ptrace_stop *self, struct st_thread *thread, uint64_t waited)
{
    if (visit_if_stopped(self, thread) ||
        (waited > BLOCKED_MICROSECONDS && visit_if_blocked(self, thread))) {
        return true;
    }
    if (waited > PATIENCE_MICROSECONDS) {
        visit(self, thread, ST_THREAD_NO_ANSWER);
    }
    return waited > PATIENCE_MICROSECONDS;
}

static uint64_t microseconds(void)
{
    return st_clock_ns(CLOCK_MONOTONIC) / 1000;
}

/* It polls, because a wait has no time limit and SIGCHLD is not ours to take. */
static void await_all(struct ptrace_stop *self)
{
    st_u32s *waiting = &self->waiting;
    for (uint64_t start = microseconds(); waiting->count > 0;) {
        uint64_t waited = microseconds() - start;
        size_t left = 0;
        ST_VEC_EACH (index, waiting) {
            if (!visit_if_ready(self, &self->threads->items[*index], waited)) {
                waiting->items[left++] = *index;
            }
        }
        if (left == waiting->count && waited > SPIN_MICROSECONDS) {
            nanosleep(&(struct timespec){.tv_nsec = (long)st_min(waited * 50, 1000000)}, NULL);
        } else {
            sched_yield();
        }
        waiting->count = left;
    }
}

struct reaper {
    const struct ptrace_stop *stop;
    sem_t is_done;
};

/*
 * An exec kills the other threads, and waits until their tracer has reaped them. Meanwhile it holds
 * a lock that PTRACE_SEIZE waits for. So another thread of ours reaps while the tracer seizes.
 */
static void *reap(void *context)
{
    struct reaper *reaper = context;
    for (;;) {
        uint64_t due = st_clock_ns(CLOCK_REALTIME) + REAPING_NS;
        struct timespec deadline = {(time_t)(due / ST_NS_PER_SECOND),
                                    (long)(due % ST_NS_PER_SECOND)};
        if (sem_timedwait(&reaper->is_done, &deadline) == 0) {
            return NULL;
        }
        ST_VEC_EACH (thread, reaper->stop->threads) {
            siginfo_t event = {0};
            int flags = WEXITED | WNOHANG | __WALL;
            if (thread->tid != (uint64_t)reaper->stop->pid &&
                waitid(P_PID, (id_t)thread->tid, &event, flags | WNOWAIT) == 0 && event.si_pid &&
                event.si_code != CLD_TRAPPED) {
                waitid(P_PID, (id_t)thread->tid, &event, flags);
            }
        }
    }
}

static void seize_threads(struct ptrace_stop *self, size_t first)
{
    pthread_t thread;
    struct reaper reaper = {self};
    sem_init(&reaper.is_done, false, 0);
    bool is_reaping = self->threads->count > 1 && pthread_create(&thread, NULL, reap, &reaper) == 0;
    for (uint32_t i = (uint32_t)first; self->ok && i < self->threads->count; i++) {
        uint64_t tid = self->threads->items[i].tid;
        if (ptrace(PTRACE_SEIZE, (pid_t)tid, NULL, NULL) == 0) {
            st_vec_add(&self->waiting, i);
        } else {
            self->ok = explain_refusal(self, tid);
        }
    }
    if (is_reaping) {
        sem_post(&reaper.is_done);
        pthread_join(thread, NULL);
    }
    sem_destroy(&reaper.is_done);
}

static void stop_threads(struct ptrace_stop *self, size_t first)
{
    seize_threads(self, first);
    if (self->ok) {
        ST_VEC_EACH (index, &self->waiting) {
            ptrace(PTRACE_INTERRUPT, (pid_t)self->threads->items[*index].tid, NULL, NULL);
        }
        await_all(self);
    }
}

static void visit_each(void *context)
{
    stop_threads(context, 0);
}

static void add_new_threads(struct ptrace_stop *self, struct st_map *known)
{
    st_threads listed ST_AUTO_FREE = {0};
    self->ok = st_list_threads(self->pid, &listed, self->err);
    ST_VEC_EACH (thread, &listed) {
        if (!st_map_get(known, thread->tid)) {
            st_must(st_map_put(known, thread->tid, 1));
            st_vec_add(self->threads, *thread);
        }
    }
}

/* A thread may start another before it stops. */
static void hold_all(void *context)
{
    struct ptrace_stop *self = context;
    struct st_map known ST_CLEANUP(st_map_free) = {0};
    for (int i = 0; self->ok && i < MOST_LISTINGS; i++) {
        size_t first = self->threads->count;
        add_new_threads(self, &known);
        if (self->threads->count == first) {
            break;
        }
        stop_threads(self, first);
    }
    if (self->ok) {
        self->work(self->context);
    }
    ST_VEC_EACH (thread, &self->held) {
        ptrace(PTRACE_DETACH, thread->tid, NULL, (void *)thread->signal);
    }
}

static bool run_tracer(struct ptrace_stop self, const struct st_target *target,
                       void (*trace)(void *context), struct st_error *err)
{
    if (!target->arch) {
        return refuse_machine(err);
    }
    self.pid = (pid_t)target->pid;
    self.arch = target->arch;
    self.err = err;
    self.ok = true;

    /* Being suspended now would hold the process for as long. */
    sigset_t suspend;
    sigset_t before;
    sigemptyset(&suspend);
    sigaddset(&suspend, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &suspend, &before);
    st_must(st_run_on_stack(TRACER_STACK, trace, &self));
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    st_vec_free(&self.waiting);
    st_vec_free(&self.held);
    st_vec_free(&self.text);
    return self.ok || (err->code != ESRCH && st_fail_in(err, "process %d", self.pid));
}

bool st_ptrace_stop_threads(const struct st_target *target, st_threads *threads,
                            st_ptrace_visitor *visitor, void *context, struct st_error *err)
{
    struct ptrace_stop self = {.threads = threads, .visit = visitor, .context = context};
    return run_tracer(self, target, visit_each, err);
}

bool st_ptrace_stop_process(struct st_target *target, void (*work)(void *context), void *context,
                            struct st_error *err)
{
    struct ptrace_stop self = {.threads = &target->threads, .work = work, .context = context};
    return run_tracer(self, target, hold_all, err);
}
