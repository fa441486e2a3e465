#include "tools/symbolize/symbol_offset.h"

#include "base/buffer.h"
#include "base/must.h"
#include "base/scan.h"
#include "module/symbols_by_name.h"

#define LONGEST_QUOTE 200
#define MOST_PADDING 4096

bool st_parse_symbol_offset(struct st_slice line, struct st_symbol_offset *place)
{
    line = st_slice_trim(line);
    st_scan_literal(&line, "? ");
    const char *bracket = st_slice_ends(line, "]") ? memrchr(line.text, '[', line.length) : NULL;
    line.length = bracket ? (size_t)(bracket - line.text) : line.length;
    const char *plus = line.length ? memrchr(line.text, '+', line.length) : NULL;
    if (!plus || plus == line.text) {
        return false;
    }

    *place = (struct st_symbol_offset){.name = {line.text, (size_t)(plus - line.text)}};
    st_scan_drop(&line, place->name.length + 1);
    return st_slice_starts(line, "0x") && st_scan_hex(&line, &place->offset) &&
           (!st_scan_literal(&line, "/") || st_scan_hex(&line, &place->size)) &&
           st_slice_trim(line).length == 0;
}

struct place_search {
    struct symtrail_source *source;
    const struct st_symbol_offset *place;
    uint64_t shift; /* an ELF address less the source's own */
    unsigned fitting;
    uint64_t address; /* of the last symbol that fits */
};

static struct symtrail_result result_at(struct symtrail_source *source, uint64_t address)
{
    struct symtrail_result result = {0};
    st_must(symtrail_lookup(source, &address, 1, 0, &result) != -ENOMEM);
    return result;
}

/* A kernel counts the padding after a function as its own. */
static bool has_size(const struct place_search *search, uint64_t address, uint64_t size)
{
    uint64_t given = search->place->size;
    if (given == 0 || given == size) {
        return size == 0 || search->place->offset <= size;
    }
    if (given < size || (size > 0 && given - size > MOST_PADDING)) {
        return false;
    }

    struct symtrail_result last = result_at(search->source, address + given - 1);
    struct symtrail_result next = result_at(search->source, address + given);
    return (!last.symbol || last.offset == given - 1) && (!next.symbol || next.offset == 0) &&
           search->place->offset <= given;
}

static bool visit_symbol(const struct st_found_symbol *symbol, void *context)
{
    struct place_search *search = context;
    uint64_t address = symbol->elf_addr - search->shift;
    if (has_size(search, address, symbol->size) &&
        (search->fitting == 0 || address != search->address)) {
        search->fitting++;
        search->address = address;
    }
    return true;
}

/* Each section of an object file begins at 0, so a number may stand for a place in another. */
static bool is_in_other_section(const struct place_search *search)
{
    struct symtrail_result result = result_at(search->source, search->address);
    struct st_slice found = st_slice_of(result.symbol);
    return !st_slice_equal(
        (struct st_slice){found.text, st_min(found.length, search->place->name.length)},
        search->place->name);
}

bool st_find_symbol_offset(struct symtrail_source *source, struct st_module *module,
                           const struct st_symbol_offset *place, uint64_t *address,
                           struct st_error *err)
{
    struct place_search search = {source, place};
    struct st_found_symbol first = {0};
    ST_CLEANUP(st_buffer_free) struct st_buffer copy = {0};
    st_put_bytes(&copy, place->name.text, place->name.length);
    const char *name = st_must(st_buffer_string(&copy));
    if (symtrail_find_symbol(source, name, &first.elf_addr, &first.size) != 0) {
        return st_fail(err, "there is no symbol '%.*s'", LONGEST_QUOTE, name);
    }

    uint64_t first_address = first.elf_addr;
    if (module && st_module_first_named(module, place->name, &first, err)) {
        search.shift = first.elf_addr - first_address;
        st_must(st_module_each_named(module, place->name, visit_symbol, &search));
    } else if (place->size == 0) {
        return st_fail(err, "'%.*s' needs its size, as in NAME+0x16/0x20, or a file with -e",
                       LONGEST_QUOTE, name);
    } else {
        visit_symbol(&first, &search);
    }

    if (search.fitting != 1) {
        return st_fail(err, "'%.*s' %s", LONGEST_QUOTE, name,
                       search.fitting ? "is the name of several symbols that fit"
                                      : "has another size, so this may be another build");
    }
    if (module && module->elf && module->elf->type == ET_REL && is_in_other_section(&search)) {
        return st_fail(err, "'%.*s' is in another section; name that with --section", LONGEST_QUOTE,
                       name);
    }
    *address = search.address + place->offset;
    return true;
}
