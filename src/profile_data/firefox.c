/*
 * A profile in the Firefox Profiler's processed format, which has weights where its Gecko format
 * has none. In this version each thread has its own tables. The profiler upgrades it on loading.
 */
#include "base/sort.h"
#include "profile_data/frame_table.h"
#include "profile_data/writing.h"

#define GECKO_VERSION 24
#define PROCESSED_VERSION 49
#define LIBRARY_RESOURCE 1
#define WAITING_CATEGORY ST_FRAME_KINDS

/* Numbers some of the profile's things from 0, for one thread. */
struct numbering {
    struct st_map numbers;
    st_u64s keys;
};

struct firefox_sample {
    uint64_t time_us;
    uint64_t weight;
    uint32_t stack;
    bool is_running;
};

struct firefox_thread {
    struct numbering strings;
    struct numbering resources; /* modules' strings */
    struct numbering functions; /* the first frame of each */
    struct numbering frames;    /* labels */
    struct numbering stacks;    /* a prefix plus one, and a frame */
    struct st_map stack_of_call;
    ST_VEC(struct firefox_sample) samples;
};

struct firefox_writer {
    const struct st_profile *profile;
    struct st_frame_table table;
    st_u32s function_of; /* by label: the first label of its function */
    struct firefox_thread thread;
    st_u32s path;
    struct st_buffer out;
    struct st_json json;
};

static uint32_t number_of(struct numbering *numbering, uint64_t key)
{
    uint64_t number = st_map_get(&numbering->numbers, key);
    if (!number) {
        st_vec_add(&numbering->keys, key);
        number = numbering->keys.count;
        st_must(st_map_put(&numbering->numbers, key, number));
    }
    return (uint32_t)number - 1;
}

static void thread_free(struct firefox_thread *thread)
{
    struct numbering *all[] = {&thread->strings, &thread->resources, &thread->functions,
                               &thread->frames, &thread->stacks};
    for (size_t i = 0; i < ST_COUNT(all); i++) {
        st_map_free(&all[i]->numbers);
        st_vec_free(&all[i]->keys);
    }
    st_map_free(&thread->stack_of_call);
    st_vec_free(&thread->samples);
    *thread = (struct firefox_thread){0};
}

/* Stacks are numbered from 1 here, so that 0 is the empty one. */
static uint32_t push_frame(struct firefox_thread *thread, uint32_t stack, uint32_t label)
{
    return 1 +
           number_of(&thread->stacks, (uint64_t)stack << 32 | number_of(&thread->frames, label));
}

static uint32_t stack_of(struct firefox_writer *writer, const struct st_profile_stack *from)
{
    const struct st_profile_call *calls = writer->profile->calls.items;
    const struct st_labels *labels = &writer->table.labels;
    struct firefox_thread *thread = &writer->thread;
    uint32_t call = from->call;
    for (writer->path.count = 0; call && !st_map_get(&thread->stack_of_call, call);) {
        st_vec_add(&writer->path, call);
        call = calls[call].caller;
    }

    uint32_t stack = (uint32_t)st_map_get(&thread->stack_of_call, call);
    for (size_t i = writer->path.count; i-- > 0;) {
        const uint32_t *start = &labels->starts.items[calls[writer->path.items[i]].location];
        for (uint32_t frame = start[1]; frame-- > start[0];) {
            stack = push_frame(thread, stack, labels->frames.items[frame]);
        }
        st_must(st_map_put(&thread->stack_of_call, writer->path.items[i], stack));
    }
    stack = stack ? stack : push_frame(thread, 0, labels->unknown);
    uint32_t state = labels->states[from->state];
    return state == ST_PROFILE_NONE ? stack : push_frame(thread, stack, state);
}

/* A long wait is a sample at each end, so that the timeline draws it at its length. */
static void add_samples(struct firefox_writer *writer, const struct st_profile_stack *from,
                        struct st_sample_run run)
{
    uint32_t stack = stack_of(writer, from);
    bool is_running = from->state == ST_RUN_RUNNING;
    uint64_t untimed = from->count;
    for (const struct st_profile_sample *sample = run.first; sample != run.end; sample++) {
        uint64_t later = writer->profile->period_ns ? sample->count - 1 : 0;
        uint64_t end_us = sample->time_us + later * writer->profile->period_ns / 1000;
        st_vec_add(
            &writer->thread.samples,
            (struct firefox_sample){sample->time_us, sample->count - later, stack, is_running});
        if (later) {
            st_vec_add(&writer->thread.samples,
                       (struct firefox_sample){end_us, later, stack, is_running});
        }
        untimed -= sample->count;
    }
    if (untimed) {
        st_vec_add(&writer->thread.samples, (struct firefox_sample){0, untimed, stack, is_running});
    }
}

/* An array under `key`, with one value for each `item` of a vector. */
#define PUT_COLUMN(json, key, item, vec, put, ...)                                                 \
    do {                                                                                           \
        st_json_array(json, key);                                                                  \
        ST_VEC_EACH (item, vec) {                                                                  \
            put(json, NULL, __VA_ARGS__);                                                          \
        }                                                                                          \
        st_json_end_array(json);                                                                   \
    } while (0)

/* Arrays under each of the keys, which end with NULL, that repeat one JSON value. */
static void put_constants(struct st_json *json, size_t count, const char *value,
                          const char *const *keys)
{
    for (; *keys; keys++) {
        st_json_array(json, *keys);
        for (size_t i = 0; i < count; i++) {
            st_put(st_json_value(json, NULL), value);
        }
        st_json_end_array(json);
    }
}

#define PUT_CONSTANTS(json, count, value, ...)                                                     \
    put_constants(json, count, value, (const char *const[]){__VA_ARGS__, NULL})

static void begin_table(struct st_json *json, const char *key, size_t length)
{
    st_json_object(json, key);
    st_json_number(json, "length", length);
}

static unsigned category_of(const struct firefox_writer *writer, uint64_t label)
{
    const uint32_t *states = writer->table.labels.states;
    bool is_idle = label == states[ST_RUN_BLOCKED] || label == states[ST_RUN_SUSPENDED];
    return is_idle ? WAITING_CATEGORY : writer->table.frames.items[label].kind;
}

static void put_samples_and_stacks(struct firefox_writer *writer)
{
    struct st_json *json = &writer->json;
    struct firefox_thread *thread = &writer->thread;
    st_vec_sort_by(&thread->samples, time_us);
    begin_table(json, "samples", thread->samples.count);
    PUT_COLUMN(json, "stack", each, &thread->samples, st_json_number, each->stack - 1);
    PUT_COLUMN(json, "time", each, &thread->samples, st_json_fraction, (double)each->time_us / 1000,
               3);
    PUT_COLUMN(json, "weight", each, &thread->samples, st_json_number, each->weight);
    PUT_COLUMN(json, "threadCPUDelta", each, &thread->samples, st_json_number,
               each->is_running ? each->weight * writer->profile->period_ns / 1000 : 0);
    st_json_word(json, "weightType", "samples");
    st_json_end_object(json);

    const st_u64s *stacks = &thread->stacks.keys;
    begin_table(json, "stackTable", stacks->count);
    PUT_COLUMN(json, "prefix", key, stacks, st_json_number_or_null, (*key >> 32) - 1, *key >> 32);
    PUT_COLUMN(json, "frame", key, stacks, st_json_number, (uint32_t)*key);
    PUT_COLUMN(json, "category", key, stacks, st_json_number,
               category_of(writer, thread->frames.keys.items[(uint32_t)*key]));
    PUT_CONSTANTS(json, stacks->count, "0", "subcategory");
    st_json_end_object(json);
}

static void put_frames_and_functions(struct firefox_writer *writer)
{
    struct st_json *json = &writer->json;
    struct firefox_thread *thread = &writer->thread;
    const struct st_table_frame *known = writer->table.frames.items;
    const st_u64s *frames = &thread->frames.keys;
    begin_table(json, "frameTable", frames->count);
    PUT_COLUMN(json, "func", label, frames, st_json_number,
               number_of(&thread->functions, writer->function_of.items[*label]));
    PUT_COLUMN(json, "category", label, frames, st_json_number, category_of(writer, *label));
    PUT_COLUMN(json, "line", label, frames, st_json_number_or_null, known[*label].line,
               known[*label].line);
    PUT_COLUMN(json, "inlineDepth", label, frames, st_json_number, known[*label].is_inlined);
    PUT_CONSTANTS(json, frames->count, "-1", "address");
    PUT_CONSTANTS(json, frames->count, "0", "subcategory");
    PUT_CONSTANTS(json, frames->count, "null", "nativeSymbol", "innerWindowID", "implementation",
                  "column");
    st_json_end_object(json);

    const st_u64s *functions = &thread->functions.keys;
    begin_table(json, "funcTable", functions->count);
    PUT_COLUMN(json, "name", label, functions, st_json_number,
               number_of(&thread->strings, known[*label].name));
    PUT_COLUMN(json, "fileName", label, functions, st_json_number_or_null,
               number_of(&thread->strings, known[*label].file), known[*label].file);
    PUT_COLUMN(json, "resource", label, functions, st_json_signed,
               known[*label].module ? (int64_t)number_of(&thread->resources, known[*label].module)
                                    : -1);
    PUT_CONSTANTS(json, functions->count, "false", "isJS", "relevantForJS");
    PUT_CONSTANTS(json, functions->count, "null", "lineNumber", "columnNumber");
    st_json_end_object(json);
}

static void put_other_tables(struct firefox_writer *writer)
{
    struct st_json *json = &writer->json;
    struct firefox_thread *thread = &writer->thread;
    const st_u64s *resources = &thread->resources.keys;
    begin_table(json, "resourceTable", resources->count);
    PUT_COLUMN(json, "name", name, resources, st_json_number, number_of(&thread->strings, *name));
    PUT_COLUMN(json, "type", name, resources, st_json_number, LIBRARY_RESOURCE);
    PUT_CONSTANTS(json, resources->count, "null", "lib", "host");
    st_json_end_object(json);

    begin_table(json, "markers", 0);
    PUT_CONSTANTS(json, 0, "", "category", "data", "endTime", "name", "phase", "startTime");
    st_json_end_object(json);
    begin_table(json, "nativeSymbols", 0);
    PUT_CONSTANTS(json, 0, "", "address", "functionSize", "libIndex", "name");
    st_json_end_object(json);

    PUT_COLUMN(json, "stringArray", number, &thread->strings.keys, st_json_slice,
               writer->table.strings.keys.items[*number]);
}

static void put_thread(struct firefox_writer *writer, const struct st_profile_thread *thread)
{
    struct st_json *json = &writer->json;
    const char *name = thread->name ? thread->name : "all";
    st_json_object(json, NULL);
    st_json_string(json, "name", name);
    st_json_string(json, "processName", thread->process_name ? thread->process_name : name);
    st_put_format(st_json_value(json, "pid"), "\"%u\"", thread->pid);
    st_json_number(json, "tid", thread->tid);
    st_json_bool(json, "isMainThread", thread->pid == thread->tid);
    st_json_word(json, "processType", "default");
    st_json_number(json, "processStartupTime", 0);
    st_json_null(json, "processShutdownTime");
    st_json_number(json, "registerTime", 0);
    st_json_null(json, "unregisterTime");
    PUT_CONSTANTS(json, 0, "", "pausedRanges");

    put_samples_and_stacks(writer);
    put_frames_and_functions(writer);
    put_other_tables(writer);
    st_json_end_object(json);
    thread_free(&writer->thread);
}

static void put_categories(struct st_json *json)
{
    static const char *const categories[][2] = {
        [ST_FRAME_OF_USER] = {"User", "yellow"},      [ST_FRAME_OF_LIBRARY] = {"Library", "green"},
        [ST_FRAME_OF_KERNEL] = {"Kernel", "orange"},  [ST_FRAME_OF_NOBODY] = {"Other", "grey"},
        [WAITING_CATEGORY] = {"Idle", "transparent"},
    };
    st_json_array(json, "categories");
    for (size_t i = 0; i < ST_COUNT(categories); i++) {
        st_json_object(json, NULL);
        st_json_word(json, "name", categories[i][0]);
        st_json_word(json, "color", categories[i][1]);
        st_json_strings(json, "subcategories", (const char *const[]){"Other"}, 1);
        st_json_end_object(json);
    }
    st_json_end_array(json);
}

static void put_notes(struct st_json *json, const struct st_profile *profile)
{
    st_json_array(json, "extra");
    st_json_object(json, NULL);
    st_json_word(json, "label", "Notes");
    st_json_array(json, "entries");
    ST_VEC_EACH (note, &profile->notes) {
        st_json_object(json, NULL);
        st_json_word(json, "label", "Note");
        st_json_word(json, "format", "string");
        st_json_string(json, "value", *note);
        st_json_end_object(json);
    }
    st_json_end_array(json);
    st_json_end_object(json);
    st_json_end_array(json);
}

static void put_meta(struct st_json *json, const struct st_profile *profile)
{
    st_json_object(json, "meta");
    st_json_number(json, "version", GECKO_VERSION);
    st_json_number(json, "preprocessedProfileVersion", PROCESSED_VERSION);
    st_json_string(json, "product", profile->title ? profile->title : "symtrail");
    st_json_fraction(json, "interval", profile->period_ns ? (double)profile->period_ns / 1e6 : 1,
                     6);
    st_json_fraction(json, "startTime", (double)profile->start_ns / 1e6, 3);
    st_json_number(json, "processType", 0);
    st_json_number(json, "stackwalk", 1);
    st_json_bool(json, "symbolicated", true);
    st_json_bool(json, "usesOnlyOneStackType", true);
    st_json_bool(json, "sourceCodeIsNotOnSearchfox", true);
    PUT_CONSTANTS(json, 0, "", "markerSchema");
    st_json_object(json, "sampleUnits");
    st_json_word(json, "time", "ms");
    st_json_word(json, "eventDelay", "ms");
    st_json_word(json, "threadCPUDelta", "\u00b5s");
    st_json_end_object(json);
    put_categories(json);
    if (profile->notes.count > 0) {
        put_notes(json, profile);
    }
    st_json_end_object(json);
}

static void find_functions(struct firefox_writer *writer)
{
    ST_CLEANUP(st_dict_free) struct st_dict firsts = {0};
    for (uint32_t label = 0; label < writer->table.frames.count; label++) {
        const struct st_table_frame *frame = &writer->table.frames.items[label];
        uint32_t parts[] = {frame->name, frame->module, frame->file};
        struct st_key key = ST_KEY(st_key_of(parts));
        st_must(st_dict_get(&firsts, key) || st_dict_put(&firsts, key, label + 1));
        st_vec_add(&writer->function_of, (uint32_t)st_dict_get(&firsts, key) - 1);
    }
}

static bool write_threads(struct firefox_writer *writer, int fd, struct st_error *err)
{
    const struct st_profile *profile = writer->profile;
    struct st_sample_run run = {0};
    st_json_array(&writer->json, "threads");
    ST_VEC_EACH (stack, &profile->stacks) {
        run = st_samples_of(profile, stack, run);
        add_samples(writer, stack, run);
        if (stack == st_vec_last(&profile->stacks) || stack[1].thread != stack->thread) {
            put_thread(writer, &profile->threads.items[stack->thread]);
        }
        if (!st_spill(&writer->out, fd, err)) {
            return false;
        }
    }
    st_json_end_array(&writer->json);
    st_json_end_object(&writer->json);
    st_json_end_line(&writer->json);
    return st_buffer_flush(&writer->out, fd, err);
}

bool st_profile_write_firefox(const struct st_profile *profile, int fd, struct st_error *err)
{
    struct firefox_writer writer = {.profile = profile, .json = st_json_into(&writer.out)};
    st_frame_table_build(&writer.table, profile);
    find_functions(&writer);
    st_json_object(&writer.json, NULL);
    put_meta(&writer.json, profile);
    PUT_CONSTANTS(&writer.json, 0, "", "libs");
    bool ok = write_threads(&writer, fd, err);

    thread_free(&writer.thread);
    st_frame_table_free(&writer.table);
    st_vec_free(&writer.function_of);
    st_vec_free(&writer.path);
    st_buffer_free(&writer.out);
    return ok;
}
