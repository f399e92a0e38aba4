/* One binary plays every role; this picks it. */
#include <string.h>

#include "daemon/daemon.h"
#include "hnp/hnp.h"

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--daemon") == 0)
        return daemon_main();
    return hnp_main(argv + (argc > 0));
}
