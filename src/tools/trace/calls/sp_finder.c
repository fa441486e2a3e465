#include "tools/trace/calls/sp_finder.h"

#include "arch/riscv/decode.h"
#include "arch/riscv/encoding.h"

#define MOST_UNKNOWN 8
#define NO_PROBE UINT32_MAX

/* An access relative to sp, and how to get from its address to sp at the block's start or end. */
struct sp_probe {
    uint32_t offset; /* of its instruction in the block, or NO_PROBE */
    int32_t distance;
};

struct sp_effect {
    struct sp_probe start; /* before anything replaces sp */
    struct sp_probe end;   /* after the last such thing */
    int32_t change;        /* since then, or since the start */
    bool replaces;
};

struct unknown_sp {
    uint64_t write; /* counting those that were dropped */
    uint64_t change;
};

/* While sp is not known, `sp` counts from where it was replaced. */
struct hart_sp {
    uint64_t sp;
    bool is_known;
    uint32_t unknown_count;
    struct unknown_sp unknowns[MOST_UNKNOWN];
};

struct st_sp_finder {
    unsigned xlen;
    ST_VEC(struct sp_effect) effects; /* by block */
    struct hart_sp harts[ST_MAX_HARTS];
};

struct st_sp_finder *st_sp_finder_new(unsigned xlen)
{
    struct st_sp_finder *finder = st_xnew(struct st_sp_finder);
    finder->xlen = xlen;
    return finder;
}

void st_sp_finder_free(struct st_sp_finder *finder)
{
    if (finder) {
        st_vec_free(&finder->effects);
        free(finder);
    }
}

static struct sp_effect effect_of(const struct st_code *code, uint32_t block, unsigned xlen)
{
    const struct st_step *steps = st_block_first(code, block);
    struct sp_effect effect = {.start.offset = NO_PROBE, .end.offset = NO_PROBE};
    int64_t change = 0;
    int64_t probed = 0;
    for (uint32_t i = 0; i < code->blocks.items[block].count; i++) {
        struct st_rv_instruction instruction = st_rv_decode(steps[i].bits, xlen);
        if (instruction.access_size && instruction.rs1 == ST_RV_SP) {
            probed = change + instruction.immediate;
            effect.end.offset = i;
            effect.start = effect.replaces ? effect.start : (struct sp_probe){i, (int32_t)-probed};
        }
        if (instruction.rd == ST_RV_SP && instruction.rs1 == ST_RV_SP &&
            st_rv_minor(instruction.full) == ST_RV_MINOR_ADDI) {
            change += instruction.immediate;
        } else if (instruction.rd == ST_RV_SP || !instruction.name) {
            effect.replaces = true;
            effect.end.offset = NO_PROBE;
            change = 0;
        }
    }
    effect.change = (int32_t)change;
    effect.end.distance = (int32_t)(change - probed);
    return effect;
}

/* How far the reading of a batch has come. */
struct batch_scan {
    const struct st_batch *batch;
    size_t access_at;
    uint32_t position; /* of the block's first instruction */
};

static bool read_probe(struct batch_scan *scan, struct sp_probe probe, uint64_t *sp)
{
    if (probe.offset == NO_PROBE) {
        return false;
    }
    const struct st_batch *batch = scan->batch;
    uint32_t position = scan->position + probe.offset;
    while (scan->access_at < batch->access_count &&
           batch->accesses[scan->access_at].position < position) {
        scan->access_at++;
    }
    if (scan->access_at == batch->access_count ||
        batch->accesses[scan->access_at].position != position) {
        return false;
    }
    *sp = batch->accesses[scan->access_at].address + (uint64_t)probe.distance;
    return true;
}

static void learn(struct hart_sp *hart, uint64_t sp, struct st_batch_queue *out)
{
    for (uint32_t i = 0; i < hart->unknown_count; i++) {
        const struct unknown_sp *unknown = &hart->unknowns[i];
        if (unknown->write >= out->dropped_writes) {
            out->store.writes.items[unknown->write - out->dropped_writes].value =
                sp - hart->sp + unknown->change;
        }
    }
    hart->unknown_count = 0;
    hart->is_known = true;
    hart->sp = sp;
}

ST_INLINE void run_block(struct hart_sp *hart, const struct sp_effect *effect,
                         struct batch_scan *scan, uint32_t count, struct st_batch_queue *out)
{
    uint64_t sp;
    bool was_known = hart->is_known;
    if (!was_known && read_probe(scan, effect->start, &sp)) {
        learn(hart, sp, out);
    }
    hart->sp += (uint64_t)effect->change;
    if (effect->replaces) {
        hart->unknown_count = 0;
        hart->is_known = read_probe(scan, effect->end, &hart->sp);
    }

    if (effect->change || effect->replaces || hart->is_known != was_known) {
        if (!hart->is_known && hart->unknown_count < MOST_UNKNOWN) {
            hart->unknowns[hart->unknown_count++] =
                (struct unknown_sp){out->dropped_writes + out->store.writes.count, hart->sp};
        }
        out->store.writes.items[out->store.writes.count++] =
            (struct st_write){hart->is_known ? hart->sp : 0, scan->position + count - 1, ST_RV_SP};
    }
}

void st_sp_find(struct st_sp_finder *finder, const struct st_batch *batch,
                struct st_batch_queue *out)
{
    const struct st_code *code = batch->code;
    while (finder->effects.count < code->blocks.count) {
        uint32_t block = (uint32_t)finder->effects.count;
        st_vec_add(&finder->effects, effect_of(code, block, finder->xlen));
    }
    st_must(st_vec_reserve(&out->store.writes, batch->block_count));

    struct batch_scan scan = {.batch = batch};
    for (size_t i = 0; i < batch->block_count; i++) {
        uint32_t block = batch->blocks[i];
        uint32_t count = code->blocks.items[block].count;
        run_block(&finder->harts[batch->hart], &finder->effects.items[block], &scan, count, out);
        scan.position += count;
    }
}
