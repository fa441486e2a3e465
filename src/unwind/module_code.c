#include "unwind/module_code.h"

#include "base/scan.h"
#include "module/enclosing_symbol.h"
#include "unwind/table.h"

/* Instructions that one row may cost. A row mostly takes a few hundred. */
#define DECODING_BUDGET 60000

static bool contains(struct st_slice name, const char *part)
{
    return name.length > 0 && memmem(name.text, name.length, part, strlen(part));
}

/* The code of an imported function is not at hand, so those of C and C++ are known by name. */
static bool never_returns(void *module, uint64_t callee)
{
    static const char *const names[] = {
        "abort",
        "exit",
        "_exit",
        "_Exit",
        "quick_exit",
        "pthread_exit",
        "err",
        "errx",
        "verr",
        "verrx",
        "longjmp",
        "_longjmp",
        "siglongjmp",
        "__longjmp_chk",
        "__assert_fail",
        "__stack_chk_fail",
        "__chk_fail",
        "_Unwind_Resume",
        "__cxa_throw",
        "__cxa_rethrow",
        "__cxa_call_unexpected",
        "__cxa_bad_cast",
        "__cxa_bad_typeid",
        "__cxa_throw_bad_array_new_length",
        "_ZSt9terminatev",
    };
    struct st_enclosing_symbol found;
    if (!st_find_function_symbol(module, callee, &found) || found.start != callee) {
        return false;
    }

    struct st_slice name = st_scan_until(&found.name, '@');
    for (size_t i = 0; i < ST_COUNT(names); i++) {
        if (st_slice_is(name, names[i])) {
            return true;
        }
    }
    return st_scan_literal(&name, "_ZSt") && contains(name, "__throw_");
}

static bool read_from_file(void *module, uint64_t elf_addr, void *to, size_t size)
{
    return st_module_read_loaded(module, elf_addr, to, size);
}

struct st_code_reader st_module_code_reader(struct st_module *module)
{
    return (struct st_code_reader){.arch = st_arch_of_elf(module->elf),
                                   .read = read_from_file,
                                   .never_returns = never_returns,
                                   .context = module,
                                   .budget = DECODING_BUDGET};
}

struct st_code_query st_module_code_query(struct st_module *module, uint64_t pc, uint64_t lookup_pc)
{
    const struct st_elf *elf = module->elf;
    uint8_t mode = elf && (pc & elf->arch->mode_bit);
    struct st_code_query query = {
        .pc = pc - mode,
        .lookup_pc = lookup_pc,
        .mode = mode,
        .entry_point = elf ? st_arch_code_addr(elf->arch, elf->entry) : 0,
        .seeks_entry = true,
    };
    struct st_enclosing_symbol found;
    if (st_find_function_symbol(module, lookup_pc, &found)) {
        query.function = found.start;
        query.function_size = found.size;
        query.is_fragment = contains(found.name, ".cold") || contains(found.name, ".__part.");
    }
    return query;
}
