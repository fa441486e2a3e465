#include "profile_data/profile.h"

#include "base/text.h"

static const struct symtrail_result blank_result;

static void begin_part(struct st_profile *profile)
{
    st_arena_init(&profile->part_arena);
    st_vec_add(&profile->calls, (struct st_profile_call){.location = ST_PROFILE_NONE});
    st_profile_add_thread(profile, &(struct st_profile_thread){0});
}

static void free_part(struct st_profile *profile)
{
    st_vec_free(&profile->calls);
    st_vec_free(&profile->threads);
    st_vec_free(&profile->samples);
    st_vec_free(&profile->stacks);
    st_vec_free(&profile->wakeups);
    st_vec_free(&profile->notes);
    st_vec_free(&profile->lines);
    st_interner_free(&profile->thread_ids);
    st_interner_free(&profile->wakeup_ids);
    st_arena_free(&profile->part_arena);
    free(profile->call_slots.items);
}

void st_profile_init(struct st_profile *profile)
{
    *profile = (struct st_profile){.unit = "samples", .sample_size = 1};
    st_arena_init(&profile->arena);
    begin_part(profile);
}

void st_profile_free(struct st_profile *profile)
{
    free_part(profile);
    st_vec_free(&profile->labels);
    st_vec_free(&profile->mappings);
    st_vec_free(&profile->locations);
    st_interner_free(&profile->mapping_ids);
    st_interner_free(&profile->location_ids);
    st_vec_free(&profile->keyed_locations);
    free(profile->address_slots.items);
    st_buffer_free(&profile->key);
    st_arena_free(&profile->arena);
}

void st_profile_restart(struct st_profile *profile)
{
    free_part(profile);
    profile->thread_ids = profile->wakeup_ids = (struct st_interner){0};
    profile->call_slots = (struct st_profile_slots){0};
    profile->total = profile->lost = profile->throttled = 0;
    memset(profile->total_by_state, 0, sizeof profile->total_by_state);
    profile->is_tallied = false;
    profile->restarts++;
    begin_part(profile);
}

static void start_key(struct st_profile *profile, const void *bytes, size_t size)
{
    st_buffer_clear(&profile->key);
    st_put_bytes(&profile->key, bytes, size);
}

static void add_to_key(struct st_profile *profile, const char *string)
{
    st_put(&profile->key, string ? string : "");
    st_put_char(&profile->key, '\0');
}

static uint32_t intern(struct st_profile *profile, struct st_interner *ids, struct st_slice key)
{
    uint32_t index = st_intern(ids, &profile->arena, key);
    st_must(index != ST_NOT_INTERNED && !profile->key.failed);
    return index;
}

const char *st_profile_keep(struct st_profile *profile, struct st_slice text)
{
    return text.length ? st_must(st_text_new(&profile->arena, text))->chars : NULL;
}

uint32_t st_profile_add_mapping(struct st_profile *profile,
                                const struct st_profile_mapping *mapping)
{
    uint64_t numbers[] = {mapping->start, mapping->end, mapping->file_offset};
    start_key(profile, numbers, sizeof numbers);
    add_to_key(profile, mapping->path);
    add_to_key(profile, mapping->build_id);

    uint32_t index = intern(profile, &profile->mapping_ids, st_buffer_slice(&profile->key));
    if (index == profile->mappings.count) {
        struct st_profile_mapping copy = *mapping;
        copy.path = st_profile_keep(profile, st_slice_of(mapping->path));
        copy.build_id = st_profile_keep(profile, st_slice_of(mapping->build_id));
        st_vec_add(&profile->mappings, copy);
    }
    return index;
}

struct symtrail_result *st_profile_new_result(struct st_profile *profile)
{
    return st_must(st_arena_new(&profile->arena, struct symtrail_result, 1));
}

struct symtrail_result *st_profile_result(struct st_profile *profile, size_t location)
{
    const struct symtrail_result **result = &profile->locations.items[location].result;
    if (*result == &blank_result) {
        *result = st_profile_new_result(profile);
    }
    return (struct symtrail_result *)*result;
}

uint32_t st_profile_add_distinct_location(struct st_profile *profile,
                                          const struct st_profile_location *location)
{
    struct st_profile_location copy = *location;
    copy.result = copy.result ? copy.result : &blank_result;
    st_must(profile->locations.count < ST_PROFILE_NONE);
    st_vec_add(&profile->locations, copy);
    return (uint32_t)profile->locations.count - 1;
}

static uint32_t add_location_as(struct st_profile *profile, struct st_slice key,
                                const struct st_profile_location *location)
{
    uint32_t id = intern(profile, &profile->location_ids, key);
    if (id == profile->keyed_locations.count) {
        st_vec_add(&profile->keyed_locations, st_profile_add_distinct_location(profile, location));
    }
    return profile->keyed_locations.items[id];
}

/* The keys of the two kinds of location without an address differ in their size. */
uint32_t st_profile_add_mark(struct st_profile *profile, const struct st_profile_reason *reason)
{
    uint64_t key = (uintptr_t)reason;
    struct st_profile_location mark = {
        .mapping = ST_PROFILE_NONE, .is_mark = true, .reason = reason};
    uint32_t index = add_location_as(profile, st_key_of(key), &mark);
    struct symtrail_result *result = st_profile_result(profile, index);
    if (!result->symbol) {
        result->frame.function = result->symbol =
            st_profile_keep(profile, st_slice_of(ST_INCOMPLETE));
    }
    return index;
}

uint32_t st_profile_add_named_location(struct st_profile *profile, const char *function,
                                       const char *file, uint32_t line)
{
    uint64_t longer_than_a_mark = line;
    start_key(profile, &longer_than_a_mark, sizeof longer_than_a_mark);
    add_to_key(profile, function);
    add_to_key(profile, file);

    size_t known = profile->locations.count;
    struct st_profile_location location = {.mapping = ST_PROFILE_NONE, .is_named = true};
    uint32_t index = add_location_as(profile, st_buffer_slice(&profile->key), &location);
    if (index == known) {
        st_profile_result(profile, index)->frame = (struct symtrail_frame){
            .function = st_profile_keep(profile, st_slice_of(function)),
            .file = st_profile_keep(profile, st_slice_of(file)),
            .line = line,
        };
    }
    return index;
}

static const char *keep_name(struct st_profile *profile, const char *name)
{
    return name && *name ? st_arena_string(&profile->part_arena, st_slice_of(name)) : NULL;
}

uint32_t st_profile_add_thread(struct st_profile *profile, const struct st_profile_thread *thread)
{
    uint32_t numbers[] = {thread->pid, thread->tid};
    start_key(profile, numbers, sizeof numbers);
    add_to_key(profile, thread->name);
    add_to_key(profile, thread->process_name);

    uint32_t index =
        st_intern(&profile->thread_ids, &profile->part_arena, st_buffer_slice(&profile->key));
    st_must(index != ST_NOT_INTERNED && !profile->key.failed);
    if (index == profile->threads.count) {
        struct st_profile_thread copy = *thread;
        copy.name = keep_name(profile, thread->name);
        copy.process_name = keep_name(profile, thread->process_name);
        st_vec_add(&profile->threads, copy);
    }
    return index;
}
