/*
 * A task's header is repr(C), so its layout is that of tokio's source. Its vtable begins with a
 * function `poll<T, S>`, and even without types the debug data has that name, with T spelled out.
 */
#include "rust/runtimes/untyped.h"

#include "base/scan.h"
#include "rust/names.h"
#include "rust/origin.h"
#include "rust/runtimes/task.h"

#define POLL_SPACE "tokio::runtime::task::raw"
#define JOB_PREFIX "tokio::runtime::blocking::task::BlockingTask<"
#define LARGEST_TASK (16 * ST_MIB)

/* In words. */
enum {
    HEADER_STATE = 0,
    HEADER_VTABLE = 2,
    HEADER_OWNER = 3,
    HEADER_SIZE = 4,
    MOST_VTABLE_FUNCTIONS = 10,
};

/* The numbers that follow a vtable's functions. */
enum {
    TRAILER_OFFSET,
    SCHEDULER_OFFSET,
    ID_OFFSET,
    OFFSET_COUNT,
};

enum {
    RUNNING = 1 << 0,
    COMPLETE = 1 << 1,
    NOTIFIED = 1 << 2,
    FIRST_REFERENCE_BIT = 6,
};

/* The first generic argument of a name. */
static struct st_slice first_argument(struct st_slice name)
{
    size_t start = st_rust_base_name(name).length + 1;
    size_t depth = 0;
    for (size_t at = start; at < name.length; at++) {
        char next = name.text[at];
        bool closes = next == ')' || next == ']' || (next == '>' && name.text[at - 1] != '-');
        if (depth == 0 && (closes || next == ',')) {
            return (struct st_slice){name.text + start, at - start};
        }
        depth += next == '<' || next == '(' || next == '[';
        depth -= closes;
    }
    return (struct st_slice){0};
}

/* tokio boxes a large future before it spawns it. */
static struct st_slice future_of(struct st_slice poll)
{
    struct st_slice future = first_argument(poll);
    while (st_slice_starts(future, "core::pin::Pin<") ||
           st_slice_starts(future, "alloc::boxed::Box<")) {
        future = first_argument(future);
    }
    return future;
}

static void list_polls(struct st_rust_index *index, const struct st_rust_unit *unit)
{
    uint64_t wanted = st_rust_path_of(st_slice_of(POLL_SPACE));
    ST_VEC_EACH (function, &unit->functions) {
        struct st_die die;
        uint64_t path;
        if (st_rust_die(index, function->die, &die) &&
            st_slice_starts(st_die_name(&die), "poll<") &&
            st_rust_declaration(index, &die, &die, &path) && path == wanted &&
            !st_slice_starts(future_of(st_die_name(&die)), JOB_PREFIX)) {
            st_must(st_map_put(&index->untyped_polls, function->key, function->die));
        }
    }
}

bool st_has_untyped_tasks(struct st_rust_index *index)
{
    for (size_t i = 0; !index->has_untyped_polls && i < index->unit_starts.count; i++) {
        const struct st_rust_unit *unit = &index->units[i];
        if (!unit->has_variables && !st_slice_starts(unit->directory, "/rustc/")) {
            list_polls(index, unit);
        }
    }
    index->has_untyped_polls = true;
    return index->untyped_polls.count > 0;
}

static uint64_t word_in(struct st_value_reader *reader, uint64_t runtime_addr, uint64_t position)
{
    unsigned size = reader->target.modules[0].index->word_size;
    return st_cached_peek(&reader->memory, runtime_addr + position * size, size);
}

/* Fills `offsets` if the vtable has the shape of tokio's, and gives the DIE of its `poll`. */
static st_die_ref read_vtable(struct st_value_reader *reader, uint64_t vtable,
                              uint64_t offsets[OFFSET_COUNT])
{
    const struct st_rust_module *module = st_module_holding(&reader->target, vtable);
    if (!module || !st_has_untyped_tasks(module->index)) {
        return ST_NO_DIE;
    }
    st_die_ref poll =
        st_map_get(&module->index->untyped_polls, word_in(reader, vtable, 0) - module->bias);

    uint64_t count = 1;
    while (poll && count < MOST_VTABLE_FUNCTIONS &&
           st_module_holding(&reader->target, word_in(reader, vtable, count))) {
        count++;
    }
    for (uint64_t i = 0; poll && i < OFFSET_COUNT; i++) {
        offsets[i] = word_in(reader, vtable, count + i);
    }
    return poll;
}

bool st_is_untyped_vtable(struct st_value_reader *reader, uint64_t word)
{
    uint64_t offsets[OFFSET_COUNT];
    return read_vtable(reader, word, offsets) != ST_NO_DIE;
}

/* The function "app::serve::{async_fn#0}" of the future "app::serve::{async_fn_env#0}". */
static bool find_body(struct st_rust_index *index, struct st_slice future, struct st_die *body)
{
    struct st_slice full = st_rust_base_name(future);
    const char *colon = full.length ? memrchr(full.text, ':', full.length) : NULL;
    if (!colon || colon == full.text) {
        return false;
    }
    struct st_slice state = {colon + 1, (size_t)(full.text + full.length - colon - 1)};
    uint64_t path = st_rust_path_of((struct st_slice){full.text, (size_t)(colon - 1 - full.text)});

    ST_CLEANUP(st_buffer_free) struct st_buffer name = {0};
    for (size_t i = 0; st_rust_is_async_name(state) && i < index->unit_starts.count; i++) {
        ST_VEC_EACH (function, &index->units[i].named_functions) {
            if (function->key != path || !st_rust_die(index, function->die, body) ||
                !st_rust_is_async_name(st_die_name(body))) {
                continue;
            }
            st_buffer_clear(&name);
            st_rust_put_state_name(&name, st_rust_base_name(st_die_name(body)));
            if (st_slice_equal(st_buffer_slice(&name), state)) {
                return true;
            }
        }
    }
    return false;
}

/* All of a task that its `poll` tells. It is kept in the index, by that function's DIE. */
static const struct st_untyped_task *describe(struct st_rust_index *index, st_die_ref poll)
{
    const struct st_untyped_task *known = st_map_get_pointer(&index->untyped_tasks, poll);
    struct st_die die;
    if (known || !st_rust_die(index, poll, &die)) {
        return known;
    }

    struct st_untyped_task task = {.is_library = true};
    struct st_slice future = future_of(st_die_name(&die));
    if (find_body(index, future, &die)) {
        ST_CLEANUP(st_buffer_free) struct st_buffer state = {0};
        st_rust_put_state_name(&state, st_die_name(&die));
        task.name = st_rust_label(index, st_rust_ref(&die), st_buffer_slice(&state));
        task.place = st_rust_declared_at(index, &die);
        task.is_library = st_rust_is_library(index, st_text_chars(task.place.path));
    } else {
        task.name = st_arena_string(&index->arena, st_rust_base_name(future));
    }

    known = st_rust_keep(index, &task, sizeof task);
    st_must(st_map_put(&index->untyped_tasks, poll, (uintptr_t)known));
    return known;
}

bool st_read_untyped_task(struct st_value_reader *reader, uint64_t runtime_addr,
                          struct st_untyped_task *task)
{
    uint64_t word = reader->target.modules[0].index->word_size;
    uint64_t header = runtime_addr - HEADER_VTABLE * word;
    uint64_t vtable = word_in(reader, header, HEADER_VTABLE);
    uint64_t offsets[OFFSET_COUNT];
    st_die_ref poll = read_vtable(reader, vtable, offsets);
    uint64_t state = word_in(reader, header, HEADER_STATE);
    if (!poll || (state & COMPLETE) ||
        (state >> FIRST_REFERENCE_BIT) - 1 >= ST_MOST_TASK_REFERENCES ||
        word_in(reader, header, HEADER_OWNER) - 1 >= UINT32_MAX ||
        st_malloc_state(&reader->malloc, header, 0) == ST_CHUNK_FREE) {
        return false;
    }

    const struct st_untyped_task *described =
        describe(st_module_holding(&reader->target, vtable)->index, poll);
    if (!described) {
        return false;
    }
    bool has_id = offsets[SCHEDULER_OFFSET] >= HEADER_SIZE * word &&
                  offsets[SCHEDULER_OFFSET] < offsets[ID_OFFSET] &&
                  offsets[ID_OFFSET] < offsets[TRAILER_OFFSET] &&
                  offsets[TRAILER_OFFSET] < LARGEST_TASK;
    *task = *described;
    task->header = header;
    task->id = has_id ? st_cached_peek(&reader->memory, header + offsets[ID_OFFSET], 8) : 0;
    task->is_running = state & RUNNING;
    task->is_woken = state & NOTIFIED;
    return true;
}
