#include "tools/async/tracing/plan.h"

static struct st_planned *planned_of(const struct st_plan *plan, const struct st_function *function)
{
    return &plan->planned[function - plan->functions->all.items];
}

/* At one address, a function is entered before it is left. */
static bool index_probe(struct st_plan *plan, const struct st_probe *probe)
{
    uint32_t number = (uint32_t)plan->probes.count + 1;
    if (!st_vec_reserve(&plan->next_at, 1) || !st_vec_push(&plan->probes, *probe)) {
        return false;
    }
    plan->next_at.items[plan->next_at.count++] = 0;
    uint32_t last = (uint32_t)st_map_get(&plan->first_at, probe->elf_addr);
    if (!last) {
        return st_map_put(&plan->first_at, probe->elf_addr, number);
    }
    while (plan->next_at.items[last - 1]) {
        last = plan->next_at.items[last - 1];
    }
    plan->next_at.items[last - 1] = number;
    return true;
}

static bool add_probes(struct st_plan *plan, const struct st_function *function)
{
    struct st_coverage *coverage = &planned_of(plan, function)->coverage;
    st_probes found = {0};
    bool ok = true;
    st_probes_find(plan->functions, function, &found, coverage);
    coverage->leaves &= plan->wants_leaves || function->kind == ST_FUNCTION_FUTURE;
    ST_VEC_EACH (probe, &found) {
        ok = ok &&
             ((probe->role == ST_PROBE_LEAVE && !coverage->leaves) || index_probe(plan, probe));
    }
    st_vec_free(&found);
    return ok;
}

/* Queues the function, unless it has been reached before. */
static bool reach(struct st_plan *plan, st_u32s *work, size_t index)
{
    bool is_new = !plan->planned[index].is_reached;
    plan->planned[index].is_reached = true;
    return !is_new || st_vec_push(work, (uint32_t)index);
}

/* All that something other than an .await may run: an executor, a vtable, a written future. */
static bool reach_open(struct st_plan *plan, st_u32s *work)
{
    bool ok = true;
    for (size_t i = 0; ok && !plan->is_open && i < plan->functions->all.count; i++) {
        const struct st_function *function = &plan->functions->all.items[i];
        ok =
            function->kind == ST_FUNCTION_SYNC || function->is_only_awaited || reach(plan, work, i);
    }
    plan->is_open = true;
    return ok;
}

static bool reach_awaited(struct st_plan *plan, st_u32s *work, const struct st_function *function)
{
    bool ok = true;
    planned_of(plan, function)->is_discovered = true;
    for (uint32_t i = 0; ok && i < function->await_count; i++) {
        uint32_t awaited = plan->functions->awaits.items[function->first_await + i].function;
        ok = awaited == ST_NO_FUNCTION || reach(plan, work, awaited);
    }
    bool runs_any = function->awaits_others || function->kind != ST_FUNCTION_ASYNC;
    return ok && (!runs_any || reach_open(plan, work));
}

/* No event will tell when a function without probes runs, so what it awaits is wanted at once. */
static bool work_off(struct st_plan *plan, st_u32s *work, bool ok)
{
    while (ok && work->count > 0) {
        uint32_t index = work->items[--work->count];
        const struct st_function *function = &plan->functions->all.items[index];
        ok = (!plan->planned[index].is_listed || add_probes(plan, function)) &&
             (plan->planned[index].coverage.counts || function->kind == ST_FUNCTION_SYNC ||
              reach_awaited(plan, work, function));
    }
    st_vec_free(work);
    return ok;
}

bool st_plan_discover(struct st_plan *plan, const struct st_function *function)
{
    if (planned_of(plan, function)->is_discovered) {
        return true;
    }
    st_u32s work = {0};
    bool ok = reach_awaited(plan, &work, function);
    for (size_t i = 0; ok && !plan->has_helpers && i < plan->functions->all.count; i++) {
        ok = plan->functions->all.items[i].kind != ST_FUNCTION_SYNC ||
             !plan->planned[i].is_listed || reach(plan, &work, i);
    }
    plan->has_helpers = true;
    return work_off(plan, &work, ok);
}

bool st_plan_discover_all(struct st_plan *plan)
{
    for (size_t i = 0; i < plan->probes.count; i++) {
        if (!st_plan_discover(plan, plan->probes.items[i].function)) {
            return false;
        }
    }
    return true;
}

static bool start(struct st_plan *plan, const struct st_plan_options *options, struct st_error *err)
{
    const struct st_functions *functions = plan->functions;
    st_u32s work = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < functions->all.count; i++) {
        const struct st_function *function = &functions->all.items[i];
        struct st_planned *planned = &plan->planned[i];
        planned->is_root = options->root && st_function_is_called(function, options->root);
        planned->is_listed = planned->is_root || st_whitelist_has(options->whitelist, function);
        plan->has_root |= planned->is_root;
        ok = !planned->is_root || reach(plan, &work, i);
    }
    if (!work_off(plan, &work, ok && (plan->has_root || reach_open(plan, &work)))) {
        return st_fail_memory(err);
    }

    bool is_counted = !plan->has_root;
    for (size_t i = 0; i < functions->all.count; i++) {
        is_counted |= plan->planned[i].is_root && plan->planned[i].coverage.counts;
    }
    return is_counted ||
           st_fail(err,
                   "%s: the optimizer has left no place to count the root %s at; use a debug "
                   "build, or a root that `async list` shows as counted",
                   functions->module->path, options->root);
}

struct st_plan *st_plan_open(const struct st_functions *functions,
                             const struct st_plan_options *options, struct st_error *err)
{
    struct st_plan *plan = calloc(1, sizeof *plan);
    if (plan) {
        plan->functions = functions;
        plan->wants_leaves = options->wants_leaves;
        plan->planned = calloc(functions->all.count + 1, sizeof *plan->planned);
    }
    if (!(plan && plan->planned ? start(plan, options, err) : st_fail_memory(err))) {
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

struct st_coverage st_plan_coverage(const struct st_plan *plan, const struct st_function *function)
{
    return planned_of(plan, function)->coverage;
}

bool st_plan_is_root(const struct st_plan *plan, const struct st_function *function)
{
    return plan->has_root ? planned_of(plan, function)->is_root
                          : function->kind != ST_FUNCTION_SYNC;
}
