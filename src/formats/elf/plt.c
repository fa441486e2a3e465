#include "formats/elf/plt.h"

#include "arch/arch.h"
#include "base/map.h"
#include "base/scan.h"
#include "formats/elf/relocate.h"
#include "formats/elf/sections.h"

static const char *const plt_names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

struct stub_naming {
    struct st_elf *elf;
    st_stubs *stubs;
    struct st_map by_slot;     /* a stub's index plus one */
    struct st_map by_resolver; /* the same, for the stubs of indirect functions */
    size_t unmatched;
    struct st_error err;
};

static uint64_t address_of_section(const struct st_elf *elf, const char *name)
{
    const struct st_elf_section *section = st_elf_section_named(elf, name);
    return section ? section->elf_addr : 0;
}

static bool decode_section(struct st_elf *elf, const char *name, st_stubs *stubs)
{
    struct st_cursor in = st_elf_section_content(elf, name);
    if (in.failed) {
        return true;
    }

    struct st_plt_entry entry = {
        .elf_addr = address_of_section(elf, name),
        .got = address_of_section(elf, ".got"),
        .got_plt = address_of_section(elf, ".got.plt"),
    };
    in.big_endian = false; /* instructions never are */
    for (; st_cursor_left(&in) > 0; entry.elf_addr += entry.size, st_skip(&in, entry.size)) {
        if (elf->arch->read_plt_entry(in, &entry) &&
            !st_vec_push(stubs, (struct st_stub){entry.elf_addr, entry.slot, entry.size})) {
            return false;
        }
    }
    return true;
}

/* With SHT_REL, the address of an indirect function's resolver is in the slot. */
static uint64_t content_of_slot(const struct st_elf *elf, uint64_t slot)
{
    uint8_t bytes[8 + ST_SLACK] = {0};
    uint64_t offset;
    struct st_error ignored;
    unsigned size = st_elf_word_size(elf);
    bool is_read = st_elf_offset_of_addr(elf, slot, &offset) &&
                   st_file_read(elf->file, offset, bytes, size, &ignored);
    return is_read ? st_load_sized(bytes, size, elf->big_endian) : 0;
}

static bool match(struct stub_naming *naming, const struct st_elf_section *section,
                  const struct st_elf_symbols *imports, const struct st_relocation *relocation)
{
    uint64_t number = st_map_get(&naming->by_slot, relocation->offset);
    if (!number) {
        return true;
    }
    naming->unmatched--;
    if (relocation->type == naming->elf->arch->indirect_relocation) {
        uint64_t resolver = section->type == SHT_RELA
                                ? relocation->addend
                                : content_of_slot(naming->elf, relocation->offset);
        return st_map_put(&naming->by_resolver, resolver, number);
    }
    if (relocation->symbol < imports->count) {
        uint32_t name = st_elf_symbol_at(imports, relocation->symbol).name;
        naming->stubs->items[number - 1].target = st_lazy_section_string(imports->names, name);
    }
    return true;
}

/* Linkers put the relative relocations, which can be millions, first. So this reads backwards. */
static bool read_relocations(struct stub_naming *naming, const struct st_elf_section *section)
{
    struct st_elf *elf = naming->elf;
    struct st_elf_symbols imports;
    if (!st_elf_symbols_open(elf, section->link, &imports, &naming->err)) {
        imports.count = 0; /* a static program has none */
    }
    struct st_lazy_section *content = st_elf_lazy_section(elf, section, &naming->err);
    uint64_t size = (uint64_t)st_elf_word_size(elf) * (section->type == SHT_RELA ? 3 : 2);
    for (uint64_t left = content ? content->size / size : 0; left > 0 && naming->unmatched > 0;
         left--) {
        struct st_cursor in = st_lazy_section_block(content, (left - 1) * size, size);
        struct st_relocation relocation;
        if (!st_elf_next_relocation(elf, section, &in, &relocation) ||
            relocation.type == elf->arch->relative_relocation) {
            break;
        }
        if (!match(naming, section, &imports, &relocation)) {
            return false;
        }
    }
    return naming->err.code != ENOMEM;
}

/* Among aliases, one that does not begin with an underscore is the name that people know. */
static void name_indirect(struct stub_naming *naming, const struct st_elf_symbols *own)
{
    for (size_t i = 0; naming->by_resolver.count > 0 && i < own->count; i++) {
        struct st_elf_symbol symbol = st_elf_symbol_at(own, i);
        uint64_t number =
            symbol.type == STT_GNU_IFUNC ? st_map_get(&naming->by_resolver, symbol.value) : 0;
        struct st_slice *target = number ? &naming->stubs->items[number - 1].target : NULL;
        if (target && (target->length == 0 || *target->text == '_')) {
            struct st_slice name = st_lazy_section_string(own->names, symbol.name);
            *target = st_scan_until(&name, '@');
        }
    }
}

static bool name_stubs(struct stub_naming *naming, const struct st_elf_symbols *own)
{
    const struct st_elf *elf = naming->elf;
    bool ok = st_map_reset(&naming->by_slot, naming->stubs->count);
    for (size_t i = 0; ok && i < naming->stubs->count; i++) {
        ok = st_map_put(&naming->by_slot, naming->stubs->items[i].slot, i + 1);
    }

    naming->unmatched = naming->by_slot.count;
    for (size_t i = elf->section_count; ok && naming->unmatched > 0 && i-- > 0;) {
        const struct st_elf_section *section = &elf->sections[i];
        if ((section->type == SHT_RELA || section->type == SHT_REL) &&
            (section->flags & SHF_ALLOC)) {
            ok = read_relocations(naming, section);
        }
    }
    name_indirect(naming, own);
    return ok;
}

bool st_elf_find_stubs(struct st_elf *elf, const struct st_elf_symbols *own, st_stubs *stubs)
{
    struct stub_naming naming = {.elf = elf, .stubs = stubs};
    bool is_known = elf->type != ET_REL && elf->arch->read_plt_entry;
    bool ok = true;
    for (size_t i = 0; ok && is_known && i < ST_COUNT(plt_names); i++) {
        ok = decode_section(elf, plt_names[i], stubs);
    }
    ok = ok && (stubs->count == 0 || name_stubs(&naming, own));
    st_map_free(&naming.by_slot);
    st_map_free(&naming.by_resolver);
    return ok;
}

bool st_elf_is_in_plt(const struct st_elf *elf, uint64_t elf_addr)
{
    for (size_t i = 0; i < ST_COUNT(plt_names); i++) {
        const struct st_elf_section *plt = st_elf_section_named(elf, plt_names[i]);
        if (plt && elf_addr - plt->elf_addr < plt->size) {
            return true;
        }
    }
    return false;
}
