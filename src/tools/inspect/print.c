#include "tools/inspect/print.h"

#include <inttypes.h>

#include "io/escape.h"
#include "module/reason.h"
#include "module/symbols_by_name.h"
#include "tools/inspect/advice.h"

#define LABEL_WIDTH 13
#define MOST_ATTEMPTS_SHOWN 24 /* of one kind; a program may have thousands of .dwo files */

static const struct words {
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

static const char *machine_of(const struct st_elf *elf)
{
    switch (elf->machine) {
    case EM_X86_64:
        return "x86-64";
    case EM_386:
        return "i386";
    case EM_AARCH64:
        return "aarch64";
    case EM_ARM:
        return "arm";
    case EM_RISCV:
        return elf->is_64 ? "riscv64" : "riscv32";
    case EM_PPC:
        return "ppc";
    case EM_PPC64:
        return "ppc64";
    case EM_S390:
        return "s390";
    case EM_MIPS:
        return "mips";
    default:
        return "other";
    }
}

static void put_label(struct st_buffer *out, const char *label)
{
    st_put_format(out, "%-*s", LABEL_WIDTH, label);
}

/* Left out if there is no value. */
static void put_row(struct st_buffer *out, const char *label, const char *lead, const char *value)
{
    if (value) {
        put_label(out, label);
        st_put(out, lead);
        st_put_printable(out, st_slice_of(value));
        st_put_char(out, '\n');
    }
}

static void put_files_text(struct st_buffer *out, const struct st_inspection *self)
{
    static const struct words tables[] = {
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
    put_row(out, "machine", "", module->elf ? machine_of(module->elf) : NULL);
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
            st_put_printable(out, st_untyped_slice(tally->example));
            st_put_format(out, ": %s\n", symtrail_reason_text(reason));
        }
    }
}

static void put_attempts_text(struct st_buffer *out, const struct st_inspection *self,
                              enum st_file_kind sought)
{
    size_t count = 0;
    ST_VEC_EACH (attempt, &self->attempts) {
        if (attempt->sought != sought || ++count > MOST_ATTEMPTS_SHOWN) {
            continue;
        }
        if (count == 1) {
            st_put_format(out, "\nLooked for %s:\n", kinds[sought].text);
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

static void put_advice(struct st_buffer *out, const struct st_inspection *self, bool as_json)
{
    struct st_buffer advice = {0};
    st_put_advice(&advice, self);
    out->failed |= advice.failed;
    for (size_t at = 0; !advice.failed && at < advice.bytes.count;) {
        struct st_slice sentence = st_slice_of(advice.bytes.items + at);
        if (as_json) {
            st_put(out, at ? "," : "");
            st_put_json_string(out, sentence);
        } else {
            st_put(out, at ? "  " : "\nTo get more:\n  ");
            st_put_printable(out, sentence);
            st_put_char(out, '\n');
        }
        at += sentence.length + 1;
    }
    st_buffer_free(&advice);
}

void st_put_inspection_text(struct st_buffer *out, const struct st_inspection *inspection)
{
    put_files_text(out, inspection);
    put_tallies_text(out, inspection);
    for (enum st_file_kind sought = 0; sought < ST_FILE_KINDS; sought++) {
        put_attempts_text(out, inspection, sought);
    }
    put_advice(out, inspection, false);
}

/* `lead` is all that comes before the value. */
static void put_member(struct st_buffer *out, const char *lead, const char *value)
{
    st_put(out, lead);
    st_put_json_string(out, st_slice_of(value));
}

void st_put_inspection_json(struct st_buffer *out, const struct st_inspection *inspection)
{
    const struct st_module *module = inspection->module;
    put_member(out, "{\"module\":", module->path);
    put_member(out, ",\"format\":", module->format_name);
    put_member(out, ",\"machine\":", module->elf ? machine_of(module->elf) : NULL);
    put_member(out, ",\"build_id\":", module->build_id_text);
    put_member(out, ",\"debug_link\":", inspection->debug_link);
    put_member(out, ",\"symbols\":", inspection->symbols);
    put_member(out, ",\"debug_file\":", inspection->files[ST_KIND_DEBUG_FILE]);
    put_member(out, ",\"supplement\":", inspection->files[ST_KIND_SUPPLEMENT]);
    put_member(out, ",\"package\":", inspection->files[ST_KIND_PACKAGE]);

    st_put(out, ",\"functions\":{");
    for (uint32_t reason = 0; reason < ST_INSPECTED_REASONS; reason++) {
        uint64_t count = inspection->tallies[reason].count;
        if (count > 0 || reason == SYMTRAIL_COMPLETE) {
            st_put_format(out, "%s\"%s\":%" PRIu64, reason ? "," : "", st_reason_key(reason),
                          count);
        }
    }

    st_put(out, "},\"searched\":[");
    ST_VEC_EACH (attempt, &inspection->attempts) {
        st_put(out, attempt > inspection->attempts.items ? "," : "");
        put_member(out, "{\"for\":", kinds[attempt->sought].key);
        put_member(out, ",\"place\":", attempt->place);
        put_member(out, ",\"result\":", verdicts[attempt->verdict]);
        put_member(out, ",\"why\":", attempt->why);
        st_put_char(out, '}');
    }
    st_put(out, "],\"advice\":[");
    put_advice(out, inspection, true);
    st_put(out, "]}\n");
}

struct listing {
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
    struct listing *listing = context;
    struct st_buffer *out = listing->out;
    struct symtrail_result result;
    out->failed |= !st_inspection_look_up(listing->inspection, &symbol->elf_addr, 1, &result);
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
        put_member(out, "{\"name\":", listing->name);
        st_put_format(out, ",\"address\":\"0x%" PRIx64 "\",\"size\":%" PRIu64, address,
                      symbol->size);
        put_member(out, ",\"kind\":", kind);
        put_member(out, ",\"section\":", section ? section->name : NULL);
        put_member(out, ",\"file\":", frame->file);
        st_put_format(out, ",\"line\":%" PRIu32 "}\n", frame->line);
        return true;
    }

    st_put_printable(out, st_slice_of(listing->name));
    st_put_format(out, ": 0x%" PRIx64 ", %" PRIu64 " byte%s of %s%s", address, symbol->size,
                  st_plural(symbol->size), kind, section ? " in " : "");
    st_put_printable(out, st_slice_of(section ? section->name : ""));
    if (frame->file && frame->line) {
        st_put(out, ", at ");
        st_put_untyped(out, frame->file);
        st_put_format(out, ":%" PRIu32, frame->line);
    }
    st_put_char(out, '\n');
    return true;
}

void st_put_named_symbols(struct st_buffer *out, const struct st_inspection *inspection,
                          const char *name, bool as_json)
{
    struct listing listing = {out, inspection, name, as_json, false};
    if (!st_module_each_named(inspection->module, st_slice_of(name), put_symbol, &listing)) {
        out->failed = true;
    }
    if (listing.has_any) {
        return;
    }

    bool is_stripped = !inspection->module->has_all_symbols;
    if (as_json) {
        put_member(out, "{\"name\":", name);
        st_put_format(out, ",\"address\":null,\"reason\":\"%s\"}\n",
                      st_reason_key(is_stripped ? SYMTRAIL_STRIPPED : SYMTRAIL_NO_SYMBOL));
    } else {
        st_put_printable(out, st_slice_of(name));
        st_put_format(out, ": no such symbol%s\n", is_stripped ? " (the file is stripped)" : "");
    }
}
