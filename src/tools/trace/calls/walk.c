#include "tools/trace/calls/walk.h"

#include "arch/riscv/decode.h"
#include "arch/riscv/encoding.h"
#include "tools/trace/batch_store.h"

/* Addresses tell threads apart but double the cost, so they get only this long to be of use. */
#define TRIAL_INSTRUCTIONS 8000000

#define MOST_UNKNOWN 8
#define NO_PROBE UINT32_MAX

/* An access relative to sp, and how to get from its address to sp at the block's start or end. */
struct sp_probe {
    uint32_t offset; /* of its instruction in the block, or NO_PROBE */
    int32_t distance;
};

struct sp_effect {
    struct sp_probe start; /* before anything replaces sp */
    struct sp_probe end;   /* after the last such thing */
    int32_t change;        /* since then, or since the start */
    bool replaces;
};

struct unknown_sp {
    uint64_t write; /* counting those that were dropped */
    uint64_t change;
};

/* While sp is not known, `sp` counts from where it was replaced. */
struct hart_sp {
    uint64_t sp;
    bool is_known;
    uint32_t unknown_count;
    struct unknown_sp unknowns[MOST_UNKNOWN];
};

/*
 * The stack pointer of a trace that has addresses and no registers. An access relative to sp gives
 * its value, and `addi sp, sp, N` carries that on, forwards and back.
 */
struct sp_finder {
    unsigned xlen;
    ST_VEC(struct sp_effect) effects; /* by block */
    struct hart_sp *harts;            /* ST_MAX_HARTS of them */
};

static struct sp_effect effect_of(const struct st_code *code, uint32_t block, unsigned xlen)
{
    const struct st_step *steps = st_block_first(code, block);
    struct sp_effect effect = {.start.offset = NO_PROBE, .end.offset = NO_PROBE};
    int64_t change = 0;
    int64_t probed = 0;
    for (uint32_t i = 0; i < code->blocks.items[block].count; i++) {
        struct st_rv_instruction instruction = st_rv_decode(steps[i].bits, xlen);
        if (instruction.access_size && instruction.rs1 == ST_RV_SP) {
            probed = change + instruction.immediate;
            effect.end.offset = i;
            effect.start = effect.replaces ? effect.start : (struct sp_probe){i, (int32_t)-probed};
        }
        if (instruction.rd == ST_RV_SP && instruction.rs1 == ST_RV_SP &&
            st_rv_minor(instruction.full) == ST_RV_MINOR_ADDI) {
            change += instruction.immediate;
        } else if (instruction.rd == ST_RV_SP || !instruction.name) {
            effect.replaces = true;
            effect.end.offset = NO_PROBE;
            change = 0;
        }
    }
    effect.change = (int32_t)change;
    effect.end.distance = (int32_t)(change - probed);
    return effect;
}

/* How far the reading of a batch has come. */
struct batch_scan {
    const struct st_batch *batch;
    size_t access_at;
    uint32_t position; /* of the block's first instruction */
};

static bool read_probe(struct batch_scan *scan, struct sp_probe probe, uint64_t *sp)
{
    if (probe.offset == NO_PROBE) {
        return false;
    }
    const struct st_batch *batch = scan->batch;
    uint32_t position = scan->position + probe.offset;
    while (scan->access_at < batch->access_count &&
           batch->accesses[scan->access_at].position < position) {
        scan->access_at++;
    }
    if (scan->access_at == batch->access_count ||
        batch->accesses[scan->access_at].position != position) {
        return false;
    }
    *sp = batch->accesses[scan->access_at].address + (uint64_t)probe.distance;
    return true;
}

static void learn(struct hart_sp *hart, uint64_t sp, struct st_batch_queue *out)
{
    for (uint32_t i = 0; i < hart->unknown_count; i++) {
        const struct unknown_sp *unknown = &hart->unknowns[i];
        if (unknown->write >= out->dropped_writes) {
            out->store.writes.items[unknown->write - out->dropped_writes].value =
                sp - hart->sp + unknown->change;
        }
    }
    hart->unknown_count = 0;
    hart->is_known = true;
    hart->sp = sp;
}

ST_INLINE void run_block(struct hart_sp *hart, const struct sp_effect *effect,
                         struct batch_scan *scan, uint32_t count, struct st_batch_queue *out)
{
    uint64_t sp;
    bool was_known = hart->is_known;
    if (!was_known && read_probe(scan, effect->start, &sp)) {
        learn(hart, sp, out);
    }
    hart->sp += (uint64_t)effect->change;
    if (effect->replaces) {
        hart->unknown_count = 0;
        hart->is_known = read_probe(scan, effect->end, &hart->sp);
    }

    if (effect->change || effect->replaces || hart->is_known != was_known) {
        if (!hart->is_known && hart->unknown_count < MOST_UNKNOWN) {
            hart->unknowns[hart->unknown_count++] =
                (struct unknown_sp){out->dropped_writes + out->store.writes.count, hart->sp};
        }
        out->store.writes.items[out->store.writes.count++] =
            (struct st_write){hart->is_known ? hart->sp : 0, scan->position + count - 1, ST_RV_SP};
    }
}

/*
 * Appends to the queue's writes one for each block that changes sp, where 0 stands for a value that
 * is unknown. It also fills in earlier ones that were unknown.
 */
static void find_sp(struct sp_finder *finder, const struct st_batch *batch,
                    struct st_batch_queue *out)
{
    const struct st_code *code = batch->code;
    while (finder->effects.count < code->blocks.count) {
        uint32_t block = (uint32_t)finder->effects.count;
        st_vec_add(&finder->effects, effect_of(code, block, finder->xlen));
    }
    st_must(st_vec_reserve(&out->store.writes, batch->block_count));

    struct batch_scan scan = {.batch = batch};
    for (size_t i = 0; i < batch->block_count; i++) {
        uint32_t block = batch->blocks[i];
        uint32_t count = code->blocks.items[block].count;
        run_block(&finder->harts[batch->hart], &finder->effects.items[block], &scan, count, out);
        scan.position += count;
    }
}

struct call_walker {
    struct st_trace_reader *reader;
    const struct st_trace_facts *facts;
    struct st_calls *calls;
    struct st_batch_queue queue; /* what has been read, for the tracker to look ahead in */
    bool finds_sp;               /* from addresses */
    struct sp_finder finder;
    uint64_t clocks[ST_MAX_HARTS];
    uint64_t cycles[ST_MAX_HARTS]; /* that each has taken so far */
};

static void stop_finding_sp(struct call_walker *walker)
{
    walker->finds_sp = false;
    st_trace_drop_accesses(walker->reader);
}

/* Makes the newest timings count from the hart's start, and never fall. */
static void count_cycles(struct call_walker *walker, const struct st_batch *batch)
{
    struct st_batch_store *store = &walker->queue.store;
    for (size_t i = store->timings.count - batch->count; i < store->timings.count; i++) {
        uint64_t *cycle = &store->timings.items[i].cycle;
        walker->cycles[batch->hart] += st_cycles_until(&walker->clocks[batch->hart], *cycle);
        *cycle = walker->cycles[batch->hart];
    }
}

/* Queues a batch. Of its effects, the tracker needs only the writes to sp. */
static void enqueue(struct call_walker *walker, const struct st_batch *batch)
{
    struct st_batch_queue *queue = &walker->queue;
    struct st_batch blocks = *batch;
    blocks.access_count = blocks.write_count = 0;
    st_batch_queue_add(queue, &blocks);
    if (batch->timings) {
        count_cycles(walker, batch);
    }

    size_t before = queue->store.writes.count;
    for (size_t i = 0; i < batch->write_count; i++) {
        if (batch->writes[i].reg == ST_RV_SP) {
            st_vec_add(&queue->store.writes, batch->writes[i]);
        }
    }
    if (walker->finds_sp) {
        find_sp(&walker->finder, batch, queue);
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
    if (walker->finds_sp && facts->count > TRIAL_INSTRUCTIONS &&
        st_calls_runs_alone(walker->calls) && !st_calls_has_trap_returns(walker->calls)) {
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
        .finds_sp = true,
        .finder = {.xlen = facts->xlen, .harts = st_xnew_array(struct hart_sp, ST_MAX_HARTS)},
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

    st_vec_free(&walker.finder.effects);
    free(walker.finder.harts);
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
