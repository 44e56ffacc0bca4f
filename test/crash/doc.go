// Package crash checks transactions across members from outside, through database/sql alone.
//
// Writes run in worker processes, which are copies of the test binary. Each request that a worker sends to a server
// passes a TCP proxy, and each statement that it runs on a SQLite file passes a trace hook. These are its steps.
// A sweep records the steps of one write, and then repeats the write with each fault at each step.
// The members are judged through their bare drivers.
package crash
