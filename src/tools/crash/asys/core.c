#include "tools/crash/asys/core.h"

#include <inttypes.h>

#include "base/must.h"
#include "base/scan.h"
#include "frames/frames.h"
#include "io/escape.h"
#include "symbolize/result.h"
#include "target/core/core.h"
#include "target/target.h"
#include "tools/crash/log/pattern.h"
#include "tools/crash/signals.h"

struct stackcore_writer {
    const struct st_analyze_request *request;
    struct st_target *target;
    struct st_frame_reader *frames;
    struct st_call_stack stack;
    struct st_buffer *out;
    uint64_t number; /* of the next frame */
};

static void put_register(struct st_buffer *out, const char *name,
                         const struct st_registers *registers, unsigned number)
{
    st_put_format(out, "%s = ", name);
    if (st_register_is_known(registers, number)) {
        st_put_address(out, registers->values[number]);
    } else {
        st_put(out, "<not saved>");
    }
}

static void put_registers(const struct stackcore_writer *writer,
                          const struct st_registers *registers, const char *indent)
{
    const struct st_arch *arch = writer->target->arch;
    st_put(writer->out, indent);
    put_register(writer->out, arch->fp_name, registers, arch->fp);
    st_put(writer->out, "    ");
    put_register(writer->out, arch->sp_name, registers, arch->sp);
    st_put_format(writer->out, "\n%s%s = 0x%" PRIx64 "\n", indent, arch->pc_name, registers->pc);
}

struct argument_writer {
    struct st_buffer *out;
    uint32_t level;
    const char *separator;
};

static void put_argument(void *context, const struct st_variable_text *variable)
{
    struct argument_writer *self = context;
    if (variable->level == self->level) {
        st_put(self->out, self->separator);
        st_put_without_controls(self->out, st_slice_of(variable->name));
        st_put_char(self->out, '=');
        st_put_without_controls(self->out, variable->value);
        self->separator = ", ";
    }
}

/* GDB puts the arguments in place of the parameters that the name of a C++ function ends in. */
static void put_call(struct stackcore_writer *writer, size_t index, struct st_slice function,
                     uint32_t level, size_t chain_length)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer arguments = {0};
    struct argument_writer list = {&arguments, level, ""};
    struct st_variable_request request = {.visit = put_argument, .context = &list};
    if (st_call_stack_read_variables(writer->frames, &writer->stack, index, &request) !=
        chain_length) {
        st_put_without_controls(writer->out, function);
        st_put(writer->out, memchr(function.text, '(', function.length) ? "" : " ()");
        return;
    }

    struct st_slice plain = function;
    plain.length -= st_slice_ends(plain, ") const") ? strlen(" const") : 0;
    const char *opening = st_slice_ends(plain, "operator()") ? NULL : st_opening_of_last(plain);
    st_put_without_controls(writer->out, opening ? st_slice_before(plain, opening) : function);
    st_put_format(writer->out, " (%s)", st_must(st_buffer_string(&arguments)));
}

/* As GDB's backtrace has them. */
static void put_names(struct stackcore_writer *writer, size_t index,
                      const struct symtrail_result *result)
{
    struct st_buffer *out = writer->out;
    size_t chain_length = 0;
    for (const struct symtrail_frame *frame = &result->frame; frame; frame = frame->caller) {
        chain_length++;
    }

    uint32_t level = 0;
    for (const struct symtrail_frame *frame = &result->frame; frame; frame = frame->caller) {
        st_put_format(out, "#%02" PRIu64 " ", writer->number++);
        if (frame == &result->frame) {
            st_put_format(out, "0x%016" PRIx64 " in ", writer->stack.frames.items[index].pc);
        }
        put_call(writer, index, st_slice_of(frame->function ?: "??"), level++, chain_length);

        bool has_line = frame->file && frame->line;
        struct st_slice path =
            st_text_slice(has_line ? st_frame_file(frame) : st_result_module(result));
        st_put(out, has_line ? " at " : " from ");
        st_put_without_controls(out, has_line && writer->request->base_names ? st_base_name(path)
                                                                             : path);
        if (has_line) {
            st_put_format(out, ":%u", frame->line);
        }
        st_put_char(out, '\n');
    }
}

static void put_frame(struct stackcore_writer *writer, size_t index)
{
    const struct st_unwound_frame *frame = &writer->stack.frames.items[index];
    struct st_address_space *space = writer->target->space;
    uint64_t lookup_pc = frame->lookup_pc;
    struct symtrail_result result = {0};
    if (writer->request->symbolizes) {
        st_must(symtrail_lookup(&space->source, &lookup_pc, 1, 0, &result) != -ENOMEM);
    }
    if (result.frame.function) {
        put_names(writer, index, &result);
        return;
    }

    struct st_location place;
    st_address_space_locate(space, lookup_pc, &place);
    const struct st_mapped_file *file = place.vma.has_file ? place.vma.file : NULL;
    st_put_format(writer->out, "#%02" PRIu64 " 0x%016" PRIx64 " 0x%016" PRIx64 " ",
                  writer->number++, frame->pc, file ? place.vma.base : 0);
    st_put_without_controls(writer->out, file ? file->mapping.path : st_slice_of("??"));
    st_put_char(writer->out, '\n');
}

static void put_thread(struct stackcore_writer *writer, size_t index)
{
    const struct st_thread *thread = &writer->target->threads.items[index];
    st_put_format(writer->out, "Thread %zu (%" PRIu64 ")\n", index + 1, thread->tid);
    if (writer->request->registers == ST_REGISTERS_PER_THREAD) {
        put_registers(writer, &thread->registers, " ");
    }

    struct st_call_stack *stack = &writer->stack;
    struct st_unwind_target view = st_target_unwind_view(writer->target);
    st_call_stack_unwind(stack, &view, &thread->registers, ST_MAX_FRAMES);
    stack->float_registers = writer->target->core->thread_extras.items[index].float_registers;
    if (writer->request->symbolizes) {
        st_call_stack_add_tail_calls(writer->frames, stack);
    }

    writer->number = 0;
    for (size_t i = 0; i < stack->frames.count; i++) {
        put_frame(writer, i);
        if (writer->request->registers == ST_REGISTERS_PER_FRAME) {
            struct st_registers registers = st_call_stack_state(stack, i)->frame.registers;
            registers.pc = stack->frames.items[i].pc;
            registers.known &= ~((uint32_t)stack->frames.items[i].is_tail_call << view.arch->sp);
            put_registers(writer, &registers, "    ");
        }
    }
    if (stack->stop.reason != ST_STOP_OUTERMOST) {
        st_put(writer->out, "Backtrace stopped: ");
        st_put_stop(writer->out, &stack->stop);
        st_put_char(writer->out, '\n');
    }
    st_put_char(writer->out, '\n');
}

static void put_map_row(struct st_buffer *out, const uint64_t numbers[4], struct st_slice path)
{
    static const size_t widths[] = {14, 18, 10, 10};
    for (size_t i = 0; i < ST_COUNT(widths); i++) {
        size_t length = 2 + (st_bit_width(numbers[i] | 1) + 3) / 4;
        st_put_repeated(out, ' ', widths[i] - st_min(length, widths[i]));
        st_put_address(out, numbers[i]);
        st_put_char(out, ' ');
    }
    st_put_without_controls(out, path);
    st_put_char(out, '\n');
}

/* The address space names the files even where the core does not. */
static void put_maps(const struct stackcore_writer *writer)
{
    st_put(writer->out,
           "[maps]\n    Start Addr           End Addr       Size     Offset objfile\n");
    ST_VEC_EACH (mapping, &writer->target->mappings) {
        struct st_location place = {0};
        struct st_slice path = mapping->path;
        uint64_t offset = mapping->file_offset;
        if (!writer->target->core->names_files) {
            st_address_space_locate(writer->target->space, mapping->start, &place);
        }
        if (place.vma.has_file) {
            path = place.vma.file->mapping.path;
            offset = place.vma.file_offset + (mapping->start - place.vma.start);
        }
        if (path.length > 0 && path.text[0] != '[') {
            uint64_t numbers[] = {mapping->start, mapping->end, mapping->end - mapping->start,
                                  offset};
            put_map_row(writer->out, numbers, path);
        }
    }
}

bool st_asys_write_core(struct symtrail *symbolizer, const struct st_analyze_request *request,
                        struct st_buffer *out, uint64_t *pid, struct st_error *err)
{
    struct stackcore_writer writer = {.request = request, .out = out};
    writer.target = st_target_open_core(symbolizer, request->core, request->exe, err);
    if (!writer.target) {
        return false;
    }

    const struct st_core *core = writer.target->core;
    const char *signal = st_signal_name(core->signal.number);
    *pid = core->pid;
    st_put_format(out, "[process]\ncrash reason: %s%s\n", signal ? "SIG" : "",
                  signal ? signal : "");
    st_put_format(out, "crash pid: %" PRIu64 "\ncrash tid: %" PRIu64 "\n\n[stack]\n", core->pid,
                  core->threads.items[0].tid);
    writer.frames = st_frame_reader_new(writer.target->space, core->arch);
    for (size_t i = core->threads.count; i-- > 0;) {
        put_thread(&writer, i);
    }
    st_call_stack_free(&writer.stack);
    st_frame_reader_free(writer.frames);
    put_maps(&writer);
    st_target_close(writer.target);
    st_must(!out->failed);
    return true;
}
