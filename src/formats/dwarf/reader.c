#include "base/sort.h"
#include "formats/dwarf/aranges.h"
#include "formats/dwarf/build.h"
#include "formats/dwarf/directory.h"

#define WARM_UP_STEPS 16

static struct st_dwarf *dwarf_of(const struct st_reader *reader)
{
    return ((const struct st_dwarf_reader *)reader)->dwarf;
}

static bool list(struct st_reader *reader, enum st_tier tier, struct st_listing *out)
{
    struct st_dwarf *dwarf = dwarf_of(reader);
    out->end_key = dwarf->sections[ST_DEBUG_INFO]->size;
    if (tier == ST_TIER_SEARCHED) {
        return st_dwarf_scan_cus((struct st_dwarf_reader *)reader, out);
    }

    if (!st_aranges_read(dwarf, reader->code, reader->warner, out)) {
        return false;
    }
    st_sort_unique(&out->keys);
    dwarf->listed.count = 0;
    return st_vec_append(&dwarf->listed, out->keys.items, out->keys.count);
}

static bool build(struct st_reader *reader, const struct st_cu_job *job, struct st_table *table,
                  struct st_error *err)
{
    return st_dwarf_build_table((struct st_dwarf_reader *)reader, job, err) &&
           st_builder_finish(job->builder, reader->arena, table, err);
}

static bool is_sequential(const struct st_reader *reader)
{
    return st_lazy_section_is_streamed(dwarf_of(reader)->sections[ST_DEBUG_INFO]);
}

/* A failure here comes up again in the unit's own job, which reports it. */
static void fetch(struct st_reader *reader, void *scratch, uint64_t from, uint64_t to)
{
    struct st_dwarf *dwarf = dwarf_of(reader);
    struct st_lazy_section *info = dwarf->sections[ST_DEBUG_INFO];
    struct st_read_buffer *buffer = &((struct st_dwarf_scratch *)scratch)->info;
    struct st_cursor unused;
    struct st_error ignored;
    if (!is_sequential(reader)) {
        st_read_buffer_view(buffer, info, from, 1, to, &unused, &ignored);
        return;
    }

    /* Note where units start as they stream by, so that a scan need not inflate them again. */
    pthread_mutex_lock(&dwarf->directory_lock);
    st_directory_extend(dwarf, from, buffer);
    st_read_buffer_view(buffer, info, from, 1, to, &unused, &ignored);
    st_directory_extend(dwarf, st_min(to, st_read_buffer_end(buffer)), buffer);
    pthread_mutex_unlock(&dwarf->directory_lock);
}

/* Linkers keep all debug sections in one order, so a unit's place in one tells it in the others. */
static void warm_up(struct st_reader *reader, uint64_t to)
{
    static const enum st_dwarf_section needed[] = {
        ST_DEBUG_ABBREV, ST_DEBUG_LINE, ST_DEBUG_RNGLISTS, ST_DEBUG_RANGES, ST_DEBUG_STR};
    struct st_dwarf *dwarf = dwarf_of(reader);
    double share = (double)to / (double)dwarf->sections[ST_DEBUG_INFO]->size;
    for (int step = 1; step <= WARM_UP_STEPS; step++) {
        for (size_t i = 0; i < ST_COUNT(needed); i++) {
            struct st_lazy_section *section = dwarf->sections[needed[i]];
            if (st_lazy_section_is_compressed(section)) {
                double length = (double)section->size * share * step / WARM_UP_STEPS;
                st_lazy_section_cursor(section, 0, (uint64_t)length);
            }
        }
    }
}

static void free_scratch(void *scratch)
{
    st_dwarf_scratch_free(scratch);
}

static const struct st_reader_ops ops = {
    .scratch_size = sizeof(struct st_dwarf_scratch),
    .free_scratch = free_scratch,
    .list = list,
    .build = build,
    .fetch = fetch,
    .is_sequential = is_sequential,
    .warm_up = warm_up,
};

struct st_reader *st_dwarf_reader_open(struct st_dwarf *dwarf, const struct st_module_code *code,
                                       const struct st_dwarf_options *options,
                                       const struct st_warner *warner)
{
    struct st_dwarf_reader *reader = st_arena_new(dwarf->arena, struct st_dwarf_reader, 1);
    if (!reader) {
        return NULL;
    }

    reader->dwarf = dwarf;
    reader->options = *options;
    reader->base = (struct st_reader){
        .ops = &ops, .path = dwarf->path, .code = code, .arena = dwarf->arena, .warner = warner};
    reader->base.strings[ST_STRINGS_MAIN] = dwarf->sections[ST_DEBUG_STR];
    reader->base.strings[ST_STRINGS_PATHS] = dwarf->sections[ST_DEBUG_LINE_STR];
    if (dwarf->supplement) {
        reader->base.strings[ST_STRINGS_SUPPLEMENT] = dwarf->supplement->sections[ST_DEBUG_STR];
    }
    return &reader->base;
}
