#include "tools/trace/lib/file/encode_details.h"

#include "io/protobuf.h"

#define MAX_NUMBER_SIZE 10

/* Writes how far `number` is from the guess, as a zigzag LEB128, and returns the end. */
ST_INLINE char *put_guessed(char *to, struct st_guess *guess, uint64_t *previous, uint64_t number)
{
    uint64_t error = number - st_guess_next(guess, *previous);
    if (ST_LIKELY(error == 0)) {
        st_guess_hit(guess, number);
    } else {
        st_guess_missed(guess, *previous, number);
        for (error = error << 1 ^ (0 - (error >> 63)); error >= 0x80; error >>= 7) {
            *to++ = (char)(error | 0x80);
        }
    }
    *previous = number;
    *to = (char)error;
    return to + 1;
}

/* Accesses and writes share the code below, which is compiled once for each. */
struct batch_details {
    const struct st_batch *batch;
    bool are_accesses;
    size_t count;
};

ST_INLINE uint32_t position_of(const struct batch_details *details, size_t i)
{
    return details->are_accesses ? details->batch->accesses[i].position
                                 : details->batch->writes[i].position;
}

ST_INLINE uint32_t kind_of(const struct batch_details *details, size_t i)
{
    if (!details->are_accesses) {
        return details->batch->writes[i].reg;
    }
    const struct st_access *access = &details->batch->accesses[i];
    return access->size + (uint32_t)access->op * ST_KIND_STORE +
           (uint32_t)access->is_device * ST_KIND_DEVICE +
           (uint32_t)access->has_value * ST_KIND_VALUE;
}

/* Whether the details from `first` on, at the positions from `start` to `end`, fit the shape. */
ST_INLINE bool has_shape(const struct batch_details *details, size_t first, uint32_t start,
                         uint32_t end, const struct st_model_slot *slots, size_t count)
{
    size_t after = first + count;
    if (after > details->count || (after < details->count && position_of(details, after) < end)) {
        return false;
    }
    uint32_t differences = 0;
    for (size_t i = 0; i < count; i++) {
        differences |= (position_of(details, first + i) - start) ^ slots[i].offset;
        differences |= kind_of(details, first + i) ^ slots[i].kind;
    }
    return differences == 0;
}

static bool put_shape(struct st_buffer *out, struct st_detail_model *model, uint32_t block,
                      struct batch_details details, size_t first, uint32_t start)
{
    uint32_t end = start + details.batch->code->blocks.items[block].count;
    uint32_t count = 0;
    while (first + count < details.count && position_of(&details, first + count) < end) {
        count++;
    }
    if (!st_detail_model_reshape(model, block, count)) {
        return false;
    }

    st_put_varint(out, model->unchanged);
    st_put_varint(out, count);
    model->unchanged = 0;
    struct st_model_slot *slots = model->slots.items + model->shapes.items[block].first_slot;
    for (uint32_t i = 0; i < count; i++) {
        slots[i].offset = (uint16_t)(position_of(&details, first + i) - start);
        slots[i].kind = (uint16_t)kind_of(&details, first + i);
        st_put_varint(out, slots[i].offset);
        st_put_varint(out, slots[i].kind);
    }
    return true;
}

ST_INLINE bool encode(struct st_detail_model *model, struct batch_details details,
                      struct st_buffer streams[ST_STREAM_COUNT])
{
    const struct st_batch batch = *details.batch;
    bool are_accesses = details.are_accesses;
    struct st_buffer *shapes =
        &streams[are_accesses ? ST_STREAM_ACCESS_SHAPES : ST_STREAM_WRITE_SHAPES];
    struct st_buffer *values =
        &streams[are_accesses ? ST_STREAM_ACCESS_VALUES : ST_STREAM_WRITE_VALUES];
    char *to_address =
        st_buffer_room(&streams[ST_STREAM_ADDRESSES], details.count * MAX_NUMBER_SIZE);
    char *to_value = st_buffer_room(values, details.count * MAX_NUMBER_SIZE);
    if (!to_address || !to_value) {
        return false;
    }

    uint64_t previous_address = model->previous_address;
    uint64_t previous_value = model->previous_value;
    size_t next = 0;
    uint32_t start = 0;
    for (size_t i = 0; i < batch.block_count; i++) {
        uint32_t block = batch.blocks[i];
        uint32_t end = start + batch.code->blocks.items[block].count;
        const struct st_shape *shape = &model->shapes.items[block];
        if (ST_LIKELY(has_shape(&details, next, start, end, model->slots.items + shape->first_slot,
                                shape->count))) {
            model->unchanged++;
        } else if (!put_shape(shapes, model, block, details, next, start)) {
            return false;
        }

        struct st_model_slot *slot = model->slots.items + shape->first_slot;
        for (size_t after = next + shape->count; next < after; next++, slot++) {
            if (are_accesses) {
                to_address = put_guessed(to_address, &slot->address, &previous_address,
                                         batch.accesses[next].address);
            }
            if (!are_accesses || slot->kind & ST_KIND_VALUE) {
                uint64_t value =
                    are_accesses ? batch.accesses[next].value : batch.writes[next].value;
                to_value = put_guessed(to_value, &slot->value, &previous_value, value);
            }
        }
        start = end;
    }

    model->previous_address = previous_address;
    model->previous_value = previous_value;
    st_buffer_keep(&streams[ST_STREAM_ADDRESSES], to_address);
    st_buffer_keep(values, to_value);
    return true;
}

bool st_encode_accesses(struct st_detail_model *model, const struct st_batch *batch,
                        struct st_buffer streams[ST_STREAM_COUNT])
{
    return encode(model, (struct batch_details){batch, true, batch->access_count}, streams);
}

bool st_encode_writes(struct st_detail_model *model, const struct st_batch *batch,
                      struct st_buffer streams[ST_STREAM_COUNT])
{
    return encode(model, (struct batch_details){batch, false, batch->write_count}, streams);
}
