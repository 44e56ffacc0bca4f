package difftest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// script is a parsed case file.
type script struct {
	lines    []string
	sections []*section
}

type section struct {
	line     int
	members  int
	layout   Layout // empty unless it holds the shop
	setup    Setup  // but for Members
	engines  []string
	defaults directives
	blocks   []*block
}

type block struct {
	directives
	line       int
	statements []statement
	expected   *expectation // nil without ----
}

type statement struct {
	line int
	text string
}

// expectation is the text after a ---- line.
type expectation struct {
	from, to int      // indexes into script.lines
	actual   []string // set once a rewrite has run the statement
}

const divider = "----"

func parseScript(text string) (*script, error) {
	s := &script{lines: strings.Split(text, "\n")}
	for from := 0; from < len(s.lines); from++ {
		to := from
		for to < len(s.lines) && strings.TrimSpace(s.lines[to]) != "" {
			to++
		}
		if err := s.parseBlock(from, to); err != nil {
			return nil, err
		}
		from = to
	}
	if len(s.sections) == 0 {
		return nil, errors.New("1: no section; start one with federation or shop")
	}
	return s, nil
}

func (s *script) parseBlock(from, to int) error {
	for from < to && strings.HasPrefix(s.lines[from], "#") {
		from++
	}
	if from == to {
		return nil
	}
	b := &block{line: from + 1}
	word, rest := cutWord(s.lines[from])
	opens := word == "federation" || word == "shop"
	if opens {
		sec, err := newSection(b.line, word, rest)
		if err != nil {
			return fmt.Errorf("%d: %w", b.line, err)
		}
		s.sections = append(s.sections, sec)
		from++
	} else if len(s.sections) == 0 {
		return fmt.Errorf("%d: a block before any section; start one with federation or shop", b.line)
	}
	sec := s.sections[len(s.sections)-1]
	b.directives = sec.defaults
	for i := from; i < to; i++ {
		if s.lines[i] == divider {
			b.expected = &expectation{from: i + 1, to: to}
			break
		}
		if err := b.parseLine(sec, opens, i+1, s.lines[i]); err != nil {
			return fmt.Errorf("%d: %w", i+1, err)
		}
	}
	if opens {
		sec.defaults = b.directives
	}
	if err := b.validate(opens); err != nil {
		return fmt.Errorf("%d: %w", b.line, err)
	}
	sec.blocks = append(sec.blocks, b)
	return nil
}

func (b *block) parseLine(sec *section, opens bool, number int, line string) error {
	word, rest := cutWord(line)
	switch {
	case line[0] == '#':
	case word == "" && len(b.statements) == 0:
		return errors.New("an indented line continues no statement")
	case word == "":
		b.statements[len(b.statements)-1].text += "\n" + line
	case directiveParsers[word] == nil && sectionParsers[word] == nil && word != "federation" && word != "shop":
		b.statements = append(b.statements, statement{number, line})
	case len(b.statements) > 0:
		return fmt.Errorf("%s follows a statement; put a blank line before it", word)
	case opens && sectionParsers[word] != nil:
		return sectionParsers[word](sec, rest)
	case directiveParsers[word] == nil:
		return fmt.Errorf("%s is out of place; a section's first block starts with federation or shop, and holds its params", word)
	default:
		return directiveParsers[word](&b.directives, rest)
	}
	return nil
}

func (b *block) validate(opens bool) error {
	switch {
	case len(b.statements) == 0 && !opens && !b.reopen:
		return errors.New("directives without a statement")
	case b.plan && b.expected == nil:
		return errors.New("a plan needs a line of " + divider)
	case b.expected != nil && (len(b.statements) != 1 || len(b.args) > 1 || len(b.targets) == 0):
		return errors.New(divider + " needs plan or on, and one statement that runs once")
	case slices.Contains([]Expect{Failure, Refusal}, b.Expect) && b.expected != nil:
		return errors.New("a statement that fails has no rows to follow " + divider)
	}
	return nil
}

func cutWord(line string) (word, rest string) {
	end := strings.IndexAny(line+" ", " \t")
	return line[:end], strings.TrimSpace(line[end:])
}

// rewritten returns the file with each expectation that ran replaced by what came back.
func (s *script) rewritten() string {
	var lines []string
	from := 0
	for _, sec := range s.sections {
		for _, b := range sec.blocks {
			if e := b.expected; e != nil && e.actual != nil {
				lines = append(append(lines, s.lines[from:e.from]...), e.actual...)
				from = e.to
			}
		}
	}
	return strings.Join(append(lines, s.lines[from:]...), "\n")
}
