#include "symbolize/aliases.h"

#include "arch/arch.h"
#include "formats/elf/sections.h"
#include "module/elf_module.h"
#include "module/enclosing_symbol.h"
#include "symbolize/result.h"

#define MOST_PROBES 1024 /* after this many, a list costs less than a search for each result */

void st_aliases_init(struct st_aliases *aliases, struct st_module *module)
{
    const struct st_elf *elf = module->elf;
    *aliases = (struct st_aliases){
        .module = module,
        .has_only_exports = st_elf_module_of(module) && module->has_all_symbols &&
                            !st_elf_section_of_type(elf, SHT_SYMTAB),
        .is_listed = !st_elf_module_of(module),
    };
    pthread_mutex_init(&aliases->lock, NULL);
}

void st_aliases_free(struct st_aliases *aliases)
{
    st_map_free(&aliases->by_start);
    pthread_mutex_destroy(&aliases->lock);
}

/* Whether the byte's symbol has aliases. */
static bool is_shared(struct st_module *module, uint64_t elf_addr)
{
    struct st_enclosing_symbol found;
    return st_find_function_symbol(module, elf_addr, &found) &&
           st_symbol_next_alias(found.table, found.symbol);
}

/* The linkers that can fold functions leave their mark, unless .comment was stripped. */
static bool may_be_folded(struct st_elf *elf)
{
    struct st_cursor comment = st_elf_section_content(elf, ".comment");
    size_t size = st_cursor_left(&comment);
    return size == 0 || memmem(comment.at, size, "LLD", 3) || memmem(comment.at, size, "mold", 4) ||
           memmem(comment.at, size, "Wild", 4) ||
           st_elf_section_named(elf, ".note.gnu.gold-version");
}

/* Whether LLVM's choice may differ from the result's, and is to be taken. */
static bool is_candidate(const struct st_aliases *aliases, const struct st_elf_symbol *symbol,
                         bool may_fold)
{
    bool is_function = symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
    if (symbol->size == 0 || symbol->section == ST_NO_SECTION) {
        return false;
    }
    if (!aliases->has_only_exports) {
        return is_function && is_shared(aliases->module, symbol->value);
    }
    return is_function ? !may_fold || !is_shared(aliases->module, symbol->value)
                       : symbol->type == STT_OBJECT;
}

static bool open_symbols(struct st_aliases *aliases)
{
    struct st_elf *elf = aliases->module->elf;
    uint32_t type = st_elf_section_of_type(elf, SHT_SYMTAB) ? SHT_SYMTAB : SHT_DYNSYM;
    if (!st_elf_symbols_of_type(elf, type, &aliases->symbols)) {
        return false;
    }
    aliases->names =
        st_arena_reserve(&aliases->module->arena, aliases->symbols.count * sizeof *aliases->names);
    return aliases->names != NULL;
}

/* Any failure only leaves results with the names that they have. */
static void list_aliases(struct st_aliases *aliases)
{
    struct st_module *module = aliases->module;
    const struct st_elf_module *files = module->format;
    bool may_fold =
        module->reader && may_be_folded(files->separate ? files->separate : module->elf);
    if ((may_fold && !aliases->has_only_exports) || !open_symbols(aliases)) {
        return;
    }

    for (size_t i = aliases->symbols.count; i-- > 1;) {
        struct st_elf_symbol symbol = st_elf_symbol_at(&aliases->symbols, i);
        if (symbol.type != STT_OBJECT) {
            symbol.value = st_arch_code_addr(module->elf->arch, symbol.value);
        }
        if (is_candidate(aliases, &symbol, may_fold)) {
            uint64_t later = st_map_get(&aliases->by_start, symbol.value);
            if (!later || st_elf_symbol_at(&aliases->symbols, later).size < symbol.size) {
                st_map_put(&aliases->by_start, symbol.value, i);
            }
        }
    }
}

static const struct st_text *name_of(struct st_aliases *aliases, uint64_t index)
{
    struct st_module *module = aliases->module;
    if (!aliases->names[index]) {
        struct st_elf_symbol symbol = st_elf_symbol_at(&aliases->symbols, index);
        struct st_slice raw = st_lazy_section_string(aliases->symbols.names, symbol.name);
        const struct st_text *name = raw.length ? st_demangled_name(&module->names, raw) : NULL;
        st_module_note_read(module);
        aliases->names[index] = st_module_check_files(module) ? name : NULL;
    }
    return aliases->names[index];
}

const struct st_text *st_last_alias(struct st_aliases *aliases,
                                    const struct symtrail_result *result)
{
    const struct st_text *symbol = st_result_symbol(result);
    if (!atomic_load_explicit(&aliases->is_listed, memory_order_acquire)) {
        if (!aliases->has_only_exports && aliases->probes++ < MOST_PROBES &&
            !is_shared(aliases->module, result->elf_address)) {
            return symbol;
        }
        pthread_mutex_lock(&aliases->lock);
        if (!aliases->is_listed) {
            list_aliases(aliases);
            aliases->is_listed = true;
        }
        pthread_mutex_unlock(&aliases->lock);
    }

    uint64_t index = st_map_get(&aliases->by_start, result->elf_address - result->offset);
    bool covers = index && result->offset < st_elf_symbol_at(&aliases->symbols, index).size;
    const struct st_text *name = covers ? name_of(aliases, index) : NULL;
    return name || aliases->has_only_exports ? name : symbol;
}
