/* What one instruction of a log wrote and accessed, against what the model did. */
#include "tools/trace/diff/follower.h"
#include "tools/trace/diff/state.h"

#define LONGEST_POLL 8 /* instructions in a loop that waits for memory to change */

/* A log may give only the 32 bits of a single. */
static uint64_t widen(const struct st_follower *follower, const struct st_write *write,
                      const struct st_iss_op *op)
{
    bool is_bare = st_is_float(write->reg) && !follower->facts->has_wide_floats &&
                   write->value <= UINT32_MAX && (op->unused_bits || write->reg != op->rd);
    return is_bare ? write->value | ST_NAN_BOX : write->value;
}

/* What a load of these bytes leaves in its register. */
static uint64_t as_loaded(const struct st_iss *iss, const struct st_iss_op *op, uint64_t bytes)
{
    bytes &= st_byte_mask(op->access_size);
    if (op->operation == ST_OP_FLOAD) {
        return op->unused_bits ? bytes | ST_NAN_BOX : bytes;
    }
    unsigned unused_bits = op->operation == ST_OP_LOAD_UNSIGNED ? 0 : 64 - 8U * op->access_size;
    return st_fill_sign(bytes, unused_bits) & iss->xlen_mask;
}

void st_follower_fill_guide(struct st_follower *follower, const struct st_diff_step *step,
                            const struct st_iss_op *op)
{
    struct st_iss *iss = follower->iss;
    struct st_iss_guide *guide = &iss->guide;
    for (uint32_t i = 0; i < step->write_count; i++) {
        if (step->writes[i].reg == op->rd && op->rd) {
            guide->told |= ST_TOLD_RESULT;
            guide->result = widen(follower, &step->writes[i], op);
        }
    }

    for (uint32_t i = 0; i < step->access_count; i++) {
        const struct st_access *access = &step->accesses[i];
        bool is_split = step->access_count > 1 && access->address != step->accesses->address;
        if (is_split) {
            guide->told &= ~(unsigned)(ST_TOLD_ADDRESS | ST_TOLD_STORED);
        }
        if (is_split || access->size != op->access_size || !access->size) {
            break;
        }
        guide->told |= ST_TOLD_ADDRESS;
        guide->address = access->address;
        if (access->has_value && access->op == ST_STORE) {
            guide->told |= ST_TOLD_STORED;
            guide->stored = access->value;
        } else if (access->has_value && !follower->facts->has_writes && op->operation != ST_OP_SC) {
            guide->told |= ST_TOLD_RESULT;
            guide->result = as_loaded(iss, op, access->value);
        }
    }

    if (ST_UNLIKELY(st_op_is_csr(op)) && follower->options->skips_csr[op->csr]) {
        st_iss_forget_csr(iss, op->csr);
    }
}

static uint64_t physical_address(const struct st_iss *iss)
{
    return iss->events & ST_DID_LACK_ADDRESS ? iss->access.address
                                             : st_iss_physical(&iss->access, 0);
}

/*
 * Harts race, and a log's order of them is not exact. But none writes where another has saved a
 * register, and without those a log that has no values would lose all at each return.
 */
static bool may_be_shared(const struct st_follower *follower)
{
    const struct st_iss *iss = follower->iss;
    const struct st_iss_op *op = iss->op;
    return follower->facts->unread_fields & ST_FIELD_OTHER_HARTS &&
           (iss->guide.told & ST_TOLD_RESULT || op->rs1 != ST_RV_SP ||
            op->access_size != iss->isa.xlen / 8 || !st_rv_is_saved(op->rd));
}

static bool is_device(const struct st_follower *follower, const struct st_diff_step *step)
{
    return (step->access_count && step->accesses->is_device) || may_be_shared(follower) ||
           st_memory_map_is_device(&follower->map, follower->iss->access.address) ||
           st_memory_map_is_device(&follower->map, physical_address(follower->iss));
}

static bool may_change_outside(const struct st_follower *follower, const struct st_diff_step *step)
{
    const struct st_iss *iss = follower->iss;
    return is_device(follower, step) ||
           (!st_memory_map_is_ram(&follower->map, physical_address(iss)) &&
            (iss->events & ST_DID_LACK_ADDRESS || !st_is_filled_like_ram(iss->access.pages[0])));
}

/*
 * A loop that loads one address, stores nothing and carries no register from one round to the next
 * can only be waiting for someone else.
 */
static bool is_polling(const struct st_follower *follower, const struct st_diff_step *step)
{
    return follower->polled_pc == step->pc &&
           follower->polled_address == follower->iss->access.address &&
           follower->count - follower->polled_at <= LONGEST_POLL &&
           !(follower->input_registers & follower->written_registers & ~(uint64_t)1);
}

/* Where something other than the hart may have changed memory, a load gives what the log says. */
static ST_NOINLINE void follow_outside_change(struct st_follower *follower,
                                              const struct st_diff_step *step)
{
    struct st_iss *iss = follower->iss;
    const struct st_iss_op *op = iss->op;
    bool is_told = iss->guide.told & ST_TOLD_RESULT;
    if (!may_change_outside(follower, step)) {
        if (!is_told || !is_polling(follower, step)) {
            return;
        }
        st_ram_forget_all(iss->ram);
    }

    struct st_model_findings *findings = &follower->findings;
    if (is_told && !is_device(follower, step) && findings->guessed_loads++ == 0) {
        findings->guessed_address = iss->access.address;
    }
    if (is_told) {
        st_iss_set_register(iss, op->rd, as_loaded(iss, op, iss->guide.result));
    } else {
        st_iss_forget_register(iss, op->rd);
    }

    bool is_kept = is_told && !(iss->events & ST_DID_STORE);
    st_iss_amend_access(iss, (struct st_partial){iss->guide.result, is_kept ? UINT64_MAX : 0});
    iss->events |= ST_DID_LACK_STORED | (is_told ? ST_DID_LEARN : ST_DID_LACK_RESULT);
}

static void note_load(struct st_follower *follower, const struct st_diff_step *step)
{
    const struct st_iss *iss = follower->iss;
    const struct st_iss_op *op = iss->op;
    if (!(iss->guide.told & ST_TOLD_RESULT) ||
        (iss->guide.result ^ iss->registers[op->rd]) & st_byte_mask(op->access_size)) {
        follow_outside_change(follower, step);
    }
    follower->polled_pc = step->pc;
    follower->polled_address = iss->access.address;
    follower->polled_at = follower->count;
    follower->input_registers = follower->written_registers = 0;
}

/* Any other command than the exit is a system call, which may write anywhere. */
static ST_NOINLINE void note_tohost(struct st_follower *follower)
{
    const struct st_iss *iss = follower->iss;
    bool has_value = !(iss->events & ST_DID_LACK_STORED) || iss->guide.told & ST_TOLD_STORED;
    follower->has_lost_store |= !has_value;
    if (has_value && st_is_exit_command(iss->access.stored)) {
        follower->exit_command = iss->access.stored;
    } else if (!has_value || iss->access.stored) {
        st_ram_forget_all(iss->ram);
    }
}

static void note_store(struct st_follower *follower)
{
    const struct st_iss *iss = follower->iss;
    uint64_t tohost = follower->options->tohost;
    follower->polled_pc = 0;
    if (ST_UNLIKELY(iss->events & ST_DID_LACK_ADDRESS)) {
        follower->has_lost_store = true;
        return;
    }
    if (iss->op->rs1 == ST_RV_SP) {
        st_memory_map_note(&follower->map, ST_STACK_RAM, physical_address(iss));
    }
    if (ST_UNLIKELY(physical_address(iss) == tohost) && tohost) {
        note_tohost(follower);
    }
}

/* A core may fetch the whole aligned words around the bytes that it loads. */
static bool is_word_around(const struct st_access *access, uint64_t offset, unsigned size)
{
    return access->op == ST_LOAD && access->size >= sizeof(uint32_t) &&
           access->address % access->size == 0 && (offset < size || 0 - offset < access->size);
}

/* A log has virtual or physical addresses. `covered` gains a bit for each byte of a store. */
static bool check_access(struct st_follower *follower, const struct st_access *access,
                         unsigned *covered)
{
    const struct st_iss *iss = follower->iss;
    const struct st_iss_access *own = &iss->access;
    unsigned size = access->size ?: own->size;
    uint64_t offset = access->address - own->address;
    if (offset && !is_word_around(access, offset, own->size) && offset >= own->size) {
        /* Where the mapping is unknown, so is the page of a physical address. Spike's are virtual.
         */
        bool is_any_page = iss->events & ST_DID_LACK_ADDRESS && !follower->facts->omits_traps;
        offset = access->address - physical_address(iss);
        offset = is_any_page ? st_fill_sign(offset, 64 - ST_RV_PAGE_SHIFT) : offset;
    }

    follower->fields |= ST_FIELD_ACCESSES;
    if (!st_fits(offset, size, own->size) && !is_word_around(access, offset, own->size)) {
        return offset
                   ? st_follower_differs(follower, ST_DIFFERENT_ADDRESS, access->op,
                                         access->address, own->address)
                   : st_follower_differs(follower, ST_DIFFERENT_SIZE, access->op, size, own->size);
    }
    if (access->op == ST_LOAD) {
        return true;
    }

    *covered |= ((1U << size) - 1) << offset;
    if (!access->has_value || iss->events & ST_DID_LACK_STORED) {
        return true;
    }
    uint64_t value = st_low_bytes(own->stored >> 8 * offset, size);
    follower->fields |= ST_FIELD_STORED_VALUES;
    return st_low_bytes(access->value, size) == value ||
           st_follower_differs(follower, ST_DIFFERENT_VALUE, ST_STORE, access->value, value);
}

/* Test benches that imitate Spike's lines have no CSRs, and may leave out more. */
static bool tells_all(const struct st_follower *follower, const struct st_diff_step *step)
{
    return follower->facts->omits_traps && follower->fields & ST_FIELD_CSRS && !step->is_unfinished;
}

static bool check_accesses(struct st_follower *follower, const struct st_diff_step *step)
{
    const struct st_iss *iss = follower->iss;
    const struct st_iss_op *op = iss->op;
    bool is_conditional = op->operation == ST_OP_SC;
    bool is_loose = (is_conditional || op->operation == ST_OP_AMO) && !tells_all(follower, step);
    if (st_op_is_cache_block(op) || (is_loose && !(iss->events & ST_DID_STORE)) ||
        (iss->events & ST_DID_LACK_ADDRESS && iss->access.lacks_virtual)) {
        return true;
    }

    /* QEMU carries out an sc as a load and a store. */
    unsigned covered = 0;
    for (uint32_t i = 0; i < step->access_count; i++) {
        const struct st_access *access = &step->accesses[i];
        if (!(iss->events & (access->op == ST_LOAD ? ST_DID_LOAD : ST_DID_STORE)) &&
            !(is_conditional && access->op == ST_LOAD)) {
            return st_follower_misses(follower, ST_DIFFERENT_ADDRESS, access->op, ST_REF,
                                      access->address);
        }
        if (!check_access(follower, access, &covered)) {
            return false;
        }
    }

    follower->has_stores |= covered != 0;
    if (!(iss->events & ST_DID_STORE) || covered == (1U << iss->access.size) - 1) {
        return true;
    }
    if (covered) {
        return st_follower_differs(follower, ST_DIFFERENT_SIZE, ST_STORE,
                                   (unsigned)__builtin_popcount(covered), iss->access.size);
    }
    return !follower->has_stores || step->is_unfinished || is_loose ||
           (!tells_all(follower, step) && may_change_outside(follower, step)) ||
           follower->facts->spotty_fields & ST_FIELD_ACCESSES ||
           st_follower_misses(follower, ST_DIFFERENT_ADDRESS, ST_STORE, ST_DUT,
                              iss->access.address);
}

static bool check_csr(struct st_follower *follower, const struct st_write *write)
{
    struct st_iss *iss = follower->iss;
    unsigned csr = write->reg - ST_FIRST_CSR;
    if (follower->options->skips_csr[csr]) {
        st_iss_set_csr(iss, csr, write->value);
        return true;
    }
    follower->fields |= ST_FIELD_CSRS;
    return st_iss_learn_csr(iss, csr, write->value) ||
           st_follower_differs(follower, ST_DIFFERENT_REGISTER, write->reg, write->value,
                               st_iss_expected_csr(iss, csr, write->value));
}

/* A log may also repeat registers that the instruction does not write. */
ST_INLINE bool check_register(struct st_follower *follower, const struct st_write *write)
{
    struct st_iss *iss = follower->iss;
    uint64_t value = widen(follower, write, iss->op);
    follower->has_writes[st_is_float(write->reg)] = true;
    follower->fields |= ST_FIELD_REGISTERS;
    if (ST_UNLIKELY(!st_iss_knows(iss, write->reg))) {
        st_iss_set_register(iss, write->reg, value);
    }

    uint64_t own = st_iss_register(iss, write->reg);
    if (ST_LIKELY(value == own || write->value == own)) {
        return true;
    }
    return write->reg == iss->op->rd
               ? st_follower_differs(follower, ST_DIFFERENT_REGISTER, write->reg, value, own)
               : st_follower_misses(follower, ST_DIFFERENT_REGISTER, write->reg, ST_REF, value);
}

bool st_follower_check_unchanged(struct st_follower *follower, const struct st_diff_step *step)
{
    /* A core's tracer may print a result that was never written. QEMU shows the registers. */
    const struct st_iss *iss = follower->iss;
    unsigned rd = strcmp(follower->facts->format, "qemu") == 0 ? ST_RV_ZERO : iss->op->rd;
    for (uint32_t i = 0; i < step->write_count && iss->events & ST_DID_TRAP; i++) {
        const struct st_write *write = &step->writes[i];
        if (write->reg && write->reg < ST_FIRST_FLOAT && write->reg != rd &&
            !check_register(follower, write)) {
            return false;
        }
    }
    return true;
}

/* Some logs tell only of changes, and some of only one register file. */
static bool may_lack_write(const struct st_follower *follower, const struct st_diff_step *step,
                           struct st_partial old_rd)
{
    const struct st_iss *iss = follower->iss;
    unsigned rd = iss->op->rd;
    bool may_be_same =
        !old_rd.known || !st_iss_knows(iss, rd) || old_rd.value == iss->registers[rd];
    return !follower->has_writes[st_is_float(rd)] || step->is_unfinished ||
           (may_be_same && !tells_all(follower, step)) ||
           follower->facts->spotty_fields & ST_FIELD_REGISTERS ||
           (follower->facts->has_gaps && st_is_float(rd));
}

/* A core that fails to raise a flag shows no write of fflags. */
static ST_NOINLINE bool shows_altered_csr(struct st_follower *follower,
                                          const struct st_diff_step *step)
{
    const struct st_iss *iss = follower->iss;
    unsigned csr = st_op_is_csr(iss->op)     ? iss->op->csr
                   : st_op_is_float(iss->op) ? ST_CSR_FFLAGS
                                             : ST_CSR_MSTATUS;
    for (uint32_t i = 0; i < step->write_count; i++) {
        unsigned reg = step->writes[i].reg;
        if (st_is_csr(reg) && st_csr_family(reg - ST_FIRST_CSR) == st_csr_family(csr)) {
            return true;
        }
    }
    return !tells_all(follower, step) || follower->options->skips_csr[csr] ||
           st_follower_misses(follower, ST_DIFFERENT_REGISTER, ST_FIRST_CSR + csr, ST_DUT,
                              st_iss_read_csr(iss, csr).value);
}

ST_INLINE bool check_writes(struct st_follower *follower, const struct st_diff_step *step,
                            struct st_partial old_rd)
{
    const struct st_iss *iss = follower->iss;
    for (uint32_t i = 0; i < step->write_count; i++) {
        const struct st_write *write = &step->writes[i];
        if (write->reg < ST_FIRST_CSR ? write->reg && !check_register(follower, write)
                                      : st_is_csr(write->reg) && !check_csr(follower, write)) {
            return false;
        }
    }

    unsigned rd = iss->op->rd;
    if (!(iss->guide.told & ST_TOLD_RESULT)) {
        return !rd || may_lack_write(follower, step, old_rd) ||
               st_follower_misses(follower, ST_DIFFERENT_REGISTER, rd, ST_DUT,
                                  st_iss_register(iss, rd));
    }
    if (ST_LIKELY(follower->facts->has_writes) || !rd) {
        return true;
    }
    follower->fields |= ST_FIELD_LOADED_VALUES;
    return iss->guide.result == st_iss_register(iss, rd) ||
           st_follower_differs(follower, ST_DIFFERENT_VALUE, ST_LOAD, iss->guide.result,
                               st_iss_register(iss, rd));
}

bool st_follower_check_effects(struct st_follower *follower, const struct st_diff_step *step,
                               struct st_partial old_rd)
{
    const struct st_iss *iss = follower->iss;
    if (iss->events & ST_DID_LOAD) {
        note_load(follower, step);
    }
    if ((step->access_count || iss->events & ST_DID_STORE) && !check_accesses(follower, step)) {
        return false;
    }
    if (iss->events & ST_DID_STORE) {
        note_store(follower);
    }

    if (ST_UNLIKELY(iss->events & (ST_DID_LEARN | ST_DID_LACK_RESULT)) && iss->op->rd) {
        ++*(iss->events & ST_DID_LEARN ? &follower->findings.learned : &follower->findings.unknown);
    }
    follower->findings.old_instructions += (iss->events & ST_DID_RUN_OLD_CODE) != 0;
    follower->input_registers |= iss->op->sources & ~follower->written_registers;
    follower->written_registers |= (uint64_t)1 << iss->op->rd;
    return check_writes(follower, step, old_rd) &&
           (ST_LIKELY(!(iss->events & ST_DID_ALTER_CSR)) || shows_altered_csr(follower, step));
}
