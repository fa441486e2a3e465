#include "module/ada.h"

#include "base/dict.h"
#include "base/scan.h"

#define LONGEST_UNIT 1024

/* The outermost package's name. */
static struct st_slice root_of(struct st_slice name)
{
    st_scan_literal(&name, ST_ADA_SUBPROGRAM_PREFIX);
    const char *end = memmem(name.text, name.length, "__", 2);
    return (struct st_slice){name.text, end ? (size_t)(end - name.text) : name.length};
}

/*
 * GNAT gives a library unit the elaboration counter UNIT_E, and its binder adds the versions of the
 * specification and the body as UNITS and UNITB. A unit's own name has no capitals.
 */
static struct st_slice unit_marked_by(struct st_slice symbol)
{
    size_t length = 0;
    while (length < st_min(symbol.length, LONGEST_UNIT) &&
           (symbol.text[length] < 'A' || symbol.text[length] > 'Z')) {
        length++;
    }
    int mark = length > 1 && length + 1 == symbol.length ? symbol.text[length] : '\0';
    if (mark == 'E' && symbol.text[length - 1] == '_') {
        return (struct st_slice){symbol.text, length - 1};
    }
    return (struct st_slice){symbol.text, mark == 'S' || mark == 'B' ? length : 0};
}

/* Code that GNAT has compiled calls its runtime, and a program's binder defines some of it. */
static bool uses_gnat(const struct st_symbol_table *table)
{
    static const char prefix[] = "__gnat_";
    for (size_t i = 0; i < ST_SYMBOL_NAME_SOURCES && table->names[i]; i++) {
        struct st_cursor all = st_lazy_section_block(table->names[i], 0, table->names[i]->size);
        if (memmem(all.at, st_cursor_left(&all), prefix, strlen(prefix))) {
            return true;
        }
    }
    return false;
}

/* When memory is out, names stay as they are. */
static void list_roots(struct st_module *module, struct st_dict *roots)
{
    const struct st_module_symbols *code = st_module_symbols(module, ST_SPACE_CODE);
    const struct st_module_symbols *data =
        code && uses_gnat(&code->table) ? st_module_symbols(module, ST_SPACE_DATA) : NULL;
    for (uint32_t i = 0; data && i < data->table.count; i++) {
        struct st_slice unit =
            unit_marked_by(st_symbol_name(&data->table, &data->table.symbols[i]));
        if (unit.length > 0) {
            st_dict_put(roots, ST_KEY(root_of(unit)), 1);
        }
    }
    st_module_note_read(module);
}

bool st_is_in_ada_package(struct st_module *module, struct st_slice name)
{
    struct st_names *names = &module->names;
    pthread_mutex_lock(&names->ada_lock);
    if (!names->has_ada_roots) {
        list_roots(module, &names->ada_roots);
        names->has_ada_roots = true;
    }
    bool is_in = st_dict_get(&names->ada_roots, ST_KEY(root_of(name)));
    pthread_mutex_unlock(&names->ada_lock);
    return is_in;
}
