// What btl ucp's selection makes of the parameter, the other BTLs, sysfs and UCX's resources.
// sanitizers: asan
#include "opal/mca/btl/ucp/choice.h"
#include "test/unit/support/unit.h"

#include <stdio.h>
#include <stdlib.h>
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

static void rivals(void)
{
    CHECK(oriel_ucp_is_rival((oriel_ucp_other_t){"openib", true}));
    CHECK(oriel_ucp_is_rival((oriel_ucp_other_t){"uct", true}));
    CHECK(!oriel_ucp_is_rival((oriel_ucp_other_t){"tcp", false}));
    CHECK(!oriel_ucp_is_rival((oriel_ucp_other_t){"vader", true}));
    CHECK(!oriel_ucp_is_rival((oriel_ucp_other_t){"sm", true}));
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

#define SOFTWARE                                                 \
    "#            md 2  :  mlx5_0\n"                             \
    "#      resource 0  :  md 0  dev 0  flags -- self/memory0\n" \
    "#      resource 1  :  md 1  dev 1  flags -- tcp/ib0\n"
#define WITH(resource) SOFTWARE "#      resource 2  :  md 2  dev 2  flags -- " resource "\n"

static void transports(void)
{
    CHECK(oriel_ucp_lists_tcp(SOFTWARE));
    CHECK(!oriel_ucp_lists_tcp("#            md 1  :  tcp\n"));
    CHECK(!oriel_ucp_lists_rdma(SOFTWARE));
    CHECK(!oriel_ucp_lists_rdma(WITH("ud_verbs/mlx5_0:1")));
    CHECK(!oriel_ucp_lists_rdma(WITH("tcp/rc_verbs")));
    CHECK(oriel_ucp_lists_rdma(WITH("rc_verbs/mlx4_0:1")));
    CHECK(oriel_ucp_lists_rdma(WITH("rc_mlx5/mlx5_0:1")));
    CHECK(oriel_ucp_lists_rdma(WITH("dc_mlx5/mlx5_0:1")));
}

int main(void)
{
    naming();
    rivals();
    devices();
    transports();
    return 0;
}
