/* Targets whose input is a program or a file of symbols. */
#include "arch/effects.h"
#include "arch/instruction.h"
#include "arch/riscv/decode.h"
#include "arch/riscv/disassemble.h"
#include "locate/file_summary.h"
#include "print/result.h"
#include "symbolize/file_source.h"
#include "symbolize/index.h"
#include "symbolize/variables.h"
#include "target.h"
#include "unwind/unwind.h"

#define SAMPLES 192
#define MOST_FRAMES 16
#define STACK 0xff000000 /* it fits every word size */

struct opened {
    struct symtrail *symbolizer;
    unsigned choice;
    struct symtrail_source *source;
    struct st_module *module;
    uint64_t addresses[SAMPLES]; /* evenly spread: two in three over the code, and one over data */
    struct symtrail_result results[SAMPLES];
};

static uint64_t address_at(const struct st_layout *layout, size_t share)
{
    uint32_t offset = (uint32_t)(layout->size * share / SAMPLES);
    const struct st_region *region =
        layout->size ? st_layout_region_of_offset(layout, offset) : NULL;
    return region ? region->elf_addr + offset - region->offset : share;
}

static void look_up(struct opened *opened, uint32_t flags)
{
    /* Memory can only be out if a size that the file claims was believed. */
    if (symtrail_lookup(opened->source, opened->addresses, SAMPLES, flags, opened->results) ==
        -ENOMEM) {
        abort();
    }
    struct st_buffer out = {0};
    for (size_t i = 0; i < SAMPLES; i++) {
        st_buffer_clear(&out);
        st_put_result_json(&out, opened->addresses[i], &opened->results[i]);
    }
    st_buffer_free(&out);
}

static void with_module(const struct fuzz_input *input, void (*use)(struct opened *opened))
{
    /* Files that are read and not mapped lie on the heap, where ASan sees their ends. */
    struct symtrail_options options = {.size = sizeof options, .jobs = 1, .warn = fuzz_ignore};
    struct opened opened = {symtrail_new(&options, NULL), input->choice};
    struct st_error err;
    opened.source = st_file_source_open(opened.symbolizer, input->path, &err);
    opened.module = opened.source ? st_file_source_module(opened.source) : NULL;
    if (!opened.source) { /* a whole archive has no one module */
        opened.source = symtrail_open_file(opened.symbolizer, input->path, NULL);
    }
    for (size_t i = 0; opened.source && i < SAMPLES; i++) {
        enum st_space space = i % 3 ? ST_SPACE_CODE : ST_SPACE_DATA;
        opened.addresses[i] = opened.module ? address_at(st_module_layout(opened.module, space), i)
                                            : input->bytes.length * i / SAMPLES;
    }
    if (opened.source) {
        use(&opened);
    }
    symtrail_close(opened.source);
    symtrail_free(opened.symbolizer);
}

static void use_tables(struct opened *opened)
{
    uint64_t address;
    look_up(opened, 0);
    symtrail_find_symbol(opened->source, "main", &address, NULL);
    symtrail_lookup(opened->source, opened->addresses, 4, SYMTRAIL_FILE_OFFSETS, opened->results);
}

void fuzz_module(const struct fuzz_input *input)
{
    if (input->choice == 0) {
        fuzz_command("inspect", "--jobs=1", input->path, NULL);
        return;
    }

    struct st_error err;
    struct st_file *file = st_file_open(input->path, false, &err);
    if (file) {
        st_summarize_file(file, &(struct st_file_summary){0}, &err);
    }
    st_file_close(file);
    with_module(input, use_tables);
}

static void ignore_local(const struct st_local *local, void *context)
{
    (void)local, (void)context;
}

static void use_dwarf(struct opened *opened)
{
    if (!opened->module) {
        return;
    }
    look_up(opened, 0);
    struct st_variables variables;
    st_variables_init(&variables, opened->module);
    for (size_t i = 0; i < SAMPLES; i += 16) {
        struct st_datum datum;
        st_variables_describe(&variables, opened->addresses[i], &opened->results[i], &datum);
        st_variables_visit_locals(&variables, opened->addresses[i], ignore_local, NULL);
    }
    st_variables_free(&variables);

    struct st_buffer index = {0};
    struct st_error err;
    st_index_make(opened->module, true, &index, &err);
    st_buffer_free(&index);
}

void fuzz_dwarf(const struct fuzz_input *input)
{
    with_module(input, use_dwarf);
}

/* The input is a second file of these programs: a link to it lies where each one looks. */
void fuzz_split(const struct fuzz_input *input)
{
    static const char *const programs[] = {"dwo/bin", "dwp/bin", "dwz/bin"};
    with_module(&(struct fuzz_input){input->bytes, programs[input->choice % ST_COUNT(programs)]},
                use_dwarf);
}

static bool find_code(void *module, uint64_t runtime_addr, struct st_code_range *range)
{
    *range = (struct st_code_range){0, STACK, module, 0};
    return runtime_addr < STACK;
}

/* A stack whose words are by turns addresses in the code and in itself. The choice picks starts. */
static void walk_from_everywhere(struct opened *opened)
{
    const struct st_elf *elf = opened->module ? opened->module->elf : NULL;
    uint64_t stack[SAMPLES];
    struct st_unwind_target target = {
        .arch = elf              ? st_arch_of_elf(elf)
                : opened->module ? &st_arch_x86_64
                                 : NULL,
        .find_code = find_code,
        .context = opened->module,
    };
    if (!target.arch) {
        return;
    }

    size_t word = target.arch->word_size;
    uint8_t bytes[sizeof stack];
    target.memory = (struct st_memory){STACK, SAMPLES * word, bytes};
    for (size_t i = 0; i < SAMPLES; i++) {
        stack[i] = i % 3 ? opened->addresses[i] : STACK + word * (i + 6);
        memcpy(bytes + i * word, &(uint64_t){htole64(stack[i])}, word);
    }
    for (size_t i = 1 + 3 * (size_t)opened->choice; i < SAMPLES; i += (size_t)3 * FUZZ_CHOICES) {
        struct st_registers registers = {.pc = opened->addresses[i],
                                         .mode = i % 2 & target.arch->mode_bit};
        for (unsigned number = 0; number < ST_REGISTER_COUNT; number++) {
            st_register_set(&registers, number, stack[number]);
        }
        st_register_set(&registers, target.arch->sp, STACK + i / 4 * 8);

        struct st_walk walk;
        st_walk_start(&walk, &target, &registers);
        while (walk.frame_count < MOST_FRAMES && st_walk_next(&walk)) {
        }
    }
}

void fuzz_breakpad(const struct fuzz_input *input)
{
    fuzz_module(input);
    with_module(input, walk_from_everywhere);
}

void fuzz_frames(const struct fuzz_input *input)
{
    with_module(input, walk_from_everywhere);
}

static void use_offsets(struct opened *opened)
{
    look_up(opened, SYMTRAIL_FILE_OFFSETS);
}

void fuzz_archive(const struct fuzz_input *input)
{
    with_module(input, use_offsets);
    with_module(&(struct fuzz_input){input->bytes, "/proc/self/fd/0!libapp.so"}, use_tables);
}

void fuzz_instructions(const struct fuzz_input *input)
{
    const struct st_cursor all = st_cursor_over(input->bytes.text, input->bytes.length, false);
    struct st_instruction_history history = {0};
    for (struct st_cursor in = all;
         st_x86_64_instruction(&in, &history, &(struct st_instruction){0});) {
    }

    /* Arm's odd addresses are Thumb code. */
    const struct st_arch *arch = input->choice % 3 ? &st_arch_arm : &st_arch_i386;
    for (struct st_cursor in = all; st_cursor_left(&in);) {
        arch->decode(&in, input->choice % 3 / 2, &(struct st_effects){0});
    }

    struct st_buffer out = {0};
    unsigned xlen = input->choice % 2 ? 32 : 64;
    for (struct st_cursor in = all; st_cursor_left(&in);) {
        uint32_t bits = st_read_u32(&in);
        st_rv_decode(bits, xlen);
        st_rv_disassemble(&out, bits, 0, xlen, input->choice / 2 % 2);
    }
    st_buffer_free(&out);
}
