/* The input is NUL-separated: the text of the file "f", which is also mca-params.conf, a variable,
 * then the arguments. Those may open no other file, as the directory does not exist. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "cli/options.h"
#include "util/alloc.h"

#define NOWHERE "/dev/null"

static char parameters[] = NOWHERE "/.openmpi/mca-params.conf";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void fill(struct invocation *invocation, const char *at, const char *end)
{
    for (int i = 0; at < end; i++) {
        char *word = xstrndup(at, (size_t)(end - at));

        at += strlen(word) + 1;
        for (char *slash = word; (slash = strchr(slash, '/'));)
            *slash = '_';
        if (i == 0) {
            strv_add_vector(&invocation->files, (char *[]){"f", word, parameters, word, NULL});
            free(word);
        } else {
            strv_take(i == 1 ? &invocation->env : &invocation->argv, word);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct invocation invocation = {.cwd = xstrdup(NOWHERE)};
    struct error err = {""};

    strv_add(&invocation.env, "HOME=" NOWHERE);
    fill(&invocation, (const char *)data, (const char *)data + size);
    struct options *options = options_parse(&invocation, &err);
    invocation_clear(&invocation);

    if (options == NULL ? err.text[0] == '\0'
                        : options->run.program_count != options->run.request.program_count)
        abort();
    for (int i = 0; options && i < options->run.program_count; i++)
        if (options->run.programs[i].argv.count == 0)
            abort();
    options_free(options);
    return 0;
}
