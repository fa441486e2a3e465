#include "async/tracing/functions.h"

#include "async/rust/names.h"
#include "async/rust/origin.h"
#include "async/rust/types.h"
#include "async/tracing/layouts.h"
#include "async/tracing/machine_code.h"
#include "base/intern.h"
#include "base/interned.h"
#include "base/scan.h"
#include "dwarf/browser.h"

#define DEEPEST 1024 /* entries that are nested deeper are left out */
#define IS_DROP (1ULL << 32)

const char *const st_function_kinds[] = {"async", "future", "sync", NULL};

struct scope {
    size_t path_length;
    struct st_address_range host;
};

/*
 * Units repeat and refer to each other in any order. So functions are numbered by a key, the
 * future's type or a sync function's symbol, and references wait until all units are read.
 */
struct reading {
    struct st_functions *out;
    struct st_async_catalog *catalog;
    struct st_browser browser;
    struct st_interner keys;
    struct st_map texts;
    struct st_map numbers;     /* the entry of a function or a state type: its number + 1 */
    struct st_map inlined;     /* the entries of those that have an inlined body without ranges */
    struct st_map other_types; /* the entry of any other type: the hash of its name, made odd */
    st_u64s body_origins;      /* per body */
    st_u64s awaited_types;     /* per await */
    st_u64s escaping_types;
    st_address_ranges ranges;
    struct st_buffer path;
    struct st_buffer scratch;
    struct scope scopes[DEEPEST];
};

static void need(struct reading *reading, bool is_allocated)
{
    reading->browser.out_of_memory |= !is_allocated;
}

static const char *keep(struct reading *reading, struct st_slice content)
{
    const char *text = st_text_intern(&reading->texts, &reading->out->arena, content);
    need(reading, text);
    return text;
}

/* NULL when memory is out. It lasts until the next call. */
static struct st_function *function_at(struct reading *reading, const struct st_entry *entry,
                                       struct st_slice key, uint64_t flags)
{
    struct st_functions *out = reading->out;
    struct st_function fresh = {.first_body = ST_NO_BODY, .first_drop = ST_NO_BODY};
    uint32_t number = st_intern(&reading->keys, &out->arena, key);
    bool ok = number != ST_NOT_INTERNED &&
              (number < out->all.count || st_vec_push(&out->all, fresh)) &&
              st_map_put(&reading->numbers, st_rust_ref(entry), (number + 1) | flags);
    need(reading, ok);
    return ok ? &out->all.items[number] : NULL;
}

static struct st_slice crate_of(struct st_slice path)
{
    return st_scan_until(&path, ':');
}

static bool is_in(const struct reading *reading, const char *prefix)
{
    return reading->path.bytes.items && st_slice_starts(st_buffer_slice(&reading->path), prefix);
}

static bool is_state_type(struct st_slice name)
{
    return st_slice_starts(name, "{async_");
}

static void describe(struct reading *reading, struct st_function *function,
                     const struct st_entry *entry)
{
    struct st_declaration declared = st_browser_declaration(&reading->browser, entry);
    function->crate = keep(reading, crate_of(st_buffer_slice(&reading->path)));
    function->file = declared.file;
    function->line = declared.line;
    function->is_library = st_rust_is_library(reading->catalog, declared.file);
}

static void add_await(struct reading *reading, struct st_function *function,
                      const struct st_entry *variant)
{
    struct st_entry member;
    struct st_entry type;
    struct st_entry_walk walk;
    st_die_ref awaited = ST_NO_DIE;
    struct st_await await = {0};
    if (st_first_child(variant, DW_TAG_member, &member) &&
        st_entry_follow(&member, DW_AT_type, &type)) {
        await.line = (uint32_t)st_rust_number(&member, DW_AT_decl_line);
        st_entry_walk_begin(&walk, &type);
        while (st_next_child(&walk, DW_TAG_member)) {
            if (st_slice_equal(st_entry_name(&walk.entry), st_slice_of("__awaitee")) &&
                st_entry_follow(&walk.entry, DW_AT_type, &type)) {
                awaited = st_rust_ref(&type);
                await.offset = (uint32_t)st_rust_number(&walk.entry, DW_AT_data_member_location);
            }
        }
    }
    bool ok = st_vec_reserve(&reading->awaited_types, 1) &&
              st_vec_push(&reading->out->awaits, await) &&
              st_vec_push(&reading->awaited_types, awaited);
    function->await_count += ok;
    need(reading, ok);
}

static void read_state_type(struct reading *reading, const struct st_entry *type)
{
    struct st_slice path = st_buffer_slice(&reading->path);
    struct st_function *function = function_at(reading, type, path, 0);
    struct st_entry variants;
    struct st_entry state;
    if (!function || function->has_state || !st_first_child(type, DW_TAG_variant_part, &variants) ||
        !st_entry_follow(&variants, DW_AT_discr, &state)) {
        return;
    }
    if (!function->crate) {
        describe(reading, function, type);
    }
    function->size = st_rust_number(type, DW_AT_byte_size);
    function->state_offset = (uint32_t)st_rust_number(&state, DW_AT_data_member_location);
    function->first_await = (uint32_t)reading->out->awaits.count;
    function->has_state = true;

    struct st_entry_walk walk;
    st_entry_walk_begin(&walk, &variants);
    while (st_next_child(&walk, DW_TAG_variant)) {
        if (st_rust_number(&walk.entry, DW_AT_discr_value) >= ST_COROUTINE_SUSPENDED) {
            add_await(reading, function, &walk.entry);
        }
    }
}

/* Takes the T out of "PREFIXT>". */
static bool unwrap(struct st_slice *name, const char *prefix)
{
    bool found = st_slice_ends(*name, ">") && st_scan_literal(name, prefix);
    name->length -= found;
    return found;
}

static bool is_poll_name(struct st_slice name)
{
    return st_scan_literal(&name, "poll") && (name.length == 0 || name.text[0] == '<');
}

static bool contains(struct st_slice text, const char *part)
{
    return text.length > 0 && memmem(text.text, text.length, part, strlen(part));
}

/* The T of a first parameter Pin<&mut T>; or an empty slice. */
static struct st_slice pinned_self(const struct st_entry *function)
{
    struct st_entry self;
    struct st_slice type = {0};
    if (st_first_child(function, DW_TAG_formal_parameter, &self) &&
        st_entry_follow(&self, DW_AT_type, &self)) {
        type = st_entry_name(&self);
    }
    return unwrap(&type, "Pin<&mut ") ? type : (struct st_slice){0};
}

/*
 * Before rustc 1.93 an async body has no parameter for its state. That of "f::{async_fn#0}<T>" is
 * its neighbour "f::{async_fn_env#0}<T>". It lasts until the scratch is used again.
 */
static struct st_slice state_beside(struct reading *reading, struct st_slice name)
{
    struct st_slice path = st_buffer_slice(&reading->path);
    const char *number = memchr(name.text, '#', name.length);
    if (!number || reading->path.failed) {
        return (struct st_slice){0};
    }
    size_t head = path.length - name.length + (size_t)(number - name.text);
    st_buffer_clear(&reading->scratch);
    st_put_bytes(&reading->scratch, path.text, head);
    st_put(&reading->scratch, "_env");
    st_put_bytes(&reading->scratch, path.text + head, path.length - head);
    return st_buffer_slice(&reading->scratch);
}

static bool read_poll(struct reading *reading, const struct st_entry *entry, struct st_slice name,
                      struct st_slice symbol)
{
    bool is_async = is_state_type(name);
    struct st_entry result;
    if (!(is_async || (is_poll_name(name) && contains(symbol, "Future"))) ||
        !st_entry_follow(entry, DW_AT_type, &result) ||
        !st_slice_starts(st_entry_name(&result), "Poll<") ||
        (!is_async && entry->abbrev->tag == DW_TAG_subprogram &&
         st_entry_value(entry, DW_AT_declaration).form)) { /* a method of no trait */
        return false;
    }
    struct st_slice type = pinned_self(entry);
    type = type.length == 0 && is_async ? state_beside(reading, name) : type;
    if (type.length == 0) {
        return false;
    }

    struct st_function *function = function_at(reading, entry, type, 0);
    if (function && !function->line) {
        function->kind = is_async ? ST_FUNCTION_ASYNC : ST_FUNCTION_FUTURE;
        function->result = st_poll_layout_of(&result);
        describe(reading, function, entry);
    }
    return true;
}

/* An entry that has a function's name, and perhaps none of its code. */
static void read_function(struct reading *reading, const struct st_entry *entry,
                          struct st_slice name)
{
    struct st_value linkage = st_entry_value(entry, DW_AT_linkage_name);
    struct st_slice symbol = st_unit_string(entry->unit, &linkage);
    struct st_slice path = st_buffer_slice(&reading->path);
    struct st_entry result;
    if (is_in(reading, "core::ptr::") &&
        (unwrap(&name, "drop_in_place<") || unwrap(&name, "drop_glue<"))) {
        function_at(reading, entry, name, IS_DROP);
        return;
    }
    if (read_poll(reading, entry, name, symbol) || is_state_type(name)) {
        return;
    }

    /* What makes an async function's state has that function's name, and does nothing else. */
    if (st_entry_follow(entry, DW_AT_type, &result) &&
        st_slice_starts(st_entry_name(&result), "{async_fn_env")) {
        return;
    }
    struct st_function *function = function_at(reading, entry, symbol.length ? symbol : path, 0);
    if (function && !function->crate) {
        function->kind = ST_FUNCTION_SYNC;
        describe(reading, function, entry);
    }
}

static bool read_ranges(struct reading *reading, const struct st_entry_walk *walk)
{
    static const struct st_value absent;
    const struct st_value *values = walk->die.values;
    unsigned slots = walk->entry.abbrev->slots;
    struct st_pc_attributes attributes = {
        slots & ST_HAS(ST_SLOT_LOW_PC) ? &values[ST_SLOT_LOW_PC] : &absent,
        slots & ST_HAS(ST_SLOT_HIGH_PC) ? &values[ST_SLOT_HIGH_PC] : &absent,
        slots & ST_HAS(ST_SLOT_RANGES) ? &values[ST_SLOT_RANGES] : &absent,
    };
    struct st_error err = {0};
    const struct st_layout *code = &reading->out->module->code.layout;
    uint32_t unused;
    bool ok = st_ranges_read(walk->entry.unit, attributes, code, &reading->ranges, &err);
    need(reading, err.code != ENOMEM);
    return ok && reading->ranges.count > 0 && reading->ranges.items[0].start > 0 &&
           st_layout_find(code, reading->ranges.items[0].start, &unused);
}

static void add_details(struct reading *reading, const struct st_entry_walk *walk,
                        const struct st_entry *host, struct st_body *body)
{
    struct st_functions *out = reading->out;
    if (body->is_inlined && read_ranges(reading, walk)) {
        body->first_range = (uint32_t)out->ranges.count;
        ST_VEC_EACH (range, &reading->ranges) {
            need(reading, st_vec_push(&out->ranges, *range));
        }
        body->range_count = (uint32_t)out->ranges.count - body->first_range;
    }

    /* The first argument may be missing, and the second is no Pin. */
    struct st_entry self;
    struct st_entry type;
    body->first_spot = (uint32_t)out->spots.count;
    if (st_first_child(&walk->entry, DW_TAG_formal_parameter, &self) &&
        st_entry_follow(&self, DW_AT_type, &type) &&
        !st_slice_starts(st_entry_name(&type), "&mut core::task")) {
        need(reading, st_location_spots(&self, host, &out->spots));
    }
    body->spot_count = (uint32_t)out->spots.count - body->first_spot;
}

static void read_body(struct reading *reading, const struct st_entry_walk *walk,
                      const struct st_entry *host, struct st_address_range extent)
{
    struct st_entry origin;
    struct st_value value = st_entry_inherited(&walk->entry, DW_AT_name, &origin);
    struct st_slice name = st_unit_string(origin.unit, &value);
    struct st_body body = {
        .is_inlined = walk->entry.abbrev->tag == DW_TAG_inlined_subroutine,
        .has_own_convention = st_rust_number(host, DW_AT_calling_convention) == DW_CC_nocall,
        .host = extent,
    };
    if (is_state_type(name) ||
        (!body.is_inlined && (is_poll_name(name) || st_slice_starts(name, "drop_")))) {
        add_details(reading, walk, host, &body);
    } else if (body.is_inlined) {
        /* It cannot be counted, which one copy says as well as a million. */
        if (st_map_get(&reading->inlined, st_rust_ref(&origin))) {
            return;
        }
        need(reading, st_map_put(&reading->inlined, st_rust_ref(&origin), 1));
    }
    need(reading, st_vec_reserve(&reading->body_origins, 1) &&
                      st_vec_push(&reading->out->bodies, body) &&
                      st_vec_push(&reading->body_origins, st_rust_ref(&origin)));
}

/* Generic code outside `core` may poll a future that it is given, and so may a vtable's user. */
static void note_escape(struct reading *reading, const struct st_entry *entry, uint64_t attribute)
{
    struct st_entry type;
    if (st_entry_follow(entry, attribute, &type) && is_state_type(st_entry_name(&type))) {
        need(reading, st_vec_push(&reading->escaping_types, st_rust_ref(&type)));
    }
}

/* Any type may turn out to be a future that something awaits. */
static void note_type(struct reading *reading, const struct st_entry *type)
{
    uint64_t hash = st_hash(st_buffer_slice(&reading->path));
    need(reading, st_map_put(&reading->other_types, st_rust_ref(type), hash | 1));
}

static struct st_slice extend_path(struct reading *reading, const struct st_entry_walk *walk)
{
    struct st_value value = st_entry_value(&walk->entry, DW_AT_name);
    struct st_slice name = st_unit_string(walk->entry.unit, &value);
    st_put(&reading->path, reading->path.bytes.count && name.length ? "::" : "");
    st_put_bytes(&reading->path, name.text, name.length);
    return name;
}

static void read_entry(struct reading *reading, const struct st_entry_walk *walk,
                       struct scope *scope, struct st_entry *host)
{
    const struct st_entry *entry = &walk->entry;
    struct st_slice name;
    switch (entry->abbrev->tag) {
    case DW_TAG_namespace:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        extend_path(reading, walk);
        break;
    case DW_TAG_structure_type:
        name = extend_path(reading, walk);
        if (is_state_type(name)) {
            read_state_type(reading, entry);
        } else if (st_slice_ends(name, "{vtable_type}")) {
            note_escape(reading, entry, DW_AT_containing_type);
        } else {
            note_type(reading, entry);
        }
        break;
    case DW_TAG_subprogram:
        name = extend_path(reading, walk);
        if (name.length > 0) {
            read_function(reading, entry, name);
        }
        scope->host = (struct st_address_range){0};
        if (read_ranges(reading, walk)) {
            *host = *entry;
            scope->host = reading->ranges.items[0];
            read_body(reading, walk, host, scope->host);
        }
        break;
    case DW_TAG_inlined_subroutine:
        if (scope->host.end) {
            read_body(reading, walk, host, scope->host);
        }
        break;
    case DW_TAG_template_type_parameter:
        if (!is_in(reading, "core::")) {
            note_escape(reading, entry, DW_AT_type);
        }
        break;
    default:
        break;
    }
}

static void read_unit(const struct st_entry *root, void *context)
{
    struct reading *reading = context;
    struct st_entry host = *root;
    struct st_entry_walk walk;
    st_entry_walk_begin(&walk, root);
    while (root->unit->language == DW_LANG_Rust && st_entry_walk_next(&walk)) {
        if (walk.depth < DEEPEST) {
            struct scope *scope = &reading->scopes[walk.depth];
            *scope = scope[-1];
            reading->path.bytes.count = scope->path_length;
            read_entry(reading, &walk, scope, &host);
            scope->path_length = reading->path.bytes.count;
        }
    }
}

static struct st_function *function_of(const struct reading *reading, st_die_ref ref)
{
    uint32_t number = (uint32_t)st_map_get(&reading->numbers, ref);
    return number ? &reading->out->all.items[number - 1] : NULL;
}

static void link_bodies(const struct reading *reading)
{
    for (size_t i = 0; i < reading->body_origins.count; i++) {
        st_die_ref origin = reading->body_origins.items[i];
        struct st_function *function = function_of(reading, origin);
        if (function) {
            bool is_drop = st_map_get(&reading->numbers, origin) & IS_DROP;
            uint32_t *first = is_drop ? &function->first_drop : &function->first_body;
            reading->out->bodies.items[i].next = *first;
            *first = (uint32_t)i;
        }
    }
}

static struct st_function *awaited_at(const struct reading *reading, const struct st_map *futures,
                                      st_die_ref type)
{
    struct st_function *function = function_of(reading, type);
    return function ? function
                    : st_map_get_pointer(futures, st_map_get(&reading->other_types, type));
}

static bool link_awaits(const struct reading *reading)
{
    struct st_functions *out = reading->out;
    struct st_map futures = {0};
    bool ok = true;
    ST_VEC_EACH (function, &out->all) {
        if (function->kind == ST_FUNCTION_FUTURE && function->first_body != ST_NO_BODY) {
            uint64_t hash = st_hash(reading->keys.keys.items[function - out->all.items]);
            ok = ok && st_map_put(&futures, hash | 1, (uintptr_t)function);
        }
    }
    ST_VEC_EACH (function, &out->all) {
        for (uint32_t i = function->first_await; i - function->first_await < function->await_count;
             i++) {
            struct st_function *awaited =
                awaited_at(reading, &futures, reading->awaited_types.items[i]);
            bool is_async = awaited && awaited->has_state;
            out->awaits.items[i].function =
                awaited && (is_async || awaited->kind == ST_FUNCTION_FUTURE)
                    ? (uint32_t)(awaited - out->all.items)
                    : ST_NO_FUNCTION;
            function->awaits_others |= !is_async;
            if (is_async) {
                awaited->is_only_awaited = true;
            }
        }
    }
    ST_VEC_EACH (type, &reading->escaping_types) {
        struct st_function *function = function_of(reading, *type);
        if (function) {
            function->is_only_awaited = false;
        }
    }
    st_map_free(&futures);
    return ok;
}

/* As a snapshot would call it. */
static void give_name(struct reading *reading, struct st_function *function, struct st_slice key)
{
    struct st_demangling how = st_demangling_default();
    struct st_buffer *scratch = &reading->scratch;
    bool is_sync = function->kind == ST_FUNCTION_SYNC;
    struct st_rust_type *type = is_sync ? NULL : st_rust_type_named(reading->catalog, key);
    const char *label = type ? st_rust_type_label(type) : NULL;
    st_buffer_clear(scratch);
    st_buffer_clear(&reading->path);
    bool is_mangled = is_sync && st_demangle(&how, key, &reading->path);
    st_rust_put_plain(scratch, is_mangled ? st_buffer_slice(&reading->path) : key);
    function->name = keep(reading, label ? st_text_slice(label) : st_buffer_slice(scratch));
    function->type = is_sync ? function->name : keep(reading, key);
}

/* Leaves out the types that only have drop glue, and the functions that are only declared. */
static bool compact(struct reading *reading)
{
    struct st_functions *out = reading->out;
    st_u32s moved = {0};
    if (!st_vec_resize(&moved, out->all.count)) {
        return false;
    }
    size_t count = 0;
    for (size_t i = 0; i < out->all.count; i++) {
        struct st_function *function = &out->all.items[i];
        moved.items[i] = (uint32_t)count;
        if (function->crate && (function->has_state || function->first_body != ST_NO_BODY)) {
            give_name(reading, function, reading->keys.keys.items[i]);
            out->all.items[count++] = *function;
        }
    }
    out->all.count = count;
    ST_VEC_EACH (await, &out->awaits) {
        if (await->function != ST_NO_FUNCTION) {
            await->function = moved.items[await->function];
        }
    }
    st_vec_free(&moved);
    return true;
}

static void free_reading(struct reading *reading)
{
    st_async_catalog_close(reading->catalog);
    st_browser_free(&reading->browser);
    st_interner_free(&reading->keys);
    st_map_free(&reading->texts);
    st_map_free(&reading->numbers);
    st_map_free(&reading->inlined);
    st_map_free(&reading->other_types);
    st_vec_free(&reading->body_origins);
    st_vec_free(&reading->awaited_types);
    st_vec_free(&reading->escaping_types);
    st_vec_free(&reading->ranges);
    st_buffer_free(&reading->path);
    st_buffer_free(&reading->scratch);
}

static bool has_memory(const struct reading *reading)
{
    return !reading->browser.out_of_memory && !reading->catalog->out_of_memory &&
           !reading->path.failed && !reading->scratch.failed;
}

static bool read_all(struct st_functions *out, struct st_error *err)
{
    struct reading reading = {.out = out, .catalog = st_async_catalog_open(out->module, err)};
    if (!reading.catalog) {
        return false;
    }
    reading.browser.reader = reading.catalog->browser.reader;
    reading.browser.arena = &out->arena;
    st_browser_visit_all(&reading.browser, read_unit, &reading);
    if (has_memory(&reading)) {
        link_bodies(&reading);
        need(&reading, link_awaits(&reading) && compact(&reading));
    }
    bool ok = has_memory(&reading) && (out->code = st_machine_code_open(out->module));
    free_reading(&reading);
    st_module_note_read(out->module);
    return ok ? st_module_check_files(out->module) ||
                    st_fail(err, "%s: it changed while it was read", out->module->path)
              : st_fail_memory(err);
}

struct st_functions *st_functions_read(struct st_module *module, struct st_error *err)
{
    struct st_functions *functions = calloc(1, sizeof *functions);
    if (!functions) {
        st_error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    functions->module = module;
    st_arena_init(&functions->arena);
    if (!read_all(functions, err)) {
        st_functions_close(functions);
        return NULL;
    }
    return functions;
}

void st_functions_close(struct st_functions *functions)
{
    if (functions) {
        st_machine_code_close(functions->code);
        st_vec_free(&functions->all);
        st_vec_free(&functions->bodies);
        st_vec_free(&functions->awaits);
        st_vec_free(&functions->ranges);
        st_vec_free(&functions->spots);
        st_arena_free(&functions->arena);
        free(functions);
    }
}

bool st_function_is_called(const struct st_function *function, const char *given)
{
    struct st_slice name = st_text_slice(function->name);
    if (st_slice_ends(name, given)) {
        name.length -= strlen(given);
        return name.length == 0 || st_slice_ends(name, "::");
    }
    return strcmp(function->type, given) == 0;
}
