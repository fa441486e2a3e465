/*
 * The process is not stopped for a sample: its tasks are read as they run, and one that changes
 * just then is left out. Only the future of a block_on needs its thread's stack to be found. So the
 * process is stopped a few times, ever more seldom, to learn where its threads park with which.
 */
#include "tools/async/profile/suspended.h"

#include "base/clock.h"
#include "base/intern.h"
#include "base/parallel.h"
#include "base/scan.h"
#include "target/ptrace_stop.h"
#include "tools/async/process.h"

#define SHORTEST_PERIOD_NS (10 * ST_NS_PER_MS)
#define REST_PER_WORK 9 /* so it takes a tenth of a processor at most */
#define SHORTEST_SCAN_PERIOD_NS (200 * ST_NS_PER_MS)
#define FIRST_STOP_PERIOD_NS (50 * ST_NS_PER_MS)
#define STOP_PERIOD_GROWTH 4

/* While this thread sleeps at this depth, its block_on is not polling this future. */
struct parked_future {
    uint64_t tid;
    uint64_t sp;
    struct st_future_id future;
};

/* A node of the task that is being read, on the way down from its root. */
struct chain_step {
    uint32_t link;
    double share;       /* of the task's time, for each child that gets any */
    bool prefers_users; /* only the children with some of the user's futures in them do */
    bool is_library;
};

struct st_await_sampler {
    struct symtrail *symbolizer;
    uint32_t pid;
    pthread_t thread;

    /* That thread has these to itself. */
    struct st_target *target;
    struct st_async_process *process;
    ST_VEC(struct parked_future) parked;
    uint64_t next_scan_ns;
    uint64_t next_stop_ns;
    uint64_t stop_period_ns;
    uint64_t random;
    struct st_map sample_numbers; /* of this look, by link and state: an index, plus one */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t closes;
    bool is_closing;
    struct st_await_samples found;
    struct st_dict link_numbers;
    struct st_interner strings;
    struct st_arena arena;
    bool has_read;
};

static const char *keep(struct st_await_sampler *sampler, const char *string)
{
    if (!string) {
        return NULL;
    }
    uint32_t number = st_intern(&sampler->strings, &sampler->arena, st_slice_of(string));
    st_must(number != ST_NOT_INTERNED);
    return sampler->strings.keys.items[number].text;
}

static uint32_t link_to(struct st_await_sampler *sampler, uint32_t awaiter,
                        const struct st_async_node *node)
{
    uint32_t line = node->state == ST_STATE_SUSPENDED ? node->line : 0;
    uint32_t place[] = {awaiter, line};
    struct st_key key = ST_KEY(st_key_of(place), st_slice_of(node->name));
    uint64_t number = st_dict_get(&sampler->link_numbers, key);
    if (!number) {
        number = sampler->found.links.count;
        struct st_await_link link = {keep(sampler, node->name), keep(sampler, node->file), line,
                                     awaiter, node->is_library};
        st_vec_add(&sampler->found.links, link);
        st_must(st_dict_put(&sampler->link_numbers, key, number));
    }
    return (uint32_t)number;
}

static void add_sample(struct st_await_sampler *sampler, struct st_await_sample sample)
{
    uint64_t key = (uint64_t)sample.link << 1 | sample.is_woken;
    uint64_t number = st_map_get(&sampler->sample_numbers, key);
    if (number) {
        sampler->found.samples.items[number - 1].task_ns += sample.task_ns;
        return;
    }
    st_vec_add(&sampler->found.samples, sample);
    st_must(st_map_put(&sampler->sample_numbers, key, sampler->found.samples.count));
}

/* A future that has returned, or has not been polled yet, takes none of its task's time. */
static bool is_waiting(const struct st_async_node *node)
{
    return node->state == ST_STATE_SUSPENDED || node->state == ST_STATE_PENDING;
}

/* What a node's subtree has. */
struct await_subtree {
    uint32_t waiting_children;
    uint32_t users_children; /* of those, the ones that have a future of the user's */
    bool has_users;
};

typedef ST_VEC(struct await_subtree) await_subtrees;

/* False if a part of the task is running or torn. */
static bool measure_task(const struct st_async_node *nodes, size_t count, await_subtrees *subtrees)
{
    /* Per depth: of the children that have been seen. */
    ST_AUTO_FREE struct await_subtree *below = st_xnew_array(struct await_subtree, count + 1);
    st_must(st_vec_resize(subtrees, count));
    for (size_t i = count; i-- > 0;) {
        const struct st_async_node *node = &nodes[i];
        if (node->state == ST_STATE_RUNNING || node->state == ST_STATE_CORRUPT) {
            return false;
        }
        struct await_subtree *own = &subtrees->items[i];
        *own = below[node->depth + 1];
        below[node->depth + 1] = (struct await_subtree){0};
        own->has_users = is_waiting(node) && (!node->is_library || own->users_children > 0);
        below[node->depth].waiting_children += is_waiting(node);
        below[node->depth].users_children += own->has_users;
    }
    return true;
}

/*
 * A task's time is split evenly among the futures that it awaits at once. But a timeout's timer, or
 * a connection's socket, gets none beside a future of the user's. Of the library's futures in a
 * row, only the first and a leaf are kept.
 */
static void add_task(struct st_await_sampler *sampler, const struct st_async_node *nodes,
                     size_t count, struct st_await_sample look)
{
    ST_AUTO_FREE await_subtrees subtrees = {0};
    ST_AUTO_FREE ST_VEC(struct chain_step) chain = {0};
    if (!measure_task(nodes, count, &subtrees)) {
        return;
    }

    st_vec_add(&chain, (struct chain_step){.share = 1});
    for (size_t i = 0; i < count; i++) {
        const struct st_async_node *node = &nodes[i];
        const struct await_subtree *subtree = &subtrees.items[i];
        chain.count = node->depth + 1;
        struct chain_step above = *st_vec_last(&chain);
        struct chain_step step = {.link = above.link, .is_library = node->is_library};
        bool is_new = i == 0 && look.is_woken; /* it may not have been polled yet */
        if (above.share > 0 && (is_waiting(node) || is_new) &&
            (subtree->has_users || !above.prefers_users)) {
            bool is_leaf = subtree->waiting_children == 0;
            bool is_folded = node->is_library && above.is_library && !is_leaf;
            step.link = is_folded ? above.link : link_to(sampler, above.link, node);
            step.prefers_users = subtree->users_children > 0;
            step.share = above.share / (subtree->users_children ?: subtree->waiting_children ?: 1);
            if (is_leaf) {
                uint64_t task_ns = (uint64_t)((double)look.task_ns * above.share);
                add_sample(sampler, (struct st_await_sample){look.start_ns, task_ns, step.link,
                                                             look.is_woken});
            }
        }
        st_vec_add(&chain, step);
    }
}

/* In a runtime that we know, a future that is no task is only kept by one, or is a stale copy. */
static bool is_sampled(const struct st_async_node *root, const struct st_async_request *request,
                       bool has_tasks)
{
    for (size_t i = 0; i < request->root_count; i++) {
        if (request->roots[i].runtime_addr == root->runtime_addr) {
            return true;
        }
    }
    return has_tasks
               ? root->task_state == ST_TASK_STATE_IDLE || root->task_state == ST_TASK_STATE_WOKEN
               : root->state == ST_STATE_SUSPENDED;
}

/* Returns whether the tree has a runtime's task. */
static bool add_tree(struct st_await_sampler *sampler, const struct st_async_tree *tree,
                     const struct st_async_request *request, struct st_await_sample look)
{
    bool has_tasks = false;
    ST_VEC_EACH (node, &tree->nodes) {
        has_tasks |= node->task_state != ST_TASK_STATE_NONE;
    }

    pthread_mutex_lock(&sampler->lock);
    if (!sampler->has_read) {
        sampler->found.first_ns = st_clock_ns(CLOCK_REALTIME);
    }
    sampler->has_read = true;
    sampler->found.problem = NULL;
    st_must(st_map_reset(&sampler->sample_numbers, 0));
    for (size_t root = 0, end; root < tree->nodes.count; root = end) {
        const struct st_async_node *nodes = &tree->nodes.items[root];
        end = st_async_subtree_end(tree, root);
        look.is_woken = nodes->task_state == ST_TASK_STATE_WOKEN;
        if (is_sampled(nodes, request, has_tasks)) {
            add_task(sampler, nodes, end - root, look);
        }
    }
    pthread_mutex_unlock(&sampler->lock);
    return has_tasks;
}

static void note_parked(struct st_await_sampler *sampler, const struct st_thread *thread,
                        const struct st_async_node *root)
{
    struct parked_future parked = {thread->tid,
                                   thread->registers.values[sampler->target->arch->sp]};
    pthread_mutex_lock(&sampler->lock);
    parked.future = (struct st_future_id){keep(sampler, root->type), root->runtime_addr};
    pthread_mutex_unlock(&sampler->lock);

    ST_VEC_EACH (known, &sampler->parked) {
        if (known->tid == parked.tid && known->sp == parked.sp) {
            *known = parked;
            return;
        }
    }
    st_vec_add(&sampler->parked, parked);
}

static void find_parked(struct st_await_sampler *sampler)
{
    struct st_async_request request = {.wants_frames_only = true};
    struct st_error ignored;
    ST_CLEANUP(st_async_tree_free) struct st_async_tree tree;
    st_async_tree_init(&tree);
    if (!st_async_process_snapshot(sampler->process, &request, &tree, &ignored)) {
        return;
    }

    ST_VEC_EACH (node, &tree.nodes) {
        struct st_slice place = st_slice_of(node->place);
        uint64_t tid;
        if (node->depth > 0 || !is_waiting(node) || !node->runtime_addr ||
            node->task_state != ST_TASK_STATE_NONE || !st_scan_literal(&place, "thread ") ||
            !st_scan_decimal(&place, &tid)) {
            continue;
        }
        ST_VEC_EACH (thread, &sampler->target->threads) {
            if (thread->tid == tid) {
                note_parked(sampler, thread, node);
            }
        }
    }
}

static uint64_t now_ns(void)
{
    return st_clock_ns(CLOCK_MONOTONIC);
}

/* A runtime's tasks lead to one another, so the heap is scanned only now and then. */
static bool look_once(struct st_await_sampler *sampler, uint64_t length_ns, struct st_error *err)
{
    uint64_t start_ns = now_ns();
    if (start_ns >= sampler->next_scan_ns) {
        if (!st_async_process_scan(sampler->process, err)) {
            return false;
        }
        sampler->next_scan_ns = now_ns() + SHORTEST_SCAN_PERIOD_NS;
    }

    ST_AUTO_FREE ST_VEC(struct st_future_id) roots = {0};
    ST_VEC_EACH (parked, &sampler->parked) {
        uint64_t sp;
        uint64_t pc;
        if (st_thread_sleeps_at((pid_t)sampler->pid, parked->tid, &sp, &pc) && sp == parked->sp) {
            st_vec_add(&roots, parked->future);
        }
    }

    struct st_async_request request = {.roots = roots.items, .root_count = roots.count};
    ST_CLEANUP(st_async_tree_free) struct st_async_tree tree;
    st_async_tree_init(&tree);
    struct st_await_sample look = {st_clock_ns(CLOCK_REALTIME) - length_ns, length_ns};
    st_async_process_glance(sampler->process, &request, &tree);
    if (!add_tree(sampler, &tree, &request, look)) {
        sampler->next_scan_ns = 0;
    }

    if (now_ns() >= sampler->next_stop_ns) {
        find_parked(sampler);
        sampler->next_stop_ns = now_ns() + sampler->stop_period_ns;
        sampler->stop_period_ns *= STOP_PERIOD_GROWTH;
    }
    return true;
}

/* For a time that varies by half, so as not to fall in step with the program. False once closing.
 */
static bool rest(struct st_await_sampler *sampler, uint64_t mean_ns)
{
    sampler->random = sampler->random * 6364136223846793005ULL + 1;
    uint64_t end_ns = now_ns() + mean_ns / 2 + (sampler->random >> 24) % mean_ns;
    struct timespec end = {(time_t)(end_ns / ST_NS_PER_SECOND), (long)(end_ns % ST_NS_PER_SECOND)};

    pthread_mutex_lock(&sampler->lock);
    while (!sampler->is_closing &&
           pthread_cond_timedwait(&sampler->closes, &sampler->lock, &end) == 0) {
    }
    bool goes_on = !sampler->is_closing;
    pthread_mutex_unlock(&sampler->lock);
    return goes_on;
}

static void note_problem(struct st_await_sampler *sampler, const struct st_error *err)
{
    pthread_mutex_lock(&sampler->lock);
    if (!sampler->has_read && (err->code != ESRCH || !sampler->found.problem)) {
        sampler->found.problem = keep(sampler, err->message);
    }
    pthread_mutex_unlock(&sampler->lock);
}

/* A failure may be over at the next try, as when a script has run the program meanwhile. */
static void *sample(void *context)
{
    struct st_await_sampler *sampler = context;
    struct st_error err;
    sampler->target = st_target_open_process(sampler->symbolizer, (pid_t)sampler->pid, NULL, &err);
    sampler->process = st_async_process_new(sampler->target);
    if (!sampler->process) {
        note_problem(sampler, &err);
        return NULL;
    }

    uint64_t period_ns = SHORTEST_PERIOD_NS;
    for (uint64_t last_ns = 0; rest(sampler, period_ns);) {
        uint64_t start_ns = now_ns();
        uint64_t used_ns = st_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        bool ok = look_once(sampler, last_ns ? start_ns - last_ns : 0, &err);
        used_ns = st_clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns;

        /* The first look reads the debug data. */
        period_ns = st_max(ok && !last_ns ? 0 : used_ns * REST_PER_WORK, SHORTEST_PERIOD_NS);
        last_ns = !ok ? 0 : last_ns ? start_ns : now_ns();
        if (!ok) {
            note_problem(sampler, &err);
        }
        if (!ok && err.code == ESRCH) {
            break;
        }
    }
    return NULL;
}

struct st_await_sampler *st_await_sampler_start(struct symtrail *symbolizer, uint32_t pid)
{
    struct st_await_sampler *sampler = st_xnew(struct st_await_sampler);
    sampler->symbolizer = symbolizer;
    sampler->pid = pid;
    sampler->stop_period_ns = FIRST_STOP_PERIOD_NS;
    sampler->random = now_ns();
    sampler->found.problem = "the profile ended before its debug data was read";
    st_vec_add(&sampler->found.links, (struct st_await_link){0});
    st_arena_init(&sampler->arena);

    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&sampler->closes, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&sampler->lock, NULL);
    st_must(st_start_thread(&sampler->thread, NULL, sample, sampler) == 0);
    return sampler;
}

void st_await_sampler_take(struct st_await_sampler *sampler, struct st_await_samples *out)
{
    struct st_await_samples *found = &sampler->found;
    pthread_mutex_lock(&sampler->lock);
    out->links.count = out->samples.count = 0;
    st_must(st_vec_append(&out->links, found->links.items, found->links.count));
    st_must(st_vec_append(&out->samples, found->samples.items, found->samples.count));
    out->first_ns = found->first_ns;
    out->problem = found->problem;
    found->samples.count = 0;
    pthread_mutex_unlock(&sampler->lock);
}

void st_await_sampler_close(struct st_await_sampler *sampler)
{
    pthread_mutex_lock(&sampler->lock);
    sampler->is_closing = true;
    pthread_cond_signal(&sampler->closes);
    pthread_mutex_unlock(&sampler->lock);
    pthread_join(sampler->thread, NULL);

    st_async_process_free(sampler->process);
    st_vec_free(&sampler->parked);
    st_vec_free(&sampler->found.links);
    st_vec_free(&sampler->found.samples);
    st_map_free(&sampler->sample_numbers);
    st_dict_free(&sampler->link_numbers);
    st_interner_free(&sampler->strings);
    st_arena_free(&sampler->arena);
    pthread_cond_destroy(&sampler->closes);
    pthread_mutex_destroy(&sampler->lock);
    free(sampler);
}
