/* smol, async-std and other users of async-task: their tasks, timers and mutexes. */
#include "rust/runtimes/crate.h"
#include "rust/runtimes/task.h"

/* Its layout is computed, and kept behind the vtable. */
static void lay_out(struct st_value_reader *reader, struct st_rust_type *type, uint64_t type_word,
                    struct st_task_layout *layout)
{
    struct st_rust_field raw = {type};
    struct st_rust_field header = st_rust_pointee(st_rust_field_in(raw, "header"));
    layout->type_word = st_rust_field_in(header, "vtable");
    layout->state = st_rust_field_in(header, "state");

    struct st_rust_field pointer =
        st_rust_field_in(st_rust_pointee(layout->type_word), "layout_info");
    uint64_t info = st_read_field(reader, type_word, pointer);
    layout->size = st_read_field(reader, info, st_rust_field_in(st_rust_pointee(pointer), "size"));
    layout->future.offset =
        st_read_field(reader, info, st_rust_field_in(st_rust_pointee(pointer), "offset_f"));
    layout->future.type =
        layout->future.offset ? st_rust_pointee(st_rust_field_in(raw, "future")).type : NULL;
    layout->links[0] = st_rust_pointee(st_rust_field_in(raw, "schedule"));
    layout->links[0].offset =
        st_read_field(reader, info, st_rust_field_in(st_rust_pointee(pointer), "offset_s"));
}

static enum st_task_state read_state(struct st_value_reader *reader, struct st_rust_task *task)
{
    enum {
        SCHEDULED = 1,
        RUNNING = 2,
        COMPLETED = 4,
        CLOSED = 8,
        HANDLE = 16,
        REFERENCE = 256
    };
    const struct st_task_layout *layout = task->layout;
    uint64_t state = st_read_field(reader, task->header, layout->state);
    bool is_as_built = state == (SCHEDULED | HANDLE | REFERENCE); /* on the stack */
    bool has_future = !(state & COMPLETED) && (!(state & CLOSED) || (state & RUNNING));
    if (!has_future || state / REFERENCE >= ST_MOST_TASK_REFERENCES ||
        (state < REFERENCE && !(state & HANDLE)) || (task->is_scan_hit && is_as_built)) {
        return ST_NOT_A_TASK;
    }
    task->is_woken = state & SCHEDULED;
    return state & RUNNING ? ST_TASK_RUNNING : ST_TASK_IDLE;
}

const struct st_runtime st_async_task = {
    .space = "async_task::raw",
    .function = "run",
    .type = "async_task::raw::RawTask",
    .has_vtable = true,
    .lay_out = lay_out,
    .read_state = read_state,
};

static bool read_handle(struct st_wait_query *query)
{
    query->wait.kind = ST_WAIT_TASK;
    return st_follow_number(query->paths, query->value, "ptr", &query->wait.addr);
}

static bool read_timer(struct st_wait_query *query)
{
    uint64_t deadline;
    query->wait.kind = ST_WAIT_TIMER;
    if (query->now_ns && st_follow_instant(query->paths, query->value, "when?", &deadline)) {
        query->wait.timer.clock = ST_CLOCK_EXACT;
        query->wait.timer.left = (int64_t)(deadline - query->now_ns);
    }
    return true;
}

static bool read_mutex(struct st_wait_query *query)
{
    uint64_t state;
    struct st_rust_value mutex = st_follow(query->paths, query->value, "mutex*");
    return st_follow_number(query->paths, mutex, "state", &state) &&
           st_read_plain_mutex(query, mutex, state & 1);
}

static bool read_arc_mutex(struct st_wait_query *query)
{
    query->value = st_follow(query->paths, query->value, "?");
    return read_mutex(query);
}

const struct st_crate st_smol_crate = {
    .leaves =
        (const struct st_known_leaf[]){
            {"async_task::task::Task<", read_handle},
            {"async_io::Timer", read_timer},
            {"async_lock::mutex::Lock<", read_mutex},
            {"async_lock::mutex::LockArc<", read_arc_mutex},
            {0},
        },
};
