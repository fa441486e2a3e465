#include "tools/trace/calls/tally.h"

#include "base/must.h"

struct open_frame {
    uint64_t began; /* by its stack's count of instructions */
    uint32_t function;
    uint32_t edge;
    uint32_t node;
};

struct tallied_stack {
    ST_VEC(struct open_frame) frames;
    st_u32s open_counts; /* by function: its frames on this stack */
    uint64_t charged;
};

struct call_counter {
    struct st_call_tally *tally;
    bool wants_stacks;
    bool is_cut;
    ST_VEC(struct tallied_stack) stacks; /* by slot */
    struct st_map edge_numbers;
    struct st_map node_numbers;
};

ST_INLINE uint64_t key_of(uint32_t outer, uint32_t function)
{
    return (uint64_t)outer << 32 | function;
}

static ST_COLD void meet_function(struct call_counter *counter, const struct st_calls *calls,
                                  struct tallied_stack *stack, uint32_t function)
{
    struct st_call_tally *tally = counter->tally;
    while (tally->functions.count <= function) {
        struct st_call_function next = st_calls_function(calls, (uint32_t)tally->functions.count);
        st_vec_add(&tally->functions, (struct st_tallied_function){.function = next});
    }
    st_must(st_vec_extend(&stack->open_counts, function + 1));
}

static ST_COLD uint64_t add_edge(struct call_counter *counter, uint32_t caller, uint32_t callee)
{
    struct st_call_tally *tally = counter->tally;
    st_vec_add(&tally->edges, (struct st_tallied_edge){caller, callee});
    st_must(st_map_put(&counter->edge_numbers, key_of(caller, callee), tally->edges.count));
    return tally->edges.count;
}

static uint32_t node_under(struct call_counter *counter, uint32_t parent, uint32_t function,
                           size_t depth)
{
    struct st_call_tally *tally = counter->tally;
    uint64_t known = st_map_get(&counter->node_numbers, key_of(parent, function));
    if (ST_LIKELY(known && depth < ST_MAX_TALLIED_DEPTH)) {
        return (uint32_t)known;
    }
    uint32_t node = (uint32_t)tally->nodes.count;
    if (depth >= ST_MAX_TALLIED_DEPTH || node > ST_MAX_TALLIED_STACKS) {
        counter->is_cut = true;
        return parent;
    }
    st_vec_add(&tally->nodes, (struct st_tallied_node){parent, function});
    st_must(st_map_put(&counter->node_numbers, key_of(parent, function), node));
    return node;
}

ST_INLINE void open_frame(struct call_counter *counter, const struct st_calls *calls,
                          struct tallied_stack *stack, const struct st_call_event *event,
                          uint32_t caller)
{
    struct st_call_tally *tally = counter->tally;
    uint32_t function = event->function;
    if (ST_UNLIKELY(function >= stack->open_counts.count)) {
        meet_function(counter, calls, stack, function);
    }
    uint64_t edge = st_map_get(&counter->edge_numbers, key_of(caller, function));
    edge = ST_LIKELY(edge) ? edge : add_edge(counter, caller, function);

    struct open_frame frame = {event->ran, function, (uint32_t)edge - 1};
    if (counter->wants_stacks) {
        size_t depth = stack->frames.count;
        frame.node =
            node_under(counter, depth ? st_vec_last(&stack->frames)->node : 0, function, depth);
    }
    tally->edges.items[frame.edge].calls += !(event->flags & (ST_CALL_IS_SILENT | ST_CALL_IS_ROOT));
    stack->open_counts.items[function]++;
    st_vec_add(&stack->frames, frame);
}

/* Only a function's outermost frame adds to its total. */
ST_INLINE void close_frame(struct st_call_tally *tally, struct tallied_stack *stack, uint64_t ran)
{
    const struct open_frame *frame = &stack->frames.items[--stack->frames.count];
    bool is_outermost = --stack->open_counts.items[frame->function] == 0;
    tally->edges.items[frame->edge].total += is_outermost ? ran - frame->began : 0;
}

ST_INLINE void count_event(struct call_counter *counter, const struct st_calls *calls,
                           const struct st_call_event *event)
{
    struct st_call_tally *tally = counter->tally;
    if (ST_UNLIKELY(counter->stacks.count <= event->slot)) {
        st_must(st_vec_extend(&counter->stacks, event->slot + 1U));
    }

    struct tallied_stack *stack = &counter->stacks.items[event->slot];
    uint32_t running = ST_NO_CALLER;
    if (ST_LIKELY(stack->frames.count > 0)) {
        const struct open_frame *top = st_vec_last(&stack->frames);
        running = top->function;
        tally->functions.items[running].self += event->ran - stack->charged;
        tally->nodes.items[top->node].self += event->ran - stack->charged;
    }
    stack->charged = event->ran;

    if (st_event_closes_frame(event)) {
        close_frame(tally, stack, event->ran);
    }
    if (st_event_opens_frame(event)) {
        open_frame(counter, calls, stack, event, running);
    }
}

static void on_events(void *context, const struct st_calls *calls,
                      const struct st_call_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        count_event(context, calls, &events[i]);
    }
}

bool st_tally_calls(struct st_call_tally *tally, const struct st_call_walk *walk, bool wants_stacks,
                    struct st_error *err)
{
    struct call_counter counter = {.tally = tally, .wants_stacks = wants_stacks};
    st_vec_add(&tally->nodes, (struct st_tallied_node){0});
    bool ok = st_walk_calls(walk, (struct st_call_listener){on_events, &counter}, err);
    ST_VEC_EACH (edge, &tally->edges) {
        tally->functions.items[edge->callee].calls += edge->calls;
        tally->functions.items[edge->callee].total += edge->total;
    }
    ST_VEC_EACH (function, &tally->functions) {
        tally->instructions += function->self;

        /* Its file may have turned out to be another build since it first ran. */
        struct st_call_function *named = &function->function;
        named->owner = st_owner_at(walk->program, named->owner, named->start);
        if (named->owner.kind == ST_OWNER_MISMATCHED && named->symbol) {
            named->symbol = st_trace_function_in(walk->program, named->owner, named->start);
        }
    }
    if (ok && counter.is_cut) {
        st_warn(walk->warner,
                "stacks past %d frames, or past the first %d, are charged to their outer part",
                ST_MAX_TALLIED_DEPTH, ST_MAX_TALLIED_STACKS);
    }

    ST_VEC_EACH (stack, &counter.stacks) {
        st_vec_free(&stack->frames);
        st_vec_free(&stack->open_counts);
    }
    st_vec_free(&counter.stacks);
    st_map_free(&counter.edge_numbers);
    st_map_free(&counter.node_numbers);
    return ok;
}

void st_tally_free(struct st_call_tally *tally)
{
    st_vec_free(&tally->functions);
    st_vec_free(&tally->edges);
    st_vec_free(&tally->nodes);
}
