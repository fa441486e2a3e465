#include "tools/async/gdb/source.h"

#include "base/scan.h"
#include "rust/scopes.h"

struct source_line {
    struct st_slice file;
    uint64_t line;
};

static bool ends_with_path(struct st_slice whole, struct st_slice end)
{
    return st_slice_ends(whole, end.text) &&
           (whole.length == end.length || whole.text[whole.length - end.length - 1] == '/');
}

static bool begins_before(const struct st_function *function, struct source_line place)
{
    struct st_slice file = st_slice_of(function->file ?: "");
    return file.length > 0 && function->line > 0 && function->line <= place.line &&
           (ends_with_path(file, place.file) || ends_with_path(place.file, file));
}

static uint32_t last_line(const struct st_function *function)
{
    const struct st_rust_type *type = function->layout ? st_rust_load(function->layout) : NULL;
    return type && type->variant_count > ST_COROUTINE_RETURNED
               ? type->variants[ST_COROUTINE_RETURNED].place.line
               : function->line;
}

/* An async function begins with its body, but the plain one that makes it has its signature. */
static bool has_later_body(const struct st_functions *functions, const struct st_function *maker,
                           struct source_line place)
{
    ST_VEC_EACH (function, &functions->all) {
        if (function->kind == ST_FUNCTION_ASYNC && function->name == maker->name &&
            function->line > place.line) {
            return true;
        }
    }
    return false;
}

static const struct st_function *innermost_at(const struct st_gdb_engine *engine,
                                              struct source_line place)
{
    const struct st_function *found = NULL;
    ST_VEC_EACH (functions, &engine->tracer.functions) {
        ST_VEC_EACH (function, &(*functions)->all) {
            if (begins_before(function, place) && (!found || function->line > found->line) &&
                (function->kind == ST_FUNCTION_ASYNC
                     ? last_line(function) >= place.line
                     : has_later_body(*functions, function, place))) {
                found = function;
            }
        }
    }
    return found;
}

const char *st_gdb_function_at(struct st_gdb_engine *engine, const char *text, struct st_error *err)
{
    const char *colon = strrchr(text, ':');
    struct st_slice digits = st_slice_of(colon ? colon + 1 : "");
    struct source_line place;
    if (!st_scan_decimal(&digits, &place.line) || digits.length > 0) {
        return text;
    }

    struct st_path file;
    struct st_path real;
    st_path_format(&file, "%.*s", (int)(colon - text), text);
    place.file = st_slice_of(file.text);
    const struct st_function *function = innermost_at(engine, place);
    if (!function && realpath(file.text, real.text)) {
        place.file = st_slice_of(real.text);
        function = innermost_at(engine, place);
    }
    if (!function) {
        st_fail(err, "%s is in no async function of this build", text);
    }
    return function ? function->name : NULL;
}

static bool awaits_on(struct st_rust_type *type, uint32_t line)
{
    st_rust_load(type);
    for (size_t i = ST_COROUTINE_SUSPENDED; i < type->variant_count; i++) {
        if (type->variants[i].is_in_macro || type->variants[i].place.line == line) {
            return true;
        }
    }
    return false;
}

/* The innermost one that is active at an address, and may suspend on the line; or NULL. */
static const struct st_function *awaiting_at(const struct st_functions *functions,
                                             uint64_t elf_addr, uint32_t line)
{
    struct st_rust_scope scope = st_rust_scope_at(functions->index, elf_addr);
    for (size_t i = scope.call_count; i-- > 0;) {
        struct st_rust_type *future = scope.calls[i].future;
        if (future && future->kind == ST_RUST_COROUTINE && awaits_on(future, line)) {
            return st_function_of_type(functions, st_rust_full_name(future));
        }
    }
    return NULL;
}

/* Optimized code may have lost the future's address, which then takes a snapshot to find. */
static bool find_future(struct st_gdb_engine *engine, uint64_t thread, const char *type,
                        uint64_t *runtime_addr, struct st_error *err)
{
    ST_AUTO_FREE st_backtrace_frames frames = {0};
    struct st_async_tree tree;
    st_async_tree_init(&tree);
    bool ok = st_gdb_backtrace(engine, thread, false, &tree, &frames, err);
    for (size_t i = 0; i < frames.count && frames.items[i].pc == frames.items[0].pc; i++) {
        const struct st_async_node *node = frames.items[i].node;
        if (node && node->type && strcmp(node->type, type) == 0) {
            *runtime_addr = node->runtime_addr;
        }
    }
    st_async_tree_free(&tree);
    return ok;
}

bool st_gdb_plan_step(struct st_gdb_engine *engine, uint64_t thread, uint32_t line,
                      struct st_await_step *step, struct st_error *err)
{
    struct st_hart hart;
    struct st_session_image image;
    if (!st_gdb_read_hart(engine, thread, &hart, err) || !st_gdb_read_functions(engine, err)) {
        return false;
    }
    if (!st_session_image_at(engine->session, &hart, &image)) {
        return true;
    }

    const struct st_functions *functions = st_gdb_functions_of(engine, image.path);
    const struct st_function *function =
        functions ? awaiting_at(functions, hart.thread.registers.pc - image.bias, line) : NULL;
    if (!function || !st_probes_find(functions, function, &step->probes).leaves) {
        return true;
    }
    bool ok = find_future(engine, thread, function->type, &step->future_addr, err);
    step->state_addr = step->future_addr + function->state_offset;
    step->bias = image.bias;
    return ok;
}
