/* Which port btl verbs takes, on machines that the tests do not have. */
// sanitizers: asan
#include "test/unit/support/unit.h"

#include "opal/mca/btl/verbs/choice.h"

#include <arpa/inet.h>

static void lists(void)
{
    CHECK(oriel_verbs_list_has(NULL, "mlx5_0", 1) && oriel_verbs_list_has(" ", "mlx5_0", 1));
    CHECK(oriel_verbs_list_has(" MLX5_0 ", "mlx5_0", 2));
    CHECK(oriel_verbs_list_has("mlx5_0:1, mlx5_1:2,", "mlx5_1", 2));
    CHECK(!oriel_verbs_list_has("mlx5_0:1,mlx5_1:2", "mlx5_1", 1));
    CHECK(!oriel_verbs_list_has("mlx5_10", "mlx5_1", 1));
    CHECK(!oriel_verbs_list_has("mlx5_1", "mlx5_10", 1));
}

static void ports(void)
{
    const oriel_verbs_candidate_t machine[] = {
        {false, 0, 4000, 1}, {true, 7, 1000, 1},  {true, 1, 2000, 64},
        {true, 1, 2000, 32}, {true, 1, 1000, 32},
    };
    CHECK(oriel_verbs_choose(machine, 1, 5) == 0);
    CHECK(oriel_verbs_choose(machine, 2, 0) == 1);
    CHECK(oriel_verbs_choose(machine, 3, 0) == 2);
    CHECK(oriel_verbs_choose(machine, 4, 1) == 3);
    for (unsigned local_rank = 0; local_rank < 6; local_rank++) {
        CHECK(oriel_verbs_choose(machine, 5, local_rank) == 3 + local_rank % 2);
    }
    const oriel_verbs_candidate_t roce[] = {
        {false, 0, 250, 1}, {false, 0, 2000, 64}, {false, 0, 2000, 32}};
    CHECK(oriel_verbs_choose(roce, 3, 0) == 2);
}

static int reach(const char *text, bool is_version_2)
{
    uint8_t gid[16];
    CHECK(inet_pton(AF_INET6, text, gid) == 1);
    return oriel_verbs_gid_reach(gid, is_version_2);
}

int main(void)
{
    lists();
    ports();
    CHECK(reach("::ffff:10.0.0.1", true) > reach("fd00::1", true));
    CHECK(reach("fd00::1", true) > reach("fe80::1", true));
    CHECK(reach("fe80::1", true) > reach("::ffff:10.0.0.1", false));
    return 0;
}
