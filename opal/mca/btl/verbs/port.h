/* Finding the port to use, and the way from it to a peer's. */
#ifndef ORIEL_VERBS_PORT_H
#define ORIEL_VERBS_PORT_H

#include "opal/mca/btl/verbs/verbs.h"

/** Fill in oriel_verbs_port, leaving no device open. False if no port can serve, which is reported
 *  if a parameter asked for one. */
bool oriel_verbs_choose_port(void);

/** The chosen port's device; NULL and errno on failure. */
struct ibv_context *oriel_verbs_open_port(void);

/** False if that peer's port is known to be on another network. */
bool oriel_verbs_reaches(const oriel_verbs_address_t *peer);

struct ibv_ah_attr oriel_verbs_path_to(const oriel_verbs_address_t *peer);

#endif /* ORIEL_VERBS_PORT_H */
