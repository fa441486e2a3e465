/*
 * TAGE (Seznec and Michaud, 2006): a bimodal table, and tagged tables whose histories double in
 * length. The longest match answers. It has no random choice, so that a twin can equal it.
 */
#include "base/must.h"
#include "tools/trace/models/predictor.h"
#include "tools/trace/models/sweep.h"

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

static void *make(const uint64_t *setting)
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

static enum st_guess guess(void *state, const struct st_transfer *branch)
{
    struct tage *tage = state;
    struct tage_entry *entries[MOST_TABLES];
    uint16_t tags[MOST_TABLES];
    int provider = NONE;
    int8_t *counter = &tage->base[st_pc_index(branch->pc, BASE_FACTOR * (uint64_t)tage->entries)];
    bool alternate = false;
    for (int table = 0; table < tage->table_count; table++) {
        const struct fold *folds = tage->folds[table];
        uint64_t index = st_pc_index(branch->pc, tage->entries) ^ folds[0].value;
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
            st_counter_learn(&tage->trusts_alternate, alternate == branch->is_taken, -8, 7);
        }
        st_counter_learn(&entry->usefulness, own == branch->is_taken, 0, 3);
    }
    if (own != branch->is_taken && answer != branch->is_taken) {
        allocate(tage, entries, tags, provider + 1, branch->is_taken);
    }
    st_counter_learn(counter, branch->is_taken, provider == NONE ? -2 : -4,
                     provider == NONE ? 1 : 3);
    remember(tage, branch->is_taken);
    return st_guess_of(answer == branch->is_taken);
}

static uint64_t bits(const uint64_t *setting)
{
    uint64_t entry_bits = TAG_BITS + 3 + 2;
    return setting[0] * (setting[1] * entry_bits + 2 * BASE_FACTOR) +
           (SHORTEST_HISTORY << (setting[1] - 1));
}

static const struct st_sweep_field fields[] = {
    {"number of entries", 256, 2, ST_MIB, .is_power_of_two = true},
    {"number of tables", 5, 1, MOST_TABLES},
};

const struct st_predictor_type st_predictor_tage = {
    .name = "tage",
    .job = ST_GUESSES_DIRECTION,
    .fields = fields,
    .field_count = ST_COUNT(fields),
    .bits = bits,
    .make = make,
    .free = free,
    .guess = guess,
};
