/* The summary of `trace mem`. */
#include "base/must.h"
#include "io/plot.h"
#include "tools/trace/models/accesses.h"

/* Distance 0, then 1, 2 to 3, 4 to 7 and so on. */
#define DISTANCE_CLASSES 33
#define MOST_NAMES_OF_A_LINE 3
#define MOST_LINES (1U << 28)
#define FIRST_USE UINT32_MAX /* in place of a distance */
#define NO_OWNER UINT32_MAX

struct used_line {
    uint64_t line;
    uint64_t counts[2]; /* by enum st_access_op */
    uint32_t time;      /* of its last use */
};

/*
 * Exact reuse distances: how many other lines were touched since a line's last use. Memory follows
 * the number of distinct lines.
 */
struct reuse_stack {
    ST_VEC(struct used_line) lines;
    struct st_map numbers;
    st_u32s owners; /* by time: the line that was last used then, if it has not been since */
    st_u32s sums;   /* a Fenwick tree over the times that have an owner */
    uint32_t now;
};

/* One instruction's addresses. Its stride is the one that it kept for longest. */
struct stride_history {
    uint64_t pc;
    uint32_t step; /* the first of the code that it was seen as */
    uint64_t count;
    uint64_t steady; /* accesses whose stride was that of the one before */
    uint64_t address;
    uint64_t stride;
    uint64_t run;
    uint64_t best_stride;
    uint64_t best_run;
};

struct accessed_variable {
    const struct st_trace_symbol *symbol;
    uint64_t counts[2];
};

struct locality {
    struct st_analysis *analysis;
    const struct st_access_filter *filter;
    unsigned shift; /* from an address to its line */

    uint64_t counts[2]; /* by enum st_access_op */
    uint64_t device_count;
    uint64_t line_uses;
    uint64_t distances[DISTANCE_CLASSES];
    struct reuse_stack reuse;

    ST_VEC(struct stride_history) histories;
    st_u64s histories_by_step; /* one more than the index */
    struct st_map histories_by_pc;
    ST_VEC(struct accessed_variable) variables;
    struct st_map variables_by_symbol;
};

static void add_to_sums(struct reuse_stack *reuse, uint32_t time, uint32_t change)
{
    for (; time < reuse->sums.count; time |= time + 1) {
        reuse->sums.items[time] += change;
    }
}

static uint32_t owners_before(const struct reuse_stack *reuse, uint32_t time)
{
    uint32_t sum = 0;
    for (; time > 0; time &= time - 1) {
        sum += reuse->sums.items[time - 1];
    }
    return sum;
}

/* Renumbers the times that have an owner from 0, and leaves at least as many free. */
static void compact(struct reuse_stack *reuse)
{
    uint32_t kept = 0;
    for (uint32_t time = 0; time < reuse->now; time++) {
        uint32_t owner = reuse->owners.items[time];
        if (owner != NO_OWNER) {
            reuse->lines.items[owner].time = kept;
            reuse->owners.items[kept++] = owner;
        }
    }
    reuse->now = kept;
    reuse->owners.count = kept;

    size_t size = 2 * (size_t)kept + 256;
    st_must(st_vec_reserve(&reuse->owners, size - kept) && st_vec_resize(&reuse->sums, size));
    for (uint32_t time = 0; time < size; time++) {
        reuse->sums.items[time] =
            (uint32_t)(st_min(time + 1, kept) - st_min(time & (time + 1), kept));
    }
}

/* Notes a use, and returns the line's entry. */
static struct used_line *touch_line(struct reuse_stack *reuse, uint64_t line, uint32_t *distance)
{
    if (reuse->now > 0 && reuse->lines.items[reuse->owners.items[reuse->now - 1]].line == line) {
        *distance = 0;
        return &reuse->lines.items[reuse->owners.items[reuse->now - 1]];
    }
    if (reuse->now >= reuse->sums.count) {
        compact(reuse);
    }

    uint64_t number = st_map_get(&reuse->numbers, line);
    if (number) {
        uint32_t then = reuse->lines.items[number - 1].time;
        *distance = (uint32_t)reuse->lines.count - owners_before(reuse, then + 1);
        add_to_sums(reuse, then, (uint32_t)-1);
        reuse->owners.items[then] = NO_OWNER;
    } else {
        *distance = FIRST_USE;
        number = reuse->lines.count + 1;
        st_vec_add(&reuse->lines, (struct used_line){.line = line});
        st_must(number <= MOST_LINES && st_map_put(&reuse->numbers, line, number));
    }

    add_to_sums(reuse, reuse->now, 1);
    reuse->owners.items[reuse->now] = (uint32_t)(number - 1);
    reuse->lines.items[number - 1].time = reuse->now++;
    return &reuse->lines.items[number - 1];
}

static void note_stride(struct locality *locality, const struct st_batch *batch,
                        const struct st_access *access)
{
    uint64_t *number = &locality->histories_by_step.items[access->step];
    if (*number == 0) {
        uint64_t pc = batch->code->steps.items[access->step].pc;
        *number = st_map_get(&locality->histories_by_pc, pc);
        if (*number == 0) {
            *number = locality->histories.count + 1;
            st_vec_add(&locality->histories,
                       (struct stride_history){.pc = pc, .step = access->step});
            st_must(st_map_put(&locality->histories_by_pc, pc, *number));
        }
    }

    struct stride_history *history = &locality->histories.items[*number - 1];
    uint64_t stride = access->address - history->address;
    bool is_steady = history->count++ >= 2 && stride == history->stride;
    history->steady += is_steady;
    history->run = is_steady ? history->run + 1 : 0;
    if (history->run > history->best_run) {
        history->best_run = history->run;
        history->best_stride = stride;
    }
    history->address = access->address;
    history->stride = stride;
}

static void note_variable(struct locality *locality, const struct st_access *access)
{
    const struct st_trace_symbol *symbol =
        st_trace_data_at(locality->analysis->program, access->address);
    if (!symbol) {
        return;
    }
    uint64_t number = st_map_get(&locality->variables_by_symbol, (uintptr_t)symbol);
    if (number == 0) {
        number = locality->variables.count + 1;
        st_vec_add(&locality->variables, (struct accessed_variable){symbol});
        st_must(st_map_put(&locality->variables_by_symbol, (uintptr_t)symbol, number));
    }
    locality->variables.items[number - 1].counts[access->op]++;
}

static void note_lines(struct locality *locality, const struct st_access *access)
{
    uint64_t offset = access->address & ((1ULL << locality->shift) - 1);
    for (uint64_t i = 0; i <= (offset + st_max(access->size, 1) - 1) >> locality->shift; i++) {
        uint32_t distance;
        struct used_line *line =
            touch_line(&locality->reuse, (access->address >> locality->shift) + i, &distance);
        line->counts[access->op]++;
        locality->line_uses++;
        locality->distances[st_bit_width(distance)] += distance != FIRST_USE;
    }
}

static bool take_batch(void *context, const struct st_batch *batch, struct st_error *err)
{
    (void)err;
    struct locality *locality = context;
    st_must(st_vec_extend(&locality->histories_by_step, batch->code->steps.count));
    for (size_t i = 0; i < batch->access_count; i++) {
        const struct st_access *access = &batch->accesses[i];
        if (st_filter_passes(locality->filter, batch, access)) {
            /* The two halves of an atomic operation are one step of its instruction. */
            bool is_second = i > 0 && access->position == access[-1].position &&
                             access->address == access[-1].address &&
                             !locality->filter->omits[access[-1].op];
            locality->counts[access->op]++;
            locality->device_count += access->is_device;
            if (!is_second) {
                note_stride(locality, batch, access);
            }
            note_variable(locality, access);
            note_lines(locality, access);
        }
    }
    return true;
}

static void put_totals(const struct locality *locality, struct st_buffer *out)
{
    static const struct st_column columns[] = {
        {"loads", "Loads"}, {"stores", "Stores"},       {"device_accesses", "To devices"},
        {"lines", "Lines"}, {"line_size", "Line size"}, {"footprint", "Footprint"},
    };
    struct st_data_table table;
    if (st_analysis_table(locality->analysis, &table, "totals", columns, ST_COUNT(columns))) {
        st_data_table_count(&table, locality->counts[ST_LOAD]);
        st_data_table_count(&table, locality->counts[ST_STORE]);
        st_data_table_count(&table, locality->device_count);
        st_data_table_count(&table, locality->reuse.lines.count);
        st_data_table_size(&table, 1ULL << locality->shift);
        st_data_table_size(&table, (uint64_t)locality->reuse.lines.count << locality->shift);
        st_data_table_finish(&table, NULL, out);
    }
}

static void add_names(struct st_data_table *table, const struct locality *locality, uint64_t start)
{
    struct st_buffer names = {0};
    size_t count = 0;
    for (uint64_t at = 0; at < 1ULL << locality->shift && count <= MOST_NAMES_OF_A_LINE; at++) {
        const struct st_trace_symbol *symbol =
            st_trace_data_at(locality->analysis->program, start + at);
        if (symbol) {
            st_put(&names, count ? ", " : "");
            st_put(&names, count++ < MOST_NAMES_OF_A_LINE ? symbol->name->chars : "...");
            if (symbol->start < start && at == 0) {
                st_put_format(&names, "+0x%jx", (uintmax_t)(start - symbol->start));
            }
            at = st_max(at, symbol->end - 1 - start);
        }
    }
    st_data_table_take_text(table, &names);
}

static void add_counts(struct st_data_table *table, const uint64_t counts[2], uint64_t whole)
{
    st_data_table_count(table, counts[ST_LOAD]);
    st_data_table_count(table, counts[ST_STORE]);
    st_data_table_percent(table, counts[ST_LOAD] + counts[ST_STORE], whole);
}

static void put_lines(const struct locality *locality, struct st_buffer *out)
{
    static const struct st_column columns[] = {
        {"loads", "Loads"},     {"stores", "Stores"},       {"percent", "Share"},
        {"address", "Address"}, {"variables", "Variables"},
    };
    struct st_data_table table;
    if (!st_analysis_table(locality->analysis, &table, "lines", columns, ST_COUNT(columns))) {
        return;
    }

    ST_AUTO_FREE st_ranking ranking = {0};
    for (uint32_t i = 0; i < locality->reuse.lines.count; i++) {
        const struct used_line *line = &locality->reuse.lines.items[i];
        struct st_ranked ranked = {line->counts[0] + line->counts[1], line->line << locality->shift,
                                   i};
        st_vec_add(&ranking, ranked);
    }
    st_analysis_rank(locality->analysis, &ranking);
    ST_VEC_EACH (ranked, &ranking) {
        add_counts(&table, locality->reuse.lines.items[ranked->id].counts, locality->line_uses);
        st_data_table_address(&table, ranked->address);
        add_names(&table, locality, ranked->address);
    }
    st_data_table_finish(&table, "Hottest lines", out);
}

static void put_variables(const struct locality *locality, struct st_buffer *out)
{
    static const struct st_column columns[] = {
        {"loads", "Loads"}, {"stores", "Stores"},   {"percent", "Share"},
        {"size", "Size"},   {"symbol", "Variable"},
    };
    struct st_data_table table;
    if (!st_analysis_table(locality->analysis, &table, "variables", columns, ST_COUNT(columns))) {
        return;
    }

    ST_AUTO_FREE st_ranking ranking = {0};
    for (uint32_t i = 0; i < locality->variables.count; i++) {
        const struct accessed_variable *each = &locality->variables.items[i];
        struct st_ranked ranked = {each->counts[0] + each->counts[1], each->symbol->start, i};
        st_vec_add(&ranking, ranked);
    }
    st_analysis_rank(locality->analysis, &ranking);
    ST_VEC_EACH (ranked, &ranking) {
        const struct accessed_variable *each = &locality->variables.items[ranked->id];
        add_counts(&table, each->counts, locality->counts[ST_LOAD] + locality->counts[ST_STORE]);
        st_data_table_size(&table, each->symbol->end - each->symbol->start);
        st_data_table_text(&table, each->symbol->name->chars);
    }
    st_data_table_finish(&table, "Hottest variables", out);
}

static void put_strides(const struct locality *locality, struct st_buffer *out)
{
    static const struct st_column columns[] = {
        {"count", "Count"}, {"stride", "Stride"}, {"steady_percent", "Steady"},
        {"pc", "PC"},       ST_SOURCE_COLUMNS,
    };
    struct st_data_table table;
    if (!st_analysis_table(locality->analysis, &table, "strides", columns, ST_COUNT(columns))) {
        return;
    }

    ST_AUTO_FREE st_ranking ranking = {0};
    for (uint32_t i = 0; i < locality->histories.count; i++) {
        const struct stride_history *history = &locality->histories.items[i];
        st_vec_add(&ranking, (struct st_ranked){history->count, history->pc, i});
    }
    st_analysis_rank(locality->analysis, &ranking);
    ST_VEC_EACH (ranked, &ranking) {
        const struct stride_history *history = &locality->histories.items[ranked->id];
        st_data_table_count(&table, history->count);
        if (history->best_run) {
            st_data_table_signed(&table, (int64_t)history->best_stride);
        } else {
            st_data_table_text(&table, NULL);
        }
        st_data_table_percent(&table, history->steady, history->count - st_min(history->count, 2));
        st_analysis_add_source(locality->analysis, &table, history->step);
    }
    st_data_table_finish(&table, "Strides of the busiest instructions", out);
}

static unsigned class_count(const struct locality *locality)
{
    unsigned count = DISTANCE_CLASSES;
    while (count > 0 && locality->distances[count - 1] == 0) {
        count--;
    }
    return count;
}

static void put_reuse(const struct locality *locality, struct st_buffer *out)
{
    static const struct st_column columns[] = {
        {"from", "From"},        {"to", "To"},
        {"count", "Count"},      {"percent", "Share"},
        {"cache_size", "Cache"}, {"hit_percent", "Hits"},
    };
    struct st_data_table table;
    if (!st_analysis_table(locality->analysis, &table, "reuse", columns, ST_COUNT(columns))) {
        return;
    }
    uint64_t hits = 0;
    for (unsigned i = 0; i < class_count(locality); i++) {
        hits += locality->distances[i];
        st_data_table_count(&table, (1ULL << i) / 2);
        st_data_table_count(&table, (1ULL << i) - 1);
        st_data_table_count(&table, locality->distances[i]);
        st_data_table_percent(&table, locality->distances[i], locality->line_uses);
        st_data_table_size(&table, 1ULL << (i + locality->shift));
        st_data_table_percent(&table, hits, locality->line_uses);
    }
    st_data_table_finish(
        &table, "Reuse distance in lines, and the hits of a fully associative LRU cache", out);
}

static void put_plot(const struct locality *locality, struct st_buffer *out)
{
    struct st_chart chart = {"Misses by reuse distance", "Size", "Misses (%)", st_put_size};
    ST_CLEANUP(st_arena_free) struct st_arena arena;
    st_arena_init(&arena);
    uint64_t misses = locality->line_uses;
    for (unsigned i = 0; i < st_max(class_count(locality), 1); i++) {
        misses -= locality->distances[i];
        st_chart_add(&chart, &arena, st_slice_of("fully associative, lru"),
                     1ULL << (i + locality->shift),
                     100 * (double)misses / (double)st_max(locality->line_uses, 1));
    }
    st_plot_finish(&chart, 1, out);
}

bool st_report_locality(struct st_analysis *analysis, const struct st_access_filter *filter,
                        uint32_t line_size, struct st_buffer *out, struct st_error *err)
{
    struct locality locality = {
        .analysis = analysis, .filter = filter, .shift = st_bit_width(line_size) - 1};
    bool ok = st_analysis_require(analysis, false, true, err) &&
              st_analysis_read(analysis, take_batch, &locality, err);
    if (ok && analysis->format == ST_ANALYSIS_SVG) {
        put_plot(&locality, out);
    } else if (ok) {
        st_analysis_put_heading(analysis, out);
        put_totals(&locality, out);
        put_lines(&locality, out);
        put_variables(&locality, out);
        put_strides(&locality, out);
        put_reuse(&locality, out);
    }

    st_vec_free(&locality.reuse.lines);
    st_map_free(&locality.reuse.numbers);
    st_vec_free(&locality.reuse.owners);
    st_vec_free(&locality.reuse.sums);
    st_vec_free(&locality.histories);
    st_vec_free(&locality.histories_by_step);
    st_map_free(&locality.histories_by_pc);
    st_vec_free(&locality.variables);
    st_map_free(&locality.variables_by_symbol);
    return ok;
}
