/* The public source that is made of the caller's mappings, and BPF's frames in it. */
#include <linux/bpf.h>

#include "formats/elf/notes.h"
#include "symbolize/address_space.h"
#include "symbolize/batch.h"

static_assert(sizeof(struct symtrail_bpf_frame) == sizeof(struct bpf_stack_build_id) &&
                  offsetof(struct symtrail_bpf_frame, offset) ==
                      offsetof(struct bpf_stack_build_id, offset),
              "callers cast the kernel's frames");

/* The parts of the mappings that no later one covers. */
static bool list_visible(const struct symtrail_mapping *given, size_t count, st_mappings *out,
                         struct st_error *err)
{
    ST_CLEANUP(st_vmas_free) struct st_vmas vmas = {0};
    for (const struct symtrail_mapping *each = given; count && each < given + count; each++) {
        struct st_vma vma = {
            .start = each->start,
            .end = each->end,
            .file_offset = each->file_offset,
            .owner = (void *)each,
        };
        if (each->start >= each->end) {
            return st_fail(err, "mapping %td does not end after its start", each - given);
        }
        if (!st_vmas_map(&vmas, &vma)) {
            return st_fail_memory(err);
        }
    }

    ST_VEC_EACH (vma, &vmas) {
        const struct symtrail_mapping *from = vma->owner;
        struct st_mapping mapping = {
            .start = vma->start,
            .end = vma->end,
            .file_offset = vma->file_offset,
            .flags = ST_MAPPING_READ | ST_MAPPING_EXECUTE,
        };
        st_mapping_set_path(&mapping, st_slice_of(from->path ? from->path : ""));
        if (from->build_id && *from->build_id &&
            !st_build_id_parse(&mapping.build_id, st_slice_of(from->build_id))) {
            return st_fail(err, "mapping %td: '%s' is not a build id", from - given,
                           from->build_id);
        }
        if (!st_vec_push(out, mapping)) {
            return st_fail_memory(err);
        }
    }
    return true;
}

struct symtrail_source *symtrail_open_mappings(struct symtrail *symbolizer,
                                               const struct symtrail_mapping *mappings,
                                               size_t count, struct symtrail_error *error)
{
    struct st_error err;
    ST_AUTO_FREE st_mappings visible = {0};
    struct st_address_space *space =
        list_visible(mappings, count, &visible, &err)
            ? st_address_space_new(symbolizer, &(struct st_file_opener){.warns = true}, &err)
            : NULL;
    if (space && !st_address_space_set(space, visible.items, visible.count)) {
        symtrail_close(&space->source);
        space = NULL;
        st_fail_memory(&err);
    }
    return st_export_source(space ? &space->source : NULL, &err, error);
}

static struct st_mapped_file *file_with_id(struct st_address_space *space, struct st_build_id id)
{
    char text[ST_BUILD_ID_TEXT_SIZE];
    st_build_id_format(&id, text);

    struct st_mapped_file *found = NULL;
    const struct st_vmas *vmas = st_address_space_enter(space);
    ST_VEC_EACH (vma, vmas) {
        if (!found && !st_vma_open(vma) &&
            st_slice_is(st_slice_of(vma->file->build_id_text), text)) {
            found = vma->file;
        }
    }
    st_address_space_leave(space);
    return found ? found : st_address_space_file(space, &(struct st_mapping){.build_id = id});
}

/* `files` remembers the mapped file of each build id. */
static struct st_query query_of(struct st_address_space *space, struct st_dict *files,
                                const struct symtrail_bpf_frame *frame)
{
    if (frame->status == BPF_STACK_BUILD_ID_IP) {
        struct st_location location;
        st_address_space_locate(space, frame->offset, &location);
        return location.query;
    }
    if (frame->status != BPF_STACK_BUILD_ID_VALID) {
        return (struct st_query){.reason = SYMTRAIL_UNMAPPED};
    }

    struct st_key key = ST_KEY(st_key_of(frame->build_id));
    struct st_mapped_file *mapped = st_dict_get_pointer(files, key);
    if (!mapped) {
        mapped = file_with_id(space, st_build_id_unpadded(frame->build_id));
        if (!mapped || !st_dict_put(files, key, (uintptr_t)mapped)) {
            return (struct st_query){.reason = SYMTRAIL_OUT_OF_MEMORY};
        }
    }
    return st_query_of_file_offset(mapped, frame->offset);
}

int symtrail_lookup_bpf_frames(struct symtrail_source *source,
                               const struct symtrail_bpf_frame *frames, size_t count,
                               uint32_t flags, struct symtrail_result *results)
{
    struct st_address_space *space =
        source->ops->address_space ? source->ops->address_space(source) : NULL;
    if (!space || &space->source != source) {
        return -ENOTSUP;
    }
    if (flags & ~(uint32_t)SYMTRAIL_RETURN_ADDRESSES) {
        return -EINVAL;
    }

    ST_CLEANUP(st_dict_free) struct st_dict files = {0};
    ST_AUTO_FREE ST_VEC(struct st_query) queries = {0};
    if (!st_vec_resize(&queries, count)) {
        return -ENOMEM;
    }
    for (size_t i = 0; i < count; i++) {
        queries.items[i] = query_of(space, &files, &frames[i]);
    }

    struct st_lookup_batch batch = st_batch_of_queries(source->symbolizer, queries.items, count);
    batch.flags = flags;
    return st_batch_look_up(&batch, results);
}
