#include "tools/async/guest/given.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/must.h"
#include "base/scan.h"
#include "tools/async/guest/code_match.h"

static const struct st_warner *warner_of(const struct st_guest *guest)
{
    return &guest->tracer->symbolizer->settings.warner;
}

static bool take_settings(struct st_slice in, struct st_session_program *program)
{
    while (in.length) {
        struct st_slice setting = st_scan_until(&in, ',');
        bool is_satp = st_scan_literal(&setting, "satp=");
        bool is_bias = !is_satp && st_scan_literal(&setting, "bias=");
        bool is_negative = is_bias && st_scan_literal(&setting, "-");
        uint64_t value;
        if (!(is_satp || is_bias) || !st_scan_hex(&setting, &value) || setting.length) {
            return false;
        }
        program->has_satp |= is_satp;
        program->has_bias |= is_bias;
        *(is_satp ? &program->satp : &program->bias) = is_negative ? -value : value;
    }
    return true;
}

bool st_session_parse_program(char *text, struct st_session_program *program, struct st_error *err)
{
    char *comma = strchr(st_base_name(st_slice_of(text)).text, ',');
    *program = (struct st_session_program){.path = text};
    if (!comma || !strchr(comma, '=') || access(text, F_OK) == 0) {
        return true;
    }
    if (!take_settings(st_slice_of(comma + 1), program)) {
        return st_fail(err, "%s: only ,bias=HEX and ,satp=HEX may follow the path", text);
    }
    *comma = '\0';
    return true;
}

static bool check_arch(struct st_guest *guest, const struct st_guest_elf *program,
                       struct st_error *err)
{
    const struct st_guest_elf *first = &guest->programs[0];
    const struct st_arch *arch = st_arch_of_elf(program->traced->module->elf);
    const struct st_target *target = guest->memory.target;
    if (program == first && !(arch && arch->convention)) {
        return st_fail(err, "%s: is for a machine that we do not know", program->given.path);
    }
    if (program != first && arch != guest->memory.arch) {
        return st_fail(err, "%s: is for another machine than %s", program->given.path,
                       first->given.path);
    }
    if (target->arch && target->arch != arch) {
        return st_fail(err, "%s: is for another machine than the %u-bit %starget at %s",
                       program->given.path, 8U * target->arch->word_size,
                       st_arch_is_riscv(target->arch) ? "RISC-V " : "", target->name);
    }
    guest->memory.arch = arch;
    guest->memory.system = st_system_arch_of(arch);
    return true;
}

/* A program in another language has no futures, and that needs no warning. */
static bool open_indexes(struct st_guest *guest, struct st_error *err)
{
    ST_EACH_GUEST_ELF (program, guest) {
        program->index = st_rust_index_open(program->traced->module, ST_INDEX_TYPES, err);
        if (!program->index && err->code != ENODATA) {
            return false;
        }
        if (!program->index && st_guest_elf_is_rust(program)) {
            st_warn(warner_of(guest), "%s%s", err->message,
                    st_elf_section_named(program->traced->module->elf, ".debug_info")
                        ? ""
                        : "; if you have, see that its linker script does not discard .debug*");
        }
    }
    return true;
}

bool st_guest_open_programs(struct st_guest *guest, const struct st_session_program *given,
                            size_t count, struct st_error *err)
{
    struct st_tracer *tracer = guest->tracer;
    if (count == 0 || count > ST_SESSION_MAX_PROGRAMS) {
        return st_fail(err, "name from 1 to %d programs", ST_SESSION_MAX_PROGRAMS);
    }
    while (tracer->programs.count < count) {
        if (!st_tracer_add_path(tracer, given[tracer->programs.count].path, err)) {
            return false;
        }
    }

    guest->programs = st_must(st_arena_new(&guest->arena, struct st_guest_elf, count));
    guest->program_count = count;
    for (size_t i = 0; i < count; i++) {
        struct st_guest_elf *program = &guest->programs[i];
        *program = (struct st_guest_elf){.given = given[i], .traced = &tracer->programs.items[i]};
        if (!check_arch(guest, program, err) || !st_guest_elf_read(program, err)) {
            return false;
        }
    }
    st_guest_choose_signatures(guest->programs, count);
    return open_indexes(guest, err);
}

static void warn_of_absence(const struct st_guest *guest, const struct st_guest_elf *program)
{
    const char *path = program->given.path;
    uint64_t pc = guest->unknown_kernel_pc;
    if (program->mismatch == ST_MISMATCH_OTHER_BUILD) {
        st_warn(warner_of(guest),
                "%s does not match the target's memory, which differs at 0x%" PRIx64
                "; is it another build?",
                path, program->difference);
    } else if (program->mismatch == ST_MISMATCH_OTHER_CODE) {
        st_warn(warner_of(guest),
                "%s was not seen in the target's memory; the code at 0x%" PRIx64
                " is of another program, or of another build of it",
                path, program->difference);
    } else if (st_guest_elf_is_kernel(program) && pc && guest->kernel.images.count == 0) {
        st_warn(warner_of(guest),
                "%s was not seen in the target's memory; it is linked at 0x%" PRIx64
                ", but the target's kernel runs at 0x%" PRIx64,
                path, program->sections.items[0].elf_addr + program->given.bias, pc);
    } else {
        st_warn(warner_of(guest), "%s was not seen in the target's memory", path);
    }
}

bool st_guest_check_programs(struct st_guest *guest, bool is_final, struct st_error *err)
{
    bool has_any = false;
    ST_EACH_GUEST_ELF (program, guest) {
        has_any |= program->was_found;
        if (!program->was_found && !program->was_reported &&
            (is_final || program->mismatch == ST_MISMATCH_OTHER_BUILD)) {
            program->was_reported = true;
            warn_of_absence(guest, program);
        }
    }
    return has_any || !is_final ||
           st_fail(err, "%s: none of the programs is in the target's memory",
                   guest->memory.target->name);
}
