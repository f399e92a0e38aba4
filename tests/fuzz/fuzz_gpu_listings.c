/* The input is variables, one a line, and then the kernel's files, each under a line "== PATH". */
#include <stdint.h>
#include <string.h>

#include "tests/fuzz/scratch.h"
#include "util/limits.h"
#include "util/topology/devices.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    LONGEST_NAME = 200
};

static const char *next_file(const char *from, const char *end)
{
    const char *found = memmem(from, (size_t)(end - from), "\n== ", 4);

    return found ? found + 1 : end;
}

static void write_files(const char *root, const char *at, const char *end)
{
    for (const char *line_end; (line_end = memchr(at, '\n', (size_t)(end - at)));) {
        char *name = xstrndup(at + 3, (size_t)(line_end - at) - 3);

        at = next_file(line_end, end);
        if (strlen(name) < LONGEST_NAME && !strstr(name, ".."))
            scratch_write(root, name, (struct bytes){line_end + 1, (size_t)(at - line_end) - 1});
        free(name);
    }
}

static void check_order(const struct device *list, int count)
{
    for (int i = 0; i < count; i++)
        if (!list[i].name[0] || !list[i].cpus || (i && strcmp(list[i - 1].bus, list[i].bus) > 0))
            abort();
}

/* The usable ones and those left out have the numbers from 0 on, and a number in the variable
 * leaves just that one. */
static void check_numbers(const struct devices *found)
{
    int usable = devices_usable_gpus(found), chosen = 0;

    for (int number = 0; number <= usable + found->integrated; number++) {
        struct devices copy;
        struct strv env = {0};
        int left = 0;

        strv_take(&env, xasprintf("%s=%d", gpu_vendor_variables(found->vendor)[0], number));
        devices_copy(&copy, found);
        devices_narrow(&copy, &env);
        for (int i = 0; i < copy.gpu_count; i++) {
            if (copy.gpus[i].is_withheld == (copy.gpus[i].number == number))
                abort();
            left += !copy.gpus[i].is_withheld;
        }
        if (left > 1)
            abort();
        chosen += left;
        devices_clear(&copy);
        strv_clear(&env);
    }
    if (chosen != usable)
        abort();
}

/* Variables only ever take GPUs away, and add nothing but MIG instances. */
static void check_narrowing(const struct devices *found, const struct strv *env)
{
    struct devices copy;
    bool has_list = false;

    for (const char *const *name = gpu_vendor_variables(found->vendor); *name; name++)
        has_list |= env_get(env, *name) != NULL;
    devices_copy(&copy, found);
    devices_narrow(&copy, env);
    if (copy.is_narrowed != has_list || copy.vendor != found->vendor ||
        copy.card_count != found->card_count || copy.gpu_count < found->gpu_count ||
        copy.gpu_count > (found->gpu_count ? LIMIT_GPUS : 0))
        abort();
    for (int i = 0; i < found->gpu_count; i++)
        if (strcmp(copy.gpus[i].name, found->gpus[i].name) != 0 ||
            (copy.gpus[i].is_withheld != found->gpus[i].is_withheld &&
             !(has_list && copy.gpus[i].is_withheld)))
            abort();
    for (int i = found->gpu_count; i < copy.gpu_count; i++)
        if (!starts_with(copy.gpus[i].name, "MIG-"))
            abort();
    devices_clear(&copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *start = (const char *)data, *files = next_file(start, start + size);
    char *root = scratch_make(), *variables = xstrndup(start, (size_t)(files - start));
    struct devices found = {0};
    struct strv env = {0};

    strv_split(&env, variables, "\n");
    write_files(root, files, start + size);
    devices_discover(&found, root);
    check_order(found.gpus, found.gpu_count);
    check_order(found.cards, found.card_count);
    check_numbers(&found);
    check_narrowing(&found, &env);
    devices_add_listing(&found, variables); /* as if nvidia-smi had printed them */
    devices_narrow(&found, &env);
    devices_clear(&found);
    strv_clear(&env);
    free(variables);
    scratch_remove(root);
    return 0;
}
