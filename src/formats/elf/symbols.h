/* ELF symbol tables. */
#pragma once

#include "formats/elf/elf.h"

/* st_elf_symbol.section of a symbol that is in no section: undefined, absolute or common. */
#define ST_NO_SECTION 0

struct st_elf_symbol {
    uint64_t value; /* an ELF address, also in an object file */
    uint64_t size;
    uint32_t name; /* an offset in the table's names */
    uint32_t section;
    uint8_t type;
    uint8_t binding;
};

/* A loaded table. The ELF file owns what it points at. */
struct st_elf_symbols {
    const struct st_elf *elf;
    size_t count;
    struct st_lazy_section *names;
    const uint8_t *entries;
    const uint8_t *large_sections; /* SHT_SYMTAB_SHNDX, with `count` entries; or NULL */
};

/* Opens the table in section `index`. */
bool st_elf_symbols_open(struct st_elf *elf, size_t index, struct st_elf_symbols *symbols,
                         struct st_error *err);

/* Opens SHT_SYMTAB or SHT_DYNSYM. False if the file has none, or a damaged one. */
bool st_elf_symbols_of_type(struct st_elf *elf, uint32_t type, struct st_elf_symbols *symbols);

/* Opens the dynamic symbols of a file that has no section headers, by way of PT_DYNAMIC. */
bool st_elf_symbols_open_dynamic(struct st_elf *elf, struct st_elf_symbols *symbols,
                                 struct st_error *err);

/* Symbol `index`, which must be below the count. */
ST_INLINE struct st_elf_symbol st_elf_symbol_at(const struct st_elf_symbols *symbols, size_t index)
{
    const struct st_elf *elf = symbols->elf;
    bool big = elf->big_endian;
    struct st_elf_symbol symbol;
    uint8_t info;
    if (ST_LIKELY(elf->is_64)) {
        const uint8_t *entry = symbols->entries + index * sizeof(Elf64_Sym);
        symbol.name = st_load32(entry + offsetof(Elf64_Sym, st_name), big);
        symbol.value = st_load64(entry + offsetof(Elf64_Sym, st_value), big);
        symbol.size = st_load64(entry + offsetof(Elf64_Sym, st_size), big);
        symbol.section = st_load16(entry + offsetof(Elf64_Sym, st_shndx), big);
        info = entry[offsetof(Elf64_Sym, st_info)];
    } else {
        const uint8_t *entry = symbols->entries + index * sizeof(Elf32_Sym);
        symbol.name = st_load32(entry + offsetof(Elf32_Sym, st_name), big);
        symbol.value = st_load32(entry + offsetof(Elf32_Sym, st_value), big);
        symbol.size = st_load32(entry + offsetof(Elf32_Sym, st_size), big);
        symbol.section = st_load16(entry + offsetof(Elf32_Sym, st_shndx), big);
        info = entry[offsetof(Elf32_Sym, st_info)];
    }
    symbol.type = ELF64_ST_TYPE(info);
    symbol.binding = ELF64_ST_BIND(info);

    if (ST_UNLIKELY(symbol.section >= SHN_LORESERVE)) {
        bool is_large = symbol.section == SHN_XINDEX && symbols->large_sections;
        symbol.section =
            is_large ? st_load32(symbols->large_sections + 4 * index, big) : ST_NO_SECTION;
    }
    if (ST_UNLIKELY(elf->type == ET_REL) && symbol.section < elf->section_count) {
        symbol.value += elf->sections[symbol.section].elf_addr;
    }
    return symbol;
}
