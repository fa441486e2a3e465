#include "dwarf/build.h"

#include "dwarf/line.h"
#include "dwarf/names.h"
#include "dwarf/split.h"
#include "table/spots.h"

/* One unit's way from DWARF to a draft. */
struct build {
    const struct st_dwarf_reader *reader;
    const struct st_job *job;
    struct st_dwarf_scratch *scratch;
    const struct st_unit *unit; /* the linked one, which has the line table */
    struct st_error *err;
    bool failed; /* the split unit was found, but is broken */
};

void st_dwarf_scratch_free(struct st_dwarf_scratch *scratch)
{
    st_window_free(&scratch->info);
    st_abbrev_store_free(&scratch->abbrevs);
    st_line_header_free(&scratch->lines);
    st_scope_search_free(&scratch->scopes);
    st_map_free(&scratch->names);
    st_window_free(&scratch->split_info);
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

static bool search_scopes(const struct build *build, const struct st_unit *entries, bool thorough)
{
    struct st_dwarf_scratch *scratch = build->scratch;
    struct st_scope_job job = {
        .unit = entries,
        .job = build->job,
        .code = build->reader->base.code,
        .files = &scratch->lines,
        .thorough = thorough,
    };
    return st_scopes_search(&scratch->scopes, &job, build->err) &&
           st_names_resolve(entries, &scratch->lines, build->reader->options.short_names,
                            &scratch->names, build->err) &&
           st_draft_flatten(build->job->draft, build->err);
}

static bool add_scopes(const struct build *build, const struct st_unit *entries)
{
    struct st_draft *draft = build->job->draft;
    if (build->job->spot_count > 0) {
        st_spots_set(draft, build->job->spots, build->job->spot_count);
        if (!search_scopes(build, entries, false)) {
            return false;
        }
        if (st_spots_narrow(draft)) {
            return st_draft_flatten(draft, build->err);
        }
    }
    return search_scopes(build, entries, false) &&
           (!st_draft_has_orphan_rows(draft) || search_scopes(build, entries, true));
}

/* Returns whether the file has the unit. */
static bool add_split_scopes(struct build *build, struct st_dwarf *split)
{
    struct st_dwarf_scratch *scratch = build->scratch;
    struct st_unit unit;
    bool found = st_split_find(split, build->unit, &unit, &scratch->split_info,
                               &scratch->split_abbrevs, build->err);
    if (found) {
        build->failed = !add_scopes(build, &unit);
    }
    if (!found || build->failed) {
        st_error_prefix(build->err, "%s", split->path);
    }
    st_window_forget(&scratch->split_info);
    return found;
}

/* A program may have thousands of .dwo files, so each is open only while its table is made. */
static bool use_split_file(const struct st_file *file, void *argument)
{
    struct build *build = argument;
    struct st_arena arena;
    st_arena_init(&arena);
    struct st_elf *elf = st_elf_open(file, &arena, build->err);
    struct st_dwarf *split = elf ? st_dwarf_open(elf, ST_DWARF_SPLIT, build->err) : NULL;

    bool found = split && add_split_scopes(build, split);
    if (!found) {
        st_warn(build->reader->base.warner, "%s; not used", build->err->message);
    }

    st_dwarf_close(split);
    st_elf_close(elf);
    st_arena_free(&arena);
    return found;
}

static bool add_scopes_of_skeleton(struct build *build)
{
    const struct st_dwarf_host *host = &build->reader->options.host;
    const struct st_unit *skeleton = build->unit;
    struct st_dwarf *package = host->package(host->context);
    if ((package && add_split_scopes(build, package)) ||
        host->each_split_file(host->context, st_unit_string(skeleton, &skeleton->directory),
                              st_unit_string(skeleton, &skeleton->split_name), use_split_file,
                              build)) {
        return !build->failed;
    }

    /* With -fsplit-dwarf-inlining, the skeleton itself has the inlined calls. */
    build->job->draft->lack = ST_LACKS_SPLIT_UNIT;
    return add_scopes(build, skeleton);
}

bool st_dwarf_draft(const struct st_dwarf_reader *reader, const struct st_job *job,
                    struct st_error *err)
{
    struct st_dwarf_scratch *scratch = job->scratch;
    struct st_unit unit;
    if (!st_dwarf_open_unit(reader->dwarf, job->key, scratch, &unit, err)) {
        return false;
    }

    struct st_job own = *job;
    if (reader->base.code->zero_is_handmade && unit.language != DW_LANG_Mips_Assembler) {
        own.zero_end = 0;
    }
    if (!st_line_header_read(&scratch->lines, &unit, job->draft, err) ||
        !st_line_run(&scratch->lines, &own, reader->base.code, err)) {
        return false;
    }

    struct build build = {reader, &own, scratch, &unit, err, false};
    return unit.split_name.form ? add_scopes_of_skeleton(&build) : add_scopes(&build, &unit);
}
