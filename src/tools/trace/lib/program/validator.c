#include "tools/trace/lib/program/validator.h"

#include <inttypes.h>

#include "arch/riscv/encoding.h"
#include "tools/trace/lib/program/file.h"

#define WAS_SEEN (1ULL << 32)
#define MOST_PATCHED 2          /* instructions that may differ in any function, as for a call */
#define MATCHING_PER_PATCHED 4  /* beyond those */
#define MOST_IMPOSSIBLE_STEPS 8 /* that patches explain */
#define PROVING_BYTES 32

static struct st_match_tally tally_of(const struct st_trace_file *file, uint64_t key)
{
    uint64_t packed = st_map_get(&file->validation.tallies, key);
    return (struct st_match_tally){(uint32_t)packed, (uint32_t)(packed >> 32)};
}

/* Code outside any function counts as one. */
static uint64_t tally_key(const struct st_trace_file *file, uint64_t pc)
{
    return (uintptr_t)st_trace_symbols_at(&file->symbols, true, pc);
}

static bool is_widespread(struct st_match_tally tally)
{
    return tally.differing > MOST_PATCHED &&
           (uint64_t)tally.differing * MATCHING_PER_PATCHED > tally.matching;
}

static bool is_foreign(struct st_match_tally tally)
{
    return (tally.differing > 1 && tally.differing > tally.matching) || is_widespread(tally);
}

bool st_file_is_foreign_at(const struct st_trace_file *file, uint64_t pc)
{
    return file->validation.contradictions && is_foreign(tally_of(file, tally_key(file, pc)));
}

static bool count(struct st_trace_file *file, uint64_t pc, bool differs)
{
    uint64_t key = tally_key(file, pc);
    return st_map_put(&file->validation.tallies, key,
                      st_map_get(&file->validation.tallies, key) + (differs ? 1ULL << 32 : 1));
}

static bool may_change_code(uint32_t bits)
{
    return st_rv_minor(bits) == ST_RV_MINOR_FENCE_I ||
           (st_rv_minor(bits) == ST_RV_MINOR_CSRRW && st_rv_sets_satp(bits));
}

static bool has_instruction(const struct st_trace_program *program, uint64_t pc, uint32_t bits)
{
    ST_VEC_EACH (file, &program->files) {
        uint32_t file_bits;
        if (!(*file)->validation.is_refused && st_file_bits_at(*file, pc, &file_bits) &&
            file_bits == bits) {
            return true;
        }
    }
    return false;
}

static bool contradict(struct st_trace_program *program, struct st_trace_file *file,
                       struct st_contradiction found, bool is_explained)
{
    struct st_file_validation *validation = &file->validation;
    bool has_rival = has_instruction(program, found.pc, found.bits);
    validation->has_rival |= has_rival;
    if (!is_explained && !has_rival && validation->unexplained.differing++ == 0) {
        validation->first = found;
    }
    validation->contradictions++;
    return has_rival || !program->has_left_rom || st_vec_push(&validation->unreported, found);
}

bool st_validate_instruction(struct st_trace_program *program, uint64_t pc, uint32_t bits,
                             bool may_misfetch)
{
    if (!program || !program->first_elf) {
        return true;
    }
    program->has_left_rom |= pc - ST_RV_BOOT_ROM >= ST_RV_BOOT_ROM_SIZE;
    uint64_t before = st_map_get(&program->seen_bits, pc);
    if (before == (WAS_SEEN | bits)) {
        return true;
    }

    bool ok = st_map_put(&program->seen_bits, pc, WAS_SEEN | bits);
    bool is_stray = true;
    ST_VEC_EACH (each, &program->files) {
        struct st_trace_file *file = *each;
        struct st_contradiction found = {.pc = pc, .bits = bits};
        if (file->validation.is_refused || !st_file_bits_at(file, pc, &found.file_bits)) {
            continue;
        }
        is_stray = false;
        bool differs = found.file_bits != bits;
        file->validation.is_rewritten |= before != 0;
        file->validation.matching_bytes += differs ? 0 : st_rv_size(bits);
        file->validation.unexplained.matching += !differs;
        ok = ok && count(file, pc, differs);
        if (differs) {
            /* A program that is linked at 0 has other code than the boot ROM at 0x1000. */
            bool is_explained = program->may_rewrite || !program->has_left_rom;
            file->validation.is_sure |= !is_explained && !may_misfetch;
            ok = ok && contradict(program, file, found, is_explained);
        }
        program->needs_validation |= file->validation.contradictions > 0;
    }
    if (is_stray && program->may_rewrite) {
        ok = ok && st_note_stray_code(program, pc, bits);
    }
    program->may_rewrite |= may_change_code(bits);
    return ok;
}

void st_validate_impossible_step(struct st_trace_program *program, uint64_t pc, const char *reason)
{
    ST_VEC_EACH (each, &program->files) {
        struct st_trace_file *file = *each;
        if (file->validation.is_refused ||
            !(file->elf ? st_file_code_at(file, pc) != NULL : tally_key(file, pc) != 0)) {
            continue;
        }
        if (!program->may_rewrite || ++file->validation.impossible_steps > MOST_IMPOSSIBLE_STEPS) {
            st_check_refute(&file->validation.check, "%s", reason);
            program->needs_validation = true;
        }
        return;
    }
}

/* A trace file without a fingerprint has only its age to go by, until enough code has matched. */
static void check_age(struct st_trace_file *file)
{
    struct st_file_validation *validation = &file->validation;
    if (!validation->ran_by.tv_sec || validation->matching_bytes >= PROVING_BYTES) {
        return;
    }
    struct st_build_check by_age;
    struct st_error ignored;
    st_build_check_begin_elf(&by_age, file->elf);
    st_check_age(&by_age, validation->ran_by);
    if (st_build_verdict(&by_age, &ignored) == ST_FIT_REFUTED) {
        st_check_refute(&validation->check,
                        "it is newer than the trace; if it is the same, name it with --elf");
    }
}

#define CONTRADICTION "at %#" PRIx64 " the trace has %0*x and the file %0*x"
#define VALUES_OF(found)                                                                           \
    (found)->pc, 2 * (int)st_rv_size((found)->bits), (found)->bits,                                \
        2 * (int)st_rv_size((found)->file_bits), (found)->file_bits

static size_t count_files_at(const struct st_trace_program *program, uint64_t pc)
{
    size_t count = 0;
    ST_VEC_EACH (file, &program->files) {
        count += st_file_code_at(*file, pc) != NULL;
    }
    return count;
}

static void warn_of_foreign_code(struct st_trace_program *program, struct st_trace_file *file,
                                 const char *name, const struct st_warner *warner)
{
    struct st_file_validation *validation = &file->validation;
    ST_VEC_EACH (found, &validation->unreported) {
        if (validation->has_foreign || !st_file_is_foreign_at(file, found->pc)) {
            continue;
        }
        validation->has_foreign = true;
        if (count_files_at(program, found->pc) == 1) {
            st_warn(warner, "%s: %s does not match some code, which gets no names: " CONTRADICTION,
                    name, file->path->chars, VALUES_OF(found));
        } else if (!program->has_warned_of_shared_place) {
            program->has_warned_of_shared_place = true;
            st_warn(warner,
                    "%s: none of the files at %#" PRIx64
                    " matches some code there, which gets no names",
                    name, found->pc);
        }
    }
    validation->unreported.count = 0;
}

static bool validate_file(struct st_trace_program *program, struct st_trace_file *file,
                          const char *name, const struct st_warner *warner)
{
    struct st_file_validation *validation = &file->validation;
    bool is_shown = validation->unexplained.differing &&
                    (validation->is_sure || is_widespread(validation->unexplained));
    if (is_shown && !validation->is_rewritten && !validation->has_rival && !validation->is_proven) {
        st_check_refute(&validation->check, CONTRADICTION, VALUES_OF(&validation->first));
    }
    check_age(file);

    struct st_error why;
    validation->is_refused = st_build_verdict(&validation->check, &why) == ST_FIT_REFUTED;
    if (validation->is_refused) {
        st_warn(warner, "%s: %s; it gives no names", name, why.message);
    } else {
        warn_of_foreign_code(program, file, name, warner);
    }
    return validation->is_refused;
}

void st_validate_files(struct st_trace_program *program, const char *name,
                       const struct st_warner *warner)
{
    if (!program || !program->needs_validation) {
        return;
    }
    program->needs_validation = false;
    ST_VEC_EACH (file, &program->files) {
        program->refusals +=
            !(*file)->validation.is_refused && validate_file(program, *file, name, warner);
        program->mismatch_epoch +=
            (*file)->validation.is_refused || (*file)->validation.contradictions;
    }
}
