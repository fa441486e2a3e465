#include "async/snapshot.h"

#include "base/text.h"

struct copier {
    struct st_arena *arena;
    struct st_map copies;
    bool ok;
};

static void copy_text(struct copier *self, const char **text)
{
    if (!*text) {
        return;
    }
    const char *copy = st_map_get_pointer(&self->copies, (uintptr_t)*text);
    if (!copy) {
        copy = st_text_new(self->arena, st_text_slice(*text));
        self->ok = self->ok && copy && st_map_put(&self->copies, (uintptr_t)*text, (uintptr_t)copy);
    }
    *text = copy;
}

static void copy_node(struct copier *self, struct st_async_node *node)
{
    const char **texts[] = {&node->name, &node->type, &node->file, &node->place, &node->note};
    for (size_t i = 0; i < ST_COUNT(texts); i++) {
        copy_text(self, texts[i]);
    }
    if (node->local_count == 0) {
        return;
    }

    struct st_async_local *locals =
        st_arena_copy(self->arena, node->locals, node->local_count * sizeof *locals);
    self->ok = self->ok && locals;
    node->locals = locals;
    node->local_count = locals ? node->local_count : 0;
    for (size_t i = 0; i < node->local_count; i++) {
        copy_text(self, &locals[i].name);
        copy_text(self, &locals[i].type);
        copy_text(self, &locals[i].value);
    }
}

bool st_async_tree_graft(struct st_async_tree *tree, size_t parent,
                         const struct st_async_tree *other)
{
    size_t count = other->nodes.count;
    if (!st_vec_reserve(&tree->nodes, count) ||
        !st_vec_reserve(&tree->findings, other->findings.count)) {
        return false;
    }
    bool has_parent = parent < tree->nodes.count;
    size_t at = has_parent ? st_async_subtree_end(tree, parent) : tree->nodes.count;
    struct st_async_node *added = tree->nodes.items + at;
    memmove(added + count, added, (tree->nodes.count - at) * sizeof *added);
    tree->nodes.count += count;

    struct copier copier = {&tree->arena, .ok = true};
    for (size_t i = 0; i < count; i++) {
        added[i] = other->nodes.items[i];
        if (has_parent) {
            added[i].edge = added[i].depth == 0 ? ST_EDGE_CALL : added[i].edge;
            added[i].depth += tree->nodes.items[parent].depth + 1;
        }
        copy_node(&copier, &added[i]);
    }
    ST_VEC_EACH (finding, &other->findings) {
        tree->findings.items[tree->findings.count++] = *finding;
        copy_text(&copier, st_vec_last(&tree->findings));
    }
    st_map_free(&copier.copies);
    return copier.ok;
}
