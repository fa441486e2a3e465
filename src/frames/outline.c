#include "frames/outline.h"

#include "base/sort.h"

#define DEEPEST_SCOPE 64

void st_outlines_free(struct st_outlines *outlines)
{
    ST_VEC_EACH (outline, &outlines->all) {
        st_vec_free(&(*outline)->code);
        st_vec_free(&(*outline)->scopes);
        free(*outline);
    }
    st_vec_free(&outlines->all);
    st_map_free(&outlines->by_unit);
}

static size_t position_of(const struct st_die_walk *walk)
{
    return (size_t)(walk->in.at - walk->die.unit->bytes.at);
}

/* A linker moves the code that it discards to address 0, or out of all code. */
static void list_code(struct st_rust_index *index, const struct st_die *die, struct st_outline *out)
{
    if (die->abbrev->tag != DW_TAG_subprogram || !st_abbrev_has_code(die->abbrev)) {
        return;
    }
    const st_address_ranges *ranges = st_rust_ranges(index, die);
    ST_VEC_EACH (range, ranges) {
        uint32_t unused;
        if (range->start > 0 &&
            st_layout_find(&index->module->code.layout, range->start, &unused)) {
            st_vec_add(&out->code, (struct st_outlined_code){*range, *die});
        }
    }
}

static void list_outer_dies(struct st_rust_index *index, const struct st_die *root,
                            struct st_outline *out)
{
    uint32_t open = 0;
    size_t open_count = 0;
    struct st_die_walk walk;
    st_die_walk_begin(&walk, root);
    while (st_die_walk_next(&walk)) {
        for (; open_count >= walk.depth; open_count--) {
            out->scopes.items[open - 1].end = walk.die.attributes_at;
            open = out->scopes.items[open - 1].parent;
        }
        list_code(index, &walk.die, out);
        out->has_types = out->has_types || st_die_value(&walk.die, DW_AT_type).form;
        if (!walk.die.abbrev->has_children) {
            continue;
        }

        st_vec_add(&out->scopes, (struct st_outlined_scope){walk.die, SIZE_MAX, open});
        if (walk.die.abbrev->tag == DW_TAG_namespace && open_count < DEEPEST_SCOPE) {
            open = (uint32_t)out->scopes.count;
            open_count++;
        } else {
            st_die_walk_skip_children(&walk);
            st_vec_last(&out->scopes)->end = position_of(&walk);
        }
    }
    st_vec_sort_by(&out->code, range.start);
}

struct st_outline *st_outline_of(struct st_outlines *outlines, const struct st_unit *unit)
{
    struct st_outline *outline = st_map_get_pointer(&outlines->by_unit, (uintptr_t)unit);
    if (outline) {
        return outline;
    }

    outline = st_xnew(struct st_outline);
    outline->unit = unit;
    st_vec_add(&outlines->all, outline);
    st_must(st_map_put(&outlines->by_unit, (uintptr_t)unit, (uintptr_t)outline));

    struct st_die root;
    if (st_die_at(unit, unit->root_at, &root)) {
        outline->is_from_gcc = st_slice_starts(st_rust_own_string(&root, DW_AT_producer), "GNU ");
        list_outer_dies(outlines->index, &root, outline);
    }
    return outline;
}

static void list_all_code(struct st_rust_index *index, struct st_outline *outline)
{
    struct st_die root;
    struct st_die_walk walk;
    outline->is_thorough = true;
    if (!st_die_at(outline->unit, outline->unit->root_at, &root)) {
        return;
    }

    outline->code.count = 0;
    for (st_die_walk_begin(&walk, &root); st_die_walk_next(&walk);) {
        list_code(index, &walk.die, outline);
    }
    st_vec_sort_by(&outline->code, range.start);
}

/* Functions that a linker has folded into one have the same start, and neither is sure. */
static const struct st_outlined_code *code_at(const struct st_outline *outline, uint64_t elf_addr,
                                              bool *is_shared)
{
    const struct st_outlined_code *code = outline->code.items;
    size_t past = ST_PARTITION_POINT(i, outline->code.count, code[i].range.start <= elf_addr);
    if (past == 0 || elf_addr >= code[past - 1].range.end) {
        return NULL;
    }
    *is_shared = past > 1 && code[past - 2].range.start == code[past - 1].range.start;
    return &code[past - 1];
}

bool st_outline_find_function(struct st_outlines *outlines, const struct st_unit *unit,
                              uint64_t elf_addr, struct st_die *function)
{
    struct st_outline *outline = st_outline_of(outlines, unit);
    bool is_shared = false;
    const struct st_outlined_code *code = code_at(outline, elf_addr, &is_shared);
    if (!code && !outline->is_thorough) {
        list_all_code(outlines->index, outline);
        code = code_at(outline, elf_addr, &is_shared);
    }

    if (code) {
        *function = code->function;
    }
    return code && !is_shared;
}

static void put_scope(struct st_buffer *out, const struct st_die *scope)
{
    struct st_slice name = st_die_name(scope);
    uint16_t tag = scope->abbrev->tag;
    if (tag == DW_TAG_namespace && name.length == 0) {
        st_put(out, "(anonymous namespace)::");
    } else if (tag != DW_TAG_subprogram && name.length > 0) {
        st_put_bytes(out, name.text, name.length);
        st_put(out, "::");
    }
}

static void put_outer_scopes(struct st_buffer *out, const struct st_outline *outline,
                             uint32_t place)
{
    if (place > 0) {
        put_outer_scopes(out, outline, outline->scopes.items[place - 1].parent);
        put_scope(out, &outline->scopes.items[place - 1].die);
    }
}

/* Moves *scope to that child of its own which has the DIE below it. False if the DIE is a child. */
static bool step_towards(struct st_die *scope, const struct st_die *die)
{
    struct st_die_walk walk;
    st_die_walk_begin(&walk, scope);
    while (st_die_walk_next(&walk) && walk.die.attributes_at < die->attributes_at) {
        *scope = walk.die;
        st_die_walk_skip_children(&walk);
        if (position_of(&walk) > die->attributes_at) {
            return true;
        }
    }
    return false;
}

void st_put_scopes_around(struct st_buffer *out, struct st_outlines *outlines,
                          const struct st_die *die)
{
    const struct st_outline *outline = st_outline_of(outlines, die->unit);
    const struct st_outlined_scope *scopes = outline->scopes.items;
    size_t at = die->attributes_at;
    size_t place = ST_PARTITION_POINT(i, outline->scopes.count, scopes[i].die.attributes_at < at);
    while (place > 0 && at >= scopes[place - 1].end) {
        place = scopes[place - 1].parent;
    }
    put_outer_scopes(out, outline, (uint32_t)place);
    if (place == 0 || scopes[place - 1].die.abbrev->tag == DW_TAG_namespace) {
        return;
    }

    struct st_die scope = scopes[place - 1].die;
    for (int depth = 0; depth < DEEPEST_SCOPE && step_towards(&scope, die); depth++) {
        put_scope(out, &scope);
    }
}
