#include "formats/dwarf/directory.h"

#include "base/sort.h"
#include "formats/dwarf/form.h"

#define PLAIN_READ_AHEAD (2 * ST_KIB)
#define STREAM_READ_AHEAD (256 * ST_KIB)

/* The size of the unit at `offset`, or 0 if it is damaged. */
static uint64_t measure_unit(struct st_lazy_section *info, uint64_t offset, uint64_t end,
                             struct st_read_buffer *buffer)
{
    uint64_t ahead = st_lazy_section_is_streamed(info) ? STREAM_READ_AHEAD : PLAIN_READ_AHEAD;
    uint64_t left = info->size - offset;
    struct st_cursor in;
    struct st_error ignored; /* whoever needs the unit will report it */

    /* Four bytes at first, so as not to read past `end` for a last, tiny unit. */
    for (uint64_t header_size = 4; header_size <= st_min(12, left); header_size += 8) {
        if (!st_read_buffer_view(buffer, info, offset, header_size, st_min(offset + ahead, end),
                                 &in, &ignored)) {
            break;
        }
        uint8_t offset_size;
        uint64_t length = st_read_initial_length(&in, &offset_size);
        if (!in.failed) {
            return length > 0 && length <= left - header_size ? header_size + length : 0;
        }
    }
    return 0;
}

bool st_directory_extend(struct st_dwarf *dwarf, uint64_t end, struct st_read_buffer *buffer)
{
    struct st_lazy_section *info = dwarf->sections[ST_DEBUG_INFO];
    const st_u64s *listed = &dwarf->listed;
    while (dwarf->frontier < st_min(end, info->size)) {
        uint64_t start = dwarf->frontier;
        unsigned failures = st_memory_failures();
        uint64_t size = measure_unit(info, start, end, buffer);
        if (st_memory_failures() != failures || !st_vec_push(&dwarf->starts, start)) {
            return false;
        }

        size_t next = st_count_at_most(listed->items, listed->count, start);
        uint64_t next_listed = next < listed->count ? listed->items[next] : info->size;
        dwarf->frontier = size ? st_min(start + size, next_listed) : next_listed;
    }
    return true;
}

bool st_directory_find(struct st_dwarf *dwarf, uint64_t offset, uint64_t *start)
{
    ST_CLEANUP(st_read_buffer_free) struct st_read_buffer buffer = {0};
    pthread_mutex_lock(&dwarf->directory_lock);
    bool ok = st_directory_extend(dwarf, offset + 1, &buffer);
    size_t count = st_count_at_most(dwarf->starts.items, dwarf->starts.count, offset);
    *start = count ? dwarf->starts.items[count - 1] : 0;
    pthread_mutex_unlock(&dwarf->directory_lock);
    return ok;
}
