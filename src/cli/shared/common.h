/* The flags that mean the same in every command, and the symbolizer that they describe. */
#pragma once

#include "cli/command.h"

#define ST_MOST_FOLDER_FLAGS 64

/* Tables for ST_COMMON. */
extern const struct st_option st_system_options[]; /* --debug-dir and --sysroot */
extern const struct st_option st_symbol_path_options[];
extern const struct st_option st_jobs_options[];
extern const struct st_option st_symbolizer_options[]; /* all of the above, and --no-demangle */
extern const struct st_option st_output_options[];
extern const struct st_option st_common_options[]; /* all of the above */

/* For ST_FORMAT. */
extern const char *const st_text_only[];
extern const char *const st_text_or_json[];

ST_INLINE bool st_cli_is_json(const struct st_cli *cli)
{
    return cli->format == 1;
}

/* For a row for -o that has its own help. */
#define ST_OUTPUT ST_CALL(st_take_output)
bool st_take_output(const struct st_option_use *use);

/*
 * The folders that a flag's values name, with commas or colons between them; NULL follows the last.
 * It warns of those that do not exist. The st_cli owns the result.
 */
st_paths st_cli_folders(struct st_cli *cli, const char *flag, struct st_option_list values);

/* Sets cli->symbolizer, whose warnings go to standard error. */
bool st_cli_open_symbolizer(struct st_cli *cli);

/* Says how a program ended, unless that was well. `status` is from waitpid, or -1. */
void st_cli_say_status(const char *program, int status);
