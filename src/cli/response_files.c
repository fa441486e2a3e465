#include "cli/response_files.h"

#include <libiberty/libiberty.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

#define MAX_FILES 2000 /* as in GNU's tools; more means that one names itself */
#define MAX_FILE_SIZE (256 * ST_MIB)

/* Inserts the words of `text` before word `index`. */
static bool insert(struct st_arguments *out, size_t index, const char *text, struct st_error *err)
{
    text += strspn(text, " \t\r\n");
    char **words = *text ? buildargv(text) : NULL;
    size_t count = (size_t)countargv(words);
    if (!st_vec_reserve(&out->words, count + 1)) {
        freeargv(words);
        return st_fail_memory(err);
    }

    char **place = out->words.items + index;
    memmove((void *)(place + count), (void *)place, (out->words.count + 1 - index) * sizeof *place);
    for (size_t i = 0; i < count; i++) {
        place[i] = words[i];
    }
    out->words.count += count;
    free((void *)words);
    return true;
}

/* Replaces word `index` with the words of the file that it names. */
static bool splice(struct st_arguments *out, size_t index, struct st_error *err)
{
    char **place = out->words.items + index;
    st_bytes text = {0};
    bool ok = st_read_whole(*place + 1, MAX_FILE_SIZE, &text, err);
    if (ok) {
        free(*place);
        memmove((void *)place, (void *)(place + 1), (out->words.count-- - index) * sizeof *place);
        text.items[text.count] = '\0';
        const char *start = (char *)text.items;
        ok = insert(out, index, start + (strncmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0), err);
    }
    st_vec_free(&text);
    return ok;
}

bool st_arguments_expand(struct st_arguments *out, const char *defaults, int argc, char **argv,
                         struct st_error *err)
{
    if (!st_vec_reserve(&out->words, (size_t)argc + 1)) {
        return st_fail_memory(err);
    }
    for (int i = 0; i < argc; i++) {
        char *copy = strdup(argv[i]);
        if (!copy) {
            return st_fail_memory(err);
        }
        out->words.items[out->words.count++] = copy;
    }
    out->words.items[out->words.count] = NULL;
    if (defaults && !insert(out, 1, defaults, err)) {
        return false;
    }

    int files = 0;
    for (size_t i = 1; i < out->words.count;) {
        const char *word = out->words.items[i];
        if (word[0] != '@' || access(word + 1, R_OK) != 0) {
            i++;
        } else if (++files > MAX_FILES) {
            return st_fail(err, "%s: more than %d @files; does one name itself?", word + 1,
                           MAX_FILES);
        } else if (!splice(out, i, err)) {
            return false;
        }
    }
    return true;
}

void st_arguments_free(struct st_arguments *arguments)
{
    ST_VEC_EACH (word, &arguments->words) {
        free(*word);
    }
    st_vec_free(&arguments->words);
}
