/*
 * A task's header is repr(C), so its layout is that of tokio's source. Its vtable begins with a
 * function `poll<T, S>`, and even without types the debug data has that name, with T spelled out.
 */
#include "rust/runtimes/untyped.h"

#include "base/path.h"
#include "base/scan.h"
#include "module/enclosing_symbol.h"
#include "rust/machine_code.h"
#include "rust/names.h"
#include "rust/origin.h"
#include "rust/runtimes/task.h"
#include "rust/scopes.h"
#include "rust/search.h"

/* As both of rustc's manglings spell them. */
#define POLL_SYMBOL "5tokio7runtime4task3raw4poll"
#define HARNESS_SYMBOLS "5tokio7runtime4task7harness"

#define MOST_CALLS 3
#define NOT_FOUND 1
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

/* Whether its arguments are a task's: a future, and an Arc of its scheduler. A job has no such Arc.
 */
static bool names_task(struct st_slice function)
{
    return st_rust_mentions(function, ", alloc::sync::Arc<tokio::") &&
           future_of(function).length > 0;
}

static bool has_task_function(struct st_rust_index *index, const struct st_rust_unit *unit)
{
    ST_VEC_EACH (function, &unit->functions) {
        struct st_die die;
        if (st_rust_die(index, function->die, &die) &&
            st_slice_starts(st_die_name(&die), "poll<") && names_task(st_die_name(&die))) {
            return true;
        }
    }
    return false;
}

bool st_has_untyped_tasks(struct st_rust_index *index)
{
    for (size_t i = 0; !index->knows_untyped && i < index->unit_starts.count; i++) {
        const struct st_rust_unit *unit = &index->units[i];
        index->has_untyped_tasks =
            index->has_untyped_tasks ||
            (!unit->has_variables && !st_slice_starts(unit->directory, "/rustc/") &&
             has_task_function(index, unit));
    }
    index->knows_untyped = true;
    return index->has_untyped_tasks;
}

/* The code of the function that starts at an address, if its symbol has this in it; else empty. */
static struct st_address_range code_named(struct st_module *module, uint64_t elf_addr,
                                          const char *part)
{
    struct st_enclosing_symbol found;
    bool is_found = st_find_function_symbol(module, elf_addr, &found) && found.start == elf_addr &&
                    st_rust_mentions(found.name, part);
    return (struct st_address_range){elf_addr, elf_addr + (is_found ? found.size : 0)};
}

/*
 * With `debug = "line-tables-only"`, a function has a DIE only if another is inlined into it. So
 * this goes on to the methods of the task's harness that it calls, which have the same arguments.
 */
static st_die_ref find_named_poll(struct st_rust_index *index, struct st_machine_code *code,
                                  struct st_address_range function, unsigned depth)
{
    struct st_die die;
    if (function.start == function.end) {
        return ST_NO_DIE;
    }
    if (st_rust_function_at(index, function.start, &die) && names_task(st_die_name(&die))) {
        return st_rust_ref(&die);
    }

    ST_AUTO_FREE st_instructions instructions = {0};
    st_die_ref found = ST_NO_DIE;
    st_machine_code_decode(code, function, &instructions);
    for (size_t i = 0; !found && depth < MOST_CALLS && i < instructions.count; i++) {
        const struct st_instruction *at = &instructions.items[i];
        uint64_t target =
            at->is_through_slot ? st_machine_code_pointer(code, at->target) : at->target;
        if (at->flow != ST_FLOW_NEXT) {
            found = find_named_poll(index, code, code_named(index->module, target, HARNESS_SYMBOLS),
                                    depth + 1);
        }
    }
    return found;
}

/* The DIE that names the future of the tasks whose vtable begins with this function. */
static st_die_ref poll_at(struct st_rust_index *index, uint64_t elf_addr)
{
    uint64_t known = st_map_get(&index->untyped_polls, elf_addr);
    struct st_address_range function = code_named(index->module, elf_addr, POLL_SYMBOL);
    if (!known && function.end > function.start) {
        struct st_machine_code *code = st_machine_code_open(index->module);
        known = find_named_poll(index, code, function, 0) ?: NOT_FOUND;
        st_machine_code_close(code);
        st_must(st_map_put(&index->untyped_polls, elf_addr, known));
    }
    return known == NOT_FOUND ? ST_NO_DIE : known;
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
    if (!module || !st_has_untyped_tasks(module->index) || st_task_layout_of(reader, vtable)) {
        return ST_NO_DIE;
    }
    st_die_ref poll = poll_at(module->index, word_in(reader, vtable, 0) - module->bias);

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
    struct st_rust_search search = {index, path, DW_TAG_subprogram};
    while (st_rust_is_async_name(state) && st_rust_search_next(&search, body)) {
        if (!st_rust_is_async_name(st_die_name(body))) {
            continue;
        }
        st_buffer_clear(&name);
        st_rust_put_state_name(&name, st_rust_base_name(st_die_name(body)));
        if (st_slice_equal(st_buffer_slice(&name), state)) {
            return true;
        }
    }
    return false;
}

/* For a future whose function was not found. */
static const char *name_by_type(struct st_rust_index *index, struct st_slice future)
{
    struct st_slice name = st_rust_base_name(future);
    const char *brace = name.length ? memrchr(name.text, '{', name.length) : NULL;
    size_t head = brace ? (size_t)(brace - name.text) : name.length;
    struct st_slice last = {brace, name.length - head};
    if (head > 2 && st_slice_starts(last, "{async_fn_env#")) {
        name.length = head - 2;
    } else if (st_scan_literal(&last, "{async_block_env")) {
        return st_arena_format(&index->arena, "%.*s{async_block%.*s", (int)head, name.text,
                               (int)last.length, last.text);
    }
    return st_arena_string(&index->arena, name);
}

/* A unit's name is "ROOT.rs/@/CRATE.HASH-cgu.N". The program's own crate is linked first. */
static bool is_of_library(const struct st_rust_index *index, struct st_slice future)
{
    struct st_slice crate = st_scan_until(&future, ':');
    const struct st_rust_unit *own = NULL;
    for (size_t i = 0; i < index->unit_starts.count; i++) {
        const struct st_rust_unit *unit = &index->units[i];
        struct st_slice codegen_unit = st_base_name(unit->name);
        own = own || !unit->dwarf ? own : unit;
        if (own && st_slice_equal(st_scan_until(&codegen_unit, '.'), crate)) {
            return !st_slice_equal(unit->directory, own->directory);
        }
    }
    return true;
}

/* All of a task that its `poll` tells. It is kept in the index, by that function's DIE. */
static const struct st_untyped_task *describe(struct st_rust_index *index, st_die_ref poll)
{
    const struct st_untyped_task *known = st_map_get_pointer(&index->untyped_tasks, poll);
    struct st_die die;
    if (known || !st_rust_die(index, poll, &die)) {
        return known;
    }

    struct st_untyped_task task = {0};
    struct st_slice future = future_of(st_die_name(&die));
    if (find_body(index, future, &die)) {
        ST_CLEANUP(st_buffer_free) struct st_buffer state = {0};
        st_rust_put_state_name(&state, st_die_name(&die));
        task.name = st_rust_label(index, st_rust_ref(&die), st_buffer_slice(&state));
        task.is_library =
            st_rust_is_library(index, st_text_chars(st_rust_declared_at(index, &die).path));
    } else {
        task.name = name_by_type(index, future);
        task.is_library = is_of_library(index, future);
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
