#include "formats/go/moduledata.h"

#include "formats/elf/sections.h"

static struct st_cursor content_of(struct st_elf *elf, const struct st_elf_section *section)
{
    static const uint8_t nothing[ST_SLACK];
    struct st_error ignored;
    struct st_lazy_section *content = st_elf_lazy_section(elf, section, &ignored);
    return content ? st_lazy_section_block(content, 0, content->size)
                   : st_cursor_over(nothing, 0, false);
}

static bool points_at_table(const struct st_pclntab *table, const uint64_t *words)
{
    uint64_t base = table->section->elf_addr;
    return words[0] == base + table->start && words[1] == base + table->names;
}

static bool find_in_data(const struct st_pclntab *table, struct st_cursor in, uint64_t *words)
{
    uint64_t header_addr = table->section->elf_addr + table->start;
    while (!in.failed) {
        struct st_cursor candidate = in;
        if (st_read_sized(&in, table->word_size) != header_addr) {
            continue;
        }
        for (size_t i = 0; i < ST_GO_WORDS; i++) {
            words[i] = st_read_sized(&candidate, table->word_size);
        }
        if (points_at_table(table, words)) {
            return true;
        }
    }
    return false;
}

struct go_relocation {
    uint64_t elf_addr;
    uint64_t addend;
};

static bool next_relocation(const struct st_elf *elf, struct st_cursor *in,
                            struct go_relocation *out)
{
    out->elf_addr = st_elf_read_word(elf, in);
    st_elf_read_word(elf, in); /* r_info */
    out->addend = st_elf_read_word(elf, in);
    return !in->failed;
}

/* In a position-independent file, lld leaves pointers zero and has their values only here. */
static bool find_in_relocations(const struct st_pclntab *table, struct st_cursor all,
                                uint64_t *words)
{
    uint64_t header_addr = table->section->elf_addr + table->start;
    struct go_relocation first;
    struct st_cursor in = all;
    while (next_relocation(table->elf, &in, &first) && first.addend != header_addr) {
    }

    memset(words, 0, ST_GO_WORDS * sizeof *words);
    for (struct go_relocation each; !in.failed && next_relocation(table->elf, &all, &each);) {
        uint64_t word = (each.elf_addr - first.elf_addr) / table->word_size;
        if (word < ST_GO_WORDS) {
            words[word] = each.addend;
        }
    }
    return points_at_table(table, words);
}

bool st_go_find_moduledata(const struct st_pclntab *table, uint64_t words[ST_GO_WORDS])
{
    static const char *const data_sections[] = {".go.module", ".noptrdata", ".data"};
    struct st_elf *elf = table->elf;
    for (size_t i = 0; i < ST_COUNT(data_sections); i++) {
        const struct st_elf_section *section = st_elf_section_named(elf, data_sections[i]);
        if (section && find_in_data(table, content_of(elf, section), words)) {
            return true;
        }
    }
    const struct st_elf_section *relocations = st_elf_section_named(elf, ".rela.dyn");
    return relocations && find_in_relocations(table, content_of(elf, relocations), words);
}
