/* The dynamic linker's list of loaded objects, in the memory of a process. */
#pragma once

#include "arch/memory.h"
#include "base/path.h"

/* Where damaged lists end. */
#define ST_MAX_LOADED_OBJECTS 4096

struct st_loaded_object {
    uint64_t bias;
    uint64_t dynamic;    /* the runtime address of its dynamic section */
    uint64_t next;       /* the address of the next one, or 0 */
    struct st_path path; /* empty for the program */
};

/* The value of a tag in the dynamic section at a runtime address. False if it has none. */
bool st_dynamic_value(const struct st_memory *memory, unsigned word_size, uint64_t dynamic,
                      uint64_t tag, uint64_t *value);

/* The address of the first object, by way of the program's dynamic section; or 0. */
uint64_t st_link_map_head(const struct st_memory *memory, unsigned word_size, uint64_t dynamic);

bool st_link_map_read(const struct st_memory *memory, unsigned word_size, uint64_t address,
                      struct st_loaded_object *object);

/* Reads a C string. It is empty if it is unreadable or too long. */
void st_memory_path(const struct st_memory *memory, uint64_t runtime_addr, struct st_path *path);
