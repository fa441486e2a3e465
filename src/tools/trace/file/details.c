#include "tools/trace/file/details.h"

ST_INLINE uint64_t read_guessed(struct st_cursor *in, struct st_guess *guess, uint64_t *previous)
{
    uint64_t number = st_guess_next(guess, *previous);
    uint64_t error = st_read_uleb(in);
    if (ST_LIKELY(error == 0)) {
        st_guess_hit(guess, number);
    } else {
        number += error >> 1 ^ (0 - (error & 1));
        st_guess_missed(guess, *previous, number);
    }
    *previous = number;
    return number;
}

void st_decode_start(struct st_detail_model *model, struct st_cursor *shapes)
{
    model->unchanged = st_cursor_left(shapes) ? st_read_uleb(shapes) : UINT64_MAX;
}

static void read_shape(struct st_detail_model *model, const struct st_block_run *run,
                       unsigned kinds, struct st_cursor *in)
{
    uint64_t count = st_read_uleb(in);
    if (count > st_min(ST_MAX_FILE_DETAILS, st_cursor_left(in) / 2)) {
        st_cursor_fail(in);
        count = 0;
    }
    st_must(st_detail_model_reshape(model, run->number, (uint32_t)count));

    struct st_model_slot *slots = model->slots.items + model->shapes.items[run->number].first_slot;
    for (uint64_t i = 0, lowest = 0; i < count; i++) {
        uint64_t offset = st_read_uleb(in);
        uint64_t kind = st_read_uleb(in);
        if (offset < lowest || offset >= run->block.count || kind >= kinds) {
            st_cursor_fail(in);
            break;
        }
        slots[i].offset = (uint16_t)offset;
        slots[i].kind = (uint16_t)kind;
        lowest = offset;
    }
    st_decode_start(model, in);
}

/* The shape that a block has on this run. */
ST_INLINE const struct st_shape *shape_of(struct st_detail_model *model,
                                          const struct st_block_run *run, unsigned kinds,
                                          struct st_cursor *in)
{
    if (ST_UNLIKELY(model->unchanged-- == 0)) {
        read_shape(model, run, kinds, in);
    }
    return &model->shapes.items[run->number];
}

void st_decode_accesses(struct st_detail_model *model, const struct st_block_run *run,
                        struct st_cursor streams[ST_STREAM_COUNT], struct st_batch_store *out)
{
    const struct st_shape *shape =
        shape_of(model, run, ST_ACCESS_KINDS, &streams[ST_STREAM_ACCESS_SHAPES]);
    st_must(st_vec_reserve(&out->accesses, shape->count));

    struct st_access *access = out->accesses.items + out->accesses.count;
    struct st_model_slot *slot = model->slots.items + shape->first_slot;
    out->accesses.count += shape->count;
    for (const struct st_model_slot *end = slot + shape->count; slot < end; slot++, access++) {
        unsigned kind = slot->kind;
        *access = (struct st_access){
            .position = run->position + slot->offset,
            .step = run->block.first_step + slot->offset,
            .size = (uint8_t)kind,
            .op = kind & ST_KIND_STORE ? ST_STORE : ST_LOAD,
            .has_value = kind & ST_KIND_VALUE,
            .is_device = kind & ST_KIND_DEVICE,
        };
        access->address =
            read_guessed(&streams[ST_STREAM_ADDRESSES], &slot->address, &model->previous_address);
        if (kind & ST_KIND_VALUE) {
            access->value = read_guessed(&streams[ST_STREAM_ACCESS_VALUES], &slot->value,
                                         &model->previous_value);
        }
    }
}

void st_decode_writes(struct st_detail_model *model, const struct st_block_run *run,
                      struct st_cursor streams[ST_STREAM_COUNT], struct st_batch_store *out)
{
    const struct st_shape *shape =
        shape_of(model, run, ST_WRITE_KINDS, &streams[ST_STREAM_WRITE_SHAPES]);
    st_must(st_vec_reserve(&out->writes, shape->count));

    struct st_model_slot *slot = model->slots.items + shape->first_slot;
    for (const struct st_model_slot *end = slot + shape->count; slot < end; slot++) {
        uint64_t value =
            read_guessed(&streams[ST_STREAM_WRITE_VALUES], &slot->value, &model->previous_value);
        out->writes.items[out->writes.count++] =
            (struct st_write){value, run->position + slot->offset, slot->kind};
    }
}
