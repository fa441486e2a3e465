/* The flags of the trace models that have a syntax of their own. */
#include "target.h"
#include "tools/trace/models/accesses.h"
#include "tools/trace/models/branches.h"
#include "tools/trace/models/hierarchy.h"

void fuzz_settings(const struct fuzz_input *input)
{
    struct st_error err;
    struct st_hierarchies caches = {0};
    struct st_branches branches = {0};
    struct st_access_filter filter = {0};
    st_hierarchies_add(&caches, input->choice % ST_CACHE_LEVELS, input->bytes.text, &err);
    st_branches_add(&branches, input->bytes.text, &err);
    st_filter_add_range(&filter, input->bytes.text, &err);
    st_hierarchies_free(&caches);
    st_branches_free(&branches);
    st_filter_free(&filter);
}
