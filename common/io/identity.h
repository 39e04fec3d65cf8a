/* What a client got by joining a relay: its name, key and certificate, and where the relay is. */
#pragma once

#include "common/io/address.h"

struct tr_identity;
struct ssl_st;

/*
 * Reads it from a state folder. Returns NULL on failure, with an error that says how to join, and
 * that has ENOENT as its code if the folder has never joined.
 */
struct tr_identity *tr_identity_load(const char *state, struct tr_error *err);

/* Accepts NULL. Connections that were made from it may outlive it. */
void tr_identity_free(struct tr_identity *identity);

const char *tr_identity_name(const struct tr_identity *identity);
const struct tr_address *tr_identity_relay(const struct tr_identity *identity);

/* From any thread: TLS in its connect state, for tr_channel_new(). Never NULL. */
struct ssl_st *tr_identity_connect(const struct tr_identity *identity);
