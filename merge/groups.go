package merge

import (
	"database/sql/driver"
	"encoding/binary"
	"math"
	"slices"
)

// grouper numbers the distinct keys of rows in the order they are first seen. Under Rank it can only tell that
// identical values are equal, so its groups are provisional until owners has been called.
type grouper struct {
	keys    []Key
	memory  *account
	numbers map[string]int
	buffer  []byte
	// ranked is true if a key has no AppendKey. Each group's key values are then kept in values.
	ranked bool
	values [][]driver.Value
	copies slab
}

func newGrouper(keys []Key, memory *account) *grouper {
	return &grouper{
		keys:    keys,
		memory:  memory,
		numbers: map[string]int{},
		ranked:  slices.ContainsFunc(keys, func(k Key) bool { return k.Order.AppendKey == nil }),
	}
}

func (g *grouper) len() int { return len(g.numbers) }

// find returns the number of the row's group, and whether the row is its first.
func (g *grouper) find(row []driver.Value) (group int, first bool, err error) {
	g.buffer = g.buffer[:0]
	for i := range g.keys {
		g.buffer = appendField(g.buffer, &g.keys[i].Order, row[g.keys[i].Column])
	}
	if group, ok := g.numbers[string(g.buffer)]; ok {
		return group, false, nil
	}
	size := mapEntryCost + int64(len(g.buffer))
	if g.ranked {
		values := g.copies.blank(len(g.keys))
		for i, k := range g.keys {
			values[i] = g.copies.value(row[k.Column])
		}
		g.values = append(g.values, values)
		size += rowSize(values)
	}
	group = len(g.numbers)
	g.numbers[string(g.buffer)] = group
	return group, true, g.memory.take(size)
}

// appendField follows a value's bytes with their length, so that no two lists of values give the same bytes.
func appendField(dst []byte, order *Order, v driver.Value) []byte {
	if v == nil {
		return binary.LittleEndian.AppendUint32(dst, math.MaxUint32)
	}
	start := len(dst)
	dst = order.appendIdentity(dst, v)
	return binary.LittleEndian.AppendUint32(dst, uint32(len(dst)-start)) //nolint:gosec // no engine has a 4 GB value
}

// owners returns, for each group, the first group that is equal to it.
func (g *grouper) owners() ([]int, error) {
	owners := positions(g.len())
	if !g.ranked {
		return owners, nil
	}
	ranks := make([][]int64, len(g.keys))
	for i, k := range g.keys {
		if k.Order.AppendKey != nil {
			continue
		}
		var err error
		if ranks[i], err = k.Order.rankEach(g.len(), func(group int) driver.Value { return g.values[group][i] }); err != nil {
			return nil, err
		}
	}
	firsts := make(map[string]int, g.len())
	for group, values := range g.values {
		g.buffer = g.buffer[:0]
		for i, v := range values {
			if v != nil && ranks[i] != nil {
				v = ranks[i][group]
			}
			g.buffer = appendField(g.buffer, &g.keys[i].Order, v)
		}
		if first, ok := firsts[string(g.buffer)]; ok {
			owners[group] = first
		} else {
			firsts[string(g.buffer)] = group
		}
	}
	return owners, nil
}
