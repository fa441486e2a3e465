/*
 * The model's physical memory. It has a page wherever one is asked for, and knows of each bit
 * whether it has ever been given a value. Not thread-safe.
 */
#pragma once

#include "arch/riscv/paging.h"
#include "base/map.h"
#include "base/vec.h"

#define ST_RAM_MOST_PAGES ((size_t)1 << 20) /* 4 GiB */

/* What a core's fetches may still see of a page that it has stored to. */
struct st_old_code {
    uint8_t bytes[ST_RV_PAGE];
    uint8_t known[ST_RV_PAGE];
};

struct st_ram_page {
    uint8_t bytes[ST_RV_PAGE];
    uint8_t known[ST_RV_PAGE]; /* a mask over `bytes` */
    uint64_t address;          /* here, so that a word may be loaded from any place above */
    struct st_old_code
        *old_code;    /* NULL unless `is_unfenced`, and perhaps if none of it is known */
    bool is_unfenced; /* an instruction has written it since the last fence.i */
    bool is_executed;
    bool was_executed; /* before it became unfenced */
    bool is_written;   /* by an instruction */
    bool is_page_table;
    bool is_constant; /* st_ram_forget_all spares it */
    bool is_listed;
};

/* A zeroed one knows nothing, and reads as zeros. */
struct st_ram {
    uint64_t epoch;  /* grows when no page pointer or translation that is cached may be used */
    bool has_failed; /* memory ran out, or the pages did; what was written since is lost */

    /* Optional: hears of each page that a function below writes or forgets. */
    void (*on_change)(void *context, const struct st_ram_page *page);
    void *context;

    /* The rest is private. */
    struct st_map pages;
    ST_VEC(struct st_ram_page *) listed; /* those that may know something */
    ST_VEC(struct st_ram_page *) unfenced;
    struct st_ram_page spare;
};

/* The page that holds the address. Never NULL. */
struct st_ram_page *st_ram_page(struct st_ram *ram, uint64_t address);

/* With NULL for `bytes`, it forgets that range. */
void st_ram_write(struct st_ram *ram, uint64_t address, const void *bytes, size_t size);

/* False if a bit is unknown. It fills `bytes` in any case. */
bool st_ram_read(const struct st_ram *ram, uint64_t address, void *bytes, size_t size);

/* For when something has been written, and nobody can tell where. */
void st_ram_forget_all(struct st_ram *ram);

/* Call it before an instruction stores to the page. It lasts until the epoch grows. */
void st_ram_keep_code(struct st_ram *ram, struct st_ram_page *page);

/* The page's `old_code`. NULL if it is fenced. */
struct st_old_code *st_ram_old_code(struct st_ram *ram, struct st_ram_page *page);

/* As fence.i does: fetches see all stores so far. */
void st_ram_fence_code(struct st_ram *ram);

/* Forgets each page for which `is_lost` is true. */
void st_ram_forget_if(struct st_ram *ram, bool (*is_lost)(void *context, uint64_t address),
                      void *context);

void st_ram_free(struct st_ram *ram);
