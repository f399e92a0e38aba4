/* Advice on the options and MCA keys that Open MPI's or Hydra's launcher accepts and muster does
 * not: muster's equivalent, or why there is none. */
#ifndef MUSTER_CLI_FOREIGN_H
#define MUSTER_CLI_FOREIGN_H

/* All return static text, or NULL for an unknown option or a key that the ranks read. The last is
 * for the keys and variables that would have changed the map, which the second leaves out. */
const char *foreign_option_advice(const char *name);
const char *foreign_key_advice(const char *key);
const char *foreign_placement_advice(const char *name);

#endif
