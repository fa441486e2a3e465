#include "symbolize/image.h"

#include "elf/notes.h"

#define SMALLEST_PAGE 4096

struct st_image *st_image_new(struct st_image_home *home, const struct st_mapping *mapping)
{
    struct st_image *image = st_arena_new(&home->arena, struct st_image, 1);
    const char *path = st_text_new(&home->arena, mapping->path);
    if (!image || !path) {
        return NULL;
    }
    image->home = home;
    image->mapping = *mapping;
    image->mapping.path = st_text_slice(path);
    pthread_mutex_init(&image->lock, NULL);
    return image;
}

void st_image_close(struct st_image *image)
{
    st_cache_release(image->cached, true);
    pthread_mutex_destroy(&image->lock);
}

enum symtrail_reason st_reason_of_error(const struct st_error *err)
{
    switch (err->code) {
    case ENOMEM:
        return SYMTRAIL_OUT_OF_MEMORY;
    case ENOENT:
        return SYMTRAIL_MODULE_NOT_FOUND;
    case ESTALE:
        return SYMTRAIL_MODULE_MISMATCHED;
    default:
        return SYMTRAIL_MODULE_UNREADABLE;
    }
}

static void add_segments(struct st_image *image, const struct st_elf *elf, uint32_t code_flag)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *from = &elf->segments[i];
        if (from->type == PT_LOAD && (from->flags & PF_X) == code_flag) {
            image->segments[image->segment_count++] =
                (struct st_image_segment){elf->file->start + from->file_offset, from->file_size,
                                          from->memory_size, from->elf_addr};
        }
    }
}

static bool take_segments(struct st_image *image, const struct st_elf *elf)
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
    image->segment_count = 0;
    image->segments =
        st_arena_new(&image->home->arena, struct st_image_segment, elf->segment_count);
    if (image->segments && !is_hollow) {
        add_segments(image, elf, PF_X);
        add_segments(image, elf, 0);
    }
    return image->segments != NULL;
}

static bool take_build_id(struct st_image *image, const struct st_build_id *id)
{
    char text[ST_BUILD_ID_TEXT_SIZE];
    if (id->size > 0) {
        image->build_id_text =
            st_text_new(&image->home->arena, st_slice_of(st_build_id_format(id, text)));
    }
    return id->size == 0 || image->build_id_text;
}

static bool read_headers(struct st_image *image, const struct st_file *file, struct st_error *err)
{
    /* A file that was found by its build id may be a symbol file of any format. */
    uint8_t magic[SELFMAG] = {0};
    if (image->mapping.build_id.size > 0 && st_file_read(file, 0, magic, sizeof magic, err) &&
        !st_elf_has_magic(magic, sizeof magic)) {
        return true;
    }

    struct st_arena scratch;
    st_arena_init(&scratch);
    struct st_elf *elf = st_elf_open(file, &scratch, err);
    bool ok = elf && ((take_segments(image, elf) && take_build_id(image, &elf->build_id)) ||
                      st_fail_memory(err));
    st_elf_close(elf);
    st_arena_free(&scratch);
    return ok;
}

static bool open_image(struct st_image *image, struct st_error *err)
{
    struct st_image_home *home = image->home;
    if (!take_build_id(image, &image->mapping.build_id)) {
        return st_fail_memory(err);
    }
    struct st_file *file = home->host.open(home->host.context, &image->mapping, err);
    if (file && !read_headers(image, file, err)) {
        st_file_close(file);
        return false;
    }
    image->cached = file ? st_cache_adopt(home->cache, file, err) : NULL;
    return image->cached != NULL;
}

static void note_failure(struct st_image *image, const struct st_error *err)
{
    image->reason = st_reason_of_error(err);
    image->problem = st_text_new(&image->home->arena, st_slice_of(err->message));
    if (image->home->host.warns) {
        st_warn(&image->home->cache->settings->warner, "%s", err->message);
    }
}

bool st_image_settle(struct st_image *image)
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
