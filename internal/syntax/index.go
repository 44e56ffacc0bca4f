package syntax

import (
	"strings"

	"github.com/federate/federate/internal/sqltype"
)

// IndexParts reads the first list in parentheses within the span of a key or of CREATE INDEX. It returns an
// expression for each part, and the predicate after WHERE.
func (s *Source) IndexParts(span Span) (parts []string, where string) {
	tokens := s.TokensIn(span)
	depth, start, closed := 0, 0, false
	for i, token := range tokens {
		word := s.wordOf(token)
		switch {
		case closed && word == "WHERE" && i+1 < len(tokens):
			return parts, s.Slice(Span{tokens[i+1].Start, tokens[len(tokens)-1].End})
		case closed:
		case depth == 1 && (word == "," || word == ")"):
			parts, start, closed = append(parts, s.indexPart(tokens[start:i])), i+1, word == ")"
		case word == "(":
			if depth++; depth == 1 {
				start = i + 1
			}
		case word == ")":
			depth--
		}
	}
	return parts, ""
}

func (s *Source) wordOf(token Token) string {
	if token.Kind != Word && token.Kind != Operator {
		return ""
	}
	return strings.ToUpper(s.Slice(token.Span))
}

// indexPart leaves out a part's order and operator class, and spells MySQL's prefix as an expression.
func (s *Source) indexPart(tokens []Token) string {
	for len(tokens) > 1 {
		word := s.wordOf(tokens[len(tokens)-1])
		if word != "ASC" && word != "DESC" && word != "NULLS" && word != "FIRST" && word != "LAST" && !strings.HasSuffix(word, "_OPS") {
			break
		}
		tokens = tokens[:len(tokens)-1]
	}
	switch {
	case len(tokens) == 0:
		return ""
	case len(tokens) == 4 && tokens[2].Kind == Number && s.wordOf(tokens[1]) == "(" && s.Mode.Engine == sqltype.MySQL:
		return "LEFT(" + s.Slice(tokens[0].Span) + ", " + s.Slice(tokens[2].Span) + ")"
	}
	return s.Slice(Span{tokens[0].Start, tokens[len(tokens)-1].End})
}
