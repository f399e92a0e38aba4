/* pmix_client MODE: uses PMIx with no MPI library in between, and prints what it is told.
 * It avoids PMIx's macros, so that it can run with another version of libpmix. */
#include <stdio.h>
#include <string.h>
#include <strings.h> /* pmix.h needs it */

#include <pmix.h>
#include <unistd.h>

static pmix_info_t item(const char *key, pmix_value_t value)
{
    pmix_info_t info = {.value = value};

    snprintf(info.key, sizeof info.key, "%s", key);
    return info;
}

static void log_in_many_ways(void)
{
    const pmix_info_t messages[] = {
        item(PMIX_LOG_MSG, (pmix_value_t){PMIX_STRING, .data.string = "to no stream"}),
        item(PMIX_LOG_MSG, (pmix_value_t){PMIX_BYTE_OBJECT, .data.bo = {"\0\0\0\7cut", 7}}),
        item(PMIX_LOG_JOB_RECORD, (pmix_value_t){PMIX_BOOL, .data.flag = true}),
        item(PMIX_LOG_STDERR, (pmix_value_t){PMIX_STRING, .data.string = "to stderr"}),
    };

    for (size_t i = 0; i < sizeof messages / sizeof messages[0]; i++)
        printf("logged ok=%d\n", PMIx_Log(&messages[i], 1, NULL, 0) == PMIX_SUCCESS);
}

static const pmix_value_t *get(pmix_proc_t proc, pmix_rank_t rank, const char *key)
{
    static const pmix_value_t missing = {PMIX_UNDEF};
    pmix_value_t *value;
    proc.rank = rank;
    return PMIx_Get(&proc, key, NULL, 0, &value) == PMIX_SUCCESS ? value : &missing;
}

static void show(const char *name, const pmix_value_t *value)
{
    if (value->type == PMIX_UINT32 || value->type == PMIX_PROC_RANK)
        printf(" %s=%u", name, value->data.uint32);
    else if (value->type == PMIX_UINT16)
        printf(" %s=%u", name, value->data.uint16);
    else if (value->type == PMIX_SIZE)
        printf(" %s=%zu", name, value->data.size);
    else if (value->type == PMIX_STRING)
        printf(" %s=%s", name, value->data.string ? value->data.string : "");
    else if (value->type == PMIX_DATA_ARRAY)
        printf(" %s=%zu", name, value->data.darray->size);
    else if (value->type == PMIX_PROC)
        printf(" %s=%s:%u", name, value->data.proc->nspace, value->data.proc->rank);
    else
        printf(" %s=none", name);
}

static void show_queries(void)
{
    pmix_query_t query = {.keys = (char *[]){PMIX_QUERY_NAMESPACES, PMIX_QUERY_NUM_PSETS, NULL}};
    pmix_info_t *results;
    size_t count;
    if (PMIx_Query_info(&query, 1, &results, &count) == PMIX_SUCCESS && count == 2) {
        show("jobs", &results[0].value);
        show("psets", &results[1].value);
    }
}

static void show_keys(pmix_proc_t self)
{
    pmix_rank_t last = get(self, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE)->data.uint32 - 1;
    printf("keys job=%s rank=%u", self.nspace, self.rank);
    show("parent", get(self, self.rank, PMIX_PARENT_ID));
    show("local_procs", get(self, PMIX_RANK_WILDCARD, PMIX_LOCAL_PROCS));
    show("node_size", get(self, PMIX_RANK_WILDCARD, PMIX_NODE_SIZE));
    show("app_size", get(self, PMIX_RANK_WILDCARD, PMIX_APP_SIZE));
    show("leader", get(self, PMIX_RANK_WILDCARD, PMIX_APPLDR));
    show("wdir", get(self, PMIX_RANK_WILDCARD, PMIX_WDIR));
    show("app_rank", get(self, self.rank, PMIX_APP_RANK));
    show("global_rank", get(self, self.rank, PMIX_GLOBAL_RANK));
    show("last_node", get(self, last, PMIX_NODEID));
    show("last_local_rank", get(self, last, PMIX_LOCAL_RANK));
    show_queries();
    printf("\n");
}

/* Stays until the child has looked at the run. */
static void spawn_one(char *program)
{
    pmix_app_t app = {.cmd = program, .argv = (char *[]){program, "keys", NULL}, .maxprocs = 1};
    pmix_nspace_t child;
    if (PMIx_Spawn(NULL, 0, &app, 1, child) == PMIX_SUCCESS)
        while (access("go", F_OK) < 0)
            usleep(20000);
}

/* Each member tells the others a number, as Open MPI 6 does for a new communicator. */
static void form_group(pmix_proc_t self)
{
    static const char key[] = "pmix.grp.lclid";
    pmix_info_t own = item(key, (pmix_value_t){PMIX_SIZE, .data.size = 100 + self.rank});
    pmix_data_array_t list = {PMIX_INFO, 1, &own};
    pmix_info_t info[] = {
        item(PMIX_GROUP_ASSIGN_CONTEXT_ID, (pmix_value_t){PMIX_BOOL, .data.flag = true}),
        item("pmix.grp.info", (pmix_value_t){PMIX_DATA_ARRAY, .data.darray = &list}),
    };
    pmix_proc_t members[] = {self, self, self};
    pmix_info_t *results;
    size_t count;

    for (pmix_rank_t rank = 0; rank < 3; rank++)
        members[rank].rank = rank;
    if (PMIx_Group_construct("group", members, 3, info, 2, &results, &count) != PMIX_SUCCESS)
        return;
    PMIx_Group_destruct("group", NULL, 0);
    info[0] = item(PMIX_TIMEOUT, (pmix_value_t){PMIX_INT, .data.integer = 5});
    for (size_t i = 0; i < count; i++)
        if (strcmp(results[i].key, PMIX_GROUP_CONTEXT_ID) == 0)
            info[1] = item(results[i].key, results[i].value);
    info[1].flags = 8; /* PMIX_INFO_QUALIFIER */
    for (pmix_rank_t rank = 0; rank < 3; rank++) {
        pmix_value_t *value;

        if (rank != self.rank && PMIx_Get(&members[rank], key, info, 2, &value) == PMIX_SUCCESS)
            printf("heard rank=%u number=%zu\n", rank, value->data.size);
    }
    PMIx_Fence(NULL, 0, NULL, 0);
}

int main(int argc, char **argv)
{
    pmix_proc_t self;

    if (argc < 2 || PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS)
        return 2;
    if (strcmp(argv[1], "log") == 0)
        log_in_many_ways();
    if (strcmp(argv[1], "keys") == 0) {
        show_keys(self);
        PMIx_Fence(NULL, 0, NULL, 0);
    }
    if (strcmp(argv[1], "spawn") == 0 && self.rank == 1)
        spawn_one(argv[0]);
    if (strcmp(argv[1], "group") == 0)
        form_group(self);
    if (strcmp(argv[1], "fence") == 0)
        printf("fenced ok=%d\n", PMIx_Fence(NULL, 0, NULL, 0) == PMIX_SUCCESS);
    return PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}
