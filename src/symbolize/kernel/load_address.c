#include "symbolize/kernel/load_address.h"

#include "module/symbols_by_name.h"

#define MOST_SAMPLES 4096
#define MISSING_SHARE 10 /* one symbol in so many may be a label that names nothing in the file */
#define MISSING_ANYWAY 4

struct code_matches {
    size_t count;
    uint64_t elf_addr;
};

static bool count_match(const struct st_found_symbol *symbol, void *context)
{
    struct code_matches *matches = context;
    if (symbol->space == ST_SPACE_CODE) {
        matches->count++;
        matches->elf_addr = symbol->elf_addr;
    }
    return symbol->space == ST_SPACE_CODE && matches->count < 2;
}

static uint64_t end_of_layout(const struct st_layout *layout)
{
    const struct st_region *last = layout->count ? &layout->regions[layout->count - 1] : NULL;
    return last ? last->elf_addr + last->size : 0;
}

/* What moves along with a symbol: its section in a module, and in vmlinux all from the code up. */
static struct st_kernel_region region_of(const struct st_module *module, uint64_t elf_addr,
                                         uint64_t runtime_addr)
{
    const struct st_layout *code = &module->code.layout;
    struct st_span span = st_layout_span(code, elf_addr);
    if (!module->elf || module->elf->type != ET_REL) {
        span.elf_addr = code->regions[0].elf_addr;
        span.last = st_max(end_of_layout(code), end_of_layout(&module->data)) - span.elf_addr;
    }
    return (struct st_kernel_region){runtime_addr - (elf_addr - span.elf_addr), span.last,
                                     span.elf_addr};
}

static const struct st_kernel_region *known_region(const st_kernel_regions *regions,
                                                   uint64_t elf_addr)
{
    ST_VEC_EACH (region, regions) {
        if (region->elf_addr == elf_addr) {
            return region;
        }
    }
    return NULL;
}

static bool fail_mismatch(const struct st_module *module, const char *symbol, const char *problem,
                          struct st_error *err)
{
    return st_fail_as(err, ESTALE, "%s: not the build that kallsyms lists: %s %s", module->path,
                      symbol, problem);
}

bool st_find_kernel_regions(struct st_module *module, const st_named_ranges *symbols,
                            st_kernel_regions *out, struct st_error *err)
{
    size_t step = 1 + symbols->count / MOST_SAMPLES;
    size_t may_miss = MISSING_ANYWAY + symbols->count / step / MISSING_SHARE;
    for (size_t i = 0; i < symbols->count; i += step) {
        const struct st_named_range *symbol = &symbols->items[i];
        struct code_matches matches = {0};
        if (strchr(symbol->name->chars, ':')) {
            continue; /* it is demangled, and its alias serves */
        }
        if (!st_module_each_named(module, st_text_slice(symbol->name), count_match, &matches)) {
            return st_fail_memory(err);
        }
        if (matches.count == 0 && may_miss-- == 0) {
            return fail_mismatch(module, symbol->name->chars, "and others are missing", err);
        }
        if (matches.count != 1) {
            continue;
        }

        struct st_kernel_region region = region_of(module, matches.elf_addr, symbol->start);
        const struct st_kernel_region *known = known_region(out, region.elf_addr);
        if (known && known->runtime_addr != region.runtime_addr) {
            return fail_mismatch(module, symbol->name->chars, "lies elsewhere", err);
        }
        if (!known && !st_vec_push(out, region)) {
            return st_fail_memory(err);
        }
    }
    return out->count > 0 || fail_mismatch(module, "no symbol", "is in both", err);
}
