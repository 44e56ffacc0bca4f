package grammar

import (
	"math/rand/v2"
	"strings"
	"testing"
)

// An operatorSet holds a dialect's operators, with | between them. In each, _ stands for a further operand.
type operatorSet struct{ prefix, infix string }

const commonInfix = `OR _|AND _|= _|<> _|< _|>= _|+ _|- _|* _|% _|& _|<< _|IS NULL|IS NOT NULL|IS TRUE|IS NOT FALSE|
	LIKE _|NOT LIKE _|BETWEEN _ AND _|NOT BETWEEN _ AND _|IN (_, _)|NOT IN (_, _)|¦ _|¦¦ _`

var operatorSets = map[string]operatorSet{
	"pg": {"NOT|-|+|~|@", commonInfix + `|^ _|->> _|ISNULL|IS DISTINCT FROM _|ILIKE _ ESCAPE _|SIMILAR TO _|::int|COLLATE "C"|
		AT TIME ZONE _|= ANY (_)|OPERATOR(s.@) _|IN (SELECT _)`},
	"mysql":  {"NOT|-|+|~|!", commonInfix + `|XOR _|&& _|<=> _|DIV _|^ _|REGEXP _`},
	"sqlite": {"NOT|-|+|~", commonInfix + `|== _|IS _|IS NOT _|IS DISTINCT FROM _|ISNULL|NOT NULL|GLOB _|COLLATE nocase`},
}

// expression returns a run of operators without parentheses, so that only precedence gives it a shape.
func (s operatorSet) expression(rng *rand.Rand, operand func() string) string {
	pick := func(list string) string {
		choices := strings.Split(list, "|")
		return strings.ReplaceAll(strings.TrimSpace(choices[rng.IntN(len(choices))]), "¦", "|")
	}
	text := "_"
	for range 2 + rng.IntN(3) {
		text += " " + pick(s.infix)
	}
	for strings.Contains(text, "_") {
		x := operand()
		if rng.IntN(6) == 0 {
			x = pick(s.prefix) + " " + x
		}
		text = strings.Replace(text, "_", x, 1)
	}
	return text
}

// TestPrecedence_Postgres asks the oracle, since the server would reject most such expressions for their types.
// The other dialects are held to their servers, from which their oracles differ in places.
func TestPrecedence_Postgres(t *testing.T) {
	trial := &trial{T: t, oracle: postgres{}}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		trial.compare("SELECT " + operatorSets["pg"].expression(rng, func() string { return "x" }))
	}
	trial.finish(3000, 0)
}
