/* Turns the parser's segments into the request's programs and their environments. */
#include <string.h>

#include "cli/parser.h"
#include "mapper/hosts/lines.h"
#include "mapper/policy/threads.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/os/environment.h"

static bool inherits(const struct parser *parser, const struct segment *segment)
{
    enum inheritance own = segment->inheritance;

    return (own == INHERIT_DEFAULT ? parser->inheritance : own) != INHERIT_NONE;
}

static void gather_inherited(struct parser *parser)
{
    const struct strv *env = &parser->invocation->env;
    struct strv *inherited = &parser->run->inherited;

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

static void list_secrets(struct run_spec *run)
{
    for (int i = 0; i < run->inherited.count; i++) {
        const char *entry = run->inherited.items[i];

        if (env_is_secret(entry))
            strv_take(&run->secrets, xstrndup(entry, strcspn(entry, "=")));
    }
}

/* For a program with --envall, as the job's other programs do not get them. */
static void pass_secrets(struct strv *env, const struct run_spec *run)
{
    for (int i = 0; i < run->secrets.count; i++)
        env_set(env, run->secrets.items[i], env_get(&run->inherited, run->secrets.items[i]));
}

/* Unsets the inherited variables for a program with --envnone, as the job's other programs still
 * inherit them. PATH stays, so that the program can be found. */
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

/* Moves the segment into a new program. `common` holds the options on the command line, when the
 * programs come from an application file. */
static struct program_spec *add_program(struct parser *parser, struct segment *segment,
                                        const struct segment *common)
{
    struct run_spec *run = parser->run;
    struct map_program *placement = APPEND(run->request.programs, run->request.program_count);
    struct program_spec *program = APPEND(run->programs, run->program_count);

    *placement = segment->placement;
    *program = segment->program;
    if (placement->rank_count == 0) {
        placement->rank_count = common->placement.rank_count;
        placement->most_ranks = common->placement.most_ranks;
    }
    run->is_elastic |= placement->most_ranks > 0;
    run->skips_unreachable |= run->is_elastic;
    if (program->wdir == NULL)
        program->wdir = xstrdup(common->program.wdir);
    if (program->path == NULL)
        program->path = xstrdup(common->program.path);

    program->env = (struct strv){0};
    if (!inherits(parser, segment))
        unset_inherited(&program->env, &run->inherited);
    if (segment->inheritance == INHERIT_ALL)
        pass_secrets(&program->env, run);
    strv_add_all(&program->env, &run->run_env);
    strv_add_all(&program->env, &common->program.env);
    strv_add_all(&program->env, &common->hydra_env);
    add_threads_variable(
        &program->env,
        program_policy(&run->request, run->program_count - 1).threads_per_rank.value);
    strv_add_all(&program->env, &segment->program.env);
    strv_add_all(&program->env, &segment->hydra_env);
    placement->threads = threads_in_environment(&run->inherited, &program->env);
    strv_clear(&segment->hydra_env);
    strv_clear(&segment->program.env);
    *segment = (struct segment){0};
    return program;
}

static int refuse_uncounted(struct parser *parser, const struct segment *segment)
{
    error_set(parser->err, "the program '%s' has no rank count; with several, give each its -n",
              show_word(segment->program.argv.items[0]).text);
    if (segment->file)
        return fail(parser->err, "%s:%d: %s", segment->file, segment->line, parser->err->text);
    return fail(parser->err, "%s" COLON_HINT, parser->err->text);
}

static int add_programs(struct parser *parser, int first, const struct segment *common)
{
    long long ranks = 0;
    size_t size = 0;

    for (int i = first; i < parser->segment_count; i++) {
        struct segment *segment = &parser->segments[i];

        if (parser->segment_count - first > 1 && !segment->placement.rank_count &&
            !common->placement.rank_count)
            return refuse_uncounted(parser, segment);
        if (parser_describe_program(parser, segment) < 0)
            return -1;
        const struct program_spec *program = add_program(parser, segment, common);

        ranks += parser->run->request.programs[i - first].rank_count;
        size += size_of(&program->argv) + size_of(&program->env) +
                (program->wdir ? strlen(program->wdir) : 0) +
                (program->path ? strlen(program->path) : 0);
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

int assemble_programs(struct parser *parser)
{
    struct run_spec *run = parser->run;
    const struct segment nothing = {0}, *common = &nothing;
    int first = 0;

    if (parser->segments[0].program.argv.count == 0) {
        enum mode mode = parser->options->mode;
        bool changes_cluster = mode == MODE_ADD_HOST || mode == MODE_REMOVE_HOST;

        common = &parser->segments[first++];
        host_list_add_all(changes_cluster ? &run->request.hostfile : &run->request.hosts,
                          &common->placement.hosts);
        if (common->inheritance != INHERIT_DEFAULT)
            parser->inheritance = common->inheritance;
    }
    strv_add_all(&parser->listed_env, &run->run_env);
    strv_clear(&run->run_env);
    run->run_env = parser->listed_env;
    parser->listed_env = (struct strv){0};

    bool anyone_inherits = first == parser->segment_count && inherits(parser, &nothing);
    for (int i = first; i < parser->segment_count; i++)
        anyone_inherits |= inherits(parser, &parser->segments[i]);
    if (anyone_inherits)
        gather_inherited(parser);
    if (parser->inheritance != INHERIT_ALL)
        list_secrets(run);
    return add_programs(parser, first, common);
}
