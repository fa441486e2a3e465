#include "cli/shared/async_flags.h"

static bool add_crates(struct st_whitelist *whitelist, enum st_whitelist_kind kind,
                       const char *names, struct st_error *err)
{
    char *copy = strdup(names);
    bool ok = copy != NULL;
    for (char *rest = copy; ok && rest;) {
        st_whitelist_add(whitelist, kind, strsep(&rest, ","));
    }
    free(copy);
    return ok || st_fail_memory(err);
}

int st_whitelist_next_flag(struct st_command_line *line, struct st_whitelist *whitelist)
{
    for (;;) {
        int flag = st_cli_next_flag(line);
        if (flag < ST_FLAG_CRATE || flag > ST_FLAG_WHITELIST) {
            return flag;
        }
        struct st_error err;
        enum st_whitelist_kind kind = flag == ST_FLAG_CRATE ? ST_RULE_CRATE : ST_RULE_HELPERS;
        if (!(flag == ST_FLAG_WHITELIST ? st_whitelist_load(whitelist, optarg, &err)
                                        : add_crates(whitelist, kind, optarg, &err))) {
            line->exit_code = st_cli_fail(&err);
            return ST_FLAGS_EXIT;
        }
    }
}
