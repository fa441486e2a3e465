/* Private to lib/program: the files of a program. */
#pragma once

#include "module/build_check.h"
#include "tools/trace/lib/program/symbols.h"

/* How often the distinct instructions that ran in some code were the file's, and were not. */
struct st_match_tally {
    uint32_t matching;
    uint32_t differing;
};

/* An instruction that ran where a file has another. */
struct st_contradiction {
    uint64_t pc;
    uint32_t bits;
    uint32_t file_bits;
};

/* What the trace has shown of an ELF file. */
struct st_file_validation {
    struct st_build_check check;
    bool is_proven;  /* by the fingerprint, so that other code shows only that it was changed */
    bool is_refused; /* it is another build */
    struct timespec ran_by; /* if its age is to count */

    uint64_t matching_bytes;
    uint32_t contradictions;
    uint32_t impossible_steps;     /* of a log without bits */
    struct st_contradiction first; /* that is unexplained */
    ST_VEC(struct st_contradiction) unreported;
    bool has_foreign;                  /* code has run in its place that no file has */
    struct st_match_tally unexplained; /* what differed before anything could have changed it */
    bool is_sure;                      /* and not just in a core that may misfetch */
    bool is_rewritten;                 /* one of its addresses has held two instructions */
    bool has_rival;                    /* another file has the code that differed */
    struct st_map tallies;             /* by symbol */
};

struct st_trace_file {
    struct st_trace_symbols symbols;
    const struct st_text *path;
    struct st_module *list; /* if it is a list of symbols, which has none of the rest */

    struct symtrail_source *source;
    struct st_elf *elf; /* of an index, only the headers */
    uint64_t bias;      /* a trace's address less the ELF address */
    bool may_move;
    bool is_given; /* by the user, and not by the trace */
    struct st_file_validation validation;
};

/* The first instructions that ran in a page where no file has code. */
struct st_stray_page {
    struct st_step steps[16];
    size_t count;
};

struct st_trace_program {
    struct symtrail *symbolizer;
    ST_VEC(struct st_trace_file *) files;
    const struct st_trace_file *first_elf;
    unsigned xlen;
    bool has_zcm;
    struct st_arena arena;

    struct st_map seen_bits; /* by pc: the bits that ran there last, with a bit above them */
    uint64_t mismatch_epoch;
    uint32_t refusals;
    ST_VEC(struct st_stray_page) strays;
    struct st_map stray_numbers; /* by page: one more than its place among those */
    uint32_t alias_count;
    bool has_warned_of_shared_place;
    bool has_left_rom;
    bool may_rewrite;      /* fence.i or a write of satp has run */
    bool needs_validation; /* since the files were last validated */
};

/* The segment with the file's code at `pc`, or NULL. */
const struct st_elf_segment *st_file_code_at(const struct st_trace_file *file, uint64_t pc);

/* The file's instruction at `pc`, as st_trace_bits_at gives it. False if it has none. */
bool st_file_bits_at(const struct st_trace_file *file, uint64_t pc, uint32_t *bits);

/* Whether so much of the function at `pc` has differed that it is other code, and not a patch. */
bool st_file_is_foreign_at(const struct st_trace_file *file, uint64_t pc);

/* Tells of an instruction that lies in no file; see aliases.c. These are false when memory is out.
 */
bool st_note_stray_code(struct st_trace_program *program, uint64_t pc, uint32_t bits);

/* Adds one page of a file again, at `page`. */
bool st_add_alias(struct st_trace_program *program, const struct st_trace_file *source,
                  uint64_t source_page, uint64_t page);
