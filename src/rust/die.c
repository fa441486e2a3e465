#include "rust/die.h"

#include "base/sort.h"

/* A DIE keeps where its attributes begin. Its code, a LEB128 number, ends there. */
st_die_ref st_rust_ref(const struct st_die *die)
{
    const struct st_abbrevs *table = &die->unit->abbrevs;
    size_t row = (size_t)(die->abbrev - table->entries);
    uint64_t code = row;
    for (size_t i = 0; row > table->dense_count && i < table->sparse_count; i++) {
        code = st_sort_payload(table->by_code[i]) == row ? st_sort_key(table->by_code[i]) : code;
    }
    return st_die_in_unit(die->unit, die->attributes_at - (st_bit_width(code) + 6) / 7);
}

uint64_t st_rust_number(const struct st_die *die, uint64_t attribute)
{
    uint64_t number = 0;
    struct st_value value = st_die_value(die, attribute);
    return st_value_constant(&value, &number) ? number : 0;
}

bool st_next_child(struct st_die_walk *walk, uint16_t tag)
{
    for (;;) {
        if (walk->depth > 0) {
            st_die_walk_skip_children(walk);
        }
        if (!st_die_walk_next(walk)) {
            return false;
        }
        if (walk->die.abbrev->tag == tag) {
            return true;
        }
    }
}

bool st_first_child(const struct st_die *parent, uint16_t tag, struct st_die *child)
{
    struct st_die_walk walk;
    st_die_walk_begin(&walk, parent);
    bool found = st_next_child(&walk, tag);
    *child = walk.die;
    return found;
}
