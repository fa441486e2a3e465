#include "rust/runtimes/combinators.h"

/* By the start of a type's name. The first that fits counts. */
static const struct {
    const char *name;
    enum st_drop_policy policy;
} combinators[] = {
    {"futures_util::future::poll_", ST_DROPS_ANY_TIME},
    {"futures_util::future::future::shared::", ST_DROPS_ANY_TIME},
    {"futures_util::future::future::remote_handle::", ST_DROPS_ANY_TIME},
    {"futures_util::future::join", ST_DROPS_WHEN_DONE},
    {"futures_util::future::", ST_DROPS_ON_FIRST},
    {"futures_util::stream::futures_unordered::FuturesUnordered<", ST_DROPS_WHEN_DONE},
    {"futures_util::stream::stream::collect::Collect<futures_util::stream::futures_",
     ST_DROPS_WHEN_DONE},
    {"futures_util::stream::stream::next::Next<futures_util::stream::futures_", ST_DROPS_ON_FIRST},
    {"futures_lite::future::Zip<", ST_DROPS_WHEN_DONE},
    {"futures_lite::future::TryZip<", ST_DROPS_ON_FIRST},
    {"futures_lite::future::Or<", ST_DROPS_ON_FIRST},
    {"futures_lite::future::Race<", ST_DROPS_ON_FIRST},
    {"futures_lite::future::CatchUnwind<", ST_DROPS_ON_FIRST},
    {"tokio::task::coop::", ST_DROPS_ON_FIRST},
    {"tokio::task::local::RunUntil<", ST_DROPS_WHEN_DONE},
    {"tokio::task::task_local::", ST_DROPS_ON_FIRST},
    {"tracing::instrument::", ST_DROPS_ON_FIRST},
};

/* The macros that await a PollFn over their arguments, by the end of their file. */
static const struct {
    const char *file;
    enum st_drop_policy policy;
} macros[] = {
    {"/src/macros/join.rs", ST_DROPS_WHEN_DONE},
    {"/src/macros/try_join.rs", ST_DROPS_ON_FIRST},
    {"/src/macros/select.rs", ST_DROPS_ON_FIRST},
    {"/src/async_await/join_mod.rs", ST_DROPS_ON_FIRST},
    {"/src/async_await/select_mod.rs", ST_DROPS_ON_FIRST},
};

enum st_drop_policy st_drop_policy_of(const char *type_name, const char *macro_file)
{
    for (size_t i = 0; macro_file && i < ST_COUNT(macros); i++) {
        if (st_slice_ends(st_slice_of(macro_file), macros[i].file)) {
            return macros[i].policy;
        }
    }
    for (size_t i = 0; i < ST_COUNT(combinators); i++) {
        if (st_slice_starts(st_slice_of(type_name), combinators[i].name)) {
            return combinators[i].policy;
        }
    }
    return ST_DROPS_UNKNOWN;
}
