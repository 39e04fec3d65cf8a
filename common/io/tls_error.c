#include "common/io/tls_error.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

void tr_tls_explain_failure(const SSL *tls, struct tr_error *err)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	tr_error_set(err, TR_FAULT_NETWORK, "TLS failed %s: %s",
		     SSL_is_init_finished(tls) ? "on an open connection" : "in the handshake",
		     reason ? reason : "no reason given");
}
