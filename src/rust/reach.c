/* What each type may lead to. Types form cycles, so it spreads along the edges until it settles. */
#include "rust/names.h"
#include "rust/runtimes/crate.h"

#define BY_OWNER (ST_REACHES_AWAITED | ST_REACHES_ROOT | ST_REACHES_SOURCE | ST_REACHES_CLAIM)
#define BY_SHARING (BY_OWNER & ~ST_REACHES_AWAITED)
#define IN_PLACE (BY_OWNER | ST_REACHES_LOCK)

struct type_edge {
    struct st_rust_type *whole;
    struct st_rust_type *part;
    uint8_t passes;
};

struct type_graph {
    st_rust_types waiting;
    ST_VEC(struct type_edge) edges;
};

/*
 * The traits of the standard library, such as Error and Fn, are everywhere and lead nowhere. Any
 * other may have Future as a supertrait, which the debug data does not tell.
 */
static uint8_t reach_of_trait(struct st_slice name)
{
    name = st_rust_base_name(name);
    bool is_standard = st_rust_mentions(name, "dyn core::") || st_rust_mentions(name, "dyn std::");
    return st_rust_mentions(name, "dyn ") && (!is_standard || st_rust_mentions(name, "Future"))
               ? BY_OWNER
               : 0;
}

static uint8_t own_reach(const struct st_rust_type *type)
{
    uint8_t reach = ST_REACHES_ALL | (type->known ? type->known->reach : 0);
    reach |= type->is_future ? ST_REACHES_AWAITED | ST_REACHES_ROOT : 0;
    reach |= type->role == ST_RUST_WAKER ? ST_REACHES_ROOT : 0;
    reach |= st_rust_is_guard(type) ? ST_REACHES_GUARD : 0;
    reach |= type->size == 0 && type->path == 0 ? reach_of_trait(type->name) : 0;
    if (type->target && (type->kind == ST_RUST_POINTER || type->role == ST_RUST_COUNTED)) {
        reach |= st_rust_is_lock(type->target) ? ST_REACHES_LOCK : 0;
        reach |= type->target->role == ST_RUST_TASK_HEADER ? ST_REACHES_ROOT : 0;
    }
    return reach;
}

/* What a type gets from its target. */
static uint8_t passed_by_target(const struct st_rust_type *type)
{
    if (type->kind == ST_RUST_ARRAY) {
        return IN_PLACE;
    }
    if (type->kind != ST_RUST_STRUCT) {
        static const uint8_t by_access[] = {
            [ST_RUST_RAW] = ST_REACHES_CLAIM,
            [ST_RUST_SHARED] = BY_SHARING,
            [ST_RUST_UNIQUE] = BY_OWNER,
            [ST_RUST_BOXED] = BY_OWNER,
        };
        return by_access[type->access];
    }
    bool is_shared = type->role == ST_RUST_COUNTED || type->role == ST_RUST_ONCE;
    return is_shared ? BY_SHARING : BY_OWNER;
}

/* Each socket and timer has a handle of its runtime, whose own channels are of no interest. */
static uint8_t passed_by_members(struct st_rust_type *type)
{
    bool is_runtime = st_slice_is(type->name, "Handle") &&
                      st_slice_starts(st_slice_of(st_rust_full_name(type)), "tokio::runtime::");
    return is_runtime ? IN_PLACE & ~(ST_REACHES_SOURCE | ST_REACHES_END) : IN_PLACE;
}

/* Raw pointers matter only for guards, and a type of tokio or std with no arguments has none. */
static bool is_dead_end(const struct st_rust_type *type)
{
    return type->kind == ST_RUST_POINTER && type->access == ST_RUST_RAW &&
           !st_rust_mentions(type->name, "<") &&
           (st_rust_mentions(type->name, " tokio::") || st_rust_mentions(type->name, " std::"));
}

static void enqueue(struct type_graph *graph, struct st_rust_type *type)
{
    if (!type->reach) {
        type->known = st_known_type_of(type);
        type->reach = own_reach(st_rust_load(type));
        st_vec_add(&graph->waiting, type);
    }
}

static void add_edge(struct type_graph *graph, struct st_rust_type *whole,
                     struct st_rust_type *part, uint8_t passes)
{
    enqueue(graph, part);
    st_vec_add(&graph->edges, (struct type_edge){whole, part, passes});
}

static void add_members(struct type_graph *graph, struct st_rust_type *type,
                        const struct st_rust_members *members)
{
    uint8_t passes = passed_by_members(type);
    for (size_t i = 0; i < members->count; i++) {
        add_edge(graph, type, members->items[i].type, passes);
    }
}

struct st_rust_type *st_rust_classify(struct st_rust_type *type)
{
    if (type->reach) {
        return type;
    }

    struct type_graph graph = {0};
    enqueue(&graph, type);
    for (size_t next = 0; next < graph.waiting.count; next++) {
        struct st_rust_type *whole = graph.waiting.items[next];
        add_members(&graph, whole, &whole->members);
        for (size_t i = 0; i < whole->variant_count; i++) {
            add_members(&graph, whole, &whole->variants[i].members);
        }
        if (whole->target && !is_dead_end(whole)) {
            add_edge(&graph, whole, whole->target, passed_by_target(whole));
        }
    }

    /* Parts come after their wholes, so going backwards settles all but cycles in one round. */
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (size_t i = graph.edges.count; i-- > 0;) {
            const struct type_edge *edge = &graph.edges.items[i];
            uint8_t added = edge->part->reach & edge->passes & ~edge->whole->reach;
            edge->whole->reach |= added;
            has_changed |= added != 0;
        }
    }
    st_vec_free(&graph.waiting);
    st_vec_free(&graph.edges);
    return type;
}

typedef ST_VEC(struct st_rust_member) member_list;

/* False if the members are too many, as in a damaged type that contains itself. */
static bool gather(const struct st_rust_members *members, uint64_t offset, uint8_t reach,
                   unsigned *steps_left, member_list *out)
{
    for (size_t i = 0; i < members->count; i++) {
        struct st_rust_member member = members->items[i];
        const struct st_rust_type *type = member.type;
        if (member.is_moved || !(type->reach & reach)) {
            continue;
        }
        member.offset += offset;
        bool is_plain = type->kind == ST_RUST_STRUCT && !type->role && !type->is_future;
        if (--*steps_left == 0 ||
            (is_plain && !gather(&type->members, member.offset, reach, steps_left, out))) {
            return false;
        }
        if (!is_plain) {
            st_vec_add(out, member);
        }
    }
    return true;
}

const struct st_rust_members *st_rust_shortcut(struct st_rust_index *index,
                                               const struct st_rust_members *members, uint8_t reach)
{
    const struct st_rust_members **kept =
        &((struct st_rust_members *)members)->shortcuts[reach == ST_REACHES_ROOT];
    if (!*kept) {
        ST_AUTO_FREE member_list list = {0};
        unsigned steps_left = 1024;
        *kept = members;
        if (gather(members, 0, reach, &steps_left, &list)) {
            struct st_rust_members found = {.count = list.count};
            found.items = st_rust_keep_vec(index, &list);
            *kept = st_rust_keep(index, &found, sizeof found);
        }
    }
    return *kept;
}
