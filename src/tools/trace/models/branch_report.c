/* What `trace branch` prints. */
#include "base/must.h"
#include "io/plot.h"
#include "tools/trace/models/branches.h"

/* As the flag spells it. A plot's series leaves out the first field, which is on its axis. */
static void put_setting(struct st_buffer *out, const struct st_predictor *predictor, bool is_series)
{
    st_put(out, predictor->type->name);
    for (size_t i = 0; i < predictor->type->field_count; i++) {
        const char *const *words = predictor->type->fields[i].words;
        uint64_t value = predictor->setting.values[i];
        if (words) {
            st_put_format(out, ":%s", words[value]);
        } else if (is_series && i == 0) {
            st_put(out, ":N");
        } else {
            st_put_format(out, ":%ju", (uintmax_t)value);
        }
    }
}

static void put_predictors(const struct st_branches *all, struct st_analysis *analysis,
                           struct st_buffer *out)
{
    static const char *const jobs[] = {"direction", "target", "return"};
    static const struct st_column columns[] = {
        {"predictor", "Predictor"}, {"job", "Guesses"},   {"bits", "Bits"},
        {"guesses", "Count"},       {"misses", "Misses"}, {"miss_percent", "Rate"},
        {"mpki", "MPKI"},
    };
    struct st_data_table table;
    if (!st_analysis_table(analysis, &table, "predictors", columns, ST_COUNT(columns))) {
        return;
    }
    ST_VEC_EACH (predictor, &all->predictors) {
        const struct st_predictor_type *type = predictor->type;
        struct st_buffer words = {0};
        put_setting(&words, predictor, false);
        st_data_table_take_text(&table, &words);
        st_data_table_text(&table, jobs[type->job]);
        st_data_table_count_if(&table, type->bits ? type->bits(predictor->setting.values) : 0,
                               type->bits != NULL);
        st_data_table_count(&table, predictor->guesses);
        st_data_table_count(&table, predictor->misses);
        st_data_table_percent(&table, predictor->misses, predictor->guesses);
        st_data_table_per_thousand(&table, predictor->misses, analysis->instructions);
    }
    st_data_table_finish(&table, NULL, out);
}

static void add_branch(struct st_data_table *table, const struct st_branches *all, uint32_t number)
{
    const struct st_static_branch *branch = &all->branches.items[number];
    struct st_buffer words = {0};
    if (branch->instruction.flow == ST_RV_BRANCH) {
        st_put_pattern(&words, &branch->pattern, branch->instruction.immediate <= 0);
    } else if (st_rv_is_link(branch->instruction.rd)) {
        st_put(&words, "call");
    } else {
        st_put(&words, st_rv_is_link(branch->instruction.rs1) ? "return" : "jump");
    }
    st_data_table_count(table, branch->pattern.count);
    st_data_table_percent(table, branch->pattern.taken, branch->pattern.count);
    st_data_table_take_text(table, &words);

    for (size_t type = 0; type < ST_PREDICTOR_TYPES; type++) {
        const struct st_predictor *first = NULL;
        ST_VEC_EACH (predictor, &all->predictors) {
            first = predictor->attributes_misses && predictor->type == st_predictor_types[type]
                        ? predictor
                        : first;
        }
        st_data_table_count_if(table, first ? first->misses_by_branch.items[number] : 0,
                               first != NULL);
    }
}

static void put_branches(const struct st_branches *all, struct st_analysis *analysis,
                         struct st_buffer *out)
{
    static const struct st_column columns[] = {
        {"count", "Count"},     {"taken_percent", "Taken"},
        {"pattern", "Pattern"}, {"static", "static"},
        {"bimodal", "bimodal"}, {"local", "local"},
        {"gshare", "gshare"},   {"tage", "tage"},
        {"btb", "btb"},         {"ras", "ras"},
        {"pc", "PC"},           ST_SOURCE_COLUMNS,
    };
    struct st_data_table table;
    if (!st_analysis_table(analysis, &table, "branches", columns, ST_COUNT(columns))) {
        return;
    }

    ST_AUTO_FREE st_ranking ranking = {0};
    for (uint32_t branch = 0; branch < all->branches.count; branch++) {
        struct st_ranked ranked = {.address = all->branches.items[branch].pc, .id = branch};
        ST_VEC_EACH (predictor, &all->predictors) {
            ranked.count +=
                predictor->attributes_misses ? predictor->misses_by_branch.items[branch] : 0;
        }
        if (all->branches.items[branch].pattern.count > 0) {
            st_vec_add(&ranking, ranked);
        }
    }
    st_analysis_rank(analysis, &ranking);
    ST_VEC_EACH (ranked, &ranking) {
        add_branch(&table, all, ranked->id);
        st_analysis_add_source(analysis, &table, all->branches.items[ranked->id].step);
    }
    st_data_table_finish(&table, "Misses by branch, in the first setting of each predictor", out);
}

static void put_plot(const struct st_branches *all, struct st_buffer *out)
{
    struct st_chart charts[ST_PREDICTOR_JOBS] = {
        {"Directions of branches", "Bits of state", "Misses (%)", st_put_count},
        {"Targets of taken branches and jumps", "Entries", "Misses (%)", st_put_count},
        {"Targets of returns", "Entries", "Misses (%)", st_put_count},
    };
    ST_CLEANUP(st_arena_free) struct st_arena arena;
    ST_CLEANUP(st_buffer_free) struct st_buffer series = {0};
    st_arena_init(&arena);
    ST_VEC_EACH (predictor, &all->predictors) {
        const struct st_predictor_type *type = predictor->type;
        const uint64_t *setting = predictor->setting.values;
        st_buffer_clear(&series);
        put_setting(&series, predictor, true);
        st_chart_add(&charts[type->job], &arena, st_buffer_slice(&series),
                     type->bits ? type->bits(setting) : setting[0],
                     100 * (double)predictor->misses / (double)st_max(predictor->guesses, 1));
    }
    st_plot_finish(charts, ST_PREDICTOR_JOBS, out);
    out->failed |= series.failed;
}

void st_branches_report(const struct st_branches *all, struct st_analysis *analysis,
                        struct st_buffer *out)
{
    if (analysis->format == ST_ANALYSIS_SVG) {
        put_plot(all, out);
        return;
    }
    st_analysis_put_heading(analysis, out);
    put_predictors(all, analysis, out);
    put_branches(all, analysis, out);
}
