#include "tools/profile/switches.h"

#include "base/must.h"
#include "procfs/host.h"
#include "tools/profile/live_memory.h"

struct st_switched_thread {
    uint32_t pid;
    uint32_t tid;
    uint64_t off_ns;  /* 0 while it runs */
    uint64_t seen_ns; /* when the stack below was whole in our hands; 0 without one */
    bool is_preempted;
    bool is_listed; /* in `unseen` */
    bool has_exited;
    bool is_of_kernel;
    bool is_kernel_cut;
    st_u64s kernel;
    struct st_user_frames frames;
};

static void free_thread(struct st_switched_thread *thread)
{
    st_vec_free(&thread->kernel);
    st_vec_free(&thread->frames.pcs);
    free(thread);
}

void st_switches_free(struct st_switches *switches)
{
    ST_VEC_EACH (thread, &switches->threads) {
        free_thread(*thread);
    }
    st_vec_free(&switches->threads);
    st_vec_free(&switches->unseen);
    st_map_free(&switches->by_tid);
}

static struct st_switched_thread *thread_of(struct st_switches *switches, uint32_t pid,
                                            uint32_t tid)
{
    struct st_switched_thread *thread = st_map_get_pointer(&switches->by_tid, tid);
    if (!thread) {
        thread = st_xnew(struct st_switched_thread);
        st_vec_add(&switches->threads, thread);
        st_must(st_map_put(&switches->by_tid, tid, (uintptr_t)thread));
    }
    thread->pid = pid;
    thread->tid = tid;
    return thread;
}

static void begin_wait(struct st_switches *switches, struct st_switched_thread *thread,
                       uint64_t time_ns, bool is_preempted)
{
    thread->seen_ns = thread->off_ns ? 0 : thread->seen_ns; /* it was of an earlier wait */
    thread->off_ns = time_ns;
    thread->is_preempted = is_preempted;
    if (!thread->seen_ns && !is_preempted && !thread->is_listed) {
        thread->is_listed = true;
        st_vec_add(&switches->unseen, thread);
    }
}

static void note_running(struct st_switched_thread *thread)
{
    thread->off_ns = thread->seen_ns = 0;
}

/* A stack counts only if the thread is known to have waited until it was read. */
static void report(struct st_switches *switches, const struct st_switched_thread *thread,
                   uint64_t end_ns)
{
    static const struct st_user_frames unseen = {.cut = ST_CUT_UNSEEN};
    bool has_stack = thread->seen_ns && thread->seen_ns <= end_ns;
    struct st_sample sample = {
        .kind = ST_SAMPLE_WAIT,
        .time_ns = end_ns,
        .pid = thread->pid,
        .tid = thread->tid,
        .off_ns = thread->off_ns,
        .woken_ns = thread->is_preempted ? thread->off_ns : 0,
        .kernel = thread->kernel.items,
        .kernel_depth = has_stack ? thread->kernel.count : 0,
        .is_kernel_cut = has_stack && thread->is_kernel_cut,
        .frames = has_stack ? &thread->frames : &unseen,
    };
    if (thread->off_ns && !thread->is_of_kernel) {
        switches->next.sample(switches->next.context, &sample);
    }
}

static void take_sample(void *context, const struct st_sample *sample)
{
    struct st_switches *switches = context;
    if ((int32_t)sample->pid <= 0 || (int32_t)sample->tid <= 0) {
        return;
    }
    struct st_switched_thread *thread = thread_of(switches, sample->pid, sample->tid);
    note_running(thread);
    if (sample->kind != ST_SAMPLE_SWITCH) {
        switches->next.sample(switches->next.context, sample);
        return;
    }

    thread->seen_ns = sample->time_ns;
    thread->is_of_kernel = sample->user_depth == 0;
    thread->is_kernel_cut = sample->is_kernel_cut;
    thread->kernel.count = 0;
    st_must(st_vec_append(&thread->kernel, sample->kernel, sample->kernel_depth));
    st_unwind_sample(switches->tasks, sample, switches->sampling, &thread->frames);
}

/* A new thread has no stack yet. */
static void note_birth(struct st_switches *switches, struct st_switched_thread *thread,
                       uint64_t time_ns)
{
    note_running(thread);
    begin_wait(switches, thread, time_ns, true);
    thread->has_exited = thread->is_of_kernel = thread->is_kernel_cut = false;
    thread->seen_ns = time_ns;
    thread->kernel.count = thread->frames.pcs.count = 0;
    thread->frames.cut = ST_CUT_NONE;
}

static void apply(struct st_switches *switches, const struct st_change *change)
{
    struct st_switched_thread *thread = thread_of(switches, change->pid, change->tid);
    if (change->kind == ST_CHANGE_BLOCK || change->kind == ST_CHANGE_PREEMPT) {
        begin_wait(switches, thread, change->time_ns, change->kind == ST_CHANGE_PREEMPT);
    } else if (change->kind == ST_CHANGE_RESUME) {
        report(switches, thread, change->time_ns);
        note_running(thread);
    } else if (change->kind == ST_CHANGE_FORK) {
        note_birth(switches, thread, change->time_ns);
    } else if (change->kind == ST_CHANGE_EXIT || change->kind == ST_CHANGE_MAP) {
        thread->has_exited = change->kind == ST_CHANGE_EXIT;
        note_running(thread);
    }
}

/* After a loss, any thread may have run. One that has not is found blocked, and waits on. */
static void doubt_all(struct st_switches *switches, uint64_t time_ns)
{
    ST_VEC_EACH (thread, &switches->threads) {
        if ((*thread)->off_ns) {
            begin_wait(switches, *thread, time_ns, false);
        }
    }
}

static void take_change(void *context, const struct st_change *change)
{
    struct st_switches *switches = context;
    if (change->kind == ST_CHANGE_LOST) {
        doubt_all(switches, change->time_ns);
    } else if ((int32_t)change->pid > 0 && (int32_t)change->tid > 0) {
        apply(switches, change);
    }
    if (change->kind < ST_CHANGE_BLOCK) {
        switches->next.change(switches->next.context, change);
    }
}

struct st_listener st_switches_listener(struct st_switches *switches)
{
    return (struct st_listener){take_sample, take_change, switches};
}

/* The kernel's own threads have no code, and nor has a zombie. */
void st_switches_adopt(struct st_switches *switches, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
    if (!st_map_get(&switches->by_tid, tid) &&
        st_tasks_get(switches->tasks, pid, pid)->code.count > 0) {
        begin_wait(switches, thread_of(switches, pid, tid), time_ns, false);
    }
}

static void look_at(struct st_switches *switches, struct st_switched_thread *thread)
{
    struct st_registers registers;
    struct st_sample sample = {
        .time_ns = thread->off_ns, .pid = thread->pid, .tid = thread->tid, .registers = &registers};
    if (st_sampled_arch() &&
        st_read_blocked_registers(thread->pid, thread->tid, st_sampled_arch(), &registers)) {
        st_unwind_waiting_thread(switches->tasks, &sample, switches->sampling, &thread->frames);
        thread->kernel.count = 0;
        thread->is_kernel_cut = false;
        thread->seen_ns = st_event_clock_ns();
    }
}

void st_switches_look(struct st_switches *switches)
{
    ST_VEC_EACH (each, &switches->unseen) {
        struct st_switched_thread *thread = *each;
        thread->is_listed = false;
        if (thread->off_ns && !thread->seen_ns && !thread->is_preempted && !thread->has_exited) {
            look_at(switches, thread);
        }
    }
    switches->unseen.count = 0;
}

void st_switches_settle(struct st_switches *switches, uint64_t time_ns)
{
    ST_VEC_EACH (thread, &switches->threads) {
        if (!(*thread)->has_exited) {
            report(switches, *thread, time_ns);
        }
    }
}

void st_switches_sweep(struct st_switches *switches)
{
    size_t kept = 0;
    ST_VEC_EACH (each, &switches->threads) {
        struct st_switched_thread *thread = *each;
        if (thread->has_exited && !thread->is_listed && st_task_is_gone(thread->tid)) {
            st_map_remove(&switches->by_tid, thread->tid);
            free_thread(thread);
        } else {
            switches->threads.items[kept++] = thread;
        }
    }
    switches->threads.count = kept;
}
