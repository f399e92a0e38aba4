/* The role that the user starts: it reads the command line and becomes what that asks for, which is
 * an HNP with its own client, a client of a standing cluster, or that cluster. */
#ifndef MUSTER_HNP_HNP_H
#define MUSTER_HNP_HNP_H

/* `arguments` leaves out the program's name. Returns the exit status. */
int hnp_main(char *const *arguments);

#endif
