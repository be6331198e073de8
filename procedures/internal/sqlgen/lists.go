package sqlgen

import "slices"

// These keep a decision to one expression, where it is used.

func filled(items ...string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return item == "" })
}

// only gives the text if the condition holds, and nothing otherwise.
func only(condition bool, text string) string { return either(condition, text, "") }

func optional[T any](condition bool, items ...T) []T { return either(condition, items, nil) }

func either[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func mapped[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

func those[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
