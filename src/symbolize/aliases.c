#include "symbolize/aliases.h"

#include "elf/sections.h"
#include "elf/symbols.h"
#include "symbolize/elf_module.h"

#define MOST_PROBES 1024 /* after this many, a list costs less than a search for each result */

struct alias {
    struct st_slice raw;
    uint64_t size;
    _Atomic(const char *) name; /* NULL until it is first asked for */
};

void st_aliases_init(struct st_aliases *aliases, struct st_module *module)
{
    *aliases = (struct st_aliases){.module = module, .is_listed = !module->elf};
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
    const struct st_module_symbols *symbols = st_module_symbols(module, ST_SPACE_CODE);
    uint32_t offset;
    const struct st_symbol *symbol =
        symbols && st_layout_find(&module->code.layout, elf_addr, &offset)
            ? st_symbol_table_find(&symbols->table, offset)
            : NULL;
    return symbol && st_symbol_next_alias(&symbols->table, symbol);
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

/* Any failure only leaves results with the names that they have. */
static void list_aliases(struct st_aliases *aliases)
{
    struct st_module *module = aliases->module;
    const struct st_elf_module *files = module->format;
    struct st_elf *elf = files->separate ? files->separate : module->elf;
    const struct st_elf_section *section = st_elf_section_of_type(elf, SHT_SYMTAB);
    section = section ? section : st_elf_section_of_type(elf, SHT_DYNSYM);
    struct st_elf_symbols symbols;
    struct st_error ignored;
    if (!section || (module->reader && may_be_folded(elf)) ||
        !st_elf_symbols_open(elf, (size_t)(section - elf->sections), &symbols, &ignored)) {
        return;
    }

    for (size_t i = symbols.count; i-- > 1;) {
        struct st_elf_symbol symbol = st_elf_symbol_at(&symbols, i);
        if ((symbol.type != STT_FUNC && symbol.type != STT_GNU_IFUNC) || symbol.size == 0 ||
            st_map_get(&aliases->by_start, symbol.value) || !is_shared(module, symbol.value)) {
            continue;
        }
        struct alias alias = {st_blob_string(symbols.names, symbol.name), symbol.size, NULL};
        void *kept = alias.raw.length ? st_arena_copy(&module->arena, &alias, sizeof alias) : NULL;
        if (kept) {
            st_map_put(&aliases->by_start, symbol.value, (uintptr_t)kept);
        }
    }
}

const char *st_aliases_last(struct st_aliases *aliases, const struct symtrail_result *result)
{
    struct st_module *module = aliases->module;
    if (!atomic_load_explicit(&aliases->is_listed, memory_order_acquire)) {
        if (aliases->probes++ < MOST_PROBES && !is_shared(module, result->elf_address)) {
            return result->symbol;
        }
        pthread_mutex_lock(&aliases->lock);
        if (!aliases->is_listed) {
            list_aliases(aliases);
            aliases->is_listed = true;
        }
        pthread_mutex_unlock(&aliases->lock);
    }

    struct alias *alias =
        st_map_get_pointer(&aliases->by_start, result->elf_address - result->offset);
    if (!alias || result->offset >= alias->size) {
        return result->symbol;
    }
    if (!alias->name) {
        const char *name = st_names_get(&module->names, alias->raw);
        st_module_note_read(module);
        if (!name || !st_module_check_files(module)) {
            return result->symbol;
        }
        alias->name = name;
    }
    return alias->name;
}
