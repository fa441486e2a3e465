#include "base/markup.h"

#include "base/escape.h"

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
