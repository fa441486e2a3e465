#include "rust/scopes.h"

#include "arch/arch.h"
#include "formats/dwarf/locations.h"
#include "rust/names.h"
#include "rust/search.h"
#include "symbolize/prepare.h"

#define MOST_INLINED 512

struct scope_builder {
    struct st_rust_index *index;
    uint64_t elf_addr;
    ST_VEC(struct st_rust_call) calls;
    ST_VEC(struct st_rust_variable) variables; /* of the call that is being read */
};

bool st_rust_function_at(struct st_rust_index *index, uint64_t elf_addr, struct st_die *out)
{
    elf_addr = st_arch_code_addr(index->module->elf->arch, elf_addr);
    const struct st_rust_keyed_die *function = st_rust_function_before(index, elf_addr);
    return function && function->key == elf_addr && st_rust_die(index, function->die, out);
}

bool st_rust_lines_at(struct st_module *module, uint64_t elf_addr, struct symtrail_result *result)
{
    struct st_query query = {module, elf_addr};
    struct st_plans plans = {.may_search = true};
    enum st_block_status status = st_lookup_block(&query, 1, result);
    for (int round = 0; status == ST_BLOCK_COLD && round < ST_TIERS + 1; round++) {
        st_plans_add(&plans, &query, 1);
        if (!st_plans_run(&plans, module->settings->jobs)) {
            return false;
        }
        status = st_lookup_block(&query, 1, result);
    }
    return status == ST_BLOCK_DONE;
}

/* The T of a Pin<&mut T>, or NULL. */
static struct st_rust_type *pinned_by(struct st_rust_type *type)
{
    bool is_pin = type->role == ST_RUST_PIN && st_rust_load(type)->members.count == 1;
    struct st_rust_type *pointer = is_pin ? st_rust_load(type->members.items[0].type) : NULL;
    return pointer && pointer->kind == ST_RUST_POINTER ? pointer->target : NULL;
}

static struct st_rust_type *pinned_parameter(struct st_rust_index *index,
                                             const struct st_die *function)
{
    struct st_die parameter;
    return st_first_child(function, DW_TAG_formal_parameter, &parameter)
               ? pinned_by(st_rust_type_of(index, &parameter, DW_AT_type))
               : NULL;
}

/* Before rustc 1.93 an async body has no parameter for its state. */
static struct st_rust_type *state_by_name(struct st_rust_index *index, uint64_t path,
                                          struct st_slice name)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer wanted = {0};
    st_rust_put_state_name(&wanted, name);
    st_die_ref die = st_rust_named(index, path, st_buffer_slice(&wanted));
    return die ? st_rust_type_at(index, die) : NULL;
}

struct st_rust_type *st_rust_polled_by(struct st_rust_index *index, const struct st_die *function)
{
    struct st_die declared;
    uint64_t path;
    if (!st_rust_declaration(index, function, &declared, &path)) {
        return NULL;
    }
    struct st_slice name = st_die_name(&declared);
    bool is_body = st_rust_is_async_name(name);
    if (!is_body && (!st_rust_is_poll_name(name) || !st_rust_polled_name(index, &declared))) {
        return NULL;
    }

    struct st_rust_type *future = pinned_parameter(index, &declared);
    if (!future && is_body) {
        future = state_by_name(index, path, name);
    }
    return future && future->is_future ? st_rust_classify(future) : NULL;
}

static void find_taken(struct st_rust_index *index, struct st_rust_call *call)
{
    struct st_die function;
    struct st_die_walk walk;
    if (!st_die_follow(&call->die, DW_AT_abstract_origin, &function)) {
        function = call->die;
    }
    st_die_walk_begin(&walk, &function);
    while (!call->taken && st_die_walk_next(&walk) &&
           walk.die.abbrev->tag != DW_TAG_lexical_block &&
           walk.die.abbrev->tag != DW_TAG_inlined_subroutine) {
        if (walk.die.abbrev->tag == DW_TAG_formal_parameter) {
            struct st_rust_type *type = st_rust_type_of(index, &walk.die, DW_AT_type);
            struct st_rust_type *pinned = pinned_by(type);
            call->takes_box = pinned && type->members.items->type->access == ST_RUST_BOXED;
            type = call->takes_box ? pinned : type;
            call->taken = type->is_future ? st_rust_classify(type) : NULL;
        }
    }
}

void st_rust_inlined_polls(struct st_rust_index *index, const struct st_rust_scope *scope,
                           const struct st_rust_call *call, st_location_ranges *out)
{
    struct st_die_walk walk;
    size_t poll_depth = 0;
    st_die_walk_begin(&walk, &call->die);
    while (st_die_walk_next(&walk)) {
        uint16_t tag = walk.die.abbrev->tag;
        if (poll_depth > 0 && walk.depth > poll_depth) {
            if (tag == DW_TAG_formal_parameter &&
                pinned_by(st_rust_type_of(index, &walk.die, DW_AT_type))) {
                st_must(st_variable_locations(&walk.die, &scope->calls->die, out));
            }
            st_die_walk_skip_children(&walk);
            continue;
        }
        struct st_rust_type *polled =
            tag == DW_TAG_inlined_subroutine ? st_rust_polled_by(index, &walk.die) : NULL;
        bool is_taken = polled && st_rust_identity(polled) == st_rust_identity(call->taken);
        poll_depth = is_taken ? walk.depth : 0;
    }
}

void st_rust_inlined_drops(struct st_rust_index *index, const struct st_rust_call *call,
                           st_rust_types *out)
{
    struct st_die_walk walk;
    st_die_walk_begin(&walk, &call->die);
    while (st_die_walk_next(&walk)) {
        struct st_die declared;
        uint64_t path;
        if (walk.die.abbrev->tag != DW_TAG_inlined_subroutine ||
            !st_rust_declaration(index, &walk.die, &declared, &path)) {
            continue;
        }
        struct st_slice name = st_die_name(&declared);
        bool is_drop = st_rust_dropped_name(name).length > 0;
        struct st_rust_type *dropped = is_drop ? st_rust_argument(index, &declared, 0) : NULL;
        if (dropped) {
            st_vec_add(out, dropped);
        }
        if (is_drop || st_rust_is_async_name(name)) {
            st_die_walk_skip_children(&walk);
        }
    }
}

static bool covers(struct scope_builder *self, const struct st_die *die)
{
    return st_rust_covers(self->index, die, self->elf_addr);
}

static void add_variable(struct scope_builder *self, const struct st_die *die,
                         struct st_rust_type *future)
{
    struct st_rust_variable variable = {.name = st_die_name(die)};
    if (!st_location_at(die, self->elf_addr, &variable.location)) {
        return;
    }
    variable.type = st_rust_classify(st_rust_type_of(self->index, die, DW_AT_type));
    struct st_die owner;
    variable.line = (uint32_t)st_die_inherited(die, DW_AT_decl_line, &owner).number;
    if (future && die->abbrev->tag == DW_TAG_formal_parameter) {
        struct st_rust_type *pinned = pinned_by(variable.type);
        variable.is_state = pinned && st_rust_identity(pinned) == st_rust_identity(future);
    }
    st_vec_add(&self->variables, variable);
}

/* Adds the call at *call_die. Moves that to the call that is inlined into it here, if one is. */
static bool add_call(struct scope_builder *self, struct st_die *call_die)
{
    struct st_rust_call call = {*call_die, st_rust_polled_by(self->index, call_die)};
    find_taken(self->index, &call);
    bool has_inner = false;
    struct st_die_walk walk;
    st_die_walk_begin(&walk, call_die);
    while (st_die_walk_next(&walk)) {
        uint16_t tag = walk.die.abbrev->tag;
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
            add_variable(self, &walk.die, call.future);
        } else if (tag == DW_TAG_inlined_subroutine && !has_inner && covers(self, &walk.die)) {
            has_inner = true;
            *call_die = walk.die;
        }
        if (tag != DW_TAG_lexical_block || !covers(self, &walk.die)) {
            st_die_walk_skip_children(&walk);
        }
    }

    call.variable_count = self->variables.count;
    call.variables = st_rust_keep_vec(self->index, &self->variables);
    st_vec_add(&self->calls, call);
    return has_inner && self->calls.count < MOST_INLINED;
}

static struct st_rust_scope read_scope(struct st_rust_index *index, uint64_t elf_addr)
{
    struct st_rust_scope scope = {0};
    struct scope_builder self = {index, elf_addr};
    struct st_die call_die;
    const struct st_rust_keyed_die *before = st_rust_function_before(index, elf_addr);
    if (!before || !st_rust_die(index, before->die, &call_die) || !covers(&self, &call_die)) {
        return scope;
    }

    scope.code = index->ranges.items[0];
    struct st_value base = st_die_value(&call_die, DW_AT_frame_base);
    st_value_block(call_die.unit, &base, &scope.frame_base);
    while (add_call(&self, &call_die)) {
    }
    scope.call_count = self.calls.count;
    scope.calls = st_rust_keep_vec(index, &self.calls);
    return scope;
}

struct st_rust_scope st_rust_scope_at(struct st_rust_index *index, uint64_t elf_addr)
{
    const struct st_rust_scope *kept = st_map_get_pointer(&index->scopes, elf_addr);
    if (kept) {
        return *kept;
    }
    struct st_rust_scope scope = read_scope(index, elf_addr);
    st_must(
        st_map_put(&index->scopes, elf_addr, (uintptr_t)st_rust_keep(index, &scope, sizeof scope)));
    return scope;
}
