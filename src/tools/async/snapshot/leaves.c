/*
 * What each hand-written future waits for.
 *
 * A future that a crate's file knows says so itself. Any other waits for those sockets, channels
 * and streams in it that have a waker of its task.
 */
#include "base/scan.h"
#include "rust/names.h"
#include "tools/async/snapshot/state.h"

#define MOST_STEPS 512  /* in one future */
#define MOST_ITEMS 16   /* of a collection in it */
#define MOST_SOURCES 4  /* that are named for it */
#define LONGEST_NAME 40 /* of a type with all its arguments */
#define LARGEST_CELL 16 /* what a StaticCell or the like adds to a value */

enum {
    UNKNOWN_LEAF = 1,
    SOME_LOCK /* that of a crate that we know by its names alone */
};

struct st_leaf_search {
    struct st_snapshot *snapshot;
    struct st_wait_query query;
    struct st_map leaves; /* by type: its row, or one of the two above */
    st_rust_values stack;
    st_rust_values shared; /* behind references, for later */
};

static struct st_slice full_name(struct st_rust_type *type)
{
    return st_slice_of(st_rust_full_name(type));
}

bool st_same_crate(struct st_rust_type *a, struct st_rust_type *b)
{
    struct st_slice left = full_name(a);
    struct st_slice right = full_name(b);
    return st_slice_equal(st_scan_until(&left, ':'), st_scan_until(&right, ':'));
}

struct st_rust_value st_lock_behind(struct st_snapshot *self, struct st_rust_value value)
{
    self->parts.count = 0;
    st_vec_add(&self->parts, value);
    for (size_t i = 0; i < st_min(self->parts.count, MOST_STEPS); i++) {
        struct st_rust_value part = self->parts.items[i];
        struct st_rust_type *target = part.type->target;
        if (!target) {
            st_snapshot_parts(self, part, ST_REACHES_LOCK);
        } else if (st_rust_is_lock(target) && st_same_crate(target, value.type)) {
            self->parts.count = 0;
            st_snapshot_parts(self, part, ST_REACHES_ALL);
            return self->parts.count == 1 ? self->parts.items[0] : (struct st_rust_value){0};
        }
    }
    return (struct st_rust_value){0};
}

/* A name that is too long loses its innermost arguments. */
static void shorten(struct st_buffer *name)
{
    for (unsigned deepest = 2; name->bytes.count > LONGEST_NAME && deepest > 0; deepest--) {
        size_t kept = 0;
        unsigned depth = 0;
        for (size_t i = 0; i < name->bytes.count; i++) {
            char character = name->bytes.items[i];
            depth += character == '<';
            name->bytes.items[kept] = character;
            kept += depth < deepest;
            depth -= character == '>' && depth > 0;
        }
        name->bytes.count = kept;
    }
}

/* "Mutex<u8>", or with a flavor "mpsc<u8>". A type always has the same flavor. */
static const char *name_of(struct st_snapshot *self, struct st_rust_type *type, const char *flavor)
{
    const char *name = st_map_get_pointer(&self->wait_names, (uintptr_t)type);
    if (name) {
        return name;
    }
    struct st_rust_type *argument = flavor ? st_rust_type_argument(type, 0) : NULL;
    st_put(&self->text, flavor ?: "");
    st_put(&self->text, argument ? "<" : "");
    st_rust_put_short(&self->text, !flavor    ? type->name
                                   : argument ? argument->name
                                              : (struct st_slice){0});
    st_put(&self->text, argument ? ">" : "");
    shorten(&self->text);
    name = st_snapshot_text(self);
    st_must(st_map_put(&self->wait_names, (uintptr_t)type, (uintptr_t)name));
    return name;
}

static bool is_all_of(const struct st_rust_type *variable, struct st_rust_value value)
{
    return st_rust_is_lock(variable) || variable->size <= value.type->size + LARGEST_CELL;
}

/* The name of the static that a value is, perhaps in a cell; or an empty one. */
static const char *find_static(struct st_snapshot *self, const struct st_rust_module *module,
                               struct st_rust_value value)
{
    ST_VEC_EACH (variable, &module->index->statics) {
        uint64_t offset = value.addr - module->bias - variable->key;
        struct st_die die;
        if (offset <= LARGEST_CELL + value.type->size) {
            const struct st_rust_type *type = st_rust_static_type(module->index, variable->die);
            if (offset < type->size && is_all_of(type, value) &&
                st_rust_die(module->index, variable->die, &die)) {
                return st_arena_string(&self->tree->arena, st_die_name(&die));
            }
        }
    }
    return "";
}

static void name_static(struct st_snapshot *self, struct st_wait *wait, struct st_rust_value value)
{
    const struct st_rust_module *module =
        value.type ? st_module_holding(&self->reader.target, value.addr) : NULL;
    if (!module) {
        return;
    }
    const char *name = st_map_get_pointer(&self->static_names, st_value_key(value));
    if (!name) {
        name = find_static(self, module, value);
        st_must(st_map_put(&self->static_names, st_value_key(value), (uintptr_t)name));
    }
    wait->is_static = name[0] != '\0';
    wait->name = wait->is_static ? name : wait->name;
}

void st_name_wait(struct st_snapshot *self, struct st_wait *wait, struct st_rust_value lock)
{
    wait->name = name_of(self, lock.type, NULL);
    wait->addr = lock.addr;
    name_static(self, wait, lock);
}

static void describe_task(struct st_leaf_search *self)
{
    struct st_snapshot *snapshot = self->snapshot;
    struct st_wait *wait = &self->query.wait;
    uint32_t node = st_node_of_task(snapshot, wait->addr);
    const struct st_task_layout *layout = node == ST_NONE
                                              ? st_task_layout_at(&snapshot->reader, wait->addr)
                                              : st_root_above(snapshot, node)->layout;
    wait->task.id = layout ? st_read_field(&snapshot->reader, wait->addr, layout->id) : 0;
    if (layout && layout->runs_on == ST_RUNS_JOB) {
        wait->kind = ST_WAIT_JOB;
        node = wait->status == ST_WAIT_READY ? ST_NONE : st_bind_job(snapshot, layout, wait->addr);
    }
    if (node == ST_NONE) {
        return;
    }

    if (wait->kind == ST_WAIT_JOB) {
        uint32_t thread = st_root_above(snapshot, node)->thread;
        uint32_t leaf = snapshot->stacks[thread].leaf;
        wait->name = st_future_name(snapshot, leaf == ST_NONE ? node : leaf);
        wait->task.place = st_thread_name(snapshot, thread);
    } else {
        wait->name = st_rust_type_label(snapshot->nodes.items[node].value.type);
    }
    self->query.demand = (struct st_demand){st_resource_key(wait->addr, ST_SIDE_RECEIVE),
                                            .wanted = 1, .total = 1, .is_taken = true};
    st_vec_add(&self->query.members, wait->addr);
}

static void add_demand(struct st_leaf_search *self, uint32_t node, struct st_wait *wait)
{
    struct st_snapshot *snapshot = self->snapshot;
    const struct st_wait_query *query = &self->query;

    /* Bodies have too many types to list, and a cycle through one is only called likely. */
    bool is_exact = query->is_exact ||
                    (wait->kind == ST_WAIT_HTTP2 && snapshot->nodes.items[node].child_count == 0);
    struct st_node_demand demand = {query->demand,
                                    wait,
                                    node,
                                    (uint32_t)snapshot->awaited_tasks.count,
                                    (uint32_t)query->members.count,
                                    is_exact};
    st_must(st_vec_append(&snapshot->awaited_tasks, query->members.items, query->members.count));
    st_vec_add(&snapshot->demands, demand);
}

/* A socket has a waker for each direction, but tokio's futures that read or write use only one. */
static void narrow_socket(struct st_wait *wait, struct st_rust_type *future)
{
    bool only_reads = st_slice_starts(full_name(future), "tokio::io::util::read");
    bool only_writes = st_slice_starts(full_name(future), "tokio::io::util::write");
    wait->direction = only_reads ? ST_TO_RECEIVE : ST_TO_SEND;
    wait->socket.also_reads = !only_reads && !only_writes;
}

static void add_reading(struct st_snapshot *snapshot, struct st_wait *writing)
{
    struct st_wait *reading =
        st_must(st_arena_copy(&snapshot->tree->arena, writing, sizeof *reading));
    reading->direction = ST_TO_RECEIVE;
    reading->socket.also_reads = false;
    writing->next = reading;
}

static bool is_two_way(const struct st_wait *wait)
{
    return wait->kind == ST_WAIT_SOCKET && wait->socket.also_reads;
}

/* A node's waits are in the order of their kinds, so a socket is the first. */
static void keep(struct st_leaf_search *self, uint32_t node)
{
    struct st_snapshot *snapshot = self->snapshot;
    struct st_wait_query *query = &self->query;
    if (query->wait.kind == ST_WAIT_TASK) {
        describe_task(self);
    }
    if (is_two_way(&query->wait)) {
        narrow_socket(&query->wait, snapshot->nodes.items[node].value.type);
    }
    if (query->named) {
        query->wait.name = name_of(snapshot, query->named, query->flavor);
    }
    snapshot->has_dead_end |= query->wait.kind == ST_WAIT_NOTHING && query->wait.name;
    name_static(snapshot, &query->wait, query->demand.value);

    struct st_wait *wait =
        st_must(st_arena_copy(&snapshot->tree->arena, &query->wait, sizeof *wait));
    struct st_wait **link = &snapshot->waits.items[node];
    while (*link && (*link)->kind <= wait->kind) {
        link = &(*link)->next;
    }
    wait->next = *link;
    *link = wait;
    if (is_two_way(wait)) {
        add_reading(snapshot, wait);
    }

    bool is_open = wait->status == ST_WAIT_WAITING || query->demand.granted > 0;
    if (query->demand.key && is_open) {
        add_demand(self, node, wait);
    }
}

static bool read_with(struct st_leaf_search *self, st_wait_reader *read, struct st_rust_value value)
{
    struct st_wait_query *query = &self->query;
    query->value = value;
    query->wait = (struct st_wait){0};
    query->demand = (struct st_demand){0};
    query->flavor = NULL;
    query->named = NULL;
    query->members.count = 0;
    query->paths->fault = ST_FAULT_NONE;
    return read(query) && !query->paths->fault;
}

/* Reads the sources among the values on the stack and in what they own. It counts those found. */
static size_t search_owned(struct st_leaf_search *self, uint32_t index, size_t *steps_left)
{
    struct st_snapshot *snapshot = self->snapshot;
    size_t found = 0;
    for (; self->stack.count > 0 && *steps_left > 0 && found < MOST_SOURCES; --*steps_left) {
        struct st_rust_value value = self->stack.items[--self->stack.count];
        const struct st_known_type *known = value.type->known;
        if (!(value.how & ST_VIA_OPEN) && st_node_of(snapshot, value) != ST_NONE) {
            continue;
        }
        if (known && known->read_wait && read_with(self, known->read_wait, value)) {
            keep(self, index);
            found++;
        } else if (!known || known->has_sources) {
            bool is_shared =
                value.type->access == ST_RUST_SHARED || value.type->role == ST_RUST_COUNTED;
            st_value_parts(&snapshot->reader, value,
                           &(struct st_parts_request){ST_REACHES_SOURCE, MOST_ITEMS,
                                                      is_shared ? &self->shared : &self->stack});
        }
    }
    return found;
}

/* What a future shares with others counts only if it has nothing else to wait for. */
static void search_sources(struct st_leaf_search *self, uint32_t index)
{
    const struct st_snapshot_node *node = &self->snapshot->nodes.items[index];
    size_t steps_left = MOST_STEPS;
    self->stack.count = self->shared.count = 0;
    st_vec_add(&self->stack,
               (struct st_rust_value){node->value.type, node->value.addr, ST_VIA_OPEN});
    while (search_owned(self, index, &steps_left) == 0 && node->child_count == 0 &&
           self->shared.count > 0 && steps_left > 0) {
        st_must(st_vec_append(&self->stack, self->shared.items, self->shared.count));
        self->shared.count = 0;
    }

    /* What it merely has in it may well be in any state. */
    if (!self->query.is_exact) {
        self->snapshot->paths.fault = ST_FAULT_NONE;
    }
}

static bool read_some_lock(struct st_leaf_search *self, struct st_rust_value waiter)
{
    struct st_rust_value lock = st_lock_behind(self->snapshot, waiter);
    struct st_wait_query *query = &self->query;
    query->flavor = NULL;
    query->named = lock.type;
    query->members.count = 0;
    query->wait =
        (struct st_wait){ST_WAIT_LOCK, .addr = lock.addr, .permits = {1, 0, ST_UNKNOWN_COUNT}};
    query->demand = (struct st_demand){st_lock_key(lock), lock, 1, .total = ST_UNKNOWN_COUNT};
    return lock.type != NULL;
}

static uint64_t row_of(struct st_leaf_search *self, struct st_rust_type *type)
{
    uint64_t row = st_map_get(&self->leaves, (uintptr_t)type);
    if (!row) {
        struct st_slice name = st_rust_base_name(type->name);
        bool may_lock = (type->reach & ST_REACHES_LOCK) &&
                        (st_rust_mentions(name, "Lock") || st_rust_mentions(name, "Acquire"));
        row = (uintptr_t)st_known_leaf_of(type) ?: may_lock ? SOME_LOCK : UNKNOWN_LEAF;
        st_must(st_map_put(&self->leaves, (uintptr_t)type, row));
    }
    return row;
}

static void begin_query(struct st_leaf_search *self, uint32_t index, bool is_exact)
{
    const struct st_snapshot_node *nodes = self->snapshot->nodes.items;
    uint32_t at = index;
    for (size_t i = 0; i < ST_MOST_ABOVE; i++) {
        at = at == ST_NONE ? ST_NONE : nodes[at].parent;
        bool is_read = at != ST_NONE && nodes[at].value.addr && nodes[at].frame == ST_NONE;
        self->query.above[i] = is_read ? nodes[at].value : (struct st_rust_value){0};
    }
    self->query.is_exact = is_exact;
    self->snapshot->paths.fault = ST_FAULT_NONE;
}

static void read_node(struct st_leaf_search *self, uint32_t index)
{
    struct st_snapshot *snapshot = self->snapshot;
    struct st_snapshot_node *node = &snapshot->nodes.items[index];
    uint64_t row = row_of(self, node->value.type);
    const struct st_known_leaf *known =
        row > SOME_LOCK ? (const struct st_known_leaf *)(uintptr_t)row : NULL;
    if (row == UNKNOWN_LEAF && !(node->value.type->reach & ST_REACHES_SOURCE)) {
        return;
    }

    begin_query(self, index, known && (known->read || node->child_count == 0));
    if (known && known->read) {
        bool is_read = read_with(self, known->read, node->value);
        if (is_read && self->query.wait.status == ST_WAIT_UNPOLLED) {
            node->state = ST_STATE_UNRESUMED;
        } else if (is_read) {
            keep(self, index);
        }
    } else if (row == SOME_LOCK && node->child_count == 0 && read_some_lock(self, node->value)) {
        self->query.is_exact = true;
        keep(self, index);
    } else {
        search_sources(self, index);
    }

    if (snapshot->paths.fault) {
        node->fault = (uint8_t)snapshot->paths.fault;
        node->state = ST_STATE_CORRUPT;
    }
}

/* Its system call has the futex's address as its first argument. */
static void read_blocked_thread(struct st_leaf_search *self, uint32_t thread)
{
    struct st_snapshot *snapshot = self->snapshot;
    struct st_async_stack *stack = &snapshot->stacks[thread];
    const struct st_arch *arch = snapshot->input->unwind.arch;
    const struct st_registers *registers = &snapshot->input->threads[thread].registers;
    if (!stack->lock_call || stack->leaf == ST_NONE || !arch || !arch->convention ||
        snapshot->nodes.items[stack->leaf].value.type) {
        return;
    }
    struct st_wait_query *query = &self->query;
    query->flavor = NULL;
    query->named = NULL;
    query->members.count = 0;
    query->is_exact = !(stack->activity & ST_GIVES_UP);
    if (stack->lock_call->read_lock(query, registers->values[arch->convention->arguments[0]])) {
        stack->lock_key = query->is_exact ? query->demand.key : 0;
        keep(self, stack->leaf);
        st_bind_local_tasks(snapshot, thread);
    }
}

/* It makes room for the waits of all nodes so far. */
static struct st_leaf_search *search_of(struct st_snapshot *snapshot)
{
    if (!snapshot->leaves) {
        snapshot->leaves = st_xnew(struct st_leaf_search);
        *snapshot->leaves =
            (struct st_leaf_search){snapshot, {&snapshot->paths, snapshot->input->now_ns}};
    }
    while (snapshot->waits.count < snapshot->nodes.count) {
        st_vec_add(&snapshot->waits, NULL);
    }
    return snapshot->leaves;
}

void st_leaf_search_free(struct st_leaf_search *search)
{
    if (search) {
        st_vec_free(&search->query.members);
        st_vec_free(&search->stack);
        st_vec_free(&search->shared);
        st_map_free(&search->leaves);
        free(search);
    }
}

static bool is_unread(const struct st_snapshot_node *node)
{
    return node->state == ST_STATE_PENDING && node->value.addr && !node->fault &&
           !node->is_reference && !node->has_read_wait;
}

/* A handle must wait until its task has a node. */
void st_read_task_waits(struct st_snapshot *snapshot, uint32_t first, uint64_t header)
{
    struct st_leaf_search *self = search_of(snapshot);
    self->query.task = header;
    for (uint32_t i = first; i < snapshot->nodes.count; i++) {
        struct st_snapshot_node *node = &snapshot->nodes.items[i];
        if (is_unread(node) && node->value.type->role != ST_RUST_TASK_HANDLE) {
            node->has_read_wait = true;
            read_node(self, i);
        }
    }
}

void st_read_waits(struct st_snapshot *snapshot)
{
    struct st_leaf_search *self = search_of(snapshot);
    for (uint32_t i = 0; i < snapshot->nodes.count && st_snapshot_step(snapshot); i++) {
        if (is_unread(&snapshot->nodes.items[i])) {
            self->query.task = st_root_above(snapshot, i)->header;
            read_node(self, i);
        }
    }
    for (uint32_t i = 0; i < snapshot->input->thread_count; i++) {
        read_blocked_thread(self, i);
    }
}
