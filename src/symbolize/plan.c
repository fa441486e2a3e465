#include "symbolize/plan.h"

#include "base/sort.h"

#define SYMBOLS_AS_WORK (128 * ST_KIB)
#define CODE_PER_POINT 256 /* with less, a whole table costs little more */

void st_plan_free(struct st_module_plan *plan)
{
    pthread_mutex_destroy(&plan->lock);
    st_vec_free(&plan->wanted);
    st_vec_free(&plan->queries);
    free(plan);
}

static struct st_module_plan *new_plan(struct st_plans *plans, struct st_module *module,
                                       const struct st_owner *owner)
{
    struct st_module_plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        return NULL;
    }
    plan->module = module;
    plan->units = owner->units;
    pthread_mutex_init(&plan->lock, NULL);
    if (plan->units) {
        const struct st_reader *reader = module->reader;
        plan->is_sequential = reader->ops->is_sequential && reader->ops->is_sequential(reader);
        plan->is_sparse =
            !atomic_exchange(&module->has_had_batch[owner->tier], true) && !plans->wants_whole;
    }

    if (!st_vec_push(&plans->plans, plan)) {
        st_plan_free(plan);
        return NULL;
    }
    return plan;
}

static struct st_module_plan *plan_for(struct st_plans *plans, struct st_module *module,
                                       const struct st_owner *owner)
{
    struct st_module_plan *plan = plans->recent;
    if (ST_LIKELY(plan && plan->module == module && plan->units == owner->units)) {
        return plan;
    }
    ST_VEC_EACH (each, &plans->plans) {
        if ((*each)->module == module && (*each)->units == owner->units) {
            return plans->recent = *each;
        }
    }
    return plans->recent = new_plan(plans, module, owner);
}

static bool is_built(const struct st_plans *plans, const struct st_owner *owner)
{
    const struct st_cu_table *cu_table = owner->units->tables[owner->unit];
    return st_is_whole(cu_table) || (cu_table && !plans->wants_whole &&
                                     st_table_scope_at(&cu_table->table, owner->offset) != 0);
}

/* False when memory is out. */
static bool add_query(struct st_plans *plans, struct st_module *module, uint32_t code_offset)
{
    struct st_owner owner =
        module->reader ? st_module_owner(module, code_offset) : (struct st_owner){0};
    while (ST_UNLIKELY(owner.is_unlisted)) {
        /* Building the indexed units first makes the search for the others cheaper. */
        if (owner.tier == ST_TIER_SEARCHED && !plans->may_search) {
            return st_vec_push(&plans->deferred, (struct st_deferred){module, code_offset});
        }
        if (!st_module_units(module, owner.tier)) {
            return false;
        }
        owner = st_module_owner(module, code_offset);
    }
    if (owner.units ? is_built(plans, &owner) : module->symbols[ST_SPACE_CODE] != NULL) {
        return true;
    }

    struct st_module_plan *plan = plan_for(plans, module, &owner);
    if (!plan || !owner.units) {
        return plan != NULL;
    }
    if (plan->queries.count < ST_FEW_QUERIES) {
        plan->first_offsets[plan->queries.count] = code_offset;
    }
    return st_vec_push(&plan->queries, st_sort_item(owner.unit, owner.offset));
}

void st_plans_add(struct st_plans *plans, const struct st_query *queries, size_t count)
{
    for (const struct st_query *query = queries; query < queries + count; query++) {
        uint32_t code_offset;
        if (!query->reason && query->module->freshness != ST_STALE &&
            st_layout_find(&query->module->code.layout, query->elf_addr, &code_offset)) {
            plans->out_of_memory |= !add_query(plans, query->module, code_offset);
        }
    }
}

void st_plans_add_deferred(struct st_plans *plans)
{
    plans->may_search = true;
    ST_VEC_EACH (query, &plans->deferred) {
        plans->out_of_memory |= !add_query(plans, query->module, query->code_offset);
    }
}

bool st_plan_finish(struct st_module_plan *plan, uint64_t *work)
{
    bool has_symbols = plan->module->symbols[ST_SPACE_CODE] != NULL;
    plan->is_sparse &= plan->queries.count <= plan->module->code.layout.size / CODE_PER_POINT;
    plan->spares_symbols = plan->is_sparse && !has_symbols && plan->queries.count <= ST_FEW_QUERIES;
    *work += has_symbols || plan->spares_symbols ? 0 : SYMBOLS_AS_WORK;

    ST_AUTO_FREE st_u64s spare = {0};
    bool ok = st_sort_items(&plan->queries, &spare);
    for (size_t i = 0; ok && i < plan->queries.count; i++) {
        uint32_t unit = st_sort_key(plan->queries.items[i]);
        if (i == 0 || unit != *st_vec_last(&plan->wanted)) {
            const uint64_t *keys = plan->units->map.keys;
            *work += keys[unit + 1] - (plan->is_sequential ? 0 : keys[unit]);
            ok = st_vec_push(&plan->wanted, unit);
        }
    }
    return ok;
}

const uint64_t *st_plan_queries(const struct st_module_plan *plan, uint32_t unit, size_t *count)
{
    const st_u64s *queries = &plan->queries;
    size_t end = st_count_at_most(queries->items, queries->count, st_sort_item(unit, UINT32_MAX));
    size_t first = unit ? st_count_at_most(queries->items, end, st_sort_item(unit, 0) - 1) : 0;
    *count = end - first;
    return *count ? queries->items + first : NULL;
}
