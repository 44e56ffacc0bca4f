package plan

import (
	"slices"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/syntax"
)

// planForeign plans a statement that a member of another engine must run more of than a fetch.
// It returns no plan where the general one applies.
func planForeign(s *statement, _ Args, _ Describer) (*Plan, error) {
	if s.write != nil && slices.ContainsFunc(s.write.targets, func(src *source) bool { return !src.table.foreign.Empty() }) {
		return nil, api.Unsupportedf("a write to a member of another engine than the home member's: use OnMember")
	}
	return nil, nil
}

// defineForeign returns what a member of another engine is sent for a definition.
func defineForeign(l *locator, _ *syntax.Source, def *syntax.Definition, member int) (*Ask, error) {
	return nil, api.Unsupportedf("%s %s on member %q, whose engine is not the home member's: use OnMember", def.Verb, def.Object, l.Names[member])
}
