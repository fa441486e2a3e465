/* Rust values in a target's memory, taken apart by their types. Only what is live is a part. */
#pragma once

#include "rust/malloc.h"
#include "rust/types.h"

struct st_rust_module {
    struct st_rust_index *index;
    uint64_t bias; /* a runtime address less its ELF address */
};

/* One address space that stands still. */
struct st_rust_target {
    struct st_memory memory;
    size_t block_size; /* see st_memory_cache_init */
    const struct st_rust_module *modules;
    size_t module_count;
    struct st_address_range libc_data; /* optional: glibc's, whose malloc tells what is freed */
    st_page_finder *page_at;           /* optional */
};

/* It must not move once it is ready. */
struct st_value_reader {
    struct st_rust_target target;
    struct st_memory_cache memory;
    struct st_malloc malloc;
    st_bytes scratch_gaps;      /* optional: 1 for each byte of the scratch that is not known */
    struct st_map vtables;      /* their types, by runtime address */
    struct st_map task_layouts; /* see rust/runtimes/task.h */
    struct st_arena arena;
};

void st_value_reader_init(struct st_value_reader *reader, struct st_rust_target target);
void st_value_reader_free(struct st_value_reader *reader);

/* How a part belongs to its whole. */
enum {
    ST_PART_ELSEWHERE = 1 << 0, /* it is behind a pointer */
    ST_PART_DYN_FUTURE = 1 << 1,
};

struct st_rust_value {
    struct st_rust_type *type; /* classified */
    uint64_t addr;
    uint32_t how;
};

typedef ST_VEC(struct st_rust_value) st_rust_values;

enum st_fault {
    ST_FAULT_NONE,
    ST_FAULT_UNREADABLE,
    ST_FAULT_FREED,
    ST_FAULT_BAD_TAG,
    ST_FAULT_BAD_VTABLE,
    ST_FAULT_BAD_LENGTH,
    ST_FAULT_CYCLE,
    ST_FAULT_OPTIMIZED_OUT,
    ST_FAULT_UNKNOWN_TYPE, /* a sound vtable that the debug data does not describe */
};

/* A phrase for people. */
const char *st_fault_text(enum st_fault fault);

/* How many of these bytes the optimizer has dropped from a value that was put together. */
uint64_t st_value_gap_size(const struct st_value_reader *reader, uint64_t addr, uint64_t size);

/* The module that has an address in its segments, or NULL. */
const struct st_rust_module *st_module_holding(const struct st_rust_target *target,
                                               uint64_t runtime_addr);

/* The type of this full name in any module, classified; or NULL. */
struct st_rust_type *st_rust_type_in(const struct st_rust_target *target, const char *name);

/* A field of the struct at an address as a number, or 0 if it is missing or unreadable. */
ST_INLINE uint64_t st_read_field(struct st_value_reader *reader, uint64_t addr,
                                 struct st_rust_field field)
{
    unsigned size = field.type ? (unsigned)st_min(field.type->size, 8) : 0;
    return size ? st_cached_peek(&reader->memory, addr + field.offset, size) : 0;
}

/* The type that a vtable is for, classified; or NULL. */
struct st_rust_type *st_vtable_type(struct st_value_reader *reader, uint64_t runtime_addr);

/* Sets *variant to the live one of an enum or a coroutine. */
enum st_fault st_value_variant(struct st_value_reader *reader, struct st_rust_value value,
                               const struct st_rust_variant **variant);

struct st_parts_request {
    uint8_t reach; /* only parts whose types have one of these are wanted */
    size_t most;   /* of a collection's items */
    st_rust_values *out;
};

/* Appends members, the fields of the live variant, items, or what a safe pointer points at. */
enum st_fault st_value_parts(struct st_value_reader *reader, struct st_rust_value value,
                             const struct st_parts_request *request);
