package streams

import (
	"testing"
	"time"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Patience = 40 * time.Second
	testenv.Suite{Quick: testenv.None, Parallel: 4}.Main(m)
}
