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

bool network_variables_any(const struct strv *env); /* whether any chooses interfaces */

/* A port that `env` has ranks listen on, or 0. */
int network_variables_port(const struct strv *env);

#endif
