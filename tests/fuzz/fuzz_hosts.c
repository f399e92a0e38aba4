/* The input as a host list in each syntax, and as each scheduler's allocation. */
#include <string.h>

#include "tests/fuzz/map_driver.h"

/* No name that passes could mean anything to ssh or a shell. */
static void try_hosts(struct host_list *list)
{
    struct map_request request = {.hostfile = *list};

    for (int i = 0; i < list->count; i++) {
        const char *name = list->entries[i].name, *user = list->entries[i].user;

        if (name[0] == '\0' || name[0] == '-' || strpbrk(name, " \t\n'\"`$;&|<>(),[]") ||
            (user && user[0] == '-'))
            abort();
    }
    APPEND(request.programs, request.program_count)->rank_count = 5;
    try_request(&request, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const variables[] = {"SLURM_NODELIST", "SLURM_TASKS_PER_NODE",
                                            "PBS_NODEFILE", "LSB_MCPU_HOSTS", "PE_HOSTFILE"};
    char *text = xstrndup((const char *)data, size);
    struct error err;

    for (int syntax = HOSTS_LIST; syntax <= HOSTS_HYDRA_FILE; syntax++) {
        struct host_list list = {0};

        if (host_list_parse(&list, (const char *)data, size, syntax, "fuzz", &err) == 0)
            try_hosts(&list);
    }
    for (int i = 0; i < COUNT_OF(variables); i++) {
        struct host_list list = {0};
        struct strv env = {0};

        env_set(&env, variables[i], text);
        if (i == 1)
            env_set(&env, "SLURM_NODELIST", "n[1-4]");
        if (scheduler_hosts(&list, &env, text, strlen(text), &err) == 0)
            try_hosts(&list);
        strv_clear(&env);
    }
    free(text);
    return 0;
}
