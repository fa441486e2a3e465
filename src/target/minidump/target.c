/* A minidump as a target: it finds an ELF file or a Breakpad symbol file for each module. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/must.h"
#include "base/path.h"
#include "base/sort.h"
#include "formats/breakpad/breakpad.h"
#include "formats/elf/notes.h"
#include "locate/binary.h"
#include "locate/file_listing.h"
#include "locate/file_summary.h"
#include "locate/program_files.h"
#include "module/build_check.h"
#include "target/minidump/minidump.h"
#include "target/target.h"
#include "unwind/table.h"

#define SHORT_ID_SIZE 16
#define HASHED_TEXT_SIZE 4096

struct minidump_target {
    struct st_target base; /* its threads and mappings belong to the dump's core */
    struct st_minidump dump;
    const struct st_settings *settings;
    const char *exe; /* the file that the user has named, or NULL */
    char name[64];
};

struct module_check {
    const struct minidump_target *target;
    const struct st_mapping *module;
};

/* For a file without a build id, Breakpad folds the first page of its code into 16 bytes. */
static bool has_short_id(const struct st_elf *elf, const struct st_build_id *id)
{
    uint8_t found[SHORT_ID_SIZE] = {0};
    uint8_t page[HASHED_TEXT_SIZE];
    struct st_error ignored;
    const struct st_elf_section *text = st_elf_section_named(elf, ".text");
    size_t size = text ? st_min(st_align_up(text->size, sizeof found), sizeof page) : 0;
    if (elf->build_id.size > 0) {
        memcpy(found, elf->build_id.bytes, st_min(elf->build_id.size, sizeof found));
    } else if (text && st_file_read(elf->file, text->file_offset, page, size, &ignored)) {
        for (size_t i = 0; i < size; i++) {
            found[i % sizeof found] ^= page[i];
        }
    }
    return id->size == sizeof found && memcmp(found, id->bytes, sizeof found) == 0;
}

static bool is_the_build(const struct module_check *wanted, const struct st_elf *elf,
                         struct st_error *why)
{
    const struct st_core *core = wanted->target->dump.core;
    const struct st_build_id *id = &wanted->module->build_id;
    struct st_build_check check;
    st_build_check_begin_elf(&check, elf);
    if (st_arch_of_elf(elf) != core->arch) {
        st_check_refute(&check, "it is for another machine");
    } else if (id->size == 0 && elf->build_id.size > 0) {
        st_check_refute(&check, "it has a build id, and the module had none");
    } else if (id->size == 0 && strcmp(elf->file->path, wanted->module->path.text) == 0) {
        st_check_age(&check, core->written_at);
    } else if (id->size > 0 && !has_short_id(elf, id)) {
        st_check_build_id(&check, id);
        if (elf->build_id.size == 0) {
            st_check_refute(&check, "its code does not give the module's id");
        }
    }
    return st_build_verdict(&check, why) != ST_FIT_REFUTED;
}

static bool fits(void *context, const struct st_file *file, struct st_error *why)
{
    ST_CLEANUP(st_arena_free) struct st_arena arena;
    st_arena_init(&arena);
    struct st_elf *elf = st_elf_open(file, &arena, why);
    bool ok = elf && is_the_build(context, elf, why);
    st_elf_close(elf);
    return ok;
}

/* Crashpad records only a library's name. */
static const char *likely_path(const struct st_settings *settings, const struct st_mapping *module,
                               struct st_path *path)
{
    const char *name = module->path.text;
    const char *root = settings->sysroot ?: "";
    bool can_guess = module->build_id.size > 0 && name[0] && !strchr(name, '/');
    for (const char *const *folder = st_system_library_dirs; can_guess && *folder; folder++) {
        if (st_path_format(path, "%s%s/%s", root, *folder, name) && access(path->text, F_OK) == 0) {
            return path->text + strlen(root);
        }
    }
    return name;
}

static struct st_file *find_file(const struct minidump_target *self,
                                 const struct st_mapping *module, struct st_error *err)
{
    struct module_check check = {self, module};
    const struct st_mapping *program = self->dump.modules.items;
    if (self->exe && (module->build_id.size > 0 || module->start == program->start)) {
        struct st_file *file = st_open_binary(self->exe, self->settings->map_files, err);
        if (file && fits(&check, file, err)) {
            return file;
        }
        st_file_close(file);
    }

    struct st_path path;
    struct st_wanted_file wanted = {likely_path(self->settings, module, &path), module->build_id};
    struct st_file *file =
        wanted.id.size > 0 ? st_locate_program(self->settings, &wanted, err) : NULL;
    if (file || wanted.id.size > SHORT_ID_SIZE) {
        return file;
    }
    wanted = (struct st_wanted_file){.path = module->path.text, .fits = fits, .context = &check};
    return st_locate_program(self->settings, &wanted, err);
}

static bool has_dwarf(const struct st_file *file)
{
    struct st_file_summary summary;
    struct st_error ignored;
    return file && st_summarize_file(file, &summary, &ignored) && summary.has_dwarf;
}

static bool is_breakpad_file(const struct st_file *file)
{
    uint8_t head[ST_FORMAT_MAGIC_SIZE + ST_SLACK] = {0};
    size_t size = st_min(file->size, ST_FORMAT_MAGIC_SIZE);
    struct st_error ignored;
    return st_file_read(file, 0, head, size, &ignored) && st_breakpad_has_magic(head, size);
}

/* The Breakpad file in the symbol paths that has a build id, unless DWARF is there too. */
static struct st_file *find_symbol_file(const struct st_settings *settings,
                                        const struct st_build_id *id)
{
    ST_AUTO_FREE st_path_list paths = {0};
    struct st_file *found = NULL;
    bool is_outdone = false;
    st_must(st_file_listing_with_id(settings->symbol_files, id, &paths));
    ST_VEC_EACH (path, &paths) {
        struct st_error ignored;
        struct st_file *file = st_file_open(*path, settings->map_files, &ignored);
        if (file && !found && is_breakpad_file(file)) {
            found = file;
        } else {
            is_outdone = is_outdone || has_dwarf(file);
            st_file_close(file);
        }
    }

    if (is_outdone) {
        st_file_close(found);
    }
    return is_outdone ? NULL : found;
}

/* Programs that write minidumps are shipped stripped, so a symbol file says more than they do. */
static struct st_file *open_module(void *context, const struct st_mapping *module,
                                   struct st_error *err)
{
    const struct minidump_target *self = context;
    struct st_file *file = find_file(self, module, err);
    struct st_file *symbols = module->build_id.size > 0 && !has_dwarf(file)
                                  ? find_symbol_file(self->settings, &module->build_id)
                                  : NULL;
    if (symbols) {
        st_file_close(file);
    }
    return symbols ?: file;
}

static bool is_writable(const struct st_elf *elf, uint64_t elf_addr)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_LOAD && elf_addr - segment->elf_addr < segment->memory_size) {
            return segment->flags & PF_W;
        }
    }
    return false;
}

static enum st_memory_status read_memory(struct st_target *target, uint64_t thread,
                                         uint64_t runtime_addr, void *to, size_t size)
{
    (void)thread;
    enum st_memory_status status = st_core_read(target->core, runtime_addr, to, size);
    struct st_location place;
    if (status == ST_MEMORY_READ || !st_address_space_locate(target->space, runtime_addr, &place)) {
        return status;
    }

    struct st_module *module = place.query.module;
    bool is_in_file = module->elf && !is_writable(module->elf, place.query.elf_addr) &&
                      st_module_read_loaded(module, place.query.elf_addr, to, size);
    return is_in_file ? ST_MEMORY_READ : status;
}

/* Code that is in no module was generated, or is a file's that the dump does not identify. */
static void fill_space(struct minidump_target *self)
{
    ST_AUTO_FREE st_mappings all = {0};
    size_t count = self->dump.modules.count;
    st_must(st_vec_append(&all, self->dump.modules.items, count));
    st_vec_sort_by(&all, start);

    ST_VEC_EACH (mapping, &self->dump.core->mappings) {
        size_t past = ST_PARTITION_POINT(i, count, all.items[i].start < mapping->end);
        if (past == 0 || all.items[past - 1].end <= mapping->start) {
            struct st_mapping anonymous = {
                .start = mapping->start, .end = mapping->end, .flags = mapping->flags};
            st_vec_add(&all, anonymous);
        }
    }
    st_must(st_address_space_set(self->base.space, all.items, all.count));
}

static void close_minidump(struct st_target *target)
{
    struct minidump_target *self = (struct minidump_target *)target;
    symtrail_close(target->source);
    st_minidump_close(&self->dump);
    free(self);
}

static const struct st_target_ops ops = {
    .read = read_memory,
    .close = close_minidump,
};

struct st_target *st_target_open_minidump(struct symtrail *symbolizer, const char *path,
                                          const char *exe, struct st_error *err)
{
    struct minidump_target *self = st_xnew(struct minidump_target);
    if (!st_minidump_open(&self->dump, path, symbolizer->settings.map_files, err)) {
        close_minidump(&self->base);
        return NULL;
    }

    const struct st_core *core = self->dump.core;
    struct st_file_opener opener = {.open = open_module, .context = self};
    struct st_address_space *space = st_must(st_address_space_new(symbolizer, &opener, err));
    self->settings = &symbolizer->settings;
    self->exe = exe;
    snprintf(self->name, sizeof self->name, "minidump of process %" PRIu64, core->pid);
    self->base = (struct st_target){
        .ops = &ops,
        .name = self->name,
        .arch = core->arch,
        .threads = core->threads,
        .pid = core->pid,
        .program = self->dump.modules.count > 0 ? self->dump.modules.items[0].path.text : NULL,
        .mappings = core->mappings,
        .space = space,
        .source = &space->source,
        .core = core,
    };
    fill_space(self);
    return &self->base;
}
