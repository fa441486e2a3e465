#include "unwind/derive.h"

#define ENTRY_REACH (8 * ST_KIB) /* how far before a lookup pc its function's entry is sought */
#define MAX_CANDIDATES 512
#define MAX_ENTRIES_TRIED 6
#define PROLOGUE_REACH 32 /* instructions before a function moves the stack pointer */
#define SYNC_DISTANCE 48
#define START_CODE_SIZE 128

struct derivation {
    struct st_code_reader *code;
    const struct st_code_query *query;
    bool has_return;
    struct st_flow_result to_return; /* the way from the pc to a return */
    struct st_row row_by_return;
};

static struct st_flow_request request_for(const struct st_code_query *query, enum st_flow_goal goal,
                                          uint64_t start)
{
    return (struct st_flow_request){
        .goal = goal,
        .start = start | query->mode,
        .lookup_pc = query->lookup_pc,
        .follows_call = goal == ST_TO_RETURN && query->lookup_pc != query->pc,
        .function = query->function,
        .function_size = query->function_size,
    };
}

static bool make_root(struct st_row *row)
{
    *row = (struct st_row){
        .kind = ST_ROW_OF_CODE, .cfa = {ST_RULE_UNDEFINED}, .return_address = {ST_RULE_UNDEFINED}};
    return true;
}

/* The start code of a program, or `clone`, which passes its function's result to `exit`. */
static bool is_root(struct derivation *self)
{
    const struct st_code_query *query = self->query;
    struct st_code_reader *code = self->code;
    if (self->to_return.ends_thread && query->lookup_pc != query->pc) {
        return !st_flow_call_before(code, query->pc | query->mode).is_direct;
    }

    struct st_flow_result found;
    struct st_flow_request request = {ST_TO_LOOKUP_PC, query->entry_point | query->mode,
                                      query->lookup_pc};
    return query->entry_point && !self->has_return &&
           query->lookup_pc - query->entry_point < START_CODE_SIZE &&
           (query->function == query->entry_point || !query->function_size) &&
           st_flow_search(code, &request, &found);
}

static bool contradicts(const struct st_rule *a, const struct st_rule *b)
{
    return a->kind == ST_RULE_AT_OFFSET && b->kind == ST_RULE_AT_OFFSET &&
           (a->number == b->number) != (a->operand == b->operand);
}

/* Whether the way to a return fits a state that the way from an entry has reached. */
static bool agrees(const struct derivation *self, const struct st_frame_state *state)
{
    const struct st_row *theirs = &self->row_by_return;
    struct st_row ours;
    int32_t distance;
    if (!self->has_return || theirs->cfa.kind != ST_RULE_IS_REGISTER ||
        !st_frame_state_find_cfa(state, theirs->cfa.source, &distance) ||
        distance != theirs->cfa.operand || !st_row_at_end(state, &ours)) {
        return false;
    }
    for (unsigned i = 0; i < ours.rule_count; i++) {
        for (unsigned j = 0; j < theirs->rule_count; j++) {
            if (contradicts(&ours.rules[i], &theirs->rules[j])) {
                return false;
            }
        }
    }
    return !contradicts(&ours.return_address, &theirs->return_address);
}

static bool row_from_entry(const struct derivation *self, const struct st_flow_result *found,
                           struct st_row *row)
{
    const struct st_arch *arch = self->code->arch;
    if (!st_row_at_end(&found->state, row)) {
        return false;
    }

    /* Without a record, only the epilogue shows a frame pointer. Another path may have moved sp. */
    const struct st_rule *cfa = &self->row_by_return.cfa;
    if (!arch->has_frame_records && self->has_return && cfa->source != arch->sp &&
        agrees(self, &found->state)) {
        row->cfa = *cfa;
    }
    return !(self->to_return.moves_sp_in_loop && row->cfa.source == arch->sp);
}

enum verdict {
    UNREACHED,
    DOUBTFUL,
    CONFIRMED,
};

/* The way through a switch is not followed, but its cases begin with the frame that it has. */
static enum verdict try_entry(struct derivation *self, uint64_t entry, struct st_row *row)
{
    struct st_flow_result found;
    struct st_flow_request request = request_for(self->query, ST_TO_LOOKUP_PC, entry);
    if (!st_flow_search(self->code, &request, &found)) {
        *row = self->row_by_return;
        return found.has_switch && agrees(self, &found.at_switch) ? CONFIRMED : UNREACHED;
    }
    bool is_sure = !found.is_doubtful && self->query->function_size > 0;
    return (is_sure || agrees(self, &found.state)) && row_from_entry(self, &found, row) ? CONFIRMED
                                                                                        : DOUBTFUL;
}

static bool prove_from_entry(struct derivation *self, uint64_t entry, bool proves_calls,
                             struct st_row *row)
{
    struct st_flow_result found;
    struct st_flow_request request = request_for(self->query, ST_TO_LOOKUP_PC, entry);
    request.proves_calls = proves_calls;
    return st_flow_search(self->code, &request, &found) && row_from_entry(self, &found, row);
}

static bool prove_to_return(struct derivation *self, struct st_row *row)
{
    struct st_flow_result found;
    struct st_flow_request request = request_for(self->query, ST_TO_RETURN, self->query->pc);
    request.proves_calls = true;
    return st_flow_search(self->code, &request, &found) && st_row_at_start(&found.state, row);
}

/* Where control does not arrive from the instruction before, or may not, and a frame is made. */
struct entry_candidates {
    unsigned count;
    uint64_t addresses[MAX_CANDIDATES]; /* a ring */
};

static bool lowers_sp(const struct st_arch *arch, const struct st_effects *effects)
{
    for (const struct st_effect *effect = effects->items; effect < effects->items + effects->count;
         effect++) {
        if (effect->rd == arch->sp && (effect->immediate < 0 || effect->action == ST_DO_SUBTRACT)) {
            return true;
        }
    }
    return false;
}

/* x86 code that is decoded from a wrong byte falls into step within a few instructions. */
static void list_candidates(struct st_code_reader *code, const struct st_code_query *query,
                            struct entry_candidates *out)
{
    uint64_t lookup_pc = query->lookup_pc;
    unsigned alignment = code->arch->instruction_alignment;
    uint64_t reach = st_min(lookup_pc, ENTRY_REACH);
    uint8_t byte;
    while (reach > 0 && !code->read(code->context, lookup_pc - reach, &byte, 1)) {
        reach /= 2;
    }

    uint64_t block = (lookup_pc - reach) / alignment * alignment;
    uint64_t first_trusted = block + (alignment == 1 ? SYNC_DISTANCE : 1);
    unsigned length = 0;
    struct st_effects effects;
    out->count = 0;
    for (uint64_t pc = block, next;
         (pc <= lookup_pc || (block <= lookup_pc && length < PROLOGUE_REACH)) && code->budget > 0;
         pc = next) {
        bool is_valid = st_read_effects(code, pc | query->mode, &effects);
        next = pc + (is_valid ? effects.size : alignment);
        if (!is_valid || effects.control >= ST_CONTROL_CALL ||
            (effects.control == ST_CONTROL_PADDING && pc == block)) {
            block = next;
            length = 0;
        } else if (length++ < PROLOGUE_REACH && block >= first_trusted &&
                   lowers_sp(code->arch, &effects)) {
            out->addresses[out->count++ % MAX_CANDIDATES] =
                code->arch->has_literal_pools ? pc : block;
            length = PROLOGUE_REACH;
        }
    }
}

/* Tries the entries before the lookup pc, the nearest first. *nearest is the first that leads to
 * it. */
static bool seek_entry(struct derivation *self, uint64_t *nearest, struct st_row *row)
{
    struct entry_candidates candidates;
    list_candidates(self->code, self->query, &candidates);

    unsigned tried = 0;
    for (unsigned back = 1;
         back <= st_min(candidates.count, MAX_CANDIDATES) && tried < MAX_ENTRIES_TRIED; back++) {
        uint64_t entry = candidates.addresses[(candidates.count - back) % MAX_CANDIDATES];
        if (!st_flow_is_entry(self->code, entry | self->query->mode)) {
            continue;
        }
        tried++;
        enum verdict verdict = try_entry(self, entry, row);
        if (verdict != UNREACHED) {
            *nearest = entry;
            return verdict == CONFIRMED;
        }
    }
    return false;
}

static bool derive(struct derivation *self, struct st_row *row)
{
    const struct st_code_query *query = self->query;
    bool is_bounded = query->function_size > 0;
    uint64_t entry = query->is_fragment ? 0 : query->function;
    enum verdict verdict = entry ? try_entry(self, entry, row) : UNREACHED;
    if (verdict == CONFIRMED) {
        return true;
    }

    /* Only a function's own epilogue loads the CFA by the frame pointer that it has now. */
    *row = self->row_by_return;
    bool is_sure = !self->to_return.is_doubtful || row->cfa.kind == ST_RULE_AT_REGISTER;
    if ((self->has_return && is_sure) || prove_to_return(self, row)) {
        return true;
    }
    if (verdict == UNREACHED) {
        entry = 0;
        if (!is_bounded && query->seeks_entry && seek_entry(self, &entry, row)) {
            return true;
        }
    }

    /* One way alone is left, or the two disagree. */
    if (entry && self->has_return && entry != query->function) {
        return false;
    }
    if (entry) {
        return prove_from_entry(self, entry, true, row) ||
               (is_bounded && !self->has_return && prove_from_entry(self, entry, false, row));
    }
    *row = self->row_by_return;
    return self->has_return && !query->is_fragment && !self->to_return.is_doubtful_beyond;
}

bool st_derive_row(struct st_code_reader *code, const struct st_code_query *query,
                   struct st_row *row)
{
    struct derivation self = {code, query};
    struct st_flow_request request = request_for(query, ST_TO_RETURN, query->pc);
    self.has_return = st_flow_search(code, &request, &self.to_return) &&
                      st_row_at_start(&self.to_return.state, &self.row_by_return);
    if (is_root(&self)) {
        return make_root(row);
    }
    if (!derive(&self, row)) {
        return false;
    }
    row->may_start_thread = self.to_return.starts_thread;
    return true;
}
