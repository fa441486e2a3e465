/* The functions of symtrail/difftest.h. */
#include <dlfcn.h>
#include <inttypes.h>
#include <symtrail/difftest.h>

#include "arch/riscv/decode.h"
#include "arch/riscv/encoding.h"
#include "arch/riscv/registers.h"
#include "base/buffer.h"
#include "base/path.h"
#include "symbolize/symbolizer.h"
#include "tools/trace/lib/batch.h"

#define DEFAULT_PORT 1234
#define FEWEST_REGISTERS 16
#define MOST_REGISTERS 32
#define MOST_LISTED_REGISTERS 4

enum {
    TO_DUT,
    TO_REF,
};

/* Nothing tells how much a reference copies, so it gets far more room than any block needs. */
#define BLOCK_ROOM (64 * ST_KIB)

/* A shared object with NEMU's DiffTest ABI, and the layout of its register block. */
struct difftest_reference {
    /* paddr_t may have 32 bits or 64. A register carries either. */
    void (*copy_memory)(uint64_t address, void *bytes, size_t size, bool direction);
    void (*copy_registers)(void *block, bool direction);
    void (*execute)(uint64_t count);
    void (*raise_interrupt)(uint64_t cause);
    bool can_read_memory;

    /* Only our own reference fills this. The ABI leaves others no way to fail but to abort. */
    char trouble[ST_ERROR_SIZE];

    size_t pc_offset;
    _Alignas(max_align_t) uint8_t block[BLOCK_ROOM]; /* it starts with x0, x1... */

    void *library;
};

static bool find_function(void *library, const char *name, void *function, struct st_error *err)
{
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address || st_fail(err, "it has no function %s, so it is no DiffTest reference", name);
}

/* The size of the register block: the reference writes that much, whatever was there before. */
static size_t measure_block(struct difftest_reference *reference)
{
    static const uint8_t fillers[] = {0xa5, 0};
    size_t size = 0;
    for (size_t i = 0; i < ST_COUNT(fillers); i++) {
        memset(reference->block, fillers[i], sizeof reference->block);
        reference->copy_registers(reference->block, TO_DUT);
        size_t end = sizeof reference->block;
        while (end > size && reference->block[end - 1] == fillers[i]) {
            end--;
        }
        size = end;
    }
    return size;
}

/*
 * NEMU's own block ends with pc. People add CSRs before or after it, and then pc is the word that
 * holds the reset vector. Returns 0 if it cannot be told.
 */
static size_t find_pc(const struct difftest_reference *reference, size_t block_size, unsigned width,
                      uint64_t reset_vector)
{
    size_t words = block_size / width;
    if (words == FEWEST_REGISTERS + 1 || words == MOST_REGISTERS + 1) {
        return (words - 1) * width;
    }
    size_t found = 0;
    for (size_t at = FEWEST_REGISTERS * (size_t)width; at + width <= block_size; at += width) {
        if (st_load_sized(reference->block + at, width, false) == reset_vector) {
            if (found) {
                return 0;
            }
            found = at;
        }
    }
    return found;
}

static bool learn_layout(struct difftest_reference *reference,
                         const struct symtrail_difftest_options *options, struct st_error *err)
{
    unsigned width = options->xlen / 8;
    size_t size = measure_block(reference);
    if (reference->trouble[0]) {
        return st_fail(err, "%s", reference->trouble);
    }
    unsigned other_xlen = options->xlen == 32 ? 64 : 32;
    bool fits_other = size == (MOST_REGISTERS + 1) * other_xlen / 8;
    if (!options->pc_offset && (fits_other || size % width != 0)) {
        return st_fail(err, "its register block has %zu bytes, which suggests RV%u and not RV%u",
                       size, other_xlen, options->xlen);
    }

    size_t offset = options->pc_offset;
    offset = offset ? offset : find_pc(reference, size, width, options->pc);
    if (offset == 0) {
        return st_fail(err, "cannot find pc in its register block of %zu bytes; set pc_offset",
                       size);
    }
    if (!st_fits(offset, width, size)) {
        return st_fail(err, "pc_offset is %zu, but its register block has %zu bytes", offset, size);
    }
    if (offset < (size_t)options->register_count * width) {
        return st_fail(err, "it has %zu registers before pc, and the DUT has %u", offset / width,
                       options->register_count);
    }
    reference->pc_offset = offset;
    return true;
}

static bool start_reference(struct difftest_reference *reference,
                            const struct symtrail_difftest_options *options, struct st_error *err)
{
    void *library = reference->library;
    void (*init)(int port);
    if (!find_function(library, "difftest_init", (void *)&init, err) ||
        !find_function(library, "difftest_memcpy", (void *)&reference->copy_memory, err) ||
        !find_function(library, "difftest_regcpy", (void *)&reference->copy_registers, err) ||
        !find_function(library, "difftest_exec", (void *)&reference->execute, err) ||
        !find_function(library, "difftest_raise_intr", (void *)&reference->raise_interrupt, err)) {
        return false;
    }
    if (dlsym(library, "difftest_guided_exec")) {
        return st_fail(err, "it has XiangShan's ABI, whose functions have NEMU's names but other "
                            "parameters");
    }

    struct st_error ignored;
    void (*keep_errors)(char *message, size_t size);
    bool is_ours = find_function(library, "difftest_keep_errors", (void *)&keep_errors, &ignored);
    if (is_ours) {
        keep_errors(reference->trouble, sizeof reference->trouble);
    }
    reference->can_read_memory = is_ours || (options->flags & SYMTRAIL_DIFFTEST_READ_MEMORY);

    init(options->port ? (int)options->port : DEFAULT_PORT);
    return learn_layout(reference, options, err);
}

/* `reference` is zeroed. Close it after a failure too. Errors name the file. */
static bool open_reference(struct difftest_reference *reference,
                           const struct symtrail_difftest_options *options, struct st_error *err)
{
    /* dlopen looks for a bare name everywhere but here. */
    const char *name = options->reference;
    struct stat status;
    struct st_path path;
    st_path_format(&path, !strchr(name, '/') && stat(name, &status) == 0 ? "./%s" : "%s", name);
    if (!path.text[0]) {
        return st_fail(err, "the reference's path is empty or too long");
    }

    /* Lazily, as NEMU does: a reference may name functions that it never calls. */
    reference->library = dlopen(path.text, RTLD_LAZY | RTLD_LOCAL);
    if (!reference->library) {
        return st_fail_as(err, ENOENT, "%s", dlerror());
    }
    return start_reference(reference, options, err) || st_fail_in(err, "%s", name);
}

static void close_reference(struct difftest_reference *reference)
{
    struct st_error ignored;
    void (*finish)(void);
    if (!reference->library) {
        return;
    }
    if (find_function(reference->library, "difftest_finish_qemu", (void *)&finish, &ignored)) {
        finish();
    }
    dlclose(reference->library);
}

struct dut_store {
    uint64_t address;
    uint64_t value;
    unsigned size;
};

struct symtrail_difftest {
    struct symtrail_difftest_options options;
    uint64_t index; /* of the running instruction */
    uint64_t pc;    /* where the DUT said that it would go on */
    uint64_t steps_to_catch_up;
    ST_VEC(struct dut_store) stores; /* of the running instruction */
    unsigned width;                  /* of a register, in bytes */
    bool skips_ref;
    bool may_translate; /* satp was written, so an address in a register may not be physical */

    bool has_failed;
    struct st_buffer failure;
    struct difftest_reference reference;
};

static uint64_t word_at(const struct symtrail_difftest *test, const void *words, size_t offset)
{
    const uint8_t *at = (const uint8_t *)words + offset;
    return test->width == 4 ? st_load32(at, false) : st_load64(at, false);
}

static uint64_t ref_register(const struct symtrail_difftest *test, unsigned number)
{
    return word_at(test, test->reference.block, (size_t)number * test->width);
}

static uint64_t ref_pc(const struct symtrail_difftest *test)
{
    return word_at(test, test->reference.block, test->reference.pc_offset);
}

static size_t registers_size(const struct symtrail_difftest *test)
{
    return (size_t)test->options.register_count * test->width;
}

static void fetch_registers(struct symtrail_difftest *test)
{
    test->reference.copy_registers(test->reference.block, TO_DUT);
}

/* What else the block holds, such as CSRs, goes back as the reference last gave it. */
static void send_registers(struct symtrail_difftest *test, uint64_t pc)
{
    struct difftest_reference *reference = &test->reference;
    memcpy(reference->block, test->options.registers, registers_size(test));
    st_store_sized(reference->block + reference->pc_offset, test->width, pc, false);
    reference->copy_registers(reference->block, TO_REF);
}

/* Each check below is false after it has put a clause into the failure. */

static ST_COLD bool differs(struct symtrail_difftest *test, const char *what, uint64_t dut,
                            uint64_t ref)
{
    int digits = 2 * (int)test->width;
    st_put_format(&test->failure, "%s%s is 0x%0*" PRIx64 ", but the reference has 0x%0*" PRIx64,
                  test->failure.bytes.count ? "; " : "", what, digits, dut, digits, ref);
    return false;
}

static bool check_registers(struct symtrail_difftest *test, uint64_t next_pc)
{
    if (ST_LIKELY(next_pc == ref_pc(test) && memcmp(test->options.registers, test->reference.block,
                                                    registers_size(test)) == 0)) {
        return true;
    }
    if (next_pc != ref_pc(test)) {
        differs(test, "the next pc", next_pc, ref_pc(test));
    }
    unsigned count = 0;
    for (unsigned number = 0; number < test->options.register_count; number++) {
        uint64_t value = word_at(test, test->options.registers, (size_t)number * test->width);
        if (value != ref_register(test, number) && ++count <= MOST_LISTED_REGISTERS) {
            differs(test, st_rv_register_name(number), value, ref_register(test, number));
        }
    }
    if (count > MOST_LISTED_REGISTERS) {
        st_put_format(&test->failure, "; %u more registers differ", count - MOST_LISTED_REGISTERS);
    }
    return false;
}

static void put_store(struct st_buffer *out, const struct dut_store *store)
{
    if (!store) {
        st_put(out, "nothing");
        return;
    }
    st_put_format(out, "0x%0*" PRIx64 " (%u byte%s) at 0x%" PRIx64, 2 * (int)store->size,
                  store->value, store->size, st_plural(store->size), store->address);
}

static ST_COLD bool store_differs(struct symtrail_difftest *test, const struct dut_store *dut,
                                  const struct dut_store *ref)
{
    st_put(&test->failure, "it stores ");
    put_store(&test->failure, dut);
    st_put(&test->failure, ", but the reference has ");
    put_store(&test->failure, ref);
    return false;
}

/* The DUT may split a store, but its parts must be the whole and no more. */
static bool check_parts(struct symtrail_difftest *test, const struct dut_store *whole)
{
    unsigned covered = 0;
    for (size_t i = 0; i < test->stores.count; i++) {
        const struct dut_store *part = &test->stores.items[i];
        uint64_t offset = part->address - whole->address;
        if (!st_fits(offset, part->size, whole->size) ||
            part->value != st_low_bytes(whole->value >> 8 * offset, part->size)) {
            return store_differs(test, part, whole);
        }
        covered |= ((1U << part->size) - 1) << offset;
    }
    return covered == (1U << whole->size) - 1 ||
           store_differs(test, test->stores.count ? test->stores.items : NULL, whole);
}

/*
 * A plain store changes no register, so the reference's registers tell what it has stored. That
 * works even if its memory cannot be read, and shows a store that the DUT has left out.
 */
static bool check_plain_store(struct symtrail_difftest *test, uint64_t pc, uint32_t bits)
{
    bool may_store =
        (bits & 3) == 3 ? st_rv_major(bits) == ST_RV_MAJOR_STORE : (bits & 0x8001) == 0x8000;
    bool has_trapped = test->pc != st_rv_wrap(pc + st_rv_size(bits), test->options.xlen);
    if (!may_store || has_trapped || test->may_translate) {
        return true;
    }
    struct st_rv_instruction decoded = st_rv_decode(bits, test->options.xlen);
    if (!decoded.stores || decoded.rs2 >= ST_RV_FIRST_FLOAT) {
        return true;
    }
    uint64_t address = ref_register(test, decoded.rs1) + (uint64_t)decoded.immediate;
    struct dut_store whole = {
        .address = st_rv_wrap(address, test->options.xlen),
        .value = st_low_bytes(ref_register(test, decoded.rs2), decoded.access_size),
        .size = decoded.access_size,
    };
    return check_parts(test, &whole);
}

static bool check_memory(struct symtrail_difftest *test)
{
    for (size_t i = 0; test->reference.can_read_memory && i < test->stores.count; i++) {
        struct dut_store found = test->stores.items[i];
        uint8_t bytes[sizeof found.value] = {0};
        test->reference.copy_memory(found.address, bytes, found.size, TO_DUT);
        found.value = st_load64(bytes, false);
        if (found.value != test->stores.items[i].value) {
            return store_differs(test, &test->stores.items[i], &found);
        }
    }
    return true;
}

static bool catch_up(struct symtrail_difftest *test)
{
    if (ref_pc(test) == test->pc) {
        test->steps_to_catch_up = 0;
        return check_registers(test, test->pc);
    }
    if (--test->steps_to_catch_up > 0) {
        return true;
    }
    st_put(&test->failure, "the DUT did not catch up after skip_dut");
    return differs(test, "the next pc", test->pc, ref_pc(test));
}

/* The ABI tells of no trap, but a next pc that the instruction cannot produce shows one. */
static ST_COLD bool note_trap(struct symtrail_difftest *test, uint64_t pc, uint32_t bits)
{
    struct st_rv_instruction decoded = st_rv_decode(bits, test->options.xlen);
    bool runs_on = decoded.flow == ST_RV_NEXT || decoded.flow == ST_RV_TRAP;
    uint64_t next_pc = st_rv_wrap(pc + decoded.size, test->options.xlen);
    if (runs_on && test->pc == next_pc && ref_pc(test) != next_pc) {
        st_put(&test->failure, "; the reference took a trap here");
    }
    return false;
}

static bool check_step(struct symtrail_difftest *test, uint64_t pc, uint32_t bits)
{
    if (test->steps_to_catch_up) {
        return catch_up(test);
    }
    if (test->skips_ref) {
        send_registers(test, test->pc);
        return true;
    }
    test->reference.execute(1);
    fetch_registers(test);
    return (check_registers(test, test->pc) || note_trap(test, pc, bits)) &&
           (!(test->options.flags & SYMTRAIL_DIFFTEST_STORES) ||
            check_plain_store(test, pc, bits)) &&
           check_memory(test);
}

/* Puts `place` before the clauses, or before the reference's trouble, which voids them. */
static ST_COLD bool conclude(struct symtrail_difftest *test, struct st_buffer *place)
{
    st_put(place, ": ");
    if (test->reference.trouble[0]) {
        st_put_format(place, "the reference failed: %s", test->reference.trouble);
    } else {
        st_put_bytes(place, test->failure.bytes.items, test->failure.bytes.count);
    }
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
        differs(difftest, "pc", pc, difftest->pc);
        return fail_at(difftest, pc);
    }
    difftest->pc = st_rv_wrap(next_pc, difftest->options.xlen);
    difftest->may_translate |= st_rv_sets_satp(bits);
    if (!check_step(difftest, pc, bits) || difftest->reference.trouble[0]) {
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
        struct dut_store store = {address, st_low_bytes(value, size), size};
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
    difftest->reference.raise_interrupt(st_rv_wrap(mcause, difftest->options.xlen));
    fetch_registers(difftest);
    difftest->pc = st_rv_wrap(handler_pc, difftest->options.xlen);
    if (check_registers(difftest, difftest->pc) && !difftest->reference.trouble[0]) {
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
    for (unsigned i = 0; i < ref_steps; i++) {
        difftest->reference.execute(1);
    }
    fetch_registers(difftest);
}

void symtrail_difftest_copy(struct symtrail_difftest *difftest, uint64_t address, const void *bytes,
                            size_t size)
{
    if (difftest && size) {
        difftest->reference.copy_memory(address, (void *)bytes, size, TO_REF);
    }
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
    if (!options->reference || !options->registers) {
        return st_fail(err, "DiffTest needs a reference and the DUT's registers");
    }
    if ((options->xlen != 32 && options->xlen != 64) ||
        (options->register_count != 16 && options->register_count != 32)) {
        return st_fail(err, "DiffTest needs an xlen of 32 or 64, and 16 or 32 registers");
    }

    test->width = options->xlen / 8;
    test->pc = options->pc = st_rv_wrap(options->pc, options->xlen);
    if (!open_reference(&test->reference, options, err)) {
        return false;
    }
    send_registers(test, test->pc);
    return true;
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
        close_reference(&difftest->reference);
        st_buffer_free(&difftest->failure);
        st_vec_free(&difftest->stores);
        free(difftest);
    }
}
