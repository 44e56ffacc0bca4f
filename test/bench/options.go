package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/federate/federate/internal/shop"
)

type options struct {
	engines   []string
	peers     []string
	workloads []workload
	scale     shop.Scale
	rounds    int
	budget    time.Duration
	profile   string
	page      string
	servers   bool
	command   string // repeats the run
}

func parseOptions(args []string, usage io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("scripts/bench", flag.ContinueOnError)
	engines := flags.String("engines", "all", "`list` of "+strings.Join(engineNames, ", "))
	peers := flags.String("peers", "all", "`list` of "+strings.Join(peerNames, ", ")+"; or none")
	chosen := flags.String("workloads", "all", "`list` of "+strings.Join(workloadNames(), ", "))
	scale := flags.Float64("scale", 1, "size of the data, from 0.001 to 100; 1 is 200,000 orders")
	flags.IntVar(&o.rounds, "rounds", 21, "rounds of each workload")
	flags.DurationVar(&o.budget, "budget", 2*time.Second, "time for each side of a workload; a slow side gets fewer rounds")
	flags.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile, tagged by engine, workload and side, to `file`")
	flags.StringVar(&o.page, "write", "", "replace the figures in `file`, such as docs/benchmark.md, if nothing failed")
	flags.BoolVar(&o.servers, "servers", false, "only check the flags and name the servers that the run needs")
	flags.SetOutput(io.Discard) // the caller prints the error
	if err := flags.Parse(args); err != nil {
		flags.SetOutput(usage)
		flags.Usage()
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; -h lists the flags", flags.Arg(0))
	case !(*scale >= 0.001 && *scale <= 100):
		return o, errors.New("-scale must be from 0.001 to 100")
	case o.rounds < 1 || o.budget <= 0:
		return o, errors.New("-rounds and -budget must be positive")
	}
	o.command = strings.Join(append([]string{flags.Name()}, args...), " ")
	customers := int(20_000 * *scale)
	o.scale = shop.Scale{Customers: customers, Orders: 10 * customers, Items: 10 * customers, Products: shop.Small.Products}

	if o.engines, err = choose("-engines", *engines, engineNames); err != nil {
		return o, err
	}
	if *peers != "none" {
		if o.peers, err = choose("-peers", *peers, peerNames); err != nil {
			return o, err
		}
	}
	names, err := choose("-workloads", *chosen, workloadNames())
	for _, w := range workloads {
		if slices.Contains(names, w.name) || slices.Contains(names, string(w.group)) {
			o.workloads = append(o.workloads, w)
		}
	}
	return o, err
}

// choose returns the known names that a comma-separated list has, in their own order.
func choose(flagName, list string, known []string) ([]string, error) {
	if list == "all" {
		return known, nil
	}
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s: unknown name %q; choose from %s", flagName, name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !slices.Contains(names, name) }), nil
}

func workloadNames() []string {
	names := []string{string(reads), string(variants), string(writes)}
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}
