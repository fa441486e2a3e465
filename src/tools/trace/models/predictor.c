#include "tools/trace/models/predictor.h"

#include "base/must.h"
#include "tools/trace/models/sets.h"

#define MOST_ENTRIES (16 * ST_MIB)

/*
 * A pc as an index. Bit 1 is set only in compressed code, so it is folded in at the top, where it
 * leaves no half of a table unused in other code.
 */
ST_INLINE uint64_t pc_index(uint64_t pc, uint64_t entries)
{
    return (pc >> 2 ^ (pc & 2 ? entries / 2 : 0)) & (entries - 1);
}

/* Moves a counter of the range [lowest, highest] towards the outcome. It guesses taken from 0. */
ST_INLINE void train_counter(int8_t *counter, bool is_taken, int lowest, int highest)
{
    *counter =
        (int8_t)(*counter + (is_taken & (*counter < highest)) - (!is_taken & (*counter > lowest)));
}

ST_INLINE enum st_guess guess_of(bool is_right)
{
    return is_right ? ST_RIGHT : ST_WRONG;
}

enum {
    BACKWARD_TAKEN,
    ALWAYS_TAKEN,
    NEVER_TAKEN,
};

/* For the static predictors, and those made of two-bit counters, which start as weakly taken. */
struct counter_tables {
    uint64_t entries; /* or the static rule */
    uint64_t history_mask;
    uint64_t history;
    int8_t *counters;
    uint32_t histories[];
};

static struct counter_tables *make_tables(uint64_t entries, uint64_t history_bits,
                                          uint64_t counters, uint64_t histories)
{
    struct counter_tables *tables =
        st_xcalloc(1, sizeof *tables + histories * sizeof *tables->histories + counters);
    tables->entries = entries;
    tables->history_mask = (1ULL << history_bits) - 1;
    tables->counters = (int8_t *)(tables->histories + histories);
    return tables;
}

static enum st_guess consult(int8_t *counter, bool is_taken)
{
    bool guess = *counter >= 0;
    train_counter(counter, is_taken, -2, 1);
    return guess_of(guess == is_taken);
}

static void *make_static(const uint64_t *setting)
{
    return make_tables(setting[0], 0, 0, 0);
}

static enum st_guess guess_static(void *state, const struct st_transfer *branch)
{
    uint64_t rule = ((struct counter_tables *)state)->entries;
    bool guess = rule == BACKWARD_TAKEN ? branch->target <= branch->pc : rule == ALWAYS_TAKEN;
    return guess_of(guess == branch->is_taken);
}

static uint64_t static_bits(const uint64_t *setting)
{
    (void)setting;
    return 0;
}

static enum st_guess guess_bimodal(void *state, const struct st_transfer *branch)
{
    struct counter_tables *tables = state;
    return consult(&tables->counters[pc_index(branch->pc, tables->entries)], branch->is_taken);
}

/* Yeh and Patt's PAg: a history for each branch, which picks one of the shared counters. */
static void *make_local(const uint64_t *setting)
{
    return make_tables(setting[0], setting[1], 1ULL << setting[1], setting[0]);
}

static enum st_guess guess_local(void *state, const struct st_transfer *branch)
{
    struct counter_tables *tables = state;
    uint32_t *history = &tables->histories[pc_index(branch->pc, tables->entries)];
    enum st_guess verdict = consult(&tables->counters[*history], branch->is_taken);
    *history = (uint32_t)((*history << 1 | branch->is_taken) & tables->history_mask);
    return verdict;
}

static uint64_t local_bits(const uint64_t *setting)
{
    return setting[0] * setting[1] + (2ULL << setting[1]);
}

/* History beyond the index's width has no effect. With none, this is the bimodal predictor. */
static void *make_gshare(const uint64_t *setting)
{
    return make_tables(setting[0], setting[1], setting[0], 0);
}

static enum st_guess guess_gshare(void *state, const struct st_transfer *branch)
{
    struct counter_tables *tables = state;
    uint64_t index =
        (pc_index(branch->pc, tables->entries) ^ tables->history) & (tables->entries - 1);
    tables->history = (tables->history << 1 | branch->is_taken) & tables->history_mask;
    return consult(&tables->counters[index], branch->is_taken);
}

static uint64_t gshare_bits(const uint64_t *setting)
{
    return 2 * setting[0] + st_min(setting[1], st_bit_width(setting[0]) - 1);
}

/*
 * TAGE (Seznec and Michaud, 2006): a bimodal table, and tagged tables whose histories double in
 * length. The longest match answers. It has no random choice, so that a twin can equal it.
 */
#define MOST_TABLES 8
#define SHORTEST_HISTORY 4U
#define HISTORY_ROOM 1024
#define TAG_BITS 10
#define BASE_FACTOR 4         /* the bimodal table has this many times the entries */
#define AGEING_PERIOD 0x40000 /* branches between two halvings of all usefulness */
#define NONE (-1)

struct tage_entry {
    uint16_t tag; /* one more than it, so that 0 is vacant */
    int8_t counter;
    int8_t usefulness;
};

/* A history cut into pieces of one width, which are XORed. The newest outcome is bit 0. */
struct fold {
    uint32_t value;
    uint32_t width;
    uint32_t oldest_at;
};

struct tage {
    int table_count;
    uint32_t entries;
    uint64_t branches;
    int8_t trusts_alternate; /* over an entry that is new */
    struct fold folds[MOST_TABLES][3];
    uint8_t history[HISTORY_ROOM];
    int8_t *base;
    struct tage_entry tables[];
};

static void *make_tage(const uint64_t *setting)
{
    size_t tables_size = setting[0] * setting[1] * sizeof(struct tage_entry);
    struct tage *tage = st_xcalloc(1, sizeof *tage + tables_size + BASE_FACTOR * setting[0]);
    tage->entries = (uint32_t)setting[0];
    tage->table_count = (int)setting[1];
    tage->base = (int8_t *)tage->tables + tables_size;

    uint32_t widths[] = {st_bit_width(setting[0]) - 1, TAG_BITS, TAG_BITS - 1};
    for (int table = 0; table < tage->table_count; table++) {
        for (size_t i = 0; i < ST_COUNT(widths); i++) {
            uint32_t length = SHORTEST_HISTORY << table;
            tage->folds[table][i] = (struct fold){0, widths[i], length % widths[i]};
        }
    }
    return tage;
}

static void remember(struct tage *tage, bool is_taken)
{
    for (int table = 0; table < tage->table_count; table++) {
        uint32_t oldest =
            tage->history[(tage->branches - (SHORTEST_HISTORY << table)) % HISTORY_ROOM];
        for (struct fold *fold = tage->folds[table]; fold < tage->folds[table] + 3; fold++) {
            uint32_t value = (fold->value << 1 | is_taken) ^ oldest << fold->oldest_at;
            fold->value = (value ^ value >> fold->width) & ((1U << fold->width) - 1);
        }
    }
    tage->history[tage->branches++ % HISTORY_ROOM] = is_taken;

    if (tage->branches % AGEING_PERIOD == 0) {
        for (size_t i = 0; i < (size_t)tage->table_count * tage->entries; i++) {
            tage->tables[i].usefulness = (int8_t)(tage->tables[i].usefulness / 2);
        }
    }
}

/* Takes the first entry of no use in a longer table, or wears them all down. */
static void allocate(const struct tage *tage, struct tage_entry **entries, const uint16_t *tags,
                     int first, bool is_taken)
{
    for (int table = first; table < tage->table_count; table++) {
        if (entries[table]->usefulness == 0) {
            *entries[table] = (struct tage_entry){tags[table], is_taken ? 0 : -1, 0};
            return;
        }
    }
    for (int table = first; table < tage->table_count; table++) {
        entries[table]->usefulness--;
    }
}

static enum st_guess guess_tage(void *state, const struct st_transfer *branch)
{
    struct tage *tage = state;
    struct tage_entry *entries[MOST_TABLES];
    uint16_t tags[MOST_TABLES];
    int provider = NONE;
    int8_t *counter = &tage->base[pc_index(branch->pc, BASE_FACTOR * (uint64_t)tage->entries)];
    bool alternate = false;
    for (int table = 0; table < tage->table_count; table++) {
        const struct fold *folds = tage->folds[table];
        uint64_t index = pc_index(branch->pc, tage->entries) ^ folds[0].value;
        uint64_t tag = branch->pc >> 1 ^ folds[1].value ^ folds[2].value << 1;
        entries[table] = &tage->tables[(size_t)table * tage->entries + index];
        tags[table] = (uint16_t)(tag % (1U << TAG_BITS) + 1);
        if (entries[table]->tag == tags[table]) {
            alternate = *counter >= 0;
            counter = &entries[table]->counter;
            provider = table;
        }
    }

    bool own = *counter >= 0;
    bool answer = own;
    if (provider != NONE && own != alternate) {
        struct tage_entry *entry = entries[provider];
        if (entry->usefulness == 0 && (*counter == 0 || *counter == -1)) {
            answer = tage->trusts_alternate >= 0 ? alternate : own;
            train_counter(&tage->trusts_alternate, alternate == branch->is_taken, -8, 7);
        }
        train_counter(&entry->usefulness, own == branch->is_taken, 0, 3);
    }
    if (own != branch->is_taken && answer != branch->is_taken) {
        allocate(tage, entries, tags, provider + 1, branch->is_taken);
    }
    train_counter(counter, branch->is_taken, provider == NONE ? -2 : -4, provider == NONE ? 1 : 3);
    remember(tage, branch->is_taken);
    return guess_of(answer == branch->is_taken);
}

static uint64_t tage_bits(const uint64_t *setting)
{
    uint64_t entry_bits = TAG_BITS + 3 + 2;
    return setting[0] * (setting[1] * entry_bits + 2 * BASE_FACTOR) +
           (SHORTEST_HISTORY << (setting[1] - 1));
}

/* The branch target buffer. */
struct target_buffer {
    struct st_sets sets;
    uint64_t targets[]; /* by slot */
};

static void release_buffer(void *state)
{
    st_sets_free(&((struct target_buffer *)state)->sets);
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
    uint64_t key = (transfer->pc >> 1) * set_count + pc_index(transfer->pc, set_count);
    uint32_t slot = st_sets_find(&buffer->sets, key);
    bool is_right = slot != ST_NO_SLOT && buffer->targets[slot] == transfer->target;
    if (slot == ST_NO_SLOT) {
        struct st_set_slot evicted;
        slot = st_sets_insert(&buffer->sets, key, 0, &evicted);
    }
    st_sets_touch(&buffer->sets, slot, 0);
    buffer->targets[slot] = transfer->target;
    return guess_of(is_right);
}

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
        verdict = guess_of(stack->addresses[stack->top] == transfer->target);
        stack->top = (stack->top ? stack->top : stack->size) - 1;
    }
    if (transfer->pushes) {
        stack->top = stack->top + 1 == stack->size ? 0 : stack->top + 1;
        stack->addresses[stack->top] = transfer->pc + transfer->pushes;
    }
    return verdict;
}

static const char *const rules[] = {"backward", "taken", "not-taken", NULL};

const struct st_predictor_type st_predictor_types[ST_PREDICTOR_TYPES] = {
    {
        .name = "static",
        .job = ST_GUESSES_DIRECTION,
        .fields = {{"rule", .words = rules}},
        .bits = static_bits,
        .make = make_static,
        .guess = guess_static,
    },
    {
        .name = "bimodal",
        .job = ST_GUESSES_DIRECTION,
        .fields = {{"number of counters", 4096, 1, MOST_ENTRIES, .is_power_of_two = true}},
        .bits = gshare_bits,
        .make = make_gshare,
        .guess = guess_bimodal,
    },
    {
        .name = "local",
        .job = ST_GUESSES_DIRECTION,
        .fields = {{"number of histories", 1024, 1, MOST_ENTRIES, .is_power_of_two = true},
                   {"history length", 10, 1, 24}},
        .bits = local_bits,
        .make = make_local,
        .guess = guess_local,
    },
    {
        .name = "gshare",
        .job = ST_GUESSES_DIRECTION,
        .fields = {{"number of counters", 4096, 1, MOST_ENTRIES, .is_power_of_two = true},
                   {"history length", 12, 0, 24}},
        .bits = gshare_bits,
        .make = make_gshare,
        .guess = guess_gshare,
    },
    {
        .name = "tage",
        .job = ST_GUESSES_DIRECTION,
        .fields = {{"number of entries", 256, 2, ST_MIB, .is_power_of_two = true},
                   {"number of tables", 5, 1, MOST_TABLES}},
        .bits = tage_bits,
        .make = make_tage,
        .guess = guess_tage,
    },
    {
        .name = "btb",
        .job = ST_GUESSES_TARGET,
        .fields = {{"number of entries", 512, 1, ST_MIB, .is_power_of_two = true},
                   {"number of ways", 4, 1, ST_MIB, .is_power_of_two = true}},
        .make = make_buffer,
        .release = release_buffer,
        .guess = guess_target,
    },
    {
        .name = "ras",
        .job = ST_GUESSES_RETURN,
        .fields = {{"number of entries", 16, 1, ST_MIB}},
        .make = make_stack,
        .guess = guess_return,
    },
};
