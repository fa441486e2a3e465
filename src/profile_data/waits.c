#include "profile_data/waits.h"

#include "base/scan.h"
#include "base/sort.h"
#include "profile_data/labels.h"
#include "profile_data/writing.h"

#define THREAD_ROWS 10
#define WAIT_ROWS 10
#define WAKER_ROWS 3
#define LEAST_WAKER_PERCENT 10

struct thread_row {
    uint64_t counts[ST_RUN_STATES];
    uint64_t total;
    uint32_t thread;
};

/* A thread that only waits is rarely the cause, so those that run or are ready come first. */
static int compare_threads(const void *left, const void *right)
{
    const struct thread_row *a = left;
    const struct thread_row *b = right;
    uint64_t first = a->counts[ST_RUN_RUNNING] + a->counts[ST_RUN_RUNNABLE];
    uint64_t second = b->counts[ST_RUN_RUNNING] + b->counts[ST_RUN_RUNNABLE];
    if (first == second) {
        first = a->total;
        second = b->total;
    }
    return first != second ? (first < second) - (first > second)
                           : (a->thread > b->thread) - (a->thread < b->thread);
}

static void put_thread_name(struct st_buffer *out, const struct st_profile_thread *thread)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer name = {0};
    st_put_thread(&name, thread);
    st_put_printable(out, st_buffer_slice(&name));
    out->failed |= name.failed;
}

static void put_thread_row(struct st_buffer *out, const struct st_profile *profile,
                           const struct thread_row *row)
{
    if (profile->is_wall) {
        for (enum st_run_state state = 0; state <= ST_RUN_BLOCKED; state++) {
            st_put_format(out, "%7.2f s", st_seconds_of(profile, row->counts[state]));
        }
    } else {
        st_put_format(out, "%14.1f%%", st_percent(row->total, profile));
    }
    st_put(out, "  ");
    put_thread_name(out, &profile->threads.items[row->thread]);
    st_put_char(out, '\n');
}

void st_put_thread_times(struct st_buffer *out, const struct st_profile *profile)
{
    ST_AUTO_FREE ST_VEC(struct thread_row) rows = {0};
    ST_VEC_EACH (stack, &profile->stacks) {
        if (stack->state == ST_RUN_SUSPENDED || !profile->threads.items[stack->thread].tid) {
            continue;
        }
        if (rows.count == 0 || st_vec_last(&rows)->thread != stack->thread) {
            st_vec_add(&rows, (struct thread_row){.thread = stack->thread});
        }
        st_vec_last(&rows)->counts[stack->state] += stack->count;
        st_vec_last(&rows)->total += stack->count;
    }
    if (rows.count == 0) {
        return;
    }

    const char *columns = profile->is_wall ? "  Running Runnable  Blocked" : "          Total";
    st_vec_sort(&rows, compare_threads);
    st_put_format(out, "\n%s  Threads\n", columns);
    for (size_t i = 0; i < st_min(rows.count, (size_t)THREAD_ROWS); i++) {
        put_thread_row(out, profile, &rows.items[i]);
    }
    if (rows.count > THREAD_ROWS) {
        st_put_format(out, "%*s  and %zu more\n", (int)strlen(columns), "",
                      rows.count - THREAD_ROWS);
    }
}

/* A label is one of these letters, the function's name, a tab, and its file and line. */
enum frame_owner {
    OF_USER = 'u',
    OF_LIBRARY = 'l', /* compiled into the program */
    OF_SHARED = 's',
    OF_INTERPRETER = 'i', /* between the frames of a script, and no call of theirs */
    OF_C_LIBRARY = 'c',
    OF_KERNEL = 'k',
    OF_NOBODY = '-',
};

static enum frame_owner owner_of(const struct st_shown_frame *frame)
{
    if (frame->is_mark || frame->is_kernel) {
        return frame->is_mark ? OF_NOBODY : OF_KERNEL;
    }
    if (st_slice_starts(frame->name, "_PyEval_")) {
        return OF_INTERPRETER;
    }
    if (frame->is_c_library || frame->is_shared) {
        return frame->is_c_library ? OF_C_LIBRARY : OF_SHARED;
    }
    return frame->is_library ? OF_LIBRARY : OF_USER;
}

static void spell(struct st_buffer *out, const struct st_shown_frame *frame)
{
    st_put_char(out, (char)owner_of(frame));
    st_put_printable(out, frame->name);
    st_put_char(out, '\t');
    if (frame->file && frame->line) {
        st_put(out, " at ");
        st_put_printable(out, st_base_name(st_slice_of(frame->file)));
        st_put_format(out, ":%u", frame->line);
    }
}

/* One place that waited, or one waker of such a place. */
struct wait_row {
    const char *text;
    uint64_t count;
    uint32_t threads;
    uint32_t last_thread;
    uint32_t wait; /* of a waker: the number of the row that it woke */
};

struct wait_table {
    struct st_interner numbers;
    ST_VEC(struct wait_row) rows;
};

struct wait_tally {
    const struct st_profile *profile;
    struct st_labels labels;
    struct wait_table waits;
    struct wait_table wakers;
    struct st_buffer text;
    st_u32s path;
};

static void put_frame(struct wait_tally *tally, size_t index, bool with_line)
{
    const char *name = st_label_text(&tally->labels, tally->path.items[index]).text + 1;
    size_t length = strcspn(name, "\t");
    st_put_bytes(&tally->text, name, length);
    st_put(&tally->text, with_line ? name + length + 1 : "");
}

static enum frame_owner owner_at(const struct wait_tally *tally, size_t index)
{
    return index < tally->path.count
               ? (enum frame_owner)st_label_text(&tally->labels, tally->path.items[index]).text[0]
               : OF_NOBODY;
}

/* The first frame from `index` outwards that has another owner, or the length of the path. */
static size_t skip_frames(const struct wait_tally *tally, size_t index, enum frame_owner owner)
{
    while (owner_at(tally, index) == owner) {
        index++;
    }
    return index;
}

/*
 * "serve at main.rs:12, awaiting Mutex::lock". A task with no .await of the user's goes by its own
 * future, and by the innermost one.
 */
static void put_await(struct wait_tally *tally, uint32_t call)
{
    st_labels_of_stack(&tally->labels, tally->profile, call, &tally->path);
    size_t awaiter = tally->path.count - 1;
    size_t awaited = 0;
    for (size_t index = 1; index + 1 < tally->path.count; index++) {
        const char *name = st_label_text(&tally->labels, tally->path.items[index]).text + 1;
        if (st_slice_starts(st_slice_of(name), ST_AWAIT_PREFIX)) {
            awaiter = index + 1;
            awaited = index - 1;
            break;
        }
    }

    put_frame(tally, awaiter, true);
    if (awaited < awaiter) {
        st_put(&tally->text, ", awaiting ");
        put_frame(tally, awaited, false);
    }
}

static void put_callee(struct wait_tally *tally, size_t index)
{
    st_put(&tally->text, ", in ");
    put_frame(tally, index, false);
}

/*
 * "serve at main.c:12, in PQexec, in poll": the user's innermost frame, and what it called. Another
 * shared library may do anything, so its call of the C library follows. Where no frame is the
 * user's, the one that made that call stands in.
 */
static void put_place(struct wait_tally *tally, uint32_t call)
{
    st_labels_of_stack(&tally->labels, tally->profile, call, &tally->path);
    size_t innermost = skip_frames(tally, 0, OF_KERNEL);
    size_t caller = skip_frames(tally, innermost, OF_C_LIBRARY);
    if (owner_at(tally, caller) == OF_NOBODY) {
        put_frame(tally, innermost < caller ? innermost : 0, false);
        return;
    }

    size_t own = caller;
    while (own < tally->path.count && owner_at(tally, own) != OF_USER) {
        own++;
    }
    own = own < tally->path.count ? own : caller;
    put_frame(tally, own, true);

    enum frame_owner callee = own > caller ? owner_at(tally, own - 1) : OF_NOBODY;
    if (callee != OF_NOBODY && callee != OF_INTERPRETER) {
        put_callee(tally, own - 1);
    }
    if (innermost < caller && callee != OF_LIBRARY) {
        put_callee(tally, caller - 1);
    }
}

/* Adds the count to the row for tally->text. Counts must come thread by thread. */
static uint32_t add_to_row(struct wait_tally *tally, struct wait_table *table, uint32_t thread,
                           uint64_t count)
{
    uint32_t index =
        st_intern(&table->numbers, &tally->labels.arena, st_buffer_slice(&tally->text));
    st_must(index != ST_NOT_INTERNED && !tally->text.failed);
    if (index == table->rows.count) {
        st_vec_add(&table->rows, (struct wait_row){.text = table->numbers.keys.items[index].text,
                                                   .last_thread = ST_PROFILE_NONE,
                                                   .wait = index});
    }

    struct wait_row *row = &table->rows.items[index];
    row->count += count;
    row->threads += count > 0 && row->last_thread != thread;
    row->last_thread = count > 0 ? thread : row->last_thread;
    st_buffer_clear(&tally->text);
    return index;
}

static uint32_t add_wait(struct wait_tally *tally, struct st_profile_stack stack)
{
    const struct st_profile_thread *thread = &tally->profile->threads.items[stack.thread];
    if (stack.state == ST_RUN_RUNNABLE) {
        bool is_task = thread->pid && !thread->tid;
        st_put(&tally->text, is_task ? "for a thread (async tasks)" : "for a processor");
    } else if (stack.state == ST_RUN_SUSPENDED) {
        put_await(tally, stack.call);
        st_put(&tally->text, " (async tasks)");
    } else {
        put_place(tally, stack.call);
    }
    return add_to_row(tally, &tally->waits, stack.thread, stack.count);
}

/* Threads of one name are one waker, since a pool's threads take turns with a lock. */
static void add_waker(struct wait_tally *tally, const struct st_profile_wakeup *wakeup)
{
    struct st_profile_stack waiter = {.call = wakeup->waiter.call, .state = ST_RUN_BLOCKED};
    uint32_t wait = add_wait(tally, waiter);

    const char *name = tally->profile->threads.items[wakeup->waker_thread].name;
    st_put_printable(&tally->text, st_slice_of(name ? name : "another thread"));
    st_put_char(&tally->text, '\t');
    if (wakeup->waker_call) {
        st_put(&tally->text, " from ");
        put_place(tally, wakeup->waker_call);
    }
    st_put_char(&tally->text, '\0');
    st_put_bytes(&tally->text, &wait, sizeof wait);

    uint32_t index = add_to_row(tally, &tally->wakers, wakeup->waker_thread, wakeup->waiter.count);
    tally->wakers.rows.items[index].wait = wait;
}

static int compare_waits(const void *left, const void *right)
{
    const struct wait_row *a = left;
    const struct wait_row *b = right;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : strcmp(a->text, b->text);
}

static void put_wakers(struct st_buffer *out, const struct wait_tally *tally,
                       const struct wait_row *wait)
{
    size_t shown = 0;
    ST_VEC_EACH (waker, &tally->wakers.rows) {
        double percent = 100.0 * (double)waker->count / (double)wait->count;
        if (waker->wait != wait->wait || percent < LEAST_WAKER_PERCENT || shown++ >= WAKER_ROWS) {
            continue;
        }
        int length = (int)strcspn(waker->text, "\t");
        st_put_format(out, "%21s%.0f%% woken by %.*s", "", percent, length, waker->text);
        uint32_t tid = tally->profile->threads.items[waker->last_thread].tid;
        if (waker->threads == 1 && tid) {
            st_put_format(out, "/%u", tid);
        }
        st_put_format(out, "%s\n", waker->text + length + 1);
    }
}

static void table_free(struct wait_table *table)
{
    st_interner_free(&table->numbers);
    st_vec_free(&table->rows);
}

void st_put_longest_waits(struct st_buffer *out, const struct st_profile *profile)
{
    struct wait_tally tally = {.profile = profile};
    st_labels_build(&tally.labels, profile, spell);
    ST_VEC_EACH (stack, &profile->stacks) {
        if (stack->state != ST_RUN_RUNNING && stack->count > 0) {
            add_wait(&tally, *stack);
        }
    }
    size_t count = tally.waits.rows.count;
    ST_VEC_EACH (wakeup, &profile->wakeups) {
        add_waker(&tally, wakeup);
    }
    st_vec_sort(&tally.waits.rows, compare_waits);
    st_vec_sort(&tally.wakers.rows, compare_waits);

    st_put(out, count ? "\n     Time Threads  Longest waits\n" : "");
    for (size_t i = 0; i < st_min(count, (size_t)WAIT_ROWS); i++) {
        const struct wait_row *wait = &tally.waits.rows.items[i];
        st_put_format(out, "%7.2f s %7u  %s\n", st_seconds_of(profile, wait->count), wait->threads,
                      wait->text);
        put_wakers(out, &tally, wait);
    }
    if (count > WAIT_ROWS) {
        st_put_format(out, "%19sand %zu more\n", "", count - WAIT_ROWS);
    }

    table_free(&tally.waits);
    table_free(&tally.wakers);
    st_labels_free(&tally.labels);
    st_buffer_free(&tally.text);
    st_vec_free(&tally.path);
}
