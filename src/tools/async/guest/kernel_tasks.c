#include "tools/async/guest/kernel_tasks.h"

#include "rust/values.h"
#include "tools/async/guest/trap_frame.h"

#define MOST_HOPS 6
#define MOST_VALUES 4096 /* that are looked at for one future */
#define MOST_ITEMS 16    /* of one collection */
#define MOST_PLACES 64
#define UNTYPED_FRAME_WORDS 48

enum {
    NO_ROOT = 1,
    IS_ROOT
};

/* A value, and the way that led to it. An object is what a pointer points at, or the future. */
struct lead {
    struct st_rust_value value;
    uint64_t object; /* the address of the one that it lies in */
    uint64_t holder; /* that of the one that points at that */
    bool is_shared;
};

typedef ST_VEC(struct lead) leads;

/* Memory that may hold a trap frame. */
struct place {
    uint64_t addr;
    size_t size;
    bool is_physical;
    uint64_t holder;
};

/* An object that points at one of the tree's roots. */
struct holding {
    uint64_t object;
    size_t root;
};

struct search {
    struct st_guest *guest;
    const struct st_hart *harts;
    size_t hart_count;
    struct st_value_reader reader;
    uint8_t levels;        /* of the tables that the harts use, or 0 if none uses any */
    struct st_map roots;   /* physical page: NO_ROOT, or IS_ROOT plus its levels */
    struct st_map futures; /* the address of a root of the tree: its index plus one */
    bool out_of_memory;

    /* For one future. */
    leads here; /* at the present distance */
    leads further;
    struct lead at; /* the one that is being visited */
    ST_VEC(struct holding) holdings;
    st_rust_values parts;
    struct st_dict seen;
    ST_VEC(struct place) places;
    size_t budget;
    struct st_rv_tables found;
    bool is_exclusive;
    bool is_ambiguous;
};

static bool is_current(const struct search *search, struct st_rv_tables tables)
{
    for (size_t i = 0; i < search->hart_count; i++) {
        struct st_view view = st_view_of_hart(&search->guest->machine, &search->harts[i]);
        if (view.is_user && view.tables.root == tables.root &&
            view.tables.levels == tables.levels) {
            return true;
        }
    }
    return false;
}

/* The levels of the user's tables that begin at this page, or 0. */
static uint8_t levels_at(struct search *search, uint64_t physical_addr)
{
    uint64_t known = st_map_get(&search->roots, physical_addr);
    if (known) {
        return known == NO_ROOT ? 0 : (uint8_t)(known - IS_ROOT);
    }
    bool is_32 = search->guest->machine.xlen == 32;
    unsigned fewest = search->levels ? search->levels : is_32 ? 2 : 3;
    unsigned most = search->levels ? search->levels : is_32 ? 2 : 5;
    uint8_t found = 0;
    for (unsigned levels = fewest; levels <= most && !found; levels++) {
        struct st_view view = {&search->guest->machine, {physical_addr, (uint8_t)levels}, true};
        if (is_current(search, view.tables) || (st_guest_may_have_program(search->guest, &view) &&
                                                st_guest_scan_user(search->guest, &view))) {
            found = (uint8_t)levels;
        }
    }
    search->out_of_memory |=
        !st_map_put(&search->roots, physical_addr, found ? IS_ROOT + (uint64_t)found : NO_ROOT);
    return found;
}

static void add_place(struct search *search, struct place place)
{
    if (search->places.count < MOST_PLACES) {
        search->out_of_memory |= !st_vec_push(&search->places, place);
    }
}

static void try_page(struct search *search, uint64_t physical_addr)
{
    struct st_guest_memory *machine = &search->guest->machine;
    if (physical_addr == 0 || physical_addr % ST_RV_PAGE ||
        !st_guest_is_ram(machine, physical_addr)) {
        return;
    }
    uint8_t levels = levels_at(search, physical_addr);
    if (levels) {
        search->is_ambiguous |= search->found.levels && search->found.root != physical_addr;
        search->found = (struct st_rv_tables){physical_addr, levels};
        search->is_exclusive |= !search->at.is_shared;
    } else {
        add_place(search, (struct place){physical_addr, UNTYPED_FRAME_WORDS * machine->xlen / 8,
                                         true, search->at.object});
    }
}

static void try_number(struct search *search, uint64_t number)
{
    struct st_rv_tables tables;
    struct st_rv_mapping mapping;
    if (st_rv_tables_of(number, search->guest->machine.xlen, &tables) && tables.levels) {
        try_page(search, tables.root);
    }
    if (number >> (64 - ST_RV_PAGE_SHIFT) == 0) {
        try_page(search, number * ST_RV_PAGE);
    }
    if (number % ST_RV_PAGE == 0) {
        try_page(search, number);
        if (st_view_translate(&search->guest->kernel.view, number, &mapping) &&
            mapping.physical_addr != number) {
            try_page(search, mapping.physical_addr);
        }
    }
}

static void queue(struct search *search, struct st_rust_value value, bool is_shared)
{
    struct lead lead = {value, search->at.object, search->at.holder,
                        search->at.is_shared || is_shared};
    if (!(value.how & ST_PART_ELSEWHERE)) {
        search->out_of_memory |= !st_vec_push(&search->here, lead);
        return;
    }
    size_t root = value.type->is_future ? st_map_get(&search->futures, value.addr) : 0;
    search->out_of_memory |=
        root && !st_vec_push(&search->holdings, (struct holding){lead.object, root - 1});

    struct st_key key = ST_KEY(st_key_of(value.addr), value.type->name);
    lead.holder = lead.object;
    lead.object = value.addr;
    if (!st_dict_get(&search->seen, key)) {
        search->out_of_memory |=
            !st_dict_put(&search->seen, key, 1) || !st_vec_push(&search->further, lead);
    }
}

static bool shares_its_parts(const struct st_rust_type *type)
{
    bool is_pointer = type->kind >= ST_RUST_POINTER && type->kind <= ST_RUST_DYN;
    return type->role == ST_RUST_COUNTED || (is_pointer && type->access <= ST_RUST_SHARED);
}

/* Unlike a snapshot, this follows raw pointers: whatever they lead to is checked. */
static void visit(struct search *search, struct lead lead)
{
    struct st_rust_value value = lead.value;
    search->at = lead;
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
static void advance(struct search *search)
{
    search->here.count = 0;
    ST_VEC_EACH (lead, &search->further) {
        const struct st_rust_value *value = &lead->value;
        search->out_of_memory |= !st_vec_push(&search->here, *lead);
        if (value->type->size >= (uint64_t)ST_REGISTER_COUNT * search->guest->machine.xlen / 8) {
            add_place(search,
                      (struct place){value->addr, value->type->size, .holder = lead->holder});
        }
    }
    search->further.count = 0;
    for (size_t i = 0; i < search->here.count && search->budget > 0; i++, search->budget--) {
        visit(search, search->here.items[i]);
    }
}

/* The place that they were in; or one at the address 0. */
static struct place find_registers(struct search *search, struct st_kernel_task *task)
{
    struct st_view physical = {&search->guest->machine};
    struct place found = {0};
    ST_VEC_EACH (place, &search->places) {
        if (!found.addr &&
            st_find_trap_frame(search->guest, task->space,
                               place->is_physical ? &physical : &search->guest->kernel.view,
                               place->addr, place->size, &task->registers)) {
            found = *place;
        }
    }
    search->places.count = 0;
    return found;
}

/* The only root that the object with the trap frame points at, plus one; or 0. */
static size_t find_held(const struct search *search, struct place frame)
{
    size_t held = 0;
    ST_VEC_EACH (holding, &search->holdings) {
        if (holding->object && (holding->object == frame.addr || holding->object == frame.holder)) {
            if (held && held != holding->root + 1) {
                return 0;
            }
            held = holding->root + 1;
        }
    }
    return held;
}

static struct st_rust_type *type_of(const struct st_rust_target *kernel,
                                    const struct st_async_node *node)
{
    struct st_rust_type *type = NULL;
    bool is_live = node->kind == ST_NODE_ASYNC && node->state <= ST_STATE_RUNNING;
    for (size_t i = 0; i < kernel->module_count && !type && is_live && node->type; i++) {
        type = st_rust_type_named(kernel->modules[i].index, st_slice_of(node->type));
    }
    return type && node->runtime_addr ? st_rust_classify(type) : NULL;
}

static bool find_tables(struct search *search, const struct st_async_node *node)
{
    struct st_rust_type *type = type_of(&search->reader.target, node);
    if (!type) {
        return false;
    }
    search->further.count = search->places.count = search->holdings.count = 0;
    st_dict_free(&search->seen);
    search->budget = MOST_VALUES;
    search->at = (struct lead){0};
    search->found = (struct st_rv_tables){0};
    search->is_exclusive = search->is_ambiguous = false;
    queue(search, (struct st_rust_value){type, node->runtime_addr, ST_PART_ELSEWHERE}, false);
    for (unsigned hops = 0; hops <= MOST_HOPS && !search->found.levels; hops++) {
        advance(search);
    }
    return search->found.levels && !search->is_ambiguous;
}

/* The node has led to tables. The future that their task holds may have no pointer of its own. */
static void add_claims(struct search *search, size_t node, size_t root, st_kernel_tasks *tasks)
{
    struct st_kernel_task task = {
        .node = node,
        .root = root,
        .is_exclusive = search->is_exclusive,
        .tables = search->found,
        .space = st_guest_user_space(search->guest, search->found),
    };
    struct place frame = task.space ? find_registers(search, &task) : (struct place){0};
    if (task.space && !frame.addr) {
        advance(search); /* but no further, where other processes are */
        frame = find_registers(search, &task);
    }
    size_t held = find_held(search, frame);
    task.frame_addr = frame.addr;
    task.is_held = held == root + 1;
    search->out_of_memory |= !st_vec_push(tasks, task);
    if (held && !task.is_held) {
        task.node = task.root = held - 1;
        task.is_held = true;
        task.is_exclusive = false;
        search->out_of_memory |= !st_vec_push(tasks, task);
    }
}

static bool index_futures(struct search *search, const struct st_async_tree *tree)
{
    bool ok = true;
    for (size_t i = 0; ok && i < tree->nodes.count; i = st_async_subtree_end(tree, i)) {
        uint64_t runtime_addr = tree->nodes.items[i].runtime_addr;
        ok = !runtime_addr || st_map_put(&search->futures, runtime_addr, i + 1);
    }
    return ok;
}

bool st_find_kernel_tasks(struct st_guest *guest, const struct st_async_target *kernel,
                          const struct st_hart *harts, size_t hart_count,
                          const struct st_async_tree *tree, st_kernel_tasks *tasks)
{
    struct search search = {guest, harts, hart_count};
    st_value_reader_init(&search.reader, st_async_rust_target(kernel));
    for (size_t i = 0; i < hart_count; i++) {
        struct st_rv_tables tables;
        st_rv_tables_of(harts[i].satp, guest->machine.xlen, &tables);
        search.levels = tables.levels ? tables.levels : search.levels;
    }

    search.out_of_memory |= !index_futures(&search, tree);
    for (size_t i = 0, root = 0; i < tree->nodes.count && !search.out_of_memory;) {
        root = tree->nodes.items[i].depth == 0 ? i : root;
        bool claims_one = find_tables(&search, &tree->nodes.items[i]);
        if (claims_one) {
            add_claims(&search, i, root, tasks);
        }
        i = claims_one ? st_async_subtree_end(tree, i) : i + 1;
    }

    bool ok = !search.out_of_memory;
    st_value_reader_free(&search.reader);
    st_map_free(&search.roots);
    st_map_free(&search.futures);
    st_dict_free(&search.seen);
    st_vec_free(&search.holdings);
    st_vec_free(&search.here);
    st_vec_free(&search.further);
    st_vec_free(&search.parts);
    st_vec_free(&search.places);
    return ok;
}
