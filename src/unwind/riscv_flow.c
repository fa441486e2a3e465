#include "unwind/riscv_flow.h"

#include "unwind/riscv_decode.h"
#include "unwind/row.h"

#define MAX_STEPS 8192
#define MAX_PATHS 48
#define MAX_SLOTS 16
#define REACH (32 * ST_KIB) /* of a search, to either side of where it began */

enum kind {
    UNKNOWN,
    SUM,    /* what register `base` held when the search began, plus `offset` */
    LOADED, /* the word that was at that sum */
};

struct value {
    uint8_t kind;
    uint8_t base; /* the zero register for a constant */
    int32_t offset;
};

struct path {
    uint64_t pc;
    bool follows_call; /* which may not return, so other paths go first */
    unsigned slot_count;
    struct value registers[ST_REGISTER_COUNT];
    struct slot {
        struct value address;
        struct value content;
    } slots[MAX_SLOTS]; /* the saved registers */
};

struct search {
    const struct st_code_query *query;
    unsigned xlen;
    uint64_t goal; /* an address in the instruction to reach; 0 to reach a return */
    uint64_t lowest;
    unsigned steps;
    struct path path;
    unsigned pending_count;
    struct path pending[MAX_PATHS];
    uint8_t seen[2 * REACH / 2 / 8]; /* a bit per halfword */
};

static struct value sum(uint32_t base, int64_t offset)
{
    return offset == (int32_t)offset ? (struct value){SUM, (uint8_t)base, (int32_t)offset}
                                     : (struct value){UNKNOWN};
}

static bool equal(struct value a, struct value b)
{
    return a.kind != UNKNOWN && a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

static bool is_preserved(uint32_t number)
{
    return st_arch_riscv64.preserved >> number & 1;
}

static struct value add(const struct path *path, const struct st_rv_effect *op, uint32_t rs2)
{
    struct value a = path->registers[op->rs1];
    struct value b = path->registers[rs2];
    bool subtracts = op->action == ST_DO_SUBTRACT;
    if (a.kind != SUM || b.kind != SUM || (b.base && (a.base || subtracts))) {
        return (struct value){UNKNOWN};
    }
    return sum(a.base | b.base, op->immediate + a.offset + (subtracts ? -1LL : 1LL) * b.offset);
}

static struct value load(const struct path *path, struct value address)
{
    for (unsigned i = path->slot_count; i-- > 0;) {
        if (equal(path->slots[i].address, address)) {
            return path->slots[i].content;
        }
    }
    bool is_in_frame =
        address.base == ST_RV_S0 || (address.base == ST_RV_SP && address.offset >= 0);
    address.kind = address.kind == SUM && is_in_frame ? LOADED : UNKNOWN;
    return address;
}

static void store(struct path *path, const struct st_rv_effect *op)
{
    struct value address = add(path, op, ST_RV_ZERO);
    if (op->rs1 == ST_RV_SP && (op->rs2 == ST_RV_RA || is_preserved(op->rs2)) &&
        path->slot_count < MAX_SLOTS) {
        path->slots[path->slot_count++] = (struct slot){address, path->registers[op->rs2]};
    }
}

static void put_off(struct search *search, uint64_t pc, bool follows_call)
{
    if (search->pending_count < MAX_PATHS) {
        struct path *path = &search->pending[search->pending_count++];
        *path = search->path;
        path->pc = pc;
        path->follows_call = follows_call;
    }
}

static bool take_next_path(struct search *search)
{
    if (search->pending_count == 0) {
        return false;
    }
    unsigned next = search->pending_count - 1;
    while (next > 0 && search->pending[next].follows_call) {
        next--;
    }
    search->path = search->pending[next];
    memmove(&search->pending[next], &search->pending[next + 1],
            (--search->pending_count - next) * sizeof search->path);
    return true;
}

static void pass_call(struct search *search)
{
    for (uint32_t number = ST_RV_RA; number < ST_REGISTER_COUNT; number++) {
        if (number != ST_RV_SP && !is_preserved(number)) {
            search->path.registers[number].kind = UNKNOWN;
        }
    }
    put_off(search, search->path.pc, true);
}

/* The path's pc is already past the instruction at `at`. False if the path ends here. */
static bool execute(struct search *search, const struct st_rv_effect *op, uint64_t at)
{
    struct path *path = &search->path;
    struct value result = {UNKNOWN};
    switch (op->action) {
    case ST_DO_ADD:
    case ST_DO_SUBTRACT:
        result = add(path, op, op->rs2);
        break;
    case ST_DO_LOAD:
        result = load(path, add(path, op, ST_RV_ZERO));
        break;
    case ST_DO_STORE:
        store(path, op);
        break;
    case ST_DO_BRANCH:
        put_off(search, at + (uint64_t)op->immediate, false);
        break;
    case ST_DO_JUMP:
    case ST_DO_JUMP_REGISTER:
        if (op->rd == ST_RV_RA) {
            pass_call(search);
        }
        path->pc = at + (uint64_t)op->immediate;
        return op->action == ST_DO_JUMP && op->rd == ST_RV_ZERO;
    case ST_DO_TRAP:
        return false;
    default:
        break;
    }
    if (op->rd != ST_RV_ZERO) {
        path->registers[op->rd] = result;
    }
    return true;
}

static bool fetch(struct search *search, uint32_t *bits)
{
    const struct st_code_query *query = search->query;
    uint64_t pc = search->path.pc;
    uint64_t place = (pc - search->lowest) / 2;
    uint8_t bytes[4] = {0};
    if (++search->steps > MAX_STEPS || place >= 8 * sizeof search->seen ||
        (search->seen[place / 8] >> place % 8 & 1) || !query->read(query->context, pc, bytes, 2) ||
        (st_rv_size(bytes[0]) == 4 && !query->read(query->context, pc + 2, bytes + 2, 2))) {
        return false;
    }
    search->seen[place / 8] |= (uint8_t)(1U << place % 8);
    *bits = st_load32(bytes, false);
    return true;
}

static struct st_rule rule_at(struct value address, struct value cfa)
{
    struct value distance = sum(0, (int64_t)address.offset - cfa.offset);
    bool is_known = address.kind != UNKNOWN && address.base == cfa.base && distance.kind == SUM;
    return (struct st_rule){is_known ? ST_RULE_AT_OFFSET : ST_RULE_UNDEFINED,
                            .operand = distance.offset};
}

/* Where the caller's value of a register is, seen from the pc. */
static struct st_rule rule_for(const struct search *search, uint32_t number)
{
    const struct path *path = &search->path;
    struct value now = path->registers[number];
    if (!search->goal && now.kind == LOADED) {
        return rule_at(now, path->registers[ST_RV_SP]);
    }
    for (unsigned i = 0; search->goal && i < path->slot_count; i++) {
        if (equal(path->slots[i].content, sum(number, 0))) {
            return rule_at(path->slots[i].address, sum(ST_RV_SP, 0));
        }
    }
    return (struct st_rule){equal(now, sum(number, 0)) ? ST_RULE_IS_REGISTER : ST_RULE_UNDEFINED,
                            .source = (uint8_t)number};
}

static struct value find_cfa(const struct search *search)
{
    struct value sp = search->path.registers[ST_RV_SP];
    if (!search->goal) {
        return sp;
    }
    if (equal(search->path.registers[ST_RV_S0], sum(ST_RV_SP, 0))) {
        return sum(ST_RV_S0, 0);
    }
    return sp.kind == SUM && sp.base == ST_RV_SP ? sum(ST_RV_SP, -(int64_t)sp.offset)
                                                 : (struct value){UNKNOWN};
}

static bool make_row(const struct search *search, struct st_row *row)
{
    struct value cfa = find_cfa(search);
    *row = (struct st_row){
        .cfa = {ST_RULE_IS_REGISTER, .source = cfa.base, .operand = cfa.offset},
        .return_address = rule_for(search, ST_RV_RA),
    };
    for (uint8_t number = 0; number < ST_REGISTER_COUNT; number++) {
        if (is_preserved(number)) {
            row->rules[row->rule_count] = rule_for(search, number);
            row->rules[row->rule_count++].number = number;
        }
    }
    return cfa.kind == SUM && (cfa.base == ST_RV_S0 || (cfa.base == ST_RV_SP && cfa.offset >= 0)) &&
           row->return_address.kind != ST_RULE_UNDEFINED;
}

/* Follows one path to its end. True if that gave the row. */
static bool follow(struct search *search, struct st_row *row)
{
    for (uint32_t bits; fetch(search, &bits);) {
        struct st_rv_effect op = st_rv_effect_of(bits, search->xlen);
        uint64_t at = search->path.pc;
        search->path.pc += st_rv_size(bits);
        bool returns = op.action == ST_DO_JUMP_REGISTER && op.rd == 0 && op.rs1 == ST_RV_RA;
        if (search->goal ? search->goal - at < st_rv_size(bits) : returns) {
            return make_row(search, row);
        }
        if (!execute(search, &op, at)) {
            break;
        }
    }
    return false;
}

static bool explore(const struct st_code_query *query, unsigned xlen, uint64_t start, uint64_t goal,
                    struct st_row *row)
{
    struct search search = {query, xlen, goal, .lowest = start - REACH, .path.pc = start};
    for (uint32_t number = 0; number < ST_REGISTER_COUNT; number++) {
        search.path.registers[number] = sum(number, 0);
    }
    if (!goal && query->site != query->pc) {
        pass_call(&search);
    } else {
        put_off(&search, start, false);
    }

    while (take_next_path(&search)) {
        if (follow(&search, row)) {
            return true;
        }
    }
    return false;
}

bool st_riscv_derive_row(const struct st_code_query *query, unsigned xlen, struct st_row *row)
{
    /* The way from the start is the surer one: after a call that never returns, anything follows.
     */
    return (query->function && explore(query, xlen, query->function, query->site, row)) ||
           explore(query, xlen, query->pc, 0, row);
}
