#include "symbolize/elf_module.h"

#include "dwarf/reader.h"
#include "symbolize/elf_symbols.h"

static bool takes_addresses(const struct st_elf_section *section)
{
    bool is_tbss = (section->flags & SHF_TLS) && section->type == SHT_NOBITS;
    return (section->flags & SHF_ALLOC) && !is_tbss;
}

static bool lay_out(struct st_module *module, enum st_space space)
{
    const struct st_elf *elf = module->elf;
    bool wants_code = space == ST_SPACE_CODE;
    st_regions regions = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if (takes_addresses(section) && !(section->flags & SHF_EXECINSTR) != wants_code) {
            ok = st_regions_add(&regions, section->elf_addr, section->size);
        }
    }
    for (size_t i = 0; ok && elf->section_count == 0 && i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_LOAD && !(segment->flags & PF_X) != wants_code) {
            ok = st_regions_add(&regions, segment->elf_addr, segment->memory_size);
        }
    }
    return st_module_set_layout(module, space, &regions) && ok;
}

/* With section headers, opening the file has already checked that nothing is cut off. */
static bool check_is_program(const struct st_elf *elf, struct st_error *err)
{
    if (elf->type == ET_CORE) {
        return st_fail(err, "%s: a core file has no symbols; name the program", elf->file->path);
    }
    for (size_t i = 0; elf->section_count == 0 && i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_LOAD &&
            !st_fits(segment->file_offset, segment->file_size, elf->file->size)) {
            return st_fail(err, "%s: truncated: it ends before the end of segment %zu",
                           elf->file->path, i);
        }
    }
    return true;
}

/* See st_code.zero_size. */
static bool measure_function_at_zero(struct st_module *module)
{
    uint32_t offset;
    if (!st_layout_find(&module->code.layout, 0, &offset)) {
        return true;
    }

    const struct st_module_symbols *symbols = st_module_symbols(module, ST_SPACE_CODE);
    const struct st_symbol *symbol = symbols ? st_symbol_table_find(&symbols->table, 0) : NULL;
    if (symbol && !(symbol->flags & ST_SYMBOL_UNSIZED)) {
        module->code.zero_size = symbol->end;
    }
    return symbols != NULL;
}

static struct st_dwarf *no_package(void *context)
{
    (void)context;
    return NULL;
}

static bool no_split_file(void *context, struct st_slice directory, struct st_slice name,
                          bool (*use)(const struct st_file *file, void *argument), void *argument)
{
    (void)context, (void)directory, (void)name, (void)use, (void)argument;
    return false;
}

static bool open_dwarf(struct st_module *module, struct st_error *err)
{
    struct st_elf_module *self = module->format;
    if (!st_dwarf_is_in(module->elf, ST_DWARF_MAIN)) {
        return true;
    }
    self->debug_elf = module->elf;
    self->dwarf = st_dwarf_open(self->debug_elf, ST_DWARF_MAIN, err);
    if (!self->dwarf) {
        module->has_bad_debug_data = true;
        st_warn(&module->settings->warner, "%s; only symbols are used", err->message);
        return err->code != ENOMEM;
    }

    struct st_dwarf_options options = {
        .host = {module, no_package, no_split_file},
        .short_names = module->settings->short_names,
    };
    module->reader =
        st_dwarf_reader_open(self->dwarf, &module->code, &options, &module->settings->warner);
    return module->reader || st_fail_memory(err);
}

static void close_files(struct st_module *module)
{
    struct st_elf_module *self = module->format;
    st_dwarf_close(self->dwarf);
    st_elf_close(module->elf);
}

static const struct st_module_ops ops = {
    .load_symbols = st_elf_module_load_symbols,
    .close = close_files,
};

bool st_elf_module_load(struct st_module *module, struct st_error *err)
{
    module->format = st_arena_new(&module->arena, struct st_elf_module, 1);
    if (!module->format) {
        return st_fail_memory(err);
    }
    module->ops = &ops;
    module->elf = st_elf_open(module->file, &module->arena, err);
    if (!module->elf || !check_is_program(module->elf, err)) {
        return false;
    }

    module->has_all_symbols = st_elf_section_of_type(module->elf, SHT_SYMTAB) != NULL;
    if (!st_module_set_build_id(module, &module->elf->build_id) ||
        !lay_out(module, ST_SPACE_CODE) || !lay_out(module, ST_SPACE_DATA)) {
        return st_fail_memory(err);
    }
    return open_dwarf(module, err) && (measure_function_at_zero(module) || st_fail_memory(err));
}

bool st_elf_module_place_offset(const struct st_module *module, uint64_t offset, uint64_t *elf_addr)
{
    for (enum st_space space = 0; space < ST_SPACES; space++) {
        const struct st_layout *layout = st_module_layout(module, space);
        for (uint32_t i = 0; offset < layout->largest.size && i < layout->count; i++) {
            if (offset < layout->regions[i].size) {
                *elf_addr = layout->regions[i].elf_addr + offset;
                return true;
            }
        }
    }
    return false;
}
