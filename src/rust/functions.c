#include "rust/functions.h"

#include "base/intern.h"
#include "base/scan.h"
#include "base/text.h"
#include "formats/dwarf/die_reader.h"
#include "rust/aliases.h"
#include "rust/merged_polls.h"
#include "rust/names.h"
#include "rust/origin.h"
#include "rust/poll_layout.h"
#include "rust/types.h"
#include "tools/async/tracing/machine_code.h"

#define DEEPEST 1024 /* DIEs that are nested deeper are left out */
#define IS_DROP (1ULL << 32)

const char *const st_function_kinds[] = {"async", "future", "sync", NULL};

/* What the debug data shows of a future, apart from its code. */
enum hint {
    HAS_POLL = 1 << 0, /* a DIE for its poll function */
    IS_AWAITED = 1 << 1,
    HAS_VTABLE = 1 << 2, /* of Future */
    IS_PINNED = 1 << 3,  /* there is a type Pin<&mut T> */
    HAS_POLL_X = 1 << 4, /* a method such as poll_read explains that */
};

/* The word of a future's vtable that points at its poll. */
struct slot {
    uint64_t elf_addr;
    uint32_t function;
};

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
    struct st_rust_index *index;
    struct st_die_reader die_reader;
    struct st_interner keys;
    struct st_map texts;
    struct st_map numbers;  /* the DIE of a function or a state type: its number + 1 */
    struct st_map inlined;  /* the DIEs of those that have an inlined body without ranges */
    struct st_dict symbols; /* a poll function's: its number + 1 */
    ST_VEC(struct slot) slots;
    st_bytes hints;        /* per function */
    st_u32s folded_into;   /* per function: another's number + 1, or 0 */
    st_u64s body_origins;  /* per body */
    st_u64s awaited_types; /* per await */
    st_u64s escaping_types;
    st_address_ranges ranges;
    struct st_buffer path;
    struct st_buffer scratch;
    struct scope scopes[DEEPEST];
};

static void need(struct reading *reading, bool is_allocated)
{
    reading->die_reader.out_of_memory |= !is_allocated;
}

static const char *keep(struct reading *reading, struct st_slice content)
{
    const char *text = st_untyped_intern(&reading->texts, &reading->out->arena, content);
    need(reading, text);
    return text;
}

/* NULL when memory is out. It lasts until the next call. */
static struct st_function *function_for(struct reading *reading, struct st_slice key,
                                        enum hint hint)
{
    struct st_functions *out = reading->out;
    struct st_function fresh = {.first_body = ST_NO_BODY, .first_drop = ST_NO_BODY};
    uint32_t number = st_intern(&reading->keys, &out->arena, key);
    bool ok = number != ST_NOT_INTERNED &&
              (number < out->all.count ||
               (st_vec_push(&reading->hints, 0) && st_vec_push(&out->all, fresh))) &&
              number < out->all.count;
    need(reading, ok);
    if (!ok) {
        return NULL;
    }
    reading->hints.items[number] |= (uint8_t)hint;
    return &out->all.items[number];
}

static uint32_t number_of(const struct reading *reading, const struct st_function *function)
{
    return (uint32_t)(function - reading->out->all.items);
}

/* The same, and the DIE then refers to it. */
static struct st_function *function_at(struct reading *reading, const struct st_die *die,
                                       struct st_slice key, uint64_t flags)
{
    struct st_function *function = function_for(reading, key, 0);
    need(reading, function && st_map_put(&reading->numbers, st_rust_ref(die),
                                         (number_of(reading, function) + 1) | flags));
    return function;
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
                     const struct st_die *die)
{
    struct st_declaration declared = st_die_reader_declaration(&reading->die_reader, die);
    function->crate = keep(reading, crate_of(st_buffer_slice(&reading->path)));
    function->file = declared.file;
    function->line = declared.line;
    function->is_library = st_rust_is_library(reading->index, declared.file);
}

static void add_await(struct reading *reading, struct st_function *function,
                      const struct st_die *variant)
{
    struct st_die member;
    struct st_die type;
    struct st_die_walk walk;
    st_die_ref awaited = ST_NO_DIE;
    struct st_await await = {0};
    if (st_first_child(variant, DW_TAG_member, &member) &&
        st_die_follow(&member, DW_AT_type, &type)) {
        st_die_walk_begin(&walk, &type);
        while (st_next_child(&walk, DW_TAG_member)) {
            if (st_slice_equal(st_die_name(&walk.entry), st_slice_of("__awaitee")) &&
                st_die_follow(&walk.entry, DW_AT_type, &type)) {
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

static void read_state_type(struct reading *reading, const struct st_die *type)
{
    struct st_slice path = st_buffer_slice(&reading->path);
    struct st_function *function = function_at(reading, type, path, 0);
    struct st_die variants;
    struct st_die state;
    if (!function || function->has_state || !st_first_child(type, DW_TAG_variant_part, &variants) ||
        !st_die_follow(&variants, DW_AT_discr, &state)) {
        return;
    }
    if (!function->crate) {
        describe(reading, function, type);
    }
    function->size = st_rust_number(type, DW_AT_byte_size);
    function->state_offset = (uint32_t)st_rust_number(&state, DW_AT_data_member_location);
    function->first_await = (uint32_t)reading->out->awaits.count;
    function->has_state = true;

    struct st_die_walk walk;
    st_die_walk_begin(&walk, &variants);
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
static struct st_slice pinned_self(const struct st_die *function)
{
    struct st_die self;
    struct st_slice type = {0};
    if (st_first_child(function, DW_TAG_formal_parameter, &self) &&
        st_die_follow(&self, DW_AT_type, &self)) {
        type = st_die_name(&self);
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

static bool read_poll(struct reading *reading, const struct st_die *die, struct st_slice name,
                      struct st_slice symbol)
{
    bool is_async = is_state_type(name);
    struct st_die result;
    if (!(is_async || (is_poll_name(name) && contains(symbol, "Future"))) ||
        !st_die_follow(die, DW_AT_type, &result) ||
        !st_slice_starts(st_die_name(&result), "Poll<") ||
        (!is_async && die->abbrev->tag == DW_TAG_subprogram &&
         st_die_value(die, DW_AT_declaration).form)) { /* a method of no trait */
        return false;
    }
    struct st_slice type = pinned_self(die);
    type = type.length == 0 && is_async ? state_beside(reading, name) : type;
    if (type.length == 0) {
        return false;
    }

    struct st_function *function = function_at(reading, die, type, 0);
    if (function) {
        uint32_t number = number_of(reading, function);
        reading->hints.items[number] |= HAS_POLL;
        need(reading, st_dict_put(&reading->symbols, ST_KEY(symbol), number + 1));
    }
    if (function && !function->line) {
        function->kind = is_async ? ST_FUNCTION_ASYNC : ST_FUNCTION_FUTURE;
        function->result = st_poll_layout_of(&result);
        describe(reading, function, die);
    }
    return true;
}

/* A DIE that has a function's name, and perhaps none of its code. */
static void read_function(struct reading *reading, const struct st_die *die, struct st_slice name)
{
    struct st_value linkage = st_die_value(die, DW_AT_linkage_name);
    struct st_slice symbol = st_unit_string(die->unit, &linkage);
    struct st_slice path = st_buffer_slice(&reading->path);
    struct st_die result;
    if (is_in(reading, "core::ptr::") &&
        (unwrap(&name, "drop_in_place<") || unwrap(&name, "drop_glue<"))) {
        function_at(reading, die, name, IS_DROP);
        return;
    }
    if (read_poll(reading, die, name, symbol) || is_state_type(name)) {
        return;
    }
    if (st_slice_starts(name, "poll_") && pinned_self(die).length > 0) {
        function_for(reading, pinned_self(die), HAS_POLL_X);
    }

    /* What makes an async function's state has that function's name, and does nothing else. */
    if (st_die_follow(die, DW_AT_type, &result) &&
        st_slice_starts(st_die_name(&result), "{async_fn_env")) {
        return;
    }
    struct st_function *function = function_at(reading, die, symbol.length ? symbol : path, 0);
    if (function && !function->crate) {
        function->kind = ST_FUNCTION_SYNC;
        describe(reading, function, die);
    }
}

static bool read_ranges(struct reading *reading, const struct st_die_walk *walk)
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

static void add_details(struct reading *reading, const struct st_die_walk *walk,
                        const struct st_die *host, struct st_body *body)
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
    struct st_die self;
    struct st_die type;
    body->first_location = (uint32_t)out->locations.count;
    if (st_first_child(&walk->entry, DW_TAG_formal_parameter, &self) &&
        st_die_follow(&self, DW_AT_type, &type) &&
        !st_slice_starts(st_die_name(&type), "&mut core::task")) {
        need(reading, st_location_spots(&self, host, &out->locations));
    }
    body->location_count = (uint32_t)out->locations.count - body->first_location;
}

static void read_body(struct reading *reading, const struct st_die_walk *walk,
                      const struct st_die *host, struct st_address_range extent)
{
    struct st_die origin;
    struct st_value value = st_die_inherited(&walk->entry, DW_AT_name, &origin);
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
static void note_escape(struct reading *reading, const struct st_die *die, uint64_t attribute)
{
    struct st_die type;
    if (st_die_follow(die, attribute, &type) && is_state_type(st_die_name(&type))) {
        need(reading, st_vec_push(&reading->escaping_types, st_rust_ref(&type)));
    }
}

/* A vtable has the drop glue, the size and the alignment, and then the methods. */
static void note_vtable(struct reading *reading, const struct st_die *variable)
{
    static const char end[] = " as core::future::future::Future>::{vtable}";
    struct st_slice name = st_die_name(variable);
    uint64_t elf_addr;
    if (!st_slice_ends(name, end) || !st_scan_literal(&name, "<")) {
        return;
    }
    name.length -= strlen(end);
    struct st_function *function = function_for(reading, name, HAS_VTABLE);
    if (function && st_location_address(variable, &elf_addr) && elf_addr) {
        struct slot slot = {elf_addr + 3ULL * reading->index->word_size,
                            number_of(reading, function)};
        need(reading, st_vec_push(&reading->slots, slot));
    }
}

static struct st_slice extend_path(struct reading *reading, const struct st_die_walk *walk)
{
    struct st_value value = st_die_value(&walk->entry, DW_AT_name);
    struct st_slice name = st_unit_string(walk->entry.unit, &value);
    st_put(&reading->path, reading->path.bytes.count && name.length ? "::" : "");
    st_put_bytes(&reading->path, name.text, name.length);
    return name;
}

static void read_entry(struct reading *reading, const struct st_die_walk *walk, struct scope *scope,
                       struct st_die *host)
{
    const struct st_die *die = &walk->entry;
    struct st_slice name;
    switch (die->abbrev->tag) {
    case DW_TAG_namespace:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        extend_path(reading, walk);
        break;
    case DW_TAG_structure_type:
        name = extend_path(reading, walk);
        if (is_state_type(name)) {
            read_state_type(reading, die);
        } else if (st_slice_ends(name, "{vtable_type}")) {
            note_escape(reading, die, DW_AT_containing_type);
        } else if (unwrap(&name, "Pin<&mut ")) {
            function_for(reading, name, IS_PINNED);
        }
        break;
    case DW_TAG_subprogram:
        name = extend_path(reading, walk);
        if (name.length > 0) {
            read_function(reading, die, name);
        }
        scope->host = (struct st_address_range){0};
        if (read_ranges(reading, walk)) {
            *host = *die;
            scope->host = reading->ranges.items[0];
            read_body(reading, walk, host, scope->host);
        }
        break;
    case DW_TAG_inlined_subroutine:
        if (scope->host.end) {
            read_body(reading, walk, host, scope->host);
        }
        break;
    case DW_TAG_variable:
        if (walk->depth == 1) {
            note_vtable(reading, die);
        }
        break;
    case DW_TAG_template_type_parameter:
        if (!is_in(reading, "core::")) {
            note_escape(reading, die, DW_AT_type);
        }
        break;
    default:
        break;
    }
}

static void read_unit(const struct st_die *root, void *context)
{
    struct reading *reading = context;
    struct st_die host = *root;
    struct st_die_walk walk;
    st_die_walk_begin(&walk, root);
    while (root->unit->language == DW_LANG_Rust && st_die_walk_next(&walk)) {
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

/* A linker that folds functions may leave them all at one address. The first keeps that. */
static void link_bodies(struct reading *reading)
{
    struct st_map owners = {0}; /* by a body's start: its function's number + 1 */
    for (size_t i = 0; i < reading->body_origins.count; i++) {
        st_die_ref origin = reading->body_origins.items[i];
        struct st_function *function = function_of(reading, origin);
        struct st_body *body = &reading->out->bodies.items[i];
        bool is_drop = st_map_get(&reading->numbers, origin) & IS_DROP;
        if (function && !is_drop && !body->is_inlined && function->kind != ST_FUNCTION_SYNC) {
            uint32_t number = number_of(reading, function);
            uint32_t owner = (uint32_t)st_map_get(&owners, body->host.start);
            if (owner) {
                reading->folded_into.items[number] = owner == number + 1 ? 0 : owner;
                continue;
            }
            need(reading, st_map_put(&owners, body->host.start, number + 1));
        }
        if (function) {
            uint32_t *first = is_drop ? &function->first_drop : &function->first_body;
            body->next = *first;
            *first = (uint32_t)i;
        }
    }
    ST_VEC_EACH (slot, &reading->slots) {
        struct st_function *function = &reading->out->all.items[slot->function];
        if (!st_function_own_body(reading->out, function)) {
            uint64_t poll = st_machine_code_pointer(reading->out->code, slot->elf_addr);
            reading->folded_into.items[slot->function] = (uint32_t)st_map_get(&owners, poll);
        }
    }
    st_map_free(&owners);
}

/* The number of the function for an awaited type, which may be new; or ST_NO_FUNCTION. */
static uint32_t awaited_at(struct reading *reading, st_die_ref ref)
{
    struct st_function *function = function_of(reading, ref);
    struct st_rust_type *type = function || !ref ? NULL : st_rust_type_at(reading->index, ref);
    const char *name = type && type->kind >= ST_RUST_STRUCT ? st_rust_full_name(type) : NULL;
    function = name ? function_for(reading, st_untyped_slice(name), IS_AWAITED) : function;
    return function ? number_of(reading, function) : ST_NO_FUNCTION;
}

static void link_awaits(struct reading *reading)
{
    struct st_functions *out = reading->out;
    for (size_t i = 0; i < out->awaits.count; i++) {
        out->awaits.items[i].function = awaited_at(reading, reading->awaited_types.items[i]);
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
    ST_VEC_EACH (type, &reading->escaping_types) {
        struct st_function *function = function_of(reading, *type);
        if (function) {
            function->is_only_awaited = false;
        }
    }
}

/* The standard library's futures are small enough to be inlined without a trace. */
static void note_if_erased(struct reading *reading, struct st_function *function,
                           struct st_slice key)
{
    unsigned hints = reading->hints.items[number_of(reading, function)];
    bool is_polled = function->has_state || (hints & (IS_AWAITED | HAS_VTABLE)) ||
                     (hints & (IS_PINNED | HAS_POLL_X)) == IS_PINNED;
    bool has_no_code = !(hints & HAS_POLL) ||
                       ((hints & HAS_VTABLE) && !st_function_own_body(reading->out, function));
    struct st_rust_type *type = is_polled && has_no_code && !st_slice_starts(key, "core::")
                                    ? st_rust_type_named(reading->index, key)
                                    : NULL;
    function->is_erased = type != NULL;
    if (!type || (hints & HAS_POLL)) {
        return;
    }
    function->kind = function->has_state ? ST_FUNCTION_ASYNC : ST_FUNCTION_FUTURE;
    function->crate = keep(reading, crate_of(key));
    function->is_library = st_rust_is_library_future(type);
    if (function->has_state && st_rust_load(type)->variant_count > 0) {
        function->file = type->variants[ST_COROUTINE_UNRESUMED].place.file;
        function->line = type->variants[ST_COROUTINE_UNRESUMED].place.line;
    }
}

/* As a snapshot would call it. */
static void give_name(struct reading *reading, struct st_function *function, struct st_slice key)
{
    struct st_demangling how = st_demangling_default();
    struct st_buffer *scratch = &reading->scratch;
    bool is_sync = function->kind == ST_FUNCTION_SYNC;
    struct st_rust_type *type = is_sync ? NULL : st_rust_type_named(reading->index, key);
    const char *label = type ? st_rust_type_label(type) : NULL;
    st_buffer_clear(scratch);
    st_buffer_clear(&reading->path);
    bool is_mangled = is_sync && st_demangle(&how, key, &reading->path);
    st_rust_put_plain(scratch, is_mangled ? st_buffer_slice(&reading->path) : key);
    function->name = keep(reading, label ? st_untyped_slice(label) : st_buffer_slice(scratch));
    function->type = is_sync ? function->name : keep(reading, key);
    function->layout = type;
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
        const struct st_slice *keys = reading->keys.keys.items;
        uint32_t host = i < reading->folded_into.count ? reading->folded_into.items[i] : 0;
        function->folded_into = host ? keep(reading, keys[host - 1]) : NULL;
        note_if_erased(reading, function, keys[i]);
        bool is_kept = function->crate && (function->has_state || function->is_erased || host ||
                                           function->first_body != ST_NO_BODY);
        if (is_kept) {
            give_name(reading, function, keys[i]);
        }

        /* A runtime's job for a thread of its own is a future only in form, and is meant to block.
         */
        is_kept &= !function->layout || function->layout->role != ST_RUST_JOB;
        moved.items[i] = is_kept ? (uint32_t)count : ST_NO_FUNCTION;
        if (is_kept) {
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

static bool index_types(struct st_functions *out)
{
    bool ok = true;
    ST_VEC_EACH (function, &out->all) {
        ok = ok && (function->kind == ST_FUNCTION_SYNC ||
                    st_dict_put(&out->by_type, ST_KEY(st_untyped_slice(function->type)),
                                (uintptr_t)function));
    }
    return ok;
}

static void free_reading(struct reading *reading)
{
    st_die_reader_free(&reading->die_reader);
    st_interner_free(&reading->keys);
    st_map_free(&reading->texts);
    st_map_free(&reading->numbers);
    st_map_free(&reading->inlined);
    st_dict_free(&reading->symbols);
    st_vec_free(&reading->hints);
    st_vec_free(&reading->slots);
    st_vec_free(&reading->folded_into);
    st_vec_free(&reading->body_origins);
    st_vec_free(&reading->awaited_types);
    st_vec_free(&reading->escaping_types);
    st_vec_free(&reading->ranges);
    st_buffer_free(&reading->path);
    st_buffer_free(&reading->scratch);
}

static bool has_memory(const struct reading *reading)
{
    return !reading->die_reader.out_of_memory && !reading->index->out_of_memory &&
           !reading->path.failed && !reading->scratch.failed;
}

static bool read_all(struct st_functions *out, struct st_error *err)
{
    struct reading reading = {.out = out, .index = st_rust_index_open(out->module, err)};
    if (!reading.index) {
        return false;
    }
    out->index = reading.index;
    reading.die_reader.reader = reading.index->die_reader.reader;
    reading.die_reader.arena = &out->arena;
    st_die_reader_visit_all(&reading.die_reader, read_unit, &reading);
    for (size_t i = 0; i < out->all.count; i++) {
        need(&reading, st_vec_push(&reading.folded_into, 0));
    }
    need(&reading, (out->code = st_machine_code_open(out->module)));
    if (has_memory(&reading)) {
        link_bodies(&reading);
        st_find_aliases(out, &reading.symbols, reading.folded_into.items);
        link_awaits(&reading);
    }
    bool ok = has_memory(&reading) && compact(&reading) && has_memory(&reading) &&
              index_types(out) && (out->merged = st_merged_open(out));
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
        st_merged_close(functions->merged);
        st_machine_code_close(functions->code);
        st_rust_index_close(functions->index);
        st_dict_free(&functions->by_type);
        st_vec_free(&functions->all);
        st_vec_free(&functions->bodies);
        st_vec_free(&functions->awaits);
        st_vec_free(&functions->ranges);
        st_vec_free(&functions->locations);
        st_arena_free(&functions->arena);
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
    struct st_slice name = st_untyped_slice(function->name);
    if (st_slice_ends(name, given)) {
        name.length -= strlen(given);
        return name.length == 0 || st_slice_ends(name, "::");
    }
    return strcmp(function->type, given) == 0;
}
