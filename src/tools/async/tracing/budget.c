#include "tools/async/tracing/budget.h"

#define MOST_NAMES 8

bool st_budget_fit(const struct st_plan *plan, const struct st_function *function,
                   st_probes *probes, struct st_coverage *coverage)
{
    coverage->drops = false;
    coverage->leaves &= function->kind == ST_FUNCTION_FUTURE;

    size_t kept = 0;
    size_t address_count = plan->first_at.count;
    ST_VEC_EACH (probe, probes) {
        if (probe->role != ST_PROBE_DROP && (probe->role != ST_PROBE_LEAVE || coverage->leaves)) {
            address_count += !st_plan_probe_at(plan, probe->elf_addr);
            probes->items[kept++] = *probe;
        }
    }

    bool fits = address_count <= plan->most_addresses;
    probes->count = fits ? kept : 0;
    *coverage = fits ? *coverage : (struct st_coverage){0};
    return fits;
}

void st_budget_report(const struct st_tracer *tracer, struct st_async_tree *tree)
{
    const char *names = "";
    size_t count = 0;
    ST_VEC_EACH (program, &tracer->programs) {
        const struct st_plan *plan = program->plan;
        for (size_t i = 0; plan && i < plan->functions->all.count; i++) {
            if (plan->planned[i].has_no_room && ++count <= MOST_NAMES) {
                names = st_async_tree_format(tree, "%s%s%s", names, count > 1 ? ", " : "",
                                             plan->functions->all.items[i].name);
            }
        }
    }
    if (count > 0) {
        st_async_tree_add_finding(tree,
                                  "The stub has run out of hardware breakpoints, with %zu for "
                                  "tracing, so these are not counted: %s%s. Choose what to count "
                                  "with --root or --whitelist.",
                                  tracer->most_breakpoints, names,
                                  count > MOST_NAMES ? " and more" : "");
    }
}
