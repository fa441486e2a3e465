/* Dinero IV's default input: "i|r|w ADDRESS SIZE" in hexadecimal, a line for each access. */
#include "arch/riscv/size.h"
#include "base/must.h"
#include "tools/trace/export/export.h"

/* The line of an instruction's fetch, padded so that one fixed copy writes it. */
struct fetch {
    char text[23];
    uint8_t length;
};

struct dinero_writer {
    ST_VEC(struct fetch) fetches; /* by step */
    struct st_buffer out;
};

static void put_line(struct st_buffer *out, char kind, uint64_t address, unsigned size)
{
    st_put_bytes(out, (char[]){kind, ' '}, 2);
    st_put_hex(out, address, 1);
    st_put_char(out, ' ');
    st_put_hex(out, size, 1);
    st_put_char(out, '\n');
}

static void prepare(struct dinero_writer *writer, const struct st_code *code)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer line = {0};
    while (writer->fetches.count < code->steps.count) {
        const struct st_step *step = &code->steps.items[writer->fetches.count];
        st_buffer_clear(&line);
        put_line(&line, 'i', step->pc, st_rv_size(step->bits));
        struct fetch fetch = {.length = (uint8_t)line.bytes.count};
        memcpy(fetch.text, st_must(st_buffer_string(&line)), fetch.length);
        st_vec_add(&writer->fetches, fetch);
    }
}

static bool put_batch(void *context, const struct st_batch *batch, const struct st_output *output,
                      struct st_error *err)
{
    struct dinero_writer *writer = context;
    prepare(writer, batch->code);

    struct st_buffer *out = &writer->out;
    size_t next = 0;
    uint32_t position = 0;
    for (size_t i = 0; i < batch->block_count; i++) {
        struct st_block block = batch->code->blocks.items[batch->blocks[i]];
        for (uint32_t step = block.first_step; step < block.first_step + block.count; step++) {
            char *at = st_must(st_buffer_room(out, sizeof(struct fetch)));
            memcpy(at, &writer->fetches.items[step], sizeof(struct fetch));
            st_buffer_keep(out, at + writer->fetches.items[step].length);

            for (; next < batch->access_count && batch->accesses[next].position == position;
                 next++) {
                const struct st_access *access = &batch->accesses[next];
                if (!access->is_device) {
                    put_line(out, access->op == ST_LOAD ? 'r' : 'w', access->address,
                             access->size ?: 1);
                }
            }
            position++;
        }
        if (!st_spill_to(out, output, false, err)) {
            return false;
        }
    }
    return true;
}

bool st_export_dinero(const struct st_call_walk *walk, const struct st_output *output,
                      struct st_error *err)
{
    struct dinero_writer writer = {0};
    bool ok = st_write_for_model(walk, put_batch, &writer, &writer.out, output, err);
    st_vec_free(&writer.fetches);
    st_buffer_free(&writer.out);
    return ok;
}
