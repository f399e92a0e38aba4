/* What the head keeps from other hosts, and what it refuses their spawns. */
#include <unistd.h>

#include "tests/unit/hosts_that_obey.h"
#include "util/os/environment.h"
#include "util/path.h"

static void expect_secret(const char *list, const char *ending, bool is_secret)
{
    CLEANUP(strv_clear) struct strv words = {0};

    strv_split(&words, list, " ");
    for (int i = 0; i < words.count; i++) {
        CLEANUP_FREE char *entry = xasprintf("%s%s", words.items[i], ending);

        if (env_is_secret(entry) != is_secret)
            fail_msg("%s is misjudged", entry);
    }
}

static void secrets_are_told_by_whole_words_and_urls(void **state)
{
    (void)state;
    expect_secret("AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN HF_TOKEN TOKEN TOKEN2 "
                  "PGPASSWORD LDAP_PASSWD DEPLOY_PRIVATE_KEY github_token WANDB_API_KEY GITHUB_PAT "
                  "GOOGLE_APPLICATION_CREDENTIALS npm_config__authToken MYSQL_PWD SLURM_JWT "
                  "KAGGLE_KEY AZURE_OPENAI_KEY SMTP_PASS DB_PWD REDISCLI_AUTH DOCKER_AUTH_CONFIG",
                  "=x", true);
    expect_secret("TOKENIZERS_PARALLELISM MAX_TOKENS OMPI_MCA_btl_token UCX_IB_PKEY MY_PKEY PATH "
                  "SECRETARY PAD_TOKEN_ID SORT_KEY PAT_RT_SUMMARY NUM_PASS KEYMAP OLDPWD "
                  "BASH_FUNC_get_token%% AUTH_MODE",
                  "=x", false);
    expect_secret("A=postgres://u:p@db/x A=redis://:p@db UCX_A=http://a/,http://u:p@b", "", true);
    expect_secret("A=jdbc:pg://db?user=u&password=p A=Password=p; http_proxy=u:p@h:80", "", true);
    expect_secret("A=Bearer", " x", true);
    expect_secret("USE_AUTH=1 USE_TOKEN=False A=http://h:80?a@b A=password=$1 A=password= "
                  "http_proxy=http://u@h:80",
                  "", false);
    expect_secret("A=http://h:80/a@b A=ssh://git@h:22/x A=u:p@h A=ftp://u:@h TOKEN= TOKEN", "",
                  false);
}

static struct obeying_world *start(const char *directory, const char *line)
{
    struct obeying_world *self = obeying_create();

    self->world.cwd = directory;
    self->world.env = "A=1 HF_TOKEN=hush DB=pg://u:hush@db";
    self->world.hnp->context.settings.machine = "head";
    world_submit(&self->world, line);
    world_settle(&self->world);
    return self;
}

static void expect_env(const struct strv *env, const char *expected)
{
    CLEANUP_FREE char *joined = strv_join(env, " ");

    assert_string_equal(joined, expected);
}

static void options_send_secrets_and_no_display_has_them(void **state)
{
    static const struct {
        const char *options, *run, *program, *note;
    } cases[] = {
        {"", "A=1", "", "HF_TOKEN, DB look secret"},
        {"-x HF_TOKEN", "A=1", "HF_TOKEN=hush", " DB looks secret"},
        {"-x HF_TOKEN=hush2 --unset-env DB", "A=1", "HF_TOKEN=hush2 DB", NULL},
        {"--genvlist DB", "", "DB=pg://u:hush@db", NULL},
        {"--genvall", "A=1 HF_TOKEN=hush DB=pg://u:hush@db", "", NULL},
        {"--envall", "A=1", "HF_TOKEN=hush DB=pg://u:hush@db", NULL},
        {"-n 1 y : -n 1 --envnone", "A=1", "A HF_TOKEN DB", "HF_TOKEN, DB look secret"},
    };

    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP_FREE char *line = xasprintf("--explain --display-plan -H a %s x", cases[i].options);
        struct obeying_world *self = start(NULL, line);
        const struct job_message *job = &last_request(self->world.links[0], MSG_JOB)->job;
        const char *said = client_said(self->world.clients[0]);

        expect_env(&last_request(self->world.links[0], MSG_RUN)->run.env, cases[i].run);
        expect_env(&job->programs[job->program_count - 1].env, cases[i].program);
        assert_null(strstr(said, "hush"));
        assert_true(cases[i].note ? strstr(said, cases[i].note) != NULL : !strstr(said, "secret"));
        obeying_free(self);
    }
}

/* Rank 0 spawns. Returns the refusal, or "". */
static const char *spawn(struct obeying_world *self, const char *key, const char *value)
{
    struct link *link = self->world.links[0];
    struct spawn_program program = {.argv = {(char *[]){"y"}, 1},
                                    .size = 1,
                                    .info = &(struct entry){.key = key, .value = value},
                                    .info_count = 1};
    const char *cwd = self->world.cwd ? self->world.cwd : "/";

    link_say(link, 1,
             &(struct message){MSG_SPAWN, 1, .from = {1, 0},
                               .spawn = {cwd, &program, .program_count = 1}});
    world_settle(&self->world);
    pass_time(self, 1);
    const struct message *reply = last_request(link, MSG_SPAWN);

    assert_true(reply->is_reply);
    return reply->status == REPLY_OK ? "" : reply->problem;
}

static void expect_refusal(const char *asked, const char *refusal, const char *expected)
{
    if (expected ? !strstr(refusal, expected) : refusal[0] != '\0')
        fail_msg("%s: got \"%s\"", asked, refusal);
}

static void spawns_get_only_the_logins_that_are_allowed(void **state)
{
    static const struct {
        const char *options, *key, *hosts, *refusal;
    } cases[] = {
        {"-H a", "add-host", "head", "-H localhost"},
        {"-H a", "host", "head.lan", "-H localhost"},
        {"-H a --allow-add-host *", "hosts", "head.lan", "-H localhost"},
        {"-H a --allow-add-host head", "add-host", "head", NULL},
        {"-H a,head --allow-add-host none", "add-host", "head", NULL},
        {"-H a,head", "add-host", "head.lan", NULL},
        {"-H a,head.lan", "add-host", "head.lan", NULL},
        {"-H a --allow-add-host none", "add-host", "a", NULL},
        {"-H a --allow-add-host none", "add-host", "none", "--allow-add-host"},
        {"-H a --allow-add-host none", "add-host", "b:0", "--allow-add-host"},
        {"-H a --allow-add-host b*,n[08-11,20]", "add-host", "B1,n10", NULL},
        {"-H a --allow-add-host b*,n[08-11,20]", "host", "n1", "--allow-add-host"},
        {"-H a", "add-host", "root@b", "--allow-add-host 'root@b'"},
        {"-H a --allow-add-host *", "add-host", "root@b", "user or port"},
        {"-H a --allow-add-host *@*", "add-host", "u@b port=25", "'u@b port=25'"},
        {"-H a --allow-add-host u@*", "add-host", "u@b", NULL},
        {"-H u@a", "add-host", "u@a", NULL},
        {"-H u@a", "add-host", "root@a", "already logged in"},
        {"-H head", "add-host", "root@b port=25", NULL},
        {"-H head --allow-add-host c", "add-host", "root@b", "--allow-add-host"},
    };

    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP_FREE char *line = xasprintf("%s -n 1 x", cases[i].options);
        struct obeying_world *self = start(NULL, line);
        int logins = self->world.link_count;

        expect_refusal(line, spawn(self, cases[i].key, cases[i].hosts), cases[i].refusal);
        if (cases[i].refusal && !starts_with(cases[i].hosts, "head"))
            assert_int_equal(self->world.link_count, logins);
        obeying_free(self);
    }
}

static void a_retired_host_returns_only_as_it_was(void **state)
{
    struct obeying_world *self = start(NULL, "--allow-add-host none -H a:9,u@b:1 -n 1 x");

    (void)state;
    expect_refusal("retiring", spawn(self, "add-host", "b:0"), NULL);
    expect_refusal("as root", spawn(self, "add-host", "root@b"), "user or port");
    expect_refusal("returning", spawn(self, "add-host", "b"), NULL);
    assert_string_equal(registry_find(&self->world.hnp->registry, "b")->user, "u");
    obeying_free(self);
}

static void a_host_gains_nothing_by_posing_as_the_head(void **state)
{
    struct obeying_world *self = obeying_create();

    (void)state;
    self->world.hnp->context.settings.machine = "head";
    world_submit(&self->world, "-H a:1,b:1 -n 1 x");
    hnp_advance(self->world.hnp);
    link_greet_as(self->world.links[1], "head");
    world_settle(&self->world);
    link_break(self->world.links[1]);
    expect_refusal("head", spawn(self, "add-host", "head.lan"), "-H localhost");
    obeying_free(self);
}

static void write_file(const char *directory, const char *name, const char *text)
{
    CLEANUP_FREE char *path = path_from(directory, name);
    FILE *file = must_have(fopen(path, "w"));

    fputs(text, file);
    fclose(file);
}

static void no_spawn_learns_the_text_of_a_private_file(void **state)
{
    static const struct {
        const char *options, *key, *value, *text, *refusal;
    } cases[] = {
        {"-H a", "add-hostfile", "../file", "hush", "not plainly"},
        {"-H a", "add-hostfile", "../file", "hush:1234", "not plainly"},
        {"-H a", "hostfile", "../file", "key = hush", "not plainly"},
        {"-H a", "hostfile", "link", "hush", "not plainly"},
        {"-H a", "hostfile", ".env", "hush", "not plainly"},
        {"-H a", "map_by", "seq:file=link", "hush", "not plainly"},
        {"-H a", "map_by", "rankfile:file=link", "hush", "not plainly"},
        {"-H a:2", "map_by", "rankfile:file=link", "rank 0=a", NULL},
        {"-H a", "add-hostfile", "../file", "b slots=1\nc", NULL},
        {"-H a,b", "hostfile", "../file", "b", NULL},
        {"-H a --allow-add-host n*", "add-hostfile", "../file", "n1", NULL},
        {"-H a", "add-hostfile", "ignored", "hush!", "not plainly"},
        {"-H a", "add-hostfile", "hosts", "b", NULL},
        {"-H a", "add-hostfile", "hosts", "b 4", "slots=4"},
        {"-H head", "add-hostfile", "../file", "b", NULL},
    };
    char top[] = "/tmp/muster-unit-XXXXXX";
    CLEANUP_FREE char *run = path_from(must_have(mkdtemp(top)), "run"),
                      *link = path_from(run, "link");

    (void)state;
    assert_true(path_make_folders(run, 0700) == 0 && symlink("../file", link) == 0);
    write_file(run, ".musterignore", "ignored\r\n");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP_FREE char *line = xasprintf("%s -n 1 x", cases[i].options);
        struct obeying_world *self = start(run, line);

        write_file(run, strchr(cases[i].value, '=') ? "link" : cases[i].value, cases[i].text);
        expect_refusal(cases[i].text, spawn(self, cases[i].key, cases[i].value), cases[i].refusal);
        assert_null(strstr(client_said(self->world.clients[0]), "hush"));
        obeying_free(self);
    }
    remove_tree(top);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_are_told_by_whole_words_and_urls),
        cmocka_unit_test(options_send_secrets_and_no_display_has_them),
        cmocka_unit_test(spawns_get_only_the_logins_that_are_allowed),
        cmocka_unit_test(a_retired_host_returns_only_as_it_was),
        cmocka_unit_test(a_host_gains_nothing_by_posing_as_the_head),
        cmocka_unit_test(no_spawn_learns_the_text_of_a_private_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
