/*
 * A poll calls the polls of what it awaits, so the chain is there among the executor's frames,
 * often inlined. The debug data says which frames are polls, and of what. The chain gets the same
 * frames as that of a suspended task (suspended.c), so that the two merge in a flame graph.
 */
#include "tools/async/profile/fold.h"

#include "base/path.h"
#include "profile_data/labels.h"
#include "rust/origin.h"
#include "rust/scopes.h"

#define NO_INDEX 1
#define KIND_BITS 2

/* A function of a stack, perhaps inlined. A location without a poll in it is only one. */
struct st_logical_frame {
    const struct symtrail_frame *source;
    const char *future; /* the name of the one that it polls, or NULL */
    uint32_t location;  /* in the old profile */
    uint32_t copy;      /* in the new one, plus one; or 0 */
    bool is_whole;      /* it stands for all of its location */
    bool is_users;
    bool is_runtime;
    bool runs_task;
};

struct st_frame_run {
    uint32_t first; /* outermost first */
    uint32_t count;
};

static const char *const runtime_names[] = {"tokio::runtime::", "async_executor::", "async_task::",
                                            "async_io::driver::", "embassy_executor::"};

/* An executor may itself run inside a future. What these poll is a task of its own. */
static const char *const task_runners[] = {"tokio::runtime::task::harness::",
                                           "async_task::raw::RawTask"};

static bool mentions_any(const char *name, const char *const *words, size_t count)
{
    for (size_t i = 0; name && i < count; i++) {
        const char *found = strstr(name, words[i]);
        if (found && found - name <= 1) { /* after a '<', at most */
            return true;
        }
    }
    return false;
}

static struct st_rust_index *index_of(struct st_rust_indexes *indexes, struct st_module *module)
{
    uint64_t known = st_map_get(&indexes->by_module, (uintptr_t)module);
    if (!known) {
        struct st_error err;
        struct st_rust_index *index = st_rust_index_open(module, ST_INDEX_TYPES, &err);
        if (index) {
            st_vec_add(&indexes->all, index);
        } else if (!indexes->problem.message[0]) {
            indexes->problem = err;
        }
        known = index ? (uintptr_t)index : NO_INDEX;
        st_must(st_map_put(&indexes->by_module, (uintptr_t)module, known));
    }
    return known == NO_INDEX ? NULL : (struct st_rust_index *)(uintptr_t)known;
}

void st_rust_indexes_free(struct st_rust_indexes *indexes)
{
    ST_VEC_EACH (index, &indexes->all) {
        st_rust_index_close(*index);
    }
    st_vec_free(&indexes->all);
    st_map_free(&indexes->by_module);
}

static struct st_logical_frame frame_of(const struct symtrail_frame *source, const char *symbol,
                                        const struct st_rust_index *index)
{
    const char *name = source->function ?: symbol;
    return (struct st_logical_frame){
        .source = source,
        .is_users = !st_rust_is_library(index, source->file),
        .is_runtime = mentions_any(name, runtime_names, ST_COUNT(runtime_names)),
        .runs_task = mentions_any(name, task_runners, ST_COUNT(task_runners)),
    };
}

/* Appends the frames of a location, outermost first. */
static void expand(struct st_stack_folder *folder, uint32_t number)
{
    const struct st_profile_location *location = &folder->from->locations.items[number];
    const struct symtrail_result *result = location->result;
    bool is_rust = false;
    size_t count = 0;
    for (const struct symtrail_frame *at = &result->frame; at; at = at->caller, count++) {
        is_rust |= st_slice_ends(st_slice_of(at->file), ".rs");
    }
    struct st_query query =
        is_rust ? folder->find(folder->context, location) : (struct st_query){0};
    struct st_rust_index *index = query.module ? index_of(folder->indexes, query.module) : NULL;
    struct st_rust_scope scope =
        index ? st_rust_scope_at(index, query.elf_addr) : (struct st_rust_scope){0};

    size_t first = folder->frames.count;
    st_must(st_vec_extend(&folder->frames, first + count));
    struct st_logical_frame *frames = folder->frames.items + first;
    struct st_logical_frame whole = {.location = number, .is_whole = true};
    bool has_poll = false;
    size_t level = count;
    for (const struct symtrail_frame *at = &result->frame; at; at = at->caller) {
        struct st_logical_frame *frame = &frames[--level];
        struct st_rust_type *future = scope.call_count == count ? scope.calls[level].future : NULL;
        *frame = frame_of(at, result->symbol, index);
        frame->location = number;
        if (future) {
            frame->future = st_rust_type_label(future);
            frame->is_users = !st_rust_is_library_future(future);
            has_poll = true;
        }
        whole.is_users |= frame->is_users && !whole.is_runtime;
        whole.is_runtime |= frame->is_runtime;
        whole.runs_task |= frame->runs_task;
    }

    if (!has_poll) {
        frames[0] = whole;
        folder->frames.count = first + 1;
    }
    folder->runs.items[number] =
        (struct st_frame_run){(uint32_t)first, (uint32_t)(folder->frames.count - first)};
}

/* Sets folder->stack, outermost first. */
static void list_frames(struct st_stack_folder *folder, uint32_t call)
{
    st_u32s *stack = &folder->stack;
    stack->count = 0;
    st_must(st_vec_extend(&folder->runs, folder->from->locations.count));
    ST_EACH_CALL (each, folder->from, call) {
        if (folder->runs.items[each->location].count == 0) {
            expand(folder, each->location);
        }
        struct st_frame_run run = folder->runs.items[each->location];
        for (uint32_t i = run.count; i-- > 0;) {
            st_vec_add(stack, run.first + i);
        }
    }

    for (size_t low = 0, high = stack->count; low + 1 < high; low++) {
        uint32_t moved = stack->items[low];
        stack->items[low] = stack->items[--high];
        stack->items[high] = moved;
    }
}

static struct st_logical_frame *frame_at(const struct st_stack_folder *folder, size_t depth)
{
    return &folder->frames.items[folder->stack.items[depth]];
}

static uint32_t add_plain_call(struct st_stack_folder *folder, uint32_t caller,
                               struct st_logical_frame *frame)
{
    const struct st_profile_location *location = &folder->from->locations.items[frame->location];
    if (!frame->copy && frame->is_whole) {
        frame->copy = st_profile_add_distinct_location(folder->to, location) + 1;
    } else if (!frame->copy) {
        const char *name = frame->source->function ?: location->result->symbol ?: "[unknown]";
        frame->copy = st_profile_add_named_location(folder->to, name, frame->source->file,
                                                    frame->source->line) +
                      1;
    }
    return st_profile_add_call(folder->to, caller, frame->copy - 1);
}

uint32_t st_add_future_call(struct st_profile *profile, uint32_t caller, const char *name,
                            const char *file, uint32_t line, bool awaits)
{
    uint32_t call = st_profile_add_call(profile, caller,
                                        st_profile_add_named_location(profile, name, file, line));
    if (!awaits || !file || !line) {
        return call;
    }

    ST_CLEANUP(st_buffer_free) struct st_buffer label = {0};
    st_put_format(&label, ST_AWAIT_PREFIX "%s:%u", st_base_name(st_slice_of(file)).text, line);
    return st_profile_add_call(
        profile, call,
        st_profile_add_named_location(profile, st_must(st_buffer_string(&label)), file, line));
}

/* The depths of the outermost future of the innermost task, and of its innermost one. */
static bool find_chain(const struct st_stack_folder *folder, size_t *root, size_t *last)
{
    bool has_chain = false;
    for (size_t depth = folder->stack.count; depth-- > 0;) {
        const struct st_logical_frame *frame = frame_at(folder, depth);
        if (frame->future) {
            *last = has_chain ? *last : depth;
            *root = depth;
            has_chain = true;
        } else if (has_chain && frame->runs_task) {
            break;
        }
    }
    return has_chain;
}

/* Between its futures, only the user's own calls stay. What the innermost one calls stays whole. */
static uint32_t add_chain(struct st_stack_folder *folder, size_t root, size_t last)
{
    uint32_t call = 0;
    bool is_below_library = false;
    for (size_t depth = root; depth < folder->stack.count; depth++) {
        struct st_logical_frame *frame = frame_at(folder, depth);
        if (!frame->future) {
            call = depth > last || frame->is_users ? add_plain_call(folder, call, frame) : call;
            continue;
        }
        if (frame->is_users || !is_below_library || depth == last) {
            call = st_add_future_call(folder->to, call, frame->future, frame->source->file,
                                      frame->source->line, frame->is_users && depth < last);
        }
        is_below_library = !frame->is_users;
    }
    return call;
}

/* Whether a runtime has called all that runs, and none of that is the user's. */
static bool is_executor(const struct st_stack_folder *folder)
{
    bool has_runtime = false;
    for (size_t depth = 0; depth < folder->stack.count; depth++) {
        const struct st_logical_frame *frame = frame_at(folder, depth);
        if (has_runtime && frame->is_users) {
            return false;
        }
        has_runtime |= frame->is_runtime;
    }
    return has_runtime;
}

static struct st_folded_stack fold(struct st_stack_folder *folder, uint32_t call)
{
    size_t root = 0;
    size_t last = 0;
    list_frames(folder, call);
    if (find_chain(folder, &root, &last)) {
        return (struct st_folded_stack){add_chain(folder, root, last), ST_STACK_TASK};
    }

    /* Without an index, a task cannot be told from its executor. */
    if (folder->indexes->all.count > 0 && is_executor(folder)) {
        uint32_t location = st_profile_add_named_location(folder->to, "[executor]", NULL, 0);
        return (struct st_folded_stack){st_profile_add_call(folder->to, 0, location),
                                        ST_STACK_EXECUTOR};
    }

    struct st_folded_stack plain = {0, ST_STACK_PLAIN};
    for (size_t depth = 0; depth < folder->stack.count; depth++) {
        plain.call = add_plain_call(folder, plain.call, frame_at(folder, depth));
    }
    return plain;
}

struct st_folded_stack st_fold_stack(struct st_stack_folder *folder, uint32_t call)
{
    uint64_t known = st_map_get(&folder->folded, call);
    if (!known) {
        struct st_folded_stack stack = fold(folder, call);
        known = (uint64_t)stack.call << KIND_BITS | (stack.kind + 1);
        st_must(st_map_put(&folder->folded, call, known));
    }
    return (struct st_folded_stack){(uint32_t)(known >> KIND_BITS),
                                    (enum st_stack_kind)(known % (1 << KIND_BITS) - 1)};
}

void st_stack_folder_free(struct st_stack_folder *folder)
{
    st_vec_free(&folder->frames);
    st_vec_free(&folder->runs);
    st_vec_free(&folder->stack);
    st_map_free(&folder->folded);
}
