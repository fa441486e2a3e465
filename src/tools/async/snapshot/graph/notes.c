/* Who holds each resource, for those who wait for it; and what each holder holds. */
#include "rust/names.h"
#include "tools/async/snapshot/graph/graph.h"

#define LONGEST_NOTE 1024 /* a future may hold any number of locks */

void st_put_resource(struct st_buffer *out, const struct st_resource *resource)
{
    st_put(out, resource->wait->name ?: "it");
}

void st_put_holder_variable(struct st_buffer *out, const struct st_holder *holder)
{
    if (holder->name.length > 0 && !st_slice_starts(holder->name, "__")) {
        st_put_format(out, " as `%.*s`", (int)holder->name.length, holder->name.text);
    }
}

/* Or else the node is only what its thread is parked on. */
static bool is_of_node(const struct st_snapshot *snapshot, const struct st_holder *holder)
{
    return holder->node != ST_NONE &&
           (holder->thread == ST_NONE ||
            (holder->frame != ST_NONE &&
             snapshot->frames.items[holder->frame].node == holder->node));
}

/* NULL for no frame, and for the standard library's, such as those that start every thread. */
static const char *telling_name(struct st_snapshot *snapshot, uint32_t frame)
{
    if (frame == ST_NONE) {
        return NULL;
    }
    st_name_frames(snapshot, frame, frame + 1);
    struct st_slice name = st_slice_of(snapshot->frames.items[frame].name);
    st_scan_literal(&name, "<");
    bool is_standard = st_slice_starts(name, "std::") || st_slice_starts(name, "core::") ||
                       st_slice_starts(name, "alloc::");
    return is_standard ? NULL : snapshot->frames.items[frame].name;
}

/* It uses the snapshot's text. */
const char *st_holder_name(struct st_snapshot *snapshot, const struct st_holder *holder)
{
    if (is_of_node(snapshot, holder) && snapshot->nodes.items[holder->node].value.type) {
        return st_future_name(snapshot, holder->node);
    }
    if (holder->thread == ST_NONE && holder->node == ST_NONE) {
        return "shared data";
    }

    uint32_t frame =
        holder->thread == ST_NONE ? snapshot->nodes.items[holder->node].frame : holder->frame;
    uint32_t thread = frame == ST_NONE ? holder->thread : snapshot->frames.items[frame].thread;
    const char *name = telling_name(snapshot, frame);
    st_rust_put_plain(&snapshot->text, st_slice_of(name));
    st_put_format(&snapshot->text, "%s%s", name ? " on " : "", st_thread_name(snapshot, thread));
    return st_snapshot_text(snapshot);
}

static void add_name(struct st_wait_holders *holders, const char *name)
{
    for (uint32_t i = 0; i < holders->named_count; i++) {
        if (holders->named[i].name == name || strcmp(holders->named[i].name, name) == 0) {
            holders->named[i].count++;
            return;
        }
    }
    if (holders->named_count < ST_MOST_NAMED) {
        holders->named[holders->named_count++] = (struct st_wait_holder){name, 1};
    } else {
        holders->more_count++;
    }
}

/*
 * A channel's end lies in each frame that has passed it on, so a thread is named once. This maps
 * each to its holder, which has a telling name if any has.
 */
static void choose_for_threads(struct st_wait_graph *self, const struct st_resource *resource,
                               struct st_map *chosen)
{
    ST_EACH_HOLDER (holder, self, resource) {
        const struct st_holder *known = st_map_get_pointer(chosen, holder->thread);
        if (holder->kind == ST_HOLDER_CLAIM && holder->thread != ST_NONE &&
            !is_of_node(self->snapshot, holder) &&
            (!known || !telling_name(self->snapshot, known->frame))) {
            st_must(st_map_put(chosen, holder->thread, (uintptr_t)holder));
        }
    }
}

static const struct st_wait_holders *list_holders(struct st_wait_graph *self,
                                                  const struct st_resource *resource)
{
    struct st_wait_holders holders = {.is_certain = resource->has_known_holders &&
                                                    (resource->is_doubted || !resource->claim)};
    bool has_permits = resource->wait->kind != ST_WAIT_CHANNEL;
    ST_CLEANUP(st_map_free) struct st_map chosen = {0};
    if (!has_permits) {
        choose_for_threads(self, resource, &chosen);
    }
    ST_EACH_HOLDER (holder, self, resource) {
        const struct st_holder *for_thread =
            is_of_node(self->snapshot, holder) ? NULL : st_map_get_pointer(&chosen, holder->thread);
        if (holder->kind == ST_HOLDER_UNSEEN && (holder->thread == ST_NONE || !has_permits)) {
            holders.has_unseen = true;
        } else if (holder->kind != ST_HOLDER_IN_LINE && holder->kind != ST_HOLDER_OWNER &&
                   (for_thread ? for_thread == holder : !st_is_repeated(self, holder)) &&
                   (holder->kind != ST_HOLDER_GRANT || has_permits)) {
            add_name(&holders, st_holder_name(self->snapshot, holder));
        }
    }
    return holders.named_count == 0
               ? NULL
               : st_must(st_arena_copy(&self->snapshot->tree->arena, &holders, sizeof holders));
}

static void note_holders(struct st_wait_graph *self, const struct st_resource *resource)
{
    struct st_snapshot *snapshot = self->snapshot;
    ST_EACH_HOLDER (holder, self, resource) {
        if (holder->kind != ST_HOLDER_CLAIM || !is_of_node(snapshot, holder)) {
            continue;
        }
        struct st_snapshot_node *node = &snapshot->nodes.items[holder->node];
        if (node->note && strlen(node->note) > LONGEST_NOTE) {
            continue;
        }
        st_put_format(&snapshot->text, "%s%sholds %s", node->note ?: "", node->note ? "; " : "",
                      resource->wait->kind == ST_WAIT_SEMAPHORE ? "a permit of " : "");
        st_put_resource(&snapshot->text, resource);
        if (!resource->wait->is_static) {
            st_put(&snapshot->text, " at ");
            st_put_address(&snapshot->text, resource->wait->addr);
        }
        st_put_holder_variable(&snapshot->text, holder);
        node->note = st_snapshot_text(snapshot);
    }
}

void st_describe_holders(struct st_wait_graph *self, const struct st_resource *resource)
{
    const struct st_wait *first = resource->wait;
    if (first->kind == ST_WAIT_TASK || first->kind == ST_WAIT_JOB) {
        return;
    }
    const struct st_wait_holders *holders = list_holders(self, resource);
    const struct st_waiter *waiters = self->waiters.items;
    bool has_permits = first->kind == ST_WAIT_LOCK || first->kind == ST_WAIT_SEMAPHORE;
    uint32_t queued = 0;
    for (uint32_t i = resource->first_waiter; i != ST_NONE; i = waiters[i].next) {
        queued += waiters[i].granted < waiters[i].wanted;
    }

    for (uint32_t i = resource->first_waiter; i != ST_NONE; i = waiters[i].next) {
        struct st_wait *wait = waiters[i].wait;
        wait->holders = wait->status == ST_WAIT_WAITING ? holders : NULL;
        if (has_permits) {
            wait->name = first->name;
            wait->is_static = first->is_static;
            wait->addr = first->addr;
            wait->permits.queued = queued;
        }
    }
    if (has_permits && resource->has_known_holders) {
        note_holders(self, resource);
    }
}
