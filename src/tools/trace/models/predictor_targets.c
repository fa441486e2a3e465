/* The branch target buffer and the return stack. */
#include "base/must.h"
#include "tools/trace/models/predictor.h"
#include "tools/trace/models/sets.h"
#include "tools/trace/models/sweep.h"

struct target_buffer {
    struct st_sets sets;
    uint64_t targets[]; /* by slot */
};

static void free_buffer(void *state)
{
    st_sets_free(&((struct target_buffer *)state)->sets);
    free(state);
}

static void *make_buffer(const uint64_t *setting)
{
    uint32_t ways = (uint32_t)st_min(setting[1], setting[0]);
    struct target_buffer *buffer = st_xcalloc(1, sizeof *buffer + setting[0] * sizeof(uint64_t));
    st_sets_init(&buffer->sets, (uint32_t)setting[0] / ways, ways, ST_LRU);
    return buffer;
}

static enum st_guess guess_target(void *state, const struct st_transfer *transfer)
{
    struct target_buffer *buffer = state;
    if (!transfer->is_taken || transfer->kind == ST_TRANSFER_RETURN) {
        return ST_NOT_ASKED;
    }

    uint32_t set_count = buffer->sets.set_count;
    uint64_t key = (transfer->pc >> 1) * set_count + st_pc_index(transfer->pc, set_count);
    uint32_t slot = st_sets_find(&buffer->sets, key);
    bool is_right = slot != ST_NO_SLOT && buffer->targets[slot] == transfer->target;
    if (slot == ST_NO_SLOT) {
        struct st_set_slot evicted;
        slot = st_sets_insert(&buffer->sets, key, 0, &evicted);
    }
    st_sets_touch(&buffer->sets, slot, 0);
    buffer->targets[slot] = transfer->target;
    return st_guess_of(is_right);
}

static const struct st_sweep_field buffer_fields[] = {
    {"number of entries", 512, 1, ST_MIB, .is_power_of_two = true},
    {"number of ways", 4, 1, ST_MIB, .is_power_of_two = true},
};

const struct st_predictor_type st_predictor_btb = {
    .name = "btb",
    .job = ST_GUESSES_TARGET,
    .fields = buffer_fields,
    .field_count = ST_COUNT(buffer_fields),
    .make = make_buffer,
    .free = free_buffer,
    .guess = guess_target,
};

/* A ring: a push onto a full one overwrites the oldest, and a pop gives whatever is there. */
struct return_stack {
    uint64_t size;
    uint64_t top;
    uint64_t addresses[];
};

static void *make_stack(const uint64_t *setting)
{
    struct return_stack *stack = st_xcalloc(1, sizeof *stack + setting[0] * sizeof(uint64_t));
    stack->size = setting[0];
    return stack;
}

static enum st_guess guess_return(void *state, const struct st_transfer *transfer)
{
    struct return_stack *stack = state;
    enum st_guess verdict = ST_NOT_ASKED;
    if (transfer->kind == ST_TRANSFER_RETURN) {
        verdict = st_guess_of(stack->addresses[stack->top] == transfer->target);
        stack->top = (stack->top ? stack->top : stack->size) - 1;
    }
    if (transfer->pushes) {
        stack->top = stack->top + 1 == stack->size ? 0 : stack->top + 1;
        stack->addresses[stack->top] = transfer->pc + transfer->pushes;
    }
    return verdict;
}

static const struct st_sweep_field stack_fields[] = {{"number of entries", 16, 1, ST_MIB}};

const struct st_predictor_type st_predictor_ras = {
    .name = "ras",
    .job = ST_GUESSES_RETURN,
    .fields = stack_fields,
    .field_count = ST_COUNT(stack_fields),
    .make = make_stack,
    .free = free,
    .guess = guess_return,
};
