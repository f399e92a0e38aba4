/* Advice on the options and MCA keys that Open MPI's or Hydra's launcher accepts and muster does
 * not: muster's equivalent, or why there is none. */
#ifndef MUSTER_CLI_FOREIGN_H
#define MUSTER_CLI_FOREIGN_H

/* Both return static text, or NULL for an unknown option or a key that the ranks read. */
const char *foreign_option_advice(const char *name);
const char *foreign_key_advice(const char *key);

#endif
