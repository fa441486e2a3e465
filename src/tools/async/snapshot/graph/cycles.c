/* The sentence on each cycle of the graph. */
#include <inttypes.h>

#include "tools/async/snapshot/graph/graph.h"

#define MOST_CYCLES 16   /* that are explained */
#define LONGEST_CYCLE 16 /* that is spelled out */

struct cycle_sentence {
    struct st_wait_graph *graph;
    struct st_buffer steps;
    struct st_buffer step; /* the one that is being written */
    size_t step_count;
    unsigned kinds; /* a bit for that of each resource */
    bool is_sure;
    bool has_kept;
};

static bool is_in_cycle(const struct st_holder *holder)
{
    return holder->is_stuck && (holder->kind == ST_HOLDER_CLAIM ||
                                holder->kind == ST_HOLDER_GRANT || holder->kind == ST_HOLDER_TASK);
}

/* The resource that a holder of this one is stuck at, if possible another; or ST_NONE. */
static uint32_t next_resource(const struct st_wait_graph *self, uint32_t index)
{
    const struct st_resource *resource = &self->resources.items[index];
    uint32_t next = ST_NONE;
    ST_EACH_HOLDER (holder, self, resource) {
        if (resource->blocks_writers && is_in_cycle(holder) && (next == ST_NONE || next == index)) {
            next = self->stuck_at[holder->node];
        }
    }
    return next;
}

static void put_held(struct st_buffer *out, const struct st_resource *resource,
                     const struct st_holder *holder)
{
    const struct st_wait *wait = resource->wait;
    bool is_granted = holder->kind == ST_HOLDER_GRANT;
    bool is_end = !is_granted && (wait->kind == ST_WAIT_CHANNEL || wait->kind == ST_WAIT_ONESHOT);
    st_put(out, is_granted                    ? " has been granted "
                : resource->has_known_holders ? " holds "
                                              : " may hold ");
    if (is_end) {
        st_put(out, wait->direction == ST_TO_SEND ? "the receiver of "
                    : resource->total == 1        ? "the sender of "
                                                  : "a sender of ");
    } else if (wait->kind == ST_WAIT_HTTP2) {
        st_put(out, "unread HTTP/2 data");
    } else if (wait->kind != ST_WAIT_LOCK) {
        st_put(out, wait->kind == ST_WAIT_CHANNEL ? "a slot of " : "a permit of ");
    }
    if (wait->kind != ST_WAIT_HTTP2) {
        st_put_resource(out, resource);
    }
    st_put_holder_variable(out, holder);
}

static void put_awaited(struct st_buffer *out, const struct st_resource *resource, bool is_same)
{
    const struct st_wait *wait = resource->wait;
    const char *name = is_same ? "it" : wait->name ?: "it";
    if (wait->kind == ST_WAIT_CHANNEL && wait->direction == ST_TO_SEND) {
        st_put_format(out, "waits to send to %s", is_same ? "the same channel" : name);
        if (wait->channel.length == wait->channel.capacity) {
            st_put_format(out, ", which is full (%" PRIu64 " of %" PRIu64 ")", wait->channel.length,
                          wait->channel.capacity);
        }
    } else if (wait->kind == ST_WAIT_CHANNEL || wait->kind == ST_WAIT_ONESHOT) {
        st_put_format(out, "waits to receive from %s", name);
    } else if (wait->kind == ST_WAIT_SEMAPHORE) {
        st_put_format(out, "waits for %s%s", is_same ? "another" : "a permit of ",
                      is_same ? "" : name);
    } else if (wait->kind == ST_WAIT_HTTP2) {
        st_put_format(out, "waits for more on %s connection", is_same ? "the same" : "an HTTP/2");
    } else if (wait->kind == ST_WAIT_JOIN_SET) {
        st_put(out, "waits for a JoinSet");
    } else if (wait->kind == ST_WAIT_LOCK) {
        st_put_format(out, "waits for %s%s", name, is_same ? " again" : "");
    } else {
        st_put_format(out, "waits for the %s %s", wait->kind == ST_WAIT_JOB ? "job" : "task", name);
    }
}

/* "app::lookup blocks thread 7 (app) on " */
static void put_blocker(struct st_buffer *out, struct st_snapshot *snapshot, uint32_t node)
{
    uint32_t thread = snapshot->frames.items[snapshot->nodes.items[node].frame].thread;
    st_put_format(out, "%s blocks %s on ", st_future_name(snapshot, node),
                  st_thread_name(snapshot, thread));
}

static void put_step(struct cycle_sentence *self, const struct st_holder *holder)
{
    struct st_wait_graph *graph = self->graph;
    struct st_snapshot *snapshot = graph->snapshot;
    struct st_buffer *out = &self->step;
    const struct st_resource *resource = &graph->resources.items[holder->resource];
    st_put(out, st_holder_name(snapshot, holder));
    if (holder->kind == ST_HOLDER_IN_LINE) {
        st_put(out, " is first in line to write");
        return;
    }
    if (holder->kind != ST_HOLDER_TASK) {
        put_held(out, resource, holder);
    }

    if (graph->stuck_at[holder->node] == ST_NONE) {
        return;
    }
    const struct st_resource *next = &graph->resources.items[graph->stuck_at[holder->node]];
    const struct st_snapshot_root *root = st_root_above(snapshot, holder->node);
    bool is_running = snapshot->nodes.items[holder->node].state == ST_STATE_RUNNING;
    uint32_t gate = st_gate_of(snapshot, root);
    if (root->keeper) {
        self->has_kept = true;
        st_put_format(out, " but is not polled, since %s keeps it and ",
                      st_future_name(snapshot, st_keeper_of(root)));
        if (next == resource && next->wait->kind == ST_WAIT_LOCK) {
            st_put(out, "waits for the same lock");
        } else {
            put_awaited(out, next, next == resource);
        }
    } else if (gate != ST_NONE && !is_running) {
        st_put(out, holder->kind == ST_HOLDER_TASK ? "" : " across an await, and");
        st_put(out, " cannot be polled while ");
        put_blocker(out, snapshot, gate);
        st_put(out, next == resource ? "it" : next->wait->name);
    } else {
        st_put(out, holder->kind == ST_HOLDER_TASK ? " " : " and ");
        put_awaited(out, next, next == resource);
    }
}

static bool has_waiting_reader(const struct st_wait_graph *self, const struct st_resource *lock)
{
    for (uint32_t i = lock->first_waiter; i != ST_NONE; i = self->waiters.items[i].next) {
        if (self->waiters.items[i].wanted < lock->total) {
            return lock->wait->kind == ST_WAIT_LOCK;
        }
    }
    return false;
}

struct cycle_step {
    const char *text;
    size_t count;
};

/* Holders of whom the same is said, as the requests of a pool, get one step together. */
static void put_steps(struct cycle_sentence *self, const struct st_resource *resource)
{
    struct cycle_step steps[LONGEST_CYCLE];
    size_t count = 0;
    bool bars_readers = has_waiting_reader(self->graph, resource);
    ST_EACH_HOLDER (holder, self->graph, resource) {
        bool is_writer = holder->is_stuck && holder->kind == ST_HOLDER_IN_LINE && bars_readers;
        if ((!is_in_cycle(holder) && !is_writer) || st_is_repeated(self->graph, holder)) {
            continue;
        }
        st_buffer_clear(&self->step);
        put_step(self, holder);
        size_t at = 0;
        while (at < count && !st_slice_is(st_buffer_slice(&self->step), steps[at].text)) {
            at++;
        }
        if (at < count) {
            steps[at].count++;
        } else if (count < LONGEST_CYCLE) {
            steps[count++] = (struct cycle_step){
                st_async_tree_take(self->graph->snapshot->tree, &self->step), 1};
        }
    }

    for (size_t i = 0; i < count && self->step_count++ < LONGEST_CYCLE; i++) {
        st_put(&self->steps, self->step_count > 1 ? "; " : "");
        if (steps[i].count > 1) {
            st_put_format(&self->steps, "each of %zu × ", steps[i].count);
        }
        st_put(&self->steps, steps[i].text);
    }
}

static const char *title_of(const struct cycle_sentence *self, enum st_stuck_kind stuck_kind)
{
    if (stuck_kind == ST_FOR_GOOD) {
        return "Deadlock";
    }
    if (self->kinds & 1U << ST_WAIT_SEMAPHORE) {
        return "Pool exhausted";
    }
    return stuck_kind == ST_UNLESS_REFILLED    ? "Likely deadlock"
           : self->kinds == 1U << ST_WAIT_LOCK ? "Lock cycle"
                                               : "Wait cycle";
}

static void put_ending(const struct cycle_sentence *self, enum st_stuck_kind stuck_kind,
                       struct st_buffer *out)
{
    st_put(out, self->step_count > LONGEST_CYCLE ? "; and so on." : ".");
    st_put(out, self->has_kept ? " This is a futurelock." : "");
    st_put(out, self->is_sure ? "" : " Whoever the holders are, all who may be one are stuck.");
    if (self->kinds & 1U << ST_WAIT_HTTP2) {
        st_put(out, " The unread data has used up the connection's window.");
    }
    if (stuck_kind == ST_UNTIL_DROPPED) {
        st_put(out, " It lasts until a future above them, such as a connection, drops one.");
    } else if (stuck_kind == ST_UNLESS_REFILLED && self->kinds & 1U << ST_WAIT_SEMAPHORE) {
        st_put(out, " No permit is free, so it lasts unless some are added.");
    }
}

static void explain_cycle(struct st_wait_graph *graph, uint32_t first, const uint32_t *nexts,
                          enum st_stuck_kind stuck_kind)
{
    struct cycle_sentence self = {graph, .is_sure = true};
    uint32_t at = first;
    do {
        const struct st_resource *resource = &graph->resources.items[at];
        self.is_sure &= resource->has_known_holders || !resource->claim;
        self.kinds |= 1U << resource->wait->kind;
        if (self.step_count <= LONGEST_CYCLE) {
            put_steps(&self, resource);
        }
        at = nexts[at];
    } while (at != first);

    struct st_buffer *out = &graph->snapshot->text;
    st_put_format(out, "%s: %s", title_of(&self, stuck_kind),
                  st_must(st_buffer_string(&self.steps)));
    put_ending(&self, stuck_kind, out);
    st_add_finding(graph->snapshot);
    st_buffer_free(&self.steps);
    st_buffer_free(&self.step);
}

/* Each resource leads to at most one other, so a walk that meets its own trail has found a cycle.
 */
void st_explain_cycles(struct st_wait_graph *self, enum st_stuck_kind stuck_kind)
{
    uint32_t count = (uint32_t)self->resources.count;
    st_find_stuck(self, stuck_kind);
    ST_AUTO_FREE uint32_t *nexts = st_xnew_array(uint32_t, 2ULL * count);
    uint32_t *visits = nexts + count;
    size_t found = 0;
    for (uint32_t start = count; start-- > 0;) {
        uint32_t at = start;
        for (; at != ST_NONE && !visits[at]; at = nexts[at]) {
            visits[at] = start + 1;
            nexts[at] = next_resource(self, at);
        }
        if (at != ST_NONE && visits[at] == start + 1 && !self->resources.items[at].is_explained &&
            found++ < MOST_CYCLES) {
            explain_cycle(self, at, nexts, stuck_kind);
        }
    }
    if (found > MOST_CYCLES) {
        st_async_tree_add_finding(self->snapshot->tree, "%s: %zu more are not spelled out.",
                                  stuck_kind == ST_FOR_GOOD ? "Deadlock" : "Wait cycle",
                                  found - MOST_CYCLES);
    }

    ST_VEC_EACH (resource, &self->resources) {
        resource->is_explained |= resource->blocks_writers;
    }
    for (uint32_t i = 0; i < self->snapshot->input->thread_count; i++) {
        struct st_async_stack *stack = &self->snapshot->stacks[i];
        stack->is_deadlocked |= stack->lock_key && self->stuck_at[stack->leaf] != ST_NONE;
    }
}

void st_explain_held_across_await(struct st_wait_graph *self)
{
    struct st_snapshot *snapshot = self->snapshot;
    ST_VEC_EACH (resource, &self->resources) {
        if (!resource->is_blocking || !resource->has_known_holders || resource->is_explained) {
            continue;
        }
        ST_EACH_HOLDER (holder, self, resource) {
            if (holder->thread == ST_NONE && holder->node != ST_NONE &&
                snapshot->nodes.items[holder->node].state == ST_STATE_SUSPENDED) {
                ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
                st_put_format(&out, "Lock held across an await: %s is suspended and",
                              st_holder_name(snapshot, holder));
                put_held(&out, resource, holder);
                st_put(&out, ", while ");
                put_blocker(&out, snapshot, self->waiters.items[resource->first_waiter].node);
                st_async_tree_add_finding(snapshot->tree, "%sit.", st_must(st_buffer_string(&out)));
                break;
            }
        }
    }
}
