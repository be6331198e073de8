package api

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/admin/explain"
	"github.com/pgjoin/pgjoin/internal/admin/status"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/procedures"
)

// join is an entry of the catalog, with its views. Only names that come from one reach SQL.
type join struct {
	procedures.Entry
	Views []string
}

func withViews(ctx context.Context, tx pgx.Tx, entry procedures.Entry) (join, error) {
	relations, err := procedures.Relations(ctx, tx, entry.Name)
	j := join{Entry: entry}
	for _, relation := range relations {
		j.Views = append(j.Views, relation.Name)
	}
	return j, err
}

// readJoin is read, for the join in a request's path.
func (b *backend) readJoin(r *http.Request, do func(context.Context, pgx.Tx, join) error) error {
	return b.read(r.Context(), func(ctx context.Context, tx pgx.Tx) error {
		entries, err := procedures.Catalog(ctx, tx)
		if err != nil {
			return err
		}
		name := r.PathValue("join")
		i := slices.Index(procedures.Names(entries), name)
		if i < 0 {
			return refuse(http.StatusNotFound, "there is no join named %q; /v1/joins lists them", name)
		}
		j, err := withViews(ctx, tx, entries[i])
		if err != nil {
			return err
		}
		return do(ctx, tx, j)
	})
}

// onJoin answers with what find reads of the join in a request's path.
func onJoin[T any](find func(join, context.Context, pgx.Tx, *http.Request) (T, error)) dataHandler {
	return func(b *backend, w http.ResponseWriter, r *http.Request) error {
		var found T
		err := b.readJoin(r, func(ctx context.Context, tx pgx.Tx, j join) (err error) {
			found, err = find(j, ctx, tx, r)
			return err
		})
		if err != nil {
			return err
		}
		return answer(w, http.StatusOK, found)
	}
}

func (j join) has(view string) bool { return slices.Contains(j.Views, view) }

func (j join) key() []string {
	if query := j.Spec.Query; query != nil {
		return query.Key
	}
	return append([]string{}, j.Spec.Inputs[0].Routes[0].Key...)
}

func (j join) aggregates() []string {
	return slices.DeleteFunc(append([]string{}, j.Views...), func(view string) bool {
		return slices.Contains([]string{"results", "pending", "changes", "dead_letters", "horizons"}, view)
	})
}

type joinSummary struct {
	Name       string        `json:"name"`
	Paused     bool          `json:"paused"`
	Partitions int           `json:"partitions"`
	Key        []string      `json:"key"`
	Events     []string      `json:"events"`
	Aggregates []string      `json:"aggregates"`
	HasResults bool          `json:"has_results"`
	HasFeed    bool          `json:"has_feed"`
	Ledger     status.Ledger `json:"ledger"`
	LagEvents  *int64        `json:"lag_events"`
	LagSeconds *float64      `json:"lag_seconds"`
	Errors     []string      `json:"errors"`
	Warnings   []string      `json:"warnings"`
	TTLs       status.TTLs   `json:"ttls"`
}

// summary reads nothing that grows with the join's rows, so it may be polled.
func (j join) summary(ctx context.Context, tx pgx.Tx) (joinSummary, error) {
	s := joinSummary{
		Name: j.Name, Paused: j.Paused, Partitions: j.Spec.Partitions, Key: j.key(),
		Aggregates: j.aggregates(), HasResults: j.has("results"), HasFeed: j.has("changes"),
	}
	for _, input := range j.Spec.Inputs {
		s.Events = append(s.Events, input.Event.Name)
	}
	l, t := &s.Ledger, &s.TTLs
	err := tx.QueryRow(ctx, query("progress.sql", ""), j.Name).Scan(
		&l.Read, &l.Applied, &l.Duplicate, &l.Filtered, &l.Ignored, &l.Rejected, &s.LagEvents, &s.LagSeconds, &s.Errors,
		&t.Pending, &t.State, &t.Results, &t.Changes, &t.DeadLetters)
	if err == nil {
		s.Warnings, err = status.Warnings(ctx, tx, j.Name)
	}
	return s, err
}

type joinList struct {
	Joins []joinSummary `json:"joins"`
	Now   time.Time     `json:"now"`
}

func (b *backend) joins(w http.ResponseWriter, r *http.Request) error {
	var list joinList
	err := b.read(r.Context(), func(ctx context.Context, tx pgx.Tx) error {
		entries, err := procedures.Catalog(ctx, tx)
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, procedures.Entry.IsSuccessor)
		list.Joins = make([]joinSummary, len(entries))
		for i, entry := range entries {
			j, err := withViews(ctx, tx, entry)
			if err == nil {
				list.Joins[i], err = j.summary(ctx, tx)
			}
			if err != nil {
				return err
			}
		}
		return tx.QueryRow(ctx, "SELECT now()").Scan(&list.Now)
	})
	if err != nil {
		return err
	}
	list.Now = list.Now.UTC()
	return answer(w, http.StatusOK, list)
}

type age struct {
	Event        string `json:"event"`
	UnderSeconds *int   `json:"under_seconds"`
	Count        int64  `json:"count"`
}

func (j join) pending(ctx context.Context, tx pgx.Tx, _ *http.Request) (map[string][]age, error) {
	// A hand-written join need not have the view.
	if !j.has("pending") {
		return map[string][]age{"ages": {}}, nil
	}
	rows, _ := tx.Query(ctx, query("ages.sql.tmpl", j.Name))
	ages, err := pgx.CollectRows(rows, pgx.RowToStructByPos[age])
	return map[string][]age{"ages": ages}, err
}

// cause is the dead letters that differ only in their values.
type cause struct {
	Event  string         `json:"event"`
	Reason catalog.Reason `json:"reason"`
	Field  string         `json:"field"`
	Detail string         `json:"detail"`
	Count  int64          `json:"count"`
	First  time.Time      `json:"first"`
	Last   time.Time      `json:"last"`
}

func (j join) deadLetters(ctx context.Context, tx pgx.Tx, _ *http.Request) (map[string][]cause, error) {
	rows, _ := tx.Query(ctx, query("causes.sql.tmpl", j.Name), mostRows)
	causes, err := pgx.CollectRows(rows, pgx.RowToStructByPos[cause])
	return map[string][]cause{"causes": causes}, err
}

func (j join) explain(ctx context.Context, tx pgx.Tx, r *http.Request) (explain.Story, error) {
	return explain.Key(ctx, tx, j.Name, r.URL.Query()["key"])
}
