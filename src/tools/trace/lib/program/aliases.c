/*
 * Pages of a file that are also mapped at another address, as a kernel's trampoline is. Once paging
 * may be on, code that lies in no file is looked for at the same offset of every page of code.
 */
#include "tools/trace/lib/program/file.h"

#define MOST_SEARCHES 256
#define MOST_ALIASES 16

static bool has_sample(const struct st_trace_file *file, uint64_t page,
                       const struct st_stray_page *stray)
{
    for (size_t i = 0; i < ST_COUNT(stray->steps); i++) {
        uint32_t bits;
        if (!st_file_bits_at(file, page + stray->steps[i].pc % ST_TRACE_PAGE, &bits) ||
            bits != stray->steps[i].bits) {
            return false;
        }
    }
    return true;
}

/* Counts the pages of the file that have the code, and gives the last. */
static size_t find_pages(const struct st_trace_file *file, const struct st_stray_page *stray,
                         uint64_t *found)
{
    size_t count = 0;
    for (size_t i = 0; i < file->elf->segment_count; i++) {
        const struct st_elf_segment *segment = &file->elf->segments[i];
        uint64_t start = segment->elf_addr + file->bias;
        uint64_t size = st_min(segment->file_size, file->elf->file->size) + start % ST_TRACE_PAGE;
        for (uint64_t at = 0; segment->type == PT_LOAD && at < size; at += ST_TRACE_PAGE) {
            uint64_t page = start - start % ST_TRACE_PAGE + at;
            if (has_sample(file, page, stray)) {
                *found = page;
                count++;
            }
        }
    }
    return count;
}

static bool search(struct st_trace_program *program, const struct st_stray_page *stray)
{
    const struct st_trace_file *source = NULL;
    uint64_t source_page = 0;
    size_t count = 0;
    ST_VEC_EACH (each, &program->files) {
        const struct st_trace_file *file = *each;
        bool may_have = file->elf && !file->symbols.is_one_page && !file->validation.is_refused;
        size_t pages = may_have ? find_pages(file, stray, &source_page) : 0;
        source = pages ? file : source;
        count += pages;
    }
    if (count != 1) {
        return true;
    }
    program->alias_count++;
    return st_add_alias(program, source, source_page,
                        stray->steps->pc - stray->steps->pc % ST_TRACE_PAGE);
}

bool st_note_stray_code(struct st_trace_program *program, uint64_t pc, uint32_t bits)
{
    uint64_t number = st_map_get(&program->stray_numbers, pc / ST_TRACE_PAGE);
    if (program->alias_count == MOST_ALIASES ||
        (!number && program->strays.count == MOST_SEARCHES)) {
        return true;
    }
    if (!number) {
        number = program->strays.count + 1;
        if (!st_vec_extend(&program->strays, number) ||
            !st_map_put(&program->stray_numbers, pc / ST_TRACE_PAGE, number)) {
            return false;
        }
    }

    struct st_stray_page *stray = &program->strays.items[number - 1];
    if (stray->count == ST_COUNT(stray->steps)) {
        return true;
    }
    stray->steps[stray->count++] = (struct st_step){.pc = pc, .bits = bits};
    return stray->count < ST_COUNT(stray->steps) || search(program, stray);
}
