#include "crash/groups.h"

#include "base/escape.h"
#include "crash/signature.h"
#include "crash/text.h"

#define EXAMPLES 3

struct example {
    const char *input;
    size_t place;
    uint64_t line;
};

struct st_group {
    size_t count;
    char *account;                     /* of its first crash, as it is printed */
    struct example examples[EXAMPLES]; /* the first in the run's order */
};

void st_groups_init(struct st_groups *groups)
{
    *groups = (struct st_groups){0};
    pthread_mutex_init(&groups->lock, NULL);
}

void st_groups_free(struct st_groups *groups)
{
    ST_VEC_EACH (group, &groups->list) {
        free(group->account);
    }
    st_vec_free(&groups->list);
    st_map_free(&groups->by_signature);
    pthread_mutex_destroy(&groups->lock);
}

static bool is_before(const struct example *a, const struct example *b)
{
    return a->place != b->place ? a->place < b->place : a->line < b->line;
}

static void put_account(struct st_buffer *out, const struct st_crash *crash,
                        const struct st_signature *signature)
{
    st_put_crash_cause(out, crash, ": ");
    st_put_char(out, '\n');
    for (size_t i = 0; i < signature->count; i++) {
        st_put(out, "    ");
        st_put_function(out, &signature->parts[i].frame->result, signature->parts[i].function);
        if (!signature->parts[i].function->file) {
            st_put_module(out, &signature->parts[i].frame->result);
        }
        st_put_char(out, '\n');
    }
}

/* Whether the example is now the group's first. */
static bool add_example(struct st_group *group, struct example example)
{
    size_t at = st_min(group->count++, EXAMPLES);
    for (; at > 0 && is_before(&example, &group->examples[at - 1]); at--) {
        if (at < EXAMPLES) {
            group->examples[at] = group->examples[at - 1];
        }
    }
    if (at < EXAMPLES) {
        group->examples[at] = example;
    }
    return at == 0;
}

static struct st_group *group_of(struct st_groups *groups, uint64_t key)
{
    uint64_t number = st_map_get(&groups->by_signature, key);
    if (number) {
        return &groups->list.items[number - 1];
    }
    bool ok = st_vec_reserve(&groups->list, 1) &&
              st_map_put(&groups->by_signature, key, groups->list.count + 1) &&
              st_vec_push(&groups->list, (struct st_group){0});
    return ok ? st_vec_last(&groups->list) : NULL;
}

bool st_groups_add(struct st_groups *groups, const struct st_crash *crash, size_t place)
{
    struct st_signature signature = st_signature_of(crash);
    struct st_buffer text = {0};
    for (size_t i = 0; i < signature.count; i++) {
        st_put_signature_name(&text, &signature.parts[i]);
        st_put_char(&text, '\0');
    }
    uint64_t key = text.bytes.count ? st_hash(st_buffer_slice(&text)) : 0;

    pthread_mutex_lock(&groups->lock);
    struct st_group *group = text.failed ? NULL : group_of(groups, key);
    bool ok = group != NULL;
    if (ok && add_example(group, (struct example){crash->input, place, crash->line})) {
        st_buffer_clear(&text);
        put_account(&text, crash, &signature);
        free(group->account);
        group->account = st_buffer_string(&text) ? strdup(text.bytes.items) : NULL;
        ok = group->account != NULL;
    }
    groups->crash_count += ok;
    pthread_mutex_unlock(&groups->lock);
    st_buffer_free(&text);
    return ok;
}

static int compare_groups(const void *left, const void *right)
{
    const struct st_group *a = left;
    const struct st_group *b = right;
    if (a->count != b->count) {
        return a->count > b->count ? -1 : 1;
    }
    return is_before(b->examples, a->examples) - is_before(a->examples, b->examples);
}

static void put_count(struct st_buffer *out, size_t count, const char *one, const char *many)
{
    st_put_format(out, "%zu %s", count, count == 1 ? one : many);
}

static void put_group(struct st_buffer *out, const struct st_group *group)
{
    st_put_char(out, '\n');
    put_count(out, group->count, "crash", "crashes");
    st_put(out, group->account ? group->account : "\n");
    for (size_t i = 0; i < st_min(group->count, EXAMPLES); i++) {
        st_put(out, i == 0 ? "  in " : ", ");
        st_put_printable(out, st_slice_of(group->examples[i].input));
        if (group->examples[i].line > 1) {
            st_put_char(out, ':');
            st_put_decimal(out, group->examples[i].line);
        }
    }
    if (group->count > EXAMPLES) {
        st_put_format(out, " and %zu more", group->count - EXAMPLES);
    }
    st_put_char(out, '\n');
}

void st_put_groups(struct st_buffer *out, struct st_groups *groups)
{
    if (groups->list.count > 1) {
        qsort(groups->list.items, groups->list.count, sizeof *groups->list.items, compare_groups);
    }
    st_put(out, "\n==> ");
    put_count(out, groups->crash_count, "crash", "crashes");
    st_put(out, " in ");
    put_count(out, groups->list.count, "group", "groups");
    st_put(out, " <==\n");
    ST_VEC_EACH (group, &groups->list) {
        put_group(out, group);
    }
}
