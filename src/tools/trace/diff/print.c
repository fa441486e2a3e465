#include "tools/trace/diff/print.h"

#include <inttypes.h>

#include "arch/riscv/registers.h"
#include "io/escape.h"
#include "tools/trace/lib/program/program.h"

static const char *const side_keys[] = {"dut", "ref"};
static const char *const side_names[] = {"DUT", "reference"};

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
    if (reg < ST_FIRST_CSR) {
        st_put(out, st_rv_register_name(reg));
    } else if (st_is_csr(reg)) {
        st_rv_put_csr(out, reg - ST_FIRST_CSR);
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

static void put_json_fields(struct st_buffer *out, unsigned fields, const char *separator)
{
    for (unsigned i = 0; i < ST_COUNT(field_names); i++) {
        if (fields >> i & 1) {
            st_put_format(out, "%s\"%s\"", separator, field_names[i]);
            separator = ",";
        }
    }
}

/* " in smooth at average.c:31", or as much of it as is known. */
static void put_place(struct st_buffer *out, const struct st_diff_result *result,
                      struct st_trace_program *program, uint64_t pc)
{
    struct symtrail_result found = st_trace_lookup(program, result->origin, pc);
    if (found.frame.function) {
        st_put(out, " in ");
        st_put_untyped(out, found.frame.function);
    } else if (found.reason == SYMTRAIL_MODULE_MISMATCHED) {
        st_put_char(out, ' ');
        st_put_mismatch(out, found.module);
    }
    if (found.frame.file && found.frame.line) {
        st_put(out, " at ");
        st_put_untyped(out, found.frame.file);
        st_put_format(out, ":%u", found.frame.line);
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
        }

        const struct st_trap *trap = &result->sides[side].trap;
        if (result->sides[side].has_trap) {
            const char *name =
                trap->has_cause ? st_rv_cause_name(trap->cause, trap->is_interrupt) : NULL;
            st_put(out, trap->is_interrupt ? ", after an interrupt" : ", after an exception");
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
    if (kind == ST_DIFFERENT_PC && result->follows_outside) {
        st_put(out, "That choice depends on a device or a counter, so both may be right.\n");
    }
}

static void put_side(struct st_buffer *out, const struct st_diff_result *result, unsigned side)
{
    const struct st_diff_side_result *own = &result->sides[side];
    st_put_format(out, "  %-10s ", side_names[side]);
    st_put_printable(out, st_slice_of(own->facts->name));
    st_put_format(out, " (%s)", own->facts->format);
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

static bool is_cut(const struct st_diff_side_result *side)
{
    return !side->goes_on &&
           (side->facts->is_cut || side->facts->stated_count > side->facts->count);
}

/* What "the same" does not cover. */
static void put_limits(struct st_buffer *out, const struct st_diff_result *result)
{
    if (result->unchecked_fields) {
        st_put(out, "In both logs, but not compared: ");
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
        if (is_cut(&result->sides[side])) {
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
    } else if (is_cut(&result->sides[ST_DUT]) || is_cut(&result->sides[ST_REF])) {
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
        put_limits(out, result);
    }
    if (result->excused) {
        st_put(out, "Values from a device, a counter or a boot ROM differ in ");
        st_put_counted(out, result->excused, "instruction");
        st_put(out, ".\n");
    }
}

static void put_json_difference(struct st_buffer *out, const struct st_diff_result *result,
                                struct st_trace_program *program)
{
    const struct st_difference *difference = &result->difference;
    st_put_format(out, ",\"index\":%" PRIu64 ",\"pc\":\"0x%" PRIx64 "\",\"field\":\"",
                  result->sides[ST_DUT].index, result->pc);
    put_field(out, difference);
    st_put_char(out, '"');
    for (unsigned side = 0; side < 2; side++) {
        st_put_format(out, ",\"%s\":", side_keys[side]);
        if (difference->is_absent[side]) {
            st_put(out, "null");
        } else {
            st_put_char(out, '"');
            put_number(out, result, side, 1);
            st_put_char(out, '"');
        }
    }
    st_put_format(out, ",\"ref_index\":%" PRIu64, result->sides[ST_REF].index);
    if (result->compared) {
        st_put_format(out, ",\"previous_pc\":\"0x%" PRIx64 "\"", result->previous_pc);
    }

    struct symtrail_result found = st_trace_lookup(program, result->origin, result->pc);
    st_put(out, ",\"function\":");
    st_put_json_untyped(out, found.frame.function);
    st_put(out, found.reason == SYMTRAIL_MODULE_MISMATCHED ? ST_JSON_MISMATCH : "");
    st_put(out, ",\"file\":");
    st_put_json_untyped(out, found.frame.file);
    st_put_format(out, ",\"line\":%u", found.frame.line);
}

/* It closes one list, and leaves another open. */
static void put_json_limits(struct st_buffer *out, const struct st_diff_result *result)
{
    st_put(out, "],\"not_compared\":[");
    put_json_fields(out, result->unchecked_fields, "");
    for (unsigned side = 0; side < 2; side++) {
        st_put_format(out, "],\"only_in_%s\":[", side_keys[side]);
        put_json_fields(out, result->sides[side].own_fields, "");
    }
    st_put(out, "],\"cut\":[");
    const char *separator = "";
    for (unsigned side = 0; side < 2; side++) {
        if (is_cut(&result->sides[side])) {
            st_put_format(out, "%s\"%s\"", separator, side_keys[side]);
            separator = ",";
        }
    }
}

void st_put_diff_json(struct st_buffer *out, const struct st_diff_result *result,
                      struct st_trace_program *program)
{
    const struct st_diff_side_result *dut = &result->sides[ST_DUT];
    const struct st_diff_side_result *ref = &result->sides[ST_REF];
    bool is_same = result->difference.kind == ST_SAME;
    st_put_format(out, "{\"same\":%s,\"compared\":%" PRIu64, is_same ? "true" : "false",
                  result->compared);
    if (!is_same) {
        put_json_difference(out, result, program);
    }

    st_put(out, ",\"fields\":[\"pc\"");
    put_json_fields(out, result->fields, ",");
    if (is_same) {
        put_json_limits(out, result);
    }
    st_put_format(out,
                  "],\"ended_early\":%s,\"excused\":%" PRIu64 ",\"skipped\":{\"dut\":%" PRIu64
                  ",\"ref\":%" PRIu64 "}}\n",
                  dut->goes_on   ? "\"ref\""
                  : ref->goes_on ? "\"dut\""
                                 : "null",
                  result->excused, dut->before_start + dut->only_here,
                  ref->before_start + ref->only_here);
}
