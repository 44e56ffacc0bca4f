// Package random compares the federation with one database on generated schemas, placements, rows and queries.
//
// A seed fixes a world (schema.go, placement.go), and with a number, a query of that world (query.go). Queries are
// typed, so that the engine accepts them, and have one right answer:
//
//   - Every LIMIT, and every window or aggregate that depends on order, has a total order.
//   - Floats that are added up are multiples of 0.25, so their sums are exact in any order.
//   - Where the engine may pick any of several equal values, such as 'a' and 'A' for a group, the value is vague. It is
//     then only compared under its own collation, and results that hold it are compared folded.
//
// The generator draws its choices from a tape (tape.go). A failing query is shrunk by erasing parts of the tape, which
// yields only queries that the generator could have made.
package random
