#include "tools/trace/lib/file/writer.h"

#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include "arch/riscv/size.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "io/output.h"
#include "io/protobuf.h"
#include "tools/trace/lib/file/model.h"
#include "tools/trace/lib/program/checksum.h"

#define CHUNK_SIZE ST_MIB        /* of its streams, before they are packed */
#define ENTRY_DISTANCE (2 << 20) /* instructions, at least */
#define MAX_VERDICT (4 * ST_KIB)
#define PACKING_LEVEL 1
#define STREAM_HEADER_SIZE 9 /* u8 id, u32 size, u32 stored size */

struct st_trace_writer {
    char *path;
    int fd;
    struct st_error error; /* the first failure; its code is 0 until then */

    ZSTD_CCtx *packer;
    struct st_buffer out;
    struct st_buffer streams[ST_STREAM_COUNT];
    struct st_buffer last_notes; /* those that must come after the instructions */
    uint64_t flushed_at;
    uint64_t flushed_count;
    uint64_t entry_count; /* the instructions before the latest entry point */
    bool is_at_entry;

    unsigned facts;
    uint64_t count;
    size_t defined; /* the blocks of the code that the file has */
    uint64_t code_end;
    uint32_t hart; /* of the turn that is open */
    uint64_t turn_blocks;
    bool turn_has_cycles;
    uint64_t cycle; /* the last in this chunk, or 0 */

    struct st_path_model path_model;
    struct st_detail_model accesses;
    struct st_detail_model writes;
};

static void put_file_header(struct st_buffer *out, unsigned xlen)
{
    uint8_t header[ST_FILE_HEADER_SIZE] = ST_FILE_MAGIC;
    st_store_sized(header + ST_FILE_MAGIC_SIZE, 2, ST_FILE_VERSION, false);
    header[ST_FILE_MAGIC_SIZE + 2] = (uint8_t)xlen;
    st_store_sized(header + ST_FILE_CHECKED_SIZE, 4, st_file_checksum(header, ST_FILE_CHECKED_SIZE),
                   false);
    st_put_bytes(out, header, sizeof header);
}

static void put_stream(struct st_buffer *out, ZSTD_CCtx *packer, unsigned id, struct st_slice bytes)
{
    size_t room = ZSTD_compressBound(bytes.length);
    uint8_t *header = (uint8_t *)st_buffer_room(out, STREAM_HEADER_SIZE + room);
    if (!header) {
        return;
    }

    uint8_t *body = header + STREAM_HEADER_SIZE;
    size_t stored = ZSTD_compressCCtx(packer, body, room, bytes.text, bytes.length, PACKING_LEVEL);
    if (ZSTD_isError(stored) || stored >= bytes.length) {
        stored = bytes.length;
        memcpy(body, bytes.text, stored);
    }
    header[0] = (uint8_t)id;
    st_store_sized(header + 1, 4, bytes.length, false);
    st_store_sized(header + 5, 4, stored, false);
    st_buffer_keep(out, (char *)body + stored);
}

/* Appends a chunk of the streams from `first` up to `end`, and empties them; or nothing, if they
 * are. */
static void put_chunk(struct st_buffer *out, ZSTD_CCtx *packer, struct st_buffer *streams,
                      unsigned first, unsigned end)
{
    size_t start = out->bytes.count;
    st_put_repeated(out, 0, ST_CHUNK_HEADER_SIZE);
    for (unsigned id = first; id < end; id++) {
        out->failed |= streams[id].failed;
        if (streams[id].bytes.count) {
            put_stream(out, packer, id, st_buffer_slice(&streams[id]));
            st_buffer_clear(&streams[id]);
        }
    }
    if (out->failed || out->bytes.count == start + ST_CHUNK_HEADER_SIZE) {
        out->bytes.count = start;
        return;
    }

    uint8_t *header = (uint8_t *)out->bytes.items + start;
    size_t size = out->bytes.count - start - ST_CHUNK_HEADER_SIZE;
    st_store_sized(header, 4, size, false);
    st_store_sized(header + 4, 4, st_file_checksum(header + ST_CHUNK_HEADER_SIZE, size), false);
}

static void put_note(struct st_trace_writer *writer, enum st_note_kind kind, uint64_t number,
                     struct st_slice text)
{
    bool is_ending = kind == ST_NOTE_VERDICT || kind == ST_NOTE_END;
    struct st_buffer *out = is_ending ? &writer->last_notes : &writer->streams[ST_STREAM_NOTES];
    st_put_varint(out, kind);
    st_put_varint(out, number);
    st_put_varint(out, text.length);
    st_put_bytes(out, text.text, text.length);
}

static void add_facts(struct st_trace_writer *writer, unsigned facts)
{
    if (facts & ~writer->facts) {
        writer->facts |= facts;
        put_note(writer, ST_NOTE_FACTS, writer->facts, st_slice_of(""));
    }
}

static bool write_out(struct st_trace_writer *writer)
{
    bool ok = st_buffer_flush(&writer->out, writer->fd, &writer->error);
    writer->flushed_at = st_clock_ns(CLOCK_MONOTONIC_COARSE);
    return ok;
}

struct st_trace_writer *st_trace_writer_open(const char *path, unsigned xlen, unsigned facts,
                                             struct st_error *err)
{
    struct st_trace_writer *writer = calloc(1, sizeof *writer);
    if (!writer || !(writer->path = strdup(path))) {
        free(writer);
        st_fail_memory(err);
        return NULL;
    }

    writer->packer = ZSTD_createCCtx();
    int given = st_output_descriptor(path);
    writer->fd = given >= 0 ? fcntl(given, F_DUPFD_CLOEXEC, 0)
                            : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
    if (writer->fd < 0) {
        st_fail_errno(&writer->error, "cannot write");
    } else if (!writer->packer) {
        st_fail_memory(&writer->error);
    } else {
        put_file_header(&writer->out, xlen);
        add_facts(writer, facts);
        write_out(writer);
    }

    if (writer->error.code) {
        st_trace_writer_close(writer, err);
        return NULL;
    }
    return writer;
}

static bool define_new_blocks(struct st_trace_writer *writer, const struct st_code *code)
{
    struct st_buffer *out = &writer->streams[ST_STREAM_CODE];
    for (; writer->defined < code->blocks.count; writer->defined++) {
        const struct st_step *step = st_block_first(code, (uint32_t)writer->defined);
        uint32_t count = code->blocks.items[writer->defined].count;
        uint64_t distance = step->pc - writer->code_end;
        st_put_varint(out, distance << 1 ^ (0 - (distance >> 63)));
        st_put_varint(out, count);
        for (const struct st_step *end = step + count; step < end; step++) {
            uint32_t bits = htole32(step->bits);
            st_put_bytes(out, &bits, st_rv_size(step->bits));
            writer->code_end = step->pc + st_rv_size(step->bits);
        }
    }
    return st_path_model_grow(&writer->path_model, writer->defined) &&
           st_detail_model_grow(&writer->accesses, writer->defined) &&
           st_detail_model_grow(&writer->writes, writer->defined);
}

static bool put_path(struct st_trace_writer *writer, const struct st_batch *batch)
{
    char *to = st_buffer_room(&writer->streams[ST_STREAM_PATH], batch->block_count);
    if (!to) {
        return false;
    }

    struct st_successors *rows = writer->path_model.rows.items;
    uint32_t row = writer->path_model.row_of_hart[batch->hart];
    for (const uint32_t *at = batch->blocks, *end = at + batch->block_count; at < end; at++) {
        /* Which successor it is cannot be foreseen, so it is found without a branch. */
        uint32_t block = *at;
        const uint32_t *known = rows[row].blocks;
        int which = (known[0] == block) + 2 * (known[1] == block) + 3 * (known[2] == block) +
                    4 * (known[3] == block) - 1;
        if (ST_UNLIKELY(which < 0)) {
            which = ST_SUCCESSORS;
            st_successors_learn(&rows[row], block);
            st_put_varint(&writer->streams[ST_STREAM_SURPRISES], block);
        }
        *to++ = (char)which;
        row = block + 1;
    }
    writer->path_model.row_of_hart[batch->hart] = row;
    st_buffer_keep(&writer->streams[ST_STREAM_PATH], to);
    return true;
}

static void end_turn(struct st_trace_writer *writer, const struct st_trap *trap)
{
    if (writer->turn_blocks == 0 && !trap) {
        return;
    }
    struct st_buffer *out = &writer->streams[ST_STREAM_TURNS];
    st_put_varint(out, writer->hart);
    st_put_varint(out, writer->turn_blocks);
    writer->turn_blocks = 0;
    unsigned flags = writer->turn_has_cycles ? ST_TURN_HAS_CYCLES : 0;
    if (!trap) {
        st_put_varint(out, flags);
        return;
    }
    st_put_varint(out, flags | ST_TURN_TRAPS | (trap->is_interrupt ? ST_TURN_IS_INTERRUPT : 0) |
                           (trap->has_cause ? ST_TURN_HAS_CAUSE : 0));
    st_put_varint(out, trap->epc);
    st_put_varint(out, trap->cause);
    st_put_varint(out, trap->tval);
}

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

/* The model must have grown to the batch's code. False when memory is out. */
ST_INLINE bool put_details(struct st_detail_model *model, struct batch_details details,
                           struct st_buffer streams[ST_STREAM_COUNT])
{
    /* A kind of detail that the trace has never had costs nothing: its shapes are all empty. */
    if (details.count == 0 && model->slots.count == 0) {
        model->unchanged += details.batch->block_count;
        return true;
    }

    const struct st_batch batch = *details.batch;
    bool are_accesses = details.are_accesses;
    struct st_buffer *shapes =
        &streams[are_accesses ? ST_STREAM_ACCESS_SHAPES : ST_STREAM_WRITE_SHAPES];
    struct st_buffer *values =
        &streams[are_accesses ? ST_STREAM_ACCESS_VALUES : ST_STREAM_WRITE_VALUES];
    char *to_address = st_buffer_room(&streams[ST_STREAM_ADDRESSES], details.count * ST_VARINT_MAX);
    char *to_value = st_buffer_room(values, details.count * ST_VARINT_MAX);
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

static void put_cycles(struct st_trace_writer *writer, const struct st_batch *batch)
{
    for (uint32_t i = 0; batch->timings && i < batch->count; i++) {
        uint64_t distance = batch->timings[i].cycle - writer->cycle;
        st_put_varint(&writer->streams[ST_STREAM_CYCLES], distance << 1 ^ (0 - (distance >> 63)));
        writer->cycle = batch->timings[i].cycle;
    }
}

static size_t unwritten_size(const struct st_trace_writer *writer)
{
    size_t size = writer->last_notes.bytes.count;
    for (unsigned id = 0; id < ST_STREAM_COUNT; id++) {
        size += writer->streams[id].bytes.count;
    }
    return size;
}

bool st_trace_writer_add(struct st_trace_writer *writer, const struct st_batch *batch)
{
    if (writer->error.code) {
        return false;
    }
    bool has_cycles = batch->timings != NULL;
    if (batch->hart != writer->hart || has_cycles != writer->turn_has_cycles) {
        end_turn(writer, NULL);
        writer->hart = batch->hart;
        writer->turn_has_cycles = has_cycles;
    }
    struct batch_details accesses = {batch, .are_accesses = true, .count = batch->access_count};
    struct batch_details writes = {batch, .count = batch->write_count};
    if (!define_new_blocks(writer, batch->code) || !put_path(writer, batch) ||
        !put_details(&writer->accesses, accesses, writer->streams) ||
        !put_details(&writer->writes, writes, writer->streams)) {
        return st_fail_memory(&writer->error);
    }

    put_cycles(writer, batch);
    writer->count += batch->count;
    writer->turn_blocks += batch->block_count;
    if (batch->trap) {
        end_turn(writer, batch->trap);
    }
    add_facts(writer, (batch->access_count ? ST_FILE_HAS_ACCESSES : 0) |
                          (batch->write_count ? ST_FILE_HAS_WRITES : 0) |
                          (has_cycles ? ST_FILE_HAS_CYCLES : 0) |
                          (batch->trap ? ST_FILE_HAS_TRAPS : 0));

    bool is_due = unwritten_size(writer) >= CHUNK_SIZE ||
                  writer->count - writer->flushed_count >= ENTRY_DISTANCE ||
                  st_clock_ns(CLOCK_MONOTONIC_COARSE) - writer->flushed_at >= ST_NS_PER_SECOND;
    return !is_due || st_trace_writer_flush(writer);
}

void st_trace_writer_note_load(struct st_trace_writer *writer, const char *path, uint64_t address)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer fingerprint = {0};
    st_put_trace_checksum(&fingerprint, path);
    if (fingerprint.bytes.count && !fingerprint.failed) {
        put_note(writer, ST_NOTE_FINGERPRINT, 0, st_buffer_slice(&fingerprint));
    }

    char *whole = realpath(path, NULL); /* the file may be read from another folder */
    put_note(writer, ST_NOTE_LOAD, address, st_slice_of(whole ?: path));
    free(whole);
}

void st_trace_writer_note_verdict(struct st_trace_writer *writer, const char *words, bool failed)
{
    put_note(writer, ST_NOTE_VERDICT, failed,
             (struct st_slice){words, strnlen(words, MAX_VERDICT)});
}

/* What comes next is coded against nothing before it, but for the numbers of blocks. */
static void begin_entry(struct st_trace_writer *writer)
{
    writer->entry_count = writer->count;
    st_path_model_reset(&writer->path_model);
    st_detail_model_reset(&writer->accesses);
    st_detail_model_reset(&writer->writes);
    writer->is_at_entry = true;
}

/* Notes and code get a chunk of their own, so that a reader can skip the large one after it. */
static void put_chunks(struct st_trace_writer *writer)
{
    if (writer->streams[ST_STREAM_TURNS].bytes.count) {
        if (writer->is_at_entry) {
            put_note(writer, ST_NOTE_ENTRY, writer->entry_count, st_slice_of(""));
        }
        put_note(writer, ST_NOTE_NEXT_CHUNK, writer->count - writer->flushed_count,
                 st_slice_of(""));
        writer->is_at_entry = false;
    }
    put_chunk(&writer->out, writer->packer, writer->streams, ST_STREAM_NOTES, ST_STREAM_TURNS);
    put_chunk(&writer->out, writer->packer, writer->streams, ST_STREAM_TURNS, ST_STREAM_COUNT);
    put_chunk(&writer->out, writer->packer, &writer->last_notes, ST_STREAM_NOTES, ST_STREAM_CODE);
    writer->flushed_count = writer->count;
}

bool st_trace_writer_flush(struct st_trace_writer *writer)
{
    end_turn(writer, NULL);
    if (writer->error.code || unwritten_size(writer) == 0) {
        return !writer->error.code;
    }
    writer->accesses.unchanged = 0;
    writer->writes.unchanged = 0;
    writer->cycle = 0;
    put_chunks(writer);
    if (writer->count - writer->entry_count >= ENTRY_DISTANCE) {
        begin_entry(writer);
    }
    return writer->out.failed ? st_fail_memory(&writer->error) : write_out(writer);
}

bool st_trace_writer_close(struct st_trace_writer *writer, struct st_error *err)
{
    put_note(writer, ST_NOTE_END, writer->count, st_slice_of(""));
    bool ok = st_trace_writer_flush(writer);
    if (writer->fd >= 0 && close(writer->fd) != 0 && ok) {
        ok = st_fail_errno(&writer->error, "cannot write");
    }
    if (!ok) {
        *err = writer->error;
        st_fail_in(err, "%s", writer->path);
    }

    for (unsigned id = 0; id < ST_STREAM_COUNT; id++) {
        st_buffer_free(&writer->streams[id]);
    }
    st_buffer_free(&writer->out);
    st_buffer_free(&writer->last_notes);
    st_vec_free(&writer->path_model.rows);
    st_detail_model_free(&writer->accesses);
    st_detail_model_free(&writer->writes);
    ZSTD_freeCCtx(writer->packer);
    free(writer->path);
    free(writer);
    return ok;
}
