/* Why a program hangs when no cycle is to blame: a lost waker, a blocked worker, a slow shutdown.
 */
#include "base/clock.h"
#include "base/scan.h"
#include "rust/names.h"
#include "tools/async/snapshot/state.h"

#define MOST_EXPLAINED 16

/* No machine is so busy that a runtime which turns its timers lets one slip by this long. */
#define LONG_OVERDUE_NS (2 * (int64_t)ST_NS_PER_SECOND)

/* Some futures, by the user's functions that they are in. */
struct future_list {
    struct st_wait_holder named[ST_MOST_NAMED];
    size_t named_count;
    size_t count;
};

static void add_to(struct future_list *list, const char *name)
{
    size_t at = 0;
    while (at < list->named_count && strcmp(list->named[at].name, name) != 0) {
        at++;
    }
    list->count++;
    if (at < ST_MOST_NAMED) {
        list->named_count += at == list->named_count;
        list->named[at].name = name;
        list->named[at].count++;
    }
}

static void put_list(struct st_buffer *out, const struct future_list *list)
{
    size_t left = list->count;
    for (size_t i = 0; i < list->named_count; i++) {
        left -= list->named[i].count;
        st_put(out, i == 0 ? "" : left == 0 ? " and " : ", ");
        if (list->named[i].count > 1) {
            st_put_count(out, list->named[i].count);
            st_put(out, " × ");
        }
        st_put(out, list->named[i].name);
    }
    if (left > 0) {
        st_put_format(out, " and %zu more", left);
    }
}

static void add_finding(struct st_snapshot *self, struct st_buffer *sentence)
{
    st_vec_add(&self->tree->findings, st_async_tree_take(self->tree, sentence));
    st_buffer_free(sentence);
}

/*
 * Futures that nothing can wake
 */

struct lost_group {
    const char *future;
    const char *leaf;
    bool has_no_room; /* its leaf is a buffered stream */
    size_t count;
};

struct lost_groups {
    struct lost_group items[MOST_EXPLAINED];
    size_t count;
};

static void add_lost(struct lost_groups *groups, struct lost_group lost)
{
    size_t at = 0;
    while (at < groups->count && (strcmp(groups->items[at].future, lost.future) != 0 ||
                                  strcmp(groups->items[at].leaf, lost.leaf) != 0)) {
        at++;
    }
    if (at == groups->count && at < MOST_EXPLAINED) {
        groups->items[groups->count++] = lost;
    }
    if (at < groups->count) {
        groups->items[at].count++;
    }
}

static void explain_lost(struct st_snapshot *self, const struct lost_group *lost)
{
    struct st_buffer out = {0};
    st_put(&out, lost->has_no_room ? "Never woken: " : "Lost waker: ");
    if (lost->count > 1) {
        st_put_format(&out, "each of %zu × ", lost->count);
    }
    if (lost->has_no_room) {
        st_put_format(&out, "%s waits on a %s with a limit of 0, which starts no future.",
                      lost->future, lost->leaf);
    } else {
        st_put_format(&out,
                      "%s waits on %s, but no waker of its task exists, so it never runs again.",
                      lost->future, lost->leaf);
    }
    add_finding(self, &out);
}

/* A future such as pending() drops its waker by design. */
static void find_lost(struct st_snapshot *self)
{
    struct lost_groups groups = {0};
    bool may_have_any = self->has_dead_end;
    ST_VEC_EACH (root, &self->roots) {
        may_have_any |= root->lacks_waker;
    }
    for (uint32_t i = 0; may_have_any && i < self->nodes.count; i++) {
        if (self->nodes.items[i].fault) {
            st_root_above(self, i)->lacks_waker = false;
        }
    }
    for (uint32_t i = 0; may_have_any && i < self->nodes.count; i++) {
        const struct st_snapshot_node *node = &self->nodes.items[i];
        const struct st_wait *wait = self->waits.items[i];
        if (node->state != ST_STATE_PENDING || !node->value.type) {
            continue;
        }
        while (wait && wait->kind != ST_WAIT_NOTHING) {
            wait = wait->next;
        }
        struct st_snapshot_root *root = st_root_above(self, i);
        if (wait && wait->name && !root->keeper) {
            add_lost(&groups, (struct lost_group){st_future_name(self, i), wait->name, true});
        } else if (!wait && root->lacks_waker && node->child_count == 0) {
            uint32_t awaiter = node->parent == ST_NONE ? i : node->parent;
            add_lost(&groups, (struct lost_group){st_future_name(self, awaiter),
                                                  st_rust_type_label(node->value.type)});
            root->lacks_waker = false;
            self->nodes.items[i].note = "no waker of its task exists";
        }
    }
    for (size_t i = 0; i < groups.count; i++) {
        explain_lost(self, &groups.items[i]);
    }
}

/*
 * Blocked workers
 */

struct worker_survey {
    st_u32s polling;      /* the threads that should be polling other tasks too */
    st_u64s next_tasks;   /* that only a blocked one can poll */
    bool has_busy_worker; /* that is neither blocked nor parked */
    bool has_driver;      /* some thread waits for timers and I/O, or may */

    struct future_list woken;
    struct future_list unwatched; /* they wait for a timer or a socket */
    uint32_t latest;              /* the node whose timer is the most overdue */
    int64_t overdue_ns;
};

static bool polls_for_runtime(struct st_snapshot *self, const struct st_async_stack *stack)
{
    if (stack->root_count == 0 || stack->leaf == ST_NONE || stack->first_anchor == stack->end ||
        (stack->activity & ST_HANDS_OFF)) {
        return false;
    }
    return (stack->activity & ST_RUNS_RUNTIME) ||
           ((stack->activity & ST_IS_WORKER) && st_root_above(self, stack->root)->layout);
}

typedef uint64_t variable_reader(struct st_member_paths *paths, struct st_rust_value value);

/* What the first variable that fits says, in the frames from `first` to before `end`; or 0. */
static uint64_t read_variables(struct st_snapshot *self, uint32_t first, uint32_t end,
                               variable_reader *read)
{
    for (uint32_t i = first; i < end; i++) {
        const struct st_async_frame *frame = &self->frames.items[i];
        for (uint32_t k = 0; k < frame->variable_count; k++) {
            uint64_t found =
                read(&self->paths, self->variables.items[frame->first_variable + k].value);
            if (found) {
                return found;
            }
        }
    }
    return 0;
}

static void survey_threads(struct st_snapshot *self, struct worker_survey *survey)
{
    for (uint32_t i = 0; i < self->input->thread_count; i++) {
        const struct st_async_stack *stack = &self->stacks[i];
        bool is_polling = polls_for_runtime(self, stack);
        bool is_blocked = is_polling && (stack->activity & ST_BLOCKS);
        survey->has_driver |= (stack->activity & ST_TURNS_DRIVER) || st_is_cut(self->input, stack);
        survey->has_busy_worker |= !is_blocked && (stack->activity & ST_IS_WORKER) &&
                                   !(stack->activity & (ST_IS_PARKED | ST_HANDS_OFF));
        if (is_polling && !stack->is_deadlocked) {
            st_vec_add(&survey->polling, i);
        }
        if (is_blocked) {
            st_vec_add(&survey->next_tasks, read_variables(self, stack->first, stack->first_anchor,
                                                           st_next_task_of_worker));
            st_bind_local_tasks(self, i);
        }
    }
}

/* Whether a task can be polled only by threads that are blocked, or parked for good. */
static bool is_starved(struct st_snapshot *self, const struct worker_survey *survey,
                       const struct st_snapshot_root *root)
{
    if (root->needs_thread) {
        return self->stacks[root->needs_thread - 1].activity & ST_BLOCKS;
    }
    ST_VEC_EACH (thread, &survey->polling) {
        const struct st_async_stack *stack = &self->stacks[*thread];
        if (!survey->has_busy_worker && (stack->activity & ST_BLOCKS) && root->layout &&
            st_scheduler_of(self, st_root_above(self, stack->root)) ==
                st_scheduler_of(self, root)) {
            return true;
        }
    }
    return false;
}

static void survey_tasks(struct st_snapshot *self, struct worker_survey *survey)
{
    ST_VEC_EACH (root, &self->roots) {
        bool is_next = false;
        ST_VEC_EACH (header, &survey->next_tasks) {
            is_next |= *header && *header == root->header;
        }
        bool is_due =
            root->task_state == ST_TASK_STATE_WOKEN || root->task_state == ST_TASK_STATE_CANCELLED;
        if (is_due && (is_next || is_starved(self, survey, root))) {
            add_to(&survey->woken, st_future_name(self, root->node));
        }
    }

    for (uint32_t i = 0; i < self->nodes.count; i++) {
        const struct st_wait *wait = self->waits.items[i];
        if (!wait || wait->status != ST_WAIT_WAITING ||
            st_root_above(self, i)->task_state == ST_TASK_STATE_CANCELLED ||
            (wait->kind != ST_WAIT_TIMER && wait->kind != ST_WAIT_SOCKET)) {
            continue;
        }
        if (!survey->has_driver && is_starved(self, survey, st_root_above(self, i))) {
            add_to(&survey->unwatched, st_future_name(self, i));
        }
        if (wait->kind == ST_WAIT_TIMER && wait->timer.clock == ST_CLOCK_EXACT &&
            -wait->timer.left > survey->overdue_ns) {
            survey->overdue_ns = -wait->timer.left;
            survey->latest = i;
        }
    }
}

/* " in std::thread::sleep, called at main.rs:11" */
static void put_call(struct st_snapshot *self, const struct st_async_stack *stack,
                     struct st_buffer *out)
{
    const struct st_snapshot_node *leaf =
        stack->leaf == ST_NONE ? NULL : &self->nodes.items[stack->leaf];
    if (!leaf || leaf->frame == stack->first) {
        return;
    }
    const struct st_async_frame *frame = &self->frames.items[leaf->frame];
    if (!frame->is_users && frame->name) {
        st_put(out, " in ");
        st_rust_put_plain(out, st_slice_of(frame->name));
        frame--;
    }
    if (frame->is_users && frame->file) {
        struct st_slice file = st_base_name(st_slice_of(frame->file));
        st_put_format(out, " at %.*s:%u", (int)file.length, file.text, frame->line);
    }
}

static void put_workers(struct st_snapshot *self, const struct worker_survey *survey,
                        bool is_proven, struct st_buffer *out)
{
    size_t count = 0;
    ST_VEC_EACH (thread, &survey->polling) {
        const struct st_async_stack *stack = &self->stacks[*thread];
        if ((is_proven && !(stack->activity & ST_BLOCKS)) || count++ >= ST_MOST_NAMED) {
            continue;
        }
        st_put_format(out, "%s%s %s %s", count > 1 ? "; " : "", st_future_name(self, stack->leaf),
                      is_proven ? "blocks" : "is running on", st_thread_name(self, *thread));
        put_call(self, stack, out);
    }
    if (count > ST_MOST_NAMED) {
        st_put_format(out, "; and %zu more", count - ST_MOST_NAMED);
    }
    st_put_char(out, '.');
}

static void explain_workers(struct st_snapshot *self, const struct worker_survey *survey)
{
    bool is_proven = survey->woken.count > 0 || survey->unwatched.count > 0;
    if (!is_proven && (survey->overdue_ns < LONG_OVERDUE_NS || survey->has_driver)) {
        return;
    }
    struct st_buffer out = {0};
    st_put(&out, is_proven ? "Blocked worker: " : "Likely blocked worker: ");
    put_workers(self, survey, is_proven, &out);
    if (survey->woken.count > 0) {
        st_put(&out, " Woken, and not polled: ");
        put_list(&out, &survey->woken);
        st_put_char(&out, '.');
    }
    if (survey->unwatched.count > 0) {
        st_put(&out, " No thread watches the timers and sockets of ");
        put_list(&out, &survey->unwatched);
        st_put_char(&out, '.');
    }
    if (survey->overdue_ns >= (int64_t)ST_NS_PER_MS) {
        st_put_format(&out, " The timer of %s is overdue by ",
                      st_future_name(self, survey->latest));
        st_async_put_duration(&out, (uint64_t)survey->overdue_ns);
        st_put_char(&out, '.');
    }
    add_finding(self, &out);
}

/*
 * Shutdown
 */

/* A runtime that shuts down drops its tasks, and its workers end unless they are in a poll. */
static bool may_have_other_runtime(const struct st_snapshot *self, uint32_t thread)
{
    ST_VEC_EACH (root, &self->roots) {
        if (root->task_state == ST_TASK_STATE_IDLE || root->task_state == ST_TASK_STATE_WOKEN) {
            return true;
        }
    }
    for (uint32_t i = 0; i < self->input->thread_count; i++) {
        unsigned signs = i == thread ? ST_RUNS_JOB | ST_IS_WORKER | ST_RUNS_RUNTIME
                                     : ST_IS_PARKED | ST_RUNS_RUNTIME | ST_SHUTS_DOWN;
        if (self->stacks[i].activity & signs) {
            return true;
        }
    }
    return false;
}

/* Optimized frames may not tell which pool is shut down, or which one a thread belongs to. */
static void explain_shutdown(struct st_snapshot *self, uint32_t thread)
{
    const struct st_async_stack *dropper = &self->stacks[thread];
    uint64_t pool = read_variables(self, dropper->first, dropper->end, st_pool_shut_down);
    bool is_only_runtime = !may_have_other_runtime(self, thread);
    struct st_buffer out = {0};
    size_t count = 0;
    st_put_format(&out, "Shutdown: %s is dropping a runtime, which waits for ",
                  st_thread_name(self, thread));
    for (uint32_t i = 0; i < self->input->thread_count; i++) {
        const struct st_async_stack *stack = &self->stacks[i];
        bool is_job = stack->activity & ST_RUNS_JOB;
        bool is_task = (stack->activity & ST_IS_WORKER) && stack->leaf != ST_NONE;
        uint64_t own_pool = read_variables(self, stack->first, stack->end, st_pool_run_in);
        bool is_awaited = pool && own_pool ? pool == own_pool : is_only_runtime;
        if (i == thread || stack->root_count == 0 || !(is_job || is_task) || !is_awaited ||
            count++ >= ST_MOST_NAMED) {
            continue;
        }
        st_put_format(&out, "%sthe %s %s on %s", count > 1 ? ", and " : "",
                      is_job ? "blocking job" : "running task",
                      st_future_name(self, stack->leaf == ST_NONE ? stack->root : stack->leaf),
                      st_thread_name(self, i));
        put_call(self, stack, &out);
    }
    if (count > ST_MOST_NAMED) {
        st_put_format(&out, ", and %zu more", count - ST_MOST_NAMED);
    }
    st_put_char(&out, '.');
    if (count > 0) {
        add_finding(self, &out);
    }
    st_buffer_free(&out);
}

void st_explain_stalls(struct st_snapshot *self)
{
    struct worker_survey survey = {0};
    survey_threads(self, &survey);
    if (survey.polling.count > 0) {
        survey_tasks(self, &survey);
        explain_workers(self, &survey);
    }
    st_vec_free(&survey.polling);
    st_vec_free(&survey.next_tasks);

    find_lost(self);
    for (uint32_t i = 0; i < self->input->thread_count; i++) {
        if (self->stacks[i].activity & ST_SHUTS_DOWN) {
            explain_shutdown(self, i);
        }
    }
}
