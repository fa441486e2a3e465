#include "tools/crash/output/html.h"

#include "base/sort.h"
#include "io/markup.h"
#include "tools/crash/signals.h"

static const unsigned char style[] = {
#include "tools/crash/output/page.css.inc"
};

static const unsigned char script[] = {
#include "tools/crash/output/page.js.inc"
};

void st_put_page_start(struct st_buffer *out)
{
    st_put_page_head(out, "Crashes", (const char *)style);
    st_put(out, "<header><h1 id=\"title\">Crashes</h1>\n"
                "<input id=\"search\" type=\"search\" aria-label=\"Search\" "
                "placeholder=\"Search functions, files, libraries and inputs\"></header>\n"
                "<noscript>This page needs JavaScript.</noscript>\n"
                "<main id=\"groups\" data-signals=\"");
    for (unsigned number = 1; st_signal_name(number); number++) {
        st_put_format(out, " SIG%s", st_signal_name(number));
    }
    st_put(out, "\"></main>\n");
}

static int compare_messages(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void st_put_page_end(struct st_buffer *out, struct st_hints *hints)
{
    if (hints->messages.count > 0) {
        st_vec_sort(&hints->messages, compare_messages);
        st_put(out, "<section id=\"notes\"><h2>Why names are missing</h2><ul>\n");
        ST_VEC_EACH (message, &hints->messages) {
            st_put(out, "<li>");
            st_put_markup(out, st_slice_of(*message));
            st_put(out, "</li>\n");
        }
        st_put(out, "</ul></section>\n");
    }
    st_put(out, "<script>\n");
    st_put(out, (const char *)script);
    st_put(out, "</script>\n</html>\n");
}
