package conn

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

const mask = "xxxxx"

// Redact hides the passwords and tokens in a server list, even in one that does not parse.
func Redact(urls string) string {
	servers := splitServers(urls)
	for i, server := range servers {
		at := strings.LastIndexByte(server, '@')
		// The client ignores a query, but people put passwords there.
		if query := strings.IndexByte(server[at+1:], '?'); query >= 0 {
			server = server[:at+1+query] + "?" + mask
			servers[i] = server
		}
		if at < 0 {
			continue
		}
		scheme, credentials := cutScheme(server[:at])
		shown := mask
		if user, _, ok := strings.Cut(credentials, ":"); ok {
			shown = user + ":" + mask
		}
		servers[i] = scheme + shown + server[at:]
	}
	return strings.Join(servers, ",")
}

func cutScheme(server string) (scheme, rest string) {
	for _, scheme := range []string{"nats://", "tls://", "ws://", "wss://"} {
		if rest, ok := strings.CutPrefix(server, scheme); ok {
			return scheme, rest
		}
	}
	return "", server
}

// splitServers splits at commas, except those that may lie inside a password.
func splitServers(urls string) []string {
	var servers []string
	for part := range strings.SplitSeq(urls, ",") {
		part = strings.TrimSpace(part)
		if scheme, _ := cutScheme(part); scheme == "" && strings.Contains(part, "@") {
			for n := len(servers); n > 0 && !strings.Contains(servers[n-1], "@"); n-- {
				part = servers[n-1] + "," + part
				servers = servers[:n-1]
			}
		}
		servers = append(servers, part)
	}
	return servers
}

// checkCredentials refuses credentials that the client would misread as a host, and then quote in its errors.
func checkCredentials(urls string) error {
	for _, server := range splitServers(urls) {
		at := strings.LastIndexByte(server, '@')
		if at < 0 {
			continue
		}
		_, credentials := cutScheme(server[:at])
		_, err := url.Parse("nats://" + credentials + "@host")
		if err != nil || strings.ContainsAny(credentials, ",/?#") {
			return fmt.Errorf("the NATS URL %s is malformed: start it with nats:// or tls://, and percent-encode "+
				"the password or give it in NATS_PASSWORD", Redact(urls))
		}
	}
	return nil
}

// withoutURL drops the wrapper in which net/url quotes a whole URL.
func withoutURL(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}
