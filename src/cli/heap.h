/* How the program uses malloc. A library must leave that to its host. */
#pragma once

/* Call it first. All threads then share one heap, which suits a few large allocations. */
void st_prepare_heap(void);

/* For a command whose threads make many small ones. Call it before any thread starts. */
void st_give_threads_own_heaps(void);
