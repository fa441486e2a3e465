#include "tools/compat/llvm/server.h"

#include <unistd.h>

#include "base/must.h"
#include "base/scan.h"
#include "base/sort.h"
#include "module/symbols_by_name.h"
#include "print/batch.h"

struct st_llvm_part {
    struct st_llvm_module *module;
    uint64_t looked_up;
    uint64_t symbol_at : 48; /* in the server's symbols */
    uint64_t command : 2;
    uint64_t has_address : 1;
    uint64_t has_error : 1;
    uint64_t is_continued : 1; /* the part before is of the same answer */
    uint32_t symbol_length;
};

static const struct st_query nothing = {.reason = SYMTRAIL_OUTSIDE_FILE};

static void add_part(struct st_llvm_server *server, const struct st_llvm_part *part,
                     const struct st_query *query)
{
    st_vec_add(&server->parts, *part);
    st_vec_add(&server->queries, *query);
}

struct symbol_matches {
    st_u64s *elf_addrs;
    uint64_t offset;
};

static bool add_match(const struct st_found_symbol *symbol, void *context)
{
    const struct symbol_matches *matches = context;
    if (symbol->size == 0 || matches->offset < symbol->size) {
        st_vec_add(matches->elf_addrs, symbol->elf_addr + matches->offset);
    }
    return true;
}

/* In an object file, addresses count from the start of each section. */
static uint64_t address_in_file(const struct st_module *module, uint64_t elf_addr)
{
    for (enum st_space space = 0; module->elf && module->elf->type == ET_REL && space < ST_SPACES;
         space++) {
        struct st_span span = st_layout_span(st_module_layout(module, space), elf_addr);
        if (span.mask) {
            return elf_addr - span.elf_addr;
        }
    }
    return elf_addr;
}

static void add_symbol_parts(struct st_llvm_server *server, const struct st_llvm_request *request,
                             struct st_llvm_part part)
{
    struct st_module *module = part.module->variables.module;
    ST_AUTO_FREE st_u64s elf_addrs = {0};
    struct symbol_matches matches = {&elf_addrs, request->number};
    st_must(st_module_each_named(module, request->symbol, add_match, &matches));
    if (elf_addrs.count == 0) {
        add_part(server, &part, &nothing);
        return;
    }

    st_sort_unique(&elf_addrs);
    size_t count = request->command == ST_LLVM_CODE ? elf_addrs.count : 1;
    for (size_t i = 0; i < count; i++) {
        struct st_query query = {.module = module, .elf_addr = elf_addrs.items[i]};
        part.looked_up = address_in_file(module, query.elf_addr);
        part.is_continued = i > 0;
        add_part(server, &part, &query);
    }
}

/* A module's first request in a batch is for the file that is there now. */
static void join_batch(struct st_llvm_server *server, struct st_llvm_module *module)
{
    if (ST_LIKELY(module->pending++ > 0)) {
        return;
    }
    if (st_watch_is_outdated(&module->watch)) {
        st_watch_warn(&module->watch, &server->modules.symbolizer->settings.warner);
        st_llvm_module_close(module);
    }
    st_vec_add(&server->in_batch, module);
}

/* Later requests may have been written after a change, and nothing tells which ones. */
static void close_batch(struct st_llvm_server *server)
{
    ST_VEC_EACH (each, &server->in_batch) {
        struct st_llvm_module *module = *each;
        if (module->pending > 1 && module->source && st_watch_is_outdated(&module->watch)) {
            st_module_give_up(module->variables.module, module->name->chars);
        }
        module->pending = 0;
    }
    server->in_batch.count = 0;
}

/* As in LLVM, a file that cannot be opened is an error once, and a build id each time. */
static bool add_request(struct st_llvm_server *server, const struct st_llvm_request *request,
                        struct st_llvm_module *module, struct st_error *err)
{
    join_batch(server, module);
    bool is_news =
        !module->source && !module->error && !st_llvm_module_open(&server->modules, module, err);
    struct st_llvm_part part = {
        .module = module,
        .looked_up = request->number - server->options.adjustment,
        .symbol_at = server->symbols.bytes.count & ((1ULL << 48) - 1),
        .symbol_length = (uint32_t)request->symbol.length,
        .command = request->command & 3U,
        .has_address = request->symbol.length == 0,
        .has_error = is_news || (module->error && module->is_build_id),
    };
    if (!module->source) {
        add_part(server, &part, &nothing);
    } else if (part.has_address) {
        struct st_query query;
        module->source->ops->translate(module->source, &part.looked_up, 1, 0, &query);
        add_part(server, &part, &query);
    } else {
        add_symbol_parts(server, request, part);
    }
    if (!part.has_address) {
        st_put_bytes(&server->symbols, request->symbol.text, request->symbol.length);
        st_must(!server->symbols.failed);
    }
    return !is_news || server->options.style.layout == ST_LLVM_LAYOUT_JSON;
}

bool st_llvm_server_take(void *context, struct st_slice line, struct st_error *err)
{
    struct st_llvm_server *server = context;
    struct st_llvm_syntax syntax = {server->only_module != NULL, server->options.is_hex};
    struct st_llvm_request request;
    bool is_valid = st_llvm_parse_request(line, syntax, &request, err);
    struct st_llvm_module *module =
        server->only_module
            ? server->only_module
            : st_llvm_module_named(&server->modules, request.module, request.is_build_id);
    if (ST_LIKELY(is_valid)) {
        return add_request(server, &request, module, err);
    }

    struct st_llvm_part part = {.module = module, .command = ST_LLVM_CODE};
    add_part(server, &part, &nothing);
    return st_slice_trim(line).length == 0;
}

static void put(struct st_buffer *out, void *context, size_t index, uint64_t number,
                const struct symtrail_result *result)
{
    (void)number;
    const struct st_llvm_server *server = context;
    const struct st_llvm_style *style = &server->options.style;
    const struct st_llvm_part *part = &server->parts.items[index];
    bool is_last = index + 1 == server->parts.count;
    struct st_llvm_answer answer = {
        .command = part->command,
        .module = part->module->name,
        .error = part->has_error ? part->module->error : NULL,
        .has_address = part->has_address,
        .is_first_part = !part->is_continued,
        .is_last_part = is_last || !part[1].is_continued,
        .opens_list = style->is_list && index == 0,
        .closes_list = style->is_list && is_last,
        .address = part->looked_up + server->options.adjustment,
        .variables = server->queries.items[index].reason ? NULL : &part->module->variables,
        .looked_up = part->looked_up,
        .result = result,
        .outer_name = result->symbol ? st_last_alias(&part->module->aliases, result) : NULL,
    };
    if (part->symbol_length > 0) {
        answer.symbol =
            (struct st_slice){server->symbols.bytes.items + part->symbol_at, part->symbol_length};
    }

    if (style->layout == ST_LLVM_LAYOUT_JSON) {
        st_put_llvm_json(out, style, &answer);
    } else {
        st_put_llvm_text(out, style, &answer);
    }
}

bool st_llvm_server_answer(void *context, struct st_error *err)
{
    struct st_llvm_server *server = context;
    close_batch(server);
    struct st_batch_printer printer = {
        .batch = st_batch_of_queries(server->modules.symbolizer, server->queries.items,
                                     server->queries.count),
        .put = put,
        .context = server,
        .fd = STDOUT_FILENO,
        .output_name = "standard output",
    };
    bool ok = st_print_results(&printer, err);
    server->parts.count = server->queries.count = 0;
    st_buffer_clear(&server->symbols);
    return ok;
}

bool st_llvm_server_init(struct st_llvm_server *server, struct symtrail *symbolizer,
                         const struct st_llvm_options *options, struct st_error *err)
{
    *server = (struct st_llvm_server){.options = *options};
    st_llvm_modules_init(&server->modules, symbolizer);
    if (!options->module) {
        return true;
    }

    struct st_llvm_module *module =
        st_llvm_module_named(&server->modules, st_slice_of(options->module), options->is_build_id);
    server->only_module = module;
    if (options->is_build_id || st_llvm_module_open(&server->modules, module, err)) {
        return true;
    }

    if (module->error && options->style.layout == ST_LLVM_LAYOUT_JSON) {
        struct st_llvm_part part = {
            .module = module, .looked_up = -options->adjustment, .has_address = 1, .has_error = 1};
        server->options.style.is_list = false;
        add_part(server, &part, &nothing);
        st_llvm_server_answer(server, err);
    }
    return false;
}

void st_llvm_server_free(struct st_llvm_server *server)
{
    st_llvm_modules_free(&server->modules);
    st_vec_free(&server->parts);
    st_vec_free(&server->queries);
    st_vec_free(&server->in_batch);
    st_buffer_free(&server->symbols);
}
