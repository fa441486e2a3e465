#include "formats/dwarf/abbrev.h"

#include <inttypes.h>

#include "base/sort.h"

#define MAX_ATTRIBUTES 255 /* of one DIE; compilers emit some 20 */
#define LONGEST_ABBREV (32 + 30 * (MAX_ATTRIBUTES + 1))

/* Slots plus one, so that the attributes not named here are 0. */
static const uint8_t slots_by_name[DW_AT_linkage_name + 1] = {
    [DW_AT_sibling] = ST_SLOT_SIBLING + 1,           [DW_AT_name] = ST_SLOT_NAME + 1,
    [DW_AT_linkage_name] = ST_SLOT_LINKAGE_NAME + 1, [DW_AT_abstract_origin] = ST_SLOT_ORIGIN + 1,
    [DW_AT_specification] = ST_SLOT_ORIGIN + 1,      [DW_AT_low_pc] = ST_SLOT_LOW_PC + 1,
    [DW_AT_high_pc] = ST_SLOT_HIGH_PC + 1,           [DW_AT_ranges] = ST_SLOT_RANGES + 1,
    [DW_AT_decl_file] = ST_SLOT_DECL_FILE + 1,       [DW_AT_decl_line] = ST_SLOT_DECL_LINE + 1,
    [DW_AT_call_file] = ST_SLOT_CALL_FILE + 1,       [DW_AT_call_line] = ST_SLOT_CALL_LINE + 1,
    [DW_AT_call_column] = ST_SLOT_CALL_COLUMN + 1,
};

ST_INLINE enum st_slot slot_of(uint64_t name)
{
    if (ST_LIKELY(name < ST_COUNT(slots_by_name))) {
        return slots_by_name[name] ? slots_by_name[name] - 1U : ST_SLOT_UNWANTED;
    }
    if (name == DW_AT_MIPS_linkage_name) {
        return ST_SLOT_LINKAGE_NAME;
    }
    return name == DW_AT_GNU_discriminator ? ST_SLOT_DISCRIMINATOR : ST_SLOT_UNWANTED;
}

/* The contexts in which the children of such a DIE hold no code. */
static uint8_t codeless_in(const struct st_abbrev *abbrev, bool is_declaration)
{
    bool has_code = st_abbrev_has_code(abbrev);
    switch (abbrev->tag) {
    case DW_TAG_subprogram:
        if (has_code) {
            return 0;
        }
        return is_declaration ? ST_IN_C | ST_IN_OUTSIDE | ST_IN_FUNCTION : ST_IN_C;
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_interface_type:
        return ST_IN_C | ST_IN_OUTSIDE;
    case DW_TAG_inlined_subroutine:
        return ST_IN_DEAD;
    case DW_TAG_compile_unit:
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_with_stmt:
        return 0;
    default:
        return ST_IN_C | ST_IN_OUTSIDE | ST_IN_FUNCTION;
    }
}

/* Whether the DIE's size follows from one of its bytes at most. If so, it says which. */
static bool find_length(struct st_abbrev *abbrev, const struct st_op *ops)
{
    size_t at = 0;
    for (const struct st_op *op = ops; !abbrev->is_fixed && op < ops + abbrev->op_count; op++) {
        at += op->skip;
        if (op->size != ST_FORM_VARIABLE) {
            at += op->size;
            continue;
        }
        bool is_block = op->form == DW_FORM_exprloc || op->form == DW_FORM_block1;
        if (abbrev->length_mask || at > UINT8_MAX || !(is_block || st_form_is_uleb(op->form))) {
            return false;
        }
        abbrev->length_at = (uint8_t)at;
        abbrev->length_mask = is_block ? ST_LENGTH_OF_BLOCK : ST_LENGTH_OF_NUMBER;
    }
    return true;
}

static void assign_role(struct st_abbrev *abbrev, const struct st_op *ops, bool is_declaration,
                        bool has_plain_sibling)
{
    bool has_code = st_abbrev_has_code(abbrev);
    if (abbrev->tag == DW_TAG_inlined_subroutine) {
        abbrev->role = ST_ROLE_INLINED;
        abbrev->passed_in = ST_IN_DEAD;
    } else if (abbrev->tag == DW_TAG_subprogram &&
               (has_code || (abbrev->has_children && !is_declaration))) {
        abbrev->role = ST_ROLE_FUNCTION;
    } else {
        abbrev->passed_in = UINT8_MAX;
    }

    if (abbrev->has_children && (abbrev->slots & ST_HAS(ST_SLOT_SIBLING))) {
        abbrev->jumps_in = codeless_in(abbrev, is_declaration);
    }
    if (abbrev->jumps_in ? !(abbrev->is_fixed && has_plain_sibling) : !find_length(abbrev, ops)) {
        abbrev->passed_in = 0;
    }
}

/* Compiles one list of specifications into `ops`, which has room for any. False if too long. */
ST_INLINE bool compile_attributes(struct st_cursor *in, const struct st_form_sizes *sizes,
                                  struct st_abbrev *abbrev, struct st_op *ops)
{
    bool is_function = abbrev->tag == DW_TAG_subprogram || abbrev->tag == DW_TAG_inlined_subroutine;
    unsigned wanted = is_function ? ST_HAS(ST_SLOT_UNWANTED) - 1 : ST_HAS(ST_SLOT_SIBLING);
    wanted |= abbrev->tag == DW_TAG_namespace ? ST_HAS(ST_SLOT_NAME) : 0;
    unsigned op_count = 0;
    unsigned skip = 0;
    unsigned total = 0;
    unsigned slots = 0;
    bool is_fixed = true;
    bool is_declaration = false;
    bool has_plain_sibling = false;

    for (unsigned count = 0; count <= MAX_ATTRIBUTES; count++) {
        uint64_t name = st_read_uleb(in);
        uint64_t form = st_read_uleb(in);
        if ((name | form) == 0) {
            abbrev->op_count = (uint8_t)op_count;
            abbrev->tail_size = (uint16_t)skip;
            abbrev->fixed_size = (uint16_t)total;
            abbrev->slots = (uint16_t)slots;
            abbrev->is_fixed = is_fixed;
            assign_role(abbrev, ops, is_declaration, has_plain_sibling);
            return true;
        }

        uint64_t constant = form == DW_FORM_implicit_const ? (uint64_t)st_read_sleb(in) : 0;
        unsigned size = st_form_size(sizes, form);
        enum st_slot slot = slot_of(name);
        bool is_variable = size == ST_FORM_VARIABLE;
        bool is_wanted = (wanted & ST_HAS(slot)) && (size <= sizeof(uint64_t) || is_variable);
        if (name == DW_AT_sibling) {
            has_plain_sibling = form == DW_FORM_ref4;
            abbrev->sibling_at = (uint16_t)(has_plain_sibling ? total : 0);
        }

        /* Written each time and kept only if needed, since no branch could guess which. */
        ops[op_count] = (struct st_op){constant, (uint16_t)skip, (uint16_t)st_min(form, UINT16_MAX),
                                       (uint8_t)size, is_wanted ? (uint8_t)slot : ST_SLOT_UNWANTED};
        bool needs_op = is_wanted | is_variable;
        op_count += needs_op;
        skip = needs_op ? 0 : skip + size;
        total += is_variable ? 1 : size;
        slots |= (unsigned)is_wanted << slot;
        is_fixed &= !is_variable;
        is_declaration |= name == DW_AT_declaration;
    }
    return false;
}

static bool add_entry(struct st_abbrev_store *store, uint64_t code, const struct st_abbrev *abbrev)
{
    size_t index = store->entries.count;
    store->ops.count += abbrev->op_count;
    bool is_dense = store->by_code.count == 0 && code == index;
    return st_vec_push(&store->entries, *abbrev) &&
           (is_dense ||
            st_vec_push(&store->by_code, st_sort_item((uint32_t)code, (uint32_t)index)));
}

static bool compile_entries(struct st_abbrev_store *store, struct st_lazy_section *section,
                            uint64_t offset, const struct st_form_sizes *sizes, uint64_t last_code,
                            struct st_error *err)
{
    struct st_cursor in = st_lazy_section_cursor(section, offset, LONGEST_ABBREV);
    for (;;) {
        st_lazy_section_refill(section, &in, LONGEST_ABBREV);
        if (!in.failed && st_cursor_left(&in) == 0 && store->entries.count > 1) {
            return true; /* some producers leave out the section's last zero */
        }
        uint64_t code = st_read_uleb(&in);
        if (code == 0) {
            return !in.failed ||
                   st_lazy_section_fail(section, "table of abbreviations", offset, err);
        }
        if (!st_vec_reserve(&store->ops, MAX_ATTRIBUTES + 1)) {
            return st_fail_memory(err);
        }

        struct st_abbrev abbrev = {.first_op = (uint32_t)store->ops.count};
        abbrev.tag = (uint16_t)st_min(st_read_uleb(&in), UINT16_MAX);
        abbrev.has_children = st_read_u8(&in) != 0;
        abbrev.spec = in.at;
        if (!compile_attributes(&in, sizes, &abbrev, store->ops.items + store->ops.count) ||
            in.at - abbrev.spec > UINT16_MAX || code > UINT32_MAX || store->ops.count > INT32_MAX) {
            return st_fail(err, "%s+0x%" PRIx64 ": abbreviation %" PRIu64 " is too large",
                           section->name, offset, code);
        }
        abbrev.spec_size = (uint16_t)(in.at - abbrev.spec);

        if (!add_entry(store, code, &abbrev)) {
            return st_fail_memory(err);
        }
        if (code == last_code && !in.failed) {
            return true;
        }
    }
}

/* An abstract function only decides what may be jumped, which is nothing without siblings. */
static void pass_abstract_functions(struct st_abbrev_store *store)
{
    ST_VEC_EACH (abbrev, &store->entries) {
        if (abbrev->role == ST_ROLE_FUNCTION && !st_abbrev_has_code(abbrev) && abbrev->is_fixed) {
            abbrev->passed_in = ST_IN_DEAD;
        }
    }
}

bool st_abbrevs_compile(struct st_abbrevs *table, struct st_abbrev_store *store,
                        struct st_lazy_section *section, uint64_t offset,
                        const struct st_form_sizes *sizes, uint64_t last_code, struct st_error *err)
{
    store->entries.count = store->ops.count = store->by_code.count = 0;
    if (!st_vec_push(&store->entries, (struct st_abbrev){.passed_in = UINT8_MAX})) {
        return st_fail_memory(err);
    }
    if (!compile_entries(store, section, offset, sizes, last_code, err)) {
        return false;
    }

    st_sort_unique(&store->by_code);
    *table = (struct st_abbrevs){
        .entries = store->entries.items,
        .ops = store->ops.items,
        .dense_count = store->entries.count - 1 - store->by_code.count,
        .by_code = store->by_code.items,
        .sparse_count = store->by_code.count,
    };
    ST_VEC_EACH (abbrev, &store->entries) {
        table->has_siblings |= abbrev->jumps_in != 0;
    }
    if (!table->has_siblings) {
        pass_abstract_functions(store);
    }
    return true;
}

bool st_abbrevs_keep(struct st_abbrevs *table, const struct st_abbrev_store *store,
                     struct st_arena *arena)
{
    table->entries =
        st_arena_copy(arena, table->entries, store->entries.count * sizeof *table->entries);
    table->ops = st_arena_copy(arena, table->ops, store->ops.count * sizeof *table->ops);
    table->by_code =
        st_arena_copy(arena, table->by_code, store->by_code.count * sizeof *table->by_code);
    return table->entries && table->ops && table->by_code;
}

void st_abbrev_store_free(struct st_abbrev_store *store)
{
    st_vec_free(&store->entries);
    st_vec_free(&store->ops);
    st_vec_free(&store->by_code);
}

const struct st_abbrev *st_abbrevs_find_sparse(const struct st_abbrevs *table, uint64_t code)
{
    uint64_t last_possible = st_sort_item((uint32_t)code, UINT32_MAX);
    size_t count = st_count_at_most(table->by_code, table->sparse_count, last_possible);
    if (count == 0 || st_sort_key(table->by_code[count - 1]) != code) {
        return NULL;
    }
    return &table->entries[st_sort_payload(table->by_code[count - 1])];
}

bool st_attributes_next(struct st_attributes *attributes, uint64_t *name, struct st_value *value)
{
    *name = st_read_uleb(&attributes->spec);
    uint64_t form = st_read_uleb(&attributes->spec);
    if ((*name | form) == 0) {
        return false;
    }

    if (form == DW_FORM_implicit_const) {
        uint64_t constant = (uint64_t)st_read_sleb(&attributes->spec);
        *value = (struct st_value){.number = constant, .form = DW_FORM_implicit_const};
    } else {
        *value = st_form_read(attributes->in, attributes->sizes, form);
    }
    return !attributes->in->failed;
}
