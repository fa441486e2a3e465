#include "rust/search.h"

enum {
    EMPTY = 1,
    LISTED
};

static bool is_in(const struct st_rust_search *search, const struct st_die *die)
{
    const struct st_rust_namespace *space = st_rust_namespace_of(search->index, st_rust_ref(die));
    return (space ? space->path : 0) == search->path;
}

bool st_rust_search_next(struct st_rust_search *search, struct st_die *out)
{
    uint32_t key = st_sort_key(st_rust_listed(search->path, 0));
    for (; search->unit < search->index->unit_starts.count; search->unit++, search->next = 0) {
        const struct st_rust_unit *unit = &search->index->units[search->unit];
        const st_u64s *list =
            search->tag == DW_TAG_subprogram ? &unit->named_functions : &unit->types;
        for (size_t i = search->next; i < list->count; i++) {
            if (st_sort_key(list->items[i]) == key &&
                st_die_at(unit->dwarf, st_sort_payload(list->items[i]), out) &&
                is_in(search, out)) {
                search->next = i + 1;
                return true;
            }
        }
    }
    return false;
}

/* The names of types are long, so those of a namespace are read only once it is asked for. */
bool st_rust_has_namespace(struct st_rust_index *index, uint64_t path)
{
    uint64_t state = st_map_get(&index->listed, path);
    if (state) {
        return state == LISTED;
    }

    state = EMPTY;
    struct st_rust_search search = {index, path, DW_TAG_structure_type};
    for (struct st_die die; st_rust_search_next(&search, &die);) {
        if (!st_rust_is_declaration(&die)) {
            st_must(st_dict_put(&index->named, ST_KEY(st_key_of(path), st_die_name(&die)),
                                st_rust_ref(&die)));
            state = LISTED;
        }
    }
    st_must(st_map_put(&index->listed, path, state));
    return state == LISTED;
}

st_die_ref st_rust_named(struct st_rust_index *index, uint64_t path, struct st_slice name)
{
    return st_rust_has_namespace(index, path)
               ? st_dict_get(&index->named, ST_KEY(st_key_of(path), name))
               : ST_NO_DIE;
}
