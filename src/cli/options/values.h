/* Checking the value of a flag, and storing it as its row says. Each failure is a usage error. */
#pragma once

#include "cli/command.h"

/* Stores the value, and then calls the row's `take`. --format waits for st_choose_format. */
bool st_option_apply(const struct st_option_use *use);

/* "--NAME takes EXPECTED, not 'VALUE'". It is false. */
bool st_option_refuse(const struct st_option_use *use, const char *expected);

/* "--NAME VALUE: " and then the message in cli->err. It is false. */
bool st_option_fail(const struct st_option_use *use);

/* Sets cli->format once all flags are known. The use's value is NULL without --format. */
bool st_choose_format(const struct st_option_use *use);

/* A decimal number that is no flag's value, or is read late. `name` is for the message. */
bool st_cli_number(struct st_cli *cli, const char *name, const char *text, uint64_t lowest,
                   uint64_t highest, uint64_t *value);

/* Whether all of the text is a hexadecimal number. It says nothing. */
bool st_parse_hex(const char *text, uint64_t *value);

/* Sets *format to the index that the path's ending names, if it names one. The path may be NULL. */
bool st_format_by_ending(struct st_cli *cli, const char *const *formats, const char *path,
                         unsigned *format);
