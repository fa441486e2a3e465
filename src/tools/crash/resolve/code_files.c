#include "tools/crash/resolve/code_files.h"

#include "arch/arch.h"
#include "base/must.h"
#include "base/path.h"
#include "formats/elf/code.h"
#include "formats/elf/notes.h"
#include "formats/elf/relocate.h"
#include "formats/elf/sections.h"
#include "locate/file_listing.h"
#include "locate/program_files.h"

void st_code_files_init(struct st_code_files *files, struct symtrail *symbolizer)
{
    *files = (struct st_code_files){.symbolizer = symbolizer};
    pthread_mutex_init(&files->lock, NULL);
}

static void close_file(struct st_code_file *file)
{
    if (file->own_file && file->elf) {
        st_elf_close(file->elf);
    }
    st_file_close(file->own_file);
    st_map_free(&file->slots);
    st_arena_free(&file->arena);
    pthread_mutex_destroy(&file->lock);
    free(file);
}

void st_code_files_free(struct st_code_files *files)
{
    ST_VEC_EACH (file, &files->all) {
        close_file(*file);
    }
    st_vec_free(&files->all);
    st_vec_free(&files->listed);
    st_dict_free(&files->by_module);
    pthread_mutex_destroy(&files->lock);
}

static struct st_code_file *new_file(struct st_code_files *files)
{
    struct st_code_file *file = st_xnew(struct st_code_file);
    file->symbolizer = files->symbolizer;
    file->code_start = file->image_start = UINT64_MAX;
    st_arena_init(&file->arena);
    pthread_mutex_init(&file->lock, NULL);
    return file;
}

static void cover(uint64_t *start, uint64_t *end, uint64_t elf_addr, uint64_t size)
{
    *start = st_min(*start, elf_addr & ~(uint64_t)(ST_PAGE_SIZE - 1));
    *end = st_max(*end, elf_addr + size);
}

/* A kernel's data for each processor is a segment at 0, far from the rest. */
static bool measure(struct st_code_file *file)
{
    const struct st_elf *elf = file->elf;
    if (!elf || !elf->arch->call_before || elf->big_endian || elf->type == ET_REL ||
        elf->type == ET_CORE || !st_elf_has_code(elf)) {
        return false;
    }

    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_LOAD && (segment->flags & PF_X)) {
            cover(&file->code_start, &file->code_end, segment->elf_addr, segment->file_size);
        }
    }
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        bool is_near = segment->elf_addr - file->code_start + ST_LARGEST_CODE < 3 * ST_LARGEST_CODE;
        if (segment->type == PT_LOAD && is_near) {
            cover(&file->image_start, &file->image_end, segment->elf_addr, segment->memory_size);
        }
    }
    file->page_count = ((file->code_end - file->code_start) >> ST_PAGE_BITS) + 1;
    return file->code_start < file->code_end &&
           (file->code_end - file->code_start <= ST_LARGEST_CODE || elf->type == ET_EXEC);
}

/* The lock is held. */
static struct st_code_file *keep_if_usable(struct st_code_files *files, struct st_code_file *file)
{
    if (!measure(file)) {
        close_file(file);
        return NULL;
    }
    st_vec_add(&files->all, file);
    return file;
}

struct st_code_file *st_code_file_of(struct st_code_files *files, struct st_module *module)
{
    uintptr_t address = (uintptr_t)module;
    struct st_key key = ST_KEY(st_key_of(address));
    pthread_mutex_lock(&files->lock);
    struct st_code_file *file = st_dict_get_pointer(&files->by_module, key);
    if (!file && module && module->elf) {
        file = new_file(files);
        file->elf = module->elf;
        file->module = module;
        file->has_tried_module = true;
        file = keep_if_usable(files, file);
        st_must(!file || st_dict_put(&files->by_module, key, (uintptr_t)file));
    }
    pthread_mutex_unlock(&files->lock);
    return file;
}

static struct st_code_file *open_path(struct st_code_files *files, const char *path)
{
    struct st_error ignored;
    struct st_code_file *file = new_file(files);
    file->own_file = st_file_open(path, files->symbolizer->settings.map_files, &ignored);
    file->elf = file->own_file ? st_elf_open(file->own_file, &file->arena, &ignored) : NULL;
    return keep_if_usable(files, file);
}

struct st_code_file *st_installed_libc(struct st_code_files *files)
{
    const char *root = files->symbolizer->settings.sysroot;
    pthread_mutex_lock(&files->lock);
    for (const char *const *folder = st_system_library_dirs;
         !files->has_sought_libc && !files->libc && *folder; folder++) {
        struct st_path path;
        st_path_format(&path, "%s%s/libc.so.6", root ? root : "", *folder);
        files->libc = open_path(files, path.text);
    }
    files->has_sought_libc = true;
    pthread_mutex_unlock(&files->lock);
    return files->libc;
}

static bool is_elf(const char *path)
{
    struct st_error ignored;
    uint8_t magic[SELFMAG];
    ST_AUTO_CLOSE_FILE struct st_file *file = st_file_peek(path, &ignored);
    return file && st_file_read(file, 0, magic, sizeof magic, &ignored) &&
           st_elf_has_magic(magic, sizeof magic);
}

/* Of a program and its stripped copy, the one with more sections stays. */
static void list_once(struct st_code_files *files, struct st_code_file *file)
{
    const struct st_elf *elf = file->elf;
    ST_VEC_EACH (each, &files->listed) {
        const struct st_elf *other = (*each)->elf;
        if ((elf->build_id.size && st_build_id_equal(&elf->build_id, &other->build_id)) ||
            st_is_same_version(&elf->file->opened_as, &other->file->opened_as)) {
            *each = elf->section_count > other->section_count ? file : *each;
            return;
        }
    }
    st_vec_add(&files->listed, file);
}

static void list_files(struct st_code_files *files)
{
    const struct st_settings *settings = &files->symbolizer->settings;
    ST_AUTO_FREE st_path_list paths = {0};
    size_t opened = 0;
    st_must(st_file_listing_all(settings->symbol_files, &paths));
    ST_VEC_EACH (path, &paths) {
        if (opened == ST_MOST_CODE_FILES) {
            st_warn(&settings->warner,
                    "the symbol paths have over %d programs and libraries; bare addresses are "
                    "sought in only that many",
                    ST_MOST_CODE_FILES);
            break;
        }
        struct st_code_file *file = is_elf(*path) ? open_path(files, *path) : NULL;
        if (file) {
            list_once(files, file);
            opened++;
        }
    }
}

const st_code_file_list *st_listed_code_files(struct st_code_files *files)
{
    pthread_mutex_lock(&files->lock);
    if (!files->has_listed) {
        list_files(files);
        files->has_listed = true;
    }
    pthread_mutex_unlock(&files->lock);
    return &files->listed;
}

struct st_module *st_code_file_module(struct st_code_file *file)
{
    pthread_mutex_lock(&file->lock);
    if (!file->has_tried_module) {
        struct st_error ignored;
        const char *path = file->own_file->path;
        struct st_cached *entry = st_file_is_at(file->own_file, path)
                                      ? st_cache_open(&file->symbolizer->cache, path, &ignored)
                                      : NULL;
        file->module = entry ? st_cached_module(entry, &ignored) : NULL;
        file->has_tried_module = true;
    }
    pthread_mutex_unlock(&file->lock);
    return file->module;
}

const uint64_t *st_calls_at_offset(struct st_code_file *file, unsigned offset)
{
    uint64_t *pages = atomic_load_explicit(&file->calls_by_offset[offset], memory_order_acquire);
    if (pages) {
        return pages;
    }

    /* Two threads may both make it, and get the same. */
    struct st_code_span recent = {0};
    pages = st_must(st_arena_new(&file->arena, uint64_t, file->page_count / 64 + 1));
    for (size_t page = 0; page < file->page_count; page++) {
        uint64_t elf_addr = file->code_start + (page << ST_PAGE_BITS) + offset;
        uint64_t target;
        bool is_call = st_elf_call_in_span(file->elf, &recent, elf_addr, &target) > ST_CALL_NONE;
        pages[page / 64] |= (uint64_t)is_call << page % 64;
    }
    atomic_store_explicit(&file->calls_by_offset[offset], pages, memory_order_release);
    return pages;
}

static void read_slots(struct st_code_file *file)
{
    struct st_elf *elf = file->elf;
    const struct st_elf_section *section = st_elf_section_named(elf, ".rela.dyn");
    struct st_cursor in =
        section ? st_elf_section_content(elf, section->name) : (struct st_cursor){0};
    for (struct st_relocation next; section && st_elf_next_relocation(elf, section, &in, &next);) {
        if (next.type == elf->arch->relative_relocation && next.addend > file->code_start &&
            next.addend < file->code_end) {
            st_must(st_map_put(&file->slots, next.offset, next.addend));
        }
    }
}

uint64_t st_code_file_slot(struct st_code_file *file, uint64_t elf_addr)
{
    pthread_mutex_lock(&file->lock);
    if (!file->has_slots) {
        read_slots(file);
        file->has_slots = true;
    }
    pthread_mutex_unlock(&file->lock);
    return st_map_get(&file->slots, elf_addr);
}
