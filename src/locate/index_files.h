/* Finding an index by build id: in a debug folder, a symbol path or the user's cache. */
#pragma once

#include "base/path.h"
#include "locate/content_checksums.h"
#include "locate/settings.h"

struct st_found_index {
    struct st_file *file; /* the caller's; NULL if there is no index */
    struct st_index *index;
    bool is_cached; /* and not in a folder that the user has named */
};

/* The index that says most; of equals, the first. It warns of those that it cannot use. */
struct st_found_index st_locate_index(const struct st_settings *settings,
                                      const struct st_build_id *id, struct st_arena *arena);

/* False if the user has none. */
bool st_index_cache_folder(struct st_path *folder);

/* Whether it was made from these files. A build id can be chosen by hand, and so prove nothing. */
bool st_index_is_of(const struct st_index *index, struct st_checksummed_files files);
