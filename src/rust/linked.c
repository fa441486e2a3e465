#include "rust/linked.h"

#include "rust/search.h"

struct method_copies {
    size_t discarded;
    size_t inlined;
    size_t kept;
};

static bool is_out_of_line(const struct st_die *function)
{
    return function->abbrev->slots & ST_HAS(ST_SLOT_LOW_PC);
}

static bool is_discarded(struct st_rust_index *index, const struct st_die *function)
{
    const st_address_ranges *ranges = st_rust_ranges(index, function);
    uint32_t unused;
    return ranges->count == 0 || ranges->items[0].start == 0 ||
           !st_layout_find(&index->module->code.layout, ranges->items[0].start, &unused);
}

/* A method is declared in its type, and defined at the top of the same unit. */
static void count_copies(struct st_rust_index *index, const struct st_die *declaration,
                         struct method_copies *copies)
{
    struct st_die root;
    if (!st_die_at(declaration->unit, declaration->unit->root_at, &root)) {
        return;
    }
    struct st_die_walk walk;
    st_die_walk_begin(&walk, &root);
    while (st_next_child(&walk, DW_TAG_subprogram)) {
        struct st_die named;
        if (st_die_inherited(&walk.die, DW_AT_name, &named).form &&
            st_rust_ref(&named) == st_rust_ref(declaration)) {
            size_t *count = !is_out_of_line(&walk.die)       ? &copies->inlined
                            : is_discarded(index, &walk.die) ? &copies->discarded
                                                             : &copies->kept;
            ++*count;
        }
    }
}

static bool find_method(const struct st_die *type, const char *method, struct st_die *out)
{
    struct st_die_walk walk;
    st_die_walk_begin(&walk, type);
    while (st_next_child(&walk, DW_TAG_subprogram)) {
        if (st_slice_is(st_die_name(&walk.die), method)) {
            *out = walk.die;
            return true;
        }
    }
    return false;
}

enum st_rust_use st_rust_method_use(struct st_rust_index *index, const char *space,
                                    const char *type, const char *method)
{
    struct method_copies copies = {0};
    struct st_rust_search search = {index, st_rust_path_of(st_slice_of(space)),
                                    DW_TAG_structure_type};
    for (struct st_die die; st_rust_search_next(&search, &die);) {
        struct st_die declaration;
        if (st_slice_is(st_die_name(&die), type) && find_method(&die, method, &declaration)) {
            count_copies(index, &declaration, &copies);
        }
    }
    return copies.discarded == 0 || copies.kept > 0 ? ST_RUST_MAY_BE_USED
           : copies.inlined > 0                     ? ST_RUST_USED_IN_ITS_CRATE
                                                    : ST_RUST_UNUSED;
}

bool st_rust_has_function(struct st_rust_index *index, const char *space, const char *start,
                          bool must_be_out_of_line)
{
    struct st_rust_search search = {index, st_rust_path_of(st_slice_of(space)), DW_TAG_subprogram};
    for (struct st_die die; st_rust_search_next(&search, &die);) {
        if (st_slice_starts(st_die_name(&die), start) &&
            (!must_be_out_of_line || is_out_of_line(&die))) {
            return true;
        }
    }
    return false;
}
