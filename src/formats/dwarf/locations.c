#include "formats/dwarf/locations.h"

#define LONGEST_HEAD 32  /* of an entry in a list, up to its expression */
#define MOST_RANGES 1024 /* DIEs may share a list, so a small file could ask for endless work */

bool st_location_address(const struct st_die *variable, uint64_t *elf_addr)
{
    const struct st_unit *unit = variable->unit;
    struct st_value value = st_die_value(variable, DW_AT_location);
    struct st_cursor in;
    if (!st_value_block(unit, &value, &in)) {
        return false;
    }

    uint8_t op = st_read_u8(&in);
    if (op == DW_OP_addr) {
        *elf_addr = st_read_sized(&in, unit->encoding.address_size);
    } else if ((op != DW_OP_addrx && op != DW_OP_GNU_addr_index) ||
               !st_unit_indexed_address(unit, st_read_uleb(&in), elf_addr)) {
        return false;
    }

    /* clang merges globals into one block, and gives each its offset in that. */
    if (st_cursor_left(&in) > 0) {
        if (st_read_u8(&in) != DW_OP_plus_uconst) {
            return false;
        }
        *elf_addr += st_read_uleb(&in);
    }
    return !in.failed && st_cursor_left(&in) == 0;
}

/* The expressions of a location list. */
struct location_list {
    const struct st_unit *unit;
    struct st_lazy_section *section;
    struct st_cursor in;
    uint64_t base;
    uint64_t start; /* the ELF addresses at which the last expression holds */
    uint64_t end;
};

static uint64_t list_offset(const struct location_list *list, const struct st_value *value)
{
    const struct st_unit *unit = list->unit;
    unsigned size = unit->encoding.offset_size;
    struct st_die root;
    if (value->form != DW_FORM_loclistx || !st_die_at(unit, unit->root_at, &root)) {
        return unit->locations_start + value->number;
    }

    uint64_t base = unit->skeleton ? unit->locations_start + st_initial_length_size(size) + 8
                                   : st_die_value(&root, DW_AT_loclists_base).number;
    struct st_cursor in = st_lazy_section_cursor(
        list->section, base + st_min(value->number, UINT32_MAX) * size, size);
    uint64_t offset = base + st_read_sized(&in, size);
    return in.failed ? UINT64_MAX : offset;
}

static bool open_list(struct location_list *list, const struct st_unit *unit,
                      const struct st_value *value)
{
    bool is_list = value->form == DW_FORM_sec_offset || value->form == DW_FORM_loclistx ||
                   value->form == DW_FORM_data4 || value->form == DW_FORM_data8;
    if (!is_list) {
        return false;
    }
    list->unit = unit;
    list->base = (unit->skeleton ? unit->skeleton : unit)->base_address;
    list->section =
        unit->dwarf->sections[unit->encoding.version < 5 ? ST_DEBUG_LOC : ST_DEBUG_LOCLISTS];
    list->in = st_lazy_section_cursor(list->section, list_offset(list, value), LONGEST_HEAD);
    return true;
}

/* These two read up to an entry's expression and set its length. False at the end of the list. */

static bool read_pair(struct location_list *list, uint64_t *length)
{
    unsigned size = list->unit->encoding.address_size;
    uint64_t start = st_read_sized(&list->in, size);
    uint64_t end = st_read_sized(&list->in, size);
    bool is_base = start == UINT64_MAX >> ((64 - 8 * size) & 63);
    list->base = is_base ? end : list->base;
    list->start = list->base + start;
    list->end = list->base + end;
    *length = is_base ? 0 : st_read_u16(&list->in);
    return (start | end) != 0;
}

static uint64_t read_indexed(struct location_list *list)
{
    uint64_t address = 0;
    st_unit_indexed_address(list->unit, st_read_uleb(&list->in), &address);
    return address;
}

static bool read_kind(struct location_list *list, uint64_t *length)
{
    struct st_cursor *in = &list->in;
    unsigned size = list->unit->encoding.address_size;
    bool is_gnu = list->unit->encoding.version < 5; /* split DWARF before it was standard */
    uint8_t kind = st_read_u8(in);
    *length = 0;
    switch (kind) {
    case DW_LLE_base_addressx:
    case DW_LLE_base_address:
        list->base = kind == DW_LLE_base_address ? st_read_sized(in, size) : read_indexed(list);
        return !in->failed;
    case DW_LLE_startx_endx:
        list->start = read_indexed(list);
        list->end = read_indexed(list);
        break;
    case DW_LLE_startx_length:
        list->start = read_indexed(list);
        list->end = list->start + (is_gnu ? st_read_u32(in) : st_read_uleb(in));
        break;
    case DW_LLE_offset_pair:
        list->start = list->base + st_read_uleb(in);
        list->end = list->base + st_read_uleb(in);
        break;
    case DW_LLE_start_end:
    case DW_LLE_start_length:
        list->start = st_read_sized(in, size);
        list->end =
            kind == DW_LLE_start_end ? st_read_sized(in, size) : list->start + st_read_uleb(in);
        break;
    case DW_LLE_default_location:
        list->start = 0;
        list->end = UINT64_MAX;
        break;
    default:
        return false;
    }
    *length = is_gnu ? st_read_u16(in) : st_read_uleb(in);
    return true;
}

static bool next_expression(struct location_list *list, struct st_cursor *expression)
{
    bool has_pairs = list->unit->encoding.version < 5 && !list->unit->skeleton;
    uint64_t length;
    st_lazy_section_refill(list->section, &list->in, LONGEST_HEAD);
    if (!(has_pairs ? read_pair(list, &length) : read_kind(list, &length))) {
        return false;
    }
    st_lazy_section_refill(list->section, &list->in, length);
    *expression = st_read_block(&list->in, length);
    return !expression->failed;
}

bool st_location_at(const struct st_die *variable, uint64_t elf_addr, struct st_cursor *expression)
{
    struct st_value value = st_die_value(variable, DW_AT_location);
    if (st_value_block(variable->unit, &value, expression)) {
        return true;
    }

    struct location_list list;
    bool is_open = open_list(&list, variable->unit, &value);
    for (int i = 0; is_open && i < MOST_RANGES && next_expression(&list, expression); i++) {
        if (elf_addr >= list.start && elf_addr < list.end && st_cursor_left(expression) > 0) {
            return true;
        }
    }
    return false;
}

/* The operation that adds to the frame base: that of its register, if it is one. */
static uint8_t base_operation(const struct st_die *function)
{
    struct st_value base = st_die_value(function, DW_AT_frame_base);
    struct st_cursor in;
    uint8_t op = st_value_block(function->unit, &base, &in) ? st_read_u8(&in) : 0;
    return op >= DW_OP_reg0 && op <= DW_OP_reg31 ? (uint8_t)(op - DW_OP_reg0 + DW_OP_breg0)
                                                 : DW_OP_fbreg;
}

/* The slot may hold the variable, or a pointer to it. */
static bool is_frame_slot(struct st_cursor in, uint8_t base_op, int64_t *offset)
{
    uint8_t op = st_read_u8(&in);
    *offset = st_read_sleb(&in);
    size_t left = st_cursor_left(&in);
    return (op == DW_OP_fbreg || op == base_op) && !in.failed &&
           (left == 0 || (left == 1 && st_read_u8(&in) == DW_OP_deref));
}

bool st_location_frame_offset(const struct st_die *variable, const struct st_die *function,
                              int64_t *offset)
{
    struct st_value value = st_die_value(variable, DW_AT_location);
    uint8_t base_op = base_operation(function);
    struct st_cursor expression;
    if (st_value_block(variable->unit, &value, &expression)) {
        return is_frame_slot(expression, base_op, offset);
    }

    struct location_list list;
    bool is_open = open_list(&list, variable->unit, &value);
    while (is_open && next_expression(&list, &expression)) {
        if (is_frame_slot(expression, base_op, offset)) {
            return true;
        }
    }
    return false;
}

static bool read_place(struct st_cursor in, uint8_t base_op, struct st_place *place)
{
    uint8_t op = st_read_u8(&in);
    if (op >= DW_OP_reg0 && op <= DW_OP_reg31) {
        *place = (struct st_place){.base = (uint8_t)(op - DW_OP_reg0)};
        return st_cursor_left(&in) == 0;
    }

    op = op == DW_OP_fbreg ? base_op : op;
    int64_t offset = st_read_sleb(&in);
    bool is_in_memory = st_cursor_left(&in) == 0;
    *place = (struct st_place){(uint8_t)(op - DW_OP_breg0), is_in_memory, (int32_t)offset};
    return op >= DW_OP_breg0 && op <= DW_OP_breg31 && offset == place->offset &&
           (is_in_memory || st_read_u8(&in) == DW_OP_stack_value) && !in.failed &&
           st_cursor_left(&in) == 0;
}

bool st_variable_locations(const struct st_die *variable, const struct st_die *function,
                           st_location_ranges *out)
{
    struct st_value value = st_die_value(variable, DW_AT_location);
    uint8_t base_op = base_operation(function);
    struct st_cursor expression;
    struct st_place place;
    if (st_value_block(variable->unit, &value, &expression)) {
        return !read_place(expression, base_op, &place) ||
               st_vec_push(out, (struct st_location_range){0, UINT64_MAX, place});
    }

    struct location_list list;
    bool is_open = open_list(&list, variable->unit, &value);
    for (int i = 0; is_open && i < MOST_RANGES && next_expression(&list, &expression); i++) {
        if (read_place(expression, base_op, &place) &&
            !st_vec_push(out, (struct st_location_range){list.start, list.end, place})) {
            return false;
        }
    }
    return true;
}
