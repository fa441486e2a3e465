/* The execlog plugin: `0, 0x80000010, 0x52283, "lw t0,0(a0)", load, 0x80001000, RAM`. */
#include "tools/trace/logs/qemu.h"

static bool take_instruction(struct st_slice *line, uint32_t *hart, uint64_t *pc, uint64_t *bits)
{
    if (!st_log_hart(line, hart) || !st_scan_literal(line, ",") || !st_log_hex(line, pc) ||
        !st_scan_literal(line, ",") || !st_log_hex(line, bits) || !st_scan_literal(line, ",") ||
        !st_log_word(line, "\"")) {
        return false;
    }
    return st_log_find(line, "\"");
}

bool st_qemu_is_execlog(struct st_slice line)
{
    uint32_t hart;
    uint64_t pc;
    uint64_t bits;
    return take_instruction(&line, &hart, &pc, &bits);
}

static struct st_slice take_field(struct st_slice *line)
{
    return st_slice_trim(st_scan_until(line, ','));
}

/* Only a whole machine's log names what an address belongs to. */
static bool names_device(struct st_slice field)
{
    return field.length > 0 && !st_slice_is(field, "RAM") && !st_slice_is(field, "load") &&
           !st_slice_is(field, "store") && !st_log_find(&field, "->");
}

bool st_qemu_read_execlog(struct st_log *log, struct st_slice line)
{
    uint32_t hart;
    uint64_t pc;
    uint64_t bits;
    if (!take_instruction(&line, &hart, &pc, &bits)) {
        return false;
    }
    st_log_ran(log, hart, pc, (uint32_t)bits, 0);
    log->facts->has_accesses = true;
    log->is_repeatable = line.length == 0;

    while (line.length > 0) {
        struct st_slice field = take_field(&line);
        if (st_slice_is(field, "load") || st_slice_is(field, "store")) {
            struct st_access access = {.op = field.text[0] == 's' ? ST_STORE : ST_LOAD};
            field = take_field(&line);
            if (st_log_hex(&field, &access.address) < (log->lines.lacks_end ? 8U : 1U)) {
                return false;
            }
            struct st_slice rest = line;
            access.is_device = names_device(take_field(&rest));
            st_log_access(log, &access);
        } else if (st_log_find(&field, "->")) {
            log->facts->unread_fields |= ST_FIELD_REGISTERS;
        }
    }
    return true;
}
