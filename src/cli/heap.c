#include "cli/heap.h"

#include <malloc.h>
#include <sys/mman.h>

#include "base/parallel.h"

#define HUGE_PAGE (2 * ST_MIB)
#define FIRST_HEAP (16 * ST_MIB)

/*
 * A fresh page costs about 3 microseconds, and by default malloc maps and unmaps each large working
 * array anew: a third of a small batch's time. So the heap keeps its memory, in huge pages.
 */
void st_prepare_heap(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 2 * FIRST_HEAP);
    mallopt(M_TRIM_THRESHOLD, 4 * FIRST_HEAP);
    mallopt(M_ARENA_MAX, 1);

    /* The bytes before the first huge page are never touched, and so cost nothing. */
    static void *volatile padding;
    uint8_t *start = malloc(FIRST_HEAP);
    uintptr_t aligned = st_align_up((uintptr_t)start + ST_KIB, HUGE_PAGE);
    if (start && madvise((void *)aligned, FIRST_HEAP - 2 * HUGE_PAGE, MADV_HUGEPAGE) == 0) {
        padding = realloc(start, aligned - (uintptr_t)start);
    } else {
        free(start);
    }
    (void)padding;
#endif
}

void st_give_threads_own_heaps(void)
{
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, ST_MAX_JOBS);
#endif
}
