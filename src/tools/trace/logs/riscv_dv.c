/*
 * The CSV files of riscv-dv. The header tells the separator and the order of the columns.
 *
 *   pc,instr,gpr,csr,binary,mode,instr_str,operand,pad
 *   80000004,,t1:00000007,,00700313,3,"li      t1, 7",,
 */
#include "arch/riscv/registers.h"
#include "tools/trace/logs/log.h"

#define MOST_COLUMNS 64

enum column {
    PC,
    BINARY,
    GPR,
    CSR,
    MODE,
    COLUMNS
};

struct csv_layout {
    char separator;
    uint8_t places[COLUMNS]; /* counted from 1; 0 if the file has no such column */
    uint8_t last_place;
};

static const struct csv_layout usual_layout = {',', {1, 5, 3, 4, 6}, 6};

/* Takes a field and its separator. A doubled quote stays doubled: no field that we use has one. */
static struct st_slice take_field(struct st_slice *line, char separator)
{
    while (st_scan_literal(line, " ")) {
    }
    if (!st_scan_literal(line, "\"")) {
        return st_slice_trim(st_scan_until(line, separator));
    }
    struct st_slice field = st_scan_until(line, '"');
    while (st_scan_literal(line, "\"")) {
        st_scan_until(line, '"');
    }
    st_scan_until(line, separator);
    return st_slice_trim(field);
}

static bool parse_header(struct st_slice line, struct csv_layout *layout)
{
    static const char *const names[COLUMNS] = {"pc", "binary", "gpr", "csr", "mode"};
    for (const char *separator = ",;\t|"; *separator; separator++) {
        struct csv_layout found = {*separator};
        struct st_slice rest = line;
        for (uint8_t place = 1; rest.length > 0 && place <= MOST_COLUMNS; place++) {
            struct st_slice field = take_field(&rest, *separator);
            for (size_t i = 0; i < COLUMNS; i++) {
                if (st_is_word(field, names[i])) {
                    found.places[i] = found.last_place = place;
                }
            }
        }
        if (found.places[PC] && found.places[BINARY]) {
            *layout = found;
            return true;
        }
    }
    return false;
}

static bool is_own(struct st_slice line)
{
    struct csv_layout layout;
    return parse_header(line, &layout);
}

static size_t read_number(struct st_slice field, uint64_t *value)
{
    size_t digits = st_log_hex(&field, value);
    return field.length == 0 ? digits : 0;
}

/* Spike's converter leaves `c773_mtvec` as it is. */
static int find_csr(struct st_slice name)
{
    struct st_slice rest = name;
    uint64_t number;
    if (st_scan_literal(&rest, "c") && st_scan_decimal(&rest, &number) && number < 4096) {
        return (int)number;
    }
    return st_slice_starts(name, "0x") && read_number(name, &number) && number < 4096
               ? (int)number
               : st_rv_find_csr(name);
}

/* `name:value;name:value`. A CSR whose name we lack is left out. */
static bool read_writes(struct st_log *log, struct st_slice field, bool are_csrs)
{
    while (field.length > 0) {
        struct st_slice text = st_scan_until(&field, ';');
        struct st_slice name = st_slice_trim(st_scan_until(&text, ':'));
        int reg = are_csrs ? find_csr(name) : st_rv_find_register(name);
        uint64_t value;
        text = st_slice_trim(text);
        size_t digits = read_number(text, &value);
        if (!digits || (reg < 0 && !are_csrs)) {
            return false;
        }
        if (!are_csrs && reg < ST_FIRST_FLOAT && (digits == 8 || digits == 16)) {
            st_log_tell_xlen(log, (unsigned)digits * 4, true);
        }
        log->facts->has_wide_floats |= !are_csrs && reg >= ST_FIRST_FLOAT && digits == 16;
        log->facts->unread_fields |= reg < 0 ? ST_FIELD_UNKNOWN_TEXT : 0;
        size_t event = st_log_next_event(log);
        if (reg >= 0) {
            st_log_write(log, (uint32_t)reg + (are_csrs ? ST_FIRST_CSR : 0), value);
        }
        st_log_varies(log, text.text + text.length, digits, 16, event);
    }
    return true;
}

static bool read_row(struct st_log *log, const struct csv_layout *layout, struct st_slice line)
{
    struct st_slice empty = {line.text, 0};
    struct st_slice fields[COLUMNS] = {empty, empty, empty, empty, empty};
    for (uint8_t place = 1; place <= layout->last_place; place++) {
        struct st_slice field = take_field(&line, layout->separator);
        for (size_t i = 0; i < COLUMNS; i++) {
            fields[i] = layout->places[i] == place ? field : fields[i];
        }
    }

    uint64_t pc;
    uint64_t bits;
    size_t digits = read_number(fields[BINARY], &bits);
    if (!read_number(fields[PC], &pc) || !digits || bits > UINT32_MAX ||
        (log->lines.lacks_end && line.length == 0 && digits < 8)) {
        return false;
    }
    log->facts->has_gaps = log->facts->has_writes = true;
    st_log_ran(log, 0, pc, (uint32_t)bits, 0);
    if (!read_writes(log, fields[GPR], false) || !read_writes(log, fields[CSR], true)) {
        return false;
    }

    uint64_t mode; /* a spreadsheet may have given it a fraction */
    bool has_mode = st_scan_decimal(&fields[MODE], &mode) && mode <= 3;
    st_log_privilege(log, 0, has_mode ? (int)mode : -1);
    log->repeats.context = log->privileges[0];
    log->is_repeatable = true;
    return true;
}

static bool is_empty_row(struct st_slice line, char separator)
{
    while (line.length > 0) {
        if (take_field(&line, separator).length > 0) {
            return false;
        }
    }
    return true;
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    struct csv_layout *layout = log->state;
    const struct csv_layout *used = layout->separator ? layout : &usual_layout;
    if (read_row(log, used, line)) {
        return true;
    }
    if (parse_header(line, layout)) {
        st_repeats_forget(&log->repeats);
        return true;
    }
    return is_empty_row(line, used->separator);
}

static const struct st_log_dialect dialect = {
    .title = "riscv-dv",
    .hint = "no row has a pc and a binary",
    .state_size = sizeof(struct csv_layout),
    .is_own = is_own,
    .read = read_line,
};

ST_LOG_FORMAT(st_trace_format_riscv_dv, "riscv-dv", dialect);
