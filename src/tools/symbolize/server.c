#include "tools/symbolize/server.h"

#include "base/must.h"
#include "io/address_list.h"
#include "print/batch.h"
#include "print/normalized.h"
#include "print/result.h"
#include "symbolize/file_source.h"
#include "symbolize/kernel/kernel.h"
#include "symbolize/process.h"
#include "tools/symbolize/symbol_offset.h"

#define CHUNK 4096 /* addresses that are normalized and written at a time */

static void put(struct st_buffer *out, void *context, size_t index, uint64_t address,
                const struct symtrail_result *result)
{
    const struct st_symbolize_server *server = context;
    if (server->request.is_normalized) {
        address = st_normalized_source_address(server->source, index);
    }
    static const struct symtrail_result changed = {.reason = SYMTRAIL_FILE_CHANGED};
    result = server->is_file_lost ? &changed : result;
    if (server->request.is_json) {
        st_put_result_json(out, address, result);
        st_put_char(out, '\n');
    } else {
        st_put_result_text(out, address, result, !server->request.file);
    }
}

static struct symtrail_source *open_file(struct st_symbolize_server *server,
                                         struct symtrail *symbolizer, struct st_error *err)
{
    const struct st_symbolize_request *request = &server->request;
    if (!st_watch_begin(&server->watch, request->file, err)) {
        return NULL;
    }
    struct symtrail_source *source = (request->lookup_flags & SYMTRAIL_FILE_OFFSETS
                                          ? st_file_or_archive_open
                                          : st_file_source_open)(symbolizer, request->file, err);
    if (source && request->section && !st_file_source_use_section(source, request->section, err)) {
        symtrail_close(source);
        return NULL;
    }
    return source;
}

/* The running kernel is opened on first use, since then it may be known how much of it is needed.
 */
static bool open_kernel(struct st_symbolize_server *server, struct st_error *err)
{
    struct st_kernel_hints hints = {0};
    if (server->is_last_batch) {
        hints.only_addresses = server->addresses;
    }
    if (!server->source) {
        server->source =
            st_kernel_source_open(server->symbolizer, &server->request.kernel, &hints, err);
    }
    return server->source != NULL;
}

bool st_symbolize_open(struct st_symbolize_server *server, struct symtrail *symbolizer,
                       struct st_error *err)
{
    const struct st_symbolize_request *request = &server->request;
    const struct symtrail_kernel_options *kernel = &request->kernel;
    server->symbolizer = symbolizer;
    if (request->file) {
        server->source = open_file(server, symbolizer, err);
    } else if (request->pid) {
        server->source = st_process_source_open(symbolizer, request->pid, err);
    } else if (request->is_normalized) {
        server->source = st_normalized_source_open(symbolizer, err);
    } else {
        return (!kernel->kallsyms && !kernel->vmlinux && !kernel->modules) ||
               open_kernel(server, err);
    }
    return server->source != NULL;
}

/* While what has replaced the file cannot be opened, the answers say that the file has changed. */
static void follow_file(struct st_symbolize_server *server)
{
    if (!st_watch_is_outdated(&server->watch)) {
        return;
    }
    struct st_error err;
    struct symtrail *symbolizer = server->source->symbolizer;
    st_watch_warn(&server->watch, &symbolizer->settings.warner);
    struct symtrail_source *source = open_file(server, symbolizer, &err);
    server->is_file_lost = !source;
    if (source) {
        symtrail_close(server->source);
        server->source = source;
    } else {
        st_warn(&symbolizer->settings.warner, "%s", err.message);
    }
}

static bool take_symbol_offset(struct st_symbolize_server *server,
                               const struct st_symbol_offset *place, struct st_error *err)
{
    if (server->request.lookup_flags & SYMTRAIL_FILE_OFFSETS) {
        return st_fail(err, "with --offsets, a place cannot be given by its symbol");
    }
    if (!open_kernel(server, err)) {
        return false;
    }
    if (server->addresses.count == 0) {
        follow_file(server);
    }

    uint64_t address;
    struct st_module *module = server->request.file ? st_file_source_module(server->source) : NULL;
    if (!st_find_symbol_offset(server->source, module, place, &address, err)) {
        return false;
    }
    st_vec_add(&server->addresses, address);
    server->has_symbol_offsets = true;
    return true;
}

bool st_symbolize_take(void *context, struct st_slice line, struct st_error *err)
{
    struct st_symbolize_server *server = context;
    if (!server->request.is_normalized) {
        struct st_symbol_offset place;
        return st_parse_address_line(line, &server->addresses, err) ||
               (st_parse_symbol_offset(line, &place) && take_symbol_offset(server, &place, err));
    }
    if (st_is_normalized_filler(line)) {
        return true;
    }

    struct st_normalized_record record;
    if (!st_parse_normalized(line, &server->room, &record, err)) {
        return false;
    }
    uint64_t number = server->addresses.count;
    st_must(st_normalized_source_add(server->source, &record));
    st_vec_add(&server->addresses, number);
    return true;
}

bool st_symbolize_answer(void *context, struct st_error *err)
{
    struct st_symbolize_server *server = context;
    const struct st_symbolize_request *request = &server->request;
    if (!open_kernel(server, err)) {
        return false;
    }
    if (!server->has_symbol_offsets) {
        follow_file(server);
    }
    server->has_symbol_offsets = false;
    struct st_batch_printer printer = {
        .batch = st_batch_of_addresses(server->source, server->addresses.items,
                                       server->addresses.count, request->lookup_flags),
        .put = put,
        .context = server,
        .fd = server->output->fd,
        .output_name = server->output->name,
    };
    if (!st_print_results(&printer, err)) {
        return request->pid && st_process_source_explain(server->source, err);
    }

    server->addresses.count = 0;
    if (request->is_normalized) {
        st_normalized_source_clear(server->source);
    }
    if (request->cache_mib != ST_NO_CACHE_BOUND) {
        symtrail_trim(server->source->symbolizer, st_min(request->cache_mib * ST_MIB, SIZE_MAX));
    }
    return true;
}

bool st_symbolize_normalize(void *context, struct st_error *err)
{
    struct st_symbolize_server *server = context;
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    size_t total = server->addresses.count;
    server->addresses.count = 0;
    for (size_t first = 0; first < total; first += CHUNK) {
        struct symtrail_normalized normalized[CHUNK];
        const uint64_t *addresses = server->addresses.items + first;
        size_t count = st_min(total - first, CHUNK);
        int status = symtrail_normalize(server->source, addresses, count, normalized);
        if (status) {
            errno = -status;
            st_fail_errno(err, "cannot normalize addresses");
            return st_process_source_explain(server->source, err);
        }

        for (size_t i = 0; i < count; i++) {
            (server->request.is_json ? st_put_normalized_json
                                     : st_put_normalized_text)(&out, addresses[i], &normalized[i]);
        }
        if (!st_buffer_flush(&out, server->output->fd, err)) {
            return st_fail_in(err, "%s", server->output->name);
        }
    }
    return true;
}

void st_symbolize_close(struct st_symbolize_server *server)
{
    st_vec_free(&server->addresses);
    st_buffer_free(&server->room);
    st_watch_end(&server->watch);
    symtrail_close(server->source);
}
