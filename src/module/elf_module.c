#include "module/elf_module.h"

#include "base/path.h"
#include "formats/dwarf/reader.h"
#include "io/decoder.h"
#include "module/elf_symbols.h"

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

static bool has_function(const struct st_module_code *code, uint32_t start, uint64_t size)
{
    struct st_module *module = (void *)((char *)code - offsetof(struct st_module, code));
    const struct st_module_symbols *symbols = st_module_symbols(module, ST_SPACE_CODE);
    const struct st_symbol *symbol = symbols ? st_symbol_table_find(&symbols->table, start) : NULL;
    return symbol && symbol->start == start && symbol->end - start == size;
}

/* Notes what tells discarded code from real code: see st_module_code. */
static bool prepare_for_discarded_code(struct st_module *module)
{
    if (module->has_all_symbols && st_elf_section_named(module->elf, ".note.gnu.gold-version")) {
        module->code.has_function = has_function;
    }

    uint32_t offset;
    if (!st_layout_find(&module->code.layout, 0, &offset)) {
        return true;
    }

    const struct st_module_symbols *symbols = st_module_symbols(module, ST_SPACE_CODE);
    const struct st_symbol *symbol = symbols ? st_symbol_table_find(&symbols->table, 0) : NULL;
    if (symbol && !(symbol->flags & ST_SYMBOL_UNSIZED)) {
        module->code.zero_size = symbol->end;
    }
    module->code.zero_is_handmade =
        symbol && (symbol->flags & (ST_SYMBOL_UNSIZED | ST_SYMBOL_DATA));
    return symbols != NULL;
}

/* Makes a file, which may be NULL, the module's and opens it. False when memory is out. */
static bool adopt(struct st_module *module, struct st_file *file, struct st_elf **out)
{
    const struct st_elf_module *self = module->format;
    struct st_error err;
    *out = file ? st_elf_open(file, &module->arena, &err) : NULL;
    if (*out) {
        st_module_own_file(module, file);
    } else if (file) {
        st_file_close(file);
        return st_warn_unused(&self->owner, &err);
    }
    return true;
}

/* Opens the DWARF of another file, if there is one. False when memory is out. */
static bool open_other_dwarf(const struct st_module *module, struct st_elf *elf,
                             enum st_dwarf_kind kind, struct st_dwarf **out)
{
    struct st_error err;
    *out = elf ? st_dwarf_open(elf, kind, &err) : NULL;
    if (elf && !*out) {
        st_warn(&module->settings->warner, "%s; not used", err.message);
        return err.code != ENOMEM;
    }
    return true;
}

static struct st_dwarf *find_package(void *context)
{
    struct st_module *module = context;
    struct st_elf_module *self = module->format;
    struct st_file *file;
    pthread_mutex_lock(&self->package_lock);
    unsigned failures = st_memory_failures();
    if (!self->has_searched_package &&
        (self->package_elf || (st_locate_package(&self->owner, self->debug_elf, &file) &&
                               adopt(module, file, &self->package_elf)))) {
        open_other_dwarf(module, self->package_elf, ST_DWARF_SPLIT, &self->package);
        self->has_searched_package = self->package || st_memory_failures() == failures;
    }
    struct st_dwarf *package = self->package;
    pthread_mutex_unlock(&self->package_lock);
    return package;
}

/* The reader comes here for the units that are not in the package. */
static bool each_split_file(void *context, struct st_slice directory, struct st_slice name,
                            bool (*use)(const struct st_file *file, void *argument), void *argument)
{
    struct st_module *module = context;
    struct st_elf_module *self = module->format;
    if (st_each_split_file(&self->owner, self->debug_elf, directory, name, use, argument)) {
        return true;
    }

    const struct st_dwarf *package = find_package(module);
    if (package && !atomic_exchange(&self->is_package_doubted, true)) {
        st_warn(&module->settings->warner,
                "%s: it is incomplete or from another build: it lacks the unit of %.*s",
                package->path, (int)name.length, name.length ? name.text : "");
    }
    return false;
}

static bool is_same_section(const struct st_elf_section *a, const struct st_elf_section *b)
{
    return (a->flags & SHF_ALLOC) && a->size == b->size && strcmp(a->name, b->name) == 0;
}

/*
 * An object file's addresses are made up, so its debug file must take the same ones. Stripping
 * keeps the sections' order, but either file may have a few that the other lacks.
 */
static void share_addresses(const struct st_elf *program, struct st_elf *debug)
{
    enum {
        MOST_SKIPPED = 256
    };
    size_t next = 0;
    for (size_t i = 0; debug && program->type == ET_REL && i < debug->section_count; i++) {
        struct st_elf_section *section = &debug->sections[i];
        size_t end = section->flags & SHF_ALLOC ? next + MOST_SKIPPED : 0;
        section->elf_addr = 0;
        for (size_t at = next; at < st_min(end, program->section_count); at++) {
            if (is_same_section(&program->sections[at], section)) {
                section->elf_addr = program->sections[at].elf_addr;
                next = at + 1;
                break;
            }
        }
    }
}

/* MiniDebugInfo: the symbols that are compressed into .gnu_debugdata. False when memory is out. */
static bool open_mini_debug_info(struct st_module *module)
{
    struct st_elf_module *self = module->format;
    const struct st_elf_section *section = st_elf_section_named(module->elf, ".gnu_debugdata");
    if (!section || section->type == SHT_NOBITS) {
        return true;
    }

    struct st_error err;
    struct st_path name;
    ST_AUTO_FREE st_bytes bytes = {0};
    st_path_format(&name, "%s: .gnu_debugdata", module->path);
    bool ok = st_decode_whole(ST_CODEC_XZ, module->file, section->file_offset, section->size,
                              &bytes, &err) ||
              st_fail_in(&err, "%s", name.text);
    struct st_file *file = ok ? st_file_adopt(name.text, &bytes, &err) : NULL;
    return file ? adopt(module, file, &self->mini) : st_warn_unused(&self->owner, &err);
}

/* A file with DWARF of its own costs no search. False when memory is out. */
static bool find_debug_data(struct st_module *module)
{
    struct st_elf_module *self = module->format;
    if (st_dwarf_is_in(module->elf, ST_DWARF_MAIN)) {
        self->debug_elf = module->elf;
        return true;
    }
    struct st_file *file;
    if (!st_locate_debug_file(&self->owner, &file) || !adopt(module, file, &self->separate)) {
        return false;
    }

    if (self->separate) {
        self->debug_elf = st_dwarf_is_in(self->separate, ST_DWARF_MAIN) ? self->separate : NULL;
        module->has_all_symbols |= st_elf_section_of_type(self->separate, SHT_SYMTAB) != NULL;
    }
    if (!module->has_all_symbols && !open_mini_debug_info(module)) {
        return false;
    }
    module->has_all_symbols |= self->mini != NULL;
    share_addresses(module->elf, self->separate);
    share_addresses(module->elf, self->mini);
    return true;
}

static bool open_dwarf(struct st_module *module, struct st_error *err)
{
    struct st_elf_module *self = module->format;
    if (!self->debug_elf) {
        return true;
    }
    self->dwarf = st_dwarf_open(self->debug_elf, ST_DWARF_MAIN, err);
    if (!self->dwarf) {
        module->has_bad_debug_data = true;
        st_warn(&module->settings->warner, "%s; only symbols are used", err->message);
        return err->code != ENOMEM;
    }

    struct st_file *file;
    if (!st_locate_supplement(&self->owner, self->debug_elf, &file) ||
        !adopt(module, file, &self->supplement) ||
        !open_other_dwarf(module, self->supplement, ST_DWARF_SUPPLEMENT,
                          &self->dwarf->supplement)) {
        return st_fail_memory(err);
    }

    struct st_dwarf_options options = {
        .host = {module, find_package, each_split_file},
        .short_names = module->settings->llvm.short_names,
        .skips_line_zero = module->settings->llvm.skips_line_zero,
    };
    module->reader = self->dwarf_reader =
        st_dwarf_reader_open(self->dwarf, &module->code, &options, &module->settings->warner);
    return module->reader || st_fail_memory(err);
}

static void close_files(struct st_module *module)
{
    struct st_elf_module *self = module->format;
    st_dwarf_close(self->dwarf ? self->dwarf->supplement : NULL);
    st_dwarf_close(self->dwarf);
    st_dwarf_close(self->package);
    st_elf_close(self->package_elf);
    st_elf_close(self->supplement);
    st_elf_close(self->mini);
    st_elf_close(self->separate);
    pthread_mutex_destroy(&self->package_lock);
    st_elf_close(module->elf);
}

static const struct st_module_ops ops = {
    .load_symbols = st_elf_module_load_symbols,
    .load_symbols_at = st_elf_module_load_symbols_at,
    .close = close_files,
};

bool st_elf_module_load(struct st_module *module, struct st_error *err)
{
    struct st_elf_module *self = st_arena_new(&module->arena, struct st_elf_module, 1);
    if (!self) {
        return st_fail_memory(err);
    }
    pthread_mutex_init(&self->package_lock, NULL);
    module->format = self;
    module->ops = &ops;
    module->elf = st_elf_open(module->file, &module->arena, err);
    if (!module->elf || !check_is_program(module->elf, err)) {
        return false;
    }

    module->has_all_symbols = st_elf_section_of_type(module->elf, SHT_SYMTAB) != NULL;
    self->owner = (struct st_debug_owner){
        .settings = module->settings,
        .path = module->path,
        .elf = module->elf,
        .has_all_symbols = module->has_all_symbols,
    };
    if (!st_module_set_build_id(module, &module->elf->build_id) ||
        !lay_out(module, ST_SPACE_CODE) || !lay_out(module, ST_SPACE_DATA) ||
        !find_debug_data(module)) {
        return st_fail_memory(err);
    }
    return open_dwarf(module, err) && (prepare_for_discarded_code(module) || st_fail_memory(err));
}

const struct st_elf_module *st_elf_module_of(const struct st_module *module)
{
    return module->ops == &ops ? module->format : NULL;
}

struct st_checksummed_files st_module_checksummed_files(const struct st_module *module)
{
    const struct st_elf_module *files = st_elf_module_of(module);
    if (!files) {
        return (struct st_checksummed_files){0};
    }
    return (struct st_checksummed_files){module->elf,
                                         files->separate ? files->separate : module->elf};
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
