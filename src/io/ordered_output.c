#include "io/ordered_output.h"

#include <pthread.h>

#include "base/parallel.h"

/* A finished part. It is written by whichever thread finds that its turn has come. */
struct output_slot {
    struct st_buffer text;
    bool is_ready;
};

struct st_ordered_output {
    const struct st_parts *parts;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t turn_passed;
    struct output_slot *slots; /* part i uses slot i modulo most_held */
    size_t taken;
    size_t written;
    bool is_writing;
    bool failed;
    struct st_error *err;
};

static struct output_slot *slot_of(const struct st_ordered_output *output, size_t index)
{
    return &output->slots[index % output->parts->most_held];
}

/* This and the next two are called with the lock held. */
static void fail(struct st_ordered_output *output, const struct st_error *why)
{
    if (!output->failed) {
        output->failed = true;
        *output->err = *why;
    }
}

static void write_text(struct st_ordered_output *output, struct st_buffer *text, size_t done)
{
    struct st_error why;
    output->is_writing = true;
    pthread_mutex_unlock(&output->lock);
    bool ok = output->parts->write(output->parts->context, text, done, &why);
    pthread_mutex_lock(&output->lock);
    output->is_writing = false;
    if (!ok) {
        fail(output, &why);
    }
}

/* Writes the parts that are ready, unless another thread is at it. */
static void write_ready(struct st_ordered_output *output)
{
    struct output_slot *slot = slot_of(output, output->written);
    while (slot->is_ready && !output->is_writing && !output->failed) {
        write_text(output, &slot->text, output->written + 1);
        slot->is_ready = false;
        slot = slot_of(output, ++output->written);
    }
    pthread_cond_broadcast(&output->turn_passed);
}

bool st_output_part_write_early(const struct st_output_part *part, struct st_buffer *text)
{
    struct st_ordered_output *output = part->output;
    pthread_mutex_lock(&output->lock);
    while (output->written != part->index && !output->failed) {
        pthread_cond_wait(&output->turn_passed, &output->lock);
    }
    if (!output->failed) {
        write_text(output, text, part->index);
    }
    bool ok = !output->failed;
    pthread_mutex_unlock(&output->lock);
    return ok;
}

static void work(void *context)
{
    struct st_ordered_output *output = context;
    const struct st_parts *parts = output->parts;
    pthread_mutex_lock(&output->lock);
    while (output->taken < parts->count && !output->failed) {
        if (output->taken - output->written == parts->most_held) {
            pthread_cond_wait(&output->turn_passed, &output->lock);
            continue;
        }

        /* The buffer is taken out of its slot, because slots share cache lines. */
        struct output_slot *slot = slot_of(output, output->taken);
        struct st_output_part part = {output->taken++, slot->text, output};
        struct st_error why;
        pthread_mutex_unlock(&output->lock);
        bool ok = parts->make(parts->context, &part, &why);
        pthread_mutex_lock(&output->lock);

        *slot = (struct output_slot){part.text, true};
        if (!ok) {
            fail(output, &why);
        }
        write_ready(output);
    }
    pthread_mutex_unlock(&output->lock);
}

bool st_write_parts(const struct st_parts *parts, struct st_error *err)
{
    struct st_ordered_output output = {
        .parts = parts,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .turn_passed = PTHREAD_COND_INITIALIZER,
        .slots = calloc(parts->most_held, sizeof *output.slots),
        .err = err,
    };
    if (!output.slots) {
        return st_fail_memory(err);
    }

    st_run_parallel(parts->jobs, work, &output);
    for (size_t i = 0; i < parts->most_held; i++) {
        st_buffer_free(&output.slots[i].text);
    }
    free(output.slots);
    return !output.failed;
}
