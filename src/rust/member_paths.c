#include "rust/member_paths.h"

#include "base/clock.h"

#define LONGEST_NAME 32
#define MOST_LAYERS 12 /* of wrappers or references; damaged types can contain themselves */

/* Names in a row lead to a fixed offset, which is looked up once for each type. */
struct name_run {
    const struct st_rust_type *type;
    const char *start;
    const char *end;
    struct st_rust_field field;
    struct st_rust_field unwrapped;
};

static const struct st_rust_value nothing;

void st_member_paths_free(struct st_member_paths *paths)
{
    st_map_free(&paths->runs);
    st_vec_free(&paths->parts);
}

/* Unlike st_rust_unwrap, it stops at an Arc, whose content needs checks. */
static struct st_rust_field unwrap(struct st_rust_field field)
{
    for (int layer = 0; layer < MOST_LAYERS && field.type; layer++) {
        const struct st_rust_members *members = &st_rust_load(field.type)->members;
        const struct st_rust_member *only = NULL;
        size_t count = 0;
        for (size_t i = 0; i < members->count; i++) {
            only = members->items[i].type->size > 0 ? &members->items[i] : only;
            count += members->items[i].type->size > 0;
        }
        if (count != 1 || field.type->kind != ST_RUST_STRUCT ||
            field.type->role == ST_RUST_COUNTED) {
            break;
        }
        field = (struct st_rust_field){only->type, field.offset + only->offset};
    }
    return field;
}

static struct name_run look_up(struct st_rust_type *type, const char *start)
{
    struct name_run run = {type, start, start, {type}};
    for (size_t length; (length = strcspn(run.end, ".?*")) > 0;) {
        char name[LONGEST_NAME] = {0};
        memcpy(name, run.end, st_min(length, sizeof name - 1));
        run.field = st_rust_field_in(run.field, name);
        run.end += length + (run.end[length] == '.');
    }
    run.unwrapped = unwrap(run.field);
    return run;
}

static const struct name_run *run_at(struct st_member_paths *paths, struct st_rust_type *type,
                                     const char *start)
{
    uint64_t key = (uintptr_t)type ^ (uint64_t)(uintptr_t)start << 24;
    const struct name_run *known = st_map_get_pointer(&paths->runs, key);
    if (!known || known->type != type || known->start != start) {
        struct name_run run = look_up(type, start);
        known = st_must(st_arena_copy(&paths->reader->arena, &run, sizeof run));
        st_must(st_map_put(&paths->runs, key, (uintptr_t)known));
    }
    return known;
}

static struct st_rust_value field_of(struct st_rust_value value, struct st_rust_field field)
{
    return field.type ? (struct st_rust_value){field.type, value.addr + field.offset} : nothing;
}

static struct st_rust_value fail(struct st_member_paths *paths, enum st_fault fault)
{
    paths->fault = fault && fault != ST_FAULT_UNKNOWN_TYPE ? fault : paths->fault;
    return nothing;
}

static struct st_rust_value payload_of(struct st_member_paths *paths, struct st_rust_value value)
{
    const struct st_rust_variant *variant;
    if (!value.type || value.type->kind != ST_RUST_ENUM) {
        return value;
    }
    st_rust_load(value.type);
    enum st_fault fault = st_value_variant(paths->reader, value, &variant);
    if (fault || variant->members.count == 0) {
        return fail(paths, fault);
    }
    return (struct st_rust_value){variant->members.items->type,
                                  value.addr + variant->members.items->offset};
}

static struct st_rust_value pointee_of(struct st_member_paths *paths, struct st_rust_value value)
{
    struct st_rust_type *type = value.type;
    if (type && type->kind == ST_RUST_ENUM) {
        value = payload_of(paths, value);
        value = value.type ? field_of(value, run_at(paths, value.type, "")->unwrapped) : value;
        type = value.type;
    }
    if (!type) {
        return nothing;
    }

    if (type->kind == ST_RUST_POINTER && type->access == ST_RUST_RAW) {
        struct st_rust_value pointee = {st_rust_load(type)->target};
        if (!st_cached_read(&paths->reader->memory, value.addr, type->index->word_size,
                            &pointee.addr)) {
            return fail(paths, ST_FAULT_UNREADABLE);
        }
        return pointee.addr ? pointee : nothing;
    }
    if (type->role != ST_RUST_COUNTED &&
        (type->kind < ST_RUST_POINTER || type->kind > ST_RUST_DYN)) {
        return nothing;
    }
    paths->parts.count = 0;
    st_rust_classify(type);
    enum st_fault fault = st_value_parts(
        paths->reader, value, &(struct st_parts_request){ST_REACHES_ALL, 1, &paths->parts});
    return fault || paths->parts.count == 0 ? fail(paths, fault) : paths->parts.items[0];
}

static struct st_rust_value walk(struct st_member_paths *paths, struct st_rust_value value,
                                 const char *path, bool unwraps)
{
    while (value.type) {
        const struct name_run *run = run_at(paths, value.type, path);
        if (*run->end == '\0') {
            return field_of(value, unwraps ? run->unwrapped : run->field);
        }
        value = field_of(value, run->unwrapped);
        value = *run->end == '?' ? payload_of(paths, value) : pointee_of(paths, value);
        path = run->end + 1;
        if (*path == '\0' && !unwraps) {
            break;
        }
    }
    return value;
}

struct st_rust_value st_follow(struct st_member_paths *paths, struct st_rust_value value,
                               const char *path)
{
    return walk(paths, value, path, false);
}

bool st_follow_number(struct st_member_paths *paths, struct st_rust_value value, const char *path,
                      uint64_t *number)
{
    *number = 0;
    value = walk(paths, value, path, true);
    if (!value.type || value.type->size - 1 >= sizeof *number) {
        return false;
    }
    if (!st_cached_read(&paths->reader->memory, value.addr, (unsigned)value.type->size, number)) {
        paths->fault = ST_FAULT_UNREADABLE;
        return false;
    }
    return true;
}

bool st_follow_instant(struct st_member_paths *paths, struct st_rust_value value, const char *path,
                       uint64_t *ns)
{
    uint64_t seconds;
    value = st_follow(paths, value, path);
    if (!st_follow_number(paths, value, "tv_sec", &seconds) ||
        !st_follow_number(paths, value, "tv_nsec", ns)) {
        return false;
    }
    if (*ns >= ST_NS_PER_SECOND) {
        paths->fault = ST_FAULT_BAD_TAG;
        return false;
    }
    *ns += st_min(seconds, INT64_MAX / ST_NS_PER_SECOND - 1) * ST_NS_PER_SECOND;
    return true;
}

struct st_rust_value st_dereference(struct st_member_paths *paths, struct st_rust_value value)
{
    for (int layer = 0; layer < MOST_LAYERS && value.type; layer++) {
        if (value.type->access != ST_RUST_SHARED && value.type->access != ST_RUST_UNIQUE) {
            break;
        }
        value = pointee_of(paths, value);
    }
    return value;
}

struct st_rust_value st_coroutine_variable(struct st_member_paths *paths,
                                           struct st_rust_value coroutine, const char *name)
{
    const struct st_rust_variant *variant;
    if (!coroutine.type || coroutine.type->kind != ST_RUST_COROUTINE ||
        st_value_variant(paths->reader, coroutine, &variant)) {
        return nothing;
    }
    for (size_t i = 0; i < variant->members.count; i++) {
        const struct st_rust_member *member = &variant->members.items[i];
        if (st_slice_is(member->name, name)) {
            return st_dereference(
                paths, (struct st_rust_value){member->type, coroutine.addr + member->offset});
        }
    }
    return nothing;
}
