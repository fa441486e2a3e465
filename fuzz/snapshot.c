/*
 * The walk of `async tree` over damaged memory.
 *
 * A walk reads little of a core. So the input picks one of the cores in hung/ by its first byte,
 * and then lists changes to the words that a walk of the undamaged core reads.
 */
#include <glob.h>

#include "base/map.h"
#include "target.h"
#include "tools/async/mapped.h"
#include "tools/async/output/view.h"

#define MOST_CORES 256
#define MOST_CHANGES 16
#define WORD sizeof(uint64_t)

struct hung {
    struct st_memory memory;
    struct st_async_mapped mapped;
    struct st_snapshot_input target;
    ST_VEC(struct st_async_thread) threads;
    st_u64s scan_hits;
    st_u64s words; /* their runtime addresses */
};

struct reading {
    struct hung *hung;
    struct st_map *seen; /* while the words are being listed */
    size_t change_count;
    struct {
        uint64_t runtime_addr;
        uint64_t value;
    } changes[MOST_CHANGES];
};

static enum st_memory_status read_changed(void *context, uint64_t runtime_addr, void *to,
                                          size_t size)
{
    struct reading *reading = context;
    enum st_memory_status status = st_memory_read(&reading->hung->memory, runtime_addr, to, size);
    uint64_t word = runtime_addr & -WORD;
    if (reading->seen && status == ST_MEMORY_READ && !st_map_get(reading->seen, word)) {
        st_map_put(reading->seen, word, 1);
        (void)st_vec_push(&reading->hung->words, word);
    }
    for (size_t i = 0; i < reading->change_count; i++) {
        uint64_t start = reading->changes[i].runtime_addr - runtime_addr;
        for (size_t byte = 0; start + WORD <= size + WORD && byte < WORD; byte++) {
            if (start + byte < size) {
                ((uint8_t *)to)[start + byte] = (uint8_t)(reading->changes[i].value >> byte * 8);
            }
        }
    }
    return status;
}

static void walk(struct reading *reading, size_t block_size, enum st_async_style style)
{
    struct st_async_tree tree;
    struct st_buffer out = {0};
    struct st_snapshot_input target = reading->hung->target;
    target.rust.memory = (struct st_memory){.read = read_changed, .context = reading};
    target.rust.block_size = block_size;
    st_async_tree_init(&tree);
    st_async_snapshot(&target, &tree);
    st_async_view_put(&(struct st_async_view){style}, &tree, &out);
    st_async_tree_free(&tree);
    st_buffer_free(&out);
}

static void open_hung(struct hung *hung, const char *path)
{
    static struct symtrail *symbolizer;
    struct st_error err;
    struct symtrail_options options = {sizeof options, SYMTRAIL_MAP_FILES, .jobs = 1};
    symbolizer = symbolizer ? symbolizer : symtrail_new(&options, NULL);
    struct st_target *core = st_target_open_core(symbolizer, path, NULL, &err);
    if (!core || !st_async_mapped_update(&hung->mapped, core, &err)) {
        fuzz_give_up(err.message);
    }

    ST_VEC_EACH (thread, &core->threads) {
        (void)st_vec_push(&hung->threads, (struct st_async_thread){"thread", thread->registers});
    }
    hung->memory = st_target_memory(core);
    hung->target = (struct st_snapshot_input){
        .rust.memory = hung->memory,
        .unwind = st_target_unwind_view(core),
        .threads = hung->threads.items,
        .thread_count = hung->threads.count,
        .wants_locals = true,
    };
    st_async_mapped_describe(&hung->mapped, &hung->target);
    st_async_search(&hung->target, &hung->scan_hits);
    hung->target.scan_hits = &hung->scan_hits;

    struct st_map seen = {0};
    walk(&(struct reading){hung, &seen}, 0, ST_ASYNC_JSON);
    st_map_free(&seen);
}

static struct hung *hung_at(size_t number)
{
    static struct hung all[MOST_CORES];
    static glob_t paths;
    if (!paths.gl_pathc && glob("hung/*", 0, NULL, &paths) != 0) {
        fuzz_give_up("there is no core in hung/");
    }
    number %= st_min(paths.gl_pathc, MOST_CORES);
    if (!all[number].memory.read) {
        open_hung(&all[number], paths.gl_pathv[number]);
    }
    return &all[number];
}

/* A word becomes a number plus one of these: itself, 0, another word, or that one's address. */
static uint64_t base_of(const struct hung *hung, uint64_t runtime_addr, unsigned source)
{
    uint64_t other = hung->words.items[source / 4 % hung->words.count];
    uint64_t value = source % 4 == 3 ? other : 0;
    if (source % 2 == 0) {
        st_memory_sized_word(&hung->memory, source % 4 ? other : runtime_addr, sizeof value,
                             &value);
    }
    return value;
}

void fuzz_snapshot(const struct fuzz_input *input)
{
    struct st_cursor in = st_cursor_over(input->bytes.text, input->bytes.length, false);
    struct hung *hung = hung_at(st_read_u8(&in));
    struct reading reading = {hung};
    for (; st_cursor_left(&in) && reading.change_count < MOST_CHANGES; reading.change_count++) {
        uint64_t word = hung->words.items[st_read_u16(&in) % hung->words.count];
        uint64_t base = base_of(hung, word, st_read_u16(&in));
        reading.changes[reading.change_count].runtime_addr = word;
        reading.changes[reading.change_count].value = base + (uint64_t)st_read_sleb(&in);
    }
    walk(&reading, input->choice % 4 ? 0 : 4 * ST_KIB, input->choice % (ST_ASYNC_HTML + 1));
}
