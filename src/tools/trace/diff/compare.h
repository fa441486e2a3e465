/* Finding the first difference between two logs of one program, or between one and the model. */
#pragma once

#include "base/buffer.h"
#include "tools/trace/lib/program/program.h"
#include "tools/trace/reader.h"

#define ST_DIFF_MOST_DEVICES 256

enum {
    ST_DUT,
    ST_REF,
};

struct st_device_range {
    uint64_t first;
    uint64_t last;
};

struct st_diff_options {
    struct st_device_range devices[ST_DIFF_MOST_DEVICES];
    size_t device_count;
    bool skips_csr[ST_CSR_COUNT]; /* besides the counters */
    bool has_start;
    uint64_t start_pc;
    bool has_stop;
    uint64_t stop_pc;
    uint64_t tohost;         /* its address, or 0 */
    unsigned ignored_fields; /* a set of enum st_trace_field */
    const char *isa;         /* for the model, or NULL */
    bool allows_short;       /* the DUT's log may end before the reference's */

    struct st_trace_program *program;
    size_t ring_size; /* 0 for no ring */
};

bool st_is_declared_device(const struct st_diff_options *options, uint64_t address);

/* What a program writes to tohost to end: its exit code, then a 1, for device 0 of the host. */
ST_INLINE bool st_is_exit_command(uint64_t value)
{
    return value & 1 && value >> 48 == 0;
}

enum st_difference_kind {
    ST_SAME,
    ST_DIFFERENT_PC,
    ST_DIFFERENT_BITS,
    ST_DIFFERENT_REGISTER,
    ST_DIFFERENT_ADDRESS,
    ST_DIFFERENT_SIZE,
    ST_DIFFERENT_VALUE,
    ST_DIFFERENT_CAUSE,
    ST_DIFFERENT_EPC,
    ST_DIFFERENT_TVAL,
    ST_DIFFERENT_VERDICT, /* the values say whether each run failed */
    ST_DIFFERENT_END,     /* the values are the next pc of each */
};

struct st_difference {
    enum st_difference_kind kind;
    unsigned which; /* the register as batch.h numbers them, or an enum st_access_op */
    uint64_t values[2];
    bool is_absent[2];
};

struct st_diff_side_result {
    const struct st_trace_facts *facts;
    uint64_t index;        /* of the instruction that differs, or of the next one */
    uint64_t before_start; /* instructions that were passed over to align the starts */
    uint64_t only_here;    /* those that the other format leaves out */
    unsigned own_fields;   /* what it has and the other lacks, at least in places */
    st_u64s higher_bits;   /* of a register that differs, after the value's 64 */
    bool goes_on;          /* the other log ended first */
    bool has_trap;         /* one came after the last common instruction */
    struct st_trap trap;
};

/* What the model did not compute by itself. */
struct st_model_findings {
    uint64_t learned;              /* results that it took from the log */
    uint64_t unknown;              /* those that neither has */
    uint64_t unknown_instructions; /* whose bits neither has */
    uint64_t old_instructions;     /* that had been overwritten, with no fence.i since */
    uint64_t interrupts;
    uint64_t untold_traps;       /* whose cause the log does not give */
    uint64_t guessed_loads;      /* that gave a new value, where no device was declared */
    uint64_t guessed_address;    /* of the first */
    uint32_t refused_extensions; /* a set of enum st_extension on which the core traps */
};

enum st_diff_ending {
    ST_ENDS_WITH_LOG,
    ST_ENDS_AT_STOP,
    ST_ENDS_AT_TOHOST,
};

struct st_diff_result {
    struct st_difference difference;
    uint64_t pc;
    struct st_code_owner owner; /* of the code that the reference last ran */
    uint64_t compared;          /* instructions that agree */
    uint64_t excused;           /* of those, how many differ through a device or a counter */
    unsigned fields;            /* a set of enum st_trace_field: what was compared */
    unsigned unchecked_fields;  /* what both logs have and was not, at least in places */
    unsigned xlen;
    struct st_diff_side_result sides[2];

    enum st_diff_ending ending;
    uint64_t tohost; /* the exit command */

    bool is_against_model;
    struct st_model_findings findings;
    bool is_loaded_value; /* what differs came from memory at `load_address` */
    uint64_t load_address;

    uint64_t previous_pc;  /* of the last that agreed, if one did */
    bool follows_taint;    /* that one had a device's or a counter's value for an operand */
    struct st_buffer ring; /* of the DUT, with its call stack, if they differ */
};

/* Reads both logs up to their first difference. They must yield writes, accesses and one hart. */
bool st_diff_logs(struct st_trace_reader *const readers[2], const struct st_diff_options *options,
                  struct st_diff_result *result, struct st_error *err);

/* The same for one log, against the model. It fails at an instruction that the model lacks. */
bool st_check_log(struct st_trace_reader *reader, const struct st_diff_options *options,
                  struct st_diff_result *result, struct st_error *err);

/* Also after a failure. */
void st_diff_result_free(struct st_diff_result *result);

/* The result for people, and as JSON. */
void st_put_diff_text(struct st_buffer *out, const struct st_diff_result *result,
                      struct st_trace_program *program);
void st_put_diff_json(struct st_buffer *out, const struct st_diff_result *result,
                      struct st_trace_program *program);
