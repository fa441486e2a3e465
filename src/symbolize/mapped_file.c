#include "symbolize/mapped_file.h"

#include "base/scan.h"
#include "formats/elf/notes.h"
#include "locate/content_checksums.h"

#define SMALLEST_PAGE 4096

/* A string that may stand in a result. NULL when memory is out. */
static const char *keep(struct st_mapped_file *mapped, const char *string)
{
    return st_text_chars(st_text_new(&mapped->file_set->arena, st_slice_of(string)));
}

static struct st_mapped_file *new_mapped_file(struct st_file_set *file_set,
                                              const struct st_mapping *mapping)
{
    struct st_mapped_file *mapped = st_arena_new(&file_set->arena, struct st_mapped_file, 1);
    const struct st_text *path = st_text_new(&file_set->arena, mapping->path);
    if (!mapped || !path) {
        return NULL;
    }
    mapped->file_set = file_set;
    mapped->mapping = *mapping;
    mapped->mapping.path = st_text_slice(path);
    pthread_mutex_init(&mapped->lock, NULL);
    return mapped;
}

bool st_mapped_file_is_outdated(const struct st_mapped_file *mapped)
{
    const struct st_cached *cached = mapped->is_settled ? mapped->cached : NULL;
    const struct st_module *module = cached ? cached->module : NULL;
    return cached &&
           ((module && module->freshness == ST_STALE) || st_file_may_have_changed(cached->file));
}

/* A deleted file can only be opened by where it is mapped now. */
static void follow(struct st_mapped_file *mapped, const struct st_mapping *mapping)
{
    pthread_mutex_lock(&mapped->lock);
    mapped->mapping.start = mapping->start;
    mapped->mapping.end = mapping->end;
    pthread_mutex_unlock(&mapped->lock);
}

struct st_mapped_file *st_mapped_file_for(struct st_file_set *file_set,
                                          const struct st_mapping *mapping)
{
    /* An archive holds many modules, which only the offset tells apart. */
    struct st_slice path = mapping->path;
    bool is_archive = st_slice_ends(path, ".apk");
    uint64_t place[] = {mapping->device, mapping->inode, mapping->code_checksum,
                        is_archive ? mapping->file_offset : 0};
    struct st_slice id = {(const char *)mapping->build_id.bytes, mapping->build_id.size};
    struct st_key key = ST_KEY(path, id, st_key_of(place));

    struct st_mapped_file *mapped = st_dict_get_pointer(&file_set->by_key, key);
    if (mapped && !(file_set->opener.follows_changes && st_mapped_file_is_outdated(mapped))) {
        follow(mapped, mapping);
        return mapped;
    }
    mapped = new_mapped_file(file_set, mapping);
    bool ok = mapped && st_vec_push(&file_set->files, mapped) &&
              st_dict_put(&file_set->by_key, key, (uintptr_t)mapped);
    return ok ? mapped : NULL;
}

/* It can be opened again, and so its memory is used again if its file comes back. */
static void close_mapped_file(struct st_mapped_file *mapped)
{
    st_cache_release(mapped->cached, true);
    mapped->cached = NULL;
    mapped->reason = SYMTRAIL_COMPLETE;
    mapped->is_settled = false;
}

void st_file_set_sweep(struct st_file_set *file_set)
{
    ST_VEC_EACH (mapped, &file_set->files) {
        if (!(*mapped)->is_needed) {
            close_mapped_file(*mapped);
        }
        (*mapped)->is_needed = false;
    }
}

uint32_t st_mapped_file_code_checksum(struct st_mapped_file *mapped)
{
    if (!mapped->build_id_text && !mapped->code_checksum) {
        mapped->code_checksum = 1ULL << 32 | st_code_checksum(mapped->cached->file);
    }
    return (uint32_t)mapped->code_checksum;
}

/* A separate debug file has no code to compare. */
static bool has_same_code(void *context, const struct st_file *file, struct st_error *why)
{
    const struct st_mapping *mapping = context;
    uint32_t found = mapping->code_checksum ? st_code_checksum(file) : 0;
    return !found || found == mapping->code_checksum ||
           st_fail(why, "%s is another build: its code is not that which ran", file->path);
}

struct st_file *st_find_mapped_file(const struct st_settings *settings,
                                    const struct st_mapping *mapping, enum st_index_use index_use,
                                    struct st_error *err)
{
    struct st_wanted_file wanted = {.path = mapping->path.length ? mapping->path.text : NULL,
                                    .id = mapping->build_id,
                                    .fits = has_same_code,
                                    .context = (void *)mapping,
                                    .index_use = index_use};
    struct st_file *file = st_locate_program(settings, &wanted, err);
    if (!file && err->code == EEXIST) {
        err->code = ENOENT;
    }
    return file;
}

void st_file_set_init(struct st_file_set *file_set, struct st_cache *cache,
                      const struct st_file_opener *opener)
{
    *file_set = (struct st_file_set){.opener = opener ? *opener : (struct st_file_opener){0},
                                     .cache = cache};
    st_arena_init(&file_set->arena);
}

void st_file_set_free(struct st_file_set *file_set)
{
    ST_VEC_EACH (mapped, &file_set->files) {
        close_mapped_file(*mapped);
        pthread_mutex_destroy(&(*mapped)->lock);
    }
    st_vec_free(&file_set->files);
    st_dict_free(&file_set->by_key);
    st_arena_free(&file_set->arena);
}

static void add_segments(struct st_mapped_file *mapped, const struct st_elf *elf,
                         uint32_t code_flag)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *from = &elf->segments[i];
        if (from->type == PT_LOAD && (from->flags & PF_X) == code_flag) {
            mapped->segments[mapped->segment_count++] =
                (struct st_mapped_file_segment){mapped->cached->file->start + from->file_offset,
                                                from->file_size, from->memory_size, from->elf_addr};
        }
    }
}

static bool take_segments(struct st_mapped_file *mapped, const struct st_elf *elf)
{
    /* objcopy --only-keep-debug empties the code segments, and moves them in the file. */
    bool is_hollow = false;
    uint64_t lowest = UINT64_MAX;
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_LOAD) {
            lowest = st_min(lowest, segment->elf_addr);
            is_hollow |= (segment->flags & (PF_X | PF_W)) == PF_X &&
                         segment->file_size < segment->memory_size;
        }
    }
    mapped->lowest_elf_addr = lowest == UINT64_MAX ? 0 : lowest & ~(uint64_t)(SMALLEST_PAGE - 1);
    mapped->segments =
        st_arena_new(&mapped->file_set->arena, struct st_mapped_file_segment, elf->segment_count);
    if (mapped->segments && !is_hollow) {
        add_segments(mapped, elf, PF_X);
        add_segments(mapped, elf, 0);
    }
    return mapped->segments != NULL;
}

static bool take_build_id(struct st_mapped_file *mapped, const struct st_build_id *id)
{
    char text[ST_BUILD_ID_TEXT_SIZE];
    if (id->size > 0) {
        mapped->build_id_text = keep(mapped, st_build_id_format(id, text));
    }
    return id->size == 0 || mapped->build_id_text;
}

static bool take_headers(struct st_mapped_file *mapped, const struct st_elf *elf,
                         struct st_error *err)
{
    return (take_segments(mapped, elf) && take_build_id(mapped, &elf->build_id)) ||
           st_fail_memory(err);
}

static bool read_headers(struct st_mapped_file *mapped, struct st_error *err)
{
    /* A file that was found by its build id may be a symbol file of any format. */
    const struct st_file *file = mapped->cached->file;
    uint8_t magic[SELFMAG] = {0};
    if (mapped->mapping.build_id.size > 0 && st_file_read(file, 0, magic, sizeof magic, err) &&
        !st_elf_has_magic(magic, sizeof magic)) {
        const struct st_module *module = st_cached_module(mapped->cached, err);
        return module && (!module->elf || take_headers(mapped, module->elf, err));
    }

    ST_CLEANUP(st_arena_free) struct st_arena scratch;
    st_arena_init(&scratch);
    struct st_elf *elf = st_elf_open(file, &scratch, err);
    bool ok = elf && take_headers(mapped, elf, err);
    st_elf_close(elf);
    return ok;
}

/* A container's file is opened as /proc/PID/root/PATH, so that its debug data is found in there. */
static const char *name_of(const struct st_file *file)
{
    uint64_t pid;
    struct st_slice rest = st_slice_of(file->path);
    bool has_root = st_scan_literal(&rest, "/proc/") && st_scan_decimal(&rest, &pid) &&
                    st_scan_literal(&rest, "/root/");
    return has_root ? rest.text - 1 : file->path;
}

static bool open_mapped_file(struct st_mapped_file *mapped, struct st_error *err)
{
    struct st_file_set *file_set = mapped->file_set;
    mapped->segment_count = 0;
    mapped->code_checksum = 0;
    mapped->build_id_text = NULL;
    if (!take_build_id(mapped, &mapped->mapping.build_id)) {
        return st_fail_memory(err);
    }
    struct st_file *file =
        file_set->opener.open
            ? file_set->opener.open(file_set->opener.context, &mapped->mapping, err)
            : st_find_mapped_file(file_set->cache->settings, &mapped->mapping, ST_INDEX_UNWANTED,
                                  err);
    mapped->cached = file ? st_cache_adopt_as(file_set->cache, file, name_of(file), err) : NULL;
    if (!mapped->cached) {
        return false;
    }
    mapped->path = keep(mapped, mapped->cached->name_text->chars);
    if (mapped->path ? read_headers(mapped, err) : st_fail_memory(err)) {
        return true;
    }
    st_cache_release(mapped->cached, false);
    mapped->cached = NULL;
    return false;
}

static void note_failure(struct st_mapped_file *mapped, const struct st_error *err)
{
    mapped->reason = st_reason_of_error(err);
    mapped->problem = keep(mapped, err->message);
    bool is_jit_memory = (err->code == ENOEXEC || err->code == ENOENT) &&
                         st_slice_starts(mapped->mapping.path, "/memfd:");
    if (mapped->file_set->opener.warns && !is_jit_memory) {
        st_warn(&mapped->file_set->cache->settings->warner, "%s", err->message);
    }
}

bool st_mapped_file_settle(struct st_mapped_file *mapped)
{
    struct st_error err;
    pthread_mutex_lock(&mapped->lock);
    if (!mapped->is_settled) {
        bool ok = open_mapped_file(mapped, &err);
        if (!ok && err.code != ENOMEM) {
            note_failure(mapped, &err);
        }
        mapped->is_settled = ok || err.code != ENOMEM;
    }
    pthread_mutex_unlock(&mapped->lock);
    return mapped->is_settled;
}
