#include "tools/trace/calls/profile.h"

#include "base/must.h"
#include "base/scan.h"
#include "profile_data/formats.h"
#include "symbolize/result.h"
#include "tools/trace/calls/columns.h"

/* Stacks past these limits are charged to their outer part. The other counts have no limit. */
#define MAX_TALLIED_DEPTH 256
#define MAX_TALLIED_STACKS (1 << 18)

#define NO_CALLER UINT32_MAX
#define SHOWN_CALLERS 3
#define NAME_COLUMN_MOST 32

struct tallied_function {
    struct st_call_function function;
    uint64_t calls; /* tail calls and traps too */
    uint64_t self;
    uint64_t total; /* under recursion, each instruction counts once */
    uint64_t cycles;
    uint64_t total_cycles;
};

struct tallied_edge {
    uint32_t caller; /* NO_CALLER for the start of a stack */
    uint32_t callee;
    uint64_t calls;
    uint64_t total; /* a function's edges add up to its own */
};

/* Node 0 is the parent of all roots, and a node comes after its parent. */
struct tallied_node {
    uint32_t parent;
    uint32_t function;
    uint64_t self; /* instructions or cycles, as the tally weighs */
};

/* Calls and instructions by function, by caller and by stack. */
struct call_tally {
    struct st_trace_program *program;
    ST_VEC(struct tallied_function) functions; /* some may never have run */
    ST_VEC(struct tallied_edge) edges;
    ST_VEC(struct tallied_node) nodes; /* only if they were asked for */
    uint64_t instructions;
    uint64_t cycles;
    bool has_cycles;
    bool weighs_cycles;

    /* Only for a table. */
    st_u32s order;       /* the functions that ran, busiest first */
    st_u32s first_edges; /* by function, and one more */
};

struct open_frame {
    uint64_t began; /* by its stack's count of instructions */
    uint64_t first_cycle;
    uint32_t function;
    uint32_t edge;
    uint32_t node;
};

struct tallied_stack {
    ST_VEC(struct open_frame) frames;
    st_u32s open_counts; /* by function: its frames on this stack */
    uint64_t charged;
    uint64_t charged_cycles;
};

struct call_counter {
    struct call_tally *tally;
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
    struct call_tally *tally = counter->tally;
    while (tally->functions.count <= function) {
        struct st_call_function next = st_calls_function(calls, (uint32_t)tally->functions.count);
        st_vec_add(&tally->functions, (struct tallied_function){.function = next});
    }
    st_must(st_vec_extend(&stack->open_counts, function + 1));
}

static ST_COLD uint64_t add_edge(struct call_counter *counter, uint32_t caller, uint32_t callee)
{
    struct call_tally *tally = counter->tally;
    st_vec_add(&tally->edges, (struct tallied_edge){caller, callee});
    st_must(st_map_put(&counter->edge_numbers, key_of(caller, callee), tally->edges.count));
    return tally->edges.count;
}

static uint32_t node_under(struct call_counter *counter, uint32_t parent, uint32_t function,
                           size_t depth)
{
    struct call_tally *tally = counter->tally;
    uint64_t known = st_map_get(&counter->node_numbers, key_of(parent, function));
    if (ST_LIKELY(known && depth < MAX_TALLIED_DEPTH)) {
        return (uint32_t)known;
    }
    uint32_t node = (uint32_t)tally->nodes.count;
    if (depth >= MAX_TALLIED_DEPTH || node > MAX_TALLIED_STACKS) {
        counter->is_cut = true;
        return parent;
    }
    st_vec_add(&tally->nodes, (struct tallied_node){parent, function});
    st_must(st_map_put(&counter->node_numbers, key_of(parent, function), node));
    return node;
}

ST_INLINE void open_frame(struct call_counter *counter, const struct st_calls *calls,
                          struct tallied_stack *stack, const struct st_call_event *event,
                          uint32_t caller)
{
    struct call_tally *tally = counter->tally;
    uint32_t function = event->function;
    if (ST_UNLIKELY(function >= stack->open_counts.count)) {
        meet_function(counter, calls, stack, function);
    }
    uint64_t edge = st_map_get(&counter->edge_numbers, key_of(caller, function));
    edge = ST_LIKELY(edge) ? edge : add_edge(counter, caller, function);

    struct open_frame frame = {event->ran, event->cycles, function, (uint32_t)edge - 1};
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
ST_INLINE void close_frame(struct call_tally *tally, struct tallied_stack *stack,
                           const struct st_call_event *event)
{
    const struct open_frame *frame = &stack->frames.items[--stack->frames.count];
    bool is_outermost = --stack->open_counts.items[frame->function] == 0;
    tally->edges.items[frame->edge].total += is_outermost ? event->ran - frame->began : 0;
    tally->functions.items[frame->function].total_cycles +=
        is_outermost ? event->cycles - frame->first_cycle : 0;
}

ST_INLINE void count_event(struct call_counter *counter, const struct st_calls *calls,
                           const struct st_call_event *event)
{
    struct call_tally *tally = counter->tally;
    if (ST_UNLIKELY(counter->stacks.count <= event->slot)) {
        st_must(st_vec_extend(&counter->stacks, event->slot + 1U));
    }

    struct tallied_stack *stack = &counter->stacks.items[event->slot];
    uint32_t running = NO_CALLER;
    if (ST_LIKELY(stack->frames.count > 0)) {
        const struct open_frame *top = st_vec_last(&stack->frames);
        running = top->function;
        uint64_t ran = event->ran - stack->charged;
        uint64_t cycles = event->cycles - stack->charged_cycles;
        tally->functions.items[running].self += ran;
        tally->functions.items[running].cycles += cycles;
        tally->nodes.items[top->node].self += tally->weighs_cycles ? cycles : ran;
    }
    stack->charged = event->ran;
    stack->charged_cycles = event->cycles;

    if (st_event_closes_frame(event)) {
        close_frame(tally, stack, event);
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

static bool tally_calls(struct call_tally *tally, const struct st_call_walk *walk,
                        bool wants_stacks, struct st_error *err)
{
    struct call_counter counter = {.tally = tally, .wants_stacks = wants_stacks};
    st_vec_add(&tally->nodes, (struct tallied_node){0});
    bool ok = st_walk_calls(walk, (struct st_call_listener){on_events, &counter}, err);
    tally->has_cycles = st_trace_facts(walk->reader)->has_cycles;
    ST_VEC_EACH (edge, &tally->edges) {
        tally->functions.items[edge->callee].calls += edge->calls;
        tally->functions.items[edge->callee].total += edge->total;
    }
    ST_VEC_EACH (function, &tally->functions) {
        tally->instructions += function->self;
        tally->cycles += function->cycles;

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
                MAX_TALLIED_DEPTH, MAX_TALLIED_STACKS);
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

static void free_tally(struct call_tally *tally)
{
    st_vec_free(&tally->functions);
    st_vec_free(&tally->edges);
    st_vec_free(&tally->nodes);
    st_vec_free(&tally->order);
    st_vec_free(&tally->first_edges);
}

static int compare_functions(const void *left, const void *right, void *context)
{
    const struct call_tally *tally = context;
    const struct tallied_function *a = &tally->functions.items[*(const uint32_t *)left];
    const struct tallied_function *b = &tally->functions.items[*(const uint32_t *)right];
    int order = tally->weighs_cycles ? st_compare(b->cycles, a->cycles) : 0;
    order = order ?: st_compare(b->self, a->self);
    return order ?: st_compare(a->function.start, b->function.start);
}

static uint64_t caller_start(const struct call_tally *tally, const struct tallied_edge *edge)
{
    return edge->caller == NO_CALLER ? 0 : tally->functions.items[edge->caller].function.start;
}

static int compare_edges(const void *left, const void *right, void *tally)
{
    const struct tallied_edge *a = left;
    const struct tallied_edge *b = right;
    int order = st_compare(a->callee, b->callee) ?: st_compare(b->calls, a->calls);
    return order ?: st_compare(caller_start(tally, a), caller_start(tally, b));
}

static void sort_for_table(struct call_tally *tally)
{
    if (tally->edges.count > 0) {
        qsort_r(tally->edges.items, tally->edges.count, sizeof *tally->edges.items, compare_edges,
                tally);
    }
    st_must(st_vec_reserve(&tally->order, tally->functions.count));
    uint32_t edge = 0;
    for (uint32_t function = 0; function <= tally->functions.count; function++) {
        st_vec_add(&tally->first_edges, edge);
        if (edge < tally->edges.count && tally->edges.items[edge].callee == function) {
            tally->order.items[tally->order.count++] = function;
        }
        while (edge < tally->edges.count && tally->edges.items[edge].callee == function) {
            edge++;
        }
    }
    qsort_r(tally->order.items, tally->order.count, sizeof(uint32_t), compare_functions, tally);
}

/* A function's name, and the file and line where it starts. */
static struct symtrail_result describe(struct st_trace_program *program,
                                       struct st_call_function function)
{
    struct symtrail_result result = st_trace_lookup(program, function.owner, function.start);
    while (result.frame.caller) {
        result.frame = *result.frame.caller;
    }
    result.frame.function = result.symbol;
    return result;
}

static void put_callers(struct st_buffer *out, const struct call_tally *tally, uint32_t function)
{
    size_t count = 0;
    for (uint32_t i = tally->first_edges.items[function];
         i < tally->first_edges.items[function + 1]; i++) {
        const struct tallied_edge *edge = &tally->edges.items[i];
        if (edge->calls > 0 && count++ < SHOWN_CALLERS) {
            st_put(out, count > 1 ? ", " : "");
            st_put_function_name(out, tally->functions.items[edge->caller].function);
            st_put(out, " (");
            st_put_count(out, edge->calls);
            st_put_char(out, ')');
        }
    }
    if (count > SHOWN_CALLERS) {
        st_put_format(out, " and %zu more", count - SHOWN_CALLERS);
    }
}

/* Programs at one address each have their `main`. */
static void put_row_name(struct st_buffer *out, struct st_call_function function)
{
    st_put_function_name(out, function);
    if (st_owner_has_rival(function.owner)) {
        st_put(out, " [");
        st_put_printable(out, st_base_name(st_slice_of(st_owner_path(function.owner))));
        st_put_char(out, ']');
    }
}

static size_t name_width(const struct call_tally *tally, size_t rows, struct st_buffer *room)
{
    size_t width = strlen("Function");
    for (size_t i = 0; i < rows; i++) {
        st_buffer_clear(room);
        put_row_name(room, tally->functions.items[tally->order.items[i]].function);
        width = st_max(width, st_min(room->bytes.count, NAME_COLUMN_MOST));
    }
    return width;
}

static void put_text(struct st_buffer *out, const struct call_tally *tally, size_t rows)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer room = {0};
    size_t names = name_width(tally, rows, &room);
    int width = st_count_width(tally->instructions, "Total");
    int cycles_width = st_count_width(tally->cycles, "Cycles");

    st_put_profile_sum(out, tally->instructions, tally->cycles, tally->has_cycles);
    st_put_format(out, " in %zu function%s\n\n", tally->order.count, st_plural(tally->order.count));
    if (tally->has_cycles) {
        st_put_format(out, "%*s%7s  %6s  ", cycles_width, "Cycles", "", "CPI");
    }
    st_put_format(out, "%*s%7s  %*s%7s  %*s  %-*s  Callers\n", width, "Self", "", width, "Total",
                  "", width, "Calls", (int)names, "Function");
    for (size_t i = 0; i < rows; i++) {
        const struct tallied_function *row = &tally->functions.items[tally->order.items[i]];
        if (tally->has_cycles) {
            st_put_share_column(out, row->cycles, tally->cycles, cycles_width);
            st_put_format(out, "%6.2f  ", st_cpi(row->cycles, row->self));
        }
        st_put_share_column(out, row->self, tally->instructions, width);
        st_put_share_column(out, row->total, tally->instructions, width);
        st_put_count_column(out, row->calls, width);
        st_put(out, "  ");

        size_t column_end = out->bytes.count + names;
        put_row_name(out, row->function);
        if (row->calls > 0) {
            st_put_repeated(out, ' ', 2 + column_end - st_min(column_end, out->bytes.count));
            put_callers(out, tally, tally->order.items[i]);
        }
        st_put_char(out, '\n');
    }
    if (rows < tally->order.count) {
        st_put_format(out, "and %zu more; --top 0 shows all\n", tally->order.count - rows);
    }
}

static void json_counts(struct st_json *json, struct st_call_function function, uint64_t calls,
                        uint64_t total)
{
    st_json_call_function(json, function);
    st_json_number(json, "calls", calls);
    st_json_number(json, "total", total);
}

static void put_json(struct st_buffer *out, const struct call_tally *tally, uint32_t function)
{
    const struct tallied_function *row = &tally->functions.items[function];
    struct symtrail_frame frame = describe(tally->program, row->function).frame;
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    json_counts(&json, row->function, row->calls, row->total);
    st_json_number(&json, "self", row->self);
    if (tally->has_cycles) {
        st_json_cycles(&json, row->cycles, row->self);
        st_json_number(&json, "total_cycles", row->total_cycles);
    }
    if (st_owner_has_rival(row->function.owner)) {
        st_json_string(&json, "module", st_owner_path(row->function.owner));
    }
    st_json_text(&json, "file", st_frame_file(&frame));
    st_json_number(&json, "line", frame.line);

    st_json_array(&json, "callers");
    for (uint32_t i = tally->first_edges.items[function];
         i < tally->first_edges.items[function + 1]; i++) {
        const struct tallied_edge *edge = &tally->edges.items[i];
        if (edge->caller != NO_CALLER) {
            st_json_object(&json, NULL);
            json_counts(&json, tally->functions.items[edge->caller].function, edge->calls,
                        edge->total);
            st_json_end_object(&json);
        }
    }
    st_json_end_array(&json);
    st_json_end_object(&json);
    st_json_end_line(&json);
}

static bool write_table(struct call_tally *tally, const struct st_call_profile_options *options,
                        int fd, struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    sort_for_table(tally);
    size_t rows = st_min(tally->order.count, options->most_rows ? options->most_rows : SIZE_MAX);
    if (options->format == ST_CALL_PROFILE_TEXT) {
        put_text(&out, tally, rows);
    }
    for (size_t i = 0; options->format == ST_CALL_PROFILE_JSON && i < rows; i++) {
        put_json(&out, tally, tally->order.items[i]);
        if (!st_spill(&out, fd, err)) {
            return false;
        }
    }
    return st_buffer_flush(&out, fd, err);
}

static uint32_t location_of(struct st_profile *profile, struct st_trace_program *program,
                            struct st_call_function function)
{
    size_t known = profile->locations.count;
    uint32_t mapping = ST_PROFILE_NONE;
    if (st_trace_program_mismatch_epoch(program) && function.symbol && function.owner.file) {
        /* Another program's function may start at the same address. */
        mapping = st_profile_add_mapping(
            profile,
            &(struct st_profile_mapping){.end = UINT64_MAX, .path = st_owner_path(function.owner)});
    }
    uint32_t location = st_profile_add_location(profile, mapping, function.start, false);
    if (location != known) {
        return location;
    }

    struct symtrail_result result = describe(program, function);
    if (!function.symbol) {
        struct st_buffer name = {0};
        st_put_function_name(&name, function);
        result.frame.function =
            st_must(st_text_new(&profile->arena, st_buffer_slice(&name)))->chars;
        st_buffer_free(&name);
    }
    *st_profile_result(profile, location) = result;
    return location;
}

static void add_stacks(struct st_profile *profile, const struct call_tally *tally)
{
    const struct tallied_node *nodes = tally->nodes.items;
    ST_AUTO_FREE uint32_t *calls = st_xnew_array(uint32_t, tally->nodes.count); /* by node */
    for (uint32_t node = 0; node < tally->nodes.count; node++) {
        if (node > 0) {
            uint32_t location = location_of(profile, tally->program,
                                            tally->functions.items[nodes[node].function].function);
            calls[node] = st_profile_add_call(profile, calls[nodes[node].parent], location);
        }
        if (nodes[node].self > 0) {
            st_profile_add_stack(
                profile, (struct st_profile_stack){.count = nodes[node].self, .call = calls[node]});
        }
    }
}

static bool write_stacks(const struct call_tally *tally, const char *title,
                         enum st_call_profile_format format, int fd, struct st_error *err)
{
    ST_CLEANUP(st_profile_free) struct st_profile profile;
    st_profile_init(&profile);
    profile.title = title;
    profile.unit = tally->weighs_cycles ? "cycles" : "instructions";
    profile.sample_size = 0;
    add_stacks(&profile, tally);
    enum st_profile_format as = format == ST_CALL_PROFILE_FOLDED ? ST_PROFILE_FOLDED
                                : format == ST_CALL_PROFILE_SVG  ? ST_PROFILE_SVG
                                                                 : ST_PROFILE_PPROF;
    return st_profile_write(&profile, as, fd, err);
}

bool st_check_profile_weight(const struct st_call_walk *walk,
                             const struct st_call_profile_options *options, struct st_error *err)
{
    const struct st_trace_facts *facts = st_trace_facts(walk->reader);
    return !options->weighs_cycles || facts->has_cycles ||
           st_fail(err, "%s: this %s log has no cycle counts", facts->name, facts->format);
}

bool st_write_call_profile(const struct st_call_walk *walk,
                           const struct st_call_profile_options *options,
                           const struct st_output *output, struct st_error *err)
{
    ST_CLEANUP(free_tally)
    struct call_tally tally = {.program = walk->program, .weighs_cycles = options->weighs_cycles};
    bool wants_stacks = options->format >= ST_CALL_PROFILE_FOLDED;
    const char *title = st_base_name(st_slice_of(st_trace_facts(walk->reader)->name)).text;
    return tally_calls(&tally, walk, wants_stacks, err) &&
           st_check_profile_weight(walk, options, err) &&
           ((wants_stacks ? write_stacks(&tally, title, options->format, output->fd, err)
                          : write_table(&tally, options, output->fd, err)) ||
            st_fail_in(err, "%s", output->name));
}
