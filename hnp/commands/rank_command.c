#include "hnp/commands/rank_command.h"

#include <stdlib.h>

#include "hnp/commands/pool_change.h"
#include "hnp/report/status.h"
#include "util/status.h"

enum {
    MOST_OF_A_KEEPER = 256
};

struct rank_command {
    TAILQ_ENTRY(rank_command) siblings;
    struct run *run; /* which outlives its keepers */
    struct asker asker;
    struct pool_change change;
};

static void answer_exit(struct asker *asker, int status, const char *problem)
{
    answer(asker, (struct message){.problem = status ? problem : NULL, .exit = {status}});
}

static void answer_with_status(struct asker *asker, const struct run *run,
                               const struct exchange *exchange, bool is_json)
{
    struct text text;

    if (is_json)
        status_print_json(text_open(&text), run->request.list, exchange, run);
    else
        status_print_one(text_open(&text), run, exchange);
    CLEANUP_FREE char *bytes = text_close(&text);

    if (text.size > LIMIT_FILE_BYTES)
        answer_exit(asker, STATUS_FAILED,
                    "the status is too long to send to a rank; ask on the head");
    else
        answer(asker, (struct message){.data = {bytes, text.size}, .exit = {0}});
}

static bool has_too_many(const struct rank_commands *list, const struct keeper_ref *keeper)
{
    int count = 0;

    EACH (command, list)
        count += command->asker.keeper == keeper;
    return count >= MOST_OF_A_KEEPER;
}

void rank_command_take(struct rank_commands *list, struct run *run, const struct exchange *exchange,
                       struct asker asker, const struct query *query)
{
    bool is_change =
        query->hosts && (query->kind == QUERY_ADD_HOST || query->kind == QUERY_REMOVE_HOST);

    if (query->kind == QUERY_STATUS) {
        answer_with_status(&asker, run, exchange, query->json);
    } else if (!is_change || has_too_many(list, asker.keeper)) {
        answer_exit(&asker, STATUS_REFUSED,
                    is_change ? "too many changes from this host are under way"
                              : "a rank cannot ask for that");
    } else {
        struct rank_command *command = xmalloc(sizeof *command);

        *command = (struct rank_command){.run = run, asker, {.asker = asker.keeper->host}};
        pool_change_begin(&command->change, run, query->kind == QUERY_REMOVE_HOST, query->hosts);
        TAILQ_INSERT_TAIL(list, command, siblings);
    }
}

static void end(struct rank_commands *list, struct rank_command *command)
{
    TAILQ_REMOVE(list, command, siblings);
    claims_clear(&command->change.claims);
    free(command);
}

void rank_commands_advance(struct rank_commands *list)
{
    EACH (command, list) {
        if (pool_change_advance(&command->change, command->run, &command->run->request.client))
            continue;
        answer_exit(&command->asker, command->change.status, command->change.err.text);
        end(list, command);
    }
}

void rank_commands_drop_keeper(struct rank_commands *list, const struct keeper_ref *keeper)
{
    EACH (command, list)
        if (command->asker.keeper == keeper)
            end(list, command);
}
