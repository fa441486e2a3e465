#include "tools/trace/logs/other_build.h"

#include <inttypes.h>
#include <stdio.h>

#include "arch/riscv/decode.h"
#include "arch/riscv/encoding.h"
#include "tools/trace/lib/program/validator.h"

/* Whether `bits` cannot go on to `pc`, which is so near that no trap explains it. */
static bool is_impossible_step(uint32_t bits, uint64_t from, uint64_t pc, unsigned xlen)
{
    if (bits == 0 || pc - from - 1 >= 4 ||
        (pc - from == st_rv_size(bits) && st_rv_major(bits) != ST_RV_MAJOR_JAL)) {
        return false;
    }
    struct st_rv_instruction op = st_rv_decode(bits, xlen);
    if (op.flow == ST_RV_JUMP || op.flow == ST_RV_BRANCH) {
        return pc != st_rv_target(&op, from, xlen);
    }
    return op.flow == ST_RV_NEXT && op.name;
}

void st_log_check_step(const struct st_trace_source *source, uint64_t from, uint32_t bits,
                       uint64_t pc)
{
    if (ST_UNLIKELY(is_impossible_step(bits, from, pc, source->facts.xlen)) &&
        source->options.program) {
        char reason[96];
        (void)snprintf(reason, sizeof reason,
                       "its instruction at %#" PRIx64 " cannot go on to %#" PRIx64, from, pc);
        st_validate_impossible_step(source->options.program, from, reason);
    }
}

void st_log_preview(const struct st_trace_source *source, const struct st_log_events *events)
{
    const struct st_trace_facts *facts = &source->facts;
    const struct st_log_event *last = NULL;
    ST_VEC_EACH (event, &events->list) {
        if (event->kind != ST_LOG_RAN) {
            last = event->kind == ST_LOG_TRAP ? NULL : last;
            continue;
        }
        uint64_t pc = st_rv_wrap(event->value, facts->xlen);
        if (event->number || !facts->has_unknown_bits) {
            st_must(st_validate_instruction(source->options.program, pc, event->number,
                                            source->options.may_misfetch));
        }
        if (facts->has_unknown_bits && !facts->has_gaps && last && last->hart == event->hart) {
            st_log_check_step(source, st_rv_wrap(last->value, facts->xlen), last->number, pc);
        }
        last = event;
    }
    st_validate_files(source->options.program, facts->name, source->options.warner);
}

void st_log_drop_refused_bits(struct st_trace_source *source, struct st_log_events *events)
{
    for (size_t i = events->at; i < events->list.count; i++) {
        struct st_log_event *event = &events->list.items[i];
        if (event->kind != ST_LOG_RAN ||
            st_owner_at(source->options.program, (struct st_code_owner){0}, event->value).kind !=
                ST_OWNER_MISMATCHED) {
            continue;
        }
        event->number = 0;
        if (event->flags & ST_LOG_CONTINUES) {
            event->kind = ST_LOG_CANCELLED;
            source->facts.has_gaps = true;
        }
    }
}
