#include "tools/async/gdb/served.h"

#include "io/file.h"
#include "tools/async/local.h"
#include "unwind/space.h"

#define COMPARED_BYTES (4 * ST_KIB)

static bool is_same_file(const struct st_served_process *process, const struct st_file *file,
                         const struct st_mapping *mapping)
{
    const struct st_debuggee *debuggee = process->debuggee;
    uint8_t ours[COMPARED_BYTES];
    uint8_t theirs[COMPARED_BYTES];
    size_t size = st_min(file->size, sizeof ours);
    struct st_error ignored;
    ST_VEC_EACH (head, &process->mappings) {
        if (head->file_offset == 0 && st_slice_equal(head->path, mapping->path)) {
            return st_file_read(file, 0, ours, size, &ignored) &&
                   debuggee->read(debuggee->context, process->thread, head->start, theirs, size) ==
                       ST_MEMORY_READ &&
                   memcmp(ours, theirs, size) == 0;
        }
    }
    return false;
}

static struct st_file *open_file(void *context, const struct st_mapping *mapping,
                                 struct st_error *err)
{
    const struct st_served_process *process = context;
    const char *paths[] = {process->program, mapping->path.text};
    for (size_t i = 0; i < ST_COUNT(paths); i++) {
        struct st_file *file = st_file_open(paths[i], true, err);
        if (file && is_same_file(process, file, mapping)) {
            return file;
        }
        st_file_close(file);
    }
    st_fail_as(err, ENOENT, "%s: this machine has no copy of it", mapping->path.text);
    return NULL;
}

static bool update(struct st_served_process *process, struct st_slice maps, struct st_error *err)
{
    const struct st_debuggee *debuggee = process->debuggee;
    st_u64s threads = {0};
    process->thread = debuggee->list_threads(debuggee->context, &threads) ? threads.items[0] : 0;
    st_vec_free(&threads);

    if (!process->space) {
        struct st_file_opener host = {.open = open_file, .context = process};
        process->space = st_address_space_new(process->symbolizer, &host, err);
    }
    st_mappings *mappings = &process->mappings;
    return process->space && st_parse_mappings(maps, mappings, err) &&
           (st_address_space_set(process->space, mappings->items, mappings->count) ||
            st_fail_memory(err)) &&
           st_async_mapped_update(&process->mapped, process->space, mappings, err);
}

bool st_served_snapshot(struct st_served_process *process, struct st_slice maps, bool wants_locals,
                        struct st_async_tree *tree, struct st_error *err)
{
    bool is_done = update(process, maps, err);
    if (is_done) {
        struct st_async_target target = {
            .unwind = {.arch = st_arch_of(process->machine),
                       .find_code = st_space_find_code,
                       .context = process->space},
        };
        struct st_async_request request = {.wants_locals = wants_locals,
                                           .debuggee = process->debuggee};
        st_async_mapped_describe(&process->mapped, &target);
        is_done = st_async_snapshot_held(&target, &request, tree, err);
    }
    st_vec_free(&process->mappings);
    return is_done;
}

void st_served_free(struct st_served_process *process)
{
    st_async_mapped_free(&process->mapped);
    if (process->space) {
        symtrail_close(&process->space->source);
    }
    *process = (struct st_served_process){0};
}
