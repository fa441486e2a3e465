#include "async/levels/span.h"

#include <inttypes.h>

#include "async/levels/owners.h"
#include "async/levels/regroup.h"
#include "async/rust/sites.h"

#define HART_BLOCK 256

struct span {
    struct st_async_spaces *spaces;
    struct st_async_tree *tree;
    bool wants_locals;
    st_harts harts;
    st_ownerships claims;
    struct st_buffer words;
    bool out_of_memory;

    /* For one space. */
    ST_VEC(struct st_async_module) modules;
    ST_VEC(struct st_async_thread) threads;
    st_async_roots roots;
};

/* What is in span->words, as a text of the tree. */
static const char *take_words(struct span *span)
{
    const char *text =
        span->words.failed ? NULL : st_text_new(&span->tree->arena, st_buffer_slice(&span->words));
    span->out_of_memory |= !text;
    st_buffer_clear(&span->words);
    return text;
}

static struct st_view view_of(const struct span *span, const struct st_hart *hart)
{
    return st_view_of_hart(&span->spaces->machine, hart);
}

static bool is_in_tables(const struct span *span, const struct st_hart *hart, uint64_t root)
{
    struct st_view view = view_of(span, hart);
    return view.is_user && view.tables.root == root;
}

static void add_thread(struct span *span, const char *place, const struct st_registers *registers)
{
    span->out_of_memory |=
        !st_vec_push(&span->threads, (struct st_async_thread){place, *registers});
}

/* A trap leaves satp alone, and assembly code saves the registers. */
static bool may_be_saving(const struct span *span, const struct st_hart *hart, uint64_t root)
{
    const struct st_async_spaces *spaces = span->spaces;
    struct st_view view = view_of(span, hart);
    uint64_t pc = hart->thread.registers.pc;
    if (view.is_user || !view.tables.levels || view.tables.root != root) {
        return false;
    }
    size_t index = st_spaces_holder(spaces, &spaces->kernel, pc);
    const struct st_program *kernel = index == ST_NO_PROGRAM ? NULL : &spaces->programs[index];
    return !kernel || !kernel->catalog ||
           st_rust_site_at(kernel->catalog, pc - kernel->given.bias).call_count == 0;
}

/* A thread that is on a hart has left its trap frame behind. */
static void list_threads(struct span *span, const struct st_async_space *space)
{
    const struct st_view *view = &space->view;
    span->threads.count = 0;
    ST_VEC_EACH (hart, &span->harts) {
        if (view->is_user ? is_in_tables(span, hart, view->tables.root)
                          : !view_of(span, hart).is_user) {
            st_put_format(&span->words, "hart %td", hart - span->harts.items);
            add_thread(span, take_words(span), &hart->thread.registers);
        }
    }
    bool is_on_hart = span->threads.count > 0;
    ST_VEC_EACH (hart, &span->harts) {
        is_on_hart |= may_be_saving(span, hart, view->tables.root);
    }
    ST_VEC_EACH (claim, &span->claims) {
        if (claim->space == space && claim->has_registers && !is_on_hart) {
            add_thread(span, space->name, &claim->registers);
        }
    }
}

/* It lasts until the next call. */
static struct st_async_target target_of(struct span *span, struct st_async_space *space)
{
    const struct st_async_spaces *spaces = span->spaces;
    span->modules.count = span->roots.count = 0;
    for (size_t i = 0; i < spaces->program_count; i++) {
        const struct st_program *program = &spaces->programs[i];
        struct st_async_module module = {program->catalog, program->given.bias};
        span->out_of_memory |=
            space->holds[i] && program->catalog && !st_vec_push(&span->modules, module);
    }
    list_threads(span, space);
    struct st_memory memory = st_view_memory(&space->view);
    span->out_of_memory |= !st_instances_settle(spaces->instances, space->number, &memory) ||
                           !st_instances_roots(spaces->instances, space->number, &span->roots);
    return (struct st_async_target){
        .unwind = {st_arch_of_elf(spaces->programs[0].module->elf), memory},
        .block_size = space->view.asks_hart ? HART_BLOCK : 0,
        .modules = span->modules.items,
        .module_count = span->modules.count,
        .threads = span->threads.items,
        .thread_count = span->threads.count,
        .roots = span->roots.items,
        .root_count = span->roots.count,
        .wants_locals = span->wants_locals,
    };
}

static void take_snapshot(struct span *span, const struct st_async_target *target)
{
    struct st_error ignored;
    span->out_of_memory = span->out_of_memory || (target->module_count &&
                                                  !st_async_snapshot(target, span->tree, &ignored));
}

static void decorate(struct span *span, const struct st_async_space *space, size_t first)
{
    const struct st_async_spaces *spaces = span->spaces;
    struct st_moment now = {space->number};
    for (size_t i = 0; i < spaces->program_count && st_spaces_are_readable(spaces); i++) {
        const struct st_plan *plan = spaces->programs[i].plan;
        span->out_of_memory |= space->holds[i] && plan &&
                               !st_instances_decorate(spaces->instances, plan, &now, span->tree,
                                                      first, span->tree->nodes.count);
    }
}

/* The state of a running future still shows its last .await, so what hangs under it is gone. */
static void mark_running(struct span *span, size_t index, const struct st_hart *hart)
{
    struct st_async_tree *tree = span->tree;
    struct st_async_node *node = &tree->nodes.items[index];
    size_t end = st_async_subtree_end(tree, index);
    memmove(node + 1, &tree->nodes.items[end], (tree->nodes.count - end) * sizeof *node);
    tree->nodes.count -= end - index - 1;

    st_put_format(&span->words, "runs user code on hart %td", hart - span->harts.items);
    node->note = take_words(span);
    node->file = NULL;
    node->line = node->local_count = 0;
    for (uint32_t depth = node->depth + 1; depth > 0; node--) {
        if (node->depth < depth) {
            node->state = ST_STATE_RUNNING;
            depth = node->depth;
        }
    }
}

static bool is_only_claim(const struct span *span, const struct st_ownership *claim)
{
    ST_VEC_EACH (other, &span->claims) {
        if (other != claim && other->tables.root == claim->tables.root) {
            return false;
        }
    }
    return true;
}

/* From the last, so that the nodes of the others stay where they are. */
static void apply_claims(struct span *span)
{
    for (size_t i = span->claims.count; i-- > 0;) {
        const struct st_ownership *claim = &span->claims.items[i];
        const struct st_async_node *node = &span->tree->nodes.items[claim->node];
        if (claim->space) {
            claim->space->owner = (struct st_driver){node->type, node->runtime_addr};
        }
        ST_VEC_EACH (hart, &span->harts) {
            if (is_in_tables(span, hart, claim->tables.root) && is_only_claim(span, claim)) {
                mark_running(span, claim->node, hart);
            }
        }
    }
}

static bool may_have_users(const struct span *span)
{
    const struct st_async_spaces *spaces = span->spaces;
    bool has_more = memchr(spaces->kernel.holds, false, spaces->program_count);
    ST_VEC_EACH (hart, &span->harts) {
        has_more |= view_of(span, hart).is_user;
    }
    return has_more && spaces->machine.debuggee->read_physical;
}

static void add_kernel(struct span *span)
{
    struct st_async_spaces *spaces = span->spaces;
    if (!st_spaces_survey_kernel(spaces, span->harts.items, span->harts.count)) {
        return;
    }
    struct st_async_target target = target_of(span, &spaces->kernel);
    take_snapshot(span, &target);
    if (may_have_users(span)) {
        span->out_of_memory |= !st_find_owners(spaces, &target, span->harts.items,
                                               span->harts.count, span->tree, &span->claims);
        apply_claims(span);
    }
    decorate(span, &spaces->kernel, 0);
}

/* A hart in the kernel may still be in the tables of the process that called it. */
static void survey_current(struct span *span)
{
    ST_VEC_EACH (hart, &span->harts) {
        struct st_view view = view_of(span, hart);
        bool is_user = view.is_user;
        view = st_view_in_bulk(view);
        view.is_user |= view.tables.levels && !view.asks_hart;
        if (view.is_user && !st_spaces_survey(span->spaces, &view) && is_user) {
            st_put_format(&span->words,
                          "Hart %td runs user code at 0x%" PRIx64
                          ", in none of the given programs.",
                          hart - span->harts.items, hart->thread.registers.pc);
            span->out_of_memory |= !st_vec_push(&span->tree->findings, take_words(span));
        }
    }
}

static bool is_readable_now(struct span *span, struct st_async_space *space)
{
    struct st_view view = st_view_in_bulk(space->view);
    bool is_current = false;
    ST_VEC_EACH (hart, &span->harts) {
        is_current |= is_in_tables(span, hart, view.tables.root);
    }
    return (!view.asks_hart || is_current) && st_spaces_survey(span->spaces, &view);
}

static void add_user(struct span *span, struct st_async_space *space)
{
    struct st_async_tree *tree = span->tree;
    size_t first = tree->nodes.count;
    struct st_async_target target = target_of(span, space);
    take_snapshot(span, &target);
    decorate(span, space, first);
    for (size_t i = first; i < tree->nodes.count; i = st_async_subtree_end(tree, i)) {
        tree->nodes.items[i].place = space->name;
    }
}

/* What memory says of the owner goes before what tracing has seen. */
static bool hang_users(const struct st_async_spaces *spaces, struct st_async_tree *tree)
{
    st_adoptions adoptions = {0};
    bool ok = true;
    ST_VEC_EACH (at, &spaces->users) {
        const struct st_async_space *space = *at;
        struct st_driver parent =
            space->owner.type || space->has_several_drivers ? space->owner : space->driver;
        ok = ok &&
             (!parent.type || st_vec_push(&adoptions, (struct st_adoption){space->name, parent.type,
                                                                           parent.runtime_addr}));
    }
    ok = ok && st_regroup(tree, &adoptions);
    st_vec_free(&adoptions);
    return ok;
}

bool st_span_levels(struct st_async_spaces *spaces, bool wants_locals, struct st_async_tree *tree,
                    struct st_error *err)
{
    struct span span = {spaces, tree, wants_locals};
    enum st_history history = ST_HISTORY_BRIEF;
    span.out_of_memory =
        !st_machine_read_harts(&spaces->machine, &span.harts) && st_spaces_are_readable(spaces);
    ST_VEC_EACH (space, &spaces->users) {
        (*space)->owner = (struct st_driver){0};
    }
    if (st_spaces_are_readable(spaces)) {
        survey_current(&span);
        add_kernel(&span);
    }
    for (size_t i = 0; i < spaces->users.count && st_spaces_are_readable(spaces); i++) {
        if (is_readable_now(&span, spaces->users.items[i])) {
            add_user(&span, spaces->users.items[i]);
        } else if (!spaces->machine.debuggee->read_physical) {
            history = ST_HISTORY_ALL;
        }
    }
    if (!st_spaces_are_readable(spaces)) {
        span.out_of_memory |= !st_instances_report(spaces->instances, ST_HISTORY_NONE, tree);
        tree->nodes.count = tree->findings.count = 0;
        history = ST_HISTORY_ALL;
    }

    bool ok = !span.out_of_memory && !spaces->out_of_memory &&
              st_instances_report(spaces->instances, history, tree) && hang_users(spaces, tree);
    st_vec_free(&span.harts);
    st_vec_free(&span.claims);
    st_vec_free(&span.modules);
    st_vec_free(&span.threads);
    st_vec_free(&span.roots);
    st_buffer_free(&span.words);
    return ok || st_fail_memory(err);
}
