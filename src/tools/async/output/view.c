#include "tools/async/output/view.h"

#include "io/markup.h"
#include "tools/async/output/rows.h"

const char *const st_async_styles[] = {"text", "json", "html", NULL};

static const unsigned char style[] = {
#include "tools/async/output/view.css.inc"
};

static const unsigned char view_script[] = {
#include "tools/async/output/view.js.inc"
};

static const unsigned char page_script[] = {
#include "tools/async/output/page.js.inc"
};

static void put_page_start(struct st_buffer *out)
{
    st_put_page_head(out, "Async tree", (const char *)style);
    st_put(out, "<body class=\"async-page\">\n<noscript>This page needs JavaScript.</noscript>\n"
                "<select id=\"snapshots\" aria-label=\"Snapshot\" hidden></select>\n"
                "<main id=\"tree\"></main>\n");
}

static void put_page_snapshot(struct st_buffer *out, const struct st_async_rows *rows)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer json = {0};
    st_async_put_json(&json, rows, true, NULL);
    st_put_page_record(out, st_buffer_slice(&json));
    out->failed |= json.failed;
}

void st_async_view_put(struct st_async_view *view, const struct st_async_tree *tree,
                       struct st_buffer *out)
{
    bool is_first = view->snapshot_count++ == 0;
    bool is_for_people = view->style != ST_ASYNC_JSON || view->groups_json;
    struct st_async_outline outline = {0};
    struct st_outline_request request = {
        .filter = view->filter,
        .unfolds = view->unfolds,
        .keeps_folded = view->style != ST_ASYNC_TEXT,
        .keeps_order = !is_for_people,
    };
    if (is_for_people || view->filter) {
        st_async_outline_make(&outline, tree, request);
    }

    struct st_async_rows rows;
    st_async_rows_make(&rows, tree, outline.tree ? &outline : NULL,
                       is_for_people && !view->lists_each);
    if (view->style == ST_ASYNC_JSON) {
        st_async_put_json(out, &rows, view->groups_json, view->spill);
    } else if (view->style == ST_ASYNC_TEXT) {
        st_put(out, is_first ? "" : "\n");
        st_async_put_text(out, &rows, view->has_colour, view->spill);
    } else {
        if (is_first) {
            put_page_start(out);
        }
        put_page_snapshot(out, &rows);
    }
    st_async_rows_free(&rows);
    st_async_outline_free(&outline);
}

void st_async_view_end(struct st_async_view *view, struct st_buffer *out)
{
    if (view->style != ST_ASYNC_HTML) {
        return;
    }
    if (view->snapshot_count == 0) {
        put_page_start(out);
    }
    st_put_format(out, "<script>\n%s</script>\n<script>\n%s</script>\n</html>\n", view_script,
                  page_script);
}
