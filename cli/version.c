/* --version. */
#include <libssh2.h>
#include <openssl/crypto.h>

#include "cli/options.h"
#include "transport/bootstrap/image.h"

static void print_architectures(FILE *out)
{
    struct images images = {0};
    struct error ignored;

    if (images_open(&images, &ignored) < 0)
        return;
    fputs("Brings its daemon to hosts of:", out);
    for (int i = 0; i < images.count; i++)
        fprintf(out, " %s", images.items[i].identity.machine);
    fputc('\n', out);
    images_close(&images);
}

/* Horovod and others search this text for other launchers' names to choose their options. */
void options_print_version(FILE *out)
{
    fprintf(out,
            "muster " MUSTER_VERSION "\n"
            "Accepts the command lines of Open MPI's mpirun and of MPICH's Hydra.\n"
            "Uses libssh2 %s and %s.\n",
            libssh2_version(0), OpenSSL_version(OPENSSL_VERSION));
    print_architectures(out);
}
