package testenv

import (
	"strings"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
)

// Link is a proxy that can be made to fail.
type Link struct {
	*toxiproxy.Proxy
	t testing.TB
}

// StartLink forwards a free address to another until the test ends.
func StartLink(t testing.TB, to string) Link {
	t.Helper()
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	link := Link{toxiproxy.NewProxy(api, to, FreeAddress(t), to), t}
	Must(t, link.Start())
	t.Cleanup(link.Stop)
	return link
}

// Poison adds a toxic, given as the members of its JSON object, until cure is called.
func (l Link) Poison(toxic string) (cure func()) {
	added, err := l.Toxics.AddToxicJson(strings.NewReader("{" + toxic + "}"))
	Must(l.t, err)
	return func() { Must(l.t, l.Toxics.RemoveToxic(l.t.Context(), added.Name)) }
}

// Hold keeps back all that the far end sends, until release is called.
func (l Link) Hold() (release func()) {
	return l.Poison(`"type": "latency", "attributes": {"latency": 3600000}`)
}
