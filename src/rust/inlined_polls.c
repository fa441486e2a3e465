/*
 * A poll begins by loading `__state` and branching on it. Where the optimizer knows the state, as
 * it does for a future that has just been made, it skips that load, and it may copy the body for
 * each turn of a loop. So a copy is counted only if every way into it leads through such a load,
 * and no way leads on to another, or into the body from a call outside it. There may be several,
 * since the optimizer copies a short start into each block that leads to it.
 */
#include "rust/inlined_polls.h"

#include "base/sort.h"

enum mark {
    INSIDE = 1 << 0,
    BEFORE = 1 << 1,   /* control gets here without having been inside */
    AFTER = 1 << 2,    /* it gets here from the load */
    LEADS_IN = 1 << 3, /* from here it may get inside, or is there */
    RETURNS = 1 << 4,  /* from here it may leave the host without a panic */
    FOLLOWS = 1 << 5,  /* these two are for one instruction at a time */
    PRECEDES = 1 << 6,
};

struct flow_graph {
    const st_instructions *code;
    st_u64s forward; /* st_sort_item(from, to), sorted */
    st_u64s backward;
    st_bytes marks;
    st_u32s work;
    bool is_whole; /* it has every edge */
};

static void add_edge(struct flow_graph *graph, size_t from, size_t to)
{
    if (to < graph->code->count) {
        st_vec_add(&graph->forward, st_sort_item((uint32_t)from, (uint32_t)to));
        st_vec_add(&graph->backward, st_sort_item((uint32_t)to, (uint32_t)from));
    }
}

static void add_edges(struct flow_graph *graph, struct st_machine_code *code, size_t from)
{
    const struct st_instruction *at = &graph->code->items[from];
    if (at->flow == ST_FLOW_NEXT || at->flow == ST_FLOW_BRANCH ||
        (at->flow == ST_FLOW_CALL && !st_machine_code_diverges(code, at))) {
        add_edge(graph, from, from + 1);
    }

    if (at->flow == ST_FLOW_BRANCH || at->flow == ST_FLOW_JUMP) {
        add_edge(graph, from, st_instruction_at(graph->code, at->target));
    } else if (at->flow == ST_FLOW_SWITCH) {
        graph->work.count = 0;
        st_machine_code_cases(code, graph->code, from, &graph->work);
        graph->is_whole &= graph->work.count > 0;
        ST_VEC_EACH (to, &graph->work) {
            add_edge(graph, from, *to);
        }
    } else if (at->flow == ST_FLOW_ONWARDS) {
        graph->is_whole &= at->is_through_slot;
    }
}

static bool is_in_body(const struct st_functions *functions, const struct st_body *body,
                       uint64_t elf_addr, uint32_t *range)
{
    const struct st_address_range *ranges = functions->ranges.items + body->first_range;
    while (*range < body->range_count && ranges[*range].end <= elf_addr) {
        ++*range;
    }
    return *range < body->range_count && ranges[*range].start <= elf_addr;
}

static void build(struct flow_graph *graph, const struct st_functions *functions,
                  const struct st_body *body)
{
    const struct st_address_range *ranges = functions->ranges.items + body->first_range;
    graph->is_whole = true;
    for (uint32_t i = 1; i < body->range_count; i++) {
        graph->is_whole &= ranges[i].start >= ranges[i - 1].end;
    }

    size_t count = graph->code->count;
    st_must(st_vec_resize(&graph->marks, count));
    uint32_t range = 0;
    for (size_t i = 0; i < count; i++) {
        const struct st_instruction *at = &graph->code->items[i];
        bool goes_out =
            at->flow == ST_FLOW_RETURN || at->flow == ST_FLOW_ONWARDS ||
            (at->flow == ST_FLOW_JUMP && st_instruction_at(graph->code, at->target) == SIZE_MAX);
        graph->marks.items[i] =
            (uint8_t)((is_in_body(functions, body, at->elf_addr, &range) ? INSIDE | LEADS_IN : 0) |
                      (goes_out ? RETURNS : 0));
        add_edges(graph, functions->code, i);
    }
    st_sort_unique(&graph->forward);
    st_sort_unique(&graph->backward);
    st_must(st_vec_resize(&graph->work, count));
}

/* Gives the mark to all that the edges lead to from those that have it, but not on from `stop`. */
static void spread(struct flow_graph *graph, const st_u64s *edges, enum mark mark, unsigned stop)
{
    uint8_t *marks = graph->marks.items;
    uint32_t *work = graph->work.items;
    size_t count = 0;
    for (uint32_t i = 0; i < graph->marks.count; i++) {
        if (marks[i] & mark) {
            work[count++] = i;
        }
    }
    while (count > 0) {
        uint32_t from = work[--count];
        size_t end = st_count_at_most(edges->items, edges->count, st_sort_item(from, UINT32_MAX));
        for (; !(marks[from] & stop) && end > 0 && st_sort_key(edges->items[end - 1]) == from;
             end--) {
            uint32_t to = st_sort_payload(edges->items[end - 1]);
            if (!(marks[to] & mark)) {
                marks[to] |= (uint8_t)mark;
                work[count++] = to;
            }
        }
    }
}

/* The index of the byte load that an entry leads straight to, before it branches; or SIZE_MAX. */
static size_t find_load(const struct flow_graph *graph, size_t entry, size_t *branch)
{
    const uint8_t *marks = graph->marks.items;
    const struct st_instruction *code = graph->code->items;
    size_t load = SIZE_MAX;
    size_t at = entry;
    for (; at + 1 < graph->marks.count && code[at].flow == ST_FLOW_NEXT; at++) {
        load = load == SIZE_MAX && code[at].loads_byte && (marks[at] & INSIDE) ? at : load;
    }
    *branch = at;
    bool dispatches = code[at].flow == ST_FLOW_BRANCH || code[at].flow == ST_FLOW_SWITCH;
    return dispatches && (marks[at] & INSIDE) ? load : SIZE_MAX;
}

static bool is_stored_to(const struct flow_graph *graph, int32_t offset)
{
    for (size_t i = 0; i < graph->marks.count; i++) {
        const struct st_instruction *at = &graph->code->items[i];
        if (at->stores_byte && at->offset == offset && (graph->marks.items[i] & INSIDE)) {
            return true;
        }
    }
    return false;
}

/*
 * Where the debug data has lost the future's address, the evidence is a jump through a table. With
 * too few states for one, as under panic=abort, it is that the body writes the byte too.
 */
static bool loads_state(const struct flow_graph *graph, const struct st_functions *functions,
                        const struct st_function *function, const struct st_body *body,
                        const struct st_instruction *load, const struct st_instruction *branch)
{
    for (uint32_t i = 0; i < body->location_count; i++) {
        const struct st_location_range *location =
            &functions->locations.items[body->first_location + i];
        if (location->start <= load->elf_addr && load->elf_addr < location->end &&
            !location->place.is_in_memory && location->place.base == load->base) {
            return (int64_t)location->place.offset + function->state_offset == load->offset;
        }
    }
    return (int64_t)load->offset >= function->state_offset &&
           (branch->flow == ST_FLOW_SWITCH ||
            (!function->is_only_awaited && is_stored_to(graph, load->offset)));
}

/* Lists the load of each entry, or none if one of them has no such load. */
static void find_loads(struct flow_graph *graph, const struct st_functions *functions,
                       const struct st_function *function, const struct st_body *body,
                       st_u32s *loads)
{
    const struct st_instruction *code = graph->code->items;
    graph->marks.items[0] |= BEFORE;
    spread(graph, &graph->forward, BEFORE, INSIDE);
    for (size_t i = 0; i < graph->marks.count; i++) {
        if ((graph->marks.items[i] & (BEFORE | INSIDE)) != (BEFORE | INSIDE)) {
            continue;
        }
        size_t branch;
        size_t load = find_load(graph, i, &branch);
        if (load == SIZE_MAX ||
            (loads->count > 0 && code[load].offset != code[loads->items[0]].offset) ||
            !loads_state(graph, functions, function, body, &code[load], &code[branch])) {
            loads->count = 0;
            return;
        }
        if (loads->count == 0 || *st_vec_last(loads) != load) {
            st_vec_add(loads, (uint32_t)load);
        }
    }
}

static bool is_entered_once(struct flow_graph *graph, const st_u32s *loads)
{
    uint8_t *marks = graph->marks.items;
    ST_VEC_EACH (load, loads) {
        marks[*load + 1] |= AFTER;
    }
    spread(graph, &graph->forward, AFTER, 0);
    spread(graph, &graph->backward, LEADS_IN, 0);
    spread(graph, &graph->backward, RETURNS, 0);
    for (size_t i = 0; i < graph->marks.count; i++) {
        if (graph->code->items[i].flow == ST_FLOW_CALL &&
            (marks[i] & (INSIDE | AFTER | LEADS_IN | RETURNS)) == (AFTER | LEADS_IN | RETURNS)) {
            return false;
        }
    }
    ST_VEC_EACH (load, loads) {
        if (marks[*load] & AFTER) {
            return false;
        }
    }
    return true;
}

static void list_exits(const struct flow_graph *graph, struct st_machine_code *machine,
                       st_u64s *exits)
{
    const uint8_t *marks = graph->marks.items;
    const struct st_instruction *code = graph->code->items;
    ST_VEC_EACH (edge, &graph->forward) {
        uint32_t from = st_sort_key(*edge);
        uint32_t to = st_sort_payload(*edge);
        bool is_past = !(marks[to] & LEADS_IN) || code[to].flow == ST_FLOW_RETURN;
        if ((marks[from] & AFTER) && (marks[from] & LEADS_IN) && is_past && (marks[to] & RETURNS)) {
            while (code[to].flow == ST_FLOW_NEXT && to + 1 < graph->marks.count &&
                   !st_machine_code_takes_probe(machine, &code[to])) {
                to++;
            }
            st_vec_add(exits, code[to].elf_addr);
        }
    }
    st_sort_unique(exits);
}

static void free_graph(struct flow_graph *graph)
{
    st_vec_free(&graph->forward);
    st_vec_free(&graph->backward);
    st_vec_free(&graph->marks);
    st_vec_free(&graph->work);
}

void st_inlined_poll_find(const struct st_functions *functions, const struct st_function *function,
                          const struct st_body *body, const st_instructions *host,
                          struct st_inlined_poll *out)
{
    *out = (struct st_inlined_poll){0};
    if (host->count == 0 || body->range_count == 0) {
        return;
    }
    ST_CLEANUP(free_graph) struct flow_graph graph = {.code = host};
    build(&graph, functions, body);
    if (graph.is_whole) {
        find_loads(&graph, functions, function, body, &out->loads);
    }
    if (out->loads.count > 0 && is_entered_once(&graph, &out->loads)) {
        list_exits(&graph, functions->code, &out->exits);
    } else {
        out->loads.count = 0;
    }
}

/* Whether an instruction is in a loop that has some of the body's code, other than itself. */
static bool loops_through_body(struct flow_graph *graph, size_t index)
{
    uint8_t *marks = graph->marks.items;
    for (size_t i = 0; i < graph->marks.count; i++) {
        marks[i] &= (uint8_t) ~(FOLLOWS | PRECEDES);
    }
    marks[index] |= FOLLOWS | PRECEDES;
    spread(graph, &graph->forward, FOLLOWS, 0);
    spread(graph, &graph->backward, PRECEDES, 0);

    for (size_t i = 0; i < graph->marks.count; i++) {
        if (i != index &&
            (marks[i] & (INSIDE | FOLLOWS | PRECEDES)) == (INSIDE | FOLLOWS | PRECEDES)) {
            return true;
        }
    }
    return false;
}

/*
 * A loop of the host's around its .await has a test or a call of the host's, or sets up the next
 * future. Any other instruction of the host's may have been scheduled into a loop of the body's.
 */
static bool is_awaited_in_loop(struct flow_graph *graph)
{
    for (size_t i = 0; i < graph->marks.count; i++) {
        const struct st_instruction *at = &graph->code->items[i];
        bool is_telling = at->stores_byte || (at->flow != ST_FLOW_NEXT && at->flow != ST_FLOW_JUMP);
        bool is_between =
            (graph->marks.items[i] & (INSIDE | AFTER | LEADS_IN)) == (AFTER | LEADS_IN);
        if (is_telling && is_between && loops_through_body(graph, i)) {
            return true;
        }
    }
    return false;
}

/*
 * Where to probe a way into the body, or SIZE_MAX: at an instruction of the body's that surely
 * follows the entry. A probe costs least on a direct jump or call.
 */
static size_t find_start(struct flow_graph *graph, struct st_machine_code *machine, size_t entry)
{
    const struct st_instruction *code = graph->code->items;
    size_t first = SIZE_MAX;
    for (size_t at = entry; at < graph->marks.count; at++) {
        bool serves =
            (graph->marks.items[at] & INSIDE) && st_machine_code_takes_probe(machine, &code[at]);
        if (serves && st_is_direct_transfer(&code[at]) && !loops_through_body(graph, at)) {
            return at;
        }
        first = serves && first == SIZE_MAX ? at : first;
        if (code[at].flow != ST_FLOW_NEXT) {
            break;
        }
    }
    return first == SIZE_MAX || loops_through_body(graph, first) ? SIZE_MAX : first;
}

void st_held_poll_find(const struct st_functions *functions, const struct st_body *body,
                       const st_instructions *host, struct st_held_poll *out)
{
    *out = (struct st_held_poll){0};
    if (host->count == 0 || body->range_count == 0) {
        return;
    }
    ST_CLEANUP(free_graph) struct flow_graph graph = {.code = host};
    build(&graph, functions, body);
    uint8_t *marks = graph.marks.items;
    for (size_t i = 0; i < host->count; i++) {
        marks[i] |= marks[i] & INSIDE ? AFTER : 0;
    }
    marks[0] |= BEFORE;
    spread(&graph, &graph.forward, BEFORE, INSIDE);
    spread(&graph, &graph.forward, AFTER, 0);
    spread(&graph, &graph.backward, LEADS_IN, 0);

    out->is_known = graph.is_whole && !is_awaited_in_loop(&graph);
    for (size_t i = 0; out->is_known && i < host->count; i++) {
        out->is_avoidable |= (marks[i] & (BEFORE | INSIDE | RETURNS)) == (BEFORE | RETURNS);
        if ((marks[i] & (BEFORE | INSIDE)) == (BEFORE | INSIDE)) {
            size_t start = find_start(&graph, functions->code, i);
            out->is_known = start != SIZE_MAX;
            st_vec_add(&out->starts, host->items[out->is_known ? start : i].elf_addr);
        }
    }
    st_sort_unique(&out->starts);
    out->is_known &= out->starts.count > 0;
}
