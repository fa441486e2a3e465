/* The built-in reference: the model, following the DUT. */
#include <inttypes.h>

#include "arch/riscv/encoding.h"
#include "arch/riscv/registers.h"
#include "tools/trace/lib/difftest/lockstep.h"
#include "tools/trace/lib/iss/follow.h"
#include "tools/trace/lib/listing.h"

struct watched_register {
    const void *variable;
    uint64_t last; /* the value that was last found right */
    unsigned number;
    bool is_narrow;
};

struct model_reference {
    struct st_iss *iss;
    ST_VEC(struct watched_register) watches;
    union {
        uint32_t narrow[ST_MOST_DUT_REGISTERS];
        uint64_t wide[ST_MOST_DUT_REGISTERS];
    } registers;
    struct st_ram ram;
};

static uint64_t read_variable(const struct watched_register *watch)
{
    if (!watch->is_narrow) {
        return *(const uint64_t *)watch->variable;
    }
    return *(const uint32_t *)watch->variable | (st_is_float(watch->number) ? ST_NAN_BOX : 0);
}

static void set_register(struct st_iss *iss, unsigned number, uint64_t value)
{
    if (st_is_csr(number)) {
        st_iss_set_csr(iss, number - ST_FIRST_CSR, value);
    } else {
        st_iss_set_register(iss, number, value);
    }
}

bool st_model_reference_set(struct symtrail_difftest *test, unsigned number, uint64_t value,
                            const void *watched, size_t size)
{
    struct model_reference *model = test->reference;
    struct watched_register watch = {watched, value, number, size == sizeof(uint32_t)};
    watch.last = watched ? read_variable(&watch) : value;
    set_register(model->iss, number, watch.last);
    if (watched && !st_vec_push(&model->watches, watch)) {
        st_put(&test->failure, "out of memory");
        return false;
    }
    return true;
}

ST_INLINE void publish_register(struct symtrail_difftest *test, unsigned reg)
{
    struct model_reference *model = test->reference;
    if (test->width == sizeof(uint32_t)) {
        model->registers.narrow[reg] = (uint32_t)model->iss->registers[reg];
    } else {
        model->registers.wide[reg] = model->iss->registers[reg];
    }
}

/* Takes from the DUT each integer register that the model does not know. */
static void complete_registers(struct symtrail_difftest *test)
{
    struct model_reference *model = test->reference;
    for (unsigned reg = 0; reg < ST_MOST_DUT_REGISTERS; reg++) {
        if (!st_iss_knows(model->iss, reg)) {
            bool is_there = reg < test->options.register_count;
            uint64_t value = is_there ? st_lockstep_word(test, test->options.registers, reg) : 0;
            st_iss_set_register(model->iss, reg, value);
        }
        publish_register(test, reg);
    }
}

static void take_dut_state(struct symtrail_difftest *test, uint32_t bits)
{
    struct model_reference *model = test->reference;
    struct st_iss *iss = model->iss;
    struct st_rv_instruction decoded = st_rv_decode(bits, iss->isa.xlen);
    st_iss_forget_register(iss, decoded.rd);
    if (!decoded.name) {
        st_iss_forget_floats(iss);
    }
    iss->unknown |= UINT32_MAX - 1;
    complete_registers(test);

    ST_VEC_EACH (watch, &model->watches) {
        watch->last = read_variable(watch);
        set_register(iss, watch->number, watch->last);
    }
    iss->pc = test->ref_pc = test->pc;
    iss->pc_state = ST_PC_KNOWN;
}

/* What the DUT has stored to RAM is there from now on, also if the model lacks the instruction. */
static void skip(struct symtrail_difftest *test, uint32_t bits)
{
    struct model_reference *model = test->reference;
    struct st_iss *iss = model->iss;
    const struct st_iss_op *op = st_op_cache_get(&iss->ops, st_rv_trim(bits), iss->isa.xlen);
    bool is_lacking =
        op->operation == ST_OP_UNKNOWN || (st_op_may_be_zcm(op) && !(iss->isa.present & ST_EXT_D));
    if (is_lacking && !(test->options.flags & SYMTRAIL_DIFFTEST_STORES)) {
        st_ram_forget_all(&model->ram);
    }
    ST_VEC_EACH (store, &test->stores) {
        uint64_t bytes = htole64(store->value);
        st_ram_write(&model->ram, store->address, &bytes, store->size);
    }
    if (st_op_is_csr(op) && st_op_writes_csr(op)) {
        st_iss_forget_csr(iss, op->csr);
    }
    take_dut_state(test, bits);
}

static ST_COLD bool watch_differs(struct symtrail_difftest *test, unsigned number, uint64_t dut,
                                  uint64_t ref)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer name = {0};
    st_put_register(&name, number);
    return st_lockstep_differs(test, st_buffer_string(&name), dut, ref);
}

static bool check_watch(struct symtrail_difftest *test, struct st_iss *iss, unsigned number,
                        uint64_t value)
{
    if (!st_is_csr(number)) {
        if (!st_iss_knows(iss, number)) {
            st_iss_set_register(iss, number, value);
        }
        return value == iss->registers[number] ||
               watch_differs(test, number, value, iss->registers[number]);
    }

    value &= iss->xlen_mask;
    unsigned csr = number - ST_FIRST_CSR;
    return st_iss_learn_csr(iss, csr, value) ||
           watch_differs(test, number, value, st_iss_expected_csr(iss, csr, value));
}

static bool check_watches(struct symtrail_difftest *test)
{
    struct model_reference *model = test->reference;
    struct st_iss *iss = model->iss;
    bool has_changed_csrs = iss->events & ST_DID_CHANGE_CSR;
    bool agree = true;
    ST_VEC_EACH (watch, &model->watches) {
        uint64_t value = read_variable(watch);
        bool may_be_new =
            st_is_csr(watch->number) ? has_changed_csrs : watch->number == iss->op->rd;
        if (value != watch->last || may_be_new) {
            watch->last = value;
            agree &= check_watch(test, iss, watch->number, value);
        }
    }
    return agree;
}

static bool is_in_memory(const struct st_ram *ram, struct st_dut_store *store)
{
    uint8_t bytes[sizeof store->value] = {0};
    bool is_known = st_ram_read(ram, store->address, bytes, store->size);
    uint64_t told = store->value;
    store->value = st_load64(bytes, false);
    return !is_known || store->value == told;
}

/* With paging, the DUT may tell of the page table entries that it marks, and of two pages. */
static bool check_against_memory(struct symtrail_difftest *test)
{
    const struct model_reference *model = test->reference;
    ST_VEC_EACH (told, &test->stores) {
        struct st_dut_store found = *told;
        if (!is_in_memory(&model->ram, &found)) {
            return st_lockstep_store_differs(test, told, &found);
        }
    }
    return true;
}

static bool check_stores(struct symtrail_difftest *test, const struct st_iss *iss)
{
    const struct st_iss_access *access = &iss->access;
    bool has_stored = iss->events & ST_DID_STORE;
    if (!(test->options.flags & SYMTRAIL_DIFFTEST_STORES) ||
        iss->events & (ST_DID_LACK_ADDRESS | ST_DID_TRAP | ST_DID_MARK_PAGE) ||
        st_op_is_cache_block(iss->op)) {
        return check_against_memory(test);
    }
    if (!has_stored) {
        return st_lockstep_store_differs(test, test->stores.items, NULL);
    }

    struct st_dut_store whole = {st_iss_physical(access, 0), access->stored, access->size};
    bool is_contiguous = st_iss_physical(access, whole.size - 1) == whole.address + whole.size - 1;
    if (!is_contiguous || iss->events & ST_DID_LACK_STORED) {
        return check_against_memory(test);
    }
    return st_lockstep_check_store(test, &whole);
}

static ST_COLD bool note_trap(struct symtrail_difftest *test, const struct st_iss *iss)
{
    if (iss->events & ST_DID_TRAP && !(iss->events & ST_DID_GUESS_CAUSE)) {
        st_put_format(&test->failure, "%sthe reference trapped (%s, mcause %" PRIu64 ")",
                      test->failure.bytes.count ? "; " : "",
                      st_rv_cause_name(iss->trap.cause, false), iss->trap.cause);
    }
    return false;
}

static ST_COLD bool note_lacking(struct symtrail_difftest *test, const struct st_iss *iss,
                                 bool is_zcm)
{
    test->failure.bytes.count = 0;
    st_put_lacking(&test->failure, iss, is_zcm);
    st_put(&test->failure, ", so the DUT may be right; symtrail_difftest_skip_ref passes over it");
    return false;
}

/* The step did something other than compute a register. */
static bool check_events(struct symtrail_difftest *test, struct st_iss *iss, uint64_t pc)
{
    if (iss->ram->has_failed) {
        st_put(&test->failure, "the reference is out of memory");
        return false;
    }
    if (iss->events & ST_DID_STOP) {
        return note_lacking(test, iss, false);
    }
    if (iss->events & ST_DID_MISFETCH) {
        return st_lockstep_differs(test, "the instruction", iss->op->bits, iss->fetched);
    }

    bool goes_on = test->pc == ((pc + st_rv_size(iss->op->bits)) & iss->xlen_mask);
    if (iss->events & ST_DID_TRAP && goes_on && iss->pc != test->pc) {
        note_trap(test, iss);
        st_put(&test->failure, ", but the DUT went on");
        if (iss->op->operation == ST_OP_EBREAK) {
            st_put(&test->failure, "; if this ends the run, call symtrail_difftest_skip_ref first");
        }
        return false;
    }
    (void)st_iss_arrive(iss, test->pc);
    return true;
}

/* A new value in a watched mcause or scause tells why the DUT has left its way. */
static void tell_of_cause(struct model_reference *model)
{
    struct st_iss *iss = model->iss;
    ST_VEC_EACH (watch, &model->watches) {
        unsigned csr = watch->number - ST_FIRST_CSR;
        if ((csr == ST_CSR_MCAUSE || csr == ST_CSR_SCAUSE) && read_variable(watch) != watch->last &&
            read_variable(watch) <= ST_STORE_PAGE_FAULT) {
            iss->guide.told |= ST_TOLD_TRAP | ST_TOLD_CAUSE;
            iss->guide.cause = read_variable(watch);
        }
    }
}

ST_INLINE void fill_guide(struct symtrail_difftest *test, const struct st_iss_op *op)
{
    struct model_reference *model = test->reference;
    struct st_iss_guide *guide = &model->iss->guide;
    guide->told = ST_TOLD_NEXT_PC | ST_TOLD_INTERRUPTS;
    guide->next_pc = test->pc;
    if (ST_LIKELY(op->rd < test->options.register_count)) {
        guide->told |= ST_TOLD_RESULT;
        guide->result = st_lockstep_word(test, test->options.registers, op->rd);
    }
    if (test->stores.count == 1 && test->stores.items->size == op->access_size) {
        guide->told |= ST_TOLD_STORED;
        guide->stored = test->stores.items->value;
    }
    if (model->watches.count && test->pc != model->iss->pc + op->size) {
        tell_of_cause(model);
    }
}

ST_INLINE bool compare(struct symtrail_difftest *test, uint64_t pc)
{
    struct model_reference *model = test->reference;
    struct st_iss *iss = model->iss;
    bool is_plain =
        !(iss->events & ~(unsigned)(ST_DID_LOAD | ST_DID_STORE)) && !iss->ram->has_failed;
    if (ST_UNLIKELY(!is_plain) && !check_events(test, iss, pc)) {
        return false;
    }

    if (ST_UNLIKELY((uint32_t)iss->unknown)) {
        complete_registers(test);
    }
    publish_register(test, iss->op->rd < ST_MOST_DUT_REGISTERS ? iss->op->rd : ST_RV_ZERO);
    test->ref_pc = iss->pc;
    bool has_stores = test->stores.count || iss->events & ST_DID_STORE;
    return (st_lockstep_check_registers(test) && (!has_stores || check_stores(test, iss)) &&
            (!model->watches.count || check_watches(test))) ||
           note_trap(test, iss);
}

static bool step(struct symtrail_difftest *test, uint64_t pc, uint32_t bits)
{
    struct model_reference *model = test->reference;
    struct st_iss *iss = model->iss;
    bits = st_rv_trim(bits);
    const struct st_iss_op *op = st_op_cache_get(&iss->ops, bits, iss->isa.xlen);
    bool may_be_zcm = st_op_may_be_zcm(op) && !(iss->isa.present & ST_EXT_D);

    fill_guide(test, op);
    st_iss_follow(iss, bits);
    return compare(test, pc) || (may_be_zcm && note_lacking(test, iss, true));
}

static bool interrupt(struct symtrail_difftest *test, uint64_t mcause)
{
    struct model_reference *model = test->reference;
    struct st_iss *iss = model->iss;
    uint64_t cause = mcause & iss->xlen_mask >> 1;
    iss->guide = (struct st_iss_guide){.told = ST_TOLD_NEXT_PC, .next_pc = test->pc};
    iss->events = 0;
    if (cause == mcause) {
        st_iss_force_trap(iss, mcause);
    } else if (!st_iss_follow_interrupt(iss, cause)) {
        st_put_format(&test->failure, "interrupt %" PRIu64 " is disabled in the reference", cause);
        return false;
    }

    (void)st_iss_arrive(iss, test->pc);
    test->ref_pc = iss->pc;
    return st_lockstep_check_registers(test) && check_watches(test);
}

static void run_ahead(struct symtrail_difftest *test, unsigned count)
{
    struct model_reference *model = test->reference;
    model->iss->guide.told = 0;
    for (unsigned i = 0; i < count; i++) {
        st_iss_follow_unseen(model->iss);
    }
    complete_registers(test);
    test->ref_pc = model->iss->pc;
}

static void copy(struct symtrail_difftest *test, uint64_t address, const void *bytes, size_t size)
{
    struct model_reference *model = test->reference;
    st_ram_write(&model->ram, address, bytes, size);
}

static void close_model(void *state)
{
    struct model_reference *model = state;
    st_iss_free(model->iss);
    st_ram_free(&model->ram);
    st_vec_free(&model->watches);
    free(model);
}

const struct st_reference_kind st_model_reference = {
    .close = close_model,
    .copy = copy,
    .step = step,
    .interrupt = interrupt,
    .skip = skip,
    .run_ahead = run_ahead,
};

bool st_open_model_reference(struct symtrail_difftest *test, struct st_error *err)
{
    struct st_isa isa;
    if (!st_isa_parse(test->options.isa, test->options.xlen, &isa, err)) {
        return false;
    }
    if (test->options.register_count < ST_MOST_DUT_REGISTERS) {
        st_isa_remove(&isa, ST_EXT_I);
    }

    struct model_reference *model = calloc(1, sizeof *model);
    if (!model || !(model->iss = st_iss_new(&isa, &model->ram))) {
        free(model);
        return st_fail_memory(err);
    }
    test->kind = &st_model_reference;
    test->reference = model;
    test->ref_registers = &model->registers;
    st_iss_start_following(model->iss);
    take_dut_state(test, ST_RV_BITS_NOP);
    return true;
}
