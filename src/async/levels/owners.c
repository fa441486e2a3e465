#include "async/levels/owners.h"

#include "async/levels/trap_frame.h"
#include "async/snapshot/values.h"

#define MOST_HOPS 6
#define MOST_VALUES 4096 /* that are looked at for one future */
#define MOST_ITEMS 16    /* of one collection */
#define MOST_PLACES 64
#define UNTYPED_FRAME_WORDS 48

enum {
    NO_ROOT = 1,
    IS_ROOT
};

/* Memory that may hold a trap frame. */
struct place {
    uint64_t addr;
    size_t size;
    bool is_physical;
};

struct search {
    struct st_async_spaces *spaces;
    const struct st_hart *harts;
    size_t hart_count;
    struct st_value_reader reader;
    uint8_t levels;      /* of the tables that the harts use, or 0 if none uses any */
    struct st_map roots; /* physical page: NO_ROOT, or IS_ROOT plus its levels */
    bool out_of_memory;

    /* For one future. */
    st_rust_values here; /* at the present distance */
    st_rust_values further;
    st_rust_values parts;
    struct st_map seen;
    ST_VEC(struct place) places;
    size_t budget;
    struct st_rv_tables found;
    bool is_ambiguous;
};

static bool is_current(const struct search *search, struct st_rv_tables tables)
{
    for (size_t i = 0; i < search->hart_count; i++) {
        struct st_view view = st_view_of_hart(&search->spaces->machine, &search->harts[i]);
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
    bool is_32 = search->spaces->machine.xlen == 32;
    unsigned fewest = search->levels ? search->levels : is_32 ? 2 : 3;
    unsigned most = search->levels ? search->levels : is_32 ? 2 : 5;
    uint8_t found = 0;
    for (unsigned levels = fewest; levels <= most && !found; levels++) {
        struct st_view view = {&search->spaces->machine, {physical_addr, (uint8_t)levels}, true};
        if (is_current(search, view.tables) || (st_spaces_may_hold(search->spaces, &view) &&
                                                st_spaces_survey(search->spaces, &view))) {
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
    struct st_machine *machine = &search->spaces->machine;
    if (physical_addr == 0 || physical_addr % ST_RV_PAGE ||
        !st_machine_is_ram(machine, physical_addr)) {
        return;
    }
    uint8_t levels = levels_at(search, physical_addr);
    if (levels) {
        search->is_ambiguous |= search->found.levels && search->found.root != physical_addr;
        search->found = (struct st_rv_tables){physical_addr, levels};
    } else {
        add_place(search,
                  (struct place){physical_addr, UNTYPED_FRAME_WORDS * machine->xlen / 8, true});
    }
}

static void try_number(struct search *search, uint64_t number)
{
    struct st_rv_tables tables;
    struct st_rv_mapping mapping;
    if (st_rv_tables_of(number, search->spaces->machine.xlen, &tables) && tables.levels) {
        try_page(search, tables.root);
    }
    if (number >> (64 - ST_RV_PAGE_SHIFT) == 0) {
        try_page(search, number * ST_RV_PAGE);
    }
    if (number % ST_RV_PAGE == 0) {
        try_page(search, number);
        if (st_view_translate(&search->spaces->kernel.view, number, &mapping) &&
            mapping.physical_addr != number) {
            try_page(search, mapping.physical_addr);
        }
    }
}

static void queue(struct search *search, struct st_rust_value value)
{
    if (!(value.how & ST_PART_ELSEWHERE)) {
        search->out_of_memory |= !st_vec_push(&search->here, value);
        return;
    }
    uint64_t key = value.addr * 31 + st_rust_identity(value.type);
    if (!st_map_get(&search->seen, key)) {
        search->out_of_memory |=
            !st_map_put(&search->seen, key, 1) || !st_vec_push(&search->further, value);
    }
}

/* Unlike a snapshot, this follows raw pointers: whatever they lead to is checked. */
static void visit(struct search *search, struct st_rust_value value)
{
    struct st_rust_type *type = value.type;
    uint64_t number;
    bool is_number = type->kind == ST_RUST_UNSIGNED || type->kind == ST_RUST_POINTER;
    if (is_number && (type->size == 4 || type->size == 8) &&
        st_async_read(&search->reader.memory, value.addr, (unsigned)type->size, &number)) {
        try_number(search, number);
        if (type->kind == ST_RUST_POINTER && type->access == ST_RUST_RAW && type->target &&
            number) {
            queue(search, (struct st_rust_value){st_rust_classify(type->target), number,
                                                 ST_PART_ELSEWHERE});
        }
    }

    search->parts.count = 0;
    st_value_parts(&search->reader, value,
                   &(struct st_parts_request){ST_REACHES_ALL, MOST_ITEMS, &search->parts});
    ST_VEC_EACH (part, &search->parts) {
        queue(search, *part);
    }
}

/* Visits all that lies one pointer further away. */
static void advance(struct search *search)
{
    search->here.count = 0;
    ST_VEC_EACH (value, &search->further) {
        search->out_of_memory |= !st_vec_push(&search->here, *value);
        if (value->type->size >= (uint64_t)ST_REGISTER_COUNT * search->spaces->machine.xlen / 8) {
            add_place(search, (struct place){value->addr, value->type->size});
        }
    }
    search->further.count = 0;
    for (size_t i = 0; i < search->here.count && search->budget > 0; i++, search->budget--) {
        visit(search, search->here.items[i]);
    }
}

static bool find_registers(struct search *search, struct st_ownership *claim)
{
    struct st_view physical = {&search->spaces->machine};
    bool is_found = false;
    ST_VEC_EACH (place, &search->places) {
        is_found = is_found ||
                   st_find_trap_frame(search->spaces, claim->space,
                                      place->is_physical ? &physical : &search->spaces->kernel.view,
                                      place->addr, place->size, &claim->registers);
    }
    search->places.count = 0;
    return is_found;
}

static struct st_rust_type *type_of(const struct st_async_target *kernel,
                                    const struct st_async_node *node)
{
    struct st_rust_type *type = NULL;
    bool is_live = node->kind == ST_NODE_ASYNC && node->state <= ST_STATE_RUNNING;
    for (size_t i = 0; i < kernel->module_count && !type && is_live && node->type; i++) {
        type = st_rust_type_named(kernel->modules[i].catalog, st_slice_of(node->type));
    }
    return type && node->runtime_addr ? st_rust_classify(type) : NULL;
}

static bool find_claim(struct search *search, const struct st_async_node *node,
                       struct st_ownership *claim)
{
    struct st_rust_type *type = type_of(search->reader.target, node);
    if (!type) {
        return false;
    }
    search->further.count = search->places.count = 0;
    search->out_of_memory |= !st_map_reset(&search->seen, MOST_PLACES);
    search->budget = MOST_VALUES;
    search->found = (struct st_rv_tables){0};
    search->is_ambiguous = false;
    queue(search, (struct st_rust_value){type, node->runtime_addr, ST_PART_ELSEWHERE});
    for (unsigned hops = 0; hops <= MOST_HOPS && !search->found.levels; hops++) {
        claim->distance = hops;
        advance(search);
    }
    if (!search->found.levels || search->is_ambiguous) {
        return false;
    }

    claim->tables = search->found;
    claim->space = st_spaces_user(search->spaces, claim->tables);
    claim->has_registers = claim->space && find_registers(search, claim);
    if (claim->space && !claim->has_registers) {
        advance(search); /* but no further, where other processes are */
        claim->has_registers = find_registers(search, claim);
    }
    return true;
}

/* One with the user's registers beats any without, such as that of a task that reaps processes. */
static uint64_t rank_of(const struct st_ownership *claim)
{
    return 1 + claim->distance + (claim->has_registers ? 0 : MOST_HOPS + 1);
}

static bool keep_nearest(st_ownerships *claims)
{
    struct st_map best = {0};
    bool ok = true;
    ST_VEC_EACH (claim, claims) {
        uint64_t known = st_map_get(&best, claim->tables.root);
        ok = ok && ((known && known <= rank_of(claim)) ||
                    st_map_put(&best, claim->tables.root, rank_of(claim)));
    }
    size_t kept = 0;
    ST_VEC_EACH (claim, claims) {
        if (st_map_get(&best, claim->tables.root) == rank_of(claim)) {
            claims->items[kept++] = *claim;
        }
    }
    claims->count = kept;
    st_map_free(&best);
    return ok;
}

bool st_find_owners(struct st_async_spaces *spaces, const struct st_async_target *kernel,
                    const struct st_hart *harts, size_t hart_count,
                    const struct st_async_tree *tree, st_ownerships *claims)
{
    struct search search = {spaces, harts, hart_count};
    st_value_reader_init(&search.reader, kernel);
    for (size_t i = 0; i < hart_count; i++) {
        struct st_rv_tables tables;
        st_rv_tables_of(harts[i].satp, spaces->machine.xlen, &tables);
        search.levels = tables.levels ? tables.levels : search.levels;
    }

    for (size_t i = 0; i < tree->nodes.count && !search.out_of_memory;) {
        struct st_ownership claim = {.node = i};
        bool claims_one = find_claim(&search, &tree->nodes.items[i], &claim);
        search.out_of_memory |= claims_one && !st_vec_push(claims, claim);
        i = claims_one ? st_async_subtree_end(tree, i) : i + 1;
    }

    bool ok = !search.out_of_memory && !search.reader.memory.out_of_memory && keep_nearest(claims);
    st_value_reader_free(&search.reader);
    st_map_free(&search.roots);
    st_map_free(&search.seen);
    st_vec_free(&search.here);
    st_vec_free(&search.further);
    st_vec_free(&search.parts);
    st_vec_free(&search.places);
    return ok;
}
