#include "profile_data/difference.h"

#include "profile_data/writing.h"

#define MICROSECOND_NS 1000

/* Standard deviations. With hundreds of functions, two would mark several by chance. */
#define LEAST_DEVIATIONS 3

static bool share_a_command(const struct st_profile *a, const struct st_profile *b)
{
    ST_CLEANUP(st_dict_free) struct st_dict names = {0};
    ST_VEC_EACH (thread, &a->threads) {
        st_must(!thread->name || st_dict_put(&names, ST_KEY(st_slice_of(thread->name)), true));
    }
    ST_VEC_EACH (thread, &b->threads) {
        if (thread->name && st_dict_get(&names, ST_KEY(st_slice_of(thread->name)))) {
            return true;
        }
    }
    return false;
}

struct difference_side {
    struct st_profile *profile;
    double scale;
    bool is_base;
    bool keeps_commands;
};

static void add_locations(struct st_profile *out, const struct st_profile *from)
{
    ST_VEC_EACH (location, &from->locations) {
        struct st_profile_location copy = *location;
        if (copy.mapping != ST_PROFILE_NONE) {
            copy.mapping = st_profile_add_mapping(out, &from->mappings.items[copy.mapping]);
        }
        st_profile_add_distinct_location(out, &copy);
    }
}

static void add_side(struct st_profile *out, struct difference_side side)
{
    const struct st_profile *from = side.profile;
    uint32_t first_location = (uint32_t)out->locations.count;
    add_locations(out, from);

    ST_AUTO_FREE uint32_t *calls = st_xnew_array(uint32_t, from->calls.count);
    for (size_t i = 1; i < from->calls.count; i++) {
        const struct st_profile_call *call = &from->calls.items[i];
        calls[i] = st_profile_add_call(out, calls[call->caller], first_location + call->location);
    }

    /* What rounding takes from one stack goes to the next, so that the total is exact. */
    double owed = 0;
    st_profile_tally(side.profile);
    ST_VEC_EACH (stack, &from->stacks) {
        const char *name = side.keeps_commands ? from->threads.items[stack->thread].name : NULL;
        owed += (double)stack->count * side.scale;
        struct st_profile_stack copy = {
            .count = (uint64_t)(owed + 0.5),
            .call = calls[stack->call],
            .thread = st_profile_add_thread(out, &(struct st_profile_thread){.name = name}),
            .state = stack->state,
            .is_base = side.is_base,
        };
        owed -= (double)copy.count;
        st_profile_add_stack(out, copy);
    }

    ST_VEC_EACH (note, &from->notes) {
        st_profile_add_note(out, "%s: %s", side.is_base ? "base" : "new", *note);
    }
    if (from->lost || from->throttled) {
        st_profile_add_note(out, "%s: %ju %s were lost or throttled", side.is_base ? "base" : "new",
                            (uintmax_t)(from->lost + from->throttled), from->unit);
    }
}

static const char *measure_of(const struct st_profile *profile)
{
    return !profile->period_ns ? profile->unit : profile->is_wall ? "wall time" : "processor time";
}

static double scale_of(const struct st_profile *profile)
{
    return profile->period_ns ? (double)profile->period_ns / MICROSECOND_NS : 1;
}

bool st_profile_difference(struct st_profile *out, struct st_profile *base,
                           struct st_profile *newer, bool normalizes, struct st_error *err)
{
    if (strcmp(measure_of(base), measure_of(newer)) != 0) {
        return st_fail(err, "the base counts %s, but the new profile counts %s", measure_of(base),
                       measure_of(newer));
    }

    out->is_difference = true;
    out->is_wall = newer->is_wall;
    out->unit = newer->period_ns ? "microseconds" : newer->unit;
    out->period_ns = newer->period_ns ? MICROSECOND_NS : 0;
    out->title = st_arena_format(
        &out->arena, "%s, against %s%s", newer->title ? newer->title : "A profile",
        base->title ? base->title : "its base", normalizes ? " scaled to the same total" : "");

    double base_scale = scale_of(base);
    if (normalizes && base->total) {
        base_scale = (double)newer->total * scale_of(newer) / (double)base->total;
    }
    double base_sample = base->sample_size * base_scale;
    double newer_sample = newer->sample_size * scale_of(newer);
    out->sample_size = base_sample > newer_sample ? base_sample : newer_sample;

    /* Two builds often have two names, and would then have no stack in common. */
    bool keeps_commands = share_a_command(base, newer);
    add_side(out, (struct difference_side){base, base_scale, true, keeps_commands});
    add_side(out, (struct difference_side){newer, scale_of(newer), false, keeps_commands});
    return true;
}

/* Counts of samples are Poisson's, so the variance of their difference is their sum. */
bool st_is_real_change(const struct st_profile *difference, uint64_t base, uint64_t newer)
{
    double change = (double)newer - (double)base;
    double variance = ((double)newer + (double)base) * difference->sample_size;
    return change * change > LEAST_DEVIATIONS * LEAST_DEVIATIONS * variance;
}
