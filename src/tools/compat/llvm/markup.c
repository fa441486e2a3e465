#include "tools/compat/llvm/markup.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/must.h"
#include "base/scan.h"
#include "base/sort.h"
#include "formats/elf/notes.h"
#include "io/verbatim.h"
#include "tools/compat/llvm/answer.h"

#define MOST_FIELDS 6
#define MOST_SEGMENTS 65536 /* more than Linux lets a process map */

struct markup_element {
    struct st_slice content; /* between the braces */
    struct st_slice tag;
    struct st_slice fields[MOST_FIELDS]; /* those that it lacks are empty */
};

/* Takes the text before the next element, and the element. With none, its tag is empty. */
static struct st_slice take_element(struct st_slice *in, struct markup_element *element)
{
    struct st_slice before = *in;
    const char *end = in->text + in->length;
    const char *open = memmem(in->text, in->length, "{{{", 3);
    const char *close = open ? memmem(open + 3, (size_t)(end - open - 3), "}}}", 3) : NULL;
    *element = (struct markup_element){0};
    st_scan_drop(in, close ? (size_t)(close + 3 - in->text) : in->length);
    if (!close) {
        return before;
    }

    struct st_slice rest = element->content =
        (struct st_slice){open + 3, (size_t)(close - open - 3)};
    element->tag = st_scan_until(&rest, ':');
    for (size_t i = 0; i < MOST_FIELDS; i++) {
        element->fields[i] = st_scan_until(&rest, ':');
    }
    before.length = (size_t)((element->tag.length ? open : close + 3) - before.text);
    return before;
}

static bool malformed(const struct markup_element *element, struct st_error *err)
{
    return st_fail(err, "a malformed %.*s element", (int)element->tag.length, element->tag.text);
}

static void put_unused(struct st_buffer *out, const struct markup_element *element)
{
    st_put(out, "[[[");
    st_put_without_controls(out, element->content);
    st_put(out, "]]]");
}

static void put_without_colours(struct st_buffer *out, struct st_slice text)
{
    while (text.length > 0) {
        if (!st_scan_colour(&text)) {
            st_put_char(out, text.text[0]);
            st_scan_drop(&text, 1);
        }
    }
}

/* How many of the segments start at or below the address. */
static size_t place_of(const st_markup_segments *segments, uint64_t runtime_addr)
{
    return ST_PARTITION_POINT(i, segments->count, segments->items[i].start <= runtime_addr);
}

static void insert(st_markup_segments *segments, const struct st_markup_segment *segment)
{
    size_t place = place_of(segments, segment->start);
    st_must(st_vec_reserve(segments, 1));
    struct st_markup_segment *at = &segments->items[place];
    memmove(at + 1, at, (segments->count++ - place) * sizeof *at);
    *at = *segment;
}

/* An address of the log, looked up. */
struct markup_lookup {
    uint64_t runtime_addr;
    const struct st_markup_module *module;
    struct symtrail_result result;
    struct st_llvm_answer answer;
};

static bool look_up(struct st_markup *markup, struct markup_lookup *lookup, struct st_error *err)
{
    size_t place = place_of(&markup->segments, lookup->runtime_addr);
    const struct st_markup_segment *segment = place ? &markup->segments.items[place - 1] : NULL;
    if (!segment || lookup->runtime_addr > segment->last) {
        return st_fail(err, "no mmap element covers %#" PRIx64, lookup->runtime_addr);
    }

    struct st_llvm_module *file = segment->module->file;
    uint64_t elf_addr = lookup->runtime_addr - segment->start + segment->elf_addr;
    if (!file->source && !file->error) {
        st_llvm_module_open(&markup->files, file, err);
    }
    if (!file->source) {
        return st_fail(err, "%s: %s", segment->module->name, file->error);
    }
    st_must(symtrail_lookup(file->source, &elf_addr, 1, 0, &lookup->result) == 0);

    const struct symtrail_result *result = &lookup->result;
    lookup->module = segment->module;
    lookup->answer = (struct st_llvm_answer){
        .variables = &file->variables,
        .looked_up = elf_addr,
        .result = result,
        .outer_name = result->symbol ? st_last_alias(&file->aliases, result) : NULL,
    };
    return true;
}

/* `ADDRESS[:ra|:pc]`. A return address is looked up in the call before it. */
static bool look_up_code(struct st_markup *markup, const struct markup_element *element,
                         size_t field, struct markup_lookup *lookup, struct st_error *err)
{
    struct st_slice kind = element->fields[field + 1];
    bool is_return = kind.length ? st_slice_is(kind, "ra") : st_slice_is(element->tag, "bt");
    if (!st_llvm_parse_number(element->fields[field], &lookup->runtime_addr) ||
        (kind.length && !is_return && !st_slice_is(kind, "pc"))) {
        return malformed(element, err);
    }
    lookup->runtime_addr -= is_return;
    return look_up(markup, lookup, err);
}

static void put_name_and_line(struct st_buffer *out, const struct st_llvm_frame *frame, char joint)
{
    st_put_verbatim(out, frame->function);
    st_put_char(out, joint);
    st_put_verbatim_part(out, st_frame_file(frame->place), frame->file);
    st_put_format(out, ":%" PRIu32, frame->place->line);
}

static bool put_pc(struct st_markup *markup, const struct markup_element *element,
                   struct st_error *err)
{
    static const struct st_llvm_style style = {.names = ST_LLVM_NAMES_LINKAGE};
    struct markup_lookup lookup;
    if (!look_up_code(markup, element, 0, &lookup, err)) {
        return false;
    }

    struct st_llvm_frames frames;
    struct st_llvm_frame frame;
    st_llvm_frames_begin(&frames, &style, &lookup.answer);
    if (st_llvm_frames_next(&frames, &frame) && (frame.function || frame.place->file)) {
        put_name_and_line(&markup->out, &frame, '[');
        st_put_char(&markup->out, ']');
    } else {
        put_unused(&markup->out, element);
    }
    return true;
}

/* Inlined calls are numbered 3.1, 3.2 and so on, before the frame 3 itself. */
static bool put_backtrace(struct st_markup *markup, const struct markup_element *element,
                          struct st_error *err)
{
    static const struct st_llvm_style style = {.names = ST_LLVM_NAMES_LINKAGE, .inlines = true};
    struct markup_lookup lookup;
    uint64_t number;
    if (!st_llvm_parse_number(element->fields[0], &number)) {
        return malformed(element, err);
    }
    if (!look_up_code(markup, element, 1, &lookup, err)) {
        return false;
    }

    struct st_buffer *out = &markup->out;
    struct st_llvm_frames frames;
    struct st_llvm_frame frame;
    char label[sizeof "#18446744073709551615"];
    (void)snprintf(label, sizeof label, "#%" PRIu64, number);
    st_llvm_frames_begin(&frames, &style, &lookup.answer);
    for (unsigned depth = 1; st_llvm_frames_next(&frames, &frame); depth++) {
        if (frames.next) {
            st_put_format(out, "%6s.%-2u", label, depth);
        } else {
            st_put_format(out, "%6s   ", label);
        }
        st_put_format(out, " 0x%016" PRIx64 " ", lookup.runtime_addr);
        if (frame.function || frame.place->file) {
            put_name_and_line(out, &frame, ' ');
            st_put_format(out, ":%" PRIu32 " ", frame.place->column & ~ST_APPROXIMATE);
        }
        st_put_char(out, '(');
        st_put_without_controls(out, st_slice_of(lookup.module->name));
        st_put_format(out, "+0x%" PRIx64 ")%s", lookup.answer.looked_up, frames.next ? "\n" : "");
    }
    return true;
}

static bool put_data(struct st_markup *markup, const struct markup_element *element,
                     struct st_error *err)
{
    struct markup_lookup lookup;
    if (!st_llvm_parse_number(element->fields[0], &lookup.runtime_addr)) {
        return malformed(element, err);
    }
    if (!look_up(markup, &lookup, err)) {
        return false;
    }

    const struct st_text *name =
        lookup.answer.outer_name ? lookup.answer.outer_name : st_result_symbol(&lookup.result);
    if (name) {
        st_put_verbatim(&markup->out, name);
    } else {
        put_unused(&markup->out, element);
    }
    return true;
}

static void put_symbol(struct st_markup *markup, struct st_slice name)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer demangled = {0};
    bool is_mangled = st_demangle(&markup->files.symbolizer->settings.demangling, name, &demangled);
    st_put_without_controls(&markup->out, is_mangled ? st_buffer_slice(&demangled) : name);
    markup->out.failed |= demangled.failed;
}

/* Elements of other kinds are left for a later filter. */
static bool put_element(struct st_markup *markup, const struct markup_element *element,
                        struct st_error *err)
{
    if (st_slice_is(element->tag, "bt")) {
        return put_backtrace(markup, element, err);
    }
    if (st_slice_is(element->tag, "pc")) {
        return put_pc(markup, element, err);
    }
    if (st_slice_is(element->tag, "data")) {
        return put_data(markup, element, err);
    }

    if (st_slice_is(element->tag, "symbol")) {
        put_symbol(markup, element->fields[0]);
    } else {
        st_put_bytes(&markup->out, element->content.text - 3, element->content.length + 6);
    }
    return true;
}

/* It ends the line of a module, if one is open. The first error is kept. */
static bool put_text(struct st_markup *markup, struct st_slice text, struct st_error *err)
{
    bool ok = true;
    st_markup_finish(markup);
    while (text.length > 0) {
        struct markup_element element;
        struct st_error later;
        put_without_colours(&markup->out, take_element(&text, &element));
        if (element.tag.length && !put_element(markup, &element, ok ? err : &later)) {
            put_unused(&markup->out, &element);
            ok = false;
        }
    }
    return ok;
}

void st_markup_finish(struct st_markup *markup)
{
    ST_VEC_EACH (segment, &markup->line_segments) {
        st_put_format(&markup->out, "%c[0x%" PRIx64 "-0x%" PRIx64 "](%s)",
                      segment == markup->line_segments.items ? ' ' : ',', segment->start,
                      segment->last, segment->mode);
    }
    if (markup->line_module) {
        st_put(&markup->out, "]]]\n");
    }
    markup->line_segments.count = 0;
    markup->line_module = NULL;
}

static bool open_line(struct st_markup *markup, struct st_slice before,
                      const struct st_markup_module *module, struct st_error *err)
{
    bool ok = put_text(markup, before, err);
    st_put_format(&markup->out, "[[[ELF module #0x%" PRIx64 " \"", module->id);
    st_put_without_controls(&markup->out, st_slice_of(module->name));
    st_put(&markup->out, "\"; ");
    markup->line_module = module;
    return ok;
}

/* `ID:NAME:elf:BUILD_ID` */
static bool take_module(struct st_markup *markup, struct st_slice before,
                        const struct markup_element *element, struct st_error *err)
{
    const struct st_slice *fields = element->fields;
    struct st_markup_module module;
    struct st_build_id id;
    if (!st_llvm_parse_number(fields[0], &module.id) || !st_slice_is(fields[2], "elf") ||
        !st_build_id_parse(&id, fields[3])) {
        return malformed(element, err);
    }
    if (st_map_get(&markup->by_id, module.id)) {
        return st_fail(err, "a second module with the id %" PRIu64, module.id);
    }

    module.name = st_arena_string(&markup->files.arena, fields[1]);
    module.file = st_llvm_module_named(&markup->files, fields[3], true);
    const struct st_markup_module *kept =
        st_must(st_arena_copy(&markup->files.arena, &module, sizeof module));
    st_must(st_map_put(&markup->by_id, module.id, (uintptr_t)kept));
    module.file->recorded_path = module.name;

    char text[ST_BUILD_ID_TEXT_SIZE];
    bool ok = open_line(markup, before, kept, err);
    st_put_format(&markup->out, "BuildID=%s", st_build_id_format(&id, text));
    return ok;
}

/* `START:SIZE:load:MODULE_ID:MODE:ELF_ADDRESS` */
static bool parse_segment(const struct markup_element *element, struct st_markup_segment *segment,
                          uint64_t *module_id)
{
    const struct st_slice *fields = element->fields;
    struct st_slice mode = fields[4];
    uint64_t size;
    *segment = (struct st_markup_segment){0};
    for (size_t i = 0; i < st_min(mode.length, sizeof segment->mode - 1); i++) {
        segment->mode[i] = (char)tolower((uint8_t)mode.text[i]);
    }
    return st_llvm_parse_number(fields[0], &segment->start) &&
           st_llvm_parse_number(fields[1], &size) && size > 0 &&
           !__builtin_add_overflow(segment->start, size - 1, &segment->last) &&
           st_slice_is(fields[2], "load") && st_llvm_parse_number(fields[3], module_id) &&
           strspn(segment->mode, "rwx") == mode.length &&
           st_llvm_parse_number(fields[5], &segment->elf_addr);
}

static bool take_segment(struct st_markup *markup, struct st_slice before,
                         const struct markup_element *element, struct st_error *err)
{
    struct st_markup_segment segment;
    uint64_t module_id;
    if (!parse_segment(element, &segment, &module_id)) {
        return malformed(element, err);
    }
    segment.module = st_map_get_pointer(&markup->by_id, module_id);
    size_t place = place_of(&markup->segments, segment.last);
    if (!segment.module) {
        return st_fail(err, "no module has the id %" PRIu64, module_id);
    }
    if (place > 0 && markup->segments.items[place - 1].last >= segment.start) {
        return st_fail(err, "the mmap element at %#" PRIx64 " overlaps another", segment.start);
    }
    if (markup->segments.count == MOST_SEGMENTS) {
        return st_fail(err, "more than %d mmap elements without a reset", MOST_SEGMENTS);
    }

    bool ok = true;
    if (markup->line_module != segment.module) {
        ok = open_line(markup, before, segment.module, err);
        st_put(&markup->out, "adds");
    }
    insert(&markup->segments, &segment);
    insert(&markup->line_segments, &segment);
    return ok;
}

static bool take_reset(struct st_markup *markup, struct st_slice before, struct st_error *err)
{
    if (markup->by_id.count == 0) {
        return true;
    }
    bool ok = put_text(markup, before, err);
    st_put(&markup->out, "[[[reset]]]\n");
    markup->segments.count = 0;
    st_map_free(&markup->by_id);
    return ok;
}

/* What follows an element that describes the address space is dropped, as the format says. */
static bool filter_line(struct st_markup *markup, struct st_slice line, struct st_error *err)
{
    for (struct st_slice rest = line; rest.length > 0;) {
        struct markup_element element;
        struct st_slice text = take_element(&rest, &element);
        struct st_slice before = {line.text, (size_t)(text.text - line.text) + text.length};
        if (st_slice_is(element.tag, "module")) {
            return take_module(markup, before, &element, err);
        }
        if (st_slice_is(element.tag, "mmap")) {
            return take_segment(markup, before, &element, err);
        }
        if (st_slice_is(element.tag, "reset")) {
            return take_reset(markup, before, err);
        }
    }

    bool ok = put_text(markup, line, err);
    st_put_char(&markup->out, '\n');
    return ok;
}

bool st_markup_filter(void *context, struct st_slice line, struct st_error *err)
{
    struct st_markup *markup = context;
    bool ok = filter_line(markup, line, err);
    st_must(!markup->out.failed);
    return ok;
}

bool st_markup_write(void *context, struct st_error *err)
{
    struct st_markup *markup = context;
    return st_buffer_flush(&markup->out, STDOUT_FILENO, err) || st_fail_in(err, "standard output");
}

void st_markup_init(struct st_markup *markup, struct symtrail *symbolizer)
{
    *markup = (struct st_markup){0};
    st_llvm_modules_init(&markup->files, symbolizer);
}

void st_markup_free(struct st_markup *markup)
{
    st_buffer_free(&markup->out);
    st_llvm_modules_free(&markup->files);
    st_map_free(&markup->by_id);
    st_vec_free(&markup->segments);
    st_vec_free(&markup->line_segments);
}
