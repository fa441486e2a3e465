#include "tools/crash/group/groups.h"

#include "base/sort.h"
#include "io/escape.h"
#include "tools/crash/group/signature.h"
#include "tools/crash/log/pattern.h"
#include "tools/crash/output/text.h"

#define EXAMPLES 3
#define CAUSES_SHOWN 3
#define LOWEST_LONG_ADDRESS 0x10000000

struct crash_example {
    const char *input;
    size_t input_index;
    uint64_t line;
};

struct group_cause {
    const char *text; /* as it is printed; empty if the crashes give none */
    size_t count;
    struct crash_example first;
};

struct st_group {
    size_t count;
    ST_VEC(struct group_cause) causes;
    struct st_buffer functions;              /* those of its first crash, as they are printed */
    struct crash_example examples[EXAMPLES]; /* the first in the run's order */
};

void st_groups_init(struct st_groups *groups)
{
    *groups = (struct st_groups){0};
    pthread_mutex_init(&groups->lock, NULL);
    st_arena_init(&groups->arena);
}

void st_groups_free(struct st_groups *groups)
{
    ST_VEC_EACH (group, &groups->list) {
        st_vec_free(&group->causes);
        st_buffer_free(&group->functions);
    }
    st_arena_free(&groups->arena);
    st_vec_free(&groups->list);
    st_dict_free(&groups->by_signature);
    st_dict_free(&groups->causes);
    pthread_mutex_destroy(&groups->lock);
}

static bool is_before(const struct crash_example *a, const struct crash_example *b)
{
    return a->input_index != b->input_index ? a->input_index < b->input_index : a->line < b->line;
}

static void put_functions(struct st_buffer *out, const struct st_signature *signature)
{
    if (signature->merging_rule || signature->digest) {
        ST_CLEANUP(st_buffer_free) struct st_buffer name = {0};
        st_put_signature_name(&name, signature, 0);
        st_put(out, "    ");
        st_put_printable(out, st_buffer_slice(&name));
        st_put_char(out, '\n');
        return;
    }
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
static bool add_example(struct st_group *group, struct crash_example example)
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

static struct st_group *group_of(struct st_groups *groups, struct st_slice names)
{
    uint64_t number = st_dict_get(&groups->by_signature, ST_KEY(names));
    if (!number) {
        st_vec_add(&groups->list, (struct st_group){0});
        number = groups->list.count;
        st_must(st_dict_put(&groups->by_signature, ST_KEY(names), number));
    }
    return &groups->list.items[number - 1];
}

static void count_cause(struct st_groups *groups, struct st_group *group, const char *text,
                        struct crash_example example)
{
    ptrdiff_t index = group - groups->list.items;
    struct st_key key = ST_KEY(st_key_of(index), st_slice_of(text));
    uint64_t number = st_dict_get(&groups->causes, key);
    if (!number) {
        text = st_arena_string(&groups->arena, st_slice_of(text));
        st_vec_add(&group->causes, (struct group_cause){.text = text, .first = example});
        number = group->causes.count;
        st_must(st_dict_put(&groups->causes, key, number));
    }

    struct group_cause *cause = &group->causes.items[number - 1];
    cause->count++;
    cause->first = is_before(&example, &cause->first) ? example : cause->first;
}

/* Long addresses differ from run to run, and would make each crash's cause its own. */
static void put_cause_without_addresses(struct st_buffer *out, const struct st_crash *crash)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer cause = {0};
    st_put_crash_cause(&cause, crash, "");
    struct st_slice left = st_buffer_slice(&cause);
    for (const char *at; (at = st_find(left, "0x"));) {
        st_put_bytes(out, left.text, (size_t)(at - left.text));
        left = st_slice_from(left, at + strlen("0x"));
        uint64_t address;
        struct st_slice after = left;
        bool is_long = st_scan_hex(&after, &address) && address >= LOWEST_LONG_ADDRESS;
        st_put(out, is_long ? "0x..." : "0x");
        left = is_long ? after : left;
    }
    st_put_bytes(out, left.text, left.length);
    st_must(!cause.failed);
}

void st_groups_add(struct st_groups *groups, const struct st_crash *crash, size_t input_index)
{
    struct st_signature signature = st_signature_of(crash);
    struct crash_example example = {crash->input, input_index, crash->line};
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    for (size_t i = 0; i < signature.count; i++) {
        st_put_signature_name(&text, &signature, i);
        st_put_char(&text, '\0');
    }
    size_t names_length = text.bytes.count;
    put_cause_without_addresses(&text, crash);
    const char *names = st_must(st_buffer_string(&text));

    pthread_mutex_lock(&groups->lock);
    struct st_group *group = group_of(groups, (struct st_slice){names, names_length});
    count_cause(groups, group, names + names_length, example);
    if (add_example(group, example)) {
        st_buffer_clear(&group->functions);
        put_functions(&group->functions, &signature);
    }
    groups->crash_count++;
    pthread_mutex_unlock(&groups->lock);
}

/* The more frequent first, and then the earlier. */
static int compare_counts(size_t a, const struct crash_example *first_of_a, size_t b,
                          const struct crash_example *first_of_b)
{
    return a != b ? st_compare(b, a)
                  : is_before(first_of_b, first_of_a) - is_before(first_of_a, first_of_b);
}

static int compare_causes(const void *left, const void *right)
{
    const struct group_cause *a = left;
    const struct group_cause *b = right;
    return compare_counts(a->count, &a->first, b->count, &b->first);
}

static int compare_groups(const void *left, const void *right)
{
    const struct st_group *a = left;
    const struct st_group *b = right;
    return compare_counts(a->count, a->examples, b->count, b->examples);
}

static void put_crash_count(struct st_buffer *out, size_t count)
{
    st_put_format(out, "%zu %s", count, count == 1 ? "crash" : "crashes");
}

static void put_causes(struct st_buffer *out, struct st_group *group)
{
    struct group_cause *causes = group->causes.items;
    if (group->causes.count < 2) {
        if (group->causes.count && *causes->text) {
            st_put_format(out, ": %s", causes->text);
        }
        return;
    }

    st_vec_sort(&group->causes, compare_causes);
    size_t left = group->count;
    for (size_t i = 0; i < st_min(group->causes.count, CAUSES_SHOWN); i++) {
        st_put_format(out, "%s%s (%zu)", i == 0 ? ": " : "; ",
                      *causes[i].text ? causes[i].text : "no cause given", causes[i].count);
        left -= causes[i].count;
    }
    if (left > 0) {
        st_put_format(out, "; other causes (%zu)", left);
    }
}

static void put_group(struct st_buffer *out, struct st_group *group)
{
    st_put_char(out, '\n');
    put_crash_count(out, group->count);
    put_causes(out, group);
    st_put_char(out, '\n');
    st_put(out, st_must(st_buffer_string(&group->functions)));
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
    st_vec_sort(&groups->list, compare_groups);
    st_put(out, "\n==> ");
    put_crash_count(out, groups->crash_count);
    st_put_format(out, " in %zu group%s <==\n", groups->list.count, st_plural(groups->list.count));
    ST_VEC_EACH (group, &groups->list) {
        put_group(out, group);
    }
}
