// Package suites compares the driver with one database on statements and data from outside the repository:
// a list of statements that sharding layers get wrong, the Chinook database, and files of sqllogictest.
//
// The tests read them from a folder named shared beside the repository. Without it they skip, or fail if CI is set.
package suites
