#include "formats/elf/symbols.h"

#include "formats/elf/sections.h"

static size_t entry_size(const struct st_elf *elf)
{
    return elf->is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static const uint8_t *load_section(struct st_elf *elf, const struct st_elf_section *section,
                                   uint64_t *size, struct st_error *err)
{
    struct st_lazy_section *content = st_elf_lazy_section(elf, section, err);
    if (!content) {
        return NULL;
    }
    struct st_cursor in = st_lazy_section_block(content, 0, content->size);
    if (in.failed) {
        st_lazy_section_explain(content, "table", 0, err);
        return NULL;
    }
    *size = content->size;
    return in.at;
}

static const uint8_t *find_large_sections(struct st_elf *elf, size_t index, size_t count)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if (section->type == SHT_SYMTAB_SHNDX && section->link == index) {
            struct st_error ignored;
            uint64_t size = 0;
            const uint8_t *entries = load_section(elf, section, &size, &ignored);
            return size / 4 >= count ? entries : NULL;
        }
    }
    return NULL;
}

bool st_elf_symbols_open(struct st_elf *elf, size_t index, struct st_elf_symbols *symbols,
                         struct st_error *err)
{
    const struct st_elf_section *table = index < elf->section_count ? &elf->sections[index] : NULL;
    if (!table || (table->type != SHT_SYMTAB && table->type != SHT_DYNSYM)) {
        return st_fail(err, "section %zu is not a symbol table", index);
    }
    if (table->link >= elf->section_count || elf->sections[table->link].type != SHT_STRTAB) {
        return st_fail(err, "%s: section %u is not its string table", table->name, table->link);
    }

    uint64_t size = 0;
    *symbols = (struct st_elf_symbols){.elf = elf};
    symbols->entries = load_section(elf, table, &size, err);
    if (!symbols->entries) {
        return false;
    }
    symbols->count = size / entry_size(elf);
    symbols->large_sections = find_large_sections(elf, index, symbols->count);
    symbols->names = st_elf_lazy_section(elf, &elf->sections[table->link], err);
    return symbols->names != NULL;
}

bool st_elf_symbols_of_type(struct st_elf *elf, uint32_t type, struct st_elf_symbols *symbols)
{
    struct st_error ignored;
    const struct st_elf_section *section = st_elf_section_of_type(elf, type);
    return section &&
           st_elf_symbols_open(elf, (size_t)(section - elf->sections), symbols, &ignored);
}

/* The file offsets that PT_DYNAMIC gives; 0 for those that it lacks. */
struct dynamic_tables {
    uint64_t symbols;
    uint64_t names;
    uint64_t names_size;
    uint64_t hash;
    uint64_t gnu_hash;
};

static void read_dynamic(const struct st_elf *elf, struct st_cursor in, struct dynamic_tables *out)
{
    for (;;) {
        uint64_t tag = st_elf_read_word(elf, &in);
        uint64_t value = st_elf_read_word(elf, &in);
        if (tag == DT_NULL) {
            return;
        }
        if (tag == DT_STRSZ) {
            out->names_size = value;
        } else if (tag == DT_SYMTAB) {
            st_elf_offset_of_addr(elf, value, &out->symbols);
        } else if (tag == DT_STRTAB) {
            st_elf_offset_of_addr(elf, value, &out->names);
        } else if (tag == DT_HASH) {
            st_elf_offset_of_addr(elf, value, &out->hash);
        } else if (tag == DT_GNU_HASH) {
            st_elf_offset_of_addr(elf, value, &out->gnu_hash);
        }
    }
}

/* DT_GNU_HASH has no count: the table ends with the chain of the highest bucket. */
static uint64_t count_by_gnu_hash(const struct st_elf *elf, struct st_lazy_section *whole,
                                  uint64_t offset)
{
    struct st_cursor in = st_lazy_section_block(whole, offset, 16);
    uint64_t bucket_count = st_read_u32(&in);
    uint32_t first_hashed = st_read_u32(&in);
    uint64_t buckets = offset + 16 + (uint64_t)st_read_u32(&in) * (elf->is_64 ? 8 : 4);

    uint64_t last = 0;
    for (in = st_lazy_section_block(whole, buckets, 4 * bucket_count); st_cursor_left(&in) > 0;) {
        last = st_max(last, st_read_u32(&in));
    }
    if (last < first_hashed) {
        return first_hashed;
    }
    for (;; last++) {
        in = st_lazy_section_block(whole, buckets + 4 * (bucket_count + last - first_hashed), 4);
        if ((st_read_u32(&in) & 1) || in.failed) {
            return last + 1;
        }
    }
}

static uint64_t count_dynamic(const struct st_elf *elf, struct st_lazy_section *whole,
                              const struct dynamic_tables *dynamic)
{
    if (dynamic->gnu_hash) {
        return count_by_gnu_hash(elf, whole, dynamic->gnu_hash);
    }
    struct st_cursor in = st_lazy_section_block(whole, dynamic->hash + 4, 4);
    return dynamic->hash ? st_read_u32(&in) : 0;
}

static bool find_dynamic_symbols(struct st_elf *elf, struct st_lazy_section *whole,
                                 struct st_elf_symbols *symbols, struct st_error *err)
{
    struct dynamic_tables dynamic = {0};
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_DYNAMIC) {
            read_dynamic(elf,
                         st_lazy_section_block(whole, segment->file_offset, segment->file_size),
                         &dynamic);
            break;
        }
    }

    uint64_t count = dynamic.symbols ? count_dynamic(elf, whole, &dynamic) : 0;
    struct st_cursor entries =
        st_lazy_section_block(whole, dynamic.symbols, count * entry_size(elf));
    struct st_cursor names = st_lazy_section_block(whole, dynamic.names, dynamic.names_size);
    if (entries.failed || names.failed) {
        return st_fail(err, "PT_DYNAMIC: the symbols lie past the end of the file");
    }

    /* The bytes stay: they are the file's mapping, or in the arena. */
    *symbols = (struct st_elf_symbols){.elf = elf, .count = count, .entries = entries.at};
    symbols->names = st_arena_new(elf->arena, struct st_lazy_section, 1);
    if (!symbols->names) {
        return st_fail_memory(err);
    }
    st_lazy_section_wrap(symbols->names, "DT_STRTAB", names.at, st_cursor_left(&names));
    return true;
}

bool st_elf_symbols_open_dynamic(struct st_elf *elf, struct st_elf_symbols *symbols,
                                 struct st_error *err)
{
    struct st_lazy_section_origin origin = {
        .file = elf->file,
        .stored_size = elf->file->size,
        .size = elf->file->size,
        .big_endian = elf->big_endian,
    };
    struct st_lazy_section whole;
    st_lazy_section_init(&whole, "the file", &origin, elf->arena);
    bool ok = find_dynamic_symbols(elf, &whole, symbols, err);
    st_lazy_section_free(&whole);
    return ok;
}
