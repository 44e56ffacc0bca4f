package merge

import (
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"
)

// appendIdentity appends bytes that are the same only for equal values. Where the order has no AppendKey,
// values with different bytes may be equal too.
func (o Order) appendIdentity(dst []byte, v driver.Value) []byte {
	if o.AppendKey != nil {
		return o.AppendKey(dst, v)
	}
	switch v := v.(type) {
	case []byte:
		return append(append(dst, 'b'), v...)
	case string:
		return append(append(dst, 's'), v...)
	case int64:
		return binary.BigEndian.AppendUint64(append(dst, 'i'), uint64(v)) //nolint:gosec // only the bits matter
	case time.Time:
		return v.AppendFormat(append(dst, 't'), "2006-01-02 15:04:05.999999999Z07:00:00")
	default:
		return fmt.Appendf(dst, "?%T %v", v, v)
	}
}

// rank ranks values, without the engine where it can.
func (o Order) rank(values []driver.Value) ([]int64, error) {
	switch {
	case len(values) <= 1:
		return make([]int64, len(values)), nil
	case o.Compare != nil:
		return denseRanks(values, o.Compare), nil
	case o.Rank == nil:
		return nil, errors.New("merge: a key's order has neither Compare nor Rank")
	}
	ranks, err := o.Rank(values)
	if err == nil && len(ranks) != len(values) {
		return nil, fmt.Errorf("merge: Rank returned %d ranks for %d values", len(ranks), len(values))
	}
	return ranks, err
}

func denseRanks(values []driver.Value, compare func(a, b driver.Value) int) []int64 {
	order := positions(len(values))
	slices.SortFunc(order, func(i, j int) int { return compare(values[i], values[j]) })
	ranks := make([]int64, len(values))
	for i := 1; i < len(order); i++ {
		ranks[order[i]] = ranks[order[i-1]]
		if compare(values[order[i-1]], values[order[i]]) != 0 {
			ranks[order[i]]++
		}
	}
	return ranks
}

// rankEach returns a rank for each of n values, sending each distinct one once. That of a NULL means nothing.
func (o Order) rankEach(n int, value func(i int) driver.Value) ([]int64, error) {
	var (
		seen     = map[string]int64{}
		identity []byte
		distinct []driver.Value
		out      = make([]int64, n) // first each value's place in distinct
	)
	for i := range out {
		v := value(i)
		if v == nil {
			continue
		}
		identity = o.appendIdentity(identity[:0], v)
		place, ok := seen[string(identity)]
		if !ok {
			place = int64(len(distinct))
			seen[string(identity)] = place
			distinct = append(distinct, v)
		}
		out[i] = place
	}
	ranks, err := o.rank(distinct)
	if err != nil || len(ranks) == 0 {
		return out, err
	}
	for i, place := range out {
		out[i] = ranks[place]
	}
	return out, nil
}

func positions(n int) []int {
	p := make([]int, n)
	for i := range p {
		p[i] = i
	}
	return p
}
