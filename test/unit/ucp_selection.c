// What btl ucp's selection makes of the parameter, the other BTLs, sysfs and UCX's resources.
// sanitizers: asan
#include "opal/mca/btl/ucp/selection.h"
#include "test/unit/support/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void naming(void)
{
    CHECK(oriel_ucp_is_named("ucp"));
    CHECK(oriel_ucp_is_named("ucp,self"));
    CHECK(oriel_ucp_is_named("self,,tcp,ucp"));
    CHECK(!oriel_ucp_is_named(NULL));
    CHECK(!oriel_ucp_is_named(""));
    CHECK(!oriel_ucp_is_named("^tcp,ucp"));
    CHECK(!oriel_ucp_is_named("uc,uct,ucpx,xucp,"));
}

static void local_btls(void)
{
    CHECK(oriel_ucp_is_local_btl("vader") && oriel_ucp_is_local_btl("sm"));
    CHECK(!oriel_ucp_is_local_btl("openib") && !oriel_ucp_is_local_btl("s"));
}

static void devices(void)
{
    char directory[4096];
    char device[sizeof directory + 16];
    const char *scratch = getenv("TMPDIR");
    snprintf(directory, sizeof directory, "%s/class-XXXXXX", scratch != NULL ? scratch : "/tmp");
    CHECK(mkdtemp(directory) != NULL);
    snprintf(device, sizeof device, "%s/mlx5_0", directory);
    CHECK(!oriel_ucp_has_device(directory));
    CHECK(symlink("../../devices/mlx5_0", device) == 0);
    CHECK(oriel_ucp_has_device(directory));
    CHECK(unlink(device) == 0 && rmdir(directory) == 0);
    CHECK(!oriel_ucp_has_device(directory));
}

#define RESOURCE(md, flags, name) \
    "#      resource 7  :  md " #md "  dev 1  flags " flags " " name "\n"
#define SOFTWARE \
    "#            md 2  :  mlx5_0\n" RESOURCE(0, "--", "self/memory0") RESOURCE(1, "--", "tcp/ib0")

static void transports(void)
{
    oriel_ucp_transports_t found = oriel_ucp_read_transports("#            md 1  :  tcp\n");
    CHECK(!found.has_tcp && found.list[0] == '\0');

    found = oriel_ucp_read_transports(SOFTWARE RESOURCE(1, "--", "tcp/rc_verbs"));
    CHECK(found.has_tcp && !found.has_rdma && found.pinning_ifaces == 0 && found.pinning_mds == 0);
    CHECK(strcmp(found.list, "self,tcp") == 0);

    found = oriel_ucp_read_transports(RESOURCE(2, "--", "ud_verbs/mlx5_0:1"));
    CHECK(!found.has_rdma && found.pinning_ifaces == 1);
    CHECK(oriel_ucp_read_transports(RESOURCE(2, "--", "rc_verbs/mlx4_0:1")).has_rdma);
    CHECK(oriel_ucp_read_transports(RESOURCE(2, "--", "dc_mlx5/mlx5_0:1")).has_rdma);

    const char *gpu_node = RESOURCE(2, "--", "rc_mlx5/mlx5_0:1") //
        RESOURCE(2, "a-", "ud_mlx5/mlx5_0:1")                    //
        RESOURCE(12, "--", "rc_mlx5/mlx5_1:1")                   //
        RESOURCE(4, "--", "cuda_copy/cuda")                      //
        RESOURCE(5, "--", "gdr_copy/cuda")                       //
        RESOURCE(6, "--", "rocm_copy/rocm_cpy")                  //
        RESOURCE(7, "--", "knem/memory")                         //
        RESOURCE(8, "--", "xpmem/memory");
    found = oriel_ucp_read_transports(gpu_node);
    CHECK(strcmp(found.list, "rc_mlx5,ud_mlx5:aux") == 0);
    CHECK(found.has_rdma && !found.has_tcp && found.pinning_ifaces == 3 && found.pinning_mds == 2);
}

static void atomics(void)
{
    CHECK(oriel_ucp_has_device_atomics("#   atomics: 4:rc_mlx5/mlx5_0:1, 5:dc_mlx5/mlx5_0:1\n"));
    CHECK(!oriel_ucp_has_device_atomics("#   atomics: 0:self/memory0\n"));
    CHECK(!oriel_ucp_has_device_atomics("#   atomics: \n#\n# 4:rc_verbs/rxe0:1\n"));
    CHECK(!oriel_ucp_has_device_atomics(""));
}

int main(void)
{
    naming();
    local_btls();
    devices();
    transports();
    atomics();
    return 0;
}
