#include "profile_data/labels.h"

#include "base/dict.h"
#include "base/scan.h"

#define UNKNOWN "[unknown]"

struct label_builder {
    struct st_labels *labels;
    st_label_speller *spell;
    struct st_buffer spelling;
    struct st_buffer stand_in;
    struct st_dict namesakes; /* pairs of a module and a function */
};

static uint32_t label_of(struct label_builder *builder, const struct st_shown_frame *frame)
{
    st_buffer_clear(&builder->spelling);
    builder->spell(&builder->spelling, frame);
    uint32_t label = st_intern(&builder->labels->spellings, &builder->labels->arena,
                               st_buffer_slice(&builder->spelling));
    st_must(label != ST_NOT_INTERNED && !builder->spelling.failed && !builder->stand_in.failed);
    return label;
}

static struct st_slice module_of(const struct st_profile *profile,
                                 const struct st_profile_location *location)
{
    const char *path = location->mapping == ST_PROFILE_NONE
                           ? location->result->module
                           : profile->mappings.items[location->mapping].path;
    if (location->is_kernel && (!path || st_slice_starts(st_slice_of(path), "[kernel"))) {
        return st_slice_of("[kernel]");
    }
    return st_base_name(st_slice_of(path ? path : ""));
}

/* Functions are told apart where one symbol's name has two addresses. */
static void find_namesakes(struct st_dict *namesakes, const struct st_profile *profile)
{
    ST_CLEANUP(st_dict_free) struct st_dict starts = {0};
    ST_VEC_EACH (location, &profile->locations) {
        const struct symtrail_result *result = location->result;
        const struct symtrail_frame *frame = &result->frame;
        while (frame->caller) {
            frame = frame->caller;
        }
        if (!result->symbol || !frame->file || result->elf_address <= result->offset) {
            continue;
        }
        struct st_key key = ST_KEY(st_slice_of(result->module), st_slice_of(result->symbol));
        uint64_t start = result->elf_address - result->offset;
        uint64_t known = st_dict_get(&starts, key);
        if (!known) {
            st_must(st_dict_put(&starts, key, start));
        } else if (known != start) {
            struct st_slice name = st_slice_of(st_frame_name(result, frame));
            st_must(st_dict_put(namesakes, ST_KEY(module_of(profile, location), name), true));
        }
    }
}

/* What shows in place of a name. The brackets keep a file from passing for a function. */
static struct st_slice stand_in(struct st_buffer *out, struct st_slice module)
{
    if (module.length == 0 || module.text[0] == '[') {
        return module.length ? module : st_slice_of(UNKNOWN);
    }
    st_buffer_clear(out);
    st_put_char(out, '[');
    st_put_bytes(out, module.text, module.length);
    st_put_char(out, ']');
    return st_buffer_slice(out);
}

static bool contains(struct st_slice text, const char *part)
{
    return text.length && memmem(text.text, text.length, part, strlen(part));
}

static bool is_shared_library(struct st_slice module)
{
    return st_slice_ends(module, ".so") || contains(module, ".so.") ||
           st_slice_is(module, "[vdso]");
}

/* `_start` is the C library's too, though it is linked into the program. */
static bool is_c_library(struct st_slice module, struct st_slice name)
{
    static const char *const names[] = {"libc.so",       "libc-2.",  "libpthread.so",
                                        "libpthread-2.", "ld-musl-", "libc.musl-"};
    bool found = st_slice_is(name, "_start");
    for (size_t i = 0; !found && i < ST_COUNT(names); i++) {
        found = st_slice_starts(module, names[i]);
    }
    return found;
}

/* For code with no source line: most of Rust's standard library, and what rustc generates. */
static bool has_library_name(struct st_slice name)
{
    static const char *const paths[] = {"std::", "core::", "alloc::", "__rustc::", "__rust_"};
    bool found = st_slice_ends(name, "@plt");
    st_scan_literal(&name, "<");
    for (size_t i = 0; !found && i < ST_COUNT(paths); i++) {
        found = st_slice_starts(name, paths[i]);
    }
    return found;
}

static bool is_library(struct st_slice module, const struct symtrail_frame *frame,
                       struct st_slice name)
{
    static const char *const roots[] = {"/usr/include/", "/usr/lib/", "/usr/local/go/", "/rustc/",
                                        "/rust/deps/"};
    static const char *const folders[] = {
        "/include/c++/",   "/registry/src/", "/git/checkouts/", "/library/core/", "/library/std/",
        "/library/alloc/", "/pkg/mod/",      "/src/runtime/",   "/sysdeps/",      "/nptl/"};

    struct st_slice file = st_slice_of(frame->file);
    bool found = is_shared_library(module) || (!frame->line && has_library_name(name));
    for (size_t i = 0; !found && i < ST_COUNT(roots); i++) {
        found = st_slice_starts(file, roots[i]);
    }
    for (size_t i = 0; !found && i < ST_COUNT(folders); i++) {
        found = contains(file, folders[i]);
    }
    return found;
}

static void add_location(struct label_builder *builder, const struct st_profile_location *location,
                         struct st_slice module)
{
    const struct symtrail_result *result = location->result;
    for (const struct symtrail_frame *frame = &result->frame; frame; frame = frame->caller) {
        struct st_slice name = st_slice_of(st_frame_name(result, frame));
        bool is_of_c = is_c_library(module, name);
        struct st_shown_frame shown = {
            .name = name.length ? name : stand_in(&builder->stand_in, module),
            .module = module,
            .file = frame->file,
            .line = frame->line,
            .is_library = location->is_kernel || is_of_c || is_library(module, frame, name),
            .is_c_library = is_of_c,
            .is_shared = is_shared_library(module),
            .is_mark = location->is_mark,
            .is_named = name.length > 0 && !st_is_stand_in(location),
            .has_namesake = builder->namesakes.count > 0 &&
                            st_dict_get(&builder->namesakes, ST_KEY(module, name)),
            .is_inlined = frame->caller != NULL,
            .is_kernel = location->is_kernel,
        };
        st_vec_add(&builder->labels->frames, label_of(builder, &shown));
    }
    st_vec_add(&builder->labels->starts, (uint32_t)builder->labels->frames.count);
}

void st_put_thread(struct st_buffer *out, const struct st_profile_thread *thread)
{
    st_put(out, thread->name ? thread->name : UNKNOWN);
    if (thread->tid) {
        st_put_char(out, '/');
        st_put_decimal(out, thread->tid);
    }
}

static uint32_t command_label(struct label_builder *builder, struct st_slice name)
{
    struct st_shown_frame shown = {.name = name, .is_command = true};
    return name.length ? label_of(builder, &shown) : ST_PROFILE_NONE;
}

static void add_threads(struct label_builder *builder, const struct st_profile *profile)
{
    ST_VEC_EACH (thread, &profile->threads) {
        bool is_split = profile->splits_threads && thread->tid;
        const char *name = is_split && thread->process_name ? thread->process_name : thread->name;
        st_vec_add(&builder->labels->commands, command_label(builder, st_slice_of(name)));

        st_buffer_clear(&builder->stand_in);
        if (is_split) {
            st_put_thread(&builder->stand_in, thread);
        }
        st_vec_add(&builder->labels->threads,
                   command_label(builder, st_buffer_slice(&builder->stand_in)));
    }
}

static void add_states(struct label_builder *builder, const struct st_profile *profile)
{
    for (enum st_run_state state = 0; state < ST_RUN_STATES; state++) {
        struct st_shown_frame shown = {
            .name = stand_in(&builder->stand_in, st_slice_of(st_run_state_names[state])),
            .state = state,
        };
        bool is_shown = state != ST_RUN_RUNNING && profile->total_by_state[state] > 0;
        builder->labels->states[state] = is_shown ? label_of(builder, &shown) : ST_PROFILE_NONE;
    }
}

void st_labels_build(struct st_labels *labels, const struct st_profile *profile,
                     st_label_speller *spell)
{
    *labels = (struct st_labels){0};
    st_arena_init(&labels->arena);
    struct label_builder builder = {.labels = labels, .spell = spell};

    labels->unknown = label_of(&builder, &(struct st_shown_frame){.name = st_slice_of(UNKNOWN)});
    st_vec_add(&labels->starts, 0);
    find_namesakes(&builder.namesakes, profile);
    ST_VEC_EACH (location, &profile->locations) {
        add_location(&builder, location, module_of(profile, location));
    }
    add_threads(&builder, profile);
    add_states(&builder, profile);

    st_buffer_free(&builder.spelling);
    st_buffer_free(&builder.stand_in);
    st_dict_free(&builder.namesakes);
}

void st_labels_free(struct st_labels *labels)
{
    st_interner_free(&labels->spellings);
    st_vec_free(&labels->commands);
    st_vec_free(&labels->threads);
    st_vec_free(&labels->starts);
    st_vec_free(&labels->frames);
    st_arena_free(&labels->arena);
}

void st_labels_of_stack(const struct st_labels *labels, const struct st_profile *profile,
                        uint32_t call, st_u32s *path)
{
    path->count = 0;
    ST_EACH_CALL (each, profile, call) {
        const uint32_t *start = &labels->starts.items[each->location];
        for (uint32_t frame = start[0]; frame < start[1]; frame++) {
            st_vec_add(path, labels->frames.items[frame]);
        }
    }
    if (path->count == 0) {
        st_vec_add(path, labels->unknown);
    }
}
