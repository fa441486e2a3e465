/* Which instructions a `Trace` line stands for. */
#include "arch/riscv/decode.h"
#include "tools/trace/lib/program/program.h"
#include "tools/trace/logs/qemu.h"

#define HAS_YET_TO_RUN (1ULL << 32)
#define MAY_END_SOONER (1ULL << 32)
#define PAGE_SIZE 4096
#define LONG_BLOCK 64 /* from here on, a translation may fill QEMU's buffer */

static void end_listing(struct st_log *log, struct st_qemu_code *code)
{
    if (code->count == 0) {
        return;
    }
    uint32_t block = st_must_add_block(&code->listed, code->pc, code->bits, code->count);
    uint32_t before = (uint32_t)st_map_get(&code->by_pc, code->pc);
    if (before && before != block + 1) {
        st_repeats_forget(&log->repeats); /* a known line may now stand for other code */
    }
    st_must(st_map_put(&code->by_pc, code->pc, HAS_YET_TO_RUN + block + 1));
    code->count = 0;
}

bool st_qemu_read_listing(struct st_log *log, struct st_qemu_code *code, struct st_slice line)
{
    if (st_slice_starts(line, "IN:") || st_slice_starts(line, "----------------")) {
        end_listing(log, code);
        return true;
    }

    uint64_t pc;
    uint64_t bits;
    if (!st_slice_starts(line, "0") || !st_log_hex(&line, &pc) || !st_scan_literal(&line, ":")) {
        bool has_privilege = st_slice_starts(line, "Priv: ");
        log->facts->unread_fields |= has_privilege ? ST_FIELD_PRIVILEGE : 0;
        return has_privilege;
    }
    size_t digits = st_log_hex(&line, &bits);
    if ((digits != 4 && digits != 8) || line.length == 0) {
        return false;
    }

    if (code->count == ST_QEMU_LONGEST_BLOCK || pc != code->next_pc) {
        end_listing(log, code);
    }
    code->pc = code->count == 0 ? pc : code->pc;
    code->bits[code->count++] = (uint32_t)bits;
    code->next_pc = pc + st_rv_size((uint32_t)bits);
    return true;
}

/* Several translations can have one pc, in different address spaces. */
static uint32_t find_listed(struct st_log *log, struct st_qemu_code *code,
                            const struct st_qemu_block *block)
{
    uint64_t latest = st_map_get(&code->by_pc, block->pc);
    uint32_t own = (uint32_t)st_map_get(&code->by_host, block->host);
    if (latest & HAS_YET_TO_RUN) {
        if (own && own != (uint32_t)latest) {
            st_repeats_forget(&log->repeats);
        }
        st_must(st_map_put(&code->by_pc, block->pc, (uint32_t)latest));
        st_must(st_map_put(&code->by_host, block->host, (uint32_t)latest));
    } else if (latest) {
        latest = own && st_block_first(&code->listed, own - 1)->pc == block->pc ? own : latest;
    }
    return (uint32_t)latest - 1;
}

/* QEMU ends a block after what may change its flags, and before what may reach the next page. */
static bool is_usual_end(uint32_t bits, uint64_t next_pc)
{
    unsigned opcode = st_rv_major(bits);
    bool is_system = opcode == ST_RV_MAJOR_SYSTEM || opcode == ST_RV_MAJOR_MISC_MEM;
    bool is_vector = opcode == ST_RV_MAJOR_VECTOR || opcode == ST_RV_MAJOR_LOAD_FP;
    return is_system || is_vector || (next_pc + 2) % PAGE_SIZE <= 4;
}

/* The program's instructions from `pc` up to the first that ends every block; as in `walks`. */
static uint64_t walk(struct st_log *log, struct st_qemu_code *code, uint64_t start)
{
    uint32_t first;
    if (st_trace_program_refusals(log->options->program) &&
        !st_trace_bits_at(log->options->program, start, &first)) {
        return 0; /* an earlier walk may have been in a file that is now refused */
    }
    uint64_t found = st_map_get(&code->walks, start);
    uint32_t count = 0;
    bool may_end_sooner = false;
    uint64_t pc = start;
    for (bool goes_on = !found; goes_on && count < ST_QEMU_LONGEST_BLOCK; count++) {
        if (!st_trace_bits_at(log->options->program, pc, &code->bits[count])) {
            break;
        }
        struct st_rv_instruction op = st_rv_decode(code->bits[count], log->facts->xlen);
        goes_on = op.flow == ST_RV_NEXT && op.full != ST_RV_BITS_WFI;
        pc += op.size;
        may_end_sooner |= goes_on && (!op.name || count >= LONG_BLOCK || is_usual_end(op.full, pc));
    }
    if (count == 0) {
        return found;
    }

    uint32_t block = st_must_add_block(&code->walked, start, code->bits, count);
    found = block + 1ULL + (may_end_sooner ? MAY_END_SOONER : 0);
    st_must(st_map_put(&code->walks, start, found));
    return found;
}

static void run_steps(struct st_log *log, const struct st_qemu_block *block,
                      const struct st_code *code, uint32_t number, uint8_t flags)
{
    const struct st_step *steps = st_block_first(code, number);
    uint32_t count = (uint32_t)st_min(code->blocks.items[number].count, block->most);
    for (uint32_t i = 0; i < count; i++) {
        st_log_ran(log, block->hart, steps[i].pc, steps[i].bits,
                   i > 0 ? flags | ST_LOG_CONTINUES : flags);
    }
}

bool st_qemu_run_block(struct st_log *log, struct st_qemu_code *code,
                       const struct st_qemu_block *block)
{
    end_listing(log, code);
    uint32_t number = find_listed(log, code, block);
    if (number != ST_NO_BLOCK) {
        log->facts->lacks_bits = false;
        run_steps(log, block, &code->listed, number, 0);
        return true;
    }

    log->facts->has_unknown_bits = true;
    uint32_t bits = 0;
    if (block->most == 1) {
        st_trace_bits_at(log->options->program, block->pc, &bits);
        st_log_ran(log, block->hart, block->pc, bits, 0);
        return true;
    }

    uint64_t found = walk(log, code, block->pc);
    if (found) {
        uint8_t flags = found & MAY_END_SOONER ? ST_LOG_MAY_END_SOONER : 0;
        run_steps(log, block, &code->walked, (uint32_t)found - 1, flags);
        return !flags;
    }
    code->first_unknown = code->has_unknown ? code->first_unknown : block->pc;
    code->has_unknown = true;
    st_log_ran(log, block->hart, block->pc, 0, 0);
    return true;
}

/* The instruction at `pc` in the block that ends with `last`, or NULL. */
static struct st_log_event *find_in_block(struct st_log *log, struct st_log_event *last,
                                          uint64_t pc)
{
    const struct st_log_event *oldest = log->events.list.items + log->events.at;
    struct st_log_event *event = last;
    while (event->value > pc && (event->flags & ST_LOG_CONTINUES) && event > oldest) {
        event--;
    }
    return event->value == pc && event->kind == ST_LOG_RAN ? event : NULL;
}

static void cancel(struct st_log_event *first, const struct st_log_event *last)
{
    for (; first <= last; first++) {
        first->kind = ST_LOG_CANCELLED;
    }
}

bool st_qemu_starts_at(struct st_log *log, uint32_t hart, uint64_t pc)
{
    struct st_log_event *last = st_log_newest(&log->events, hart);
    const struct st_log_event *found = last ? find_in_block(log, last, pc) : NULL;
    return found && !(found->flags & ST_LOG_CONTINUES);
}

bool st_qemu_cut_block(struct st_log *log, uint32_t hart, uint64_t pc, bool keeps_pc)
{
    struct st_log_event *last = st_log_newest(&log->events, hart);
    struct st_log_event *found = last ? find_in_block(log, last, pc) : NULL;
    if (found) {
        cancel(found + keeps_pc, last);
        last->flags &= (uint8_t)~ST_LOG_MAY_END_SOONER;
    }
    return found;
}

void st_qemu_settle_block(struct st_log *log, uint32_t hart, uint64_t pc)
{
    struct st_log_event *last = st_log_newest(&log->events, hart);
    if (!last || last->kind != ST_LOG_RAN || !(last->flags & ST_LOG_MAY_END_SOONER)) {
        return;
    }
    last->flags &= (uint8_t)~ST_LOG_MAY_END_SOONER;
    struct st_log_event *found = pc <= last->value ? find_in_block(log, last, pc) : NULL;
    if (!found || !(found->flags & ST_LOG_CONTINUES)) {
        return;
    }

    /* Either the block ended before `pc`, or it ran whole and its last instruction went back. */
    struct st_rv_instruction op = st_rv_decode(last->number, log->facts->xlen);
    bool goes_back = (op.flow == ST_RV_BRANCH || op.flow == ST_RV_JUMP) &&
                     st_rv_target(&op, last->value, log->facts->xlen) == pc;
    if (!goes_back || (found > log->events.list.items && is_usual_end(found[-1].number, pc))) {
        cancel(found, last);
    }
}

void st_qemu_code_free(struct st_qemu_code *code)
{
    st_code_free(&code->listed);
    st_code_free(&code->walked);
    st_map_free(&code->by_pc);
    st_map_free(&code->by_host);
    st_map_free(&code->walks);
}
