/*
 * Scanning memory for the tasks that no variable leads to, as in optimized code or behind a raw
 * pointer. Memory is full of stale copies, so each hit is checked before it counts.
 */
#include "base/parallel.h"
#include "base/sort.h"
#include "rust/names.h"
#include "rust/runtimes/embassy.h"
#include "rust/runtimes/untyped.h"
#include "tools/async/snapshot/state.h"

#define CHUNK (256 * ST_KIB)
#define PAGE 4096
#define DISPUTED 2 /* in place of the identity of a type, which is odd */

enum {
    NO_HIT = 1,
    HIT
};

struct heap_scan {
    st_address_ranges chunks;
    atomic_size_t next_chunk;
    struct st_address_range modules; /* it covers them all */
    unsigned word_size;
    bool seeks_boxes;

    pthread_mutex_t lock; /* guards the rest */
    struct st_value_reader reader;
    st_u64s *scan_hits;
    struct st_map known_words;
};

static bool is_future_vtable(const struct st_rust_target *target, uint64_t word)
{
    const struct st_rust_module *module = st_module_holding(target, word);
    st_die_ref ref = module ? st_map_get(&module->index->vtables, word - module->bias) : ST_NO_DIE;
    struct st_die die;
    return ref && st_rust_die(module->index, ref, &die) &&
           st_slice_ends(st_die_name(&die), ST_FUTURE_VTABLE_SUFFIX);
}

static void consider(struct heap_scan *scan, uint64_t runtime_addr, uint64_t word)
{
    uint64_t known = st_map_get(&scan->known_words, word);
    if (!known && st_module_holding(&scan->reader.target, word)) {
        bool is_hit = (scan->seeks_boxes && is_future_vtable(&scan->reader.target, word)) ||
                      st_task_layout_of(&scan->reader, word) ||
                      st_is_untyped_vtable(&scan->reader, word);
        known = is_hit ? HIT : NO_HIT;
        st_must(st_map_put(&scan->known_words, word, known));
    }
    if (known == HIT) {
        st_vec_add(scan->scan_hits, runtime_addr);
    }
}

static bool scan_chunk(struct heap_scan *scan, uint64_t start, size_t size, uint8_t *bytes)
{
    if (st_memory_read(&scan->reader.target.memory, start, bytes, size)) {
        return false;
    }
    const uint64_t low = scan->modules.start;
    const uint64_t span = scan->modules.end - low;
    const unsigned step = scan->word_size;
    const uint64_t mask = UINT64_MAX >> (64 - 8 * step);
    ST_AUTO_FREE st_u32s offsets = {0};
    for (size_t at = 0; at + step <= size; at += step) {
        if (ST_UNLIKELY((st_load64(bytes + at, false) & mask) - low < span)) {
            st_vec_add(&offsets, (uint32_t)at);
        }
    }

    pthread_mutex_lock(&scan->lock);
    ST_VEC_EACH (at, &offsets) {
        consider(scan, start + *at, st_load64(bytes + *at, false) & mask);
    }
    pthread_mutex_unlock(&scan->lock);
    return true;
}

static void scan_chunks(void *context)
{
    struct heap_scan *scan = context;
    ST_AUTO_FREE uint8_t *bytes = st_xnew_array(uint8_t, CHUNK + ST_SLACK);
    for (size_t i; (i = scan->next_chunk++) < scan->chunks.count;) {
        uint64_t start = scan->chunks.items[i].start;
        uint64_t size = scan->chunks.items[i].end - start;
        bool is_read = scan_chunk(scan, start, size, bytes);
        for (uint64_t part = 0; !is_read && size > PAGE && part < size; part += PAGE) {
            scan_chunk(scan, start + part, st_min(size - part, PAGE), bytes);
        }
    }
}

static void add_range(struct heap_scan *scan, struct st_address_range range)
{
    for (uint64_t at = st_align_up(range.start, scan->word_size), size; at < range.end;
         at += size) {
        size = st_min(range.end - at, CHUNK);
        st_vec_add(&scan->chunks, (struct st_address_range){at, at + size});
    }
}

static void add_statics(struct heap_scan *scan, const struct st_memory *memory,
                        const struct st_rust_module *module)
{
    ST_AUTO_FREE st_address_ranges pools = {0};
    if (st_embassy_list_pools(memory, module, &pools)) {
        ST_VEC_EACH (pool, &pools) {
            add_range(scan, *pool);
        }
        return;
    }

    const struct st_elf *elf = module->index->module->elf;
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        uint64_t start = segment->elf_addr + module->bias;
        if (segment->type == PT_LOAD && (segment->flags & PF_W)) {
            add_range(scan, (struct st_address_range){start, start + segment->memory_size});
        }
    }
}

void st_async_search(const struct st_snapshot_input *input, st_u64s *scan_hits)
{
    struct heap_scan scan = {
        .scan_hits = scan_hits, .modules = {UINT64_MAX}, .lock = PTHREAD_MUTEX_INITIALIZER};
    scan.seeks_boxes = input->range_count > 0 && input->rust.libc_data.end > 0;
    bool may_find = scan.seeks_boxes || st_may_have_tasks(&input->rust);
    for (size_t i = 0; i < input->rust.module_count; i++) {
        const struct st_rust_module *module = &input->rust.modules[i];
        scan.modules.start = st_min(scan.modules.start, module->index->extent.start + module->bias);
        scan.modules.end = st_max(scan.modules.end, module->index->extent.end + module->bias);
        scan.word_size = module->index->word_size;
        may_find |= st_has_untyped_tasks(module->index);
    }
    if (input->rust.module_count == 0 || !may_find) {
        return;
    }

    for (size_t i = 0; i < input->range_count; i++) {
        add_range(&scan, input->ranges[i]);
    }
    for (size_t i = 0; input->range_count == 0 && i < input->rust.module_count; i++) {
        add_statics(&scan, &input->rust.memory, &input->rust.modules[i]);
    }
    st_value_reader_init(&scan.reader, input->rust);
    st_run_parallel(input->scan_jobs ?: 1, scan_chunks, &scan);
    if (input->scan_jobs > 1) {
        st_sort_unique(scan_hits);
    }
    st_value_reader_free(&scan.reader);
    st_map_free(&scan.known_words);
    st_vec_free(&scan.chunks);
}

const struct st_async_stack *st_stack_around(const struct st_snapshot *self, uint64_t addr)
{
    for (size_t i = 0; i < self->input->thread_count; i++) {
        if (addr >= self->stacks[i].bottom && addr < self->stacks[i].live.end) {
            return &self->stacks[i];
        }
    }
    return NULL;
}

static uint64_t word_at(struct st_snapshot *self, uint64_t runtime_addr)
{
    return st_cached_peek(&self->reader.memory, runtime_addr,
                          self->input->rust.modules[0].index->word_size);
}

void st_propose_scanned_tasks(struct st_snapshot *self, const st_u64s *scan_hits)
{
    for (size_t i = 0; i < scan_hits->count; i++) {
        uint64_t hit = scan_hits->items[i];
        const struct st_task_layout *layout = st_task_layout_of(&self->reader, word_at(self, hit));
        if (layout && i + ST_TURNS_AHEAD < scan_hits->count) {
            st_prefetch_task(self, scan_hits->items[i + ST_TURNS_AHEAD] - layout->type_word.offset,
                             layout->size);
        }
        if (layout && !st_stack_around(self, hit)) {
            st_propose_task(self, hit - layout->type_word.offset, true);
        }
    }
}

static bool is_live(struct st_snapshot *self, uint64_t runtime_addr)
{
    const struct st_async_stack *stack = st_stack_around(self, runtime_addr);
    return stack ? runtime_addr >= stack->live.start
                 : st_malloc_around(&self->reader.malloc, runtime_addr) != ST_CHUNK_FREE;
}

/* The box whose vtable pointer is at `hit`, if malloc vouches for it. */
static bool read_box(struct st_snapshot *self, uint64_t hit, struct st_rust_value *future)
{
    uint64_t vtable = word_at(self, hit);
    future->addr = word_at(self, hit - sizeof(uint64_t));
    future->type = is_future_vtable(&self->reader.target, vtable)
                       ? st_vtable_type(&self->reader, vtable)
                       : NULL;
    return future->type && future->type->size > 0 &&
           st_malloc_state(&self->reader.malloc, future->addr, future->type->size) ==
               ST_CHUNK_IN_USE &&
           is_live(self, hit);
}

/* Where a stale box points at memory that another future has by now, neither counts. */
void st_propose_scanned_boxes(struct st_snapshot *self, const st_u64s *scan_hits)
{
    ST_CLEANUP(st_map_free) struct st_map owners = {0};
    size_t first = self->candidates.count;
    ST_VEC_EACH (hit, scan_hits) {
        struct st_root_candidate box = {.value.how = ST_VIA_AWAIT,
                                        .thread = ST_NONE,
                                        .holder = ST_NONE,
                                        .proof = ST_PROOF_STARTED,
                                        .is_guess = true};
        if (read_box(self, *hit, &box.value)) {
            uint64_t known = st_map_get(&owners, box.value.addr);
            uint64_t identity = st_rust_identity(box.value.type);
            box.order = box.value.addr;
            if (!known) {
                st_vec_add(&self->candidates, box);
            }
            st_must(st_map_put(&owners, box.value.addr,
                               known && known != identity ? DISPUTED : identity));
        }
    }
    ST_VEC_EACH (node, &self->nodes) {
        if (node->value.type && st_map_get(&owners, node->value.addr)) {
            st_map_put(&owners, node->value.addr, DISPUTED);
        }
    }

    size_t kept = first;
    for (size_t i = first; i < self->candidates.count; i++) {
        if (st_map_get(&owners, self->candidates.items[i].value.addr) != DISPUTED) {
            self->candidates.items[kept++] = self->candidates.items[i];
        }
    }
    self->candidates.count = kept;
}
