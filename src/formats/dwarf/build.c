#include "formats/dwarf/build.h"

#include "formats/dwarf/line.h"
#include "formats/dwarf/names.h"
#include "formats/dwarf/split_search.h"
#include "table/sparse.h"

/* One unit's way from DWARF to a builder. */
struct unit_build {
    const struct st_dwarf_reader *reader;
    const struct st_cu_job *job;
    struct st_dwarf_scratch *scratch;
    const struct st_unit *unit; /* the linked one, which has the line table */
    struct st_error *err;
};

void st_dwarf_scratch_free(struct st_dwarf_scratch *scratch)
{
    st_read_buffer_free(&scratch->info);
    st_abbrev_store_free(&scratch->abbrevs);
    st_line_header_free(&scratch->lines);
    st_scope_search_free(&scratch->scopes);
    st_map_free(&scratch->names);
    st_read_buffer_free(&scratch->split_info);
    st_abbrev_store_free(&scratch->split_abbrevs);
}

bool st_dwarf_open_unit(struct st_dwarf *dwarf, uint64_t offset, struct st_dwarf_scratch *scratch,
                        struct st_unit *unit, struct st_error *err)
{
    if (!st_unit_load(unit, dwarf, offset, UINT64_MAX, &scratch->info, err)) {
        return false;
    }

    if (st_units_share_abbrevs(unit, &scratch->compiled_for)) {
        unit->abbrevs = scratch->compiled_for.abbrevs;
    } else {
        scratch->compiled_for.dwarf = NULL;
        if (!st_unit_compile_abbrevs(unit, &scratch->abbrevs, 0, err)) {
            return false;
        }
        scratch->compiled_for = *unit;
    }
    return st_unit_read_root(unit, err);
}

static bool search_scopes(const struct unit_build *build, const struct st_unit *die_unit,
                          bool thorough)
{
    struct st_dwarf_scratch *scratch = build->scratch;
    struct st_scope_job job = {
        .unit = die_unit,
        .job = build->job,
        .code = build->reader->base.code,
        .files = &scratch->lines,
        .thorough = thorough,
    };
    return st_scopes_search(&scratch->scopes, &job, build->err) &&
           st_names_resolve(die_unit, &scratch->lines, build->reader->options.short_names,
                            &scratch->names, build->err) &&
           st_builder_flatten(build->job->builder, build->err);
}

static bool add_scopes(const struct unit_build *build, const struct st_unit *die_unit)
{
    struct st_builder *builder = build->job->builder;
    if (build->job->point_count > 0) {
        st_sparse_set(builder, build->job->points, build->job->point_count);
        if (!search_scopes(build, die_unit, false)) {
            return false;
        }
        if (st_sparse_narrow(builder)) {
            return st_builder_flatten(builder, build->err);
        }
    }
    return search_scopes(build, die_unit, false) &&
           (!st_builder_has_orphan_rows(builder) || search_scopes(build, die_unit, true));
}

static bool add_split_scopes(const struct st_unit *split, void *build)
{
    return add_scopes(build, split);
}

static bool add_scopes_of_skeleton(struct unit_build *build)
{
    struct st_split_search search = {
        .host = &build->reader->options.host,
        .skeleton = build->unit,
        .scratch = build->scratch,
        .warner = build->reader->base.warner,
        .err = build->err,
        .use = add_split_scopes,
        .context = build,
    };
    if (st_split_search_run(&search)) {
        return !search.use_failed;
    }

    /* With -fsplit-dwarf-inlining, the skeleton itself has the inlined calls. */
    build->job->builder->lack = ST_LACKS_SPLIT_UNIT;
    return add_scopes(build, build->unit);
}

bool st_dwarf_build_table(const struct st_dwarf_reader *reader, const struct st_cu_job *job,
                          struct st_error *err)
{
    struct st_dwarf_scratch *scratch = job->scratch;
    struct st_unit unit;
    if (!st_dwarf_open_unit(reader->dwarf, job->key, scratch, &unit, err)) {
        return false;
    }

    struct st_cu_job own = *job;
    if (reader->base.code->zero_is_handmade && unit.language != DW_LANG_Mips_Assembler) {
        own.zero_end = 0;
    }
    if (!st_line_header_read(&scratch->lines, &unit, job->builder, err) ||
        !st_line_run(&scratch->lines, &own, reader->base.code, reader->options.skips_line_zero,
                     err)) {
        return false;
    }

    struct unit_build build = {reader, &own, scratch, &unit, err};
    return unit.split_name.form ? add_scopes_of_skeleton(&build) : add_scopes(&build, &unit);
}
