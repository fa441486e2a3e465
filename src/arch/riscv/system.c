/* Traps, as the RISC-V privileged specification has them and as kernels handle them. */
#include "arch/riscv/decode.h"
#include "arch/riscv/paging.h"
#include "arch/riscv/registers.h"

#define MOST_STEPS 4096 /* instructions, over all paths through a trap's entry or return */
#define MOST_FORKS 32   /* of those paths */
#define VECTORS 16      /* the interrupts that the specification defines */
#define SCRATCH ST_REGISTER_COUNT

#define SAVED 31 /* x1 to x31 */
#define NEARBY 8 /* words before and after them, where the pc may be */
#define STACK_ALIGNMENT 16
#define ECALL 0x73
#define SRET 0x10200073
#define SFENCE 0x12000073 /* sfence.vma, with any two registers */
#define SFENCE_MASK 0xfe007fff
#define WRITE_SATP 0x18001073 /* csrrw, likewise */
#define CSR_WRITE_MASK 0xfff0707f
#define GLOBAL_POINTER 3
#define THREAD_POINTER 4

enum {
    CSR_STVEC = 0x105,
    CSR_SSCRATCH = 0x140,
    CSR_SEPC = 0x141,
    CSR_SATP = 0x180,
    CSR_MSCRATCH = 0x340,
    CSR_MEPC = 0x341,
    CSRRW = 1, /* values of funct3 */
    CSRRWI = 5,
};

/* The registers with which a privilege level takes traps. */
struct trap_csrs {
    const char *status;
    const char *vector;
    const char *pc;
    const char *scratch;
    uint64_t previous_privilege; /* its bits in the status */
    uint16_t pc_csr;
    uint16_t scratch_csr;
};

static const struct trap_csrs supervisor = {
    .status = "sstatus",
    .vector = "stvec",
    .pc = "sepc",
    .scratch = "sscratch",
    .previous_privilege = 1 << 8,
    .pc_csr = CSR_SEPC,
    .scratch_csr = CSR_SSCRATCH,
};

static const struct trap_csrs firmware = {
    .status = "mstatus",
    .vector = "mtvec",
    .pc = "mepc",
    .scratch = "mscratch",
    .previous_privilege = 3 << 11,
    .pc_csr = CSR_MEPC,
    .scratch_csr = CSR_MSCRATCH,
};

/* For each register and the scratch CSR: the user's register whose value it has, or 0. */
struct register_origins {
    uint8_t of[ST_REGISTER_COUNT + 1];
};

/* A symbolic run through all paths of a trap's entry or return. */
struct trap_walk {
    const struct st_trap_query *query;
    const struct trap_csrs *csrs;
    uint64_t goal; /* an address; or 0 for the return from the trap */
    size_t steps_left;
    bool has_arrived;
    struct register_origins at_goal; /* as far as all paths agree */
};

static bool writes_csr(const struct st_rv_instruction *op, uint16_t csr)
{
    unsigned function = op->full >> 12 & 7;
    return op->has_csr && op->csr == csr &&
           (function == CSRRW || function == CSRRWI || (op->full >> 15 & 31) != 0);
}

/* An instruction that cannot be read has no name, and traps. */
static struct st_rv_instruction fetch(const struct st_memory *code, uint64_t pc, unsigned xlen)
{
    uint8_t bytes[sizeof(uint32_t)] = {0};
    bool is_read =
        st_memory_read(code, pc, bytes, 2) == ST_MEMORY_READ &&
        (st_rv_size(bytes[0]) == 2 || st_memory_read(code, pc + 2, bytes + 2, 2) == ST_MEMORY_READ);
    return is_read ? st_rv_decode(st_load32(bytes, false), xlen)
                   : (struct st_rv_instruction){.size = 2, .flow = ST_RV_TRAP};
}

static void execute(const struct trap_csrs *csrs, const struct st_rv_instruction *op,
                    struct register_origins *origins)
{
    uint8_t *of = origins->of;
    uint8_t result = 0;
    if (op->has_csr && op->csr == csrs->scratch_csr) {
        result = of[SCRATCH];
        if (writes_csr(op, csrs->scratch_csr)) {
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

static void arrive(struct trap_walk *walk, const struct register_origins *origins)
{
    for (size_t i = 0; i < ST_COUNT(origins->of); i++) {
        bool agrees = !walk->has_arrived || walk->at_goal.of[i] == origins->of[i];
        walk->at_goal.of[i] = agrees ? origins->of[i] : 0;
    }
    walk->has_arrived = true;
}

/* A path ends at a call, and where the hart leaves the user's address space or forgets its pc. */
static void follow(struct trap_walk *walk, uint64_t pc, struct register_origins origins,
                   unsigned forks)
{
    unsigned xlen = 8 * walk->query->arch->word_size;
    for (; walk->steps_left > 0 && forks < MOST_FORKS; walk->steps_left--) {
        struct st_rv_instruction op = fetch(&walk->query->memory, pc, xlen);
        if (walk->goal ? pc == walk->goal : op.flow == ST_RV_TRAP_RETURN) {
            arrive(walk, &origins);
            return;
        }
        bool jumps = op.flow == ST_RV_JUMP && op.rd == ST_RV_ZERO;
        if (!op.name || !(jumps || op.flow == ST_RV_NEXT || op.flow == ST_RV_BRANCH) ||
            writes_csr(&op, CSR_SATP) || (walk->goal && writes_csr(&op, walk->csrs->pc_csr))) {
            return;
        }
        uint64_t target = st_rv_target(&op, pc, xlen);
        if (op.flow == ST_RV_BRANCH && target > pc) {
            follow(walk, target, origins, forks + 1);
        }
        if (jumps && target == pc) {
            return;
        }
        execute(walk->csrs, &op, &origins);
        pc = jumps ? target : pc + op.size;
    }
}

/* The low bit of the vector says that each interrupt has an entry of its own. */
static bool follow_entry(struct trap_walk *walk, uint64_t vector)
{
    struct register_origins start = {0};
    for (uint8_t number = 0; number < ST_REGISTER_COUNT; number++) {
        start.of[number] = number;
    }
    for (uint64_t i = 0; i < (vector & 1 ? VECTORS : 1); i++) {
        follow(walk, (vector & ~3ULL) + 4 * i, start, 0);
    }
    return walk->has_arrived && walk->steps_left > 0;
}

static struct st_registers user_registers(const struct trap_walk *walk,
                                          const struct st_registers *now)
{
    const struct st_trap_query *query = walk->query;
    struct st_registers user = {0};
    uint64_t scratch;
    st_register_set(&user, ST_RV_ZERO, 0);
    for (size_t i = 0; i < ST_REGISTER_COUNT; i++) {
        if (walk->at_goal.of[i]) {
            st_register_set(&user, walk->at_goal.of[i], now->values[i]);
        }
    }
    if (walk->at_goal.of[SCRATCH] &&
        query->read_register(query->context, walk->csrs->scratch, &scratch)) {
        st_register_set(&user, walk->at_goal.of[SCRATCH], scratch);
    }
    return user;
}

static enum st_trap_phase undo_trap(const struct st_trap_query *query,
                                    struct st_registers *registers)
{
    const struct trap_csrs *csrs = query->is_firmware ? &firmware : &supervisor;
    uint64_t status;
    uint64_t vector;
    uint64_t user_pc;
    if (!query->read_register(query->context, csrs->status, &status) ||
        (status & csrs->previous_privilege) ||
        !query->read_register(query->context, csrs->vector, &vector) ||
        !query->read_register(query->context, csrs->pc, &user_pc)) {
        return ST_TRAP_NONE;
    }

    bool is_unknown_firmware = query->is_firmware && !query->is_in_program;
    struct trap_walk entry = {query, csrs, .goal = registers->pc, .steps_left = MOST_STEPS};
    if (follow_entry(&entry, vector)) {
        *registers = user_registers(&entry, registers);
        registers->pc = user_pc;
        return is_unknown_firmware ? ST_TRAP_FIRMWARE : ST_TRAP_ENTRY;
    }

    struct trap_walk way_back = {query, csrs, .steps_left = MOST_STEPS};
    if (!is_unknown_firmware && !query->is_in_function) {
        follow(&way_back, registers->pc, (struct register_origins){0}, 0);
    }
    if (!is_unknown_firmware && !way_back.has_arrived) {
        return ST_TRAP_NONE;
    }
    *registers = (struct st_registers){.pc = user_pc};
    return is_unknown_firmware ? ST_TRAP_FIRMWARE : ST_TRAP_RETURN;
}

/*
 * A kernel whose last step to user mode is an indirect jump has written sepc or stvec before.
 * Assembly goes up to the first instruction that nothing follows.
 */
static bool returns_to_user(struct st_call_scan *scan, uint64_t entry, uint64_t start, uint64_t end)
{
    unsigned xlen = 8 * scan->arch->word_size;
    uint64_t upper = 0; /* what an auipc just before has made */
    for (uint64_t pc = entry; (!end || pc < end) && scan->instructions_left > 0;
         scan->instructions_left--) {
        struct st_rv_instruction op = fetch(&scan->code, pc, xlen);
        if (op.flow == ST_RV_TRAP_RETURN || writes_csr(&op, CSR_SEPC) ||
            writes_csr(&op, CSR_STVEC)) {
            return true;
        }
        bool is_direct = op.flow == ST_RV_JUMP || op.flow == ST_RV_BRANCH;
        uint64_t target = st_rv_target(&op, is_direct ? pc : upper, xlen);
        if ((is_direct || (op.flow == ST_RV_JUMP_REGISTER && upper)) &&
            (target < start || target >= end)) {
            scan->add_callee(scan->context, target);
        }
        bool leaves = (op.flow == ST_RV_JUMP || op.flow == ST_RV_JUMP_REGISTER) && !op.rd;
        if (!end && (leaves || !op.name || op.flow == ST_RV_TRAP)) {
            break;
        }
        upper = op.name && strcmp(op.name, "auipc") == 0 ? pc + (uint64_t)op.immediate : 0;
        pc += op.size;
    }
    return false;
}

/* With address space identifiers, a kernel need not fence after it has written satp. */
static bool find_kernel_instructions(const uint8_t *code, size_t size, uint64_t elf_addr,
                                     struct st_kernel_instructions *found)
{
    bool follows_switch = false;
    for (size_t at = 0; at + sizeof(uint32_t) <= size; at += st_rv_size(code[at])) {
        uint32_t bits = st_load32(code + at, false);
        bool is_fence = (bits & SFENCE_MASK) == SFENCE || follows_switch;
        if ((bits == SRET && !st_vec_push(&found->trap_returns, elf_addr + at)) ||
            (is_fence && !st_vec_push(&found->fences, elf_addr + at))) {
            return false;
        }
        follows_switch = (bits & CSR_WRITE_MASK) == WRITE_SATP;
    }
    return true;
}

static bool is_user_trap(const struct st_trap_query *query)
{
    uint64_t status;
    return query->read_register(query->context, supervisor.status, &status) &&
           !(status & supervisor.previous_privilege);
}

static int register_named(struct st_slice name)
{
    int number = st_rv_find_register(name);
    return number < ST_REGISTER_COUNT ? number : -1;
}

static bool is_code(const struct st_memory *code, uint64_t runtime_addr)
{
    uint8_t byte;
    return runtime_addr % 2 == 0 && st_memory_read(code, runtime_addr, &byte, 1) == ST_MEMORY_READ;
}

static bool is_system_call(const struct st_memory *code, uint64_t runtime_addr)
{
    uint8_t bytes[sizeof(uint32_t)];
    return st_memory_read(code, runtime_addr, bytes, sizeof bytes) == ST_MEMORY_READ &&
           st_load32(bytes, false) == ECALL;
}

/* The word at or after a system call; or else, after an interrupt, the only one that is code. */
static bool find_saved_pc(const struct st_trap_frame_query *query, size_t first, uint64_t *pc)
{
    size_t found = 0;
    for (size_t i = first - st_min(first, NEARBY); i < st_min(first + SAVED + NEARBY, query->count);
         i++) {
        uint64_t word = query->words[i];
        if (i - first < SAVED || !is_code(&query->code, word)) {
            continue;
        }
        *pc = word;
        found++;
        if (is_system_call(&query->code, word) || is_system_call(&query->code, word - 4)) {
            return true;
        }
    }
    return found == 1;
}

/* Kernels differ in all but this: x1 to x31 lie in order, with the pc close by. */
static bool find_trap_frame(const struct st_trap_frame_query *query, struct st_registers *registers)
{
    for (size_t first = 0; first + SAVED <= query->count; first++) {
        const uint64_t *saved = &query->words[first];
        uint64_t sp = saved[ST_RV_SP - 1];
        if (is_code(&query->code, saved[ST_RV_RA - 1]) && sp % STACK_ALIGNMENT == 0 &&
            query->is_writable(query->context, sp - 1) &&
            find_saved_pc(query, first, &registers->pc)) {
            for (unsigned number = 0; number <= SAVED; number++) {
                st_register_set(registers, number, number ? saved[number - 1] : 0);
            }
            return true;
        }
    }
    return false;
}

const struct st_system_arch st_system_riscv32 = {
    .thread_pointer = THREAD_POINTER,
    .global_pointer = GLOBAL_POINTER,
    .fewest_levels = 2, /* Sv32 */
    .most_levels = 2,
    .scratch_name = "sscratch",
    .register_named = register_named,
    .tables_of = st_rv_tables_of,
    .translate = st_rv_translate,
    .list_user_code = st_rv_list_user_code,
    .find_kernel_instructions = find_kernel_instructions,
    .is_user_trap = is_user_trap,
    .undo_trap = undo_trap,
    .returns_to_user = returns_to_user,
    .find_trap_frame = find_trap_frame,
};

const struct st_system_arch st_system_riscv64 = {
    .thread_pointer = THREAD_POINTER,
    .global_pointer = GLOBAL_POINTER,
    .fewest_levels = 3, /* Sv39 to Sv57 */
    .most_levels = 5,
    .scratch_name = "sscratch",
    .register_named = register_named,
    .tables_of = st_rv_tables_of,
    .translate = st_rv_translate,
    .list_user_code = st_rv_list_user_code,
    .find_kernel_instructions = find_kernel_instructions,
    .is_user_trap = is_user_trap,
    .undo_trap = undo_trap,
    .returns_to_user = returns_to_user,
    .find_trap_frame = find_trap_frame,
};
