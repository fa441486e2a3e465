#include "io/markup.h"

#include "base/scan.h"
#include "io/escape.h"

static const struct {
    const char *bytes;
    const char *replacement;
} escapes[] = {
    {"&", "&amp;"},
    {"<", "&lt;"},
    {">", "&gt;"},
    {"\"", "&quot;"},
    {"'", "&#39;"},
    /* U+FFFE and U+FFFF are well-formed UTF-8, but an XML parser stops at them. */
    {"\xef\xbf\xbe", "\\xef\\xbf\\xbe"},
    {"\xef\xbf\xbf", "\\xef\\xbf\\xbf"},
};

void st_put_markup(struct st_buffer *out, struct st_slice string)
{
    size_t written = 0;
    for (size_t at = 0; at < string.length; at++) {
        struct st_slice rest = {string.text + at, string.length - at};
        for (size_t i = 0; i < ST_COUNT(escapes); i++) {
            if (rest.text[0] == escapes[i].bytes[0] && st_slice_starts(rest, escapes[i].bytes)) {
                st_put_printable(out, (struct st_slice){string.text + written, at - written});
                st_put(out, escapes[i].replacement);
                written = at + strlen(escapes[i].bytes);
            }
        }
    }
    if (written < string.length) {
        st_put_printable(out, (struct st_slice){string.text + written, string.length - written});
    }
}

void st_put_page_head(struct st_buffer *out, const char *title, const char *style)
{
    st_put(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n");
    st_put_format(out, "<title>%s</title>\n<style>\n%s</style>\n", title, style);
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
