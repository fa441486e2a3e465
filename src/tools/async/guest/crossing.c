#include "tools/async/guest/crossing.h"

#define LONGEST_WAY 4096 /* instructions, over all paths through a trap's entry or exit */
#define MOST_FORKS 32    /* of those paths */
#define VECTORS 16       /* the interrupts that the privileged specification defines */
#define SCRATCH ST_REGISTER_COUNT

enum {
    CSR_SATP = 0x180,
    CSRRW = 1, /* values of funct3 */
    CSRRWI = 5,
};

/* The registers with which a privilege level takes traps. */
struct level {
    const char *status;
    const char *vector;
    const char *pc;
    const char *scratch;
    uint64_t previous_privilege; /* its bits in the status */
    uint16_t pc_csr;
    uint16_t scratch_csr;
};

static const struct level supervisor = {"sstatus", "stvec", "sepc", "sscratch",
                                        1 << 8,    0x141,   0x140};
static const struct level firmware = {"mstatus", "mtvec", "mepc", "mscratch",
                                      3 << 11,   0x341,   0x340};

/* For each register and the scratch CSR: the user's register whose value it has, or 0. */
struct holdings {
    uint8_t of[ST_REGISTER_COUNT + 1];
};

struct way {
    struct st_view view;
    const struct level *level;
    uint64_t goal; /* an address; or 0 for the return from the trap */
    size_t steps_left;
    bool has_arrived;
    struct holdings at_goal; /* as far as all paths agree */
};

static void execute(const struct level *level, const struct st_rv_instruction *op,
                    struct holdings *holdings)
{
    uint8_t *of = holdings->of;
    uint8_t result = 0;
    if (op->has_csr && op->csr == level->scratch_csr) {
        result = of[SCRATCH];
        if (st_writes_csr(op, level->scratch_csr)) {
            of[SCRATCH] = (op->full >> 12 & 7) == CSRRW ? of[op->rs1] : 0;
        }
    } else if (strcmp(op->name, "addi") == 0 && op->immediate == 0) {
        result = of[op->rs1];
    } else if (strcmp(op->name, "add") == 0 && op->rs1 == ST_RV_ZERO) {
        result = of[op->rs2];
    }
    if (op->rd != ST_RV_ZERO && op->rd < ST_REGISTER_COUNT) {
        of[op->rd] = result;
    }
}

static struct st_rv_instruction fetch(const struct st_view *view, uint64_t pc)
{
    uint8_t bytes[sizeof(uint32_t)] = {0};
    bool is_read =
        st_view_read(view, pc, bytes, 2) == ST_MEMORY_READ &&
        (st_rv_size(bytes[0]) == 2 || st_view_read(view, pc + 2, bytes + 2, 2) == ST_MEMORY_READ);
    return is_read ? st_rv_decode(st_load32(bytes, false), view->machine->xlen)
                   : (struct st_rv_instruction){0};
}

static void arrive(struct way *way, const struct holdings *holdings)
{
    for (size_t i = 0; i < ST_COUNT(holdings->of); i++) {
        bool agrees = !way->has_arrived || way->at_goal.of[i] == holdings->of[i];
        way->at_goal.of[i] = agrees ? holdings->of[i] : 0;
    }
    way->has_arrived = true;
}

/* A way ends at a call, and where the hart leaves the user's address space or forgets its pc. */
static void follow(struct way *way, uint64_t pc, struct holdings holdings, unsigned forks)
{
    for (; way->steps_left > 0 && forks < MOST_FORKS; way->steps_left--) {
        struct st_rv_instruction op = fetch(&way->view, pc);
        if (way->goal ? pc == way->goal : op.flow == ST_RV_TRAP_RETURN) {
            arrive(way, &holdings);
            return;
        }
        bool jumps = op.flow == ST_RV_JUMP && op.rd == ST_RV_ZERO;
        if (!op.name || !(jumps || op.flow == ST_RV_NEXT || op.flow == ST_RV_BRANCH) ||
            st_writes_csr(&op, CSR_SATP) || (way->goal && st_writes_csr(&op, way->level->pc_csr))) {
            return;
        }
        uint64_t target = st_rv_target(&op, pc, way->view.machine->xlen);
        if (op.flow == ST_RV_BRANCH && target > pc) {
            follow(way, target, holdings, forks + 1);
        }
        if (jumps && target == pc) {
            return;
        }
        execute(way->level, &op, &holdings);
        pc = jumps ? target : pc + op.size;
    }
}

/* The low bit of the vector says that each interrupt has an entry of its own. */
static bool follow_entry(struct way *way, uint64_t vector)
{
    struct holdings start = {0};
    for (uint8_t number = 0; number < ST_REGISTER_COUNT; number++) {
        start.of[number] = number;
    }
    for (uint64_t i = 0; i < (vector & 1 ? VECTORS : 1); i++) {
        follow(way, (vector & ~3ULL) + 4 * i, start, 0);
    }
    return way->has_arrived && way->steps_left > 0;
}

static bool read_csr(const struct st_guest_memory *machine, const struct st_hart *hart,
                     const char *name, uint64_t *value)
{
    struct st_target *target = machine->target;
    return st_target_read_register(target, hart->thread.tid, name, value);
}

static struct st_registers user_registers(const struct way *way, const struct st_hart *hart)
{
    struct st_registers user = {0};
    uint64_t scratch;
    st_register_set(&user, ST_RV_ZERO, 0);
    for (size_t i = 0; i < ST_REGISTER_COUNT; i++) {
        if (way->at_goal.of[i]) {
            st_register_set(&user, way->at_goal.of[i], hart->thread.registers.values[i]);
        }
    }
    if (way->at_goal.of[SCRATCH] &&
        read_csr(way->view.machine, hart, way->level->scratch, &scratch)) {
        st_register_set(&user, way->at_goal.of[SCRATCH], scratch);
    }
    return user;
}

static const struct st_guest_program *program_at(const struct st_guest_program *programs,
                                                 size_t count, uint64_t pc)
{
    for (size_t i = 0; i < count; i++) {
        if (st_guest_program_has_code(&programs[i], pc)) {
            return &programs[i];
        }
    }
    return NULL;
}

bool st_writes_csr(const struct st_rv_instruction *op, uint16_t csr)
{
    unsigned function = op->full >> 12 & 7;
    return op->has_csr && op->csr == csr &&
           (function == CSRRW || function == CSRRWI || (op->full >> 15 & 31) != 0);
}

enum st_crossing st_cross_to_user(struct st_guest_memory *machine,
                                  const struct st_guest_program *programs, size_t program_count,
                                  struct st_hart *hart)
{
    const struct level *level = hart->privilege == ST_PRIVILEGE_SUPERVISOR ? &supervisor
                                : hart->privilege == ST_PRIVILEGE_MACHINE  ? &firmware
                                                                           : NULL;
    struct st_rv_tables tables;
    uint64_t status;
    uint64_t vector;
    uint64_t user_pc;
    if (!level || !st_rv_tables_of(hart->satp, machine->xlen, &tables) || !tables.levels ||
        !read_csr(machine, hart, level->status, &status) || (status & level->previous_privilege) ||
        !read_csr(machine, hart, level->vector, &vector) ||
        !read_csr(machine, hart, level->pc, &user_pc)) {
        return ST_NOT_CROSSING;
    }

    uint64_t pc = hart->thread.registers.pc;
    const struct st_guest_program *program = program_at(programs, program_count, pc);
    struct way in = {st_view_in_bulk(st_view_of_hart(machine, hart)), level, pc, LONGEST_WAY};
    struct way out = {in.view, level, 0, LONGEST_WAY};
    enum st_crossing crossing =
        level == &firmware && !program ? ST_CROSSING_FIRMWARE : ST_CROSSING_IN;
    if (follow_entry(&in, vector)) {
        hart->thread.registers = user_registers(&in, hart);
    } else {
        if (crossing != ST_CROSSING_FIRMWARE &&
            !(program && st_guest_program_function_at(program, pc).end)) {
            follow(&out, pc, (struct holdings){0}, 0);
        }
        if (crossing != ST_CROSSING_FIRMWARE && !out.has_arrived) {
            return ST_NOT_CROSSING;
        }
        crossing = out.has_arrived ? ST_CROSSING_OUT : crossing;
        hart->thread.registers = (struct st_registers){0};
    }
    hart->thread.registers.pc = user_pc;
    hart->privilege = ST_PRIVILEGE_USER;
    return crossing;
}
