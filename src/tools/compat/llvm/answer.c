#include "tools/compat/llvm/answer.h"

#include <inttypes.h>

#include "base/must.h"
#include "base/scan.h"

void st_llvm_frames_begin(struct st_llvm_frames *frames, const struct st_llvm_style *style,
                          const struct st_llvm_answer *answer)
{
    *frames = (struct st_llvm_frames){style, answer, &answer->result->frame, {{0}, 0, 0}};
    bool needs_chain = style->layout == ST_LLVM_LAYOUT_JSON || style->verbose ||
                       style->paths == ST_LLVM_PATHS_RELATIVE;
    if (needs_chain && answer->variables && answer->result->reason != SYMTRAIL_FILE_CHANGED) {
        frames->chain = st_chain_at(answer->variables->module, answer->result->elf_address);
    }
}

static void add_link(struct st_llvm_frames *frames, struct st_llvm_frame *out)
{
    const struct st_llvm_answer *answer = frames->answer;
    struct st_chain_link link =
        st_chain_next(&frames->chain, frames->style->paths == ST_LLVM_PATHS_RELATIVE);
    out->file = link.relative_file.text ? link.relative_file : out->file;
    out->start_file =
        link.relative_start_file.text ? link.relative_start_file : st_text_slice(link.start_file);
    out->start_path = link.start_file;
    out->start_line = link.start_line;
    out->has_start_address = link.has_entry;
    out->start_address = link.entry_elf_addr + (answer->looked_up - answer->result->elf_address);
}

bool st_llvm_frames_next(struct st_llvm_frames *frames, struct st_llvm_frame *out)
{
    const struct st_llvm_style *style = frames->style;
    const struct st_llvm_answer *answer = frames->answer;
    const struct symtrail_frame *place = frames->next;
    if (!place) {
        return false;
    }

    bool is_approximate = style->skips_line_zero && (place->column & ST_APPROXIMATE);
    *out = (struct st_llvm_frame){
        .function = style->names == ST_LLVM_NAMES_NONE ? NULL : st_frame_function(place),
        .place = place,
        .file = st_text_slice(st_frame_file(place)),
        .column = place->column - (is_approximate ? ST_APPROXIMATE : 0),
        .is_approximate = is_approximate,
    };
    if (frames->chain.resolver.cu_table) {
        add_link(frames, out);
    }
    if (style->paths == ST_LLVM_PATHS_BASE) {
        out->file = out->file.text ? st_base_name(out->file) : out->file;
        out->start_file = out->start_file.text ? st_base_name(out->start_file) : out->start_file;
    }

    /* The last frame is named after the symbol. In the GNU style, only if it is the outermost. */
    bool is_by_name = answer->symbol.length > 0;
    frames->next = style->inlines && !is_by_name ? place->caller : NULL;
    bool takes_symbol =
        style->layout == ST_LLVM_LAYOUT_GNU && !is_by_name ? !place->caller : !frames->next;
    if (takes_symbol && style->names == ST_LLVM_NAMES_LINKAGE && answer->outer_name) {
        out->function = answer->outer_name;
        out->has_start_address = true;
        out->start_address = answer->looked_up - answer->result->offset;
    }
    return true;
}

struct st_datum st_llvm_datum(const struct st_llvm_answer *answer)
{
    struct st_datum datum = {0};
    if (answer->variables) {
        st_must(
            st_variables_describe(answer->variables, answer->looked_up, answer->result, &datum));
    }
    datum.symbol = datum.symbol && answer->outer_name ? answer->outer_name : datum.symbol;
    return datum;
}

void st_llvm_visit_locals(const struct st_llvm_answer *answer, st_local_visitor *visit,
                          void *context)
{
    if (answer->variables) {
        st_must(st_variables_visit_locals(answer->variables, answer->result->elf_address, visit,
                                          context));
    }
}

void st_put_llvm_context(struct st_buffer *out, const struct st_llvm_style *style,
                         const struct symtrail_frame *place)
{
    struct st_error ignored;
    struct st_file *file =
        style->context_lines && place->file ? st_file_open(place->file, true, &ignored) : NULL;
    if (!file) {
        return;
    }

    uint64_t before = style->context_lines / 2;
    uint64_t first = place->line > before ? place->line - before : 1;
    uint64_t last = first + style->context_lines - 1;
    int width = 0;
    for (uint64_t power = 1; power < last; power *= 10) {
        width++;
    }

    struct st_slice source = {(const char *)file->bytes, file->bytes ? file->size : 0};
    for (uint64_t number = 1; number <= last && source.length > 0; number++) {
        struct st_slice line = st_scan_until(&source, '\n');
        if (number >= first) {
            st_put_format(out, "%*" PRIu64 " %c: ", width, number,
                          number == place->line ? '>' : ' ');
            line.length -= line.length > 0 && line.text[line.length - 1] == '\r';
            st_put_bytes(out, line.text, line.length);
            st_put_char(out, '\n');
        }
    }
    st_file_close(file);
}
