/* Assertions are on in the unit tests, and a spin lock knows its holder. */
// sanitizers: asan
#include "test/unit/support/unit.h"

#include "opal/mca/common/oriel/spin.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static oriel_spin_lock_t lock;
static int messages[2];

static void assert_ownership(void)
{
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0 && dup2(messages[1], STDERR_FILENO) >= 0);
    ORIEL_ASSERT(oriel_spin_is_mine(&lock));
}

/* Two threads may have the same tag. */
static void *contend(void *holders_tag)
{
    CHECK(!oriel_spin_trylock(&lock));
    CHECK(oriel_spin_is_mine(&lock) == (oriel_spin_tag() == *(uint8_t *) holders_tag));
    return NULL;
}

int main(void)
{
    pthread_t thread;
    uint8_t tag = oriel_spin_tag();
    oriel_spin_lock(&lock);
    CHECK(pthread_create(&thread, NULL, contend, &tag) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(oriel_spin_is_mine(&lock));
    oriel_spin_unlock(&lock);

    char message[512] = "";
    int status = 0;
    CHECK(pipe(messages) == 0 && waitpid(start_child(assert_ownership), &status, 0) > 0);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    CHECK(read(messages[0], message, sizeof message - 1) > 0);
    CHECK(strstr(message, "debug.c:") != NULL && strstr(message, "oriel_spin_is_mine") != NULL);
    return 0;
}
