/* Turns the parser's segments into the request's programs and their environments. */
#include <stdlib.h>
#include <string.h>

#include "hnp/options/parser.h"
#include "util/alloc.h"
#include "util/environment.h"
#include "util/limits.h"

static bool inherits(const struct parser *parser, const struct segment *segment)
{
    enum inheritance own = segment->inheritance;

    return (own == INHERIT_UNSAID ? parser->inheritance : own) != INHERIT_NONE;
}

static void gather_inherited(struct parser *parser)
{
    const struct strv *env = &parser->invocation->env;
    struct strv *inherited = &parser->options->inherited;

    for (int i = 0; i < parser->file_env.count; i++)
        env_put(inherited, parser->file_env.items[i]);
    bool may_repeat = inherited->count > 0;
    for (int i = 0; i < env->count; i++) {
        const char *entry = env->items[i];

        if (entry[0] == '=' || !strchr(entry, '=') || env_describes_host(entry))
            continue;
        if (may_repeat && starts_with(entry, "OMPI_MCA_"))
            env_put(inherited, entry);
        else
            strv_add(inherited, entry);
    }
}

/* For a program that declines what others of its job inherit. It still needs to be found. */
static void unset_inherited(struct strv *env, const struct strv *inherited)
{
    for (int i = 0; i < inherited->count; i++)
        if (!starts_with(inherited->items[i], "PATH="))
            strv_take(env, xstrndup(inherited->items[i], strcspn(inherited->items[i], "=")));
}

static size_t size_of(const struct strv *list)
{
    size_t size = 0;

    for (int i = 0; i < list->count; i++)
        size += strlen(list->items[i]) + sizeof(char *);
    return size;
}

/* Empties the segment. `common` has the options that came before an application file's lines. */
static struct app_options *add_program(struct parser *parser, struct segment *segment,
                                       const struct segment *common)
{
    struct options *options = parser->options;
    struct map_program *program = APPEND(options->request.programs, options->request.program_count);
    struct app_options *app = APPEND(options->apps, options->app_count);

    *program = segment->program;
    *app = segment->app;
    if (program->rank_count == 0)
        program->rank_count = common->program.rank_count;
    if (app->wdir == NULL)
        app->wdir = xstrdup(common->app.wdir);
    if (app->path == NULL)
        app->path = xstrdup(common->app.path);

    app->env = (struct strv){0};
    if (!inherits(parser, segment))
        unset_inherited(&app->env, &options->inherited);
    strv_add_all(&app->env, &options->run_env);
    strv_add_all(&app->env, &common->app.env);
    strv_add_all(&app->env, &common->firm_env);
    strv_add_all(&app->env, &segment->app.env);
    strv_add_all(&app->env, &segment->firm_env);
    strv_clear(&segment->firm_env);
    strv_clear(&segment->app.env);
    *segment = (struct segment){0};
    return app;
}

static int add_programs(struct parser *parser, int first, const struct segment *common)
{
    long long ranks = 0;
    size_t size = 0;

    for (int i = first; i < parser->segment_count; i++) {
        const struct app_options *app = add_program(parser, &parser->segments[i], common);

        ranks += parser->options->request.programs[i - first].rank_count;
        size += size_of(&app->argv) + size_of(&app->env) + (app->wdir ? strlen(app->wdir) : 0) +
                (app->path ? strlen(app->path) : 0);
        if (ranks > LIMIT_RANKS)
            return fail(parser->err, "the programs have more than %d ranks, which is the limit",
                        LIMIT_RANKS);
        if (size > LIMIT_FILE_BYTES)
            return fail(parser->err,
                        "the programs' arguments and variables pass the limit of %d MiB",
                        LIMIT_FILE_BYTES >> 20);
    }
    return 0;
}

/* Where a -H that belongs to no program goes. */
static struct host_list *common_hosts(struct options *options)
{
    bool changes_cluster = options->mode == MODE_ADD_HOST || options->mode == MODE_REMOVE_HOST;

    return changes_cluster ? &options->request.hostfile : &options->request.hosts;
}

int assemble_programs(struct parser *parser)
{
    struct options *options = parser->options;
    const struct segment nothing = {0}, *common = &nothing;
    int first = 0;

    if (parser->segments[0].app.argv.count == 0) {
        common = &parser->segments[first++];
        host_list_add_all(common_hosts(options), &common->program.hosts);
        if (common->inheritance != INHERIT_UNSAID)
            parser->inheritance = common->inheritance;
    }
    strv_add_all(&parser->listed_env, &options->run_env);
    strv_clear(&options->run_env);
    options->run_env = parser->listed_env;
    parser->listed_env = (struct strv){0};

    bool anyone_inherits = first == parser->segment_count && inherits(parser, &nothing);
    for (int i = first; i < parser->segment_count; i++)
        anyone_inherits |= inherits(parser, &parser->segments[i]);
    if (anyone_inherits)
        gather_inherited(parser);
    return add_programs(parser, first, common);
}
