/* Speaks PMI-2 through Slurm's client library, and prints what it learns. */
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int status, const char *call)
{
    if (status == PMI2_SUCCESS)
        return;
    fprintf(stderr, "%s failed with %d\n", call, status);
    exit(1);
}

int main(void)
{
    char job[256], key[32], own[32], next[32], node[32], mapping[256], port[32];
    int spawned, size, rank, app, length, found;

    check(PMI2_Init(&spawned, &size, &rank, &app), "init");
    check(PMI2_Job_GetId(job, sizeof job), "job id");
    check(PMI2_Info_GetJobAttr("PMI_process_mapping", mapping, sizeof mapping, &found), "mapping");
    snprintf(key, sizeof key, "key-%d", rank);
    snprintf(own, sizeof own, "from-%d", rank);
    check(PMI2_KVS_Put(key, own), "put");
    if (rank == 0)
        check(PMI2_Nameserv_publish("service", NULL, "port-0"), "publish");
    check(PMI2_KVS_Fence(), "fence");
    snprintf(key, sizeof key, "key-%d", (rank + 1) % size);
    check(PMI2_KVS_Get(job, PMI2_ID_NULL, key, next, sizeof next, &length), "get");
    check(PMI2_Nameserv_lookup("service", NULL, port, sizeof port), "lookup");
    if (rank % 2 == 1)
        check(PMI2_Info_PutNodeAttr("leader", own), "node put");
    check(PMI2_Info_GetNodeAttr("leader", node, sizeof node, &found, 1), "node get");
    printf("%d/%d %s %s %s %s\n", rank, size, next, node, port, mapping);
    check(PMI2_Finalize(), "finalize");
    return 0;
}
