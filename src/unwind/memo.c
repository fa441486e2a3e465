#include "unwind/memo.h"

#include "unwind/walk.h"

/* How far one walk has got in the memo. */
struct memo_search {
    size_t ahead;    /* how many known frames do not lie below the walk's */
    size_t verified; /* from so many, the steps to the root are seen to be the same */
    bool has_difference;
    uint64_t sp;
};

void st_walk_memo_free(struct st_walk_memo *memo)
{
    st_vec_free(&memo->known);
    st_vec_free(&memo->fresh);
}

void st_walk_memo_clear(struct st_walk_memo *memo)
{
    memo->known.count = 0;
}

ST_INLINE bool holds(const struct st_walk *walk, uint64_t slot, uint64_t expected)
{
    uint64_t word;
    return st_walk_read_word(walk, slot, &word) == ST_MEMORY_READ && word == expected;
}

/* It goes inward from the root, so that a walk looks at no word twice. */
static bool leads_to_root(const struct st_walk *walk, const struct st_memo_frame *known,
                          struct memo_search *search)
{
    size_t next = search->verified;
    while (!search->has_difference && next < search->ahead) {
        const struct st_memo_frame *frame = &known[next];
        search->has_difference = !holds(walk, frame->return_slot, frame->return_word) ||
                                 (frame->fp_slot && !holds(walk, frame->fp_slot, frame[-1].fp));
        next += !search->has_difference;
    }
    search->verified = next;
    return next >= search->ahead;
}

/* Whether the walk's frame is the last of the first `ahead` known ones, and so are its callers. */
static bool meets(const struct st_walk *walk, const struct st_walk_memo *memo,
                  struct memo_search *search)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    const struct st_memo_frame *known = memo->known.items;
    uint64_t sp = registers->values[arch->sp];
    if (walk->frame.is_interrupted || !st_register_is_known(registers, arch->sp)) {
        return false;
    }

    search->ahead = sp < search->sp ? memo->known.count : search->ahead; /* it is another stack */
    search->sp = sp;
    while (search->ahead > 0 && known[search->ahead - 1].sp < sp) {
        search->ahead--;
    }
    const struct st_memo_frame *frame = search->ahead ? &known[search->ahead - 1] : NULL;
    return frame && frame->sp == sp && frame->lookup_pc == st_frame_lookup_pc(&walk->frame) &&
           (!frame->needs_fp || (st_register_is_known(registers, arch->fp) &&
                                 registers->values[arch->fp] == frame->fp)) &&
           leads_to_root(walk, known, search);
}

/* Notes what the step from the walk's frame will read. */
static void describe(const struct st_walk *walk, struct st_memo_frame *out)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_frame *frame = &walk->frame;
    const struct st_row *row = walk->row;
    *out = (struct st_memo_frame){
        .lookup_pc = st_frame_lookup_pc(frame),
        .sp = frame->registers.values[arch->sp],
        .fp = frame->registers.values[arch->fp],
    };
    if (!row || row == &walk->derived_row || row->kind > ST_ROW_OF_GO || frame->is_interrupted ||
        frame->is_signal_return || !st_register_is_known(&frame->registers, arch->sp)) {
        return;
    }
    if (row->return_address.kind == ST_RULE_UNDEFINED) {
        out->is_plain = true;
        return;
    }

    out->needs_fp = row->cfa.source == arch->fp;
    out->return_slot = frame->cfa + (uint64_t)row->return_address.operand;
    out->is_plain = row->cfa.kind == ST_RULE_IS_REGISTER &&
                    (out->needs_fp || row->cfa.source == arch->sp) &&
                    row->return_address.kind == ST_RULE_AT_OFFSET &&
                    st_walk_read_word(walk, out->return_slot, &out->return_word) == ST_MEMORY_READ;
    for (const struct st_rule *rule = row->rules; rule < row->rules + row->rule_count; rule++) {
        if (rule->number == arch->fp) {
            out->fp_slot = frame->cfa + (uint64_t)rule->operand;
            out->is_plain &= rule->kind == ST_RULE_AT_OFFSET;
        }
        out->is_plain &= rule->number != arch->sp;
    }
}

/* Keeps so many known frames, and puts the fresh ones on them as far as each is plain. */
static bool remember(struct st_walk_memo *memo, size_t kept)
{
    memo->known.count = kept;
    if (!st_vec_reserve(&memo->known, memo->fresh.count)) {
        return false;
    }
    for (size_t i = memo->fresh.count; i-- > 0 && memo->fresh.items[i].is_plain;) {
        struct st_memo_frame frame = memo->fresh.items[i];
        bool caller_needs_fp = memo->known.count > 0 && st_vec_last(&memo->known)->needs_fp;
        frame.needs_fp |= caller_needs_fp && !frame.fp_slot;
        frame.fp_slot = caller_needs_fp ? frame.fp_slot : 0;
        memo->known.items[memo->known.count++] = frame;
    }
    return true;
}

static bool append_known(const struct st_walk_memo *memo, size_t count, st_u64s *pcs)
{
    if (!st_vec_reserve(pcs, count)) {
        return false;
    }
    uint64_t *to = pcs->items + pcs->count;
    pcs->count += count;
    while (count-- > 0) {
        *to++ = memo->known.items[count].lookup_pc;
    }
    return true;
}

static bool walk_with_memo(struct st_walk *walk, struct st_walk_memo *memo, st_u64s *pcs,
                           struct st_frame *last)
{
    struct memo_search search = {.ahead = memo->known.count, .verified = 1};
    memo->fresh.count = 0;
    while (st_walk_next(walk)) {
        enum st_unwind_method method = walk->frame.found_by;
        if (memo->fresh.count > 0 && method != ST_BY_RULES && method != ST_BY_CODE) {
            st_vec_last(&memo->fresh)->is_plain = false;
        }
        if (meets(walk, memo, &search)) {
            st_walk_stop(walk, ST_STOP_OUTERMOST, 0);
            return append_known(memo, search.ahead, pcs) && remember(memo, search.ahead);
        }

        *last = walk->frame;
        if (!st_vec_reserve(&memo->fresh, 1) || !st_vec_push(pcs, st_frame_lookup_pc(last))) {
            return false;
        }
        describe(walk, &memo->fresh.items[memo->fresh.count++]);
    }
    return walk->stop.reason != ST_STOP_OUTERMOST || remember(memo, 0);
}

bool st_walk_to_end(struct st_walk *walk, struct st_walk_memo *memo, st_u64s *pcs,
                    struct st_frame *last)
{
    if (memo) {
        return walk_with_memo(walk, memo, pcs, last);
    }
    bool ok = true;
    while (ok && st_walk_next(walk)) {
        *last = walk->frame;
        ok = st_vec_push(pcs, st_frame_lookup_pc(last));
    }
    return ok;
}
