#include "util/os/old_glibc.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/syscall.h>

#if !__GLIBC_PREREQ(2, 32)
#define NAMED(name) [SIG##name] = #name

const char *sigabbrev_np(int signal)
{
    static const char *const names[NSIG] = {
        NAMED(HUP),  NAMED(INT),    NAMED(QUIT), NAMED(ILL),    NAMED(TRAP), NAMED(ABRT),
        NAMED(BUS),  NAMED(FPE),    NAMED(KILL), NAMED(USR1),   NAMED(SEGV), NAMED(USR2),
        NAMED(PIPE), NAMED(ALRM),   NAMED(TERM), NAMED(STKFLT), NAMED(CHLD), NAMED(CONT),
        NAMED(STOP), NAMED(TSTP),   NAMED(TTIN), NAMED(TTOU),   NAMED(URG),  NAMED(XCPU),
        NAMED(XFSZ), NAMED(VTALRM), NAMED(PROF), NAMED(WINCH),  NAMED(POLL), NAMED(PWR),
        NAMED(SYS),
    };

    return signal > 0 && signal < NSIG ? names[signal] : NULL;
}
#endif

#if !__GLIBC_PREREQ(2, 34)
#ifndef SYS_close_range
#define SYS_close_range 436 /* since Linux 5.9 */
#endif

/* -1 for "." and "..". */
static int descriptor_named(const char *name)
{
    int fd = 0;

    for (; *name >= '0' && *name <= '9'; name++)
        fd = fd * 10 + (*name - '0');
    return *name ? -1 : fd;
}

static void close_listed(int first)
{
    alignas(struct dirent64) char entries[1024];
    long size;

    /* This leaves room for the directory, if every descriptor was taken. */
    close(first);
    int directory = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) {
        for (long fd = sysconf(_SC_OPEN_MAX); fd > first; fd--)
            close((int)fd);
        return;
    }
    while ((size = syscall(SYS_getdents64, directory, entries, sizeof entries)) > 0) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            int fd = descriptor_named(entry->d_name);

            if (fd >= first && fd != directory)
                close(fd);
            at += entry->d_reclen;
        }
    }
    close(directory);
}

void closefrom(int first)
{
    if (syscall(SYS_close_range, first, ~0U, 0) < 0)
        close_listed(first);
}
#endif
