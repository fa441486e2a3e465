#include "symbolize/mapped_file.h"

#include "base/scan.h"
#include "formats/elf/notes.h"
#include "locate/content_checksums.h"
#include "locate/program_files.h"

#define SMALLEST_PAGE 4096

/* A string that may stand in a result. NULL when memory is out. */
static const char *keep(struct st_mapped_file *image, const char *string)
{
    return st_text_chars(st_text_new(&image->home->arena, st_slice_of(string)));
}

static struct st_mapped_file *new_image(struct st_file_set *home, const struct st_mapping *mapping)
{
    struct st_mapped_file *image = st_arena_new(&home->arena, struct st_mapped_file, 1);
    const struct st_text *path = st_text_new(&home->arena, mapping->path);
    if (!image || !path) {
        return NULL;
    }
    image->home = home;
    image->mapping = *mapping;
    image->mapping.path = st_text_slice(path);
    pthread_mutex_init(&image->lock, NULL);
    return image;
}

bool st_mapped_file_is_outdated(const struct st_mapped_file *image)
{
    const struct st_cached *cached = image->is_settled ? image->cached : NULL;
    const struct st_module *module = cached ? cached->module : NULL;
    return cached &&
           ((module && module->freshness == ST_STALE) || st_file_may_have_changed(cached->file));
}

/* A deleted file can only be opened by where it is mapped now. */
static void follow(struct st_mapped_file *image, const struct st_mapping *mapping)
{
    pthread_mutex_lock(&image->lock);
    image->mapping.start = mapping->start;
    image->mapping.end = mapping->end;
    pthread_mutex_unlock(&image->lock);
}

struct st_mapped_file *st_mapped_file_for(struct st_file_set *home,
                                          const struct st_mapping *mapping)
{
    /* An archive holds many modules, which only the offset tells apart. */
    struct st_slice path = mapping->path;
    bool is_archive = path.length > 4 && memcmp(path.text + path.length - 4, ".apk", 4) == 0;
    uint64_t place[] = {mapping->device, mapping->inode, mapping->code_checksum,
                        is_archive ? mapping->file_offset : 0};
    struct st_slice id = {(const char *)mapping->build_id.bytes, mapping->build_id.size};
    struct st_key key = ST_KEY(path, id, st_key_of(place));

    struct st_mapped_file *image = st_dict_get_pointer(&home->by_key, key);
    if (image && !(home->host.follows_changes && st_mapped_file_is_outdated(image))) {
        follow(image, mapping);
        return image;
    }
    image = new_image(home, mapping);
    bool ok = image && st_vec_push(&home->images, image) &&
              st_dict_put(&home->by_key, key, (uintptr_t)image);
    return ok ? image : NULL;
}

/* It can be opened again, and so its memory is used again if its file comes back. */
static void close_image(struct st_mapped_file *image)
{
    st_cache_release(image->cached, true);
    image->cached = NULL;
    image->reason = SYMTRAIL_COMPLETE;
    image->is_settled = false;
}

void st_file_set_sweep(struct st_file_set *home)
{
    ST_VEC_EACH (image, &home->images) {
        if (!(*image)->is_needed) {
            close_image(*image);
        }
        (*image)->is_needed = false;
    }
}

uint32_t st_mapped_file_code_checksum(struct st_mapped_file *image)
{
    if (!image->build_id_text && !image->code_checksum) {
        image->code_checksum = 1ULL << 32 | st_code_checksum(image->cached->file);
    }
    return (uint32_t)image->code_checksum;
}

/* A separate debug file has no code to compare. */
static bool has_same_code(void *context, const struct st_file *file, struct st_error *why)
{
    const struct st_mapping *mapping = context;
    uint32_t found = mapping->code_checksum ? st_code_checksum(file) : 0;
    return !found || found == mapping->code_checksum ||
           st_fail(why, "%s is another build: its code is not that which ran", file->path);
}

static struct st_file *find(const struct st_settings *settings, const struct st_mapping *mapping,
                            enum st_index_use index_use, struct st_error *err)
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

struct st_file *st_find_mapped_file(const struct st_settings *settings,
                                    const struct st_mapping *mapping, struct st_error *err)
{
    return find(settings, mapping, ST_INDEX_UNWANTED, err);
}

struct st_file *st_find_symbols_file(const struct st_settings *settings,
                                     const struct st_mapping *mapping, struct st_error *err)
{
    return find(settings, mapping, ST_INDEX_PREFERRED, err);
}

void st_file_set_init(struct st_file_set *home, struct st_cache *cache,
                      const struct st_file_opener *host)
{
    *home = (struct st_file_set){.host = host ? *host : (struct st_file_opener){0}, .cache = cache};
    st_arena_init(&home->arena);
}

void st_file_set_free(struct st_file_set *home)
{
    ST_VEC_EACH (image, &home->images) {
        close_image(*image);
        pthread_mutex_destroy(&(*image)->lock);
    }
    st_vec_free(&home->images);
    st_dict_free(&home->by_key);
    st_arena_free(&home->arena);
}

static void add_segments(struct st_mapped_file *image, const struct st_elf *elf, uint32_t code_flag)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *from = &elf->segments[i];
        if (from->type == PT_LOAD && (from->flags & PF_X) == code_flag) {
            image->segments[image->segment_count++] =
                (struct st_mapped_file_segment){image->cached->file->start + from->file_offset,
                                                from->file_size, from->memory_size, from->elf_addr};
        }
    }
}

static bool take_segments(struct st_mapped_file *image, const struct st_elf *elf)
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
    image->lowest_elf_addr = lowest == UINT64_MAX ? 0 : lowest & ~(uint64_t)(SMALLEST_PAGE - 1);
    image->segments =
        st_arena_new(&image->home->arena, struct st_mapped_file_segment, elf->segment_count);
    if (image->segments && !is_hollow) {
        add_segments(image, elf, PF_X);
        add_segments(image, elf, 0);
    }
    return image->segments != NULL;
}

static bool take_build_id(struct st_mapped_file *image, const struct st_build_id *id)
{
    char text[ST_BUILD_ID_TEXT_SIZE];
    if (id->size > 0) {
        image->build_id_text = keep(image, st_build_id_format(id, text));
    }
    return id->size == 0 || image->build_id_text;
}

static bool take_headers(struct st_mapped_file *image, const struct st_elf *elf,
                         struct st_error *err)
{
    return (take_segments(image, elf) && take_build_id(image, &elf->build_id)) ||
           st_fail_memory(err);
}

static bool read_headers(struct st_mapped_file *image, struct st_error *err)
{
    /* A file that was found by its build id may be a symbol file of any format. */
    const struct st_file *file = image->cached->file;
    uint8_t magic[SELFMAG] = {0};
    if (image->mapping.build_id.size > 0 && st_file_read(file, 0, magic, sizeof magic, err) &&
        !st_elf_has_magic(magic, sizeof magic)) {
        const struct st_module *module = st_cached_module(image->cached, err);
        return module && (!module->elf || take_headers(image, module->elf, err));
    }

    struct st_arena scratch;
    st_arena_init(&scratch);
    struct st_elf *elf = st_elf_open(file, &scratch, err);
    bool ok = elf && take_headers(image, elf, err);
    st_elf_close(elf);
    st_arena_free(&scratch);
    return ok;
}

/* A container's file is opened as /proc/PID/root/PATH, so that its debug data is sought in there.
 */
static const char *name_of(const struct st_file *file)
{
    uint64_t pid;
    struct st_slice rest = st_slice_of(file->path);
    bool has_root = st_scan_literal(&rest, "/proc/") && st_scan_decimal(&rest, &pid) &&
                    st_scan_literal(&rest, "/root/");
    return has_root ? rest.text - 1 : file->path;
}

static bool open_image(struct st_mapped_file *image, struct st_error *err)
{
    struct st_file_set *home = image->home;
    image->segment_count = 0;
    image->code_checksum = 0;
    image->build_id_text = NULL;
    if (!take_build_id(image, &image->mapping.build_id)) {
        return st_fail_memory(err);
    }
    struct st_file *file = home->host.open
                               ? home->host.open(home->host.context, &image->mapping, err)
                               : st_find_mapped_file(home->cache->settings, &image->mapping, err);
    image->cached = file ? st_cache_adopt_as(home->cache, file, name_of(file), err) : NULL;
    if (!image->cached) {
        return false;
    }
    image->path = keep(image, image->cached->name_text->chars);
    if (image->path ? read_headers(image, err) : st_fail_memory(err)) {
        return true;
    }
    st_cache_release(image->cached, false);
    image->cached = NULL;
    return false;
}

static void note_failure(struct st_mapped_file *image, const struct st_error *err)
{
    image->reason = st_reason_of_error(err);
    image->problem = keep(image, err->message);
    bool is_jit_memory = (err->code == ENOEXEC || err->code == ENOENT) &&
                         st_slice_starts(image->mapping.path, "/memfd:");
    if (image->home->host.warns && !is_jit_memory) {
        st_warn(&image->home->cache->settings->warner, "%s", err->message);
    }
}

bool st_mapped_file_settle(struct st_mapped_file *image)
{
    struct st_error err;
    pthread_mutex_lock(&image->lock);
    if (!image->is_settled) {
        bool ok = open_image(image, &err);
        if (!ok && err.code != ENOMEM) {
            note_failure(image, &err);
        }
        image->is_settled = ok || err.code != ENOMEM;
    }
    pthread_mutex_unlock(&image->lock);
    return image->is_settled;
}
