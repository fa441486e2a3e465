#include "module/build_check.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "arch/arch.h"
#include "formats/elf/code.h"
#include "formats/elf/notes.h"

#define SMALLEST_PAGE (4 * ST_KIB)
#define LARGEST_PAGE (64 * ST_KIB)
#define PAGE_STEP 4 /* pages have 4, 16 or 64 KiB */
#define FEWEST_CONFIRMING_CALLS 2
#define FEWEST_PROVING_BYTES 32

static void begin(struct st_build_check *check, const char *path, const struct st_elf *elf,
                  const struct st_build_id *id)
{
    memset(check, 0, offsetof(struct st_build_check, why));
    check->path = path;
    check->elf = elf;
    check->id = id;
}

void st_build_check_begin(struct st_build_check *check, const struct st_module *module)
{
    begin(check, module->path, module->elf, &module->build_id);
}

void st_build_check_begin_elf(struct st_build_check *check, const struct st_elf *elf)
{
    begin(check, elf->file->path, elf, &elf->build_id);
}

void st_check_refute(struct st_build_check *check, const char *format, ...)
{
    if (check->is_refuted) {
        return;
    }

    char evidence[ST_ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(evidence, sizeof evidence, format, arguments);
    va_end(arguments);
    st_error_set(&check->why, ESTALE, "%s is another build: %s", check->path, evidence);
    check->is_refuted = true;
}

void st_check_confirm(struct st_build_check *check)
{
    check->is_confirmed = true;
}

void st_check_build_id(struct st_build_check *check, const struct st_build_id *id)
{
    char ours[ST_BUILD_ID_TEXT_SIZE];
    char theirs[ST_BUILD_ID_TEXT_SIZE];
    if (id->size == 0) {
        return;
    }
    if (st_build_id_equal(id, check->id)) {
        check->is_proven = true;
        return;
    }
    st_check_refute(check, "it has build id %s, not %s",
                    check->id->size ? st_build_id_format(check->id, ours) : "none",
                    st_build_id_format(id, theirs));
}

void st_check_code(struct st_build_check *check, uint64_t elf_addr, const void *bytes, size_t size)
{
    const struct st_elf *elf = check->elf;
    const uint8_t *theirs = bytes;
    uint8_t breakpoint = elf ? elf->arch->breakpoint_byte : 0;
    size_t compared = 0;
    for (size_t at = 0; at < size && !check->is_refuted;) {
        uint8_t ours[256];
        size_t count = st_elf_read_code(elf, elf_addr + at, ours, st_min(size - at, sizeof ours));
        for (size_t i = 0; i < count; i++) {
            if (ours[i] != theirs[at + i] && !(breakpoint && theirs[at + i] == breakpoint)) {
                st_check_refute(check, "its code at 0x%" PRIx64 " is not the code that ran",
                                elf_addr + at + i);
            }
        }
        compared += count;
        at += st_max(count, (size_t)1);
    }
    check->is_proven |= compared >= FEWEST_PROVING_BYTES;
}

bool st_find_code_mapping(const struct st_elf *elf, uint64_t size, uint64_t *elf_addr)
{
    for (uint64_t page = SMALLEST_PAGE; elf && page <= LARGEST_PAGE; page *= PAGE_STEP) {
        for (size_t i = 0; i < elf->segment_count; i++) {
            const struct st_elf_segment *segment = &elf->segments[i];
            *elf_addr = segment->elf_addr & ~(page - 1);
            if (segment->type == PT_LOAD && (segment->flags & PF_X) &&
                st_align_up(segment->elf_addr + segment->memory_size, page) - *elf_addr == size) {
                return true;
            }
        }
    }
    return false;
}

bool st_check_code_mapping(struct st_build_check *check, uint64_t size)
{
    uint64_t elf_addr;
    bool fits = st_find_code_mapping(check->elf, size, &elf_addr);
    if (!fits && !check->is_proven) {
        st_check_refute(check, "it has no code that maps to 0x%" PRIx64 " bytes", size);
    }
    return fits;
}

void st_check_call(struct st_build_check *check)
{
    check->returns++;
}

void st_check_stray(struct st_build_check *check, uint64_t elf_addr, bool is_loose)
{
    check->returns++;
    check->strays++;
    if (!is_loose) {
        st_check_refute(check, "the return address 0x%" PRIx64 " follows no call in it", elf_addr);
    }
}

/*
 * Only the time of the last write counts. The inode's own times also move when the same bytes are
 * linked, moved or unpacked into a new container. A time in the future shows just a wrong clock.
 */
void st_check_age(struct st_build_check *check, struct timespec ran_by)
{
    if (check->elf && !st_file_is_in_memory(check->elf->file)) {
        struct timespec written = check->elf->file->opened_as.st_mtim;
        check->is_newer |= st_is_later(written, ran_by) && written.tv_sec <= time(NULL) + 1;
    }
}

enum st_fit st_build_verdict(struct st_build_check *check, struct st_error *why)
{
    if (2 * check->strays > check->returns) {
        st_check_refute(check, "its calls do not fit %u of %u return addresses", check->strays,
                        check->returns);
    }
    if (check->is_newer && !check->is_proven && !check->is_refuted) {
        st_error_set(&check->why, ESTALE,
                     "%s was written after the program ran; if it is the same build, name it with "
                     "--exe or --symbol-path",
                     check->path);
        check->is_refuted = true;
    }

    if (check->is_refuted) {
        *why = check->why;
        return ST_FIT_REFUTED;
    }
    bool has_calls = check->returns >= FEWEST_CONFIRMING_CALLS && check->strays == 0;
    return check->is_confirmed || check->is_proven || has_calls ? ST_FIT_CONFIRMED
                                                                : ST_FIT_POSSIBLE;
}
