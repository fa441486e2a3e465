/* flow ELF: prints each instruction of its functions as "ADDRESS FLOW TARGET", in hex. */
#include <inttypes.h>
#include <stdio.h>

#include "rust/machine_code.h"
#include "symbolize/symbolizer.h"

static void print_function(struct st_machine_code *code, struct st_address_range range)
{
    static const char *const flows[] = {"next",   "call",    "branch", "jump",
                                        "switch", "onwards", "return", "trap"};
    st_instructions instructions = {0};
    st_machine_code_decode(code, range, &instructions);
    if (instructions.count == 0) {
        printf("%" PRIx64 " undecoded 0\n", range.start);
    }
    ST_VEC_EACH (at, &instructions) {
        printf("%" PRIx64 " %s %" PRIx64 "\n", at->elf_addr, flows[at->flow], at->target);
    }
    st_vec_free(&instructions);
}

int main(int argc, char **argv)
{
    struct st_error err;
    struct symtrail *symbolizer = symtrail_new(NULL, NULL);
    struct st_cached *file =
        symbolizer && argc == 2 ? st_cache_open(&symbolizer->cache, argv[1], &err) : NULL;
    struct st_module *module = file ? st_cached_module(file, &err) : NULL;
    struct st_module_symbols *symbols = module ? st_module_symbols(module, ST_SPACE_CODE) : NULL;
    struct st_machine_code *code = symbols ? st_machine_code_open(module) : NULL;
    int status = code == NULL;
    for (uint32_t i = 0; code && i < symbols->table.count; i++) {
        const struct st_symbol *symbol = &symbols->table.symbols[i];
        uint64_t start = st_layout_address(&module->code.layout, symbol->start);
        if (!(symbol->flags & ST_SYMBOL_UNSIZED)) {
            print_function(code,
                           (struct st_address_range){start, start + symbol->end - symbol->start});
        }
    }
    st_machine_code_close(code);
    st_cache_release(file, false);
    symtrail_free(symbolizer);
    return status;
}
