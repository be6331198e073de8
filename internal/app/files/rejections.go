package files

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/term"
)

// Past shownInAll lines, only the first of each new cause is shown.
const shownInAll = 20

//go:embed rejected_later.sql
var rejectedLaterSQL string

// rejections names the first rejected records one by one, and counts them all by cause.
type rejections struct {
	out          io.Writer
	total, shown int64
	causes       map[string]int64
}

func (r *rejections) add(place string, rejection catalog.Rejection) {
	cause := string(rejection.Reason)
	if rejection.Field != "" {
		cause += ": " + rejection.Event + "." + rejection.Field
	}
	r.total++
	r.causes[cause]++
	if r.shown < shownInAll || r.causes[cause] == 1 {
		r.shown++
		fmt.Fprintln(r.out, term.Printable(place+": "+cause+": "+rejection.Detail))
	}
}

// addDeadLetters adds the records that decoded well, and that only a join could reject.
func (r *rejections) addDeadLetters(ctx context.Context, pool *pgxpool.Pool, sent places) error {
	var (
		join, stream, key string
		seq               uint64
		rejection         catalog.Rejection
	)
	rows, _ := pool.Query(ctx, rejectedLaterSQL)
	targets := []any{&join, &stream, &seq, &key, &rejection.Reason, &rejection.Event, &rejection.Field, &rejection.Detail}
	_, err := pgx.ForEachRow(rows, targets, func() error {
		rejection.Detail += " (join " + join + ")"
		place, found, err := sent.find(stream, seq)
		if found {
			r.add(place.String(), rejection)
		} else {
			// It came from a feed, or failed when its timer ran out.
			r.add(strings.TrimSpace(rejection.Event+" "+key), rejection)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("read the dead letters: %w", err)
	}
	return nil
}

func (r *rejections) summarize() {
	if r.total == r.shown {
		return
	}
	fmt.Fprintf(r.out, "... and %s more. All %s by cause:\n", term.Number(r.total-r.shown), term.Number(r.total))
	for _, cause := range slices.SortedFunc(maps.Keys(r.causes), func(a, b string) int {
		return cmp.Or(cmp.Compare(r.causes[b], r.causes[a]), cmp.Compare(a, b))
	}) {
		fmt.Fprintf(r.out, "%10s  %s\n", term.Number(r.causes[cause]), term.Printable(cause))
	}
}
