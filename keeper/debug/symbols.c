#include "keeper/debug/symbols.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <fnmatch.h>
#include <string.h>

#include "util/alloc.h"
#include "util/os/libraries.h"

/* Cuts off the last parameter list, with what follows it, such as "const" or "[clone .cold]". */
static char *without_parameters(char *name)
{
    char *at = strrchr(name, ')');

    for (int depth = 0; at && at > name; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth == 0) {
            *at = '\0';
            break;
        }
    }
    return name;
}

/* Loads the rank's own libstdc++, and the libgcc_s that it needs, since the host may have no
 * other. */
static void find_demangler(struct symbols *symbols)
{
    static const char *const stems[] = {"libgcc_s.", "libstdc++."};
    CLEANUP(strv_clear) struct strv paths = {0};

    libraries_of_process(symbols->rank, &paths);
    for (int i = 0; i < COUNT_OF(stems); i++) {
        const char *path = libraries_find(&paths, stems[i]);
        void *library = dlopen(path ? path : "libstdc++.so.6", RTLD_LAZY);

        symbols->demangle = library ? dlsym(library, "__cxa_demangle") : NULL;
    }
}

static char *demangle(struct symbols *symbols, const char *name)
{
    if (symbols->demangle == NULL)
        find_demangler(symbols);
    char *readable = symbols->demangle ? symbols->demangle(name, NULL, NULL, &(int){0}) : NULL;

    return readable ? without_parameters(readable) : xstrdup(name);
}

/* gfortran writes __module_MOD_name, Intel's module_mp_name_, and all of them name_. */
static char *readable_fortran(char *name)
{
    size_t size = strlen(name);
    const char *gnu = strstr(name, "_MOD_"), *intel = strstr(name, "_mp_");

    if (starts_with(name, "__") && gnu > name + 2)
        return xasprintf("%.*s::%s", (int)(gnu - name - 2), name + 2, gnu + strlen("_MOD_"));
    if (strcmp(name, "MAIN__") == 0)
        return xstrdup("MAIN");
    if (fnmatch("[a-z]*[!_]_", name, 0) != 0)
        return xstrdup(name);
    name[size - 1] = '\0';
    return intel ? xasprintf("%.*s::%s", (int)(intel - name), name, intel + strlen("_mp_"))
                 : xstrdup(name);
}

/* A symbol may end in "@VERSION", or the compiler's ".part.0". */
static char *readable_name(struct symbols *symbols, const char *symbol)
{
    if (symbol == NULL)
        return NULL;
    CLEANUP_FREE char *name = xstrndup(symbol, strcspn(symbol, "@."));

    return starts_with(name, "_Z") ? demangle(symbols, name) : readable_fortran(name);
}

static void add_frame(struct symbols *symbols, const struct stack_frame *frame, struct ints *frames)
{
    *APPEND(frames->items, frames->count) = symbols->stacks->frame_count;
    *APPEND(symbols->stacks->frames, symbols->stacks->frame_count) = *frame;
}

static const char *name_of(const struct libdw *dw, Dwarf_Die *function)
{
    Dwarf_Attribute value;
    const char *name =
        dw->dwarf_formstring(dw->dwarf_attr_integrate(function, DW_AT_linkage_name, &value));

    return name ? name
                : dw->dwarf_formstring(dw->dwarf_attr_integrate(function, DW_AT_name, &value));
}

static void move_to_caller(const struct libdw *dw, Dwarf_Die *unit, Dwarf_Die *call,
                           struct stack_frame *frame)
{
    Dwarf_Attribute value;
    Dwarf_Files *files;
    Dwarf_Word file = 0, line = 0;

    dw->dwarf_formudata(dw->dwarf_attr_integrate(call, DW_AT_call_file, &value), &file);
    dw->dwarf_formudata(dw->dwarf_attr_integrate(call, DW_AT_call_line, &value), &line);
    frame->file = dw->dwarf_getsrcfiles(unit, &files, NULL) == 0
                      ? dw->dwarf_filesrc(files, file, NULL, NULL)
                      : NULL;
    frame->line = (int)line;
}

/* Adds a frame for each inlined call, and leaves `frame` at the place of the outermost. */
static void add_inlined(struct symbols *symbols, Dwfl_Module *module, Dwarf_Addr address,
                        struct stack_frame *frame, struct ints *frames)
{
    const struct libdw *dw = symbols->dw;
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = dw->dwfl_module_addrdie(module, address, &bias), *inner, *scopes;

    if (unit == NULL || dw->dwarf_getscopes(unit, address - bias, &inner) <= 0)
        return;
    for (int i = 0, count = dw->dwarf_getscopes_die(inner, &scopes); i < count; i++) {
        if (dw->dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        frame->function = readable_name(symbols, name_of(dw, &scopes[i]));
        add_frame(symbols, frame, frames);
        move_to_caller(dw, unit, &scopes[i], frame);
    }
}

/* Returns the path, and gives the address at which the module starts. */
static const char *describe_module(const struct libdw *dw, Dwfl_Module *module, Dwarf_Addr *start)
{
    const char *path = dw->dwfl_module_info(module, NULL, start, NULL, NULL, NULL, NULL, NULL);

    return path[0] == '[' ? "[vdso]" : path;
}

static struct ints *look_up(struct symbols *symbols, Dwfl_Module *module, Dwarf_Addr offset)
{
    const struct libdw *dw = symbols->dw;
    struct ints *frames = xcalloc(1, sizeof *frames);
    Dwarf_Addr address;
    struct stack_frame frame = {.module = describe_module(dw, module, &address),
                                .offset = xasprintf("0x%llx", (unsigned long long)offset)};

    address += offset;
    frame.file = dw->dwfl_lineinfo(dw->dwfl_module_getsrc(module, address), NULL, &frame.line, NULL,
                                   NULL, NULL);
    add_inlined(symbols, module, address, &frame, frames);
    frame.function = readable_name(symbols, dw->dwfl_module_addrname(module, address));
    add_frame(symbols, &frame, frames);
    return frames;
}

void symbols_add_frames(struct symbols *symbols, Dwfl *process, Dwarf_Addr address,
                        struct ints *frames)
{
    Dwfl_Module *module = symbols->dw->dwfl_addrmodule(process, address);
    Dwarf_Addr start;

    if (module == NULL) {
        add_frame(symbols, &(struct stack_frame){0}, frames);
        return;
    }
    const char *path = describe_module(symbols->dw, module, &start);
    CLEANUP_FREE char *key = xasprintf("%llx %s", (unsigned long long)(address - start), path);
    struct ints *known = table_get(&symbols->places, key);

    if (table_get(&symbols->modules, path) == NULL)
        table_put(&symbols->modules, path, module);
    if (known == NULL) {
        known = look_up(symbols, table_get(&symbols->modules, path), address - start);
        table_put(&symbols->places, key, known);
    }
    for (int i = 0; i < known->count; i++)
        *APPEND(frames->items, frames->count) = known->items[i];
}
