/* The settings that options override: --mca keys, MUSTER_* and other launchers' variables, and Open
 * MPI's parameter files. Each sets a row of table.c, unless a stronger source has set it. */
#include <string.h>
#include <unistd.h>

#include "cli/actions.h"
#include "cli/foreign.h"
#include "cli/parameters.h"
#include "util/alloc.h"
#include "util/path.h"

#define PARAMETER_FILE ".openmpi/mca-params.conf"

/* Returns 1 for a word that means true, 0 for false, and -1 for any other. */
static int truth_of(const char *text)
{
    static const char *const words[] = {"0", "1", "false", "true", "no",       "yes",
                                        "f", "t", "off",   "on",   "disabled", "enabled"};

    for (int i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return i % 2;
    return -1;
}

/* Applies the setting to an empty policy, which the policy of the stronger sources then
 * overrides. */
static int apply_weaker(struct parser *parser, const struct use *use)
{
    struct map_policy *policy = &parser->run->request.policy, weaker = {0};

    parser->policy = &weaker;
    int result = parser_apply(parser, use);
    parser->policy = policy;
    if (result < 0 && use->row->policy == policy_map_by && policy->mapping.by != MAP_BY_DEFAULT) {
        policy_clear(&weaker); /* an invalid mapping is ignored if a stronger one replaces it */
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

/* A --map-by value holds several settings, so it is always applied, and policy_override() decides
 * on each of them. */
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

/* `pairs` has keys and values, alternating, and a later pair wins. Messages call a setting `prefix`
 * + its key. Keys that the ranks read are skipped. A key with no effect gets a warning if it was
 * `typed` for this run; a site's settings would warn on every run, so they need --verbose. */
static int apply_keys(struct parser *parser, const char *prefix, const struct strv *pairs,
                      bool typed)
{
    int result = 0;
    for (int i = pairs->count - 2; i >= 0 && result == 0; i -= 2) {
        bool inverted;
        const char *key = pairs->items[i], *advice;
        const struct option_row *row = option_of_mca_key(key, &inverted);
        CLEANUP_FREE char *origin = xasprintf("%s%s", prefix, key);
        if (row)
            result =
                apply_value(parser, (struct use){row, origin, pairs->items[i + 1], NULL}, inverted);
        else if ((typed || parser->run->verbose) && (advice = foreign_key_advice(key)))
            parser_note_no_effect(parser, origin, advice);
    }
    return result;
}

static int apply_row_variables(struct parser *parser, const struct option_row *row, bool ours)
{
    CLEANUP(strv_clear) struct strv names = {0};
    int result = 0;

    strv_split(&names, row->variables, " ");
    for (int i = 0; i < names.count && result == 0; i++) {
        const char *name = names.items[i], *value = env_get(&parser->invocation->env, name);

        if (starts_with(name, "MUSTER_") == ours)
            result = apply_value(parser, (struct use){row, name, value, NULL}, false);
    }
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
    CLEANUP(strv_clear) struct strv pairs = {0};

    for (int i = 0; i < env->count; i++) {
        const char *entry = env->items[i], *equals = strchr(entry, '=');

        if (equals && starts_with(entry, prefix)) {
            strv_take(&pairs, xstrndup(entry + strlen(prefix), equals - entry - strlen(prefix)));
            strv_add(&pairs, equals + 1);
        }
    }

    return apply_keys(parser, prefix, &pairs, false);
}

/* Applies the launcher's keys, and passes the others to the ranks as OMPI_MCA_ variables. The pairs
 * of an earlier call win. Empties `pairs`. */
static int use_parameters(struct parser *parser, const char *prefix, struct strv *pairs, bool typed)
{
    int result = apply_keys(parser, prefix, pairs, typed);
    bool inverted;
    for (int i = pairs->count - 2; i >= 0; i -= 2) {
        CLEANUP_FREE char *name = xasprintf("OMPI_MCA_%s", pairs->items[i]);
        if (!option_of_mca_key(pairs->items[i], &inverted) && !env_get(&parser->file_env, name))
            env_set(&parser->file_env, name, pairs->items[i + 1]);
    }
    strv_clear(pairs);
    return result;
}

static int apply_tune_file(struct parser *parser, const char *path)
{
    const char *text = parser_read(parser, path, "--tune");
    CLEANUP(strv_clear) struct strv pairs = {0}, exports = {0};
    int result = text ? parameters_parse(text, path, &pairs, &exports, parser->err) : -1;
    for (int i = 0; i < exports.count && result == 0; i++)
        result =
            export_weakly(parser, &(struct use){option_named("x"), path, exports.items[i], NULL});
    if (result == 0)
        result = use_parameters(parser, "--tune's ", &pairs, true);
    return result;
}

static int apply_parameter_file(struct parser *parser)
{
    const char *home = env_get(&parser->invocation->env, "HOME");
    int result = 0;

    if (home == NULL || home[0] != '/')
        return 0;
    CLEANUP_FREE char *path = path_from(home, PARAMETER_FILE);
    if (strv_has(&parser->invocation->files, path) ||
        (!parser->invocation->is_second && access(path, R_OK) == 0)) {
        const char *text = parser_read(parser, path, "Open MPI's parameters");

        CLEANUP(strv_clear) struct strv pairs = {0};
        result = text ? parameters_parse(text, "~/" PARAMETER_FILE, &pairs, NULL, parser->err) : -1;
        if (result == 0)
            result = use_parameters(parser, "mca-params.conf's ", &pairs, false);
    }
    return result;
}

int parse_cluster_variable(struct parser *parser)
{
    return apply_row_variables(parser, option_named("cluster"), true);
}

int parse_variables(struct parser *parser)
{
    parser->in_variable = true;
    if (apply_keys(parser, "--mca ", &parser->mca, true) < 0 || apply_variables(parser, true) < 0 ||
        apply_mca_variables(parser, "PRTE_MCA_") < 0 ||
        apply_mca_variables(parser, "OMPI_MCA_") < 0 || apply_variables(parser, false) < 0)
        return -1;
    for (int i = 0; i < parser->tune_files.count; i++)
        if (apply_tune_file(parser, parser->tune_files.items[i]) < 0)
            return -1;
    return apply_parameter_file(parser);
}
