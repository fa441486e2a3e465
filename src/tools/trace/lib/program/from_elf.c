/* The symbols of an ELF file. */
#include "base/text.h"
#include "formats/elf/plt.h"
#include "tools/trace/lib/program/draft.h"

static void place(const struct st_elf *elf, const struct st_elf_symbol *symbol,
                  struct st_listed_symbol *out)
{
    out->kind = ST_LISTED_CONSTANT;
    if (symbol->section == ST_NO_SECTION || symbol->section >= elf->section_count) {
        return;
    }
    const struct st_elf_section *section = &elf->sections[symbol->section];
    if (!(section->flags & SHF_ALLOC) || symbol->value - section->elf_addr >= section->size) {
        return;
    }
    bool is_code = symbol->type == STT_NOTYPE ? (section->flags & SHF_EXECINSTR) != 0
                                              : symbol->type != STT_OBJECT;
    out->kind = is_code ? ST_LISTED_CODE : ST_LISTED_DATA;
    out->limit = section->elf_addr + section->size;

    /* A linker script may put constants behind the code, in one section. */
    if (symbol->type == STT_NOTYPE && st_listed_is_bound(st_untyped_slice(out->name))) {
        out->kind = ST_LISTED_BOUND;
    }
}

static bool add_table(const struct st_elf_symbols *table, struct st_arena *arena,
                      st_listed_symbols *out)
{
    for (size_t i = 1; i < table->count; i++) {
        struct st_elf_symbol symbol = st_elf_symbol_at(table, i);
        bool is_typed = symbol.type != STT_NOTYPE;
        bool is_wanted = !is_typed || symbol.type == STT_FUNC || symbol.type == STT_OBJECT ||
                         symbol.type == STT_GNU_IFUNC;
        struct st_slice name = st_lazy_section_string(table->names, symbol.name);
        if (!is_wanted || st_listed_is_marker(name) ||
            (symbol.section == ST_NO_SECTION && symbol.value == 0)) {
            continue;
        }

        bool is_local = symbol.binding == STB_LOCAL;
        struct st_listed_symbol draft = {
            .start = symbol.value,
            .size = symbol.size,
            .name = st_untyped_new(arena, name),
            .rank = st_listed_rank(is_typed, is_local, symbol.binding == STB_WEAK),
            .is_label = !is_typed && is_local && symbol.size == 0,
        };
        place(table->elf, &symbol, &draft);
        if (!draft.name || !st_vec_push(out, draft)) {
            return false;
        }
    }
    return true;
}

static bool add_stubs(struct st_elf *elf, const struct st_elf_symbols *own, struct st_arena *arena,
                      st_listed_symbols *out)
{
    st_stubs stubs = {0};
    bool ok = st_elf_find_stubs(elf, own, &stubs);
    ST_VEC_EACH (stub, &stubs) {
        if (ok && stub->target.length > 0) {
            struct st_slice parts[] = {stub->target, st_slice_of("@plt")};
            struct st_listed_symbol draft = {
                .start = stub->elf_addr,
                .size = stub->size,
                .name = st_untyped_join(arena, parts, ST_COUNT(parts)),
            };
            ok = draft.name && st_vec_push(out, draft);
        }
    }
    st_vec_free(&stubs);
    return ok;
}

bool st_listed_from_elf(struct st_elf *elf, struct st_elf *separate, struct st_arena *arena,
                        st_listed_symbols *out, struct st_error *err)
{
    struct st_elf *owner =
        separate && st_elf_section_of_type(separate, SHT_SYMTAB) ? separate : elf;
    const struct st_elf_section *section = st_elf_section_of_type(owner, SHT_SYMTAB);
    section = section ? section : st_elf_section_of_type(owner, SHT_DYNSYM);

    struct st_elf_symbols table = {0};
    if (section && !st_elf_symbols_open(owner, (size_t)(section - owner->sections), &table, err)) {
        return st_fail_in(err, "%s", owner->file->path);
    }
    return (add_table(&table, arena, out) && add_stubs(elf, &table, arena, out)) ||
           st_fail_memory(err);
}
