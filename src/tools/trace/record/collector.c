#include "tools/trace/record/collector.h"

#include "arch/riscv/encoding.h"
#include "tools/trace/record/guest.h"

/* Batches of this size stay in the processor's first caches. */
#define BATCH_BLOCKS 512
#define BATCH_ACCESSES 512

struct piece {
    uint32_t block;
    uint16_t count;
    uint16_t reach; /* the instructions up to its last plain access */
    bool ends_in_atomic;
};

struct st_collector {
    struct st_shared *shared; /* the program could write to it, so all of it is checked */
    struct st_trace_writer *writer;
    uint64_t address_mask;
    uint64_t limit;
    uint64_t count;
    bool has_stopped;
    struct st_error error; /* its code is 0 until a failure */

    uint64_t taken;
    uint32_t taken_of_lane[ST_MAX_HARTS];
    uint64_t defined_size;
    struct st_code code;
    ST_VEC(struct piece) pieces;

    struct st_batch batch;
    uint32_t blocks[BATCH_BLOCKS];
    struct st_access accesses[BATCH_ACCESSES + ST_BUFFER_WORDS / 2 + 1];
};

struct st_collector *st_collector_new(struct st_shared *shared, struct st_trace_writer *writer,
                                      unsigned xlen, uint64_t limit)
{
    struct st_collector *collector = calloc(1, sizeof *collector);
    if (!collector) {
        return NULL;
    }
    collector->shared = shared;
    collector->writer = writer;
    collector->address_mask = xlen == 32 ? UINT32_MAX : UINT64_MAX;
    collector->limit = limit;
    collector->batch.code = &collector->code;
    collector->batch.blocks = collector->blocks;
    collector->batch.accesses = collector->accesses;
    return collector;
}

void st_collector_free(struct st_collector *collector)
{
    if (collector) {
        st_code_free(&collector->code);
        st_vec_free(&collector->pieces);
        free(collector);
    }
}

static ST_COLD bool fail(struct st_collector *collector, bool for_memory)
{
    collector->has_stopped = true;
    return for_memory ? st_fail_memory(&collector->error)
                      : st_fail(&collector->error, "the program overwrote the plugin's memory");
}

static bool define_piece(struct st_collector *collector, uint64_t pc, struct st_cursor *in)
{
    uint32_t bits[ST_MAX_PIECE];
    size_t count = st_cursor_left(in) / sizeof *bits;
    if (count == 0 || count > ST_MAX_PIECE) {
        return fail(collector, false);
    }

    memcpy(bits, in->at, count * sizeof *bits);
    struct piece piece = {
        .block = st_code_block(&collector->code, pc, bits, (uint32_t)count),
        .count = (uint16_t)count,
        .ends_in_atomic = st_rv_major(bits[count - 1]) == ST_RV_MAJOR_AMO,
    };
    for (size_t i = 0; i < count; i++) {
        piece.reach = st_is_plain_access(bits[i]) ? (uint16_t)(i + 1) : piece.reach;
    }
    return (piece.block != ST_NO_BLOCK && st_vec_push(&collector->pieces, piece)) ||
           fail(collector, true);
}

static void define_mapping(struct st_collector *collector, uint64_t pc, struct st_cursor *in)
{
    uint64_t file_offset = st_read_u64(in);
    const char *path = st_read_string(in).text;
    uint64_t load_addr;
    if (!in->failed && st_guest_load_address(path, pc, file_offset, &load_addr)) {
        st_trace_writer_note_load(collector->writer, path, load_addr);
    }
}

static bool read_definitions(struct st_collector *collector)
{
    uint64_t end = collector->shared->defined_size;
    if (end < collector->defined_size || end > ST_DEFINITIONS_SIZE) {
        return fail(collector, false);
    }
    struct st_cursor in = st_cursor_over(collector->shared->definitions + collector->defined_size,
                                         end - collector->defined_size, false);
    collector->defined_size = end;
    while (st_cursor_left(&in)) {
        uint32_t kind = st_read_u32(&in);
        uint32_t size = st_read_u32(&in);
        uint64_t pc = st_read_u64(&in) & collector->address_mask;
        struct st_cursor bytes = st_read_block(&in, size);
        if (kind == ST_DEFINE_MAPPING) {
            define_mapping(collector, pc, &bytes);
        } else if (!define_piece(collector, pc, &bytes)) {
            return false;
        }
    }
    return true;
}

static void write_batch(struct st_collector *collector)
{
    struct st_batch *batch = &collector->batch;
    collector->count += batch->count;
    if (!st_trace_writer_add(collector->writer, batch) || collector->count == collector->limit) {
        collector->has_stopped = true;
    }
    batch->count = 0;
    batch->block_count = 0;
    batch->access_count = 0;
}

/* One run of a piece, while its events are read. */
struct piece_run {
    const struct piece *piece;
    uint32_t reached; /* the instructions up to the last one whose access was reported */
    uint32_t count;   /* the most that can have run */
};

/* The first plain access that was not reported trapped, and is the last instruction that ran. */
static uint32_t count_until_trap(const struct st_collector *collector, const struct piece_run *run)
{
    const struct st_step *steps = st_block_first(&collector->code, run->piece->block);
    for (uint32_t i = run->reached; i < run->count; i++) {
        if (st_is_plain_access(steps[i].bits)) {
            return i + 1;
        }
    }
    return run->count;
}

/*
 * QEMU may abandon a block at an access to a device, and run that instruction again by itself,
 * reporting only the access. Returns its offset in the abandoned piece, or -1 if this is not so.
 */
static ST_COLD int64_t offset_of_rerun(const struct st_collector *collector, struct piece_run *run,
                                       uint64_t event)
{
    if (event >> 32 >= collector->pieces.count) {
        return -1;
    }
    uint64_t pc = st_block_first(&collector->code, collector->pieces.items[event >> 32].block)->pc;
    const struct st_step *steps = st_block_first(&collector->code, run->piece->block);
    for (uint32_t i = run->reached ? run->reached - 1 : 0; i < run->count; i++) {
        if (steps[i].pc == pc) {
            run->count = i + 1;
            return i;
        }
    }
    return -1;
}

/* QEMU reports an atomic operation as one access or as two, by its version and its mode. */
static ST_NOINLINE void restate_atomic(struct st_collector *collector, const struct piece_run *run)
{
    enum {
        LOAD_RESERVED = 2,
        STORE_CONDITIONAL = 3
    };
    struct st_batch *batch = &collector->batch;
    struct st_access access = collector->accesses[batch->access_count - 1];
    while (batch->access_count &&
           collector->accesses[batch->access_count - 1].position == access.position) {
        batch->access_count--;
    }

    unsigned operation = st_block_last(&collector->code, run->piece->block)->bits >> 27;
    if (operation != STORE_CONDITIONAL) {
        access.op = ST_LOAD;
        collector->accesses[batch->access_count++] = access;
    }
    if (operation != LOAD_RESERVED) {
        access.op = ST_STORE;
        collector->accesses[batch->access_count++] = access;
    }
}

/* Makes the block of a piece that a trap or the limit cut short, and sets the run's count. */
static ST_NOINLINE uint32_t cut_short(struct st_collector *collector, struct piece_run *run,
                                      uint64_t allowed)
{
    struct st_batch *batch = &collector->batch;
    run->count = (uint32_t)st_min(count_until_trap(collector, run), allowed);
    while (batch->access_count &&
           collector->accesses[batch->access_count - 1].position >= batch->count + run->count) {
        batch->access_count--;
    }

    uint32_t bits[ST_MAX_PIECE];
    const struct st_step *steps = st_block_first(&collector->code, run->piece->block);
    for (uint32_t i = 0; i < run->count; i++) {
        bits[i] = steps[i].bits;
    }
    return st_code_block(&collector->code, steps->pc, bits, run->count);
}

/* Adds the accesses that follow the event of a piece, and returns where they end. */
ST_INLINE const uint64_t *add_accesses(struct st_collector *collector, struct piece_run *run,
                                       uint64_t number, const uint64_t *at, const uint64_t *end)
{
    struct st_access *access = collector->accesses + collector->batch.access_count;
    uint32_t start = collector->batch.count;
    for (uint64_t event; at + 1 < end && (event = *at) & ST_EVENT_ACCESS; at += 2) {
        int64_t offset = (uint16_t)(event >> ST_EVENT_OFFSET_SHIFT);
        if (ST_UNLIKELY(event >> 32 != number)) {
            offset = offset_of_rerun(collector, run, event);
        }
        if (ST_UNLIKELY((uint64_t)offset >= run->count || offset + 1 < run->reached)) {
            continue;
        }
        run->reached = (uint32_t)offset + 1;
        access->address = at[1] & collector->address_mask;
        access->position = start + (uint32_t)offset;
        access->size = (uint8_t)(event >> ST_EVENT_SIZE_SHIFT);
        access->op = event & ST_EVENT_STORE ? ST_STORE : ST_LOAD;
        access->is_device = event & ST_EVENT_DEVICE;
        access++;
    }
    collector->batch.access_count = (size_t)(access - collector->accesses);
    return at;
}

static bool take_events(struct st_collector *collector, const uint64_t *at, const uint64_t *end)
{
    struct st_batch *batch = &collector->batch;
    while (at < end && !collector->has_stopped) {
        uint64_t event = *at++;
        if (ST_UNLIKELY((uint32_t)event != 0 || event >> 32 >= collector->pieces.count)) {
            return fail(collector, false);
        }
        const struct piece *piece = &collector->pieces.items[event >> 32];
        struct piece_run run = {piece, 0, piece->count};
        at = add_accesses(collector, &run, event >> 32, at, end);
        if (ST_UNLIKELY(piece->ends_in_atomic) && run.reached == piece->count) {
            restate_atomic(collector, &run);
        }

        uint32_t block = piece->block;
        uint64_t allowed = collector->limit - collector->count - batch->count;
        if (ST_UNLIKELY(run.reached < piece->reach || run.count < piece->count ||
                        run.count > allowed)) {
            block = cut_short(collector, &run, allowed);
            if (block == ST_NO_BLOCK) {
                return fail(collector, true);
            }
        }
        collector->blocks[batch->block_count++] = block;
        batch->count += run.count;
        if (batch->block_count == BATCH_BLOCKS || batch->access_count >= BATCH_ACCESSES ||
            run.count == allowed || at == end) {
            write_batch(collector);
        }
    }
    return !collector->has_stopped;
}

static bool take_buffer(struct st_collector *collector, struct st_handover buffer)
{
    if (buffer.lane >= ST_MAX_HARTS || buffer.words > ST_BUFFER_WORDS) {
        return fail(collector, false);
    }
    uint32_t sequence = collector->taken_of_lane[buffer.lane]++;
    const uint64_t *words = collector->shared->buffers[buffer.lane][sequence % ST_LANE_BUFFERS];
    collector->batch.hart = buffer.thread % ST_MAX_HARTS;
    if (!read_definitions(collector) || !take_events(collector, words, words + buffer.words)) {
        return false;
    }
    sem_post(&collector->shared->lanes[buffer.lane].spare);
    return true;
}

bool st_collector_take(struct st_collector *collector)
{
    const struct st_shared *shared = collector->shared;
    return !collector->has_stopped && collector->taken < shared->handed_over &&
           take_buffer(collector, shared->queue[collector->taken++ % ST_QUEUE_SIZE]);
}

bool st_collector_finish(struct st_collector *collector, uint64_t *count, struct st_error *err)
{
    for (size_t left = ST_QUEUE_SIZE; left && st_collector_take(collector); left--) {
    }
    uint64_t lane_count = st_min(collector->shared->lane_count, ST_MAX_HARTS);
    for (uint32_t i = 0; i < lane_count && !collector->has_stopped; i++) {
        const struct st_lane *lane = &collector->shared->lanes[i];
        if (lane->sequence == collector->taken_of_lane[i]) {
            take_buffer(collector, (struct st_handover){i, lane->words, lane->thread});
        }
    }

    *count = collector->count;
    if (collector->error.code) {
        *err = collector->error;
    }
    return !collector->error.code;
}

bool st_collector_has_stopped(const struct st_collector *collector)
{
    return collector->has_stopped;
}
