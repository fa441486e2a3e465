#include "report/batch.h"

#include "base/parallel.h"

#define SHARE 256 /* addresses that a thread formats at a time */
#define ADDRESSES_PER_THREAD 400
#define PREFETCH_DISTANCE 6
#define SHARES_AHEAD 4 /* per thread */

/* A share of the output. It is written by whichever thread finds that its turn has come. */
struct slot {
    struct st_buffer text;
    bool is_ready;
};

struct printing {
    const struct st_batch_printer *printer;
    const uint64_t *addresses;
    size_t count;
    size_t share_count;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t slot_freed;
    struct slot *slots; /* share i uses slot i modulo slot_count */
    size_t slot_count;
    size_t taken;
    size_t written;
    bool is_writing;
    bool failed;
    struct st_error *err;
};

static bool fail_lookup(int status, struct st_error *err)
{
    errno = -status;
    return st_fail_errno(err, "cannot look addresses up");
}

static int format_share(const struct printing *printing, size_t share, struct st_buffer *out)
{
    const struct st_batch_printer *printer = printing->printer;
    struct symtrail_result results[SHARE];
    size_t first = share * SHARE;
    size_t count = st_min(printing->count - first, SHARE);
    const uint64_t *addresses = printing->addresses + first;

    int status = st_source_answer(printer->source, addresses, count, printer->flags, results);
    for (size_t i = 0; i < count; i++) {
        const struct symtrail_frame *ahead =
            &results[st_min(i + PREFETCH_DISTANCE, count - 1)].frame;
        __builtin_prefetch(ahead->function);
        __builtin_prefetch(ahead->file);
        printer->put(out, printer->style, first + i, addresses[i], &results[i]);
    }
    return status;
}

/* Writes the shares that are ready, unless another thread is at it. The lock is held. */
static void write_ready(struct printing *printing)
{
    struct slot *slot = &printing->slots[printing->written % printing->slot_count];
    while (slot->is_ready && !printing->is_writing && !printing->failed) {
        struct st_error err;
        printing->is_writing = true;
        pthread_mutex_unlock(&printing->lock);
        bool ok = st_buffer_flush(&slot->text, printing->printer->fd, &err);
        pthread_mutex_lock(&printing->lock);

        if (!ok) {
            printing->failed = true;
            *printing->err = err;
            st_error_prefix(printing->err, "%s", printing->printer->output_name);
        }
        printing->is_writing = slot->is_ready = false;
        slot = &printing->slots[++printing->written % printing->slot_count];
    }
    pthread_cond_broadcast(&printing->slot_freed);
}

static void work(void *context)
{
    struct printing *printing = context;
    pthread_mutex_lock(&printing->lock);
    while (printing->taken < printing->share_count && !printing->failed) {
        if (printing->taken - printing->written == printing->slot_count) {
            pthread_cond_wait(&printing->slot_freed, &printing->lock);
            continue;
        }

        size_t share = printing->taken++;
        struct slot *slot = &printing->slots[share % printing->slot_count];
        pthread_mutex_unlock(&printing->lock);
        struct st_buffer text = slot->text; /* slots share cache lines */
        int status = format_share(printing, share, &text);
        pthread_mutex_lock(&printing->lock);

        *slot = (struct slot){text, true};
        if (status) {
            printing->failed = !fail_lookup(status, printing->err);
        }
        write_ready(printing);
    }
    pthread_mutex_unlock(&printing->lock);
}

bool st_print_batch(const struct st_batch_printer *printer, const uint64_t *addresses, size_t count,
                    struct st_error *err)
{
    int status = st_source_prepare(printer->source, addresses, count, printer->flags);
    if (status) {
        return fail_lookup(status, err);
    }

    size_t jobs =
        st_min(printer->source->symbolizer->settings.jobs, 1 + count / ADDRESSES_PER_THREAD);
    struct printing printing = {
        .printer = printer,
        .addresses = addresses,
        .count = count,
        .share_count = (count + SHARE - 1) / SHARE,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .slot_freed = PTHREAD_COND_INITIALIZER,
        .slot_count = 1 + (jobs - 1) * SHARES_AHEAD,
        .err = err,
    };
    printing.slots = calloc(printing.slot_count, sizeof *printing.slots);
    if (!printing.slots) {
        return st_fail_memory(err);
    }

    st_run_parallel((unsigned)jobs, work, &printing);
    for (size_t i = 0; i < printing.slot_count; i++) {
        st_buffer_free(&printing.slots[i].text);
    }
    free(printing.slots);
    return !printing.failed;
}
