#include "symbolize/prepare.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "module/inline_scope.h"

/* Sizes are in the reader's keys, which are bytes of debug data. */
#define RUN_SIZE (128 * ST_KIB)
#define SEQUENTIAL_RUN_SIZE (512 * ST_KIB) /* each hand-over of the stream costs a wake-up */
#define WORK_PER_THREAD (768 * ST_KIB)     /* for less, a new thread's fresh pages cost more */

struct build_team {
    struct st_plans *plans;
    unsigned size;
    atomic_uint joined;
    atomic_bool out_of_memory;
};

struct build_worker {
    struct build_team *team;
    struct st_builder builder;
    st_regions regions;
    void *scratch;
};

static enum symtrail_reason reason_for(enum st_table_lack lack)
{
    if (lack == ST_LACKS_NOTHING) {
        return SYMTRAIL_COMPLETE;
    }
    return lack == ST_LACKS_SPLIT_UNIT ? SYMTRAIL_NO_SPLIT_FILE : SYMTRAIL_NO_SUPPLEMENT;
}

static const struct st_cu_table *add_caches(struct st_module *module, const struct st_table *table,
                                            bool is_sparse)
{
    size_t count = (size_t)table->scopes.count + table->files.count + table->functions.count;
    struct st_cu_table *cu_table =
        st_arena_alloc(&module->arena, sizeof *cu_table + count * sizeof(void *));
    if (cu_table) {
        cu_table->table = *table;
        for (unsigned column = 0; column < ST_ROW_COLUMNS; column++) {
            cu_table->row_fields[column] = st_packed_field_of(&table->rows, column);
        }
        cu_table->reason = reason_for(table->lack);
        cu_table->is_sparse = is_sparse;
        cu_table->paths = (void *)(cu_table + 1);
        cu_table->names = cu_table->paths + table->files.count;
        cu_table->resolved_scopes = (void *)(cu_table->names + table->functions.count);
    }
    return cu_table;
}

/* NULL when memory is out. */
static const struct st_cu_table *build_unit(struct build_worker *worker,
                                            const struct st_module_plan *plan, uint32_t unit)
{
    static const struct st_cu_table broken = {.reason = SYMTRAIL_BAD_DEBUG_DATA};
    struct st_module *module = plan->module;
    const struct st_cu_map *cu_map = &plan->units->map;
    struct st_cu_job job = {
        .key = cu_map->keys[unit], .builder = &worker->builder, .scratch = worker->scratch};
    if (!worker->scratch ||
        !st_cu_map_unit_layout(cu_map, unit, &module->code, &worker->regions, &job.layout)) {
        return NULL;
    }
    job.zero_end = job.layout.regions[0].elf_addr == 0 ? cu_map->zero_end : 0;
    if (plan->is_sparse) {
        job.points = st_plan_queries(plan, unit, &job.point_count);
    }
    st_builder_begin(job.builder, job.layout.size);

    struct st_table table = {0};
    struct st_error err;
    unsigned failures = st_memory_failures();
    bool ok = module->reader->ops->build(module->reader, &job, &table, &err);
    st_module_note_read(module);
    if (st_memory_failures() != failures) {
        return NULL;
    }
    if (ok) {
        return add_caches(module, &table, job.builder->points.count > 0);
    }
    if (st_module_check_files(module)) {
        st_warn(&module->settings->warner, "%s: %s; its unit is skipped", module->reader->path,
                err.message);
    }
    return &broken;
}

static void resolve_names(const struct st_module_plan *plan, uint32_t unit,
                          const struct st_cu_table *cu_table, const struct st_module_symbols *few)
{
    struct st_resolver resolver = {.module = plan->module, .cu_table = cu_table, .few = few};
    size_t count;
    const uint64_t *queries = st_plan_queries(plan, unit, &count);
    for (size_t first = 0; first < count; first += ST_BLOCK) {
        uint32_t scopes[ST_BLOCK];
        size_t size = st_min(count - first, ST_BLOCK);
        for (size_t i = 0; i < size; i++) {
            scopes[i] = st_table_scope_at(&cu_table->table, st_sort_payload(queries[first + i]));
            st_prefetch_scope(&resolver, scopes[i]);
        }
        for (size_t i = 0; i < size; i++) {
            st_resolve_scope(&resolver, scopes[i]);
        }
    }
}

/* A resolved scope says which bytes its symbol names, and only a sparse table keeps others away. */
static const struct st_cu_table *sparse_table(const struct st_module_plan *plan, uint32_t unit)
{
    const struct st_cu_table *cu_table = plan->units->tables[unit];
    return cu_table && cu_table->is_sparse ? cu_table : NULL;
}

static int compare_offsets(const void *left, const void *right)
{
    return st_compare(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* If these symbols do not tell all, the lookup makes the whole table after all. */
static void resolve_by_few_symbols(const struct st_module_plan *plan)
{
    uint32_t offsets[2 * ST_FEW_QUERIES];
    st_u32s points = {.items = offsets};
    for (size_t i = 0; i < plan->queries.count; i++) {
        uint64_t query = plan->queries.items[i];
        const struct st_cu_table *cu_table = sparse_table(plan, st_sort_key(query));
        if (!cu_table) {
            return;
        }
        uint32_t scope = st_table_scope_at(&cu_table->table, st_sort_payload(query));
        offsets[points.count++] = plan->first_offsets[i];
        offsets[points.count++] = st_scope_function_entry(&cu_table->table, scope);
    }
    st_vec_sort(&points, compare_offsets);

    const struct st_module_symbols *few = st_module_symbols_at(plan->module, &points);
    ST_VEC_EACH (unit, &plan->wanted) {
        const struct st_cu_table *cu_table = sparse_table(plan, *unit);
        if (few && cu_table) {
            resolve_names(plan, *unit, cu_table, few);
        }
    }
}

/* Some of the wanted units, by their places in that list. */
struct unit_run {
    size_t first;
    size_t end;
};

static struct unit_run next_run(struct st_module_plan *plan)
{
    const uint64_t *keys = plan->units->map.keys;
    const uint32_t *wanted = plan->wanted.items;
    struct unit_run run = {plan->next, st_min(plan->next + 1, plan->wanted.count)};
    for (; run.end < plan->wanted.count; run.end++) {
        uint64_t size = keys[wanted[run.end] + 1] - keys[wanted[run.first]];
        bool is_next = wanted[run.end] == wanted[run.end - 1] + 1;
        if (plan->is_sequential ? size > SEQUENTIAL_RUN_SIZE : !is_next || size > RUN_SIZE) {
            break;
        }
    }
    plan->next = run.end;
    return run;
}

static void fetch_run(const struct build_worker *worker, const struct st_module_plan *plan,
                      struct unit_run run)
{
    struct st_reader *reader = plan->module->reader;
    const uint64_t *keys = plan->units->map.keys;
    if (run.first < run.end && reader->ops->fetch && worker->scratch) {
        reader->ops->fetch(reader, worker->scratch, keys[plan->wanted.items[run.first]],
                           keys[plan->wanted.items[run.end - 1] + 1]);
    }
}

static struct unit_run take_run(const struct build_worker *worker, struct st_module_plan *plan)
{
    pthread_mutex_lock(&plan->lock);
    struct unit_run run = next_run(plan);
    if (plan->is_sequential) {
        fetch_run(worker, plan, run);
    }
    pthread_mutex_unlock(&plan->lock);

    if (!plan->is_sequential) {
        fetch_run(worker, plan, run);
    }
    return run;
}

/* A sparse table claims nothing, and never replaces another. */
static void publish(const struct st_module_plan *plan, uint32_t unit,
                    const struct st_cu_table *cu_table)
{
    const struct st_cu_table *none = NULL;
    if (plan->is_sparse) {
        atomic_compare_exchange_strong(&plan->units->tables[unit], &none, cu_table);
    } else if (cu_table) {
        atomic_store_explicit(&plan->units->tables[unit], cu_table, memory_order_release);
    } else {
        plan->units->is_claimed[unit] = false;
    }
}

static void build_run(struct build_worker *worker, const struct st_module_plan *plan,
                      struct unit_run run)
{
    for (size_t i = run.first; i < run.end; i++) {
        uint32_t unit = plan->wanted.items[i];
        if (!plan->is_sparse && atomic_exchange(&plan->units->is_claimed[unit], true)) {
            continue; /* another batch has it */
        }

        const struct st_cu_table *cu_table = build_unit(worker, plan, unit);
        publish(plan, unit, cu_table);
        if (!cu_table) {
            worker->team->out_of_memory = true;
        } else if (cu_table->resolved_scopes &&
                   plan->module->symbols[ST_SPACE_CODE]) { /* or it would wait */
            resolve_names(plan, unit, cu_table, NULL);
        }
    }

    pthread_mutex_lock(&plan->module->lock);
    pthread_cond_broadcast(&plan->module->unit_done);
    pthread_mutex_unlock(&plan->module->lock);
}

static void build_units(struct build_worker *worker, struct st_module_plan *plan)
{
    const struct st_reader_ops *ops = plan->module->reader->ops;
    worker->scratch = calloc(1, st_max(ops->scratch_size, 1));
    for (struct unit_run run = take_run(worker, plan); run.first < run.end;
         run = take_run(worker, plan)) {
        build_run(worker, plan, run);
    }
    if (worker->scratch && ops->free_scratch) {
        ops->free_scratch(worker->scratch);
    }
    free(worker->scratch);
}

static void load_symbols_once(struct st_module_plan *plan)
{
    if (!plan->spares_symbols && !atomic_flag_test_and_set(&plan->symbols_taken)) {
        st_module_symbols(plan->module, ST_SPACE_CODE); /* a lookup reports a failure */
    }
}

static void warm_up_once(struct st_module_plan *plan)
{
    struct st_reader *reader = plan->module->reader;
    if (plan->wanted.count > 0 && reader->ops->warm_up &&
        !atomic_flag_test_and_set(&plan->warm_up_taken)) {
        reader->ops->warm_up(reader, plan->units->map.keys[*st_vec_last(&plan->wanted) + 1]);
    }
}

/* The first of several threads goes straight to the units, and the others do the side jobs first.
 */
static void work(void *context)
{
    struct build_worker worker = {.team = context};
    bool is_first = worker.team->joined++ == 0;
    ST_VEC_EACH (each, &worker.team->plans->plans) {
        struct st_module_plan *plan = *each;
        if (!is_first || worker.team->size == 1) {
            load_symbols_once(plan);
        }
        if (!is_first) {
            warm_up_once(plan);
        }
        if (plan->wanted.count > 0) {
            build_units(&worker, plan);
        }
        load_symbols_once(plan);
    }
    st_builder_free(&worker.builder);
    st_vec_free(&worker.regions);
}

static void wait_for_other_batches(const struct st_module_plan *plan)
{
    struct st_module *module = plan->module;
    ST_VEC_EACH (unit, &plan->wanted) {
        if (plan->is_sparse || st_is_whole(plan->units->tables[*unit])) {
            continue;
        }
        pthread_mutex_lock(&module->lock);
        while (!st_is_whole(plan->units->tables[*unit]) && plan->units->is_claimed[*unit]) {
            pthread_cond_wait(&module->unit_done, &module->lock);
        }
        pthread_mutex_unlock(&module->lock);
    }
}

static bool run_round(struct st_plans *plans, unsigned jobs)
{
    struct build_team team = {.plans = plans, .out_of_memory = plans->out_of_memory};
    uint64_t size = 0;
    ST_VEC_EACH (plan, &plans->plans) {
        if (!st_plan_finish(*plan, &size)) {
            team.out_of_memory = true;
        }
    }

    team.size = (unsigned)st_min(jobs, 1 + size / (WORK_PER_THREAD + 1));
    st_run_parallel(team.size, work, &team);
    ST_VEC_EACH (plan, &plans->plans) {
        wait_for_other_batches(*plan);
        if ((*plan)->spares_symbols && (*plan)->wanted.count > 0 && !team.out_of_memory) {
            resolve_by_few_symbols(*plan);
        }
        st_plan_free(*plan);
    }
    st_vec_free(&plans->plans);
    plans->recent = NULL;
    return !team.out_of_memory;
}

bool st_plans_run(struct st_plans *plans, unsigned jobs)
{
    bool ok = run_round(plans, jobs);
    if (ok && plans->deferred.count > 0) {
        st_plans_add_deferred(plans);
        ok = run_round(plans, jobs);
    }
    st_vec_free(&plans->deferred);
    return ok;
}
