package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// ErrNeedsToken refuses to serve data to a network without a token.
var ErrNeedsToken = errors.New("the API needs a token on an address other than loopback")

// checkAccess admits the bearer of the token or, where there is none, the programs of this machine.
func (d *Data) checkAccess(r *http.Request) error {
	// A web page can reach loopback under a name of its own, by pointing that name there.
	if d.token == "" && !isLoopback(r.Host) {
		return refuse(http.StatusForbidden, "without a token, the Host must be localhost or a loopback address")
	}
	if fromAnotherSite(r) {
		return refuse(http.StatusForbidden, "pages of another origin may not use this API")
	}
	if d.token == "" {
		return nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Digests hide the token's length too.
	given, wanted := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(d.token))
	if subtle.ConstantTimeCompare(given[:], wanted[:]) != 1 || !strings.EqualFold(scheme, "Bearer") {
		return refuse(http.StatusUnauthorized, "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`")
	}
	return nil
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func fromAnotherSite(r *http.Request) bool {
	// A browser sends no Origin with the GET of an image or a script, but does send this.
	if site := r.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
		return true
	}
	origin := r.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	return origin != "" && (err != nil || !strings.EqualFold(parsed.Host, r.Host))
}
