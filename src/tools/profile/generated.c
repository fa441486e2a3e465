#include "tools/profile/generated.h"

#include <sys/inotify.h>
#include <unistd.h>

#include "base/clock.h"
#include "procfs/host.h"

#define SWEEP_NS (250 * ST_NS_PER_MS)
#define SWEEP_NS_PER_VERSION 10000 /* which keeps sweeps to a small share of our time */

static const struct st_profile_reason uncertain = {
    "code_replaced", "other code has had this address, and it is not known which one ran"};

void st_generators_init(struct st_generators *generators, struct st_profile *profile,
                        const struct st_warner *warner)
{
    *generators = (struct st_generators){
        .watcher = inotify_init1(IN_CLOEXEC | IN_NONBLOCK), .profile = profile, .warner = warner};
}

void st_generators_free(struct st_generators *generators)
{
    ST_VEC_EACH (each, &generators->all) {
        st_jit_history_free(&(*each)->history);
        st_code_copy_free(&(*each)->code);
        st_map_free(&(*each)->versions);
        free(*each);
    }
    st_vec_free(&generators->all);
    st_vec_free(&generators->open);
    st_vec_free(&generators->versions);
    st_vec_free(&generators->found);
    if (generators->watcher >= 0) {
        close(generators->watcher);
    }
}

struct st_generator *st_generators_add(struct st_generators *generators, uint32_t pid,
                                       uint64_t born_ns, struct st_generator *parent)
{
    struct st_generator *generator = malloc(sizeof *generator);
    if (!generator || !st_vec_push(&generators->all, generator)) {
        free(generator);
        return NULL;
    }
    *generator = (struct st_generator){.code.pid = pid, .parent = parent, .born_ns = born_ns};
    bool ok = st_jit_history_init(&generator->history, pid, born_ns, generators->watcher,
                                  generators->warner) &&
              st_vec_push(&generators->open, generator) &&
              (!parent || st_jit_history_refresh(&parent->history));
    return ok ? generator : NULL;
}

bool st_generator_end(struct st_generator *generator)
{
    bool ok = st_jit_history_refresh(&generator->history);
    st_jit_history_close(&generator->history);
    generator->code.pid = 0;
    generator->ended_ns = generator->ended_ns ? generator->ended_ns : st_event_clock_ns();
    return ok;
}

static bool read_fingerprint(const struct st_code_version *version, uint64_t time_ns, uint8_t *to)
{
    uint64_t start = version->runtime_addr - version->runtime_addr % ST_FINGERPRINT_SIZE;
    return st_code_copy_read(&version->generator->code, time_ns, start, to, ST_FINGERPRINT_SIZE);
}

/* A runtime patches calls and jumps in code that stays, so a few changed bytes mean nothing. */
static bool has_other_bytes(const struct st_code_version *version, uint64_t time_ns)
{
    uint8_t now[ST_FINGERPRINT_SIZE];
    if (!version->has_fingerprint || !read_fingerprint(version, time_ns, now)) {
        return false;
    }
    size_t changed = 0;
    for (size_t i = 0; i < sizeof now; i++) {
        changed += now[i] != version->fingerprint[i];
    }
    return changed > sizeof now / 2;
}

/* Ends a version whose code is gone though the map is silent. No later line is about it. */
static bool check_bytes(struct st_generators *generators, struct st_code_version *version,
                        uint64_t time_ns)
{
    struct st_jit_history *history = &version->generator->history;
    if (version->is_over || !has_other_bytes(version, time_ns)) {
        return true;
    }
    if (!st_jit_history_refresh(history) ||
        !st_jit_history_find(history, version->runtime_addr, version->next_line,
                             &generators->found)) {
        return false;
    }
    version->is_over = generators->found.count == 0;
    version->has_fingerprint = false;
    version->is_uncertain |= version->is_over && version->line == ST_NO_JIT_LINE;
    return true;
}

static bool have_one_name(const struct st_jit_history *history, uint32_t a, uint32_t b)
{
    return history->lines.items[a].range.name == history->lines.items[b].range.name;
}

/* Brings a version's `line` up to a time, and notes if another may have been written by then. */
static bool advance(struct st_generators *generators, struct st_code_version *version,
                    uint64_t time_ns)
{
    const struct st_jit_history *history = &version->generator->history;
    if (!st_jit_history_find(history, version->runtime_addr, version->next_line,
                             &generators->found)) {
        return false;
    }
    version->is_uncertain = false;
    version->next_line =
        (uint32_t)st_max(version->next_line, st_jit_history_count_at(history, time_ns));
    ST_VEC_EACH (line, &generators->found) {
        if (*line < version->next_line) {
            version->line = *line;
        } else if (version->line != ST_NO_JIT_LINE) {
            version->is_uncertain |= history->lines.items[*line].earliest_ns < time_ns &&
                                     !have_one_name(history, *line, version->line);
        }
    }
    return true;
}

static struct st_code_version *add_version(struct st_generators *generators,
                                           struct st_code_version version,
                                           const struct st_generated_frame *frame)
{
    version.first_ns = frame->time_ns;
    version.location = st_profile_add_distinct_location(generators->profile, &frame->location);
    version.has_fingerprint = read_fingerprint(&version, frame->time_ns, version.fingerprint);
    bool ok =
        version.location != ST_PROFILE_NONE && st_vec_push(&generators->versions, version) &&
        st_map_put(&frame->generator->versions, frame->runtime_addr, generators->versions.count);
    return ok ? st_vec_last(&generators->versions) : NULL;
}

static struct st_code_version *version_of(struct st_generators *generators,
                                          const struct st_generated_frame *frame)
{
    uint64_t number = st_map_get(&frame->generator->versions, frame->runtime_addr);
    struct st_code_version *last = number ? &generators->versions.items[number - 1] : NULL;
    if (last && !check_bytes(generators, last, frame->time_ns)) {
        return NULL;
    }

    struct st_code_version now = {
        .generator = frame->generator,
        .runtime_addr = frame->runtime_addr,
        .line = last && !last->is_over ? last->line : ST_NO_JIT_LINE,
        .next_line = last ? last->next_line : 0,
    };
    if (!advance(generators, &now, frame->time_ns)) {
        return NULL;
    }
    if (last && !last->is_over && last->line == now.line &&
        last->is_uncertain == now.is_uncertain) {
        last->next_line = now.next_line;
        return last;
    }
    if (last) {
        last->is_over = true;
    }
    return add_version(generators, now, frame);
}

uint32_t st_generators_locate(struct st_generators *generators,
                              const struct st_generated_frame *frame)
{
    struct st_jit_history *history = &frame->generator->history;
    bool ok = history->checked_ns >= frame->time_ns || st_jit_history_refresh(history);
    struct st_code_version *version = ok ? version_of(generators, frame) : NULL;
    if (!version) {
        return ST_PROFILE_NONE;
    }
    version->self += frame->is_innermost;
    return version->location;
}

/* Samples of a process that has ended may still wait to be read, so its code is kept for a while.
 */
static bool sweep(struct st_generators *generators, uint64_t now)
{
    bool ok = true;
    size_t kept = 0;
    ST_VEC_EACH (each, &generators->open) {
        struct st_generator *generator = *each;
        if (generator->ended_ns && generator->ended_ns < generators->swept_ns) {
            st_code_copy_free(&generator->code);
            continue;
        }
        if (!generator->ended_ns && st_task_is_gone(generator->code.pid)) {
            ok = st_generator_end(generator) && ok;
        }
        generators->open.items[kept++] = generator;
    }
    generators->open.count = kept;

    ST_VEC_EACH (version, &generators->versions) {
        ok = ok && (version->generator->ended_ns || check_bytes(generators, version, now));
    }
    generators->swept_ns = st_event_clock_ns();
    return ok;
}

bool st_generators_refresh(struct st_generators *generators)
{
    char events[4 * ST_KIB];
    while (read(generators->watcher, events, sizeof events) == sizeof events) {
    }
    ST_VEC_EACH (each, &generators->open) {
        struct st_jit_history *history = &(*each)->history;
        if (!st_jit_history_refresh(history)) {
            return false;
        }
        if (history->lines.count > 0) {
            generators->active_ns =
                st_max(generators->active_ns, st_vec_last(&history->lines)->latest_ns);
        }
    }
    uint64_t now = st_event_clock_ns();
    uint64_t pause_ns = st_max(SWEEP_NS, generators->versions.count * SWEEP_NS_PER_VERSION);
    return now - generators->swept_ns < pause_ns || sweep(generators, now);
}

bool st_generators_await_names(const struct st_generators *generators)
{
    ST_VEC_EACH (version, &generators->versions) {
        if (version->line == ST_NO_JIT_LINE && !version->is_over) {
            return true;
        }
    }
    return false;
}

/* Code that came with a fork has the name that it then had in the parent. */
static bool inherit_line(struct st_generators *generators, struct st_code_version *version)
{
    struct st_code_version theirs = *version;
    while (theirs.line == ST_NO_JIT_LINE && theirs.generator->parent) {
        uint64_t fork_ns = theirs.generator->born_ns;
        theirs.generator = theirs.generator->parent;
        theirs.next_line = 0;
        if (!advance(generators, &theirs, fork_ns)) {
            return false;
        }
        const st_u32s *found = &generators->found;
        if (theirs.line == ST_NO_JIT_LINE && found->count == 1 &&
            theirs.generator->history.lines.items[found->items[0]].earliest_ns < fork_ns) {
            theirs.line = found->items[0];
        }
    }
    if (theirs.line != ST_NO_JIT_LINE) {
        *version = theirs;
    }
    return true;
}

/* Takes the first line after the code ran, unless another may have come with the same write. */
static bool take_later_line(struct st_generators *generators, struct st_code_version *version)
{
    struct st_jit_history *history = &version->generator->history;
    const st_u32s *found = &generators->found;
    if (!st_jit_history_find(history, version->runtime_addr, version->next_line,
                             &generators->found)) {
        return false;
    }
    if (found->count == 0) {
        return true;
    }
    struct st_jit_line *first = &history->lines.items[found->items[0]];
    first->is_late |= version->first_ns < first->earliest_ns;
    ST_VEC_EACH (line, found) {
        version->is_uncertain |= history->lines.items[*line].earliest_ns < first->latest_ns &&
                                 !have_one_name(history, *line, found->items[0]);
    }
    version->line = found->items[0];
    return true;
}

/* Where lines come after their code has run, what ran between two of them may be either's. */
static bool doubt_late_line(struct st_generators *generators, struct st_code_version *version)
{
    const struct st_jit_history *history = &version->generator->history;
    if (version->line >= version->next_line || !history->lines.items[version->line].is_late) {
        return true;
    }
    const st_u32s *found = &generators->found;
    bool ok =
        st_jit_history_find(history, version->runtime_addr, version->line + 1, &generators->found);
    version->is_uncertain |=
        ok && found->count > 0 && !have_one_name(history, found->items[0], version->line);
    return ok;
}

/* It works on copies, because a stream's versions go on after they are named. */
bool st_generators_name(struct st_generators *generators)
{
    size_t count = generators->versions.count - generators->named;
    ST_VEC(struct st_code_version) copies = {0};
    bool ok = st_vec_resize(&copies, count);
    for (size_t i = 0; ok && i < count; i++) {
        struct st_code_version *version = &copies.items[i];
        *version = generators->versions.items[generators->named++];
        ok = version->is_uncertain ||
             (inherit_line(generators, version) &&
              (version->line != ST_NO_JIT_LINE || take_later_line(generators, version)));
    }

    for (size_t i = 0; ok && i < count; i++) {
        struct st_code_version *version = &copies.items[i];
        const struct st_jit_history *history = &version->generator->history;
        struct st_profile_location *location =
            &generators->profile->locations.items[version->location];
        ok = doubt_late_line(generators, version);
        if (version->is_uncertain) {
            location->reason = history->lines.count > 0 ? &uncertain : NULL;
        } else if (version->line != ST_NO_JIT_LINE) {
            location->result = st_perf_map_result(
                &history->map, &history->lines.items[version->line].range, version->runtime_addr);
        }
    }
    st_vec_free(&copies);
    return ok;
}
