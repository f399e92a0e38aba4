#include "util/network/variables.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"

enum form {
    FORM_FIRST,
    FORM_EXACTLY_FIRST,
    FORM_ALL,
    FORM_ALL_AND_RDMA
};

static const struct setting {
    const char *name;
    enum form form;
    const char *conflicts[2]; /* which the library refuses beside it */
} settings[] = {
    {OPEN_MPI_INCLUDE, FORM_ALL, {OPEN_MPI_EXCLUDE}},
    {"FI_TCP_IFACE", FORM_FIRST, {NULL}},
    {"FI_SOCKETS_IFACE", FORM_FIRST, {NULL}},
    {"UCX_NET_DEVICES", FORM_ALL_AND_RDMA, {NULL}},
    {"MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE",
     FORM_FIRST,
     {"MPIR_CVAR_CH3_INTERFACE_HOSTNAME", "MPICH_INTERFACE_HOSTNAME"}},
    {"NCCL_SOCKET_IFNAME", FORM_EXACTLY_FIRST, {NULL}},
    {"GLOO_SOCKET_IFNAME", FORM_FIRST, {NULL}}, /* it wants equally many on all hosts */
};

void network_variables_add(struct strv *variables, const struct strv *interfaces,
                           const struct strv *rdma_ports)
{
    for (const struct setting *at = settings; at < settings + COUNT_OF(settings); at++) {
        CLEANUP(strv_clear) struct strv names = {0};

        strv_add_all(&names,
                     at->form < FORM_ALL ? &(struct strv){interfaces->items, 1} : interfaces);
        if (at->form == FORM_ALL_AND_RDMA)
            strv_add_all(&names, rdma_ports);
        CLEANUP_FREE char *list = strv_join(&names, ",");

        strv_take(variables,
                  xasprintf("%s=%s%s", at->name, at->form == FORM_EXACTLY_FIRST ? "=" : "", list));
    }
}

void network_variables_add_tcp_only(struct strv *variables)
{
    static char *const entries[] = {
        "OMPI_MCA_pml=ob1",
        "OMPI_MCA_btl=^openib,ofi,uct,usnic",
        "MPIR_CVAR_CH4_NETMOD=ofi", /* a recent UCX asks the kernel for a route */
        "FI_PROVIDER=tcp",
        "NCCL_IB_DISABLE=1",
        NULL,
    };

    strv_add_vector(variables, entries);
}

static const struct setting *find_setting(const char *entry)
{
    for (const struct setting *at = settings; at < settings + COUNT_OF(settings); at++)
        if (starts_with(entry, at->name) && entry[strlen(at->name)] == '=')
            return at;
    return NULL;
}

bool network_variable_names_interfaces(const char *entry)
{
    return find_setting(entry) != NULL;
}

bool network_variable_is_stated(const char *entry, const struct strv *env)
{
    const struct setting *setting = find_setting(entry);
    CLEANUP_FREE char *name = xstrndup(entry, strcspn(entry, "="));
    bool is_stated = env_get(env, name);

    for (int i = 0; setting && i < COUNT_OF(setting->conflicts) && setting->conflicts[i]; i++)
        is_stated |= env_get(env, setting->conflicts[i]) != NULL;
    return is_stated;
}

const char *network_variables_stated(const struct strv *env, bool for_torch, struct strv *names)
{
    static const char *const of_mpi[] = {OPEN_MPI_INCLUDE, "FI_TCP_IFACE", "UCX_NET_DEVICES", NULL};
    static const char *const of_torch[] = {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", NULL};

    for (const char *const *name = for_torch ? of_torch : of_mpi; *name; name++) {
        const char *value = env_get(env, *name);

        if (value && value[0] != '^') {
            strv_split(names, value, ",=");
            return *name;
        }
    }
    return NULL;
}

static int number_in(const char *text, int otherwise)
{
    long number = text ? strtol(text, NULL, 10) : 0;

    return number > 0 && number <= UINT16_MAX ? (int)number : otherwise;
}

void network_variables_ports(const struct strv *env, int *first, int *last)
{
    const char *range = env_get(env, "UCX_TCP_PORT_RANGE");

    if (range == NULL)
        range = env_get(env, "MPIR_CVAR_CH3_PORT_RANGE");
    if ((*first = number_in(env_get(env, "OMPI_MCA_btl_tcp_port_min_v4"), 0)))
        *last = *first - 1 + number_in(env_get(env, "OMPI_MCA_btl_tcp_port_range_v4"), UINT16_MAX);
    else if ((*first = number_in(env_get(env, "FI_TCP_PORT_LOW_RANGE"), 0)))
        *last = number_in(env_get(env, "FI_TCP_PORT_HIGH_RANGE"), UINT16_MAX);
    else if ((*first = number_in(range, 0)))
        *last = strpbrk(range, ":-") ? number_in(strpbrk(range, ":-") + 1, *first) : *first;
    else
        *last = 0;
    *last = MIN(MAX(*first, *last), UINT16_MAX);
}
