#include "rust/index.h"

#include "base/sort.h"
#include "base/text.h"

enum {
    EMPTY = 1,
    LISTED
};

uint64_t st_rust_path_of(struct st_slice name)
{
    uint64_t path = 0;
    while (name.length > 0) {
        const char *end = memmem(name.text, name.length, "::", 2);
        size_t length = end ? (size_t)(end - name.text) : name.length;
        path = st_rust_path(path, (struct st_slice){name.text, length});
        length += end ? 2 : 0;
        name = (struct st_slice){name.text + length, name.length - length};
    }
    return path;
}

bool st_rust_die(struct st_rust_index *catalog, st_die_ref ref, struct st_die *out)
{
    struct st_error err;
    const struct st_unit *unit = st_unit_holding(catalog->dwarf, ref, &err);
    catalog->out_of_memory |= !unit && err.code == ENOMEM;
    return unit && st_die_at(unit, ref - st_die_in_unit(unit, 0), out);
}

/* An entry keeps where its attributes begin. Its code, a LEB128 number, ends there. */
st_die_ref st_rust_ref(const struct st_die *entry)
{
    const struct st_abbrevs *table = &entry->unit->abbrevs;
    size_t index = (size_t)(entry->abbrev - table->entries);
    uint64_t code = index;
    for (size_t i = 0; index > table->dense_count && i < table->sparse_count; i++) {
        code = st_sort_payload(table->by_code[i]) == index ? st_sort_key(table->by_code[i]) : code;
    }
    return st_die_in_unit(entry->unit, entry->attributes_at - (st_bit_width(code) + 6) / 7);
}

const struct st_rust_namespace *st_rust_namespace_of(const struct st_rust_index *catalog,
                                                     st_die_ref ref,
                                                     const struct st_rust_namespace **all)
{
    size_t place = st_count_at_most(catalog->unit_starts.items, catalog->unit_starts.count, ref);
    if (place == 0 || (ref & ST_IN_SUPPLEMENT)) {
        return NULL;
    }
    const struct st_rust_unit *unit = &catalog->units[place - 1];
    *all = unit->namespaces.items;

    size_t low = 0;
    for (size_t high = unit->namespaces.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if ((*all)[middle].start < ref) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    for (uint32_t at = (uint32_t)low - 1; at != ST_NO_NAMESPACE; at = (*all)[at].parent) {
        if (ref < (*all)[at].end) {
            return &(*all)[at];
        }
    }
    return NULL;
}

bool st_rust_is_declaration(const struct st_die *type)
{
    return st_die_value(type, DW_AT_declaration).form != 0;
}

/* The names of types are long, so those of a namespace are read only once it is asked for. */
bool st_rust_has_namespace(struct st_rust_index *catalog, uint64_t path)
{
    uint64_t state = st_map_get(&catalog->listed, path);
    if (state) {
        return state == LISTED;
    }

    state = EMPTY;
    for (size_t i = 0; i < catalog->unit_starts.count; i++) {
        ST_VEC_EACH (type, &catalog->units[i].types) {
            struct st_die entry;
            if (type->key == path && st_rust_die(catalog, type->entry, &entry) &&
                !st_rust_is_declaration(&entry)) {
                catalog->out_of_memory |= !st_dict_put(
                    &catalog->named, ST_KEY(st_key_of(path), st_die_name(&entry)), type->entry);
                state = LISTED;
            }
        }
    }
    catalog->out_of_memory |= !st_map_put(&catalog->listed, path, state);
    return state == LISTED;
}

st_die_ref st_rust_named(struct st_rust_index *catalog, uint64_t path, struct st_slice name)
{
    return st_rust_has_namespace(catalog, path)
               ? st_dict_get(&catalog->named, ST_KEY(st_key_of(path), name))
               : ST_NO_DIE;
}

const struct st_rust_note *st_rust_function_before(const struct st_rust_index *catalog,
                                                   uint64_t elf_addr)
{
    uint32_t offset;
    if (!st_layout_find(&catalog->module->code.layout, elf_addr, &offset)) {
        return NULL;
    }
    const st_u64s *sorted = &catalog->by_offset;
    size_t place = st_count_at_most(sorted->items, sorted->count, st_sort_item(offset, UINT32_MAX));
    return place ? &catalog->functions.items[st_sort_payload(sorted->items[place - 1])] : NULL;
}

bool st_rust_declaration(struct st_rust_index *catalog, const struct st_die *function,
                         struct st_die *out, uint64_t *path)
{
    const struct st_rust_namespace *all;
    if (!st_die_inherited(function, DW_AT_name, out).form) {
        return false;
    }
    const struct st_rust_namespace *space = st_rust_namespace_of(catalog, st_rust_ref(out), &all);
    *path = space ? space->path : 0;
    return true;
}

void *st_rust_keep(struct st_rust_index *catalog, const void *bytes, size_t size)
{
    void *kept = size ? st_arena_copy(&catalog->arena, bytes, size) : NULL;
    catalog->out_of_memory |= size && !kept;
    return kept;
}

const char *st_rust_text(struct st_rust_index *catalog, struct st_slice content)
{
    const char *text = st_untyped_new(&catalog->arena, content);
    catalog->out_of_memory |= !text;
    return text;
}

uint64_t st_rust_number(const struct st_die *entry, uint64_t attribute)
{
    uint64_t number = 0;
    struct st_value value = st_die_value(entry, attribute);
    return st_value_constant(&value, &number) ? number : 0;
}
