#include "crash/html.h"

#include "base/markup.h"
#include "base/scan.h"
#include "crash/signals.h"

static const unsigned char style[] = {
#include "crash/page.css.inc"
};

static const unsigned char script[] = {
#include "crash/page.js.inc"
};

void st_put_page_start(struct st_buffer *out)
{
    st_put(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
                "<title>Crashes</title>\n<style>\n");
    st_put(out, (const char *)style);
    st_put(out, "</style>\n<header><h1 id=\"title\">Crashes</h1>\n"
                "<input id=\"search\" type=\"search\" aria-label=\"Search\" "
                "placeholder=\"Search functions, files, libraries and inputs\"></header>\n"
                "<noscript>This page needs JavaScript.</noscript>\n"
                "<main id=\"groups\" data-signals=\"");
    for (unsigned number = 1; st_signal_name(number); number++) {
        st_put_format(out, " SIG%s", st_signal_name(number));
    }
    st_put(out, "\"></main>\n");
}

/* Only "<" can end a script element, and JSON has it only inside strings. */
void st_put_page_record(struct st_buffer *out, struct st_slice json)
{
    st_put(out, "<script type=\"application/json\">");
    while (json.length > 0) {
        struct st_slice part = st_scan_until(&json, '<');
        st_put_bytes(out, part.text, part.length);
        st_put(out, json.length > 0 ? "\\u003c" : "</script>\n");
    }
}

static int compare_messages(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void st_put_page_end(struct st_buffer *out, struct st_notes *notes)
{
    if (notes->messages.count > 0) {
        qsort((void *)notes->messages.items, notes->messages.count, sizeof(char *),
              compare_messages);
        st_put(out, "<section id=\"notes\"><h2>Why names are missing</h2><ul>\n");
        ST_VEC_EACH (message, &notes->messages) {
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
