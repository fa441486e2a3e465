#include "rust/runtimes/crate.h"

#include "base/scan.h"
#include "rust/names.h"
#include "rust/runtimes/task.h"

#define MOST_LOCK_LAYERS 8

static const struct st_crate *const crates[] = {
    &st_tokio_crate, &st_futures_crate, &st_embassy_crate,  &st_smol_crate,
    &st_std_crate,   &st_h2_crate,      &st_deadpool_crate,
};

const struct st_known_leaf *st_known_leaf_of(struct st_rust_type *type)
{
    struct st_slice name = st_slice_of(st_rust_full_name(type));
    if (st_slice_starts(type->name, "PollFn<")) {
        st_scan_until(&name, '<');
    }
    for (size_t i = 0; i < ST_COUNT(crates); i++) {
        for (const struct st_known_leaf *row = crates[i]->leaves; row && row->name; row++) {
            if (st_slice_starts(name, row->name)) {
                return row;
            }
        }
    }
    return NULL;
}

const struct st_known_type *st_known_type_of(const struct st_rust_type *type)
{
    if (type->kind != ST_RUST_STRUCT || type->name.length == 0) {
        return NULL;
    }
    struct st_slice base = st_rust_base_name(type->name);
    for (size_t i = 0; i < ST_COUNT(crates); i++) {
        for (const struct st_known_type *row = crates[i]->types; row && row->name; row++) {
            if (row->name[0] == type->name.text[0] && st_slice_is(base, row->name) &&
                type->path == st_rust_path_of(st_slice_of(row->space))) {
                return row;
            }
        }
    }
    return NULL;
}

const struct st_known_call *st_known_call_of(struct st_rust_index *index,
                                             const struct st_die *function)
{
    struct st_die declaration;
    uint64_t path;
    if (!st_rust_declaration(index, function, &declaration, &path)) {
        return NULL;
    }
    ST_CLEANUP(st_buffer_free) struct st_buffer space = {0};
    st_rust_put_namespaces(&space, st_rust_namespace_of(index, st_rust_ref(&declaration)));
    struct st_slice name = st_rust_base_name(st_die_name(&declaration));

    for (size_t i = 0; i < ST_COUNT(crates); i++) {
        for (const struct st_known_call *row = crates[i]->calls; row && row->space; row++) {
            if ((!row->name || st_slice_is(name, row->name)) &&
                st_slice_starts(st_buffer_slice(&space), row->space)) {
                return row;
            }
        }
    }
    return NULL;
}

static bool is_blocking(struct st_rust_type *lock)
{
    struct st_slice name = st_slice_of(st_rust_full_name(lock));
    return st_slice_starts(name, "std::") || st_slice_starts(name, "lock_api::");
}

uint64_t st_lock_key(struct st_rust_value lock)
{
    if (!lock.type) {
        return 0;
    }
    enum st_resource_side side = is_blocking(lock.type) ? ST_SIDE_BLOCKING : ST_SIDE_RECEIVE;
    for (int layer = 0; layer < MOST_LOCK_LAYERS; layer++) {
        const struct st_rust_members *members = &st_rust_load(lock.type)->members;
        const struct st_rust_member *inner = NULL;
        for (size_t i = 0; i < members->count && !inner; i++) {
            inner = st_rust_is_lock(members->items[i].type) ? &members->items[i] : NULL;
        }
        if (!inner) {
            break;
        }
        lock = (struct st_rust_value){inner->type, lock.addr + inner->offset};
    }
    return st_resource_key(lock.addr, side);
}

bool st_is_torn(struct st_wait_query *query)
{
    query->paths->fault = ST_FAULT_BAD_TAG;
    return false;
}

/* A waker that is no task's belongs to a block_on, or to a combinator that passes wakes on. */
bool st_would_wake(struct st_wait_query *query, struct st_rust_value value, const char *path)
{
    uint64_t data = st_follow_peek(query->paths, st_follow(query->paths, value, path), "?data");
    return data != 0 && (data == query->task || !st_task_layout_at(query->paths->reader, data));
}

bool st_read_plain_mutex(struct st_wait_query *query, struct st_rust_value mutex, bool is_locked)
{
    query->named = mutex.type;
    query->wait =
        (struct st_wait){.kind = ST_WAIT_LOCK, .addr = mutex.addr, .permits = {1, 0, !is_locked}};
    query->demand = (struct st_demand){st_lock_key(mutex), mutex, .wanted = 1, .total = 1,
                                       .is_taken = is_locked};
    return true;
}
