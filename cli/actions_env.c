#include <string.h>

#include "cli/actions.h"
#include "util/alloc.h"
#include "util/limits.h"

static struct strv *env_of(struct parser *parser, enum scope scope)
{
    return scope == SCOPE_RUN ? &parser->run->run_env : &current_segment(parser)->program.env;
}

/* An Open MPI option applies to all programs if it precedes the first or is a global form such as
 * --gmca. Otherwise it applies to the current program. */
static struct strv *env_by_position(struct parser *parser, const struct use *use)
{
    bool serves_all = parser->segment_count == 1 || use->row->number == SCOPE_RUN;

    return env_of(parser, serves_all ? SCOPE_RUN : SCOPE_PROGRAM);
}

/* Takes `entry`. */
static int add_entry(struct parser *parser, const struct use *use, struct strv *env, char *entry)
{
    strv_take(env, entry);
    if (entry[0] == '=')
        return refuse(parser, use, "the variable has no name; write NAME=VALUE");
    if (++parser->variable_count > LIMIT_VARIABLES)
        return refuse(parser, use, "more than %d variables, which is the limit", LIMIT_VARIABLES);
    return 0;
}

/* Adds NAME=VALUE as it is. For NAME or PREFIX*, adds the matching variables of muster's own
 * environment, if there are any. */
static int export(struct parser *parser, const struct use *use, struct strv *env, const char *text)
{
    const struct strv *own = &parser->invocation->env;
    size_t size = strlen(text);

    if (size == 0)
        return require_value(parser, use);
    if (strchr(text, '='))
        return add_entry(parser, use, env, xstrdup(text));
    bool is_prefix = text[size - 1] == '*';
    for (int i = 0; i < own->count; i++) {
        const char *entry = own->items[i];
        size_t name = strcspn(entry, "=");
        bool matches = name > 0 && entry[name] == '=' && (is_prefix || name == size) &&
                       strncmp(entry, text, size - is_prefix) == 0;

        if (matches && add_entry(parser, use, env, xstrdup(entry)) < 0)
            return -1;
    }
    return 0;
}

static int export_each(struct parser *parser, const struct use *use, struct strv *env,
                       const char *separators)
{
    CLEANUP(strv_clear) struct strv items = {0};
    int result = 0;

    strv_split(&items, use->value, separators);
    for (int i = 0; i < items.count && result == 0; i++)
        result = export(parser, use, env, items.items[i]);
    return result;
}

int export_variable(struct parser *parser, const struct use *use)
{
    return export(parser, use, env_by_position(parser, use), use->value);
}

int unset_variable(struct parser *parser, const struct use *use)
{
    if (use->value[0] == '\0' || strpbrk(use->value, "=*"))
        return refuse(parser, use, "'%.100s' is not the name of one variable", use->value);
    return add_entry(parser, use, env_by_position(parser, use), xstrdup(use->value));
}

int export_weakly(struct parser *parser, const struct use *use)
{
    return export(parser, use, &parser->listed_env, use->value);
}

int export_listed(struct parser *parser, const struct use *use)
{
    return export_each(parser, use, &parser->listed_env, ";");
}

int set_variable(struct parser *parser, const struct use *use)
{
    char *entry = use->second ? xasprintf("%s=%s", use->value, use->second) : xstrdup(use->value);
    struct strv *env =
        use->row->number == SCOPE_RUN ? &parser->run->run_env : &current_segment(parser)->hydra_env;

    return add_entry(parser, use, env, entry);
}

static enum inheritance *inheritance_of(struct parser *parser, enum scope scope)
{
    return scope == SCOPE_RUN ? &parser->inheritance : &current_segment(parser)->inheritance;
}

int inherit_all(struct parser *parser, const struct use *use)
{
    *inheritance_of(parser, use->row->number) = INHERIT_ALL;
    return 0;
}

/* The value, if there is one, lists the variables to pass on anyway. */
int inherit_none(struct parser *parser, const struct use *use)
{
    *inheritance_of(parser, use->row->number) = INHERIT_NONE;
    return use->value ? export_each(parser, use, env_of(parser, use->row->number), ",") : 0;
}

int export_key(struct parser *parser, const struct use *use)
{
    const char *key = use->value;

    if (key[0] == '\0' || key[strspn(key, MCA_KEY_LETTERS)])
        return refuse(parser, use, "'%.100s' is not a key; write %s KEY VALUE, as two words", key,
                      use->origin);
    return add_entry(parser, use, env_by_position(parser, use),
                     xasprintf("%s%s=%s", use->row->before, key, use->second));
}

int set_mca(struct parser *parser, const struct use *use)
{
    bool inverted;

    strv_add(&parser->mca, use->value);
    strv_add(&parser->mca, use->second);
    return option_of_mca_key(use->value, &inverted) ? 0 : export_key(parser, use);
}
