/* The variables by which MPI libraries, NCCL and Gloo are told which interfaces to use. */
#ifndef MUSTER_UTIL_NETWORK_VARIABLES_H
#define MUSTER_UTIL_NETWORK_VARIABLES_H

#include "util/strv.h"

#define OPEN_MPI_INCLUDE "OMPI_MCA_btl_tcp_if_include"
#define OPEN_MPI_EXCLUDE "OMPI_MCA_btl_tcp_if_exclude"

/* Adds NAME=value for each library. One that takes a single interface gets the first. */
void network_variables_add(struct strv *variables, const struct strv *interfaces,
                           const struct strv *rdma_ports);

/* Adds the variables that restrict the libraries to TCP and shared memory. */
void network_variables_add_tcp_only(struct strv *variables);

/* Whether NAME=value chooses interfaces; and whether `env` sets NAME or a conflicting variable. */
bool network_variable_names_interfaces(const char *entry);
bool network_variable_is_stated(const char *entry, const struct strv *env);

/* The first variable in `env` that names interfaces or subnets, which are added to `names`; or
 * NULL. It looks at MPI's variables, or with `for_torch` at those of PyTorch's libraries. */
const char *network_variables_stated(const struct strv *env, bool for_torch, struct strv *names);

/* The ports that `env` has ranks listen on; both 0 for any. */
void network_variables_ports(const struct strv *env, int *first, int *last);

#endif
