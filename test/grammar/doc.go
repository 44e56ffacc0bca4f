// Package grammar compares federate's parser with parsers that follow each engine's own grammar:
// oliphant for PostgreSQL, marino for MySQL and meyer for SQLite.
//
// Both trees of a statement are reduced to facts: the tables named, the columns and placeholders with their
// positions, the columns under each operator, and such spans as the other parser reports. Any statement that both
// parsers accept must give the same facts. Our parser may refuse only a small, fixed share of what the other accepts.
// Precedence, joins, string escapes, versioned comments and keywords are also checked on real servers.
//
// It is a module of its own so that users of the driver do not inherit these parsers.
// Run "go test -v ." to see the counts and the refusals.
package grammar
