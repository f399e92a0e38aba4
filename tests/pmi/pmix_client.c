/* pmix_client MODE: uses PMIx with no MPI library in between, and prints what it is told.
 * It avoids PMIx's macros, so that it can run with another version of libpmix. */
#include <stdio.h>
#include <string.h>
#include <strings.h> /* pmix.h needs it */

#include <pmix.h>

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

int main(int argc, char **argv)
{
    pmix_proc_t self;

    if (argc < 2 || PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS)
        return 2;
    if (strcmp(argv[1], "log") == 0)
        log_in_many_ways();
    return PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}
