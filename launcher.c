/* One binary plays every role; this picks it. */
#include <malloc.h>
#include <string.h>

#include "daemon/daemon.h"
#include "hnp/hnp.h"

int main(int argc, char **argv)
{
    /* Otherwise malloc gives each buffer of output back, and every page is faulted in anew. */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    if (argc > 1 && strcmp(argv[1], "--daemon") == 0)
        return daemon_main();
    return hnp_main(argv + (argc > 0));
}
