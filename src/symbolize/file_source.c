#include "symbolize/file_source.h"

#include "formats/elf/notes.h"
#include "locate/binary.h"
#include "module/elf_module.h"
#include "module/symbols_by_name.h"
#include "symbolize/apk_source.h"
#include "symbolize/mapped_file.h"

struct file_source {
    struct symtrail_source base;
    struct st_cached *cached;
    bool is_object;
    bool is_stand_in; /* for a program whose ELF addresses may not be this file's own */
    bool has_section;
    uint64_t section_addr;
    uint64_t section_size;
};

/* An object file has no segments, so its offsets go through its sections. */
static bool addr_of_file_offset(const struct st_elf *elf, uint64_t file_offset, uint64_t *elf_addr)
{
    for (size_t i = 0; elf->type == ET_REL && i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if ((section->flags & SHF_ALLOC) && section->type != SHT_NOBITS &&
            file_offset - section->file_offset < section->size) {
            *elf_addr = section->elf_addr + (file_offset - section->file_offset);
            return true;
        }
    }
    return st_elf_addr_of_offset(elf, file_offset, elf_addr);
}

static bool to_elf_addr(const struct file_source *self, const struct st_module *module,
                        uint64_t number, uint32_t flags, uint64_t *elf_addr)
{
    if (flags & SYMTRAIL_FILE_OFFSETS) {
        return module->elf && addr_of_file_offset(module->elf, number, elf_addr);
    }
    if (self->has_section) {
        *elf_addr = self->section_addr + number;
        return number < self->section_size;
    }
    return st_elf_module_place_offset(module, number, elf_addr);
}

static void translate(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      uint32_t flags, struct st_query *queries)
{
    const struct file_source *self = (struct file_source *)source;
    struct st_module *module;
    enum symtrail_reason reason = st_cached_use(self->cached, &module);
    const char *path = self->cached->name_text->chars;
    for (size_t i = 0; i < count; i++) {
        queries[i] = (struct st_query){module, addresses[i], path, reason};
    }
    for (size_t i = 0; module && (flags || self->has_section || self->is_object) && i < count;
         i++) {
        if (!to_elf_addr(self, module, addresses[i], flags, &queries[i].elf_addr)) {
            queries[i].reason = SYMTRAIL_OUTSIDE_FILE;
        }
    }
    for (size_t i = 0; module && self->is_stand_in && i < count; i++) {
        if (!st_module_takes_elf_addr(module, addresses[i])) {
            queries[i].reason = SYMTRAIL_MODULE_NOT_FOUND;
        }
    }
}

static int find_symbol(struct symtrail_source *source, const char *name, uint64_t *address,
                       uint64_t *size)
{
    const struct file_source *self = (struct file_source *)source;
    struct st_found_symbol found;
    struct st_error err;
    struct st_module *module = st_cached_module(self->cached, &err);
    if (!module || !st_module_first_named(module, st_slice_of(name), &found, &err)) {
        return -err.code;
    }

    *size = found.size;
    *address = found.elf_addr - self->section_addr;
    if (self->is_object && !self->has_section) {
        const struct st_layout *layout = st_module_layout(module, found.space);
        *address -= st_layout_span(layout, found.elf_addr).elf_addr;
    }
    return 0;
}

static void close_source(struct symtrail_source *source)
{
    struct file_source *self = (struct file_source *)source;
    st_cache_release(self->cached, false);
    free(self);
}

static const struct st_source_ops ops = {
    .flags = SYMTRAIL_FILE_OFFSETS,
    .translate = translate,
    .find_symbol = find_symbol,
    .close = close_source,
};

/* Takes the file over; a NULL one has failed already. */
static struct symtrail_source *open_source(struct symtrail *symbolizer, struct st_file *file,
                                           struct st_error *err)
{
    struct st_cached *cached = file ? st_cache_adopt(&symbolizer->cache, file, err) : NULL;
    const struct st_module *module = cached ? st_cached_module(cached, err) : NULL;
    struct file_source *self = module ? st_source_new(symbolizer, &ops, sizeof *self, err) : NULL;
    if (!self) {
        st_cache_release(cached, false);
        return NULL;
    }
    self->cached = cached;
    self->is_object = module->elf && module->elf->type == ET_REL;
    return &self->base;
}

struct symtrail_source *st_file_source_open(struct symtrail *symbolizer, const char *path,
                                            struct st_error *err)
{
    return open_source(symbolizer, st_open_binary(path, symbolizer->settings.map_files, err), err);
}

struct symtrail_source *st_found_file_open(struct symtrail *symbolizer, struct st_file *file,
                                           struct st_error *err)
{
    struct symtrail_source *source = open_source(symbolizer, file, err);
    const struct st_module *module = source ? st_file_source_module(source) : NULL;
    if (module) {
        ((struct file_source *)source)->is_stand_in = module->least_image_base != 0;
    }
    return source;
}

struct symtrail_source *st_file_or_archive_open(struct symtrail *symbolizer, const char *path,
                                                struct st_error *err)
{
    struct symtrail_source *source = st_apk_source_open(symbolizer, path, err);
    return source || err->code != ENOEXEC ? source : st_file_source_open(symbolizer, path, err);
}

struct symtrail_source *symtrail_open_file(struct symtrail *symbolizer, const char *path,
                                           struct symtrail_error *error)
{
    struct st_error err;
    return st_export_source(st_file_or_archive_open(symbolizer, path, &err), &err, error);
}

struct symtrail_source *symtrail_open_build_id(struct symtrail *symbolizer, const char *build_id,
                                               const char *path, struct symtrail_error *error)
{
    struct st_error err;
    struct st_mapping wanted = {.path = st_slice_of(path)};
    struct st_file *file = NULL;
    if (st_build_id_parse(&wanted.build_id, st_slice_of(build_id))) {
        file = st_find_mapped_file(&symbolizer->settings, &wanted, ST_INDEX_PREFERRED, &err);
    } else {
        st_fail(&err, "'%s' is not a build id", build_id ? build_id : "");
    }
    return st_export_source(st_found_file_open(symbolizer, file, &err), &err, error);
}

bool st_file_source_use_section(struct symtrail_source *source, const char *name,
                                struct st_error *err)
{
    struct file_source *self = (struct file_source *)source;
    const struct st_module *module = st_cached_module(self->cached, err);
    if (!module) {
        return false;
    }
    const struct st_elf *elf = module->elf;
    const struct st_elf_section *section = elf ? st_elf_section_named(elf, name) : NULL;
    if (!section) {
        return st_fail_as(err, ENOENT, "%s: cannot find section %s", module->path, name);
    }
    self->has_section = true;
    self->section_addr = section->elf_addr;
    self->section_size = section->flags & SHF_ALLOC ? section->size : 0;
    return true;
}

struct st_module *st_file_source_module(struct symtrail_source *source)
{
    struct st_error ignored;
    return st_cached_module(((struct file_source *)source)->cached, &ignored);
}
