#include "target/frozen.h"

#include <sys/uio.h>

#include "base/must.h"
#include "base/parallel.h"
#include "base/scan.h"
#include "base/sort.h"

#define PAGE ST_FROZEN_PAGE
#define BATCH 64 /* pages for one system call */
#define BATCHES_PER_THREAD 8

/* How far st_frozen_copy_changes follows pointers. Most of the words that it sees are stale. */
#define MOST_HOPS 6
#define MOST_NEW_PAGES 4096

struct st_frozen_page {
    uint64_t runtime_addr;
    uint8_t *bytes;
    bool is_readable;
};

struct page_copy {
    struct st_frozen *frozen;
    atomic_size_t next;
    size_t end;
    bool lists_changes;
    pthread_mutex_t lock; /* guards the rest */
    st_u64s pointed_at;   /* addresses in pages that the copy lacks */
};

void st_frozen_init(struct st_frozen *frozen, struct st_target *target, unsigned jobs)
{
    *frozen = (struct st_frozen){.target = target, .jobs = jobs};
    st_arena_init(&frozen->arena);
}

void st_frozen_free(struct st_frozen *frozen)
{
    st_vec_free(&frozen->pages);
    st_map_free(&frozen->numbers);
    st_arena_free(&frozen->arena);
}

static const struct st_mapping *mapping_at(const struct st_frozen *frozen, uint64_t runtime_addr)
{
    const st_mappings *all = &frozen->target->mappings;
    size_t after = ST_PARTITION_POINT(i, all->count, all->items[i].start <= runtime_addr);
    return after > 0 && runtime_addr < all->items[after - 1].end ? &all->items[after - 1] : NULL;
}

/* To read a device's memory may do more than read. */
static bool is_data(const struct st_mapping *mapping)
{
    return mapping && (mapping->flags & ST_MAPPING_WRITE) &&
           !st_slice_starts(mapping->path, "/dev/");
}

static struct st_frozen_page *add_page(struct st_frozen *frozen, uint64_t runtime_addr)
{
    uint8_t *bytes = st_must(st_arena_alloc(&frozen->arena, PAGE));
    bytes[0] = bytes[PAGE - 1] = 0; /* so our own page faults come before the stop */
    st_vec_add(&frozen->pages, (struct st_frozen_page){runtime_addr, bytes});
    st_must(st_map_put(&frozen->numbers, runtime_addr, frozen->pages.count));
    return st_vec_last(&frozen->pages);
}

void st_frozen_want(struct st_frozen *frozen, uint64_t start, uint64_t end)
{
    for (uint64_t at = start - start % PAGE; at < end; at += PAGE) {
        if (!st_map_get(&frozen->numbers, at)) {
            add_page(frozen, at);
        }
    }
}

/* Reads up to BATCH pages into their own bytes, or else side by side into `to`. */
static void read_pages(const struct st_frozen *frozen, struct st_frozen_page *pages, size_t count,
                       uint8_t *to)
{
    struct iovec ours[BATCH];
    struct iovec theirs[BATCH];
    for (size_t done = 0; done < count;) {
        size_t run_count = 0;
        for (size_t i = done; i < count; i++) {
            ours[i] = (struct iovec){to ? to + i * PAGE : pages[i].bytes, PAGE};
            if (i == done || pages[i].runtime_addr != pages[i - 1].runtime_addr + PAGE) {
                theirs[run_count++] = (struct iovec){(void *)(uintptr_t)pages[i].runtime_addr, 0};
            }
            theirs[run_count - 1].iov_len += PAGE;
        }

        ssize_t size = process_vm_readv((pid_t)frozen->target->current_thread, ours + done,
                                        count - done, theirs, run_count, 0);
        for (; size >= PAGE; size -= PAGE) {
            pages[done++].is_readable = true;
        }
        if (done < count) {
            pages[done++].is_readable = false;
        }
    }
}

/* Takes a page's new content, and lists the new words in it that lead out of the copy. */
static void take_changes(const struct st_frozen *frozen, struct st_frozen_page *page,
                         const uint8_t *content, st_u64s *pointed_at)
{
    if (!page->is_readable || memcmp(page->bytes, content, PAGE) == 0) {
        return;
    }
    for (size_t at = 0; at < PAGE; at += sizeof(uint64_t)) {
        uint64_t word = st_load64(content + at, false);
        if (word != st_load64(page->bytes + at, false) && word % sizeof word == 0 &&
            is_data(mapping_at(frozen, word))) {
            st_vec_add(pointed_at, word);
        }
    }
    memcpy(page->bytes, content, PAGE);
}

static void copy_batches(void *context)
{
    struct page_copy *copy = context;
    ST_AUTO_FREE uint8_t *content =
        copy->lists_changes ? st_xnew_array(uint8_t, (size_t)BATCH * PAGE) : NULL;
    ST_AUTO_FREE st_u64s pointed_at = {0};
    for (size_t first; (first = atomic_fetch_add(&copy->next, BATCH)) < copy->end;) {
        struct st_frozen_page *pages = copy->frozen->pages.items + first;
        size_t count = st_min(copy->end - first, BATCH);
        read_pages(copy->frozen, pages, count, content);
        for (size_t i = 0; content && i < count; i++) {
            take_changes(copy->frozen, &pages[i], content + i * PAGE, &pointed_at);
        }
    }

    pthread_mutex_lock(&copy->lock);
    st_must(st_vec_append(&copy->pointed_at, pointed_at.items, pointed_at.count));
    pthread_mutex_unlock(&copy->lock);
}

/* The caller frees the result. */
static st_u64s copy_from(struct st_frozen *frozen, size_t first, bool lists_changes)
{
    struct page_copy copy = {.frozen = frozen,
                             .next = first,
                             .end = frozen->pages.count,
                             .lists_changes = lists_changes,
                             .lock = PTHREAD_MUTEX_INITIALIZER};
    size_t most_jobs = (copy.end - first) / ((size_t)BATCH * BATCHES_PER_THREAD) + 1;
    st_run_parallel((unsigned)st_min(frozen->jobs, most_jobs), copy_batches, &copy);
    frozen->misses = 0;
    return copy.pointed_at;
}

void st_frozen_copy(struct st_frozen *frozen)
{
    st_u64s none = copy_from(frozen, 0, false);
    st_vec_free(&none);
}

/* An allocator has its header before an object, and a reader may go on past the object's end. */
static void want_around(struct st_frozen *frozen, uint64_t runtime_addr)
{
    const struct st_mapping *mapping = mapping_at(frozen, runtime_addr);
    st_frozen_want(frozen, st_max(runtime_addr - PAGE / 8, mapping->start),
                   st_min(runtime_addr + PAGE, mapping->end));
}

void st_frozen_copy_changes(struct st_frozen *frozen)
{
    size_t most_pages = frozen->pages.count + MOST_NEW_PAGES;
    for (size_t hop = 0, first = 0; first < frozen->pages.count; hop++) {
        ST_AUTO_FREE st_u64s pointed_at = copy_from(frozen, first, hop < MOST_HOPS);
        first = frozen->pages.count;
        for (size_t i = 0; i < pointed_at.count && frozen->pages.count < most_pages; i++) {
            want_around(frozen, pointed_at.items[i]);
        }
    }
}

/* Readers mostly go through the pages in order, which spares a miss in the processor's cache. */
static uint64_t number_of(const struct st_frozen *frozen, uint64_t runtime_addr)
{
    size_t first = st_max(frozen->last_number, 2) - 2;
    for (size_t i = first; i < st_min(first + 4, frozen->pages.count); i++) {
        if (frozen->pages.items[i].runtime_addr == runtime_addr) {
            return i + 1;
        }
    }
    return st_map_get(&frozen->numbers, runtime_addr);
}

const uint8_t *st_frozen_page(void *context, uint64_t runtime_addr)
{
    static const uint8_t zeros[PAGE + ST_SLACK];
    struct st_frozen *frozen = context;
    uint64_t number = number_of(frozen, runtime_addr);
    if (number) {
        frozen->last_number = number;
        const struct st_frozen_page *page = &frozen->pages.items[number - 1];
        return page->is_readable ? page->bytes : NULL;
    }

    const struct st_mapping *mapping = mapping_at(frozen, runtime_addr);
    if (!mapping || !(mapping->flags & ST_MAPPING_READ)) {
        return NULL;
    }
    if (frozen->is_whole && is_data(mapping) && mapping->inode == 0) {
        return zeros;
    }
    struct st_frozen_page *page = add_page(frozen, runtime_addr);
    read_pages(frozen, page, 1, NULL);
    frozen->misses += is_data(mapping);
    return page->is_readable ? page->bytes : NULL;
}

static enum st_memory_status read_frozen(void *context, uint64_t runtime_addr, void *to,
                                         size_t size)
{
    for (uint8_t *next = to; size > 0;) {
        size_t offset = runtime_addr % PAGE;
        size_t piece = st_min(size, PAGE - offset);
        const uint8_t *page = st_frozen_page(context, runtime_addr - offset);
        if (!page) {
            return ST_MEMORY_UNMAPPED;
        }
        next = mempcpy(next, page + offset, piece);
        runtime_addr += piece;
        size -= piece;
    }
    return ST_MEMORY_READ;
}

struct st_memory st_frozen_memory(struct st_frozen *frozen)
{
    return (struct st_memory){.read = read_frozen, .context = frozen};
}
