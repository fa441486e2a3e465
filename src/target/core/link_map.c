#include "target/core/link_map.h"

#include <elf.h>

#define MAX_DYNAMIC_ENTRIES 4096
#define DEBUG_MAP_OFFSET 8 /* of r_map in struct r_debug */

bool st_dynamic_value(const struct st_memory *memory, uint64_t dynamic, uint64_t tag,
                      uint64_t *value)
{
    for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES; i++, dynamic += sizeof(Elf64_Dyn)) {
        uint64_t found;
        st_memory_word(memory, dynamic, &found);
        if (found == DT_NULL) {
            break;
        }
        if (found == tag) {
            return st_memory_word(memory, dynamic + sizeof found, value) == ST_MEMORY_READ;
        }
    }
    return false;
}

uint64_t st_link_map_head(const struct st_memory *memory, uint64_t dynamic)
{
    uint64_t debug;
    uint64_t head = 0;
    if (st_dynamic_value(memory, dynamic, DT_DEBUG, &debug)) {
        st_memory_word(memory, debug + DEBUG_MAP_OFFSET, &head);
    }
    return head;
}

bool st_link_map_read(const struct st_memory *memory, uint64_t address,
                      struct st_loaded_object *object)
{
    uint64_t fields[4]; /* l_addr, l_name, l_ld and l_next of struct link_map */
    if (address == 0 || st_memory_read(memory, address, fields, sizeof fields) != ST_MEMORY_READ) {
        return false;
    }
    object->bias = le64toh(fields[0]);
    st_memory_path(memory, le64toh(fields[1]), &object->path);
    object->dynamic = le64toh(fields[2]);
    object->next = le64toh(fields[3]);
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
