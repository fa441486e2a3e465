/* The state is a copy of the model. Each step notes the words in which the two have come to differ.
 */
#include "tools/trace/replay/history.h"

#include <inttypes.h>

#include "arch/riscv/registers.h"
#include "base/must.h"

#define WORD sizeof(uint64_t)

/* The journal's numbers for words. Those of memory come in pairs: the bits, and which are known. */
enum {
    UNKNOWN_WORD = ST_RV_REGISTERS,
    SKIPPED_WORD,
    PRIVILEGE_WORD,
    FIRST_CSR_WORD,
    FIRST_MEMORY_WORD = 128,
};

enum {
    PRIVILEGE_UNKNOWN = 4,
};

const char *const st_history_csrs[] = {
    "fcsr",  "mstatus", "medeleg",  "mideleg", "mie",    "mtvec", "mscratch", "mepc", "mcause",
    "mtval", "stvec",   "sscratch", "sepc",    "scause", "stval", "satp",     NULL,
};

static uint64_t *word_at(struct st_history *history, uint64_t word)
{
    if (word < FIRST_MEMORY_WORD) {
        return history->words.items[word];
    }

    uint64_t physical = (word - FIRST_MEMORY_WORD) / 2 * WORD;
    struct st_ram_page *page = history->recent_page;
    if (!page || physical - page->address >= ST_RV_PAGE) {
        page = history->recent_page = st_ram_page(&history->ram, physical);
    }
    return (uint64_t *)(void *)((word % 2 ? page->known : page->bytes) + physical % ST_RV_PAGE);
}

ST_INLINE void note_word(struct st_history *history, uint64_t word, uint64_t value)
{
    uint64_t flip = *word_at(history, word) ^ value;
    if (flip) {
        *word_at(history, word) = value;
        st_vec_add(&history->journal.open.changes, (struct st_journal_change){word, flip});
    }
}

static void note_bytes(struct st_history *history, const struct st_ram_page *page, size_t offset,
                       size_t size)
{
    size_t end = st_min(offset + size, ST_RV_PAGE);
    for (size_t at = offset - offset % WORD; at < end; at += WORD) {
        uint64_t word = FIRST_MEMORY_WORD + (page->address + at) / WORD * 2;
        uint64_t bits;
        uint64_t known;
        memcpy(&bits, page->bytes + at, WORD);
        memcpy(&known, page->known + at, WORD);
        note_word(history, word, bits);
        note_word(history, word + 1, known);
    }
}

static void note_access(struct st_history *history, const struct st_iss_access *access)
{
    size_t offset = access->address % ST_RV_PAGE;
    if (access->pages[0]) {
        note_bytes(history, access->pages[0], offset, access->size);
    }
    if (offset + access->size > ST_RV_PAGE && access->pages[1]) {
        note_bytes(history, access->pages[1], 0, offset + access->size - ST_RV_PAGE);
    }
}

/* The model learns code from the log as it runs. */
static void note_code(struct st_history *history)
{
    const struct st_diff_step *last = history->replay->last;
    const struct st_diff_step *next = history->replay->next;
    struct st_iss *iss = history->replay->iss;
    st_must(st_vec_extend(&history->seen_blocks, (size_t)last->block + 1));

    uint64_t physical;
    if (!history->seen_blocks.items[last->block] &&
        st_iss_peek_physical(iss, last->pc, &physical)) {
        note_bytes(history, st_ram_page(iss->ram, physical), physical % ST_RV_PAGE,
                   st_rv_size(last->bits));
        history->seen_blocks.items[last->block] = next && next->block != last->block;
    }
}

static void note_all_registers(struct st_history *history)
{
    const struct st_iss *iss = history->replay->iss;
    for (unsigned reg = 1; reg < ST_RV_REGISTERS; reg++) {
        note_word(history, reg, iss->registers[reg]);
    }
    for (size_t i = 0; i < history->csrs.count; i++) {
        const struct st_partial *csr = &iss->csrs[history->csrs.items[i]];
        note_word(history, FIRST_CSR_WORD + 2 * i, csr->value);
        note_word(history, FIRST_CSR_WORD + 2 * i + 1, csr->known);
    }
    note_word(history, PRIVILEGE_WORD,
              iss->privilege | (iss->is_privilege_unknown ? PRIVILEGE_UNKNOWN : 0U));
}

static void note_changes(struct st_history *history)
{
    const struct st_replayer *replay = history->replay;
    const struct st_iss *iss = replay->iss;
    uint64_t operands = 1ULL << replay->rd | 1ULL << replay->rs1;
    if (replay->is_plain && !((iss->unknown ^ history->state->unknown) & ~operands)) {
        note_word(history, replay->rd, iss->registers[replay->rd]);
        note_word(history, replay->rs1, iss->registers[replay->rs1]);
    } else {
        note_all_registers(history);
    }
    note_word(history, UNKNOWN_WORD, iss->unknown);

    if (!replay->is_plain || iss->events & (ST_DID_LOAD | ST_DID_STORE)) {
        note_access(history, &iss->access);
    }
    ST_VEC_EACH (page, &history->changed_pages) {
        note_bytes(history, *page, 0, ST_RV_PAGE);
    }
    history->changed_pages.count = 0;
}

static void flip(struct st_history *history, uint64_t position)
{
    const struct st_journal_change *changes;
    const struct st_journal_step *step = st_journal_at(&history->journal, position, &changes);
    for (uint32_t i = 0; i < step->change_count; i++) {
        *word_at(history, changes[i].word) ^= changes[i].flip;
    }
    history->state->pc ^= step->pc_flip;
}

/* Adds a step to the journal, and leaves the state as it was. */
static bool extend(struct st_history *history)
{
    struct st_replayer *replay = history->replay;
    if (!replay->next || history->journal.packed_size >= ST_JOURNAL_LIMIT ||
        replay->iss->ram->has_failed) {
        return false;
    }
    st_replay_step(replay);
    if (!replay->next) {
        return false;
    }

    struct st_journal_segment *open = &history->journal.open;
    size_t first = open->changes.count;
    note_changes(history);
    note_code(history);
    note_word(history, SKIPPED_WORD, replay->next->index - history->position - 1);
    for (size_t i = first; i < open->changes.count; i++) {
        *word_at(history, open->changes.items[i].word) ^= open->changes.items[i].flip;
    }

    struct st_replay_span stored = replay->host_buffer.size ? replay->host_buffer : replay->stored;
    struct st_replay_span span = stored.size ? stored : replay->loaded;
    st_journal_add(&history->journal, (struct st_journal_step){
                                          .pc_flip = history->state->pc ^ replay->next->pc,
                                          .address = span.address,
                                          .size = (uint32_t)st_min(span.size, UINT32_MAX),
                                          .loads = replay->loaded.size,
                                          .stores = stored.size,
                                      });
    return true;
}

const struct st_journal_step *st_history_peek(struct st_history *history, bool is_backwards)
{
    const struct st_journal_change *unused;
    bool has_step = is_backwards ? history->position > 0
                                 : history->position < history->journal.count || extend(history);
    return has_step ? st_journal_at(&history->journal, history->position - is_backwards, &unused)
                    : NULL;
}

static void set_privilege(struct st_history *history)
{
    history->state->privilege = (enum st_privilege)(history->privilege % PRIVILEGE_UNKNOWN);
    history->state->is_privilege_unknown = history->privilege & PRIVILEGE_UNKNOWN;
}

void st_history_move(struct st_history *history, bool is_backwards)
{
    flip(history, is_backwards ? --history->position : history->position++);
    set_privilege(history);
}

static void on_page_change(void *context, const struct st_ram_page *page)
{
    struct st_history *history = context;
    if (!history->changed_pages.count || *st_vec_last(&history->changed_pages) != page) {
        st_vec_add(&history->changed_pages, page);
    }
}

static bool list_page(void *context, uint64_t address)
{
    struct st_history *history = context;
    on_page_change(history, st_ram_page(history->replay->iss->ram, address));
    return false;
}

static void list_words(struct st_history *history)
{
    struct st_iss *state = history->state;
    for (unsigned reg = 0; reg < ST_RV_REGISTERS; reg++) {
        st_vec_add(&history->words, &state->registers[reg]);
    }
    st_vec_add(&history->words, &state->unknown);
    st_vec_add(&history->words, &history->skipped);
    st_vec_add(&history->words, &history->privilege);
    for (const char *const *name = st_history_csrs; *name; name++) {
        uint32_t csr = (uint32_t)st_rv_find_csr(st_slice_of(*name));
        st_vec_add(&history->csrs, csr);
        st_vec_add(&history->words, &state->csrs[csr].value);
        st_vec_add(&history->words, &state->csrs[csr].known);
    }
}

struct st_history *st_history_new(struct st_replayer *replay)
{
    struct st_history *history = st_xnew(struct st_history);
    history->replay = replay;
    history->state = st_must(st_iss_new(&replay->iss->isa, &history->ram));
    st_iss_start_following(history->state);
    list_words(history);

    /* The first state is no step's doing. */
    st_ram_forget_if(replay->iss->ram, list_page, history);
    note_changes(history);
    set_privilege(history);
    history->journal.open.changes.count = 0;
    history->state->pc = replay->next->pc;
    history->skipped = replay->next->index;

    replay->iss->ram->on_change = on_page_change;
    replay->iss->ram->context = history;
    return history;
}

void st_history_free(struct st_history *history)
{
    history->replay->iss->ram->on_change = NULL;
    st_iss_free(history->state);
    st_ram_free(&history->ram);
    st_vec_free(&history->words);
    st_vec_free(&history->csrs);
    st_vec_free(&history->changed_pages);
    st_vec_free(&history->seen_blocks);
    st_journal_free(&history->journal);
    free(history);
}

bool st_history_check(const struct st_history *history, struct st_error *err)
{
    return st_replay_check(history->replay, err) &&
           (history->journal.packed_size < ST_JOURNAL_LIMIT ||
            st_fail_as(err, ENOMEM,
                       "%s: the history has reached its limit of 4 GiB after %" PRIu64
                       " instructions",
                       history->replay->facts->name, history->journal.count));
}
