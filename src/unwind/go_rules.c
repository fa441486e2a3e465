/* Go's runtime/traceback.go, and the assembly of each machine in that folder. */
#include "unwind/go_rules.h"

#include "formats/go/frames.h"

enum role {
    PLAIN,
    ROOT,
    PANIC,
    SCHEDULER,      /* it leaves the goroutine for good, and starts anew on the thread's stack */
    INJECTED,       /* a signal handler makes it look as if it had been called */
    SIGNAL_HANDLER, /* Go's traceback ends here, but the kernel's frame leads on */
    SIGNAL_RETURN,
    CALLED_BY_C, /* it has C's kind of frame */
    SYSTEM_STACK,
    MORE_STACK,
    CGO_CALL,
    CALLBACK,
    CLONE, /* the new thread goes on in it, with no caller */
    WRITES_SP,
};

static const struct {
    const char *name;
    enum role role;
} roles[] = {
    {"runtime.goexit", ROOT},
    {"runtime.mstart", ROOT},
    {"runtime.rt0_go", ROOT},
    {"runtime.gopanic", PANIC},
    {"runtime.mcall", SCHEDULER},
    {"runtime.sigpanic", INJECTED},
    {"runtime.sigpanic0", INJECTED},
    {"runtime.asyncPreempt", INJECTED},
    {"runtime.debugCallV1", INJECTED},
    {"runtime.debugCallV2", INJECTED},
    {"runtime.sigtramp", SIGNAL_HANDLER},
    {"runtime.sigreturn", SIGNAL_RETURN},
    {"runtime.sigreturn__sigaction", SIGNAL_RETURN},
    {"crosscall2", CALLED_BY_C},
    {"runtime.systemstack", SYSTEM_STACK},
    {"runtime.morestack", MORE_STACK},
    {"runtime.asmcgocall", CGO_CALL},
    {"runtime.cgocallback", CALLBACK},
    {"runtime.clone", CLONE},
    {"runtime.nanotime1", WRITES_SP},
    {"runtime.walltime1", WRITES_SP},
};

static enum role role_of(const struct st_go_frame *frame)
{
    for (size_t i = 0; i < ST_COUNT(roles); i++) {
        if (st_slice_is(frame->name, roles[i].name)) {
            return roles[i].role;
        }
    }
    return frame->is_top_frame ? ROOT : frame->writes_sp ? WRITES_SP : PLAIN;
}

static void add_saved(struct st_row *row, unsigned number, int32_t offset)
{
    row->rules[row->rule_count++] =
        (struct st_rule){ST_RULE_AT_OFFSET, (uint8_t)number, .operand = offset};
}

/*
 * The return address is at the top of the frame on x86, and elsewhere at its bottom. The frame
 * pointer is saved below that, just after the frame is made. Not every machine has one.
 */
static void make_plain_row(const struct st_arch *arch, const struct st_go_frame *frame,
                           struct st_row *row)
{
    int32_t word = arch->word_size;
    int32_t size = frame->sp_delta + st_arch_pushed_size(arch);
    int32_t link = arch->call_pushes ? -word : -size;
    bool has_fp = arch->go.has_frame_pointer;
    *row = (struct st_row){
        .kind = ST_ROW_OF_GO,
        .cfa = {ST_RULE_IS_REGISTER, .source = arch->sp, .operand = size},
        .return_address = {size ? ST_RULE_AT_OFFSET : ST_RULE_IS_REGISTER, arch->link, arch->link,
                           link},
        .clobbered = arch->preserved & ~(1U << arch->go.goroutine | (uint32_t)has_fp << arch->fp),
        .ends_function = frame->ends_function,
    };
    if (has_fp && frame->sp_delta > 0 && !frame->is_fresh) {
        add_saved(row, arch->fp, link - word);
    }
}

/* Where a call leaves the return address in a register, the handler has pushed that register. */
static void mark_injected(const struct st_arch *arch, struct st_row *row)
{
    row->kind = ST_ROW_INJECTED;
    if (arch->call_pushes) {
        return;
    }

    int32_t pushed = arch->go.injection_size;
    row->cfa.operand += pushed;
    row->return_address.operand -= row->return_address.kind == ST_RULE_AT_OFFSET ? pushed : 0;
    for (unsigned i = 0; i < row->rule_count; i++) {
        row->rules[i].operand -= pushed;
    }
    add_saved(row, arch->link, -pushed);
}

/* Such a function is short, and mostly keeps the way back in its frame pointer. */
static bool read_assembly(struct st_code_reader *code, const struct st_go_frame *frame,
                          uint64_t elf_addr, struct st_row *row)
{
    struct st_flow_result found;
    struct st_flow_request request = {ST_TO_LOOKUP_PC, frame->function, elf_addr};
    return st_flow_search(code, &request, &found) && st_row_at_end(&found.state, row);
}

static enum st_row_kind kind_after_switch(enum role role)
{
    switch (role) {
    case SYSTEM_STACK:
        return ST_ROW_GO_SYSTEM_STACK;
    case MORE_STACK:
        return ST_ROW_GO_MORE_STACK;
    case CGO_CALL:
        return ST_ROW_GO_CGO_CALL;
    case CALLBACK:
        return ST_ROW_GO_CALLBACK;
    default:
        return ST_ROW_GO_LOST;
    }
}

static void compile_switch(struct st_code_reader *code, const struct st_go_frame *frame,
                           uint64_t elf_addr, enum role role, struct st_row *row)
{
    struct st_row derived;
    if (read_assembly(code, frame, elf_addr, &derived) &&
        (role != CALLBACK || derived.cfa.source == code->arch->sp)) {
        derived.clobbered &= ~(1U << code->arch->go.goroutine);
        *row = derived;
        row->kind = role == CLONE ? ST_ROW_OF_CODE : ST_ROW_GO_ASSEMBLY;
        row->may_start_thread = role == CLONE;
    } else if (role == SCHEDULER || role == CLONE) {
        row->return_address.kind = ST_RULE_UNDEFINED;
    } else {
        row->kind = (uint8_t)kind_after_switch(role);
    }
}

bool st_go_compile_row(const struct st_pclntab *table, struct st_code_reader *code,
                       uint64_t elf_addr, struct st_row *row)
{
    struct st_go_frame frame;
    if (!st_go_find_frame(table, elf_addr, &frame) || frame.sp_delta < 0 ||
        frame.sp_delta > INT32_MAX / 2) {
        return false;
    }

    enum role role = role_of(&frame);
    make_plain_row(code->arch, &frame, row);
    if (role == ROOT) {
        row->return_address.kind = ST_RULE_UNDEFINED;
    } else if (role == PANIC) {
        row->kind = ST_ROW_GO_PANIC;
    } else if (role == INJECTED) {
        mark_injected(code->arch, row);
    } else if (role == SIGNAL_RETURN) {
        row->is_signal_frame = true;
    } else if (role != PLAIN && (role != SIGNAL_HANDLER || code->arch->go.handler_pushes)) {
        compile_switch(code, &frame, elf_addr, role, row);
    }
    return true;
}
