/*
 * A Linux process behind gdbserver, perhaps on another machine. A file of ours stands for one of
 * its files only if their first pages, which hold the headers and the build id, are equal.
 */
#include "base/must.h"
#include "io/file.h"
#include "target/target.h"

#define COMPARED_BYTES (4 * ST_KIB)

struct served_process {
    struct st_target base;
    const char *exe;
    struct st_buffer maps; /* the mappings' paths point into it */
};

static bool is_same_file(struct st_target *target, const struct st_file *file,
                         const struct st_mapping *mapping)
{
    uint8_t ours[COMPARED_BYTES];
    uint8_t theirs[COMPARED_BYTES];
    size_t size = st_min(file->size, sizeof ours);
    struct st_error ignored;
    ST_VEC_EACH (head, &target->mappings) {
        if (head->file_offset == 0 && st_slice_equal(head->path, mapping->path)) {
            return st_file_read(file, 0, ours, size, &ignored) &&
                   st_target_read(target, target->current_thread, head->start, theirs, size) ==
                       ST_MEMORY_READ &&
                   memcmp(ours, theirs, size) == 0;
        }
    }
    return false;
}

static struct st_file *open_file(void *context, const struct st_mapping *mapping,
                                 struct st_error *err)
{
    struct served_process *self = context;
    const char *paths[] = {self->exe, mapping->path.text};
    for (size_t i = 0; i < ST_COUNT(paths); i++) {
        struct st_file *file = st_file_open(paths[i], true, err);
        if (file && is_same_file(&self->base, file, mapping)) {
            return file;
        }
        st_file_close(file);
    }
    st_fail_as(err, ENOENT, "%s: this machine has no copy of it", mapping->path.text);
    return NULL;
}

static bool refresh(struct st_target *target, struct st_error *err)
{
    struct served_process *self = (struct served_process *)target;
    st_mappings *mappings = &target->mappings;
    mappings->count = 0;
    st_buffer_clear(&self->maps);
    if (!target->debugger->ops->read_maps(target->debugger, &self->maps)) {
        return st_fail_as(err, ENOSYS, "%s: not a Linux process", target->name);
    }
    if (!st_parse_mappings(st_buffer_slice(&self->maps), mappings, err)) {
        return false;
    }
    st_must(st_address_space_set(target->space, mappings->items, mappings->count));
    return true;
}

static void close_served(struct st_target *target)
{
    struct served_process *self = (struct served_process *)target;
    symtrail_close(target->source);
    st_vec_free(&target->threads);
    st_vec_free(&target->mappings);
    st_buffer_free(&self->maps);
    free(self);
}

static const struct st_target_ops ops = {
    .refresh = refresh,
    .close = close_served,
};

struct st_target *st_target_open_served(struct symtrail *symbolizer, struct st_target *debugger,
                                        const char *exe, struct st_error *err)
{
    struct served_process *self = st_xnew(struct served_process);
    struct st_file_opener opener = {.open = open_file, .context = self};
    struct st_address_space *space = st_must(st_address_space_new(symbolizer, &opener, err));
    self->exe = exe;
    self->base = (struct st_target){
        .ops = &ops,
        .name = debugger->name,
        .arch = debugger->arch,
        .space = space,
        .source = &space->source,
        .debugger = debugger,
    };
    return &self->base;
}
