package api

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/procedures"
)

func TestTheListOfJoinsLeavesOutASuccessor(t *testing.T) {
	s := newSite(t)
	yaml := strings.ReplaceAll(string(must(os.ReadFile("testdata/shop.yaml"))), "$STREAM", s.stream)
	def := must(definition.Parse("joins.yaml", []byte(yaml)))
	must(s.pool.Exec(s.Context(), must(procedures.Stage(def.Joins[0]))))

	list := decoded[joinList](s.call(http.StatusOK, "GET /v1/joins", ""))
	if len(list.Joins) != 1 || list.Joins[0].Name != "shop" {
		t.Errorf("got %+v, want only shop", list.Joins)
	}
}
