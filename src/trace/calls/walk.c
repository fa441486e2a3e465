#include "trace/calls/walk.h"

#include "base/escape.h"
#include "report/writing.h"
#include "riscv/decode.h"

/* A batch counts for this many blocks more, so that empty ones cannot pile up. */
#define BATCH_WEIGHT 1

struct held_trap {
    struct st_trap trap;
    bool is_there;
};

/* Copies of the batches that the tracker has yet to follow. Their pointers are set before use. */
struct window {
    ST_VEC(struct st_batch) batches;
    ST_VEC(struct held_trap) traps;
    ST_VEC(struct st_write) writes; /* only those to sp */
    st_u32s blocks;
};

#define DROP_FRONT(vec, dropped)                                                                   \
    ((vec)->count -= (dropped),                                                                    \
     memmove((vec)->items, (vec)->items + (dropped), (vec)->count * sizeof *(vec)->items))

static bool hold(struct window *window, const struct st_batch *batch)
{
    struct st_batch copy = *batch;
    struct held_trap trap = {batch->trap ? *batch->trap : (struct st_trap){0}, batch->trap != NULL};
    if (!st_vec_reserve(&window->blocks, batch->block_count) ||
        !st_vec_reserve(&window->writes, batch->write_count)) {
        return false;
    }
    if (batch->block_count > 0) {
        memcpy(window->blocks.items + window->blocks.count, batch->blocks,
               batch->block_count * sizeof *batch->blocks);
        window->blocks.count += batch->block_count;
    }

    copy.access_count = copy.write_count = 0;
    for (size_t i = 0; i < batch->write_count; i++) {
        if (batch->writes[i].reg == ST_RV_SP) {
            window->writes.items[window->writes.count++] = batch->writes[i];
            copy.write_count++;
        }
    }
    return st_vec_push(&window->batches, copy) && st_vec_push(&window->traps, trap);
}

static size_t weight_of(const struct window *window)
{
    return window->blocks.count + BATCH_WEIGHT * window->batches.count;
}

/* Feeds batches for as long as `kept` blocks stay in sight behind them. */
static bool release(struct window *window, struct st_calls *calls, size_t kept)
{
    size_t blocks = 0;
    size_t writes = 0;
    for (size_t i = 0; i < window->batches.count; i++) {
        struct st_batch *batch = &window->batches.items[i];
        batch->blocks = window->blocks.items + blocks;
        batch->writes = window->writes.items + writes;
        batch->trap = window->traps.items[i].is_there ? &window->traps.items[i].trap : NULL;
        blocks += batch->block_count;
        writes += batch->write_count;
    }

    size_t fed = blocks = writes = 0;
    for (size_t left = weight_of(window); fed < window->batches.count; fed++) {
        const struct st_batch *batch = &window->batches.items[fed];
        left -= batch->block_count + BATCH_WEIGHT;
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
        DROP_FRONT(&window->writes, writes);
    }
    return true;
}

static bool follow(const struct st_call_walk *walk, struct st_calls *calls, struct window *window,
                   struct st_error *err)
{
    const struct st_trace_facts *facts = st_trace_facts(walk->reader);
    struct st_error read_err;
    size_t release_at = 0;
    enum st_trace_status status;
    do {
        struct st_batch batch;
        status = st_trace_next(walk->reader, &batch, &read_err);
        bool has_more = status == ST_TRACE_BATCH;
        if (has_more && !hold(window, &batch)) {
            return st_fail_memory(err);
        }
        if (!has_more || weight_of(window) >= release_at) {
            st_calls_revise(calls, facts->has_traps, facts->has_gaps);
            if (!release(window, calls, has_more ? 2 * ST_CALLS_LOOKAHEAD : 0)) {
                return st_fail_memory(err);
            }
            release_at = weight_of(window) + (size_t)4 * ST_CALLS_LOOKAHEAD;
        }
    } while (status == ST_TRACE_BATCH && !err->code);

    st_calls_finish(calls);
    if (status == ST_TRACE_FAILED) {
        *err = read_err;
    }
    return !err->code;
}

static void warn_of_doubts(const struct st_call_walk *walk, const struct st_calls *calls)
{
    const struct st_trace_facts *facts = st_trace_facts(walk->reader);
    if (facts->lacks_bits) {
        st_warn(
            walk->warner,
            "%s: the log has no instruction bits, so calls are guessed from names and recursion "
            "is not seen; give the program with --elf",
            facts->name);
    } else if (facts->has_gaps) {
        st_warn(walk->warner, "%s: the log leaves instructions out, so some events are guessed",
                facts->name);
    }
    if (!facts->lacks_bits && !st_trace_program_has_names(walk->program)) {
        st_warn(walk->warner,
                "%s: no function has a name, so tail calls are not seen; give --elf or --symbols",
                facts->name);
    }
    if (st_calls_overflowed(calls)) {
        st_warn(walk->warner, "%s: calls nest over %d deep; each deeper one replaces its caller",
                facts->name, ST_MAX_CALL_DEPTH);
    }
}

bool st_walk_calls(const struct st_call_walk *walk, struct st_call_listener listener,
                   struct st_error *err)
{
    struct st_calls_options options = {
        .program = walk->program,
        .xlen = st_trace_facts(walk->reader)->xlen,
        .listener = listener,
    };
    struct st_calls *calls = st_calls_new(&options);
    struct window window = {0};
    err->code = 0;
    bool ok = calls ? follow(walk, calls, &window, err) : st_fail_memory(err);
    if (ok) {
        warn_of_doubts(walk, calls);
    }

    st_vec_free(&window.batches);
    st_vec_free(&window.traps);
    st_vec_free(&window.writes);
    st_vec_free(&window.blocks);
    st_calls_free(calls);
    return ok;
}

void st_put_function_name(struct st_buffer *out, struct st_call_function function)
{
    if (function.symbol) {
        st_put_text(out, function.symbol->name);
    } else {
        st_put_address(out, function.start);
    }
}

bool st_spill_to(struct st_buffer *out, const struct st_output *output, bool is_last,
                 struct st_error *err)
{
    if (err->code) {
        st_buffer_clear(out);
        return false;
    }
    return (is_last || out->failed ? st_buffer_flush(out, output->fd, err)
                                   : st_spill(out, output->fd, err)) ||
           st_fail_in(err, "%s", output->name);
}
