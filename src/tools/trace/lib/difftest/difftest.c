/* The functions of symtrail/difftest.h. */
#include <inttypes.h>

#include "arch/riscv/decode.h"
#include "arch/riscv/encoding.h"
#include "arch/riscv/registers.h"
#include "symbolize/symbolizer.h"
#include "tools/trace/lib/batch.h"
#include "tools/trace/lib/difftest/lockstep.h"

#define MOST_LISTED_REGISTERS 4

bool st_lockstep_differs(struct symtrail_difftest *test, const char *what, uint64_t dut,
                         uint64_t ref)
{
    int digits = 2 * (int)test->width;
    st_put_format(&test->failure, "%s%s is 0x%0*" PRIx64 ", but the reference has 0x%0*" PRIx64,
                  test->failure.bytes.count ? "; " : "", what, digits, dut, digits, ref);
    return false;
}

bool st_lockstep_list_registers(struct symtrail_difftest *test)
{
    if (test->pc != test->ref_pc) {
        st_lockstep_differs(test, "the next pc", test->pc, test->ref_pc);
    }
    unsigned count = 0;
    for (unsigned number = 0; number < test->options.register_count; number++) {
        uint64_t dut = st_lockstep_word(test, test->options.registers, number);
        uint64_t ref = st_lockstep_word(test, test->ref_registers, number);
        if (dut != ref && ++count <= MOST_LISTED_REGISTERS) {
            st_lockstep_differs(test, st_rv_register_name(number), dut, ref);
        }
    }
    if (count > MOST_LISTED_REGISTERS) {
        st_put_format(&test->failure, "; %u more registers differ", count - MOST_LISTED_REGISTERS);
    }
    return false;
}

static void put_store(struct st_buffer *out, const struct st_dut_store *store)
{
    if (!store) {
        st_put(out, "nothing");
        return;
    }
    st_put_format(out, "0x%0*" PRIx64 " (%u byte%s) at 0x%" PRIx64, 2 * (int)store->size,
                  store->value, store->size, st_plural(store->size), store->address);
}

bool st_lockstep_store_differs(struct symtrail_difftest *test, const struct st_dut_store *dut,
                               const struct st_dut_store *ref)
{
    st_put(&test->failure, "it stores ");
    put_store(&test->failure, dut);
    st_put(&test->failure, ", but the reference has ");
    put_store(&test->failure, ref);
    return false;
}

bool st_lockstep_check_store(struct symtrail_difftest *test, const struct st_dut_store *whole)
{
    unsigned covered = 0;
    for (size_t i = 0; i < test->stores.count; i++) {
        const struct st_dut_store *part = &test->stores.items[i];
        uint64_t offset = part->address - whole->address;
        if (!st_fits(offset, part->size, whole->size) ||
            part->value != st_low_bytes(whole->value >> 8 * offset, part->size)) {
            return st_lockstep_store_differs(test, part, whole);
        }
        covered |= ((1U << part->size) - 1) << offset;
    }
    return covered == (1U << whole->size) - 1 ||
           st_lockstep_store_differs(test, test->stores.count ? test->stores.items : NULL, whole);
}

static bool catch_up(struct symtrail_difftest *test)
{
    if (test->ref_pc == test->pc) {
        test->steps_to_catch_up = 0;
        return st_lockstep_check_registers(test);
    }
    if (--test->steps_to_catch_up > 0) {
        return true;
    }
    st_put(&test->failure, "the DUT did not catch up after skip_dut");
    return st_lockstep_differs(test, "the next pc", test->pc, test->ref_pc);
}

/* Puts `place` before the clauses. */
static ST_COLD bool conclude(struct symtrail_difftest *test, struct st_buffer *place)
{
    st_put(place, ": ");
    st_put_bytes(place, test->failure.bytes.items, test->failure.bytes.count);
    st_buffer_free(&test->failure);
    test->failure = *place;
    st_buffer_string(&test->failure);
    test->has_failed = true;
    return false;
}

static ST_COLD bool fail_at(struct symtrail_difftest *test, uint64_t pc)
{
    struct st_buffer place = {0};
    st_put_format(&place, "DiffTest stopped at instruction %" PRIu64 ", pc 0x%" PRIx64, test->index,
                  pc);
    return conclude(test, &place);
}

bool symtrail_difftest_add_step(struct symtrail_difftest *difftest, uint64_t pc, uint32_t bits,
                                uint64_t next_pc)
{
    if (difftest->has_failed) {
        return false;
    }
    pc = st_rv_wrap(pc, difftest->options.xlen);
    if (pc != difftest->pc) {
        st_lockstep_differs(difftest, "pc", pc, difftest->pc);
        return fail_at(difftest, pc);
    }

    difftest->pc = st_rv_wrap(next_pc, difftest->options.xlen);
    difftest->may_translate |= st_rv_sets_satp(bits);
    if (difftest->skips_ref && !difftest->steps_to_catch_up) {
        difftest->kind->skip(difftest, bits);
    } else if (!(difftest->steps_to_catch_up ? catch_up(difftest)
                                             : difftest->kind->step(difftest, pc, bits))) {
        return fail_at(difftest, pc);
    }
    difftest->index++;
    difftest->skips_ref = false;
    difftest->stores.count = 0;
    return true;
}

void symtrail_difftest_add_store(struct symtrail_difftest *difftest, uint64_t address,
                                 unsigned size, uint64_t value)
{
    if (size >= 1 && size <= sizeof value && !difftest->has_failed) {
        address = difftest->may_translate ? address : st_rv_wrap(address, difftest->options.xlen);
        struct st_dut_store store = {address, st_low_bytes(value, size), size};
        if (!st_vec_push(&difftest->stores, store)) {
            difftest->has_failed = difftest->failure.failed = true;
        }
    }
}

bool symtrail_difftest_interrupt(struct symtrail_difftest *difftest, uint64_t mcause,
                                 uint64_t handler_pc)
{
    if (!difftest || difftest->has_failed) {
        return !difftest;
    }
    difftest->pc = st_rv_wrap(handler_pc, difftest->options.xlen);
    if (difftest->kind->interrupt(difftest, st_rv_wrap(mcause, difftest->options.xlen))) {
        return true;
    }
    struct st_buffer place = {0};
    st_put_format(&place, "DiffTest stopped at the interrupt before instruction %" PRIu64,
                  difftest->index);
    return conclude(difftest, &place);
}

void symtrail_difftest_skip_ref(struct symtrail_difftest *difftest)
{
    if (difftest) {
        difftest->skips_ref = true;
        difftest->steps_to_catch_up = 0;
    }
}

void symtrail_difftest_skip_dut(struct symtrail_difftest *difftest, unsigned ref_steps,
                                unsigned dut_steps)
{
    if (!difftest || difftest->has_failed) {
        return;
    }
    difftest->steps_to_catch_up += dut_steps;
    difftest->kind->run_ahead(difftest, ref_steps);
}

void symtrail_difftest_copy(struct symtrail_difftest *difftest, uint64_t address, const void *bytes,
                            size_t size)
{
    if (difftest && size) {
        difftest->kind->copy(difftest, address, bytes, size);
    }
}

/* A call that cannot be served stops the run, since it would go on with less than was asked. */
static bool set_register(struct symtrail_difftest *test, unsigned number, uint64_t value,
                         const void *watched, size_t size)
{
    if (test->has_failed) {
        return false;
    }
    if (test->kind != &st_model_reference) {
        st_put(&test->failure, "NEMU's ABI has no CSRs or f registers; use the built-in reference");
    } else if (number < ST_FIRST_FLOAT || number >= ST_FIRST_VECTOR) {
        st_put_format(&test->failure, "%u is the number of neither an f register nor a CSR",
                      number);
    } else if (size != sizeof(uint32_t) && size != sizeof(uint64_t)) {
        st_put_format(&test->failure, "a register has 4 or 8 bytes, and not %zu", size);
    } else if (st_model_reference_set(test, number, value, watched, size)) {
        return true;
    }

    struct st_buffer place = {0};
    st_put(&place, "DiffTest stopped");
    return conclude(test, &place);
}

bool symtrail_difftest_set(struct symtrail_difftest *difftest, unsigned number, uint64_t value)
{
    return !difftest || set_register(difftest, number, value, NULL, sizeof value);
}

bool symtrail_difftest_watch(struct symtrail_difftest *difftest, unsigned number,
                             const void *variable, size_t size)
{
    return !difftest || set_register(difftest, number, 0, variable, size);
}

const char *symtrail_difftest_failure(const struct symtrail_difftest *difftest)
{
    if (!difftest || !difftest->has_failed) {
        return NULL;
    }
    return difftest->failure.failed ? "DiffTest stopped" : difftest->failure.bytes.items;
}

static bool start(struct symtrail_difftest *test, const struct symtrail_difftest_options *given,
                  struct st_error *err)
{
    struct symtrail_difftest_options *options = &test->options;
    if (!st_copy_options("symtrail_difftest_options", given, options, sizeof *options, err)) {
        return false;
    }
    if (options->flags & ~(uint32_t)(SYMTRAIL_DIFFTEST_STORES | SYMTRAIL_DIFFTEST_READ_MEMORY)) {
        return st_fail(err, "symtrail_difftest_options asks for more than this library has");
    }
    options->register_count = options->register_count ? options->register_count : 32;
    if (!options->registers) {
        return st_fail(err, "DiffTest needs the DUT's registers");
    }
    if ((options->xlen != 32 && options->xlen != 64) ||
        (options->register_count != 16 && options->register_count != 32)) {
        return st_fail(err, "DiffTest needs an xlen of 32 or 64, and 16 or 32 registers");
    }

    test->width = options->xlen / 8;
    test->pc = options->pc = st_rv_wrap(options->pc, options->xlen);
    return options->reference ? st_open_shared_reference(test, err)
                              : st_open_model_reference(test, err);
}

struct symtrail_difftest *symtrail_difftest_open(const struct symtrail_difftest_options *options,
                                                 struct symtrail_error *error)
{
    struct st_error err;
    struct symtrail_difftest *test = calloc(1, sizeof *test);
    if (test ? start(test, options, &err) : st_fail_memory(&err)) {
        return test;
    }
    st_export_error(&err, error);
    symtrail_difftest_close(test);
    return NULL;
}

void symtrail_difftest_close(struct symtrail_difftest *difftest)
{
    if (difftest) {
        if (difftest->kind) {
            difftest->kind->close(difftest->reference);
        }
        st_buffer_free(&difftest->failure);
        st_vec_free(&difftest->stores);
        free(difftest);
    }
}
