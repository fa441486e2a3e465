#include "target/core/link_map.h"

#include <elf.h>

#define MAX_DYNAMIC_ENTRIES 4096

bool st_dynamic_value(const struct st_memory *memory, unsigned word_size, uint64_t dynamic,
                      uint64_t tag, uint64_t *value)
{
    for (uint64_t i = 0; i < MAX_DYNAMIC_ENTRIES; i++) {
        uint64_t entry = dynamic + i * 2 * word_size;
        uint64_t found;
        st_memory_sized_word(memory, entry, word_size, &found);
        if (found == DT_NULL) {
            break;
        }
        if (found == tag) {
            return st_memory_sized_word(memory, entry + word_size, word_size, value) ==
                   ST_MEMORY_READ;
        }
    }
    return false;
}

uint64_t st_link_map_head(const struct st_memory *memory, unsigned word_size, uint64_t dynamic)
{
    uint64_t debug;
    uint64_t head = 0;
    if (st_dynamic_value(memory, word_size, dynamic, DT_DEBUG, &debug)) {
        st_memory_sized_word(memory, debug + word_size, word_size, &head); /* r_debug.r_map */
    }
    return head;
}

bool st_link_map_read(const struct st_memory *memory, unsigned word_size, uint64_t address,
                      struct st_loaded_object *object)
{
    /* l_addr, l_name, l_ld and l_next of struct link_map */
    uint8_t bytes[4 * sizeof(uint64_t) + ST_SLACK];
    size_t size = (size_t)4 * word_size;
    if (address == 0 || st_memory_read(memory, address, bytes, size) != ST_MEMORY_READ) {
        return false;
    }

    struct st_cursor in = st_cursor_over(bytes, size, false);
    object->bias = st_read_sized(&in, word_size);
    st_memory_path(memory, st_read_sized(&in, word_size), &object->path);
    object->dynamic = st_read_sized(&in, word_size);
    object->next = st_read_sized(&in, word_size);
    return true;
}

void st_memory_path(const struct st_memory *memory, uint64_t runtime_addr, struct st_path *path)
{
    for (size_t i = 0; i < sizeof path->text; i++) {
        if (st_memory_read(memory, runtime_addr + i, &path->text[i], 1) != ST_MEMORY_READ) {
            break;
        }
        if (path->text[i] == '\0') {
            return;
        }
    }
    path->text[0] = '\0';
}
