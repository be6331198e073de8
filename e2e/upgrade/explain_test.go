package upgrade

import "testing"

func TestNewFunctionsExplainEveryKeyAsTheReleasesDo(t *testing.T) {
	fromPrevious(t, func(t *testing.T, f format) {
		d, p := f.restore(t)
		before := d.snapshot(map[string]string{"explain": d.lines(d.script("explained.sql"))[0]})
		if rows := len(before["explain"].Rows); rows < 100 {
			t.Fatalf("only %d rows are explained", rows)
		}
		d.upgrade(p)
		d.expect(before, "after the upgrade")
	})
}
