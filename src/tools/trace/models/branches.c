#include "tools/trace/models/branches.h"

#include <strings.h>

#include "base/dict.h"
#include "base/must.h"

#define CHUNK (64 * ST_KIB)
#define MOST_STATE (1024 * ST_MIB) /* entries, in all predictors together */
#define NO_BRANCH UINT32_MAX

const struct st_predictor_type *const st_predictor_types[ST_PREDICTOR_TYPES] = {
    &st_predictor_static, &st_predictor_bimodal, &st_predictor_local, &st_predictor_gshare,
    &st_predictor_tage,   &st_predictor_btb,     &st_predictor_ras,
};

struct branch_pass {
    struct st_branches *all;
    struct st_analysis *analysis;
    unsigned xlen;
    st_u32s branches_by_block;
    struct st_dict branches_by_step; /* by pc and bits */
    ST_VEC(struct st_transfer) transfers;
    uint32_t
        open_branches[ST_MAX_HARTS]; /* each hart's last instruction, until its outcome shows */
};

static bool add_type(struct st_branches *all, const struct st_predictor_type *type,
                     const char *text, struct st_error *err)
{
    bool attributes_misses = true;
    ST_VEC_EACH (predictor, &all->predictors) {
        attributes_misses &= predictor->type != type;
    }

    ST_AUTO_FREE st_settings_list settings = {0};
    bool ok = st_sweep_expand(text, type->fields, type->field_count, &settings, err);
    for (size_t i = 0; ok && i < settings.count; i++) {
        struct st_predictor predictor = {.type = type,
                                         .setting = settings.items[i],
                                         .attributes_misses = attributes_misses && i == 0};
        st_vec_add(&all->predictors, predictor);
    }
    return ok && (all->predictors.count <= ST_MOST_SETTINGS ||
                  st_fail(err, "that makes more than %d settings", ST_MOST_SETTINGS));
}

bool st_branches_add(struct st_branches *all, const char *text, struct st_error *err)
{
    size_t length = strcspn(text, ":");
    for (size_t i = 0; i < ST_PREDICTOR_TYPES; i++) {
        const char *name = st_predictor_types[i]->name;
        if (length == strlen(name) && strncasecmp(text, name, length) == 0) {
            return add_type(all, st_predictor_types[i], text + length + (text[length] != 0), err);
        }
    }
    return st_fail(err, "a predictor is static, bimodal, local, gshare, tage, btb or ras");
}

static bool make_predictors(struct st_branches *all, struct st_error *err)
{
    bool is_usual = all->predictors.count == 0;
    for (size_t i = 0; is_usual && i < ST_PREDICTOR_TYPES; i++) {
        if (!add_type(all, st_predictor_types[i], "", err)) {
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

    struct st_static_branch added = {
        .pc = step->pc, .step = (uint32_t)(step - code->steps.items), .instruction = instruction};
    struct st_key key = ST_KEY(st_key_of(step->pc), st_key_of(step->bits));
    uint64_t found = st_dict_get(&pass->branches_by_step, key);
    if (!found) {
        st_vec_add(&pass->all->branches, added);
        found = pass->all->branches.count;
        st_must(st_dict_put(&pass->branches_by_step, key, found));
    }
    return (uint32_t)(found - 1);
}

/* A branch that goes neither way met a trap that the trace does not tell of, and is left out. */
static void add_transfer(struct branch_pass *pass, uint32_t number, uint64_t next_pc)
{
    struct st_static_branch *branch = &pass->all->branches.items[number];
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
    uint64_t *by_branch = predictor->attributes_misses ? predictor->misses_by_branch.items : NULL;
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
    ST_VEC_EACH (predictor, &pass->all->predictors) {
        if (predictor->attributes_misses) {
            st_must(st_vec_extend(&predictor->misses_by_branch, pass->all->branches.count));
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
        (batch->trap->is_interrupt || batch->trap->epc != pass->all->branches.items[open].pc)) {
        add_transfer(pass, open, batch->trap->epc);
    }
    pass->open_branches[batch->hart] = batch->trap ? NO_BRANCH : open;
    if (pass->transfers.count >= CHUNK) {
        run_chunk(pass);
    }
    return true;
}

bool st_branches_run(struct st_branches *all, struct st_analysis *analysis, struct st_error *err)
{
    struct branch_pass pass = {
        .all = all, .analysis = analysis, .xlen = st_trace_facts(analysis->reader)->xlen};
    memset(pass.open_branches, 0xff, sizeof pass.open_branches);
    bool ok = st_analysis_require(analysis, true, false, err) && make_predictors(all, err) &&
              st_analysis_read(analysis, take_batch, &pass, err);
    if (ok) {
        run_chunk(&pass);
    }
    st_vec_free(&pass.branches_by_block);
    st_dict_free(&pass.branches_by_step);
    st_vec_free(&pass.transfers);
    return ok;
}

void st_branches_free(struct st_branches *all)
{
    ST_VEC_EACH (predictor, &all->predictors) {
        if (predictor->state) {
            predictor->type->free(predictor->state);
        }
        st_vec_free(&predictor->misses_by_branch);
    }
    st_vec_free(&all->predictors);
    st_vec_free(&all->branches);
}
