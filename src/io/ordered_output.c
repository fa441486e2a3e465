#include "io/ordered_output.h"

#include <pthread.h>

#include "base/parallel.h"

/* A finished part. It is written by whichever thread finds that its turn has come. */
struct slot {
    struct st_buffer text;
    bool is_ready;
};

struct st_ordered_output {
    const struct st_parts *parts;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t turn_passed;
    struct slot *slots; /* part i uses slot i modulo most_held */
    size_t taken;
    size_t written;
    bool is_writing;
    bool failed;
    struct st_error *err;
};

static struct slot *slot_of(const struct st_ordered_output *turns, size_t index)
{
    return &turns->slots[index % turns->parts->most_held];
}

/* This and the next two are called with the lock held. */
static void fail(struct st_ordered_output *turns, const struct st_error *why)
{
    if (!turns->failed) {
        turns->failed = true;
        *turns->err = *why;
    }
}

static void write_text(struct st_ordered_output *turns, struct st_buffer *text, size_t done)
{
    struct st_error why;
    turns->is_writing = true;
    pthread_mutex_unlock(&turns->lock);
    bool ok = turns->parts->write(turns->parts->context, text, done, &why);
    pthread_mutex_lock(&turns->lock);
    turns->is_writing = false;
    if (!ok) {
        fail(turns, &why);
    }
}

/* Writes the parts that are ready, unless another thread is at it. */
static void write_ready(struct st_ordered_output *turns)
{
    struct slot *slot = slot_of(turns, turns->written);
    while (slot->is_ready && !turns->is_writing && !turns->failed) {
        write_text(turns, &slot->text, turns->written + 1);
        slot->is_ready = false;
        slot = slot_of(turns, ++turns->written);
    }
    pthread_cond_broadcast(&turns->turn_passed);
}

bool st_output_part_write_early(const struct st_output_part *turn, struct st_buffer *text)
{
    struct st_ordered_output *turns = turn->turns;
    pthread_mutex_lock(&turns->lock);
    while (turns->written != turn->index && !turns->failed) {
        pthread_cond_wait(&turns->turn_passed, &turns->lock);
    }
    if (!turns->failed) {
        write_text(turns, text, turn->index);
    }
    bool ok = !turns->failed;
    pthread_mutex_unlock(&turns->lock);
    return ok;
}

static void work(void *context)
{
    struct st_ordered_output *turns = context;
    const struct st_parts *parts = turns->parts;
    pthread_mutex_lock(&turns->lock);
    while (turns->taken < parts->count && !turns->failed) {
        if (turns->taken - turns->written == parts->most_held) {
            pthread_cond_wait(&turns->turn_passed, &turns->lock);
            continue;
        }

        /* The buffer is taken out of its slot, because slots share cache lines. */
        struct slot *slot = slot_of(turns, turns->taken);
        struct st_output_part turn = {turns->taken++, slot->text, turns};
        struct st_error why;
        pthread_mutex_unlock(&turns->lock);
        bool ok = parts->make(parts->context, &turn, &why);
        pthread_mutex_lock(&turns->lock);

        *slot = (struct slot){turn.text, true};
        if (!ok) {
            fail(turns, &why);
        }
        write_ready(turns);
    }
    pthread_mutex_unlock(&turns->lock);
}

bool st_write_parts(const struct st_parts *parts, struct st_error *err)
{
    struct st_ordered_output turns = {
        .parts = parts,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .turn_passed = PTHREAD_COND_INITIALIZER,
        .slots = calloc(parts->most_held, sizeof *turns.slots),
        .err = err,
    };
    if (!turns.slots) {
        return st_fail_memory(err);
    }

    st_run_parallel(parts->jobs, work, &turns);
    for (size_t i = 0; i < parts->most_held; i++) {
        st_buffer_free(&turns.slots[i].text);
    }
    free(turns.slots);
    return !turns.failed;
}
