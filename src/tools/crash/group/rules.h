/*
 * The user's own rules for grouping, one a line. The first that fits a function decides.
 *
 *     skip    file      *third_party*      never part of a signature
 *     report  function  app::fail*         nor is anything that it has called
 *     keep    module    libc.so*           part of one, whatever the built-in lists say
 *     merge   function  Pool::grow         one group for all crashes with it in their stacks
 *     merge   cause     *out of memory*
 *     depth   5                            functions in a signature
 */
#pragma once

#include "base/error.h"
#include "tools/crash/model.h"

#define ST_USUAL_SIGNATURE_DEPTH 3
#define ST_DEEPEST_SIGNATURE 16
#define ST_MOST_GROUP_RULES 1000

enum st_rule_action {
    ST_RULE_NONE,
    ST_RULE_SKIP,
    ST_RULE_REPORT,
    ST_RULE_KEEP,
    ST_RULE_MERGE,
};

struct st_group_rules {
    size_t depth;

    /* The rest is private. */
    ST_VEC(struct st_group_rule) list;
};

/* Fills zeroed rules. Free them also after a failure, whose message names the file and the line. */
bool st_group_rules_read(struct st_group_rules *rules, const char *path, struct st_error *err);
void st_group_rules_free(struct st_group_rules *rules);

/* In these, `rules` may be NULL. Any thread may ask. `function` is in the frame's inline chain. */

enum st_rule_action st_rule_for_function(const struct st_group_rules *rules,
                                         const struct st_crash_frame *frame,
                                         const struct symtrail_frame *function);

/* The pattern of the first `merge` rule that fits the crash's cause or its crashed stack, or NULL.
 */
const char *st_merging_rule(const struct st_group_rules *rules, const struct st_crash *crash);
