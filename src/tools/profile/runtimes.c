#include "tools/profile/runtimes.h"

#include "base/must.h"
#include "base/scan.h"

#define NOTABLE_PERCENT 5
#define MOST_PERCENT 50

/* What a location is, or what a stack has somewhere. */
enum trait {
    UNNAMED_GENERATED = 1 << 0,
    PYTHON_INTERPRETER = 1 << 1,
    PYTHON_NAME = 1 << 2,
    NODE_INTERPRETER = 1 << 3,
    NODE_NAME = 1 << 4,
    TRAIT_SETS = 1 << 5,
};

#define NODE_ADVICE "run node with --perf-basic-prof --interpreted-frames-native-stack"

static const struct compiler {
    const char *file; /* how the name of its program or library begins */
    const char *advice;
} compilers[] = {
    {"libjvm.", "run java with -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions "
                "-XX:+DumpPerfMapAtExit"},
    {"node", NODE_ADVICE},
    {"libnode.", NODE_ADVICE},
    {"libcoreclr.", "set DOTNET_PerfMapEnabled=1"},
};

/* The interpreters are known by symbols that stripped builds keep. */
static uint8_t traits_of(const struct st_profile_location *location)
{
    struct st_slice name = st_slice_of(location->result->symbol);
    if (location->result->reason == SYMTRAIL_JIT) {
        return st_slice_starts(name, "py::") ? PYTHON_NAME : NODE_NAME;
    }
    if (st_slice_starts(name, "_PyEval_EvalFrame") || st_slice_is(name, "PyEval_EvalFrameEx")) {
        return PYTHON_INTERPRETER;
    }
    return st_slice_is(name, "Builtins_InterpreterEntryTrampoline") ? NODE_INTERPRETER : 0;
}

/* Sums the counts by the traits of their stacks. A stream has kept only the innermost frames'. */
static void count_by_traits(const struct st_recorder *recorder, uint64_t counts[TRAIT_SETS])
{
    const struct st_profile *profile = recorder->profile;
    ST_AUTO_FREE uint8_t *of_location = st_xcalloc(profile->locations.count + 1, 1);
    ST_AUTO_FREE uint8_t *of_call = st_xcalloc(profile->calls.count, 1);
    for (size_t i = 0; i < profile->locations.count; i++) {
        of_location[i] = traits_of(&profile->locations.items[i]);
    }
    ST_VEC_EACH (version, &recorder->generators.versions) {
        const struct st_profile_location *location = &profile->locations.items[version->location];
        if (!location->reason && !location->result->symbol) {
            of_location[version->location] = UNNAMED_GENERATED;
            counts[UNNAMED_GENERATED] += profile->samples.count == 0 ? version->self : 0;
        }
    }

    for (size_t i = 1; i < profile->calls.count; i++) {
        const struct st_profile_call *call = &profile->calls.items[i];
        of_call[i] = of_call[call->caller] | of_location[call->location];
    }
    ST_VEC_EACH (sample, &profile->samples) {
        counts[of_call[sample->call]] += sample->count;
    }
}

/* The share of the stacks that have one trait, and none of some others. */
static unsigned percent_with(const struct st_recorder *recorder, const uint64_t counts[TRAIT_SETS],
                             enum trait wanted, unsigned unwanted)
{
    uint64_t sum = 0;
    for (unsigned traits = 0; traits < TRAIT_SETS; traits++) {
        sum += traits & wanted && !(traits & unwanted) ? counts[traits] : 0;
    }
    return (unsigned)(100 * sum / st_max(recorder->sample_count, 1));
}

static const char *advice_for_generated_code(const struct st_profile *profile)
{
    ST_VEC_EACH (mapping, &profile->mappings) {
        for (size_t i = 0; i < ST_COUNT(compilers); i++) {
            if (st_slice_starts(st_base_name(st_slice_of(mapping->path)), compilers[i].file)) {
                return compilers[i].advice;
            }
        }
    }
    return "have the runtime write /tmp/perf-PID.map or a jitdump file";
}

void st_note_runtimes(const struct st_recorder *recorder)
{
    struct st_profile *profile = recorder->profile;
    uint64_t counts[TRAIT_SETS] = {0};
    count_by_traits(recorder, counts);

    unsigned generated = percent_with(recorder, counts, UNNAMED_GENERATED, 0);
    unsigned python = percent_with(recorder, counts, PYTHON_INTERPRETER, PYTHON_NAME);
    unsigned node = percent_with(recorder, counts, NODE_INTERPRETER, NODE_NAME);
    if (generated >= NOTABLE_PERCENT) {
        st_profile_add_note(profile,
                            "%u%% of the stacks have generated code that no perf map names; %s",
                            generated, advice_for_generated_code(profile));
    } else if (node >= MOST_PERCENT) {
        st_profile_add_note(profile,
                            "%u%% of the stacks have the interpreter of JavaScript; to name the "
                            "functions that it runs, " NODE_ADVICE,
                            node);
    }
    if (python >= MOST_PERCENT) {
        st_profile_add_note(profile,
                            "%u%% of the stacks have the interpreter of Python; to name the "
                            "functions that it runs, pass -X perf to Python 3.12 or later, or set "
                            "PYTHONPERFSUPPORT=1",
                            python);
    }
}
