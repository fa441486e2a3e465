#include "frames/call_sites.h"

#include "base/sort.h"
#include "frames/location.h"
#include "module/enclosing_symbol.h"
#include "module/symbols_by_name.h"

#define MOST_FUNCTIONS_SEARCHED 64

enum {
    REENTRY_UNSEEN,
    REENTRY_POSSIBLE,
    REENTRY_IMPOSSIBLE,
};

static struct st_slice symbol_of(const struct st_die *function)
{
    struct st_die owner;
    struct st_value value = st_die_inherited(function, DW_AT_linkage_name, &owner);
    value = value.form ? value : st_die_inherited(function, DW_AT_MIPS_linkage_name, &owner);
    return value.form ? st_unit_string(owner.unit, &value) : st_die_name(function);
}

/* LLVM gives a variable as the origin of a call through it. */
static void read_target(struct st_call_site *site)
{
    if (site->has_target) {
        return;
    }
    site->has_target = true;

    const struct st_die *die = &site->die;
    struct st_value target = st_call_attribute(die, DW_AT_call_target, DW_AT_GNU_call_site_target);
    struct st_die origin;
    bool is_gnu = die->abbrev->tag == DW_TAG_GNU_call_site;
    if (!st_value_block(die->unit, &target, &site->target_expression) &&
        st_die_follow(die, is_gnu ? DW_AT_abstract_origin : DW_AT_call_origin, &origin) &&
        origin.abbrev->tag == DW_TAG_subprogram) {
        site->target_addr = st_entry_of(site->caller->module, &origin);
        site->target_name = symbol_of(&origin);
    }
}

static bool read_site(struct st_call_site *site)
{
    const struct st_die *die = &site->die;
    struct st_value after = st_call_attribute(die, DW_AT_call_return_pc, DW_AT_low_pc);
    struct st_value start = st_die_value(die, DW_AT_call_pc);
    if (!st_unit_address(die->unit, after.form ? &after : &start, &site->pc)) {
        return false;
    }
    site->pc += site->caller->module->bias;
    site->lookup_pc = site->pc - (after.form != 0);
    site->is_tail_call = st_call_attribute(die, DW_AT_call_tail_call, DW_AT_GNU_tail_call).form;
    return after.form || site->is_tail_call;
}

void st_read_call_sites(struct st_frame_reader *reader, struct st_dwarf_function *function)
{
    if (function->has_sites) {
        return;
    }
    const struct st_die *die = &function->die;
    function->has_sites = true;
    function->lists_tail_calls =
        st_call_attribute(die, DW_AT_call_all_calls, DW_AT_GNU_all_call_sites).form ||
        st_call_attribute(die, DW_AT_call_all_tail_calls, DW_AT_GNU_all_tail_call_sites).form;

    ST_AUTO_FREE ST_VEC(struct st_call_site) sites = {0};
    struct st_die_walk walk;
    for (st_die_walk_begin(&walk, die); st_die_walk_next(&walk);) {
        uint16_t tag = walk.die.abbrev->tag;
        struct st_call_site site = {.die = walk.die, .caller = function};
        if (tag == DW_TAG_subprogram) {
            st_die_walk_skip_children(&walk);
        } else if ((tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) && read_site(&site)) {
            if (site.is_tail_call) {
                read_target(&site);
            }
            st_vec_add(&sites, site);
        }
    }
    st_vec_sort_by(&sites, lookup_pc);
    function->sites = st_frame_reader_keep(reader, sites.items, sites.count * sizeof *sites.items);
    function->site_count = sites.count;
}

struct st_call_site *st_call_site_of(struct st_frame_reader *reader,
                                     const struct st_call_stack *stack, size_t index)
{
    const struct st_unwound_frame *frame = &stack->frames.items[index];
    struct st_dwarf_function *function = st_code_scope_at(reader, frame->lookup_pc)->function;
    if (!function || (frame->lookup_pc == frame->pc && !frame->is_tail_call)) {
        return NULL;
    }

    st_read_call_sites(reader, function);
    struct st_call_site *sites = function->sites;
    size_t at = ST_PARTITION_POINT(i, function->site_count, sites[i].lookup_pc < frame->lookup_pc);
    bool is_found = at < function->site_count && sites[at].lookup_pc == frame->lookup_pc;
    if (!is_found || sites[at].is_tail_call != frame->is_tail_call) {
        return NULL;
    }
    read_target(&sites[at]);
    return &sites[at];
}

uint64_t st_indirect_target(struct st_frame_reader *reader, const struct st_call_stack *stack,
                            size_t index, const struct st_call_site *site)
{
    uint64_t target;
    return st_cursor_left(&site->target_expression) > 0 &&
                   st_evaluate_in_frame(reader, stack, index, site->target_expression, &target)
               ? st_arch_code_addr(reader->arch, target)
               : 0;
}

static bool has_symbol(const struct st_frame_module *module, uint64_t entry, struct st_slice name)
{
    struct st_enclosing_symbol found;
    uint64_t elf_addr = entry - module->bias;
    if (!st_find_function_symbol(module->module, elf_addr, &found) || found.start != elf_addr) {
        return false;
    }
    for (const struct st_symbol *symbol = found.symbol; symbol;
         symbol = st_symbol_next_alias(found.table, symbol)) {
        struct st_slice versioned = st_symbol_name(found.table, symbol);
        if (st_slice_equal(st_scan_until(&versioned, '@'), name)) {
            return true;
        }
    }
    return false;
}

bool st_calls_directly(const struct st_call_site *site, const struct st_code_scope *callee)
{
    return callee->entry && (site->target_addr == callee->entry ||
                             (site->target_name.length > 0 &&
                              has_symbol(callee->module, callee->entry, site->target_name)));
}

/* Several units may have a static function of this name, so the caller's own goes first. */
static uint64_t find_in_unit(const struct st_call_site *site)
{
    struct st_frame_module *module = site->caller->module;
    ST_VEC_EACH (code, &st_outline_of(&module->outlines, site->die.unit)->code) {
        uint64_t start = code->range.start + module->bias;
        if (has_symbol(module, start, site->target_name)) {
            return start;
        }
    }
    return 0;
}

static uint64_t find_in_module(const struct st_frame_module *module, struct st_slice name)
{
    uint64_t elf_addr;
    return st_module_link_name(module->module, ST_SPACE_CODE, name, &elf_addr)
               ? elf_addr + module->bias
               : 0;
}

/* Other modules are only searched if a frame is in them, so what they give is not sure. */
struct st_dwarf_function *st_direct_target(struct st_frame_reader *reader,
                                           struct st_call_site *site)
{
    if (site->is_resolved) {
        return site->target;
    }
    site->is_resolved = true;

    uint64_t entry = site->target_addr;
    bool has_name = site->target_name.length > 0;
    if (!entry && has_name) {
        entry = find_in_unit(site) ?: find_in_module(site->caller->module, site->target_name);
    }
    site->is_target_sure = entry != 0;
    for (size_t i = 0; !entry && has_name && i < reader->modules.count; i++) {
        entry = find_in_module(reader->modules.items[i], site->target_name);
    }

    struct st_dwarf_function *target = entry ? st_code_scope_at(reader, entry)->function : NULL;
    site->target = target && target->entry == entry ? target : NULL;
    return site->target;
}

static bool search_reentry(struct st_frame_reader *reader, struct st_dwarf_function *function)
{
    struct st_dwarf_function *seen[MOST_FUNCTIONS_SEARCHED] = {function};
    size_t count = 1;
    for (size_t next = 0; next < count; next++) {
        st_read_call_sites(reader, seen[next]);
        if (!seen[next]->lists_tail_calls) {
            return true;
        }

        for (size_t i = 0; i < seen[next]->site_count; i++) {
            struct st_call_site *site = &seen[next]->sites[i];
            if (!site->is_tail_call) {
                continue;
            }
            struct st_dwarf_function *target = st_direct_target(reader, site);
            if (!target || target == function || count == ST_COUNT(seen)) {
                return true;
            }
            size_t place = 0;
            while (place < count && seen[place] != target) {
                place++;
            }
            seen[place] = target;
            count += place == count;
        }
    }
    return false;
}

bool st_may_reenter(struct st_frame_reader *reader, struct st_dwarf_function *function)
{
    if (function->reentry == REENTRY_UNSEEN) {
        function->reentry =
            search_reentry(reader, function) ? REENTRY_POSSIBLE : REENTRY_IMPOSSIBLE;
    }
    return function->reentry == REENTRY_POSSIBLE;
}
