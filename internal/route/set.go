package route

import (
	"iter"
	"math/bits"
)

// MaxMembers is the most members that a federation may have.
const MaxMembers = 512

// Set is a set of member indexes. The zero value is empty.
type Set [MaxMembers / 64]uint64

// Only returns the set of one member.
func Only(member int) Set { return Set{}.With(member) }

// FirstN returns the members 0 to n-1.
func FirstN(n int) Set {
	var s Set
	for member := range n {
		s[member/64] |= 1 << (member % 64)
	}
	return s
}

// With returns s and member.
func (s Set) With(member int) Set {
	s[member/64] |= 1 << (member % 64)
	return s
}

// Has reports whether member is in s.
func (s Set) Has(member int) bool { return s[member/64]&(1<<(member%64)) != 0 }

// Union returns the members of s or other.
func (s Set) Union(other Set) Set {
	for i := range s {
		s[i] |= other[i]
	}
	return s
}

// Intersect returns the members of both s and other.
func (s Set) Intersect(other Set) Set {
	for i := range s {
		s[i] &= other[i]
	}
	return s
}

// Minus returns the members of s that other lacks.
func (s Set) Minus(other Set) Set {
	for i := range s {
		s[i] &^= other[i]
	}
	return s
}

// Covers reports whether s has every member of other.
func (s Set) Covers(other Set) bool { return other.Minus(s).Empty() }

// Empty reports whether s has no member.
func (s Set) Empty() bool { return s == Set{} }

// Len counts the members.
func (s Set) Len() int {
	n := 0
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// First returns the lowest member, or -1.
func (s Set) First() int {
	for i, word := range s {
		if word != 0 {
			return i*64 + bits.TrailingZeros64(word)
		}
	}
	return -1
}

// Prefer returns member if s has it, and otherwise the lowest member.
func (s Set) Prefer(member int) int {
	if s.Has(member) {
		return member
	}
	return s.First()
}

// All yields the members in order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
