/* A file is read in one pass and written in a second, since a map may follow its frames. */
#include "tools/crash/asys/layouts.h"

#include "arch/arch.h"
#include "base/path.h"
#include "io/escape.h"
#include "print/gnu.h"
#include "tools/crash/formats/ascend.h"
#include "tools/crash/resolve/resolve.h"

#define GAP "    "
#define BLIND_SHIFT 4 /* from a return address into its call, where the machine is not known */
#define IGNORE_INDENT 20

struct asys_file {
    const struct st_analyze_request *request;
    const struct st_settings *settings;
    struct st_parsed_crash parsed;
    struct st_slice section; /* of a stackcore: the last heading */
    size_t next_frame;       /* the index of the next one to write */
    struct st_buffer answer; /* addr2line's, for that frame */
    struct st_buffer *out;
};

/* Whether a file was found for the frame, so that its result is an answer. */
static bool has_module(const struct asys_file *self, size_t index)
{
    const struct st_crash_file *file = self->parsed.raw_frames.items[index].file;
    return file && file->module &&
           self->parsed.crash.frames.items[index].result.reason != SYMTRAIL_MODULE_MISMATCHED;
}

static void put_line(struct st_buffer *out, struct st_slice line)
{
    st_put_bytes(out, line.text, line.length);
    st_put_char(out, '\n');
}

static bool parse_coretrace_map(struct st_slice line, struct st_map_row *row)
{
    struct st_slice start = line;
    return st_match(&start, "%x-%x ", NULL, NULL) && st_parse_map_row(line, row);
}

static void read_coretrace_line(struct asys_file *self, struct st_slice line)
{
    struct st_ascend_frame frame;
    struct st_map_row row;
    if (st_parse_coretrace_frame(line, false, &frame)) {
        struct st_raw_frame raw = st_coretrace_raw_frame(&frame);
        st_parsed_crash_add_frame(&self->parsed, frame.pc, &raw);
    } else if (parse_coretrace_map(st_slice_trim(line), &row)) {
        st_parsed_crash_add_mapping(&self->parsed, &row);
    }
}

/* What addr2line -Cifpa would print, or else the distance from the file's first mapping. */
static void describe_coretrace_frame(struct asys_file *self, size_t index)
{
    const struct symtrail_result *result = &self->parsed.crash.frames.items[index].result;
    const struct st_raw_frame *raw = &self->parsed.raw_frames.items[index];
    st_buffer_clear(&self->answer);
    if (!raw->file) {
        st_put(&self->answer, "??");
    } else if (!has_module(self, index)) {
        uint64_t shift = st_min(result->elf_address, raw->is_return ? BLIND_SHIFT : 0);
        st_put_address(&self->answer, result->elf_address - shift);
    } else {
        const struct st_elf *elf = raw->file->module->elf;
        struct st_gnu_style style = {
            .addresses = true,
            .functions = true,
            .inlines = true,
            .pretty = true,
            .base_names = self->request->base_names,
            .address_digits = elf && !elf->is_64 ? 8 : 16,
        };
        uint64_t mask = elf && elf->arch == &st_arch_aarch64 ? ~(uint64_t)3 : UINT64_MAX;
        st_put_result_gnu(&self->answer, &style, result->elf_address & mask, result);
    }
}

static void put_coretrace_frame(struct asys_file *self, uint64_t pc)
{
    const struct st_crash_file *file = self->parsed.raw_frames.items[self->next_frame].file;
    describe_coretrace_frame(self, self->next_frame++);
    for (struct st_slice rest = st_buffer_slice(&self->answer); rest.length > 0;) {
        struct st_slice words = st_slice_trim(st_scan_until(&rest, '\n'));
        st_put_address(self->out, pc);
        st_put(self->out, GAP);
        st_put_bytes(self->out, words.text, words.length);
        st_put(self->out, GAP);
        st_put_without_controls(self->out, file ? st_text_slice(file->path) : st_slice_of("??"));
        st_put_char(self->out, '\n');
    }
}

static bool is_left_out(struct st_slice line)
{
    struct st_map_row row;
    if (st_slice_starts(line, "Signal") || st_slice_starts(line, "[<0>]") ||
        st_find(line, "(deleted)")) {
        return false;
    }
    return st_find(line, "uburma") || st_find(line, "davinci_manager") ||
           parse_coretrace_map(line, &row);
}

/* The maps go, and each frame gets addr2line's text. */
static void write_coretrace_line(struct asys_file *self, struct st_slice line)
{
    struct st_ascend_frame frame;
    struct st_slice trimmed = st_slice_trim(line);
    if (st_parse_coretrace_frame(line, false, &frame)) {
        put_coretrace_frame(self, frame.pc);
    } else if (st_parse_coretrace_thread(trimmed, false, NULL, NULL, NULL)) {
        st_put_char(self->out, '\n');
        put_line(self->out, trimmed);
    } else if (!is_left_out(trimmed)) {
        put_line(self->out, trimmed);
    }
}

/* Whether the line is in the section with this heading. Each line must pass through here. */
static bool is_in_section(struct asys_file *self, struct st_slice line, const char *heading)
{
    if (st_slice_starts(line, "[")) {
        self->section = line;
        return false;
    }
    return st_slice_starts(self->section, heading);
}

static void read_stackcore_line(struct asys_file *self, struct st_slice line)
{
    struct st_ascend_frame frame;
    struct st_map_row row;
    if (is_in_section(self, line, "[maps]") && st_parse_map_row(line, &row)) {
        st_parsed_crash_add_mapping(&self->parsed, &row);
    } else if (is_in_section(self, line, "[stack]") &&
               st_parse_stackcore_frame(line, false, &frame) && frame.path.length) {
        struct st_raw_frame raw = st_stackcore_raw_frame(&self->parsed, &frame);
        st_parsed_crash_add_frame(&self->parsed, frame.pc, &raw);
    }
}

/* With a symbol path, the crash is another machine's, and our own libraries are not its. */
static bool is_given(const struct st_settings *settings, const char *path)
{
    bool found = settings->symbol_paths.count == 0 || settings->sysroot;
    ST_VEC_EACH (folder, &settings->symbol_paths) {
        found |= st_path_is_under(path, *folder);
    }
    return found;
}

static void put_number(struct st_buffer *out, uint64_t number)
{
    st_put(out, number < 10 ? "#0" : "#");
    st_put_decimal(out, number);
}

static void put_unresolved(struct st_buffer *out, const struct st_ascend_frame *frame)
{
    put_number(out, frame->number);
    for (struct st_slice rest = frame->fields; rest.length > 0;) {
        struct st_slice word = st_scan_word(&rest);
        st_put_char(out, ' ');
        st_put_bytes(out, word.text, word.length);
    }
    st_put_char(out, '\n');
}

/* `answer` is what addr2line -Cfi prints: a name and a source location for each frame. */
static void put_resolved(struct st_buffer *out, const struct st_ascend_frame *frame,
                         struct st_slice answer)
{
    struct st_slice fields = frame->fields;
    struct st_slice pc = st_scan_word(&fields);
    for (bool is_first = true; answer.length > 0; is_first = false) {
        struct st_slice function = st_scan_until(&answer, '\n');
        struct st_slice location = st_scan_until(&answer, '\n');
        put_number(out, frame->number);
        st_put_char(out, ' ');
        if (is_first) {
            st_put_bytes(out, pc.text, pc.length);
        } else {
            st_put_repeated(out, ' ', pc.length);
        }

        st_put_char(out, ' ');
        st_put_bytes(out, function.text, function.length);
        st_put(out, " in ");
        st_put_bytes(out, location.text, location.length);
        st_put(out, " from ");
        st_put_without_controls(out, st_base_name(frame->path));
        st_put_char(out, '\n');
    }
}

static void put_stackcore_frame(struct asys_file *self, const struct st_ascend_frame *frame)
{
    size_t index = self->next_frame++;
    const struct symtrail_result *result = &self->parsed.crash.frames.items[index].result;
    if (!has_module(self, index) || !is_given(self->settings, result->module)) {
        put_unresolved(self->out, frame);
        return;
    }

    struct st_gnu_style style = {
        .functions = true, .inlines = true, .base_names = self->request->base_names};
    st_buffer_clear(&self->answer);
    st_put_result_gnu(&self->answer, &style, 0, result);
    put_resolved(self->out, frame, st_buffer_slice(&self->answer));
}

/* Each frame of a [stack] section gets its names. */
static void write_stackcore_line(struct asys_file *self, struct st_slice line)
{
    struct st_ascend_frame frame;
    bool is_in_stack = is_in_section(self, line, "[stack]");
    bool is_frame = st_parse_stackcore_frame(line, false, &frame);
    if (is_frame && !frame.path.length) {
        put_number(self->out, frame.number);
        st_put_repeated(self->out, ' ', IGNORE_INDENT);
        st_put(self->out, "Ignore\n");
    } else if (is_frame && is_in_stack) {
        put_stackcore_frame(self, &frame);
    } else {
        put_line(self->out, line);
    }
}

static void each_line(struct asys_file *self, struct st_slice content,
                      void (*visit)(struct asys_file *self, struct st_slice line))
{
    self->section = (struct st_slice){0};
    while (content.length > 0) {
        visit(self, st_scan_until(&content, '\n'));
    }
}

bool st_asys_rewrite(const struct st_analyze_request *request, struct st_libraries *libraries,
                     struct st_hints *hints, struct st_slice content, struct st_buffer *out,
                     struct st_error *err)
{
    const char *mode = st_analyze_mode_names[request->mode];
    bool is_coretrace = request->mode == ST_ANALYZE_CORETRACE;
    struct asys_file self = {
        .request = request, .settings = &libraries->symbolizer->settings, .out = out};
    st_parsed_crash_init(&self.parsed, NULL, mode);
    each_line(&self, content, is_coretrace ? read_coretrace_line : read_stackcore_line);

    bool has_frames = self.parsed.crash.frames.count > 0;
    if (has_frames) {
        st_resolve(&self.parsed, libraries);
        each_line(&self, content, is_coretrace ? write_coretrace_line : write_stackcore_line);
        st_must(!self.answer.failed && !out->failed);
        st_hints_add(hints, &self.parsed.crash, 0);
    }
    st_buffer_free(&self.answer);
    st_parsed_crash_free(&self.parsed);
    return has_frames || st_fail(err, "it has no frames in the %s format", mode);
}
