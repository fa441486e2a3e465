#include "rust/aliases.h"

struct search {
    struct st_functions *functions;
    const struct st_dict *polls;
    uint32_t *folded_into;
};

static void note_alias(const struct search *search, struct st_function *function,
                       struct st_slice alias)
{
    uint32_t number = (uint32_t)(function - search->functions->all.items) + 1;
    uint32_t other = (uint32_t)st_dict_get(search->polls, ST_KEY(alias));
    if (other == number) {
        return;
    }
    if (other && search->functions->all.items[other - 1].kind == function->kind) {
        search->folded_into[other - 1] = number;
    } else if (function->kind == ST_FUNCTION_ASYNC ||
               (function->kind == ST_FUNCTION_FUTURE && alias.length > 0 &&
                memmem(alias.text, alias.length, "Future", 6))) {
        function->has_nameless_twin = true;
    } else {
        function->is_shared = true;
    }
}

/* Functions that were merged may have kept their symbols. */
static void note_aliases(const struct search *search, struct st_function *function,
                         uint64_t elf_addr)
{
    struct st_module *module = search->functions->module;
    const struct st_module_symbols *symbols = st_module_symbols(module, ST_SPACE_CODE);
    uint32_t offset;
    const struct st_symbol *symbol =
        symbols && st_layout_find(&module->code.layout, elf_addr, &offset)
            ? st_symbol_table_find(&symbols->table, offset)
            : NULL;
    struct st_slice first = {0};
    for (; symbol; symbol = st_symbol_next_alias(&symbols->table, symbol)) {
        struct st_slice name = st_symbol_name(&symbols->table, symbol);
        const char *suffix = name.length ? memmem(name.text, name.length, ".llvm.", 6) : NULL;
        name.length = suffix ? (size_t)(suffix - name.text) : name.length;
        if (!first.text) {
            first = name;
        } else if (!st_slice_equal(name, first)) {
            note_alias(search, function, first);
            note_alias(search, function, name);
        }
    }
}

void st_find_aliases(struct st_functions *functions, const struct st_dict *polls,
                     uint32_t *folded_into)
{
    struct search search = {functions, polls, folded_into};
    const struct st_body *bodies = functions->bodies.items;
    ST_VEC_EACH (function, &functions->all) {
        for (uint32_t at = function->first_body; at != ST_NO_BODY; at = bodies[at].next) {
            if (!bodies[at].is_inlined) {
                note_aliases(&search, function, bodies[at].host.start);
            }
        }
    }
}
