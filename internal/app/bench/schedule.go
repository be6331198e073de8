package bench

import "container/heap"

// scheduled is an item that waits for its place in the backlog.
type scheduled[T any] struct {
	place int
	item  T
}

// schedule is a heap of items by place, which lets a generator send out of order in bounded memory.
type schedule[T any] []scheduled[T]

func (s *schedule[T]) add(place int, item T) { heap.Push(s, scheduled[T]{place, item}) }

// sendBefore sends, in order, the items placed before limit.
func (s *schedule[T]) sendBefore(limit int, send func(T) error) error {
	for len(*s) > 0 && (*s)[0].place < limit {
		if err := send(heap.Pop(s).(scheduled[T]).item); err != nil {
			return err
		}
	}
	return nil
}

func (s *schedule[T]) Len() int           { return len(*s) }
func (s *schedule[T]) Less(i, j int) bool { return (*s)[i].place < (*s)[j].place }
func (s *schedule[T]) Swap(i, j int)      { (*s)[i], (*s)[j] = (*s)[j], (*s)[i] }
func (s *schedule[T]) Push(item any)      { *s = append(*s, item.(scheduled[T])) }

func (s *schedule[T]) Pop() any {
	last := (*s)[len(*s)-1]
	*s = (*s)[:len(*s)-1]
	return last
}
