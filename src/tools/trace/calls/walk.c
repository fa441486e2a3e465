#include "tools/trace/calls/walk.h"

#include "arch/riscv/decode.h"
#include "tools/trace/calls/sp_finder.h"

/* Addresses tell threads apart, and cost as much as all the rest. They get this long to be of use.
 */
#define TRIAL_INSTRUCTIONS 8000000

struct call_walker {
    struct st_trace_reader *reader;
    const struct st_trace_facts *facts;
    struct st_calls *calls;
    struct st_batch_queue queue; /* what has been read, for the tracker to look ahead in */
    struct st_sp_finder *finder; /* NULL unless sp is being taken from addresses */
};

static void stop_finding_sp(struct call_walker *walker)
{
    st_sp_finder_free(walker->finder);
    walker->finder = NULL;
    st_trace_drop_accesses(walker->reader);
}

/* Queues a batch. Of its effects, the tracker needs only the writes to sp. */
static void enqueue(struct call_walker *walker, const struct st_batch *batch)
{
    struct st_batch_queue *queue = &walker->queue;
    struct st_batch blocks = *batch;
    blocks.access_count = blocks.write_count = 0;
    st_batch_queue_add(queue, &blocks);

    size_t before = queue->store.writes.count;
    for (size_t i = 0; i < batch->write_count; i++) {
        if (batch->writes[i].reg == ST_RV_SP) {
            st_vec_add(&queue->store.writes, batch->writes[i]);
        }
    }
    if (walker->finder) {
        st_sp_find(walker->finder, batch, queue);
    }
    st_vec_last(&queue->batches)->write_count = queue->store.writes.count - before;
}

/* Its blocks, and one more for each batch, so that empty ones cannot pile up. */
static size_t queue_weight(const struct call_walker *walker)
{
    return walker->queue.store.blocks.count + walker->queue.batches.count;
}

/* Gives the tracker batches for as long as a weight of `kept` stays behind them. */
static void dequeue(struct call_walker *walker, size_t kept)
{
    struct st_batch_queue *queue = &walker->queue;
    st_batch_queue_link(queue);
    size_t done = 0;
    for (size_t left = queue_weight(walker); done < queue->batches.count; done++) {
        const struct st_batch *batch = &queue->batches.items[done];
        left -= batch->block_count + 1;
        if (left < kept) {
            break;
        }
        st_must(st_calls_add_batch(walker->calls, batch, queue->batches.count - done));
    }
    st_batch_queue_drop(queue, done);
}

static void release(struct call_walker *walker, size_t kept)
{
    const struct st_trace_facts *facts = walker->facts;
    if (walker->finder && facts->count > TRIAL_INSTRUCTIONS && st_calls_runs_alone(walker->calls)) {
        stop_finding_sp(walker);
        dequeue(walker, 0);
        st_calls_forget_sp(walker->calls);
    } else {
        st_calls_revise(walker->calls, facts->has_traps, facts->has_gaps);
        dequeue(walker, kept);
    }
}

static bool follow(struct call_walker *walker, struct st_error *err)
{
    struct st_error read_err;
    size_t release_at = 0;
    enum st_trace_status status;
    do {
        struct st_batch batch;
        status = st_trace_next(walker->reader, &batch, &read_err);
        bool has_more = status == ST_TRACE_BATCH;
        if (has_more) {
            enqueue(walker, &batch);
        }
        if (!has_more || queue_weight(walker) >= release_at) {
            release(walker, has_more ? 2 * ST_CALLS_LOOKAHEAD : 0);
            release_at = queue_weight(walker) + (size_t)4 * ST_CALLS_LOOKAHEAD;
        }
    } while (status == ST_TRACE_BATCH && !err->code);

    st_calls_finish(walker->calls);
    if (status == ST_TRACE_FAILED) {
        *err = read_err;
    }
    return !err->code;
}

static void warn_of_guesses(const struct st_call_walk *walk, const struct st_calls *calls)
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
    const struct st_trace_facts *facts = st_trace_facts(walk->reader);
    struct st_calls_options options = {
        .program = walk->program, .xlen = facts->xlen, .listener = listener};
    struct call_walker walker = {
        .reader = walk->reader,
        .facts = facts,
        .calls = st_must(st_calls_new(&options)),
        .finder = st_sp_finder_new(facts->xlen),
    };
    err->code = 0;

    /* Logs that have addresses also have registers, or else physical addresses. */
    if (facts->has_writes || strcmp(facts->format, "symtrail") != 0) {
        stop_finding_sp(&walker);
    }
    bool ok = follow(&walker, err);
    if (ok) {
        warn_of_guesses(walk, walker.calls);
    }

    st_sp_finder_free(walker.finder);
    st_batch_queue_free(&walker.queue);
    st_calls_free(walker.calls);
    return ok;
}

void st_put_function_name(struct st_buffer *out, struct st_call_function function)
{
    if (function.symbol) {
        st_put_text(out, function.symbol->name);
    } else {
        st_put_address(out, function.start);
    }
    if (st_function_is_mismatched(function)) {
        st_put_char(out, ' ');
        st_put_mismatch(out, st_owner_path(function.owner));
    }
}

void st_json_call_function(struct st_json *json, struct st_call_function function)
{
    st_json_function(json, function.symbol ? function.symbol->name : NULL,
                     st_function_is_mismatched(function));
    st_json_address(json, "address", function.start);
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
