#include "tools/trace/replay/journal.h"

#include "base/must.h"
#include "io/protobuf.h"

#define SEGMENT_STEPS 16384
#define PACKING_LEVEL 1

enum {
    LOADS = 1 << 0,
    STORES = 1 << 1,
    COUNT_SHIFT = 2,
};

struct st_packed_segment {
    void *bytes;
    size_t size;
    size_t unpacked_size;
};

static void encode(struct st_buffer *out, const struct st_journal_segment *segment)
{
    ST_VEC_EACH (step, &segment->steps) {
        st_put_varint(out, (uint64_t)step->change_count << COUNT_SHIFT | (step->loads ? LOADS : 0) |
                               (step->stores ? STORES : 0));
        st_put_varint(out, step->pc_flip);
        if (step->loads || step->stores) {
            st_put_varint(out, step->address);
            st_put_varint(out, step->size);
        }
    }
    ST_VEC_EACH (change, &segment->changes) {
        st_put_varint(out, change->word);
    }
    ST_VEC_EACH (change, &segment->changes) {
        st_put_varint(out, change->flip);
    }
}

static void decode(struct st_cursor in, struct st_journal_segment *segment)
{
    uint32_t change_count = 0;
    st_must(st_vec_resize(&segment->steps, SEGMENT_STEPS));
    ST_VEC_EACH (step, &segment->steps) {
        uint64_t head = st_read_uleb(&in);
        *step = (struct st_journal_step){
            .pc_flip = st_read_uleb(&in),
            .first_change = change_count,
            .change_count = (uint32_t)(head >> COUNT_SHIFT),
            .loads = head & LOADS,
            .stores = head & STORES,
        };
        if (step->loads || step->stores) {
            step->address = st_read_uleb(&in);
            step->size = (uint32_t)st_read_uleb(&in);
        }
        change_count += step->change_count;
    }

    st_must(st_vec_resize(&segment->changes, change_count));
    ST_VEC_EACH (change, &segment->changes) {
        change->word = st_read_uleb(&in);
    }
    ST_VEC_EACH (change, &segment->changes) {
        change->flip = st_read_uleb(&in);
    }
}

static void pack(struct st_journal *journal)
{
    st_buffer_clear(&journal->bytes);
    encode(&journal->bytes, &journal->open);
    st_must(!journal->bytes.failed);
    journal->packer = journal->packer ?: st_must(ZSTD_createCCtx());

    struct st_slice plain = st_buffer_slice(&journal->bytes);
    size_t room = ZSTD_compressBound(plain.length);
    void *bytes = st_must(malloc(room));
    size_t size =
        ZSTD_compressCCtx(journal->packer, bytes, room, plain.text, plain.length, PACKING_LEVEL);
    st_must(!ZSTD_isError(size));

    struct st_packed_segment packed = {st_must(realloc(bytes, size)), size, plain.length};
    st_vec_add(&journal->packed, packed);
    journal->packed_size += size;
    journal->open.steps.count = journal->open.changes.count = 0;
}

static void unpack(struct st_journal *journal, size_t number)
{
    const struct st_packed_segment *packed = &journal->packed.items[number];
    st_buffer_clear(&journal->bytes);
    char *plain = st_must(st_buffer_room(&journal->bytes, packed->unpacked_size));
    st_must(
        !ZSTD_isError(ZSTD_decompress(plain, packed->unpacked_size, packed->bytes, packed->size)));
    decode(st_cursor_over(plain, packed->unpacked_size, false), &journal->unpacked);
    journal->unpacked_number = number + 1;
}

void st_journal_add(struct st_journal *journal, struct st_journal_step step)
{
    struct st_journal_segment *open = &journal->open;
    const struct st_journal_step *before = open->steps.count ? st_vec_last(&open->steps) : NULL;
    step.first_change = before ? before->first_change + before->change_count : 0;
    step.change_count = (uint32_t)(open->changes.count - step.first_change);
    st_vec_add(&open->steps, step);
    if (++journal->count % SEGMENT_STEPS == 0) {
        pack(journal);
    }
}

const struct st_journal_step *st_journal_at(struct st_journal *journal, uint64_t position,
                                            const struct st_journal_change **changes)
{
    size_t number = position / SEGMENT_STEPS;
    const struct st_journal_segment *segment = &journal->open;
    if (number < journal->packed.count) {
        segment = &journal->unpacked;
        if (journal->unpacked_number != number + 1) {
            unpack(journal, number);
        }
    }

    const struct st_journal_step *step = &segment->steps.items[position % SEGMENT_STEPS];
    *changes = step->change_count ? segment->changes.items + step->first_change : NULL;
    return step;
}

void st_journal_free(struct st_journal *journal)
{
    ST_VEC_EACH (packed, &journal->packed) {
        free(packed->bytes);
    }
    st_vec_free(&journal->packed);
    st_vec_free(&journal->open.steps);
    st_vec_free(&journal->open.changes);
    st_vec_free(&journal->unpacked.steps);
    st_vec_free(&journal->unpacked.changes);
    st_buffer_free(&journal->bytes);
    ZSTD_freeCCtx(journal->packer);
}
