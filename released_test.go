package pgjoin_test

import (
	"context"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgjoin/pgjoin"
	"github.com/pgjoin/pgjoin/api"
	"github.com/pgjoin/pgjoin/api/console"
	"github.com/pgjoin/pgjoin/examples"
	"github.com/pgjoin/pgjoin/ingest"
	"github.com/pgjoin/pgjoin/internal/model/catalog"
	"github.com/pgjoin/pgjoin/internal/model/definition"
	"github.com/pgjoin/pgjoin/migrations"
	"github.com/pgjoin/pgjoin/procedures"
	"github.com/pgjoin/pgjoin/ttl"
)

// This file lists every released Go name with its type, so it stops compiling if one goes or changes. Lines are only
// ever added, at a release.

// is takes a value that can be used as a T.
func is[T any](T) bool { return true }

var (
	_ = is[[]byte](pgjoin.Schema)
	_ = is[string](pgjoin.SchemaFile)
)

var (
	_ *api.Config
	_ = is[func(context.Context) error](new(api.Config).Ready)
	_ = is[prometheus.Gatherer](new(api.Config).Metrics)
	_ = is[*api.Data](new(api.Config).Data)
	_ = is[*slog.Logger](new(api.Config).Log)
	_ *api.Data
	_ = is[func(*api.Data, context.Context, *pgxpool.Pool, *nats.Conn, *slog.Logger) (func(), error)]((*api.Data).Connect)
	_ = is[error](api.ErrNeedsToken)
	_ = is[func(api.Config) http.Handler](api.Handler)
	_ = is[func(*pgxpool.Pool) prometheus.Collector](api.LedgerCollector)
	_ = is[func(net.Addr, string) (*api.Data, error)](api.NewData)
	_ = is[func() *prometheus.Registry](api.NewRegistry)
	_ = is[func(context.Context, string) error](api.Probe)
	_ = is[func(context.Context, net.Listener, api.Config) error](api.Serve)
)

var (
	_ = is[func() http.Handler](console.Handler)
)

var (
	_ = is[[]byte](examples.CustomSQL)
	_ = is[[]byte](examples.CustomYAML)
	_ = is[func() (*definition.File, error)](examples.Orders)
	_ = is[[]byte](examples.OrdersYAML)
	_ = is[[]byte](examples.StarterYAML)
)

var (
	_ = is[func(context.Context, *procedures.Join, int, []ingest.Stored, ingest.LogOptions) error](ingest.ApplyLog)
	_ *ingest.Config
	_ = is[*pgxpool.Pool](new(ingest.Config).Pool)
	_ = is[jetstream.JetStream](new(ingest.Config).JetStream)
	_ = is[*slog.Logger](new(ingest.Config).Log)
	_ = is[string](new(ingest.Config).ID)
	_ = is[int](new(ingest.Config).BatchSize)
	_ = is[prometheus.Registerer](new(ingest.Config).Metrics)
	_ = is[time.Duration](new(ingest.Config).SweepEvery)
	_ = is[bool](new(ingest.Config).IgnoreLeases)
	_ = is[time.Duration](new(ingest.Config).Lease)
	_ = is[time.Duration](new(ingest.Config).Margin)
	_ = is[time.Duration](new(ingest.Config).ReplicatedMargin)
	_ *ingest.DrainOptions
	_ = is[bool](new(ingest.DrainOptions).Final)
	_ *ingest.End
	_ = is[func(ingest.End, context.Context, []catalog.Position) (bool, error)](ingest.End.Reached)
	_ *ingest.Log
	_ = is[func(ingest.Log, context.Context) (ingest.End, error)](ingest.Log.End)
	_ = is[func(ingest.Log, context.Context, []catalog.Position, ingest.Sink) error](ingest.Log.Read)
	_ *ingest.LogOptions
	_ = is[int](new(ingest.LogOptions).BatchSize)
	_ = is[time.Time](new(ingest.LogOptions).Until)
	_ = is[bool](new(ingest.LogOptions).Final)
	_ = is[func(partition int) error](new(ingest.LogOptions).AfterBatch)
	_ *ingest.MovedError
	_ = is[[]catalog.Position](new(ingest.MovedError).Positions)
	_ = is[func(*ingest.MovedError) string]((*ingest.MovedError).Error)
	_ = is[func(ingest.Config) *ingest.Worker](ingest.New)
	_ = is[func(context.Context, string) (*pgxpool.Pool, error)](ingest.OpenPool)
	_ *ingest.Sink
	_ = is[func(ingest.Sink, ingest.Stored) bool](ingest.Sink.Add)
	_ = is[func(ingest.Sink, time.Time)](ingest.Sink.CaughtUp)
	_ = is[func(ingest.Sink)](ingest.Sink.Flush)
	_ = is[func(ingest.Sink) <-chan struct{}](ingest.Sink.Full)
	_ = is[func(ingest.Sink)](ingest.Sink.Tick)
	_ *ingest.Stored
	_ = is[catalog.Message](new(ingest.Stored).Message)
	_ = is[uint64](new(ingest.Stored).Seq)
	_ = is[time.Time](new(ingest.Stored).StoredAt)
	_ = is[bool](new(ingest.Stored).Backlog)
	_ *ingest.Worker
	_ = is[func(*ingest.Worker, context.Context, ingest.DrainOptions) error]((*ingest.Worker).Drain)
	_ = is[func(*ingest.Worker, context.Context) error]((*ingest.Worker).Run)
	_ = is[func(*ingest.Worker, context.Context) error]((*ingest.Worker).Ready)
)

var (
	_ *migrations.Applied
	_ = is[bool](new(migrations.Applied).Own)
	_ = is[int](new(migrations.Applied).Version)
	_ = is[string](new(migrations.Applied).File)
	_ = is[bool](new(migrations.Applied).NoDownFile)
	_ = is[func(string, *pgconn.Config) error](migrations.CheckAddress) //nolint:staticcheck // Deprecated names stay too.
	_ = is[func(context.Context, migrations.Querier) error](migrations.CheckVersion)
	_ = is[func(context.Context, string, fs.FS, int) ([]migrations.Applied, error)](migrations.Down)
	_ = is[func(context.Context, string, fs.FS, int) ([]migrations.Applied, error)](migrations.DownDroppingData)
	_ = is[error](migrations.ErrDropsJoin)
	_ = is[error](migrations.ErrSchemaVersion)
	_ *migrations.Error
	_ = is[string](new(migrations.Error).File)
	_ = is[int](new(migrations.Error).Line)
	_ = is[string](new(migrations.Error).Key)
	_ = is[error](new(migrations.Error).Err)
	_ = is[func(*migrations.Error) string]((*migrations.Error).Error)
	_ = is[func(*migrations.Error) string]((*migrations.Error).Cause)
	_ = is[func(*migrations.Error) error]((*migrations.Error).Unwrap)
	_ = is[func(context.Context, string) error](migrations.Install)
	_ = is[func([]migrations.Migration) bool](migrations.IsOwn)
	_ = is[func(fs.FS) ([]migrations.Migration, error)](migrations.List)
	_ *migrations.Migration
	_ = is[int](new(migrations.Migration).Version)
	_ = is[string](new(migrations.Migration).UpFile)
	_ = is[string](new(migrations.Migration).DownFile)
	_ = is[string](new(migrations.Migration).SQL)
	_ *migrations.Querier
	_ = is[func(migrations.Querier, context.Context, string, ...any) (pgx.Rows, error)](migrations.Querier.Query)
	_ = is[func(migrations.Querier, context.Context, string, ...any) pgx.Row](migrations.Querier.QueryRow)
	_ = is[func() (int, error)](migrations.SchemaVersion)
	_ *migrations.State
	_ = is[bool](new(migrations.State).Own)
	_ = is[int](new(migrations.State).Version)
	_ = is[string](new(migrations.State).File)
	_ = is[time.Time](new(migrations.State).AppliedAt)
	_ = is[func(context.Context, string, fs.FS) ([]migrations.State, error)](migrations.Status)
	_ = is[func(context.Context, string, fs.FS) ([]migrations.Applied, error)](migrations.Up)
)

var (
	_ *procedures.Batch
	_ = is[int](new(procedures.Batch).Partition)
	_ = is[int](new(procedures.Batch).Lane)
	_ = is[string](new(procedures.Batch).Stream)
	_ = is[catalog.Position](new(procedures.Batch).From)
	_ = is[catalog.Position](new(procedures.Batch).To)
	_ = is[[]*procedures.Event](new(procedures.Batch).Events)
	_ = is[[]procedures.Reject](new(procedures.Batch).Rejects)
	_ = is[[]procedures.Step](new(procedures.Batch).Steps)
	_ = is[int](new(procedures.Batch).Ignored)
	_ = is[bool](new(procedures.Batch).Final)
	_ = is[func(*procedures.Batch) int]((*procedures.Batch).Read)
	_ *procedures.Change
	_ = is[int](new(procedures.Change).Partition)
	_ = is[uint64](new(procedures.Change).Seq)
	_ = is[uint64](new(procedures.Change).Place)
	_ = is[string](new(procedures.Change).Relation)
	_ = is[int](new(procedures.Change).Diff)
	_ = is[time.Time](new(procedures.Change).At)
	_ = is[[]byte](new(procedures.Change).Fields)
	_ = is[int](new(procedures.Change).Bytes)
	_ = is[func(definition.Join) (string, error)](procedures.Create)
	_ *procedures.DataError
	_ = is[*pgconn.PgError](new(procedures.DataError).Cause)
	_ = is[func(*procedures.DataError) string]((*procedures.DataError).Error)
	_ = is[func(*procedures.DataError) error]((*procedures.DataError).Unwrap)
	_ = is[func(definition.Join) string](procedures.Drop)
	_ = is[error](procedures.ErrRefused)
	_ *procedures.Event
	_ = is[catalog.Event](new(procedures.Event).Event)
	_ = is[uint64](new(procedures.Event).Seq)
	_ = is[time.Time](new(procedures.Event).At)
	_ = is[[2]int64](new(procedures.Event).Clocks)
	_ = is[bool](new(procedures.Event).Copy)
	_ = is[catalog.Message](new(procedures.Event).Message)
	_ *procedures.FeedHead
	_ = is[uint64](new(procedures.FeedHead).Seq)
	_ = is[time.Time](new(procedures.FeedHead).StreamTime)
	_ = is[time.Time](new(procedures.FeedHead).SeenAt)
	_ *procedures.FeedRow
	_ = is[uint64](new(procedures.FeedRow).Seq)
	_ = is[time.Time](new(procedures.FeedRow).At)
	_ = is[time.Time](new(procedures.FeedRow).StreamTime)
	_ = is[bool](new(procedures.FeedRow).Wanted)
	_ = is[catalog.Event](new(procedures.FeedRow).Event)
	_ = is[string](new(procedures.FeedRow).NullField)
	_ = is[[]byte](new(procedures.FeedRow).KeyJSON)
	_ = is[[]byte](new(procedures.FeedRow).Body)
	_ *procedures.Join
	_ = is[string](new(procedures.Join).Name)
	_ = is[int64](new(procedures.Join).Generation)
	_ = is[catalog.Spec](new(procedures.Join).Spec)
	_ = is[bool](new(procedures.Join).Paused)
	_ = is[bool](new(procedures.Join).Held)
	_ = is[func(*procedures.Join, context.Context, string) ([]procedures.FeedHead, error)]((*procedures.Join).FeedHeads)
	_ = is[func(*procedures.Join, context.Context, int, uint64, int, int) ([]procedures.FeedRow, error)]((*procedures.Join).ReadFeed)
	_ = is[func(*procedures.Join, context.Context, int) ([][4]int64, error)]((*procedures.Join).QuietElsewhere)
	_ = is[func(*procedures.Join, context.Context, int) ([]catalog.Position, error)]((*procedures.Join).Positions)
	_ = is[func(*procedures.Join, context.Context, *procedures.Batch) (bool, error)]((*procedures.Join).Apply)
	_ = is[func(*procedures.Join, context.Context, int, int) (int, error)]((*procedures.Join).Sweep)
	_ = is[func(*procedures.Join) bool]((*procedures.Join).Publishes)
	_ = is[func(*procedures.Join, context.Context) (procedures.Relay, error)]((*procedures.Join).Relay)
	_ = is[func(*procedures.Join, context.Context, string, int, int, int) ([]procedures.Change, error)]((*procedures.Join).Unpublished)
	_ = is[func(*procedures.Join, context.Context, string, []uint64) error]((*procedures.Join).Published)
	_ = is[func(*procedures.Join, context.Context, string, time.Time) error]((*procedures.Join).MarkBacklog)
	_ = is[func(*procedures.Join, context.Context, string) error]((*procedures.Join).SkipBacklog)
	_ = is[func(*procedures.Join, context.Context, string) error]((*procedures.Join).SetRelayError)
	_ = is[func(*procedures.Join, context.Context, pgx.Tx) (*procedures.Locked, error)]((*procedures.Join).Lock)
	_ = is[func(*procedures.Join, []byte) []byte]((*procedures.Join).StoredKey)
	_ = is[func(context.Context, *pgxpool.Pool) ([]*procedures.Join, error)](procedures.Load)
	_ *procedures.Locked
	_ = is[[][]catalog.Position](new(procedures.Locked).Positions)
	_ = is[func(*procedures.Locked, context.Context, int, int, []*procedures.Event) error]((*procedures.Locked).Inject)
	_ = is[string](procedures.NextSuffix)
	_ *procedures.Reject
	_ = is[catalog.Rejection](new(procedures.Reject).Rejection)
	_ = is[uint64](new(procedures.Reject).Seq)
	_ = is[time.Time](new(procedures.Reject).At)
	_ = is[catalog.Message](new(procedures.Reject).Message)
	_ *procedures.Relay
	_ = is[string](new(procedures.Relay).ID)
	_ = is[bool](new(procedures.Relay).Skipping)
	_ = is[bool](new(procedures.Relay).BacklogRead)
	_ = is[time.Time](new(procedures.Relay).SkipUntil)
	_ = is[[]uint64](new(procedures.Relay).Cursors)
	_ = is[[]uint64](new(procedures.Relay).Heads)
	_ = is[string](new(procedures.Relay).LastError)
	_ = is[func(definition.Join, definition.Join) (string, error)](procedures.Reshape)
	_ = is[func(definition.Join) (string, error)](procedures.SetSpec)
	_ = is[func(string, definition.TTLs, definition.TTLs) string](procedures.SetTTLs)
	_ = is[func(definition.Join) catalog.Spec](procedures.Spec)
	_ = is[func(definition.Join) (string, error)](procedures.Stage)
	_ = is[func(definition.Join) (string, error)](procedures.StageBack)
	_ *procedures.Step
	_ = is[uint64](new(procedures.Step).Seq)
	_ = is[time.Time](new(procedures.Step).At)
	_ = is[[2]int64](new(procedures.Step).Clocks)
	_ = is[func([]byte) []byte](procedures.StoredID)
)

var (
	_ = is[int](ttl.DefaultLimit)
	_ = is[func(context.Context, *procedures.Join, int) (int, error)](ttl.Drain)
	_ = is[func(context.Context, time.Duration, func())](ttl.Every)
	_ = is[func(context.Context, *procedures.Join, int) (int, error)](ttl.Pass)
)
