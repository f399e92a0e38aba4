#include "keeper/os/core_file.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "util/alloc.h"
#include "util/file.h"

/* Turns core(5)'s pattern into one for glob(), in which only the pid is known. */
static char *expand(const char *pattern, pid_t pid, const char *directory)
{
    struct text text;
    FILE *out = text_open(&text);

    if (pattern[0] != '/')
        fprintf(out, "%s/", directory);
    for (const char *at = pattern; *at; at++) {
        if (at[0] != '%' || at[1] == '\0')
            fputc(*at, out);
        else if (*++at == 'p')
            fprintf(out, "%d", pid);
        else
            fputc(*at == '%' ? '%' : '*', out);
    }
    if (file_read_kernel("/proc/sys/kernel/core_uses_pid").text[0] == '1' && !strstr(pattern, "%p"))
        fprintf(out, ".%d", pid);
    return text_close(&text);
}

char *core_file_describe(pid_t pid, const char *directory)
{
    struct kernel_text setting = file_read_kernel("/proc/sys/kernel/core_pattern");
    const char *pattern = setting.text;
    glob_t found = {0};

    if (strstr(pattern, "systemd-coredump"))
        return xasprintf("for systemd; there, run: coredumpctl debug %d", pid);
    if (pattern[0] == '|')
        return xasprintf("into the program %.*s", (int)strcspn(pattern + 1, " "), pattern + 1);
    CLEANUP_FREE char *path = expand(pattern, pid, directory);
    char *words = glob(path, GLOB_NOESCAPE, NULL, &found) == 0
                      ? xasprintf("in %s", found.gl_pathc == 1 ? found.gl_pathv[0] : path)
                      : xasprintf("as %s, from its last working directory", pattern);
    globfree(&found);
    return words;
}
