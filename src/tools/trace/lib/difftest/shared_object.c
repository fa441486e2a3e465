/* A reference that is a shared object with NEMU's ABI. */
#include <dlfcn.h>

#include "arch/riscv/decode.h"
#include "arch/riscv/encoding.h"
#include "base/path.h"
#include "tools/trace/lib/batch.h"
#include "tools/trace/lib/difftest/lockstep.h"

#define DEFAULT_PORT 1234
#define FEWEST_REGISTERS 16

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
    if (words == FEWEST_REGISTERS + 1 || words == ST_MOST_DUT_REGISTERS + 1) {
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
    unsigned other_xlen = options->xlen == 32 ? 64 : 32;
    bool fits_other = size == (ST_MOST_DUT_REGISTERS + 1) * other_xlen / 8;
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

    init(options->port ? (int)options->port : DEFAULT_PORT);
    return learn_layout(reference, options, err);
}

static void close_reference(void *state)
{
    struct difftest_reference *reference = state;
    dlclose(reference->library);
    free(reference);
}

static void fetch_registers(struct symtrail_difftest *test)
{
    struct difftest_reference *reference = test->reference;
    reference->copy_registers(reference->block, TO_DUT);
    test->ref_pc = st_lockstep_word(test, reference->block + reference->pc_offset, 0);
}

/* What else the block holds, such as CSRs, goes back as the reference last gave it. */
static void send_registers(struct symtrail_difftest *test, uint32_t bits)
{
    (void)bits;
    struct difftest_reference *reference = test->reference;
    memcpy(reference->block, test->options.registers,
           (size_t)test->options.register_count * test->width);
    st_store_sized(reference->block + reference->pc_offset, test->width, test->pc, false);
    reference->copy_registers(reference->block, TO_REF);
}

/*
 * A plain store changes no register, so the reference's registers tell what it has stored. That
 * works even if its memory cannot be read, and shows a store that the DUT has left out.
 */
static bool check_plain_store(struct symtrail_difftest *test, uint64_t pc, uint32_t bits)
{
    const struct difftest_reference *reference = test->reference;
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
    uint64_t address =
        st_lockstep_word(test, reference->block, decoded.rs1) + (uint64_t)decoded.immediate;
    struct st_dut_store whole = {
        .address = st_rv_wrap(address, test->options.xlen),
        .value = st_low_bytes(st_lockstep_word(test, reference->block, decoded.rs2),
                              decoded.access_size),
        .size = decoded.access_size,
    };
    return st_lockstep_check_store(test, &whole);
}

static bool check_memory(struct symtrail_difftest *test)
{
    const struct difftest_reference *reference = test->reference;
    bool can_read = test->options.flags & SYMTRAIL_DIFFTEST_READ_MEMORY;
    for (size_t i = 0; can_read && i < test->stores.count; i++) {
        struct st_dut_store found = test->stores.items[i];
        uint8_t bytes[sizeof found.value] = {0};
        reference->copy_memory(found.address, bytes, found.size, TO_DUT);
        found.value = st_load64(bytes, false);
        if (found.value != test->stores.items[i].value) {
            return st_lockstep_store_differs(test, &test->stores.items[i], &found);
        }
    }
    return true;
}

/* The ABI tells of no trap, but a next pc that the instruction cannot produce shows one. */
static ST_COLD bool note_trap(struct symtrail_difftest *test, uint64_t pc, uint32_t bits)
{
    struct st_rv_instruction decoded = st_rv_decode(bits, test->options.xlen);
    bool runs_on = decoded.flow == ST_RV_NEXT || decoded.flow == ST_RV_TRAP;
    uint64_t next_pc = st_rv_wrap(pc + decoded.size, test->options.xlen);
    if (runs_on && test->pc == next_pc && test->ref_pc != next_pc) {
        st_put(&test->failure, "; the reference took a trap here");
    }
    return false;
}

static bool step(struct symtrail_difftest *test, uint64_t pc, uint32_t bits)
{
    struct difftest_reference *reference = test->reference;
    reference->execute(1);
    fetch_registers(test);
    return (st_lockstep_check_registers(test) || note_trap(test, pc, bits)) &&
           (!(test->options.flags & SYMTRAIL_DIFFTEST_STORES) ||
            check_plain_store(test, pc, bits)) &&
           check_memory(test);
}

static bool interrupt(struct symtrail_difftest *test, uint64_t mcause)
{
    const struct difftest_reference *reference = test->reference;
    reference->raise_interrupt(mcause);
    fetch_registers(test);
    return st_lockstep_check_registers(test);
}

static void run_ahead(struct symtrail_difftest *test, unsigned count)
{
    const struct difftest_reference *reference = test->reference;
    for (unsigned i = 0; i < count; i++) {
        reference->execute(1);
    }
    fetch_registers(test);
}

static void copy(struct symtrail_difftest *test, uint64_t address, const void *bytes, size_t size)
{
    const struct difftest_reference *reference = test->reference;
    reference->copy_memory(address, (void *)bytes, size, TO_REF);
}

static const struct st_reference_kind shared_reference = {
    .close = close_reference,
    .copy = copy,
    .step = step,
    .interrupt = interrupt,
    .skip = send_registers,
    .run_ahead = run_ahead,
};

bool st_open_shared_reference(struct symtrail_difftest *test, struct st_error *err)
{
    /* dlopen looks for a bare name everywhere but here. */
    const char *name = test->options.reference;
    struct stat status;
    struct st_path path;
    st_path_format(&path, !strchr(name, '/') && stat(name, &status) == 0 ? "./%s" : "%s", name);
    if (!path.text[0]) {
        return st_fail(err, "the reference's path is empty or too long");
    }

    /* Lazily, as NEMU does: a reference may name functions that it never calls. */
    void *library = dlopen(path.text, RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        return st_fail_as(err, ENOENT, "%s", dlerror());
    }

    /* The model can do more when it is called directly. */
    if (dlsym(library, "difftest_is_symtrail")) {
        dlclose(library);
        return st_open_model_reference(test, err);
    }

    struct difftest_reference *reference = calloc(1, sizeof *reference);
    if (!reference) {
        dlclose(library);
        return st_fail_memory(err);
    }
    reference->library = library;
    test->kind = &shared_reference;
    test->reference = reference;
    test->ref_registers = reference->block;
    if (!start_reference(reference, &test->options, err)) {
        return st_fail_in(err, "%s", name);
    }
    send_registers(test, 0);
    return true;
}
