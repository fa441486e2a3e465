/*
 * What all ways of tracing share: the programs, their plans of probes, the triggers of `--at`, and
 * the instances of futures. Not thread-safe.
 *
 * A back end sets the probes that the plans want, and delivers their hits to the instances. There
 * are two: uprobes in a local process (uprobes.h), and breakpoints of a debugger (../session.h).
 */
#pragma once

#include "symbolize/symbolizer.h"
#include "tools/async/tracing/instances.h"

struct st_traced_program {
    struct st_cached *file;
    struct st_module *module;
    struct st_cached *running;      /* a stripped copy that the process runs instead; or NULL */
    struct st_functions *functions; /* NULL until they are read; only then is it traced */
    struct st_plan *plan;           /* or NULL */
    struct st_map triggers;         /* by ELF address: a bit for each trigger there */
};

/* Set `symbolizer`, and zero the rest. */
struct st_tracer {
    struct symtrail *symbolizer;
    ST_VEC(struct st_traced_program) programs;
    ST_VEC(struct st_functions *) functions; /* of those programs that have them, in order */
    size_t most_breakpoints;                 /* that the target has for probes; 0 for any number */

    /* These last for one run of the programs. */
    struct st_instances *instances;
    ST_VEC(const char *) triggers; /* the functions whose entry asks for a snapshot */
    uint64_t fired;                /* a bit for each that a thread waits at; a back end sets them */
};

/* Leaves it with no programs. */
void st_tracer_free(struct st_tracer *tracer);

/* Takes the hold on the file over, also on failure. It moves the other programs. */
bool st_tracer_add_file(struct st_tracer *tracer, struct st_cached *file, struct st_error *err);

/* The same for an ELF file by its path. */
bool st_tracer_add_path(struct st_tracer *tracer, const char *path, struct st_error *err);

/* Does nothing the second time. */
bool st_tracer_read_functions(struct st_tracer *tracer, struct st_traced_program *program,
                              struct st_error *err);

/* Warns of rules that fit nothing in any program. It fails if no rule fits. */
bool st_tracer_check_whitelist(const struct st_tracer *tracer, const struct st_whitelist *whitelist,
                               struct st_error *err);

/* Whether st_tracer_plan would succeed. The code in err is ENOENT if no program has the root. */
bool st_tracer_check_plan(const struct st_tracer *tracer, const struct st_plan_options *options,
                          struct st_error *err);

/* A run begins with no plans, triggers or instances. See st_instances_new for `blocking_ns`. */
void st_tracer_begin_run(struct st_tracer *tracer, uint64_t blocking_ns);
void st_tracer_end_run(struct st_tracer *tracer);

/* Replaces the plans of all programs, or on failure of none. CIDs and counts are kept. */
bool st_tracer_plan(struct st_tracer *tracer, const struct st_plan_options *options,
                    struct st_error *err);

struct st_trigger {
    const char *function; /* it is not copied */
    bool takes_symbols;   /* a symbol of that name will do, as for code in C or assembly */

    /* What st_tracer_add_trigger has found. */
    bool has_entries;
    bool is_complete; /* no call is inlined so that it would pass them by */
};

/* There may be 64. It fails if the function shares its code with another. */
bool st_tracer_add_trigger(struct st_tracer *tracer, struct st_trigger *trigger,
                           struct st_error *err);

/* The names of the triggers with these bits, as a string in the tree. */
const char *st_tracer_name_triggers(const struct st_tracer *tracer, uint64_t bits,
                                    struct st_async_tree *tree);

/* Gives CIDs and counts to a snapshot of one address space that has all the programs. */
void st_tracer_annotate(struct st_tracer *tracer, uint64_t now_ns, struct st_async_tree *tree);
