/* The sources that are weaker than options: --mca keys, MUSTER_* and other launchers' variables,
 * and Open MPI's parameter file. Each setting is the use of a row that no stronger source used. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/actions.h"
#include "cli/files.h"
#include "mapper/hosts/lines.h"
#include "util/alloc.h"
#include "util/limits.h"

#define PARAMETER_FILE ".openmpi/mca-params.conf"

/* 1, 0, or -1 for neither. */
static int truth_of(const char *text)
{
    static const char *const words[] = {"0", "1", "false", "true", "no",       "yes",
                                        "f", "t", "off",   "on",   "disabled", "enabled"};

    for (int i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return i % 2;
    return -1;
}

/* Gives the use a policy of its own, then lets what stronger sources said override that. */
static int apply_weaker(struct parser *parser, const struct use *use)
{
    struct map_policy *policy = &parser->run->request.policy, weaker = {0};

    parser->policy = &weaker;
    int result = parser_apply(parser, use);
    parser->policy = policy;
    if (result < 0 && use->row->policy == policy_map_by && policy->mapping.by != MAP_BY_DEFAULT) {
        policy_clear(&weaker); /* an option is the way round a mapping that only Open MPI knows */
        return 0;
    }
    /* MUSTER_OVERSUBSCRIBE=0 states no policy, but withdraws a weaker source's permission. */
    if (parser->oversubscribe_declined && weaker.oversubscribe.value)
        weaker.oversubscribe = (struct map_setting){0};
    policy_override(&weaker, policy);
    policy_clear(policy);
    *policy = weaker;
    return result;
}

/* A mapping's text holds several settings, so policy_override() decides on each by itself. */
static bool may_set(const struct parser *parser, const struct option_row *row)
{
    return row->policy == policy_map_by ||
           (row->act != accept_only && !parser->given[row - option_rows]);
}

static int apply_value(struct parser *parser, struct use use, bool inverted)
{
    const struct option_row *row = use.row;

    if (use.value == NULL || use.value[0] == '\0' || !may_set(parser, row))
        return 0;
    if (row->value == NULL) {
        int truth = truth_of(use.value);

        if (truth < 0)
            return refuse(parser, &use, "'%s' is neither true nor false; use 1 or 0", use.value);
        parser->given[row - option_rows] = true;
        if (row == option_named("oversubscribe"))
            parser->oversubscribe_declined = !truth;
        if (truth == inverted)
            return 0;
        use.value = NULL;
    }
    return apply_weaker(parser, &use);
}

/* `pairs` has keys and values in turn; a later one is stronger. A setting's origin is `prefix` and
 * its key. Keys that belong to the ranks are passed over. */
static int apply_keys(struct parser *parser, const char *prefix, const struct strv *pairs)
{
    int result = 0;

    for (int i = pairs->count - 2; i >= 0 && result == 0; i -= 2) {
        bool inverted;
        const struct option_row *row = option_of_mca_key(pairs->items[i], &inverted);
        char *origin = xasprintf("%s%s", prefix, pairs->items[i]);

        if (row)
            result =
                apply_value(parser, (struct use){row, origin, pairs->items[i + 1], NULL}, inverted);
        free(origin);
    }
    return result;
}

static int apply_row_variables(struct parser *parser, const struct option_row *row, bool ours)
{
    struct strv names = {0};
    int result = 0;

    if (row->variables)
        strv_split(&names, row->variables, " ");
    for (int i = 0; i < names.count && result == 0; i++) {
        const char *name = names.items[i], *value = env_get(&parser->invocation->env, name);

        if (starts_with(name, "MUSTER_") == ours)
            result = apply_value(parser, (struct use){row, name, value, NULL}, false);
    }
    strv_clear(&names);
    return result;
}

static int apply_variables(struct parser *parser, bool ours)
{
    for (int i = 0; i < option_row_count; i++)
        if (apply_row_variables(parser, &option_rows[i], ours) < 0)
            return -1;
    return 0;
}

static int apply_mca_variables(struct parser *parser, const char *prefix)
{
    const struct strv *env = &parser->invocation->env;
    struct strv pairs = {0};

    for (int i = 0; i < env->count; i++) {
        const char *entry = env->items[i], *equals = strchr(entry, '=');

        if (equals && starts_with(entry, prefix)) {
            strv_take(&pairs, xstrndup(entry + strlen(prefix), equals - entry - strlen(prefix)));
            strv_add(&pairs, equals + 1);
        }
    }
    int result = apply_keys(parser, prefix, &pairs);
    strv_clear(&pairs);
    return result;
}

/* A copy without the blanks around it, or the quotes around what remains. */
static char *trimmed(const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    if (end - start >= 2 && (*start == '"' || *start == '\'') && end[-1] == *start) {
        start++;
        end--;
    }
    return xstrndup(start, (size_t)(end - start));
}

/* Takes the lines of the form KEY = VALUE. The file is Open MPI's, so others are its to judge. */
static void split_parameters(const char *text, struct strv *pairs)
{
    for (const char *line = text + bom_size(text), *end; *line;
         line = end + strspn(end, LINE_ENDS)) {
        const char *key = line + strspn(line, " \t");
        const char *after_key = key + strspn(key, MCA_KEY_LETTERS);
        const char *equals = after_key + strspn(after_key, " \t");

        end = line + strcspn(line, LINE_ENDS);
        if (after_key > key && *equals == '=' && pairs->count <= 2 * LIMIT_VARIABLES) {
            strv_take(pairs, trimmed(key, after_key));
            strv_take(pairs, trimmed(equals + 1, end));
        }
    }
}

static int use_parameters(struct parser *parser, const char *text)
{
    struct strv pairs = {0};
    bool inverted;

    split_parameters(text, &pairs);
    int result = pairs.count > 2 * LIMIT_VARIABLES
                     ? fail(parser->err, "~/" PARAMETER_FILE " has more than %d keys, the limit",
                            LIMIT_VARIABLES)
                     : apply_keys(parser, "mca-params.conf's ", &pairs);
    for (int i = 0; i < pairs.count && result == 0; i += 2)
        if (option_of_mca_key(pairs.items[i], &inverted) == NULL)
            strv_take(&parser->file_env,
                      xasprintf("OMPI_MCA_%s=%s", pairs.items[i], pairs.items[i + 1]));
    strv_clear(&pairs);
    return result;
}

static int apply_parameter_file(struct parser *parser)
{
    const char *home = env_get(&parser->invocation->env, "HOME");
    int result = 0;

    if (home == NULL || home[0] != '/')
        return 0;
    char *path = path_from(home, PARAMETER_FILE);
    if (strv_has(&parser->invocation->files, path) ||
        (!parser->invocation->is_second && access(path, R_OK) == 0)) {
        const char *text = parser_read(parser, path, "Open MPI's parameters");

        result = text ? use_parameters(parser, text) : -1;
    }
    free(path);
    return result;
}

int parse_cluster_variable(struct parser *parser)
{
    return apply_row_variables(parser, option_named("cluster"), true);
}

int parse_variables(struct parser *parser)
{
    parser->in_variable = true;
    if (apply_keys(parser, "--mca ", &parser->mca) < 0 || apply_variables(parser, true) < 0 ||
        apply_mca_variables(parser, "PRTE_MCA_") < 0 ||
        apply_mca_variables(parser, "OMPI_MCA_") < 0 || apply_variables(parser, false) < 0)
        return -1;
    return apply_parameter_file(parser);
}
