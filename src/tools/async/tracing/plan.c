#include "tools/async/tracing/plan.h"

#include "base/must.h"
#include "tools/async/tracing/budget.h"

static struct st_planned *planned_of(const struct st_plan *plan, const struct st_function *function)
{
    return &plan->planned[function - plan->functions->all.items];
}

/*
 * At one address, a function is entered before it is left. A held future is entered after its
 * holder, and left before that.
 */
static bool goes_before(const struct st_probe *probe, const struct st_probe *other)
{
    if (probe->holder) {
        return probe->role == ST_PROBE_LEAVE && !other->holder;
    }
    return probe->role == ST_PROBE_ENTER && other->holder == probe->function;
}

static void index_probe(struct st_plan *plan, const struct st_probe *probe)
{
    st_vec_add(&plan->probes, *probe);
    uint32_t before = 0;
    uint32_t after = (uint32_t)st_map_get(&plan->first_at, probe->elf_addr);
    while (after && !goes_before(probe, &plan->probes.items[after - 1])) {
        before = after;
        after = plan->next_at.items[after - 1];
    }

    st_vec_add(&plan->next_at, after);
    if (before) {
        plan->next_at.items[before - 1] = (uint32_t)plan->probes.count;
    } else {
        st_must(st_map_put(&plan->first_at, probe->elf_addr, plan->probes.count));
    }
}

/* Equal functions of a runtime may have one address. */
static void add_wakes(struct st_plan *plan)
{
    ST_AUTO_FREE st_probes found = {0};
    st_probes_find_wakes(plan->functions, &found);
    ST_VEC_EACH (probe, &found) {
        const struct st_probe *known = st_plan_probe_at(plan, probe->elf_addr);
        while (known && known->role != probe->role) {
            known = st_plan_next_probe(plan, known);
        }
        if (!known) {
            index_probe(plan, probe);
        }
    }
    plan->has_wakes = found.count > 0;
}

static void add_probes(struct st_plan *plan, const struct st_function *function)
{
    struct st_coverage *coverage = &planned_of(plan, function)->coverage;
    ST_AUTO_FREE st_probes found = {0};
    if (plan->wants_held) {
        *coverage = st_probes_find_held(plan->functions, function, &found);
    }
    if (!coverage->counts) {
        *coverage = st_probes_find(plan->functions, function, &found);
    }

    /* Only the ends of a named root's polls tell what runs outside it. */
    coverage->leaves &= plan->wants_leaves || function->kind == ST_FUNCTION_FUTURE ||
                        planned_of(plan, function)->is_root;
    if (plan->most_addresses && !st_budget_fit(plan, function, &found, coverage)) {
        planned_of(plan, function)->has_no_room = true;
    }
    ST_VEC_EACH (probe, &found) {
        if (probe->role != ST_PROBE_LEAVE || coverage->leaves) {
            index_probe(plan, probe);
        }
    }
}

/* Queues the function, unless it has been reached before. */
static void reach(struct st_plan *plan, size_t index)
{
    if (!plan->planned[index].is_reached) {
        plan->planned[index].is_reached = true;
        st_vec_add(&plan->queue, (uint32_t)index);
    }
}

/* All that something other than an .await may run: an executor, a vtable, a written future. */
static void reach_open(struct st_plan *plan)
{
    for (size_t i = 0; !plan->is_open && i < plan->functions->all.count; i++) {
        const struct st_function *function = &plan->functions->all.items[i];
        if (function->kind != ST_FUNCTION_SYNC && !function->is_only_awaited) {
            reach(plan, i);
        }
    }
    plan->is_open = true;
}

static void reach_awaited(struct st_plan *plan, const struct st_function *function)
{
    planned_of(plan, function)->is_discovered = true;
    for (uint32_t i = 0; i < function->await_count; i++) {
        uint32_t awaited = plan->functions->awaits.items[function->first_await + i].function;
        if (awaited != ST_NO_FUNCTION) {
            reach(plan, awaited);
        }
    }
    if (function->awaits_others || function->kind != ST_FUNCTION_ASYNC) {
        reach_open(plan);
    }
}

/* No event will tell when a function without probes runs, so what it awaits is wanted at once. */
static void drain_queue(struct st_plan *plan)
{
    while (plan->queue.count > 0) {
        uint32_t index = plan->queue.items[--plan->queue.count];
        const struct st_function *function = &plan->functions->all.items[index];
        if (plan->planned[index].is_listed) {
            add_probes(plan, function);
        }
        if (!plan->planned[index].coverage.counts && function->kind != ST_FUNCTION_SYNC) {
            reach_awaited(plan, function);
        }
    }
}

void st_plan_discover(struct st_plan *plan, const struct st_function *function)
{
    if (planned_of(plan, function)->is_discovered) {
        return;
    }
    reach_awaited(plan, function);
    for (size_t i = 0; !plan->has_helpers && i < plan->functions->all.count; i++) {
        if (plan->functions->all.items[i].kind == ST_FUNCTION_SYNC && plan->planned[i].is_listed) {
            reach(plan, i);
        }
    }
    plan->has_helpers = true;
    drain_queue(plan);
}

void st_plan_discover_all(struct st_plan *plan)
{
    for (size_t i = 0; i < plan->probes.count; i++) {
        if (plan->probes.items[i].role == ST_PROBE_ENTER) {
            st_plan_discover(plan, plan->probes.items[i].function);
        }
    }
}

static bool counts_a_root(const struct st_plan *plan)
{
    for (size_t i = 0; i < plan->functions->all.count; i++) {
        if (plan->planned[i].is_root && plan->planned[i].coverage.counts) {
            return true;
        }
    }
    return false;
}

struct st_plan *st_plan_open(const struct st_functions *functions,
                             const struct st_plan_options *options, struct st_error *err)
{
    struct st_plan *plan = st_xnew(struct st_plan);
    plan->functions = functions;
    plan->wants_leaves = options->wants_leaves;
    plan->most_addresses = options->most_addresses;
    plan->wants_held = options->wants_held;
    plan->planned = st_xnew_array(struct st_planned, functions->all.count + 1);
    for (size_t i = 0; i < functions->all.count; i++) {
        const struct st_function *function = &functions->all.items[i];
        struct st_planned *planned = &plan->planned[i];
        planned->is_root = options->root && st_function_is_called(function, options->root);
        planned->is_listed = planned->is_root || st_whitelist_has(options->whitelist, function);
        if (planned->is_root) {
            plan->has_root = true;
            reach(plan, i);
        }
    }
    if (!plan->has_root) {
        reach_open(plan);
    }
    drain_queue(plan);
    if (options->wants_wakes && plan->probes.count > 0) {
        add_wakes(plan);
    }

    if (plan->has_root && !counts_a_root(plan)) {
        st_fail(err,
                "%s: the optimizer has left no place to count the root %s at; use a debug "
                "build, or a root that `async list` shows as counted",
                functions->module->path, options->root);
        st_plan_close(plan);
        return NULL;
    }
    return plan;
}

void st_plan_close(struct st_plan *plan)
{
    if (plan) {
        st_vec_free(&plan->probes);
        st_vec_free(&plan->next_at);
        st_vec_free(&plan->queue);
        st_map_free(&plan->first_at);
        free(plan->planned);
        free(plan);
    }
}

const struct st_probe *st_plan_probe_at(const struct st_plan *plan, uint64_t elf_addr)
{
    uint64_t number = st_map_get(&plan->first_at, elf_addr);
    return number ? &plan->probes.items[number - 1] : NULL;
}

const struct st_probe *st_plan_next_probe(const struct st_plan *plan, const struct st_probe *probe)
{
    uint32_t number = plan->next_at.items[probe - plan->probes.items];
    return number ? &plan->probes.items[number - 1] : NULL;
}

bool st_plan_thin(struct st_plan *plan, const struct st_function *function)
{
    bool is_probed = false;
    ST_VEC_EACH (probe, &plan->probes) {
        if (probe->function == function && probe->wants_caller) {
            return false;
        }
        is_probed |= probe->function == function;
    }
    if (!is_probed || function->kind != ST_FUNCTION_ASYNC ||
        !planned_of(plan, function)->coverage.leaves) {
        return false;
    }
    planned_of(plan, function)->coverage = (struct st_coverage){.counts = true, .is_thin = true};
    return true;
}

struct st_coverage st_plan_coverage(const struct st_plan *plan, const struct st_function *function)
{
    return planned_of(plan, function)->coverage;
}

bool st_plan_is_root(const struct st_plan *plan, const struct st_function *function)
{
    return plan->has_root ? planned_of(plan, function)->is_root
                          : function->kind != ST_FUNCTION_SYNC;
}
