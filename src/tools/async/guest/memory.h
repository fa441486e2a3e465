/* Private to the session: a target's memory, as each of its address spaces sees it. */
#pragma once

#include "arch/riscv/paging.h"
#include "base/map.h"
#include "formats/dwarf/ranges.h"
#include "target/target.h"

/* Set the first two members, and zero the rest. */
struct st_guest_memory {
    struct st_target *target;
    unsigned xlen;

    bool has_asked_for_ram;
    st_address_ranges ram; /* empty if unknown */
    struct st_map blocks;  /* of physical memory that was read at this stop */
    st_bytes bytes;
};

void st_guest_memory_free(struct st_guest_memory *machine);

/* The target has run, so its memory must be read anew. */
void st_guest_memory_invalidate(struct st_guest_memory *machine);

typedef ST_VEC(struct st_hart) st_harts;

/* Appends all of them. False if the target has failed, or memory is out. */
bool st_machine_read_harts(const struct st_guest_memory *machine, st_harts *harts);

/* Or ROM. True if the target cannot tell. */
bool st_guest_is_ram(struct st_guest_memory *machine, uint64_t physical_addr);

struct st_view {
    struct st_guest_memory *machine;
    struct st_rv_tables tables;
    bool is_user; /* only user pages count, and otherwise only the others */

    /* We ask the hart, which is in this space, and walk no tables. It suits a few small reads. */
    bool asks_hart;
    uint64_t hart;
};

/* Where a hart is now. Without paging there is one address space, which counts as the kernel's. */
struct st_view st_view_of_hart(struct st_guest_memory *machine, const struct st_hart *hart);

/* The same space, by its page tables if the target allows that. */
struct st_view st_view_in_bulk(struct st_view view);

/* False if it is not mapped at this level, or the view has no tables to walk. */
bool st_view_translate(const struct st_view *view, uint64_t runtime_addr,
                       struct st_rv_mapping *mapping);

/* A walk of tables never reads a device, which could change it. */
enum st_memory_status st_view_read(const struct st_view *view, uint64_t runtime_addr, void *to,
                                   size_t size);

/* The view must outlive the result. */
struct st_memory st_view_memory(struct st_view *view);
