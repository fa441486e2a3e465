#include "tools/async/guest/hart_words.h"

#include "base/must.h"

#define STACK_BYTES (2 * ST_KIB)
#define MOST_PER_CPU (8 * ST_KIB)

/* Per-CPU variables are linked at 0, and a register has the address of each hart's copy. */
static uint64_t per_cpu_size(const struct st_guest *guest)
{
    ST_VEC_EACH (image, &guest->kernel.images) {
        const struct st_elf *elf = image->program->traced->module->elf;
        for (size_t i = 0; i < elf->section_count; i++) {
            const struct st_elf_section *section = &elf->sections[i];
            if (section->elf_addr == 0 && section->size && (section->flags & SHF_ALLOC) &&
                (section->flags & SHF_WRITE)) {
                return st_min(section->size, MOST_PER_CPU);
            }
        }
    }
    return 0;
}

static void add_area(struct st_guest *guest, uint64_t runtime_addr, uint64_t size, bool is_kept,
                     st_hart_words *words)
{
    struct st_memory memory = st_view_memory(&guest->kernel.view);
    unsigned word_size = guest->memory.arch->word_size;
    for (uint64_t offset = 0; offset < size; offset += word_size) {
        struct st_hart_word word = {.is_kept = is_kept};
        st_memory_sized_word(&memory, runtime_addr + offset, word_size, &word.value);
        if (word.value) {
            st_vec_add(words, word);
        }
    }
}

void st_list_hart_words(struct st_guest *guest, const struct st_hart *hart, st_hart_words *words)
{
    const struct st_system_arch *system = guest->memory.system;
    const uint64_t *values = hart->thread.registers.values;
    uint64_t size = per_cpu_size(guest);
    add_area(guest, values[system->global_pointer], size, true, words);
    add_area(guest, values[system->thread_pointer], size, true, words);

    for (size_t i = 0; i < ST_REGISTER_COUNT; i++) {
        if (values[i]) {
            st_vec_add(words, (struct st_hart_word){values[i]});
        }
    }
    add_area(guest, values[guest->memory.arch->sp], STACK_BYTES, false, words);
}
