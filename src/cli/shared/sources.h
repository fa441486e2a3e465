/* The flags that say which source text a crash report or a profile's page shows. */
#pragma once

#include "cli/command.h"
#include "print/source_lines.h"

struct st_source_flags {
    struct st_option_list paths;
    bool is_off;
};

extern const struct st_option st_source_options[];

/* It lasts until the run ends. */
struct st_source_options st_cli_sources(struct st_cli *cli, const struct st_source_flags *flags);
