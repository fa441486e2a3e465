#include "formats/dwarf/scopes.h"

#include <inttypes.h>

#include "formats/dwarf/reference.h"

struct scope_walk {
    const struct st_unit *unit;
    const struct st_cu_job *job;
    const struct st_module_code *code;
    struct st_line_header *files;
    struct st_builder *builder;
    struct st_scope_search *search;
    struct st_span span;
    uint64_t most_range_entries;
    struct st_error *err;
};

static bool is_c(uint16_t language)
{
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11 || language == DW_LANG_C17 || language == DW_LANG_Mips_Assembler;
}

static bool read_ranges(struct scope_walk *walk, const struct st_die_slots *die)
{
    static const struct st_value absent;
    unsigned slots = die->abbrev->slots;
    struct st_pc_attributes attributes = {
        slots & ST_HAS(ST_SLOT_LOW_PC) ? &die->values[ST_SLOT_LOW_PC] : &absent,
        slots & ST_HAS(ST_SLOT_HIGH_PC) ? &die->values[ST_SLOT_HIGH_PC] : &absent,
        slots & ST_HAS(ST_SLOT_RANGES) ? &die->values[ST_SLOT_RANGES] : &absent,
    };
    if (ST_UNLIKELY(walk->search->ranges.entries_read > walk->most_range_entries)) {
        return st_fail(walk->err, "%s+0x%" PRIx64 ": its entries reuse range lists without end",
                       walk->unit->dwarf->sections[ST_DEBUG_INFO]->name, walk->unit->offset);
    }
    return st_ranges_read(walk->unit, attributes, &walk->code->layout, &walk->search->ranges,
                          walk->err);
}

/* Whether a function that starts where discarded ones may is really there. */
static bool is_live(const struct scope_walk *walk, const struct st_address_range *range,
                    uint32_t offset)
{
    const struct st_module_code *code = walk->code;
    if (range->start != 0) {
        return !code->has_function || code->has_function(code, offset, range->end - range->start);
    }
    return range->end <= walk->job->zero_end && (!code->zero_size || range->end == code->zero_size);
}

/* Gives the scope those of the read ranges that the unit owns. Returns its entry point. */
static uint64_t add_ranges(struct scope_walk *walk, uint32_t number, bool is_function)
{
    uint64_t entry_pc = UINT64_MAX;
    ST_VEC_EACH (range, &walk->search->ranges) {
        uint32_t code_offset;
        if (!st_layout_find(&walk->code->layout, range->start, &code_offset) ||
            (is_function && range->start <= walk->files->discarded_end &&
             !is_live(walk, range, code_offset))) {
            continue;
        }
        entry_pc = entry_pc == UINT64_MAX ? code_offset : entry_pc;

        uint32_t start = st_layout_clamp(&walk->job->layout, &walk->span, range->start);
        uint32_t end = st_layout_clamp(&walk->job->layout, &walk->span, range->end);
        st_builder_add_range(walk->builder, start, end, number);
    }
    return entry_pc == UINT64_MAX ? 0 : entry_pc;
}

static void describe_scope(struct scope_walk *walk, const struct st_die_slots *die,
                           const uint8_t *die_start, uint64_t *scope)
{
    const struct st_unit *unit = walk->unit;
    unsigned slots = die->abbrev->slots;
    unsigned own = ST_HAS(ST_SLOT_NAME) | ST_HAS(ST_SLOT_LINKAGE_NAME) | ST_HAS(ST_SLOT_DECL_FILE) |
                   ST_HAS(ST_SLOT_DECL_LINE);
    scope[ST_SCOPE_FUNCTION] = (slots & own) || !(slots & ST_HAS(ST_SLOT_ORIGIN))
                                   ? st_die_in_unit(unit, (uint64_t)(die_start - unit->bytes.at))
                                   : st_die_referenced(unit, &die->values[ST_SLOT_ORIGIN]);

    bool has_file = slots & ST_HAS(ST_SLOT_CALL_FILE);
    scope[ST_SCOPE_CALL_FILE] =
        has_file ? st_line_file_number(walk->files, die->values[ST_SLOT_CALL_FILE].number) : 0;
    scope[ST_SCOPE_CALL_LINE] = (uint32_t)st_die_slots_number(die, ST_SLOT_CALL_LINE);
    scope[ST_SCOPE_CALL_COLUMN] = (uint32_t)st_die_slots_number(die, ST_SLOT_CALL_COLUMN);
    scope[ST_SCOPE_CALL_DISCRIMINATOR] = (uint32_t)st_die_slots_number(die, ST_SLOT_DISCRIMINATOR);
}

/* Adds the scope of a DIE, if it may have live code, and sets out->number and out->is_empty. */
static bool add_scope(struct scope_walk *walk, const struct st_die_slots *die,
                      const uint8_t *die_start, uint32_t parent, struct st_open_scope *out)
{
    struct st_builder *builder = walk->builder;
    if (!read_ranges(walk, die)) {
        return false;
    }

    size_t ranges_before = builder->ranges.count;
    uint32_t number = (uint32_t)builder->scopes.count;
    uint64_t entry_offset = add_ranges(walk, number, parent == 0);
    out->is_empty = builder->ranges.count == ranges_before;
    if (out->is_empty && (parent == 0 || !die->abbrev->has_children)) {
        return true;
    }
    if (number == UINT32_MAX || !st_vec_reserve(&builder->scopes, 1)) {
        return st_fail_memory(walk->err);
    }

    uint64_t *scope = builder->scopes.items[builder->scopes.count++].values;
    bool is_contiguous = !(die->abbrev->slots & ST_HAS(ST_SLOT_RANGES));
    scope[ST_SCOPE_PARENT] = parent;
    scope[ST_SCOPE_ENTRY_PC] = st_scope_entry_pc((uint32_t)entry_offset, is_contiguous);
    describe_scope(walk, die, die_start, scope);
    out->number = number;
    return true;
}

/* Moves to the DIE's sibling. False if it has none that can be believed. */
ST_INLINE bool jump_to_sibling(const struct st_unit *unit, struct st_cursor *in,
                               const struct st_die_slots *die)
{
    if (!(die->abbrev->slots & ST_HAS(ST_SLOT_SIBLING))) {
        return false;
    }
    st_die_ref sibling = st_die_referenced(unit, &die->values[ST_SLOT_SIBLING]);
    uint64_t here = unit->offset + (uint64_t)(in->at - unit->bytes.at);
    return sibling > here && st_unit_holds(unit, sibling) && st_skip(in, sibling - here);
}

/* Handles a function or an inlined call whose attributes were read, and counts its depth. */
static bool visit_scope(struct scope_walk *walk, struct st_cursor *in,
                        const struct st_die_slots *die, const uint8_t *die_start, size_t *depth)
{
    const struct st_abbrev *abbrev = die->abbrev;
    struct st_open_scope around = *st_vec_last(&walk->search->open);
    struct st_open_scope scope = {0};
    bool is_inlined = abbrev->role == ST_ROLE_INLINED;
    bool has_code = st_abbrev_has_code(abbrev);
    bool may_be_live = is_inlined ? around.number != 0 : has_code;
    if (may_be_live && !add_scope(walk, die, die_start, is_inlined ? around.number : 0, &scope)) {
        return false;
    }

    /* A point in a nested function, which C rarely has, gets no scope, and then a whole table. */
    bool is_unwanted =
        !scope.number && walk->builder->points.count > 0 && (around.context & ST_IN_C);
    bool is_codeless = is_unwanted || (abbrev->jumps_in & around.context);
    if (!abbrev->has_children || (is_codeless && jump_to_sibling(walk->unit, in, die))) {
        return true;
    }
    if (walk->search->open.count > ST_MAX_SCOPE_DEPTH) {
        return st_fail(walk->err, "%s+0x%" PRIx64 ": functions nest more than %d deep",
                       walk->unit->dwarf->sections[ST_DEBUG_INFO]->name, walk->unit->offset,
                       ST_MAX_SCOPE_DEPTH);
    }

    scope.depth = ++*depth;
    unsigned context = around.context & ST_IN_OUTSIDE ? ST_IN_FUNCTION : around.context;
    scope.context =
        (uint8_t)(scope.number ? context & ~(unsigned)ST_IN_DEAD : context | ST_IN_DEAD);
    return st_vec_push(&walk->search->open, scope) || st_fail_memory(walk->err);
}

/* Drops the scope if neither it nor any child had code. */
static void close_scope(struct scope_walk *walk)
{
    const struct st_open_scope *scope = &walk->search->open.items[--walk->search->open.count];
    if (scope->is_empty && scope->number != 0 && scope->number == walk->builder->scopes.count - 1) {
        walk->builder->scopes.count--;
    }
}

/* Passes a DIE or its whole subtree, with no branch on which. False if its program must run. */
ST_INLINE bool pass_die(struct st_cursor *in, const uint8_t *unit_start,
                        const struct st_abbrev *abbrev, unsigned context, bool has_siblings,
                        size_t *depth)
{
    const uint8_t *attributes = in->at;
    size_t left = st_cursor_left(in) - abbrev->fixed_size;
    if (ST_UNLIKELY(!(abbrev->passed_in & context) || abbrev->fixed_size > st_cursor_left(in))) {
        return false;
    }

    size_t distance = 0;
    size_t jumps = 0;
    if (ST_UNLIKELY(st_abbrev_has_extra(abbrev, attributes))) {
        distance = st_abbrev_extra_size(abbrev, attributes);
    } else if (has_siblings) {
        size_t next = (size_t)(attributes - unit_start) + abbrev->fixed_size;
        size_t sibling = st_load32(attributes + abbrev->sibling_at, in->big_endian);
        jumps = (abbrev->jumps_in & context) != 0;
        distance = (sibling - next) & (0 - jumps);
    }
    if (ST_UNLIKELY(distance > left)) {
        return false;
    }
    in->at += abbrev->fixed_size + distance;
    *depth += abbrev->has_children & ~jumps;
    return true;
}

/*
 * Passes DIEs until one needs its program or the innermost scope ends. The zero after a list of
 * children is passed as a DIE too, since no branch could guess where lists end.
 */
ST_INLINE void pass_entries(struct st_cursor *cursor, const struct st_unit *unit,
                            struct st_open_scope top, bool has_siblings, size_t *depth_out)
{
    const struct st_abbrev *abbrevs = unit->abbrevs.entries;
    size_t code_count = unit->abbrevs.dense_count;
    const uint8_t *unit_start = unit->bytes.at;
    struct st_cursor in = *cursor;
    size_t depth = *depth_out;
    in.big_endian = false;
    while (st_cursor_left(&in) >= 2) {
        __builtin_prefetch(in.at + ST_DIE_PREFETCH_DISTANCE);
        struct st_cursor rest = in;
        size_t code = *rest.at++;
        if (ST_UNLIKELY(code >= 0x80)) {
            code += ((size_t)*rest.at++ - 1) << 7;
        }
        size_t new_depth = depth - (code == 0);
        if (ST_UNLIKELY(code > st_min(code_count, 0x3fff) || new_depth < top.depth) ||
            !pass_die(&rest, unit_start, &abbrevs[code], top.context, has_siblings, &new_depth)) {
            break;
        }
        in.at = rest.at;
        depth = new_depth;
    }
    cursor->at = in.at;
    *depth_out = depth;
}

ST_INLINE bool walk_entries(struct scope_walk *walk, bool has_siblings)
{
    const struct st_unit *unit = walk->unit;
    struct st_cursor in = st_unit_cursor(unit, unit->children_at);
    const uint8_t *die_start = in.at;
    struct st_die_slots die = {0};

    for (size_t depth = 1; depth > 0;) {
        struct st_open_scope top = *st_vec_last(&walk->search->open);
        if (!in.big_endian) {
            pass_entries(&in, unit, top, has_siblings, &depth);
        }
        if (in.at >= in.end) {
            break;
        }

        die_start = in.at;
        uint64_t code = st_read_uleb(&in);
        if (code == 0) {
            if (depth-- == top.depth) {
                close_scope(walk);
            }
            continue;
        }
        const struct st_abbrev *abbrev = st_abbrevs_find(&unit->abbrevs, code);
        if (ST_UNLIKELY(!abbrev)) {
            st_cursor_fail(&in);
            break;
        }

        st_die_slots_read(&die, &in, abbrev, &unit->abbrevs, &unit->sizes);
        if (abbrev->role == ST_ROLE_OTHER) {
            bool jumped = (abbrev->jumps_in & top.context) && jump_to_sibling(unit, &in, &die);
            depth += abbrev->has_children && !jumped;
        } else if (!in.failed) {
            struct st_cursor moved = in; /* copies let the originals stay in registers */
            size_t new_depth = depth;
            if (!visit_scope(walk, &moved, &die, die_start, &new_depth)) {
                return false;
            }
            in.at = moved.at;
            depth = new_depth;
        }
    }

    if (in.failed) {
        st_unit_explain_die(unit, die_start, walk->err);
    }
    return !in.failed;
}

bool st_scopes_search(struct st_scope_search *search, const struct st_scope_job *job,
                      struct st_error *err)
{
    struct scope_walk walk = {
        .unit = job->unit,
        .job = job->job,
        .code = job->code,
        .files = job->files,
        .builder = job->job->builder,
        .search = search,
        .span = st_layout_span(&job->job->layout, 0),
        .most_range_entries = ST_MAX_REREADING * job->unit->size + st_ranges_size(job->unit),
        .err = err,
    };
    struct st_open_scope root = {.depth = 1, .context = ST_IN_THOROUGH};
    if (!job->thorough) {
        root.context = is_c(job->unit->language) ? ST_IN_C : ST_IN_OUTSIDE;
    }
    root.context |= ST_IN_DEAD;

    search->open.count = 0;
    search->ranges.entries_read = 0;
    if (walk.builder->out_of_memory || !st_vec_push(&search->open, root)) {
        return st_fail_memory(err);
    }
    walk.builder->scopes.count = 1;
    walk.builder->ranges.count = 0;
    if (!job->unit->has_children) {
        return true;
    }
    return job->unit->abbrevs.has_siblings ? walk_entries(&walk, true) : walk_entries(&walk, false);
}

void st_scope_search_free(struct st_scope_search *search)
{
    st_vec_free(&search->open);
    st_vec_free(&search->ranges);
}
