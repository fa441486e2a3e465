/*
 * A linker that folds functions leaves their symbols, so those twins are known. The compiler leaves
 * only the type of the future. So a future that is polled, has no poll function of its own, and is
 * laid out like one that has, may be that one's twin.
 */
#include "rust/merged_polls.h"

#include "base/scan.h"
#include "rust/machine_code.h"
#include "rust/scopes.h"

#define DEEPEST 128     /* of types in each other */
#define MOST_STEPS 8192 /* of one walk over types */
#define MOST_NAMED 4    /* candidates in a note */

struct code_sharing {
    bool is_known;
    bool may_share;
    bool is_bound_to_line;
    const struct st_function *by_default; /* when no parent tells */
    const struct st_function *ambiguous;
};

struct st_merged {
    struct st_functions *functions;
    struct code_sharing *sharings; /* per function */
    st_u32s codeless;              /* the futures that have no code of their own */
    struct st_dict answers;
};

struct st_merged *st_merged_open(struct st_functions *functions)
{
    struct st_merged *merged = st_xnew(struct st_merged);
    merged->functions = functions;
    merged->sharings = st_xnew_array(struct code_sharing, functions->all.count);
    for (uint32_t i = 0; i < functions->all.count; i++) {
        const struct st_function *function = &functions->all.items[i];
        if (function->layout && (function->is_erased || function->folded_into)) {
            st_vec_add(&merged->codeless, i);
        }
    }
    return merged;
}

void st_merged_close(struct st_merged *merged)
{
    if (merged) {
        free(merged->sharings);
        st_vec_free(&merged->codeless);
        st_dict_free(&merged->answers);
        free(merged);
    }
}

bool st_merged_may_run(const struct st_function *code, const struct st_function *future)
{
    return future == code || future->folded_into == code->type ||
           (future->is_erased && future->kind == code->kind);
}

/* Unoptimized code keeps its argument in the frame, and the compiler merges none of that. */
static bool is_optimized(const struct st_functions *functions, const struct st_function *code)
{
    const struct st_body *body = st_function_own_body(functions, code);
    for (uint32_t i = 0; body && i < body->location_count; i++) {
        if (!functions->locations.items[body->first_location + i].place.is_in_memory) {
            return true;
        }
    }
    return false;
}

/*
 * An async function panics if it is polled after its end, with a core::panic::Location. Code that
 * refers to one with its own line is not that of a function from any other line.
 */
static bool is_bound_to_line(struct st_merged *merged, const struct st_function *code)
{
    const struct st_functions *functions = merged->functions;
    const struct st_body *body = st_function_own_body(functions, code);
    uint64_t line_offset = 2ULL * functions->index->word_size; /* after the file's name */
    ST_AUTO_FREE st_instructions instructions = {0};
    bool is_bound = false;
    if (body) {
        st_machine_code_decode(functions->code, body->host, &instructions);
    }
    ST_VEC_EACH (at, &instructions) {
        is_bound |=
            at->flow == ST_FLOW_NEXT && at->target &&
            st_machine_code_constant(functions->code, at->target + line_offset) == code->line;
    }
    return is_bound;
}

/* Passes over the structs that only wrap one member. */
static struct st_rust_type *content_of(struct st_rust_type *type)
{
    return st_rust_load(st_rust_unwrap((struct st_rust_field){type}).type ?: type);
}

static bool is_laid_out_alike(struct st_rust_type *a, struct st_rust_type *b, unsigned depth)
{
    if (a->size != b->size) {
        return false;
    }
    a = content_of(a);
    b = content_of(b);
    if (a->kind <= ST_RUST_CHAR && b->kind <= ST_RUST_CHAR) {
        return true;
    }
    if (a->kind != b->kind || a->members.count != b->members.count ||
        a->variant_count != b->variant_count) {
        return false;
    }
    for (size_t i = 0; a->kind == ST_RUST_STRUCT && depth > 0 && i < a->members.count; i++) {
        const struct st_rust_member *member = &a->members.items[i];
        bool has_match = member->type->size == 0;
        for (size_t k = 0; !has_match && k < b->members.count; k++) {
            has_match = b->members.items[k].offset == member->offset &&
                        is_laid_out_alike(member->type, b->members.items[k].type, depth - 1);
        }
        if (!has_match) {
            return false;
        }
    }
    return true;
}

static bool awaits_alike(const struct st_functions *functions, const struct st_function *a,
                         const struct st_function *b)
{
    bool is_alike = a->state_offset == b->state_offset && a->await_count == b->await_count;
    for (uint32_t i = 0; is_alike && i < a->await_count; i++) {
        is_alike = functions->awaits.items[a->first_await + i].offset ==
                   functions->awaits.items[b->first_await + i].offset;
    }
    return is_alike;
}

static struct code_sharing *sharing_at(const struct st_merged *merged,
                                       const struct st_function *code)
{
    return &merged->sharings[code - merged->functions->all.items];
}

static bool is_twin(const struct st_merged *merged, const struct st_function *code,
                    const struct st_function *other)
{
    if (other == code || !st_merged_may_run(code, other)) {
        return false;
    }
    if (other->folded_into == code->type) {
        return true;
    }
    if (code->kind == ST_FUNCTION_FUTURE) {
        return is_laid_out_alike(code->layout, other->layout, 2);
    }

    /* One that awaits nothing is often inlined without a trace. */
    return awaits_alike(merged->functions, code, other) &&
           (other->await_count > 0 || !other->is_only_awaited) &&
           (!sharing_at(merged, code)->is_bound_to_line || other->line == code->line);
}

/* It stands for any of the twins. If they are instantiations of one function, it has that name. */
static const struct st_function *new_ambiguous(struct st_merged *merged,
                                               const struct st_function *code)
{
    struct st_functions *functions = merged->functions;
    struct st_function ambiguous = *code;
    ST_CLEANUP(st_buffer_free) struct st_buffer note = {0};
    size_t count = 0;
    st_put_format(&note, "equal poll functions were merged: it may be %s", code->name);
    ST_VEC_EACH (index, &merged->codeless) {
        const struct st_function *other = &functions->all.items[*index];
        if (other->name != code->name && is_twin(merged, code, other) && ++count < MOST_NAMED) {
            st_put_format(&note, " or %s", other->name);
        }
    }
    st_put(&note, count >= MOST_NAMED || count == 0 ? " or another" : "");
    ambiguous.type = NULL;
    ambiguous.is_ambiguous = true;
    if (count > 0 || code->has_nameless_twin) {
        ambiguous.name = "[merged]";
        ambiguous.note = st_rust_string(functions->index, &note);
        ambiguous.file = NULL;
        ambiguous.await_count = 0;
    }
    return st_rust_keep(functions->index, &ambiguous, sizeof ambiguous);
}

static struct code_sharing *sharing_of(struct st_merged *merged, const struct st_function *code)
{
    const struct st_functions *functions = merged->functions;
    struct code_sharing *sharing = sharing_at(merged, code);
    if (sharing->is_known) {
        return sharing;
    }
    *sharing = (struct code_sharing){.is_known = true, .by_default = code};
    if (!code->layout || !st_function_own_body(functions, code)) {
        return sharing;
    }
    bool is_async = code->kind == ST_FUNCTION_ASYNC;
    bool may_be_merged = is_async || is_optimized(functions, code);
    bool has_twin = code->has_nameless_twin;
    sharing->is_bound_to_line =
        is_async && merged->codeless.count > 0 && is_bound_to_line(merged, code);
    ST_VEC_EACH (index, &merged->codeless) {
        const struct st_function *other = &functions->all.items[*index];
        if (may_be_merged || other->folded_into) {
            has_twin |= is_twin(merged, code, other);
            sharing->may_share |= !is_async && st_merged_may_run(code, other);
        }
    }
    sharing->may_share |= has_twin;
    sharing->ambiguous = sharing->may_share ? new_ambiguous(merged, code) : code;
    sharing->by_default = has_twin ? sharing->ambiguous : code;
    return sharing;
}

bool st_merged_may_share(const struct st_functions *functions, const struct st_function *code)
{
    return functions->merged && sharing_of(functions->merged, code)->may_share;
}

bool st_merged_check_unshared(const struct st_functions *functions, const char *name,
                              struct st_error *err)
{
    ST_VEC_EACH (function, &functions->all) {
        if (st_function_is_called(function, name) &&
            (function->is_shared || sharing_of(functions->merged, function)->by_default->note)) {
            return st_fail(err,
                           "%s: the code of %s may have been merged with an equal function's, so "
                           "its entries cannot be told; use a debug build, or name its caller",
                           functions->module->path, name);
        }
    }
    return true;
}

struct twin_candidates {
    const struct st_function *first;
    bool has_several;
    size_t count;
};

/* For the futures that a parent may have at one offset. */
struct twin_search {
    const struct st_merged *merged;
    const struct st_function *code;
    const struct symtrail_frame *calls; /* those at the return address, or NULL */
    size_t steps_left;
    struct twin_candidates likely;   /* the code's own future and its twins */
    struct twin_candidates possible; /* those that are laid out otherwise */
};

static void count_in(struct twin_candidates *candidates, const struct st_function *future)
{
    candidates->has_several |= candidates->first && candidates->first != future;
    candidates->first = future;
    candidates->count++;
}

static bool is_called_from(const struct twin_search *search, const struct st_declaration *place)
{
    for (const struct symtrail_frame *call = search->calls; call; call = call->caller) {
        if (call->line == place->line && call->file && place->path &&
            st_slice_equal(st_base_name(st_slice_of(call->file)),
                           st_base_name(st_text_slice(place->path)))) {
            return true;
        }
    }
    return !search->calls;
}

static void visit(struct twin_search *search, struct st_rust_type *type, uint64_t offset,
                  unsigned depth);

static void visit_members(struct twin_search *search, const struct st_rust_members *members,
                          uint64_t offset, unsigned depth)
{
    for (size_t i = 0; i < members->count; i++) {
        visit(search, members->items[i].type, offset - members->items[i].offset, depth + 1);
    }
}

/* Of several locals with one name, as pin! makes them, LLVM describes the first one each time. */
static bool may_hide_at(const struct st_rust_members *members, uint64_t offset)
{
    bool has_repeat = false;
    for (size_t i = 0; i < members->count; i++) {
        const struct st_rust_member *member = &members->items[i];
        if (offset - member->offset < member->type->size) {
            return false;
        }
        for (size_t k = 0; k < i; k++) {
            has_repeat |= members->items[k].offset == member->offset &&
                          st_slice_equal(members->items[k].name, member->name);
        }
    }
    return has_repeat;
}

static void visit_parts(struct twin_search *search, struct st_rust_type *type, uint64_t offset,
                        int64_t state, unsigned depth)
{
    bool is_coroutine = st_rust_load(type)->kind == ST_RUST_COROUTINE;
    if (type->kind == ST_RUST_STRUCT) {
        visit_members(search, &type->members, offset, depth);
    } else if (type->kind == ST_RUST_ARRAY && type->target && type->target->size > 0) {
        visit(search, type->target, offset % type->target->size, depth + 1);
    }
    for (size_t i = is_coroutine ? ST_COROUTINE_SUSPENDED : 0; i < type->variant_count; i++) {
        const struct st_rust_variant *variant = &type->variants[i];
        if (!is_coroutine || ((state == ST_ANY_STATE || variant->tag == (uint64_t)state) &&
                              is_called_from(search, &variant->place))) {
            visit_members(search, &variant->members, offset, depth);
            if (is_coroutine && may_hide_at(&variant->members, offset)) {
                count_in(&search->likely, sharing_at(search->merged, search->code)->by_default);
            }
        }
    }
}

static void visit(struct twin_search *search, struct st_rust_type *type, uint64_t offset,
                  unsigned depth)
{
    if (offset >= st_max(type->size, 1) || depth > DEEPEST || search->steps_left == 0) {
        return;
    }
    search->steps_left--;
    const char *name = offset == 0 && type->kind >= ST_RUST_STRUCT ? st_rust_full_name(type) : NULL;
    const struct st_function *future =
        name ? st_function_of_type(search->merged->functions, name) : NULL;
    if (future == search->code) {
        count_in(&search->likely, future);
        return;
    }

    /* What wraps a candidate has only passed the poll on. */
    struct twin_search before = *search;
    visit_parts(search, type, offset, ST_ANY_STATE, depth);
    if (!future || !st_merged_may_run(search->code, future) ||
        search->likely.count > before.likely.count) {
        return;
    }
    if (is_twin(search->merged, search->code, future)) {
        count_in(&search->likely, future);
    } else if (future->kind == ST_FUNCTION_FUTURE &&
               search->possible.count == before.possible.count) {
        count_in(&search->possible, future);
    }
}

static struct twin_search search_parent(const struct st_merged *merged,
                                        const struct st_function *code,
                                        const struct st_poll_context *context, int64_t state,
                                        const struct symtrail_frame *calls)
{
    struct twin_search search = {merged, code, calls, .steps_left = MOST_STEPS};
    visit_parts(&search, context->parent->layout, context->offset, state, 0);
    return search;
}

static bool is_contested(const struct twin_search *search)
{
    return search->likely.has_several || search->possible.has_several ||
           (search->likely.count > 0 && search->possible.count > 0);
}

static void narrow(struct twin_search *search, struct twin_search narrower)
{
    if (narrower.likely.count + narrower.possible.count > 0) {
        *search = narrower;
    }
}

static struct st_poll_identity identify(struct st_merged *merged, const struct st_function *code,
                                        const struct st_poll_context *context)
{
    const struct code_sharing *sharing = sharing_at(merged, code);
    struct twin_search search = search_parent(merged, code, context, ST_ANY_STATE, NULL);
    struct st_poll_identity identity = {sharing->by_default, is_contested(&search)};
    if (is_contested(&search) && context->state != ST_ANY_STATE) {
        narrow(&search, search_parent(merged, code, context, context->state, NULL));
    }

    /* The lines of a parent that is itself a twin are another function's. */
    struct symtrail_result result;
    if (is_contested(&search) && context->return_addr && !context->parent->is_erased &&
        !context->parent->folded_into &&
        st_rust_lines_at(merged->functions->module, context->return_addr - 1, &result)) {
        narrow(&search, search_parent(merged, code, context, context->state, &result.frame));
    }
    const struct twin_candidates *found =
        search.likely.count > 0 ? &search.likely : &search.possible;
    if (found->count > 0 && search.steps_left > 0) {
        identity.future = found->has_several ? sharing->ambiguous : found->first;
    }
    return identity;
}

struct st_poll_identity st_merged_identify(const struct st_functions *functions,
                                           const struct st_function *code,
                                           const struct st_poll_context *context)
{
    struct st_merged *merged = functions->merged;
    if (!st_merged_may_share(functions, code)) {
        return (struct st_poll_identity){code};
    }
    const struct st_function *parent = context->parent;
    if (!parent || parent->is_ambiguous || !parent->layout ||
        context->offset >= parent->layout->size) {
        return (struct st_poll_identity){sharing_at(merged, code)->by_default};
    }

    uintptr_t number = (uintptr_t)code;
    struct st_key key = ST_KEY(st_key_of(number), st_key_of(*context));
    const struct st_poll_identity *known = st_dict_get_pointer(&merged->answers, key);
    if (known) {
        return *known;
    }
    struct st_poll_identity identity = identify(merged, code, context);
    known = st_rust_keep(functions->index, &identity, sizeof identity);
    st_must(st_dict_put(&merged->answers, key, (uintptr_t)known));
    return identity;
}
