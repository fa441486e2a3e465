#include "cli/shared/sources.h"

#include "cli/shared/common.h"

#define ST_OPTIONS_TYPE struct st_source_flags

const struct st_option st_source_options[] = {
    {"source-path", 0, "DIRS", "look for source files under DIRS (a,b or a:b)", ST_LIST(paths, 0)},
    {"no-source", 0, NULL, "show no lines of source text", ST_SWITCH(is_off)},
    {0},
};

struct st_source_options st_cli_sources(struct st_cli *cli, const struct st_source_flags *flags)
{
    return (struct st_source_options){
        .is_off = flags->is_off,
        .folders = st_cli_folders(cli, "--source-path", flags->paths),
    };
}
