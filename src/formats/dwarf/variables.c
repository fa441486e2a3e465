#include "formats/dwarf/variables.h"

#include "base/text.h"
#include "formats/dwarf/locations.h"
#include "formats/dwarf/ranges.h"
#include "formats/dwarf/types.h"

struct static_collector {
    struct st_die_reader *die_reader;
    st_static_variables *out;
};

static void collect_unit(const struct st_die *root, void *context)
{
    const struct static_collector *collector = context;
    struct st_die_reader *die_reader = collector->die_reader;
    struct st_die_walk walk;
    st_die_walk_begin(&walk, root);
    while (st_die_walk_next(&walk)) {
        const struct st_abbrev *abbrev = walk.die.abbrev;
        struct st_static_variable variable;
        if (abbrev->jumps_in & ST_IN_FUNCTION) { /* what can hold no code holds no such variable */
            st_die_walk_skip_children(&walk);
        } else if (abbrev->tag == DW_TAG_variable && !abbrev->is_fixed &&
                   st_location_address(&walk.die, &variable.elf_addr)) {
            variable.name = st_text_chars(st_text_new(die_reader->arena, st_die_name(&walk.die)));
            variable.declared = st_die_reader_declaration(die_reader, &walk.die);
            die_reader->out_of_memory |= !variable.name || !st_vec_push(collector->out, variable);
        }
    }
}

void st_collect_static_variables(struct st_die_reader *die_reader, st_static_variables *out)
{
    st_die_reader_visit_all(die_reader, collect_unit, &(struct static_collector){die_reader, out});
}

struct named_scope {
    size_t depth;
    struct st_slice name;
};

struct local_search {
    struct st_die_reader *die_reader;
    uint64_t elf_addr;
    st_local_visitor *visit;
    void *context;
    st_address_ranges ranges;
    ST_VEC(struct named_scope) open;
};

static bool is_live(const struct st_module_code *code, const struct st_address_range *range,
                    bool is_function)
{
    uint32_t unused;
    bool fits_zero = !code->zero_is_handmade && (!code->zero_size || range->end == code->zero_size);
    return st_layout_find(&code->layout, range->start, &unused) &&
           (range->start != 0 || !is_function || fits_zero);
}

static bool covers(struct local_search *search, const struct st_die *die)
{
    if (!(die->abbrev->slots & (ST_HAS(ST_SLOT_LOW_PC) | ST_HAS(ST_SLOT_RANGES)))) {
        return false;
    }
    const struct st_module_code *code = search->die_reader->reader->base.code;
    struct st_value low_pc = st_die_value(die, DW_AT_low_pc);
    struct st_value high_pc = st_die_value(die, DW_AT_high_pc);
    struct st_value ranges = st_die_value(die, DW_AT_ranges);
    struct st_error err;
    if (!st_ranges_read(die->unit, (struct st_pc_attributes){&low_pc, &high_pc, &ranges},
                        &code->layout, &search->ranges, &err)) {
        search->die_reader->out_of_memory |= err.code == ENOMEM;
        return false;
    }

    ST_VEC_EACH (range, &search->ranges) {
        if (search->elf_addr >= range->start && search->elf_addr < range->end &&
            is_live(code, range, die->abbrev->tag == DW_TAG_subprogram)) {
            return true;
        }
    }
    return false;
}

/* Moves *scope down to the first DIE with this tag below it that covers the address. */
static bool descend(struct local_search *search, uint16_t tag, struct st_die *scope)
{
    struct st_die_walk walk;
    st_die_walk_begin(&walk, scope);
    while (st_die_walk_next(&walk)) {
        if (walk.die.abbrev->tag == tag && covers(search, &walk.die)) {
            *scope = walk.die;
            return true;
        }
    }
    return false;
}

static void report_local(struct local_search *search, const struct st_die *function,
                         const struct st_die *variable)
{
    struct st_local local = {
        .function = st_vec_last(&search->open)->name,
        .name = st_die_name(variable),
        .declared = st_die_reader_declaration(search->die_reader, variable),
    };
    struct st_value tag_offset = st_die_value(variable, DW_AT_LLVM_tag_offset);
    struct st_die type;
    local.has_frame_offset = st_location_frame_offset(variable, function, &local.frame_offset);
    local.has_size = st_die_follow(variable, DW_AT_type, &type) && st_type_size(type, &local.size);
    local.has_tag_offset = st_value_constant(&tag_offset, &local.tag_offset);
    search->visit(&local, search->context);
}

static bool open_scope(struct local_search *search, const struct st_die_walk *walk)
{
    struct named_scope scope = {walk->depth, st_die_name(&walk->die)};
    search->die_reader->out_of_memory |= !st_vec_push(&search->open, scope);
    return !search->die_reader->out_of_memory;
}

static void search_unit(const struct st_die *root, void *context)
{
    struct local_search *search = context;
    struct st_die function = *root;
    if (!descend(search, DW_TAG_subprogram, &function)) {
        return;
    }
    struct st_die scope = function;
    while (descend(search, DW_TAG_inlined_subroutine, &scope)) {
    }

    struct st_die_walk walk;
    st_die_walk_begin(&walk, &scope);
    for (bool ok = open_scope(search, &walk); ok && st_die_walk_next(&walk);) {
        while (st_vec_last(&search->open)->depth >= walk.depth) {
            search->open.count--;
        }
        uint16_t tag = walk.die.abbrev->tag;
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
            report_local(search, &function, &walk.die);
        } else if (tag == DW_TAG_inlined_subroutine) {
            ok = open_scope(search, &walk);
        } else if (tag == DW_TAG_subprogram || tag == DW_TAG_subroutine_type) {
            st_die_walk_skip_children(&walk); /* those parameters are another frame's */
        }
    }
}

void st_visit_locals(struct st_die_reader *die_reader, uint64_t unit_offset, uint64_t elf_addr,
                     st_local_visitor *visit, void *context)
{
    struct local_search search = {
        .die_reader = die_reader, .elf_addr = elf_addr, .visit = visit, .context = context};
    st_die_reader_visit(die_reader, unit_offset, search_unit, &search);
    st_vec_free(&search.ranges);
    st_vec_free(&search.open);
}
