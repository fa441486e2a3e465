#include "rust/function_dies.h"

#include "base/scan.h"
#include "rust/names.h"
#include "rust/origin.h"

#define VTABLE_POLL_WORD 3 /* after the drop glue, the size and the alignment */

/* The machine function that the calls which follow are inlined into. */
struct inline_host {
    struct st_die die;
    struct st_address_range code; /* it ends at 0 if the function has none */
};

static uint32_t intern(struct st_function_builder *builder, struct st_interner *interner,
                       struct st_slice key)
{
    uint32_t number = st_intern(interner, &builder->out->index->arena, key);
    st_must(number != ST_NOT_INTERNED);
    return number;
}

const char *st_function_string(struct st_function_builder *builder, struct st_slice content)
{
    uint32_t number = intern(builder, &builder->strings, content);
    return builder->strings.keys.items[number].text;
}

uint32_t st_function_number(struct st_function_builder *builder, struct st_slice key,
                            enum st_future_hint hint)
{
    uint32_t number = intern(builder, &builder->keys, key);
    if (number == builder->out->all.count) {
        struct st_function added = {.first_body = ST_NO_BODY, .first_drop = ST_NO_BODY};
        st_vec_add(&builder->out->all, added);
        st_vec_add(&builder->hints, 0);
        st_vec_add(&builder->folded_into, 0);
    }
    builder->hints.items[number] |= (uint8_t)hint;
    return number;
}

/* The function with this key, which the DIE then refers to. It lasts until another is added. */
static struct st_function *function_at(struct st_function_builder *builder,
                                       const struct st_die *die, struct st_slice key,
                                       uint64_t flags)
{
    uint32_t number = st_function_number(builder, key, 0);
    st_must(st_map_put(&builder->numbers, st_rust_ref(die), (number + 1) | flags));
    return &builder->out->all.items[number];
}

/* Begins a name with the namespaces around a DIE. It lasts until the next call. */
static struct st_buffer *namespaces_of(struct st_function_builder *builder,
                                       const struct st_die *die)
{
    st_buffer_clear(&builder->name);
    st_rust_put_namespaces(&builder->name,
                           st_rust_namespace_of(builder->out->index, st_rust_ref(die)));
    return &builder->name;
}

static void put_name(struct st_buffer *out, const struct st_die *die)
{
    struct st_slice name = st_die_name(die);
    st_put_bytes(out, name.text, name.length);
}

/* `owner` is the type that a method is declared in, or ST_NO_DIE. */
static struct st_slice full_name_of(struct st_function_builder *builder, const struct st_die *die,
                                    st_die_ref owner)
{
    struct st_buffer *out = namespaces_of(builder, die);
    struct st_die type;
    if (owner && st_rust_die_in(die->unit, owner, &type)) {
        put_name(out, &type);
        st_put(out, "::");
    }
    put_name(out, die);
    return st_buffer_slice(out);
}

static void describe(struct st_function_builder *builder, struct st_function *function,
                     const struct st_die *die, st_die_ref owner)
{
    struct st_rust_index *index = builder->out->index;
    struct st_declaration declared = st_rust_declared_at(index, die);
    struct st_slice name = full_name_of(builder, die, owner);
    function->crate = st_function_string(builder, st_scan_until(&name, ':'));
    function->file = st_text_chars(declared.path);
    function->line = declared.line;
    function->is_library = st_rust_is_library(index, st_text_chars(declared.path));
}

/* A variant's one member is a struct, whose fields may include the future that is awaited. */
static void read_await(struct st_function_builder *builder, const struct st_die *variant)
{
    struct st_await await = {0};
    const char *awaited = NULL;
    struct st_die type;
    if (st_first_child(variant, DW_TAG_member, &type) && st_die_follow(&type, DW_AT_type, &type)) {
        struct st_die_walk walk;
        st_die_walk_begin(&walk, &type);
        while (st_next_child(&walk, DW_TAG_member)) {
            if (st_slice_is(st_die_name(&walk.die), "__awaitee") &&
                st_die_follow(&walk.die, DW_AT_type, &type)) {
                await.offset = (uint32_t)st_rust_number(&walk.die, DW_AT_data_member_location);
                awaited = st_function_string(builder, full_name_of(builder, &type, ST_NO_DIE));
            }
        }
    }
    st_vec_add(&builder->out->awaits, await);
    st_vec_add(&builder->awaited_types, awaited);
}

/* Each unit that uses an async function repeats its state type. */
static void read_state_type(struct st_function_builder *builder, const struct st_die *die)
{
    struct st_function *function =
        function_at(builder, die, full_name_of(builder, die, ST_NO_DIE), 0);
    struct st_die variants;
    struct st_die tag;
    if (function->has_state || !st_first_child(die, DW_TAG_variant_part, &variants) ||
        !st_first_child(&variants, DW_TAG_member, &tag)) {
        return;
    }
    if (!function->crate) {
        describe(builder, function, die, ST_NO_DIE);
    }
    function->has_state = true;
    function->size = st_rust_number(die, DW_AT_byte_size);
    function->state_offset = (uint32_t)st_rust_number(&tag, DW_AT_data_member_location);
    function->first_await = (uint32_t)builder->out->awaits.count;

    struct st_die_walk walk;
    st_die_walk_begin(&walk, &variants);
    for (size_t state = 0; st_next_child(&walk, DW_TAG_variant); state++) {
        if (state >= ST_COROUTINE_SUSPENDED) {
            read_await(builder, &walk.die);
            function->await_count++;
        }
    }
}

/* The T of a first parameter Pin<&mut T>; or an empty slice. */
static struct st_slice pinned_self(const struct st_die *function)
{
    struct st_die self;
    bool has_self = st_first_child(function, DW_TAG_formal_parameter, &self) &&
                    st_die_follow(&self, DW_AT_type, &self);
    return has_self ? st_rust_name_argument(st_die_name(&self), "Pin<&mut ") : (struct st_slice){0};
}

static bool returns(const struct st_die *function, const char *prefix, struct st_die *result)
{
    return st_die_follow(function, DW_AT_type, result) &&
           st_slice_starts(st_die_name(result), prefix);
}

/* False if it is no poll function. One that is declared in a type is a method of no trait. */
static bool read_poll(struct st_function_builder *builder, const struct st_die *die,
                      struct st_slice name, struct st_slice symbol)
{
    bool is_async = st_rust_is_async_name(name);
    bool is_poll = is_async || (st_rust_is_poll_name(name) && st_rust_mentions(symbol, "Future") &&
                                !st_rust_is_declaration(die));
    struct st_die result;
    if (!is_poll || !returns(die, "Poll<", &result)) {
        return false;
    }

    /* Before rustc 1.93 an async body has no parameter for its state. */
    struct st_slice type = pinned_self(die);
    if (type.length == 0 && is_async) {
        st_rust_put_state_name(namespaces_of(builder, die), name);
        type = st_buffer_slice(&builder->name);
    }
    if (type.length == 0) {
        return false;
    }

    uint32_t number = st_function_number(builder, type, ST_HAS_POLL);
    struct st_function *function = &builder->out->all.items[number];
    st_must(st_map_put(&builder->numbers, st_rust_ref(die), number + 1));
    st_must(st_dict_put(&builder->symbols, ST_KEY(symbol), number + 1));
    if (!function->line) {
        function->kind = is_async ? ST_FUNCTION_ASYNC : ST_FUNCTION_FUTURE;
        function->result = st_poll_layout_of(&result);
        describe(builder, function, die, ST_NO_DIE);
    }
    return true;
}

/* A DIE that has a function's name, and perhaps none of its code. */
static void read_function(struct st_function_builder *builder, const struct st_die *die,
                          struct st_slice name, st_die_ref owner)
{
    struct st_slice symbol = st_rust_own_string(die, DW_AT_linkage_name);
    struct st_slice dropped = st_rust_dropped_name(name);
    if (dropped.length > 0 &&
        st_slice_starts(st_buffer_slice(namespaces_of(builder, die)), "core::ptr::")) {
        function_at(builder, die, dropped, ST_IS_DROP_GLUE);
        return;
    }
    if (read_poll(builder, die, name, symbol) || st_rust_is_async_name(name)) {
        return;
    }
    if (st_slice_starts(name, "poll_") && pinned_self(die).length > 0) {
        st_function_number(builder, pinned_self(die), ST_HAS_OTHER_POLL);
    }

    /* What makes an async function's state has that function's name, and does nothing else. */
    struct st_die result;
    if (returns(die, "{async_fn_env", &result)) {
        return;
    }
    struct st_slice key = symbol.length > 0 ? symbol : full_name_of(builder, die, owner);
    struct st_function *function = function_at(builder, die, key, 0);
    if (!function->crate) {
        function->kind = ST_FUNCTION_SYNC;
        describe(builder, function, die, owner);
    }
}

/* A function's ranges; or NULL if it has none, or the linker has discarded its code. */
static const st_address_ranges *code_of(struct st_functions *functions, const struct st_die *die)
{
    if (!(die->abbrev->slots & (ST_HAS(ST_SLOT_LOW_PC) | ST_HAS(ST_SLOT_RANGES)))) {
        return NULL;
    }
    const st_address_ranges *ranges = st_rust_ranges(functions->index, die);
    uint32_t unused;
    bool is_linked =
        ranges->count > 0 && ranges->items[0].start > 0 &&
        st_layout_find(&functions->module->code.layout, ranges->items[0].start, &unused);
    return is_linked ? ranges : NULL;
}

static void add_details(struct st_functions *out, const struct st_die *die,
                        const struct st_die *host, struct st_body *body)
{
    const st_address_ranges *ranges = body->is_inlined ? code_of(out, die) : NULL;
    if (ranges) {
        body->first_range = (uint32_t)out->ranges.count;
        body->range_count = (uint32_t)ranges->count;
        st_must(st_vec_append(&out->ranges, ranges->items, ranges->count));
    }

    /* The first argument may be missing, and the second is no Pin. */
    struct st_die self;
    struct st_die type;
    body->first_location = (uint32_t)out->locations.count;
    if (st_first_child(die, DW_TAG_formal_parameter, &self) &&
        st_die_follow(&self, DW_AT_type, &type) &&
        !st_slice_starts(st_die_name(&type), "&mut core::task")) {
        st_must(st_variable_locations(&self, host, &out->locations));
    }
    body->location_count = (uint32_t)out->locations.count - body->first_location;
}

static void read_body(struct st_function_builder *builder, const struct st_die *die,
                      const struct inline_host *host)
{
    struct st_die origin;
    struct st_value value = st_die_inherited(die, DW_AT_name, &origin);
    struct st_slice name = st_unit_string(origin.unit, &value);
    struct st_body body = {.is_inlined = die->abbrev->tag == DW_TAG_inlined_subroutine,
                           .host = host->code};
    if (st_rust_is_async_name(name) ||
        (!body.is_inlined && (st_rust_is_poll_name(name) || st_slice_starts(name, "drop_")))) {
        add_details(builder->out, die, &host->die, &body);
    } else if (body.is_inlined) {
        /* It cannot be counted, and one copy is enough to show that. */
        if (st_map_get(&builder->inlined, st_rust_ref(&origin))) {
            return;
        }
        st_must(st_map_put(&builder->inlined, st_rust_ref(&origin), 1));
    }
    body.has_own_convention = st_rust_number(&host->die, DW_AT_calling_convention) == DW_CC_nocall;
    st_vec_add(&builder->out->bodies, body);
    st_vec_add(&builder->body_origins, st_rust_ref(&origin));
}

static void read_vtable(struct st_function_builder *builder, const struct st_die *variable)
{
    struct st_slice name = st_die_name(variable);
    if (!st_slice_ends(name, ST_FUTURE_VTABLE_SUFFIX) || !st_scan_literal(&name, "<")) {
        return;
    }
    name.length -= strlen(ST_FUTURE_VTABLE_SUFFIX);
    struct st_poll_slot slot = {.function = st_function_number(builder, name, ST_HAS_VTABLE)};
    if (st_location_address(variable, &slot.elf_addr) && slot.elf_addr) {
        slot.elf_addr += VTABLE_POLL_WORD * (uint64_t)builder->out->index->word_size;
        st_vec_add(&builder->slots, slot);
    }
}

static void read_type(struct st_function_builder *builder, const struct st_die *type)
{
    struct st_slice name = st_die_name(type);
    struct st_slice pinned = st_rust_name_argument(name, "Pin<&mut ");
    if (pinned.length > 0) {
        st_function_number(builder, pinned, ST_IS_PINNED);
    } else if (st_rust_is_async_name(name)) {
        read_state_type(builder, type);
    }
}

static void read_unit(struct st_function_builder *builder, const struct st_rust_unit *unit)
{
    st_must(st_vec_append(&builder->escaping_states, unit->escaping_states.items,
                          unit->escaping_states.count));

    struct inline_host host = {0};
    ST_VEC_EACH (listed, &unit->code) {
        struct st_die die;
        if (!st_rust_die_in(unit->dwarf, listed->die, &die)) {
            continue;
        }
        uint16_t tag = die.abbrev->tag;
        if (tag == DW_TAG_structure_type) {
            read_type(builder, &die);
        } else if (tag == DW_TAG_variable) {
            read_vtable(builder, &die);
        } else if (tag == DW_TAG_subprogram) {
            struct st_slice name = st_rust_own_string(&die, DW_AT_name);
            if (name.length > 0) {
                read_function(builder, &die, name, listed->key);
            }
            const st_address_ranges *ranges = code_of(builder->out, &die);
            host =
                (struct inline_host){die, ranges ? ranges->items[0] : (struct st_address_range){0}};
        }
        if (host.code.end && (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)) {
            read_body(builder, &die, &host);
        }
    }
}

void st_read_function_dies(struct st_function_builder *builder)
{
    struct st_rust_index *index = builder->out->index;
    for (size_t i = 0; i < index->unit_starts.count; i++) {
        read_unit(builder, &index->units[i]);
        st_vec_free(&index->units[i].code);
    }
}
