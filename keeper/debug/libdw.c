#include "keeper/debug/libdw.h"

#include <dlfcn.h>

#include "util/os/libraries.h"

static void *load_sent(const struct ints *sizes, struct bytes data)
{
    void *handle = NULL;

    for (int i = 0; i < sizes->count && (size_t)sizes->items[i] <= data.size; i++) {
        size_t size = (size_t)sizes->items[i];

        handle = library_open_bytes(data.start, size);
        if (handle == NULL) /* the next one would only report that this one is missing */
            break;
        data = (struct bytes){data.start + size, data.size - size};
    }
    return handle;
}

int libdw_load(struct libdw *dw, const struct message *request, struct error *err)
{
    const struct ints *sizes = &request->libdw.sizes;
    void *handle = sizes->count ? load_sent(sizes, request->data) : dlopen(LIBDW_NAME, RTLD_NOW);
    bool is_whole = handle != NULL;

#define FIND(name) is_whole = is_whole && (dw->name = dlsym(handle, #name));
    LIBDW_FUNCTIONS(FIND)
    const char *why = is_whole ? NULL : dlerror();

    return is_whole ? 0 : fail(err, "%s", why ? why : "it cannot be stored");
}
