/*
 * A thread's registers say which futex it sleeps on, its frames what kind of lock that is part of,
 * and the lock who holds it. The layouts are glibc's, which its ABI fixes.
 */
#include "tools/crash/locks.h"

#include <inttypes.h>
#include <linux/futex.h>

#include "arch/linux.h"
#include "base/map.h"
#include "procfs/procfs.h"
#include "target/core/core.h"
#include "tools/crash/log/pattern.h"

#define FRAMES_SEARCHED 6
#define MOST_STEPS_TOLD 16

/* In words of 32 bits. */
enum {
    MUTEX_OWNER = 2,
    RWLOCK_PHASE = 2, /* the futex of those who wait for the readers, or for the writer, to go */
    RWLOCK_WRITERS = 3,
    RWLOCK_WRITER_64 = 6,
    RWLOCK_WRITER_32 = 7,
};

enum {
    CONTENDED = 2, /* a mutex that has waiters */
    WRITE_LOCKED = 3,
    ROBUST_OFFSET_64 = -32,
    ROBUST_OFFSET_32 = -20,
};

static bool is_at_system_call(struct st_target *target, const struct st_thread *thread)
{
    const struct st_linux_abi *abi = st_linux_abi_of(target->arch);
    size_t size = abi->system_call_size;
    uint8_t code[2 * sizeof abi->system_call];

    /* The kernel may have moved the pc back, to make the call again. */
    return size > 0 &&
           st_target_read(target, thread->tid, thread->registers.pc - size, code, 2 * size) ==
               ST_MEMORY_READ &&
           (memcmp(code, abi->system_call, size) == 0 ||
            memcmp(code + size, abi->system_call, size) == 0);
}

void st_note_futex_wait(st_futex_waits *waits, struct st_target *target,
                        const struct st_thread *thread)
{
    const uint8_t *arguments = st_linux_abi_of(target->arch)->system_call_arguments;
    const uint64_t *values = thread->registers.values;
    struct st_futex_wait wait = {
        .tid = thread->tid,
        .addr = values[arguments[0]],
        .operation = (uint32_t)values[arguments[1]] & (uint32_t)FUTEX_CMD_MASK,
        .expected = (uint32_t)values[arguments[2]],
        .is_private = values[arguments[1]] & FUTEX_PRIVATE_FLAG,
        .has_timeout = values[arguments[3]] != 0,
    };
    bool is_wait = wait.operation == FUTEX_WAIT || wait.operation == FUTEX_WAIT_BITSET ||
                   wait.operation == FUTEX_LOCK_PI;
    if (!is_wait || !st_register_is_known(&thread->registers, arguments[0]) ||
        wait.addr % sizeof(uint32_t) != 0 || !is_at_system_call(target, thread)) {
        return;
    }

    for (size_t i = 0; i < ST_FUTEX_WORDS; i++) {
        uint64_t addr = wait.addr + (i - ST_FUTEX_WORDS_BEFORE) * sizeof(uint32_t);
        st_target_read(target, thread->tid, addr, &wait.words[i], sizeof(uint32_t));
    }
    st_vec_add(waits, wait);
}

struct wait_graph {
    struct st_crash *crash;
    struct st_map threads;   /* from an id to the thread's place, from 1 */
    struct st_map outer_ids; /* from the id that the process itself knows a thread by */
    st_u32s holders;         /* per thread: the place of the one that it waits for without end */
};

static bool is_in(const struct st_crash *crash, const struct st_crash_thread *thread,
                  const char *const *names)
{
    const struct st_crash_frame *frames = st_crash_frames(crash, thread);
    for (size_t i = 0; i < st_min(thread->frame_count, FRAMES_SEARCHED); i++) {
        for (const struct symtrail_frame *at = &frames[i].result.frame; at; at = at->caller) {
            if (st_is_listed(at->function, names)) {
                return true;
            }
        }
        if (frames[i].is_signal_return) {
            break;
        }
    }
    return false;
}

static struct st_crash_wait rwlock_wait(const struct st_futex_wait *wait, bool is_writer,
                                        unsigned word_size)
{
    const uint32_t *word = &wait->words[ST_FUTEX_WORDS_BEFORE];
    unsigned place = is_writer && wait->expected == WRITE_LOCKED ? RWLOCK_WRITERS : RWLOCK_PHASE;
    return (struct st_crash_wait){
        .kind = "rwlock",
        .address = wait->addr - place * sizeof *word,
        .owner = word[(word_size == 8 ? RWLOCK_WRITER_64 : RWLOCK_WRITER_32) - place],
    };
}

/*
 * In a container, any small number is some thread's id. In glibc's record of a thread, the head of
 * its list of robust mutexes follows the id, with the distance from a mutex's link back to its
 * lock.
 */
static bool is_thread_record(const struct st_futex_wait *wait)
{
    bool found = false;
    for (size_t i = ST_FUTEX_WORDS_BEFORE + 1; i < ST_FUTEX_WORDS; i++) {
        int32_t word = (int32_t)wait->words[i];
        found |= word == ROBUST_OFFSET_64 || word == ROBUST_OFFSET_32;
    }
    return found;
}

/* A thread whose futex no longer has the value that it waits on is about to go on. */
static struct st_crash_wait classify(const struct wait_graph *graph,
                                     const struct st_crash_thread *thread,
                                     const struct st_futex_wait *wait)
{
    static const char *const mutexes[] = {"*pthread_mutex_*lock*", NULL};
    static const char *const conditions[] = {"*pthread_cond_*wait*", NULL};
    static const char *const readers[] = {"*pthread_rwlock_*rdlock*", NULL};
    static const char *const writers[] = {"*pthread_rwlock_*wrlock*", NULL};
    static const char *const rust_mutexes[] = {"*std::sys::*Mutex*::lock_contended", NULL};
    const struct st_crash *crash = graph->crash;
    const uint32_t *word = &wait->words[ST_FUTEX_WORDS_BEFORE];
    bool is_plain = wait->expected == CONTENDED && *word == CONTENDED;
    bool has_owner = (*word & FUTEX_WAITERS) && (*word & FUTEX_TID_MASK) == word[MUTEX_OWNER];

    if (((is_plain || has_owner) && is_in(crash, thread, mutexes)) ||
        (is_plain && wait->operation == FUTEX_WAIT && is_in(crash, thread, conditions))) {
        return (struct st_crash_wait){"mutex", wait->addr, .owner = word[MUTEX_OWNER]};
    }
    if (is_plain && is_in(crash, thread, rust_mutexes)) {
        return (struct st_crash_wait){"mutex", wait->addr};
    }
    if (*word != wait->expected || *word == 0) {
        return (struct st_crash_wait){0};
    }

    bool is_writer = is_in(crash, thread, writers);
    if (*word <= WRITE_LOCKED && (is_writer || is_in(crash, thread, readers))) {
        return rwlock_wait(wait, is_writer, crash->target->arch->word_size);
    }

    /* `pthread_join` sleeps on a word with the thread's id, which the kernel clears at its end. */
    bool is_join =
        !wait->is_private && is_thread_record(wait) && st_map_get(&graph->outer_ids, *word);
    return (struct st_crash_wait){is_join ? "thread" : NULL, .owner = is_join ? *word : 0};
}

/*
 * A debugger outside a container writes the ids that it sees into a core. The thread's own is in
 * its record, two words before the head of that list, which points at itself if it is empty.
 */
static uint64_t find_own_id(struct st_target *target, size_t place)
{
    uint64_t pointer = target->core->thread_extras.items[place].thread_pointer;
    struct st_memory memory = st_target_memory(target);
    for (uint64_t at = pointer - ST_THREAD_RECORD_SIZE;
         pointer && at < pointer + ST_THREAD_RECORD_SIZE; at += sizeof at) {
        struct {
            uint64_t tid, previous, first;
            int64_t offset;
        } record;
        if (st_memory_read(&memory, at, &record, sizeof record) == ST_MEMORY_READ &&
            record.offset == ROBUST_OFFSET_64 && record.first == at + 2 * sizeof at) {
            return (uint32_t)record.tid;
        }
    }
    return 0;
}

/* The id by which the process itself knows one of the crash's threads. */
static uint64_t inner_id_of(const struct st_crash *crash, size_t place)
{
    struct st_target *target = crash->target;
    uint64_t tid = crash->threads.items[place].tid;
    if (target->procfs) {
        return st_procfs_inner_tid(target->procfs, tid);
    }
    return target->core && target->core->is_from_debugger ? find_own_id(target, place) ?: tid : tid;
}

static void list_threads(struct wait_graph *graph)
{
    const struct st_crash *crash = graph->crash;
    for (size_t i = 0; i < crash->threads.count; i++) {
        uint64_t tid = crash->threads.items[i].tid;
        st_must(st_map_put(&graph->threads, tid, i + 1));
        st_must(!tid || st_map_put(&graph->outer_ids, inner_id_of(crash, i), tid));
    }
    st_must(st_vec_extend(&graph->holders, crash->threads.count + 1));
}

static const char *name_of(struct st_crash *crash, uint64_t address)
{
    struct symtrail_result result = {0};
    st_must(symtrail_lookup(crash->target->source, &address, 1, 0, &result) != -ENOMEM);
    if (!result.symbol || result.offset == 0) {
        return result.symbol;
    }
    return st_crash_printf(crash, "%s+0x%" PRIx64, result.symbol, result.offset);
}

void st_put_lock_wait(struct st_buffer *out, const struct st_crash_wait *wait)
{
    if (!wait->address) {
        st_put_format(out, "waits for thread %" PRIu64 " to end", wait->owner);
        return;
    }

    st_put_format(out, "waits for %s ", wait->kind);
    if (wait->name) {
        st_put_format(out, "%s at ", wait->name);
    }
    st_put_address(out, wait->address);
    if (wait->owner) {
        st_put_format(out, ", which thread %" PRIu64 " holds", wait->owner);
    }
}

static void add_finding(struct st_crash *crash, struct st_buffer *text)
{
    st_must(!text->failed);
    st_vec_add(&crash->findings, st_crash_string(crash, st_buffer_slice(text)));
    st_buffer_free(text);
}

static void add_lost_owner(struct st_crash *crash, const struct st_crash_thread *thread)
{
    struct st_buffer text = {0};
    st_put_format(&text, "Thread %" PRIu64 " ", thread->tid);
    st_put_lock_wait(&text, &thread->waits_for);
    st_put(&text, ". That is no thread of this process: it has ended, or is another process's, "
                  "as after a fork.");
    add_finding(crash, &text);
}

static void link_threads(struct wait_graph *graph, const st_futex_waits *waits)
{
    struct st_crash *crash = graph->crash;
    ST_CLEANUP(st_map_free) struct st_map orphaned = {0};
    ST_VEC_EACH (wait, waits) {
        uint64_t place = st_map_get(&graph->threads, wait->tid);
        struct st_crash_thread *thread = place ? &crash->threads.items[place - 1] : NULL;
        if (!thread) {
            continue;
        }
        struct st_crash_wait *found = &thread->waits_for;
        *found = classify(graph, thread, wait);
        found->name = found->address ? name_of(crash, found->address) : NULL;

        uint64_t owner = st_map_get(&graph->outer_ids, found->owner);
        if (owner) {
            found->owner = owner;
            graph->holders.items[place] =
                wait->has_timeout ? 0 : (uint32_t)st_map_get(&graph->threads, owner);
        } else if (found->owner && !st_map_get(&orphaned, found->address)) {
            st_must(st_map_put(&orphaned, found->address, 1));
            add_lost_owner(crash, thread);
        }
    }
}

static void add_deadlock(const struct wait_graph *graph, uint32_t first)
{
    struct st_buffer text = {0};
    uint32_t place = first;
    size_t count = 0;
    st_put(&text, "Deadlock: ");
    do {
        const struct st_crash_thread *thread = &graph->crash->threads.items[place - 1];
        if (count++ < MOST_STEPS_TOLD) {
            st_put_format(&text, "%sthread %" PRIu64 " ", place == first ? "" : "; ", thread->tid);
            st_put_lock_wait(&text, &thread->waits_for);
        }
        place = graph->holders.items[place];
    } while (place != first);

    if (count > MOST_STEPS_TOLD) {
        st_put_format(&text, "; and so on, for %zu threads in all", count);
    }
    st_put_char(&text, '.');
    add_finding(graph->crash, &text);
}

/* Each thread waits for one other at most, so a walk from it ends or comes to a cycle. */
static bool add_deadlocks(const struct wait_graph *graph)
{
    bool has_cycle = false;
    ST_AUTO_FREE st_u32s walk_of = {0};
    st_must(st_vec_extend(&walk_of, graph->holders.count));
    for (uint32_t start = 1; start < graph->holders.count; start++) {
        uint32_t place = start;
        for (; place && !walk_of.items[place]; place = graph->holders.items[place]) {
            walk_of.items[place] = start;
        }
        if (place && walk_of.items[place] == start) {
            add_deadlock(graph, place);
            has_cycle = true;
        }
    }
    return has_cycle;
}

bool st_find_lock_waits(struct st_crash *crash, const st_futex_waits *waits)
{
    if (waits->count == 0) {
        return false;
    }
    struct wait_graph graph = {.crash = crash};
    list_threads(&graph);
    link_threads(&graph, waits);
    bool has_cycle = add_deadlocks(&graph);
    st_map_free(&graph.threads);
    st_map_free(&graph.outer_ids);
    st_vec_free(&graph.holders);
    return has_cycle;
}
