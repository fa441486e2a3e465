#include "rust/types.h"

#include "base/scan.h"
#include "rust/c_types.h"
#include "rust/names.h"
#include "rust/origin.h"
#include "rust/search.h"

#define DEEPEST_FIELD 8

static const struct {
    const char *name;
    const char *space; /* NULL for any */
    enum st_rust_role role;
} roles[] = {
    {"Pin", "core::pin", ST_RUST_PIN},
    {"AssertUnwindSafe", "core::panic::unwind_safe", ST_RUST_WRAPPER},
    {"MaybeDone", NULL, ST_RUST_WRAPPER},
    {"TryMaybeDone", NULL, ST_RUST_WRAPPER},
    {"Fuse", "futures_util::future::future::fuse", ST_RUST_WRAPPER},
    {"OrderWrapper", "futures_util::stream::futures_ordered", ST_RUST_WRAPPER},
    {"Root", "tokio::runtime::task::trace", ST_RUST_WRAPPER},
    {"AsyncCallOnDrop", "async_executor", ST_RUST_WRAPPER},
    {"String", "alloc::string", ST_RUST_STRING},
    {"OnceLock", NULL, ST_RUST_ONCE},
    {"LazyLock", NULL, ST_RUST_ONCE},
    {"OnceCell", NULL, ST_RUST_ONCE},
    {"Once", "spin::once", ST_RUST_ONCE},
    {"Waker", "core::task::wake", ST_RUST_WAKER},
    {"Header", "tokio::runtime::task::core", ST_RUST_TASK_HEADER},
    {"JoinHandle", "tokio::runtime::task::join", ST_RUST_TASK_HANDLE},
    {"Task", "async_task::task", ST_RUST_TASK_HANDLE},
    {"BlockingTask", "tokio::runtime::blocking::task", ST_RUST_JOB},
    {"Shared", "futures_util::future::future::shared", ST_RUST_SHARED_FUTURE},
    {"Vec", "alloc::vec", ST_RUST_VEC},
    {"VecDeque", "alloc::collections::vec_deque", ST_RUST_DEQUE},
    {"FuturesUnordered", "futures_util::stream::futures_unordered", ST_RUST_UNORDERED},
    {"Arc", "alloc::sync", ST_RUST_COUNTED},
    {"Rc", "alloc::rc", ST_RUST_COUNTED},
    {"LinkedList", "alloc::collections::linked_list", ST_RUST_LIST},
    {"RawTable", NULL, ST_RUST_HASH_TABLE},
    {"BTreeMap", "alloc::collections::btree::map", ST_RUST_BTREE},
};

static enum st_rust_role role_of(struct st_slice base, uint64_t path)
{
    for (size_t i = 0; base.length > 0 && i < ST_COUNT(roles); i++) {
        if (base.text[0] == roles[i].name[0] && st_slice_is(base, roles[i].name) &&
            (!roles[i].space || path == st_rust_path_of(st_slice_of(roles[i].space)))) {
            return roles[i].role;
        }
    }
    return ST_RUST_PLAIN;
}

static enum st_rust_kind scalar_kind(const struct st_die *die)
{
    switch (st_rust_number(die, DW_AT_encoding)) {
    case DW_ATE_boolean:
        return ST_RUST_BOOL;
    case DW_ATE_float:
        return ST_RUST_FLOAT;
    case DW_ATE_signed:
        return ST_RUST_SIGNED;
    case DW_ATE_UTF:
        return ST_RUST_CHAR;
    default:
        return ST_RUST_UNSIGNED;
    }
}

static enum st_rust_access access_of(struct st_slice name)
{
    if (st_slice_starts(name, "&")) {
        return st_slice_starts(name, "&mut ") ? ST_RUST_UNIQUE : ST_RUST_SHARED;
    }
    return st_slice_starts(name, "alloc::boxed::Box<") ? ST_RUST_BOXED : ST_RUST_RAW;
}

/* The first child tells a struct from an enum, and from the structs that are wide pointers. */
static enum st_rust_kind struct_kind(const struct st_rust_type *type, const struct st_die *die)
{
    struct st_die_walk walk;
    st_die_walk_begin(&walk, die);
    if (!st_die_walk_next(&walk)) {
        return ST_RUST_STRUCT;
    }
    if (walk.die.abbrev->tag == DW_TAG_variant_part) {
        return st_rust_is_async_name(type->name) ? ST_RUST_COROUTINE : ST_RUST_ENUM;
    }
    if (type->path == 0 && (type->access != ST_RUST_RAW || st_slice_starts(type->name, "*"))) {
        return st_slice_is(st_die_name(&walk.die), "data_ptr") ? ST_RUST_SLICE : ST_RUST_DYN;
    }
    return ST_RUST_STRUCT;
}

static st_die_ref poll_of(const struct st_rust_type *type)
{
    return st_map_get(&type->index->polls, st_rust_path(type->path, st_rust_base_name(type->name)));
}

static void describe_struct(struct st_rust_type *type, const struct st_die *die)
{
    struct st_slice base = st_rust_base_name(type->name);
    type->kind = (uint8_t)struct_kind(type, die);
    type->role = (uint8_t)role_of(base, type->path);

    /* The poll of a future that does nothing leaves no trace in optimized code. */
    bool is_future = type->kind == ST_RUST_COROUTINE || type->role == ST_RUST_UNORDERED ||
                     st_slice_is(base, "Pending") || poll_of(type);
    type->is_future = is_future && type->role != ST_RUST_PIN && type->role != ST_RUST_WRAPPER &&
                      type->role != ST_RUST_JOB;
}

static void describe(struct st_rust_type *type, const struct st_die *die)
{
    /* The name is far away in memory, so the rest is done while it comes. */
    struct st_die owner;
    struct st_value name = st_die_inherited(die, DW_AT_name, &owner);
    st_unit_prefetch_string(owner.unit, &name);
    const struct st_rust_namespace *space = st_rust_namespace_of(type->index, type->die);
    type->path = space ? space->path : 0;
    type->size = st_rust_number(die, DW_AT_byte_size);
    type->name = st_unit_string(owner.unit, &name);

    struct st_die defined;
    st_die_ref definition = ST_NO_DIE;
    if (type->size == 0 && die->abbrev->tag != DW_TAG_pointer_type && st_rust_is_declaration(die)) {
        st_rust_index_complete(type->index);
        definition = st_rust_named(type->index, type->path, type->name);
    }
    if (definition && st_rust_die(type->index, definition, &defined)) {
        type->die = definition;
        die = &defined;
        type->size = st_rust_number(die, DW_AT_byte_size);
    }

    type->access = (uint8_t)access_of(type->name);
    switch (die->abbrev->tag) {
    case DW_TAG_base_type:
        type->kind = (uint8_t)(type->size ? scalar_kind(die) : ST_RUST_STRUCT);
        break;
    case DW_TAG_pointer_type:
        type->kind = ST_RUST_POINTER;
        type->size = type->index->word_size;
        break;
    case DW_TAG_array_type:
        type->kind = ST_RUST_ARRAY;
        st_rust_load(type); /* for its size */
        break;
    case DW_TAG_enumeration_type:
        type->kind = ST_RUST_ENUM;
        break;
    case DW_TAG_structure_type:
        describe_struct(type, die);
        break;
    default:
        break;
    }
}

/* Each unit repeats the hundreds of types behind a socket or a timer; one copy is enough. */
static struct st_rust_type *first_copy(struct st_rust_type *type, st_die_ref die)
{
    struct st_rust_index *index = type->index;
    bool is_plain = (type->kind == ST_RUST_STRUCT || type->kind == ST_RUST_ENUM) &&
                    type->size > 0 && !st_slice_ends(type->name, ">") &&
                    !st_slice_starts(type->name, "{");
    if (!is_plain || !st_rust_has_unique_names(index, st_rust_namespace_of(index, type->die))) {
        return type;
    }
    struct st_rust_type *first = st_map_get_pointer(&index->unique_types, st_rust_identity(type));
    st_must(first ? st_map_put(&index->types, die, (uintptr_t)first)
                  : st_map_put(&index->unique_types, st_rust_identity(type), (uintptr_t)type));
    return first ?: type;
}

struct st_rust_type *st_rust_type_at(struct st_rust_index *index, st_die_ref die)
{
    struct st_rust_type *type = st_map_get_pointer(&index->types, die);
    if (type) {
        return type;
    }

    st_rust_prefetch_die(index, die);
    type = st_must(st_arena_new(&index->arena, struct st_rust_type, 1));
    st_must(st_map_put(&index->types, die, (uintptr_t)type));
    struct st_die read;
    type->index = index;
    type->die = die;
    if (die != ST_NO_DIE && !index->is_for_c) {
        st_rust_index_scan_unit(index, die);
    }
    if (die == ST_NO_DIE || !st_rust_die(index, die, &read)) {
        return type;
    }

    if (index->is_for_c) {
        st_c_describe(type, read);
        return type;
    }
    describe(type, &read);
    return first_copy(type, die);
}

struct st_rust_type *st_rust_type_of(struct st_rust_index *index, const struct st_die *die,
                                     uint64_t attribute)
{
    struct st_die owner;
    struct st_value value = st_die_inherited(die, attribute, &owner);
    return st_rust_type_at(index, st_die_referenced(owner.unit, &value));
}

struct st_rust_type *st_rust_static_type(struct st_rust_index *index, st_die_ref variable)
{
    struct st_die die;
    return st_rust_die(index, variable, &die) ? st_rust_type_of(index, &die, DW_AT_type)
                                              : st_rust_type_at(index, ST_NO_DIE);
}

struct st_rust_type *st_rust_vtable_type(struct st_rust_index *index, st_die_ref vtable)
{
    struct st_die die;
    return st_rust_die(index, vtable, &die) && st_die_follow(&die, DW_AT_type, &die)
               ? st_rust_classify(st_rust_type_of(index, &die, DW_AT_containing_type))
               : NULL;
}

struct st_rust_type *st_rust_type_named(struct st_rust_index *index, struct st_slice name)
{
    struct st_slice space = st_rust_base_name(name);
    const char *colon = space.length ? memrchr(space.text, ':', space.length) : NULL;
    if (!colon || colon == space.text) {
        return NULL;
    }
    space.length = (size_t)(colon - 1 - space.text);
    st_scan_drop(&name, space.length + 2);
    st_die_ref die = st_rust_named(index, st_rust_path_of(space), name);
    return die ? st_rust_type_at(index, die) : NULL;
}

struct st_rust_type *st_rust_argument(struct st_rust_index *index, const struct st_die *die,
                                      size_t position)
{
    struct st_die_walk walk;
    st_die_walk_begin(&walk, die);
    while (st_next_child(&walk, DW_TAG_template_type_parameter)) {
        if (position-- == 0) {
            return st_rust_type_of(index, &walk.die, DW_AT_type);
        }
    }
    return NULL;
}

struct st_rust_type *st_rust_type_argument(struct st_rust_type *type, size_t position)
{
    struct st_die die;
    return st_rust_die(type->index, type->die, &die) ? st_rust_argument(type->index, &die, position)
                                                     : NULL;
}

const char *st_rust_full_name(struct st_rust_type *type)
{
    if (!type->full_name) {
        ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
        struct st_rust_type *element = type->kind == ST_RUST_ARRAY ? type->target : NULL;
        if (element) {
            st_put_char(&out, '[');
            st_rust_put_namespaces(&out, st_rust_namespace_of(type->index, element->die));
            st_put_bytes(&out, element->name.text, element->name.length);
            st_put(&out, element->name.length ? "; " : "_; ");
            st_put_decimal(&out, type->count);
            st_put_char(&out, ']');
        } else {
            st_rust_put_namespaces(&out, st_rust_namespace_of(type->index, type->die));
            st_put_bytes(&out, type->name.text, type->name.length);
        }
        type->full_name = st_rust_string(type->index, &out);
    }
    return type->full_name;
}

const char *st_rust_type_label(struct st_rust_type *type)
{
    if (type->label) {
        return type->label;
    }

    struct st_die poll;
    const char *file = NULL;
    if (st_rust_load(type)->kind == ST_RUST_COROUTINE && type->variant_count > 0) {
        file = st_text_chars(type->variants[ST_COROUTINE_UNRESUMED].place.path);
    } else if (poll_of(type) && st_rust_die(type->index, poll_of(type), &poll)) {
        file = st_text_chars(st_rust_declared_at(type->index, &poll).path);
    }
    type->is_library = st_rust_is_library(type->index, file);
    type->poll_file = file;
    type->label = st_rust_label(type->index, type->die, type->name);
    return type->label;
}

const char *st_rust_poll_file(struct st_rust_type *type)
{
    st_rust_type_label(type);
    return type->poll_file;
}

bool st_rust_is_library_future(struct st_rust_type *type)
{
    st_rust_type_label(type);
    return type->is_library;
}

uint64_t st_rust_identity(struct st_rust_type *type)
{
    if (!type->identity) {
        uint64_t hash = type->name.length ? st_rust_path(type->path, type->name) : type->die;
        type->identity = (hash + type->size) * 0x9e3779b97f4a7c15ULL | 1;
    }
    return type->identity;
}

bool st_rust_is_lock(const struct st_rust_type *type)
{
    struct st_slice base = st_rust_base_name(type->name);
    return type->kind == ST_RUST_STRUCT &&
           (st_slice_ends(base, "Mutex") || st_slice_ends(base, "RwLock") ||
            st_slice_ends(base, "Semaphore"));
}

bool st_rust_is_guard(const struct st_rust_type *type)
{
    struct st_slice base = st_rust_base_name(type->name);
    return type->kind == ST_RUST_STRUCT &&
           (st_slice_ends(base, "Guard") || st_slice_ends(base, "GuardArc"));
}

static struct st_rust_field find_at(struct st_rust_type *type, const char *name, unsigned depth,
                                    unsigned *steps_left)
{
    const struct st_rust_members *members = &st_rust_load(type)->members;
    for (size_t i = 0; *steps_left > 0 && i < members->count; i++) {
        const struct st_rust_member *member = &members->items[i];
        struct st_rust_field field = {0};
        --*steps_left;
        if (depth > 0) {
            field = find_at(member->type, name, depth - 1, steps_left);
        } else if (st_slice_is(member->name, name)) {
            field.type = member->type;
        }
        if (field.type) {
            return (struct st_rust_field){field.type, field.offset + member->offset};
        }
    }
    return (struct st_rust_field){0};
}

struct st_rust_field st_rust_find(struct st_rust_type *type, const char *name)
{
    struct st_rust_field field = {0};
    unsigned steps_left = 4096; /* damaged types can contain themselves */
    for (unsigned depth = 0; type && !field.type && depth < DEEPEST_FIELD; depth++) {
        field = find_at(type, name, depth, &steps_left);
    }
    return field;
}

struct st_rust_field st_rust_field_in(struct st_rust_field whole, const char *name)
{
    struct st_rust_field field = st_rust_find(whole.type, name);
    field.offset += whole.offset;
    return field;
}

struct st_rust_field st_rust_pointee(struct st_rust_field pointer)
{
    return (struct st_rust_field){pointer.type ? st_rust_load(pointer.type)->target : NULL};
}

struct st_rust_field st_rust_unwrap(struct st_rust_field field)
{
    for (unsigned depth = 0; field.type && depth < DEEPEST_FIELD; depth++) {
        const struct st_rust_members *members = &st_rust_load(field.type)->members;
        const struct st_rust_member *only = NULL;
        size_t count = 0;
        for (size_t i = 0; i < members->count; i++) {
            if (members->items[i].type->size > 0) {
                only = &members->items[i];
                count++;
            }
        }
        if (count != 1 || field.type->kind != ST_RUST_STRUCT) {
            break;
        }
        field = (struct st_rust_field){only->type, field.offset + only->offset};
    }
    return field;
}
