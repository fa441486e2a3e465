#include "tools/async/guest/process_table.h"

#include "base/must.h"

#define MOST_SEARCHED (2 * ST_MIB) /* of one section */
#define NEARBY 4                   /* words before and after that of the tables */
#define FRAME_WORDS 48

static uint64_t word_at(struct st_guest *guest, uint64_t runtime_addr)
{
    struct st_memory memory = st_view_memory(&guest->kernel.view);
    uint64_t word;
    st_memory_sized_word(&memory, runtime_addr, guest->memory.arch->word_size, &word);
    return word;
}

static void find_frame_near(struct st_guest *guest, uint64_t runtime_addr,
                            struct st_user_thread *thread)
{
    uint64_t word_size = guest->memory.arch->word_size;
    for (uint64_t distance = word_size; distance <= NEARBY * word_size; distance += word_size) {
        uint64_t neighbours[] = {runtime_addr + distance, runtime_addr - distance};
        for (size_t i = 0; i < ST_COUNT(neighbours); i++) {
            struct st_frame_area area = {word_at(guest, neighbours[i]), FRAME_WORDS * word_size};
            if (area.addr && st_read_trap_frame(guest, area, thread)) {
                return;
            }
        }
    }
}

/* A kernel's stacks are among its statics, and have stray copies of the tables' addresses. */
static void add_thread(st_user_threads *threads, const struct st_user_thread *added)
{
    ST_VEC_EACH (thread, threads) {
        if (thread->tables.root == added->tables.root &&
            (!thread->frame.addr || !added->frame.addr ||
             thread->frame.addr == added->frame.addr)) {
            *thread = thread->frame.addr ? *thread : *added;
            return;
        }
    }
    st_vec_add(threads, *added);
}

void st_search_process_table(struct st_guest *guest, struct st_process_search *search,
                             struct st_guest_image kernel, st_user_threads *threads)
{
    const struct st_elf *elf = kernel.program->traced->module->elf;
    unsigned word_size = guest->memory.arch->word_size;
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        bool is_data = (section->flags & SHF_ALLOC) && (section->flags & SHF_WRITE);
        uint64_t start = st_align_up(section->elf_addr + kernel.bias, word_size);
        uint64_t size = is_data ? st_min(section->size, MOST_SEARCHED) : 0;
        for (uint64_t at = start; at - start < size; at += word_size) {
            uint64_t word = word_at(guest, at);
            struct st_user_thread thread = {
                .tables = word ? st_tables_named_by(search, word) : (struct st_page_tables){0},
            };
            thread.space = thread.tables.levels ? st_guest_user_space(guest, thread.tables) : NULL;
            if (thread.space) {
                find_frame_near(guest, at, &thread);
                add_thread(threads, &thread);
            }
        }
    }
}
