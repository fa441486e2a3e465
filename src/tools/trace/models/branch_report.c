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

static void put_predictors(const struct st_branches *all, struct st_analysis *study,
                           struct st_buffer *out)
{
    static const char *const jobs[] = {"direction", "target", "return"};
    static const struct st_column columns[] = {
        {"predictor", "Predictor"}, {"job", "Guesses"},   {"bits", "Bits"},
        {"guesses", "Count"},       {"misses", "Misses"}, {"miss_percent", "Rate"},
        {"mpki", "MPKI"},
    };
    struct st_data_table sheet;
    if (!st_analysis_table(study, &sheet, "predictors", columns, ST_COUNT(columns))) {
        return;
    }
    ST_VEC_EACH (predictor, &all->predictors) {
        const struct st_predictor_type *type = predictor->type;
        struct st_buffer words = {0};
        put_setting(&words, predictor, false);
        st_data_table_take_text(&sheet, &words);
        st_data_table_text(&sheet, jobs[type->job]);
        st_data_table_count_if(&sheet, type->bits ? type->bits(predictor->setting.values) : 0,
                               type->bits != NULL);
        st_data_table_count(&sheet, predictor->guesses);
        st_data_table_count(&sheet, predictor->misses);
        st_data_table_percent(&sheet, predictor->misses, predictor->guesses);
        st_data_table_per_thousand(&sheet, predictor->misses, study->instructions);
    }
    st_data_table_finish(&sheet, NULL, out);
}

static void add_site(struct st_data_table *sheet, const struct st_branches *all, uint32_t number)
{
    const struct st_transfer_site *site = &all->sites.items[number];
    struct st_buffer words = {0};
    if (site->instruction.flow == ST_RV_BRANCH) {
        st_put_pattern(&words, &site->pattern, site->instruction.immediate <= 0);
    } else if (st_rv_is_link(site->instruction.rd)) {
        st_put(&words, "call");
    } else {
        st_put(&words, st_rv_is_link(site->instruction.rs1) ? "return" : "jump");
    }
    st_data_table_count(sheet, site->pattern.count);
    st_data_table_percent(sheet, site->pattern.taken, site->pattern.count);
    st_data_table_take_text(sheet, &words);

    for (size_t type = 0; type < ST_PREDICTOR_TYPES; type++) {
        const struct st_predictor *first = NULL;
        ST_VEC_EACH (predictor, &all->predictors) {
            first = predictor->blames && predictor->type == st_predictor_types[type] ? predictor
                                                                                     : first;
        }
        st_data_table_count_if(sheet, first ? first->misses_by_site.items[number] : 0,
                               first != NULL);
    }
}

static void put_sites(const struct st_branches *all, struct st_analysis *study,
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
    struct st_data_table sheet;
    if (!st_analysis_table(study, &sheet, "branches", columns, ST_COUNT(columns))) {
        return;
    }

    ST_AUTO_FREE st_ranking ranking = {0};
    for (uint32_t site = 0; site < all->sites.count; site++) {
        struct st_ranked ranked = {.address = all->sites.items[site].pc, .id = site};
        ST_VEC_EACH (predictor, &all->predictors) {
            ranked.count += predictor->blames ? predictor->misses_by_site.items[site] : 0;
        }
        if (all->sites.items[site].pattern.count > 0) {
            st_vec_add(&ranking, ranked);
        }
    }
    st_analysis_rank(study, &ranking);
    ST_VEC_EACH (ranked, &ranking) {
        add_site(&sheet, all, ranked->id);
        st_analysis_add_source(study, &sheet, all->sites.items[ranked->id].step);
    }
    st_data_table_finish(&sheet, "Misses by branch, in the first setting of each predictor", out);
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

void st_branches_report(const struct st_branches *all, struct st_analysis *study,
                        struct st_buffer *out)
{
    if (study->format == ST_ANALYSIS_SVG) {
        put_plot(all, out);
        return;
    }
    st_analysis_put_heading(study, out);
    put_predictors(all, study, out);
    put_sites(all, study, out);
}
