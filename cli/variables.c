/* The settings that options override: --mca keys, MUSTER_* and other launchers' variables, and Open
 * MPI's parameter files. Each sets a row of table.c, unless a stronger source has set it. */
#include <string.h>
#include <unistd.h>

#include "cli/actions.h"
#include "cli/foreign.h"
#include "cli/parameters.h"
#include "util/alloc.h"
#include "util/path.h"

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

/* Takes `weaker`, and fills in from it what `policy` leaves open. */
static void put_below(struct map_policy *policy, struct map_policy *weaker)
{
    policy_override(weaker, policy);
    policy_clear(policy);
    *policy = *weaker;
}

/* Applies the setting to an empty policy, which the policy of the stronger sources then
 * overrides. */
static int apply_weaker(struct parser *parser, const struct use *use)
{
    struct map_policy *policy = &parser->run->request.policy, weaker = {0};

    parser->weaker = &weaker;
    int result = parser_apply(parser, use);
    parser->weaker = NULL;
    if (result < 0 && use->row->policy == policy_map_by && policy->mapping.by != MAP_BY_DEFAULT) {
        policy_clear(&weaker); /* an invalid mapping is ignored if a stronger one replaces it */
        return 0;
    }
    /* MUSTER_OVERSUBSCRIBE=0 states no policy, but withdraws a weaker source's permission. */
    if (parser->oversubscribe_declined && weaker.oversubscribe.value)
        weaker.oversubscribe = (struct map_setting){0};
    put_below(policy, &weaker);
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
 * `typed` for this run, or is about placement. A site's other settings need --verbose. */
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
        else if ((advice = foreign_placement_advice(key)) ||
                 ((typed || parser->run->verbose) && (advice = foreign_key_advice(key))))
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

/* Intel's launcher goes on after a value that it cannot read, and so does muster. Returns whether
 * the variables have stated a binding. */
static bool read_pinning(struct parser *parser, const struct strv *env, struct map_policy *policy)
{
    const char *pin = env_get(env, "I_MPI_PIN"), *domain = env_get(env, "I_MPI_PIN_DOMAIN");
    struct error why;

    if (pin && (truth_of(pin) == 0 || strcasecmp(pin, "disable") == 0))
        policy_bind_to(policy, "none", "I_MPI_PIN", &why);
    else if (domain && *domain && policy_pin_domain(policy, domain, "I_MPI_PIN_DOMAIN", &why) < 0)
        parser_note_no_effect(parser, "I_MPI_PIN_DOMAIN", why.text);
    for (int i = 0; i < env->count; i++) {
        bool is_foreign =
            starts_with(env->items[i], "I_MPI_") || starts_with(env->items[i], "HYDRA_");
        CLEANUP_FREE char *name =
            is_foreign ? xstrndup(env->items[i], strcspn(env->items[i], "=")) : NULL;

        if (name && foreign_placement_advice(name))
            parser_note_no_effect(parser, name, foreign_placement_advice(name));
    }
    return is_stated(&policy->binding.origin);
}

/* Intel's launcher takes its own settings from -genv and each program's -env too. */
static void apply_pinning(struct parser *parser)
{
    const struct strv *for_all[] = {&parser->segments[0].hydra_env, &parser->run->run_env,
                                    &parser->invocation->env};

    for (int i = 0; i < COUNT_OF(for_all); i++) {
        struct map_policy weaker = {0};

        if (read_pinning(parser, for_all[i], &weaker))
            put_below(&parser->run->request.policy, &weaker);
    }
    for (int i = 1; i < parser->segment_count; i++) {
        struct map_policy weaker = {0};

        if (read_pinning(parser, &parser->segments[i].hydra_env, &weaker))
            put_below(segment_policy(&parser->segments[i]), &weaker);
    }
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

/* Reads mca-params.conf in a folder of the home. PRRTE's file is the launcher's alone, and Open
 * MPI's is also `for_ranks`. */
static int apply_parameter_file(struct parser *parser, const char *folder, bool for_ranks)
{
    const char *home = env_get(&parser->invocation->env, "HOME");

    if (home == NULL || home[0] != '/')
        return 0;
    CLEANUP_FREE char *name = xasprintf("~/%s/mca-params.conf", folder),
                      *path = path_from(home, name + 2);

    if (!strv_has(&parser->invocation->files, path) &&
        (parser->invocation->is_second || access(path, R_OK) != 0))
        return 0;
    const char *text = parser_read(parser, path, "Open MPI's parameters");
    CLEANUP(strv_clear) struct strv pairs = {0};

    if (text == NULL || parameters_parse(text, name, &pairs, NULL, parser->err) < 0)
        return -1;
    return for_ranks ? use_parameters(parser, "mca-params.conf's ", &pairs, false)
                     : apply_keys(parser, ".prte/mca-params.conf's ", &pairs, false);
}

int parse_cluster_variable(struct parser *parser)
{
    return apply_row_variables(parser, option_named("cluster"), true);
}

int parse_variables(struct parser *parser)
{
    parser->in_variable = true;
    for (int i = 0; i < parser->segment_count; i++) {
        struct map_policy *own = parser->segments[i].placement.policy;

        if (own && policy_promote(&parser->run->request.policy, own, parser->err) < 0)
            return -1;
    }
    if (apply_keys(parser, "--mca ", &parser->mca, true) < 0 || apply_variables(parser, true) < 0 ||
        apply_mca_variables(parser, "PRTE_MCA_") < 0 ||
        apply_mca_variables(parser, "OMPI_MCA_") < 0 || apply_variables(parser, false) < 0)
        return -1;
    apply_pinning(parser);
    for (int i = 0; i < parser->tune_files.count; i++)
        if (apply_tune_file(parser, parser->tune_files.items[i]) < 0)
            return -1;
    if (apply_parameter_file(parser, ".prte", false) < 0)
        return -1;
    return apply_parameter_file(parser, ".openmpi", true);
}
