#include "tools/trace/calls/profile.h"

#include "base/must.h"
#include "base/scan.h"
#include "profile_data/profile.h"
#include "symbolize/result.h"
#include "tools/trace/calls/tally.h"

#define SHOWN_CALLERS 3
#define NAME_COLUMN_MOST 32

/* The functions that ran, busiest first, and each one's edges. */
struct function_table {
    struct st_call_tally *tally;
    struct st_trace_program *program;
    st_u32s order;
    st_u32s first_edges; /* by function, and one more */
};

static void free_table(struct function_table *table)
{
    st_vec_free(&table->order);
    st_vec_free(&table->first_edges);
}

static int compare_functions(const void *left, const void *right, void *context)
{
    const struct st_call_tally *tally = context;
    const struct st_tallied_function *a = &tally->functions.items[*(const uint32_t *)left];
    const struct st_tallied_function *b = &tally->functions.items[*(const uint32_t *)right];
    return st_compare(b->self, a->self) ?: st_compare(a->function.start, b->function.start);
}

static uint64_t caller_start(const struct st_call_tally *tally, const struct st_tallied_edge *edge)
{
    return edge->caller == ST_NO_CALLER ? 0 : tally->functions.items[edge->caller].function.start;
}

static int compare_edges(const void *left, const void *right, void *tally)
{
    const struct st_tallied_edge *a = left;
    const struct st_tallied_edge *b = right;
    return st_compare(a->callee, b->callee) ?: st_compare(b->calls, a->calls) ?: st_compare(caller_start(tally, a), caller_start(tally, b));
}

static void make_table(struct function_table *table)
{
    struct st_call_tally *tally = table->tally;
    if (tally->edges.count > 0) {
        qsort_r(tally->edges.items, tally->edges.count, sizeof *tally->edges.items, compare_edges,
                tally);
    }
    st_must(st_vec_reserve(&table->order, tally->functions.count));
    uint32_t edge = 0;
    for (uint32_t function = 0; function <= tally->functions.count; function++) {
        st_vec_add(&table->first_edges, edge);
        if (edge < tally->edges.count && tally->edges.items[edge].callee == function) {
            table->order.items[table->order.count++] = function;
        }
        while (edge < tally->edges.count && tally->edges.items[edge].callee == function) {
            edge++;
        }
    }
    qsort_r(table->order.items, table->order.count, sizeof(uint32_t), compare_functions, tally);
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

static void put_column(struct st_buffer *out, uint64_t count, int width, struct st_buffer *room)
{
    st_buffer_clear(room);
    st_put_count(room, count);
    st_put_format(out, "%*s", width, st_must(st_buffer_string(room)));
}

static void put_callers(struct st_buffer *out, const struct function_table *table,
                        uint32_t function)
{
    const struct st_call_tally *tally = table->tally;
    size_t count = 0;
    for (uint32_t i = table->first_edges.items[function];
         i < table->first_edges.items[function + 1]; i++) {
        const struct st_tallied_edge *edge = &tally->edges.items[i];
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

static size_t name_width(const struct function_table *table, size_t rows, struct st_buffer *room)
{
    size_t width = strlen("Function");
    for (size_t i = 0; i < rows; i++) {
        st_buffer_clear(room);
        st_put_function_name(room, table->tally->functions.items[table->order.items[i]].function);
        width = st_max(width, st_min(room->bytes.count, NAME_COLUMN_MOST));
    }
    return width;
}

static void put_text(struct st_buffer *out, const struct function_table *table, size_t rows)
{
    const struct st_call_tally *tally = table->tally;
    ST_CLEANUP(st_buffer_free) struct st_buffer room = {0};
    size_t names = name_width(table, rows, &room);
    st_buffer_clear(&room);
    st_put_count(&room, tally->instructions);
    int width = (int)st_max(room.bytes.count, strlen("Total"));
    double scale = tally->instructions ? 100.0 / (double)tally->instructions : 0;

    st_put_counted(out, tally->instructions, "instruction");
    st_put_format(out, " in %zu function%s\n\n%*s%7s  %*s%7s  %*s  %-*s  Callers\n",
                  table->order.count, st_plural(table->order.count), width, "Self", "", width,
                  "Total", "", width, "Calls", (int)names, "Function");
    for (size_t i = 0; i < rows; i++) {
        const struct st_tallied_function *row = &tally->functions.items[table->order.items[i]];
        put_column(out, row->self, width, &room);
        st_put_format(out, "%6.1f%%  ", (double)row->self * scale);
        put_column(out, row->total, width, &room);
        st_put_format(out, "%6.1f%%  ", (double)row->total * scale);
        put_column(out, row->calls, width, &room);
        st_put(out, "  ");

        size_t column_end = out->bytes.count + names;
        st_put_function_name(out, row->function);
        if (row->calls > 0) {
            st_put_repeated(out, ' ', 2 + column_end - st_min(column_end, out->bytes.count));
            put_callers(out, table, table->order.items[i]);
        }
        st_put_char(out, '\n');
    }
    if (rows < table->order.count) {
        st_put_format(out, "and %zu more; --top 0 shows all\n", table->order.count - rows);
    }
}

static void json_counts(struct st_json *json, struct st_call_function function, uint64_t calls,
                        uint64_t total)
{
    st_json_call_function(json, function);
    st_json_number(json, "calls", calls);
    st_json_number(json, "total", total);
}

static void put_json(struct st_buffer *out, const struct function_table *table, uint32_t function)
{
    const struct st_call_tally *tally = table->tally;
    const struct st_tallied_function *row = &tally->functions.items[function];
    struct symtrail_frame frame = describe(table->program, row->function).frame;
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    json_counts(&json, row->function, row->calls, row->total);
    st_json_number(&json, "self", row->self);
    st_json_text(&json, "file", st_frame_file(&frame));
    st_json_number(&json, "line", frame.line);

    st_json_array(&json, "callers");
    for (uint32_t i = table->first_edges.items[function];
         i < table->first_edges.items[function + 1]; i++) {
        const struct st_tallied_edge *edge = &tally->edges.items[i];
        if (edge->caller != ST_NO_CALLER) {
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

static bool write_table(struct function_table *table, const struct st_call_profile_options *options,
                        int fd, struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    make_table(table);
    size_t rows = st_min(table->order.count, options->most_rows ? options->most_rows : SIZE_MAX);
    if (options->format == ST_CALL_PROFILE_TEXT) {
        put_text(&out, table, rows);
    }
    for (size_t i = 0; options->format == ST_CALL_PROFILE_JSON && i < rows; i++) {
        put_json(&out, table, table->order.items[i]);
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
    profile->locations.items[location].result = result;
    return location;
}

static void add_stacks(struct st_profile *profile, const struct function_table *table)
{
    const struct st_call_tally *tally = table->tally;
    ST_AUTO_FREE st_u32s locations = {0}; /* by node */
    st_must(st_vec_resize(&locations, tally->nodes.count));
    for (uint32_t node = 1; node < tally->nodes.count; node++) {
        const struct st_tallied_node *nodes = tally->nodes.items;
        locations.items[node] = location_of(profile, table->program,
                                            tally->functions.items[nodes[node].function].function);

        uint32_t path[ST_MAX_TALLIED_DEPTH];
        struct st_profile_stack stack = {.locations = path, .count = nodes[node].self};
        for (uint32_t at = node; at != 0; at = nodes[at].parent) {
            path[stack.depth++] = locations.items[at];
        }
        if (stack.count > 0) {
            st_profile_add_stack(profile, &stack);
        }
    }
    if (tally->nodes.items->self > 0) {
        st_profile_add_stack(profile, &(struct st_profile_stack){
                                          .locations = locations.items,
                                          .count = tally->nodes.items->self,
                                      });
    }
}

static bool write_stacks(const struct function_table *table, const char *title,
                         enum st_call_profile_format format, int fd, struct st_error *err)
{
    ST_CLEANUP(st_profile_free) struct st_profile profile;
    st_profile_init(&profile);
    profile.title = title;
    profile.unit = "instructions";
    add_stacks(&profile, table);
    return format == ST_CALL_PROFILE_FOLDED ? st_profile_write_folded(&profile, fd, err)
           : format == ST_CALL_PROFILE_SVG  ? st_profile_write_svg(&profile, fd, err)
                                            : st_profile_write_pprof(&profile, fd, err);
}

bool st_write_call_profile(const struct st_call_walk *walk,
                           const struct st_call_profile_options *options,
                           const struct st_output *output, struct st_error *err)
{
    ST_CLEANUP(st_tally_free) struct st_call_tally tally = {0};
    ST_CLEANUP(free_table)
    struct function_table table = {.tally = &tally, .program = walk->program};
    bool wants_stacks = options->format >= ST_CALL_PROFILE_FOLDED;
    const char *title = st_base_name(st_slice_of(st_trace_facts(walk->reader)->name)).text;
    return st_tally_calls(&tally, walk, wants_stacks, err) &&
           ((wants_stacks ? write_stacks(&table, title, options->format, output->fd, err)
                          : write_table(&table, options, output->fd, err)) ||
            st_fail_in(err, "%s", output->name));
}
