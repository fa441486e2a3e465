#include "tools/inspect/print.h"

#include <inttypes.h>

#include "arch/arch.h"
#include "base/must.h"
#include "io/json.h"
#include "module/reason.h"
#include "module/symbols_by_name.h"
#include "symbolize/batch.h"

#define LABEL_WIDTH 13
#define MOST_ATTEMPTS_SHOWN 24 /* of one kind; a program may have thousands of .dwo files */

static const struct keyed_text {
    const char *key;
    const char *text;
} kinds[ST_FILE_KINDS] = {
    [ST_KIND_PROGRAM] = {"program", "the program"},
    [ST_KIND_DEBUG_FILE] = {"debug_file", "a debug file"},
    [ST_KIND_SUPPLEMENT] = {"supplement", "the supplementary file"},
    [ST_KIND_PACKAGE] = {"package", "a .dwp package"},
    [ST_KIND_SPLIT_FILE] = {"split_file", ".dwo files"},
};

static const char *const verdicts[] = {
    [ST_ABSENT] = "absent",    [ST_REFUSED] = "refused", [ST_LAST_RESORT] = "partial",
    [ST_PASSABLE] = "partial", [ST_FOUND] = "found",
};

static void put_label(struct st_buffer *out, const char *label)
{
    st_put_format(out, "%-*s", LABEL_WIDTH, label);
}

/* Left out if there is no value. */
static void put_row(struct st_buffer *out, const char *label, const char *prefix, const char *value)
{
    if (value) {
        put_label(out, label);
        st_put(out, prefix);
        st_put_printable(out, st_slice_of(value));
        st_put_char(out, '\n');
    }
}

static void put_files_text(struct st_buffer *out, const struct st_inspection *self)
{
    static const struct keyed_text tables[] = {
        {"full", "all, from "},
        {"mini", "the exports and MiniDebugInfo, from "},
        {"go", "the functions in Go's line table, from "},
        {"exports", "only the exports, from "},
        {"none", "none in "},
    };
    const struct st_module *module = self->module;
    const char *debug_file = self->files[ST_KIND_DEBUG_FILE];
    const char *supplement = self->files[ST_KIND_SUPPLEMENT];
    put_row(out, "file", "", module->path);
    put_row(out, "format", "", module->format_name);
    put_row(out, "machine", "", module->elf ? module->elf->arch->name : NULL);
    put_row(out, "build id", "", module->build_id_text ? module->build_id_text : "none");
    put_row(out, "debug link", "", self->debug_link);
    for (size_t i = 0; i < ST_COUNT(tables); i++) {
        put_row(out, "symbols", tables[i].text,
                strcmp(tables[i].key, self->symbols) == 0 ? self->symbols_from : NULL);
    }
    const char *lack = module->has_bad_debug_data ? "damaged" : "none";
    put_row(out, "debug data", "", debug_file ? debug_file : lack);
    put_row(out, "supplement",
            supplement ? "" : "not found: ", supplement ? supplement : self->supplement_link);
    put_row(out, "package", "", self->files[ST_KIND_PACKAGE]);
}

static void put_tallies_text(struct st_buffer *out, const struct st_inspection *self)
{
    put_label(out, "functions");
    st_put_format(out, "%" PRIu64 ", of which %" PRIu64 " have files, lines and inlines\n",
                  self->function_count, self->tallies[SYMTRAIL_COMPLETE].count);
    for (uint32_t reason = SYMTRAIL_COMPLETE + 1; reason < ST_INSPECTED_REASONS; reason++) {
        const struct st_inspection_tally *tally = &self->tallies[reason];
        if (tally->count > 0) {
            put_label(out, "");
            st_put_format(out, "%" PRIu64 ", such as ", tally->count);
            st_put_printable(out, st_slice_of(tally->example));
            st_put_format(out, ": %s\n", symtrail_reason_text(reason));
        }
    }
}

static void put_attempts_text(struct st_buffer *out, const struct st_inspection *self,
                              enum st_file_kind file_kind)
{
    size_t count = 0;
    ST_VEC_EACH (attempt, &self->attempts) {
        if (attempt->kind != file_kind || ++count > MOST_ATTEMPTS_SHOWN) {
            continue;
        }
        if (count == 1) {
            st_put_format(out, "\nLooked for %s:\n", kinds[file_kind].text);
        }
        st_put_format(out, "  %-9s", verdicts[attempt->verdict]);
        st_put_printable(out, st_slice_of(attempt->why ? attempt->why : attempt->place));
        st_put_char(out, '\n');
    }
    if (count > MOST_ATTEMPTS_SHOWN) {
        st_put_format(out, "  and in %zu more place%s, which --format json lists\n",
                      count - MOST_ATTEMPTS_SHOWN, st_plural(count - MOST_ATTEMPTS_SHOWN));
    }
}

void st_put_inspection_text(struct st_buffer *out, const struct st_inspection *inspection)
{
    put_files_text(out, inspection);
    put_tallies_text(out, inspection);
    for (enum st_file_kind file_kind = 0; file_kind < ST_FILE_KINDS; file_kind++) {
        put_attempts_text(out, inspection, file_kind);
    }
    ST_VEC_EACH (sentence, &inspection->advice) {
        st_put(out, sentence == inspection->advice.items ? "\nTo get more:\n  " : "  ");
        st_put_printable(out, st_slice_of(*sentence));
        st_put_char(out, '\n');
    }
}

static void put_attempts_json(struct st_json *json, const struct st_inspection *inspection)
{
    st_json_array(json, "searched");
    ST_VEC_EACH (attempt, &inspection->attempts) {
        st_json_object(json, NULL);
        st_json_string(json, "for", kinds[attempt->kind].key);
        st_json_string(json, "place", attempt->place);
        st_json_string(json, "result", verdicts[attempt->verdict]);
        st_json_string(json, "why", attempt->why);
        st_json_end_object(json);
    }
    st_json_end_array(json);
}

void st_put_inspection_json(struct st_buffer *out, const struct st_inspection *inspection)
{
    const struct st_module *module = inspection->module;
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_string(&json, "module", module->path);
    st_json_string(&json, "format", module->format_name);
    st_json_string(&json, "machine", module->elf ? module->elf->arch->name : NULL);
    st_json_string(&json, "build_id", module->build_id_text);
    st_json_string(&json, "debug_link", inspection->debug_link);
    st_json_string(&json, "symbols", inspection->symbols);
    st_json_string(&json, "debug_file", inspection->files[ST_KIND_DEBUG_FILE]);
    st_json_string(&json, "supplement", inspection->files[ST_KIND_SUPPLEMENT]);
    st_json_string(&json, "package", inspection->files[ST_KIND_PACKAGE]);

    st_json_object(&json, "functions");
    for (uint32_t reason = 0; reason < ST_INSPECTED_REASONS; reason++) {
        uint64_t count = inspection->tallies[reason].count;
        if (count > 0 || reason == SYMTRAIL_COMPLETE) {
            st_json_number(&json, st_reason_key(reason), count);
        }
    }
    st_json_end_object(&json);

    put_attempts_json(&json, inspection);
    st_json_array(&json, "advice");
    ST_VEC_EACH (sentence, &inspection->advice) {
        st_json_string(&json, NULL, *sentence);
    }
    st_json_end_array(&json);
    st_json_end_object(&json);
    st_json_end_line(&json);
}

struct symbol_listing {
    struct st_buffer *out;
    const struct st_inspection *inspection;
    const char *name;
    bool as_json;
    bool has_any;
};

static const struct st_elf_section *section_at(const struct st_elf *elf, uint64_t elf_addr)
{
    for (size_t i = 0; elf && i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if ((section->flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC &&
            elf_addr - section->elf_addr < section->size) {
            return section;
        }
    }
    return NULL;
}

static bool put_symbol(const struct st_found_symbol *symbol, void *context)
{
    struct symbol_listing *listing = context;
    struct st_buffer *out = listing->out;
    struct symtrail_result result;
    struct st_query query = {listing->inspection->module, symbol->elf_addr};
    st_must(st_lookup_queries(listing->inspection->symbolizer, &query, 1, &result) == 0);
    const struct symtrail_frame *frame = &result.frame;
    while (frame->caller) {
        frame = frame->caller;
    }

    const struct st_elf *elf = listing->inspection->module->elf;
    const struct st_elf_section *section = section_at(elf, symbol->elf_addr);
    uint64_t address = symbol->elf_addr - (section && elf->type == ET_REL ? section->elf_addr : 0);
    const char *kind = symbol->space == ST_SPACE_CODE ? "code" : "data";
    listing->has_any = true;
    if (listing->as_json) {
        struct st_json json = st_json_into(out);
        st_json_object(&json, NULL);
        st_json_string(&json, "name", listing->name);
        st_json_address(&json, "address", address);
        st_json_number(&json, "size", symbol->size);
        st_json_string(&json, "kind", kind);
        st_json_string(&json, "section", section ? section->name : NULL);
        st_json_string(&json, "file", frame->file);
        st_json_number(&json, "line", frame->line);
        st_json_end_object(&json);
        st_json_end_line(&json);
        return true;
    }

    st_put_printable(out, st_slice_of(listing->name));
    st_put_format(out, ": 0x%" PRIx64 ", %" PRIu64 " byte%s of %s%s", address, symbol->size,
                  st_plural(symbol->size), kind, section ? " in " : "");
    st_put_printable(out, st_slice_of(section ? section->name : ""));
    if (frame->file && frame->line) {
        st_put(out, ", at ");
        st_put_printable(out, st_slice_of(frame->file));
        st_put_format(out, ":%" PRIu32, frame->line);
    }
    st_put_char(out, '\n');
    return true;
}

void st_put_named_symbols(struct st_buffer *out, const struct st_inspection *inspection,
                          const char *name, bool as_json)
{
    struct symbol_listing listing = {out, inspection, name, as_json, false};
    st_must(st_module_each_named(inspection->module, st_slice_of(name), put_symbol, &listing));
    if (listing.has_any) {
        return;
    }

    bool is_stripped = !inspection->module->has_all_symbols;
    if (as_json) {
        struct st_json json = st_json_into(out);
        st_json_object(&json, NULL);
        st_json_string(&json, "name", name);
        st_json_null(&json, "address");
        st_json_string(&json, "reason",
                       st_reason_key(is_stripped ? SYMTRAIL_STRIPPED : SYMTRAIL_NO_SYMBOL));
        st_json_end_object(&json);
        st_json_end_line(&json);
    } else {
        st_put_printable(out, st_slice_of(name));
        st_put_format(out, ": no such symbol%s\n", is_stripped ? " (the file is stripped)" : "");
    }
}
