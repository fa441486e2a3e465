/* Reading our trace file, which docs/trace/file-format.md specifies. */
#include <inttypes.h>

#include "arch/riscv/size.h"
#include "tools/trace/batch_store.h"
#include "tools/trace/file/chunk.h"
#include "tools/trace/format.h"
#include "tools/trace/lib/file/model.h"
#include "tools/trace/lib/program/checksum.h"
#include "tools/trace/lib/program/program.h"

#define NO_COUNT UINT64_MAX
#define BATCH_BLOCKS 2048
#define BATCH_DETAILS 4096 /* a batch ends once it has as many */

/* Code and shapes are remembered to the end, and a few packed bytes can define any number. */
#define ALWAYS_REMEMBERED (128 * ST_MIB)
#define MOST_REMEMBERED_PER_BYTE 1000
#define BYTES_PER_BLOCK 96 /* in all tables, roughly */

struct file_reader {
    struct st_trace_source *source;
    struct st_chunk_reader chunks;
    enum st_chunk_status status; /* of the chunk last read */
    bool has_ended;              /* the note that says so was read */
    bool has_just_failed; /* the last whole chunk tells of a failure, so an abort loses nothing */
    uint64_t next_count;  /* the instructions in the next chunk, if a note tells; or NO_COUNT */
    bool is_entry;
    char *verdict;
    bool has_fingerprint; /* for the next load */
    struct st_trace_checksum fingerprint;

    /* What is left of the turn. */
    uint32_t hart;
    uint64_t turn_blocks;
    bool turn_traps;
    bool turn_has_cycles;
    struct st_trap trap;

    st_u32s blocks; /* the code's number for each of the file's */
    uint64_t code_end;
    uint64_t defined_until; /* the offset up to which code and loads have been read */
    uint64_t cycle;         /* the last in this chunk, or 0 */
    bool has_followed_path; /* since the last entry point */
    struct st_path_model path;
    struct st_detail_model accesses;
    struct st_detail_model writes;
    struct st_batch_store store;
};

/* One run of a block, as the decoders need it. */
struct block_run {
    uint32_t number;   /* in the file */
    uint32_t position; /* of its first instruction in the batch */
    struct st_block block;
};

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

/* Reads how many runs of blocks come before the next one whose shape changes. */
static void await_shape(struct st_detail_model *model, struct st_cursor *shapes)
{
    model->unchanged = st_cursor_left(shapes) ? st_read_uleb(shapes) : UINT64_MAX;
}

static ST_NOINLINE void read_shape(struct st_detail_model *model, const struct block_run *run,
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
    await_shape(model, in);
}

/* The shape that a block has on this run. */
ST_INLINE const struct st_shape *shape_of(struct st_detail_model *model,
                                          const struct block_run *run, unsigned kinds,
                                          struct st_cursor *in)
{
    if (ST_UNLIKELY(model->unchanged-- == 0)) {
        read_shape(model, run, kinds, in);
    }
    return &model->shapes.items[run->number];
}

/* This and the next append the details of one run. Damage fails a stream. */
ST_INLINE void decode_accesses(struct st_detail_model *model, const struct block_run *run,
                               struct st_cursor streams[ST_STREAM_COUNT],
                               struct st_batch_store *out)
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

static void decode_writes(struct st_detail_model *model, const struct block_run *run,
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

static bool recognize(struct st_slice head)
{
    return st_slice_starts(head, ST_FILE_MAGIC);
}

static void read_note(struct file_reader *reader, struct st_cursor *in)
{
    struct st_trace_source *source = reader->source;
    uint64_t kind = st_read_uleb(in);
    uint64_t number = st_read_uleb(in);
    struct st_cursor bytes = st_read_block(in, st_read_uleb(in));
    if (in->failed) {
        return;
    }
    char *text = st_must(strndup((const char *)bytes.at, st_cursor_left(&bytes)));

    if (kind == ST_NOTE_FACTS) {
        source->facts.has_accesses = number & ST_FILE_HAS_ACCESSES;
        source->facts.has_writes = number & ST_FILE_HAS_WRITES;
        source->facts.has_traps = number & ST_FILE_HAS_TRAPS;
        source->facts.has_cycles = number & ST_FILE_HAS_CYCLES;
    } else if (kind == ST_NOTE_NEXT_CHUNK) {
        reader->next_count = number;
    } else if (kind == ST_NOTE_ENTRY) {
        reader->is_entry = true;
        if (number != source->facts.count) {
            st_cursor_fail(in);
        }
    } else if (kind == ST_NOTE_LOAD && source->options.program &&
               reader->chunks.file_offset >= reader->defined_until) {
        struct st_trace_load load = {
            .path = text,
            .load_addr = number,
            .fingerprint = reader->has_fingerprint ? &reader->fingerprint : NULL,
            .ran_by = st_input_stream_written_at(source->input),
        };
        st_trace_program_note_load(source->options.program, &load, source->options.warner);
        reader->has_fingerprint = false;
    } else if (kind == ST_NOTE_FINGERPRINT) {
        reader->has_fingerprint = st_trace_checksum_parse(&reader->fingerprint, st_slice_of(text));
    } else if (kind == ST_NOTE_VERDICT) {
        free(reader->verdict);
        source->facts.verdict = reader->verdict = text;
        source->facts.has_failed = reader->has_just_failed = number;
        return;
    } else if (kind == ST_NOTE_END) {
        reader->has_ended = true;
        source->facts.stated_count = number;
    }
    free(text);
}

static void read_block(struct file_reader *reader, struct st_cursor *in)
{
    uint64_t distance = st_read_uleb(in);
    uint64_t pc = reader->code_end + (distance >> 1 ^ (0 - (distance & 1)));
    uint64_t count = st_read_uleb(in);
    if (count == 0 || count > ST_MAX_FILE_BLOCK) {
        st_cursor_fail(in);
        return;
    }

    uint32_t bits[ST_MAX_FILE_BLOCK];
    reader->code_end = pc;
    for (uint64_t i = 0; i < count; i++) {
        bits[i] = st_read_u16(in);
        if (st_rv_size(bits[i]) == 4) {
            bits[i] |= (uint32_t)st_read_u16(in) << 16;
        }
        reader->code_end += st_rv_size(bits[i]);
    }
    st_vec_add(&reader->blocks,
               st_must_add_block(&reader->source->code, pc, bits, (uint32_t)count));
}

static bool remembers_too_much(const struct file_reader *reader)
{
    uint64_t slots = reader->accesses.slots.count + reader->writes.slots.count;
    uint64_t size = reader->source->code.steps.count * sizeof(struct st_step) +
                    reader->blocks.count * BYTES_PER_BLOCK + slots * sizeof(struct st_model_slot);
    return size > ALWAYS_REMEMBERED &&
           size / MOST_REMEMBERED_PER_BYTE > reader->chunks.next_file_offset;
}

/* Whether no stream of the chunk has been found wrong, too short, or too much. */
static bool check_streams(const struct file_reader *reader, struct st_error *err)
{
    static const char *const causes[ST_STREAM_COUNT] = {
        "its notes are wrong",        "its code is wrong",           "its turns are wrong",
        "its path is wrong",          "its surprises are wrong",     "its access shapes are wrong",
        "its addresses are wrong",    "its access values are wrong", "its write shapes are wrong",
        "its write values are wrong", "its cycles are wrong",
    };
    for (unsigned id = 0; id < ST_STREAM_COUNT; id++) {
        if (reader->chunks.streams[id].failed) {
            return st_chunk_damaged(&reader->chunks, causes[id], err);
        }
    }
    return !remembers_too_much(reader) ||
           st_chunk_damaged(&reader->chunks, "its code and shapes are past the limit", err);
}

/* A tool may stop wanting details midway. It cannot start, since each is coded against the last. */
static unsigned wanted_streams(const struct st_trace_options *options)
{
    const unsigned access_streams =
        1 << ST_STREAM_ACCESS_SHAPES | 1 << ST_STREAM_ADDRESSES | 1 << ST_STREAM_ACCESS_VALUES;
    const unsigned write_streams = 1 << ST_STREAM_WRITE_SHAPES | 1 << ST_STREAM_WRITE_VALUES;
    return ~((options->wants_accesses ? 0 : access_streams) |
             (options->wants_writes ? 0 : write_streams) |
             (options->wants_timings ? 0 : 1U << ST_STREAM_CYCLES));
}

/* Reads the next chunk, if there is one, and all of it but the turns. */
static bool load_chunk(struct file_reader *reader, struct st_error *err)
{
    reader->chunks.wanted = wanted_streams(&reader->source->options);
    reader->status = st_read_chunk(&reader->chunks, err);
    if (reader->status != ST_CHUNK_READ) {
        return reader->status != ST_CHUNK_FAILED;
    }

    struct st_cursor *streams = reader->chunks.streams;
    reader->has_just_failed = false;
    reader->cycle = 0;
    reader->next_count = NO_COUNT;
    reader->is_entry = false;
    while (st_cursor_left(&streams[ST_STREAM_NOTES])) {
        read_note(reader, &streams[ST_STREAM_NOTES]);
    }
    while (reader->chunks.file_offset >= reader->defined_until &&
           st_cursor_left(&streams[ST_STREAM_CODE]) && !remembers_too_much(reader)) {
        read_block(reader, &streams[ST_STREAM_CODE]);
    }
    reader->defined_until = st_max(reader->defined_until, reader->chunks.next_file_offset);
    if (reader->is_entry && reader->has_followed_path) {
        st_path_model_reset(&reader->path);
        st_detail_model_reset(&reader->accesses);
        st_detail_model_reset(&reader->writes);
        reader->has_followed_path = false;
    }

    st_must(st_path_model_grow(&reader->path, reader->blocks.count));
    st_must(st_detail_model_grow(&reader->accesses, reader->blocks.count));
    st_must(st_detail_model_grow(&reader->writes, reader->blocks.count));
    await_shape(&reader->accesses, &streams[ST_STREAM_ACCESS_SHAPES]);
    await_shape(&reader->writes, &streams[ST_STREAM_WRITE_SHAPES]);
    return check_streams(reader, err);
}

/*
 * Goes to the last entry point at or before an instruction. Of the chunks on the way, it reads only
 * those that announce another. Damage ends the search, and is reported when reading gets there.
 */
static bool enter_before(struct file_reader *reader, uint64_t index, struct st_error *err)
{
    struct st_trace_facts *facts = &reader->source->facts;
    struct st_chunk_reader *chunks = &reader->chunks;
    if (reader->next_count == NO_COUNT || !st_seek_chunk(chunks, chunks->next_file_offset)) {
        return true;
    }

    struct st_trace_facts at_entry = *facts;
    uint64_t entry_offset = chunks->file_offset;
    while (reader->status == ST_CHUNK_READ && !reader->has_ended &&
           !st_cursor_left(&chunks->streams[ST_STREAM_TURNS])) {
        if (reader->is_entry) {
            at_entry = *facts;
            entry_offset = chunks->file_offset;
        }
        if (reader->next_count != NO_COUNT) {
            if (reader->next_count > index - facts->count || !st_skip_chunk(chunks)) {
                break;
            }
            facts->count += reader->next_count;
        }
        if (!load_chunk(reader, err) && reader->status == ST_CHUNK_READ) {
            return false;
        }
    }

    /* The verdict is the reader's own copy, which a later note has replaced. */
    at_entry.verdict = at_entry.verdict ? facts->verdict : NULL;
    *facts = at_entry;
    reader->has_ended = false;
    return (st_seek_chunk(chunks, entry_offset) || st_fail_errno(err, "cannot seek")) &&
           load_chunk(reader, err);
}

static void close_file(void *state)
{
    struct file_reader *reader = state;
    st_chunk_reader_free(&reader->chunks);
    st_vec_free(&reader->blocks);
    st_vec_free(&reader->path.rows);
    st_detail_model_free(&reader->accesses);
    st_detail_model_free(&reader->writes);
    st_batch_store_free(&reader->store);
    free(reader->verdict);
    free(reader);
}

static void *open_file(struct st_trace_source *source, struct st_error *err)
{
    struct file_reader *reader = st_xnew(struct file_reader);
    reader->source = source;
    st_must(st_vec_reserve(&reader->store.blocks, BATCH_BLOCKS));
    reader->chunks.input = source->input;
    uint64_t first_index = source->options.first_index;
    if (!st_read_file_header(&reader->chunks, &source->facts.xlen, err) ||
        !load_chunk(reader, err) || (first_index && !enter_before(reader, first_index, err))) {
        close_file(reader);
        return NULL;
    }
    return reader;
}

static bool read_turn(struct file_reader *reader, struct st_error *err)
{
    struct st_cursor *in = &reader->chunks.streams[ST_STREAM_TURNS];
    uint64_t hart = st_read_uleb(in);
    reader->hart = (uint32_t)hart;
    reader->turn_blocks = st_read_uleb(in);
    uint64_t flags = st_read_uleb(in);
    reader->turn_traps = flags & ST_TURN_TRAPS;
    reader->turn_has_cycles = flags & ST_TURN_HAS_CYCLES;
    if (reader->turn_traps) {
        reader->trap.is_interrupt = flags & ST_TURN_IS_INTERRUPT;
        reader->trap.has_cause = reader->trap.has_tval = flags & ST_TURN_HAS_CAUSE;
        reader->trap.epc = st_read_uleb(in);
        reader->trap.cause = st_read_uleb(in);
        reader->trap.tval = st_read_uleb(in);
    }
    if (hart >= ST_MAX_HARTS ||
        reader->turn_blocks > st_cursor_left(&reader->chunks.streams[ST_STREAM_PATH])) {
        st_cursor_fail(in);
    }
    return !in->failed || check_streams(reader, err);
}

static ST_NOINLINE uint32_t read_surprise(struct file_reader *reader, uint32_t row)
{
    uint64_t number = st_read_uleb(&reader->chunks.streams[ST_STREAM_SURPRISES]);
    if (number >= reader->blocks.count) {
        return ST_NO_BLOCK;
    }
    st_successors_learn(&reader->path.rows.items[row], (uint32_t)number);
    return (uint32_t)number;
}

/* Follows the path for one batch. It is compiled twice, so that most tools pay nothing for details.
 */
ST_INLINE void follow_path(struct file_reader *reader, struct st_batch *batch, bool with_accesses,
                           bool with_writes)
{
    struct st_cursor *streams = reader->chunks.streams;
    const uint8_t *path = streams[ST_STREAM_PATH].at; /* read_turn checked its length */
    const struct st_successors *rows = reader->path.rows.items;
    const struct st_block *blocks = reader->source->code.blocks.items;
    uint32_t row = reader->path.row_of_hart[reader->hart];
    size_t limit = st_min(reader->turn_blocks, BATCH_BLOCKS);
    uint32_t *batch_blocks = reader->store.blocks.items;
    size_t done = 0;
    uint32_t position = 0;
    while (done < limit) {
        unsigned which = path[done];
        uint32_t number = ST_LIKELY(which < ST_SUCCESSORS) ? rows[row].blocks[which]
                          : which == ST_SUCCESSORS         ? read_surprise(reader, row)
                                                           : ST_NO_BLOCK;
        if (ST_UNLIKELY(number == ST_NO_BLOCK)) {
            st_cursor_fail(&streams[ST_STREAM_PATH]);
            return;
        }
        uint32_t block = reader->blocks.items[number];
        batch_blocks[done++] = block;
        row = number + 1;

        if (with_accesses || with_writes) {
            struct block_run run = {number, position, blocks[block]};
            if (with_accesses) {
                decode_accesses(&reader->accesses, &run, streams, &reader->store);
            }
            if (with_writes) {
                decode_writes(&reader->writes, &run, streams, &reader->store);
            }
            if (reader->store.accesses.count + reader->store.writes.count >= BATCH_DETAILS) {
                limit = done;
            }
        }
        position += blocks[block].count;
    }

    st_skip(&streams[ST_STREAM_PATH], done);
    reader->path.row_of_hart[reader->hart] = row;
    reader->turn_blocks -= done;
    reader->store.blocks.count = done;
    batch->count = position;
}

static void decode_cycles(struct file_reader *reader, uint32_t count)
{
    struct st_cursor *in = &reader->chunks.streams[ST_STREAM_CYCLES];
    for (uint32_t i = 0; i < count && !in->failed; i++) {
        uint64_t distance = st_read_uleb(in);
        reader->cycle += distance >> 1 ^ (0 - (distance & 1));
        st_vec_add(&reader->store.timings, (struct st_timing){.cycle = reader->cycle});
    }
}

static bool read_batch(struct file_reader *reader, struct st_batch *batch, struct st_error *err)
{
    const struct st_trace_source *source = reader->source;
    bool with_accesses = source->options.wants_accesses && source->facts.has_accesses;
    bool with_writes = source->options.wants_writes && source->facts.has_writes;
    st_batch_store_clear(&reader->store);
    reader->has_followed_path = true;
    if (with_accesses || with_writes) {
        follow_path(reader, batch, with_accesses, with_writes);
    } else {
        follow_path(reader, batch, false, false);
    }
    if (reader->turn_has_cycles && source->options.wants_timings) {
        decode_cycles(reader, batch->count);
    }

    batch->hart = reader->hart;
    st_batch_store_lend(&reader->store, batch);
    if (reader->turn_blocks == 0 && reader->turn_traps) {
        batch->trap = &reader->trap;
        reader->turn_traps = false;
    }
    return check_streams(reader, err);
}

static void warn_of_ending(const struct file_reader *reader)
{
    struct st_trace_source *source = reader->source;
    if (reader->status == ST_CHUNK_NONE && (reader->has_ended || reader->has_just_failed)) {
        return;
    }
    if (!reader->has_ended) {
        source->facts.is_cut = true;
        st_warn(source->options.warner,
                "%s: the trace was not finished, so its last instructions may be missing; the "
                "first %" PRIu64 " are whole",
                source->facts.name, source->facts.count);
    } else {
        st_warn(source->options.warner,
                "%s: what follows the end of the trace, from byte %" PRIu64 ", is left out",
                source->facts.name, reader->chunks.file_offset);
    }
}

static enum st_trace_status next_batch(void *state, struct st_batch *batch, struct st_error *err)
{
    struct file_reader *reader = state;
    while (reader->turn_blocks == 0 && !reader->turn_traps) {
        if (reader->status != ST_CHUNK_READ) {
            warn_of_ending(reader);
            return ST_TRACE_END;
        }
        if (st_cursor_left(&reader->chunks.streams[ST_STREAM_TURNS])) {
            if (!read_turn(reader, err)) {
                return ST_TRACE_FAILED;
            }
        } else if (reader->has_ended) {
            reader->status =
                st_read_chunk(&reader->chunks, err) == ST_CHUNK_NONE ? ST_CHUNK_NONE : ST_CHUNK_CUT;
        } else if (!load_chunk(reader, err)) {
            return ST_TRACE_FAILED;
        }
    }
    return read_batch(reader, batch, err) ? ST_TRACE_BATCH : ST_TRACE_FAILED;
}

const struct st_trace_format st_trace_format_symtrail = {
    .name = "symtrail",
    .recognize = recognize,
    .open = open_file,
    .next = next_batch,
    .close = close_file,
};
