/* The DWARF sections of one file. Any thread may use them. */
#pragma once

#include "base/map.h"
#include "formats/elf/elf.h"
#include "io/read_buffer.h"
#include "table/table.h"

enum st_dwarf_section {
    ST_DEBUG_INFO,
    ST_DEBUG_ABBREV,
    ST_DEBUG_LINE,
    ST_DEBUG_STR,
    ST_DEBUG_LINE_STR,
    ST_DEBUG_STR_OFFSETS,
    ST_DEBUG_ADDR,
    ST_DEBUG_RANGES,
    ST_DEBUG_RNGLISTS,
    ST_DEBUG_LOC,
    ST_DEBUG_LOCLISTS,
    ST_DEBUG_ARANGES,
    ST_DEBUG_CU_INDEX,
    ST_DWARF_SECTIONS,
};

enum st_dwarf_kind {
    ST_DWARF_MAIN,
    ST_DWARF_SUPPLEMENT, /* what dwz moved out of several files */
    ST_DWARF_SPLIT,      /* a .dwo or .dwp file */
};

struct st_dwarf {
    enum st_dwarf_kind kind;
    const char *path;
    struct st_arena *arena;
    struct st_lazy_section
        *sections[ST_DWARF_SECTIONS]; /* never NULL; empty if the file lacks one */
    struct st_dwarf *supplement;      /* set by the owner before any use; or NULL */
    struct st_lazy_section empty[ST_DWARF_SECTIONS];

    /* Where units start: see formats/dwarf/directory.h. */
    pthread_mutex_t directory_lock;
    st_u64s listed; /* by .debug_aranges, ascending */
    st_u64s starts; /* all that are below `frontier` */
    uint64_t frontier;

    /* Units that others refer to: see formats/dwarf/reference.h. */
    pthread_mutex_t kept_lock;
    struct st_map kept_units;
    struct st_map kept_abbrevs;
};

/* Whether the file has DWARF of this kind at all. */
bool st_dwarf_is_in(const struct st_elf *elf, enum st_dwarf_kind kind);

/* The ELF file must outlive the result, which is in its arena. Errors name the file. */
struct st_dwarf *st_dwarf_open(struct st_elf *elf, enum st_dwarf_kind kind, struct st_error *err);
void st_dwarf_close(struct st_dwarf *dwarf);
