#include "unwind/flow.h"

#define MAX_PATHS 96
#define SEEN_BITS 12
#define SHORT_LOOP 48 /* bytes; those that probe a large frame have four or five instructions */

struct flow_path {
    uint64_t pc;
    uint64_t callee;        /* of the call that it has just passed, or one of those below */
    uint64_t condition_end; /* of the run of conditional instructions that it last entered */
    bool has_branched;
    bool is_doubtful;
    bool is_doubtful_beyond;
    struct st_symbolic sp_at_call; /* at the last one */
    struct st_frame_state state;
};

enum {
    NO_CALLEE,
    IMPORTED_CALLEE, /* through a slot that the linker fills */
    COMPUTED_CALLEE, /* no compiler knows that such a one never returns */
};

struct flow_search {
    struct st_code_reader *code;
    const struct st_flow_request *request;
    struct st_flow_result *result;
    struct flow_path path;
    struct flow_path *other_way; /* of its last branch, or NULL */
    unsigned pending_count;
    uint8_t order[MAX_PATHS]; /* of `paths`: the pending ones, oldest first, and then the free */
    struct flow_path paths[MAX_PATHS];
    unsigned seen_count;
    uint32_t seen[1 << SEEN_BITS]; /* a hash set of the branches, calls and jumps passed */
};

/* Reads less and less, since the code may end anywhere. */
static void refill(struct st_code_reader *code, uint64_t pc)
{
    size_t size = ST_CODE_BUFFER_SIZE;
    while (size > 0 && !code->read(code->context, pc, code->buffer, size)) {
        bool is_hopeless =
            size == ST_CODE_BUFFER_SIZE && !code->read(code->context, pc, code->buffer, 1);
        size = is_hopeless ? 0 : size > 2 * ST_DECODER_REACH ? size / 2 : size - 1;
    }
    code->buffer_start = pc;
    code->buffer_size = size;
}

bool st_read_effects(struct st_code_reader *code, uint64_t pc, struct st_effects *out)
{
    if (code->budget == 0) {
        return false;
    }
    code->budget--;
    uint64_t address = st_arch_code_addr(code->arch, pc);
    if (!st_fits(address - code->buffer_start, ST_DECODER_REACH, code->buffer_size)) {
        refill(code, address);
    }

    size_t offset = address - code->buffer_start;
    struct st_cursor in = st_cursor_over(code->buffer + offset, code->buffer_size - offset, false);
    memset(out, 0, offsetof(struct st_effects, items));
    out->via = ST_ZERO_REGISTER;
    return code->arch->decode(&in, pc, out);
}

static bool is_first_visit(struct flow_search *search, uint64_t pc)
{
    uint32_t key = (uint32_t)pc << 1 | 1;
    for (uint32_t at = key * 0x9e3779b1U >> (32 - SEEN_BITS);; at++) {
        uint32_t *entry = &search->seen[at % ST_COUNT(search->seen)];
        if (*entry == key || search->seen_count == ST_COUNT(search->seen) / 4 * 3) {
            return false;
        }
        if (*entry == 0) {
            *entry = key;
            search->seen_count++;
            return true;
        }
    }
}

static bool is_in_function(const struct flow_search *search, uint64_t pc)
{
    return pc - search->request->function < search->request->function_size;
}

/* The way to a lookup pc stays in the function, where that is known. */
static bool may_go_to(const struct flow_search *search, uint64_t pc)
{
    const struct st_flow_request *request = search->request;
    return request->goal != ST_TO_LOOKUP_PC || !request->function_size ||
           is_in_function(search, pc);
}

static struct flow_path *put_off(struct flow_search *search, uint64_t pc, uint64_t callee)
{
    if (search->pending_count == MAX_PATHS || !may_go_to(search, pc)) {
        return NULL;
    }
    struct flow_path *path = &search->paths[search->order[search->pending_count++]];
    *path = search->path;
    path->pc = pc;
    path->callee = callee;
    return path;
}

static bool returns(struct st_code_reader *code, uint64_t callee)
{
    if (callee == IMPORTED_CALLEE || callee == COMPUTED_CALLEE) {
        return callee == COMPUTED_CALLEE;
    }
    struct st_flow_result result;
    struct st_flow_request request = {.goal = ST_TO_PROVEN_RETURN, .start = callee};
    return st_flow_search(code, &request, &result);
}

static bool may_pass(struct flow_search *search, uint64_t callee)
{
    struct st_code_reader *code = search->code;
    return !(code->never_returns &&
             code->never_returns(code->context, st_arch_code_addr(code->arch, callee))) &&
           (!search->request->proves_calls || returns(code, callee));
}

static bool take_next_path(struct flow_search *search)
{
    while (search->pending_count > 0) {
        unsigned next = search->pending_count - 1;
        while (next > 0 && search->paths[search->order[next]].callee) {
            next--;
        }
        uint8_t index = search->order[next];
        memmove(search->order + next, search->order + next + 1, --search->pending_count - next);
        search->order[search->pending_count] = index;

        search->path = search->paths[index];
        search->other_way = NULL;
        if (!search->path.callee || may_pass(search, search->path.callee)) {
            return true;
        }
    }
    return false;
}

/*
 * A call is made with an aligned stack, and a function begins with one that its return address has
 * misaligned. So this exposes a path that has run on into another function.
 */
static bool is_stack_aligned(const struct flow_path *path)
{
    const struct st_arch *arch = path->state.arch;
    struct st_symbolic sp = path->state.registers[arch->sp];
    return !st_is_sum_of(path->sp_at_call, sp.base) || sp.kind != ST_VALUE_SUM ||
           ((int64_t)sp.offset - path->sp_at_call.offset) % arch->stack_alignment == 0;
}

/* What a callee takes off the stack. One whose code is not at hand is taken to leave it all. */
static uint16_t argument_size_of(const struct flow_search *search, uint64_t callee)
{
    struct st_flow_result result;
    struct st_flow_request request = {.goal = ST_TO_ANY_RETURN, .start = callee};
    bool is_found = search->code->arch->callees_may_pop && callee > COMPUTED_CALLEE &&
                    search->request->goal != ST_TO_ANY_RETURN &&
                    st_flow_search(search->code, &request, &result);
    return is_found ? result.argument_size : 0;
}

/* The path's pc is past the call. */
static void pass_call(struct flow_search *search, uint64_t callee)
{
    struct flow_path *path = &search->path;
    const struct st_flow_request *request = search->request;
    struct st_symbolic sp = path->state.registers[path->state.arch->sp];
    uint64_t next = st_arch_code_addr(path->state.arch, path->pc);
    if (!is_stack_aligned(path) ||
        (request->function_size && next == request->function + request->function_size)) {
        return;
    }

    path->is_doubtful = true;
    path->is_doubtful_beyond |= !is_in_function(search, path->pc);
    if (request->goal != ST_TO_LOOKUP_PC) {
        path->sp_at_call = sp;
    }
    st_frame_state_pass_call(&path->state, argument_size_of(search, callee));
    put_off(search, path->pc, callee);
}

/* Where a call or a jump goes: an address, IMPORTED_CALLEE or COMPUTED_CALLEE. */
static uint64_t target_of(const struct st_frame_state *state, const struct st_effects *effects)
{
    struct st_symbolic base = state->registers[effects->via];
    if (effects->via == ST_ZERO_REGISTER) {
        return st_max(effects->target, IMPORTED_CALLEE);
    }
    if (base.kind == ST_VALUE_UNKNOWN || base.base != ST_PATH_START) {
        return COMPUTED_CALLEE;
    }
    uint64_t target = state->start + (uint64_t)base.offset + effects->target;
    return base.kind == ST_VALUE_SUM ? st_max(target, IMPORTED_CALLEE) : IMPORTED_CALLEE;
}

/* Whether a path that has left is back at the stack pointer and the return address of an entry. */
static bool is_balanced(const struct st_arch *arch, const struct st_row *row)
{
    int32_t pushed = st_arch_pushed_size(arch);
    const struct st_rule *link = &row->return_address;
    return row->cfa.source == arch->sp && row->cfa.operand == pushed &&
           (pushed ? link->kind == ST_RULE_AT_OFFSET
                   : link->kind == ST_RULE_IS_REGISTER && link->source == arch->link);
}

static bool leave(struct flow_search *search, uint64_t argument_size)
{
    struct flow_path *path = &search->path;
    const struct st_arch *arch = path->state.arch;
    enum st_flow_goal goal = search->request->goal;
    if (goal == ST_TO_LOOKUP_PC) {
        return false;
    }

    /* Compilers' rules have the CFA below the arguments, so there the caller counts the pop. */
    struct st_row row;
    st_frame_state_leave(&path->state, arch->callees_may_pop ? 0 : argument_size);
    search->result->argument_size = (uint16_t)argument_size;
    search->result->has_left = true;
    return goal == ST_TO_FIRST_CALL || goal == ST_TO_ANY_RETURN ||
           (is_stack_aligned(path) && st_row_at_start(&path->state, &row) &&
            (goal == ST_TO_RETURN || is_balanced(arch, &row)));
}

/* A jump through a register is a tail call if the frame that a call had is gone. */
static bool has_left_frame(const struct flow_path *path)
{
    const struct st_arch *arch = path->state.arch;
    struct st_symbolic sp = path->state.registers[arch->sp];
    return st_is_sum_of(path->sp_at_call, sp.base) && sp.offset > path->sp_at_call.offset;
}

static bool jump_through_register(struct flow_search *search, uint64_t target)
{
    struct st_flow_result *result = search->result;
    enum st_flow_goal goal = search->request->goal;
    if (goal == ST_TO_RETURN && (target == IMPORTED_CALLEE || has_left_frame(&search->path))) {
        return leave(search, 0);
    }

    /* If a switch has no default, its check of the range may go anywhere, like a call's return. */
    struct flow_path *other = search->other_way;
    if (target == COMPUTED_CALLEE && other) {
        other->callee = IMPORTED_CALLEE;
        other->is_doubtful = true;
        other->is_doubtful_beyond |= !is_in_function(search, other->pc);
    }

    /* The deepest is the likeliest to be a switch, and no tail call. */
    unsigned sp = search->code->arch->sp;
    const struct st_frame_state *state = &search->path.state;
    if (target == COMPUTED_CALLEE &&
        (!result->has_switch ||
         state->registers[sp].offset < result->at_switch.registers[sp].offset)) {
        result->has_switch = true;
        result->at_switch = *state;
    }
    return false;
}

/* We follow a loop once, so we cannot know where one leaves the stack pointer that it moves. */
static void check_loop(struct flow_search *search, uint64_t first)
{
    struct flow_path *path = &search->path;
    unsigned sp = search->code->arch->sp;
    struct st_effects effects = {0};
    struct st_frame_state body;
    uint64_t pc = first;
    if (path->pc - first > SHORT_LOOP) {
        return;
    }

    st_frame_state_begin(&body, search->code->arch, first, false);
    for (; effects.control == ST_CONTROL_NEXT && st_read_effects(search->code, pc, &effects);
         pc += effects.size) {
        st_frame_state_apply(&body, &effects);
    }
    if (pc == path->pc && (!st_is_sum_of(body.registers[sp], sp) || body.registers[sp].offset)) {
        path->state.registers[sp].kind = ST_VALUE_UNKNOWN;
        search->result->moves_sp_in_loop |= search->request->start - first < pc - first;
    }
}

/* False if it is the one that ends the thread. */
static bool pass_system_call(struct flow_search *search)
{
    struct flow_path *path = &search->path;
    const struct st_arch *arch = path->state.arch;
    if (st_is_constant(path->state.registers[arch->system_call_register], arch->exit_call)) {
        search->result->ends_thread |= !path->has_branched;
        return false;
    }
    path->state.registers[arch->result].kind = ST_VALUE_UNKNOWN;
    return true;
}

enum outcome {
    GOES_ON,
    ENDS,
    ARRIVES,
};

/* The path's pc is already past the instruction. */
static enum outcome pass_control(struct flow_search *search, const struct st_effects *effects)
{
    struct flow_path *path = &search->path;
    uint64_t target = target_of(&path->state, effects);
    path->has_branched = true;
    switch (effects->control) {
    case ST_CONTROL_BRANCH:
        check_loop(search, target);
        search->other_way = put_off(search, target, NO_CALLEE);
        return GOES_ON;
    case ST_CONTROL_CALL:
        if (search->request->goal == ST_TO_FIRST_CALL) {
            return ARRIVES;
        }
        search->result->starts_thread |= target == COMPUTED_CALLEE && !path->is_doubtful &&
                                         st_is_constant(path->state.registers[path->state.fp], 0);
        pass_call(search, target);
        return ENDS;
    default:
        if (target <= COMPUTED_CALLEE) {
            return jump_through_register(search, target) ? ARRIVES : ENDS;
        }
        path->pc = target;
        return may_go_to(search, target) ? GOES_ON : ENDS;
    }
}

static enum outcome execute(struct flow_search *search)
{
    struct flow_path *path = &search->path;
    struct st_effects effects;
    uint64_t at = path->pc;
    if (!st_read_effects(search->code, at, &effects)) {
        return ENDS;
    }
    if (search->request->goal == ST_TO_LOOKUP_PC &&
        search->request->lookup_pc - st_arch_code_addr(path->state.arch, at) < effects.size) {
        return ARRIVES;
    }

    if (effects.conditional_size && path->condition_end - at - 1 >= ST_DECODER_REACH) {
        if (!is_first_visit(search, at + 1)) { /* the instruction may be a jump too */
            return ENDS;
        }
        search->other_way = put_off(search, at + effects.conditional_size, NO_CALLEE);
        path->condition_end = at + effects.conditional_size;
    }

    path->pc += effects.size;
    st_frame_state_apply(&path->state, &effects);
    switch (effects.control) {
    case ST_CONTROL_NEXT:
    case ST_CONTROL_PADDING:
        return GOES_ON;
    case ST_CONTROL_SYSTEM_CALL:
        return pass_system_call(search) ? GOES_ON : ENDS;
    case ST_CONTROL_RETURN:
        return leave(search, effects.target) ? ARRIVES : ENDS;
    case ST_CONTROL_TRAP:
        return ENDS;
    default:
        return is_first_visit(search, at) ? pass_control(search, &effects) : ENDS;
    }
}

static uint64_t callee_before(struct st_code_reader *code, uint64_t return_addr)
{
    struct st_call call = st_flow_call_before(code, return_addr);
    if (call.is_direct) {
        return st_max(return_addr + (uint64_t)call.distance, IMPORTED_CALLEE);
    }
    return call.is_call && !call.is_through_slot ? COMPUTED_CALLEE : IMPORTED_CALLEE;
}

static void begin(struct flow_search *search)
{
    const struct st_flow_request *request = search->request;
    struct st_flow_result *result = search->result;
    result->has_left = result->has_switch = result->moves_sp_in_loop = false;
    result->starts_thread = result->ends_thread = false;

    search->pending_count = search->seen_count = 0;
    memset(search->seen, 0, sizeof search->seen);
    for (unsigned i = 0; i < MAX_PATHS; i++) {
        search->order[i] = (uint8_t)i;
    }

    search->path = (struct flow_path){.pc = request->start};
    st_frame_state_begin(&search->path.state, search->code->arch, request->start,
                         request->goal == ST_TO_LOOKUP_PC);
    if (request->follows_call) {
        pass_call(search, callee_before(search->code, request->start));
    } else {
        put_off(search, request->start, NO_CALLEE);
    }
}

bool st_flow_search(struct st_code_reader *code, const struct st_flow_request *request,
                    struct st_flow_result *result)
{
    struct flow_search search; /* most of it is never touched */
    search.code = code;
    search.request = request;
    search.result = result;
    begin(&search);

    while (take_next_path(&search)) {
        enum outcome outcome = GOES_ON;
        while (outcome == GOES_ON) {
            outcome = execute(&search);
        }
        if (outcome == ARRIVES) {
            result->state = search.path.state;
            result->is_doubtful = search.path.is_doubtful;
            result->is_doubtful_beyond = search.path.is_doubtful_beyond;
            return true;
        }
    }
    return false;
}

bool st_flow_is_entry(struct st_code_reader *code, uint64_t address)
{
    const struct st_arch *arch = code->arch;
    struct st_flow_result result;
    struct st_row row;
    struct st_flow_request request = {.goal = ST_TO_FIRST_CALL, .start = address};
    if (!st_flow_search(code, &request, &result)) {
        return false;
    }
    if (result.has_left) {
        return st_row_at_start(&result.state, &row) && is_balanced(arch, &row);
    }

    struct st_symbolic sp = result.state.registers[arch->sp];
    if (!st_is_sum_of(sp, arch->sp) || sp.offset >= 0) {
        return false;
    }
    return arch->call_pushes ? sp.offset % arch->stack_alignment == -arch->word_size
                             : st_frame_state_has_saved(&result.state, arch->link);
}

bool st_flow_has_frame_of_call(struct st_code_reader *code, uint64_t pc)
{
    const struct st_arch *arch = code->arch;
    struct st_flow_result result;
    struct st_flow_request request = {.goal = ST_TO_FIRST_CALL, .start = pc};
    return st_flow_search(code, &request, &result) && !result.has_left &&
           st_is_sum_of(result.state.registers[arch->sp], arch->sp) &&
           result.state.registers[arch->sp].offset == 0 &&
           st_is_sum_of(result.state.registers[result.state.fp], result.state.fp) &&
           !st_frame_state_has_saved(&result.state, arch->link);
}

struct st_call st_flow_call_before(struct st_code_reader *code, uint64_t return_addr)
{
    uint8_t bytes[ST_CALL_BYTES];
    uint64_t end = st_arch_code_addr(code->arch, return_addr);
    return code->read(code->context, end - sizeof bytes, bytes, sizeof bytes)
               ? code->arch->call_before(bytes, return_addr)
               : (struct st_call){0};
}
