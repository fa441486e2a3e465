#include "print/batch.h"

#include "io/ordered_output.h"

#define SHARE 256 /* addresses that a thread formats at a time */
#define ADDRESSES_PER_THREAD 400
#define PREFETCHED 64  /* results at a time */
#define SHARES_AHEAD 4 /* per thread */

static bool fail_lookup(int status, struct st_error *err)
{
    errno = -status;
    return st_fail_errno(err, "cannot look addresses up");
}

/* Goes through the inline chains level by level, so that their cache misses overlap. */
static void prefetch_frames(const struct symtrail_result *results, size_t count)
{
    const struct symtrail_frame *frames[PREFETCHED];
    for (size_t i = 0; i < count; i++) {
        frames[i] = &results[i].frame;
    }
    while (count > 0) {
        size_t left = 0;
        for (size_t i = 0; i < count; i++) {
            const struct symtrail_frame *frame = frames[i];
            __builtin_prefetch(frame->caller);
            __builtin_prefetch(frame->function);
            __builtin_prefetch(frame->file);
            frames[left] = frame->caller;
            left += frame->caller != NULL;
        }
        count = left;
    }
}

static bool format_share(void *context, struct st_output_part *part, struct st_error *err)
{
    const struct st_batch_printer *printer = context;
    const struct st_lookup_batch *batch = &printer->batch;
    struct symtrail_result results[SHARE];
    size_t first = part->index * SHARE;
    size_t count = st_min(batch->count - first, SHARE);

    int status = st_batch_answer(batch, first, count, results);
    for (size_t i = 0; i < count; i++) {
        if (i % PREFETCHED == 0) {
            prefetch_frames(results + i, st_min(count - i, PREFETCHED));
        }
        uint64_t address =
            batch->source ? batch->addresses[first + i] : batch->queries[first + i].elf_addr;
        printer->put(&part->text, printer->context, first + i, address, &results[i]);
    }
    return status == 0 || fail_lookup(status, err);
}

static bool write_share(void *context, struct st_buffer *text, size_t done, struct st_error *err)
{
    (void)done;
    const struct st_batch_printer *printer = context;
    return st_buffer_flush(text, printer->fd, err) || st_fail_in(err, "%s", printer->output_name);
}

bool st_print_results(struct st_batch_printer *printer, struct st_error *err)
{
    const struct st_lookup_batch *batch = &printer->batch;
    int status = st_batch_prepare(batch);
    if (status) {
        return fail_lookup(status, err);
    }

    size_t jobs = st_min(batch->symbolizer->settings.jobs, 1 + batch->count / ADDRESSES_PER_THREAD);
    struct st_parts shares = {
        .count = (batch->count + SHARE - 1) / SHARE,
        .jobs = (unsigned)jobs,
        .most_held = 1 + (jobs - 1) * SHARES_AHEAD,
        .make = format_share,
        .write = write_share,
        .context = printer,
    };
    return st_write_parts(&shares, err);
}
