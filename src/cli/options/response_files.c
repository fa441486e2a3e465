#include "cli/options/response_files.h"

#include <libiberty/libiberty.h>
#include <unistd.h>

#include "base/must.h"
#include "io/file.h"
#include "io/lines.h"
#include "io/overwrite.h"

#define MAX_FILES 2000 /* as in GNU's tools */
#define MAX_TEXT_SIZE (64 * ST_MIB)

struct argument_expansion {
    struct st_arguments *out;
    unsigned file_count;
    size_t text_size; /* of all files */
};

/* A file that is being expanded. */
struct response_file {
    struct stat status;
    const struct response_file *named_by;
};

static bool add_word(struct argument_expansion *self, const char *word,
                     const struct response_file *within, struct st_error *err);

static bool add_text(struct argument_expansion *self, const char *text,
                     const struct response_file *within, struct st_error *err)
{
    text += strspn(text, " \t\r\n");
    char **words = *text ? buildargv(text) : NULL;
    bool ok = true;
    for (char **word = words; ok && word && *word; word++) {
        ok = add_word(self, *word, within, err);
    }
    freeargv(words);
    return ok;
}

static bool is_open_already(const struct response_file *file)
{
    for (const struct response_file *outer = file->named_by; outer; outer = outer->named_by) {
        if (st_is_same_file(&outer->status, &file->status)) {
            return true;
        }
    }
    return false;
}

/* PowerShell writes UTF-16. */
static bool add_saved_text(struct argument_expansion *self, struct st_slice saved, const char *path,
                           const struct response_file *file, struct st_error *err)
{
    struct st_lines lines;
    struct st_slice line;
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    enum st_line_status status;
    st_lines_init_text(&lines, &saved);
    while ((status = st_lines_next_plain(&lines, &line, err)) == ST_LINE) {
        st_put_bytes(&text, line.text, line.length);
        st_put_char(&text, '\n');
    }
    st_lines_free(&lines);

    return (status == ST_LINE_END || st_fail_in(err, "%s", path)) &&
           add_text(self, st_must(st_buffer_string(&text)), file, err);
}

static bool add_file(struct argument_expansion *self, const char *path,
                     const struct response_file *file, struct st_error *err)
{
    if (is_open_already(file)) {
        return st_fail(err, "%s: this @file names itself", path);
    }

    ST_AUTO_FREE st_bytes text = {0};
    if (!st_read_whole(path, MAX_TEXT_SIZE, &text, err)) {
        return false;
    }
    self->text_size += text.count;
    if (++self->file_count > MAX_FILES || self->text_size > MAX_TEXT_SIZE) {
        return st_fail(err, "%s: more than %d @files, or %zu MiB of them", path, MAX_FILES,
                       MAX_TEXT_SIZE / ST_MIB);
    }
    return add_saved_text(self, (struct st_slice){(char *)text.items, text.count}, path, file, err);
}

static void add_copy(struct st_arguments *out, const char *word)
{
    st_vec_add(&out->words, st_must(strdup(word)));
}

static bool add_word(struct argument_expansion *self, const char *word,
                     const struct response_file *within, struct st_error *err)
{
    struct response_file file = {.named_by = within};
    if (word[0] == '@' && access(word + 1, R_OK) == 0 && stat(word + 1, &file.status) == 0) {
        return add_file(self, word + 1, &file, err);
    }
    add_copy(self->out, word);
    return true;
}

bool st_arguments_expand(struct st_arguments *out, const char *defaults, int argc, char **argv,
                         struct st_error *err)
{
    struct argument_expansion self = {.out = out};
    add_copy(out, argv[0]);
    bool ok = !defaults || add_text(&self, defaults, NULL, err);
    for (int i = 1; ok && i < argc; i++) {
        ok = add_word(&self, argv[i], NULL, err);
    }
    st_vec_add(&out->words, NULL);
    out->words.count--;
    return ok;
}

void st_arguments_free(struct st_arguments *arguments)
{
    ST_VEC_EACH (word, &arguments->words) {
        free(*word);
    }
    st_vec_free(&arguments->words);
}
