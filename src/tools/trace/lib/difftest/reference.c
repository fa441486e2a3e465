#include "tools/trace/lib/difftest/reference.h"

#include <dlfcn.h>

#include "base/bytes.h"
#include "base/path.h"

#define DEFAULT_PORT 1234
#define FEWEST_REGISTERS 16
#define MOST_REGISTERS 32

static bool find_function(void *library, const char *name, void *function, struct st_error *err)
{
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address || st_fail(err, "it has no function %s, so it is no DiffTest reference", name);
}

/* The size of the register block: the reference writes that much, whatever was there before. */
static size_t measure_block(struct st_reference *reference)
{
    static const uint8_t fillers[] = {0xa5, 0};
    size_t size = 0;
    for (size_t i = 0; i < ST_COUNT(fillers); i++) {
        memset(reference->block, fillers[i], sizeof reference->block);
        reference->copy_registers(reference->block, ST_TO_DUT);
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
static size_t find_pc(const struct st_reference *reference, size_t block_size, unsigned width,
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

static bool learn_layout(struct st_reference *reference,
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

static bool start(struct st_reference *reference, const struct symtrail_difftest_options *options,
                  struct st_error *err)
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

bool st_reference_open(struct st_reference *reference,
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
    return start(reference, options, err) || st_fail_in(err, "%s", name);
}

void st_reference_close(struct st_reference *reference)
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
