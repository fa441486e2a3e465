/*
 * The calls of symtrail/trace.h. The inline ones only fill slots; all else happens when the slots
 * are settled, many at a time.
 */
#include <symtrail/trace.h>

#include "io/escape.h"
#include "symbolize/symbolizer.h"
#include "tools/trace/lib/embed/jumps.h"
#include "tools/trace/lib/embed/recorder.h"
#include "tools/trace/lib/listing.h"
#include "tools/trace/lib/program/validator.h"

#define DEFAULT_RING_SIZE 16

/* Settling at this many details keeps a batch within what the file allows. */
#define MOST_DETAILS (ST_MAX_FILE_DETAILS / 2)

struct ring_entry {
    uint64_t index;
    uint64_t pc;
    uint32_t bits;
    uint32_t hart;
    struct st_timing timing;
};

struct embedded_tracer {
    struct symtrail_trace slots; /* first, so that the two pointers are one */
    void *allocation;
    bool is_recording;
    unsigned xlen;
    uint64_t mask;
    bool keeps_values;
    uint32_t hart;
    uint64_t settled;      /* instructions that have left their slots */
    uint64_t device_count; /* what count_of was at the latest access to a device */
    bool has_warned_of_use;

    bool has_cycles;
    uint64_t cycle;     /* the last that was told */
    size_t timed_slots; /* those after them have that cycle */
    struct st_timing timings[SYMTRAIL_TRACE_SLOTS];

    struct ring_entry *ring; /* the last that have left them, in a circle */
    size_t ring_size;
    size_t ring_next;

    struct st_warner warner;
    struct symtrail *symbolizer;
    struct st_trace_program *program;
    struct st_jumps jumps;
    struct st_trace_recorder recorder;
};

static struct embedded_tracer *tracer_of(struct symtrail_trace *trace)
{
    return (struct embedded_tracer *)trace;
}

static uint64_t count_of(const struct embedded_tracer *tracer)
{
    return tracer->settled + tracer->slots.next;
}

static void warn_on_stderr(void *context, const char *message)
{
    (void)context;
    (void)fprintf(stderr, "symtrail: warning: %s\n", message);
}

/* One mistake in a simulator's loop would otherwise be told of millions of times. */
static ST_COLD void warn_of_use(struct embedded_tracer *tracer, const char *message)
{
    if (!tracer->has_warned_of_use) {
        st_warn(&tracer->warner, "%s", message);
    }
    tracer->has_warned_of_use = true;
}

static bool load_names(struct embedded_tracer *tracer, const struct symtrail_trace_options *options,
                       struct st_error *err)
{
    struct symtrail_options wanted = {
        .size = sizeof wanted,
        .warn = tracer->warner.report,
        .warn_context = tracer->warner.context,
    };
    tracer->symbolizer = symtrail_new(&wanted, NULL);
    tracer->program = tracer->symbolizer ? st_trace_program_new(tracer->symbolizer) : NULL;
    bool ok = tracer->program || st_fail_memory(err);
    for (const char *const *path = options->elf_paths; ok && path && *path; path++) {
        ok = st_trace_program_add_elf(tracer->program, *path, err);
    }
    return ok && (!options->symbols_path ||
                  st_trace_program_add_symbols(tracer->program, options->symbols_path, err));
}

static bool check_options(const struct symtrail_trace_options *options, struct st_error *err)
{
    if (options->flags & ~(uint32_t)SYMTRAIL_TRACE_NO_VALUES) {
        return st_fail(err, "symtrail_trace_options asks for more than this library has");
    }
    if (options->xlen != 0 && options->xlen != 32 && options->xlen != 64) {
        return st_fail(err, "xlen must be 32 or 64, not %u", options->xlen);
    }
    return options->ring_size <= ST_MAX_RING ||
           st_fail(err, "ring_size may be at most %d", ST_MAX_RING);
}

static bool start_recording(struct embedded_tracer *tracer, const char *path, struct st_error *err)
{
    struct st_trace_writer *writer = st_trace_writer_open(path, tracer->xlen, 0, err);
    uint64_t load_addr;
    const char *elf;
    for (size_t i = 0; writer && (elf = st_trace_program_file(tracer->program, i, &load_addr));
         i++) {
        st_trace_writer_note_load(writer, elf, load_addr);
    }
    tracer->recorder.writer = writer;
    tracer->recorder.xlen = tracer->xlen;
    tracer->is_recording = writer != NULL;
    return tracer->is_recording;
}

static bool start(struct embedded_tracer *tracer, const struct symtrail_trace_options *options,
                  struct st_error *err)
{
    tracer->warner = (struct st_warner){options->warn ?: warn_on_stderr, options->warn_context};
    if (!check_options(options, err) || !load_names(tracer, options, err)) {
        return false;
    }
    tracer->xlen = options->xlen ?: st_trace_program_xlen(tracer->program);
    if (tracer->xlen == 0) {
        return st_fail(err, "set xlen in symtrail_trace_options, or name an ELF file there");
    }

    tracer->mask = tracer->xlen == 32 ? UINT32_MAX : UINT64_MAX;
    tracer->keeps_values = !(options->flags & SYMTRAIL_TRACE_NO_VALUES);
    tracer->ring_size = options->ring_size ?: DEFAULT_RING_SIZE;
    tracer->ring = calloc(tracer->ring_size, sizeof *tracer->ring);
    tracer->jumps.calls = st_calls_new(&(struct st_calls_options){
        .program = tracer->program, .xlen = tracer->xlen, .has_traps = true});
    if (!tracer->ring || !tracer->jumps.calls) {
        return st_fail_memory(err);
    }
    return !options->output_path || start_recording(tracer, options->output_path, err);
}

/* Its address tells the inline functions whether it records. */
static struct embedded_tracer *allocate(bool records)
{
    const size_t period = (size_t)2 * SYMTRAIL_TRACE_FILE_BIT;
    char *allocation = calloc(1, sizeof(struct embedded_tracer) + period);
    if (!allocation) {
        return NULL;
    }
    size_t gap = ((records ? SYMTRAIL_TRACE_FILE_BIT : 0) - (uintptr_t)allocation) % period;
    struct embedded_tracer *tracer = (struct embedded_tracer *)(void *)(allocation + gap);
    tracer->allocation = allocation;
    return tracer;
}

struct symtrail_trace *symtrail_trace_open(const struct symtrail_trace_options *options,
                                           struct symtrail_error *error)
{
    struct st_error err;
    struct symtrail_trace_options chosen;
    struct embedded_tracer *tracer = NULL;
    if (st_copy_options("symtrail_trace_options", options, &chosen, sizeof chosen, &err)) {
        tracer = allocate(chosen.output_path != NULL);
        if (tracer ? start(tracer, &chosen, &err) : st_fail_memory(&err)) {
            return &tracer->slots;
        }
    }
    symtrail_trace_close(tracer ? &tracer->slots : NULL, NULL);
    st_export_error(&err, error);
    return NULL;
}

static struct st_slots first_slots(const struct embedded_tracer *tracer, size_t count)
{
    return (struct st_slots){
        tracer->slots.pcs, tracer->slots.bits, count,
        tracer->mask,      tracer->hart,       tracer->has_cycles ? tracer->timings : NULL};
}

static struct ring_entry entry_of_slot(const struct embedded_tracer *tracer,
                                       const struct st_slots *slots, size_t i)
{
    return (struct ring_entry){tracer->settled + i, st_slot_pc(slots, i), st_slot_bits(slots, i),
                               slots->hart, tracer->timings[i]};
}

/* Copies the slots into the ring, but for those that later ones would only overwrite. */
static void remember(struct embedded_tracer *tracer, const struct st_slots *slots)
{
    size_t at = tracer->ring_next;
    for (size_t i = slots->count - st_min(slots->count, tracer->ring_size); i < slots->count; i++) {
        tracer->ring[at] = entry_of_slot(tracer, slots, i);
        at = at + 1 == tracer->ring_size ? 0 : at + 1;
    }
    tracer->ring_next = at;
}

static void stop_recording_unless(struct embedded_tracer *tracer, bool ok)
{
    if (!ok) {
        tracer->is_recording = false;
        st_warn(&tracer->warner, "the trace file cannot be written, and ends here; "
                                 "symtrail_trace_close tells why");
    }
}

static void time_slots(struct embedded_tracer *tracer)
{
    for (; tracer->has_cycles && tracer->timed_slots < tracer->slots.next; tracer->timed_slots++) {
        tracer->timings[tracer->timed_slots].cycle = tracer->cycle;
    }
}

void symtrail_trace_add_cycle(struct symtrail_trace *trace, uint64_t cycle)
{
    struct embedded_tracer *tracer = tracer_of(trace);
    tracer->cycle = tracer->has_cycles ? tracer->cycle : cycle;
    tracer->has_cycles = true;
    time_slots(tracer);
    tracer->cycle = cycle;
    if (trace->next) {
        tracer->timings[trace->next - 1].cycle = cycle;
    }
}

/* Empties the slots. With `keeps_latest` one stays, since its accesses may be yet to come. */
static void settle(struct embedded_tracer *tracer, bool keeps_latest, const struct st_trap *trap)
{
    struct symtrail_trace *trace = &tracer->slots;
    size_t kept = keeps_latest && trace->next;
    struct st_slots slots = first_slots(tracer, trace->next - kept);
    time_slots(tracer);
    if (slots.count) {
        remember(tracer, &slots);
        st_jumps_add(&tracer->jumps, &slots);
    }
    if (tracer->is_recording && (slots.count || trap)) {
        stop_recording_unless(tracer, st_recorder_add(&tracer->recorder, &slots, trap));
    }

    if (kept) {
        trace->pcs[0] = trace->pcs[slots.count];
        trace->bits[0] = trace->bits[slots.count];
        tracer->timings[0] = tracer->timings[slots.count];
    }
    trace->next = kept;
    tracer->timed_slots = tracer->has_cycles ? kept : 0;
    tracer->settled += slots.count;
}

void symtrail_trace_drain(struct symtrail_trace *trace)
{
    settle(tracer_of(trace), true, NULL);
}

bool symtrail_trace_close(struct symtrail_trace *trace, struct symtrail_error *error)
{
    struct embedded_tracer *tracer = tracer_of(trace);
    if (!tracer) {
        return true;
    }
    settle(tracer, false, NULL);
    struct st_error err;
    bool ok = st_recorder_close(&tracer->recorder, &err);
    if (!ok) {
        st_export_error(&err, error);
    }
    st_calls_free(tracer->jumps.calls);
    st_trace_program_free(tracer->program);
    symtrail_free(tracer->symbolizer);
    free(tracer->ring);
    free(tracer->allocation);
    return ok;
}

/* Whether the latest instruction can take another detail, when `count` of that kind are held. */
static bool has_room(struct embedded_tracer *tracer, const size_t *count)
{
    if (ST_UNLIKELY(*count >= MOST_DETAILS)) {
        settle(tracer, true, NULL);
    }
    if (ST_LIKELY(tracer->slots.next && *count < MOST_DETAILS) || !tracer->is_recording) {
        return tracer->is_recording;
    }
    warn_of_use(tracer,
                "an access or a register write is left out, since it follows no instruction "
                "or one that has too many; tell of the instruction first");
    return false;
}

/* A simulator's hooks for memory and for devices may both see an access, in either order. */
static void merge_last_two(struct st_trace_recorder *recorder)
{
    struct st_access *last = st_vec_last(&recorder->accesses);
    struct st_access *before = recorder->accesses.count > 1 ? last - 1 : NULL;
    if (before && before->is_device != last->is_device && before->position == last->position &&
        before->op == last->op && before->size == last->size) {
        *before = last->is_device ? *last : *before;
        recorder->accesses.count--;
    }
}

ST_INLINE void add_access(struct embedded_tracer *tracer, enum symtrail_access op, uint64_t address,
                          unsigned size, uint64_t value, bool is_device)
{
    struct st_trace_recorder *recorder = &tracer->recorder;
    if (size == 0 || size > UINT8_MAX) {
        warn_of_use(tracer, "an access is left out, since its size is not 1 to 255 bytes");
        return;
    }
    if (!has_room(tracer, &recorder->accesses.count)) {
        return;
    }

    struct st_access access = {
        .address = address & tracer->mask,
        .value = st_low_bytes(value, size),
        .position = (uint32_t)tracer->slots.next - 1,
        .size = (uint8_t)size,
        .op = op == SYMTRAIL_LOAD ? ST_LOAD : ST_STORE,
        .has_value = tracer->keeps_values,
        .is_device = is_device,
    };
    if (!st_vec_push(&recorder->accesses, access)) {
        recorder->has_failed = true;
    } else if (tracer->device_count == count_of(tracer)) {
        merge_last_two(recorder);
    }
}

void symtrail_trace_add_memory(struct symtrail_trace *trace, enum symtrail_access access,
                               uint64_t address, unsigned size, uint64_t value)
{
    add_access(tracer_of(trace), access, address, size, value, false);
}

void symtrail_trace_add_device(struct symtrail_trace *trace, enum symtrail_access access,
                               uint64_t address, unsigned size, uint64_t value)
{
    struct embedded_tracer *tracer = tracer_of(trace);
    tracer->device_count = count_of(tracer);
    add_access(tracer, access, address, size, value, true);
}

void symtrail_trace_add_register(struct symtrail_trace *trace, unsigned number, uint64_t value)
{
    struct embedded_tracer *tracer = tracer_of(trace);
    if (number >= ST_WRITE_KINDS) {
        warn_of_use(tracer, "a register write is left out, since no register has its number");
    } else if (number != 0 && has_room(tracer, &tracer->recorder.writes.count)) {
        struct st_write write = {st_is_float(number) ? value : value & tracer->mask,
                                 (uint32_t)trace->next - 1, number};
        if (!st_vec_push(&tracer->recorder.writes, write)) {
            tracer->recorder.has_failed = true;
        }
    }
}

void symtrail_trace_trap(struct symtrail_trace *trace, uint64_t mcause, uint64_t mepc,
                         uint64_t mtval)
{
    struct embedded_tracer *tracer = tracer_of(trace);
    if (!tracer) {
        return;
    }
    struct st_trap trap = {
        .epc = mepc & tracer->mask,
        .cause = mcause & tracer->mask >> 1,
        .tval = mtval & tracer->mask,
        .is_interrupt = mcause >> (tracer->xlen - 1) != 0,
        .has_cause = true,
    };
    settle(tracer, false, &trap);
    st_jumps_trap(&tracer->jumps, tracer->hart, &trap);
}

void symtrail_trace_hart(struct symtrail_trace *trace, unsigned hart)
{
    struct embedded_tracer *tracer = tracer_of(trace);
    if (!tracer || hart == tracer->hart) {
        return;
    }
    if (hart >= ST_MAX_HARTS) {
        warn_of_use(tracer, "a hart's number is past 1023, and wraps around");
    }
    settle(tracer, false, NULL);
    tracer->hart = hart % ST_MAX_HARTS;
}

/* The instruction that has `age` others after it. The slots or the ring must still have it. */
static struct ring_entry entry_at(const struct embedded_tracer *tracer, size_t age)
{
    struct st_slots slots = first_slots(tracer, tracer->slots.next);
    if (age < slots.count) {
        return entry_of_slot(tracer, &slots, slots.count - 1 - age);
    }
    age -= slots.count;
    return tracer->ring[(tracer->ring_next + tracer->ring_size - 1 - age) % tracer->ring_size];
}

static void put_warning(void *out, const char *message)
{
    st_put(out, "warning: ");
    st_put_printable(out, st_slice_of(message));
    st_put_char(out, '\n');
}

/* The code at hand is the jumps that were followed, and the ring. A faulty core may misfetch. */
static void check_program(struct st_buffer *out, struct embedded_tracer *tracer, size_t count)
{
    const struct st_code *jumps = st_calls_jumps(tracer->jumps.calls);
    bool ok = true;
    ST_VEC_EACH (jump, &jumps->steps) {
        ok = ok && (!st_calls_cares(jump->bits) ||
                    st_validate_instruction(tracer->program, jump->pc, jump->bits, true));
    }
    for (size_t age = count; ok && age-- > 0;) {
        struct ring_entry entry = entry_at(tracer, age);
        ok = st_validate_instruction(tracer->program, entry.pc, entry.bits, true);
    }
    out->failed |= !ok;
    st_validate_files(tracer->program, "this run", &(struct st_warner){put_warning, out});

    for (size_t age = count; age-- > 0;) {
        struct ring_entry entry = entry_at(tracer, age);
        uint32_t bits;
        const char *path = st_trace_bits_at(tracer->program, entry.pc, &bits);
        if (path && bits != entry.bits) {
            st_put(out, "warning: at ");
            st_put_address(out, entry.pc);
            st_put_format(out, " the code is %08x, but ", entry.bits);
            st_put_printable(out, st_slice_of(path));
            st_put_format(out, " has %08x\n", bits);
            return;
        }
    }
}

static void put_ring(struct st_buffer *out, const struct embedded_tracer *tracer, size_t count,
                     bool marks_last)
{
    ST_CLEANUP(st_code_free) struct st_code code = {0};
    struct st_trace_facts facts = {.xlen = tracer->xlen, .has_cycles = tracer->has_cycles};
    ST_CLEANUP(st_lister_free)
    struct st_lister lister = {
        .out = out,
        .program = tracer->program,
        .facts = &facts,
        .has_mark = marks_last,
        .marked_index = entry_at(tracer, 0).index,
    };
    for (size_t age = count; !out->failed && age-- > 0;) {
        struct ring_entry entry = entry_at(tracer, age);
        uint32_t block = st_code_block(&code, entry.pc, &entry.bits, 1);
        struct st_batch batch = {
            .code = &code,
            .first_index = entry.index,
            .count = 1,
            .hart = entry.hart,
            .blocks = &block,
            .block_count = 1,
            .timings = tracer->has_cycles ? &entry.timing : NULL,
        };
        if (block == ST_NO_BLOCK) {
            out->failed = true;
        } else {
            st_list_batch(&lister, &batch, 0, 1);
        }
    }
}

static void put_ring_and_stack(struct st_buffer *out, struct embedded_tracer *tracer,
                               bool marks_last)
{
    size_t count = st_min(count_of(tracer), tracer->ring_size);
    if (count == 0) {
        st_put(out, "No instruction has run.\n");
        return;
    }

    struct ring_entry last = entry_at(tracer, 0);
    check_program(out, tracer, count);
    put_ring(out, tracer, count, marks_last);
    if (tracer->jumps.has_failed) {
        st_put(out, "The call stack was lost when memory ran out.\n");
    } else {
        st_put_stack(out, tracer->program, tracer->jumps.calls, last.hart, last.pc);
    }
}

/* Brings the call stack and the file up to the latest instruction. */
static void catch_up(struct embedded_tracer *tracer, const char *failure)
{
    const struct symtrail_trace *trace = &tracer->slots;
    settle(tracer, !failure, NULL);
    if (trace->next) {
        st_jumps_arrive(&tracer->jumps, tracer->hart, trace->pcs[0] & tracer->mask);
    }

    if (tracer->is_recording) {
        if (failure) {
            st_trace_writer_note_verdict(tracer->recorder.writer, failure, true);
        }
        stop_recording_unless(tracer, st_trace_writer_flush(tracer->recorder.writer));
    }
}

void symtrail_trace_report(struct symtrail_trace *trace, FILE *stream, const char *failure)
{
    if (!trace) {
        return;
    }
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    if (failure) {
        st_put_format(&out, "%s\n", failure);
    }
    catch_up(tracer_of(trace), failure);
    put_ring_and_stack(&out, tracer_of(trace), failure != NULL);
    (void)fputs(st_buffer_string(&out) ?: "symtrail: out of memory for the report\n", stream);
    (void)fflush(stream);
}
