/* The real message transport in one process, without MPI: a window of rank 0 on a mock wire.
 *
 * The wire is a mirror. What rank 0 sends to a peer comes back as that peer's message, so the
 * window serves its own operations, as those of RIG_PEERS origins.
 */
#ifndef ORIEL_TEST_RIG_H
#define ORIEL_TEST_RIG_H

#include "ompi/mca/osc/rdma/transport/message/message.h"
#include "test/unit/support/unit.h"

enum { RIG_PEERS = 2, RIG_REGIONS = 8, RIG_ARENA_BYTES = 48 << 10 };

/* Offsets in the arena. Regions 0 and 1 are adjacent, and together they are the static window. */
enum { RIG_FIRST = 64, RIG_SECOND = RIG_FIRST + 40000, RIG_END = RIG_SECOND + 2000 };

extern oriel_window_t rig_window;
/** Always at the same address, so that a recorded message stays valid. */
extern unsigned char *rig_arena;

/** The regions are zeroed and attached. Each direction numbers its messages from `sequence`. */
void rig_open(bool dynamic, size_t message_bytes, uint32_t sequence);

/** All operations must be complete. Checks the guard bytes. */
void rig_close(void);

/** Peers count from 1; 0 is the window's own rank. */
oriel_peer_t *rig_peer(int rank);
uint32_t rig_awaited_sequence(int peer);

/** What the synchronization calls give the transport. */
void rig_lock(int peer, bool exclusive);
void rig_unlock(int peer, bool exclusive);
void rig_signal(int peer, oriel_signal_t signal);
void rig_follow_post(int peer, uint32_t count);

/** Detach a region of a dynamic window, which makes it a guard, or attach it again, zeroed. */
void rig_toggle(int region);
bool rig_is_attached(uint64_t offset);

/** The displacement of a byte of the arena. */
uint64_t rig_displacement(uint64_t offset);

/** Receive from a block of exactly that size, and check that no stripe stays locked. */
void rig_receive(const unsigned char *bytes, size_t length);

/** What the next synchronization call would return. */
int rig_take_error(void);

/** Run the transport's background work once. */
void rig_poll(void);

/** Called at each step of a wait in the transport. */
extern void (*rig_on_wait)(void);

/** Unless it is NULL, what the progress thread still does when it is told to stop. */
extern void (*rig_on_thread_stop)(void);

#endif /* ORIEL_TEST_RIG_H */
