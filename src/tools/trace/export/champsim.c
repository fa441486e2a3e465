/*
 * ChampSim's trace: 64 bytes an instruction, with no header.
 *
 * ChampSim tells the kinds of branch apart by three x86 registers, so RISC-V's are moved above
 * them.
 */
#include "arch/riscv/decode.h"
#include "base/must.h"
#include "tools/trace/export/export.h"

enum {
    STACK_POINTER = 6,
    FLAGS = 25,
    INSTRUCTION_POINTER = 26,
    FIRST_REGISTER = 32, /* x1 is 33 and f0 is 64; 0 stands for none */
};

/* The numbers are little-endian. */
struct champsim_head {
    uint8_t ip[8];
    uint8_t is_branch;
    uint8_t is_taken;
    uint8_t written[2];
    uint8_t read[4];
};

struct champsim_record {
    struct champsim_head head;
    uint8_t stores[2][8];
    uint8_t loads[4][8];
};

_Static_assert(sizeof(struct champsim_record) == 64, "the size of ChampSim's input_instr");

struct champsim_writer {
    unsigned xlen;
    ST_VEC(struct champsim_head) heads; /* by step */
    struct st_buffer out;

    /* The last record stays in the buffer, until the next pc shows whether its branch was taken. */
    bool is_undecided;
    uint64_t untaken_pc;
};

static uint8_t renumber(unsigned reg)
{
    return reg ? (uint8_t)(FIRST_REGISTER + reg) : 0;
}

static struct champsim_head head_of_jump(const struct st_rv_instruction *jump)
{
    bool is_indirect = jump->flow != ST_RV_JUMP;
    uint8_t source = jump->rs1 ? renumber(jump->rs1) : FIRST_REGISTER;
    struct champsim_head head = {
        .is_branch = true, .is_taken = true, .written = {INSTRUCTION_POINTER}};
    if (st_rv_is_link(jump->rd)) {
        head.written[1] = head.read[0] = STACK_POINTER;
        head.read[1] = INSTRUCTION_POINTER;
        head.read[2] = is_indirect ? source : 0;
    } else if (is_indirect && st_rv_is_link(jump->rs1)) {
        head.written[1] = head.read[0] = STACK_POINTER;
        head.read[1] = source;
    } else {
        head.written[1] = renumber(jump->rd);
        head.read[0] = is_indirect ? source : 0;
    }
    return head;
}

static struct champsim_head head_of(const struct st_step *step, unsigned xlen)
{
    struct st_rv_instruction instruction = st_rv_decode(step->bits, xlen);
    uint8_t first = renumber(instruction.rs1);
    uint8_t second = renumber(instruction.rs2);
    struct champsim_head head = {
        .written = {renumber(instruction.rd)},
        .read = {first, second, renumber(instruction.rs3)},
    };
    if (instruction.flow == ST_RV_BRANCH) {
        head = (struct champsim_head){
            .is_branch = true,
            .written = {INSTRUCTION_POINTER},
            .read = {INSTRUCTION_POINTER, first, second, first || second ? 0 : FLAGS},
        };
    } else if (instruction.flow != ST_RV_NEXT && instruction.flow != ST_RV_TRAP) {
        head = head_of_jump(&instruction);
    }
    st_store64_le(head.ip, step->pc);
    return head;
}

/* After an interrupt that the log does not tell of, the branch counts as taken. */
static void decide(struct champsim_writer *writer, uint64_t pc)
{
    if (writer->is_undecided) {
        char *last =
            writer->out.bytes.items + writer->out.bytes.count - sizeof(struct champsim_record);
        last[offsetof(struct champsim_head, is_taken)] = (char)(pc != writer->untaken_pc);
        writer->is_undecided = false;
    }
}

/* Adds the accesses at `position`, and returns the index of the first that comes later. */
static size_t add_accesses(struct champsim_record *record, const struct st_batch *batch,
                           size_t next, uint32_t position)
{
    size_t loads = 0;
    size_t stores = 0;
    for (; next < batch->access_count && batch->accesses[next].position == position; next++) {
        const struct st_access *access = &batch->accesses[next];
        if (access->is_device) {
            continue;
        }
        if (access->op == ST_LOAD && loads < ST_COUNT(record->loads)) {
            st_store64_le(record->loads[loads++], access->address);
        } else if (access->op == ST_STORE && stores < ST_COUNT(record->stores)) {
            st_store64_le(record->stores[stores++], access->address);
        }
    }
    return next;
}

static bool put_batch(void *context, const struct st_batch *batch, const struct st_output *output,
                      struct st_error *err)
{
    struct champsim_writer *writer = context;
    while (writer->heads.count < batch->code->steps.count) {
        st_vec_add(&writer->heads,
                   head_of(&batch->code->steps.items[writer->heads.count], writer->xlen));
    }

    size_t next = 0;
    uint32_t position = 0;
    for (size_t i = 0; i < batch->block_count; i++) {
        struct st_block block = batch->code->blocks.items[batch->blocks[i]];
        decide(writer, batch->code->steps.items[block.first_step].pc);
        if (!st_spill_to(&writer->out, output, false, err)) {
            return false;
        }

        struct champsim_record *records =
            (void *)st_must(st_buffer_room(&writer->out, block.count * sizeof *records));
        for (uint32_t j = 0; j < block.count; j++) {
            records[j] = (struct champsim_record){writer->heads.items[block.first_step + j]};
            next = add_accesses(&records[j], batch, next, position++);
        }
        st_buffer_keep(&writer->out, (char *)(records + block.count));

        const struct st_step *last = st_block_last(batch->code, batch->blocks[i]);
        const struct champsim_head *head = &records[block.count - 1].head;
        writer->is_undecided = head->is_branch && !head->is_taken;
        writer->untaken_pc = last->pc + st_rv_size(last->bits);
    }
    if (batch->trap) {
        decide(writer, batch->trap->epc);
    }
    return true;
}

bool st_export_champsim(const struct st_call_walk *walk, const struct st_output *output,
                        struct st_error *err)
{
    struct champsim_writer writer = {.xlen = st_trace_facts(walk->reader)->xlen};
    bool ok = st_write_for_model(walk, put_batch, &writer, &writer.out, output, err);
    st_vec_free(&writer.heads);
    st_buffer_free(&writer.out);
    return ok;
}
