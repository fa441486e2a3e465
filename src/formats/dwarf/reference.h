/* Following a reference to a DIE: in its own unit, in another, or in the supplementary file. */
#pragma once

#include "formats/dwarf/unit.h"

/* A DIE's offset in .debug_info, with ST_IN_SUPPLEMENT set if that is the supplement's. */
typedef uint64_t st_die_ref;

#define ST_IN_SUPPLEMENT (1ULL << 63)
#define ST_NO_DIE 0 /* a header is there, never a DIE */

/* The DIE at `at` bytes from the unit's start. */
ST_INLINE st_die_ref st_die_in_unit(const struct st_unit *unit, uint64_t at)
{
    uint64_t file = unit->dwarf->kind == ST_DWARF_SUPPLEMENT ? ST_IN_SUPPLEMENT : 0;
    return at < unit->size ? (unit->offset + at) | file : ST_NO_DIE;
}

/* The DIE that a value of class reference in this unit points at, or ST_NO_DIE. */
ST_INLINE st_die_ref st_die_referenced(const struct st_unit *unit, const struct st_value *value)
{
    if (ST_LIKELY(value->form >= DW_FORM_ref1 && value->form <= DW_FORM_ref_udata)) {
        return st_die_in_unit(unit, value->number);
    }
    if (value->number >= ST_IN_SUPPLEMENT) {
        return ST_NO_DIE;
    }
    if (value->form == DW_FORM_ref_addr) {
        return value->number | (unit->dwarf->kind == ST_DWARF_SUPPLEMENT ? ST_IN_SUPPLEMENT : 0);
    }
    bool is_supplement = value->form == DW_FORM_GNU_ref_alt || value->form == DW_FORM_ref_sup4 ||
                         value->form == DW_FORM_ref_sup8;
    return is_supplement ? value->number | ST_IN_SUPPLEMENT : ST_NO_DIE;
}

ST_INLINE bool st_unit_holds(const struct st_unit *unit, st_die_ref ref)
{
    return ref - st_die_in_unit(unit, 0) < unit->size;
}

/*
 * The unit that holds a DIE, read and kept for as long as `dwarf`, the file that the search
 * began in. Any thread may call it. The code in err is ENOENT if the supplement is missing.
 */
const struct st_unit *st_unit_holding(struct st_dwarf *dwarf, st_die_ref ref, struct st_error *err);
