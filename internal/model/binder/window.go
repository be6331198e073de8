package binder

import (
	"slices"

	pg "github.com/sqlc-dev/oliphant"

	"github.com/pgjoin/pgjoin/internal/model/algebra"
)

// The bits of a window's FrameOptions. That of a frame's end is the next above that of its start.
const (
	frameWritten, frameRows, frameGroups = 0x1, 0x4, 0x8

	unboundedPreceding, unboundedFollowing, currentRow, offsetPreceding, offsetFollowing = 0x20, 0x80, 0x200, 0x800, 0x2000

	excludeCurrentRow, excludeGroup, excludeTies = 0x8000, 0x10000, 0x20000
)

type windowCall struct {
	*algebra.Call
	partition []*algebra.Expr
}

func (w *windowCall) slots() []**algebra.Expr {
	slots := w.Slots()
	for i := range w.partition {
		slots = append(slots, &w.partition[i])
	}
	return slots
}

func (b *binder) window(s *scope, f *pg.FuncCall) *algebra.Expr {
	if s.calls == nil {
		b.refuse("a window function is not allowed here; select it in a subquery, and use its result outside")
	}
	w := &windowCall{Call: b.call(s, f)}
	over := f.Over
	if over.Name != "" {
		over = b.namedWindow(s, over.Name)
	}
	// The WINDOW clause is finite, and so is a chain of references that has no cycle.
	for def, left := over, len(s.calls.named); ; left-- {
		w.partition = append(w.partition, b.exprs(s, def.PartitionClause)...)
		w.Order = append(w.Order, b.sorts(s, def.OrderClause)...)
		if def.Refname == "" || left == 0 {
			break
		}
		def = b.namedWindow(s, def.Refname)
	}
	switch options := over.FrameOptions; w.Name {
	case "row_number", "lag", "lead", "ntile":
		w.ByRows = true
	case "rank", "dense_rank", "percent_rank", "cume_dist":
	default:
		w.ByRows = options&frameRows != 0 && options&(excludeGroup|excludeTies) == 0 || w.Name == "first_value" && options&frameWritten == 0
		w.Frame = b.frame(over)
	}
	w.Result = b.Namer.New(names(f.Funcname)[len(f.Funcname)-1], "")
	s.calls.windows = append(s.calls.windows, w)
	return algebra.Ref(w.Result)
}

func (b *binder) namedWindow(s *scope, name string) *pg.WindowDef {
	i := slices.IndexFunc(s.calls.named, func(node *pg.Node) bool { return node.GetWindowDef().Name == name })
	if i < 0 {
		b.refuse("there is no window named %q; add it to the WINDOW clause", name)
	}
	return s.calls.named[i].GetWindowDef()
}

func (b *binder) frame(def *pg.WindowDef) *algebra.Expr {
	options := def.FrameOptions
	if options&frameWritten == 0 {
		return nil
	}
	pick := func(options int32, words map[int32]string, otherwise string) string {
		for bit, word := range words {
			if options&bit != 0 {
				return word
			}
		}
		return otherwise
	}
	bounds := map[int32]string{
		unboundedPreceding: "UNBOUNDED PRECEDING", unboundedFollowing: "UNBOUNDED FOLLOWING", currentRow: "CURRENT ROW",
		offsetPreceding: "? PRECEDING", offsetFollowing: "? FOLLOWING",
	}
	sql := pick(options, map[int32]string{frameRows: "ROWS", frameGroups: "GROUPS"}, "RANGE") +
		" BETWEEN " + pick(options, bounds, "") + " AND " + pick(options>>1, bounds, "") +
		pick(options, map[int32]string{excludeCurrentRow: " EXCLUDE CURRENT ROW", excludeGroup: " EXCLUDE GROUP", excludeTies: " EXCLUDE TIES"}, "")
	offsets := slices.DeleteFunc([]*pg.Node{def.StartOffset, def.EndOffset}, func(node *pg.Node) bool { return node == nil })
	frame := algebra.Format("", sql, b.exprs(&scope{}, offsets)...)
	if frame.Has(algebra.Now) || len(frame.Subqueries()) > 0 {
		b.refuse("the bounds of a frame must be constants; write a number or an interval")
	}
	return frame
}

// windows adds a Window for each PARTITION BY, those without one last.
func (b *binder) windows(rel algebra.Rel, calls []*windowCall) algebra.Rel {
	var windows []*algebra.Window
	for _, w := range calls {
		partition := algebra.Columns{}
		for _, e := range w.partition {
			partition = partition.With(b.Namer.Hoist(&rel, e))
		}
		i := slices.IndexFunc(windows, func(other *algebra.Window) bool {
			return len(other.Partition) == len(partition) && other.Partition.Has(partition...)
		})
		if i < 0 {
			i, windows = len(windows), append(windows, &algebra.Window{Partition: partition, At: w.At})
		}
		windows[i].Calls = append(windows[i].Calls, w.Call)
	}
	slices.SortStableFunc(windows, func(a, b *algebra.Window) int { return min(len(b.Partition), 1) - min(len(a.Partition), 1) })
	for _, window := range windows {
		window.In, rel = rel, window
	}
	return rel
}
