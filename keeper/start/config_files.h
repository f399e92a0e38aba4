/* Searches this host's configuration files for the name of a setting. muster leaves such a setting
 * alone, because an environment variable would override the user's file. */
#ifndef MUSTER_KEEPER_START_CONFIG_FILES_H
#define MUSTER_KEEPER_START_CONFIG_FILES_H

#include "keeper/start/program.h"

/* Whether `key` occurs in the file outside '#' comments. False for an ELF file. */
bool file_mentions(const char *path, const char *key);

/* The same for `file` in each folder of the search path `folders`, which may be NULL. */
bool any_file_mentions(const char *folders, const char *file, const char *key);

bool open_mpi_files_mention(const struct local_program *program, const char *key);

#endif
