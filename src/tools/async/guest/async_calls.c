#include "tools/async/guest/async_calls.h"

#define MOST_PARTS 64 /* of a leaf, that are looked at */

static void add_numbers(struct st_value_reader *reader, struct st_rust_value future,
                        struct st_async_call call, st_async_calls *calls)
{
    ST_AUTO_FREE st_rust_values parts = {0};
    unsigned word_size = future.type->index->word_size;
    st_value_parts(reader, future, &(struct st_parts_request){ST_REACHES_ALL, 1, &parts});
    ST_VEC_EACH (part, &parts) {
        struct st_translation translation;
        bool is_number =
            part->type->kind == ST_RUST_UNSIGNED || part->type->kind == ST_RUST_POINTER;
        if (is_number && part->type->size == word_size &&
            st_cached_read(&reader->memory, part->addr, word_size, &call.user_addr) &&
            st_view_translate(&call.space->view, call.user_addr, &translation) &&
            translation.is_writable) {
            st_vec_add(calls, call);
        }
    }
}

/* The processes of one program use the same addresses. */
static bool has_twin(const struct st_guest *guest, const struct st_guest_space *space)
{
    ST_VEC_EACH (other, &guest->users) {
        if (*other != space && (*other)->named_after == space->named_after) {
            return true;
        }
    }
    return false;
}

/* A task that a hart has in hand is in no list, so it may not tell its process. */
static void add_root(const struct st_guest *guest, struct st_process_search *search,
                     struct st_rust_value future, const struct st_scanned_task *task, size_t root,
                     st_async_calls *calls)
{
    struct st_rust_value both[] = {future, task ? task->owner : future};
    struct st_user_thread thread;
    bool has_tables = st_find_user_thread(search, &(st_rust_values){both, 2, 2}, 0, &thread);
    ST_VEC_EACH (space, &guest->users) {
        if (has_tables ? *space == thread.space : (*space)->name && !has_twin(guest, *space)) {
            add_numbers(st_process_search_reader(search), future,
                        (struct st_async_call){root, *space}, calls);
        }
    }
}

void st_list_async_calls(const struct st_guest *guest, const struct st_kernel_data *data,
                         const st_kernel_tasks *tasks, const struct st_async_tree *tree,
                         st_async_calls *calls)
{
    ST_CLEANUP(st_map_free) struct st_map drivers = {0}; /* by index */
    ST_CLEANUP(st_map_free) struct st_map scanned = {0}; /* by address */
    ST_VEC_EACH (task, tasks) {
        st_must(task->node == ST_NO_NODE || !task->user.frame.addr ||
                st_map_put(&drivers, task->root, 1));
    }
    ST_VEC_EACH (task, &data->scan.tasks) {
        st_must(st_map_put(&scanned, task->future.addr, (uintptr_t)task));
    }

    /* A future on a thread's stack has that thread, and its process hangs under it. */
    bool may_have_calls = data->search && guest->users.count > 0 && data->scan.contexts.count == 0;
    for (size_t i = 0; may_have_calls && i < tree->nodes.count; i = st_async_subtree_end(tree, i)) {
        const struct st_async_node *root = &tree->nodes.items[i];
        if (!root->type || !root->runtime_addr || st_map_get(&drivers, i)) {
            continue;
        }
        const struct st_rust_target *kernel = &st_process_search_reader(data->search)->target;
        struct st_rust_value future = {st_rust_type_in(kernel, root->type), root->runtime_addr};
        if (future.type) {
            add_root(guest, data->search, future, st_map_get_pointer(&scanned, future.addr), i,
                     calls);
        }
    }
}

/* Whether the address is in the value, or in what its boxes hold. */
static bool owns(struct st_value_reader *reader, struct st_rust_value value, uint64_t runtime_addr)
{
    ST_AUTO_FREE st_rust_values parts = {0};
    st_vec_add(&parts, value);
    for (size_t i = 0; i < parts.count && i < MOST_PARTS; i++) {
        struct st_rust_value part = parts.items[i];
        if (runtime_addr - part.addr < part.type->size) {
            return true;
        }
        bool is_pointer = part.type->kind >= ST_RUST_POINTER && part.type->kind <= ST_RUST_DYN;
        if (is_pointer ? part.type->access == ST_RUST_BOXED : part.type->role < ST_RUST_VEC) {
            st_value_parts(reader, part, &(struct st_parts_request){ST_REACHES_ALL, 1, &parts});
        }
    }
    return false;
}

/* Its `future` has no type unless there is exactly one. */
static struct st_new_parent find_owner(struct st_value_reader *reader,
                                       const struct st_async_tree *tree, size_t first,
                                       uint64_t runtime_addr)
{
    struct st_new_parent owner = {0};
    const char *place = NULL;
    for (size_t i = first; i < tree->nodes.count; i++) {
        const struct st_async_node *node = &tree->nodes.items[i];
        place = node->depth == 0 ? node->place : place;
        bool is_leaf = node->type && node->runtime_addr && node->state <= ST_STATE_RUNNING &&
                       (i + 1 == tree->nodes.count || node[1].depth <= node->depth ||
                        node[1].kind == ST_NODE_SYNC);
        struct st_rust_value leaf = {is_leaf ? st_rust_type_in(&reader->target, node->type) : NULL,
                                     node->runtime_addr};
        if (!leaf.type || leaf.type->kind == ST_RUST_COROUTINE ||
            !owns(reader, leaf, runtime_addr)) {
            continue;
        }
        if (owner.future.type) {
            return (struct st_new_parent){0};
        }
        owner = (struct st_new_parent){.future = st_future_of(node), .within = place};
    }
    return owner;
}

void st_link_async_calls(const st_async_calls *calls, const struct st_guest_space *space,
                         struct st_rust_target user, struct st_async_tree *tree, size_t first,
                         st_new_parents *parents)
{
    struct st_value_reader reader;
    size_t linked = ST_NO_NODE;
    st_value_reader_init(&reader, user);
    ST_VEC_EACH (call, calls) {
        if (call->space != space || call->root == linked) {
            continue;
        }
        struct st_new_parent parent = find_owner(&reader, tree, first, call->user_addr);
        if (parent.future.type) {
            struct st_async_node *root = &tree->nodes.items[call->root];
            parent.place = st_async_tree_format(tree, "%s", root->place ? root->place : "kernel");
            root->place = parent.place;
            linked = call->root;
            st_vec_add(parents, parent);
        }
    }
    st_value_reader_free(&reader);
}
