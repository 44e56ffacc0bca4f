package session

import (
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/federate/federate/internal/syntax"
)

const (
	maxCachedTexts = 512
	maxCachedText  = 16 << 10
)

// readShape is what the check for half-seen transactions needs to know of a member's statement.
type readShape struct {
	// locks means that it locks rows or takes a named lock. Such a read waits for the writers of its rows instead.
	locks  bool
	tables bool
	// listEnd is where one more column can be added without changing the others, or zero.
	listEnd int
}

// plain reports a read of tables that can be sent again.
func (s readShape) plain() bool { return s.tables && !s.locks }

type textKey struct {
	mode syntax.Mode
	text string
}

func cached[T any](cache *lru.Cache[textKey, T], mode syntax.Mode, text string, compute func(syntax.Mode, string) T) T {
	if len(text) > maxCachedText {
		return compute(mode, text)
	}
	key := textKey{mode, text}
	result, known := cache.Get(key)
	if !known {
		result = compute(mode, text)
		cache.Add(key, result)
	}
	return result
}

func (f *Federation) shapeOf(mode syntax.Mode, text string) readShape {
	return cached(f.shapes, mode, text, parseShape)
}

func parseShape(mode syntax.Mode, text string) (shape readShape) {
	source, err := syntax.Lex(mode, text)
	if err != nil {
		return shape
	}
	parsed, _ := source.Parse() // text that does not parse has no shape
	query, ok := parsed.(*syntax.Query)
	if !ok {
		return shape
	}
	syntax.Walk(query, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.TableName:
			shape.tables = true
		case *syntax.Query:
			shape.locks = shape.locks || len(n.Locks) > 0
		case *syntax.Call:
			name := strings.ToLower(n.Name.Last().Name)
			shape.locks = shape.locks || name == "get_lock" || strings.HasPrefix(name, "pg_") && strings.Contains(name, "advisory")
		}
		return true
	})
	if block, ok := query.Body.(*syntax.Select); ok && len(block.Items) > 0 && block.Into.Empty() && !block.GroupingSets && !source.Versioned {
		shape.listEnd = block.Items[len(block.Items)-1].End
	}
	return shape
}
