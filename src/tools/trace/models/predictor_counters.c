/* The static predictors, and those made of two-bit counters, which start as weakly taken. */
#include "base/must.h"
#include "tools/trace/models/predictor.h"
#include "tools/trace/models/sweep.h"

enum {
    BACKWARD_TAKEN,
    ALWAYS_TAKEN,
    NEVER_TAKEN,
};

struct counter_tables {
    uint64_t entries; /* or the static rule */
    uint64_t history_mask;
    uint64_t history;
    int8_t *counters;
    uint32_t *histories;
};

static void free_tables(void *state)
{
    struct counter_tables *tables = state;
    free(tables->counters);
    free(tables->histories);
    free(tables);
}

static struct counter_tables *make_tables(uint64_t entries, uint64_t history_bits,
                                          uint64_t counters, uint64_t histories)
{
    struct counter_tables *tables = st_xnew(struct counter_tables);
    *tables = (struct counter_tables){
        .entries = entries,
        .history_mask = (1ULL << history_bits) - 1,
        .counters = st_xnew_array(int8_t, counters),
        .histories = st_xnew_array(uint32_t, histories),
    };
    return tables;
}

static enum st_guess consult(int8_t *counter, bool is_taken)
{
    bool guess = *counter >= 0;
    st_counter_learn(counter, is_taken, -2, 1);
    return st_guess_of(guess == is_taken);
}

static void *make_static(const uint64_t *setting)
{
    return make_tables(setting[0], 0, 0, 0);
}

static enum st_guess guess_static(void *state, const struct st_transfer *branch)
{
    uint64_t rule = ((struct counter_tables *)state)->entries;
    bool guess = rule == BACKWARD_TAKEN ? branch->target <= branch->pc : rule == ALWAYS_TAKEN;
    return st_guess_of(guess == branch->is_taken);
}

static uint64_t static_bits(const uint64_t *setting)
{
    (void)setting;
    return 0;
}

static const char *const rules[] = {"backward", "taken", "not-taken", NULL};
static const struct st_sweep_field static_fields[] = {{"rule", .words = rules}};

const struct st_predictor_type st_predictor_static = {
    .name = "static",
    .job = ST_GUESSES_DIRECTION,
    .fields = static_fields,
    .field_count = ST_COUNT(static_fields),
    .bits = static_bits,
    .make = make_static,
    .free = free_tables,
    .guess = guess_static,
};

static void *make_bimodal(const uint64_t *setting)
{
    return make_tables(setting[0], 0, setting[0], 0);
}

static enum st_guess guess_bimodal(void *state, const struct st_transfer *branch)
{
    struct counter_tables *tables = state;
    return consult(&tables->counters[st_pc_index(branch->pc, tables->entries)], branch->is_taken);
}

static uint64_t bimodal_bits(const uint64_t *setting)
{
    return 2 * setting[0];
}

static const struct st_sweep_field bimodal_fields[] = {
    {"number of counters", 4096, 1, ST_MOST_ENTRIES, .is_power_of_two = true},
};

const struct st_predictor_type st_predictor_bimodal = {
    .name = "bimodal",
    .job = ST_GUESSES_DIRECTION,
    .fields = bimodal_fields,
    .field_count = ST_COUNT(bimodal_fields),
    .bits = bimodal_bits,
    .make = make_bimodal,
    .free = free_tables,
    .guess = guess_bimodal,
};

/* Yeh and Patt's PAg: a history for each branch, which picks one of the shared counters. */
static void *make_local(const uint64_t *setting)
{
    return make_tables(setting[0], setting[1], 1ULL << setting[1], setting[0]);
}

static enum st_guess guess_local(void *state, const struct st_transfer *branch)
{
    struct counter_tables *tables = state;
    uint32_t *history = &tables->histories[st_pc_index(branch->pc, tables->entries)];
    enum st_guess verdict = consult(&tables->counters[*history], branch->is_taken);
    *history = (uint32_t)((*history << 1 | branch->is_taken) & tables->history_mask);
    return verdict;
}

static uint64_t local_bits(const uint64_t *setting)
{
    return setting[0] * setting[1] + (2ULL << setting[1]);
}

static const struct st_sweep_field local_fields[] = {
    {"number of histories", 1024, 1, ST_MOST_ENTRIES, .is_power_of_two = true},
    {"history length", 10, 1, 24},
};

const struct st_predictor_type st_predictor_local = {
    .name = "local",
    .job = ST_GUESSES_DIRECTION,
    .fields = local_fields,
    .field_count = ST_COUNT(local_fields),
    .bits = local_bits,
    .make = make_local,
    .free = free_tables,
    .guess = guess_local,
};

/* History beyond the index's width has no effect. */
static void *make_gshare(const uint64_t *setting)
{
    return make_tables(setting[0], setting[1], setting[0], 0);
}

static enum st_guess guess_gshare(void *state, const struct st_transfer *branch)
{
    struct counter_tables *tables = state;
    uint64_t index =
        (st_pc_index(branch->pc, tables->entries) ^ tables->history) & (tables->entries - 1);
    tables->history = (tables->history << 1 | branch->is_taken) & tables->history_mask;
    return consult(&tables->counters[index], branch->is_taken);
}

static uint64_t gshare_bits(const uint64_t *setting)
{
    return 2 * setting[0] + st_min(setting[1], st_bit_width(setting[0]) - 1);
}

static const struct st_sweep_field gshare_fields[] = {
    {"number of counters", 4096, 1, ST_MOST_ENTRIES, .is_power_of_two = true},
    {"history length", 12, 0, 24},
};

const struct st_predictor_type st_predictor_gshare = {
    .name = "gshare",
    .job = ST_GUESSES_DIRECTION,
    .fields = gshare_fields,
    .field_count = ST_COUNT(gshare_fields),
    .bits = gshare_bits,
    .make = make_gshare,
    .free = free_tables,
    .guess = guess_gshare,
};
