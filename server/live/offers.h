/* The names under which viewers find the relay's sessions. Any loop may use these. */
#pragma once

#include "proto/live/source.h"
#include "server/registry/session.h"

#define TR_MAX_LISTED_SESSIONS 4096 /* the running ones first, and then the newest */

/*
 * A running session is offered as NAME. Every session is offered from its start as NAME@TIME, and
 * the newest of its name also as NAME@latest.
 */
void tr_offers_list(struct tr_registry *registry, tr_live_offer_visitor *visit, void *visitor);

/* A reference to the offer's session, or NULL. */
struct tr_session *tr_offer_find(struct tr_registry *registry, uint64_t id, bool *replays);

/* Keeps the number of viewers that listings show. */
void tr_offer_count_viewer(uint64_t id, bool attached);
