/* The flow of a log against the model's: where it starts, its traps, and what it leaves out. */
#include "tools/trace/diff/follower.h"

#include "arch/riscv/encoding.h"
#include "base/must.h"
#include "tools/trace/lib/program/file.h"

#define START_WINDOW 4096 /* a boot ROM reaches the program's entry within so many instructions */
#define LONGEST_GAP 4096

bool st_follower_accepts(const struct st_trace_facts *facts, struct st_error *err)
{
    if (facts->lacks_bits) {
        return st_fail(err,
                       "%s: it lacks the instructions' bits, which the model needs; give --elf",
                       facts->name);
    }
    return !(facts->has_whole_blocks || (facts->has_gaps && !facts->has_writes)) ||
           st_fail(err,
                   "%s: the model needs a line for each instruction; run QEMU with "
                   "-singlestep and -d exec,nochain",
                   facts->name);
}

struct st_follower *st_follower_new(const struct st_diff_options *options,
                                    const struct st_trace_facts *facts, struct st_error *err)
{
    struct st_isa isa;
    if (!st_isa_parse(options->isa, facts->xlen, &isa, err)) {
        return NULL;
    }

    const struct st_trace_symbol *fromhost = st_trace_symbol_named(options->program, "fromhost");
    struct st_follower *follower = st_xnew(struct st_follower);
    follower->iss = st_must(st_iss_new(&isa, &follower->ram));
    follower->options = follower->map.options = options;
    follower->facts = facts;
    follower->map.fromhost = fromhost ? fromhost->start : 0;
    st_iss_start_following(follower->iss);
    return follower;
}

void st_follower_free(struct st_follower *follower)
{
    if (follower) {
        st_iss_free(follower->iss);
        st_ram_free(&follower->ram);
        st_map_free(&follower->map.lowest);
        free(follower);
    }
}

void st_follower_resume(struct st_follower *follower)
{
    st_iss_forget(follower->iss);
    follower->has_lost_store = true;
}

static void load_segment(struct st_follower *follower, const struct st_trace_file *file,
                         const struct st_elf_segment *segment)
{
    uint8_t bytes[ST_RV_PAGE];
    struct st_error ignored;
    for (uint64_t done = 0, part; done < segment->file_size; done += part) {
        uint64_t address = segment->elf_addr + file->bias + done;
        part = st_min(segment->file_size - done, ST_RV_PAGE - address % ST_RV_PAGE);
        if (!st_fits(segment->file_offset + done, part, file->elf->file->size) ||
            !st_file_read(file->elf->file, segment->file_offset + done, bytes, part, &ignored)) {
            return;
        }
        st_ram_write(&follower->ram, address, bytes, part);
        st_ram_page(&follower->ram, address)->is_constant =
            !(segment->flags & PF_W) && part == ST_RV_PAGE;
        st_memory_map_add_ram(&follower->map, ST_CODE_RAM, address);
    }
    if (segment->memory_size) {
        st_memory_map_add_ram(&follower->map, ST_CODE_RAM, segment->elf_addr + file->bias);
    }
}

/* Memory is as an ELF file has it only when that program starts. Returns whether one does. */
static bool load_program(struct st_follower *follower, uint64_t pc)
{
    const struct st_trace_program *program = follower->options->program;
    for (size_t i = 0; program && i < program->files.count; i++) {
        const struct st_trace_file *file = program->files.items[i];
        if (!file->elf || file->validation.is_refused || file->elf->entry + file->bias != pc ||
            !st_elf_has_code(file->elf)) {
            continue;
        }
        for (size_t at = 0; at < file->elf->segment_count; at++) {
            if (file->elf->segments[at].type == PT_LOAD) {
                load_segment(follower, file, &file->elf->segments[at]);
            }
        }
        return true;
    }
    return false;
}

static bool is_in_boot_rom(const struct st_follower *follower, uint64_t pc)
{
    return follower->count < ST_RV_BOOT_ROM_SIZE / 4 && pc == ST_RV_BOOT_ROM + 4 * follower->count;
}

/* The state after a reset is known only if the log is seen to begin there. */
static ST_NOINLINE void start(struct st_follower *follower, const struct st_diff_step *step)
{
    if (!follower->has_program && step->index < START_WINDOW) {
        follower->has_program = load_program(follower, step->pc);
    }
    if (follower->count == 0 && !follower->has_program && !is_in_boot_rom(follower, step->pc)) {
        st_iss_forget(follower->iss);
    }
    follower->has_started = follower->has_program || step->index >= START_WINDOW;
}

static void forget_gap(struct st_follower *follower)
{
    uint64_t integers = follower->iss->unknown & UINT32_MAX;
    st_follower_resume(follower);
    follower->iss->unknown = integers | ~(uint64_t)UINT32_MAX;
    follower->unchecked_fields |= ST_FIELD_GAPS;
}

/*
 * A log with gaps has only the instructions that write an integer register. The model runs the
 * others if it has them. Only where they are all jumps can it be sure of the way.
 */
static bool cross_gap(struct st_follower *follower, uint64_t pc)
{
    struct st_iss *iss = follower->iss;
    bool is_sure = !st_iss_may_interrupt(iss, ST_ANY_INTERRUPT);
    iss->guide.told = 0;
    for (unsigned count = 0; count < LONGEST_GAP; count++) {
        uint64_t expected = iss->pc;
        if (iss->pc_state != ST_PC_KNOWN || !st_iss_follow_unseen(iss) ||
            iss->events & ST_DID_STOP) {
            break;
        }

        const struct st_iss_op *op = iss->op;
        is_sure &= op->operation >= ST_OP_ADD || op->operation <= ST_OP_AUIPC;
        is_sure &= !(iss->events & ST_DID_TRAP);
        if (op->rd && op->rd < ST_RV_FIRST_FLOAT && !(iss->events & ST_DID_TRAP)) {
            st_iss_forget_register(iss, op->rd);
            if (is_sure) {
                return st_follower_differs(follower, ST_DIFFERENT_PC, 0, pc, expected);
            }
            break;
        }
        if (iss->pc_state == ST_PC_KNOWN && iss->pc == pc) {
            return true;
        }
    }
    forget_gap(follower);
    return st_iss_arrive(iss, pc);
}

/* Spike's commit log has neither a trap nor the instruction that took it. */
static bool follow_omitted_traps(struct st_follower *follower, uint64_t pc)
{
    struct st_iss *iss = follower->iss;
    if (st_iss_may_interrupt(iss, ST_ANY_INTERRUPT) && st_iss_follow_to_handler(iss, pc, true)) {
        follower->findings.untold_traps++;
        return true;
    }

    iss->guide = (struct st_iss_guide){.told = ST_TOLD_NEXT_PC | ST_TOLD_INTERRUPTS, .next_pc = pc};
    iss->guide.told |= st_iss_is_handler(iss, pc, false) ? ST_TOLD_TRAP : 0;
    if (!st_iss_follow_unseen(iss) || !(iss->events & ST_DID_TRAP)) {
        return false;
    }
    follower->findings.untold_traps += (iss->events & ST_DID_GUESS_CAUSE) != 0;
    return st_iss_arrive(iss, pc) || st_iss_follow_to_handler(iss, pc, true);
}

/* The log is not where the model is sure to be. */
static ST_NOINLINE bool reach(struct st_follower *follower, uint64_t pc)
{
    struct st_iss *iss = follower->iss;
    const struct st_trace_facts *facts = follower->facts;
    uint64_t expected = iss->pc;
    bool has_trapped = iss->events & ST_DID_TRAP;
    struct st_iss_trap trap = iss->trap;
    if (facts->has_gaps && follower->count) {
        return cross_gap(follower, pc);
    }

    /* Where any pc may come, that of a handler may be an interrupt's doing. */
    if (!facts->has_traps && iss->pc_state == ST_PC_UNKNOWN && !has_trapped &&
        st_iss_may_interrupt(iss, ST_ANY_INTERRUPT) && st_iss_is_handler(iss, pc, true)) {
        st_iss_forget_trap(iss);
    }
    if (st_iss_arrive(iss, pc)) {
        return true;
    }
    if (!facts->has_traps && follower->facts->omits_traps) {
        if (follow_omitted_traps(follower, pc)) {
            return true;
        }
    } else if (!facts->has_traps && st_iss_follow_to_handler(iss, pc, false)) {
        follower->findings.untold_traps++;
        return true;
    }

    iss->events = has_trapped ? ST_DID_TRAP : 0;
    iss->trap = trap;
    return st_follower_differs(follower, ST_DIFFERENT_PC, 0, pc, expected);
}

static uint64_t cause_register(const struct st_follower *follower, uint64_t cause,
                               bool is_interrupt)
{
    return cause | (uint64_t)is_interrupt << (follower->facts->xlen - 1);
}

/* The log tells of an exception at the instruction that the model has just run. */
static bool check_exception(struct st_follower *follower, const struct st_trap *told)
{
    const struct st_iss *iss = follower->iss;
    const struct st_diff_options *options = follower->options;
    if (!told->has_cause) {
        return true; /* the next pc will show */
    }
    follower->fields |= ST_FIELD_TRAP_CAUSES;
    if (!(iss->events & ST_DID_TRAP)) {
        return st_follower_misses(follower, ST_DIFFERENT_CAUSE, 0, ST_REF, told->cause);
    }
    if (told->cause != iss->trap.cause) {
        return st_follower_differs(follower, ST_DIFFERENT_CAUSE, 0, told->cause, iss->trap.cause);
    }
    if (!told->has_tval || options->skips_csr[ST_CSR_MTVAL] || options->skips_csr[ST_CSR_STVAL]) {
        return true;
    }

    follower->fields |= ST_FIELD_TRAP_VALUES;
    return st_iss_allows_tval(iss->trap.tval, told->tval) ||
           st_follower_differs(follower, ST_DIFFERENT_TVAL, 0, told->tval, iss->trap.tval.value);
}

static void tell_of_exception(struct st_iss_guide *guide, const struct st_trap *trap)
{
    guide->told |= ST_TOLD_TRAP | (trap->has_cause ? ST_TOLD_CAUSE : 0);
    guide->cause = trap->cause;
}

/* A trap between two instructions: an interrupt, or an exception whose instruction is not shown. */
static bool follow_trap(struct st_follower *follower, const struct st_trap *trap,
                        const uint64_t *next_pc)
{
    struct st_iss *iss = follower->iss;
    if (!st_iss_arrive(iss, trap->epc)) {
        return st_follower_differs(follower, ST_DIFFERENT_EPC, 0, trap->epc, iss->pc);
    }
    if (trap->may_be_exception && next_pc) {
        return follow_omitted_traps(follower, *next_pc) ||
               st_follower_differs(follower, ST_DIFFERENT_PC, 0, *next_pc, trap->epc);
    }
    if (!trap->has_cause) {
        follower->findings.untold_traps++;
        if (!next_pc || !st_iss_follow_to_handler(iss, *next_pc, true)) {
            st_follower_resume(follower);
        }
        return true;
    }

    iss->guide = (struct st_iss_guide){.told = next_pc ? ST_TOLD_NEXT_PC : 0,
                                       .next_pc = next_pc ? *next_pc : 0};
    if (trap->is_interrupt) {
        follower->findings.interrupts++;
        return st_iss_follow_interrupt(iss, trap->cause) ||
               st_follower_misses(follower, ST_DIFFERENT_CAUSE, 0, ST_REF,
                                  cause_register(follower, trap->cause, true));
    }
    tell_of_exception(&iss->guide, trap);
    st_iss_follow_unseen(iss);
    return check_exception(follower, trap);
}

static ST_NOINLINE bool follow_later_traps(struct st_follower *follower,
                                           const struct st_diff_step *step,
                                           const struct st_diff_step *next)
{
    const uint64_t *next_pc = next ? &next->pc : NULL;
    const struct st_trap *second = step->second_trap;
    return (st_step_has_trapped(step) ||
            follow_trap(follower, step->trap, second ? &second->epc : next_pc)) &&
           (!second || follow_trap(follower, second, next_pc));
}

/* What the log tells of where the instruction went, and whether by a trap. */
ST_INLINE void tell_of_flow(struct st_follower *follower, const struct st_diff_step *step,
                            const struct st_diff_step *next, const struct st_iss_op *op)
{
    struct st_iss_guide *guide = &follower->iss->guide;
    guide->told = next && !follower->facts->has_gaps ? ST_TOLD_NEXT_PC : 0;
    guide->next_pc = next ? next->pc : 0;

    const struct st_trap *later = step->trap;
    if (ST_UNLIKELY(st_step_has_trapped(step))) {
        tell_of_exception(guide, step->trap);
        later = step->second_trap;
    } else if (follower->facts->has_traps) {
        guide->told |= ST_TOLD_NO_TRAP;
    } else if (follower->facts->omits_traps) {
        /* Test benches that imitate Spike's lines do print an instruction that traps. */
        bool should_show = op->rd || op->access_size || op->operation == ST_OP_UNKNOWN;
        guide->told |=
            step->write_count || step->access_count || !should_show ? ST_TOLD_NO_TRAP : 0;
    }
    if (ST_UNLIKELY(later)) {
        guide->told |= ST_TOLD_NEXT_PC;
        guide->next_pc = later->epc;
    }
}

static ST_NOINLINE bool check_trap(struct st_follower *follower, const struct st_diff_step *step)
{
    const struct st_iss *iss = follower->iss;
    if (st_step_has_trapped(step)) {
        return check_exception(follower, step->trap) && st_follower_check_unchanged(follower, step);
    }

    /* A log may end at the instruction that stops the run, such as an ebreak. */
    const struct st_iss_guide *guide = &iss->guide;
    bool goes_on = guide->next_pc == step->pc + st_rv_size(step->bits) && iss->pc != guide->next_pc;
    return !(guide->told & ST_TOLD_NEXT_PC) || !(goes_on || follower->facts->has_traps) ||
           st_follower_misses(follower, ST_DIFFERENT_CAUSE, 0, ST_DUT, iss->trap.cause);
}

ST_INLINE bool check_privilege(struct st_follower *follower, const struct st_diff_step *step)
{
    struct st_iss *iss = follower->iss;
    for (uint32_t i = 0; i < step->write_count; i++) {
        if (ST_UNLIKELY(step->writes[i].reg == ST_PRIVILEGE)) {
            follower->privilege = step->writes[i].value;
            follower->fields |= follower->privilege ? ST_FIELD_PRIVILEGE : 0;
        }
    }

    /* An instruction that has not retired has no line that tells its privilege. */
    uint64_t told = follower->privilege - 1;
    return !follower->privilege || (told == iss->privilege && !iss->is_privilege_unknown) ||
           st_step_has_trapped(step) || step->is_unfinished ||
           st_iss_learn_privilege(iss, (unsigned)told) ||
           st_follower_differs(follower, ST_DIFFERENT_REGISTER, ST_PRIVILEGE, told, iss->privilege);
}

static ST_NOINLINE bool check_fetch(struct st_follower *follower, const struct st_diff_step *step)
{
    struct st_iss *iss = follower->iss;
    if (follower->options->ignored_fields & ST_FIELD_BITS) {
        st_iss_run_as_shown(iss, step->bits);
        return true;
    }
    return st_follower_differs(follower, ST_DIFFERENT_BITS, 0, step->bits, iss->fetched);
}

ST_INLINE bool run(struct st_follower *follower, const struct st_diff_step *step,
                   const struct st_diff_step *next, const struct st_iss_op *op)
{
    struct st_iss *iss = follower->iss;
    struct st_partial old_rd = {iss->registers[op->rd], st_iss_knows(iss, op->rd)};
    tell_of_flow(follower, step, next, op);
    st_follower_fill_guide(follower, step, op);
    st_iss_follow(iss, step->bits);
    if (ST_UNLIKELY(iss->events & ST_DID_MISFETCH) && !check_fetch(follower, step)) {
        return false;
    }
    if (ST_UNLIKELY(iss->events & (ST_DID_STOP | ST_DID_TRAP) || iss->guide.told & ST_TOLD_TRAP)) {
        return !(iss->events & ST_DID_STOP) && check_trap(follower, step);
    }
    return st_follower_check_effects(follower, step, old_rd);
}

/* A c.fsdsp that does not do what one does is of Zcmp or Zcmt, unless the core is known to have D.
 */
static ST_NOINLINE enum st_follow_status run_c_fsdsp(struct st_follower *follower,
                                                     const struct st_diff_step *step,
                                                     const struct st_diff_step *next,
                                                     const struct st_iss_op *op)
{
    struct st_iss *iss = follower->iss;
    bool has_doubles = iss->isa.present & ST_EXT_D;
    bool jumps =
        next && !step->trap && next->pc != step->pc + op->size && !follower->facts->has_gaps;
    bool agrees = !st_trace_program_has_zcm(follower->options->program) &&
                  run(follower, step, next, op) &&
                  (has_doubles || !jumps || iss->events & ST_DID_TRAP);
    iss->op = op;
    follower->is_zcm = !agrees && !has_doubles;
    return agrees ? ST_FOLLOWED : follower->is_zcm ? ST_FOLLOW_LACKS : ST_FOLLOW_DIFFERS;
}

static ST_NOINLINE void pass_unknown(struct st_follower *follower, const struct st_diff_step *step)
{
    if (!is_in_boot_rom(follower, step->pc)) {
        st_follower_resume(follower);
    }
    follower->iss->pc_state = ST_PC_UNKNOWN;
    follower->iss->events = 0;
    follower->findings.unknown_instructions++;
    follower->count++;
}

ST_INLINE bool arrive(struct st_follower *follower, const struct st_diff_step *step)
{
    const struct st_iss *iss = follower->iss;
    if (ST_UNLIKELY(!follower->has_started)) {
        start(follower, step);
    }
    if (ST_UNLIKELY(step->index != follower->next_index) && follower->count) {
        st_ram_forget_all(&follower->ram); /* another hart has had a turn */
    }
    follower->next_index = step->index;
    return ST_LIKELY(iss->pc == step->pc && iss->pc_state == ST_PC_KNOWN) ||
           reach(follower, step->pc);
}

bool st_follower_arrive(struct st_follower *follower, const struct st_diff_step *step)
{
    return arrive(follower, step);
}

enum st_follow_status st_follower_step(struct st_follower *follower,
                                       const struct st_diff_step *step,
                                       const struct st_diff_step *next)
{
    struct st_iss *iss = follower->iss;
    bool has_arrived = arrive(follower, step);
    follower->next_index++;
    if (!has_arrived) {
        return ST_FOLLOW_DIFFERS;
    }

    /* QEMU's log has bits only at the addresses of an ELF file. */
    struct st_diff_step completed;
    if (ST_UNLIKELY(!step->bits && follower->facts->has_unknown_bits)) {
        completed = *step;
        step = &completed;
        if (!st_iss_peek_instruction(iss, &completed.bits)) {
            pass_unknown(follower, step);
            return ST_FOLLOWED;
        }
    }
    if (!check_privilege(follower, step)) {
        return ST_FOLLOW_DIFFERS;
    }
    if (iss->privilege == ST_MACHINE_MODE && !is_in_boot_rom(follower, step->pc)) {
        st_memory_map_note(&follower->map, ST_CODE_RAM, step->pc);
    }
    follower->count++;

    const struct st_iss_op *op = st_op_cache_get(&iss->ops, step->bits, iss->isa.xlen);
    enum st_follow_status status = ST_FOLLOWED;
    if (ST_UNLIKELY(st_op_may_be_zcm(op))) {
        status = run_c_fsdsp(follower, step, next, op);
    } else if (!run(follower, step, next, op)) {
        status = iss->events & ST_DID_STOP ? ST_FOLLOW_LACKS : ST_FOLLOW_DIFFERS;
    }
    if (ST_UNLIKELY(step->trap) && status == ST_FOLLOWED &&
        !follow_later_traps(follower, step, next)) {
        status = iss->events & ST_DID_STOP ? ST_FOLLOW_LACKS : ST_FOLLOW_DIFFERS;
    }
    return status;
}
