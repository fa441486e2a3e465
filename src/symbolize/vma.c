#include "symbolize/vma.h"

#include "base/sort.h"

static bool reserve(struct st_vmas *vmas, size_t count)
{
    size_t item_room = vmas->capacity;
    size_t end_room = vmas->capacity;
    if (count > vmas->capacity &&
        !(st_vec_grow((void *)&vmas->items, &item_room, count, sizeof *vmas->items) &&
          st_vec_grow((void *)&vmas->ends, &end_room, count, sizeof *vmas->ends))) {
        return false;
    }
    vmas->capacity = st_min(item_room, end_room);
    return true;
}

bool st_vmas_map(struct st_vmas *vmas, const struct st_vma *added)
{
    if (!reserve(vmas, vmas->count + 2)) {
        return false;
    }

    /* It replaces those from `first` up to `last`, but for what they have below and above it. */
    struct st_vma *items = vmas->items;
    size_t first = st_count_at_most(vmas->ends, vmas->count, added->start);
    size_t last = first;
    while (last < vmas->count && items[last].start < added->end) {
        last++;
    }

    struct st_vma parts[3];
    size_t count = 0;
    if (first < last && items[first].start < added->start) {
        parts[count] = items[first];
        parts[count++].end = added->start;
    }
    parts[count++] = *added;
    if (first < last && items[last - 1].end > added->end) {
        parts[count] = items[last - 1];
        parts[count].file_offset += added->end - parts[count].start;
        parts[count++].start = added->end;
    }

    size_t above = vmas->count - last;
    memmove(items + first + count, items + last, above * sizeof *items);
    memmove(vmas->ends + first + count, vmas->ends + last, above * sizeof *vmas->ends);
    for (size_t i = 0; i < count; i++) {
        items[first + i] = parts[i];
        vmas->ends[first + i] = parts[i].end;
    }
    vmas->count = first + count + above;
    return true;
}

bool st_vmas_append(struct st_vmas *vmas, const struct st_vma *added)
{
    if (!reserve(vmas, vmas->count + 1)) {
        return false;
    }
    vmas->items[vmas->count++] = *added;
    return true;
}

bool st_vmas_copy(struct st_vmas *to, const struct st_vmas *from)
{
    if (!reserve(to, from->count)) {
        return false;
    }
    to->count = from->count;
    if (from->count > 0) {
        memcpy(to->items, from->items, from->count * sizeof *to->items);
        memcpy(to->ends, from->ends, from->count * sizeof *to->ends);
    }
    return true;
}

void st_vmas_sort(struct st_vmas *vmas)
{
    st_vec_sort_by(vmas, start);
    for (size_t i = 0; i < vmas->count; i++) {
        struct st_vma *vma = &vmas->items[i];
        if (i + 1 < vmas->count) {
            vma->end = st_min(vma->end, vma[1].start);
        }
        vmas->ends[i] = vma->end;
    }
}

void st_vmas_free(struct st_vmas *vmas)
{
    free(vmas->items);
    free(vmas->ends);
    *vmas = (struct st_vmas){0};
}

struct st_vma *st_vmas_find(const struct st_vmas *vmas, uint64_t runtime_addr)
{
    return st_vma_at(vmas, st_count_at_most(vmas->ends, vmas->count, runtime_addr), runtime_addr);
}

struct st_query st_vma_miss(const struct st_vma *vma, enum symtrail_reason reason)
{
    if (!vma) {
        return (struct st_query){.reason = SYMTRAIL_UNMAPPED};
    }
    return (struct st_query){.path = vma->name,
                             .reason = vma->has_file ? reason : SYMTRAIL_ANONYMOUS};
}

struct st_query st_query_of_file_offset(struct st_mapped_file *mapped, uint64_t file_offset)
{
    struct st_query query = {.reason = st_mapped_file_open(mapped)};
    if (query.reason) {
        return query;
    }

    query.path = mapped->path;
    if (st_mapped_file_addr_of_offset(mapped, mapped->cached->file->start + file_offset,
                                      &query.elf_addr)) {
        query.reason = st_cached_use(mapped->cached, &query.module);
    } else {
        /* A file with only debug data does not know the offsets. */
        query.reason = mapped->segment_count ? SYMTRAIL_OUTSIDE_FILE : SYMTRAIL_MODULE_NOT_FOUND;
    }
    return query;
}
