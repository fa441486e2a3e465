#include "rust/functions.h"

#include "base/scan.h"
#include "module/enclosing_symbol.h"
#include "rust/function_dies.h"
#include "rust/machine_code.h"
#include "rust/merged_polls.h"
#include "rust/names.h"

const char *const st_function_kinds[] = {"async", "future", "sync", NULL};

static uint32_t number_of(const struct st_function_builder *builder,
                          const struct st_function *function)
{
    return (uint32_t)(function - builder->out->all.items);
}

static struct st_function *function_of(const struct st_function_builder *builder, uint64_t id)
{
    uint32_t number = (uint32_t)st_map_get(&builder->numbers, id);
    return number ? &builder->out->all.items[number - 1] : NULL;
}

/* A linker that folds functions may leave them all at one address. The first keeps that. */
static void link_bodies(struct st_function_builder *builder)
{
    ST_CLEANUP(st_map_free)
    struct st_map owners = {0}; /* by a body's start: its function's number + 1 */
    for (size_t i = 0; i < builder->body_origins.count; i++) {
        uint64_t origin = builder->body_origins.items[i];
        struct st_function *function = function_of(builder, origin);
        struct st_body *body = &builder->out->bodies.items[i];
        bool is_drop = st_map_get(&builder->numbers, origin) & ST_IS_DROP_GLUE;
        if (function && !is_drop && !body->is_inlined && function->kind != ST_FUNCTION_SYNC) {
            uint32_t number = number_of(builder, function);
            uint32_t owner = (uint32_t)st_map_get(&owners, body->host.start);
            if (owner) {
                builder->folded_into.items[number] = owner == number + 1 ? 0 : owner;
                continue;
            }
            st_must(st_map_put(&owners, body->host.start, number + 1));
        }
        if (function) {
            uint32_t *first = is_drop ? &function->first_drop : &function->first_body;
            body->next = *first;
            *first = (uint32_t)i;
        }
    }
    ST_VEC_EACH (slot, &builder->slots) {
        struct st_function *function = &builder->out->all.items[slot->function];
        if (!st_function_own_body(builder->out, function)) {
            uint64_t poll = st_machine_code_pointer(builder->out->code, slot->elf_addr);
            builder->folded_into.items[slot->function] = (uint32_t)st_map_get(&owners, poll);
        }
    }
}

static void note_alias(struct st_function_builder *builder, struct st_function *function,
                       struct st_slice alias)
{
    uint32_t number = number_of(builder, function) + 1;
    uint32_t other = (uint32_t)st_dict_get(&builder->symbols, ST_KEY(alias));
    if (other == number) {
        return;
    }
    if (other && builder->out->all.items[other - 1].kind == function->kind) {
        builder->folded_into.items[other - 1] = number;
    } else if (function->kind == ST_FUNCTION_ASYNC ||
               (function->kind == ST_FUNCTION_FUTURE && st_rust_mentions(alias, "Future"))) {
        function->has_nameless_twin = true;
    } else {
        function->is_shared = true;
    }
}

/* Functions that were merged may have kept their symbols. */
static void note_aliases(struct st_function_builder *builder, struct st_function *function,
                         uint64_t elf_addr)
{
    struct st_enclosing_symbol found = {0};
    struct st_slice first = {0};
    st_find_function_symbol(builder->out->module, elf_addr, &found);
    for (const struct st_symbol *symbol = found.symbol; symbol;
         symbol = st_symbol_next_alias(found.table, symbol)) {
        struct st_slice name = st_symbol_name(found.table, symbol);
        const char *suffix = name.length ? memmem(name.text, name.length, ".llvm.", 6) : NULL;
        name.length = suffix ? (size_t)(suffix - name.text) : name.length;
        if (!first.text) {
            first = name;
        } else if (!st_slice_equal(name, first)) {
            note_alias(builder, function, first);
            note_alias(builder, function, name);
        }
    }
}

static void find_aliases(struct st_function_builder *builder)
{
    const struct st_body *bodies = builder->out->bodies.items;
    ST_VEC_EACH (function, &builder->out->all) {
        for (uint32_t at = function->first_body; at != ST_NO_BODY; at = bodies[at].next) {
            if (!bodies[at].is_inlined) {
                note_aliases(builder, function, bodies[at].host.start);
            }
        }
    }
}

static void link_awaits(struct st_function_builder *builder)
{
    struct st_functions *out = builder->out;
    for (size_t i = 0; i < out->awaits.count; i++) {
        const char *type = builder->awaited_types.items[i];
        out->awaits.items[i].function =
            type ? st_function_number(builder, st_slice_of(type), ST_IS_AWAITED) : ST_NO_FUNCTION;
    }
    ST_VEC_EACH (function, &out->all) {
        for (uint32_t i = 0; i < function->await_count; i++) {
            uint32_t awaited = out->awaits.items[function->first_await + i].function;
            bool is_async = awaited != ST_NO_FUNCTION && out->all.items[awaited].has_state;
            function->awaits_others |= !is_async;
            if (is_async) {
                out->all.items[awaited].is_only_awaited = true;
            }
        }
    }
    ST_VEC_EACH (state, &builder->escaping_states) {
        struct st_function *function = function_of(builder, *state);
        if (function) {
            function->is_only_awaited = false;
        }
    }
}

/* The standard library's futures are small enough to be inlined without a trace. */
static void note_if_erased(struct st_function_builder *builder, struct st_function *function,
                           struct st_slice key)
{
    unsigned hints = builder->hints.items[number_of(builder, function)];
    bool is_polled = function->has_state || (hints & (ST_IS_AWAITED | ST_HAS_VTABLE)) ||
                     (hints & (ST_IS_PINNED | ST_HAS_OTHER_POLL)) == ST_IS_PINNED;
    bool has_no_code = !(hints & ST_HAS_POLL) ||
                       ((hints & ST_HAS_VTABLE) && !st_function_own_body(builder->out, function));
    struct st_rust_type *type = is_polled && has_no_code && !st_slice_starts(key, "core::")
                                    ? st_rust_type_named(builder->out->index, key)
                                    : NULL;
    function->is_erased = type != NULL;
    if (!type || (hints & ST_HAS_POLL)) {
        return;
    }
    function->kind = function->has_state ? ST_FUNCTION_ASYNC : ST_FUNCTION_FUTURE;
    function->crate = st_function_string(builder, st_scan_until(&key, ':'));
    function->is_library = st_rust_is_library_future(type);
    if (function->has_state && st_rust_load(type)->variant_count > 0) {
        function->file = st_text_chars(type->variants[ST_COROUTINE_UNRESUMED].place.path);
        function->line = type->variants[ST_COROUTINE_UNRESUMED].place.line;
    }
}

/* As a snapshot would call it. */
static void give_name(struct st_function_builder *builder, struct st_function *function,
                      struct st_slice key)
{
    bool is_sync = function->kind == ST_FUNCTION_SYNC;
    struct st_rust_type *type = is_sync ? NULL : st_rust_type_named(builder->out->index, key);
    struct st_buffer *name = &builder->name;
    st_buffer_clear(name);
    if (type) {
        st_put(name, st_rust_type_label(type));
    } else if (!is_sync || !st_rust_put_demangled(builder->out->index, key, name)) {
        st_rust_put_plain(name, key);
    }
    function->name = st_function_string(builder, st_buffer_slice(name));
    function->type = is_sync ? function->name : st_function_string(builder, key);
    function->layout = type;
}

/* Leaves out the types that only have drop glue, and the functions that are only declared. */
static void compact(struct st_function_builder *builder)
{
    struct st_functions *out = builder->out;
    ST_AUTO_FREE uint32_t *moved = st_xnew_array(uint32_t, out->all.count);
    size_t count = 0;
    for (size_t i = 0; i < out->all.count; i++) {
        struct st_function *function = &out->all.items[i];
        const struct st_slice *keys = builder->keys.keys.items;
        uint32_t host = builder->folded_into.items[i];
        function->folded_into = host ? st_function_string(builder, keys[host - 1]) : NULL;
        note_if_erased(builder, function, keys[i]);
        bool is_kept = function->crate && (function->has_state || function->is_erased || host ||
                                           function->first_body != ST_NO_BODY);
        if (is_kept) {
            give_name(builder, function, keys[i]);
        }

        /* A runtime's job for a thread is a future only in form, and is meant to block. */
        is_kept &= !function->layout || function->layout->role != ST_RUST_JOB;
        moved[i] = is_kept ? (uint32_t)count : ST_NO_FUNCTION;
        if (is_kept) {
            out->all.items[count++] = *function;
        }
    }
    out->all.count = count;
    ST_VEC_EACH (await, &out->awaits) {
        if (await->function != ST_NO_FUNCTION) {
            await->function = moved[await->function];
        }
    }
}

static void link_awaiters(struct st_functions *out)
{
    for (uint32_t awaiter = 0; awaiter < out->all.count; awaiter++) {
        const struct st_function *function = &out->all.items[awaiter];
        for (uint32_t i = 0; i < function->await_count; i++) {
            struct st_await *await = &out->awaits.items[function->first_await + i];
            await->awaiter = awaiter;
            if (await->function != ST_NO_FUNCTION) {
                await->next = out->all.items[await->function].first_awaited_at;
                out->all.items[await->function].first_awaited_at = function->first_await + i + 1;
            }
        }
    }
}

static void free_builder(struct st_function_builder *builder)
{
    st_interner_free(&builder->keys);
    st_interner_free(&builder->strings);
    st_map_free(&builder->numbers);
    st_map_free(&builder->inlined);
    st_dict_free(&builder->symbols);
    st_vec_free(&builder->hints);
    st_vec_free(&builder->slots);
    st_vec_free(&builder->folded_into);
    st_vec_free(&builder->body_origins);
    st_vec_free(&builder->awaited_types);
    st_vec_free(&builder->escaping_states);
    st_buffer_free(&builder->name);
}

static void build(struct st_functions *out)
{
    struct st_function_builder builder = {.out = out};
    st_read_function_dies(&builder);
    link_bodies(&builder);
    find_aliases(&builder);
    link_awaits(&builder);
    compact(&builder);
    link_awaiters(out);
    st_must(!builder.name.failed);
    free_builder(&builder);

    ST_VEC_EACH (function, &out->all) {
        if (function->kind != ST_FUNCTION_SYNC) {
            st_must(st_dict_put(&out->by_type, ST_KEY(st_slice_of(function->type)),
                                (uintptr_t)function));
        }
    }
}

struct st_functions *st_functions_read(struct st_module *module, struct st_error *err)
{
    struct st_rust_index *index = st_rust_index_open(module, ST_INDEX_ALL_CODE, err);
    if (!index) {
        return NULL;
    }
    struct st_functions *functions = st_xnew(struct st_functions);
    functions->module = module;
    functions->index = index;
    functions->code = st_machine_code_open(module);
    build(functions);
    functions->merged = st_merged_open(functions);

    st_module_note_read(module);
    if (!st_module_check_files(module)) {
        st_fail(err, "%s: it changed while it was read", module->path);
        st_functions_close(functions);
        return NULL;
    }
    return functions;
}

void st_functions_close(struct st_functions *functions)
{
    if (functions) {
        st_merged_close(functions->merged);
        st_machine_code_close(functions->code);
        st_rust_index_close(functions->index);
        st_dict_free(&functions->by_type);
        st_vec_free(&functions->all);
        st_vec_free(&functions->bodies);
        st_vec_free(&functions->awaits);
        st_vec_free(&functions->ranges);
        st_vec_free(&functions->locations);
        free(functions);
    }
}

const struct st_function *st_function_of_type(const struct st_functions *functions,
                                              const char *type)
{
    return st_dict_get_pointer(&functions->by_type, ST_KEY(st_slice_of(type)));
}

const struct st_body *st_function_own_body(const struct st_functions *functions,
                                           const struct st_function *function)
{
    uint32_t at = function->first_body;
    while (at != ST_NO_BODY && functions->bodies.items[at].is_inlined) {
        at = functions->bodies.items[at].next;
    }
    return at == ST_NO_BODY ? NULL : &functions->bodies.items[at];
}

bool st_function_is_called(const struct st_function *function, const char *given)
{
    struct st_slice name = st_slice_of(function->name);
    if (st_slice_ends(name, given)) {
        name.length -= strlen(given);
        return name.length == 0 || st_slice_ends(name, "::");
    }
    return strcmp(function->type, given) == 0;
}
