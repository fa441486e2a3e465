#include "tools/async/guest/kernel_tasks.h"

#include "base/must.h"
#include "base/sort.h"

#define MOST_HOPS 6
#define MOST_SCANNED (1 << 20)    /* instructions below one poll */
#define STACK_REACH (64 * ST_KIB) /* a stack pointer further down is on another stack */

static bool find_thread(struct st_process_search *search, const struct st_async_node *node,
                        struct st_user_thread *thread)
{
    bool is_live = node->kind == ST_NODE_ASYNC && node->state <= ST_STATE_RUNNING && node->type &&
                   node->runtime_addr;
    const struct st_rust_target *kernel = &st_process_search_reader(search)->target;
    struct st_rust_value future = {is_live ? st_rust_type_in(kernel, node->type) : NULL,
                                   node->runtime_addr};
    return future.type &&
           st_find_user_thread(search, &(st_rust_values){&future, 1, 1}, MOST_HOPS, thread);
}

/* The node has led to tables. The future that their task holds may have no pointer of its own. */
static void add_tasks(struct st_kernel_task task, st_kernel_tasks *tasks)
{
    size_t held = task.user.held_root;
    task.is_held = held == task.root + 1;
    st_vec_add(tasks, task);
    if (held && !task.is_held) {
        task.node = task.root = held - 1;
        task.is_held = true;
        task.user.is_exclusive = false;
        st_vec_add(tasks, task);
    }
}

/* What speaks for a candidate, the weakest first. Each outweighs all that are before it. */
enum task_score {
    IS_HELD = 1 << 0,
    IS_EXCLUSIVE = 1 << 1,
    ENTERS_USER_MODE = 1 << 2,
    WAS_POLLED = 1 << 3,
};

static struct st_hart_poll *poll_of(struct st_guest *guest, uint64_t hart)
{
    ST_VEC_EACH (poll, &guest->polls) {
        if (poll->hart == hart) {
            return poll;
        }
    }
    st_vec_add(&guest->polls, (struct st_hart_poll){.hart = hart});
    return st_vec_last(&guest->polls);
}

/* A hart gets to user code from inside the poll of the kernel that it began last. */
void st_guest_note_poll(struct st_guest *guest, struct st_guest_space *space,
                        const struct st_hart *hart, const struct st_probe *probe)
{
    const struct st_arch *arch = guest->memory.arch;
    const uint64_t *values = hart->thread.registers.values;
    struct st_hart_poll *poll = poll_of(guest, hart->thread.tid);
    uint64_t sp = values[arch->sp];
    if (space->view.is_user && poll->future.type) {
        space->has_several_polled |=
            space->polled.type && (space->polled.type != poll->future.type ||
                                   space->polled.runtime_addr != poll->future.runtime_addr);
        space->polled = poll->future;
    } else if (!space->view.is_user && probe->role == ST_PROBE_ENTER &&
               probe->function->kind != ST_FUNCTION_SYNC &&
               (sp >= poll->sp || poll->sp - sp > STACK_REACH)) {
        uint64_t future = values[probe->future.base] + (uint64_t)probe->future.offset;
        poll->sp = sp;
        poll->future = (struct st_future_id){probe->function->type,
                                             arch->word_size == 4 ? (uint32_t)future : future};
    }
}

struct callee_queue {
    struct st_guest_image image;
    st_u64s starts; /* runtime addresses */
    struct st_map seen;
};

static void add_callee(void *context, uint64_t start)
{
    struct callee_queue *queue = context;
    if (st_image_has_code(queue->image, start) && !st_map_get(&queue->seen, start)) {
        st_must(st_map_put(&queue->seen, start, 1));
        st_vec_add(&queue->starts, start);
    }
}

static bool enters_user_mode(struct st_guest *guest, struct st_guest_image image, const char *type)
{
    struct st_guest_elf *program = image.program;
    struct st_error ignored;
    if (!guest->memory.system || !program->index ||
        !st_tracer_read_functions(guest->tracer, program->traced, &ignored)) {
        return false;
    }
    const struct st_functions *functions = program->traced->functions;
    const struct st_function *function = st_function_of_type(functions, type);
    struct callee_queue queue = {image};
    for (uint32_t at = function ? function->first_body : ST_NO_BODY; at != ST_NO_BODY;
         at = functions->bodies.items[at].next) {
        add_callee(&queue, functions->bodies.items[at].host.start + image.bias);
    }

    struct st_call_scan scan = {
        .arch = guest->memory.arch,
        .code = {.read = st_image_copy, .context = &image},
        .instructions_left = MOST_SCANNED,
        .add_callee = add_callee,
        .context = &queue,
    };
    bool enters = false;
    for (size_t i = 0; !enters && i < queue.starts.count; i++) {
        uint64_t entry = queue.starts.items[i];
        struct st_address_range code = st_image_function_at(image, entry);
        enters = guest->memory.system->returns_to_user(&scan, entry, code.start, code.end);
    }
    st_vec_free(&queue.starts);
    st_map_free(&queue.seen);
    return enters;
}

bool st_enters_user_mode(struct st_guest *guest, const char *type)
{
    struct st_key key = ST_KEY(st_slice_of(type));
    uint64_t known = st_dict_get(&guest->enters_user_mode, key);
    bool enters = known > 1;
    for (size_t i = 0; !known && !enters && i < guest->kernel.images.count; i++) {
        enters = enters_user_mode(guest, guest->kernel.images.items[i], type);
    }
    st_must(st_dict_put(&guest->enters_user_mode, key, 1 + (uint64_t)enters));
    return enters;
}

bool st_kernel_task_is_sure(struct st_guest *guest, const struct st_async_tree *tree,
                            const struct st_kernel_task *task)
{
    return task->node != ST_NO_NODE && !task->is_ambiguous &&
           (task->is_held || st_enters_user_mode(guest, tree->nodes.items[task->node].type));
}

static bool is_traced(const struct st_guest *guest, const struct st_async_node *node)
{
    for (size_t i = 0; node->type && i < guest->kernel.images.count; i++) {
        const struct st_plan *plan = guest->kernel.images.items[i].program->traced->plan;
        const struct st_function *function =
            plan ? st_function_of_type(plan->functions, node->type) : NULL;
        if (function && st_plan_coverage(plan, function).counts) {
            return true;
        }
    }
    return false;
}

static bool was_polled(const struct st_guest_space *space, const struct st_async_node *node)
{
    return space && !space->has_several_polled && st_is_future(space->polled, node);
}

/* Tracing sees only futures with probes, so it tells nothing unless all candidates have them. */
static struct st_kernel_task choose(struct st_guest *guest, const struct st_async_tree *tree,
                                    const struct st_kernel_task *first,
                                    const struct st_kernel_task *end)
{
    const struct st_async_node *nodes = tree->nodes.items;
    bool are_traced = true;
    for (const struct st_kernel_task *at = first; at < end; at++) {
        are_traced &= is_traced(guest, &nodes[at->root]) || is_traced(guest, &nodes[at->node]);
    }
    struct st_kernel_task best = *first;
    int most = -1;
    for (const struct st_kernel_task *at = first; at < end; at++) {
        bool was_seen = are_traced && (was_polled(at->user.space, &nodes[at->root]) ||
                                       was_polled(at->user.space, &nodes[at->node]));
        int score = (was_seen ? WAS_POLLED : 0) |
                    (st_enters_user_mode(guest, nodes[at->node].type) ? ENTERS_USER_MODE : 0) |
                    (at->user.is_exclusive ? IS_EXCLUSIVE : 0) | (at->is_held ? IS_HELD : 0);
        if (score > most) {
            best = *at;
            most = score;
        } else if (score == most && at->root != best.root) {
            best.is_ambiguous = true;
        }
    }
    return best;
}

/* Those without a trap frame are the last of their space. */
static int compare_threads(const struct st_kernel_task *a, const struct st_kernel_task *b)
{
    int order = st_compare(a->user.tables.root, b->user.tables.root);
    return order ? order : st_compare(b->user.frame.addr, a->user.frame.addr);
}

static int by_thread_and_node(const void *left, const void *right)
{
    const struct st_kernel_task *a = left;
    const struct st_kernel_task *b = right;
    int order = compare_threads(a, b);
    return order ? order : st_compare(a->node, b->node);
}

/* Leaves one task for each thread, in the order of their nodes. */
static void choose_tasks(struct st_guest *guest, const struct st_async_tree *tree,
                         st_kernel_tasks *tasks)
{
    struct st_kernel_task *all = tasks->items;
    size_t kept = 0;
    st_vec_sort(tasks, by_thread_and_node);
    for (size_t first = 0, end = 0; first < tasks->count; first = end) {
        while (end < tasks->count && compare_threads(&all[first], &all[end]) == 0) {
            end++;
        }

        /* One with the user's registers beats any without, such as a task that reaps processes. */
        if (all[first].user.frame.addr || kept == 0 ||
            all[kept - 1].user.tables.root != all[first].user.tables.root) {
            struct st_kernel_task best =
                end - first == 1 ? all[first] : choose(guest, tree, all + first, all + end);
            all[kept++] = best;
        }
    }
    tasks->count = kept;
    st_vec_sort_by(tasks, node);
}

void st_find_kernel_tasks(struct st_guest *guest, struct st_process_search *search,
                          const struct st_async_tree *tree, st_kernel_tasks *tasks)
{
    for (size_t i = 0; i < tree->nodes.count; i = st_async_subtree_end(tree, i)) {
        if (tree->nodes.items[i].runtime_addr) {
            st_process_search_add_root(search, tree->nodes.items[i].runtime_addr, i);
        }
    }

    for (size_t i = 0, root = 0; i < tree->nodes.count;) {
        root = tree->nodes.items[i].depth == 0 ? i : root;
        struct st_kernel_task task = {.node = i, .root = root};
        bool has_tables = find_thread(search, &tree->nodes.items[i], &task.user);
        if (has_tables) {
            add_tasks(task, tasks);
        }
        i = has_tables ? st_async_subtree_end(tree, i) : i + 1;
    }
    choose_tasks(guest, tree, tasks);
}
