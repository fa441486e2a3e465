/* A profile's addresses, calls and counts. */
#include "base/sort.h"
#include "profile_data/profile.h"

#define FIRST_SLOT_COUNT 1024

const char *const st_run_state_names[ST_RUN_STATES] = {"running", "runnable", "blocked",
                                                       "suspended"};

enum st_run_state st_run_state_named(struct st_slice name)
{
    enum st_run_state state = ST_RUN_STATES - 1;
    while (state != ST_RUN_RUNNING && !st_slice_is(name, st_run_state_names[state])) {
        state--;
    }
    return state;
}

/* What tells an item from the others of its array. */
struct item_key {
    uint64_t first;
    uint64_t second;
};

typedef struct item_key key_reader(const struct st_profile *profile, uint32_t slot);

/* The slot that has the key, or the vacant one where it would go. */
ST_INLINE uint32_t *find_slot(const struct st_profile *profile, struct st_profile_slots slots,
                              key_reader *key_of, struct item_key key)
{
    for (size_t at = st_map_home(key.second * 0x9e3779b97f4a7c15ULL + key.first);; at++) {
        uint32_t *slot = &slots.items[at & (slots.size - 1)];
        if (*slot == 0) {
            return slot;
        }
        struct item_key known = key_of(profile, *slot);
        if (known.first == key.first && known.second == key.second) {
            return slot;
        }
    }
}

/* The same, with room for one more. */
ST_INLINE uint32_t *slot_for(const struct st_profile *profile, struct st_profile_slots *slots,
                             key_reader *key_of, struct item_key key)
{
    if (ST_UNLIKELY(slots->used * 2 >= slots->size)) {
        struct st_profile_slots old = *slots;
        slots->size = st_max(2 * old.size, (size_t)FIRST_SLOT_COUNT);
        slots->items = st_xnew_array(uint32_t, slots->size);
        for (size_t i = 0; i < old.size; i++) {
            if (old.items[i]) {
                *find_slot(profile, *slots, key_of, key_of(profile, old.items[i])) = old.items[i];
            }
        }
        free(old.items);
    }
    uint32_t *slot = find_slot(profile, *slots, key_of, key);
    slots->used += *slot == 0;
    return slot;
}

ST_INLINE struct item_key key_of_location(const struct st_profile_location *location)
{
    return (struct item_key){location->runtime_addr,
                             location->is_kernel ? UINT64_MAX : location->mapping};
}

ST_INLINE struct item_key key_of_address_slot(const struct st_profile *profile, uint32_t slot)
{
    return key_of_location(&profile->locations.items[slot - 1]);
}

uint32_t st_profile_add_location(struct st_profile *profile, uint32_t mapping,
                                 uint64_t runtime_addr, bool is_kernel)
{
    struct st_profile_location location = {
        .runtime_addr = runtime_addr, .mapping = mapping, .is_kernel = is_kernel};
    uint32_t *slot =
        slot_for(profile, &profile->address_slots, key_of_address_slot, key_of_location(&location));
    if (*slot == 0) {
        *slot = st_profile_add_distinct_location(profile, &location) + 1;
    }
    return *slot - 1;
}

ST_INLINE struct item_key key_of_call_slot(const struct st_profile *profile, uint32_t slot)
{
    return (struct item_key){profile->calls.items[slot].location,
                             profile->calls.items[slot].caller};
}

static uint32_t append_call(struct st_profile *profile, struct st_profile_call call)
{
    st_must(profile->calls.count < UINT32_MAX - 1);
    st_vec_add(&profile->calls, call);
    return (uint32_t)profile->calls.count - 1;
}

uint32_t st_profile_add_call(struct st_profile *profile, uint32_t caller, uint32_t location)
{
    assert(!profile->is_tallied);
    assert(caller < profile->calls.count && location < profile->locations.count);

    /*
     * Calls are added outside in, so the new part of a stack is a run in which each follows its
     * caller. Those are found by their place, and only the first of a run takes a slot.
     */
    struct st_profile_call call = {.location = location, .caller = caller};
    if (caller + 1 == profile->calls.count) {
        return append_call(profile, call);
    }
    const struct st_profile_call *next = &profile->calls.items[caller + 1];
    if (next->caller == caller && next->location == location) {
        return caller + 1;
    }

    uint32_t *slot = slot_for(profile, &profile->call_slots, key_of_call_slot,
                              (struct item_key){location, caller});
    if (*slot == 0) {
        *slot = append_call(profile, call);
    }
    return *slot;
}

uint32_t st_profile_add_calls(struct st_profile *profile, uint32_t caller,
                              const uint32_t *locations, size_t depth)
{
    while (depth > 0) {
        caller = st_profile_add_call(profile, caller, locations[--depth]);
    }
    return caller;
}

static void add_to_totals(struct st_profile *profile, struct st_profile_stack stack)
{
    assert(!profile->is_tallied);
    profile->total += stack.count;
    profile->total_by_state[stack.state] += stack.count;
    profile->base_total += stack.is_base ? stack.count : 0;
}

void st_profile_add_stack(struct st_profile *profile, struct st_profile_stack stack)
{
    add_to_totals(profile, stack);
    st_vec_add(&profile->stacks, stack);
}

void st_profile_add_sample(struct st_profile *profile, struct st_profile_stack stack,
                           uint64_t time_ns)
{
    struct st_profile_sample sample = {
        .time_us = time_ns / 1000 & ((1ULL << ST_SAMPLE_TIME_BITS) - 1),
        .thread = stack.thread & ((1U << ST_SAMPLE_THREAD_BITS) - 1),
        .state = stack.state & (ST_RUN_STATES - 1),
        .call = stack.call,
        .count = (uint32_t)stack.count,
    };
    if (sample.time_us != time_ns / 1000 || sample.thread != stack.thread ||
        sample.count != stack.count) {
        st_profile_add_stack(profile, stack); /* it keeps its count, and loses its time */
    } else if (sample.count > 0) {
        add_to_totals(profile, stack);
        st_vec_add(&profile->samples, sample);
    }
}

void st_profile_add_wakeup(struct st_profile *profile, const struct st_profile_wakeup *wakeup)
{
    uint32_t key[] = {wakeup->waiter.thread, wakeup->waiter.call, wakeup->waker_thread,
                      wakeup->waker_call};
    uint32_t index = st_intern(&profile->wakeup_ids, &profile->part_arena, st_key_of(key));
    st_must(index != ST_NOT_INTERNED);
    if (index < profile->wakeups.count) {
        profile->wakeups.items[index].waiter.count += wakeup->waiter.count;
    } else {
        st_vec_add(&profile->wakeups, *wakeup);
    }
}

static uint64_t order_of(uint64_t thread, uint64_t state, uint32_t call)
{
    return thread << 34 | state << 32 | call;
}

static int compare_stacks(const void *left, const void *right)
{
    const struct st_profile_stack *a = left;
    const struct st_profile_stack *b = right;
    uint64_t first = order_of(a->thread, a->state, a->call) << 1 | a->is_base;
    uint64_t second = order_of(b->thread, b->state, b->call) << 1 | b->is_base;
    return (first > second) - (first < second);
}

static int compare_samples(const void *left, const void *right)
{
    const struct st_profile_sample *a = left;
    const struct st_profile_sample *b = right;
    uint64_t first = order_of(a->thread, a->state, a->call);
    uint64_t second = order_of(b->thread, b->state, b->call);
    if (first == second) {
        first = a->time_us;
        second = b->time_us;
    }
    return (first > second) - (first < second);
}

static void merge_equal_stacks(struct st_profile *profile)
{
    st_vec_sort(&profile->stacks, compare_stacks);
    size_t kept = 0;
    ST_VEC_EACH (stack, &profile->stacks) {
        if (kept > 0 && compare_stacks(&profile->stacks.items[kept - 1], stack) == 0) {
            profile->stacks.items[kept - 1].count += stack->count;
        } else {
            profile->stacks.items[kept++] = *stack;
        }
    }
    profile->stacks.count = kept;
}

size_t st_profile_memory(const struct st_profile *profile)
{
    return profile->samples.count * sizeof *profile->samples.items +
           profile->calls.count * sizeof *profile->calls.items +
           profile->locations.count * sizeof *profile->locations.items +
           (profile->call_slots.size + profile->address_slots.size) * sizeof(uint32_t);
}

void st_profile_tally(struct st_profile *profile)
{
    if (profile->is_tallied) {
        return;
    }
    profile->is_tallied = true;
    free(profile->call_slots.items);
    profile->call_slots = (struct st_profile_slots){0};

    size_t untimed = profile->stacks.count;
    st_vec_sort(&profile->samples, compare_samples);
    ST_VEC_EACH (sample, &profile->samples) {
        if (profile->stacks.count == untimed ||
            !st_sample_is_of(sample, st_vec_last(&profile->stacks))) {
            struct st_profile_stack stack = {
                .call = sample->call, .thread = sample->thread, .state = sample->state};
            st_vec_add(&profile->stacks, stack);
        }
        st_vec_last(&profile->stacks)->count += sample->count;
    }
    if (untimed > 0) {
        merge_equal_stacks(profile);
    }
}
