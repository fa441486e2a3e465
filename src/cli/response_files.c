#include "cli/response_files.h"

#include <libiberty/libiberty.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

#define MAX_FILES 2000 /* as in GNU's tools; more means that one names itself */
#define MAX_FILE_SIZE (256 * ST_MIB)

/* Replaces word `index` with the words of the file that it names. */
static bool splice(struct st_arguments *out, size_t index, struct st_error *err)
{
    st_bytes text = {0};
    if (!st_read_whole(out->words.items[index] + 1, MAX_FILE_SIZE, &text, err)) {
        st_vec_free(&text);
        return false;
    }
    text.items[text.count] = '\0';
    const char *start = (char *)text.items;
    start += strncmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    start += strspn(start, " \t\r\n");
    char **words = *start ? buildargv(start) : NULL;
    st_vec_free(&text);

    size_t count = (size_t)countargv(words);
    if (!st_vec_reserve(&out->words, count + 1)) {
        freeargv(words);
        return st_fail_memory(err);
    }
    char **place = out->words.items + index;
    free(*place);
    memmove((void *)(place + count), (void *)(place + 1),
            (out->words.count - index) * sizeof *place);
    for (size_t i = 0; i < count; i++) {
        place[i] = words[i];
    }
    out->words.count = out->words.count + count - 1;
    free((void *)words);
    return true;
}

bool st_arguments_expand(struct st_arguments *out, int argc, char **argv, struct st_error *err)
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
