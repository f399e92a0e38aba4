/* The input's lines are the text of --map-by, --rank-by, --bind-to, -ppn, --threads-per-rank and
 * I_MPI_PIN_DOMAIN; then a spawn's. */
#include <string.h>

#include "tests/fuzz/map_driver.h"

static void read_policy(struct map_policy *policy, char **rest)
{
    int (*const setters[])(struct map_policy *, const char *, const char *, struct error *) = {
        policy_map_by, policy_rank_by,          policy_bind_to,
        policy_ppn,    policy_threads_per_rank, policy_pin_domain};
    struct error err;

    for (int i = 0; i < COUNT_OF(setters); i++) {
        const char *line = strsep(rest, "\n");

        if (line && *line && setters[i](policy, line, "fuzz", &err) < 0)
            policy_clear(policy);
    }
}

static void try_policy(struct map_policy policy)
{
    struct map_request request = {.policy = policy};
    const char hosts[] = "a,b:3,a,c slots=2 max_slots=4";
    struct error err;

    host_list_parse(&request.hostfile, hosts, strlen(hosts), HOSTS_LIST, "fuzz", &err);
    APPEND(request.programs, request.program_count)->rank_count = 1;
    APPEND(request.programs, request.program_count)->rank_count = 3;
    try_request(&request, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = xstrndup((const char *)data, size), *rest = text;
    struct map_policy run = {0}, info = {0}, child;

    read_policy(&run, &rest);
    read_policy(&info, &rest);
    policy_for_spawn(&child, &run, &info);
    policy_clear(&info);
    try_policy(run);
    try_policy(child);
    free(text);
    return 0;
}
