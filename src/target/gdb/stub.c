#include "target/gdb/stub.h"

#include "arch/arm/cortex_m.h"
#include "arch/riscv/decode.h"
#include "base/buffer.h"
#include "base/must.h"

#define REGISTERS 32 /* of RISC-V */
#define MAX_BLOCK ((REGISTERS + 1) * sizeof(uint64_t))
#define MAX_STEP_TRIES 8

struct st_remote_stub {
    struct st_target target;
    struct st_gdb *gdb;
    const struct st_gdb_register *pc; /* the general registers come before it */

    /* RISC-V's priv and satp, or a Cortex-M's psp, as far as the stub has them. */
    const struct st_gdb_register *others[2];
    size_t other_count;
    bool has_exited;
    bool is_qemu; /* it steps off a breakpoint unaided */

    /* The instruction that the hart last read stands at, if someone has read it since. */
    uint64_t hart;
    uint64_t hart_pc;
    bool has_bits;
    uint8_t bits[4];
};

static bool list_threads(struct st_target *target, st_u64s *ids)
{
    struct st_remote_stub *stub = (struct st_remote_stub *)target;
    return !stub->has_exited && st_gdb_threads(stub->gdb, ids);
}

static void take_others(const struct st_remote_stub *stub, const uint64_t *others,
                        struct st_hart *hart)
{
    if (st_arch_is_riscv(stub->target.arch)) {
        /* The hypervisor extension adds a third bit to `priv`. */
        hart->privilege = (enum st_privilege)(others[0] & 3);
        hart->satp = others[1];
    } else {
        st_register_set(&hart->thread.registers, ST_ARM_PSP, others[0]);
    }
}

static bool read_hart(struct st_target *target, uint64_t id, struct st_hart *hart)
{
    struct st_remote_stub *stub = (struct st_remote_stub *)target;
    size_t word = target->arch->word_size;
    uint8_t block[MAX_BLOCK + ST_SLACK] = {0};
    uint64_t others[ST_COUNT(stub->others)] = {0};
    if (stub->has_exited || !st_gdb_select(stub->gdb, id) ||
        !st_gdb_read_registers(stub->gdb, block, (stub->pc->number + 1) * word, stub->others,
                               others, stub->other_count)) {
        return false;
    }

    *hart = (struct st_hart){.thread.tid = id, .privilege = ST_PRIVILEGE_NONE};
    struct st_registers *registers = &hart->thread.registers;
    struct st_cursor in = st_cursor_over(block, MAX_BLOCK, false);
    for (unsigned number = 0; number < stub->pc->number; number++) {
        st_register_set(registers, number, st_read_sized(&in, (unsigned)word));
    }
    registers->pc = st_read_sized(&in, (unsigned)word);
    registers->mode = target->arch->mode_bit; /* a Cortex-M has only Thumb code */
    if (stub->other_count > 0) {
        take_others(stub, others, hart);
    }

    stub->hart = id;
    stub->hart_pc = registers->pc;
    stub->has_bits = false;
    return true;
}

static bool read_register(struct st_target *target, uint64_t id, const char *name, uint64_t *value)
{
    struct st_remote_stub *stub = (struct st_remote_stub *)target;
    const struct st_gdb_register *which = st_gdb_register_named(stub->gdb, name);
    return which && !stub->has_exited && st_gdb_select(stub->gdb, id) &&
           st_gdb_read_register(stub->gdb, which, value);
}

static enum st_memory_status read_virtual(struct st_target *target, uint64_t id,
                                          uint64_t runtime_addr, void *to, size_t size)
{
    struct st_remote_stub *stub = (struct st_remote_stub *)target;
    if (stub->has_exited || !st_gdb_select(stub->gdb, id) ||
        !st_gdb_use_physical(stub->gdb, false)) {
        return ST_MEMORY_CUT_OFF;
    }
    enum st_memory_status status = st_gdb_read(stub->gdb, runtime_addr, to, size);
    uint64_t offset = stub->hart_pc - runtime_addr;
    if (status == ST_MEMORY_READ && id == stub->hart && st_fits(offset, sizeof stub->bits, size)) {
        memcpy(stub->bits, (const uint8_t *)to + offset, sizeof stub->bits);
        stub->has_bits = true;
    }
    return status;
}

static enum st_memory_status read_physical(struct st_target *target, uint64_t physical_addr,
                                           void *to, size_t size)
{
    struct st_remote_stub *stub = (struct st_remote_stub *)target;
    return !stub->has_exited && st_gdb_use_physical(stub->gdb, true)
               ? st_gdb_read(stub->gdb, physical_addr, to, size)
               : ST_MEMORY_CUT_OFF;
}

static bool monitor(struct st_target *target, const char *command, struct st_buffer *out)
{
    struct st_remote_stub *stub = (struct st_remote_stub *)target;
    return st_gdb_monitor(stub->gdb, command, out);
}

static bool set_breakpoint(struct st_target *target, uint64_t runtime_addr, unsigned size)
{
    return st_gdb_set_breakpoint(((struct st_remote_stub *)target)->gdb, runtime_addr, size);
}

static bool clear_breakpoint(struct st_target *target, uint64_t runtime_addr, unsigned size)
{
    struct st_remote_stub *stub = (struct st_remote_stub *)target;
    (void)size;
    return stub->has_exited || st_gdb_clear_breakpoint(stub->gdb, runtime_addr);
}

static bool check(struct st_target *target, struct st_error *err)
{
    struct st_remote_stub *stub = (struct st_remote_stub *)target;
    if (stub->has_exited) {
        return st_fail_as(err, ESRCH, "%s: the target has exited", stub->target.name);
    }
    return st_gdb_check(stub->gdb, err);
}

static const struct st_arch *arch_of(const struct st_remote_stub *stub)
{
    const struct st_gdb_register *pc = stub->pc;
    if (pc && st_gdb_is_cortex_m(stub->gdb) && pc->number == st_arch_arm.pc && pc->size == 4) {
        return &st_arch_arm;
    }
    if (!pc || !st_slice_starts(st_slice_of(st_gdb_architecture(stub->gdb)), "riscv") ||
        pc->number != REGISTERS) {
        return NULL;
    }
    return pc->size == 4 ? &st_arch_riscv32 : pc->size == 8 ? &st_arch_riscv64 : NULL;
}

static bool find_registers(struct st_remote_stub *stub, struct st_error *err)
{
    const char *architecture = st_gdb_architecture(stub->gdb);
    stub->pc = st_gdb_register_named(stub->gdb, "pc");
    stub->target.arch = arch_of(stub);
    if (!stub->target.arch) {
        return st_fail(err, "%s: the target must be RISC-V or Arm Cortex-M, but the stub %s%.40s",
                       stub->target.name, *architecture ? "describes " : "does not describe it",
                       architecture);
    }

    bool is_riscv = st_arch_is_riscv(stub->target.arch);
    stub->others[0] = st_gdb_register_named(stub->gdb, is_riscv ? "priv" : "psp");
    stub->others[1] = is_riscv ? st_gdb_register_named(stub->gdb, "satp") : NULL;
    stub->other_count = !stub->others[0] ? 0 : stub->others[1] ? 2 : 1;
    return true;
}

static const struct st_target_ops ops = {
    .read = read_virtual,
    .check = check,
    .list_threads = list_threads,
    .read_hart = read_hart,
    .read_register = read_register,
    .set_breakpoint = set_breakpoint,
    .clear_breakpoint = clear_breakpoint,
    .read_physical = read_physical,
    .monitor = monitor,
};

struct st_remote_stub *st_stub_open(struct st_gdb *gdb, const char *name, struct st_error *err)
{
    struct st_remote_stub *stub = calloc(1, sizeof *stub);
    if (!stub) {
        st_gdb_leave(gdb); /* or the machine would stay stopped */
        st_die_of_memory();
    }
    stub->target = (struct st_target){.ops = &ops, .name = name};
    stub->gdb = gdb;
    if (!find_registers(stub, err)) {
        st_stub_close(stub, true);
        return NULL;
    }
    stub->is_qemu = st_gdb_has_physical(gdb);
    stub->target.has_physical_memory = stub->is_qemu && st_arch_is_riscv(stub->target.arch);
    return stub;
}

void st_stub_close(struct st_remote_stub *stub, bool lets_it_run)
{
    if (!stub) {
        return;
    }
    if (stub->is_qemu && !lets_it_run) {
        struct st_slice reply;
        st_gdb_use_physical(stub->gdb, false);
        st_gdb_ask(stub->gdb, "qC", &reply); /* which sends what is queued */
    } else if (!stub->has_exited) {
        st_gdb_leave(stub->gdb);
    }
    st_gdb_close(stub->gdb);
    st_vec_free(&stub->target.threads);
    free(stub);
}

struct st_target *st_stub_target(struct st_remote_stub *stub)
{
    return &stub->target;
}

struct st_gdb *st_stub_client(struct st_remote_stub *stub)
{
    return stub->gdb;
}

/* A RISC-V hart has no stack then, and has made no call. A Cortex-M has all ones in its lr. */
static bool is_at_reset(const struct st_arch *arch, const struct st_hart *hart)
{
    const uint64_t *values = hart->thread.registers.values;
    if (!st_arch_is_riscv(arch)) {
        return values[arch->link] == UINT32_MAX;
    }
    return hart->privilege == ST_PRIVILEGE_MACHINE && values[arch->sp] == 0 &&
           values[arch->link] == 0;
}

bool st_stub_is_at_reset(struct st_remote_stub *stub)
{
    ST_AUTO_FREE st_u64s ids = {0};
    bool are_all = list_threads(&stub->target, &ids);
    ST_VEC_EACH (id, &ids) {
        struct st_hart hart;
        are_all &= read_hart(&stub->target, *id, &hart) && is_at_reset(stub->target.arch, &hart);
    }
    return are_all;
}

void st_stub_note(struct st_remote_stub *stub, const struct st_gdb_stop *stop)
{
    stub->has_exited |= stop->event == ST_GDB_EXITED || stop->event == ST_GDB_KILLED;
}

/* False for an instruction that could trap, or touches more than the general registers. */
static bool emulate(uint32_t bits, unsigned xlen, struct st_registers *registers)
{
    struct st_rv_instruction op = st_rv_decode(bits, xlen);
    uint64_t result = registers->pc + op.size;
    uint64_t next = result;
    if (!op.name) {
        return false;
    }
    if (op.flow == ST_RV_JUMP_REGISTER) {
        next = (registers->values[op.rs1] + (uint64_t)op.immediate) & ~(uint64_t)1;
    } else if (strcmp(op.name, "addi") == 0 || strcmp(op.name, "add") == 0 ||
               strcmp(op.name, "lui") == 0) {
        result = registers->values[op.rs1] + registers->values[op.rs2] + (uint64_t)op.immediate;
    } else if (strcmp(op.name, "auipc") == 0) {
        result = registers->pc + (uint64_t)op.immediate;
    } else {
        return false;
    }
    registers->values[op.rd] = op.rd == ST_RV_ZERO ? 0 : result;
    registers->pc = next;
    return true;
}

static bool write_hart(struct st_remote_stub *stub, uint64_t id,
                       const struct st_registers *registers)
{
    size_t word = stub->target.arch->word_size;
    uint8_t block[MAX_BLOCK];
    for (size_t number = 0; number <= REGISTERS; number++) {
        uint64_t value = number < REGISTERS ? registers->values[number] : registers->pc;
        st_store_sized(block + number * word, (unsigned)word, value, false);
    }
    return st_gdb_select(stub->gdb, id) &&
           st_gdb_write_registers(stub->gdb, block, (REGISTERS + 1) * word);
}

/* When two harts have stopped at once, QEMU may report the second stop in place of the step. */
static bool step(struct st_remote_stub *stub, const struct st_hart *hart)
{
    uint64_t pc = hart->thread.registers.pc;
    for (int i = 0; i < MAX_STEP_TRIES && pc == hart->thread.registers.pc; i++) {
        struct st_gdb_stop stop;
        if (!st_gdb_step(stub->gdb, hart->thread.tid, &stop)) {
            return false;
        }
        st_stub_note(stub, &stop);
        if (stub->has_exited || !st_gdb_select(stub->gdb, hart->thread.tid) ||
            !st_gdb_read_register(stub->gdb, stub->pc, &pc)) {
            return false;
        }
    }
    return true;
}

bool st_stub_pass(struct st_remote_stub *stub, const struct st_hart *hart)
{
    const struct st_arch *arch = stub->target.arch;
    struct st_registers registers = hart->thread.registers;
    unsigned size = st_gdb_breakpoint_size(stub->gdb, registers.pc);
    if (size == 0) {
        return true;
    }
    if (!stub->is_qemu) {
        return st_gdb_clear_breakpoint(stub->gdb, registers.pc) && step(stub, hart) &&
               st_gdb_set_breakpoint(stub->gdb, registers.pc, size);
    }

    bool has_bits = st_arch_is_riscv(arch) && stub->has_bits && stub->hart == hart->thread.tid;
    return has_bits && emulate(st_load32(stub->bits, false), 8 * arch->word_size, &registers)
               ? write_hart(stub, hart->thread.tid, &registers)
               : step(stub, hart);
}
