#include "tools/async/guest/kernel_tasks.h"

#include "base/must.h"
#include "base/sort.h"
#include "rust/values.h"

#define MOST_HOPS 6
#define MOST_VALUES 4096 /* that are looked at for one future */
#define MOST_ITEMS 16    /* of one collection */
#define MOST_FRAMES 64
#define MOST_FRAME_WORDS 512
#define UNTYPED_FRAME_WORDS 48
#define MOST_SCANNED (1 << 20)    /* instructions below one poll */
#define STACK_REACH (64 * ST_KIB) /* a stack pointer further down is on another stack */

/* A value, and the path that led to it. An object is what a pointer points at, or the future. */
struct work_item {
    struct st_rust_value value;
    uint64_t object; /* the address of the one that it lies in */
    uint64_t holder; /* that of the one that points at that */
    bool is_shared;
};

typedef ST_VEC(struct work_item) work_items;

/* Memory that may hold a trap frame. */
struct frame_candidate {
    uint64_t addr;
    size_t size;
    bool is_physical;
    uint64_t holder;
};

/* An object that points at one of the tree's roots. */
struct root_reference {
    uint64_t object;
    size_t root;
};

struct task_search {
    struct st_guest *guest;
    struct st_value_reader reader;
    uint8_t levels;        /* of the tables that the harts use, or 0 if none uses any */
    struct st_map roots;   /* physical page: what levels_at says of it, plus one */
    struct st_map futures; /* the address of a root of the tree: its index plus one */

    /* For one future. */
    work_items here; /* at the present distance */
    work_items further;
    struct work_item at; /* the one that is being visited */
    ST_VEC(struct root_reference) references;
    st_rust_values parts;
    struct st_dict seen;
    ST_VEC(struct frame_candidate) frames;
    size_t budget;
    struct st_page_tables found;
    bool is_exclusive;
    bool is_ambiguous;
};

/* The levels of the user's tables that begin at this page, or 0. */
static uint8_t levels_at(struct task_search *search, uint64_t physical_addr)
{
    uint64_t known = st_map_get(&search->roots, physical_addr);
    if (known) {
        return (uint8_t)(known - 1);
    }
    struct st_guest *guest = search->guest;
    uint8_t fewest = search->levels ? search->levels : guest->memory.system->fewest_levels;
    uint8_t most = search->levels ? search->levels : guest->memory.system->most_levels;
    uint8_t found = 0;
    for (uint8_t levels = fewest; levels <= most && !found; levels++) {
        struct st_view view = {&guest->memory, {physical_addr, levels}, .is_user = true};
        found = st_guest_may_have_program(guest, &view) && st_guest_scan_user(guest, &view) ? levels
                                                                                            : 0;
    }
    st_must(st_map_put(&search->roots, physical_addr, found + 1U));
    return found;
}

static void add_frame(struct task_search *search, struct frame_candidate frame)
{
    if (search->frames.count < MOST_FRAMES) {
        st_vec_add(&search->frames, frame);
    }
}

static void try_page(struct task_search *search, uint64_t physical_addr)
{
    struct st_guest_memory *memory = &search->guest->memory;
    if (physical_addr == 0 || physical_addr % ST_GUEST_PAGE ||
        !st_guest_is_ram(memory, physical_addr)) {
        return;
    }
    uint8_t levels = levels_at(search, physical_addr);
    if (levels) {
        search->is_ambiguous |= search->found.levels && search->found.root != physical_addr;
        search->found = (struct st_page_tables){physical_addr, levels};
        search->is_exclusive |= !search->at.is_shared;
    } else {
        add_frame(search, (struct frame_candidate){
                              physical_addr, (size_t)UNTYPED_FRAME_WORDS * memory->arch->word_size,
                              true, search->at.object});
    }
}

static void try_number(struct task_search *search, uint64_t number)
{
    struct st_page_tables tables = st_guest_tables(&search->guest->memory, number);
    struct st_translation translation;
    if (tables.levels) {
        try_page(search, tables.root);
    }
    if (number <= UINT64_MAX / ST_GUEST_PAGE) {
        try_page(search, number * ST_GUEST_PAGE);
    }
    if (number % ST_GUEST_PAGE == 0) {
        try_page(search, number);
        if (st_view_translate(&search->guest->kernel.view, number, &translation) &&
            translation.physical_addr != number) {
            try_page(search, translation.physical_addr);
        }
    }
}

static void queue(struct task_search *search, struct st_rust_value value, bool is_shared)
{
    struct work_item item = {value, search->at.object, search->at.holder,
                             search->at.is_shared || is_shared};
    if (!(value.how & ST_PART_ELSEWHERE)) {
        st_vec_add(&search->here, item);
        return;
    }
    size_t root = value.type->is_future ? st_map_get(&search->futures, value.addr) : 0;
    if (root) {
        st_vec_add(&search->references, (struct root_reference){item.object, root - 1});
    }

    struct st_key key = ST_KEY(st_key_of(value.addr), value.type->name);
    item.holder = item.object;
    item.object = value.addr;
    if (!st_dict_get(&search->seen, key)) {
        st_must(st_dict_put(&search->seen, key, 1));
        st_vec_add(&search->further, item);
    }
}

static bool shares_its_parts(const struct st_rust_type *type)
{
    bool is_pointer = type->kind >= ST_RUST_POINTER && type->kind <= ST_RUST_DYN;
    return type->role == ST_RUST_COUNTED || (is_pointer && type->access <= ST_RUST_SHARED);
}

/* Unlike a snapshot, this follows raw pointers: whatever they lead to is checked. */
static void visit(struct task_search *search, struct work_item item)
{
    struct st_rust_value value = item.value;
    search->at = item;
    struct st_rust_type *type = value.type;
    uint64_t number;
    bool is_number = type->kind == ST_RUST_UNSIGNED || type->kind == ST_RUST_POINTER;
    if (is_number && (type->size == 4 || type->size == 8) &&
        st_cached_read(&search->reader.memory, value.addr, (unsigned)type->size, &number)) {
        try_number(search, number);
        if (type->kind == ST_RUST_POINTER && type->access == ST_RUST_RAW && type->target &&
            number) {
            queue(search,
                  (struct st_rust_value){st_rust_classify(type->target), number, ST_PART_ELSEWHERE},
                  true);
        }
    }

    search->parts.count = 0;
    st_value_parts(&search->reader, value,
                   &(struct st_parts_request){ST_REACHES_ALL, MOST_ITEMS, &search->parts});
    ST_VEC_EACH (part, &search->parts) {
        queue(search, *part, shares_its_parts(type));
    }
}

/* Visits all that lies one pointer further away. */
static void advance(struct task_search *search)
{
    search->here.count = 0;
    ST_VEC_EACH (item, &search->further) {
        const struct st_rust_value *value = &item->value;
        st_vec_add(&search->here, *item);
        if (value->type->size >=
            (uint64_t)ST_REGISTER_COUNT * search->guest->memory.arch->word_size) {
            add_frame(search, (struct frame_candidate){value->addr, value->type->size,
                                                       .holder = item->holder});
        }
    }
    search->further.count = 0;
    for (size_t i = 0; i < search->here.count && search->budget > 0; i++, search->budget--) {
        visit(search, search->here.items[i]);
    }
}

/* A user space, as the context of a struct st_trap_frame_query. */
struct user_space {
    const struct st_guest *guest;
    const struct st_guest_space *space;
};

static enum st_memory_status read_user_code(void *context, uint64_t runtime_addr, void *to,
                                            size_t size)
{
    const struct user_space *user = context;
    struct st_guest_elf *program = st_guest_program_at(user->guest, user->space, runtime_addr);
    return program ? st_guest_elf_copy(program, runtime_addr, to, size) : ST_MEMORY_UNMAPPED;
}

static bool is_writable(void *context, uint64_t runtime_addr)
{
    const struct user_space *user = context;
    struct st_translation translation;
    return st_view_translate(&user->space->view, runtime_addr, &translation) &&
           translation.is_writable;
}

static bool read_trap_frame(struct st_guest *guest, const struct frame_candidate *frame,
                            struct st_kernel_task *task)
{
    unsigned word_size = guest->memory.arch->word_size;
    size_t count = st_min(frame->size / word_size, MOST_FRAME_WORDS);
    struct st_view view =
        frame->is_physical ? (struct st_view){&guest->memory} : guest->kernel.view;
    uint8_t bytes[MOST_FRAME_WORDS * sizeof(uint64_t) + ST_SLACK];
    if (st_view_read(&view, frame->addr, bytes, count * word_size) != ST_MEMORY_READ) {
        return false;
    }

    uint64_t words[MOST_FRAME_WORDS];
    struct st_cursor in = st_cursor_over(bytes, count * word_size, false);
    for (size_t i = 0; i < count; i++) {
        words[i] = st_read_sized(&in, word_size);
    }
    struct user_space user = {guest, task->space};
    struct st_trap_frame_query query = {
        .words = words,
        .count = count,
        .code = {.read = read_user_code, .context = &user},
        .is_writable = is_writable,
        .context = &user,
    };
    return guest->memory.system->find_trap_frame(&query, &task->registers);
}

/* Returns the candidate that had the task's registers; or one at the address 0. */
static struct frame_candidate find_registers(struct task_search *search,
                                             struct st_kernel_task *task)
{
    struct frame_candidate found = {0};
    ST_VEC_EACH (frame, &search->frames) {
        if (!found.addr && read_trap_frame(search->guest, frame, task)) {
            found = *frame;
        }
    }
    search->frames.count = 0;
    return found;
}

/* The only root that the object with the trap frame points at, plus one; or 0. */
static size_t find_held(const struct task_search *search, struct frame_candidate frame)
{
    size_t held = 0;
    ST_VEC_EACH (reference, &search->references) {
        if (reference->object &&
            (reference->object == frame.addr || reference->object == frame.holder)) {
            if (held && held != reference->root + 1) {
                return 0;
            }
            held = reference->root + 1;
        }
    }
    return held;
}

static bool find_tables(struct task_search *search, const struct st_async_node *node)
{
    bool is_live = node->kind == ST_NODE_ASYNC && node->state <= ST_STATE_RUNNING && node->type &&
                   node->runtime_addr;
    struct st_rust_type *type =
        is_live ? st_rust_type_in(&search->reader.target, node->type) : NULL;
    if (!type) {
        return false;
    }
    search->further.count = search->frames.count = search->references.count = 0;
    st_dict_free(&search->seen);
    search->budget = MOST_VALUES;
    search->at = (struct work_item){0};
    search->found = (struct st_page_tables){0};
    search->is_exclusive = search->is_ambiguous = false;
    queue(search, (struct st_rust_value){type, node->runtime_addr, ST_PART_ELSEWHERE}, false);
    for (unsigned hops = 0; hops <= MOST_HOPS && !search->found.levels; hops++) {
        advance(search);
    }
    return search->found.levels && !search->is_ambiguous;
}

/* The node has led to tables. The future that their task holds may have no pointer of its own. */
static void add_tasks(struct task_search *search, size_t node, size_t root, st_kernel_tasks *tasks)
{
    struct st_kernel_task task = {
        .node = node,
        .root = root,
        .is_exclusive = search->is_exclusive,
        .tables = search->found,
        .space = st_guest_user_space(search->guest, search->found),
    };
    struct frame_candidate frame =
        task.space ? find_registers(search, &task) : (struct frame_candidate){0};
    if (task.space && !frame.addr) {
        advance(search); /* but no further, where other processes are */
        frame = find_registers(search, &task);
    }
    size_t held = find_held(search, frame);
    task.frame_addr = frame.addr;
    task.is_held = held == root + 1;
    st_vec_add(tasks, task);
    if (held && !task.is_held) {
        task.node = task.root = held - 1;
        task.is_held = true;
        task.is_exclusive = false;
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
    const struct st_guest_elf *program;
    st_u64s starts; /* runtime addresses */
    struct st_map seen;
};

static void add_callee(void *context, uint64_t start)
{
    struct callee_queue *queue = context;
    if (st_guest_elf_has_code(queue->program, start) && !st_map_get(&queue->seen, start)) {
        st_must(st_map_put(&queue->seen, start, 1));
        st_vec_add(&queue->starts, start);
    }
}

static bool enters_user_mode(struct st_guest *guest, struct st_guest_elf *program, const char *type)
{
    struct st_error ignored;
    if (!guest->memory.system || !program->index ||
        !st_tracer_read_functions(guest->tracer, program->traced, &ignored)) {
        return false;
    }
    const struct st_functions *functions = program->traced->functions;
    const struct st_function *function = st_function_of_type(functions, type);
    struct callee_queue queue = {program};
    for (uint32_t at = function ? function->first_body : ST_NO_BODY; at != ST_NO_BODY;
         at = functions->bodies.items[at].next) {
        add_callee(&queue, functions->bodies.items[at].host.start + program->given.bias);
    }

    struct st_call_scan scan = {
        .arch = guest->memory.arch,
        .code = {.read = st_guest_elf_copy, .context = program},
        .instructions_left = MOST_SCANNED,
        .add_callee = add_callee,
        .context = &queue,
    };
    bool enters = false;
    for (size_t i = 0; !enters && i < queue.starts.count; i++) {
        uint64_t entry = queue.starts.items[i];
        struct st_address_range code = st_guest_elf_function_at(program, entry);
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
    for (size_t i = 0; !known && !enters && i < guest->program_count; i++) {
        enters = guest->kernel.holds[i] && enters_user_mode(guest, &guest->programs[i], type);
    }
    st_must(st_dict_put(&guest->enters_user_mode, key, 1 + (uint64_t)enters));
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
        const struct st_plan *plan =
            guest->kernel.holds[i] ? guest->programs[i].traced->plan : NULL;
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
        bool was_seen = are_traced && (was_polled(at->space, &nodes[at->root]) ||
                                       was_polled(at->space, &nodes[at->node]));
        int score = (was_seen ? WAS_POLLED : 0) |
                    (st_enters_user_mode(guest, nodes[at->node].type) ? ENTERS_USER_MODE : 0) |
                    (at->is_exclusive ? IS_EXCLUSIVE : 0) | (at->is_held ? IS_HELD : 0);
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
    int order = st_compare(a->tables.root, b->tables.root);
    return order ? order : st_compare(b->frame_addr, a->frame_addr);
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
        if (all[first].frame_addr || kept == 0 ||
            all[kept - 1].tables.root != all[first].tables.root) {
            struct st_kernel_task best =
                end - first == 1 ? all[first] : choose(guest, tree, all + first, all + end);
            all[kept++] = best;
        }
    }
    tasks->count = kept;
    st_vec_sort_by(tasks, node);
}

void st_find_kernel_tasks(struct st_guest *guest, struct st_rust_target kernel,
                          const st_harts *harts, const struct st_async_tree *tree,
                          st_kernel_tasks *tasks)
{
    struct task_search search = {.guest = guest};
    st_value_reader_init(&search.reader, kernel);
    ST_VEC_EACH (hart, harts) {
        uint8_t levels = st_guest_tables(&guest->memory, hart->satp).levels;
        search.levels = levels ? levels : search.levels;

        /* Tables that a hart runs user code in count even if they hold none of our programs. */
        struct st_view view = st_view_of_hart(&guest->memory, hart);
        if (view.is_user) {
            st_must(st_map_put(&search.roots, view.tables.root, levels + 1U));
        }
    }
    for (size_t i = 0; i < tree->nodes.count; i = st_async_subtree_end(tree, i)) {
        if (tree->nodes.items[i].runtime_addr) {
            st_must(st_map_put(&search.futures, tree->nodes.items[i].runtime_addr, i + 1));
        }
    }

    for (size_t i = 0, root = 0; i < tree->nodes.count;) {
        root = tree->nodes.items[i].depth == 0 ? i : root;
        bool has_tables = find_tables(&search, &tree->nodes.items[i]);
        if (has_tables) {
            add_tasks(&search, i, root, tasks);
        }
        i = has_tables ? st_async_subtree_end(tree, i) : i + 1;
    }
    choose_tasks(guest, tree, tasks);

    st_value_reader_free(&search.reader);
    st_map_free(&search.roots);
    st_map_free(&search.futures);
    st_dict_free(&search.seen);
    st_vec_free(&search.references);
    st_vec_free(&search.here);
    st_vec_free(&search.further);
    st_vec_free(&search.parts);
    st_vec_free(&search.frames);
}
