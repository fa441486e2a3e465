#include "tools/trace/lib/file/writer.h"

#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include "arch/riscv/size.h"
#include "base/clock.h"
#include "io/output.h"
#include "io/protobuf.h"
#include "tools/trace/lib/file/encode_details.h"
#include "tools/trace/lib/program/checksum.h"

#define CHUNK_SIZE ST_MIB /* of its streams, before they are packed */
#define MAX_VERDICT (4 * ST_KIB)
#define PACKING_LEVEL 1
#define STREAM_HEADER_SIZE 9 /* u8 id, u32 size, u32 stored size */

struct st_trace_writer {
    char *path;
    int fd;
    bool has_failed;
    struct st_error error;

    ZSTD_CCtx *packer;
    struct st_buffer out;
    struct st_buffer streams[ST_STREAM_COUNT];
    uint64_t flushed_at;

    unsigned facts;
    uint64_t count;
    size_t defined; /* the blocks of the code that the file has */
    uint64_t code_end;
    uint32_t hart; /* of the turn that is open */
    uint64_t turn_blocks;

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

/* Appends a chunk of these streams to `out`, and empties them. False when memory is out. */
static bool put_chunk(struct st_buffer *out, ZSTD_CCtx *packer,
                      struct st_buffer streams[ST_STREAM_COUNT])
{
    size_t start = out->bytes.count;
    st_put_repeated(out, 0, ST_CHUNK_HEADER_SIZE);
    for (unsigned id = 0; id < ST_STREAM_COUNT; id++) {
        out->failed |= streams[id].failed;
        if (streams[id].bytes.count) {
            put_stream(out, packer, id, st_buffer_slice(&streams[id]));
            st_buffer_clear(&streams[id]);
        }
    }
    if (out->failed) {
        return false;
    }

    uint8_t *header = (uint8_t *)out->bytes.items + start;
    size_t size = out->bytes.count - start - ST_CHUNK_HEADER_SIZE;
    st_store_sized(header, 4, size, false);
    st_store_sized(header + 4, 4, st_file_checksum(header + ST_CHUNK_HEADER_SIZE, size), false);
    return true;
}

static void put_note(struct st_trace_writer *writer, enum st_note_kind kind, uint64_t number,
                     struct st_slice text)
{
    struct st_buffer *out = &writer->streams[ST_STREAM_NOTES];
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
    if (!st_buffer_flush(&writer->out, writer->fd, &writer->error)) {
        writer->has_failed = true;
    }
    writer->flushed_at = st_clock_ns(CLOCK_MONOTONIC_COARSE);
    return !writer->has_failed;
}

static bool run_out_of_memory(struct st_trace_writer *writer)
{
    writer->has_failed = true;
    return st_fail_memory(&writer->error);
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
        writer->has_failed = true;
        st_fail_errno(&writer->error, "cannot write");
    } else if (!writer->packer) {
        run_out_of_memory(writer);
    } else {
        put_file_header(&writer->out, xlen);
        add_facts(writer, facts);
        write_out(writer);
    }

    if (writer->has_failed) {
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
    if (!trap) {
        st_put_varint(out, 0);
        return;
    }
    st_put_varint(out, ST_TURN_TRAPS | (trap->is_interrupt ? ST_TURN_IS_INTERRUPT : 0) |
                           (trap->has_cause ? ST_TURN_HAS_CAUSE : 0));
    st_put_varint(out, trap->epc);
    st_put_varint(out, trap->cause);
    st_put_varint(out, trap->tval);
}

/* A kind of detail that the trace has never had costs nothing: all its shapes are still empty. */
static bool put_details(struct st_trace_writer *writer, const struct st_batch *batch)
{
    if (batch->access_count == 0 && writer->accesses.slots.count == 0) {
        writer->accesses.unchanged += batch->block_count;
    } else if (!st_encode_accesses(&writer->accesses, batch, writer->streams)) {
        return false;
    }

    if (batch->write_count == 0 && writer->writes.slots.count == 0) {
        writer->writes.unchanged += batch->block_count;
        return true;
    }
    return st_encode_writes(&writer->writes, batch, writer->streams);
}

static size_t unwritten_size(const struct st_trace_writer *writer)
{
    size_t size = 0;
    for (unsigned id = 0; id < ST_STREAM_COUNT; id++) {
        size += writer->streams[id].bytes.count;
    }
    return size;
}

bool st_trace_writer_add(struct st_trace_writer *writer, const struct st_batch *batch)
{
    if (writer->has_failed) {
        return false;
    }
    if (batch->hart != writer->hart) {
        end_turn(writer, NULL);
        writer->hart = batch->hart;
    }
    if (!define_new_blocks(writer, batch->code) || !put_path(writer, batch) ||
        !put_details(writer, batch)) {
        return run_out_of_memory(writer);
    }

    writer->count += batch->count;
    writer->turn_blocks += batch->block_count;
    if (batch->trap) {
        end_turn(writer, batch->trap);
    }
    add_facts(writer, (batch->access_count ? ST_FILE_HAS_ACCESSES : 0) |
                          (batch->write_count ? ST_FILE_HAS_WRITES : 0) |
                          (batch->trap ? ST_FILE_HAS_TRAPS : 0));

    bool is_due = unwritten_size(writer) >= CHUNK_SIZE ||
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

bool st_trace_writer_flush(struct st_trace_writer *writer)
{
    end_turn(writer, NULL);
    if (writer->has_failed || unwritten_size(writer) == 0) {
        return !writer->has_failed;
    }
    writer->accesses.unchanged = 0;
    writer->writes.unchanged = 0;
    return put_chunk(&writer->out, writer->packer, writer->streams) ? write_out(writer)
                                                                    : run_out_of_memory(writer);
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
    st_vec_free(&writer->path_model.rows);
    st_detail_model_free(&writer->accesses);
    st_detail_model_free(&writer->writes);
    ZSTD_freeCCtx(writer->packer);
    free(writer->path);
    free(writer);
    return ok;
}
