/* The answer to ListSessions, which comes from memory alone. */
#pragma once

#include "common/io/channel.h"
#include "server/registry/connection.h"
#include "server/registry/session.h"

/* Sends the page that the request asks for, or fails with TR_FAULT_USAGE. */
bool tr_listing_send(struct tr_channel *channel, struct tr_registry *registry,
		     const struct tr_caller *caller, const Tracerelay__ListSessions *request,
		     struct tr_error *err) TR_MUST_CHECK;

/* Whether the caller's listings have this session. */
bool tr_listing_shows(const struct tr_caller *caller, const struct tr_session *session);

/* Checks a key that came from a peer. Fails with TR_FAULT_USAGE. */
bool tr_session_key_decode(const Tracerelay__SessionKey *message, struct tr_session_key *key,
			   struct tr_error *err) TR_MUST_CHECK;
