/*
 * The signal that a handler on the stack was called for.
 *
 * Its frame has a siginfo_t only if the handler asked for one; otherwise those bytes are old. x86's
 * fields for the trap are those of the thread's last fault, whatever the signal is. So each counts
 * only with a second witness: the signals that the handler blocks, or the interrupted instruction.
 */
#include <signal.h>

#include "arch/linux.h"
#include "tools/crash/cause/death.h"
#include "tools/crash/signals.h"

#define WIDEST_ACCESS 64
#define LAST_FAULT_CODE 8

enum {
    TRAP_STACK_SEGMENT = 12,
    TRAP_PROTECTION,
    TRAP_PAGE_FAULT,
    PAGE_WAS_WRITTEN = 2, /* in the error code */
    PAGE_WAS_FETCHED = 16,
};

struct signal_frame {
    struct st_death *death;
    const struct st_linux_abi *abi;
    uint64_t sp;
    uint64_t newly_blocked; /* a bit for each signal, from 1; 0 if that is not known */
    const struct st_registers *interrupted;
};

static uint64_t bit_of(unsigned signal)
{
    return signal - 1 < ST_LAST_SIGNAL ? 1ULL << (signal - 1) : 0;
}

static bool may_be_handling(const struct signal_frame *frame, unsigned signal)
{
    return frame->newly_blocked == 0 || (frame->newly_blocked & bit_of(signal));
}

/* Whether the interrupted instruction uses this address, as an operand, as its own, or by a push.
 */
static bool is_used(const struct signal_frame *frame, uint64_t address)
{
    const struct st_registers *registers = frame->interrupted;
    uint64_t used[3];
    size_t count = st_addresses_used(frame->death, registers, used);
    for (size_t i = 0; i < count; i++) {
        if (address - used[i] < WIDEST_ACCESS) {
            return true;
        }
    }
    return address == registers->pc ||
           address == registers->values[frame->abi->arch->sp] - frame->abi->arch->word_size;
}

/* An access that the mapping allows can still fail, past the end of a file. */
static void classify_page_fault(const struct st_core *core, uint64_t error,
                                struct st_core_signal *info)
{
    const struct st_mapping *mapping = st_core_mapping_at(core, info->fault_addr);
    uint32_t needed = error & PAGE_WAS_FETCHED   ? ST_MAPPING_EXECUTE
                      : error & PAGE_WAS_WRITTEN ? ST_MAPPING_WRITE
                                                 : ST_MAPPING_READ;
    bool is_allowed = mapping && (mapping->flags & needed);
    info->number = is_allowed ? SIGBUS : SIGSEGV;
    info->code = is_allowed ? BUS_ADRERR : mapping ? SEGV_ACCERR : SEGV_MAPERR;
}

static bool read_trap(const struct signal_frame *frame, struct st_delivered_signal *signal)
{
    struct {
        uint64_t error;
        uint64_t number;
        uint64_t mask;
        uint64_t address;
    } trap;
    struct st_death *death = frame->death;
    if (!frame->abi->signal_trap ||
        st_memory_read(&death->memory, frame->sp + frame->abi->signal_trap, &trap, sizeof trap) !=
            ST_MEMORY_READ) {
        return false;
    }

    signal->info = (struct st_core_signal){.has_details = true, .fault_addr = trap.address};
    if (trap.number == TRAP_PAGE_FAULT && is_used(frame, trap.address)) {
        classify_page_fault(death->core, trap.error, &signal->info);
        return signal->info.number == SIGSEGV ? may_be_handling(frame, SIGSEGV)
                                              : frame->newly_blocked == bit_of(SIGBUS);
    }
    signal->info.number = trap.number == TRAP_PROTECTION ? SIGSEGV : SIGBUS;
    signal->info.code = SI_KERNEL;
    return (trap.number == TRAP_PROTECTION || trap.number == TRAP_STACK_SEGMENT) &&
           may_be_handling(frame, signal->info.number) && st_describe_signal(death, signal);
}

static bool read_info(const struct signal_frame *frame, struct st_core_signal *info)
{
    const struct st_death *death = frame->death;
    const struct st_core_layout *layout = death->core->arch->core_layout;
    uint64_t addr = frame->sp + frame->abi->signal_info;
    uint64_t number_and_errno = st_death_word(death, addr);
    *info = (struct st_core_signal){
        .number = (unsigned)st_min(number_and_errno, ST_LAST_SIGNAL + 1),
        .has_details = true,
        .code = (int)st_death_word(death, addr + layout->signal_code),
        .fault_addr = st_death_word(death, addr + layout->signal_fields),
    };
    info->sender = (uint32_t)info->fault_addr;

    unsigned number = info->number;
    bool is_sent = (info->code == SI_USER || info->code == SI_TKILL) && info->sender > 0;
    bool is_fault =
        (number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL) &&
        info->code > 0 && info->code <= LAST_FAULT_CODE;
    if (is_fault && (number == SIGFPE || number == SIGILL)) {
        return info->fault_addr == frame->interrupted->pc && may_be_handling(frame, number);
    }
    if (is_fault) {
        return !frame->abi->signal_trap && may_be_handling(frame, number);
    }
    return is_sent && (frame->newly_blocked & bit_of(number));
}

bool st_find_first_signal(struct st_death *death, struct st_delivered_signal *signal)
{
    const struct st_arch *arch = death->core->arch;
    const struct st_death_frame *found = NULL;
    for (size_t i = 0; i + 1 < death->frames.count; i++) {
        found = death->frames.items[i].state.is_signal_return ? &death->frames.items[i] : found;
    }
    struct signal_frame frame = {.death = death, .abi = st_linux_abi_of(arch)};
    if (!found || !frame.abi->signal_mask ||
        !st_register_is_known(&found->state.registers, arch->sp)) {
        return false;
    }

    frame.sp = found->state.registers.values[arch->sp];
    frame.interrupted = &found[1].state.registers;
    frame.newly_blocked = death->core->thread_extras.items[0].blocked_signals &
                          ~st_death_word(death, frame.sp + frame.abi->signal_mask);
    signal->registers = *frame.interrupted;
    if (read_trap(&frame, signal) || read_info(&frame, &signal->info)) {
        return true;
    }

    /* A handler blocks its own signal. It has unblocked any that it then died of. */
    bool is_alone = __builtin_popcountll(frame.newly_blocked) == 1;
    signal->info = (struct st_core_signal){.number = st_bit_width(frame.newly_blocked)};
    return is_alone;
}
