#include "tools/trace/coverage/counts.h"

#include "arch/riscv/decode.h"
#include "base/must.h"

struct counted_block {
    uint64_t start;
    uint64_t end;
    uint64_t target; /* of its last instruction, if that is a branch */
    struct st_instruction_counts last;
};

struct block_counter {
    unsigned xlen;
    ST_VEC(struct counted_block) blocks;
    uint32_t
        previous[ST_MAX_HARTS]; /* the hart's last block plus 1, if it is not known where it led */
};

static void add_new_blocks(struct block_counter *counter, const struct st_code *code)
{
    while (counter->blocks.count < code->blocks.count) {
        uint32_t block = (uint32_t)counter->blocks.count;
        const struct st_step *last = st_block_last(code, block);
        struct st_rv_instruction instruction = st_rv_decode(last->bits, counter->xlen);
        st_vec_add(&counter->blocks,
                   (struct counted_block){
                       .start = st_block_first(code, block)->pc,
                       .end = last->pc + instruction.size,
                       .target = st_rv_target(&instruction, last->pc, counter->xlen),
                   });
    }
}

ST_INLINE void note_exit(struct counted_block *block, uint64_t pc)
{
    block->last.not_taken += pc == block->end;
    block->last.taken += pc == block->target;
}

static void count_batch(struct block_counter *counter, const struct st_batch *batch)
{
    add_new_blocks(counter, batch->code);
    if (!counter->blocks.items) {
        return;
    }

    struct counted_block *blocks = counter->blocks.items;
    uint32_t previous = counter->previous[batch->hart];
    for (size_t i = 0; i < batch->block_count; i++) {
        struct counted_block *block = &blocks[batch->blocks[i]];
        block->last.runs++;
        if (ST_LIKELY(previous)) {
            note_exit(&blocks[previous - 1], block->start);
        }
        previous = batch->blocks[i] + 1;
    }

    if (batch->trap && previous) {
        note_exit(&blocks[previous - 1], batch->trap->epc);
        previous = 0;
    }
    counter->previous[batch->hart] = previous;
}

static struct st_file_counts *find_file(const struct st_coverage_counts *counts,
                                        const struct st_trace_file *file)
{
    ST_VEC_EACH (each, &counts->files) {
        if (each->file == file) {
            return each;
        }
    }
    return NULL;
}

static void add_counts(struct st_coverage_counts *counts, const struct st_trace_file *file,
                       uint64_t pc, struct st_instruction_counts added)
{
    if (!find_file(counts, file)) {
        st_vec_add(&counts->files, (struct st_file_counts){file});
    }
    struct st_map *places = &find_file(counts, file)->places;
    if (!st_map_get(places, pc)) {
        st_vec_add(&counts->all, (struct st_instruction_counts){0});
        st_must(st_map_put(places, pc, counts->all.count));
    }

    struct st_instruction_counts *sum = &counts->all.items[st_map_get(places, pc) - 1];
    sum->runs += added.runs;
    sum->taken += added.taken;
    sum->not_taken += added.not_taken;
}

/* Whose code a block is can be told best at the end. */
static void assign_block(struct st_coverage_counts *counts, const struct st_trace_program *program,
                         const struct st_code *code, uint32_t block,
                         struct st_instruction_counts last)
{
    const struct st_step *end = st_block_last(code, block);
    struct st_instruction_counts inner = {.runs = last.runs, .not_taken = last.runs};
    for (const struct st_step *step = st_block_first(code, block); step <= end; step++) {
        struct st_code_owner owner =
            st_owner_at(program, st_owner_of_step(program, code, step), step->pc);
        if (owner.kind == ST_OWNER_SURE) {
            add_counts(counts, owner.file, step->pc, step == end ? last : inner);
        } else if (owner.kind == ST_OWNER_SHARED || owner.kind == ST_OWNER_UNSURE) {
            counts->unsure += last.runs;
        }
    }
}

bool st_count_instructions(struct st_coverage_counts *counts, struct st_trace_reader *reader,
                           const struct st_trace_program *program, struct st_error *err)
{
    const struct st_trace_facts *facts = st_trace_facts(reader);
    struct block_counter counter = {.xlen = facts->xlen};
    struct st_batch batch;
    enum st_trace_status status;
    while ((status = st_trace_next(reader, &batch, err)) == ST_TRACE_BATCH && !facts->has_gaps) {
        count_batch(&counter, &batch);
    }

    for (uint32_t block = 0; block < counter.blocks.count; block++) {
        if (counter.blocks.items[block].last.runs) {
            assign_block(counts, program, st_trace_code(reader), block,
                         counter.blocks.items[block].last);
        }
    }
    st_vec_free(&counter.blocks);
    return status != ST_TRACE_FAILED &&
           (!facts->has_gaps ||
            st_fail(err, "%s: it leaves instructions out, so it cannot tell what never ran",
                    facts->name));
}

void st_coverage_counts_free(struct st_coverage_counts *counts)
{
    ST_VEC_EACH (file, &counts->files) {
        st_map_free(&file->places);
    }
    st_vec_free(&counts->files);
    st_vec_free(&counts->all);
}

struct st_instruction_counts st_counts_at(const struct st_coverage_counts *counts,
                                          const struct st_trace_file *file, uint64_t pc)
{
    const struct st_file_counts *of_file = find_file(counts, file);
    uint64_t place = of_file ? st_map_get(&of_file->places, pc) : 0;
    return place ? counts->all.items[place - 1] : (struct st_instruction_counts){0};
}
