#include "util/os/machine.h"

#include <stdint.h>
#include <sys/stat.h>

#include "util/alloc.h"
#include "util/file.h"

static uintmax_t namespace_number(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* Containers share the kernel's boot id, and at times the host name, but not their namespaces. */
char *machine_identify(const char *hostname)
{
    return xasprintf("%s %ju %s %ju ", file_read_kernel("/proc/sys/kernel/random/boot_id").text,
                     namespace_number("/proc/self/ns/net"), hostname,
                     namespace_number("/proc/self/ns/pid"));
}
