/* Finding the table, and listing its functions. */
#include "formats/go/pclntab.h"

#include <inttypes.h>

#include "formats/elf/sections.h"

#define MAGIC_1_2 0xfffffffb

/* Where an outside linker puts the table of a position-independent program, among other data. */
#define SHARED_SECTION ".data.rel.ro"

/* The runtime's `moduledata`, which has the addresses that the table's offsets count from. */

/* Its words. The first two point at the table's header and at the names. */
enum {
    WORD_TEXT = 22,
    FIRST_WORD_GOFUNC = 38, /* releases put fields before `gofunc`, so it moves */
    MODULEDATA_WORDS = 48,
};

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
        for (size_t i = 0; i < MODULEDATA_WORDS; i++) {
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

    memset(words, 0, MODULEDATA_WORDS * sizeof *words);
    for (struct go_relocation each; !in.failed && next_relocation(table->elf, &all, &each);) {
        uint64_t word = (each.elf_addr - first.elf_addr) / table->word_size;
        if (word < MODULEDATA_WORDS) {
            words[word] = each.addend;
        }
    }
    return points_at_table(table, words);
}

/* Finds it by those two pointers, and gives its first words as the loader would leave them. */
static bool find_moduledata(const struct st_pclntab *table, uint64_t words[MODULEDATA_WORDS])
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

static const uint32_t magics[] = {
    [ST_GO_1_16] = 0xfffffffa,
    [ST_GO_1_18] = 0xfffffff0,
    [ST_GO_1_20] = 0xfffffff1,
};

static const struct st_elf_section *find_section(const struct st_elf *elf)
{
    const struct st_elf_section *section = st_elf_section_named(elf, ".gopclntab");
    section = section ? section : st_elf_section_named(elf, SHARED_SECTION ".gopclntab");
    if (!section && st_elf_section_named(elf, ".go.buildinfo")) {
        section = st_elf_section_named(elf, SHARED_SECTION);
    }
    return section && section->type == SHT_PROGBITS && elf->type != ET_REL ? section : NULL;
}

bool st_pclntab_may_be_in(const struct st_elf *elf)
{
    return find_section(elf) != NULL;
}

struct st_cursor st_pclntab_at(const struct st_pclntab *table, uint64_t base, uint64_t offset)
{
    struct st_cursor in = table->content;
    st_skip(&in, base);
    st_skip(&in, offset);
    return in;
}

static bool read_header(struct st_pclntab *table)
{
    struct st_cursor in = st_pclntab_at(table, table->start, 0);
    uint32_t magic = st_read_u32(&in);
    size_t version = 0;
    while (version < ST_COUNT(magics) && magics[version] != magic) {
        version++;
    }
    if (version == ST_COUNT(magics) || st_read_u16(&in) != 0) {
        return false;
    }

    table->version = (enum st_go_version)version;
    table->quantum = st_read_u8(&in);
    table->word_size = st_read_u8(&in);
    if (table->word_size != (table->elf->is_64 ? 8 : 4) || table->quantum == 0) {
        return false;
    }
    table->function_count = st_read_sized(&in, table->word_size);
    st_skip(&in, table->word_size); /* the number of files */
    table->text_addr = version >= ST_GO_1_18 ? st_read_sized(&in, table->word_size) : 0;

    uint64_t *parts[] = {&table->names, &table->units, &table->files, &table->runs,
                         &table->functions};
    bool is_inside = true;
    for (size_t i = 0; i < ST_COUNT(parts); i++) {
        *parts[i] = table->start + st_read_sized(&in, table->word_size);
        is_inside &= *parts[i] > table->start && *parts[i] < st_cursor_left(&table->content);
    }
    return is_inside && !in.failed;
}

static bool find_header(struct st_pclntab *table, struct st_error *err)
{
    if (strcmp(table->section->name, SHARED_SECTION) != 0) {
        struct st_cursor in = table->content;
        return read_header(table) ||
               st_fail(err, st_read_u32(&in) == MAGIC_1_2 ? "it is of a Go older than 1.16"
                                                          : "its header is damaged or too new");
    }

    for (; table->start < st_cursor_left(&table->content); table->start += 4) {
        if (read_header(table)) {
            return true;
        }
    }
    return st_fail_as(err, ENOENT, "it has no Go table");
}

static bool list_functions(struct st_pclntab *table, struct st_error *err)
{
    unsigned field_size = st_pclntab_field_size(table);
    struct st_cursor in = st_pclntab_at(table, table->functions, 0);
    if (table->function_count > st_cursor_left(&in) / (2 * field_size)) {
        return st_fail(err, "its list of functions is cut short");
    }
    if (!st_vec_resize(&table->function_list.functions, table->function_count)) {
        return st_fail_memory(err);
    }

    /* A function reaches the next one, and one more address ends the last. */
    uint64_t start = st_read_sized(&in, field_size);
    ST_VEC_EACH (function, &table->function_list.functions) {
        uint64_t place = table->functions + st_read_sized(&in, field_size);
        uint64_t end = st_read_sized(&in, field_size);
        struct st_cursor record = st_pclntab_at(table, place, 0);
        bool is_its_own = st_read_sized(&record, field_size) == start;
        uint64_t name = table->names + st_read_u32(&record);
        if (!is_its_own || record.failed || end - start > UINT32_MAX || name >= table->units) {
            return st_fail(err, "the function at %#" PRIx64 " is malformed", place);
        }
        *function = (struct st_listed_function){table->text_addr + start, (uint32_t)(end - start),
                                                (uint32_t)name, place};
        start = end;
    }
    return true;
}

/* Takes `elf_addr` to be in the section of the inline trees, if that gives sound ones. */
static bool try_trees(struct st_pclntab *table, uint64_t elf_addr, bool places_are_addresses)
{
    struct st_elf *elf = table->elf;
    struct st_error ignored;
    for (const struct st_elf_section *section = elf->sections;
         section < elf->sections + elf->section_count; section++) {
        if ((section->flags & SHF_ALLOC) && section->type == SHT_PROGBITS &&
            elf_addr - section->elf_addr < section->size) {
            table->trees = st_elf_lazy_section(elf, section, &ignored);
            table->tree_base = (places_are_addresses ? 0 : elf_addr) - section->elf_addr;
            break;
        }
    }
    table->trees = table->trees && st_go_trees_are_sound(table) ? table->trees : NULL;
    return table->trees != NULL;
}

static void find_trees(struct st_pclntab *table, const uint64_t *words)
{
    if (table->version >= ST_GO_1_18) {
        for (size_t i = FIRST_WORD_GOFUNC; i < MODULEDATA_WORDS; i++) {
            if (words[i] && try_trees(table, words[i], false)) {
                return;
            }
        }
        return;
    }

    ST_VEC_EACH (function, &table->function_list.functions) {
        struct st_go_function record;
        if (st_go_read_function(table, function->place, &record) && record.has_tree) {
            try_trees(table, record.tree, true);
            return;
        }
    }
}

static bool read_table(struct st_pclntab *table, uint64_t *words, struct st_error *err)
{
    struct st_lazy_section *content = st_elf_lazy_section(table->elf, table->section, err);
    if (!content) {
        return false;
    }
    table->function_list.names = content;
    table->content = st_lazy_section_block(content, 0, st_min(content->size, UINT32_MAX));
    if (table->content.failed) {
        return st_lazy_section_fail(content, "table", 0, err);
    }
    if (!find_header(table, err)) {
        return false;
    }

    /* Since Go 1.26, the header no longer has the address of the code. */
    if (table->version < ST_GO_1_18 || !find_moduledata(table, words)) {
        memset(words, 0, MODULEDATA_WORDS * sizeof *words);
    }
    table->text_addr = table->text_addr ? table->text_addr : words[WORD_TEXT];
    return table->version < ST_GO_1_18 || table->text_addr != 0 ||
           st_fail(err, "the address of its code was not found");
}

static bool open_table(struct st_pclntab *table, struct st_elf *elf, uint64_t *words,
                       struct st_error *err)
{
    table->elf = elf;
    table->section = find_section(elf);
    if (!table->section) {
        return st_fail_as(err, ENOENT, "it has no Go table");
    }
    return read_table(table, words, err) || st_fail_in(err, "%s", table->section->name);
}

bool st_pclntab_open(struct st_pclntab *table, struct st_elf *elf, struct st_error *err)
{
    uint64_t words[MODULEDATA_WORDS];
    return open_table(table, elf, words, err);
}

bool st_pclntab_read(struct st_pclntab *table, struct st_elf *elf, struct st_error *err)
{
    uint64_t words[MODULEDATA_WORDS];
    table->function_list.describe = st_go_describe;
    if (!open_table(table, elf, words, err)) {
        return false;
    }
    if (!list_functions(table, err)) {
        return st_fail_in(err, "%s", table->section->name);
    }
    find_trees(table, words);
    return true;
}
