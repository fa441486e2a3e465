#include "print/source_lines.h"

#include <ctype.h>
#include <strings.h>
#include <unistd.h>

#include "base/dict.h"
#include "base/must.h"
#include "base/path.h"
#include "base/scan.h"
#include "base/sort.h"
#include "formats/dwarf/source_facts.h"
#include "io/escape.h"
#include "io/file.h"
#include "module/build_check.h"
#include "symbolize/variables.h"

#define MOST_KEPT (64 * ST_MIB)
#define LONGEST_SHOWN 200
#define MANY_NAMES 5
#define FOUND_PER_MISSING 4

struct st_source_text {
    st_bytes bytes;
    st_u32s starts; /* of its lines */
};

/* How much a text without a checksum has to show. */
enum source_demand {
    DEMAND_CHECKSUM,
    DEMAND_MANY_NAMES, /* more than a program could hold without having seen the file */
    DEMAND_SOME_NAME,
};

/* A zeroed one vouches for no line. */
struct source_verdict {
    bool is_compiled;
    st_u64s checked; /* st_sort_item(line, whether its names are there), sorted */
};

/* libiberty has it, and installs no header for it. */
void *md5_buffer(const char *buffer, size_t length, void *digest);

enum name_finding {
    MISSING,
    FOUND,
    UNCERTAIN,
};

/* Without its end. It is empty if there is no such line. */
static struct st_slice line_of(const struct st_source_text *text, uint32_t line)
{
    if (line == 0 || line > text->starts.count) {
        return (struct st_slice){0};
    }
    uint32_t start = text->starts.items[line - 1];
    uint32_t end =
        line < text->starts.count ? text->starts.items[line] - 1 : (uint32_t)text->bytes.count;
    struct st_slice content = {(const char *)text->bytes.items + start, end - start};
    content.length -= content.length && content.text[content.length - 1] == '\n';
    (void)(line == 1 && st_scan_literal(&content, "\xef\xbb\xbf")); /* compilers skip it too */
    return content;
}

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '$' || (uint8_t)byte >= 0x80;
}

static struct st_slice scan_identifier(struct st_slice *in)
{
    while (in->length && !is_word_byte(in->text[0])) {
        st_scan_drop(in, 1);
    }
    struct st_slice word = {in->text, 0};
    while (word.length < in->length && is_word_byte(in->text[word.length])) {
        word.length++;
    }
    st_scan_drop(in, word.length);
    return word;
}

/*
 * How the source spells a name of the debug data: `push` for push<int>, `Close` for Go's
 * os.(*File).Close. It is empty for a name that the compiler made up, such as {closure#0}.
 */
static struct st_slice spelling_of(const char *name)
{
    struct st_slice spelled = {name, strcspn(name, "<[")};
    const char *dot = memrchr(spelled.text, '.', spelled.length);
    st_scan_drop(&spelled, dot ? (size_t)(dot + 1 - name) : 0);
    bool is_go_closure =
        dot && spelled.length && isdigit((unsigned char)spelled.text[spelled.length - 1]);

    struct st_slice rest = spelled;
    bool is_identifier = scan_identifier(&rest).length == spelled.length;
    return is_identifier && !is_go_closure ? spelled : (struct st_slice){0};
}

/* What a macro declares is put down to the line that uses the macro. */
static bool is_macro_call(struct st_slice word, struct st_slice after)
{
    bool has_capital = false;
    bool has_small = false;
    for (size_t i = 0; i < word.length; i++) {
        has_capital |= isupper((unsigned char)word.text[i]) != 0;
        has_small |= islower((unsigned char)word.text[i]) != 0;
    }
    st_scan_blanks(&after);
    return st_slice_starts(after, "!") ||
           (has_capital && !has_small && st_slice_starts(after, "("));
}

/* Comments and directives are left out, because many files have the same ones. */
static bool is_code(struct st_slice line)
{
    st_scan_blanks(&line);
    return line.length && line.text[0] != '#' && line.text[0] != '/' &&
           !st_slice_starts(line, "* ");
}

static enum name_finding find_name(const struct st_source_text *text,
                                   const struct st_declared_name *declared)
{
    struct st_slice name = spelling_of(declared->name);
    struct st_slice line = line_of(text, declared->line);
    if (name.length == 0 || st_slice_starts(st_slice_trim(line), "#[")) {
        return UNCERTAIN;
    }

    enum name_finding finding = MISSING;
    for (struct st_slice rest = line; is_code(line) && rest.length;) {
        struct st_slice word = scan_identifier(&rest);
        size_t column = (size_t)(word.text - line.text) + 1;
        bool is_there = !declared->column || declared->column == column;
        if (column >= declared->column && st_slice_equal(word, name)) {
            return FOUND;
        }
        if (word.length && (is_macro_call(word, rest) ||
                            (is_there && declared->column && st_slice_starts(rest, "(")))) {
            finding = UNCERTAIN;
        }
    }
    return finding;
}

struct name_tally {
    size_t counts[UNCERTAIN + 1];
    struct st_map lines;  /* those where a name was found */
    struct st_dict names; /* those that were found first on their lines */
};

static void count(struct name_tally *tally, const struct st_declared_name *declared,
                  enum name_finding finding)
{
    tally->counts[finding]++;
    if (finding == FOUND && !st_map_get(&tally->lines, declared->line)) {
        st_must(st_map_put(&tally->lines, declared->line, 1));
        st_must(st_dict_put(&tally->names, ST_KEY(spelling_of(declared->name)), 1));
    }
}

/* Whether a text is the source that was compiled, by what the debug data says of that source. */
static void check_source(const struct st_source_text *text, const struct st_source_facts *facts,
                         enum source_demand demand, struct source_verdict *verdict)
{
    *verdict = (struct source_verdict){0};
    if (facts->has_md5) {
        _Alignas(uint32_t) uint8_t md5[ST_MD5_SIZE];
        md5_buffer((const char *)text->bytes.items, text->bytes.count, md5);
        verdict->is_compiled = memcmp(md5, facts->md5, sizeof md5) == 0;
        return;
    }
    if (demand == DEMAND_CHECKSUM) {
        return;
    }

    struct name_tally tally = {0};
    ST_VEC_EACH (declared, &facts->names) {
        enum name_finding finding = find_name(text, declared);
        count(&tally, declared, finding);
        if (finding != UNCERTAIN) {
            st_vec_add(&verdict->checked, st_sort_item(declared->line, finding));
        }
    }
    st_sort_unique(&verdict->checked);
    verdict->is_compiled = tally.names.count >= (demand == DEMAND_MANY_NAMES ? MANY_NAMES : 1) &&
                           tally.counts[FOUND] >= FOUND_PER_MISSING * tally.counts[MISSING];
    st_map_free(&tally.lines);
    st_dict_free(&tally.names);
}

/* Whether the checked line at this index has any of its names. Its FOUND sorts last. */
static bool is_in_place(const st_u64s *checked, size_t index)
{
    uint64_t found = st_sort_item(st_sort_key(checked->items[index]), FOUND);
    return checked->items[index] == found ||
           (index + 1 < checked->count && checked->items[index + 1] == found);
}

static bool begins_token(struct st_slice line, uint32_t column)
{
    if (column > line.length) {
        return false;
    }
    const char *at = line.text + column - 1;
    return !st_is_blank(*at) && !(column > 1 && is_word_byte(at[-1]) && is_word_byte(*at));
}

/* Whether the verdict covers this place too: an edit may have moved just a part of the file. */
static bool verdict_covers(const struct source_verdict *verdict, const struct st_source_text *text,
                           uint32_t line, uint32_t column)
{
    const st_u64s *checked = &verdict->checked;
    if (!verdict->is_compiled || checked->count == 0) {
        return verdict->is_compiled;
    }
    size_t after = st_count_at_most(checked->items, checked->count, st_sort_item(line, UINT32_MAX));
    return (after == 0 || is_in_place(checked, after - 1)) &&
           (after == checked->count || is_in_place(checked, after)) &&
           (column == 0 || begins_token(line_of(text, line), column));
}

/* The file here that is one of a unit's sources. */
struct st_unit_source {
    const struct st_source_text *text; /* NULL if there is none */
    struct source_verdict verdict;
};

/* The search for one. */
struct source_search {
    struct st_source_lines *sources;
    struct st_variables *dwarf;
    uint64_t unit_offset;
    const char *recorded_path;
    struct st_unit_source *found;
    bool has_facts;
    struct st_source_facts facts;
};

void st_source_lines_init(struct st_source_lines *sources, const struct st_source_options *options)
{
    *sources = (struct st_source_lines){.options = options};
    pthread_mutex_init(&sources->lock, NULL);
}

static void forget_all(struct st_source_lines *sources)
{
    ST_VEC_EACH (text, &sources->texts) {
        st_vec_free(&(*text)->bytes);
        st_vec_free(&(*text)->starts);
        free(*text);
    }
    ST_VEC_EACH (source, &sources->sources) {
        st_vec_free(&(*source)->verdict.checked);
        free(*source);
    }
    st_vec_free(&sources->texts);
    st_vec_free(&sources->sources);
    st_dict_free(&sources->texts_by_path);
    st_dict_free(&sources->sources_by_unit);
    st_dict_free(&sources->sources_by_address);
    sources->size = 0;
}

void st_source_lines_free(struct st_source_lines *sources)
{
    forget_all(sources);
    pthread_mutex_destroy(&sources->lock);
}

/* One that cannot be read has no lines.  */
static const struct st_source_text *text_at(struct st_source_lines *sources, const char *path,
                                            const struct stat *status)
{
    struct st_key key = ST_KEY(st_slice_of(path), st_key_of(status->st_mtim));
    struct st_source_text *text = st_dict_get_pointer(&sources->texts_by_path, key);
    if (text) {
        return text;
    }
    text = st_xnew(struct st_source_text);
    st_vec_add(&sources->texts, text);
    st_must(st_dict_put(&sources->texts_by_path, key, (uintptr_t)text));

    struct st_error ignored;
    bool is_read = st_read_whole(path, ST_LARGEST_SOURCE, &text->bytes, &ignored);
    struct st_slice left = {(const char *)text->bytes.items, is_read ? text->bytes.count : 0};
    while (left.length) {
        st_vec_add(&text->starts, (uint32_t)(text->bytes.count - left.length));
        st_scan_until(&left, '\n');
    }
    sources->size += text->bytes.capacity + sizeof(uint32_t) * text->starts.capacity;
    return text;
}

/* The headers of the C++ library have no ending. */
static bool is_named_as_source(const char *path)
{
    static const char *const endings[] = {
        "c",   "h",   "cc",  "cpp", "cxx", "c++", "cppm", "hh",  "hpp", "hxx",
        "h++", "inc", "inl", "ipp", "tcc", "tpp", "cu",   "cuh", "m",   "mm",
        "y",   "l",   "rs",  "go",  "d",   "zig", "adb",  "ads", "f",   "f90",
    };
    const char *dot = strrchr(st_base_name(st_slice_of(path)).text, '.');
    for (size_t i = 0; dot && i < ST_COUNT(endings); i++) {
        if (strcasecmp(dot + 1, endings[i]) == 0) {
            return true;
        }
    }
    return !dot && strstr(path, "/include/");
}

/* A folder that holds all of the user's files, such as the home, is no project. */
static bool is_in_project(const char *real_path, struct st_slice folder)
{
    struct st_path given;
    struct st_path real;
    const char *home = getenv("HOME");
    return st_path_format(&given, "%.*s", (int)folder.length, folder.text) &&
           realpath(given.text, real.text) && st_path_is_under(real_path, real.text) &&
           !(home && st_path_is_under(home, real.text));
}

/* A fresh checkout is newer than any program, so time says nothing in a folder that is named. */
static enum source_demand demand_of(const struct source_search *search, const char *real_path,
                                    const struct stat *status)
{
    const struct st_file *program = search->dwarf->module->file;
    if (!is_named_as_source(real_path)) {
        return DEMAND_CHECKSUM;
    }
    ST_VEC_EACH (folder, &search->sources->options->folders) {
        struct st_path real;
        if (realpath(*folder, real.text) && st_path_is_under(real_path, real.text)) {
            return DEMAND_SOME_NAME;
        }
    }
    if (!st_file_is_in_memory(program) &&
        st_is_later(status->st_mtim, program->opened_as.st_mtim)) {
        return DEMAND_CHECKSUM;
    }
    bool is_near = is_in_project(real_path, st_slice_of(".")) ||
                   is_in_project(real_path, st_dir_name(st_slice_of(program->path)));
    return is_near ? DEMAND_SOME_NAME : DEMAND_MANY_NAMES;
}

static bool try_path(struct source_search *search, const char *path)
{
    struct st_path real;
    struct stat status;
    if (!realpath(path, real.text) || stat(real.text, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size == 0 || (uint64_t)status.st_size > ST_LARGEST_SOURCE) {
        return false;
    }
    if (!search->has_facts) {
        search->has_facts = true;
        st_collect_source_facts(&search->dwarf->die_reader, search->unit_offset,
                                st_slice_of(search->recorded_path), &search->facts);
    }
    enum source_demand demand = demand_of(search, real.text, &status);
    if (!search->facts.has_md5 && (demand == DEMAND_CHECKSUM || !search->facts.names.count)) {
        return false;
    }

    struct st_unit_source *found = search->found;
    const struct st_source_text *text = text_at(search->sources, real.text, &status);
    st_vec_free(&found->verdict.checked);
    check_source(text, &search->facts, demand, &found->verdict);
    found->text = found->verdict.is_compiled ? text : NULL;
    return found->text;
}

/* In a folder, /build/src/a.c is sought as build/src/a.c, then as src/a.c, then as a.c. */
static bool try_folder(struct source_search *search, const char *folder)
{
    for (const char *tail = search->recorded_path; tail; tail = strchr(tail, '/')) {
        struct st_path path;
        tail += strspn(tail, "/");
        if (st_path_format(&path, "%s/%s", folder, tail) && try_path(search, path.text)) {
            return true;
        }
    }
    return false;
}

static struct st_unit_source *search_source(struct source_search *search)
{
    struct st_source_lines *sources = search->sources;
    search->found = st_xnew(struct st_unit_source);
    st_vec_add(&sources->sources, search->found);

    st_source_facts_init(&search->facts);
    bool is_found = false;
    ST_VEC_EACH (folder, &sources->options->folders) {
        is_found = is_found || try_folder(search, *folder);
    }
    if (!is_found) {
        try_path(search, search->recorded_path);
    }
    st_source_facts_free(&search->facts);
    sources->size += sizeof(uint64_t) * search->found->verdict.checked.capacity;
    return search->found;
}

/* A module may be closed, and another opened in its place; so a key has its file's identity. */
#define SOURCE_KEY(file, place, text)                                                              \
    ST_KEY(st_slice_of((file)->path), st_key_of((file)->start),                                    \
           st_key_of((file)->opened_as.st_ctim), st_key_of(place), st_slice_of(text))

static const struct st_unit_source *source_of_unit(struct st_source_lines *sources,
                                                   struct st_variables *dwarf, uint64_t elf_addr,
                                                   const char *recorded_path)
{
    static const struct st_unit_source none;
    struct source_search search = {
        .sources = sources, .dwarf = dwarf, .recorded_path = recorded_path};
    if (!st_variables_find_unit(dwarf, elf_addr, &search.unit_offset)) {
        return &none;
    }
    const struct st_file *file = dwarf->module->file;
    struct st_key key = SOURCE_KEY(file, search.unit_offset, recorded_path);
    struct st_unit_source *source = st_dict_get_pointer(&sources->sources_by_unit, key);
    if (!source) {
        source = search_source(&search);
        st_must(st_dict_put(&sources->sources_by_unit, key, (uintptr_t)source));
    }
    return source;
}

static const struct st_unit_source *source_at(struct st_source_lines *sources,
                                              struct st_module *module, uint64_t elf_addr,
                                              const char *recorded_path)
{
    const struct st_file *file = module->file;
    struct st_key key = SOURCE_KEY(file, elf_addr, recorded_path);
    const struct st_unit_source *source = st_dict_get_pointer(&sources->sources_by_address, key);
    if (source) {
        return source;
    }
    if (sources->size > MOST_KEPT) {
        forget_all(sources);
    }

    struct st_variables dwarf;
    st_variables_init(&dwarf, module);
    source = source_of_unit(sources, &dwarf, elf_addr, recorded_path);
    st_variables_free(&dwarf);
    st_must(st_dict_put(&sources->sources_by_address, key, (uintptr_t)source));
    sources->size += ST_KIB / 4;
    return source;
}

bool st_put_source_line(struct st_buffer *out, struct st_source_lines *sources,
                        struct st_module *module, uint64_t elf_addr,
                        const struct symtrail_frame *function)
{
    if (sources->options->is_off || !module || !module->file) {
        return false;
    }

    struct st_slice line = {0};
    pthread_mutex_lock(&sources->lock);
    const struct st_unit_source *source = source_at(sources, module, elf_addr, function->file);
    if (source->text &&
        verdict_covers(&source->verdict, source->text, function->line, function->column)) {
        line = st_slice_trim(line_of(source->text, function->line));
        line.length = st_min(line.length, LONGEST_SHOWN);
        st_put_with_tabs(out, line);
    }
    pthread_mutex_unlock(&sources->lock);
    return line.length > 0;
}
