/* From the linked nodes to the tree's array, with names and locals. */
#include "base/scan.h"
#include "base/sort.h"
#include "rust/format.h"
#include "rust/names.h"
#include "tools/async/snapshot/state.h"

struct node_links {
    uint32_t first_child; /* each is an index plus one */
    uint32_t next_sibling;
};

typedef ST_VEC(struct st_async_local) local_list;

static void add_local(struct st_snapshot *self, local_list *locals, struct st_slice name,
                      struct st_rust_value value)
{
    bool is_internal =
        name.length == 0 || st_slice_starts(name, "__") || st_slice_is(name, "_task_context");
    if (is_internal) {
        return;
    }
    st_scan_literal(&name, "_ref__"); /* a capture by reference */
    struct st_async_local local = {
        .name = st_arena_string(&self->tree->arena, name),
        .type = st_rust_full_name(value.type),
    };
    st_put_rust_value(&self->text, &self->reader, value);
    local.value = st_snapshot_text(self);
    st_vec_add(locals, local);
}

static bool is_shadowed(const struct st_frame_variable *variable, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (st_slice_equal(variable[i].name, variable->name)) {
            return true;
        }
    }
    return false;
}

static void add_locals(struct st_snapshot *self, const struct st_snapshot_node *node,
                       struct st_async_node *out)
{
    ST_AUTO_FREE local_list locals = {0};
    const struct st_async_frame *frame =
        node->frame == ST_NONE || node->variant ? NULL : &self->frames.items[node->frame];
    for (size_t i = 0; frame && i < frame->variable_count; i++) {
        const struct st_frame_variable *variable =
            &self->variables.items[frame->first_variable + i];
        if (variable->is_whole && !is_shadowed(variable, frame->variable_count - i)) {
            add_local(self, &locals, variable->name, variable->value);
        }
    }
    for (size_t i = 0; !frame && node->variant && i < node->variant->members.count; i++) {
        const struct st_rust_member *member = &node->variant->members.items[i];
        if (!member->is_moved && node->state != ST_STATE_RETURNED &&
            node->state != ST_STATE_PANICKED) {
            add_local(self, &locals, member->name,
                      (struct st_rust_value){member->type, node->value.addr + member->offset});
        }
    }

    if (locals.count > 0) {
        out->locals = st_must(
            st_arena_copy(&self->tree->arena, locals.items, locals.count * sizeof *locals.items));
        out->local_count = (uint16_t)st_min(locals.count, UINT16_MAX);
    }
}

static void describe_call(struct st_snapshot *self, const struct st_async_frame *frame,
                          struct st_async_node *out)
{
    if (frame->name) {
        st_rust_put_plain(&self->text, st_slice_of(frame->name));
    } else {
        st_put_address(&self->text,
                       self->machine_frames.items[frame->machine_frame].frame.registers.pc);
    }
    out->kind = ST_NODE_SYNC;
    out->name = st_snapshot_text(self);
    out->type = frame->name;
    out->is_library = !frame->is_users;
}

/* For an .await that a macro has written, the compiler may give only the macro's line. */
static void note_macro(struct st_snapshot *self, const struct st_rust_type *type,
                       struct st_async_node *out)
{
    if (type && type->variant_count > ST_COROUTINE_RETURNED) {
        const struct st_declaration *head = &type->variants[ST_COROUTINE_UNRESUMED].place;
        out->note = st_async_tree_format(self->tree, "in a macro, within %s:%u-%u",
                                         st_text_chars(head->path), head->line,
                                         type->variants[ST_COROUTINE_RETURNED].place.line);
    }
}

static void describe(struct st_snapshot *self, const struct st_snapshot_node *node,
                     struct st_async_node *out)
{
    const struct st_async_frame *frame =
        node->frame == ST_NONE ? NULL : &self->frames.items[node->frame];
    out->edge = node->edge;
    out->state = node->state;
    out->note = node->note;
    out->polls = ST_POLLS_UNKNOWN;
    if (node->value.type) {
        out->name = st_rust_type_label(node->value.type);
        out->type = st_rust_full_name(node->value.type);
        out->is_library = node->value.type->is_library;
        out->runtime_addr = node->value.addr;
    } else if (frame) {
        describe_call(self, frame, out);
    }

    if (frame && self->input->unwind.arch) {
        const struct st_registers *registers = &st_machine_frame_of(self, frame)->frame.registers;
        out->frame_pc = registers->pc;
        out->frame_sp = registers->values[self->input->unwind.arch->sp];
    }
    if (frame && frame->future && node->value.type &&
        !st_same_type(frame->future, node->value.type)) {
        out->note = "the optimizer has merged its poll with an equal one";
    } else if (frame && (frame->line || !node->variant)) {
        out->file = frame->file;
        out->line = frame->line;
    } else if (node->variant) {
        out->file = st_text_chars(node->variant->place.path);
        out->line = node->variant->place.line;
    } else if (self->input->wants_frames_only && node->value.type) {
        out->file = st_rust_poll_file(node->value.type); /* a profile tells libraries by it */
    }
    if (!out->note && !frame && node->variant && node->variant->is_in_macro && !out->is_library) {
        note_macro(self, node->value.type, out);
    }
    if (node->fault || node->is_reference) {
        out->note = node->fault ? st_fault_text(node->fault)
                                : "it is shared, and shown in full under another clone";
    }
    if (self->input->wants_locals && !node->is_reference) {
        add_locals(self, node, out);
    }
}

/* Those on threads come first. */
static int compare_roots(const void *left, const void *right)
{
    const struct st_snapshot_root *a = left;
    const struct st_snapshot_root *b = right;
    int order = st_compare(a->thread, b->thread) ?: st_compare(a->order, b->order);
    return order ?: st_compare(a->node, b->node);
}

static void add_tree(struct st_snapshot *self, const struct node_links *links,
                     const struct st_snapshot_root *root)
{
    struct st_async_tree *tree = self->tree;
    uint32_t depth = 0;
    for (uint32_t at = root->node;;) {
        struct st_async_node *out = &tree->nodes.items[tree->nodes.count++];
        *out = (struct st_async_node){.depth = depth};
        if (depth == 0 && root->thread != ST_NONE) {
            out->place = self->input->threads[root->thread].place;
        }
        describe(self, &self->nodes.items[at], out);
        out->wait = self->waits.count ? self->waits.items[at] : NULL;
        if (depth == 0) {
            out->task_state = root->task_state;
            out->task_id = root->task_id;
        }
        if (links[at].first_child) {
            at = links[at].first_child - 1;
            depth++;
            continue;
        }
        for (; depth > 0 && !links[at].next_sibling; depth--) {
            at = self->nodes.items[at].parent;
        }
        if (depth == 0) {
            return;
        }
        at = links[at].next_sibling - 1;
    }
}

void st_write_tree(struct st_snapshot *self)
{
    ST_AUTO_FREE struct node_links *links = st_xnew_array(struct node_links, self->nodes.count);
    st_must(st_vec_reserve(&self->tree->nodes, self->nodes.count));
    for (size_t i = self->links.count; i-- > 0;) {
        struct node_links *parent = &links[st_sort_key(self->links.items[i])];
        uint32_t child = st_sort_payload(self->links.items[i]);
        links[child].next_sibling = parent->first_child;
        parent->first_child = child + 1;
    }

    st_vec_sort(&self->roots, compare_roots);
    ST_VEC_EACH (root, &self->roots) {
        if (self->nodes.items[root->node].parent == ST_NONE) {
            add_tree(self, links, root);
        }
    }
}
