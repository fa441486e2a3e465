#include "tools/async/guest/task_ranking.h"

#include "tools/async/guest/crossing.h"

#define MOST_SCANNED (1 << 20) /* instructions below one poll */

/* A kernel whose last step to user mode is an indirect jump has written one of these before. */
enum {
    CSR_STVEC = 0x105,
    CSR_SEPC = 0x141,
};

/* The kinds of evidence, the weakest first. Each outweighs all that are before it. */
enum evidence {
    IS_HELD = 1 << 0,
    IS_EXCLUSIVE = 1 << 1,
    ENTERS_USER_MODE = 1 << 2,
    WAS_SEEN_DRIVING = 1 << 3,
};

struct scan {
    struct st_guest_program *program;
    st_u64s work; /* the starts of functions, as runtime addresses */
    struct st_map seen;
    size_t steps_left;
};

/* With no memory left, it only finds less. */
static void queue_function(struct scan *scan, uint64_t start)
{
    if (st_guest_program_has_code(scan->program, start) && !st_map_get(&scan->seen, start) &&
        st_map_put(&scan->seen, start, 1)) {
        (void)st_vec_push(&scan->work, start);
    }
}

static uint32_t bits_at(const struct st_guest_program *program, uint64_t runtime_addr)
{
    uint32_t bits = 0;
    for (unsigned i = 0; i < sizeof bits; i += 2) {
        struct st_slice half = st_guest_program_bytes(program, runtime_addr + i, 2);
        bits |=
            half.length == 2 ? (uint32_t)st_load16((const uint8_t *)half.text, false) << 8 * i : 0;
    }
    return bits;
}

/* Assembly has no known end, and goes up to the first instruction that nothing follows. */
static bool scan_function(struct scan *scan, uint64_t start)
{
    const struct st_guest_program *program = scan->program;
    unsigned xlen = program->module->elf->is_64 ? 64 : 32;
    struct st_address_range code = st_guest_program_function_at(program, start);
    bool is_assembly = !code.end;
    uint64_t upper = 0; /* what an auipc just before has made */
    for (uint64_t pc = start; (is_assembly || pc < code.end) && scan->steps_left > 0;
         scan->steps_left--) {
        struct st_rv_instruction op = st_rv_decode(bits_at(program, pc), xlen);
        if (op.flow == ST_RV_TRAP_RETURN || st_writes_csr(&op, CSR_SEPC) ||
            st_writes_csr(&op, CSR_STVEC)) {
            return true;
        }
        bool is_direct = op.flow == ST_RV_JUMP || op.flow == ST_RV_BRANCH;
        uint64_t target = st_rv_target(&op, is_direct ? pc : upper, xlen);
        if ((is_direct || (op.flow == ST_RV_JUMP_REGISTER && upper)) &&
            (target < code.start || target >= code.end)) {
            queue_function(scan, target);
        }
        bool leaves = (op.flow == ST_RV_JUMP || op.flow == ST_RV_JUMP_REGISTER) && !op.rd;
        if (is_assembly && (leaves || !op.name || op.flow == ST_RV_TRAP)) {
            break;
        }
        upper = op.name && strcmp(op.name, "auipc") == 0 ? pc + (uint64_t)op.immediate : 0;
        pc += op.size;
    }
    return false;
}

static bool enters_user_mode(struct st_guest_program *program, const char *type)
{
    struct st_error ignored;
    if (!program->functions && program->catalog) {
        program->functions = st_functions_read(program->module, &ignored);
    }
    const struct st_functions *functions = program->functions;
    const struct st_function *function = functions ? st_function_of_type(functions, type) : NULL;
    struct scan scan = {program, .steps_left = MOST_SCANNED};
    for (uint32_t at = function ? function->first_body : ST_NO_BODY; at != ST_NO_BODY;
         at = functions->bodies.items[at].next) {
        queue_function(&scan, functions->bodies.items[at].host.start + program->given.bias);
    }
    bool enters = false;
    for (size_t i = 0; !enters && i < scan.work.count; i++) {
        enters = scan_function(&scan, scan.work.items[i]);
    }
    st_vec_free(&scan.work);
    st_map_free(&scan.seen);
    return enters;
}

bool st_enters_user_mode(struct st_guest *guest, const char *type)
{
    struct st_key key = ST_KEY(st_slice_of(type));
    uint64_t known = st_dict_get(&guest->entering, key);
    bool enters = known > 1;
    for (size_t i = 0; !known && !enters && i < guest->program_count; i++) {
        enters = guest->kernel.holds[i] && enters_user_mode(&guest->programs[i], type);
    }
    guest->out_of_memory |= !st_dict_put(&guest->entering, key, 1 + (uint64_t)enters);
    return enters;
}

bool st_kernel_task_is_sure(struct st_guest *guest, const struct st_async_tree *tree,
                            const struct st_kernel_task *task)
{
    return !task->is_ambiguous &&
           (task->is_held || st_enters_user_mode(guest, tree->nodes.items[task->node].type));
}

static bool is_traced(const struct st_guest *guest, const struct st_async_node *node)
{
    for (size_t i = 0; node->type && i < guest->program_count; i++) {
        const struct st_plan *plan = guest->kernel.holds[i] ? guest->programs[i].plan : NULL;
        const struct st_function *function =
            plan ? st_function_of_type(plan->functions, node->type) : NULL;
        if (function && st_plan_coverage(plan, function).counts) {
            return true;
        }
    }
    return false;
}

static bool was_seen_driving(const struct st_guest_space *space, const struct st_async_node *node)
{
    return space && !space->has_several_polled && st_is_future(space->polled, node);
}

struct rivals {
    struct st_kernel_task *first;
    struct st_kernel_task *end;
};

/* Tracing sees only the futures that have probes, so it tells nothing unless all rivals have. */
static struct st_kernel_task choose(struct st_guest *guest, const struct st_async_tree *tree,
                                    struct rivals rivals)
{
    const struct st_async_node *nodes = tree->nodes.items;
    bool are_traced = true;
    for (const struct st_kernel_task *at = rivals.first; at < rivals.end; at++) {
        are_traced &= is_traced(guest, &nodes[at->root]) || is_traced(guest, &nodes[at->node]);
    }
    struct st_kernel_task best = *rivals.first;
    int most = -1;
    for (const struct st_kernel_task *at = rivals.first; at < rivals.end; at++) {
        bool was_seen = are_traced && (was_seen_driving(at->space, &nodes[at->root]) ||
                                       was_seen_driving(at->space, &nodes[at->node]));
        int evidence = (was_seen ? WAS_SEEN_DRIVING : 0) |
                       (st_enters_user_mode(guest, nodes[at->node].type) ? ENTERS_USER_MODE : 0) |
                       (at->is_exclusive ? IS_EXCLUSIVE : 0) | (at->is_held ? IS_HELD : 0);
        if (evidence > most) {
            best = *at;
            most = evidence;
        } else if (evidence == most && at->root != best.root) {
            best.is_ambiguous = true;
        }
    }
    return best;
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_node(const void *left, const void *right)
{
    return compare(((const struct st_kernel_task *)left)->node,
                   ((const struct st_kernel_task *)right)->node);
}

/* Those without a trap frame are the last of their space. */
static int by_thread(const void *left, const void *right)
{
    const struct st_kernel_task *a = left;
    const struct st_kernel_task *b = right;
    int order = compare(a->tables.root, b->tables.root);
    order = order ? order : compare(b->frame_addr, a->frame_addr);
    return order ? order : by_node(a, b);
}

void st_choose_kernel_tasks(struct st_guest *guest, const struct st_async_tree *tree,
                            st_kernel_tasks *tasks)
{
    if (tasks->count == 0) {
        return;
    }
    qsort(tasks->items, tasks->count, sizeof *tasks->items, by_thread);
    struct st_kernel_task *end = tasks->items + tasks->count;
    struct st_kernel_task *kept = tasks->items;
    for (struct rivals rivals = {tasks->items}; rivals.first < end; rivals.first = rivals.end) {
        const struct st_kernel_task *first = rivals.first;
        for (rivals.end = rivals.first + 1; rivals.end < end &&
                                            rivals.end->tables.root == first->tables.root &&
                                            rivals.end->frame_addr == first->frame_addr;) {
            rivals.end++;
        }

        /* One with the user's registers beats any without, such as a task that reaps processes. */
        if (first->frame_addr || kept == tasks->items ||
            kept[-1].tables.root != first->tables.root) {
            *kept++ = rivals.end - first == 1 ? *first : choose(guest, tree, rivals);
        }
    }
    tasks->count = (size_t)(kept - tasks->items);
    qsort(tasks->items, tasks->count, sizeof *tasks->items, by_node);
}
