/*
 * Who holds a lock that a future waits for, from types alone.
 *
 * A guard in a coroutine's locals points at the lock that it holds, and a leaf future points at
 * the one that it waits for. A guard that was dropped early may stay among the locals, so a
 * deadlock is declared only where each lock has one claimant.
 */
#include "async/rust/names.h"
#include "async/snapshot/walker.h"

#define MOST_LOCK_LAYERS 8
#define MOST_STEPS 256    /* in one value */
#define MOST_DEADLOCKS 16 /* that are explained */
#define LONGEST_CYCLE 16  /* that is spelled out */

struct lock {
    struct st_rust_value value; /* as its guard has it */
    uint32_t holder;            /* the first node that claims it */
    uint32_t holder_count;
    uint32_t waiter_count;
    struct st_slice guard;
    uint32_t blocked_at; /* the lock that the holder cannot go on without, or ST_NONE */
    uint32_t visit;
};

struct study {
    struct st_walker *walker;
    ST_VEC(struct lock) locks;
    struct st_map by_addr; /* the index in `locks`, plus one */
    struct st_map blocked; /* a node to the lock that alone it waits for, plus one */
};

/* A lock may be built on another, such as a semaphore, and its waiters then point at that. */
static uint64_t innermost_addr(struct st_rust_value lock)
{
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
    return lock.addr;
}

/* The first part of a value that has this reach and passes the test. Its type is NULL if none does.
 */
static struct st_rust_value find_part(struct st_walker *self, struct st_rust_value value,
                                      uint8_t reach, bool (*is_wanted)(const struct st_rust_type *))
{
    self->parts.count = 0;
    if (value.type->reach & reach) {
        st_walker_push(self, parts, value);
    }
    for (size_t i = 0; i < st_min(self->parts.count, MOST_STEPS); i++) {
        value = self->parts.items[i];
        if (is_wanted(value.type)) {
            return value;
        }
        if (!value.type->target || value.type->kind == ST_RUST_ARRAY) {
            st_value_parts(&self->reader, value,
                           &(struct st_parts_request){reach, MOST_STEPS, &self->parts});
        }
    }
    return (struct st_rust_value){0};
}

static bool points_at_lock(const struct st_rust_type *type)
{
    return (type->kind == ST_RUST_POINTER || type->role == ST_RUST_COUNTED) && type->target &&
           st_rust_is_lock(type->target);
}

static struct st_rust_value lock_of(struct st_walker *self, struct st_rust_value value)
{
    struct st_rust_value pointer = find_part(self, value, ST_REACHES_LOCK, points_at_lock);
    self->parts.count = 0;
    if (pointer.type) {
        st_walker_parts(self, pointer, ST_REACHES_ALL);
    }
    return self->parts.count == 1 ? self->parts.items[0] : (struct st_rust_value){0};
}

static void claim(struct study *study, uint32_t node, struct st_slice name,
                  struct st_rust_value local)
{
    struct st_walker *self = study->walker;
    struct st_rust_value guard = find_part(self, local, ST_REACHES_GUARD, st_rust_is_guard);
    struct st_rust_value lock = guard.type ? lock_of(self, guard) : guard;
    if (!lock.type) {
        return;
    }

    uint64_t addr = innermost_addr(lock);
    uint64_t known = st_map_get(&study->by_addr, addr);
    if (known) {
        struct lock *claimed = &study->locks.items[known - 1];
        claimed->holder_count += claimed->holder != node;
        return;
    }

    /* The guard of tokio's RwLock points at a bare semaphore, so it is the guard that has a name.
     */
    lock.type = memchr(lock.type->name.text, '<', lock.type->name.length) ? lock.type : guard.type;
    struct lock added = {lock, node, 1, .guard = name, .blocked_at = ST_NONE};
    self->out_of_memory |= !st_vec_push(&study->locks, added) ||
                           !st_map_put(&study->by_addr, addr, study->locks.count);
}

static void find_guards(struct study *study, uint32_t index)
{
    struct st_walker *self = study->walker;
    const struct st_walk_node *node = &self->nodes.items[index];
    if (node->frame != ST_NONE) {
        const struct st_async_frame *frame = &self->frames.items[node->frame];
        for (uint32_t i = 0; i < frame->variable_count; i++) {
            const struct st_frame_variable *local =
                &self->variables.items[frame->first_variable + i];
            if (!st_slice_starts(local->name, "__")) {
                claim(study, index, local->name, local->value);
            }
        }
        return;
    }

    const struct st_rust_variant *variant = node->variant;
    for (size_t i = 0; variant && i < variant->members.count; i++) {
        const struct st_rust_member *member = &variant->members.items[i];
        if ((member->type->reach & ST_REACHES_GUARD) && !member->is_moved &&
            member != variant->awaitee && !member->type->is_future) {
            claim(study, index, member->name,
                  (struct st_rust_value){member->type, node->value.addr + member->offset});
        }
    }
}

static void put_lock(struct st_buffer *out, const struct lock *lock)
{
    st_rust_put_short(out, lock->value.type->name);
    st_put(out, " at ");
    st_put_address(out, lock->value.addr);
}

static void put_holder(struct st_walker *self, const struct lock *lock)
{
    const struct st_walk_node *node = &self->nodes.items[lock->holder];
    const char *name = node->value.type ? st_rust_type_label(node->value.type)
                                        : self->frames.items[node->frame].name;
    st_put(&self->text, name ?: "?");
}

static void put_guard(struct st_buffer *out, const struct lock *lock)
{
    if (!st_slice_starts(lock->guard, "__")) {
        st_put_format(out, " as `%.*s`", (int)lock->guard.length, lock->guard.text);
    }
}

static void note_waiter(struct study *study, uint32_t index)
{
    struct st_walker *self = study->walker;
    struct st_walk_node *node = &self->nodes.items[index];
    struct st_rust_value wanted = lock_of(self, node->value);
    uint64_t known = wanted.type ? st_map_get(&study->by_addr, innermost_addr(wanted)) : 0;
    if (!known) {
        return;
    }

    struct lock *lock = &study->locks.items[known - 1];
    lock->waiter_count++;
    st_put(&self->text, "waits for ");
    put_lock(&self->text, lock);
    st_put(&self->text, ", held by ");
    put_holder(self, lock);
    if (lock->holder_count > 1) {
        st_put_format(&self->text, " or %u more", lock->holder_count - 1);
    }
    node->note = st_walker_text(self);

    /* What awaits several futures may go on by another. */
    for (uint32_t at = node->parent; at != ST_NONE && self->nodes.items[at].child_count == 1;
         at = self->nodes.items[at].parent) {
        self->out_of_memory |= !st_map_put(&study->blocked, at, known);
    }
}

static void note_holder(struct study *study, struct lock *lock)
{
    struct st_walker *self = study->walker;
    struct st_walk_node *node = &self->nodes.items[lock->holder];
    if (lock->waiter_count == 0 || lock->holder_count > 1) {
        return;
    }
    lock->blocked_at = (uint32_t)st_map_get(&study->blocked, lock->holder) - 1;
    st_put_format(&self->text, "%s%sholds ", node->note ?: "", node->note ? "; " : "");
    put_lock(&self->text, lock);
    put_guard(&self->text, lock);
    node->note = st_walker_text(self);
}

static void explain_cycle(struct study *study, const struct lock *first)
{
    struct st_walker *self = study->walker;
    const struct lock *lock = first;
    st_put(&self->text, "Deadlock: ");
    for (int count = 1;; count++) {
        const struct lock *next = &study->locks.items[lock->blocked_at];
        put_holder(self, lock);
        st_put(&self->text, " holds ");
        st_rust_put_short(&self->text, lock->value.type->name);
        put_guard(&self->text, lock);
        st_put(&self->text, " and waits for ");
        st_rust_put_short(&self->text,
                          next == lock ? st_slice_of("it again") : next->value.type->name);
        if (next == first || count == LONGEST_CYCLE) {
            st_put(&self->text, next == first ? "." : "; and so on.");
            break;
        }
        st_put(&self->text, "; ");
        lock = next;
    }
    const char *finding = st_walker_text(self);
    self->out_of_memory |= !finding || !st_vec_push(&self->tree->findings, finding);
}

/* Each lock leads to at most one other, so a walk that meets its own trail has found a cycle. */
static void find_cycles(struct study *study)
{
    size_t found = 0;
    for (uint32_t start = 0; start < study->locks.count && found < MOST_DEADLOCKS; start++) {
        uint32_t at = start;
        while (at != ST_NONE && !study->locks.items[at].visit) {
            study->locks.items[at].visit = start + 1;
            at = study->locks.items[at].blocked_at;
        }
        if (at != ST_NONE && study->locks.items[at].visit == start + 1) {
            explain_cycle(study, &study->locks.items[at]);
            found++;
        }
    }
}

void st_explain_locks(struct st_walker *self)
{
    struct study study = {self};
    for (uint32_t i = 0; i < self->nodes.count; i++) {
        find_guards(&study, i);
    }
    for (uint32_t i = 0; study.locks.count > 0 && i < self->nodes.count; i++) {
        const struct st_walk_node *node = &self->nodes.items[i];
        if (node->state == ST_STATE_PENDING && node->child_count == 0 && !node->fault) {
            note_waiter(&study, i);
        }
    }
    ST_VEC_EACH (lock, &study.locks) {
        note_holder(&study, lock);
    }
    find_cycles(&study);
    st_vec_free(&study.locks);
    st_map_free(&study.by_addr);
    st_map_free(&study.blocked);
}
