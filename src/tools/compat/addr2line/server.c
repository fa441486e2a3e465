#include "tools/compat/addr2line/server.h"

#include <unistd.h>

#include "base/must.h"
#include "base/scan.h"
#include "formats/elf/code.h"
#include "module/inline_scope.h"
#include "print/batch.h"
#include "symbolize/file_source.h"

static const struct symtrail_result nothing;

static void close_file(struct st_addr2line *server)
{
    if (server->module) {
        st_variables_free(&server->variables);
    }
    symtrail_close(server->source);
    server->source = NULL;
    server->module = NULL;
}

static bool open_file(struct st_addr2line *server, struct st_error *err)
{
    close_file(server);
    if (!st_watch_begin(&server->watch, server->file, err)) {
        return false;
    }
    server->source = st_file_source_open(server->symbolizer, server->file, err);
    if (!server->source ||
        (server->section && !st_file_source_use_section(server->source, server->section, err))) {
        close_file(server);
        return false;
    }

    server->module = st_must(st_file_source_module(server->source));
    const struct st_elf *elf = server->module->elf;
    st_variables_init(&server->variables, server->module);
    server->style.address_digits = elf && !elf->is_64 ? 8 : 16;
    return true;
}

/* Reads a number as strtoul does with base 0. */
static uint64_t scan_offset(struct st_slice in)
{
    char digits[32] = "";
    memcpy(digits, in.text, st_min(in.length, sizeof digits - 1));
    return strtoull(digits, NULL, 0);
}

/* SYMBOL or SYMBOL+OFFSET. */
static bool resolve_symbol(const struct st_addr2line *server, struct st_slice line,
                           uint64_t *address)
{
    struct st_slice before_plus = st_scan_until(&line, '+');
    struct st_slice word = st_scan_word(&before_plus);
    if (!server->source || word.length == 0 || st_slice_is(word, ",")) {
        return false;
    }

    ST_AUTO_FREE char *name = st_must(strndup(word.text, word.length));
    /* NOLINTNEXTLINE(*.Malloc): the analyzer ignores ST_AUTO_FREE */
    bool found = symtrail_find_symbol(server->source, name, address, NULL) == 0;
    *address += found ? scan_offset(line) : 0;
    return found;
}

/* As in GNU's, a word that begins with a letter from a to f is a number unless it has a `+`. */
static bool parse_line(const struct st_addr2line *server, struct st_slice line, uint64_t *address)
{
    while (st_scan_colour(&line)) {
    }
    st_scan_blanks(&line);
    if (line.length == 0 || !st_is_hex_digit(line.text[0]) ||
        (line.text[0] > '9' && memchr(line.text, '+', line.length))) {
        return resolve_symbol(server, line, address);
    }
    if (!st_scan_hex(&line, address)) {
        *address = UINT64_MAX;
    }
    return true;
}

bool st_addr2line_take(void *context, struct st_slice line, struct st_error *err)
{
    struct st_addr2line *server = context;
    if (ST_UNLIKELY(server->addresses.count == 0) && st_watch_is_outdated(&server->watch)) {
        st_watch_warn(&server->watch, &server->symbolizer->settings.warner);
        if (!open_file(server, err)) {
            st_warn(&server->symbolizer->settings.warner, "%s", err->message);
        }
    }

    uint64_t address = 0;
    bool is_address = parse_line(server, line, &address);
    address &= UINT64_MAX >> (64 - 4 * server->style.address_digits);
    st_vec_add(&server->addresses, address);
    st_vec_add(&server->is_address, is_address);
    return true;
}

/*
 * A call that ends its function, such as one to panic, returns to the padding after it. The
 * kernel's faddr2line asks about that address as it is, and GNU's answer names the function.
 */
static bool name_after_last_call(struct st_module *module, struct symtrail_result *result)
{
    uint32_t offset;
    uint64_t target;
    if (!st_layout_find(&module->code.layout, result->elf_address - 1, &offset)) {
        return true;
    }
    struct st_resolver resolver = {.module = module};
    struct st_named_symbol before = st_resolve_symbol(&resolver, ST_SPACE_CODE, offset, 0);
    if (!before.symbol ||
        st_elf_call_before(module->elf, result->elf_address, &target) == ST_CALL_NONE) {
        return !resolver.out_of_memory;
    }

    before = st_resolve_local_alias(&resolver, before.symbol);
    struct symtrail_frame frame = result->frame;
    frame.function = before.name;
    if (!frame.file && before.symbol) {
        frame.file = st_text_chars(st_resolve_symbol_source(&resolver, before.symbol));
    }
    if (st_module_check_files(module)) {
        result->frame = frame;
    }
    return !resolver.out_of_memory;
}

static void put(struct st_buffer *out, void *context, size_t index, uint64_t address,
                const struct symtrail_result *result)
{
    struct st_addr2line *server = context; /* `variables` locks itself */
    struct symtrail_result amended;
    if (!server->is_address.items[index]) {
        result = &nothing;
    } else if (result->reason == SYMTRAIL_NOT_CODE) {
        struct st_datum datum;
        out->failed |= !st_variables_describe(&server->variables, address, result, &datum);
        amended = (struct symtrail_result){.frame = {.function = st_text_chars(datum.symbol),
                                                     .file = st_text_chars(datum.declared.path),
                                                     .line = datum.declared.line}};
        result = &amended;
    } else if (result->reason == SYMTRAIL_NO_SYMBOL) {
        amended = *result;
        out->failed |= !name_after_last_call(server->module, &amended);
        result = &amended;
    }
    st_put_result_gnu(out, &server->style, address, result);
}

static bool answer_unknown(const struct st_addr2line *server, struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    ST_VEC_EACH (address, &server->addresses) {
        st_put_result_gnu(&out, &server->style, *address, &nothing);
    }
    return st_buffer_flush(&out, STDOUT_FILENO, err) || st_fail_in(err, "standard output");
}

static bool answer_from_file(struct st_addr2line *server, struct st_error *err)
{
    struct st_batch_printer printer = {
        .batch = st_batch_of_addresses(server->source, server->addresses.items,
                                       server->addresses.count, 0),
        .put = put,
        .context = server,
        .fd = STDOUT_FILENO,
        .output_name = "standard output",
    };
    return st_print_results(&printer, err);
}

bool st_addr2line_answer(void *context, struct st_error *err)
{
    struct st_addr2line *server = context;

    /* Lines after the first may have been written after a change, and nothing tells which ones. */
    if (server->addresses.count > 1 && server->module && st_watch_is_outdated(&server->watch)) {
        st_module_give_up(server->module, server->file);
    }

    bool ok = server->source ? answer_from_file(server, err) : answer_unknown(server, err);
    server->addresses.count = server->is_address.count = 0;
    return ok;
}

bool st_addr2line_open(struct st_addr2line *server, struct symtrail *symbolizer,
                       struct st_error *err)
{
    server->symbolizer = symbolizer;
    symbolizer->settings.demangling = server->demangling;
    return open_file(server, err);
}

void st_addr2line_close(struct st_addr2line *server)
{
    close_file(server);
    st_watch_end(&server->watch);
    st_vec_free(&server->addresses);
    st_vec_free(&server->is_address);
}
