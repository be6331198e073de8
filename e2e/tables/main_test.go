package tables

import (
	"testing"

	"github.com/pgjoin/pgjoin/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Suite{Quick: testenv.None}.Main(m) }
