#include "dwarf/browser.h"

#include "base/text.h"
#include "dwarf/split.h"

#define FILE_INDEX_BITS 22

void st_browser_free(struct st_browser *browser)
{
    st_dwarf_scratch_free(&browser->scratch);
    st_draft_free(&browser->draft);
    st_map_free(&browser->paths);
}

struct visit {
    struct st_browser *browser;
    const struct st_unit *linked;
    st_unit_visitor *visit;
    void *context;
    struct st_error err;
};

static void visit_root(const struct visit *visit, const struct st_unit *unit)
{
    struct st_entry root;
    if (st_entry_at(unit, unit->root_at, &root)) {
        visit->visit(&root, visit->context);
    }
}

static bool visit_split(struct visit *visit, struct st_dwarf *split)
{
    struct st_dwarf_scratch *scratch = &visit->browser->scratch;
    struct st_unit unit;
    bool found = split && st_split_find(split, visit->linked, &unit, &scratch->split_info,
                                        &scratch->split_abbrevs, &visit->err);
    if (found) {
        visit_root(visit, &unit);
    }
    st_window_forget(&scratch->split_info);
    return found;
}

static bool visit_split_file(const struct st_file *file, void *argument)
{
    struct visit *visit = argument;
    struct st_arena arena;
    st_arena_init(&arena);
    struct st_elf *elf = st_elf_open(file, &arena, &visit->err);
    struct st_dwarf *split = elf ? st_dwarf_open(elf, ST_DWARF_SPLIT, &visit->err) : NULL;
    bool found = visit_split(visit, split);
    st_dwarf_close(split);
    st_elf_close(elf);
    st_arena_free(&arena);
    return found;
}

/* Returns the unit's size, or 0 if not even that can be read. */
static uint64_t visit_unit(struct st_browser *browser, uint64_t offset, st_unit_visitor *visitor,
                           void *context)
{
    const struct st_dwarf_host *host = &browser->reader->options.host;
    struct st_dwarf *dwarf = browser->reader->dwarf;
    struct st_unit unit = {0};
    struct visit visit = {
        .browser = browser, .linked = &unit, .visit = visitor, .context = context};
    if (st_dwarf_open_unit(dwarf, offset, &browser->scratch, &unit, &visit.err)) {
        if (!unit.split_name.form) {
            visit_root(&visit, &unit);
        } else if (!visit_split(&visit, host->package(host->context))) {
            host->each_split_file(host->context, st_unit_string(&unit, &unit.directory),
                                  st_unit_string(&unit, &unit.split_name), visit_split_file,
                                  &visit);
        }
    }
    browser->out_of_memory |= visit.err.code == ENOMEM;
    return st_fits(offset, unit.size, dwarf->sections[ST_DEBUG_INFO]->size) ? unit.size : 0;
}

void st_browser_visit(struct st_browser *browser, uint64_t offset, st_unit_visitor *visit,
                      void *context)
{
    visit_unit(browser, offset, visit, context);
}

void st_browser_visit_all(struct st_browser *browser, st_unit_visitor *visit, void *context)
{
    uint64_t end = browser->reader->dwarf->sections[ST_DEBUG_INFO]->size;
    for (uint64_t offset = 0, size = 1; offset < end && size > 0; offset += size) {
        size = visit_unit(browser, offset, visit, context);
    }
}

/* As for the line table's own rows, the parts are joined from the last one that is absolute. */
static const char *join_path(struct st_browser *browser, const struct st_unit *unit, uint64_t index)
{
    const struct st_line_header *header = &browser->scratch.lines;
    if (index >= header->files.count) {
        return NULL;
    }
    const struct st_line_file *file = &header->files.items[index];
    struct st_slice folders[2] = {{0}, st_unit_string(unit, &unit->directory)};
    if (file->directory < header->directories.count) {
        folders[0] = st_unit_string(unit, &header->directories.items[file->directory]);
    }
    bool is_own_root = header->version >= 5 && file->directory == 0 && folders[0].length > 0;

    struct st_slice parts[5];
    struct st_slice *end = parts + ST_COUNT(parts);
    struct st_slice *first = end - 1;
    *first = st_unit_string(unit, &file->name);
    if (first->length == 0) {
        return NULL;
    }
    for (size_t i = 0; i < (is_own_root ? 1 : 2) && first->text[0] != '/'; i++) {
        if (folders[i].length > 0) {
            *--first = (struct st_slice){"/", folders[i].text[folders[i].length - 1] != '/'};
            *--first = folders[i];
        }
    }
    const char *path = st_text_join(browser->arena, first, (size_t)(end - first));
    browser->out_of_memory |= !path;
    return path;
}

static const char *file_path(struct st_browser *browser, const struct st_unit *unit, uint64_t index)
{
    unit = unit->skeleton ? unit->skeleton : unit;
    if (!unit->line_offset.form || index >> FILE_INDEX_BITS) {
        return NULL;
    }
    uint64_t table = (unit->line_offset.number + 1) << 1 | (unit->dwarf->kind != ST_DWARF_MAIN);
    uint64_t key = table << FILE_INDEX_BITS | index;
    const char *path = st_map_get_pointer(&browser->paths, key);
    if (path) {
        return path;
    }

    if (browser->line_table != table) {
        struct st_error err;
        browser->line_table = 0;
        st_draft_begin(&browser->draft, 0);
        if (!st_line_header_read(&browser->scratch.lines, unit, &browser->draft, &err)) {
            browser->out_of_memory |= err.code == ENOMEM;
            return NULL;
        }
        browser->line_table = table;
    }
    path = join_path(browser, unit, index);
    if (path) {
        st_map_put(&browser->paths, key, (uintptr_t)path); /* it is only a cache */
    }
    return path;
}

struct st_declaration st_browser_declaration(struct st_browser *browser,
                                             const struct st_entry *entry)
{
    struct st_declaration found = {0};
    struct st_entry owner;
    uint64_t number;
    struct st_value value = st_entry_inherited(entry, DW_AT_decl_file, &owner);
    if (st_value_constant(&value, &number)) {
        found.file = file_path(browser, owner.unit, number);
    }
    value = st_entry_inherited(entry, DW_AT_decl_line, &owner);
    if (st_value_constant(&value, &number)) {
        found.line = (uint32_t)number;
    }
    return found;
}
