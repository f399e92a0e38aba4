/* The least that a PMI rank does: a put, a fence, and a get of its neighbour's value. Rank 0 then
 * says "done" and stays until its stdin ends, so that the launcher can be measured. */
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct server {
    FILE *replies;
    char reply[1024];
};

static int setting(const char *name)
{
    const char *text = getenv(name);

    if (text == NULL)
        errx(1, "%s is not set", name);
    return (int)strtol(text, NULL, 10);
}

static __attribute__((format(printf, 2, 3))) void ask(struct server *server, const char *format,
                                                      ...)
{
    va_list args;

    va_start(args, format);
    vdprintf(fileno(server->replies), format, args);
    va_end(args);
    if (fgets(server->reply, sizeof server->reply, server->replies) == NULL)
        errx(1, "no reply to %s", format);
}

int main(void)
{
    struct server server = {.replies = fdopen(setting("PMI_FD"), "r")};
    int rank = setting("PMI_RANK"), neighbour = (rank + 1) % setting("PMI_SIZE");
    char space[256], expected[128];

    if (server.replies == NULL)
        err(1, "PMI_FD");
    ask(&server, "cmd=init pmi_version=1 pmi_subversion=1\n");
    ask(&server, "cmd=get_my_kvsname\n");
    const char *name = strstr(server.reply, " kvsname=");
    if (name == NULL || sscanf(name, " kvsname=%255s", space) != 1)
        errx(1, "no kvsname in %s", server.reply);

    ask(&server, "cmd=put kvsname=%s key=card%d value=%0100d\n", space, rank, rank);
    ask(&server, "cmd=barrier_in\n");
    ask(&server, "cmd=get kvsname=%s key=card%d\n", space, neighbour);
    snprintf(expected, sizeof expected, "value=%0100d", neighbour);
    if (strstr(server.reply, expected) == NULL)
        errx(1, "a wrong reply: %s", server.reply);
    ask(&server, "cmd=barrier_in\n");
    ask(&server, "cmd=finalize\n");
    fclose(server.replies);

    if (rank == 0 && (puts("done") < 0 || fflush(stdout) != 0 || getchar() != EOF))
        return 1;
    return 0;
}
