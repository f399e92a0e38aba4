/* pmix_brood COUNT: spawns so many copies of itself through PMIx alone, as fast as they start, so
 * that jobs end while others connect. */
#include <stdlib.h>
#include <strings.h> /* pmix.h needs it */

#include <pmix.h>

int main(int argc, char **argv)
{
    pmix_app_t app = {.cmd = argv[0], .argv = (char *[]){argv[0], NULL}, .cwd = "/", .maxprocs = 1};
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    pmix_nspace_t child;
    pmix_proc_t self;

    if (PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS)
        return 2;
    for (long i = 0; i < count; i++)
        if (PMIx_Spawn(NULL, 0, &app, 1, child) != PMIX_SUCCESS)
            return 3;
    return PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}
