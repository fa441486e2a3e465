/* The memory of a machine that a debugger holds, as each of its address spaces sees it. */
#pragma once

#include "arch/system.h"
#include "base/map.h"
#include "formats/dwarf/ranges.h"
#include "target/target.h"

/* Set the first three members, and zero the rest. */
struct st_guest_memory {
    struct st_target *target;
    const struct st_arch *arch;
    const struct st_system_arch *system; /* NULL if there is only one address space */

    bool may_read_much; /* also through a hart, which may be behind a slow probe */
    bool has_asked_for_ram;
    st_address_ranges ram; /* empty if unknown */
    struct st_map blocks;  /* of physical memory that was read at this stop */
    st_bytes bytes;
};

void st_guest_memory_free(struct st_guest_memory *memory);

/* The target has run, so its memory must be read anew. */
void st_guest_memory_invalidate(struct st_guest_memory *memory);

/* Or ROM. True if the target cannot tell. */
bool st_guest_is_ram(struct st_guest_memory *memory, uint64_t physical_addr);

/* The page tables that a value of satp selects. They have no levels if it selects none. */
struct st_page_tables st_guest_tables(const struct st_guest_memory *memory, uint64_t satp);

typedef ST_VEC(struct st_hart) st_harts;

/* Appends all of them. False if one cannot be read. */
bool st_read_harts(struct st_target *target, st_harts *harts);

/* The `read_register` of a struct st_trap_query, with this as its context. */
struct st_hart_reader {
    struct st_target *target;
    uint64_t hart;
};

bool st_read_hart_register(void *reader, const char *name, uint64_t *value);

/* One address space, at one privilege level. */
struct st_view {
    struct st_guest_memory *memory;
    struct st_page_tables tables;
    bool is_user; /* only user pages count, and otherwise only the others */

    /* We ask the hart, which is in this space, and walk no tables. It suits a few small reads. */
    bool asks_hart;
    uint64_t hart;
};

/* Where a hart is now. Without paging there is one address space, which counts as the kernel's. */
struct st_view st_view_of_hart(struct st_guest_memory *memory, const struct st_hart *hart);

/* The same space, by its page tables if the target has physical memory. */
struct st_view st_view_in_bulk(struct st_view view);

/* False if the address is not mapped at the view's privilege level. */
bool st_view_translate(const struct st_view *view, uint64_t runtime_addr,
                       struct st_translation *translation);

struct st_executable_page {
    uint64_t runtime_addr;
    uint64_t physical_addr;
};

typedef ST_VEC(struct st_executable_page) st_executable_pages;

/* Replaces the list by what user mode may execute. It is empty unless these are page tables. */
void st_guest_list_user_code(struct st_guest_memory *memory, struct st_page_tables tables,
                             st_executable_pages *pages);

/* A walk of tables never reads a device, which could change it. */
enum st_memory_status st_view_read(const struct st_view *view, uint64_t runtime_addr, void *to,
                                   size_t size);

/* The view must outlive the result. */
struct st_memory st_view_memory(struct st_view *view);
