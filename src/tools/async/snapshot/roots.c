/* From variables to the futures that they lead to, by types alone. It stops at each future. */
#include "formats/dwarf/die.h"
#include "tools/async/snapshot/walker.h"

void st_add_work_item(struct st_walker *self, struct st_work_item lead)
{
    if (!(lead.value.type->reach & ST_REACHES_ROOT) && !(lead.value.how & ST_PART_DYN_FUTURE)) {
        return;
    }
    if (lead.value.how & ST_PART_ELSEWHERE) {
        uint64_t key = st_value_key(lead.value) + (lead.value.how & ST_VIA_PIN);
        if (st_map_get(&self->seen, key)) {
            return;
        }
        self->out_of_memory |= !st_map_put(&self->seen, key, 1);
    }
    st_walker_push(self, leads, lead);
}

static void lead_from_statics(struct st_walker *self, const struct st_async_module *module)
{
    struct st_rust_index *catalog = module->catalog;
    ST_VEC_EACH (variable, &catalog->statics) {
        struct st_die entry;
        if (variable->key >= catalog->extent.start && variable->key < catalog->extent.end &&
            st_rust_die(catalog, variable->entry, &entry)) {
            struct st_rust_value value = {
                st_rust_classify(st_rust_type_of(catalog, &entry, DW_AT_type)),
                variable->key + module->bias, ST_PART_ELSEWHERE};
            st_add_work_item(self, (struct st_work_item){value, ST_NONE, ST_NONE});
            if (value.type->reach & ST_REACHES_GUARD) {
                st_walker_push(self, unowned, value);
            }
        }
    }
}

/* The last lead is followed first. Of a value's moved-out copies, the innermost is the real one. */
void st_work_item_from_variables(struct st_walker *self)
{
    for (size_t i = 0; i < self->target->module_count; i++) {
        lead_from_statics(self, &self->target->modules[i]);
    }
    for (uint32_t i = 0; i < self->frames.count; i++) {
        const struct st_async_frame *frame = &self->frames.items[i];
        bool is_in_future = i >= self->stacks[frame->thread].first_anchor;
        for (uint32_t k = 0; k < frame->variable_count; k++) {
            struct st_rust_value value = self->variables.items[frame->first_variable + k].value;
            value.how = ST_VIA_FRAME | (is_in_future ? ST_VIA_FUTURE : 0);
            st_add_work_item(self, (struct st_work_item){value, frame->thread, ST_NONE});
        }
    }
}

/* The state of a running coroutine is out of date, but its frame has its variables. */
void st_work_item_from_node(struct st_walker *self, uint32_t index)
{
    const struct st_walk_node *node = &self->nodes.items[index];
    if (!node->value.type || !node->value.addr || node->fault || node->is_reference) {
        return;
    }
    if (node->value.type->kind != ST_RUST_COROUTINE) {
        struct st_rust_value value = {node->value.type, node->value.addr,
                                      ST_VIA_FUTURE | ST_VIA_OPEN};
        st_add_work_item(self, (struct st_work_item){value, ST_NONE, ST_NONE});
        return;
    }

    const struct st_rust_variant *variant = node->state == ST_STATE_RUNNING ? NULL : node->variant;
    for (size_t i = 0; variant && i < variant->members.count; i++) {
        const struct st_rust_member *member = &variant->members.items[i];
        struct st_rust_value value = {member->type, node->value.addr + member->offset,
                                      ST_VIA_FUTURE};
        if (!member->is_moved && member != variant->awaitee) {
            st_add_work_item(self, (struct st_work_item){value, ST_NONE, index});
        }
    }
}

/*
 * A variable that was moved out of still looks whole. But a future cannot move once it is pinned,
 * and a collection that the program can still reach owns what it has.
 */
static enum st_proof proof_for(uint32_t how)
{
    if (how & ST_VIA_FUTURE) {
        return ST_PROOF_STARTED;
    }
    if (how & ST_VIA_FRAME) {
        return how & ST_VIA_PIN ? ST_PROOF_SOUND : ST_PROOF_STARTED;
    }
    return how & ST_PART_DYN_FUTURE ? ST_PROOF_NONE : ST_PROOF_STARTED;
}

static void propose(struct st_walker *self, struct st_work_item lead)
{
    if (st_node_of(self, lead.value) == ST_NONE) {
        struct st_task_candidate candidate = {
            .value = {lead.value.type, lead.value.addr, ST_VIA_AWAIT},
            .order = lead.value.addr,
            .thread = lead.value.how & ST_VIA_FRAME ? lead.thread : ST_NONE,
            .holder = lead.holder,
            .proof = (uint8_t)proof_for(lead.value.how),
            .is_late = lead.value.how & ST_VIA_FUTURE,
        };
        st_walker_push(self, candidates, candidate);
    }
}

static bool is_pointer(const struct st_rust_type *type)
{
    return type->kind >= ST_RUST_POINTER && type->kind <= ST_RUST_DYN;
}

/* What the parts of a value inherit from it. */
static struct st_work_item heir_of(struct st_work_item lead)
{
    const struct st_rust_type *type = lead.value.type;
    uint32_t kept = ST_VIA_FUTURE | ST_VIA_FRAME;
    if (type->role >= ST_RUST_VEC || type->kind == ST_RUST_SLICE) {
        kept = ST_VIA_FUTURE;
    }
    if (type->kind == ST_RUST_POINTER || type->kind == ST_RUST_DYN) {
        kept |= type->access == ST_RUST_UNIQUE ? ST_VIA_PIN : 0;
    }
    if (type->role == ST_RUST_COUNTED || (is_pointer(type) && type->access == ST_RUST_SHARED)) {
        lead.holder = ST_NONE;
    }
    lead.value.how = (lead.value.how & kept) | (type->role == ST_RUST_PIN ? ST_VIA_PIN : 0);
    return lead;
}

static void follow(struct st_walker *self, struct st_work_item lead)
{
    const struct st_rust_type *type = lead.value.type;
    bool is_future =
        type->is_future || ((lead.value.how & ST_PART_DYN_FUTURE) && !is_pointer(type));
    if (is_future && !(lead.value.how & ST_VIA_OPEN) && !st_is_scratch(lead.value.addr)) {
        propose(self, lead);
        return;
    }
    if (type->role == ST_RUST_WAKER) {
        st_follow_waker(self, lead);
        return;
    }
    if (type->kind == ST_RUST_POINTER && type->target &&
        type->target->role == ST_RUST_TASK_HEADER) {
        st_propose_task(self,
                        st_async_peek(&self->reader.memory, lead.value.addr, (unsigned)type->size),
                        false);
        return;
    }

    struct st_work_item heir = heir_of(lead);
    uint32_t how = heir.value.how;
    self->parts.count = 0;
    st_walker_parts(self, lead.value, ST_REACHES_ROOT);
    for (size_t i = self->parts.count; i-- > 0;) {
        heir.value = self->parts.items[i];
        heir.value.how |= how;
        st_add_work_item(self, heir);
    }
}

void st_follow_work_items(struct st_walker *self)
{
    while (self->leads.count > 0 && st_walker_step(self)) {
        follow(self, self->leads.items[--self->leads.count]);
    }
}
