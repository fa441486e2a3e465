/* The result of a comparison, for people and as JSON. */
#include <inttypes.h>

#include "arch/riscv/registers.h"
#include "symbolize/result.h"
#include "tools/trace/diff/compare.h"
#include "tools/trace/lib/iss/isa.h"
#include "tools/trace/lib/listing.h"

static const char *const side_keys[] = {"dut", "ref"};
static const char *const side_names[] = {"DUT", "reference"};
static const char *const ending_keys[] = {
    [ST_ENDS_AT_STOP] = "stop", [ST_ENDS_AT_TOHOST] = "tohost"};

/* In the order of enum st_trace_field. */
static const char *const field_names[] = {
    "bits",
    "registers",
    "vector registers",
    "CSRs",
    "privilege",
    "accesses",
    "stored values",
    "loaded values",
    "trap causes",
    "trap values",
    "verdicts",
    "register reads",
    "cycle counts",
    "other harts",
    "unknown text",
    "instructions before the common start",
    "instructions in gaps",
    "device accesses",
    "values from outside the hart",
};

static void put_register(struct st_buffer *out, unsigned reg)
{
    if (reg < ST_FIRST_VECTOR) {
        st_put_register(out, reg);
    } else if (reg < ST_USED_VTYPE) {
        st_put_format(out, "v%u", reg - ST_FIRST_VECTOR);
    } else {
        st_put(out, reg == ST_PRIVILEGE ? "privilege" : reg == ST_USED_VL ? "vl" : "vtype");
    }
}

static void put_field(struct st_buffer *out, const struct st_difference *difference)
{
    static const char *const names[] = {
        [ST_DIFFERENT_PC] = "pc",           [ST_DIFFERENT_BITS] = "bits",
        [ST_DIFFERENT_ADDRESS] = "address", [ST_DIFFERENT_SIZE] = "size",
        [ST_DIFFERENT_VALUE] = "value",     [ST_DIFFERENT_CAUSE] = "trap cause",
        [ST_DIFFERENT_EPC] = "epc",         [ST_DIFFERENT_TVAL] = "tval",
        [ST_DIFFERENT_VERDICT] = "verdict", [ST_DIFFERENT_END] = "end",
    };
    enum st_difference_kind kind = difference->kind;
    if (kind == ST_DIFFERENT_REGISTER) {
        put_register(out, difference->which);
        return;
    }
    if (kind == ST_DIFFERENT_ADDRESS || kind == ST_DIFFERENT_SIZE || kind == ST_DIFFERENT_VALUE) {
        st_put(out, difference->which == ST_STORE ? "store " : "load ");
    }
    st_put(out, names[kind]);
}

/* A side's value in hexadecimal: a wide register whole, and any other in at least `digits`. */
static void put_number(struct st_buffer *out, const struct st_diff_result *result, unsigned side,
                       unsigned digits)
{
    const st_u64s *higher = &result->sides[side].higher_bits;
    st_put(out, "0x");
    for (size_t i = higher->count; i-- > 0;) {
        st_put_hex(out, higher->items[i], 16);
    }
    st_put_hex(out, result->difference.values[side], higher->count ? 16 : digits);
}

/* "a, b and c". Those that were also compared in places get a "some". */
static void put_fields(struct st_buffer *out, unsigned fields, unsigned compared)
{
    for (unsigned i = 0, count = 0; i < ST_COUNT(field_names); i++) {
        if (fields >> i & 1) {
            st_put(out, count++ == 0 ? "" : fields >> i > 1 ? ", " : " and ");
            st_put_format(out, "%s%s", compared >> i & 1 ? "some " : "", field_names[i]);
        }
    }
}

static void json_fields(struct st_json *json, unsigned fields)
{
    for (unsigned i = 0; i < ST_COUNT(field_names); i++) {
        if (fields >> i & 1) {
            st_json_string(json, NULL, field_names[i]);
        }
    }
}

static void json_field_array(struct st_json *json, const char *key, unsigned fields)
{
    st_json_array(json, key);
    json_fields(json, fields);
    st_json_end_array(json);
}

/* " in smooth at average.c:31", or as much of it as is known. */
static void put_place(struct st_buffer *out, const struct st_diff_result *result,
                      struct st_trace_program *program, uint64_t pc)
{
    struct symtrail_result found = st_trace_lookup(program, result->owner, pc);
    if (found.frame.function) {
        st_put(out, " in ");
        st_put_text(out, st_frame_function(&found.frame));
    } else if (found.reason == SYMTRAIL_MODULE_MISMATCHED) {
        st_put_char(out, ' ');
        st_put_mismatch(out, found.module);
    }
    if (found.frame.file && found.frame.line) {
        st_put(out, " at ");
        st_put_text(out, st_frame_file(&found.frame));
        st_put_format(out, ":%u", found.frame.line);
    }
}

static void put_cause(struct st_buffer *out, uint64_t mcause, unsigned xlen)
{
    uint64_t top = (uint64_t)1 << (xlen - 1);
    const char *name = st_rv_cause_name(mcause & ~top, mcause & top);
    if (name) {
        st_put_format(out, " (%s)", name);
    }
}

static void put_values(struct st_buffer *out, const struct st_diff_result *result,
                       struct st_trace_program *program)
{
    const struct st_difference *difference = &result->difference;
    for (unsigned side = 0; side < 2; side++) {
        uint64_t value = difference->values[side];
        st_put_format(out, "  %-10s ", side_names[side]);
        if (difference->is_absent[side]) {
            st_put(out, "none");
        } else if (difference->kind == ST_DIFFERENT_SIZE || difference->which == ST_PRIVILEGE) {
            st_put_decimal(out, value);
        } else if (difference->kind == ST_DIFFERENT_VERDICT) {
            st_put_printable(out, st_slice_of(result->sides[side].facts->verdict));
        } else {
            put_number(out, result, side,
                       difference->kind == ST_DIFFERENT_BITS ? 8 : result->xlen / 4);
        }
        if (difference->kind == ST_DIFFERENT_PC) {
            put_place(out, result, program, value);
        } else if (difference->kind == ST_DIFFERENT_CAUSE && !difference->is_absent[side]) {
            put_cause(out, value, result->xlen);
        }

        const struct st_trap *trap = &result->sides[side].trap;
        if (result->sides[side].has_trap) {
            const char *name =
                trap->has_cause ? st_rv_cause_name(trap->cause, trap->is_interrupt) : NULL;
            const char *kind = trap->is_interrupt ? "an interrupt" : "an exception";
            st_put_format(out, ", after %s", trap->may_be_exception ? "a trap" : kind);
            st_put_format(out, name ? " (%s)" : "%s", name ? name : "");
        }
        st_put_char(out, '\n');
    }
}

static void put_difference(struct st_buffer *out, const struct st_diff_result *result,
                           struct st_trace_program *program)
{
    enum st_difference_kind kind = result->difference.kind;
    uint64_t index = result->sides[ST_DUT].index;
    if (kind == ST_DIFFERENT_END) {
        st_put_format(out, "The DUT's log ends early. The reference goes on to 0x%" PRIx64,
                      result->pc);
        put_place(out, result, program, result->pc);
        st_put(out, ".\nIf the log is only cut short, --allow-short accepts that.\n");
        return;
    }

    st_put_format(out, "Instruction %" PRIu64, index);
    if (result->sides[ST_REF].index != index) {
        st_put_format(out, " (the reference's %" PRIu64 ")", result->sides[ST_REF].index);
    }
    st_put(out, " differs in ");
    put_field(out, &result->difference);
    if (kind != ST_DIFFERENT_PC) {
        st_put_format(out, ", at 0x%" PRIx64, result->pc);
        put_place(out, result, program, result->pc);
    } else if (result->compared) {
        st_put_format(out, ". The ways part after 0x%" PRIx64, result->previous_pc);
        put_place(out, result, program, result->previous_pc);
    } else {
        st_put(out, ". The logs have no common start; --start names one");
    }
    st_put(out, ":\n");
    put_values(out, result, program);
    if (kind == ST_DIFFERENT_PC && result->follows_taint) {
        st_put(out, "That choice depends on a device or a counter, so both may be right.\n");
    }
    if (result->is_loaded_value) {
        st_put_format(
            out, "It loads from 0x%" PRIx64 ". If a device writes there, say so with --device.\n",
            result->load_address);
    }
}

static void put_side(struct st_buffer *out, const struct st_diff_result *result, unsigned side)
{
    const struct st_diff_side_result *own = &result->sides[side];
    st_put_format(out, "  %-10s ", side_names[side]);
    st_put_printable(out, st_slice_of(own->facts->name));
    if (side == ST_DUT || !result->is_against_model) {
        st_put_format(out, " (%s)", own->facts->format);
    }
    if (own->before_start) {
        st_put(out, ", ");
        st_put_count(out, own->before_start);
        st_put(out, " passed over before the common start");
    }
    if (own->only_here) {
        st_put(out, ", ");
        st_put_count(out, own->only_here);
        st_put(out, " passed over that the other format leaves out");
    }
    st_put_char(out, '\n');
}

static bool is_cut(const struct st_diff_result *result, unsigned side)
{
    return result->ending == ST_ENDS_WITH_LOG && !result->sides[side].goes_on &&
           st_trace_is_cut(result->sides[side].facts);
}

static void put_ending(struct st_buffer *out, const struct st_diff_result *result)
{
    if (result->ending == ST_ENDS_AT_STOP) {
        st_put(out, "The comparison ends where --stop says.\n");
    } else if (result->ending == ST_ENDS_AT_TOHOST) {
        st_put_format(out,
                      "The run ends at the store to tohost, with exit code %" PRIu64 ": it %s.\n",
                      result->tohost >> 1, result->tohost >> 1 ? "fails" : "passes");
    } else if (result->is_against_model && result->sides[ST_DUT].facts->has_failed) {
        st_put(out, "By the log's own verdict, the run fails: ");
        st_put_printable(out, st_slice_of(result->sides[ST_DUT].facts->verdict));
        st_put_char(out, '\n');
    }
}

static void put_finding(struct st_buffer *out, const char *before, uint64_t count, const char *noun,
                        const char *after)
{
    if (count) {
        st_put(out, before);
        st_put_counted(out, count, noun);
        st_put(out, after);
    }
}

/* Where the model has not been a check on the log. */
static void put_findings(struct st_buffer *out, const struct st_model_findings *findings)
{
    put_finding(out, "The model took ", findings->learned, "result",
                " from the log: of devices, counters, and state that it had not seen.\n");
    put_finding(out, "Neither the log nor the model has ", findings->unknown, "result",
                ", so what depends on those is not checked.\n");
    put_finding(out, "It lacks the bits of ", findings->unknown_instructions, "instruction", ".\n");
    put_finding(out, "The DUT ran ", findings->old_instructions, "instruction",
                " that it had overwritten, as it may until fence.i.\n");
    put_finding(out, "It followed ", findings->interrupts, "interrupt", ".\n");
    put_finding(out, "It followed ", findings->untold_traps, "trap",
                " whose cause the log does not give.\n");
    if (findings->guessed_loads) {
        put_finding(out, "It took a device for the source of ", findings->guessed_loads, "load",
                    "");
        st_put_format(out, ", first at 0x%" PRIx64 ".\n", findings->guessed_address);
    }
    if (findings->refused_extensions) {
        st_put(out, "The DUT traps on ");
        st_put_extensions(out, findings->refused_extensions);
        st_put(out, ", as if it lacked that. With --isa, it must not.\n");
    }
}

/* What "the same" does not cover. */
static void put_limits(struct st_buffer *out, const struct st_diff_result *result)
{
    if (result->unchecked_fields) {
        st_put(out,
               result->is_against_model ? "Not checked: " : "In both logs, but not compared: ");
        put_fields(out, result->unchecked_fields, result->fields);
        st_put(out, ".\n");
    }
    for (unsigned side = 0; side < 2; side++) {
        if (result->sides[side].own_fields) {
            st_put_format(out, "Only in the %s's log: ", side_names[side]);
            put_fields(out, result->sides[side].own_fields, result->fields);
            st_put(out, ".\n");
        }
    }
    for (unsigned side = 0; side < 2; side++) {
        if (is_cut(result, side)) {
            st_put_format(out, "The %s's log is cut, and its run may have gone on.\n",
                          side_names[side]);
        }
    }
}

void st_put_diff_text(struct st_buffer *out, const struct st_diff_result *result,
                      struct st_trace_program *program)
{
    if (result->difference.kind != ST_SAME) {
        put_difference(out, result, program);
        st_put(out, result->ring.bytes.count ? "\n" : "");
        st_put_bytes(out, result->ring.bytes.items, result->ring.bytes.count);
        st_put(out, "\nBefore that, ");
    } else if (result->sides[ST_DUT].goes_on || result->sides[ST_REF].goes_on) {
        st_put_format(out, "The %s's log ends early. Up to there, ",
                      side_names[result->sides[ST_DUT].goes_on ? ST_REF : ST_DUT]);
    } else if (result->is_against_model) {
        st_put(out, "The log agrees with the model: ");
    } else if (is_cut(result, ST_DUT) || is_cut(result, ST_REF)) {
        st_put(out, "The logs are the same as far as they go: ");
    } else {
        st_put(out, "The logs are the same: ");
    }

    st_put_counted(out, result->compared, "instruction");
    st_put(out, result->compared == 1 ? " agrees in pc" : " agree in pc");
    st_put(out, !result->fields ? "" : result->fields & (result->fields - 1) ? ", " : " and ");
    put_fields(out, result->fields, 0);
    st_put(out, ".\n");
    put_side(out, result, ST_DUT);
    put_side(out, result, ST_REF);
    if (result->difference.kind == ST_SAME) {
        put_ending(out, result);
        put_limits(out, result);
    }
    if (result->is_against_model) {
        put_findings(out, &result->findings);
    } else if (result->excused) {
        st_put(out, "Values from a device, a counter or a boot ROM differ in ");
        st_put_counted(out, result->excused, "instruction");
        st_put(out, ".\n");
    }
}

static void json_difference(struct st_json *json, const struct st_diff_result *result,
                            struct st_trace_program *program)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    st_json_number(json, "index", result->sides[ST_DUT].index);
    st_json_address(json, "pc", result->pc);
    put_field(&text, &result->difference);
    st_json_take(json, "field", &text);
    for (unsigned side = 0; side < 2; side++) {
        if (result->difference.is_absent[side]) {
            st_json_null(json, side_keys[side]);
        } else {
            put_number(&text, result, side, 1);
            st_json_take(json, side_keys[side], &text);
        }
    }
    st_json_number(json, "ref_index", result->sides[ST_REF].index);
    if (result->compared) {
        st_json_address(json, "previous_pc", result->previous_pc);
    }

    struct symtrail_result found = st_trace_lookup(program, result->owner, result->pc);
    st_json_function(json, st_frame_function(&found.frame),
                     found.reason == SYMTRAIL_MODULE_MISMATCHED);
    st_json_text(json, "file", st_frame_file(&found.frame));
    st_json_number(json, "line", found.frame.line);
}

static void json_limits(struct st_json *json, const struct st_diff_result *result)
{
    json_field_array(json, "not_compared", result->unchecked_fields);
    json_field_array(json, "only_in_dut", result->sides[ST_DUT].own_fields);
    json_field_array(json, "only_in_ref", result->sides[ST_REF].own_fields);
    st_json_array(json, "cut");
    for (unsigned side = 0; side < 2; side++) {
        if (is_cut(result, side)) {
            st_json_string(json, NULL, side_keys[side]);
        }
    }
    st_json_end_array(json);
}

static void json_findings(struct st_json *json, const struct st_model_findings *findings)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer name = {0};
    st_json_object(json, "model");
    st_json_number(json, "results_from_log", findings->learned);
    st_json_number(json, "unknown_results", findings->unknown);
    st_json_number(json, "unknown_instructions", findings->unknown_instructions);
    st_json_number(json, "interrupts", findings->interrupts);
    st_json_number(json, "unexplained_traps", findings->untold_traps);
    st_json_array(json, "missing_extensions");
    for (uint32_t rest = findings->refused_extensions; rest; rest &= rest - 1) {
        st_put_extensions(&name, rest & (0 - rest));
        st_json_take(json, NULL, &name);
    }
    st_json_end_array(json);
    st_json_end_object(json);
}

void st_put_diff_json(struct st_buffer *out, const struct st_diff_result *result,
                      struct st_trace_program *program)
{
    const struct st_diff_side_result *dut = &result->sides[ST_DUT];
    const struct st_diff_side_result *ref = &result->sides[ST_REF];
    bool is_same = result->difference.kind == ST_SAME;
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_bool(&json, "same", is_same);
    st_json_number(&json, "compared", result->compared);
    if (!is_same) {
        json_difference(&json, result, program);
    }

    st_json_array(&json, "fields");
    st_json_string(&json, NULL, "pc");
    json_fields(&json, result->fields);
    st_json_end_array(&json);
    if (is_same) {
        json_limits(&json, result);
    }
    st_json_string(&json, "ended_early", dut->goes_on ? "ref" : ref->goes_on ? "dut" : NULL);
    st_json_string(&json, "ended_at", is_same ? ending_keys[result->ending] : NULL);
    if (is_same && result->ending == ST_ENDS_AT_TOHOST) {
        st_json_number(&json, "exit_code", result->tohost >> 1);
    }
    st_json_number(&json, "excused", result->excused);
    if (result->is_against_model) {
        json_findings(&json, &result->findings);
    }

    st_json_object(&json, "skipped");
    st_json_number(&json, "dut", dut->before_start + dut->only_here);
    st_json_number(&json, "ref", ref->before_start + ref->only_here);
    st_json_end_object(&json);
    st_json_end_object(&json);
    st_json_end_line(&json);
}
