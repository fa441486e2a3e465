/* What kind of fault a signal stands for. */
#include <inttypes.h>
#include <signal.h>

#include "arch/linux.h"
#include "tools/crash/cause/death.h"

#define PUSH_REACH 4096 /* how far below the stack pointer a function may write */
#define LARGEST_FRAME (16 * ST_MIB)
#define NULL_REACH (64 * ST_KIB) /* Linux maps nothing lower, by default */
#define LONGEST_INSTRUCTION 15
#define CANONICAL_WIDTH 48

size_t st_addresses_used(const struct st_death *death, const struct st_registers *registers,
                         uint64_t addresses[3])
{
    const struct st_linux_abi *abi = st_linux_abi_of(death->core->arch);
    uint8_t code[LONGEST_INSTRUCTION + ST_SLACK] = {0};
    size_t size = 0;
    while (abi->accesses && size < LONGEST_INSTRUCTION &&
           st_memory_read(&death->memory, registers->pc + size, &code[size], 1) == ST_MEMORY_READ) {
        size++;
    }
    if (size == 0) {
        return 0;
    }

    struct st_accesses used = abi->accesses(st_cursor_over(code, size, false), registers);
    size_t count = used.count;
    memcpy(addresses, used.addresses, sizeof used.addresses);
    if (used.jumps_through && st_memory_sized_word(&death->memory, addresses[0], sizeof *addresses,
                                                   &addresses[count]) == ST_MEMORY_READ) {
        count++;
    }
    return count;
}

static bool is_stack_overflow(const struct st_death *death, const struct st_registers *registers,
                              uint64_t fault)
{
    uint64_t sp = registers->values[death->core->arch->sp];
    if (fault < sp) {
        return sp - fault <= PUSH_REACH && fault >= NULL_REACH;
    }

    /* A large frame takes the stack pointer out of the stack before anything is written. */
    const struct st_mapping *stack = st_core_mapping_at(death->core, sp);
    return fault - sp < LARGEST_FRAME && !(stack && (stack->flags & ST_MAPPING_WRITE)) &&
           registers->pc != fault && sp >= NULL_REACH;
}

static const char *describe_address(struct st_death *death, const struct st_registers *registers,
                                    uint64_t fault, bool is_mapped)
{
    struct st_crash *crash = death->crash;
    const struct st_mapping *mapping = st_core_mapping_at(death->core, fault);
    uint32_t rights = mapping ? mapping->flags & (ST_MAPPING_READ | ST_MAPPING_WRITE) : 0;
    bool is_jump = fault == registers->pc;
    if (!is_jump && is_stack_overflow(death, registers, fault)) {
        return st_crash_printf(crash, "stack overflow at %#" PRIx64, fault);
    }
    if (!is_mapped) {
        return st_crash_printf(crash, "%s%s pointer: address 0x%" PRIx64 " is not mapped",
                               is_jump ? "jump through a " : "",
                               fault < NULL_REACH ? "null" : "wild", fault);
    }

    /* Whatever GDB says, a file's constants can be read. */
    uint8_t byte;
    bool is_readable = rights && !death->core->is_from_debugger
                           ? rights == ST_MAPPING_READ
                           : st_death_is_constant(death, fault) &&
                                 st_memory_read(&death->memory, fault, &byte, 1) == ST_MEMORY_READ;
    const char *what = is_jump       ? "jump to memory that is not executable"
                       : is_readable ? "write to read-only memory"
                                     : "access to protected memory";
    return st_crash_printf(crash, "%s at %#" PRIx64, what, fault);
}

/* x86 reports a general protection fault without its address. */
static const char *describe_protection(struct st_death *death, const struct st_registers *registers)
{
    uint64_t addresses[3];
    size_t count = st_addresses_used(death, registers, addresses);
    for (size_t i = 0; i < count; i++) {
        if ((uint64_t)st_sign_extend(addresses[i], CANONICAL_WIDTH) != addresses[i] &&
            !st_core_mapping_at(death->core, addresses[i])) {
            return st_crash_printf(death->crash,
                                   "non-canonical pointer: address %#" PRIx64 " cannot be mapped",
                                   addresses[i]);
        }
    }
    return NULL;
}

/*
 * A handler that raises its signal again while that is blocked returns first. The thread then dies
 * before the instruction that has faulted, with nothing left of the fault but that instruction.
 */
static const char *describe_retry(struct st_death *death, const struct st_registers *registers)
{
    uint64_t addresses[3];
    const char *wild = describe_protection(death, registers);
    if (wild || !death->core->has_all_mappings ||
        st_addresses_used(death, registers, addresses) != 1 ||
        st_core_mapping_at(death->core, addresses[0])) {
        return wild;
    }
    return describe_address(death, registers, addresses[0], false);
}

static const char *describe_arithmetic(int code)
{
    switch (code) {
    case FPE_INTDIV:
        return "integer division by zero, or its overflow";
    case FPE_FLTDIV:
        return "floating-point division by zero";
    case FPE_FLTOVF:
        return "floating-point overflow";
    case FPE_FLTINV:
        return "invalid floating-point operation";
    default:
        return NULL;
    }
}

static const char *describe_bus_error(int code)
{
    switch (code) {
    case BUS_ADRALN:
        return "is misaligned";
    case BUS_ADRERR:
        return "has no storage behind it";
    case BUS_MCEERR_AR:
    case BUS_MCEERR_AO:
        return "is in memory that the hardware has found corrupt";
    default:
        return NULL;
    }
}

/* Under the other codes, such as a timer's, the field of the sender holds something else. */
static const char *describe_sender(struct st_death *death, const struct st_delivered_signal *signal)
{
    const struct st_core_signal *info = &signal->info;
    if (info->code != SI_USER && info->code != SI_TKILL && info->code != SI_QUEUE) {
        return info->code == SI_TIMER ? "sent by a timer" : NULL;
    }
    if (info->sender == death->core->pid) {
        return info->number == SIGSEGV ? describe_retry(death, &signal->registers) : NULL;
    }
    return info->sender ? st_crash_printf(death->crash, "sent by process %u", info->sender)
                        : "sent from outside its pid namespace";
}

const char *st_describe_signal(struct st_death *death, const struct st_delivered_signal *signal)
{
    const struct st_core_signal *info = &signal->info;
    bool is_access = info->number == SIGSEGV || info->number == SIGBUS;
    if (!info->has_details) {
        return NULL;
    }
    if (info->code <= 0) {
        return describe_sender(death, signal);
    }

    if (is_access && info->code == SI_KERNEL) {
        return describe_protection(death, &signal->registers);
    }
    if (info->number == SIGSEGV && (info->code == SEGV_MAPERR || info->code == SEGV_ACCERR)) {
        return describe_address(death, &signal->registers, info->fault_addr,
                                info->code == SEGV_ACCERR);
    }
    if (info->number == SIGBUS) {
        const char *what = describe_bus_error(info->code);
        return what ? st_crash_printf(death->crash, "address 0x%" PRIx64 " %s", info->fault_addr,
                                      what)
                    : NULL;
    }
    return info->number == SIGFPE ? describe_arithmetic(info->code) : NULL;
}
