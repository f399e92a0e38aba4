#include "client/top.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "client/query.h"
#include "util/status.h"

#define CURSOR_HOME "\033[H"
#define ERASE_TO_LINE_END "\033[K"
#define ERASE_BELOW "\033[J"

enum {
    PAUSE_SECONDS = 1
};

/* Writes over the last picture, as much as fits. The cursor stays on a last, empty line. */
static void draw(const char *text)
{
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    int rows = size.ws_row ? size.ws_row : 24, columns = size.ws_col ? size.ws_col : 80;

    fputs(CURSOR_HOME, stdout);
    for (int row = 1; *text && row < rows; row++) {
        int length = (int)strcspn(text, "\n");

        printf("%.*s" ERASE_TO_LINE_END "\n", MIN(length, columns - 1), text);
        text += length + (text[length] == '\n');
    }
    fputs(ERASE_BELOW, stdout);
    fflush(stdout);
}

/* Returns the answer of the run's HNP, for the caller to free. Fails with errno ENOENT if there is
 * no such run, or no longer. */
static char *ask(const struct options *options, char **id, struct error *err)
{
    struct queries queries;
    int hnp = query_find_run(id, err);

    if (hnp < 0)
        return NULL;
    queries_init(&queries,
                 query_message((struct query){QUERY_TOP, .run = *id, .json = options->json}));
    queries_add(&queries, hnp, NULL);
    queries_await(&queries, true);
    const struct asked_hnp *asked = queries.items[0];
    bool is_over = !asked->has_refused && !asked->wire;
    char *text = xstrdup(asked->answer);

    error_set(err, "run %s %s", *id,
              is_over ? "is over"
              : asked->has_refused
                  ? "was started by an earlier release of muster, which has no --top"
                  : "does not answer; its muster may be stopped (try fg)");
    queries_clear(&queries);
    errno = is_over ? ENOENT : ETIMEDOUT;
    return text;
}

int client_top(const struct options *options)
{
    bool refreshes = isatty(STDOUT_FILENO) && !options->json;
    CLEANUP_FREE char *id = xstrdup(options->run.target);
    struct error err;

    for (bool has_drawn = false;; has_drawn = true) {
        CLEANUP_FREE char *text = ask(options, &id, &err);

        if (text == NULL && has_drawn && errno == ENOENT) {
            printf("run %s is over\n", id);
            return 0;
        }
        if (text == NULL) {
            complain("%s", err.text);
            return STATUS_REFUSED;
        }
        if (!refreshes) {
            fputs(text, stdout);
            return 0;
        }
        draw(text);
        sleep(PAUSE_SECONDS);
    }
}
