/* The summary by function of a trace, as a table and as JSON. docs/async/trace.md explains both. */
#include "tools/async/output/summary.h"

#include "tools/async/output/labels.h"

/* Of the table. JSON has all. */
#define MOST_FUNCTIONS 20
#define MOST_AWAITS 5
#define MOST_WAKERS 3

#define COLUMN_WIDTH 9
#define COLUMN_COUNT 7

struct summary_printer {
    struct st_buffer *out;
    struct st_buffer cell;
    struct st_slice folder;
};

static void put_cell(struct summary_printer *printer)
{
    struct st_slice text = st_slice_of(st_must(st_buffer_string(&printer->cell)));
    size_t width = 0;
    for (size_t i = 0; i < text.length; i++) {
        width += (text.text[i] & 0xc0) != 0x80; /* not the rest of a character */
    }
    st_put_repeated(printer->out, ' ', COLUMN_WIDTH - st_min(width, COLUMN_WIDTH - 1));
    st_put_bytes(printer->out, text.text, text.length);
    st_buffer_clear(&printer->cell);
}

static void put_count_cell(struct summary_printer *printer, uint64_t count)
{
    st_put_count(&printer->cell, count);
    put_cell(printer);
}

static void put_time_cell(struct summary_printer *printer, uint64_t ns, bool is_known)
{
    if (is_known) {
        st_async_put_duration(&printer->cell, ns);
    } else {
        st_put_char(&printer->cell, '-');
    }
    put_cell(printer);
}

static void put_spread(struct summary_printer *printer, const struct st_durations *durations)
{
    put_time_cell(printer, durations->median_ns, durations->count > 0);
    put_time_cell(printer, durations->p99_ns, durations->count > 0);
    put_time_cell(printer, durations->longest_ns, durations->count > 0);
}

/* The cell has the last column. */
static void end_row(struct summary_printer *printer)
{
    st_put(printer->out, "  ");
    st_put_printable(printer->out, st_buffer_slice(&printer->cell));
    st_put_char(printer->out, '\n');
    st_buffer_clear(&printer->cell);
}

static void put_wait_cells(struct summary_printer *printer, const struct st_durations *waits)
{
    put_cell(printer);
    put_count_cell(printer, waits->count);
    put_cell(printer);
    put_time_cell(printer, waits->total_ns, true);
    put_spread(printer, waits);
}

static void put_wakes(struct summary_printer *printer, const struct st_await_summary *await)
{
    put_wait_cells(printer, &await->queued);
    st_put(&printer->cell, "    from wake to poll");
    end_row(printer);

    for (size_t i = 0; i < st_min(await->waker_count, MOST_WAKERS); i++) {
        put_cell(printer);
        put_count_cell(printer, await->wakers[i].count);
        st_put_repeated(printer->out, ' ', (size_t)COLUMN_WIDTH * (COLUMN_COUNT - 2));
        st_put_format(&printer->cell, "    woken by %s", await->wakers[i].waker);
        end_row(printer);
    }
}

static void put_await(struct summary_printer *printer, const struct st_await_summary *await)
{
    put_wait_cells(printer, &await->waits);
    st_put(&printer->cell, await->file ? "  await at " : "  pending");
    st_async_put_location(&printer->cell, await->file, await->line, printer->folder);
    if (await->still_waiting) {
        st_put(&printer->cell, " (");
        st_put_count(&printer->cell, await->still_waiting);
        st_put(&printer->cell, " still waiting)");
    }
    end_row(printer);

    if (await->queued.count > 0) {
        put_wakes(printer, await);
    }
}

static void put_function(struct summary_printer *printer,
                         const struct st_function_summary *function)
{
    put_count_cell(printer, function->calls);
    put_count_cell(printer, function->poll_count);
    put_time_cell(printer, function->polls.total_ns, function->polls.count > 0);
    put_time_cell(printer, function->wait_ns, function->await_count > 0);
    put_spread(printer, &function->latencies);
    st_put(&printer->cell, function->name);
    if (function->is_hot) {
        st_put(&printer->cell, " (hot: timed only with --time-all)");
    }
    if (function->dropped) {
        st_put(&printer->cell, " (");
        st_put_count(&printer->cell, function->dropped);
        st_put(&printer->cell, " did not return)");
    }
    end_row(printer);

    for (size_t i = 0; i < st_min(function->await_count, MOST_AWAITS); i++) {
        put_await(printer, &function->awaits[i]);
    }
}

void st_async_put_summary(struct st_buffer *out, const struct st_async_summary *summary,
                          struct st_slice folder)
{
    static const char *const titles[COLUMN_COUNT] = {"calls",  "polls", "in polls", "waiting",
                                                     "median", "p99",   "longest"};
    if (!summary || summary->count == 0) {
        return;
    }

    struct summary_printer printer = {.out = out, .folder = folder};
    st_put_char(out, '\n');
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        st_put(&printer.cell, titles[i]);
        put_cell(&printer);
    }
    st_put(&printer.cell, summary->is_partial ? "function (without the lost events)" : "function");
    end_row(&printer);

    for (size_t i = 0; i < st_min(summary->count, MOST_FUNCTIONS); i++) {
        put_function(&printer, &summary->functions[i]);
    }
    if (summary->count > MOST_FUNCTIONS) {
        st_put_format(out, "and %zu more, which JSON lists\n", summary->count - MOST_FUNCTIONS);
    }
    out->failed |= printer.cell.failed;
    st_buffer_free(&printer.cell);
}

static void put_durations(struct st_json *json, const char *key,
                          const struct st_durations *durations)
{
    bool is_known = durations->count > 0;
    st_json_object(json, key);
    st_json_number(json, "count", durations->count);
    st_json_number(json, "total_ns", durations->total_ns);
    st_json_number_or_null(json, "median_ns", durations->median_ns, is_known);
    st_json_number_or_null(json, "p99_ns", durations->p99_ns, is_known);
    st_json_number_or_null(json, "longest_ns", durations->longest_ns, is_known);
    st_json_end_object(json);
}

static void put_await_json(struct st_json *json, const struct st_await_summary *await)
{
    st_json_object(json, NULL);
    st_json_string(json, "file", await->file);
    st_json_number_or_null(json, "line", await->line, await->line != 0);
    put_durations(json, "waits", &await->waits);
    st_json_number(json, "still_waiting", await->still_waiting);
    if (await->queued.count > 0) {
        put_durations(json, "wake_to_poll", &await->queued);
        st_json_array(json, "woken_by");
        for (size_t i = 0; i < await->waker_count; i++) {
            st_json_object(json, NULL);
            st_json_string(json, "name", await->wakers[i].waker);
            st_json_number(json, "count", await->wakers[i].count);
            st_json_end_object(json);
        }
        st_json_end_array(json);
    }
    st_json_end_object(json);
}

static void put_function_json(struct st_json *json, const struct st_function_summary *function)
{
    st_json_object(json, NULL);
    st_json_string(json, "name", function->name);
    st_json_number(json, "calls", function->calls);
    st_json_number(json, "polls", function->poll_count);
    st_json_bool(json, "hot", function->is_hot);
    st_json_number_or_null(json, "dropped", function->dropped, !function->is_hot);
    put_durations(json, "poll_times", &function->polls);
    put_durations(json, "latencies", &function->latencies);
    st_json_number_or_null(json, "slowest_cid", function->slowest_cid, function->slowest_cid != 0);
    st_json_array(json, "awaits");
    for (size_t i = 0; i < function->await_count; i++) {
        put_await_json(json, &function->awaits[i]);
    }
    st_json_end_array(json);
    st_json_end_object(json);
}

void st_async_put_summary_json(struct st_json *json, const struct st_async_summary *summary)
{
    if (!summary) {
        return;
    }
    st_json_object(json, "summary");
    st_json_bool(json, "partial", summary->is_partial);
    st_json_array(json, "functions");
    for (size_t i = 0; i < summary->count; i++) {
        put_function_json(json, &summary->functions[i]);
    }
    st_json_end_array(json);
    st_json_end_object(json);
}
