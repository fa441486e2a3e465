#include "tools/crash/fold.h"

#include "base/buffer.h"
#include "base/dict.h"

static void put_field(struct st_buffer *key, const char *text)
{
    st_put(key, text ?: "");
    st_put_char(key, '\0');
}

/* All that a report shows of a thread, but for its id, its name and its values. */
static void put_key(struct st_buffer *key, const struct st_crash *crash,
                    const struct st_crash_thread *thread)
{
    const struct st_crash_wait *wait = &thread->waits_for;
    uint64_t head[] = {wait->address, wait->owner, thread->frame_count};
    st_put_bytes(key, head, sizeof head);
    put_field(key, thread->note);

    const struct st_crash_frame *frames = st_crash_frames(crash, thread);
    for (const struct st_crash_frame *frame = frames; frame < frames + thread->frame_count;
         frame++) {
        uint64_t numbers[] = {frame->address, frame->result.elf_address, frame->variable_count};
        st_put_bytes(key, numbers, sizeof numbers);
        for (size_t i = 0; crash->has_locals && i < frame->variable_count; i++) {
            put_field(key, frame->variables[i].value);
        }
    }
    st_must(!key->failed);
}

/* Gives each thread, by its position in a report, the place of its fold; and counts the members. */
static void assign(const struct st_crash *crash, struct st_thread_folds *folds, st_u32s *places)
{
    const struct st_crash_thread *primary = st_crash_primary_thread(crash);
    ST_CLEANUP(st_dict_free) struct st_dict known = {0};
    ST_CLEANUP(st_buffer_free) struct st_buffer key = {0};
    for (size_t i = 0; i < crash->threads.count; i++) {
        const struct st_crash_thread *thread = st_crash_thread_at(crash, primary, i);
        bool is_alone = thread->crashed || thread->role || thread->frame_count == 0;
        st_buffer_clear(&key);
        if (!is_alone) {
            put_key(&key, crash, thread);
        }

        uint64_t place = is_alone ? 0 : st_dict_get(&known, ST_KEY(st_buffer_slice(&key)));
        if (place == 0) {
            st_vec_add(&folds->list, (struct st_thread_fold){0});
            place = folds->list.count;
            st_must(is_alone || st_dict_put(&known, ST_KEY(st_buffer_slice(&key)), place));
        }
        assert(folds->list.items);
        folds->list.items[place - 1].count++;
        st_vec_add(places, (uint32_t)place - 1);
    }
}

struct st_thread_folds st_fold_threads(const struct st_crash *crash)
{
    struct st_thread_folds folds = {
        .threads = st_xnew_array(const struct st_crash_thread *, crash->threads.count + 1)};
    ST_AUTO_FREE st_u32s places = {0};
    assign(crash, &folds, &places);

    size_t first = 0;
    ST_VEC_EACH (fold, &folds.list) {
        fold->threads = folds.threads + first;
        first += fold->count;
        fold->count = 0;
    }
    const struct st_crash_thread *primary = st_crash_primary_thread(crash);
    for (size_t i = 0; i < places.count; i++) {
        struct st_thread_fold *fold = &folds.list.items[places.items[i]];
        fold->threads[fold->count++] = st_crash_thread_at(crash, primary, i);
    }
    return folds;
}

void st_thread_folds_free(struct st_thread_folds *folds)
{
    st_vec_free(&folds->list);
    free((void *)folds->threads);
}
