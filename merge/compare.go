package merge

import (
	"cmp"
	"database/sql/driver"
	"slices"
)

// comparer orders a set of rows. It ranks a key that has no Compare only when a comparison first comes down to it.
type comparer struct {
	keys []SortKey
	rows [][]driver.Value
	// ranks holds, for each key that has been ranked, a rank for each row.
	ranks [][]int64
	// err is a failure to rank. Once it is set, comparisons mean nothing.
	err error
}

func newComparer(keys []SortKey, rows [][]driver.Value) *comparer {
	return &comparer{keys: keys, rows: rows, ranks: make([][]int64, len(keys))}
}

// compare orders rows i and j, and breaks a tie by their positions.
func (c *comparer) compare(i, j int) int {
	for k := range c.keys {
		key := &c.keys[k]
		a, b := c.rows[i][key.Column], c.rows[j][key.Column]
		var order int
		if key.Order.Compare != nil || a == nil || b == nil {
			order = key.compare(a, b)
		} else {
			order = key.directed(c.compareRanks(k, i, j))
		}
		if order != 0 {
			return order
		}
	}
	return i - j
}

func (c *comparer) compareRanks(k, i, j int) int {
	if c.ranks[k] == nil && c.err == nil {
		key := c.keys[k]
		c.ranks[k], c.err = key.Order.rankEach(len(c.rows), func(i int) driver.Value { return c.rows[i][key.Column] })
	}
	if c.err != nil {
		return 0
	}
	return cmp.Compare(c.ranks[k][i], c.ranks[k][j])
}

// compare needs the order's Compare unless a or b is NULL.
func (k *SortKey) compare(a, b driver.Value) int {
	switch {
	case a != nil && b != nil:
		return k.directed(k.Order.Compare(a, b))
	case a == nil && b == nil:
		return 0
	case (a == nil) == k.NullsFirst:
		return -1
	default:
		return 1
	}
}

func (k *SortKey) directed(order int) int {
	if k.Desc {
		return cmp.Compare(0, order)
	}
	return order
}

func needsRank(keys []SortKey) bool {
	return slices.ContainsFunc(keys, func(k SortKey) bool { return k.Order.Compare == nil })
}
