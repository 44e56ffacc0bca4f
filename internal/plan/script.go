package plan

import (
	"slices"
	"strings"

	"github.com/federate/federate/internal/api"
	"github.com/federate/federate/internal/sqltype"
	"github.com/federate/federate/internal/syntax"
)

// withoutLoadLocks drops the LOCK TABLES that a MySQL dump puts around its INSERTs to speed them up.
// A locked session could not commit on several members, and statements that read no table need no lock to be right.
func withoutLoadLocks(mode syntax.Mode, parts []Part) []Part {
	for i := range parts {
		if parts[i].Verb != "LOCK" {
			continue
		}
		length := slices.IndexFunc(parts[i+1:], func(part Part) bool { return !onlyLoads(mode, part) })
		if length >= 0 && parts[i+1+length].Verb == "UNLOCK" {
			// It commits an open transaction, as LOCK TABLES does.
			parts[i] = Part{Text: "COMMIT", Verb: "COMMIT"}
		}
	}
	return parts
}

func onlyLoads(mode syntax.Mode, part Part) bool {
	src, err := syntax.Lex(mode, part.Text)
	if err != nil {
		return false
	}
	switch part.Verb {
	case "INSERT", "REPLACE":
		return !slices.ContainsFunc(src.Tokens, func(token syntax.Token) bool {
			return token.Kind == syntax.Word && strings.EqualFold(src.Slice(token.Span), "SELECT")
		})
	case "ALTER":
		return strings.EqualFold(src.Slice(src.Tokens[len(src.Tokens)-1].Span), "KEYS")
	}
	return false
}

// configSetting reads PostgreSQL's SELECT set_config(…) as the SET that it is, so that it reaches every member.
func configSetting(l *locator, query *syntax.Query) (*syntax.Setting, error) {
	if l.engine() != sqltype.Postgres || len(l.Names) == 1 {
		return nil, nil
	}
	calls := 0
	syntax.Walk(query, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.Call); ok && call.Func == "set_config" {
			calls++
		}
		return true
	})
	if calls == 0 {
		return nil, nil
	}
	refusal := api.Unsupportedf("set_config would change only one member's session here: " +
		"select it alone, with a literal name and a literal true or false, or use SET")
	block, ok := query.Body.(*syntax.Select)
	if !ok || len(block.From) > 0 || block.Where != nil || query.With != nil || len(block.Items) != calls {
		return nil, refusal
	}
	setting := &syntax.Setting{Span: query.Span, Verb: "SET"}
	for i, item := range block.Items {
		call, ok := item.Expr.(*syntax.Call)
		if !ok || call.Func != "set_config" || len(call.Args) != 3 {
			return nil, refusal
		}
		name, _ := constantOf(withoutTextCasts(call.Args[0]))
		local, _ := constantOf(call.Args[2])
		isLocal, told := local.literal.(bool)
		if _, constant := constantOf(withoutTextCasts(call.Args[1])); !constant || !told || textOf(name.literal) == "" || (i > 0 && isLocal != setting.Local) {
			return nil, refusal
		}
		setting.Names, setting.Local = append(setting.Names, strings.ToLower(textOf(name.literal))), isLocal
	}
	return setting, nil
}
