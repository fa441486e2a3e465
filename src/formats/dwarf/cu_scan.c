#include "formats/dwarf/build.h"

#include "base/sort.h"
#include "formats/dwarf/directory.h"
#include "formats/dwarf/line.h"

#define USUAL_ROOT_SIZE (2 * ST_KIB)

struct unit_list_scan {
    const struct st_dwarf_reader *reader;
    struct st_dwarf_scratch scratch;
    struct st_builder builder;
    struct st_listing *out;
    struct st_unit previous; /* the last unit whose first abbreviations were compiled */
    uint64_t work;           /* abbreviations and bytes of line programs that were read */
};

/* After link-time optimization, hundreds of units share one long table. */
static bool compile_up_to(struct unit_list_scan *scan, struct st_unit *unit, uint64_t code,
                          struct st_error *err)
{
    if (st_units_share_abbrevs(unit, &scan->previous) &&
        st_abbrevs_find(&scan->previous.abbrevs, code)) {
        unit->abbrevs = scan->previous.abbrevs;
        return true;
    }
    bool ok = st_unit_compile_abbrevs(unit, &scan->scratch.abbrevs, code, err);
    scan->previous = *unit;
    return ok;
}

/* Reads as little of the unit and of its abbreviations as the root DIE needs. */
static bool read_root(struct unit_list_scan *scan, uint64_t offset, struct st_unit *unit,
                      struct st_error *err)
{
    struct st_dwarf_scratch *scratch = &scan->scratch;
    struct st_dwarf *dwarf = scan->reader->dwarf;
    if (!st_unit_load(unit, dwarf, offset, USUAL_ROOT_SIZE, &scratch->info, err)) {
        return false;
    }

    uint64_t code = st_unit_root_code(unit);
    if (code == 0 || (unit->type != DW_UT_compile && unit->type != DW_UT_skeleton)) {
        return true;
    }
    if (compile_up_to(scan, unit, code, err) && st_unit_read_root(unit, err)) {
        return true;
    }
    scan->previous.dwarf = scratch->compiled_for.dwarf = NULL;
    return st_dwarf_open_unit(dwarf, offset, scratch, unit, err);
}

/* For a root with no addresses, as some assemblers write, the line table tells what is covered. */
static bool claim_by_lines(struct unit_list_scan *scan, const struct st_unit *unit,
                           struct st_error *err)
{
    const struct st_module_code *code = scan->reader->base.code;
    struct st_builder *builder = &scan->builder;
    struct st_cu_job job = {
        .layout = code->layout, .zero_end = code->zero_size, .builder = builder};
    st_builder_begin(builder, code->layout.size);
    struct st_line_header *lines = &scan->scratch.lines;
    bool ok = st_line_header_read(lines, unit, builder, err) &&
              st_line_run(lines, &job, code, false, err);
    scan->work += lines->size;
    if (!ok) {
        return false;
    }

    ST_VEC_EACH (sequence, &builder->sequences) {
        struct st_claim claim = {unit->offset, builder->rows.items[sequence->first_row].start,
                                 builder->rows.items[sequence->last_row].start};
        if (!st_vec_push(&scan->out->claims, claim)) {
            return st_fail_memory(err);
        }
    }
    return true;
}

static bool scan_unit(struct unit_list_scan *scan, uint64_t offset, struct st_error *err)
{
    struct st_unit unit;
    if (!read_root(scan, offset, &unit, err)) {
        return false;
    }
    if (unit.tag != DW_TAG_compile_unit && unit.tag != DW_TAG_skeleton_unit) {
        return true;
    }
    if (!unit.high_pc.form && !unit.ranges.form) {
        return claim_by_lines(scan, &unit, err);
    }

    const struct st_module_code *code = scan->reader->base.code;
    struct st_pc_attributes attributes = {&unit.low_pc, &unit.high_pc, &unit.ranges};
    st_address_ranges *ranges = &scan->scratch.scopes.ranges;
    if (!st_ranges_read(&unit, attributes, &code->layout, ranges, err)) {
        return false;
    }
    ST_VEC_EACH (range, ranges) {
        if (!st_listing_claim(scan->out, code, offset, range->start, range->end)) {
            return st_fail_memory(err);
        }
    }
    return true;
}

static bool has_read_too_much(struct unit_list_scan *scan)
{
    const struct st_dwarf *dwarf = scan->reader->dwarf;
    uint64_t size = 0;
    for (size_t i = 0; i < ST_DWARF_SECTIONS; i++) {
        size += dwarf->sections[i]->size;
    }

    scan->work += scan->scratch.abbrevs.entries.count;
    scan->scratch.abbrevs.entries.count = 0;
    if (scan->work + scan->scratch.scopes.ranges.entries_read <= ST_MAX_REREADING * size) {
        return false;
    }
    st_warn(scan->reader->base.warner,
            "%s: its units reuse tables without end; the rest are skipped", dwarf->path);
    scan->out->has_lost_units = true;
    return true;
}

static bool is_listed(const struct st_dwarf *dwarf, uint64_t offset)
{
    size_t count = st_count_at_most(dwarf->listed.items, dwarf->listed.count, offset);
    return count > 0 && dwarf->listed.items[count - 1] == offset;
}

static bool scan_units(struct unit_list_scan *scan)
{
    struct st_dwarf *dwarf = scan->reader->dwarf;
    pthread_mutex_lock(&dwarf->directory_lock);
    bool ok = st_directory_extend(dwarf, UINT64_MAX, &scan->scratch.info);
    pthread_mutex_unlock(&dwarf->directory_lock);

    /* The directory is complete now, and no longer changes. */
    for (size_t i = 0; ok && i < dwarf->starts.count && !has_read_too_much(scan); i++) {
        uint64_t offset = dwarf->starts.items[i];
        struct st_error err;
        ok = st_vec_push(&scan->out->keys, offset);
        if (ok && !is_listed(dwarf, offset) && !scan_unit(scan, offset, &err)) {
            ok = err.code != ENOMEM;
            scan->out->has_lost_units = true;
            st_warn(scan->reader->base.warner, "%s: %s; its unit is skipped", dwarf->path,
                    err.message);
        }
    }
    return ok;
}

bool st_dwarf_scan_cus(const struct st_dwarf_reader *reader, struct st_listing *out)
{
    struct st_lazy_section *info = reader->dwarf->sections[ST_DEBUG_INFO];
    if (reader->dwarf->listed.count == 0 && st_lazy_section_is_compressed(info)) {
        st_lazy_section_cursor(info, 0, 1); /* every unit is read now and again later: keep them */
    }

    struct unit_list_scan scan = {.reader = reader, .out = out};
    bool ok = scan_units(&scan);
    st_dwarf_scratch_free(&scan.scratch);
    st_builder_free(&scan.builder);
    return ok;
}
