/* A frame's variables as text. */
#include "demangle/demangle.h"
#include "frames/location.h"
#include "module/enclosing_symbol.h"
#include "rust/format.h"
#include "rust/scopes.h"

#define LONGEST_PROLOGUE 512 /* bytes */

enum {
    PROLOGUE_UNSEEN,
    PROLOGUE_RUNNING,
    PROLOGUE_DONE,
};

/* Compilers give all of a prologue the place of the function's head. */
static bool is_in_prologue(struct st_code_scope *scope)
{
    if (scope->prologue == PROLOGUE_UNSEEN) {
        struct st_frame_module *module = scope->module;
        struct symtrail_result head;
        struct symtrail_result here;
        bool is_running =
            scope->lookup_pc - scope->entry < LONGEST_PROLOGUE &&
            st_rust_lines_at(module->module, scope->entry - module->bias, &head) &&
            st_rust_lines_at(module->module, scope->lookup_pc - module->bias, &here) &&
            !here.frame.caller && here.frame.line == head.frame.line &&
            here.frame.column == head.frame.column;
        scope->prologue = is_running ? PROLOGUE_RUNNING : PROLOGUE_DONE;
    }
    return scope->prologue == PROLOGUE_RUNNING;
}

/* A location that holds for the whole function, and is in its frame, holds after the prologue. */
static bool is_not_yet_stored(struct st_code_scope *scope, const struct st_frame *frame,
                              const struct st_scoped_variable *variable, uint64_t addr)
{
    uint8_t first = st_cursor_left(&variable->location) > 0 ? variable->location.at[0] : 0;
    bool is_in_frame = first == DW_OP_fbreg || (first >= DW_OP_breg0 && first <= DW_OP_breg31);
    bool is_passed_there = st_cursor_left(&variable->location) > 0 &&
                           variable->location.end[-1] != DW_OP_deref && addr >= frame->cfa;
    return frame->is_interrupted && !variable->is_from_list && is_in_frame && !is_passed_there &&
           is_in_prologue(scope);
}

/* Names what a pointer points at, if that is the start of a symbol of a module that has frames. */
static void put_symbol_at(struct st_frame_reader *reader, uint64_t address)
{
    ST_VEC_EACH (module, &reader->modules) {
        for (enum st_space space = 0; address > (*module)->bias && space < ST_SPACES; space++) {
            struct st_enclosing_symbol found;
            uint64_t elf_addr = address - (*module)->bias;
            if (!st_find_enclosing_symbol((*module)->module, space, elf_addr, &found) ||
                found.start != elf_addr || !found.size) {
                continue;
            }

            struct st_slice name = st_scan_until(&found.name, '@');
            st_put(&reader->text, " <");
            if (!st_demangle(&(*module)->module->settings->demangling, name, &reader->text)) {
                st_put_bytes(&reader->text, name.text, name.length);
            }
            st_put_char(&reader->text, '>');
            return;
        }
    }
}

void st_put_frame_value(struct st_frame_reader *reader, struct st_rust_value value)
{
    struct st_buffer *out = &reader->text;
    size_t start = out->bytes.count;
    st_put_rust_value(out, &reader->values, value);

    uint64_t address;
    const struct st_rust_type *type = value.type;
    if (type->kind < ST_RUST_POINTER || type->kind > ST_RUST_DYN ||
        !st_cached_read(&reader->values.memory, value.addr, reader->arch->word_size, &address)) {
        return;
    }

    /* A reference of Rust is shown as what it points at, unless only its address can be had. */
    struct st_slice text = st_buffer_slice(out);
    st_scan_drop(&text, start);
    if (st_slice_is(text, ST_UNREADABLE_TEXT) && !st_is_scratch(address)) {
        out->bytes.count = start;
        st_put_char(out, '@');
        st_put_address(out, address);
    } else if (type->access == ST_RUST_RAW && st_slice_starts(text, "0x") &&
               !memchr(text.text, ' ', text.length)) {
        put_symbol_at(reader, address);
    }
}

static void put_variable(struct st_frame_reader *reader, const struct st_call_stack *stack,
                         size_t index, const struct st_scoped_variable *variable)
{
    struct st_code_scope *scope = st_code_scope_at(reader, stack->frames.items[index].lookup_pc);
    const struct st_frame *frame = &st_call_stack_state(stack, index)->frame;
    struct st_rust_value value = {.type = variable->type};
    enum st_whereabouts where = st_locate_variable(reader, stack, index, variable, &value.addr);
    if (is_not_yet_stored(scope, frame, variable, value.addr)) {
        st_put(&reader->text, "<not yet stored>");
    } else if (where == ST_IS_LOCATED) {
        st_put_frame_value(reader, value);
    } else if (where == ST_IS_NOT_SAVED) {
        st_put(&reader->text, "<not saved>");
    } else if (variable->is_argument && variable->depth == 0 &&
               st_locate_at_entry(reader, stack, index, variable, &value.addr)) {
        st_put(&reader->text, "<optimized out; at entry ");
        st_put_frame_value(reader, value);
        st_put_char(&reader->text, '>');
    } else {
        st_put(&reader->text, ST_OPTIMIZED_OUT_TEXT);
    }
}

size_t st_call_stack_read_variables(struct st_frame_reader *reader,
                                    const struct st_call_stack *stack, size_t index,
                                    const struct st_variable_request *request)
{
    struct st_code_scope *scope = st_code_scope_at(reader, stack->frames.items[index].lookup_pc);
    if (!scope->function || !st_call_stack_state(stack, index)) {
        return 0;
    }
    st_code_scope_read_variables(reader, scope, request->wants_locals);
    reader->values.target.modules = reader->rust_modules.items;
    reader->values.target.module_count = reader->rust_modules.count;

    for (size_t i = 0; i < scope->variable_count; i++) {
        const struct st_scoped_variable *variable = &scope->variables[i];
        reader->values.memory.scratch.count = 0;
        reader->values.scratch_gaps.count = 0;
        st_buffer_clear(&reader->text);
        put_variable(reader, stack, index, variable);
        st_must(!reader->text.failed);

        struct st_variable_text text = {
            .name = variable->name,
            .type = variable->type_name,
            .value = st_buffer_slice(&reader->text),
            .level = scope->call_count - 1 - variable->depth,
            .is_argument = variable->is_argument,
            .first_line = variable->is_argument || variable->is_from_list ? 0 : variable->line,
        };
        request->visit(request->context, &text);
    }
    return scope->call_count;
}
