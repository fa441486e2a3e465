#include "print/batch.h"

#include "io/ordered_output.h"

#define SHARE 256 /* addresses that a thread formats at a time */
#define ADDRESSES_PER_THREAD 400
#define PREFETCH_DISTANCE 6
#define SHARES_AHEAD 4 /* per thread */

static bool fail_lookup(int status, struct st_error *err)
{
    errno = -status;
    return st_fail_errno(err, "cannot look addresses up");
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
        const struct symtrail_frame *ahead =
            &results[st_min(i + PREFETCH_DISTANCE, count - 1)].frame;
        __builtin_prefetch(ahead->function);
        __builtin_prefetch(ahead->file);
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
