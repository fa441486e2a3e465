#include "formats/dwarf/reference.h"

#include <inttypes.h>

#include "formats/dwarf/directory.h"
#include "formats/dwarf/split.h"

/* dwz makes thousands of units share a few tables, so each is compiled and kept once. */
static bool attach_abbrevs(struct st_unit *unit, struct st_error *err)
{
    struct st_dwarf *dwarf = unit->dwarf;
    struct st_encoding encoding = unit->encoding;
    uint64_t key = unit->abbrev_offset << 8 | (uint64_t)(encoding.version == 2) << 7 |
                   (uint64_t)(encoding.offset_size == 8) << 6 | encoding.address_size;
    const struct st_abbrevs *kept = st_map_get_pointer(&dwarf->kept_abbrevs, key);
    if (kept) {
        unit->abbrevs = *kept;
        return true;
    }

    struct st_abbrev_store store = {0};
    bool ok = st_unit_compile_abbrevs(unit, &store, 0, err);
    if (ok && st_abbrevs_keep(&unit->abbrevs, &store, dwarf->arena)) {
        kept = st_arena_copy(dwarf->arena, &unit->abbrevs, sizeof unit->abbrevs);
    }
    st_abbrev_store_free(&store);
    return ok && ((kept && st_map_put(&dwarf->kept_abbrevs, key, (uintptr_t)kept)) ||
                  st_fail_memory(err));
}

static const struct st_unit *keep_unit(struct st_dwarf *dwarf, uint64_t start, struct st_error *err)
{
    struct st_lazy_section *info = dwarf->sections[ST_DEBUG_INFO];
    struct st_cursor header = st_lazy_section_cursor(info, start, ST_LONGEST_UNIT_HEADER);
    struct st_unit unit;
    if (!st_unit_read_header(&unit, dwarf, start, header, err)) {
        return NULL;
    }

    unit.str_offsets_base = dwarf->kind == ST_DWARF_SPLIT ? st_split_strings_at(&unit) : 0;
    unit.bytes = st_lazy_section_block(info, start, unit.size);
    if (unit.bytes.failed) {
        st_lazy_section_explain(info, "unit", start, err);
        return NULL;
    }
    if (!attach_abbrevs(&unit, err) || !st_unit_read_root(&unit, err)) {
        return NULL;
    }

    const struct st_unit *kept = st_arena_copy(dwarf->arena, &unit, sizeof unit);
    if (!kept || !st_map_put(&dwarf->kept_units, start, (uintptr_t)kept)) {
        st_fail_memory(err);
        return NULL;
    }
    return kept;
}

const struct st_unit *st_unit_holding(struct st_dwarf *dwarf, st_die_ref ref, struct st_error *err)
{
    uint64_t offset = ref & ~ST_IN_SUPPLEMENT;
    dwarf = ref & ST_IN_SUPPLEMENT ? dwarf->supplement : dwarf;
    if (!dwarf) {
        st_fail_as(err, ENOENT, "the supplementary file is missing");
        return NULL;
    }

    if (dwarf->sections[ST_DEBUG_CU_INDEX]->size > 0) {
        st_fail(err, "a reference between units does not survive packing");
        return NULL;
    }

    /* This load also stops a compressed section from being streamed: it has to stay now. */
    struct st_lazy_section *info = dwarf->sections[ST_DEBUG_INFO];
    if (st_lazy_section_block(info, offset, 1).failed) {
        st_lazy_section_explain(info, "entry", offset, err);
        return NULL;
    }
    uint64_t start = 0;
    if (!st_directory_find(dwarf, offset, &start)) {
        st_fail_memory(err);
        return NULL;
    }

    pthread_mutex_lock(&dwarf->kept_lock);
    const struct st_unit *unit = st_map_get_pointer(&dwarf->kept_units, start);
    unit = unit ? unit : keep_unit(dwarf, start, err);
    pthread_mutex_unlock(&dwarf->kept_lock);

    if (unit && !st_unit_holds(unit, ref)) {
        st_fail(err, "%s+0x%" PRIx64 ": no unit holds this entry", info->name, offset);
        return NULL;
    }
    return unit;
}
