#include "tools/profile/code_copy.h"

#include <sys/uio.h>

#include "base/must.h"
#include "procfs/host.h"

/* A part of a real page, so it is readable as a whole or not at all. A read is mostly the call. */
#define PAGE 1024

struct st_code_page {
    uint64_t tried_ns;
    bool is_filled;
    uint8_t bytes[PAGE];
};

void st_code_copy_free(struct st_code_copy *copy)
{
    ST_VEC_EACH (page, &copy->pages) {
        free(*page);
    }
    st_vec_free(&copy->pages);
    st_map_free(&copy->by_number);
    *copy = (struct st_code_copy){0};
}

static const struct st_code_page *page_at(struct st_code_copy *copy, uint64_t time_ns,
                                          uint64_t number)
{
    struct st_code_page *page = st_map_get_pointer(&copy->by_number, number);
    if (!page && copy->pid) {
        page = st_xnew(struct st_code_page);
        st_vec_add(&copy->pages, page);
        st_must(st_map_put(&copy->by_number, number, (uintptr_t)page));
    }
    if (copy->pid && page->tried_ns < time_ns) {
        struct iovec here = {page->bytes, PAGE};
        struct iovec there = {(void *)(uintptr_t)(number * PAGE), PAGE};
        page->tried_ns = st_event_clock_ns();
        page->is_filled |= process_vm_readv((pid_t)copy->pid, &here, 1, &there, 1, 0) == PAGE;
    }
    return page && page->is_filled ? page : NULL;
}

bool st_code_copy_read(struct st_code_copy *copy, uint64_t time_ns, uint64_t runtime_addr, void *to,
                       size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t offset = (runtime_addr + done) % PAGE;
        size_t part = st_min(size - done, PAGE - offset);
        const struct st_code_page *page = page_at(copy, time_ns, (runtime_addr + done) / PAGE);
        if (!page) {
            return false;
        }
        memcpy((uint8_t *)to + done, page->bytes + offset, part);
        done += part;
    }
    return true;
}
