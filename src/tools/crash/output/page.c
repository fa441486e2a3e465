#include "tools/crash/output/page.h"

#include "base/scan.h"
#include "base/sort.h"
#include "io/json.h"
#include "io/markup.h"
#include "module/reason.h"
#include "tools/crash/group/signature.h"
#include "tools/crash/output/text.h"

/* JSON has these two only as escapes. */
#define SHARED_START '\1'
#define SHARED_END '\2'
#define DEEPEST_SHARED 8

#define PAGE_BITS 12
#define LONGEST_STEP_INTO_CALL 8
#define MOST_BASES 64

static const unsigned char page_style[] = {
#include "tools/crash/output/page.css.inc"
};

static const unsigned char page_script[] = {
#include "tools/crash/output/page.js.inc"
};

void st_page_values_free(struct st_page_values *values)
{
    st_dict_free(&values->numbers);
    st_buffer_free(&values->open);
    st_buffer_free(&values->packed);
}

void st_put_crash_page_start(struct st_buffer *out)
{
    st_put_page_head(out, "Crashes", (const char *)page_style);
    st_put(out, "<header><h1 id=\"title\">Crashes</h1>\n"
                "<input id=\"search\" type=\"search\" aria-label=\"Search\" "
                "placeholder=\"Search the crashes\"></header>\n"
                "<noscript>This page needs JavaScript.</noscript>\n"
                "<main id=\"groups\"></main>\n"
                "<script id=\"records\" type=\"text/plain\">\n");
}

static int compare_messages(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void st_put_crash_page_end(struct st_buffer *out, struct st_hints *hints)
{
    st_put(out, "</script>\n");
    if (hints->messages.count > 0) {
        st_vec_sort(&hints->messages, compare_messages);
        st_put(out, "<section id=\"notes\"><h2>Why names are missing</h2><ul>\n");
        ST_VEC_EACH (message, &hints->messages) {
            st_put(out, "<li>");
            st_put_markup(out, st_slice_of(*message));
            st_put(out, "</li>\n");
        }
        st_put(out, "</ul></section>\n");
    }
    st_put(out, "<script>\n");
    st_put(out, (const char *)page_script);
    st_put(out, "</script>\n</html>\n");
}

/* The one value that is written between these two goes by its number. */
static void begin_shared(struct st_json *json, const char *key)
{
    st_put_char(st_json_value(json, key), SHARED_START);
    json->needs_comma = false;
}

static void end_shared(struct st_json *json)
{
    st_put_char(json->out, SHARED_END);
}

static void put_shared_text(struct st_json *json, const char *key, struct st_slice text)
{
    begin_shared(json, key);
    st_json_slice(json, NULL, text);
    end_shared(json);
}

struct record_writer {
    struct st_json json;
    const struct st_crash *crash;
    struct st_signature signature;
    struct st_source_lines *sources;

    /* A frame is the same in each run but for where its file was loaded, so the crash has that. */
    uint64_t bases[MOST_BASES];
    size_t base_count;
};

static size_t base_index_of(struct record_writer *writer, const struct st_crash_frame *frame)
{
    uint64_t elf_addr = frame->result.elf_address;
    uint64_t bias = elf_addr ? frame->address + LONGEST_STEP_INTO_CALL - elf_addr : frame->address;
    uint64_t base = bias <= frame->address ? bias >> PAGE_BITS : 0;
    for (size_t i = 0; i < writer->base_count; i++) {
        if (writer->bases[i] == base) {
            return i;
        }
    }
    if (writer->base_count == MOST_BASES) {
        return 0;
    }
    writer->bases[writer->base_count] = base;
    return writer->base_count++;
}

static void put_variables(struct st_json *json, const struct st_crash_frame *frame, uint32_t level)
{
    st_json_array(json, NULL);
    for (uint32_t i = 0; i < frame->variable_count; i++) {
        const struct st_crash_variable *variable = &frame->variables[i];
        if (variable->level == level) {
            st_json_array(json, NULL);
            st_json_string(json, NULL, variable->name);
            put_shared_text(json, NULL, st_slice_of(variable->type));
            st_json_string(json, NULL, variable->value);
            st_json_bool(json, NULL, variable->is_argument);
            st_json_end_array(json);
        }
    }
    st_json_end_array(json);
}

/* Each is [function, file, line, column], and then any variables. */
static void put_chain(struct st_json *json, const struct st_crash_frame *frame)
{
    uint32_t level = 0;
    st_json_array(json, NULL);
    for (const struct symtrail_frame *at = &frame->result.frame; at; at = at->caller, level++) {
        st_json_array(json, NULL);
        put_shared_text(json, NULL, st_slice_of(at->function));
        put_shared_text(json, NULL, st_slice_of(at->file));
        st_json_number(json, NULL, at->line);
        st_json_number(json, NULL, at->column);
        if (frame->variable_count > 0) {
            put_variables(json, frame, level);
        }
        st_json_end_array(json);
    }
    st_json_end_array(json);
}

static void put_frame(struct record_writer *writer, const struct st_crash_frame *frame)
{
    struct st_json *json = &writer->json;
    const struct symtrail_result *result = &frame->result;
    size_t base_index = base_index_of(writer, frame);
    begin_shared(json, NULL);
    st_json_array(json, NULL);
    st_json_number(json, NULL, base_index);
    st_json_address(json, NULL, frame->address - (writer->bases[base_index] << PAGE_BITS));
    put_chain(json, frame);

    begin_shared(json, NULL);
    st_json_object(json, NULL);
    st_json_string_if_known(json, "module", result->module);
    st_json_string_if_known(json, "reason", result->reason ? st_reason_key(result->reason) : NULL);
    st_json_string_if_known(json, "problem",
                            result->reason == SYMTRAIL_MODULE_MISMATCHED
                                ? st_crash_problem_of(writer->crash, frame)
                                : NULL);
    st_json_string_if_known(json, "mark",
                            frame->is_guess           ? "guess"
                            : frame->is_tail_call     ? "tail call"
                            : frame->is_signal_return ? "signal return"
                                                      : NULL);
    st_json_end_object(json);
    end_shared(json);
    st_json_end_array(json);
    end_shared(json);
}

/* A frame is a number, and a deep recursion [length, period]. */
static void put_stack(struct record_writer *writer, const struct st_crash_thread *thread)
{
    struct st_json *json = &writer->json;
    begin_shared(json, NULL);
    st_json_array(json, NULL);
    for (size_t i = 0; i < thread->frame_count; i++) {
        struct st_repeat repeat = st_crash_repeat_at(writer->crash, thread, i);
        if (repeat.length == 0) {
            put_frame(writer, &st_crash_frames(writer->crash, thread)[i]);
            continue;
        }
        st_json_array(json, NULL);
        st_json_number(json, NULL, repeat.length);
        st_json_number(json, NULL, repeat.period);
        st_json_end_array(json);
        i += repeat.length - 1;
    }
    st_json_end_array(json);
    end_shared(json);
}

/* The place of death is where the signature begins: the program's own code, below any handler. */
static void put_death(struct record_writer *writer, const struct st_crash_thread *thread)
{
    struct st_json *json = &writer->json;
    const struct st_signature_part *part = writer->signature.parts;
    if (!thread->crashed || writer->signature.count == 0 || writer->signature.digest) {
        return;
    }

    uint64_t level = 0;
    for (const struct symtrail_frame *at = &part->frame->result.frame; at != part->function;
         at = at->caller) {
        level++;
    }
    st_json_object(json, "death");
    st_json_number(json, "number", (size_t)(part->frame - st_crash_frames(writer->crash, thread)));
    st_json_number(json, "level", level);

    ST_CLEANUP(st_buffer_free) struct st_buffer source = {0};
    if (part->function->file && part->function->line &&
        st_put_source_line(&source, writer->sources, part->frame->module,
                           part->frame->result.elf_address, part->function)) {
        st_json_take(json, "source", &source);
    }
    st_json_end_object(json);
}

static void put_thread(struct record_writer *writer, const struct st_crash_thread *thread,
                       bool is_primary)
{
    struct st_json *json = &writer->json;
    const struct st_crash_wait *wait = &thread->waits_for;
    st_json_number(json, NULL, thread->has_tid ? thread->tid : 0);
    begin_shared(json, NULL);
    st_json_object(json, NULL);
    st_json_string_if_known(json, "name", thread->name);
    st_json_string_if_known(json, "role", thread->role);
    st_json_string_if_known(json, "note", thread->note);
    st_json_bool(json, "crashed", thread->crashed);
    if (is_primary) {
        put_death(writer, thread);
    }
    if (wait->kind) {
        st_json_object(json, "wait");
        st_json_string(json, "kind", wait->kind);
        st_json_string_if_known(json, "name", wait->name);
        st_json_address(json, "address", wait->address);
        st_json_number(json, "owner", wait->owner);
        st_json_end_object(json);
    }
    st_json_end_object(json);
    end_shared(json);
    put_stack(writer, thread);
}

static void put_kind(struct record_writer *writer)
{
    struct st_json *json = &writer->json;
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    begin_shared(json, NULL);
    st_json_array(json, NULL);
    for (size_t i = 0; i < writer->signature.count; i++) {
        st_put_signature_name(&text, &writer->signature, i);
        put_shared_text(json, NULL, st_buffer_slice(&text));
        st_buffer_clear(&text);
    }
    st_json_end_array(json);
    end_shared(json);

    begin_shared(json, NULL);
    st_json_object(json, NULL);
    st_json_string(json, "format", writer->crash->format);
    st_json_string_if_known(json, "program", writer->crash->program);
    st_put_crash_cause(&text, writer->crash, "");
    st_json_string(json, "cause", st_must(st_buffer_string(&text)));
    st_json_array(json, "findings");
    ST_VEC_EACH (finding, &writer->crash->findings) {
        st_json_string(json, NULL, *finding);
    }
    st_json_end_array(json);
    st_json_end_object(json);
    end_shared(json);
}

/* [folder, name, line, pid, group, facts, [tid, thread, stack, ...], bases] */
void st_put_crash_record(struct st_buffer *out, const struct st_crash *crash,
                         struct st_source_lines *sources)
{
    struct record_writer writer = {st_json_into(out), crash, st_signature_of(crash), sources};
    struct st_json *json = &writer.json;
    struct st_slice input = st_slice_of(crash->input);
    struct st_slice name = crash->line > 1 ? st_slice_of("") : st_base_name(input);
    input.length -= name.length;
    st_json_array(json, NULL);
    put_shared_text(json, NULL, input);
    st_json_slice(json, NULL, name);
    st_json_number(json, NULL, crash->line);
    st_json_number(json, NULL, crash->pid);
    put_kind(&writer);

    const struct st_crash_thread *primary = st_crash_primary_thread(crash);
    st_json_array(json, NULL);
    for (size_t i = 0; i < crash->threads.count; i++) {
        put_thread(&writer, st_crash_thread_at(crash, primary, i), i == 0);
    }
    st_json_end_array(json);

    st_put_char(st_json_value(json, NULL), '"');
    for (size_t i = 0; i < writer.base_count; i++) {
        st_put_bytes(out, " ", i > 0);
        st_put_hex(out, writer.bases[i], 1);
    }
    st_put_char(out, '"');
    st_json_end_array(json);
    st_json_end_line(json);
}

void st_put_failure_record(struct st_buffer *out, const char *input, const char *cause)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_string(&json, "input", input);
    put_shared_text(&json, "error", st_slice_of(cause));
    st_json_end_object(&json);
    st_json_end_line(&json);
}

/* Replaces the end of the open record by its number. A new value gets the line "=VALUE". */
static void share(struct st_page_values *values, size_t start)
{
    struct st_buffer *open = &values->open;
    assert(open->bytes.items);
    struct st_slice value = {open->bytes.items + start, open->bytes.count - start};
    uint64_t number = st_dict_get(&values->numbers, ST_KEY(value));
    if (!number) {
        number = values->numbers.count + 1;
        st_must(st_dict_put(&values->numbers, ST_KEY(value), number));
        st_put_char(&values->packed, '=');
        st_put_bytes(&values->packed, value.text, value.length);
        st_put_char(&values->packed, '\n');
    }
    open->bytes.count = start;
    st_put_decimal(open, number - 1);
}

void st_pack_records(struct st_page_values *values, struct st_buffer *records)
{
    static const char marks[] = {SHARED_START, SHARED_END, '<', '\n', '\0'};
    struct st_buffer *open = &values->open;
    size_t starts[DEEPEST_SHARED] = {0};
    size_t depth = 0;
    for (const char *at = st_must(st_buffer_string(records)); *at; at++) {
        size_t length = strcspn(at, marks);
        st_put_bytes(open, at, length);
        at += length;
        if (*at == SHARED_START) {
            starts[depth++] = open->bytes.count;
        } else if (*at == SHARED_END) {
            share(values, starts[--depth]);
        } else if (*at == '<') {
            st_put(open, "\\u003c"); /* only that can end a script element */
        } else {
            st_put_bytes(&values->packed, open->bytes.items, open->bytes.count);
            st_put_char(&values->packed, '\n');
            st_buffer_clear(open);
        }
    }

    st_must(!open->failed && !values->packed.failed);
    st_buffer_clear(records);
    st_put_bytes(records, values->packed.bytes.items, values->packed.bytes.count);
    st_buffer_clear(&values->packed);
}
