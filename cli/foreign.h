/* What Open MPI's and Hydra's launchers accept and muster does not, each with its equivalent or
 * the reason. */
#ifndef MUSTER_CLI_FOREIGN_H
#define MUSTER_CLI_FOREIGN_H

/* Both return the advice, or NULL: for an option that no launcher has, or a key of the ranks'. */
const char *foreign_option_advice(const char *name);
const char *foreign_key_advice(const char *key);

#endif
