/* The input serves as ssh_config, as every file that it includes, and as what `ssh -G` prints. */
#include <stdint.h>
#include <stdlib.h>

#include "transport/ssh/config/profile.h"
#include "transport/ssh/config/scan.h"
#include "util/alloc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char *text;
static int includes_left;

static bool read_included(const char *glob, struct strv *texts)
{
    if (includes_left-- > 0)
        strv_add(texts, text);
    return glob[1] != 'x';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ssh_config *config = ssh_config_create();

    text = xstrndup((const char *)data, size);
    includes_left = 20;
    ssh_config_scan(config, text, &(struct config_source){read_included, "/home", "/home/.ssh"});
    struct config_view view = ssh_config_view(config, "n1");

    for (int list = 0; list < LIST_COUNT; list++) {
        struct strv chosen = {0};

        algorithms_choose(list, view.lists[list], &chosen);
        strv_clear(&chosen);
    }
    profile_free(profile_parse(text, true));
    free(view.group);
    ssh_config_free(config);
    free(text);
    return 0;
}
