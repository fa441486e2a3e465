#include "tools/async/tracing/tracer.h"

#include <assert.h>

#include "base/must.h"
#include "module/symbols_by_name.h"
#include "rust/merged_polls.h"

typedef ST_VEC(struct st_plan *) plan_list;

void st_tracer_free(struct st_tracer *tracer)
{
    st_tracer_end_run(tracer);
    ST_VEC_EACH (program, &tracer->programs) {
        st_functions_close(program->functions);
        st_cache_release(program->running, false);
        st_cache_release(program->file, true);
    }
    st_vec_free(&tracer->programs);
    st_vec_free(&tracer->functions);
}

bool st_tracer_add_file(struct st_tracer *tracer, struct st_cached *file, struct st_error *err)
{
    struct st_module *module = st_cached_module(file, err);
    if (!module) {
        st_cache_release(file, false);
        return false;
    }
    st_vec_add(&tracer->programs, (struct st_traced_program){.file = file, .module = module});
    return true;
}

bool st_tracer_add_path(struct st_tracer *tracer, const char *path, struct st_error *err)
{
    struct st_cached *file = st_cache_open(&tracer->symbolizer->cache, path, err);
    if (!file || !st_tracer_add_file(tracer, file, err)) {
        return false;
    }
    if (!st_vec_last(&tracer->programs)->module->elf) {
        tracer->programs.count--;
        st_cache_release(file, false);
        return st_fail(err, "%s: not an ELF file", path);
    }
    return true;
}

bool st_tracer_read_functions(struct st_tracer *tracer, struct st_traced_program *program,
                              struct st_error *err)
{
    if (!program->functions) {
        program->functions = st_functions_read(program->module, err);
    }
    tracer->functions.count = 0;
    ST_VEC_EACH (each, &tracer->programs) {
        if (each->functions) {
            st_vec_add(&tracer->functions, each->functions);
        }
    }
    return program->functions;
}

bool st_tracer_check_whitelist(const struct st_tracer *tracer, const struct st_whitelist *whitelist,
                               struct st_error *err)
{
    return st_whitelist_check(whitelist, tracer->functions.items, tracer->functions.count,
                              &tracer->symbolizer->settings.warner, err);
}

void st_tracer_begin_run(struct st_tracer *tracer, uint64_t blocking_ns)
{
    assert(!tracer->instances);
    tracer->instances = st_instances_new(blocking_ns);
}

void st_tracer_end_run(struct st_tracer *tracer)
{
    ST_VEC_EACH (program, &tracer->programs) {
        st_plan_close(program->plan);
        program->plan = NULL;
        st_map_free(&program->triggers);
    }
    st_vec_free(&tracer->triggers);
    st_instances_free(tracer->instances);
    tracer->instances = NULL;
}

/* Appends one for each program, which is NULL if that is not traced. */
static bool open_plans(const struct st_tracer *tracer, const struct st_plan_options *options,
                       plan_list *plans, struct st_error *err)
{
    struct st_plan_options shared = *options;
    if (tracer->most_breakpoints) {
        shared.most_addresses = st_max(tracer->most_breakpoints / tracer->programs.count, 1);
    }

    bool has_root = false;
    ST_VEC_EACH (program, &tracer->programs) {
        struct st_plan *plan = NULL;
        if (program->functions && !(plan = st_plan_open(program->functions, &shared, err))) {
            return false;
        }
        st_vec_add(plans, plan);
        has_root |= plan && plan->has_root;
    }
    return has_root || !options->root ||
           st_fail_as(err, ENOENT, "no function is named '%s'; see `symtrail async list`",
                      options->root);
}

static void close_plans(plan_list *plans)
{
    ST_VEC_EACH (plan, plans) {
        st_plan_close(*plan);
    }
    st_vec_free(plans);
}

bool st_tracer_check_plan(const struct st_tracer *tracer, const struct st_plan_options *options,
                          struct st_error *err)
{
    ST_CLEANUP(close_plans) plan_list plans = {0};
    return open_plans(tracer, options, &plans, err);
}

bool st_tracer_plan(struct st_tracer *tracer, const struct st_plan_options *options,
                    struct st_error *err)
{
    ST_CLEANUP(close_plans) plan_list plans = {0};
    if (!open_plans(tracer, options, &plans, err)) {
        return false;
    }
    for (size_t i = 0; i < plans.count; i++) {
        struct st_traced_program *program = &tracer->programs.items[i];
        struct st_plan *old = program->plan;
        program->plan = plans.items[i];
        plans.items[i] = old;
        if (program->plan) {
            st_instances_note_plan(tracer->instances, program->plan);
        }
    }
    return true;
}

static void place_trigger(struct st_traced_program *program, struct st_trigger *trigger,
                          uint64_t bit)
{
    ST_AUTO_FREE st_u64s entries = {0};
    struct st_found_symbol symbol;
    struct st_error ignored;
    if (program->functions) {
        st_probes_entries(program->functions, trigger->function, &entries, &trigger->is_complete);
    }
    if (entries.count == 0 && trigger->takes_symbols &&
        st_module_first_named(program->module, st_slice_of(trigger->function), &symbol, &ignored) &&
        symbol.space == ST_SPACE_CODE) {
        st_vec_add(&entries, symbol.elf_addr);
    }
    ST_VEC_EACH (entry, &entries) {
        st_must(
            st_map_put(&program->triggers, *entry, st_map_get(&program->triggers, *entry) | bit));
        trigger->has_entries = true;
    }
}

bool st_tracer_add_trigger(struct st_tracer *tracer, struct st_trigger *trigger,
                           struct st_error *err)
{
    assert(tracer->triggers.count < 8 * sizeof tracer->fired);
    uint64_t bit = (uint64_t)1 << tracer->triggers.count;
    st_vec_add(&tracer->triggers, trigger->function);
    trigger->has_entries = false;
    trigger->is_complete = true;
    ST_VEC_EACH (program, &tracer->programs) {
        if (program->functions &&
            !st_merged_check_unshared(program->functions, trigger->function, err)) {
            return false;
        }
        place_trigger(program, trigger, bit);
    }
    return true;
}

const char *st_tracer_name_triggers(const struct st_tracer *tracer, uint64_t bits,
                                    struct st_async_tree *tree)
{
    const char *names = "";
    for (size_t i = 0; i < tracer->triggers.count; i++) {
        if (bits >> i & 1) {
            names = st_async_tree_format(tree, "%s%s%s", names, *names ? ", " : "",
                                         tracer->triggers.items[i]);
        }
    }
    return names;
}

void st_tracer_annotate(struct st_tracer *tracer, uint64_t now_ns, struct st_async_tree *tree)
{
    ST_VEC_EACH (program, &tracer->programs) {
        if (program->plan) {
            st_instances_annotate(tracer->instances, program->plan,
                                  &(struct st_moment){.time_ns = now_ns}, tree, 0);
        }
    }
}
