/* Parses the text of --map-by, --rank-by, --bind-to and the other options of a policy. */
#include <ctype.h>
#include <string.h>

#include "mapper/hosts/lines.h"
#include "mapper/policy/policy.h"
#include "util/alloc.h"
#include "util/limits.h"

#define OBJECTS "hwthread, core, l1cache, l2cache, l3cache, numa, package"

static const char *const level_names[LEVEL_COUNT] = {
    "hwthread", "core", "l1cache", "l2cache", "l3cache", "numa", "package", "node",
};

const char *level_name(enum level level)
{
    return level_names[level];
}

/* Words ignore case, and may be shortened or plural. Of two that match, the first tried wins. */
static bool is_word(const char *given, const char *word)
{
    size_t size = strlen(given), full = strlen(word);

    if (size == full + 1 && strcasecmp(given + full, "s") == 0)
        size = full;
    return size > 0 && strncasecmp(given, word, size) == 0;
}

/* Any level below the host. */
static bool find_object(const char *given, enum level *level)
{
    for (int i = 0; i < LEVEL_NODE; i++) {
        if (is_word(given, level_names[i]) || (i == LEVEL_PACKAGE && is_word(given, "socket"))) {
            *level = i;
            return true;
        }
    }
    return false;
}

void set_origin(struct origin *origin, const char *text)
{
    snprintf(origin->text, sizeof origin->text, "%s", text);
}

static int set(struct map_setting *setting, int value, const char *origin, struct error *err)
{
    if (is_stated(&setting->origin) && setting->value != value)
        return fail(err, "this contradicts %s; keep one",
                    strcmp(origin, setting->origin.text) ? setting->origin.text : "itself");
    setting->value = value;
    set_origin(&setting->origin, origin);
    return 0;
}

static int read_count(const char *text, int most, int *count, struct error *err)
{
    if (!parse_int(text, 1, most, count))
        return fail(err, "'%s' is not a whole number from 1 to %d", show_word(text).text, most);
    return 0;
}

static bool names_gpu(const char *word)
{
    return strcasecmp(word, "gpu") == 0 || strcasecmp(word, "gpus") == 0 ||
           strcasecmp(word, "device=gpu") == 0;
}

static int parse_ppr(struct mapping *mapping, char **rest, struct error *err)
{
    const char *count = strsep(rest, ":"), *object = strsep(rest, ":,");

    if (object == NULL)
        return fail(err, "write ppr:COUNT:OBJECT, as in ppr:2:package");
    if (names_gpu(object)) {
        mapping->by = MAP_BY_SLOT;
        return read_count(count, LIMIT_RANKS, &mapping->per_gpu, err);
    }
    if (is_word(object, "node"))
        mapping->level = LEVEL_NODE;
    else if (!find_object(object, &mapping->level))
        return fail(err, "'%s' is not an object; use " OBJECTS ", gpu or node",
                    show_word(object).text);
    mapping->by = MAP_BY_PPR;
    return read_count(count, LIMIT_RANKS, &mapping->per_object, err);
}

static int parse_mapping(struct mapping *mapping, char *word, char **rest, struct error *err)
{
    const char *list = value_of(word, "pe-list");

    if (list) {
        mapping->by = MAP_BY_PE_LIST;
        return ranges_parse(list, LIMIT_CPUS, &mapping->pe_list, err);
    }
    mapping->per_gpu = names_gpu(word);
    if (is_word(word, "slot") || names_gpu(word))
        mapping->by = MAP_BY_SLOT;
    else if (is_word(word, "node"))
        mapping->by = MAP_BY_NODE;
    else if (is_word(word, "seq"))
        mapping->by = MAP_BY_SEQ;
    else if (is_word(word, "rankfile"))
        mapping->by = MAP_BY_RANKFILE;
    else if (find_object(word, &mapping->level))
        mapping->by = MAP_BY_OBJECT;
    else if (is_word(word, "ppr"))
        return parse_ppr(mapping, rest, err);
    else
        return fail(err,
                    "'%s' is not a mapping; use slot, node, " OBJECTS
                    ", gpu, ppr:N:OBJECT, seq, rankfile:file=PATH or pe-list=LIST",
                    show_word(word).text);
    return 0;
}

/* The setting that a qualifier switches, and which way. */
static bool find_switch(struct map_policy *policy, const char *word, struct map_setting **setting,
                        int *value)
{
    const struct {
        const char *on, *off;
        struct map_setting *setting;
    } switches[] = {
        {"oversubscribe", "nooversubscribe", &policy->oversubscribe},
        {"hwtcpus", "corecpus", &policy->hwthread_cpus},
        {"nolocal", "", &policy->no_local},
        {"inherit", "noinherit", &policy->inherit},
    };

    for (int i = 0; i < COUNT_OF(switches); i++) {
        *setting = switches[i].setting;
        *value = is_word(word, switches[i].on);
        if (*value || is_word(word, switches[i].off))
            return true;
    }
    return false;
}

static int parse_qualifier(struct map_policy *policy, char *word, const char *origin,
                           struct error *err)
{
    int value;
    struct map_setting *setting;
    const char *count = value_of(word, "pe");

    if (find_switch(policy, word, &setting, &value))
        return set(setting, value, origin, err);
    if (count)
        return read_count(count, LIMIT_CPUS, &value, err) < 0
                   ? -1
                   : set(&policy->cpus_per_rank, value, origin, err);
    if (is_word(word, "span"))
        policy->mapping.span = true;
    else if (is_word(word, "ordered"))
        policy->mapping.ordered = true;
    else if (policy->mapping.per_gpu == 1 && is_word(word, "shared"))
        policy->mapping.shares_gpus = true;
    else if (isdigit((unsigned char)*word))
        return fail(err,
                    "for Hydra's OBJECT:%s write OBJECT:PE=N, with the N cores that a rank needs",
                    show_word(word).text);
    else if (*word)
        return fail(err,
                    "'%s' is not a qualifier; use PE=N, SPAN, OVERSUBSCRIBE, NOOVERSUBSCRIBE, "
                    "NOLOCAL, HWTCPUS, CORECPUS, ORDERED or NOINHERIT",
                    show_word(word).text);
    return 0;
}

/* A path may hold colons, so it ends only at one that a qualifier follows. */
static void cut_path(char *path, char **rest)
{
    *rest = NULL;
    for (char *colon = path; (colon = strchr(colon, ':')); colon++) {
        CLEANUP_FREE char *word = xstrndup(colon + 1, strcspn(colon + 1, ":,"));
        struct map_policy scratch = {0};
        struct error ignored;
        bool qualifies = strlen(word) > 3 && parse_qualifier(&scratch, word, "", &ignored) == 0;

        if (qualifies) {
            *colon = '\0';
            *rest = colon + 1;
            return;
        }
    }
}

static int parse_map_by(struct map_policy *policy, char *rest, const char *origin,
                        struct error *err)
{
    struct mapping *mapping = &policy->mapping;
    char *word = strsep(&rest, ":");

    if (*word && mapping->by != MAP_BY_DEFAULT)
        return fail(err, "%s has already chosen the mapping; keep one", mapping->origin.text);
    if (*word || rest == NULL) {
        set_origin(&mapping->origin, origin);
        if (parse_mapping(mapping, word, &rest, err) < 0)
            return -1;
    }
    bool takes_file = *word && maps_by_lines(policy);
    while (rest) {
        char *path = takes_file && mapping->file == NULL ? value_of(rest, "file") : NULL;

        if (path) {
            cut_path(path, &rest);
            mapping->file = xstrdup(path);
        } else if (parse_qualifier(policy, strsep(&rest, ":,"), origin, err) < 0) {
            return -1;
        }
    }
    if (mapping->file ? *mapping->file == '\0' : mapping->by == MAP_BY_RANKFILE)
        return fail(err, "name the file, as in rankfile:file=PATH");
    return 0;
}

/* Open MPI 4's OBJECT[:span|:fill]. */
static int parse_rank_modifier(struct ranking *ranking, const char *word, struct error *err)
{
    if (!is_word(word, "span") && !is_word(word, "fill"))
        return fail(err, "'%s' is not a qualifier; use span or fill", show_word(word).text);
    if (ranking->has_level)
        ranking->by = is_word(word, "span") ? RANK_BY_SPAN : RANK_BY_FILL;
    return 0;
}

static int parse_rank_by(struct map_policy *policy, char *rest, const char *origin,
                         struct error *err)
{
    struct ranking *ranking = &policy->ranking;
    const char *word = strsep(&rest, ":");

    if (is_stated(&ranking->origin))
        return fail(err, "%s has already chosen the ranking; keep one", ranking->origin.text);
    set_origin(&ranking->origin, origin);
    if (is_word(word, "slot"))
        ranking->by = RANK_BY_SLOT;
    else if (is_word(word, "node"))
        ranking->by = RANK_BY_NODE;
    else if (is_word(word, "fill"))
        ranking->by = RANK_BY_FILL;
    else if (is_word(word, "span"))
        ranking->by = RANK_BY_SPAN;
    else if (find_object(word, &ranking->level))
        ranking->by = RANK_BY_OBJECT;
    else
        return fail(err, "'%s' is not a ranking; use slot, node, fill, span, " OBJECTS,
                    show_word(word).text);
    ranking->has_level = ranking->by == RANK_BY_OBJECT;
    return rest ? parse_rank_modifier(ranking, rest, err) : 0;
}

static int parse_bind_qualifiers(struct map_policy *policy, char *rest, struct error *err)
{
    struct binding *binding = &policy->binding;
    bool overload_forbidden = false;

    for (const char *word; (word = strsep(&rest, ":,"));) {
        if (is_word(word, "overload-allowed"))
            binding->overload_allowed = true;
        else if (is_word(word, "no-overload"))
            overload_forbidden = true;
        else if (is_word(word, "if-supported"))
            binding->if_supported = true;
        else if (is_word(word, "ordered"))
            policy->mapping.ordered = true;
        else if (*word)
            return fail(err, "'%s' is not a qualifier; use overload-allowed or if-supported",
                        show_word(word).text);
    }
    if (overload_forbidden && binding->overload_allowed)
        return fail(err, "this contradicts itself; keep one");
    return 0;
}

/* Hydra's OBJECT:N gives each rank N of the objects. */
static int parse_bind_count(struct map_policy *policy, const char *text, const char *origin,
                            struct error *err)
{
    enum level level = policy->binding.level;
    int count;
    if (read_count(text, LIMIT_CPUS, &count, err) < 0)
        return -1;
    policy->binding.is_hydras = true;
    if (count == 1)
        return 0;
    if (level > LEVEL_CORE)
        return fail(err, "only cores and hwthreads can be counted; write core:N for all the cores "
                         "that a rank needs");
    if (level == LEVEL_HWTHREAD && set(&policy->hwthread_cpus, true, origin, err) < 0)
        return -1;
    return set(&policy->cpus_per_rank, count, origin, err);
}

/* One item of the list: CPUs and ranges joined by '+', and perhaps "xN" for N such ranks. */
static int add_sets(char *item, int most, struct strv *sets, struct error *err)
{
    CLEANUP(ints_clear) struct ints cpus = {0};
    char *list = strsep(&item, "x");
    int repeats = 1;

    for (char *plus = list; (plus = strchr(plus, '+'));)
        *plus = ',';
    if (ranges_parse(list, LIMIT_CPUS, &cpus, err) < 0 ||
        (item && read_count(item, LIMIT_CPUS, &repeats, err) < 0))
        return -1;
    while (repeats-- > 0 && sets->count < most)
        strv_add(sets, list);
    return 0;
}

int binding_sets_parse(const char *text, int most, struct strv *sets, struct error *err)
{
    CLEANUP_FREE char *copy = xstrdup(text);

    for (char *rest = copy; rest;)
        if (add_sets(strsep(&rest, ","), most, sets, err) < 0)
            return fail(err, "'%s' is not a list of CPU sets; write it like user:0+1,2-3",
                        show_word(text).text);
    return 0;
}

static int parse_user_sets(struct binding *binding, const char *list, struct error *err)
{
    binding->to = BIND_TO_SETS;
    binding->sets = xstrdup(list ? list : "");
    return binding_sets_parse(binding->sets, 0, &(struct strv){0}, err);
}

static int parse_bind_to(struct map_policy *policy, char *rest, const char *origin,
                         struct error *err)
{
    struct binding *binding = &policy->binding;
    const char *word = strsep(&rest, ":");

    if (is_stated(&binding->origin))
        return fail(err, "%s has already chosen the binding; keep one", binding->origin.text);
    set_origin(&binding->origin, origin);
    if (is_word(word, "none"))
        binding->to = BIND_TO_NONE;
    else if (find_object(word, &binding->level))
        binding->to = BIND_TO_OBJECT;
    else if (strcmp(word, "user") == 0)
        return parse_user_sets(binding, rest, err);
    else if (strcmp(word, "rr") == 0)
        binding->to = BIND_TO_SETS;
    else if ((*word || rest == NULL) && !is_word(word, "cpu-list"))
        return fail(err, "'%s' is not a binding; use none, " OBJECTS, show_word(word).text);
    if (binding->to == BIND_TO_OBJECT && rest && isdigit((unsigned char)*rest))
        return parse_bind_count(policy, rest, origin, err);
    return parse_bind_qualifiers(policy, rest, err);
}

static bool find_domain(const char *word, struct binding *binding)
{
    static const struct {
        const char *word;
        enum level level;
        int size;
    } domains[] = {
        {"core", LEVEL_CORE, DOMAIN_OBJECT},      {"cache1", LEVEL_L1CACHE, DOMAIN_OBJECT},
        {"cache2", LEVEL_L2CACHE, DOMAIN_OBJECT}, {"cache3", LEVEL_L3CACHE, DOMAIN_OBJECT},
        {"cache", LEVEL_L3CACHE, DOMAIN_OBJECT},  {"numa", LEVEL_NUMA, DOMAIN_OBJECT},
        {"socket", LEVEL_PACKAGE, DOMAIN_OBJECT}, {"sock", LEVEL_PACKAGE, DOMAIN_OBJECT},
        {"node", LEVEL_NODE, DOMAIN_OBJECT},      {"auto", LEVEL_HWTHREAD, DOMAIN_AUTO},
        {"omp", LEVEL_HWTHREAD, DOMAIN_THREADS},
    };

    for (int i = 0; i < COUNT_OF(domains); i++) {
        if (strcasecmp(word, domains[i].word) == 0) {
            binding->level = domains[i].level;
            binding->domain_size = domains[i].size;
            return true;
        }
    }
    return parse_int(word, 1, LIMIT_CPUS, &binding->domain_size);
}

int policy_pin_domain(struct map_policy *policy, const char *text, const char *origin,
                      struct error *err)
{
    CLEANUP_FREE char *word = xstrndup(text, strcspn(text, ":"));
    const char *layout = text + strlen(word);
    struct binding binding = {BIND_TO_DOMAIN, .if_supported = true};

    if (!find_domain(word, &binding) ||
        (*layout && strcasecmp(layout, ":compact") != 0 && strcasecmp(layout, ":platform") != 0))
        return fail(err, "muster knows an object, a size, omp and auto, but not '%s'",
                    show_word(text).text);
    policy->binding = binding;
    set_origin(&policy->binding.origin, origin);
    return 0;
}

typedef int option_parser(struct map_policy *policy, char *text, const char *origin,
                          struct error *err);

/* Gives the parser a copy to cut up, and puts the option before any reason for refusing it. */
static int apply(option_parser *parse, struct map_policy *policy, const char *text,
                 const char *origin, struct error *err)
{
    CLEANUP_FREE char *copy = xstrdup(text);
    int status = parse(policy, copy, origin, err);

    return status < 0 ? fail(err, "%s: %s", origin, err->text) : 0;
}

int policy_map_by(struct map_policy *policy, const char *text, const char *origin,
                  struct error *err)
{
    return apply(parse_map_by, policy, text, origin, err);
}

int policy_rank_by(struct map_policy *policy, const char *text, const char *origin,
                   struct error *err)
{
    return apply(parse_rank_by, policy, text, origin, err);
}

int policy_bind_to(struct map_policy *policy, const char *text, const char *origin,
                   struct error *err)
{
    return apply(parse_bind_to, policy, text, origin, err);
}

int policy_ppn(struct map_policy *policy, const char *text, const char *origin, struct error *err)
{
    int count;

    if (read_count(text, LIMIT_RANKS, &count, err) < 0 ||
        set(&policy->per_host, count, origin, err) < 0)
        return fail(err, "%s: %s", origin, err->text);
    return 0;
}

/* 0 turns off what a weaker source has set. */
static int set_count(struct map_setting *setting, const char *text, int most, const char *origin,
                     struct error *err)
{
    int count = 0;

    if ((strcmp(text, "0") != 0 && read_count(text, most, &count, err) < 0) ||
        set(setting, count, origin, err) < 0)
        return fail(err, "%s: %s", origin, err->text);
    return 0;
}

int policy_gpus_per_rank(struct map_policy *policy, const char *text, const char *origin,
                         struct error *err)
{
    return set_count(&policy->gpus_per_rank, text, LIMIT_GPUS, origin, err);
}

int policy_threads_per_rank(struct map_policy *policy, const char *text, const char *origin,
                            struct error *err)
{
    return set_count(&policy->threads_per_rank, text, LIMIT_CPUS, origin, err);
}

int policy_visible_gpus(struct map_policy *policy, const char *text, const char *origin,
                        struct error *err)
{
    policy->sees_all_gpus.value = strcasecmp(text, "all") == 0;
    set_origin(&policy->sees_all_gpus.origin, origin);
    if (!policy->sees_all_gpus.value && strcasecmp(text, "own") != 0)
        return fail(err, "%s: '%s' is not one of own|all", origin, show_word(text).text);
    return 0;
}

static int promote(struct map_setting *job, struct map_setting *program, struct error *err)
{
    if (is_stated(&program->origin) && set(job, program->value, program->origin.text, err) < 0)
        return fail(err, "%s: %s, as it holds for all programs", program->origin.text, err->text);
    *program = (struct map_setting){0};
    return 0;
}

int policy_promote(struct map_policy *job, struct map_policy *program, struct error *err)
{
    bool counts_threads = program->hwthread_slots.value;
    bool failed =
        promote(&job->oversubscribe, &program->oversubscribe, err) < 0 ||
        promote(&job->hwthread_slots, &program->hwthread_slots, err) < 0 ||
        promote(&job->inherit, &program->inherit, err) < 0 ||
        promote(&job->per_host, &program->per_host, err) < 0 ||
        (counts_threads && promote(&job->hwthread_cpus, &program->hwthread_cpus, err) < 0);

    return failed ? -1 : 0;
}

int policy_use_hwthread_cpus(struct map_policy *policy, const char *text, const char *origin,
                             struct error *err)
{
    (void)text;
    if (policy_map_by(policy, ":HWTCPUS", origin, err) < 0)
        return -1;
    return set(&policy->hwthread_slots, 1, origin, err);
}
