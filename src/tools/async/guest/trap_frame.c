#include "tools/async/guest/trap_frame.h"

#include "arch/riscv/decode.h"

#define SAVED 31 /* x1 to x31 */
#define NEARBY 8 /* words before and after them, where the pc may be */
#define MOST_WORDS 512
#define STACK_ALIGNMENT 16

struct search {
    const struct st_guest *guest;
    const struct st_guest_space *space;
    uint64_t words[MOST_WORDS];
    size_t count;
};

static const struct st_guest_program *program_at(const struct search *search, uint64_t runtime_addr)
{
    size_t index = st_guest_program_at(search->guest, search->space, runtime_addr);
    return index == ST_NO_PROGRAM || runtime_addr % 2 ? NULL : &search->guest->programs[index];
}

static bool is_stack(const struct search *search, uint64_t sp)
{
    struct st_rv_mapping mapping;
    return sp % STACK_ALIGNMENT == 0 && st_view_translate(&search->space->view, sp - 1, &mapping) &&
           (mapping.flags & ST_RV_PAGE_WRITE);
}

static bool is_system_call(const struct st_guest_program *program, uint64_t runtime_addr)
{
    static const struct st_slice ecall = {"\x73\0\0\0", 4};
    return st_slice_equal(st_guest_program_bytes(program, runtime_addr, ecall.length), ecall);
}

/* The word at or after a system call; or else, after an interrupt, the only one that is code. */
static bool find_pc(const struct search *search, size_t first, uint64_t *pc)
{
    size_t found = 0;
    for (size_t i = first - st_min(first, NEARBY);
         i < st_min(first + SAVED + NEARBY, search->count); i++) {
        uint64_t word = search->words[i];
        const struct st_guest_program *program =
            i - first < SAVED ? NULL : program_at(search, word);
        if (program) {
            *pc = word;
            found++;
        }
        if (program && (is_system_call(program, word) || is_system_call(program, word - 4))) {
            return true;
        }
    }
    return found == 1;
}

bool st_find_trap_frame(const struct st_guest *guest, const struct st_guest_space *space,
                        const struct st_view *kernel, uint64_t runtime_addr, size_t size,
                        struct st_registers *registers)
{
    unsigned word_size = guest->machine.xlen / 8;
    uint8_t bytes[MOST_WORDS * sizeof(uint64_t) + ST_SLACK];
    struct search search = {guest, space, .count = st_min(size / word_size, MOST_WORDS)};
    if (search.count <= SAVED ||
        st_view_read(kernel, runtime_addr, bytes, search.count * word_size) != ST_MEMORY_READ) {
        return false;
    }
    struct st_cursor in = st_cursor_over(bytes, search.count * word_size, false);
    for (size_t i = 0; i < search.count; i++) {
        search.words[i] = st_read_sized(&in, word_size);
    }

    for (size_t first = 0; first + SAVED <= search.count; first++) {
        const uint64_t *saved = &search.words[first];
        if (program_at(&search, saved[0]) && is_stack(&search, saved[ST_RV_SP - 1]) &&
            find_pc(&search, first, &registers->pc)) {
            for (unsigned number = 0; number <= SAVED; number++) {
                st_register_set(registers, number, number ? saved[number - 1] : 0);
            }
            return true;
        }
    }
    return false;
}
