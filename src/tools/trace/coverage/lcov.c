/* The format is that of geninfo(1), "Tracefile format". */
#include "tools/trace/coverage/lcov.h"

#include <inttypes.h>

#include "arch/riscv/decode.h"
#include "base/dict.h"
#include "base/must.h"
#include "base/sort.h"
#include "tools/trace/lib/program/file.h"

#define LOOKUPS_AT_ONCE 65536

/* In the order in which a source file's records are written. */
enum record_kind {
    FUNCTION,
    BRANCH,
    LINE,
};

/* Of a line, there is one for each function and each inlined call that has code from it. */
struct coverage_record {
    const char *source;
    enum record_kind kind;
    uint32_t line;
    size_t number; /* as they were found */
    struct st_slice name;
    struct st_instruction_counts counts;
};

struct swept_instruction {
    const struct st_trace_symbol *function;
    uint32_t bits;
};

struct code_sweep {
    const struct st_coverage_counts *counts;
    const struct st_trace_file *file;
    ST_VEC(struct coverage_record) records;
    struct st_dict
        lines; /* by function, inlined call, source and line: the record's place, from 1 */
    size_t function_record; /* from 1; 0 if the function has none */

    /* The instructions that wait to be looked up. */
    st_u64s elf_addrs;
    ST_VEC(struct swept_instruction) waiting;
    struct symtrail_result *results;
};

static void add_record(struct code_sweep *sweep, enum record_kind kind,
                       const struct symtrail_frame *frame, struct st_instruction_counts counts)
{
    st_vec_add(&sweep->records, (struct coverage_record){
                                    .source = frame->file,
                                    .kind = kind,
                                    .line = frame->line,
                                    .number = sweep->records.count,
                                    .counts = counts,
                                });
}

/* A line has run as often as its busiest instruction. That of an inlined call counts its entries.
 */
static void count_line(struct code_sweep *sweep, const struct st_trace_symbol *function,
                       const struct symtrail_frame *frame, uint64_t runs, bool is_call)
{
    uintptr_t places[] = {(uintptr_t)function, (uintptr_t)frame->caller, frame->line};
    struct st_key key = ST_KEY(st_key_of(places), st_slice_of(frame->file));
    uint64_t place = st_dict_get(&sweep->lines, key);
    if (!place) {
        add_record(sweep, LINE, frame, (struct st_instruction_counts){runs});
        st_must(st_dict_put(&sweep->lines, key, sweep->records.count));
        return;
    }

    uint64_t *most = &sweep->records.items[place - 1].counts.runs;
    *most = is_call ? *most ?: runs : st_max(*most, runs);
}

static void count_function(struct code_sweep *sweep, const struct st_trace_symbol *function,
                           const struct symtrail_frame *frame, uint64_t runs)
{
    while (frame->caller) {
        frame = frame->caller;
    }
    sweep->function_record = 0;
    if (frame->file && frame->line && !function->is_label) {
        add_record(sweep, FUNCTION, frame, (struct st_instruction_counts){runs});
        st_vec_last(&sweep->records)->name = function->linkage_name;
        sweep->function_record = sweep->records.count;
    }
}

static void count_instruction(struct code_sweep *sweep, uint64_t pc, struct swept_instruction swept,
                              const struct symtrail_frame *frame)
{
    unsigned xlen = sweep->file->elf->is_64 ? 64 : 32;
    struct st_instruction_counts counts = st_counts_at(sweep->counts, sweep->file, pc);
    struct st_rv_instruction instruction = st_rv_decode(swept.bits, xlen);
    if (pc == swept.function->start) {
        count_function(sweep, swept.function, frame, counts.runs);
    }

    /* A loop back to the first instruction is no call. */
    bool is_branch = instruction.flow == ST_RV_BRANCH;
    if (sweep->function_record &&
        (is_branch || (instruction.flow == ST_RV_JUMP && !instruction.rd)) &&
        st_rv_target(&instruction, pc, xlen) == swept.function->start) {
        uint64_t *calls = &sweep->records.items[sweep->function_record - 1].counts.runs;
        *calls -= st_min(is_branch ? counts.taken : counts.runs, *calls - (*calls > 0));
    }

    if (is_branch && frame->file && frame->line) {
        add_record(sweep, BRANCH, frame, counts);
    }
    for (const struct symtrail_frame *at = frame; at; at = at->caller) {
        if (at->file && at->line) {
            count_line(sweep, swept.function, at, counts.runs, at != frame);
        }
    }
}

static void look_up_waiting(struct code_sweep *sweep)
{
    const struct st_trace_file *file = sweep->file;
    st_must(symtrail_lookup(file->source, sweep->elf_addrs.items, sweep->elf_addrs.count, 0,
                            sweep->results) != ENOMEM);
    for (size_t i = 0; i < sweep->elf_addrs.count; i++) {
        count_instruction(sweep, sweep->elf_addrs.items[i] + file->bias, sweep->waiting.items[i],
                          &sweep->results[i].frame);
    }
    sweep->elf_addrs.count = sweep->waiting.count = 0;
}

static void sweep_function(struct code_sweep *sweep, const struct st_trace_symbol *function)
{
    const struct st_trace_file *file = sweep->file;
    uint32_t bits;
    for (uint64_t pc = function->start; pc < function->end && st_file_bits_at(file, pc, &bits);
         pc += st_rv_size(bits)) {
        /* Zeros are padding; and an alias, or a symbol within, has a turn of its own. */
        if (bits == 0 || st_trace_symbols_at(&file->symbols, true, pc) != function) {
            continue;
        }
        st_vec_add(&sweep->elf_addrs, pc - file->bias);
        st_vec_add(&sweep->waiting, (struct swept_instruction){function, bits});
        if (sweep->waiting.count == LOOKUPS_AT_ONCE) {
            look_up_waiting(sweep);
        }
    }
}

static void sweep_file(struct code_sweep *sweep, const struct st_trace_file *file)
{
    const struct st_trace_symbols *symbols = &file->symbols;
    sweep->file = file;
    for (size_t i = 0; symbols->tables[ST_SPACE_CODE] && i < symbols->tables[ST_SPACE_CODE]->count;
         i++) {
        sweep_function(sweep, &symbols->symbols[ST_SPACE_CODE][i]);
    }
    look_up_waiting(sweep);
}

static int compare_names(struct st_slice a, struct st_slice b)
{
    size_t length = st_min(a.length, b.length);
    return (length ? memcmp(a.text, b.text, length) : 0)
               ?: (a.length > length) - (b.length > length);
}

static int compare_records(const void *left, const void *right)
{
    const struct coverage_record *a = left;
    const struct coverage_record *b = right;
    int order = a->source == b->source ? 0 : strcmp(a->source, b->source);
    order = order ?: (int)a->kind - (int)b->kind;
    order = order ?: compare_names(a->name, b->name);
    order = order ?: (a->line > b->line) - (a->line < b->line);
    return order ?: (a->number > b->number) - (a->number < b->number);
}

static bool is_same_thing(const struct coverage_record *a, const struct coverage_record *b)
{
    return a->kind == b->kind && a->kind != BRANCH && strcmp(a->source, b->source) == 0 &&
           (a->kind == LINE ? a->line == b->line : st_slice_equal(a->name, b->name));
}

/* Adds up the copies of each line and function. */
static void merge_records(struct code_sweep *sweep)
{
    struct coverage_record *records = sweep->records.items;
    size_t kept = 0;
    st_vec_sort(&sweep->records, compare_records);
    for (size_t i = 0; i < sweep->records.count; i++) {
        if (kept && is_same_thing(&records[kept - 1], &records[i])) {
            records[kept - 1].counts.runs += records[i].counts.runs;
        } else {
            records[kept++] = records[i];
        }
    }
    sweep->records.count = kept;
}

static void put_functions(struct st_buffer *out, const struct coverage_record *records,
                          size_t count)
{
    size_t hit = 0;
    for (size_t i = 0; i < count; i++) {
        st_put_format(out, "FN:%" PRIu32 ",", records[i].line);
        st_put_printable(out, records[i].name);
        st_put_char(out, '\n');
    }
    for (size_t i = 0; i < count; i++) {
        st_put_format(out, "FNDA:%" PRIu64 ",", records[i].counts.runs);
        st_put_printable(out, records[i].name);
        st_put_char(out, '\n');
        hit += records[i].counts.runs > 0;
    }
    st_put_format(out, "FNF:%zu\nFNH:%zu\n", count, hit);
}

/* Each instruction is a block of its line. Its branch 0 falls through, as in gcov. */
static void put_branches(struct st_buffer *out, const struct coverage_record *records, size_t count)
{
    size_t hit = 0;
    for (size_t i = 0, block = 0; i < count; i++) {
        struct st_instruction_counts counts = records[i].counts;
        block = i && records[i - 1].line == records[i].line ? block + 1 : 0;
        for (unsigned way = 0; way < 2; way++) {
            uint64_t times = way ? counts.taken : counts.not_taken;
            st_put_format(out, "BRDA:%" PRIu32 ",%zu,%u,", records[i].line, block, way);
            if (counts.runs) {
                st_put_decimal(out, times);
            }
            st_put(out, counts.runs ? "\n" : "-\n");
            hit += times > 0;
        }
    }
    st_put_format(out, "BRF:%zu\nBRH:%zu\n", 2 * count, hit);
}

static void put_lines(struct st_buffer *out, const struct coverage_record *records, size_t count)
{
    size_t hit = 0;
    for (size_t i = 0; i < count; i++) {
        st_put_format(out, "DA:%" PRIu32 ",%" PRIu64 "\n", records[i].line, records[i].counts.runs);
        hit += records[i].counts.runs > 0;
    }
    st_put_format(out, "LF:%zu\nLH:%zu\n", count, hit);
}

/* Returns the first record of the next source file. */
static const struct coverage_record *put_source(struct st_buffer *out,
                                                const struct coverage_record *at,
                                                const struct coverage_record *end)
{
    static void (*const writers[])(struct st_buffer *, const struct coverage_record *, size_t) = {
        [FUNCTION] = put_functions, [BRANCH] = put_branches, [LINE] = put_lines};
    const char *source = at->source;
    st_put(out, "TN:\nSF:");
    st_put_without_controls(out, st_slice_of(source));
    st_put_char(out, '\n');

    for (enum record_kind kind = FUNCTION; kind <= LINE; kind++) {
        const struct coverage_record *first = at;
        while (at < end && at->kind == kind && strcmp(at->source, source) == 0) {
            at++;
        }
        writers[kind](out, first, (size_t)(at - first));
    }
    st_put(out, "end_of_record\n");
    return at;
}

bool st_put_lcov(struct st_buffer *out, const struct st_coverage_counts *counts,
                 const struct st_trace_program *program, struct st_error *err)
{
    struct code_sweep sweep = {
        .counts = counts,
        .results = st_xnew_array(struct symtrail_result, LOOKUPS_AT_ONCE),
    };
    ST_VEC_EACH (file, &program->files) {
        if ((*file)->elf && !(*file)->validation.is_refused) {
            sweep_file(&sweep, *file);
        }
    }

    merge_records(&sweep);
    size_t count = sweep.records.count;
    for (const struct coverage_record *at = sweep.records.items;
         count && at < sweep.records.items + count;) {
        at = put_source(out, at, sweep.records.items + count);
    }

    st_vec_free(&sweep.records);
    st_dict_free(&sweep.lines);
    st_vec_free(&sweep.elf_addrs);
    st_vec_free(&sweep.waiting);
    free(sweep.results);
    return count || st_fail(err, "no ELF file that matches the trace has both code and source "
                                 "lines; build with -g, and give it with --elf");
}
