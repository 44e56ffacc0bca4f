package merge

import "database/sql/driver"

// pairs is the set of non-NULL values that each group has in one column. A value is held once for all groups.
type pairs struct {
	key      Key
	memory   *account
	copies   slab
	identity []byte
	numbers  map[string]int64
	values   []driver.Value // by number; empty if the order can do without Rank
	seen     map[pair]bool
	list     []pair // in the order first seen
}

type pair struct {
	group int
	value int64
}

func newPairs(key Key, memory *account) *pairs {
	return &pairs{key: key, memory: memory, numbers: map[string]int64{}, seen: map[pair]bool{}}
}

// insert reports whether the row's value is new to the group.
func (s *pairs) insert(group int, row []driver.Value) (bool, error) {
	v, order := row[s.key.Column], s.key.Order
	if v == nil {
		return false, nil
	}
	size := int64(mapEntryCost)
	s.identity = order.appendIdentity(s.identity[:0], v)
	number, ok := s.numbers[string(s.identity)]
	if !ok {
		number = int64(len(s.numbers))
		s.numbers[string(s.identity)] = number
		size += mapEntryCost + int64(len(s.identity))
		if order.AppendKey == nil || order.Compare == nil {
			s.values = append(s.values, s.copies.value(v))
			size += valueSize(v)
		}
	}
	p := pair{group, number}
	if s.seen[p] {
		return false, nil
	}
	s.seen[p] = true
	s.list = append(s.list, p)
	return true, s.memory.take(size)
}

// rank returns a rank for each pair. A value that is alone in its group has nothing to be compared with, and is not sent.
func (s *pairs) rank(owners []int) ([]int64, error) {
	sizes := make([]int, len(owners))
	for _, p := range s.list {
		sizes[owners[p.group]]++
	}
	return s.key.Order.rankEach(len(s.list), func(i int) driver.Value {
		if p := s.list[i]; sizes[owners[p.group]] > 1 {
			return s.values[p.value]
		}
		return nil
	})
}
