#include "formats/dwarf/die_reader.h"

#include "formats/dwarf/split_search.h"
#include "table/source_path.h"

#define FILE_INDEX_BITS 22

void st_die_reader_free(struct st_die_reader *die_reader)
{
    st_dwarf_scratch_free(&die_reader->scratch);
    st_builder_free(&die_reader->builder);
    st_map_free(&die_reader->paths);
}

struct unit_visit {
    st_unit_visitor *visitor;
    void *context;
};

static bool visit_root(const struct st_unit *unit, void *argument)
{
    const struct unit_visit *visit = argument;
    struct st_die root;
    if (st_die_at(unit, unit->root_at, &root)) {
        visit->visitor(&root, visit->context);
    }
    return true;
}

uint64_t st_die_reader_visit(struct st_die_reader *die_reader, uint64_t offset,
                             st_unit_visitor *visitor, void *context)
{
    struct st_dwarf *dwarf = die_reader->reader->dwarf;
    struct st_unit unit = {0};
    struct st_error err = {0};
    struct unit_visit visit = {visitor, context};
    bool is_open = st_dwarf_open_unit(dwarf, offset, &die_reader->scratch, &unit, &err);
    if (is_open && unit.split_name.form) {
        st_split_search_run(&(struct st_split_search){
            .host = &die_reader->reader->options.host,
            .skeleton = &unit,
            .scratch = &die_reader->scratch,
            .warner = &(struct st_warner){0},
            .err = &err,
            .use = visit_root,
            .context = &visit,
        });
    } else if (is_open) {
        visit_root(&unit, &visit);
    }
    die_reader->out_of_memory |= err.code == ENOMEM;
    return st_fits(offset, unit.size, dwarf->sections[ST_DEBUG_INFO]->size) ? unit.size : 0;
}

void st_die_reader_visit_all(struct st_die_reader *die_reader, st_unit_visitor *visit,
                             void *context)
{
    uint64_t end = die_reader->reader->dwarf->sections[ST_DEBUG_INFO]->size;
    for (uint64_t offset = 0, size = 1; offset < end && size > 0; offset += size) {
        size = st_die_reader_visit(die_reader, offset, visit, context);
    }
}

static const struct st_text *join_path(struct st_die_reader *die_reader, const struct st_unit *unit,
                                       uint64_t index)
{
    const struct st_line_header *header = &die_reader->scratch.lines;
    if (index >= header->files.count) {
        return NULL;
    }
    const struct st_line_file *file = &header->files.items[index];
    struct st_slice folder = {0};
    if (file->directory < header->directories.count) {
        folder = st_unit_string(unit, &header->directories.items[file->directory]);
    }
    bool is_own_root = header->version >= 5 && file->directory == 0 && folder.length > 0;

    struct st_source_path parts = {0};
    st_source_path_prepend(&parts, st_unit_string(unit, &file->name));
    if (parts.count == 0) {
        return NULL;
    }
    st_source_path_prepend(&parts, folder);
    if (!is_own_root) {
        st_source_path_prepend(&parts, st_unit_string(unit, &unit->directory));
    }
    const struct st_text *path = st_source_path_join(&parts, die_reader->arena);
    die_reader->out_of_memory |= !path;
    return path;
}

/* The unit that has the line table, or NULL; and a key for that table. */
static const struct st_unit *line_table_of(const struct st_unit *unit, uint64_t *table)
{
    unit = unit->skeleton ? unit->skeleton : unit;
    *table = (unit->line_offset.number + 1) << 1 | (unit->dwarf->kind != ST_DWARF_MAIN);
    return unit->line_offset.form ? unit : NULL;
}

static bool read_line_header(struct st_die_reader *die_reader, const struct st_unit *unit,
                             uint64_t table)
{
    if (die_reader->line_table == table) {
        return true;
    }
    struct st_error err;
    die_reader->line_table = 0;
    st_builder_begin(&die_reader->builder, 0);
    if (!st_line_header_read(&die_reader->scratch.lines, unit, &die_reader->builder, &err)) {
        die_reader->out_of_memory |= err.code == ENOMEM;
        return false;
    }
    die_reader->line_table = table;
    return true;
}

static const struct st_text *file_path(struct st_die_reader *die_reader, const struct st_unit *unit,
                                       uint64_t index)
{
    uint64_t table;
    unit = line_table_of(unit, &table);
    if (!unit || index >> FILE_INDEX_BITS) {
        return NULL;
    }
    uint64_t key = table << FILE_INDEX_BITS | index;
    const struct st_text *path = st_map_get_pointer(&die_reader->paths, key);
    if (path || !read_line_header(die_reader, unit, table)) {
        return path;
    }
    path = join_path(die_reader, unit, index);
    if (path) {
        st_map_put(&die_reader->paths, key, (uintptr_t)path); /* it is only a cache */
    }
    return path;
}

const uint8_t *st_die_reader_file_md5(struct st_die_reader *die_reader, const struct st_unit *unit,
                                      struct st_slice path)
{
    static const uint8_t unknown[16]; /* what gas and LLVM put for a file that has none */
    uint64_t table;
    unit = line_table_of(unit, &table);
    if (!unit || !read_line_header(die_reader, unit, table)) {
        return NULL;
    }
    for (size_t i = 0; i < die_reader->scratch.lines.files.count; i++) {
        const uint8_t *md5 = die_reader->scratch.lines.files.items[i].md5;
        bool is_known = md5 && memcmp(md5, unknown, sizeof unknown) != 0;
        const struct st_text *listed = is_known ? file_path(die_reader, unit, i) : NULL;
        if (listed && st_slice_equal(st_text_slice(listed), path)) {
            return md5;
        }
    }
    return NULL;
}

struct st_declaration st_die_reader_declaration(struct st_die_reader *die_reader,
                                                const struct st_die *die)
{
    struct st_declaration found = {0};
    struct st_die owner;
    uint64_t number;
    struct st_value value = st_die_inherited(die, DW_AT_decl_file, &owner);
    if (st_value_constant(&value, &number)) {
        found.path = file_path(die_reader, owner.unit, number);
    }
    value = st_die_inherited(die, DW_AT_decl_line, &owner);
    if (st_value_constant(&value, &number)) {
        found.line = (uint32_t)number;
    }
    return found;
}
