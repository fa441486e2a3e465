#include "tools/async/snapshot/graph/graph.h"

/* Looking for unseen claims is costly, so it is done only where a statement depends on it. */
static void doubt_where(struct st_wait_graph *self, bool (*matters)(const struct st_resource *))
{
    ST_AUTO_FREE st_u32s chosen = {0};
    for (uint32_t i = 0; i < self->resources.count; i++) {
        struct st_resource *resource = &self->resources.items[i];
        if (resource->claim && !resource->is_doubted && matters(resource)) {
            resource->is_doubted = true;
            st_vec_add(&chosen, i);
        }
    }
    if (chosen.count > 0) {
        st_add_doubts(self, &chosen);
    }
}

static bool has_permits(const struct st_resource *resource)
{
    return resource->wait->kind == ST_WAIT_LOCK || resource->wait->kind == ST_WAIT_SEMAPHORE;
}

/* Bodies are always trait objects, but it is no accident if their bytes add up to the window. */
static bool is_blocked(const struct st_resource *resource)
{
    return resource->blocks_writers &&
           !(resource->wait->kind == ST_WAIT_HTTP2 && resource->has_known_holders);
}

static bool has_cycle(struct st_wait_graph *self)
{
    st_find_stuck(self, ST_UNTIL_DROPPED);
    ST_VEC_EACH (resource, &self->resources) {
        if (resource->blocks_writers) {
            return true;
        }
    }
    return false;
}

static void explain(struct st_wait_graph *self)
{
    if (self->reach) {
        st_find_holders(self);
    }
    doubt_where(self, has_permits);
    for (uint32_t i = 0; i < self->resources.count; i++) {
        st_check_holders(self, i);
    }
    bool may_be_stuck = has_cycle(self);
    doubt_where(self, is_blocked);
    if (!st_snapshot_step(self->snapshot)) {
        return; /* holders may be missing */
    }

    ST_VEC_EACH (resource, &self->resources) {
        st_describe_holders(self, resource);
    }
    for (unsigned kind = ST_FOR_GOOD; may_be_stuck && kind <= ST_UNTIL_DROPPED; kind++) {
        st_explain_cycles(self, kind);
    }
    st_explain_held_across_await(self);
}

void st_explain_waits(struct st_snapshot *snapshot)
{
    struct st_wait_graph self = {snapshot};
    st_add_resources(&self);
    if (self.resources.count > 0) {
        explain(&self);
    }
    st_vec_free(&self.resources);
    st_vec_free(&self.waiters);
    st_vec_free(&self.holders);
    st_vec_free(&self.hidden);
    st_map_free(&self.by_key);
    free(self.stuck_at);
}
