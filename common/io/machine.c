#include "common/io/machine.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <resolv.h>

/* Both families in one form, with IPv4 as ::ffff:A.B.C.D. */
static bool as_ipv6(const struct sockaddr *address, struct in6_addr *ip)
{
	if (address && address->sa_family == AF_INET6) {
		*ip = ((const struct sockaddr_in6 *)address)->sin6_addr;
		return true;
	}
	if (!address || address->sa_family != AF_INET)
		return false;
	*ip = (struct in6_addr){ .s6_addr = { [10] = 0xff, [11] = 0xff } };
	ip->s6_addr32[3] = ((const struct sockaddr_in *)address)->sin_addr.s_addr;
	return true;
}

static bool is_own(const struct in6_addr *ip, const struct ifaddrs *interfaces)
{
	bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(ip);
	struct in6_addr own;

	if (IN6_IS_ADDR_UNSPECIFIED(ip) ||
	    (is_ipv4 && (ip->s6_addr[12] == IN_LOOPBACKNET || ip->s6_addr32[3] == INADDR_ANY)))
		return true;
	for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next)
		if (as_ipv6(at->ifa_addr, &own) && IN6_ARE_ADDR_EQUAL(&own, ip))
			return true;
	return false;
}

/* The resolver's settings are the calling thread's own. Its defaults wait 10 s on each server. */
static struct addrinfo *resolve_briefly(const char *host)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *found = NULL;

	res_init();
	const int seconds = _res.retrans;
	const int attempts = _res.retry;
	_res.retrans = 1;
	_res.retry = 1;
	int status = getaddrinfo(host, NULL, &hints, &found);
	_res.retrans = seconds;
	_res.retry = attempts;
	return status == 0 ? found : NULL;
}

bool tr_is_this_machine(const struct tr_address *address)
{
	if (tr_address_is_loopback(address))
		return true;

	struct addrinfo *found = resolve_briefly(address->host);
	struct ifaddrs *interfaces = NULL;
	struct in6_addr ip;
	bool own = false;

	if (!found)
		return false;
	if (getifaddrs(&interfaces) != 0)
		interfaces = NULL;
	for (const struct addrinfo *at = found; at && !own; at = at->ai_next)
		own = as_ipv6(at->ai_addr, &ip) && is_own(&ip, interfaces);
	freeifaddrs(interfaces);
	freeaddrinfo(found);
	return own;
}
