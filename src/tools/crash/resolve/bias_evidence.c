#include "tools/crash/resolve/bias_evidence.h"

#include <ctype.h>

#include "arch/arch.h"
#include "arch/effects.h"
#include "formats/elf/code.h"
#include "tools/crash/log/pattern.h"
#include "tools/crash/resolve/elf_address.h"

/* About one byte in 48 ends a direct call, and indirect ones are a quarter as many. */
#define DIRECT_CALL_BITS 5.5
#define INDIRECT_CALL_BITS 7.5
#define RETPOLINE_BITS 9.5     /* unlike other indirect calls, no chance bytes look like one */
#define DOUBTFUL_CALL_BITS 3.0 /* its target is no function, so it is a call only in disguise */

/* A link counts for more, the farther the callee is in proportion to its size. */
#define LEAST_LINK_BITS 3
#define MOST_LINK_BITS 13
#define NAME_BITS 10.0
#define OTHER_NAME_BITS (-2.0)  /* many writers give just the nearest exported symbol */
#define BROKEN_LINK_BITS (-4.0) /* unwinders that follow frame pointers skip frames */
#define EXACT_PC_BITS (-2.0)
#define JUNK_BITS (-6.0)

#define MOST_STRAYS 3
#define USUAL_HANDLER_FRAMES 4 /* with the trampoline */
#define FEWEST_CALLS_TO_READ_SYMBOLS 2
#define LARGEST_UNSIZED 1024 /* the function before an address, where there are no symbols */
#define LONGEST_FOLLOWED 4096
#define LONGEST_DECODED (64 * ST_KIB)
#define MOST_TAIL_CALLS 2

struct weighing {
    struct st_code_file *file;
    struct st_module *module; /* NULL in the first pass, which reads no symbols */
    const struct st_bare_stack *stack;
    struct st_bias_evidence *evidence;
    unsigned strays;
};

static uint64_t elf_addr_of(const struct weighing *self, size_t index)
{
    const struct st_bare_frame *frame = &self->stack->frames[index];
    return frame->address + (self->evidence->is_moved && !frame->is_exact) - self->evidence->bias;
}

static bool is_in_code(const struct st_code_file *file, uint64_t elf_addr)
{
    return elf_addr >= file->code_start && elf_addr <= file->code_end;
}

static bool is_in_image(const struct weighing *self, size_t index)
{
    uint64_t elf_addr = elf_addr_of(self, index);
    return !self->stack->frames[index].is_elsewhere && elf_addr >= self->file->image_start &&
           elf_addr < self->file->image_end;
}

static struct st_call call_before(const struct st_elf *elf, uint64_t *return_addr)
{
    uint8_t code[ST_CALL_BYTES];
    uint64_t end = st_arch_code_addr(elf->arch, *return_addr);
    if (st_elf_read_code(elf, end - sizeof code, code, sizeof code) < sizeof code) {
        return (struct st_call){0};
    }

    /* Unwinders clear the bit that says Thumb. */
    struct st_call call = elf->arch->call_before(code, *return_addr);
    if (!call.is_call && elf->arch->mode_bit) {
        *return_addr |= elf->arch->mode_bit;
        call = elf->arch->call_before(code, *return_addr);
    }
    return call;
}

/* The function that a frame is in. A symbol without a size says nothing of a stripped file. */
static bool function_at(struct st_module *module, uint64_t elf_addr,
                        struct st_enclosing_symbol *function)
{
    return st_find_function_symbol(module, elf_addr, function) &&
           (function->size > 0 || module->has_all_symbols);
}

enum reach {
    REACH_NONE,
    REACH_MAYBE,
    REACH_SURE,
};

static bool is_stub_of(const struct st_enclosing_symbol *stub,
                       const struct st_enclosing_symbol *callee)
{
    struct st_slice stub_name = stub->name;
    struct st_slice callee_name = callee->name;
    return st_slice_equal(st_scan_until(&stub_name, '@'), st_scan_until(&callee_name, '@'));
}

/* Whether a call of `start` gets to `callee`: at once, through a stub, or by tail calls. */
static enum reach reach_of(struct st_module *module, uint64_t start,
                           const struct st_enclosing_symbol *callee, unsigned jumps_left)
{
    const struct st_arch *arch = module->elf->arch;
    struct st_enclosing_symbol called;
    uint64_t address = st_arch_code_addr(arch, start);
    if (address - callee->start < st_max(callee->size, 1)) {
        return REACH_SURE;
    }
    if (!function_at(module, address, &called) || called.start != address) {
        return REACH_MAYBE;
    }
    if (st_slice_ends(called.name, "@plt")) {
        return is_stub_of(&called, callee) ? REACH_SURE : REACH_MAYBE;
    }

    uint8_t code[LONGEST_FOLLOWED + ST_SLACK] = {0};
    if (jumps_left == 0 || !arch->decode || called.size == 0 || called.size > LONGEST_FOLLOWED ||
        st_elf_read_code(module->elf, address, code, called.size) < called.size) {
        return REACH_MAYBE;
    }

    enum reach best = REACH_NONE;
    struct st_effects step;
    for (size_t at = 0; at < called.size && best != REACH_SURE; at += step.size) {
        struct st_cursor in = st_cursor_over(code + at, called.size - at, false);
        step = (struct st_effects){.via = ST_ZERO_REGISTER};
        if (!arch->decode(&in, start + at, &step) || step.size == 0) {
            return REACH_MAYBE;
        }
        bool is_jump = step.control == ST_CONTROL_JUMP || step.control == ST_CONTROL_BRANCH;
        if (is_jump && step.via != ST_ZERO_REGISTER) {
            best = step.via == arch->link ? best : REACH_MAYBE;
        } else if (is_jump && step.target - start >= called.size) {
            enum reach onward = reach_of(module, step.target, callee, jumps_left - 1);
            best = onward > best ? onward : best;
        }
    }
    return best;
}

bool st_call_may_lead_to(struct st_module *module, uint64_t return_addr, uint64_t pc)
{
    uint64_t target;
    struct st_enclosing_symbol callee;
    if (st_elf_call_before(module->elf, return_addr, &target) == ST_CALL_UNKNOWN) {
        return true;
    }

    struct st_call call = call_before(module->elf, &return_addr);
    return call.is_call && (!call.is_direct || !function_at(module, pc, &callee) ||
                            reach_of(module, return_addr + (uint64_t)call.distance, &callee,
                                     MOST_TAIL_CALLS) == REACH_SURE);
}

static double link_bits(uint64_t return_addr, uint64_t callee, uint64_t size)
{
    uint64_t distance = st_max(return_addr, callee) - st_min(return_addr, callee);
    return (double)st_min(LEAST_LINK_BITS + st_bit_width(distance / st_max(size, 16) / 2),
                          MOST_LINK_BITS);
}

/* Against Spectre, a compiler makes each indirect call a direct one of such a function. */
static bool is_retpoline(struct st_module *module, uint64_t target)
{
    static const char *const marks[] = {"__x86_indirect_thunk", "__llvm_retpoline", NULL};
    struct st_enclosing_symbol called;
    return st_find_function_symbol(module, target, &called) && st_find_any(called.name, marks);
}

/* `target` is that of the call before frame `index`, or 0 if the loader fills it in. */
static void weigh_link(struct weighing *self, size_t index, uint64_t target)
{
    struct st_bias_evidence *evidence = self->evidence;
    if (self->stack->frames[index].is_top || !is_in_image(self, index - 1)) {
        return;
    }

    uint64_t inner = elf_addr_of(self, index - 1);
    uint64_t ignored;
    struct st_enclosing_symbol callee;
    bool is_return = st_elf_call_before(self->file->elf, inner, &ignored) > ST_CALL_NONE;
    enum reach reach = REACH_MAYBE;
    if (target && function_at(self->module, inner - is_return, &callee)) {
        reach = reach_of(self->module, target, &callee, MOST_TAIL_CALLS);
    } else if (target && inner - target < LARGEST_UNSIZED) {
        callee = (struct st_enclosing_symbol){target, 2 * (inner - target)};
        reach = REACH_SURE;
    }

    evidence->named_callees++;
    if (reach == REACH_SURE) {
        evidence->links++;
        evidence->bits += link_bits(elf_addr_of(self, index), callee.start, callee.size);
    } else if (reach == REACH_NONE) {
        evidence->bits += BROKEN_LINK_BITS;
    }
}

static bool may_be_function(const struct weighing *self, uint64_t target)
{
    struct st_enclosing_symbol function;
    target = st_arch_code_addr(self->file->elf->arch, target);
    return is_in_code(self->file, target) &&
           !(self->module && st_find_function_symbol(self->module, target, &function) &&
             function.size > 0 && function.start != target);
}

/* A slot elsewhere is a variable, which may point at any function. */
static bool is_in_got(const struct st_elf *elf, uint64_t elf_addr)
{
    const struct st_elf_section *table = st_elf_section_named(elf, ".got");
    return table && elf_addr - table->elf_addr < table->size;
}

static void weigh_call(struct weighing *self, size_t index, struct st_call call,
                       uint64_t return_addr)
{
    const struct st_arch *arch = self->file->elf->arch;
    struct st_bias_evidence *evidence = self->evidence;
    uint64_t target = return_addr + (uint64_t)call.distance;
    evidence->calls++;
    if (call.is_direct && !may_be_function(self, target)) {
        evidence->bits += DOUBTFUL_CALL_BITS;
        return;
    }

    /* Where instructions are aligned, so is any address of code. */
    bool names_callee =
        call.is_direct || (call.is_through_slot && is_in_got(self->file->elf, target));
    bool is_thunk = call.is_direct && self->module && is_retpoline(self->module, target);
    evidence->bits += is_thunk       ? RETPOLINE_BITS
                      : names_callee ? DIRECT_CALL_BITS
                                     : INDIRECT_CALL_BITS;
    evidence->bits -= st_bit_width(arch->instruction_alignment / 2U);
    if (self->module && names_callee && !is_thunk) {
        weigh_link(self, index, call.is_direct ? target : st_code_file_slot(self->file, target));
    }
}

/* "put" of "void store::put<int>(int*)". It is also a part of the mangled name. */
static struct st_slice identifier_of(struct st_slice name)
{
    static const char *const ends[] = {"(", "<", "[", "+", "@", ".", NULL};
    name = st_slice_trim(st_cut_at_any(name, ends));
    size_t start = name.length;
    while (start > 0 &&
           (isalnum((unsigned char)name.text[start - 1]) || name.text[start - 1] == '_')) {
        start--;
    }
    st_scan_drop(&name, start);
    return name;
}

static void weigh_name(struct weighing *self, size_t index, uint64_t elf_addr)
{
    struct st_slice identifier = identifier_of(self->stack->frames[index].name);
    struct st_enclosing_symbol function;
    if (self->module && identifier.length >= 3 && function_at(self->module, elf_addr, &function)) {
        self->evidence->bits +=
            st_find_slice(function.name, identifier) ? NAME_BITS : OTHER_NAME_BITS;
    }
}

/*
 * The exact pc follows a signal's trampoline. If that is in another file and far down the stack, it
 * must be aligned as glibc's is, or any callback would excuse a frame that follows no call.
 */
static bool may_be_exact(const struct weighing *self, size_t index)
{
    const struct st_elf *elf = self->file->elf;
    if (self->stack->frames[index].is_top) {
        return true;
    }
    if (is_in_image(self, index - 1)) {
        return st_elf_is_signal_return(elf, elf_addr_of(self, index - 1));
    }

    const struct st_bare_frame *callee = &self->stack->frames[index - 1];
    uint64_t alignment = st_max(elf->arch->restorer_alignment, 1);
    return index <= USUAL_HANDLER_FRAMES || callee->is_elsewhere ||
           callee->address % alignment == 0 ||
           (callee->address + self->evidence->is_moved) % alignment == 0;
}

/* False if decoding its function steps over the address, as it may in a slightly other build. */
static bool may_be_instruction(const struct weighing *self, uint64_t elf_addr)
{
    const struct st_elf *elf = self->file->elf;
    struct st_enclosing_symbol function;
    if (!self->module || !elf->arch->decode || elf->arch->mode_bit ||
        !function_at(self->module, elf_addr, &function) ||
        elf_addr - function.start > LONGEST_DECODED) {
        return true;
    }

    uint64_t at = function.start;
    while (at < elf_addr) {
        uint8_t code[ST_DECODER_REACH + ST_SLACK] = {0};
        struct st_cursor in =
            st_cursor_over(code, st_elf_read_code(elf, at, code, ST_DECODER_REACH), false);
        struct st_effects step = {.via = ST_ZERO_REGISTER};
        if (!elf->arch->decode(&in, at, &step) || step.size == 0) {
            return true;
        }
        at += step.size;
    }
    return at == elf_addr;
}

/* Writers differ in whether they move the first frame back as they do the others. */
static bool may_be_pc(const struct weighing *self, size_t index)
{
    uint64_t logged = self->stack->frames[index].address - self->evidence->bias;
    uint64_t moved = elf_addr_of(self, index);
    return may_be_instruction(self, logged) ||
           (moved != logged && may_be_instruction(self, moved)) ||
           call_before(self->file->elf, &(uint64_t){logged + 1}).is_call;
}

/* The address follows no call. False if nothing explains that. */
static bool weigh_stray(struct weighing *self, size_t index, uint64_t elf_addr)
{
    const struct st_bare_stack *stack = self->stack;
    bool is_code = is_in_code(self->file, elf_addr);
    bool is_last = index + 1 == stack->count || stack->frames[index + 1].is_top;
    if (is_code && st_elf_is_signal_return(self->file->elf, elf_addr)) {
        return true;
    }
    if (is_code && may_be_exact(self, index)) {
        if (!may_be_pc(self, index)) {
            return false;
        }
        self->evidence->bits += EXACT_PC_BITS;
        weigh_name(self, index, elf_addr);
    } else if (is_last || stack->frames[index].is_top) {
        self->evidence->bits += JUNK_BITS;
    } else {
        return false;
    }
    return ++self->strays <= MOST_STRAYS;
}

static bool is_repeat(const struct st_bare_stack *stack, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (stack->frames[i].address == stack->frames[index].address) {
            return true;
        }
    }
    return false;
}

static bool weigh_frame(struct weighing *self, size_t index)
{
    const struct st_bare_frame *frame = &self->stack->frames[index];
    uint64_t elf_addr = elf_addr_of(self, index);
    if (!is_in_image(self, index)) {
        return frame->is_elsewhere || !self->stack->is_one_file;
    }
    if (is_repeat(self->stack, index)) {
        return true;
    }
    if (frame->is_exact) {
        weigh_name(self, index, elf_addr);
        return may_be_pc(self, index);
    }

    struct st_call call = call_before(self->file->elf, &elf_addr);
    if (!call.is_call) {
        return weigh_stray(self, index, elf_addr_of(self, index));
    }
    weigh_call(self, index, call, elf_addr);
    weigh_name(self, index, st_elf_addr_in_call(self->file->elf, elf_addr));
    return true;
}

static bool weigh_all(struct weighing weighing)
{
    struct st_bias_evidence *evidence = weighing.evidence;
    *evidence = (struct st_bias_evidence){evidence->bias, evidence->is_moved};
    for (size_t i = 0; i < weighing.stack->count; i++) {
        if (!weigh_frame(&weighing, i)) {
            return false;
        }
    }
    return true;
}

bool st_weigh_bias(struct st_code_file *file, const struct st_bare_stack *stack,
                   struct st_bias_evidence *evidence)
{
    struct weighing weighing = {.file = file, .stack = stack, .evidence = evidence};
    if (!weigh_all(weighing)) {
        return false;
    }

    /* Nearly all guesses end above, so that a file's symbols are seldom read in vain. */
    bool is_certain_place = stack->is_one_file || evidence->bias == 0;
    if (evidence->calls < (is_certain_place ? 1 : FEWEST_CALLS_TO_READ_SYMBOLS)) {
        return false;
    }
    weighing.module = st_code_file_module(file);
    return weighing.module && weigh_all(weighing);
}
