// Package status reads how the joins of a database are doing.
package status

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgjoin/pgjoin/internal/conn"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/term"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
)

var (
	//go:embed lanes.sql
	lanesSQL string
	//go:embed ttls.sql
	ttlsSQL string
)

// Report covers every join. Its JSON names are a public format.
type Report struct {
	Schema Schema `json:"schema"`
	Joins  []Join `json:"joins"`
}

// Schema is the version of pgjoin's own schema in the database, and the one that this program would migrate it to.
type Schema struct {
	Version int `json:"version"`
	Latest  int `json:"latest"`
}

// Join is the state of one join.
type Join struct {
	Name   string `json:"name"`
	Paused bool   `json:"paused"`
	// Versions are those of the join's SQL. UpgradeDue says that this program would generate newer SQL.
	Versions   catalog.Versions `json:"versions"`
	UpgradeDue bool             `json:"upgrade_due"`
	Ledger     Ledger           `json:"ledger"`
	// Pending counts the rows that wait for a partner.
	Pending int64 `json:"pending"`
	// DeadLetters counts those still kept, by reason.
	DeadLetters map[string]int64 `json:"dead_letters"`
	TTLs        TTLs             `json:"ttl_seconds"`
	Lanes       []Lane           `json:"lanes"`
	// Warnings say where data goes missing though no message is rejected. They do not fail Check.
	Warnings []string `json:"warnings"`
	// Feed is nil unless the join publishes its changes.
	Feed    *Feed    `json:"feed,omitempty"`
	Targets []Target `json:"into,omitempty"`
	// AfterExpiry is nil unless there were such events.
	AfterExpiry *AfterExpiry `json:"after_expiry,omitempty"`

	isQuery bool
}

// Ledger is a row of pgjoin.ledger.
type Ledger struct {
	Join      string `json:"-"`
	Read      int64  `json:"read"`
	Applied   int64  `json:"applied"`
	Duplicate int64  `json:"duplicate"`
	Filtered  int64  `json:"filtered"`
	Ignored   int64  `json:"ignored"`
	Rejected  int64  `json:"rejected"`
}

// TTLs are in seconds, and nil is for ever.
type TTLs struct {
	Pending     *float64 `json:"pending"`
	State       *float64 `json:"state"`
	Results     *float64 `json:"results"`
	Changes     *float64 `json:"changes"`
	DeadLetters *float64 `json:"dead_letters"`
}

// Lane is a row of pgjoin.lanes. Nil stands for none, or for not known yet.
type Lane struct {
	Lane     int      `json:"lane"`
	Stream   *string  `json:"stream"`
	Subjects []string `json:"subjects"`
	// Upstream is the join of whose feed a chain's lane reads one partition.
	Upstream *string `json:"upstream,omitempty"`
	// Table is set on a lane that reads one, and the counts of its rows while it is being read as a whole.
	Table        *string  `json:"table,omitempty" db:"-"`
	RowsRead     *int64   `json:"rows_read,omitempty" db:"-"`
	RowsEstimate *int64   `json:"rows_estimate,omitempty" db:"-"`
	Owner        *string  `json:"owner"`
	Position     int64    `json:"position"`
	LagEvents    *int64   `json:"lag_events"`
	LagSeconds   *float64 `json:"lag_seconds"`
	// MessagesLost counts those that the stream discarded unread.
	MessagesLost int64   `json:"messages_lost"`
	LastLoss     *string `json:"last_loss"`
	LastError    *string `json:"last_error"`
	// Part stands for a split lane's many Subjects in text.
	Part *string `json:"-" db:"-"`
}

// Read reports on the database at url as of one moment.
func Read(ctx context.Context, url string) (report Report, err error) {
	pool, err := conn.Postgres(ctx, url)
	if err != nil {
		return report, err
	}
	defer pool.Close()
	snapshot := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	err = pgx.BeginTxFunc(ctx, pool, snapshot, func(tx pgx.Tx) error {
		if report.Schema.Latest, err = migrations.SchemaVersion(); err != nil {
			return err
		}
		if report.Schema.Version, err = migrations.CheckCompatible(ctx, tx); err != nil {
			return err
		}
		report.Joins, err = Joins(ctx, tx)
		return err
	})
	return report, err
}

// Ledgers is the part of a report that is cheap however much the joins hold.
func Ledgers(ctx context.Context, db migrations.Querier) ([]Ledger, error) {
	rows, _ := db.Query(ctx, "SELECT join_name, read, applied, duplicate, filtered, ignored, rejected FROM pgjoin.ledger ORDER BY 1")
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Ledger])
}

// Joins reads every join's state, in order of name.
func Joins(ctx context.Context, db migrations.Querier) ([]Join, error) {
	ledgers, err := Ledgers(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("read the ledger: %w", err)
	}
	feeds, err := Feeds(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("read the feeds: %w", err)
	}
	targets, err := Targets(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("read the into tables: %w", err)
	}
	late, err := AfterExpiries(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("count the events after expiry: %w", err)
	}
	entries, err := procedures.Catalog(ctx, db)
	if err != nil {
		return nil, err
	}
	joins := make([]Join, len(entries))
	for i, entry := range entries {
		versions := entry.Spec.Versions
		joins[i] = Join{
			Name: entry.Name, Paused: entry.Paused, Versions: versions, UpgradeDue: procedures.LatestVersions().Exceeds(versions),
			DeadLetters: map[string]int64{},
		}
		if at := slices.IndexFunc(ledgers, func(ledger Ledger) bool { return ledger.Join == entry.Name }); at >= 0 {
			joins[i].Ledger = ledgers[at]
		}
		if at := slices.IndexFunc(feeds, func(feed Feed) bool { return feed.Join == entry.Name }); at >= 0 {
			joins[i].Feed = &feeds[at]
		}
		if at := slices.IndexFunc(late, func(a AfterExpiry) bool { return a.Join == entry.Name && a.Events > 0 }); at >= 0 {
			joins[i].AfterExpiry = &late[at]
		}
		joins[i].Targets = slices.DeleteFunc(slices.Clone(targets), func(t Target) bool { return t.Join != entry.Name })
		if err := joins[i].read(ctx, db, entry.Spec); err != nil {
			return nil, fmt.Errorf("read the status of %s: %w", entry.Name, err)
		}
	}
	return joins, nil
}

func (j *Join) read(ctx context.Context, db migrations.Querier, spec catalog.Spec) (err error) {
	j.isQuery = spec.Query != nil
	rows, _ := db.Query(ctx, lanesSQL, j.Name)
	if j.Lanes, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Lane]); err != nil {
		return err
	}
	for i, lane := range spec.Lanes[:min(len(spec.Lanes), len(j.Lanes))] {
		if count := spec.SourceOf(lane).Split.Count; count > 0 {
			j.Lanes[i].Part = new(fmt.Sprintf("part %d of %d", lane.Partition+1, count))
		}
		// Only such a lane may ask, since the previous release's schema lacks the view.
		if shown := &j.Lanes[i]; lane.Mirror != "" {
			err := db.QueryRow(ctx, "SELECT table_name, rows_read, rows_estimate FROM pgjoin.tables WHERE join_name = $1 AND lane = $2", j.Name, i).
				Scan(&shown.Table, &shown.RowsRead, &shown.RowsEstimate)
			if err != nil {
				return err
			}
		}
	}
	// Workers cannot record this cause, since they cannot write.
	var readOnly bool
	err = db.QueryRow(ctx, "SELECT pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean").Scan(&readOnly)
	if err != nil {
		return err
	}
	for i := range j.Lanes {
		if readOnly && j.Lanes[i].Owner == nil && !j.Paused {
			j.Lanes[i].LastError = new("this Postgres is read-only")
		}
	}
	if j.Warnings, err = Warnings(ctx, db, j.Name); err != nil {
		return err
	}
	for i := range j.Targets {
		if err := j.Targets[i].readRefusals(ctx, db); err != nil {
			return err
		}
	}
	rows, _ = db.Query(ctx, ttlsSQL, j.Name)
	if j.TTLs, err = pgx.CollectOneRow(rows, pgx.RowToStructByPos[TTLs]); err != nil {
		return err
	}

	var (
		reason string
		count  int64
	)
	rows, _ = db.Query(ctx, "SELECT reason, count(*) FROM pgjoin._dead_letters WHERE join_name = $1 GROUP BY 1", j.Name)
	_, err = pgx.ForEachRow(rows, []any{&reason, &count}, func() error {
		j.DeadLetters[reason] = count
		return nil
	})
	if err != nil {
		return err
	}

	// A hand-written join need not have the view.
	pending, exists := pgx.Identifier{j.Name, "pending"}.Sanitize(), false
	if err := db.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", pending).Scan(&exists); err != nil || !exists {
		return err
	}
	return db.QueryRow(ctx, "SELECT count(*) FROM "+pending).Scan(&j.Pending)
}

// Check fails for each lane that has no owner, for each lane or feed that has an error, and for each row that an `into` table
// lacks for good. It skips paused joins.
func (r Report) Check() error {
	var faults []error
	for _, join := range r.Joins {
		if join.Paused {
			continue
		}
		if join.Feed != nil && join.Feed.LastError != nil {
			faults = append(faults, fmt.Errorf("the feed of %s has an error: %s", join.Name, *join.Feed.LastError))
		}
		for _, target := range join.Targets {
			for _, fault := range target.Faults() {
				faults = append(faults, errors.New(term.Printable(fault)))
			}
		}
		for _, group := range groupLanes(join.Lanes) {
			if unowned := group.unowned(); len(unowned) > 0 {
				faults = append(faults, fmt.Errorf("%s of %s %s no owner: is `pgjoin worker` running?",
					unowned.label(), join.Name, unowned.has()))
			}
			for _, lane := range group.failing() {
				faults = append(faults, fmt.Errorf("lane %d of %s has an error: %s", lane.Lane, join.Name, *lane.LastError))
			}
		}
	}
	return errors.Join(faults...)
}
