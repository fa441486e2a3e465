#include "tools/trace/models/branches.h"

#include "arch/riscv/decode.h"
#include "base/dict.h"
#include "base/must.h"
#include "base/scan.h"
#include "io/plot.h"
#include "tools/trace/models/pattern.h"
#include "tools/trace/models/predictor.h"

#define CHUNK (64 * ST_KIB)
#define MOST_STATE (1024 * ST_MIB) /* entries, in all predictors together */
#define NO_BRANCH UINT32_MAX

struct st_predictor {
    const struct st_predictor_type *type;
    struct st_setting setting;
    void *state;
    uint64_t guesses;
    uint64_t misses;
    st_u64s misses_by_branch; /* empty unless it is the first of its type */
};

/* One branch, jump or return of the program. */
struct static_branch {
    uint64_t pc;
    uint32_t step; /* the first of the code that it was seen as */
    struct st_rv_instruction instruction;
    struct st_branch_pattern pattern;
};

struct branch_pass {
    struct st_branches *all;
    struct st_analysis *analysis;
    unsigned xlen;
    struct st_predictor *firsts[ST_PREDICTOR_TYPES]; /* of each type; or NULL */
    ST_VEC(struct static_branch) branches;
    st_u32s branches_by_block;
    struct st_dict branches_by_step; /* by pc and bits */
    ST_VEC(struct st_transfer) transfers;
    uint32_t open_branches[ST_MAX_HARTS]; /* each hart's last one, until its outcome shows */
};

static bool add_type(struct st_branches *all, const struct st_predictor_type *type,
                     const char *text, struct st_error *err)
{
    ST_AUTO_FREE st_settings_list settings = {0};
    if (!st_sweep_expand(text, type->fields, &settings, err)) {
        return false;
    }
    ST_VEC_EACH (setting, &settings) {
        st_vec_add(&all->predictors, (struct st_predictor){.type = type, .setting = *setting});
    }
    return all->predictors.count <= ST_MOST_SETTINGS ||
           st_fail(err, "that makes more than %d settings", ST_MOST_SETTINGS);
}

bool st_branches_add(struct st_branches *all, const char *text, struct st_error *err)
{
    struct st_slice fields = st_slice_of(text);
    struct st_slice name = st_scan_until(&fields, ':');
    for (size_t i = 0; i < ST_PREDICTOR_TYPES; i++) {
        if (st_is_word(name, st_predictor_types[i].name)) {
            return add_type(all, &st_predictor_types[i], fields.text, err);
        }
    }
    return st_fail(err, "a predictor is static, bimodal, local, gshare, tage, btb or ras");
}

void st_branches_free(struct st_branches *all)
{
    ST_VEC_EACH (predictor, &all->predictors) {
        if (predictor->state && predictor->type->release) {
            predictor->type->release(predictor->state);
        }
        free(predictor->state);
        st_vec_free(&predictor->misses_by_branch);
    }
    st_vec_free(&all->predictors);
}

static bool make_predictors(struct branch_pass *pass, struct st_error *err)
{
    struct st_branches *all = pass->all;
    bool is_usual = all->predictors.count == 0;
    for (size_t i = 0; is_usual && i < ST_PREDICTOR_TYPES; i++) {
        if (!add_type(all, &st_predictor_types[i], "", err)) {
            return false;
        }
    }

    uint64_t size = 0;
    ST_VEC_EACH (predictor, &all->predictors) {
        const uint64_t *setting = predictor->setting.values;
        size += predictor->type->bits ? predictor->type->bits(setting) / 2 : 64 * setting[0];
    }
    if (size > MOST_STATE) {
        return st_fail(err, "these predictors would take more than 1 GiB together");
    }
    ST_VEC_EACH (predictor, &all->predictors) {
        struct st_predictor **first = &pass->firsts[predictor->type - st_predictor_types];
        *first = *first ?: predictor;
        predictor->state = predictor->type->make(predictor->setting.values);
    }
    return true;
}

static uint32_t find_branch(struct branch_pass *pass, const struct st_code *code, uint32_t block)
{
    const struct st_step *step = st_block_last(code, block);
    struct st_rv_instruction instruction = st_rv_decode(step->bits, pass->xlen);
    if (instruction.flow != ST_RV_BRANCH && instruction.flow != ST_RV_JUMP &&
        instruction.flow != ST_RV_JUMP_REGISTER) {
        return NO_BRANCH;
    }

    struct static_branch added = {
        .pc = step->pc, .step = (uint32_t)(step - code->steps.items), .instruction = instruction};
    struct st_key key = ST_KEY(st_key_of(step->pc), st_key_of(step->bits));
    uint64_t found = st_dict_get(&pass->branches_by_step, key);
    if (!found) {
        st_vec_add(&pass->branches, added);
        found = pass->branches.count;
        st_must(st_dict_put(&pass->branches_by_step, key, found));
    }
    return (uint32_t)(found - 1);
}

/* A branch that goes neither way met a trap that the trace does not tell of, and is left out. */
static void add_transfer(struct branch_pass *pass, uint32_t number, uint64_t next_pc)
{
    struct static_branch *branch = &pass->branches.items[number];
    const struct st_rv_instruction *instruction = &branch->instruction;
    struct st_transfer transfer = {
        .pc = branch->pc,
        .target = st_rv_target(instruction, branch->pc, pass->xlen),
        .branch = number,
        .kind = ST_TRANSFER_JUMP,
        .pushes = st_rv_is_link(instruction->rd) ? instruction->size : 0,
        .is_taken = true,
    };
    if (instruction->flow == ST_RV_BRANCH) {
        transfer.kind = ST_TRANSFER_BRANCH;
        transfer.is_taken = next_pc != st_rv_wrap(branch->pc + instruction->size, pass->xlen);
        if (transfer.is_taken && next_pc != transfer.target) {
            return;
        }
    } else if (instruction->flow == ST_RV_JUMP_REGISTER) {
        transfer.target = next_pc;
        if (st_rv_is_link(instruction->rs1) && instruction->rs1 != instruction->rd) {
            transfer.kind = ST_TRANSFER_RETURN;
        }
    }
    st_pattern_add(&branch->pattern, transfer.is_taken);
    pass->transfers.items[pass->transfers.count++] = transfer;
}

static void run_predictor(void *context, size_t index)
{
    const struct branch_pass *pass = context;
    struct st_predictor *predictor = &pass->all->predictors.items[index];
    const struct st_predictor_type *type = predictor->type;
    uint64_t *by_branch = predictor->misses_by_branch.items;
    uint64_t guesses = 0;
    uint64_t misses = 0;
    ST_VEC_EACH (transfer, &pass->transfers) {
        if (type->job != ST_GUESSES_DIRECTION || transfer->kind == ST_TRANSFER_BRANCH) {
            enum st_guess verdict = type->guess(predictor->state, transfer);
            guesses += verdict != ST_NOT_ASKED;
            misses += verdict == ST_WRONG;
            if (by_branch) {
                by_branch[transfer->branch] += verdict == ST_WRONG;
            }
        }
    }
    predictor->guesses += guesses;
    predictor->misses += misses;
}

static void run_chunk(struct branch_pass *pass)
{
    for (size_t type = 0; type < ST_PREDICTOR_TYPES; type++) {
        if (pass->firsts[type]) {
            st_must(st_vec_extend(&pass->firsts[type]->misses_by_branch, pass->branches.count));
        }
    }
    st_analysis_share(pass->analysis, pass->all->predictors.count, run_predictor, pass);
    pass->transfers.count = 0;
}

static bool take_batch(void *context, const struct st_batch *batch, struct st_error *err)
{
    (void)err;
    struct branch_pass *pass = context;
    st_analysis_check_hart(pass->analysis, batch);
    while (pass->branches_by_block.count < batch->code->blocks.count) {
        uint32_t block = (uint32_t)pass->branches_by_block.count;
        st_vec_add(&pass->branches_by_block, find_branch(pass, batch->code, block));
    }
    st_must(st_vec_reserve(&pass->transfers, batch->block_count + 1));

    uint32_t open = pass->open_branches[batch->hart];
    for (size_t i = 0; i < batch->block_count; i++) {
        if (open != NO_BRANCH) {
            add_transfer(pass, open, st_block_first(batch->code, batch->blocks[i])->pc);
        }
        open = pass->branches_by_block.items[batch->blocks[i]];
    }

    /* Unless the trap was its own, the transfer went to where the trap would resume. */
    if (batch->trap && open != NO_BRANCH &&
        (batch->trap->is_interrupt || batch->trap->epc != pass->branches.items[open].pc)) {
        add_transfer(pass, open, batch->trap->epc);
    }
    pass->open_branches[batch->hart] = batch->trap ? NO_BRANCH : open;
    if (pass->transfers.count >= CHUNK) {
        run_chunk(pass);
    }
    return true;
}

/* As the flag spells it. A plot's series leaves out the first field, which is on its axis. */
static void put_setting(struct st_buffer *out, const struct st_predictor *predictor, bool is_series)
{
    st_put(out, predictor->type->name);
    for (size_t i = 0; predictor->type->fields[i].name; i++) {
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

static void put_predictors(const struct branch_pass *pass, struct st_buffer *out)
{
    static const char *const jobs[] = {"direction", "target", "return"};
    static const struct st_column columns[] = {
        {"predictor", "Predictor"}, {"job", "Guesses"},   {"bits", "Bits"},
        {"guesses", "Count"},       {"misses", "Misses"}, {"miss_percent", "Rate"},
        {"mpki", "MPKI"},
    };
    struct st_data_table table;
    if (!st_analysis_table(pass->analysis, &table, "predictors", columns, ST_COUNT(columns))) {
        return;
    }
    ST_VEC_EACH (predictor, &pass->all->predictors) {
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
        st_data_table_per_thousand(&table, predictor->misses, pass->analysis->instructions);
    }
    st_data_table_finish(&table, NULL, out);
}

static uint64_t misses_of(const struct branch_pass *pass, size_t type, uint32_t branch)
{
    return pass->firsts[type] ? pass->firsts[type]->misses_by_branch.items[branch] : 0;
}

static void add_branch(struct st_data_table *table, const struct branch_pass *pass, uint32_t number)
{
    const struct static_branch *branch = &pass->branches.items[number];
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
        st_data_table_count_if(table, misses_of(pass, type, number), pass->firsts[type] != NULL);
    }
}

static void put_branches(const struct branch_pass *pass, struct st_buffer *out)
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
    if (!st_analysis_table(pass->analysis, &table, "branches", columns, ST_COUNT(columns))) {
        return;
    }

    ST_AUTO_FREE st_ranking ranking = {0};
    for (uint32_t branch = 0; branch < pass->branches.count; branch++) {
        struct st_ranked ranked = {.address = pass->branches.items[branch].pc, .id = branch};
        for (size_t type = 0; type < ST_PREDICTOR_TYPES; type++) {
            ranked.count += misses_of(pass, type, branch);
        }
        if (pass->branches.items[branch].pattern.count > 0) {
            st_vec_add(&ranking, ranked);
        }
    }
    st_analysis_rank(pass->analysis, &ranking);
    ST_VEC_EACH (ranked, &ranking) {
        add_branch(&table, pass, ranked->id);
        st_analysis_add_source(pass->analysis, &table, pass->branches.items[ranked->id].step);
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

static void put_report(const struct branch_pass *pass, struct st_buffer *out)
{
    if (pass->analysis->format == ST_ANALYSIS_SVG) {
        put_plot(pass->all, out);
        return;
    }
    st_analysis_put_heading(pass->analysis, out);
    put_predictors(pass, out);
    put_branches(pass, out);
}

bool st_report_branches(struct st_branches *all, struct st_analysis *analysis,
                        struct st_buffer *out, struct st_error *err)
{
    struct branch_pass pass = {
        .all = all, .analysis = analysis, .xlen = st_trace_facts(analysis->reader)->xlen};
    memset(pass.open_branches, 0xff, sizeof pass.open_branches);
    bool ok = st_analysis_require(analysis, true, false, err) && make_predictors(&pass, err) &&
              st_analysis_read(analysis, take_batch, &pass, err);
    if (ok) {
        run_chunk(&pass);
        put_report(&pass, out);
    }
    st_vec_free(&pass.branches);
    st_vec_free(&pass.branches_by_block);
    st_dict_free(&pass.branches_by_step);
    st_vec_free(&pass.transfers);
    return ok;
}
