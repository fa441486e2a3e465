#include "symbolize/batch.h"

#include "arch/arch.h"
#include "base/parallel.h"
#include "symbolize/prepare.h"

#define MODULES_TO_CHECK 16
#define SHARE 512 /* addresses that a thread takes at a time */
#define ADDRESSES_PER_THREAD 2048

/* Some items of a batch, and where their results go. */
struct batch_part {
    const struct st_lookup_batch *batch;
    size_t first;
    size_t count;
    struct symtrail_result *results;
};

static struct batch_part part_of(struct batch_part part, size_t first, size_t most)
{
    part.first += first;
    part.results += first;
    part.count = st_min(part.count - first, most);
    return part;
}

/* How far before a return address its call has a byte. Arm's may have the Thumb bit. */
static uint64_t step_into_call(const struct st_query *query, uint64_t return_elf_addr)
{
    const struct st_module *module = query->reason ? NULL : query->module;
    return module && module->elf ? 1 + (return_elf_addr & module->elf->arch->mode_bit) : 1;
}

/* A call may end its mapping, so the source is asked about the byte before each address. */
static void addresses_of_calls(const struct st_lookup_batch *batch, size_t first, size_t count,
                               uint64_t *out)
{
    for (size_t i = 0; i < count; i++) {
        out[i] = batch->addresses[first + i] - 1;
    }
}

/* Fills `steps`, if it is not NULL, with how far each query was moved. */
static void queries_of_calls(const struct st_lookup_batch *batch, size_t first, size_t count,
                             struct st_query *room, uint64_t *steps)
{
    if (batch->source) {
        uint64_t calls[ST_BLOCK];
        addresses_of_calls(batch, first, count, calls);
        batch->source->ops->translate(batch->source, calls, count,
                                      batch->flags & ~(uint32_t)SYMTRAIL_RETURN_ADDRESSES, room);
    } else {
        memcpy(room, batch->queries + first, count * sizeof *room);
    }

    for (size_t i = 0; i < count; i++) {
        uint64_t return_elf_addr = room[i].elf_addr + (batch->source != NULL);
        uint64_t step = step_into_call(&room[i], return_elf_addr);
        room[i].elf_addr = return_elf_addr - step;
        if (steps) {
            steps[i] = step;
        }
    }
}

/* Names what only the source can, and gives offsets that are those of the return addresses. */
static void complete_calls(struct batch_part block)
{
    struct symtrail_source *source = block.batch->source;
    if (source && source->ops->complete) {
        uint64_t calls[ST_BLOCK];
        addresses_of_calls(block.batch, block.first, block.count, calls);
        source->ops->complete(source, calls, block.count, block.results);
    }

    struct st_query queries[ST_BLOCK];
    uint64_t steps[ST_BLOCK];
    queries_of_calls(block.batch, block.first, block.count, queries, steps);
    for (size_t i = 0; i < block.count; i++) {
        block.results[i].offset += block.results[i].symbol ? steps[i] : 0;
        block.results[i].elf_address += block.results[i].elf_address ? steps[i] : 0;
    }
}

/* The queries of up to ST_BLOCK items. A source's are made in `room`. */
ST_INLINE const struct st_query *queries_of(const struct st_lookup_batch *batch, size_t first,
                                            size_t count, struct st_query *room)
{
    if (ST_UNLIKELY(batch->flags & SYMTRAIL_RETURN_ADDRESSES)) {
        queries_of_calls(batch, first, count, room, NULL);
        return room;
    }
    if (!batch->source) {
        return batch->queries + first;
    }
    batch->source->ops->translate(batch->source, batch->addresses + first, count, batch->flags,
                                  room);
    return room;
}

static int refresh(const struct st_lookup_batch *batch)
{
    struct symtrail_source *source = batch->source;
    return source && source->ops->refresh
               ? source->ops->refresh(source, batch->addresses, batch->count)
               : 0;
}

static int build_tables(struct batch_part part)
{
    struct st_plans plans = {0};
    for (size_t done = 0; done < part.count; done += ST_BLOCK) {
        struct st_query room[ST_BLOCK];
        size_t count = st_min(part.count - done, ST_BLOCK);
        st_plans_add(&plans, queries_of(part.batch, part.first + done, count, room), count);
    }
    return st_plans_run(&plans, part.batch->symbolizer->settings.jobs) ? 0 : -ENOMEM;
}

/* The modules whose files must be checked before the results are handed out. */
struct unchecked {
    struct st_module *modules[MODULES_TO_CHECK];
    size_t count;
    bool found_stale;
};

static void check_files(struct unchecked *unchecked)
{
    while (unchecked->count > 0) {
        unchecked->found_stale |= !st_module_check_files(unchecked->modules[--unchecked->count]);
    }
}

static void note_unchecked(struct unchecked *unchecked, const struct st_query *query,
                           const struct symtrail_result *result)
{
    if (query->reason || result->reason == SYMTRAIL_FILE_CHANGED) {
        return;
    }
    for (size_t i = 0; i < unchecked->count; i++) {
        if (unchecked->modules[i] == query->module) {
            return;
        }
    }
    if (unchecked->count == MODULES_TO_CHECK) {
        check_files(unchecked);
    }
    unchecked->modules[unchecked->count++] = query->module;
}

/* Tables are still missing after they were built only if memory was out. */
static void give_up(struct batch_part block)
{
    for (size_t i = 0; i < block.count; i++) {
        block.results[i] = (struct symtrail_result){.reason = SYMTRAIL_OUT_OF_MEMORY};
    }
}

/* Answers until a block is cold, unless `is_final`. Returns how many were answered. */
static size_t answer_once(struct batch_part part, bool is_final, struct unchecked *unchecked,
                          int *status)
{
    struct symtrail_source *source = part.batch->source;
    size_t done = 0;
    for (; done < part.count; done += ST_BLOCK) {
        struct st_query room[ST_BLOCK];
        struct batch_part block = part_of(part, done, ST_BLOCK);
        const struct st_query *queries = queries_of(part.batch, block.first, block.count, room);
        enum st_block_status outcome = st_lookup_block(queries, block.count, block.results);
        if (outcome == ST_BLOCK_COLD && !is_final) {
            break;
        }
        if (ST_UNLIKELY(outcome == ST_BLOCK_COLD)) {
            give_up(block);
        }
        *status = outcome == ST_BLOCK_DONE ? *status : -ENOMEM;
        if (ST_UNLIKELY(part.batch->flags & SYMTRAIL_RETURN_ADDRESSES)) {
            complete_calls(block);
        } else if (source && source->ops->complete) {
            source->ops->complete(source, part.batch->addresses + block.first, block.count,
                                  block.results);
        }

        for (size_t i = 0; i < block.count; i++) {
            if (ST_UNLIKELY(queries[i].module && queries[i].module->freshness != ST_FRESH)) {
                note_unchecked(unchecked, &queries[i], &block.results[i]);
            }
        }
    }
    check_files(unchecked);
    return st_min(done, part.count);
}

static size_t answer_checked(struct batch_part part, bool is_final, int *status)
{
    for (;;) {
        struct unchecked unchecked;
        unchecked.count = 0;
        unchecked.found_stale = false;
        size_t answered = answer_once(part, is_final, &unchecked, status);
        if (ST_LIKELY(!unchecked.found_stale)) {
            return answered;
        }
    }
}

/* A live source may have changed since the batch was prepared, so a block can still be cold. */
static int answer_all(struct batch_part part)
{
    int status = 0;
    size_t answered = answer_checked(part, false, &status);
    if (answered < part.count) {
        part = part_of(part, answered, SIZE_MAX);
        build_tables(part);
        answer_checked(part, true, &status);
    }
    return status;
}

int st_batch_prepare(const struct st_lookup_batch *batch)
{
    int status = refresh(batch);
    return status ? status
                  : build_tables((struct batch_part){.batch = batch, .count = batch->count});
}

int st_batch_answer(const struct st_lookup_batch *batch, size_t first, size_t count,
                    struct symtrail_result *results)
{
    return answer_all((struct batch_part){batch, first, count, results});
}

struct shared_part {
    struct batch_part part;
    atomic_size_t taken;
    atomic_int status;
};

static void answer_shares(void *context)
{
    struct shared_part *shared = context;
    for (size_t first; (first = atomic_fetch_add(&shared->taken, SHARE)) < shared->part.count;) {
        int status = answer_all(part_of(shared->part, first, SHARE));
        if (status) {
            shared->status = status;
        }
    }
}

int st_batch_look_up(const struct st_lookup_batch *batch, struct symtrail_result *results)
{
    int status = refresh(batch);
    struct batch_part all = {batch, 0, batch->count, results};
    size_t answered = answer_checked(all, false, &status);
    if (ST_LIKELY(answered == batch->count)) {
        return status;
    }

    /* New tables mean new names to demangle, which is worth threads too. */
    struct shared_part shared = {.part = part_of(all, answered, SIZE_MAX), .status = status};
    build_tables(shared.part);
    uint64_t jobs =
        st_min(batch->symbolizer->settings.jobs, 1 + shared.part.count / ADDRESSES_PER_THREAD);
    st_run_parallel((unsigned)jobs, answer_shares, &shared);
    return shared.status;
}
