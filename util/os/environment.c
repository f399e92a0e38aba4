#include "util/os/environment.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "util/alloc.h"
#include "util/strv.h"

/* A name that ends in '*' stands for all that start so. direnv and mise keep their shell's state in
 * theirs, with an encoded copy of each secret that they have set. */
static const char *const host_names[] = {
    "_",
    "__MISE_*",
    "DBUS_SESSION_BUS_ADDRESS",
    "DIRENV_*",
    "DISPLAY",
    "HOME",
    "HOST",
    "HOSTNAME",
    "HOSTTYPE",
    "HWLOC_SYNTHETIC",
    "HWLOC_THISSYSTEM",
    "HWLOC_XMLFILE",
    "KRB5CCNAME",
    "LOGNAME",
    "MACHTYPE",
    "MAIL",
    "OLDPWD",
    "PWD",
    "SHELL",
    "SHLVL",
    "SLURMD_*",
    "SLURM_CPUS_ON_NODE",
    "SLURM_GTIDS",
    "SLURM_LOCALID",
    "SLURM_NODEID",
    "SLURM_PROCID",
    "SLURM_TASK_PID",
    "SSH_*",
    "STY",
    "TEMP",
    "TMP",
    "TMPDIR",
    "TMUX",
    "TMUX_PANE",
    "USER",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "XDG_SEAT",
    "XDG_SESSION_*",
    "XDG_VTNR",
};

/* These are looked for in the result of spell_words(). Some have no '_' in front, for names such as
 * PGPASSWORD. A KEY alone is too often that of a partition, a sort or a cache. */
static const char *const secret_words[] = {
    "_ACCESS_KEY_",  "_ACCOUNT_KEY_",   "_API_KEY_",
    "_API_KEYS_",    "_AUTH_KEY_",      "_ENCRYPTION_KEY_",
    "_KAGGLE_KEY_",  "_MASTER_KEY_",    "_OPENAI_KEY_",
    "_PRIVATE_KEY_", "_SIGNING_KEY_",   "_SSH_KEY_",
    "_STORAGE_KEY_", "_APIKEY_",        "_AUTH_$",
    "_AUTH_CONFIG_", "_AUTHORIZATION_", "_CONNECTION_STRING_",
    "_CREDENTIAL_",  "_CREDENTIALS_",   "_CREDS_",
    "_JWT_",         "_SECRET_",        "_SECRETS_",
    "_SECRETKEY_",   "_TOKEN_",         "_ACCESSTOKEN_",
    "_APITOKEN_",    "_AUTHTOKEN_",     "_PAT_$",
    "PASSPHRASE_",   "PASSWD_",         "PASSWORD_",
    "PASSWORDS_",    "_DB_PASS_",       "_DB_PWD_",
    "_SMTP_PASS_",   "_MYSQL_PWD_",     "_SSHPASS_",
};

/* The settings of MPI and its fabrics, the shell's functions, and the tokens of language models. */
static const char *const ordinary_words[] = {
    "^_BASH_FUNC_",     "^_FI_",          "^_I_MPI_",      "^_MPICH_",     "^_MPIR_CVAR_",
    "^_NCCL_",          "^_OMPI_MCA_",    "^_PMIX_MCA_",   "^_PRTE_MCA_",  "^_UCX_",
    "_BOS_TOKEN_",      "_CLS_TOKEN_",    "_EOS_TOKEN_",   "_MASK_TOKEN_", "_MAX_TOKEN_",
    "_NUM_TOKEN_",      "_PAD_TOKEN_",    "_PER_TOKEN_",   "_SEP_TOKEN_",  "_UNK_TOKEN_",
    "_IMPLICIT_TOKEN_", "_TOKEN_BUDGET_", "_TOKEN_COUNT_", "_TOKEN_LEN_",  "_TOKEN_LENGTH_",
    "_TOKEN_LIMIT_",
};

bool env_describes_host(const char *entry)
{
    size_t size = strcspn(entry, "=");

    for (int i = 0; i < COUNT_OF(host_names); i++) {
        if (host_names[i][0] != entry[0])
            continue;
        size_t stem = strcspn(host_names[i], "*");

        if ((size == stem || host_names[i][stem]) && strncmp(entry, host_names[i], stem) == 0)
            return true;
    }
    return false;
}

static bool begins_word(const char *at)
{
    unsigned char before = (unsigned char)at[-1], own = (unsigned char)*at;

    return (islower(before) && isupper(own)) || (isalpha(before) && isdigit(own));
}

/* "npm.authToken2=x" gives "^_NPM_AUTH_TOKEN_2_$". The caller frees it. */
static char *spell_words(const char *entry)
{
    char *words = xmalloc(2 * strcspn(entry, "=") + sizeof "^__$"), *end = stpcpy(words, "^_");

    for (const char *at = entry; *at != '='; at++) {
        if (at > entry && begins_word(at))
            *end++ = '_';
        *end++ = (char)(isalnum((unsigned char)*at) ? toupper((unsigned char)*at) : '_');
    }
    memcpy(end, "_$", sizeof "_$");
    return words;
}

static bool has_any(const char *words, const char *const *wanted, int count)
{
    for (int i = 0; i < count; i++)
        if (strstr(words, wanted[i]))
            return true;
    return false;
}

/* As in scheme://user:password@host, anywhere in the text. */
static bool has_url_with_password(const char *text)
{
    while ((text = strstr(text, "://"))) {
        text += strlen("://");
        const char *at = memrchr(text, '@', strcspn(text, "/? \t\n"));
        const char *colon = at ? memchr(text, ':', (size_t)(at - text)) : NULL;

        if (colon && colon + 1 < at)
            return true;
    }
    return false;
}

/* As in a database's address, an HTTP header, or a proxy without its scheme. */
static bool has_other_password(const char *entry)
{
    const char *value = strchr(entry, '=') + 1, *setting = strcasestr(value, "password=");

    return (setting && !strchr("$\"' &;", setting[strlen("password=")])) ||
           starts_with(value, "Bearer ") || fnmatch("*_proxy=*:[!/]*@*", entry, FNM_CASEFOLD) == 0;
}

bool env_is_secret(const char *entry)
{
    const char *equals = strchr(entry, '=');

    if (equals == NULL || equals[1] == '\0' ||
        (strlen(equals) <= strlen("=false") && /* a switch, such as USE_AUTH=1 */
         fnmatch("=@([01]|true|false|yes|no)", equals, FNM_EXTMATCH | FNM_CASEFOLD) == 0))
        return false;
    CLEANUP_FREE char *words = spell_words(entry);

    return has_url_with_password(equals) || has_other_password(entry) ||
           (has_any(words, secret_words, COUNT_OF(secret_words)) &&
            !has_any(words, ordinary_words, COUNT_OF(ordinary_words)));
}
