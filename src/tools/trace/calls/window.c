#include "tools/trace/calls/window.h"

#include "arch/riscv/decode.h"

#define DROP_FRONT(vec, dropped)                                                                   \
    ((vec)->count -= (dropped),                                                                    \
     memmove((vec)->items, (vec)->items + (dropped), (vec)->count * sizeof *(vec)->items))

bool st_call_window_hold(struct st_call_window *window, const struct st_batch *batch,
                         struct st_sp_finder *finder)
{
    struct st_batch copy = *batch;
    struct st_held_trap trap = {batch->trap ? *batch->trap : (struct st_trap){0},
                                batch->trap != NULL};
    if (!st_vec_reserve(&window->blocks, batch->block_count) ||
        !st_vec_reserve(&window->writes.list, batch->write_count)) {
        return false;
    }
    if (batch->block_count > 0) {
        memcpy(window->blocks.items + window->blocks.count, batch->blocks,
               batch->block_count * sizeof *batch->blocks);
        window->blocks.count += batch->block_count;
    }

    size_t held = window->writes.list.count;
    for (size_t i = 0; i < batch->write_count; i++) {
        if (batch->writes[i].reg == ST_RV_SP) {
            window->writes.list.items[window->writes.list.count++] = batch->writes[i];
        }
    }
    if (finder && !st_sp_find(finder, batch, &window->writes)) {
        return false;
    }
    copy.access_count = 0;
    copy.write_count = window->writes.list.count - held;
    return st_vec_push(&window->batches, copy) && st_vec_push(&window->traps, trap);
}

bool st_call_window_release(struct st_call_window *window, struct st_calls *calls, size_t kept)
{
    size_t blocks = 0;
    size_t writes = 0;
    for (size_t i = 0; i < window->batches.count; i++) {
        struct st_batch *batch = &window->batches.items[i];
        batch->blocks = window->blocks.items + blocks;
        batch->writes = window->writes.list.items + writes;
        batch->trap = window->traps.items[i].is_there ? &window->traps.items[i].trap : NULL;
        blocks += batch->block_count;
        writes += batch->write_count;
    }

    size_t fed = blocks = writes = 0;
    for (size_t left = st_call_window_weight(window); fed < window->batches.count; fed++) {
        const struct st_batch *batch = &window->batches.items[fed];
        left -= batch->block_count + 1;
        if (left < kept) {
            break;
        }
        if (!st_calls_feed_ahead(calls, batch, window->batches.count - fed)) {
            return false;
        }
        blocks += batch->block_count;
        writes += batch->write_count;
    }
    if (fed > 0) {
        DROP_FRONT(&window->batches, fed);
        DROP_FRONT(&window->traps, fed);
        DROP_FRONT(&window->blocks, blocks);
        DROP_FRONT(&window->writes.list, writes);
        window->writes.dropped += writes;
    }
    return true;
}

void st_call_window_free(struct st_call_window *window)
{
    st_vec_free(&window->batches);
    st_vec_free(&window->traps);
    st_vec_free(&window->writes.list);
    st_vec_free(&window->blocks);
}
