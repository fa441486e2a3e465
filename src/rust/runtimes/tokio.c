#include "rust/runtimes/task.h"

static bool points_somewhere(struct st_value_reader *reader, const struct st_rust_task *task,
                             struct st_rust_field pointer)
{
    uint64_t unused;
    return st_cached_read(&reader->memory, st_read_field(reader, task->header, pointer), 1,
                          &unused);
}

static void lay_out(struct st_value_reader *reader, struct st_rust_type *type, uint64_t type_word,
                    struct st_task_layout *layout)
{
    (void)reader;
    (void)type_word;
    struct st_rust_field cell = {type};
    struct st_rust_field header = st_rust_field_in(cell, "header");
    layout->type_word = st_rust_field_in(header, "vtable");
    layout->state = st_rust_field_in(header, "state");
    layout->owner = st_rust_field_in(header, "owner_id");
    layout->id = st_rust_field_in(cell, "task_id");
    layout->future = st_rust_unwrap(st_rust_field_in(cell, "stage"));
    layout->links[0] = st_rust_field_in(cell, "scheduler");
    layout->links[1] = st_rust_field_in(cell, "owned");
    layout->size = type->size;
}

/* A task gets its owner once it is on the heap. One that only runs a closure never gets any. */
static enum st_task_state read_state(struct st_value_reader *reader, struct st_rust_task *task)
{
    enum {
        RUNNING = 1 << 0,
        COMPLETE = 1 << 1,
        CANCELLED = 1 << 5,
        FIRST_REFERENCE_BIT = 6
    };
    const struct st_task_layout *layout = task->layout;
    uint64_t state = st_read_field(reader, task->header, layout->state);
    const struct st_rust_variant *stage;
    uint64_t owner = layout->owner.type ? st_read_field(reader, task->header, layout->owner) : 1;
    if ((state & COMPLETE) || (state >> FIRST_REFERENCE_BIT) - 1 >= ST_MOST_TASK_REFERENCES ||
        owner - 1 >= UINT32_MAX ||
        (task->is_scan_hit && !points_somewhere(reader, task, layout->links[0])) ||
        st_value_variant(reader, task->future, &stage) || !st_slice_is(stage->name, "Running") ||
        stage->members.count != 1) {
        return ST_NOT_A_TASK;
    }
    task->is_cancelled = state & CANCELLED;
    task->future.type = stage->members.items->type;
    task->future.addr += stage->members.items->offset;
    return state & RUNNING ? ST_TASK_RUNNING : ST_TASK_IDLE;
}

const struct st_runtime st_tokio = {
    .space = "tokio::runtime::task::raw",
    .function = "poll",
    .type = "tokio::runtime::task::core::Cell",
    .has_vtable = true,
    .keeps_results = true,
    .lay_out = lay_out,
    .read_state = read_state,
};
