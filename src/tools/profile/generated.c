#include "tools/profile/generated.h"

#include <sys/inotify.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/must.h"
#include "procfs/host.h"

#define SWEEP_NS (250 * ST_NS_PER_MS)
#define SWEEP_NS_PER_VERSION 10000 /* which keeps sweeps to a small share of our time */

static const struct st_profile_reason uncertain = {
    "code_replaced", "other code has had this address, and it is not known which one ran"};

/* A part of a real page, so it is readable as a whole or not at all. A read is mostly the call. */
#define PAGE 1024

struct st_code_page {
    uint64_t tried_ns;
    bool is_filled;
    uint8_t bytes[PAGE];
};

static void free_code_copy(struct st_code_copy *copy)
{
    ST_VEC_EACH (page, &copy->pages) {
        free(*page);
    }
    st_vec_free(&copy->pages);
    st_map_free(&copy->by_number);
    copy->by_number = (struct st_map){0};
    copy->pid = 0;
}

static const struct st_code_page *page_at(struct st_code_copy *copy, uint64_t time_ns,
                                          uint64_t number)
{
    struct st_code_page *page = st_map_get_pointer(&copy->by_number, number);
    if (!page && copy->pid) {
        page = st_xnew(struct st_code_page);
        st_vec_add(&copy->pages, page);
        st_must(st_map_put(&copy->by_number, number, (uintptr_t)page));
    }
    if (copy->pid && page->tried_ns < time_ns) {
        struct iovec here = {page->bytes, PAGE};
        struct iovec there = {(void *)(uintptr_t)(number * PAGE), PAGE};
        page->tried_ns = st_event_clock_ns();
        page->is_filled |= process_vm_readv((pid_t)copy->pid, &here, 1, &there, 1, 0) == PAGE;
    }
    return page && page->is_filled ? page : NULL;
}

bool st_code_copy_read(struct st_code_copy *copy, uint64_t time_ns, uint64_t runtime_addr, void *to,
                       size_t size)
{
    size_t done = 0;
    pthread_mutex_lock(&copy->lock);
    while (done < size) {
        size_t offset = (runtime_addr + done) % PAGE;
        size_t part = st_min(size - done, PAGE - offset);
        const struct st_code_page *page = page_at(copy, time_ns, (runtime_addr + done) / PAGE);
        if (!page) {
            break;
        }
        memcpy((uint8_t *)to + done, page->bytes + offset, part);
        done += part;
    }
    pthread_mutex_unlock(&copy->lock);
    return done == size;
}

void st_generators_init(struct st_generators *generators, struct st_profile *profile,
                        const struct st_warner *warner, bool is_replay)
{
    *generators = (struct st_generators){
        .watcher = is_replay ? -1 : inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
        .profile = profile,
        .warner = warner,
        .is_replay = is_replay,
    };
}

void st_generators_free(struct st_generators *generators)
{
    ST_VEC_EACH (each, &generators->all) {
        st_jit_history_free(&(*each)->history);
        st_jit_dump_free((*each)->dump);
        free_code_copy(&(*each)->code);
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
    struct st_generator *generator = st_xnew(struct st_generator);
    *generator = (struct st_generator){
        .code = {.pid = generators->is_replay ? 0 : pid, .lock = PTHREAD_MUTEX_INITIALIZER},
        .parent = parent,
        .born_ns = born_ns,
    };
    st_vec_add(&generators->all, generator);
    if (generators->is_replay) {
        st_jit_history_init_past(&generator->history, pid, generators->warner);
        return generator;
    }

    st_jit_history_init(&generator->history, pid, born_ns, generators->watcher, generators->warner);
    st_vec_add(&generators->open, generator);
    if (parent) {
        st_jit_history_refresh(&parent->history);
    }
    return generator;
}

void st_generator_add_dump(struct st_generators *generators, struct st_generator *generator, int fd,
                           const char *path)
{
    if (generator->dump) { /* it was mapped again, or is read from /proc again */
        close(fd);
        return;
    }
    uint64_t born_ns = generators->is_replay ? UINT64_MAX : generator->born_ns;
    generator->dump = st_jit_dump_open(fd, path, born_ns, generators->warner);
    st_jit_dump_refresh(generator->dump);
}

static void refresh(struct st_generator *generator)
{
    st_jit_history_refresh(&generator->history);
    if (generator->dump) {
        st_jit_dump_refresh(generator->dump);
    }
}

/* What a process's own jitdump file says of a version, or else that of an ancestor at its fork. */
static struct st_jit_answer ask_dumps(struct st_generators *generators,
                                      const struct st_code_version *version,
                                      const struct st_jit_dump **dump)
{
    struct st_jit_question question = {version->runtime_addr, version->first_ns, version->last_ns};
    struct st_jit_answer answer = {.line = ST_NO_JIT_LINE};
    for (const struct st_generator *each = version->generator;
         each && answer.line == ST_NO_JIT_LINE && !answer.is_uncertain; each = each->parent) {
        *dump = each->dump;
        answer = *dump ? st_jit_dump_find(*dump, question, &generators->found) : answer;
        question.first_ns = question.last_ns = each->born_ns;
    }
    return answer;
}

void st_generator_end(struct st_generator *generator)
{
    refresh(generator);
    if (generator->dump) {
        st_jit_dump_close(generator->dump);
    }
    st_jit_history_close(&generator->history);
    generator->code.pid = 0;
    generator->ended_ns = generator->ended_ns ? generator->ended_ns : st_event_clock_ns();
}

static bool read_code_sample(const struct st_code_version *version, uint64_t time_ns, uint8_t *to)
{
    uint64_t start = version->runtime_addr - version->runtime_addr % ST_CODE_SAMPLE_SIZE;
    return st_code_copy_read(&version->generator->code, time_ns, start, to, ST_CODE_SAMPLE_SIZE);
}

/* A runtime patches calls and jumps in code that stays, so a few changed bytes mean nothing. */
static bool has_other_bytes(const struct st_code_version *version, uint64_t time_ns)
{
    uint8_t now[ST_CODE_SAMPLE_SIZE];
    if (!version->has_code_sample || !read_code_sample(version, time_ns, now)) {
        return false;
    }
    size_t changed = 0;
    for (size_t i = 0; i < sizeof now; i++) {
        changed += now[i] != version->code_sample[i];
    }
    return changed > sizeof now / 2;
}

/* Ends a version whose code is gone though the map is silent. No later line is about it. */
static void check_bytes(struct st_generators *generators, struct st_code_version *version,
                        uint64_t time_ns)
{
    struct st_jit_history *history = &version->generator->history;
    if (version->is_over || !has_other_bytes(version, time_ns)) {
        return;
    }
    st_jit_history_refresh(history);
    st_jit_lines_find(&history->lines, version->runtime_addr, version->next_line,
                      &generators->found);
    version->is_over = generators->found.count == 0;
    version->has_code_sample = false;
    version->is_uncertain |= version->is_over && version->line == ST_NO_JIT_LINE;
}

static bool have_one_name(const struct st_jit_history *history, uint32_t a, uint32_t b)
{
    return history->lines.items[a].range.name == history->lines.items[b].range.name;
}

/* Brings a version's `line` up to a time, and notes if another may have been written by then. */
static void advance(struct st_generators *generators, struct st_code_version *version,
                    uint64_t time_ns)
{
    const struct st_jit_history *history = &version->generator->history;
    st_jit_lines_find(&history->lines, version->runtime_addr, version->next_line,
                      &generators->found);
    version->is_uncertain = false;
    version->next_line =
        (uint32_t)st_max(version->next_line, st_jit_lines_count_at(&history->lines, time_ns));
    ST_VEC_EACH (line, &generators->found) {
        if (*line < version->next_line) {
            version->line = *line;
        } else if (version->line != ST_NO_JIT_LINE) {
            version->is_uncertain |= history->lines.items[*line].earliest_ns < time_ns &&
                                     !have_one_name(history, *line, version->line);
        }
    }
}

static struct st_code_version *add_version(struct st_generators *generators,
                                           struct st_code_version version,
                                           const struct st_generated_frame *frame)
{
    version.location = st_profile_add_distinct_location(generators->profile, &frame->location);
    version.has_code_sample = read_code_sample(&version, frame->time_ns, version.code_sample);
    st_vec_add(&generators->versions, version);
    st_must(
        st_map_put(&frame->generator->versions, frame->runtime_addr, generators->versions.count));
    return st_vec_last(&generators->versions);
}

static struct st_code_version *version_of(struct st_generators *generators,
                                          const struct st_generated_frame *frame)
{
    uint64_t number = st_map_get(&frame->generator->versions, frame->runtime_addr);
    struct st_code_version *last = number ? &generators->versions.items[number - 1] : NULL;
    if (last) {
        check_bytes(generators, last, frame->time_ns);
    }

    struct st_code_version now = {
        .generator = frame->generator,
        .runtime_addr = frame->runtime_addr,
        .first_ns = frame->time_ns,
        .last_ns = frame->time_ns,
        .line = last && !last->is_over ? last->line : ST_NO_JIT_LINE,
        .next_line = last ? last->next_line : 0,
    };
    const struct st_jit_dump *dump;
    now.dump_line = ask_dumps(generators, &now, &dump).line;
    advance(generators, &now, frame->time_ns);
    if (last && !last->is_over && last->line == now.line && last->dump_line == now.dump_line &&
        last->is_uncertain == now.is_uncertain) {
        last->next_line = now.next_line;
        last->last_ns = st_max(last->last_ns, frame->time_ns);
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
    if (frame->generator->history.checked_ns < frame->time_ns && !generators->is_replay) {
        refresh(frame->generator);
    }
    struct st_code_version *version = version_of(generators, frame);
    version->self += frame->self;
    return version->location;
}

/* Samples of a process that has ended may still wait to be read, so its code is kept for a while.
 */
static void sweep(struct st_generators *generators, uint64_t now)
{
    size_t kept = 0;
    ST_VEC_EACH (each, &generators->open) {
        struct st_generator *generator = *each;
        if (generator->ended_ns && generator->ended_ns < generators->swept_ns) {
            free_code_copy(&generator->code);
            continue;
        }
        if (!generator->ended_ns && st_task_is_gone(generator->code.pid)) {
            st_generator_end(generator);
        }
        generators->open.items[kept++] = generator;
    }
    generators->open.count = kept;

    ST_VEC_EACH (version, &generators->versions) {
        if (!version->generator->ended_ns) {
            check_bytes(generators, version, now);
        }
    }
    generators->swept_ns = st_event_clock_ns();
}

void st_generators_refresh(struct st_generators *generators)
{
    char events[4 * ST_KIB];
    while (read(generators->watcher, events, sizeof events) == sizeof events) {
    }
    ST_VEC_EACH (each, &generators->open) {
        struct st_jit_history *history = &(*each)->history;
        refresh(*each);
        if (history->lines.count > 0) {
            generators->active_ns =
                st_max(generators->active_ns, st_vec_last(&history->lines)->latest_ns);
        }
    }
    uint64_t now = st_event_clock_ns();
    uint64_t interval_ns = st_max(SWEEP_NS, generators->versions.count * SWEEP_NS_PER_VERSION);
    if (now - generators->swept_ns >= interval_ns) {
        sweep(generators, now);
    }
}

bool st_generators_await_names(const struct st_generators *generators)
{
    ST_VEC_EACH (version, &generators->versions) {
        if (version->line == ST_NO_JIT_LINE && version->dump_line == ST_NO_JIT_LINE &&
            !version->is_over) {
            return true;
        }
    }
    return false;
}

/* Code that came with a fork has the name that it then had in the parent. */
static void inherit_line(struct st_generators *generators, struct st_code_version *version)
{
    struct st_code_version theirs = *version;
    while (theirs.line == ST_NO_JIT_LINE && theirs.generator->parent) {
        uint64_t fork_ns = theirs.generator->born_ns;
        theirs.generator = theirs.generator->parent;
        theirs.next_line = 0;
        advance(generators, &theirs, fork_ns);
        const st_u32s *found = &generators->found;
        if (theirs.line == ST_NO_JIT_LINE && found->count == 1 &&
            theirs.generator->history.lines.items[found->items[0]].earliest_ns < fork_ns) {
            theirs.line = found->items[0];
        }
    }
    if (theirs.line != ST_NO_JIT_LINE) {
        *version = theirs;
    }
}

/* Takes the first line after the code ran, unless another may have come with the same write. */
static void take_later_line(struct st_generators *generators, struct st_code_version *version)
{
    struct st_jit_history *history = &version->generator->history;
    const st_u32s *found = &generators->found;
    st_jit_lines_find(&history->lines, version->runtime_addr, version->next_line,
                      &generators->found);
    if (found->count == 0) {
        return;
    }
    struct st_jit_line *first = &history->lines.items[found->items[0]];
    first->is_late |= version->first_ns < first->earliest_ns;
    ST_VEC_EACH (line, found) {
        version->is_uncertain |= history->lines.items[*line].earliest_ns < first->latest_ns &&
                                 !have_one_name(history, *line, found->items[0]);
    }
    version->line = found->items[0];
}

/* Where lines come after their code has run, what ran between two of them may be either's. */
static void doubt_late_line(struct st_generators *generators, struct st_code_version *version)
{
    const struct st_jit_history *history = &version->generator->history;
    if (version->line >= version->next_line || !history->lines.items[version->line].is_late) {
        return;
    }
    const st_u32s *found = &generators->found;
    st_jit_lines_find(&history->lines, version->runtime_addr, version->line + 1,
                      &generators->found);
    version->is_uncertain |=
        found->count > 0 && !have_one_name(history, found->items[0], version->line);
}

static bool name_by_dump(struct st_generators *generators, const struct st_code_version *version,
                         struct st_profile_location *location)
{
    const struct st_jit_dump *dump;
    struct st_jit_answer answer = ask_dumps(generators, version, &dump);
    if (answer.is_uncertain) {
        location->reason = &uncertain;
    } else if (answer.line != ST_NO_JIT_LINE) {
        *st_profile_result(generators->profile, version->location) =
            st_jit_dump_result(dump, answer.line, version->runtime_addr);
    }
    return answer.is_uncertain || answer.line != ST_NO_JIT_LINE;
}

/* It works on copies, because a stream's versions go on after they are named. */
void st_generators_name(struct st_generators *generators)
{
    size_t first = generators->named;
    size_t count = generators->versions.count - first;
    ST_AUTO_FREE struct st_code_version *copies = st_xnew_array(struct st_code_version, count);
    for (size_t i = 0; i < count; i++) {
        struct st_code_version *version = &copies[i];
        *version = generators->versions.items[generators->named++];
        if (version->is_uncertain) {
            continue;
        }
        inherit_line(generators, version);
        if (version->line == ST_NO_JIT_LINE) {
            take_later_line(generators, version);
        }
    }

    for (size_t i = 0; i < count; i++) {
        struct st_code_version *version = &copies[i];
        const struct st_jit_history *history = &version->generator->history;
        struct st_profile_location *location =
            &generators->profile->locations.items[version->location];
        if (name_by_dump(generators, &generators->versions.items[first + i], location)) {
            continue;
        }
        doubt_late_line(generators, version);
        if (version->is_uncertain) {
            location->reason = history->lines.count > 0 ? &uncertain : NULL;
        } else if (version->line != ST_NO_JIT_LINE) {
            *st_profile_result(generators->profile, version->location) = st_perf_map_result(
                &history->map, &history->lines.items[version->line].range, version->runtime_addr);
        }
    }
}
