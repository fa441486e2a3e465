#include "tools/async/gdb/backtrace.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/path.h"
#include "io/json.h"
#include "rust/names.h"
#include "rust/origin.h"
#include "rust/scopes.h"
#include "tools/async/output/labels.h"

#define MOST_FRAMES 4096

typedef ST_VEC(const struct st_async_node *) node_list;

static bool is_same(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* The nodes that are on a stack, in the tree's order. Two processes may have equal stacks. */
static void list_running(const struct st_async_tree *tree, const char *place, node_list *out)
{
    ST_AUTO_FREE ST_VEC(const char *) places = {0}; /* by depth */
    ST_VEC_EACH (node, &tree->nodes) {
        places.count = st_min(node->depth, places.count);
        const char *above = places.count > 0 ? *st_vec_last(&places) : NULL;
        st_vec_add(&places, node->place ? node->place : above);
        if (node->frame_pc && (!place || is_same(place, *st_vec_last(&places)))) {
            st_vec_add(out, node);
        }
    }
}

/* NULL unless just one fits. It is taken from the list. */
static const struct st_async_node *take_node(node_list *running,
                                             const struct st_backtrace_frame *frame, uint64_t sp)
{
    const struct st_async_node **found = NULL;
    ST_VEC_EACH (entry, running) {
        const struct st_async_node *node = *entry;
        if (!node || node->frame_pc != frame->pc || node->frame_sp != sp ||
            node->line != frame->line || !is_same(node->file, frame->file)) {
            continue;
        }
        if (found && node->depth <= (*found)->depth) {
            return NULL;
        }
        found = entry; /* of calls that are inlined on one line, the innermost comes first */
    }

    const struct st_async_node *node = found ? *found : NULL;
    if (found) {
        *found = NULL;
    }
    return node;
}

static const char *name_of(struct st_async_tree *tree, const char *function, uint64_t pc)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer name = {0};
    if (function) {
        st_rust_put_plain(&name, st_slice_of(function));
    } else {
        st_put_address(&name, pc);
    }
    return st_async_tree_take(tree, &name);
}

/* One machine frame has a logical one for each call that is inlined there. */
static void add_calls(st_backtrace_frames *frames, struct st_async_tree *tree, node_list *running,
                      const struct st_unwind_target *view, const struct st_frame *machine)
{
    uint64_t lookup_pc = st_frame_lookup_pc(machine);
    struct st_code_range code;
    struct symtrail_result result;
    if (!view->find_code(view->context, lookup_pc, &code) || !code.module ||
        !st_rust_lines_at(code.module, lookup_pc - code.bias, &result)) {
        result = (struct symtrail_result){0};
    }

    for (const struct symtrail_frame *call = &result.frame; call; call = call->caller) {
        struct st_backtrace_frame frame = {
            .file = call->file,
            .line = call->line,
            .pc = machine->registers.pc,
        };
        frame.node = take_node(running, &frame, machine->registers.values[view->arch->sp]);
        frame.name = frame.node ? frame.node->name
                                : name_of(tree, call->function ?: result.symbol, frame.pc);
        frame.is_library = frame.node ? frame.node->is_library
                                      : st_slice_ends(st_slice_of(call->file ?: ""), ".rs") &&
                                            st_rust_is_library(NULL, call->file);
        st_vec_add(frames, frame);
    }
}

void st_backtrace_add_stack(st_backtrace_frames *frames, struct st_async_tree *tree,
                            const struct st_physical_stack *stack)
{
    ST_AUTO_FREE node_list running = {0};
    size_t first = frames->count;
    struct st_walk walk;
    if (!st_register_is_known(stack->registers, stack->view->arch->sp)) {
        return;
    }

    list_running(tree, stack->place, &running);
    st_walk_start(&walk, stack->view, stack->registers);
    while (frames->count - first < MOST_FRAMES && st_walk_next(&walk)) {
        /* A new thread returns to the start of its entry function, which has made no call. */
        bool is_made_up = walk.frame_count > 1 && walk.stop.reason == ST_STOP_OUTERMOST &&
                          walk.frame.is_interrupted && walk.frame.found_by != ST_BY_SIGNAL;
        if (!is_made_up) {
            add_calls(frames, tree, &running, stack->view, &walk.frame);
        }
    }
    for (size_t i = first; first > 0 && i < frames->count; i++) {
        frames->items[i].place =
            stack->place ? st_async_tree_format(tree, "%s", stack->place) : "user";
    }
}

static const struct st_async_node *parent_of(const struct st_async_node *node)
{
    uint32_t depth = node->depth;
    while (depth > 0 && node->depth >= depth) {
        node--;
    }
    return depth > 0 ? node : NULL;
}

static const struct st_async_node *driver_of(const st_backtrace_frames *frames,
                                             const struct st_async_tree *tree, const char *place)
{
    for (size_t i = frames->count; i-- > 0;) {
        const struct st_async_node *node = frames->items[i].node;
        if (node && node->place) {
            return parent_of(node);
        }
    }

    const struct st_async_node *driver = NULL;
    ST_VEC_EACH (node, &tree->nodes) {
        if (is_same(node->place, place)) {
            if (driver && driver != parent_of(node)) {
                return NULL;
            }
            driver = parent_of(node);
        }
    }
    return driver;
}

void st_backtrace_add_drivers(st_backtrace_frames *frames, const struct st_async_tree *tree,
                              const char *place)
{
    for (const struct st_async_node *node = driver_of(frames, tree, place); node;
         node = parent_of(node)) {
        struct st_backtrace_frame frame = {
            .name = node->name,
            .file = node->file,
            .line = node->line,
            .place = "kernel",
            .is_library = node->is_library,
            .node = node,
        };
        st_vec_add(frames, frame);
    }
}

static bool is_async(const struct st_backtrace_frame *frame)
{
    return frame->node && frame->node->kind == ST_NODE_ASYNC;
}

static void put_json(const st_backtrace_frames *frames, struct st_buffer *out)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_array(&json, "frames");
    ST_VEC_EACH (frame, frames) {
        uint64_t cid = is_async(frame) ? frame->node->cid : 0;
        st_json_object(&json, NULL);
        st_json_string(&json, "name", frame->name);
        st_json_word(&json, "kind", is_async(frame) ? "async" : "sync");
        st_json_number_or_null(&json, "cid", cid, cid != 0);
        st_json_string(&json, "file", frame->file);
        st_json_number_or_null(&json, "line", frame->line, frame->line != 0);
        st_json_bool(&json, "library", frame->is_library);
        st_json_string_if_known(&json, "place", frame->place);
        if (frame->pc) {
            st_json_address(&json, "pc", frame->pc);
        }
        if (frame->node && frame->node->local_count > 0) {
            st_async_put_locals_json(&json, frame->node);
        }
        st_json_end_object(&json);
    }
    st_json_end_array(&json);
    st_json_end_object(&json);
    st_json_end_line(&json);
}

static void put_line(const struct st_backtrace_frame *frame, struct st_slice folder,
                     struct st_buffer *line)
{
    if (is_async(frame) && frame->node->cid) {
        st_put_format(line, "[async CID:%" PRIu64 "] ", frame->node->cid);
    } else if (is_async(frame)) {
        st_put(line, "[async] ");
    }
    st_put(line, frame->name);
    if (frame->file) {
        st_put(line, "  at ");
        st_async_put_location(line, frame->file, frame->line, folder);
    }
}

static void put_text(const st_backtrace_frames *frames, struct st_buffer *out)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer line = {0};
    struct st_path folder;
    bool has_folder = getcwd(folder.text, sizeof folder.text);
    ST_VEC_EACH (frame, frames) {
        if (frame->place && (frame == frames->items || !frame[-1].place)) {
            st_put(out, "    [");
            st_put_printable(out, st_slice_of(frame->place));
            st_put(out, "]\n");
        }

        st_buffer_clear(&line);
        put_line(frame, st_slice_of(has_folder ? folder.text : ""), &line);
        st_put_format(out, "#%-2td ", frame - frames->items);
        st_put_printable(out, st_buffer_slice(&line));
        st_put_char(out, '\n');

        for (size_t i = 0; frame->node && i < frame->node->local_count; i++) {
            st_buffer_clear(&line);
            st_put_format(&line, "        %s = %s", frame->node->locals[i].name,
                          frame->node->locals[i].value);
            st_put_printable(out, st_buffer_slice(&line));
            st_put_char(out, '\n');
        }
    }
}

void st_backtrace_put(const st_backtrace_frames *frames, bool as_json, struct st_buffer *out)
{
    (as_json ? put_json : put_text)(frames, out);
}
